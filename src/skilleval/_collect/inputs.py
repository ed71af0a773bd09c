"""The files that a trial's workspace started with."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from pathlib import Path

from attrs import frozen

PRIVATE = ".broker"
"""The folder beside the runs that holds what must not travel with them."""


@frozen(kw_only=True)
class Inputs:
    """Where a stored trial's inputs are, by their workspace paths. A stored file may have been lost since."""

    own: Callable[[], Mapping[str, Path]]
    """The case's fixtures."""
    shared: Callable[[], Mapping[str, Path]]
    """What every workspace of the run gets: the project's files, or those of a batch."""
    archive: Callable[[], Path]
    """The trial's zip archive of other files."""

    def all(self) -> dict[str, Path]:
        return {**self.shared(), **self.own()}


def is_private(stored: Path) -> bool:
    """Whether a stored input or archive was kept out of its run's folder, because it holds a secret."""
    return stored.parts[-4:-3] == (PRIVATE,)
