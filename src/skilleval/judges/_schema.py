"""Checking JSON against a JSON Schema."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from attrs import field, frozen

from skilleval._core.paths import as_workspace_path
from skilleval._core.score import Score
from skilleval._io.schema import check_schema, violations
from skilleval.judges._base import BaseJudge
from skilleval.judges._content import parse_json, readable, unwritten
from skilleval.judges._context import Context


@frozen
class JsonSchema(BaseJudge):
    """The file at `path` fits the schema. With no path: every .json file or, if there is none, the reply."""

    schema: Mapping[str, Any] = field(validator=lambda judge, attribute, schema: check_schema(schema))
    path: str | None = field(default=None, converter=as_workspace_path)
    name: str = field(default="json_schema", kw_only=True)

    def __call__(self, ctx: Context, /) -> Score:
        if failure := unwritten(ctx, self.path):
            return failure
        files = ctx.outputs.files
        paths = [self.path] if self.path else [path for path in files if path.lower().endswith(".json")]
        texts = {path: readable(files[path]) or "" for path in paths} or {"The reply": ctx.outputs.reply}
        for place, text in texts.items():
            try:
                data = parse_json(text, fenced=not paths)
            except ValueError as error:
                return Score(False, f"{place} is not JSON: {error}")
            if faults := violations(data, self.schema):
                return Score(False, f"{place} does not fit the schema: {faults}")
        return Score(True, f"{', '.join(texts)} fits the schema")
