"""The copy of its inputs that a run keeps. Workspaces are filled from it, so every trial gets what was planned."""

from __future__ import annotations

from collections.abc import Mapping
from functools import partial
from pathlib import Path

from attrs import frozen

from skilleval._collect.files import MAX_FILE_BYTES
from skilleval._collect.inputs import PRIVATE, Inputs
from skilleval._core.errors import ConfigError
from skilleval._io.files import copy_file, display_path, file_sha256, replace_file, sha256
from skilleval._record import wire
from skilleval._record.folder import Transaction
from skilleval._record.info import CaseInfo

SHARED_FILE = "inputs/shared.json"
INSTALLED = "installed.json"
"""The name under inputs/ of the list of `InstalledFiles`."""


@frozen(kw_only=True)
class SharedInputs:
    """The content of inputs/shared.json: what every workspace of the run gets."""

    format: int = wire.FORMAT
    files: Mapping[str, str]
    """Workspace path -> the file's name under inputs/."""


@frozen(kw_only=True)
class InstalledFiles:
    """The content of inputs/installed.json: the other skills and the plugins that the agent had."""

    format: int = wire.FORMAT
    files: Mapping[str, str]
    """<skill>/<path> or plugins/<plugin>/<path> -> the file's name under inputs/."""


def installed_files(run_folder: Path) -> Mapping[str, str]:
    """Empty for a run that had none, and for one of 0.1.0."""
    file = run_folder / "inputs" / INSTALLED
    return wire.read(file, InstalledFiles).files if file.is_file() else {}


def input_name(digest: str, *, is_executable: bool) -> str:
    """Inputs are named by their content, so one that many cases share is kept once."""
    return f"{digest}.x" if is_executable else digest


def store_inputs(writer: Transaction, run_folder: Path, sources: Mapping[str, Path | bytes]) -> None:
    """Copies the inputs that the run does not have yet. One that holds a secret goes to the private folder."""
    for name, source in sources.items():
        if stored_path(run_folder, f"inputs/{name}").is_file():
            continue
        try:
            is_small = isinstance(source, bytes) or source.stat().st_size <= MAX_FILE_BYTES
            content = source if isinstance(source, bytes) else source.read_bytes() if is_small else b""
        except (FileNotFoundError, PermissionError) as error:
            raise ConfigError(f"{error.filename} cannot be read ({error.strerror}). Restore it.") from None
        if writer.redactor.found_in(content):
            digest = _store_privately(run_folder, f"inputs/{name}", source)
        elif isinstance(source, bytes):
            writer.write(f"inputs/{name}", source)
            digest = sha256(source)
        else:
            digest = writer.copy(f"inputs/{name}", source)
        if isinstance(source, Path) and not name.startswith(digest):
            stored_path(run_folder, f"inputs/{name}").unlink(missing_ok=True)
            raise changed_error(source)


def store_archive(writer: Transaction, key: str, content: bytes) -> None:
    """Stores a workspace's other files. The user did not ask for them, so any secret keeps them out of the run."""
    if writer.redactor.found_in(content):
        _store_privately(writer.path, archive_name(key), content)
    else:
        writer.write(archive_name(key), content)


def archive_name(key: str) -> str:
    return f"workspaces/{key}.zip"


def changed_error(path: Path) -> ConfigError:
    return ConfigError(f"{display_path(path)} changed while the run was starting. Start it again.")


def stored_path(run_folder: Path, name: str) -> Path:
    """Where a run keeps an input or an archive: in its own folder, or else in its private one."""
    path = run_folder / name
    return path if path.is_file() else private_path(run_folder, name)


def private_path(run_folder: Path, name: str) -> Path:
    return run_folder.parent / PRIVATE / run_folder.name / name


def stored_inputs(run_folder: Path, case: CaseInfo, key: str) -> Inputs | None:
    if case.files is None:
        return None
    files = case.files

    def located(names: Mapping[str, str]) -> dict[str, Path]:
        return {path: stored_path(run_folder, f"inputs/{name}") for path, name in names.items()}

    def shared() -> dict[str, Path]:
        file = run_folder / SHARED_FILE
        return located(wire.read(file, SharedInputs).files) if file.is_file() else {}

    archive = partial(stored_path, run_folder, archive_name(key))
    return Inputs(own=partial(located, files), shared=shared, archive=archive)


def _store_privately(run_folder: Path, name: str, source: Path | bytes) -> str:
    path = private_path(run_folder, name)
    path.parent.mkdir(parents=True, exist_ok=True)
    if isinstance(source, bytes):
        replace_file(path, source)
    else:
        copy_file(source, path)
    return file_sha256(path)
