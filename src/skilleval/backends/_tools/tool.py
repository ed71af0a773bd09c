"""A tool for the agent, made from a Python function or from canned results."""

# Annotations are evaluated here, so that those which attrs copies into an __init__ can be resolved.
import os
import re
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from attrs import field, frozen

from skilleval._core.chat import ToolSpec
from skilleval._core.errors import ConfigError, Problem, SkillEvalError, raise_problems
from skilleval._core.paths import absolute, relative_path
from skilleval._io.files import StrPath, display_path
from skilleval._io.json_data import to_jsonable
from skilleval._io.schema import check_schema
from skilleval.backends._tools.schema import dangling_references, description_of, input_schema_of

_DEFAULT_SERVER = "tools"
_NAME = re.compile(r"mcp__[A-Za-z0-9-]+(_[A-Za-z0-9-]+)*__[\w-]+", re.ASCII)
_LONGEST_NAME = 128


def _config_error(key: str, message: str) -> ConfigError:
    return ConfigError(Problem(message, key=key))


def _full_name(name: str) -> str:
    if not isinstance(name, str):
        raise _config_error(
            "name", f'expected text, not {name!r:.60}. The name comes first: Tool("create_issue", function).'
        )
    full = name if name.startswith("mcp__") else f"mcp__{_DEFAULT_SERVER}__{name}"
    if not _NAME.fullmatch(full) or len(full) > _LONGEST_NAME:
        raise _config_error(
            "name",
            f'"{name:.140}" cannot name a tool. Use up to {_LONGEST_NAME} letters, digits, "_" and "-", '
            'as in "create_issue" or "mcp__atlassian__create_issue".',
        )
    return full


def _as_files(files: Mapping[str, bytes | StrPath]) -> dict[str, bytes | Path]:
    if not isinstance(files, Mapping):
        raise _config_error("files", 'expected names with their sources, such as {"chart.png": Path("chart.png")}.')
    found: dict[str, bytes | Path] = {}
    for name, source in files.items():
        try:
            name = relative_path(name)
        except ValueError as error:
            raise _config_error("files", str(error)) from None
        if isinstance(source, bytes | bytearray):
            found[name] = bytes(source)
        elif not isinstance(source, str | os.PathLike):
            raise _config_error("files", f"{name}: expected bytes or a path, not {type(source).__name__}.")
        elif os.path.isfile(source):  # noqa: PTH113
            found[name] = absolute(source)
        else:
            raise _config_error(
                "files", f'"{display_path(Path(source)):.200}" is not a file. Give a path, or the content as bytes.'
            )
    return found


def _as_condition(when: Mapping[str, Any]) -> dict[str, Any]:
    if not isinstance(when, Mapping):
        raise _config_error("when", 'expected input fields with their values, such as {"project": "OPS"}.')
    return dict(to_jsonable(when))


