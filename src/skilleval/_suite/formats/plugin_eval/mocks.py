"""The MCP mocks of `plugin eval` cases, mocks/<server>/<tool>.md, as tools."""

from __future__ import annotations

import json
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from attrs import frozen

from skilleval._core.errors import ConfigError, Problem
from skilleval._io.files import display_path, source_files
from skilleval._io.text import decode
from skilleval._parsing.document import Findings, Node, Value
from skilleval._parsing.frontmatter import split_front_matter
from skilleval._parsing.reading import exists, read_document, read_text
from skilleval._suite.formats import plugin_layout as layout
from skilleval.backends._tools.tool import Tool

_PLACEHOLDER = re.compile(r"\{\{\s*(?:input\.([\w.-]+)|file:((?:[^{}]|\{input\.[\w.-]+\})+?))\s*\}\}")
_FIELD_IN_PATH = re.compile(r"\{input\.([\w.-]+)\}")
_PATTERN = re.compile(r"/(.*)/([is]*)", re.DOTALL)


def expected_pattern(wanted: object) -> re.Pattern[str] | None:
    """The pattern of an `expect` value such as "/^a+$/i". None for any other value."""
    written = _PATTERN.fullmatch(wanted) if isinstance(wanted, str) else None
    if written is None:
        return None
    try:
        return re.compile((f"(?{written[2]})" if written[2] else "") + written[1])
    except re.error as error:
        raise ConfigError(f"expect has the pattern {wanted}, which cannot be read ({error}). Correct it.") from None


def field_of(input: object, path: str) -> object:
    """The value at a dotted path in a call's input, or None."""
    for key in path.split("."):
        input = input.get(key) if isinstance(input, Mapping) else None
    return input


@frozen
class MockAnswer:
    """A tool's function that fills in a mock's text. It holds its fixtures, so no input can name another file."""

    body: str
    fixtures: Mapping[str, str]
    is_error: bool

    def __call__(self, /, **input: Any) -> Tool.Result:
        def text(path: str) -> str:
            value = field_of(input, path)
            return value if isinstance(value, str) else "" if value is None else json.dumps(value)

        def fill(found: re.Match[str]) -> str:
            if found[1]:
                return text(found[1])
            name = _FIELD_IN_PATH.sub(lambda field: text(field[1]), found[2].strip())
            if name not in self.fixtures:
                raise Tool.Refused("The tool has no result for this input.")
            return self.fixtures[name]

        return Tool.Result(_PLACEHOLDER.sub(fill, self.body), is_error=self.is_error)


@frozen
class Mock:
    """One mocked tool, and what it expects of each field of its input."""

    tool: Tool
    expect: Mapping[str, Any]


def read_mocks(
    suite: Path, cases: Sequence[Path], plugin: Path | None, findings: Findings, blockers: list[Problem]
) -> list[Mock]:
    """The mocks of these cases. A case's own file takes the place of the suite's."""
    by_case = [_mock_files(suite) | _mock_files(case) for case in cases]
    for case, files in zip(cases, by_case, strict=True):
        if files != by_case[0]:
            message = f"a run has one set of mocks, and {cases[0].name} has others. {layout.LOAD_APART}"
            blockers.append(Problem(message, display_path(case), key="mocks"))
            return []
    mocks = []
    for (server, _), file in by_case[0].items():
        listing = next(filter(exists, (file.parent / "_tools.json", suite / "mocks" / server / "_tools.json")), None)
        try:
            mocks.append(_mock(file, _server_name(server, plugin), listing, findings))
        except ConfigError as error:
            blockers += [Problem(problem.message, display_path(file), key="mocks") for problem in error.problems]
    return mocks


def _mock_files(folder: Path) -> dict[tuple[str, str], Path]:
    files = (file for server in layout.entries(folder / "mocks") for file in layout.entries(server))
    return {(file.parent.name, file.stem): file for file in files if file.suffix == ".md"}


def _server_name(server: str, plugin: Path | None) -> str:
    is_plugins = plugin is not None and server in layout.server_names(plugin)
    name = f"plugin_{layout.plugin_name(plugin)}_{server}" if plugin and is_plugins else server
    return re.sub(r"[^A-Za-z0-9_-]", "_", name)


def _mock(file: Path, server: str, listing: Path | None, findings: Findings) -> Mock:
    front = split_front_matter(read_text(file))
    if front.faults:
        raise ConfigError(front.faults[0][1])
    node = Node(Value(front.fields, 1), file, findings)
    if file.stem == "_server" or node["type"].choice(("fixed", "agent")) == "agent":
        raise ConfigError("a model cannot play a mock. Write the tool's answer in <tool>.md, with type: fixed.")
    fixtures = {}
    if "{{file:" in front.body:
        fixtures = {name: decode(path.read_bytes()) for name, path in source_files(file.parent)}
    listed = read_document(listing, findings) if listing else None
    entries = (listed if listed.is_list else listed["tools"]).items() if listed is not None else []
    entry = next((entry for entry in entries if entry["name"].text() == file.stem), None)
    tool = Tool(
        f"mcp__{server}__{file.stem}",
        MockAnswer(front.body.strip(), fixtures, bool(node["error"].flag())),
        description=(entry is not None and entry["description"].text()) or file.stem.replace("_", " "),
        input_schema=(entry is not None and entry["inputSchema"].mapping()) or {"additionalProperties": True},
        side_effects=False,
    )
    expect = node["expect"].mapping()
    for wanted in expect.values():
        expected_pattern(wanted)
    return Mock(tool, expect)
