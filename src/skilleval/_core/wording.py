"""Counts and lists as they appear in messages."""

from __future__ import annotations

from collections.abc import Iterable


def pluralize(amount: int, noun: str) -> str:
    """An amount with its noun, as in "1 trial" or "2,000 trials"."""
    return f"{amount:,} {noun}{'' if amount == 1 else 's'}"


def format_list(names: Iterable[str], most: int = 5, separator: str = ", ") -> str:
    """The first few distinct names, and how many more there are."""
    unique = list(dict.fromkeys(names))
    return separator.join(unique[:most]) + (f" and {len(unique) - most:,} more" if len(unique) > most else "")
