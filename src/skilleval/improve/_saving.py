"""Writing new files, and never over an old one."""

from __future__ import annotations

import os
from pathlib import Path

from skilleval._core.errors import ConfigError
from skilleval._io.files import display_path


def check_new(path: Path, suffixes: tuple[str, ...]) -> None:
    if path.suffix.lower() not in suffixes:
        raise ConfigError(f"{display_path(path)} must end in {' or '.join(suffixes)}.")
    if os.path.lexists(path):
        raise ConfigError(f"{display_path(path)} exists, and is never overwritten. Choose another name.")
    folder = next(parent for parent in path.parents if parent.exists())
    if not folder.is_dir() or not os.access(folder, os.W_OK):
        raise ConfigError(
            f"{display_path(path)} cannot be written, because of {display_path(folder)}. Choose another place."
        )


def create(path: Path, content: bytes) -> bool:
    """False when the name is taken."""
    path.parent.mkdir(parents=True, exist_ok=True)
    try:
        with path.open("xb") as file:
            file.write(content)
    except FileExistsError:
        return False
    return True
