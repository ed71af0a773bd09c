"""The mock_tools block: tools that answer from canned results."""

from __future__ import annotations

import os
from pathlib import Path

from skilleval._core.errors import ConfigError, suggest
from skilleval._io.files import display_path
from skilleval._parsing.document import Node
from skilleval._parsing.reading import local_path, locate, read_document
from skilleval._suite.formats.eval_yaml.reading import Reading
from skilleval.backends._tools.tool import Tool

_ANSWER_KEYS = ("result", "error", "files")
_TOOL_KEYS = ("name", "description", "input_schema", "results", *_ANSWER_KEYS)


def read_mock_tools(node: Node, reading: Reading) -> list[Tool]:
    """`node` is a list of tools, or the path of a file that holds one."""
    tools: dict[str, Tool] = {}
    for entry in _entries(node, reading):
        tool = _tool(entry, reading)
        if tool is not None and tools.setdefault(tool.name, tool) is not tool:
            entry["name"].complain(f'another tool is called "{tool.name}". Rename one, or join their results.')
    return list(tools.values())


def _entries(node: Node, reading: Reading) -> list[Node]:
    if not node.is_set or node.is_list or node.is_mapping:
        return node.items()
    path = _material(node, reading)
    if path is None:
        return []
    try:
        document = read_document(path, node.findings)
    except ConfigError as error:
        node.findings.problems += error.problems
        return []
    listing = document["mock_tools"] if document["mock_tools"].is_set else document
    if not listing.is_set:
        node.complain(f"{display_path(path)} holds no tools. Add one, or remove this line.")
    return listing.items()


def _tool(node: Node, reading: Reading) -> Tool | None:
    if not _has_only(node, _TOOL_KEYS, 'Write each tool as "- name: create_issue", with its result below.'):
        return None
    name = node["name"].required_text("Name the tool, such as mcp__atlassian__create_issue.")
    fields = {
        "description": node["description"].text() or "",
        "input_schema": node["input_schema"].mapping() if node["input_schema"].is_set else None,
        "results": [result for item in node["results"].items() if (result := _chosen(item, reading))],
        "result": _result(node, reading) if any(node[key].is_set for key in _ANSWER_KEYS) else None,
    }
    return node.build(Tool, name, **fields) if name.strip() else None


def _chosen(node: Node, reading: Reading) -> Tool.Result | None:
    if not _has_only(node, ("when", *_ANSWER_KEYS), 'Write each as "- when: {id: 7}", with its result below.'):
        return None
    return _result(node, reading)


def _result(node: Node, reading: Reading) -> Tool.Result | None:
    is_error = node["error"].is_set
    if is_error and node["result"].is_set:
        node["error"].complain("this is the message of a call that fails. Keep either it or the result.")
    given = node.first("error", "result")
    content = given.plain() if given.is_list or given.is_mapping else given.text()
    files = _files(node["files"], reading)
    if content is None:
        content = "" if files else "OK"
    return node.build(Tool.Result, content, files=files, is_error=is_error, when=node["when"].mapping())


def _files(node: Node, reading: Reading) -> dict[str, Path]:
    """Names with their paths, or paths alone."""
    sources = node.fields() if node.is_mapping else {}
    unnamed = node.items() if node.is_list else [node] if node.is_set and not node.is_mapping else []
    for item in unnamed:
        name = local_path(item.text() or "").name
        if sources.setdefault(name, item) is not item:
            item.complain(f'another file is called "{name}". Write files as name: path pairs.')
    return {name: path for name, source in sources.items() if (path := _material(source, reading))}


def _material(node: Node, reading: Reading) -> Path | None:
    """A file that the agent must not find in its workspace. One that is missing stops the run, not the load."""
    if not (text := node.required_text("Give the path of a file.")).strip():
        return None
    places = (locate(text, [node.path.absolute().parent]), reading.path(text))
    path = next(filter(os.path.isfile, places), None)
    if path is None:
        reading.block(node, f"{display_path(places[0])} is not a file. Create it, or correct the path.")
    else:
        reading.hidden.append(path)
    return path


def _has_only(node: Node, keys: tuple[str, ...], fix: str) -> bool:
    """No other program adds keys here, and one that went unread would change what the agent is told."""
    if not node.is_mapping:
        node.complain(f"expected keys and values. {fix}")
        return False
    for key, field in node.fields().items():
        if key not in keys:
            field.complain(f"unknown key. {suggest(key, keys)}")
    return True
