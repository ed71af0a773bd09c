"""A judge's Jinja prompt. Whatever it prints of the agent's work is fenced and counts against the budget."""

from __future__ import annotations

import os
import re
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from typing import TYPE_CHECKING, Any

from attrs import frozen

from skilleval._collect.keys import places
from skilleval._core.errors import ConfigError, SkillEvalError, suggest
from skilleval._core.events import Message, SkillLoaded, ToolCall
from skilleval._core.logs import start_of
from skilleval._core.reads import files_read
from skilleval._core.wording import format_list
from skilleval._documents import is_document
from skilleval._io.jinja import compile_template, sandbox
from skilleval.judges._context import Context
from skilleval.judges._evidence.file_parts import file_text, stored_file
from skilleval.judges._evidence.gathering import call_parts, omitted_parts, output_parts, recorded_text
from skilleval.judges._evidence.parts import Part, TextPart, Unavailable, text_part

if TYPE_CHECKING:
    from jinja2 import nodes

_FROM_THE_AGENT = ("outputs", "conversation", "reasoning", "tool_trace", "evidence")
_FROM_THE_SUITE = ("annotations", "annotations_text", "inputs", "arguments")


class _Outputs(dict[str, Any]):
    """Printed whole, it is the reply and the files."""


class _Trace(str):
    """Printed whole, it is cut call by call."""


class _Annotations(dict[str, Any]):
    as_text = ""

    def __str__(self) -> str:
        return self.as_text


@frozen
class Filled:
    """A prompt with a mark in each place where it prints the agent's work."""

    text: str
    parts: Sequence[Part] = ()
    marks: Mapping[str, Part] = {}
    shows_work: bool = False

    def with_blocks(self, blocks: Mapping[Part, str]) -> str:
        if not self.marks:
            return self.text

        def block(match: re.Match[str]) -> str:
            part = self.marks[match[0]]
            return blocks.get(part, "(See the index.)" if isinstance(part, TextPart) else "")

        return re.sub("|".join(self.marks), block, self.text)


def template_problems(source: str) -> Iterable[str]:
    from jinja2 import meta

    try:
        compile_template(source)
    except ConfigError as error:
        return [str(error)]
    known = (*_FROM_THE_AGENT, *_FROM_THE_SUITE)
    unknown = meta.find_undeclared_variables(sandbox().parse(source)) - {*known}
    return [f'its prompt uses "{name}", which is not a variable. {suggest(name, known)}' for name in sorted(unknown)]


def fill(source: str, ctx: Context, arguments: Mapping[str, Any], *, show_work: bool = True) -> Filled:
    """Fills a template. One that asks only for files, where the answer was given in chat, does not show the work."""
    from jinja2 import ChainableUndefined

    held: list[Part] = []
    marker = str(int.from_bytes(os.urandom(8)))  # digits, which no filter for letter case changes

    def hold(value: Any) -> str:
        if not show_work:
            return "(see above)"
        if isinstance(value, bool | int | float) or value is None or value in ({}, []):
            return str(value)
        start = len(held)
        if isinstance(value, _Outputs):
            held.extend(output_parts(ctx))
        elif isinstance(value, _Trace):
            held.extend(call_parts(ctx) or [text_part("tool calls, in order", "")])
        else:
            held.append(recorded_text("from the agent", str(value)))
        return "\n".join(f"{marker}:{n};" for n in range(start, len(held)))

    # Cases differ in their annotations, so one that is absent prints as nothing.
    environment = sandbox(undefined=ChainableUndefined)
    environment.filters["held"] = hold
    tree = environment.parse(source)
    _hold_agent_data(tree)
    used = _names(tree)
    variables = {name: make() for name, make in _variables(ctx, arguments).items() if name in used}
    reads_files = show_work and "outputs" in used and "files" in source
    if reads_files:
        _read_documents(ctx, variables["outputs"])
    try:
        text = environment.from_string(tree.set_environment(environment)).render(variables)  # type: ignore[arg-type]
    except SkillEvalError:
        raise
    except Exception as error:  # an expression in a template can raise anything
        raise SkillEvalError(f"The judge's prompt cannot be filled: {error}") from error
    # A block that the template captured and did not print whole shows nothing.
    marks = {match[0]: held[int(match[1])] for match in re.finditer(rf"{marker}:(\d+);", text)}
    parts = list(marks.values())
    texts = [part for part in parts if isinstance(part, TextPart)]
    has_reply = any(ctx.outputs.reply in part.text() for part in texts)
    lacks_answer = "outputs" in used and not ctx.outputs.files and not has_reply
    shows_work = any(part.text().strip() for part in texts) and not lacks_answer
    if shows_work and "outputs" in used:
        printed = {part.label for part in parts}
        parts += [part for part in omitted_parts(ctx) if part.label not in printed]
    return Filled(text, parts, marks, shows_work)


