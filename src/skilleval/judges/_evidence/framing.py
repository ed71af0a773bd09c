"""The frame of a request to a model judge: the briefing, and the fence around the agent's data."""

from __future__ import annotations

import json
from collections.abc import Sequence
from typing import NamedTuple

from skilleval._core.logs import shorten
from skilleval._io.files import sha256
from skilleval._io.text import encode
from skilleval._io.truncation import fair_share
from skilleval.judges._context import Context

BUDGET = 60_000
"""Characters of evidence in the first request."""
EVIDENCE_VERSION = 1
"""Stored with each model judge's score. Raise it when a change in what judges are shown may change their verdicts."""


class Exhibit(NamedTuple):
    """A labelled text that a model is shown as data."""

    label: str
    text: str


def fenced(exhibits: Sequence[Exhibit], budget: int | None = None) -> list[str]:
    """Each exhibit between tags that it cannot close, since they are named after a hash of all of them.

    With a `budget`, the longest are cut until all fit in that many characters.
    """
    tag = "agent-data-" + sha256(encode(json.dumps(exhibits)))[:12]
    share = None if budget is None else fair_share((len(exhibit.text) for exhibit in exhibits), budget)
    return [
        f"<{tag} what={json.dumps(label)}>\n{text if share is None else shorten(text, share)}\n</{tag}>"
        for label, text in exhibits
    ]


def briefing(ctx: Context, budget: int = BUDGET) -> str:
    """What the case asked for. This comes from the suite, not from the agent."""
    return "\n\n".join(f"{label}:\n{shorten(text, budget // 3)}" for label, text in briefing_items(ctx)) + "".join(
        f"\n\nAbout the output {output.path or output.tool}: {output.schema}"
        for output in ctx.outputs.declared
        if output.schema
    )


def briefing_items(ctx: Context) -> list[Exhibit]:
    items = [Exhibit("The agent's task", ctx.prompt or ctx.case.prompt)]
    if ctx.case.input.keys() - {"prompt"}:
        items.append(Exhibit("Its input", ctx.outputs["inputs"]))
    if ctx.case.reference:
        items.append(Exhibit("A reference for a good answer", ctx.case.reference))
    return items
