"""What the agent of either run had and should not have, for a comparison's notes."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping

from skilleval._core.wording import format_list
from skilleval._record.exposure import (
    IN_PLUGIN,
    OUTSIDE_PLUGIN,
    RUN_NOTES,
    SAW_HELD_BACK,
    TASK_NOTES,
    TRIAL_NOTES,
    saw_held_back,
)
from skilleval._record.run import Run


def exposure_notes(runs: Mapping[str, Run]) -> Iterator[str]:
    """`runs` are by their role, such as "baseline"."""
    held_back = [path for run in runs.values() for path in run.info.held_back or ()]
    has_plugin = any(note.startswith(IN_PLUGIN) for run in runs.values() for note in run.notes)
    for role, run in runs.items():
        notes = [note for note in run.notes if note.startswith(RUN_NOTES)]
        if held_back and run.info.held_back is None and not any(note.startswith(SAW_HELD_BACK) for note in notes):
            notes.append(saw_held_back(held_back))
        if has_plugin and run.info.held_back is None:
            notes.append(OUTSIDE_PLUGIN)
        for start in TRIAL_NOTES:
            if cases := [trial.case_id for trial in run.trials if any(note.startswith(start) for note in trial.notes)]:
                notes.append(f"{start} ({format_list(cases)}).")
        yield from (f"In the {role}: {note}" for note in notes)


def task_notes(runs: Iterable[Run]) -> list[str]:
    """What the runs say of their Harbor tasks, each thing once."""
    return list(dict.fromkeys(note for run in runs for note in run.notes if note.startswith(TASK_NOTES)))
