"""Sharing a size limit between several texts."""

from __future__ import annotations

from collections.abc import Iterable


def fair_share(sizes: Iterable[int], room: int) -> int | None:
    """The length to cut at, such that short texts stay whole and long ones share the rest. None if all fit."""
    ordered = sorted(sizes)
    for position, size in enumerate(ordered):
        share = room // (len(ordered) - position)
        if size > share:
            return share
        room -= size
    return None
