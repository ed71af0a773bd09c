"""A model gives each sentence a verdict, and quotes its evidence."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from typing import Any

from attrs import field, frozen

from skilleval._core.score import Check, Score
from skilleval._io.sync import in_thread
from skilleval.judges._asking import ModelJudge
from skilleval.judges._context import Context
from skilleval.judges._conversation import Question, Verdicts, consult
from skilleval.judges._evidence.framing import briefing
from skilleval.judges._evidence.gathering import all_parts, long_briefing_parts
from skilleval.judges._evidence.showing import Showing
from skilleval.models._json_reply import closed_object

AGREES_WITH_REFERENCE = "The result agrees in substance with the reference for a good answer."
_TEXT = {"type": "string"}
_INSTRUCTION = """\
Give exactly one verdict for each numbered expectation. In "quote", copy the short passage of the agent's \
material that decides it, word for word; leave it empty if the point is that something is absent. There is \
no partial credit."""


@frozen
class Expectations(ModelJudge):
    """The judge behind `Case.expectations`."""

    sentences: tuple[str, ...]
    name: str = field(default="expectations", kw_only=True)

    async def __call__(self, ctx: Context, /) -> Score:
        numbered = "\n".join(f"{n}. {sentence}" for n, sentence in enumerate(self.sentences, 1))

        def prompt(showing: Showing) -> str:
            evidence = [briefing(ctx, self.max_evidence), *showing.blocks.values(), *showing.appendix()]
            return "\n\n".join([*evidence, f"Expectations:\n{numbered}", _INSTRUCTION])

        parts = [*long_briefing_parts(ctx, self.max_evidence), *await in_thread(all_parts, ctx)]
        question = Question(parts=parts, budget=self.max_evidence, prompt=prompt, schema=_schema, read=self._read)
        ((score, _),) = await consult(ctx, question)
        return score

    def _read(self, answer: Mapping[str, Any], verdicts: Verdicts) -> Score:
        given = sorted(answer["verdicts"], key=lambda verdict: verdict["number"])
        numbers = [verdict["number"] for verdict in given]
        if numbers != list(range(1, len(self.sentences) + 1)):
            raise ValueError(f"it must have one verdict for each of 1 to {len(self.sentences)}, but has {numbers}")
        shown = _squeezed("\n".join(verdicts.showing.texts))
        checks, undecided = [], []
        for text, verdict in zip(self.sentences, given, strict=True):
            if error := verdicts.undecided(verdict):
                undecided.append(f"Not decided: {text} ({error})")
            else:
                is_quoted = _is_quoted(verdict["quote"], shown)
                checks.append(Check(text, verdict["passed"], verdict["quote"], verdict["reason"], is_quoted))
        passed, unseen = all(check.passed for check in checks), verdicts.showing.unseen()
        summary = _summary(checks, len(self.sentences))
        # One that is not met fails the trial, whatever the others would have been.
        if undecided and passed:
            return Score(None, summary, "\n".join(undecided), checks=checks, unseen=unseen)
        return Score(passed, "\n".join([summary, *undecided]), checks=checks, unseen=unseen)


def _schema(extra: Mapping[str, Any]) -> dict[str, Any]:
    verdict = closed_object(number={"type": "integer"}, quote=_TEXT, reason=_TEXT, **extra, passed={"type": "boolean"})
    return closed_object(verdicts={"type": "array", "items": verdict})


def _summary(checks: Sequence[Check], total: int) -> str:
    lines = [f"{sum(check.passed for check in checks)} of {total} met."]
    lines += [f"Not met: {check.text} ({check.reason})" for check in checks if not check.passed]
    lines += [f"The quote is not in the evidence for: {check.text}" for check in checks if not check.quote_found]
    return "\n".join(lines)


def _squeezed(text: str) -> str:
    """Without what a faithful quote may still change: spacing, case, quotation marks and JSON escapes."""
    return re.sub(r"""\\[nt]|[\s"'`*\\\u2018\u2019\u201c\u201d]+""", "", text).casefold()


def _is_quoted(quote: str, shown: str) -> bool:
    return all(_squeezed(part) in shown for part in re.split(r"\.\.\.|\u2026", quote))
