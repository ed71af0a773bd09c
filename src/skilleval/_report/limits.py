"""How much of a result a page holds. Whatever is left out is named where it would have been."""

from __future__ import annotations

from typing import NamedTuple


class Limits(NamedTuple):
    """What all the trials of a page share."""

    text: int
    """Roughly how many characters."""
    searched: int
    """How many characters the search has, with each word counted once in a case."""
    images: int
    """In bytes, as is `downloads`."""
    downloads: int
    trials: int | None
    """How many trials the grid shows. None for all."""


FILE = Limits(text=30_000_000, searched=3_000_000, images=20_000_000, downloads=20_000_000, trials=None)
# A notebook stores the page in its own file, and sends that to the server at each save.
NOTEBOOK = Limits(text=1_500_000, searched=150_000, images=1_000_000, downloads=500_000, trials=400)
