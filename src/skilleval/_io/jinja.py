"""Users' Jinja templates, in a sandbox, with an undefined name as an error."""

from __future__ import annotations

from collections.abc import Mapping
from functools import lru_cache
from typing import TYPE_CHECKING, Any

from skilleval._core.errors import ConfigError

if TYPE_CHECKING:
    from jinja2 import Environment, Template


def sandbox(**options: Any) -> Environment:
    """A Jinja environment in which templates cannot change their data or reach Python's internals."""
    from jinja2.sandbox import ImmutableSandboxedEnvironment

    class Sandbox(ImmutableSandboxedEnvironment):
        def getattr(self, obj: Any, attribute: str) -> Any:
            # A field called "items" or "values" must win over the dict's method.
            if isinstance(obj, dict) and attribute in obj:
                return obj[attribute]
            return super().getattr(obj, attribute)

    return Sandbox(**options)


@lru_cache(maxsize=256)
def compile_template(source: str) -> Template:
    """The compiled template. Raises ConfigError if `source` is not valid Jinja."""
    from jinja2 import StrictUndefined, TemplateSyntaxError

    try:
        return sandbox(undefined=StrictUndefined).from_string(source)
    except TemplateSyntaxError as error:
        raise ConfigError(f"line {error.lineno} of the template is not valid Jinja: {error.message}") from None
    except (RecursionError, SyntaxError):
        raise ConfigError("the template is nested too deeply. Simplify it.") from None


def render_template(source: str, variables: Mapping[str, Any]) -> str:
    """The template filled with `variables`. Raises ConfigError if that fails."""
    template = compile_template(source)
    try:
        return template.render(variables)
    except Exception as error:  # an expression in a template can raise anything
        raise ConfigError(f"the template cannot be filled: {error}. Check the names that it uses.") from None
