"""What a model judge is shown of the agent's work: fenced as data, and cut to a budget."""

from __future__ import annotations

import json
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from skilleval._core.chat import Image
from skilleval._core.events import Message, with_results
from skilleval._core.logs import shorten
from skilleval._core.wording import format_list
from skilleval._io.files import sha256
from skilleval._io.media import image_type
from skilleval._io.text import encode
from skilleval._io.truncation import fair_share
from skilleval.judges._content import readable
from skilleval.judges._context import Context

BUDGET = 60_000
"""Characters of the agent's work in one request."""
MOST_FILES = 60
MOST_IMAGES = 8
LARGEST_IMAGE = 3_500_000

_LONGEST_TOOL_TEXT = 2000


class Exhibit(NamedTuple):
    label: str
    text: str


def fenced(exhibits: Sequence[Exhibit], budget: int) -> list[str]:
    """Each exhibit between tags that it cannot close, since they are named after a hash of all of them."""
    tag = "agent-data-" + sha256(encode(json.dumps(exhibits)))[:12]
    share = fair_share((len(each.text) for each in exhibits), budget)
    limit = budget if share is None else share
    return [f"<{tag} what={json.dumps(each.label)}>\n{shorten(each.text, limit)}\n</{tag}>" for each in exhibits]


def all_exhibits(ctx: Context) -> list[Exhibit]:
    trace = tool_trace(ctx)
    return [*output_exhibits(ctx), *([Exhibit("tool calls, in order", trace)] if trace else [])]


def output_exhibits(ctx: Context) -> Iterator[Exhibit]:
    """The reply is always among them, so a skill that only answers in chat is still seen."""
    yield Exhibit("what the agent said", ctx.outputs["conversation"] or "(nothing)")
    paths, attached = list(ctx.outputs.files), images(ctx)
    for path in paths[:MOST_FILES]:
        content = ctx.outputs.files[path]
        text = None if isinstance(content, bytes) and image_type(content) else readable(content)
        label = f"{'edited ' * (path in ctx.outputs.modified_files)}file {path}"
        if text is None:
            text = f"({'an image' if path in attached else _left_out(content)}, {len(content):,} bytes)"
        yield Exhibit(label, text)
    if len(paths) > MOST_FILES:
        yield Exhibit("more files, cut by skilleval", format_list(paths[MOST_FILES:], 200))


def _left_out(content: str | bytes) -> str:
    if isinstance(content, bytes) and image_type(content):
        why = "too large" if len(content) > LARGEST_IMAGE else f"past the first {MOST_IMAGES}"
        return f"an image that is {why}, and not attached"
    return "a binary file"


def images(ctx: Context) -> dict[str, Image]:
    found: dict[str, Image] = {}
    for path in list(ctx.outputs.files)[:MOST_FILES]:
        content = ctx.outputs.files.read_bytes(path)
        if (kind := image_type(content)) and len(content) <= LARGEST_IMAGE and len(found) < MOST_IMAGES:
            found[path] = Image(content, kind)
    return found


def tool_trace(ctx: Context) -> str:
    lines = []
    for number, (call, result) in enumerate(with_results(ctx.transcript), 1):
        arguments = json.dumps(dict(call.input), ensure_ascii=False)
        lines.append(f"{number}. {call.name} {shorten(arguments, _LONGEST_TOOL_TEXT)}")
        if result is not None:
            lines.append(f"   {'failed' if result.is_error else 'gave'}: {shorten(result.content, _LONGEST_TOOL_TEXT)}")
    return "\n".join(lines)


def reasoning(ctx: Context) -> str:
    said = (
        each for each in ctx.transcript if isinstance(each, Message) and each.parent is None and each.role != "user"
    )
    return "\n\n".join(f"[thinking] {each.text}" if each.role == "reasoning" else each.text for each in said)


def briefing(ctx: Context, budget: int = BUDGET) -> str:
    """What the case asked for. This comes from the suite, not from the agent."""
    task = ctx.prompt or ctx.case.prompt
    parts = [f"The agent's task:\n{shorten(task, budget // 3)}"]
    if ctx.case.input.keys() - {"prompt"}:
        parts.append(f"Its input:\n{shorten(ctx.outputs['inputs'], budget // 3)}")
    parts += [
        f"About the output {each.path or each.tool}: {each.schema}" for each in ctx.outputs.declared if each.schema
    ]
    if ctx.case.reference:
        parts.append(f"A reference for a good answer:\n{shorten(ctx.case.reference, budget // 3)}")
    return "\n\n".join(parts)