def _read_documents(ctx: Context, outputs: _Outputs) -> None:
    """Gives a template that goes through the files the text of each document and web page."""
    for path in ctx.outputs.files:
        file = stored_file(path, ctx.outputs.files.location(path))
        if is_document(file.head, path) or path.lower().endswith((".html", ".htm")):
            with suppress(Unavailable):
                text = file_text(file, is_needed=True)
                files = outputs["files"]
                files.update({files.aliases.get(place, place): text for place in places(ctx.outputs, path)})
                if path in ctx.outputs.modified_files or path in outputs["modified_files"]:
                    outputs["modified_files"][path] = text


def _hold_agent_data(tree: nodes.Template) -> None:
    from jinja2 import nodes

    tainted = set(_FROM_THE_AGENT)
    for statement in tree.find_all((nodes.For, nodes.Assign, nodes.With)):
        if isinstance(statement, nodes.For | nodes.Assign):
            source = statement.iter if isinstance(statement, nodes.For) else statement.node
            tainted |= _names(statement.target) if _names(source) & tainted else set()
        elif isinstance(statement, nodes.With):
            tainted.update(*map(_names, statement.targets))
    for output in tree.find_all(nodes.Output):
        output.nodes = [
            nodes.Filter(child, "held", [], [], None, None, lineno=child.lineno) if _names(child) & tainted else child
            for child in output.nodes
        ]


def _names(node: nodes.Node) -> set[str]:
    from jinja2 import nodes

    named = (nodes.Name, nodes.NSRef)
    return {child.name for child in (node, *node.find_all(named)) if isinstance(child, named)}


def _variables(ctx: Context, arguments: Mapping[str, Any]) -> dict[str, Callable[[], Any]]:
    return {
        "outputs": lambda: _Outputs(ctx.outputs),
        "conversation": lambda: ctx.outputs["conversation"],
        "reasoning": lambda: _reasoning(ctx) or ctx.outputs.reply,
        "tool_trace": lambda: _Trace("".join(part.text() for part in call_parts(ctx) if isinstance(part, TextPart))),
        "evidence": lambda: _facts(ctx),
        "annotations": lambda: _annotations(ctx),
        "annotations_text": lambda: str(_annotations(ctx)),
        "inputs": lambda: ctx.outputs["inputs"],
        "arguments": lambda: dict(arguments),
    }


def _reasoning(ctx: Context) -> str:
    messages = [event for event in ctx.transcript if isinstance(event, Message) and event.parent is None]
    return "\n\n".join(
        f"[thinking] {message.text}" if message.role == "reasoning" else message.text
        for message in messages
        if message.role != "user"
    )


def _annotations(ctx: Context) -> _Annotations:
    annotations = _Annotations(ctx.case.annotations)
    lines = [f"- **{key}**: {value}" for key, value in annotations.items()]
    for key in annotations:
        if (name := f"annotation_{key}_content") in ctx.outputs:
            lines.append(f"\nThe file named by {key}:\n{ctx.outputs[name]}")
    annotations.as_text = "\n".join(lines)
    return annotations


def _facts(ctx: Context) -> str:
    calls = [event for event in ctx.transcript if isinstance(event, ToolCall)]
    usage = ctx.outputs.usage
    facts = {
        "Turns": [] if usage.turns is None else [str(usage.turns)],
        "Cost in USD": [] if usage.cost_usd is None else [f"{usage.cost_usd:.4f}"],
        "Tool calls": [f"{name} x{count}" for name, count in Counter(call.name for call in calls).items()],
        "Skills loaded": [event.name for event in ctx.transcript if isinstance(event, SkillLoaded)],
        "Commands run": [start_of(str(call.input["command"]), 200) for call in calls if "command" in call.input],
        "Files read": [path for call in calls for path in files_read(call)],
        "Files written": list(ctx.outputs.files),
    }
    return "\n".join(f"{label}: {format_list(values, 100) or 'none recorded'}" for label, values in facts.items())
