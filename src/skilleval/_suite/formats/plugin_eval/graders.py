"""The six kinds of grader in Claude Code's `plugin eval`, as judges."""

from __future__ import annotations

import re
from collections.abc import Callable
from pathlib import Path
from typing import Any

from attrs import frozen

from skilleval._core.errors import ConfigError, Problem, suggest
from skilleval._parsing.document import Node
from skilleval._parsing.reading import locate
from skilleval._suite.formats.js_regex import python_pattern
from skilleval.judges import FileExists, Regex, Rubric, ToolCalled, ToolOrder
from skilleval.judges._context import Judge

_KEYS = {
    "regex": ("pattern", "flags", "match", "target"),
    "tool_used": ("tool", "input_match", "min", "max"),
    "tool_order": ("before", "after"),
    "file_exists": ("path", "exists"),
    "llm": ("criteria", "focus"),
    "baseline": ("baseline_file", "criteria"),
}
_TARGETS = {"last_message": "reply", "trace": "trace", "files": "file_names"}
_FOCUS = {
    "reply": "the agent's final reply",
    "trace": "the whole transcript, with its tool calls",
    "file_names": "the names of the files that the agent created",
}
_MATCH = re.compile(r"contains|not_contains|count:\s*(\d{1,9})")
_VOTES = 3


@frozen
class Grader:
    """One entry of `graders` in case.yaml, or one file of graders/ with its `body`."""

    node: Node
    name: str
    folder: Path
    blockers: list[Problem]
    body: str = ""

    def judge(self) -> Judge | None:
        node = self.node
        node["type"].required_text(f"Use one of: {', '.join(_KEYS)}.")
        kind = node["type"].choice(_KEYS)
        if kind is None:
            return None
        refuse_unknown(node, ("type", "name", "weight", "arm", *_KEYS[kind]))
        weight = node["weight"].number(0)
        builders: dict[str, Callable[..., Judge | None]] = {
            "regex": self._regex,
            "tool_used": self._tool_used,
            "tool_order": self._tool_order,
            "file_exists": self._file_exists,
            "llm": self._llm,
            "baseline": self._baseline,
        }
        return builders[kind](name=self.name, weight=1 if weight is None else weight)

    @property
    def arm(self) -> str | None:
        return self.node["arm"].choice(("with-only", "both"))

    def _regex(self, **options: Any) -> Judge | None:
        node = self.node
        flags = (node["flags"].text() or "").strip()
        if set(flags) - set("dgimsuvy"):
            node["flags"].complain("not JavaScript flags. Use letters from dgimsuvy, such as i.")
        match = _MATCH.fullmatch((node["match"].text() or "contains").strip().lower())
        if match is None:
            node["match"].complain("not a way to match. Use contains, not_contains or count:N.")
        pattern = self._pattern(node["pattern"], self._text("pattern", "Give the regular expression."), flags)
        place = self._place(node["target"])
        if match is None or place is None:
            return None
        times = None if match[1] is None else int(match[1])
        return node.build(Regex, pattern, absent=match[0] == "not_contains", times=times, **place, **options)

    def _tool_used(self, **options: Any) -> Judge | None:
        tool, pattern = self._call(self.node)
        least, most = self.node["min"].whole(), self.node["max"].whole()
        if least is None and most == 0:
            self.node["max"].warn('read as "never". Claude Code also needs min: 0 for that, so add it.')
        least = int(most != 0) if least is None else least
        return self.node.build(
            ToolCalled, tool, min_times=least, max_times=most, input_pattern=pattern or None, **options
        )

    def _tool_order(self, **options: Any) -> Judge | None:
        sides = [self.node["before"], self.node["after"]]
        for side in sides:
            if side.is_mapping:
                refuse_unknown(side, ("tool", "input_match"))
        tools, patterns = zip(*map(self._call, sides), strict=True)
        if not all(tools):
            return None
        return self.node.build(ToolOrder, *tools, first=True, input_patterns=patterns, **options)

    def _file_exists(self, **options: Any) -> Judge | None:
        glob = self.node["path"].required_text("Give the file's path, or a glob.").strip()
        absent = self.node["exists"].flag() is False
        if re.search(r"\{[^{}]*,[^{}]*\}", glob):
            self._block(self.node["path"], "{a,b} is not expanded in a glob. Use * or one grader for each name.")
        return self.node.build(FileExists, glob, absent=absent, created=True, **options) if glob else None

    def _llm(self, **options: Any) -> Judge | None:
        criteria = self._text("criteria", "Say what passes and what fails.")
        place = self._place(self.node["focus"])
        if not criteria.strip() or place is None:
            return None
        focus = f"the content of the file {place['path']}" if "path" in place else _FOCUS[place["target"]]
        return self.node.build(Rubric, f"{criteria}\n\nJudge only {focus}.", samples=_VOTES, **options)

    def _baseline(self, **options: Any) -> Judge | None:
        criteria = self._text("criteria", "Say what the two runs are compared on.")
        name = self.node["baseline_file"].required_text("Name the reference transcript.")
        if not criteria.strip() or not name.strip():
            return None
        file = locate(name, [self.folder])
        text = f"{criteria}\n\nPass if the agent meets this at least as well as the reference run in {file.name}."
        return self.node.build(Rubric, text, context=(file,), samples=_VOTES, **options)

    def _text(self, key: str, fix: str) -> str:
        return self.body if self.body and not self.node[key].is_set else self.node[key].required_text(fix)

    def _call(self, node: Node) -> tuple[str, str]:
        tool = (node["tool"] if node.is_mapping else node).required_text("Name the tool.").strip()
        return tool, self._pattern(node["input_match"], node["input_match"].text() or "")

    def _pattern(self, node: Node, source: str, flags: str = "") -> str:
        try:
            if "v" in flags and re.search(r"--|&&|\[\[", source):
                raise ConfigError("Python has no set operations in a class. List the characters instead.")
            return python_pattern(source, flags)
        except ConfigError as error:
            self._block(node, str(error))
            return "(?!)"

    def _place(self, node: Node) -> dict[str, str] | None:
        if node.is_mapping:
            refuse_unknown(node, ("source", "path"))
            node["source"].choice(("file",))
            path = node["path"].required_text("Name the file.").strip()
            return {"path": path} if path else None
        target = node.choice((*_TARGETS, "mock_calls")) or "last_message"
        if target == "mock_calls":
            self._block(node, "mock_calls cannot be graded. Use a tool_used grader.")
            return None
        return {"target": _TARGETS[target]}

    def _block(self, node: Node, message: str) -> None:
        self.blockers.append(node.problem(message))


def refuse_unknown(node: Node, known: tuple[str, ...]) -> None:
    for key, field in node.fields().items():
        if key not in known:
            field.complain(f"unknown key. {suggest(key[:60], known)}")
