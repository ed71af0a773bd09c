"""Asking a model which of two pieces of work is better, without telling it which is which."""

from __future__ import annotations

from typing import Literal, TypeAlias

from skilleval._io.sync import in_thread
from skilleval.judges._asking import ask
from skilleval.judges._context import Context
from skilleval.judges._evidence import Exhibit, briefing, fenced, images, output_exhibits
from skilleval.judges._prompt_template import fill
from skilleval.judges._rubric import Rubric
from skilleval.models._json_reply import closed_object

Winner: TypeAlias = Literal["candidate", "baseline", "tie"]

_SCHEMA = closed_object(reason={"type": "string"}, better={"type": "string", "enum": ["A", "B", "tie"]})
_INSTRUCTION = (
    "Two attempts at the task are shown, A and B, in no meaningful order. Give your reason, then the better one."
)


async def preference(rubric: Rubric, baseline: Context, candidate: Context) -> tuple[Winner, str]:
    """Asks in both orders, since models favour a position. Answers that disagree are a tie."""
    first, reason = await _better(rubric, baseline, candidate)
    second, other_reason = await _better(rubric, candidate, baseline)
    winners: dict[tuple[str, str], Winner] = {("A", "B"): "baseline", ("B", "A"): "candidate", ("tie", "tie"): "tie"}
    if (first, second) in winners:
        return winners[first, second], f"With the baseline as A: {reason}"
    return "tie", f"The answer changed with the order. With the baseline as A: {reason} As B: {other_reason}"


async def _better(rubric: Rubric, a: Context, b: Context) -> tuple[str, str]:
    def gather() -> str:
        # No tool trace: a Skill call in it would give the side away.
        sides = (("A", a), ("B", b))
        exhibits = [Exhibit(f"{side}: {each.label}", each.text) for side, ctx in sides for each in output_exhibits(ctx)]
        # A template's variables for the agent's work have no one value here; both sides are shown above it.
        text = fill(rubric.text, a, rubric.arguments, 0, show_work=False)[0] if rubric.template else rubric.text
        parts = [briefing(a, rubric.max_evidence), *fenced(exhibits, rubric.max_evidence), *rubric._context()]
        return "\n\n".join([*parts, f"What makes one better:\n{text}", _INSTRUCTION])

    pictures = await in_thread(
        lambda: {f"{side}: {path}": each for side, ctx in (("A", a), ("B", b)) for path, each in images(ctx).items()}
    )
    return await ask(a, await in_thread(gather), _SCHEMA, lambda answer: (answer["better"], answer["reason"]), pictures)
