"""Getting at the text that a judge is to look through."""

from __future__ import annotations

import io
import json
from collections.abc import Iterable
from importlib.util import find_spec
from typing import TYPE_CHECKING, Any

from skilleval._core.errors import missing_extra
from skilleval._core.events import Event, Message, ToolCall, ToolResult, Usage
from skilleval._core.paths import is_under
from skilleval._core.score import Score
from skilleval._io.fences import code_blocks
from skilleval._io.json_data import to_jsonable
from skilleval._io.text import decode_if_text
from skilleval.judges._context import Context
from skilleval.models._json_reply import refuse_constant

if TYPE_CHECKING:
    from pypdf import PdfReader


def is_pdf(content: str | bytes) -> bool:
    return isinstance(content, bytes) and content.startswith(b"%PDF-")


def pdf_problems(path: str | None) -> Iterable[str]:
    if path and path.lower().endswith(".pdf") and not find_spec("pypdf"):
        yield str(missing_extra("pdf", f"Reading {path}"))


def open_pdf(data: bytes) -> PdfReader:
    try:
        from pypdf import PdfReader
    except ImportError:
        raise missing_extra("pdf", "Reading a PDF") from None
    return PdfReader(io.BytesIO(data))


def readable(content: str | bytes) -> str | None:
    """The text in a file, a PDF's included. None for other binary files, and for a broken PDF."""
    if isinstance(content, str):
        return content.lstrip("\ufeff")
    if is_pdf(content):
        if not find_spec("pypdf"):
            raise missing_extra("pdf", "Reading a PDF")
        try:
            return "\n".join(page.extract_text() for page in open_pdf(content).pages)
        except Exception:  # pypdf raises many kinds for a damaged file
            return None
    return decode_if_text(content)


def searched(ctx: Context, path: str | None) -> dict[str, str]:
    """The named file or, with no name, the reply and every file that has text: place -> text."""
    files = ctx.outputs.files
    if path is not None:
        return {path: readable(files[path]) or ""}
    can_read_pdf = find_spec("pypdf") is not None
    texts = {name: readable(data) for name, data in files.items() if can_read_pdf or not is_pdf(data)}
    return {"the reply": ctx.outputs.reply} | {name: text for name, text in texts.items() if text}


def unsearched(ctx: Context, path: str | None) -> Score | None:
    """The result in place of "not found", where there is a file that could not be looked through."""
    files = ctx.outputs.files
    if path is not None:
        return Score(False, f"{path} has no text that can be read") if readable(files[path]) is None else None
    if not find_spec("pypdf") and (name := next((name for name in files if is_pdf(files[name])), None)):
        return Score(error=str(missing_extra("pdf", f"Searching {name}")))
    return None


def untraced(ctx: Context, what: str) -> Score | None:
    """The error for an agent that reports only its usage, or nothing. It may have made any number of calls."""
    if any(not isinstance(event, Usage) for event in ctx.transcript):
        return None
    return Score(error=f"The agent reported no events, so it is not known {what}.")


def created_files(ctx: Context) -> list[str]:
    """The collected files that were not there before the agent started."""
    given = ctx.case.files

    def was_given(path: str) -> bool:
        return path in given or any(
            is_under(path, name) and not isinstance(source, bytes) and (source / path[len(name) + 1 :]).exists()
            for name, source in given.items()
        )

    return [path for path in ctx.outputs.files if path not in ctx.outputs.modified_files and not was_given(path)]


def compact_json(value: object) -> str:
    """As JavaScript writes it, which is what patterns from other tools expect."""
    return json.dumps(to_jsonable(value), ensure_ascii=False, separators=(",", ":"))


def trace_lines(ctx: Context) -> str:
    """The transcript in the shape of Claude Code's JSON lines, whichever agent ran."""
    blocks = filter(None, map(_block, ctx.transcript))
    lines = [{"type": role, "message": {"role": role, "content": [block]}} for role, block in blocks]
    return "\n".join(map(compact_json, [*lines, {"type": "result", "result": ctx.outputs.reply}]))


def _block(event: Event) -> tuple[str, dict[str, object]] | None:
    if isinstance(event, Message):
        kind = "thinking" if event.role == "reasoning" else "text"
        return "user" if event.role == "user" else "assistant", {"type": kind, kind: event.text}
    if isinstance(event, ToolCall):
        return "assistant", {"type": "tool_use", "id": event.id, "name": event.name, "input": event.input}
    if isinstance(event, ToolResult):
        result = {"tool_use_id": event.id, "type": "tool_result", "content": event.content, "is_error": event.is_error}
        return "user", dict(result)
    return None


def unwritten(ctx: Context, path: str | None) -> Score | None:
    """The failure for a file that the agent did not write."""
    if path is None or path in ctx.outputs.files:
        return None
    if any(is_under(name, path) for name in ctx.outputs.files):
        return Score(False, f"{path} is a folder, where a file was expected")
    written = ", ".join(list(ctx.outputs.files)[:10]) or "none"
    return Score(False, f"{path} was not written. Collected files: {written}")


def parse_json(text: str, *, fenced: bool = False) -> Any:
    """Raises ValueError. With `fenced`, a text that holds exactly one code block may have its JSON there."""
    try:
        return json.loads(text, parse_constant=refuse_constant)
    except RecursionError:
        raise ValueError("it is nested too deeply") from None
    except ValueError:
        blocks = code_blocks(text, mid_line=True) if fenced else []
        if len(blocks) != 1:
            raise
        return parse_json(blocks[0])
