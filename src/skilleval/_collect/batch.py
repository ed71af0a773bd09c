"""Deciding which case each file of a batch belongs to."""

from __future__ import annotations

import re
from collections.abc import Collection, Mapping, Sequence
from typing import NamedTuple

from skilleval._collect.output import Output
from skilleval._core.paths import is_under

_NUMBERED = re.compile(r"(?:([A-Za-z]+)[-_])?(\d{1,9})(?!\d)")


class Shares(NamedTuple):
    """The files of a batch, divided among its cases."""

    by_case: dict[str, list[str]]
    unassigned: list[str]
    notes: list[str]


def share_out(
    paths: Collection[str], edited: Collection[str], outputs: Sequence[Output], entry_counts: Mapping[str, int]
) -> Shares:
    """A case claims as many batch numbers, counting from 1, as it has entries."""
    owners = [case_id for case_id, count in entry_counts.items() for _ in range(count)]
    shares = Shares({case_id: [] for case_id in entry_counts}, [], [])
    left = set(paths)
    # The deepest folder first, since one output may lie inside another.
    declared = sorted(
        ((output.path, output.batch_pattern) for output in outputs if output.path), key=lambda pair: -len(pair[0])
    )
    for folder, pattern in declared or [("", None)]:
        inside = sorted(path for path in left if (is_under(path, folder) if folder else path not in edited))
        left.difference_update(inside)
        if pattern and "{" not in pattern:
            shared = [path for path in inside if path.rpartition("/")[2].startswith(pattern.removesuffix("*"))]
            for claimed in shares.by_case.values():
                claimed += shared
            shares.unassigned.extend(sorted({*inside} - {*shared}))
            continue
        parts = {
            path: path[len(folder) :].strip("/").split("/") if path != folder else path.split("/")[-1:]
            for path in inside
        }
        numbers = _by_pattern(parts, pattern, len(owners)) if pattern else _detected(parts, len(owners), shares.notes)
        for path in inside:
            (shares.by_case[owners[numbers[path] - 1]] if path in numbers else shares.unassigned).append(path)
    # Edits in place are to files that the whole batch shares.
    for claimed in shares.by_case.values():
        claimed += sorted(left)
    return shares


def _by_pattern(parts: Mapping[str, list[str]], pattern: str, total: int) -> dict[str, int]:
    prefixes = {pattern.format(n=n).removesuffix("*"): n for n in range(1, total + 1)}
    lengths = sorted({len(prefix) for prefix in prefixes}, reverse=True)

    def number(name: str) -> int | None:
        for length in lengths:
            # "RFE-1" must not claim "RFE-10-x.md".
            if name[:length] in prefixes and not (name[:length][-1:].isdigit() and name[length : length + 1].isdigit()):
                return prefixes[name[:length]]
        return None

    found = {path: next(filter(None, map(number, reversed(names))), None) for path, names in parts.items()}
    return {path: n for path, n in found.items() if n is not None}


def _detected(parts: Mapping[str, list[str]], total: int, notes: list[str]) -> dict[str, int]:
    """By a leading WORD-NNN or NNN, and failing that by position."""
    matches = {path: next(filter(None, map(_NUMBERED.match, names)), None) for path, names in parts.items()}
    labels = {path: (match[1] or "", int(match[2])) for path, match in matches.items() if match}
    groups = sorted(set(labels.values()))
    if groups and len({word for word, _ in groups}) == 1 and all(1 <= n <= total for _, n in groups):
        # The numbers say which case is meant, so a missing file shifts nothing.
        return {path: n for path, (_, n) in labels.items()}
    if len(groups) * 2 < total:
        labels = {path: (path, 0) for path in parts}
        groups = sorted(labels.values())
    if groups and len(groups) != total:
        notes.append(
            f"{len(groups)} groups of files were matched to {total} batch entries by their order, which may be wrong. "
            "Set batch_pattern on the output."
        )
    positions = {group: n for n, group in enumerate(groups[:total], 1)}
    return {path: positions[label] for path, label in labels.items() if label in positions}
