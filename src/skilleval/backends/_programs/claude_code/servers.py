"""The MCP servers that a trial gets. Claude Code is told to look for no others. Everything here blocks."""

from __future__ import annotations

import json
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from skilleval._core.errors import SkillEvalError
from skilleval._io.files import read_regular
from skilleval._io.text import decode
from skilleval.backends._task import Task
from skilleval.backends._tools.mcp.server import McpServer


def gather_servers(
    workspace: Path, plugins: Iterable[Path], settings: Mapping[str, Any], mocks: Sequence[McpServer]
) -> dict[str, Any]:
    """Each server's entry by its name. A mock takes the place of a real server of that name."""
    disabled = settings.get("disabledMcpjsonServers") or ()
    found = [
        *(pair for pair in _in_file(workspace / ".mcp.json").items() if pair[0] not in disabled),
        *(pair for plugin in plugins for pair in _of_plugin(plugin)),
        *(settings.get("mcpServers") or {}).items(),
        *((mock.name, {"command": mock.argv[0], "args": list(mock.argv[1:])}) for mock in mocks),
    ]
    return {server_name(name): entry for name, entry in found}


def server_name(given: str) -> str:
    """A server's name as it appears in the names of its tools."""
    return re.sub(r"[^A-Za-z0-9_-]", "_", given)


def plugin_name(plugin: Path) -> str:
    return str(_manifest(plugin).get("name") or plugin.name)


def home_plugin(task: Task) -> Path | None:
    """The plugin that holds the task's skill."""
    return next((plugin for plugin in task.plugins if task.skill and task.skill.path.is_relative_to(plugin)), None)


def skill_command(task: Task) -> str | None:
    """What the program calls the task's skill. In a plugin, that is the name of its folder, with the namespace."""
    if task.skill is None:
        return None
    plugin = home_plugin(task)
    return f"{plugin_name(plugin)}:{task.skill.path.name}" if plugin else task.skill.slug


def _manifest(plugin: Path) -> dict[str, Any]:
    return _read(plugin / ".claude-plugin" / "plugin.json")


def _of_plugin(plugin: Path) -> Iterator[tuple[str, Any]]:
    declared = _manifest(plugin).get("mcpServers") or []
    root = json.dumps(str(plugin))[1:-1]
    for source in (".mcp.json", *(declared if isinstance(declared, list) else [declared])):
        if isinstance(source, str):
            source = _in_file(plugin / source) if source.endswith(".json") else {}
        for name, entry in source.items() if isinstance(source, dict) else ():
            placed = json.loads(json.dumps(entry).replace("${CLAUDE_PLUGIN_ROOT}", root))
            if isinstance(placed, dict) and "command" in placed and isinstance(env := placed.get("env", {}), dict):
                placed["env"] = {"CLAUDE_PLUGIN_ROOT": str(plugin), **env}
            yield f"plugin:{plugin_name(plugin)}:{name}", placed


def _in_file(path: Path) -> dict[str, Any]:
    content = _read(path)
    servers = content.get("mcpServers", content)
    if not isinstance(servers, dict):
        raise SkillEvalError(f"{path.name}: mcpServers must map each server's name to its settings.")
    return {name: entry for name, entry in servers.items() if isinstance(entry, dict)}


def _read(path: Path) -> dict[str, Any]:
    if not path.is_file():
        return {}
    try:
        content = json.loads(decode(read_regular(path.resolve(), 2**24)).strip() or "{}")
    except (OSError, ValueError, RecursionError) as error:
        raise SkillEvalError(f"{path} cannot be read: {error}. Fix it, or remove it.") from None
    if not isinstance(content, dict):
        raise SkillEvalError(f"{path} must hold a JSON object. Fix it, or remove it.")
    return content
