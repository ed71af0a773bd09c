"""Copying a closed run to shared storage.

Writing the manifest is the one step that changes what readers get. Until then they get the state that was there
before, so an upload may be cut off anywhere.
"""

from __future__ import annotations

import os
import stat
from pathlib import Path
from threading import Event

from skilleval._core.errors import SkillEvalError, UnavailableError, describe
from skilleval._io.remote import RemoteFolder
from skilleval._record import manifest, wire
from skilleval._record.attempt_index import INDEX_FILE
from skilleval._record.info import RunInfo
from skilleval._record.manifest import Manifest
from skilleval._record.recorder import Recorder
from skilleval._record.redaction import Redactor
from skilleval._record.review import FEEDBACK
from skilleval._record.shared.claim import Claim
from skilleval._record.shared.download import CLAIM, StoredRun, continues, is_inside, places_for, staged_name
from skilleval._record.shared.notes import set_upload_note


def upload(folder: Path, store: RemoteFolder, *, replaces_all: bool = False, stop: Event | None = None) -> StoredRun:
    """Uploads a run, and keeps the run's note on that up to date.

    Args:
        folder: The run's folder.
        store: Where it goes.
        replaces_all: Whether to send also the files that the store seems to have, and to replace its feedback.
        stop: Once this is set, no more files are sent.
    """
    lock = Recorder(folder.parent, folder.name, Redactor.of(os.environ.items()))
    try:
        # Written first, in case this process is killed.
        set_upload_note(folder, str(store), _failure(store, "The upload was cut off."))
        try:
            stored = _Upload(folder, store, replaces_all, stop or Event()).run()
        except (SkillEvalError, OSError) as error:
            note = _failure(store, lock.folder.redactor.text(describe(error)))
            set_upload_note(folder, str(store), note)
            raise (UnavailableError if isinstance(error, UnavailableError) else SkillEvalError)(note) from None
        moved = f"{store} has another run with this id, so this one is stored as {stored}."
        set_upload_note(folder, str(store), None if stored.name == folder.name else moved)
        return stored
    finally:
        lock.release()


def _failure(store: RemoteFolder, reason: str) -> str:
    return f"The run was not uploaded to {store}. {reason} It is kept on this machine: repeat with run.upload(store)."


