"""Checking JSON against a JSON Schema."""

from __future__ import annotations

import time
from collections.abc import Mapping
from typing import Any

from attrs import field, frozen

from skilleval._collect.omissions import explain
from skilleval._core.paths import as_workspace_path
from skilleval._core.score import Score
from skilleval._io.schema import check_schema
from skilleval._io.text import decode_if_text
from skilleval.judges import _searched
from skilleval.judges._base import BaseJudge
from skilleval.judges._content import parse_json
from skilleval.judges._context import Context
from skilleval.judges._file_names import unwritten
from skilleval.judges._patterns import USUAL_TIMEOUT
from skilleval.judges._schema_worker import violations_by
from skilleval.judges._unseen import omitted_files, undecided


@frozen
class JsonSchema(BaseJudge):
    """Passes if the output is JSON that fits a schema.

    Args:
        schema: A JSON Schema.
        path: The file to check. By default, every collected .json file is checked, or the reply if there is none.
    """

    schema: Mapping[str, Any] = field(validator=lambda judge, attribute, schema: check_schema(schema))
    path: str | None = field(default=None, converter=as_workspace_path)
    name: str = field(default="json_schema", kw_only=True)

    def __call__(self, ctx: Context, /) -> Score:
        if failure := unwritten(ctx, self.path):
            return failure
        files = ctx.outputs.files
        paths = [self.path] if self.path else [path for path in files if path.lower().endswith(".json")]
        texts = {path: decode_if_text(files.read_bytes(path)) or "" for path in paths}
        omitted = [] if self.path else omitted_files(ctx)
        unseen = [
            explain(omission)
            for omission in omitted
            if omission.part == "folder" or omission.path.lower().endswith(".json")
        ]
        if not texts:
            if unseen := unseen or _searched.reply(ctx, all_messages=False).unseen:
                return undecided("there is no .json file", unseen)
            texts = {"The reply": ctx.outputs.reply}
        deadline = time.monotonic() + (USUAL_TIMEOUT if self.timeout is None else self.timeout)
        for place, text in texts.items():
            try:
                data = parse_json(text, fenced=not paths)
            except ValueError as error:
                return Score(False, f"{place} is not JSON: {error}")
            if faults := violations_by(deadline, data, self.schema):
                return Score(False, f"{place} does not fit the schema: {faults}")
        reason = f"{', '.join(texts)} fits the schema"
        return undecided(reason, unseen) if unseen else Score(True, reason)
