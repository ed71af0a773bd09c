"""Filling a prompt from a case's input, in either template style."""

from __future__ import annotations

import json
import re
from collections import Counter
from collections.abc import Mapping
from typing import Any

from skilleval._core.case import Case
from skilleval._core.errors import ConfigError, suggest
from skilleval._io.jinja import compile_template, render_template
from skilleval._io.json_data import to_jsonable

# Only a name in braces is a field, so JSON and ${SHELL} variables pass through.
_FIELD = re.compile(r"(?<!\$)\{([^\W\d][\w-]*)(\??)\}")


def is_jinja(template: str) -> bool:
    return "{{" in template or "{%" in template


def check_template(template: str) -> None:
    if is_jinja(template):
        compile_template(template)


def case_fields(case: Case) -> dict[str, Any]:
    return {"prompt": case.prompt, **case.input} if case.prompt else dict(case.input)


def render(template: str, fields: Mapping[str, Any], **more: Any) -> str:
    """Jinja sees the fields as `input`, and `more` beside it. Otherwise {field} is required and {field?} is not."""
    if is_jinja(template):
        return render_template(template, {"input": fields, **more}).strip()

    def fill(match: re.Match[str]) -> str:
        name, optional = match.groups()
        if fields.get(name) is not None:
            return as_text(fields[name])
        if optional:
            return ""
        fix = suggest(name, [key for key in fields if key != name])
        raise ConfigError(f'the input has no "{name}". {fix} Write {{{name}?}} if it is optional.')

    return _FIELD.sub(fill, template).strip()


def rendered_length(template: str, fields: Mapping[str, Any]) -> int:
    """The most characters that a template without Jinja can give, worked out without filling it."""
    uses = Counter(name for name, _ in _FIELD.findall(template))
    return len(template) + sum(count * len(as_text(fields.get(name, ""))) for name, count in uses.items())


def as_text(value: Any) -> str:
    return json.dumps(to_jsonable(value), ensure_ascii=False) if isinstance(value, dict | list) else str(value)