class _Upload:
    """One upload of one run."""

    def __init__(self, folder: Path, store: RemoteFolder, replaces_all: bool, stop: Event) -> None:
        self._folder, self._store, self._replaces_all, self._stop = folder, store, replaces_all, stop
        self._info = wire.read(folder / "run.json", RunInfo)
        self._manifest = _checked_manifest(folder, self._info)

    def run(self) -> StoredRun:
        """Takes the first name that is free or holds this run, so that no other run is ever replaced."""
        self._store.check()
        return next(stored for stored in places_for(self._store, self._folder.name) if self._send_to(stored))

    def _send_to(self, stored: StoredRun) -> bool:
        if self._is_newer_there(stored):
            self._send_feedback(stored)
            return True
        claim = Claim(stored, self._info)
        self._replace_dead_upload(stored, claim)
        if not self._may_replace(stored, claim) or not claim.take():
            return False
        # Another machine may have finished its upload just before the claim.
        is_ours = self._may_replace(stored, claim)
        if is_ours:
            with claim.kept():
                self._send_files(stored, claim)
        claim.release()
        return is_ours

    def _replace_dead_upload(self, stored: StoredRun, claim: Claim) -> None:
        """A job that was killed as it uploaded must not keep the name from its next try."""
        expired = claim.expired()
        if expired is None:
            return
        has_run = stored.read(manifest.NAME) is not None
        if has_run and not self._may_replace(stored, claim):
            return
        if claim.take_over(expired) and not has_run:
            # The others are replaced or removed by the upload.
            for name in ("run.json", INDEX_FILE, manifest.RULES_FILE, FEEDBACK):
                self._store.remove(f"{stored.name}/{name}")

    def _is_newer_there(self, stored: StoredRun) -> bool:
        info = _readable_info(stored)
        return info is not None and info != self._info and continues(info, self._info) and bool(_listed(stored))

    def _may_replace(self, stored: StoredRun, claim: Claim) -> bool:
        listed = _listed(stored)
        if listed is not None and listed.files["run.json"] == self._manifest.files["run.json"]:
            return True
        # An upload that was cut off just after its manifest has not yet put run.json in its place.
        info = listed and _readable_info(stored, staged_name(listed.files["run.json"]))
        info = info or _readable_info(stored)
        if info is not None:
            return continues(self._info, info)
        children = self._store.children(stored.name)
        is_unused = all(name.startswith(".") for name in children)
        return is_unused or (manifest.NAME not in children and claim.is_ours())

    def _send_files(self, stored: StoredRun, claim: Claim) -> None:
        files, listed, sizes = self._manifest.files, _listed(stored), self._store.sizes(stored.name)
        old = listed.files if listed else {}
        changed = {name for name in files if name in old and old[name] != files[name]}
        # A staged copy may be the only true one.
        in_place = {name for name, entry in old.items() if sizes.get(name) == entry.size}
        in_place -= {name for name, entry in old.items() if staged_name(entry) in sizes}
        new = [name for name in files if name not in changed and (self._replaces_all or name not in in_place)]
        staged = {staged_name(files[name]): name for name in changed}

        def send(target: str, name: str) -> None:
            if self._stop.is_set():
                raise SkillEvalError("The upload was cancelled.")
            claim.renew()
            self._store.write(
                f"{stored.name}/{target}", self._folder / name, at_once=target in sizes or "/" not in target
            )

        def send_all(names: list[str]) -> None:
            self._store.map(lambda name: send(name, name), names)

        # The index goes first, so that reuse can name the run that it passes over. run.json makes a folder a run.
        send_all([name for name in new if name == INDEX_FILE])
        send_all([name for name in new if name not in (INDEX_FILE, "run.json")])
        self._store.map(lambda pair: send(*pair), staged.items())
        send_all([name for name in new if name == "run.json"])
        claim.renew()
        self._send_feedback(stored)
        self._store.write(f"{stored.name}/{manifest.NAME}", manifest.as_bytes(files, self._manifest.executable))
        send_all(sorted(changed))
        claim.renew()
        unlisted = [name for name in {*sizes, *staged} if name not in files and (name in old or _is_ours(name))]
        self._store.map(self._store.remove, [f"{stored.name}/{name}" for name in unlisted])

    def _send_feedback(self, stored: StoredRun) -> None:
        """People write feedback after the run is closed, so no manifest lists it."""
        file = self._folder / FEEDBACK
        if file.is_file() and (self._replaces_all or stored.read(FEEDBACK) is None):
            self._store.write(f"{stored.name}/{FEEDBACK}", file)


def _checked_manifest(folder: Path, info: RunInfo) -> Manifest:
    files = manifest.read(folder)
    if info.state == "running":
        raise SkillEvalError("It was never closed. Resume it first.")
    if "run.json" not in files or not all(map(is_inside, files)):
        raise SkillEvalError(f"Its {manifest.NAME} is missing or damaged.")
    manifest.check(folder, info, top_files=files)
    # git may have changed the line ends, which the check allows. The store gets the hashes of what is sent.
    sizes = {name: (folder / name).stat() for name in files}
    files = {
        name: entry if entry.size == sizes[name].st_size else manifest.measure(folder / name)
        for name, entry in files.items()
    }
    return Manifest(files=files, executable=tuple(name for name in files if sizes[name].st_mode & stat.S_IXUSR))


def _is_ours(name: str) -> bool:
    """People may keep their own files, such as a report, at the top of a run's folder."""
    return name != CLAIM and ("/" in name or name.endswith(".partial"))


def _listed(stored: StoredRun) -> Manifest | None:
    """None also for a damaged manifest, which an upload of the same run repairs."""
    try:
        return stored.manifest()
    except UnavailableError:
        raise
    except SkillEvalError:
        return None


def _readable_info(stored: StoredRun, name: str = "run.json") -> RunInfo | None:
    try:
        return stored.info(name)
    except UnavailableError:
        raise
    except SkillEvalError:
        return None
