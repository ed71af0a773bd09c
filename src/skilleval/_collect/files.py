"""Collected files, read when they are asked for."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path

from skilleval._collect.omissions import NOT_REGULAR, explain
from skilleval._core.attempt import Omission
from skilleval._core.errors import SkillEvalError
from skilleval._core.paths import is_under
from skilleval._io.files import read_regular
from skilleval._io.text import text_or_bytes

MAX_FILE_BYTES = 50 * 2**20


class Files(Mapping[str, str | bytes]):
    """A read-only mapping from a path in the workspace to a collected file's content.

    The content is text, or bytes for a binary file. Asking for a file that the agent wrote but that was not kept raises
    a `SkillEvalError` that gives the reason.
    """

    def __init__(self, locations: Mapping[str, Path], unlisted: Mapping[str, Path] | None = None) -> None:
        """An `unlisted` file can be read by its name, but is not among the keys."""
        self._locations = dict(sorted(locations.items()))
        self._unlisted = unlisted or {}
        self._omitted: tuple[Omission, ...] = ()

    def __getitem__(self, path: str) -> str | bytes:
        return text_or_bytes(self.read_bytes(path))

    def __contains__(self, path: object) -> bool:
        return path in self._locations

    def __iter__(self) -> Iterator[str]:
        return iter(self._locations)

    def __len__(self) -> int:
        return len(self._locations)

    def __repr__(self) -> str:
        return f"Files({list(self._locations)})"

    def read_bytes(self, path: str) -> bytes:
        """Reads a file without decoding it.

        Args:
            path: The file's path in the workspace.

        Returns:
            Its content.

        Raises:
            KeyError: There is no such file.
            SkillEvalError: The file was not kept.
        """
        return read_regular(self.location(path), MAX_FILE_BYTES)

    def location(self, path: str) -> Path:
        """Finds a file on disk.

        Args:
            path: The file's path in the workspace.

        Returns:
            The path where it is stored.

        Raises:
            KeyError: There is no such file.
            SkillEvalError: The file was not kept.
        """
        if location := self._locations.get(path) or self._unlisted.get(path):
            return location
        for omission in self._omitted if isinstance(path, str) else ():
            if omission.part in ("file", "folder") and (not omission.path or is_under(path, omission.path)):
                if omission.reason != NOT_REGULAR:
                    # Not a KeyError, which `get` would turn into "there is no such file".
                    raise SkillEvalError(f"{path} cannot be read. {explain(omission)}")
                if omission.part == "file":
                    raise KeyError(f"{path} ({omission.path} is a link, a pipe or a device)")
        raise KeyError(path)

    def only(self, paths: Iterable[str]) -> Files:
        """Selects some of the files.

        Args:
            paths: The paths to keep.

        Returns:
            A mapping with only those files.

        Raises:
            KeyError: A path is not among the files.
        """
        return Files({path: self._locations[path] for path in paths})

    def _lacking(self, omitted: tuple[Omission, ...]) -> Files:
        """The same files, which can also say why others are missing."""
        if omitted == self._omitted:
            return self
        files = Files(self._locations, self._unlisted)
        files._omitted = omitted
        return files
