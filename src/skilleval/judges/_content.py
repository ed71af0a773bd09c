"""Getting at the text that a judge is to look through."""

from __future__ import annotations

import codecs
import io
import json
import re
from collections.abc import Iterable
from importlib.util import find_spec
from typing import TYPE_CHECKING, Any, NoReturn

from skilleval._core.context import Context
from skilleval._core.errors import missing_extra
from skilleval._core.score import Score
from skilleval._io.text import decode

if TYPE_CHECKING:
    from pypdf import PdfReader

_FENCED = re.compile(r"```[\w-]*[ \t]*\n(.*?)\n[ \t]*```", re.DOTALL)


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
    is_utf16 = content.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    return decode(content) if is_utf16 or b"\0" not in content else None


def searched(ctx: Context, path: str | None) -> dict[str, str]:
    """The named file or, with no name, the reply and every file that has text: place -> text."""
    files = ctx.outputs.files
    if path is not None:
        return {path: readable(files[path]) or ""}
    can_read_pdf = find_spec("pypdf") is not None
    texts = {name: readable(each) for name, each in files.items() if can_read_pdf or not is_pdf(each)}
    return {"the reply": ctx.outputs.reply} | {name: text for name, text in texts.items() if text}


def unwritten(ctx: Context, path: str | None) -> Score | None:
    """The failure for a file that the agent did not write."""
    if path is None or path in ctx.outputs.files:
        return None
    written = ", ".join(list(ctx.outputs.files)[:10]) or "none"
    return Score(False, f"{path} was not written. Collected files: {written}")


def parse_json(text: str, *, fenced: bool = False) -> Any:
    """Raises ValueError. With `fenced`, a text that holds exactly one code block may have its JSON there."""
    try:
        return json.loads(text, parse_constant=_refuse_constant)
    except RecursionError:
        raise ValueError("it is nested too deeply") from None
    except ValueError:
        blocks = _FENCED.findall(text) if fenced else []
        if len(blocks) != 1:
            raise
        return parse_json(blocks[0])


def _refuse_constant(name: str) -> NoReturn:
    raise ValueError(f"{name} is not JSON")
