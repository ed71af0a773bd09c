"""The files that a trial's workspace started with."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from pathlib import Path

from attrs import frozen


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
