"""A model compares the work with a reference answer."""

from __future__ import annotations

from skilleval._core.score import Score
from skilleval._io.sync import in_thread
from skilleval.judges._asking import Scale, ask_for_score
from skilleval.judges._context import Context
from skilleval.judges._evidence.framing import BUDGET, Exhibit, briefing
from skilleval.judges._evidence.gathering import input_parts, long_briefing_parts
from skilleval.judges._evidence.parts import text_part
from skilleval.judges._evidence.showing import Showing

_HOW_TO_COMPARE = """\
The reference is one good answer, and wording and layout may differ from it. The work passes if it has the \
same facts, figures and conclusions, leaves out nothing that the task asks for, and contradicts nothing."""


async def judge_against_reference(ctx: Context, reference: str, answer: Exhibit) -> Score:
    """Pass or fail. It is an error if the judge cannot tell without something that it was not shown."""
    parts = [
        *long_briefing_parts(ctx, BUDGET),
        *await in_thread(input_parts, ctx),
        text_part(f"the agent's work: {answer.label}", answer.text),
        text_part("the reference answer (from the suite, not from the agent)", reference),
    ]

    def prompt(showing: Showing) -> str:
        evidence = [*showing.blocks.values(), *showing.appendix()]
        return "\n\n".join([briefing(ctx), *evidence, _HOW_TO_COMPARE, Scale().instruction])

    # The reference has room of its own, so that it takes none from the work.
    return await ask_for_score(ctx, parts, BUDGET + min(len(reference), BUDGET), prompt, Scale())
