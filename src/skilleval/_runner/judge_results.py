"""Reads what a judge returned: one score, or a dict of named scores."""

from __future__ import annotations

import enum
import json
import math
from collections.abc import Mapping
from typing import Any

from attrs import asdict, evolve

from skilleval._core.errors import SkillEvalError
from skilleval._core.events import NO_USAGE
from skilleval._core.logs import shorten
from skilleval._core.score import Score, checked_value, to_score
from skilleval._record import wire
from skilleval.judges._base import BaseJudge, is_scored

LONGEST_REASON = 8000
_LONGEST_LABEL = 1000
_MOST_KEYS = 500
_LONGEST_KEY = 200


def read_result(result: object, *, scored: bool) -> Score:
    """One result. Text is a label only where nothing is scored, so that a "fail" is never passed over."""
    label = _label_in(result)
    if label is None:
        return to_score(result)
    if scored and label.scored:
        raise SkillEvalError(
            f"The judge gave {label.label!r:.80}. Return a bool, a finite number, (value, reason) or a Score. "
            "To record a label, use Score(label=) or @judge(weight=0)."
        )
    return label


def read_named_results(results: Mapping[Any, object], judge: BaseJudge) -> dict[str, Score]:
    """A score for each key. A bad value is an error for its key alone.

    Raises:
        SkillEvalError: The dict as a whole cannot be used.
    """
    if not results:
        raise SkillEvalError("The judge gave an empty dict. If it does not apply, return Score(None, reason).")
    if len(results) > _MOST_KEYS:
        raise SkillEvalError(f"The judge gave {len(results):,} named scores, and the most is {_MOST_KEYS}.")
    for key in results:
        if not isinstance(key, str) or not key.strip() or not key.isprintable() or len(key) > _LONGEST_KEY:
            raise SkillEvalError(
                f"The judge gave the key {key!r:.60}. A score's name is one line of up to {_LONGEST_KEY} characters."
            )
    return {_text(key): _named_result(result, judge) for key, result in results.items()}


def validated(score: Score, judge: BaseJudge) -> Score:
    """The score with its judge's scale and weight. A value that is off the scale becomes an error."""
    if isinstance(score.label, enum.Enum):
        score = evolve(score, label=_text(score.label))
    _check_storable(score)
    if score.label is not None and score.value is None and score.error is None:
        score = evolve(score, scored=False)
    # A count beside a judge's ratings is not on their scale. Where the whole judge only records, its scale holds.
    scale = score.score_range or (judge.score_range if score.scored or not is_scored(judge) else None)
    if score.error is not None:
        return evolve(score, value=None, label=None, error=str(score.error), reason=str(score.reason))
    value = None if score.value is None else checked_value(score.value)
    if scale and value is not None and not isinstance(value, bool) and not scale[0] <= value <= scale[1]:
        error = f"The judge gave {value:g}, which is off its scale of {scale[0]:g} to {scale[1]:g}."
        return evolve(score, value=None, error=error, reason=str(score.reason), score_range=scale)
    reason = shorten(str(score.reason), LONGEST_REASON)
    return evolve(score, value=value, reason=reason, score_range=scale, weight=judge.weight * score.weight)


def _check_storable(score: Score) -> None:
    """What cannot be stored or added up is this judge's error. Found later, it would end the run."""
    if not isinstance(score.unseen, tuple) or not all(isinstance(part, str) for part in score.unseen):
        raise SkillEvalError(f"A Score's unseen must be a tuple of strings, not {score.unseen!r:.40}.")
    if score.label is not None and (not isinstance(score.label, str) or len(score.label) > _LONGEST_LABEL):
        raise SkillEvalError(f"A label is text of up to {_LONGEST_LABEL} characters, not {score.label!r:.40}.")
    if not isinstance(score.scored, bool):
        raise SkillEvalError(f"A Score's scored must be True or False, not {score.scored!r:.40}.")
    if not isinstance(score.weight, int | float) or checked_value(score.weight) < 0:
        raise SkillEvalError(f"A Score's weight must be a number, 0 or more, not {score.weight!r:.40}.")
    for end in score.score_range or ():
        if end not in (-math.inf, math.inf):
            checked_value(end)
    if score.checks or score.samples or score.usage is not NO_USAGE or score.traceback is not None:
        parts = Score(checks=score.checks, samples=score.samples, usage=score.usage, traceback=score.traceback)
        wire.structure(json.loads(json.dumps(wire.unstructure(parts), allow_nan=False)), Score)
        for amount in filter(None, (*score.samples, *asdict(score.usage).values())):
            checked_value(amount)


def _named_result(result: object, judge: BaseJudge) -> Score:
    score = Score()
    try:
        score = read_result(result, scored=is_scored(judge))
        return validated(score, judge)
    except SkillEvalError as error:
        return Score(error=str(error), scored=bool(score.scored))


def _label_in(result: object) -> Score | None:
    """A label as a Score: text or an enum's member, alone, with a reason, or as a Score's value."""
    if isinstance(result, Score):
        label = _as_label(result.value)
        return None if label is None else evolve(result, value=None, label=label)
    value, reason = result if isinstance(result, tuple) and len(result) == 2 else (result, "")
    label = _as_label(value)
    return Score(None, reason, label=label) if label is not None and isinstance(reason, str) else None


def _as_label(value: object) -> str | None:
    is_text = isinstance(value, str | enum.Enum) and not isinstance(value, int | float)
    return _text(value) if is_text else None


def _text(value: object) -> str:
    if isinstance(value, enum.Enum):
        return value.value if isinstance(value.value, str) else value.name
    return str(value)
