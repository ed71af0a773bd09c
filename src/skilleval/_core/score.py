"""What a judge says about a trial."""

# Annotations are evaluated here: attrs copies them into the __init__ of classes in other modules.
from collections.abc import Iterable, Mapping
from numbers import Real

from attrs import field, frozen

from skilleval._core.data import Serializable, Shape
from skilleval._core.errors import ConfigError, SkillEvalError
from skilleval._core.events import NO_USAGE, Usage

TRIGGER = "trigger"
"""The name of the check that the skill fired when it should."""

_LARGEST = 1e100
_WHAT_TO_RETURN = "Return a bool, a finite number, (value, reason) or a Score."


def as_range(scale: Iterable[float] | None) -> tuple[float, float] | None:
    if scale is None:
        return None
    ends = tuple(scale)
    if len(ends) != 2 or not all(isinstance(end, int | float) for end in ends) or not ends[0] < ends[1]:
        raise ConfigError(f"score_range: {list(ends)} is not a scale. Give [lowest, highest], such as [1, 5].")
    return ends[0], ends[1]


@frozen
class Check(Serializable):
    """One statement that passed or failed, such as an expectation.

    Args:
        text: The statement.
        passed: Whether it was met.
        evidence: What the judge quoted from the agent's work.
        reason: The judge's explanation.
        quote_found: False if the quote is not in what the judge was shown. The verdict still counts.
    """

    text: str
    passed: bool
    evidence: str = ""
    reason: str = ""
    quote_found: bool = True


@frozen
class Score(Serializable):
    """What one judge says about one trial. With no value, label or error, the judge does not apply to the trial.

    Args:
        value: A bool is a check, which can fail the trial. A number is a rating, which only changes the trial's score.
        reason: An explanation, for the report.
        error: Why the judge could not decide.
        score_range: The lowest and the highest rating. Without it, a rating is clamped to the range 0 to 1 in the
            trial's score.
        weight: How much it counts in the trial's score. It is multiplied by the judge's own weight. A failed check with
            weight 0 still fails the trial.
        checks: The statements behind the value, if the judge grades several at once.
        samples: Every answer of a judge that was asked more than once.
        usage: The tokens and the cost of judging.
        traceback: The traceback, if the judge raised an exception.
        unseen: The parts of the evidence that a model judge did not see.
        evidence_version: The version of the rules that chose what a built-in model judge was shown. It is 0 for other
            judges, and for scores from skilleval 0.1.0.
        label: A category, such as "formal". It is recorded and counted, and never scored.
        scored: With False, the result is only recorded. It has no effect on a status, a score or a gate, even when it
            is an error.
        part_of: The name of the judge, if this is one of several scores that the judge returned in a dict.

    Raises:
        ConfigError: `score_range` is not two numbers in rising order.
    """

    value: bool | float | None = None
    reason: str = ""
    error: str | None = None
    score_range: tuple[float, float] | None = field(default=None, kw_only=True, converter=as_range)
    weight: float = field(default=1, kw_only=True, repr=False)
    checks: tuple[Check, ...] = field(default=(), kw_only=True, converter=tuple[Check, ...])
    samples: tuple[bool | float, ...] = field(default=(), kw_only=True, repr=False)
    usage: Usage = field(default=NO_USAGE, kw_only=True, repr=False)
    traceback: str | None = field(default=None, kw_only=True, repr=False)
    unseen: tuple[str, ...] = field(default=(), kw_only=True, repr=False)
    evidence_version: int = field(default=0, kw_only=True, repr=False)
    label: str | None = field(default=None, kw_only=True)
    scored: bool = field(default=True, kw_only=True, repr=False)
    part_of: str | None = field(default=None, kw_only=True, repr=False)

    _shape = Shape(omit=("traceback",))


def value_or_label(score: Score) -> bool | float | str | None:
    """What a table shows for a score."""
    return score.label if score.value is None else score.value


def scored_only(scores: Mapping[str, Score]) -> dict[str, Score]:
    """The scores without those that are only recorded."""
    return {name: score for name, score in scores.items() if score.scored}


def is_worst(score: Score) -> bool:
    """Whether a score that counts is False, or at the bottom of its scale."""
    return score.scored and score.value is not None and fraction(score.value, score.score_range) == 0


def to_score(result: object) -> Score:
    """Reads whatever a judge returned."""
    if isinstance(result, Score):
        return result
    value, reason = result if isinstance(result, tuple | list) and len(result) == 2 else (result, "")
    value = checked_value(value)
    if _is_another_result(reason, value):
        raise SkillEvalError(
            f"The judge gave two results, {result!r:.80}. {_WHAT_TO_RETURN} For several checks, return all(checks)."
        )
    return Score(value, "" if reason is None else str(reason))


def _is_another_result(reason: object, value: bool | float) -> bool:
    """Whether what stands in the place of the reason is a check or a rating. A count may explain a check."""
    reason = _plain(reason)
    if isinstance(reason, tuple | list) and reason:
        return isinstance(reason[0], bool)
    return isinstance(reason, bool | Score | Check) or (isinstance(reason, Real) and not isinstance(value, bool))


def _plain(value: object) -> object:
    is_numpy_scalar = type(value).__module__ == "numpy" and getattr(value, "size", None) == 1
    return value.item() if is_numpy_scalar else value  # type: ignore[attr-defined]


def checked_value(value: object) -> bool | float:
    value = _plain(value)
    if isinstance(value, int) and abs(value) > _LARGEST:
        raise SkillEvalError(f"The judge gave a number that is too large to add up. {_WHAT_TO_RETURN}")
    if isinstance(value, bool | int):
        return value
    if isinstance(value, Real) and abs(float(value)) <= _LARGEST:
        return float(value)
    raise SkillEvalError(f"The judge gave {value!r:.80}. {_WHAT_TO_RETURN}")


def fraction(value: float, score_range: tuple[float, float] | None) -> float:
    """A value on [0, 1]. A number with no declared range is taken to be on that scale already."""
    low, high = (0, 1) if score_range is None or isinstance(value, bool) else score_range
    return min(1.0, max(0.0, (value - low) / (high - low)))
