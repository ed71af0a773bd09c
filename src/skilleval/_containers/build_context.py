"""The files that an image is built from. Everything here blocks."""

from __future__ import annotations

import json
import re
import shutil
import stat
from collections.abc import Collection, Iterator
from pathlib import Path

from attrs import frozen

from skilleval._io.files import CLUTTER, file_sha256, sha256

_STAGE = re.compile(
    r"^[ \t]*FROM[ \t]+(?:--\S+[ \t]+)*(\S+)(?:[ \t]+AS[ \t]+(\S+))?[ \t]*$", re.IGNORECASE | re.MULTILINE
)
_COPIED_FROM = re.compile(r"^[ \t]*COPY[ \t].*?--from=(\S+)", re.IGNORECASE | re.MULTILINE)
_ARGUMENT = re.compile(r"""^[ \t]*ARG[ \t]+(\w+)=["']?([^\s"']*)""", re.IGNORECASE | re.MULTILINE)
_VARIABLE = re.compile(r"\$\{?(\w+)(?::-([^}]*))?\}?")


@frozen
class BuildContext:
    """A Dockerfile's folder, without what must not get into an image."""

    dockerfile: Path
    withheld: Collection[Path] = ()
    """Real paths. Those inside the folder are left out."""
    emptied: Collection[str] = ()
    """Folders that the build sees as empty."""
    added: Collection[tuple[str, Path]] = ()
    """Files to put in those folders, each with its name in the context."""

    def digest(self) -> str:
        """A hash of all that the build can see. Times and the folder's own place do not count."""
        entries = [(name, _describe(path)) for name, path in self._entries()]
        entries += [(name, _describe(path.resolve())) for name, path in self.added]
        return sha256(json.dumps([file_sha256(self.dockerfile), entries, sorted(self.emptied)]).encode())

    def base_names(self) -> list[str]:
        """The images that the Dockerfile starts from, or copies from."""
        text = re.sub(r"\\[ \t]*\n", " ", self.dockerfile.read_text("utf-8-sig", errors="replace"))
        stages, defaults = _STAGE.findall(text), dict(reversed(_ARGUMENT.findall(text)))
        written = [*(base for base, _ in stages), *_COPIED_FROM.findall(text)]
        names = (_VARIABLE.sub(lambda use: defaults.get(use[1]) or use[2] or "", name.strip("\"'")) for name in written)
        not_images = {"scratch", *(alias.lower() for _, alias in stages), *map(str, range(len(stages)))}
        return [name for name in dict.fromkeys(names) if name[:1].isalnum() and name.lower() not in not_images]

    def copy_to(self, target: Path) -> Path:
        """Writes the context into an empty folder, and gives the Dockerfile there."""
        for name, path in self._entries():
            if path.is_dir() and not path.is_symlink():
                (target / name).mkdir()
            else:
                shutil.copy2(path, target / name, follow_symlinks=False)
        for name in self.emptied:
            if (target / name).resolve().is_relative_to(target):
                (target / name).mkdir(parents=True, exist_ok=True)
        for name, path in self.added:
            if (target / name).resolve().is_relative_to(target):
                (target / name).parent.mkdir(parents=True, exist_ok=True)
                shutil.copy2(path, target / name)
        # It may be a link to a file elsewhere.
        dockerfile = target / self.dockerfile.name
        dockerfile.unlink(missing_ok=True)
        shutil.copyfile(self.dockerfile, dockerfile)
        return dockerfile

    def _entries(self, folder: Path | None = None, prefix: str = "") -> Iterator[tuple[str, Path]]:
        """Each folder comes before what is in it. As for the engines, a link is not followed."""
        for path in sorted((folder or self.dockerfile.parent.resolve()).iterdir()):
            name = prefix + path.name
            if path.name in CLUTTER or path in self.withheld or name in self.emptied:
                continue
            if path.is_symlink() or path.is_file():
                yield name, path
            elif path.is_dir():
                yield name, path
                yield from self._entries(path, f"{name}/")


def _describe(path: Path) -> str:
    if path.is_symlink():
        return f"link to {path.readlink()}"
    return "folder" if path.is_dir() else f"{file_sha256(path)} {stat.S_IMODE(path.stat().st_mode):o}"
