"""The runner, models, permissions and traces blocks."""

from __future__ import annotations

from typing import Any

from skilleval._suite.config import TRACES
from skilleval._suite.document import Node
from skilleval._suite.formats.eval_yaml.reading import Reading, texts_by_name
from skilleval.backends import Backend, ClaudeCode

_KEYS = (
    "type",
    "effort",
    "permission_mode",
    "settings",
    "plugin_dirs",
    "env",
    "system_prompt",
    "command",
    "workspace_mode",
)
_FILE_TOOLS = ("Read", "Edit", "Write", "Grep", "Glob")


def read_runner(node: Node, reading: Reading) -> dict[str, Any]:
    """The Config fields that a runner block sets."""
    reading.expect(node, _KEYS)
    for key in ("command", "plugin_dirs"):
        if node[key].plain():
            reading.block(node[key], "this cannot take effect yet.")
    if node["type"].text() not in (None, "claude-code"):
        reading.block(node["type"], "only claude-code can run yet.")
    backend = node.build(
        ClaudeCode, permission_mode=node["permission_mode"].text() or "dontAsk", settings=node["settings"].mapping()
    )
    return {
        "backend": backend if node.is_set else None,
        "effort": node["effort"].text(),
        "system_prompt": node["system_prompt"].text(),
        "env": texts_by_name(node["env"]),
    }


def read_judge_backend(node: Node, reading: Reading) -> Backend | None:
    backend: Backend | None = read_runner(node, reading)["backend"]
    return backend


def read_models(node: Node, reading: Reading) -> dict[str, Any]:
    reading.expect(node, ("skill", "subagent", "judge", "hook"))
    return {
        "model": node["skill"].text(),
        "subagent_model": node["subagent"].text(),
        "judge_model": node["judge"].text(),
    }


def read_permissions(node: Node, reading: Reading) -> dict[str, list[str]]:
    for key, each in node.extras(("allow", "deny")).items():
        reading.block(each, f"{key} is not a kind of permission. Use allow or deny.")
    return {
        kind: [rule for each in node[kind].items() for rule in _rules(each, kind, reading)]
        for kind in ("allow", "deny")
    }


def _rules(node: Node, kind: str, reading: Reading) -> list[str]:
    if not node.is_mapping:
        return node.texts()
    reading.expect(node, ("path", "tools"))
    path = node["path"].required_text("Name the file, or the folder with a closing slash.")
    tools = node["tools"].texts() or list(_FILE_TOOLS)
    # A shell rule matches the command, not a path; but Read and Edit rules cover the usual file commands.
    shell = ["Read", "Edit"] if kind == "deny" and "Bash" in tools else []
    if unscoped := [tool for tool in tools if tool not in _FILE_TOOLS and not (shell and tool == "Bash")]:
        node["tools"].warn(f"{', '.join(unscoped)} cannot be limited to a path, so this rule does not cover it.")
    scoped = [tool for tool in tools if tool in _FILE_TOOLS]
    return [f"{tool}({path}{'**' * path.endswith('/')})" for tool in dict.fromkeys([*scoped, *shell])]


def read_traces(node: Node, reading: Reading) -> list[str]:
    reading.expect(node, (*TRACES, "metrics"))
    if node["metrics"].flag() is False:
        node["metrics"].warn("tokens and cost are recorded all the same, because the cost ceiling depends on them.")
    return [name for name in TRACES if node[name].flag() is not False]
