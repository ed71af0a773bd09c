"""A config as 0.1.0 would have read it from the same files."""

from __future__ import annotations

from typing import Any

from skilleval._core.errors import Problem
from skilleval._io.files import display_path
from skilleval._suite.config import Config
from skilleval._suite.dataset import Dataset, missing_skill_of, subset
from skilleval._suite.formats.load import peek_config

_READ_DIFFERENTLY = ("name", "skill", "arguments", "other_skills", "root")
_OLD_READING = (
    "version 0.1.0 began this run, and read this file's checks, files or skill differently. The whole run follows that "
    "reading. To apply the file as it is written, start a new run."
)


def as_released(config: Config, *, has_skill: bool = False) -> Config:
    """The config with 0.1.0's reading in place of today's. What the user changed after loading it stays.

    With `has_skill`, it keeps its skill even if 0.1.0 found none, since the user must then have given that one.
    """
    source = config.source or config.dataset._origin.source
    if source is None:
        return config
    now, then = peek_config(source), peek_config(source, as_released=True)
    if now is None or then is None:
        return config
    changes: dict[str, Any] = {
        name: getattr(then, name)
        for name in (_READ_DIFFERENTLY if config.source else ("other_skills",))
        if getattr(config, name) == getattr(now, name) != getattr(then, name)
    }
    if has_skill and then.skill is None:
        changes.pop("skill", None)
    cases, left_out = _cases(config.dataset, now.dataset, then.dataset), config.dataset._origin.left_out
    is_now_refused = missing_skill_of(config.dataset) and config.source and not (config.skill or config.prompt)
    if changes or is_now_refused or list(cases) != list(config.dataset):
        left_out = (Problem(_OLD_READING, display_path(source)), *left_out)
    return config.evolve(dataset=cases._from(missing_skill=None, left_out=left_out), **changes)


def _cases(given: Dataset, now: Dataset, then: Dataset) -> Dataset:
    """The given cases, with each one that is as it was loaded in its old form."""
    if list(given) == list(now):
        return subset(given, then)
    loaded, old = {case.id: case for case in now}, {case.id: case for case in then}
    return subset(given, [old.get(case.id, case) if loaded.get(case.id) == case else case for case in given])