@frozen
class Tool:
    """A mock tool for the agent. It gives a canned answer, or calls a Python function.

    Input that does not fit the schema gets a tool error, and no call is made.

    Args:
        name: The name that judges see, `mcp__<server>__<tool>`. Any other name gets the server `tools`.
        function: A sync or async function, which is called with the input's fields as keywords. It may return text,
            JSON data, a dataclass or a `Tool.Result`. Keywords bound with `functools.partial` are hidden from the
            agent.
        description: What the agent is told about the tool. By default it comes from the function's docstring.
        input_schema: The JSON Schema of the input. By default a canned tool takes any input, and a function's schema
            comes from its signature. That works for `str`, `int`, `float`, `bool`, `list`, `dict`, `Literal`,
            `TypedDict` and unions of those. For other types give a schema; the function then gets plain JSON data.
        result: The canned answer: text, JSON data or a `Tool.Result`. With no `results`, the default is "OK".
        results: Canned answers that depend on the input. The first whose `when` fits is used, or else `result`. If
            there is neither, the agent gets a tool error.
        side_effects: Whether a call changes something, and so must never be made twice. The default is True for a
            function, and False for a canned tool.

    Raises:
        ConfigError: An argument is not valid.
    """

    @frozen
    class Result:
        """The answer of a tool, for when a plain value is not enough.

        Args:
            content: Text, or data that is sent as JSON.
            files: File names, each with its bytes or its source path. The files go to `attachments/`, in the workspace
                and in the record. A name that is taken by other content gets a number, as in `kettle-2.log`.
            is_error: Whether the agent gets the answer as a tool error.
            when: For one of `results`: the values that the input must have. Its other fields, at any depth, may hold
                anything.
        """

        content: Any = ""
        files: Mapping[str, bytes | Path] = field(factory=dict, converter=_as_files, kw_only=True, repr=False)
        is_error: bool = field(default=False, kw_only=True)
        when: Mapping[str, Any] = field(factory=dict, converter=_as_condition, kw_only=True)

    class Refused(SkillEvalError):
        """Raised by a tool's function to say that nothing happened, so the same call may be made again."""

    name: str = field(converter=_full_name)
    function: Callable[..., Any] | None = None
    description: str = field(default="", kw_only=True)
    input_schema: Mapping[str, Any] | None = field(default=None, kw_only=True, repr=False)
    result: Any = field(default=None, kw_only=True)
    results: Sequence[Result] = field(default=(), kw_only=True)
    side_effects: bool | None = field(default=None, kw_only=True)

    def __attrs_post_init__(self) -> None:
        self._check_answers()
        if not isinstance(self.description, str):
            raise _config_error("description", f"expected text, not {type(self.description).__name__}.")
        if not isinstance(self.side_effects, bool | None):
            raise _config_error("side_effects", f"expected True or False, not {self.side_effects!r:.60}.")
        schema = self._schema()
        for result in self.results:
            if schema.get("additionalProperties") is False and (unknown := result.when.keys() - schema["properties"]):
                raise _config_error("results", f'"{min(unknown)}" is not in the input schema, so no call can have it.')
        settled = {
            "description": self.description or (description_of(self.function) if self.function else ""),
            "input_schema": schema,
            "results": tuple(self.results),
            "side_effects": self.function is not None if self.side_effects is None else self.side_effects,
        }
        for name, value in settled.items():
            object.__setattr__(self, name, value)

    @property
    def _spec(self) -> ToolSpec:
        short_name = self.name.split("__", 2)[2]
        return ToolSpec(self.name, self.description or short_name.replace("_", " "), self.input_schema or {})

    def _check_answers(self) -> None:
        if self.function is not None and not callable(self.function):
            raise _config_error("function", f"{self.function!r:.60} cannot be called. Give a canned value as result=.")
        if self.function is not None and (self.result is not None or self.results):
            raise ConfigError(f"{self.name} has both a function and canned results. Keep one.")
        if not isinstance(self.results, Sequence) or not all(
            isinstance(result, Tool.Result) for result in self.results
        ):
            raise _config_error("results", 'expected a list such as [Tool.Result("Found", when={"id": 7})].')
        if not all(result.when for result in self.results[: -1 if self.result is None else None]):
            raise _config_error("results", 'one with no "when" fits every call, so what follows it is never given.')
        if callable(self.result):
            raise _config_error("result", "expected a value. Give a function as function=.")
        if isinstance(self.result, Tool.Result) and self.result.when:
            raise _config_error("result", 'this answers every other call. Put one with a "when" in results.')

    def _schema(self) -> dict[str, Any]:
        if self.input_schema is None:
            anything = {"type": "object", "properties": {}, "additionalProperties": True}
            return input_schema_of(self.function) if self.function else anything
        try:
            check_schema(self.input_schema)
        except ConfigError as error:
            raise _config_error("input_schema", str(error)) from None
        if self.input_schema.get("type", "object") != "object":
            raise _config_error("input_schema", 'a tool takes named fields, so its "type" must be "object".')
        schema = {"type": "object", "properties": {}, **to_jsonable(self.input_schema)}
        if reference := next(dangling_references(schema), None):
            raise _config_error(
                "input_schema", f'"{reference}" is not in the schema. Put what it stands for under "$defs".'
            )
        return schema


def as_tools(values: Iterable[Tool | Callable[..., Any]] | Tool | Callable[..., Any] | None) -> tuple[Tool, ...]:
    """A config's `tools` as Tools. A function becomes a Tool with the function's name."""
    if isinstance(values, str | Mapping) or not isinstance(values, Iterable):
        values = [] if values is None else [values]  # type: ignore[list-item]
    tools: list[Tool] = []
    problems: list[Problem] = []
    for position, value in enumerate(values):
        try:
            tools.append(_as_tool(value))
        except ConfigError as error:
            problems += [Problem(str(problem), key=f"tools[{position}]") for problem in error.problems]
    repeated = (name for name, count in Counter(tool.name for tool in tools).items() if count > 1)
    raise_problems([*problems, *(Problem(f'two are called "{name}". Rename one.', key="tools") for name in repeated)])
    return tuple(tools)


def _as_tool(value: object) -> Tool:
    if isinstance(value, Tool):
        return value
    if not callable(value):
        raise ConfigError(f'expected a Tool or a function, not {value!r:.60}. Try Tool("create_issue", result="OK").')
    name = getattr(value, "__name__", "")
    if not name.isidentifier():
        raise ConfigError('this function has no name of its own. Give it one: Tool("create_issue", function).')
    return Tool(name, value)


def full_name(tool: Tool) -> str:
    """The name that the tool's calls have in a transcript: "mcp__<server>__<tool>"."""
    return tool._spec.name
