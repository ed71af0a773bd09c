"""Asking a model which of two pieces of work is better, without telling it which is which."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, Literal, TypeAlias

from skilleval._core.errors import SkillEvalError
from skilleval._io.sync import in_thread
from skilleval.judges._context import Context
from skilleval.judges._conversation import Question, Verdicts, consult
from skilleval.judges._evidence.framing import briefing
from skilleval.judges._evidence.gathering import input_parts, long_briefing_parts, output_parts
from skilleval.judges._evidence.parts import Part
from skilleval.judges._evidence.showing import Showing
from skilleval.judges._prompt_template import fill
from skilleval.judges._rubric import Rubric
from skilleval.models._json_reply import closed_object

Winner: TypeAlias = Literal["candidate", "baseline", "tie"]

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
    def prompt(showing: Showing) -> str:
        # A template's variables for the agent's work have no one value here; both sides are shown above it.
        text = fill(rubric.text, a, rubric.arguments, show_work=False).text if rubric.template else rubric.text
        evidence = [briefing(a, rubric.max_evidence), *showing.blocks.values(), *showing.appendix(), *rubric._context()]
        return "\n\n".join([*evidence, f"What makes one better:\n{text}", _INSTRUCTION])

    parts = [*long_briefing_parts(a, rubric.max_evidence), *await in_thread(_blind_parts, a, b)]
    question = Question(parts=parts, budget=rubric.max_evidence, prompt=prompt, schema=_schema, read=_read)
    ((answer, _),) = await consult(a, question)
    return answer


def _blind_parts(a: Context, b: Context) -> list[Part]:
    """The inputs once, and each side's work. Tool calls and project files could give away which side has the skill."""
    inputs = {part.label: part for ctx in (a, b) for part in input_parts(ctx)}
    parts = sorted(inputs.values(), key=lambda part: part.label)
    for side, ctx in (("A", a), ("B", b)):
        # The sides take turns, so that neither gets the room first.
        for turn, part in enumerate(output_parts(ctx)):
            part.label, part.turn = f"{side}: {part.label}", turn
            parts.append(part)
    return parts


def _schema(extra: Mapping[str, Any]) -> dict[str, Any]:
    return closed_object(reason={"type": "string"}, **extra, better={"type": "string", "enum": ["A", "B", "tie"]})


def _read(answer: Mapping[str, Any], verdicts: Verdicts) -> tuple[str, str]:
    if error := verdicts.undecided(answer):
        raise SkillEvalError(error)
    unseen = verdicts.showing.unseen()
    return answer["better"], answer["reason"] + (f" The judge did not see: {'; '.join(unseen)}." if unseen else "")
