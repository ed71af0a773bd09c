"""Getting a hub model into the cache as a GGUF file, once."""

from __future__ import annotations

import os
import shutil
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from skilleval._core.errors import UnavailableError, describe
from skilleval._io.files import sync_folder

Report = Callable[..., None]

_SETTINGS_FILES = ("config.json", "tokenizer.json", "tokenizer_config.json", "chat_template.jinja")


def cached_gguf(name: str, report: Report) -> Path:
    """The GGUF file for "owner/name" or "owner/name/file.gguf". Once it is there, no network is used."""
    from huggingface_hub import constants

    target = Path(constants.HF_ASSETS_CACHE, "skilleval", name.replace("/", "--"), "model.gguf")
    if target.is_file():
        return target
    import filelock

    target.parent.mkdir(parents=True, exist_ok=True)
    lock = filelock.FileLock(target.with_suffix(".lock"))
    try:
        lock.acquire(timeout=0)
    except filelock.Timeout:
        report(announce=f"waiting for another process that is getting {name}")
        lock.acquire()
    try:
        if not target.is_file():
            # The lock makes one name safe, so an interrupted attempt's file is replaced by the next.
            partial = target.with_suffix(".partial")
            partial.unlink(missing_ok=True)
            _make(name, partial, report)
            partial.replace(target)
            sync_folder(target.parent)
    finally:
        lock.release()
    return target


def _make(name: str, target: Path, report: Report) -> None:
    from skilleval.models._llama.convert import check_convertible, convert

    owner, model, *inside = name.split("/", 2)
    repository = _Repository(f"{owner}/{model}")
    if inside:
        if inside[0] not in repository.sizes:
            raise UnavailableError(f"there is no such file. {repository.gguf_choices()}")
        folder = repository.download(inside, report)
        _link((folder / inside[0]).resolve(), target)
        return
    weights = [file for file in repository.sizes if file.startswith("model") and file.endswith(".safetensors")]
    if not weights or not all(file in repository.sizes for file in _SETTINGS_FILES[:3]):
        raise UnavailableError(f"it has no safetensors weights with a tokenizer. {repository.gguf_choices()}")
    # These are small, and tell whether the large download would be of any use.
    folder = repository.download([file for file in _SETTINGS_FILES if file in repository.sizes], None)
    check_convertible(folder)
    repository.download(weights, report)
    report(announce=f"converting it for llama.cpp, into {target.parent}")
    convert(folder, [folder / file for file in weights], target)
    with target.open("r+b") as file:
        os.fsync(file.fileno())


def _link(source: Path, target: Path) -> None:
    try:
        target.hardlink_to(source)
    except OSError:
        shutil.copyfile(source, target)


class _Repository:
    """One commit of a hub model."""

    def __init__(self, name: str) -> None:
        from huggingface_hub import HfApi

        self._name = name
        try:
            hub = HfApi()
            self._commit = hub.model_info(name, timeout=30).sha
            entries = hub.list_repo_tree(name, recursive=True)
            self.sizes: Mapping[str, int] = {entry.path: entry.size for entry in entries if hasattr(entry, "size")}
        except Exception as error:
            raise UnavailableError(
                "it is not in the cache, and the hub did not give it. Check the name and the connection, "
                f"or pass a GGUF file.\n  {describe(error).splitlines()[0]}"
            ) from error

    def gguf_choices(self) -> str:
        files = [f"{self._name}/{file}" for file in self.sizes if file.endswith(".gguf")]
        return f"Use one of: {', '.join(files[:20])}." if files else "Use a model that has a GGUF file."

    def download(self, files: list[str], report: Report | None) -> Path:
        """Puts files in the hub's own cache, and gives the folder that holds them."""
        from huggingface_hub import constants, hf_hub_download, try_to_load_from_cache

        missing = [
            file
            for file in files
            if not isinstance(try_to_load_from_cache(self._name, file, revision=self._commit), str)
        ]
        total = sum(self.sizes[file] for file in missing)
        if report and missing:
            size = f"{total / 1e9:.1f} GB" if total >= 1e9 else f"{total / 1e6:.0f} MB"
            report(announce=f"downloading {self._name} ({size}) into {constants.HF_HUB_CACHE}, only this once")
        done = 0
        for file in files:
            bar = _reporting_bar(report or (lambda **news: None), done, total)
            path = Path(hf_hub_download(self._name, file, revision=self._commit, tqdm_class=bar))
            done += self.sizes[file] if file in missing else 0
        return path.parents[file.count("/")]


def _reporting_bar(report: Report, before: int, total: int) -> Any:
    """A tqdm class that draws nothing and passes its count on."""
    from tqdm import tqdm

    furthest: float = 0

    class Bar(tqdm):  # type: ignore[type-arg]
        def __init__(self, *_: Any, initial: int = 0, total: int | None = None, **__: Any) -> None:
            super().__init__(initial=initial, total=total, disable=True)

        def update(self, n: float | None = 1) -> None:
            nonlocal furthest
            self.n += int(n or 0)
            # One download may have two bars, for bytes received and bytes written.
            if self.n > furthest:
                furthest = self.n
                report(downloaded=min(before + furthest, total), of=total)

    return Bar
