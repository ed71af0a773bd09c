"""Reading a run from shared storage. Nothing is used before it has been checked against the manifest."""

from __future__ import annotations

import itertools
import re
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import suppress
from functools import cache
from pathlib import Path, PureWindowsPath
from urllib.parse import quote

from skilleval._core.errors import ConfigError, SkillEvalError
from skilleval._core.wording import format_list
from skilleval._io.files import remove_tree, sha256
from skilleval._io.remote import RemoteFolder, without_credentials
from skilleval._io.text import encode
from skilleval._record import manifest, wire
from skilleval._record.info import RunInfo
from skilleval._record.manifest import Entry, Manifest
from skilleval._record.review import FEEDBACK

UPLOADING = ".upload"
CLAIM = f"{UPLOADING}/claim.json"
"""The run.json of the run that is being uploaded, and when its machine was last heard from."""
INCOMPLETE = "Its upload has not finished. If it was cut off, repeat it with run.upload()."


class StoredRun:
    """One run's folder in a store. It need not exist."""

    def __init__(self, store: RemoteFolder, name: str) -> None:
        self.store, self.name = store, name

    def __str__(self) -> str:
        return f"{self.store}/{self.name}"

    @property
    def url(self) -> str:
        """With any credentials."""
        return self.store.url_of(quote(self.name) if self.store.local_path else self.name)

    def read(self, name: str) -> bytes | None:
        return self.store.read(f"{self.name}/{name}")

    def info(self, name: str = "run.json") -> RunInfo | None:
        content = self.read(name)
        return None if content is None else wire.parse(content, RunInfo, f"{self}/{name}")

    def manifest(self) -> Manifest | None:
        content = self.read(manifest.NAME)
        return None if content is None else self._parsed(content)

    def download(self, folder: Path) -> None:
        """Fills a new folder with the run. It is removed again unless every file is as the manifest says."""
        content = self.read(manifest.NAME)
        if content is None:
            raise self._absent()
        listed = self._parsed(content)
        try:
            folder.mkdir(parents=True)
            faults = self.store.map(lambda item: self._download_file(folder, *item), listed.files.items())
            if found := list(filter(None, faults)):
                raise self._damaged(format_list(found))
            for name in listed.files.keys() & listed.executable:
                (folder / name).chmod(0o755)
            self.store.download(f"{self.name}/{FEEDBACK}", folder / FEEDBACK)
            (folder / manifest.NAME).write_bytes(content)
        except BaseException as error:
            remove_tree(folder)
            if isinstance(error, OSError):
                raise SkillEvalError(f"The run at {self} cannot be copied to this machine ({error}).") from None
            raise

    def _download_file(self, folder: Path, name: str, entry: Entry) -> str | None:
        """Gives what is wrong with it, if anything."""
        target, fault = folder / name, "is missing"
        target.parent.mkdir(parents=True, exist_ok=True)
        for place in (name, staged_name(entry)):
            if self.store.download(f"{self.name}/{place}", target):
                if manifest.measure(target) == entry:
                    return None
                fault = "has changed"
        return f"{name} {fault}"

    def _parsed(self, content: bytes) -> Manifest:
        listed = wire.parse(content, Manifest, f"{self}/{manifest.NAME}")
        for name, entry in listed.files.items():
            if not is_inside(name) or not re.fullmatch("[0-9a-f]{64}", entry.sha256):
                raise self._damaged(f"its {manifest.NAME} lists {name!r:.80}, which cannot be a file of a run")
        if not listed.files.keys() >= {"run.json", "suite.json"}:
            raise self._damaged(f"its {manifest.NAME} lacks run.json or suite.json")
        return listed

    def _damaged(self, fault: str) -> SkillEvalError:
        return SkillEvalError(f"The run at {self} is damaged: {fault}. Upload it again with run.upload().")

    def _absent(self) -> SkillEvalError:
        if self.read(CLAIM) is not None or self.read("run.json") is not None:
            return SkillEvalError(f"The run at {self} has no {manifest.NAME}. {INCOMPLETE}")
        return ConfigError(f"There is no run at {self}. Give <store>/<run-id>: skilleval.runs(store) lists them.")


def run_names(children: Mapping[str, bool]) -> list[str]:
    """Those of a store's entries that may be runs."""
    return [name for name, is_folder in children.items() if is_folder and is_inside(name) and name[0] != "."]


def places_for(store: RemoteFolder, run_id: str) -> Iterator[StoredRun]:
    """The folders that a run with this id may take, in order. There is no end to them."""
    yield StoredRun(store, run_id)
    for number in itertools.count(2):
        yield StoredRun(store, f"{run_id}~{number}")


def staged_name(entry: Entry) -> str:
    """Where a file waits until it may replace the one that the manifest before it lists."""
    return f"{UPLOADING}/{entry.sha256}"


def is_inside(name: str) -> bool:
    """Whether a name stays inside its folder, on any system."""
    parts = name.replace("\\", "/").split("/")
    return "\0" not in name and not PureWindowsPath(name).drive and all(part not in ("", ".", "..") for part in parts)


def continues(later: RunInfo, earlier: RunInfo) -> bool:
    """Whether `later` is the same state of the same run, or was resumed from it."""
    is_same_run = (later.id, later.created_at) == (earlier.id, earlier.created_at)
    return is_same_run and (later == earlier or earlier.updated_at in later.resumed_from)


def downloaded(url: str) -> Path:
    """A copy of the run at a URL. It lasts until this process ends."""
    whole = RemoteFolder(url)
    address = url.rstrip("/").removesuffix("/run.json")
    if whole.local_path:
        path = whole.local_path.parent if whole.local_path.name == "run.json" else whole.local_path
        stored = StoredRun(RemoteFolder(path.parent), path.name)
    elif "/" in without_credentials(address).partition("://")[2]:
        parent, _, name = address.rpartition("/")
        stored = StoredRun(RemoteFolder(parent), name)
    else:
        stored = StoredRun(whole, "")
    if not is_inside(stored.name):
        raise ConfigError(f"{whole} is not a run. Give <store>/<run-id>: skilleval.runs(store) lists them.")
    draft = Path(tempfile.mkdtemp(dir=_downloads().name))
    try:
        stored.download(draft / stored.name)
    except BaseException:
        remove_tree(draft)
        raise
    return _only_copy(draft, stored)


def _only_copy(draft: Path, stored: StoredRun) -> Path:
    """A service that loads one run many times keeps it on its disk once."""
    files = (draft / stored.name / name for name in (manifest.NAME, FEEDBACK))
    content = b"".join(file.read_bytes() for file in files if file.is_file())
    kept = draft.with_name(sha256(encode(str(stored)) + content)[:16])
    with suppress(OSError):
        return draft.rename(kept) / stored.name
    if manifest.verify(kept / stored.name):
        return draft / stored.name
    remove_tree(draft)
    return kept / stored.name


@cache
def _downloads() -> tempfile.TemporaryDirectory[str]:
    return tempfile.TemporaryDirectory(prefix="skilleval-runs-", ignore_cleanup_errors=True)
