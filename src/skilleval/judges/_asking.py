"""What every judge that asks a model has in common."""

# Annotations are evaluated here: attrs copies them into the __init__ of classes in other modules.
import statistics
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from attrs import evolve, field, frozen

from skilleval._core.chat import Model
from skilleval._core.errors import require_int
from skilleval._core.score import Score
from skilleval.judges._base import BaseJudge, ModelUse
from skilleval.judges._context import Context
from skilleval.judges._conversation import Question, Verdicts, consult
from skilleval.judges._evidence.framing import BUDGET
from skilleval.judges._evidence.parts import Part
from skilleval.judges._evidence.showing import Showing
from skilleval.models._json_reply import closed_object


def _check_count(judge: object, attribute: Any, count: int) -> None:
    require_int(attribute.name, count)


@frozen(kw_only=True)
class ModelJudge(BaseJudge):
    """The options of a judge that asks a model.

    Args:
        model: A model, or its name, in place of the runner's judge model.
        samples: How many times to ask.
        max_evidence: The characters of evidence in the first request. The judge can fetch the rest.
    """

    model: Model | str | None = field(default=None, metadata={"identity": False})
    samples: int = field(default=1, validator=_check_count)
    max_evidence: int = field(default=BUDGET, repr=False, validator=_check_count)
    timeout: float | None = field(default=1800, repr=False)

    def _model_use(self) -> ModelUse:
        return "needs"


@frozen
class Scale:
    """How a verdict is given: pass or fail, or a number in a range."""

    score_range: tuple[float, float] | None = None
    whole: bool = True

    @property
    def instruction(self) -> str:
        if self.score_range is None:
            return "Give your reason first, and then whether the work passes."
        low, high = self.score_range
        return f"Give your reason first, and then a {'whole ' * self.whole}number from {low:g} to {high:g}."

    def schema(self, extra: Mapping[str, Any]) -> dict[str, Any]:
        if self.score_range is None:
            return closed_object(reason={"type": "string"}, **extra, passed={"type": "boolean"})
        kind, (low, high) = "integer" if self.whole else "number", self.score_range
        return closed_object(reason={"type": "string"}, **extra, score={"type": kind, "minimum": low, "maximum": high})

    def read(self, answer: Mapping[str, Any], verdicts: Verdicts) -> Score:
        if error := verdicts.undecided(answer):
            return Score(error=error, score_range=self.score_range)
        value = answer["passed" if self.score_range is None else "score"]
        return Score(value, answer["reason"], score_range=self.score_range)


async def ask_for_score(
    ctx: Context, parts: Sequence[Part], budget: int, prompt: Callable[[Showing], str], scale: Scale, samples: int = 1
) -> Score:
    question = Question(parts=parts, budget=budget, prompt=prompt, schema=scale.schema, read=scale.read)
    answers = await consult(ctx, question, samples)
    return consensus([evolve(score, unseen=showing.unseen()) for score, showing in answers])


def consensus(scores: Sequence[Score]) -> Score:
    """The lower median, which for pass/fail is the strict majority. It is always an answer that was given.

    Samples that could not tell make it an error, unless no answer of theirs could have changed it.
    """
    if len(scores) == 1:
        return scores[0]
    decided = [score for score in scores if score.value is not None]
    values = [score.value for score in scores if score.value is not None]
    undecided = [score for score in scores if score.value is None]
    low, high = scores[0].score_range or (False, True)
    lowest, highest = (statistics.median_low([*values, *[end] * len(undecided)]) for end in (low, high))
    if lowest != highest or lowest not in values:
        return undecided[0]
    chosen = decided[values.index(lowest)]
    if isinstance(chosen.value, bool):
        spread = f"{sum(values)} of {len(scores)} samples passed"
    else:
        spread = f"{len(scores)} samples, from {min(values):g} to {max(values):g}"
    spread += f"; {len(undecided)} could not tell" if undecided else ""
    return evolve(chosen, reason=f"{chosen.reason} ({spread})", samples=tuple(values))
