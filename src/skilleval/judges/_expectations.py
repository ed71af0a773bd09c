"""A model gives each sentence a verdict, and quotes its evidence."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from typing import Any

from attrs import field, frozen

from skilleval._core.score import Check, Score
from skilleval._io.sync import in_thread
from skilleval.judges._asking import ModelJudge, ask
from skilleval.judges._context import Context
from skilleval.judges._evidence import all_exhibits, briefing, fenced, images
from skilleval.models._json_reply import closed_object

_TEXT = {"type": "string"}
_VERDICT = closed_object(number={"type": "integer"}, quote=_TEXT, reason=_TEXT, passed={"type": "boolean"})
_SCHEMA = closed_object(verdicts={"type": "array", "items": _VERDICT})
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
        exhibits, pictures = await in_thread(lambda: (all_exhibits(ctx), images(ctx)))
        work = "\n\n".join(fenced(exhibits, self.max_evidence))
        numbered = "\n".join(f"{n}. {sentence}" for n, sentence in enumerate(self.sentences, 1))
        prompt = f"{briefing(ctx, self.max_evidence)}\n\n{work}\n\nExpectations:\n{numbered}\n\n{_INSTRUCTION}"
        verdicts = await ask(ctx, prompt, _SCHEMA, self._in_order, pictures)
        shown = _squeezed(work)
        checks = [
            Check(text, each["passed"], each["quote"], each["reason"], quote_found=_is_quoted(each["quote"], shown))
            for text, each in zip(self.sentences, verdicts, strict=True)
        ]
        return Score(all(check.passed for check in checks), _summary(checks), checks=checks)

    def _in_order(self, answer: Mapping[str, Any]) -> list[Mapping[str, Any]]:
        verdicts = sorted(answer["verdicts"], key=lambda each: each["number"])
        numbers = [each["number"] for each in verdicts]
        if numbers != list(range(1, len(self.sentences) + 1)):
            raise ValueError(f"it must have one verdict for each of 1 to {len(self.sentences)}, but has {numbers}")
        return verdicts


def _summary(checks: Sequence[Check]) -> str:
    lines = [f"{sum(check.passed for check in checks)} of {len(checks)} met."]
    lines += [f"Not met: {check.text} ({check.reason})" for check in checks if not check.passed]
    lines += [f"The quote is not in the evidence for: {check.text}" for check in checks if not check.quote_found]
    return "\n".join(lines)


def _squeezed(text: str) -> str:
    """Without what a faithful quote may still change: spacing, case, quotation marks and JSON escapes."""
    return re.sub(r"""\\[nt]|[\s"'`*\\\u2018\u2019\u201c\u201d]+""", "", text).casefold()


def _is_quoted(quote: str, shown: str) -> bool:
    return all(_squeezed(part) in shown for part in re.split(r"\.\.\.|\u2026", quote))
