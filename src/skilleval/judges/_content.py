"""Reading and writing the JSON that judges look at."""

from __future__ import annotations

import json
from typing import Any

from skilleval._io.fences import code_blocks
from skilleval._io.json_data import to_jsonable
from skilleval.models._json_reply import refuse_constant


def compact_json(value: object) -> str:
    """As JavaScript writes it, which is what patterns from other tools expect."""
    return json.dumps(to_jsonable(value), ensure_ascii=False, separators=(",", ":"))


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
