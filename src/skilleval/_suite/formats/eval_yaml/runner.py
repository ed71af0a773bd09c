"""The runner, models, permissions and traces blocks."""

from __future__ import annotations

import os
from collections.abc import Mapping
from typing import Any

from skilleval._parsing.document import Node
from skilleval._suite.config import TRACES
from skilleval._suite.formats.eval_yaml.reading import Reading, texts_by_name
from skilleval.backends import Backend, ClaudeCode
from skilleval.backends._agent.backend import ResponsesRunner
from skilleval.backends._registry import backend_named
from skilleval.backends._task import AdvisoryBudget, AdvisoryModel
from skilleval.backends._templated.backend import CliRunner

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
_RESPONSES_KEYS = ("base_url", "api_key", "default_model")
_FILE_TOOLS = ("Read", "Edit", "Write", "Grep", "Glob")


def read_runner(node: Node, reading: Reading) -> dict[str, Any]:
    """The Config fields that a runner block sets."""
    reading.expect(node, _KEYS)
    kind = node["type"].text() or "claude-code"
    if kind != "cli" and node["command"].is_set:
        reading.block(node["command"], "only a runner of type cli has a command. Set the type, or remove this.")
    settings = None if kind == "responses-api" else node["settings"].mapping()
    return {
        "backend": _backend(kind, node, reading) if node.is_set else None,
        "effort": node["effort"].text(),
        "system_prompt": node["system_prompt"].text(),
        "permission_mode": node["permission_mode"].text(),
        "agent_settings": settings or None,
        "plugins": [reading.path(path) for path in node["plugin_dirs"].texts()],
        "env": texts_by_name(node["env"]),
    }


def _backend(kind: str, node: Node, reading: Reading) -> Backend | str | None:
    """A name where one will do: looking it up may run a package's code, and loading runs none."""
    if kind == "cli":
        command = node["command"]
        words = command.texts() if command.is_list else command.required_text("Give the command to run.")
        return command.build(CliRunner, words, project_root=reading.root, config_dir=reading.folder) if words else None
    if kind != "responses-api":
        return kind
    settings = node["settings"]
    for extra in settings.extras(_RESPONSES_KEYS).values():
        reading.block(extra, "this runs in a local workspace, not a hosted container, so it cannot take effect.")
    return ResponsesRunner(**{key: os.path.expandvars(settings[key].text() or "") or None for key in _RESPONSES_KEYS})


def advisory_settings(document: Node, fields: Mapping[str, Any]) -> dict[str, Any]:
    """The model and the budget, where a cli command takes neither. The format asks for a model all the same."""
    backend = fields["backend"]
    if not isinstance(backend, CliRunner):
        return {}
    settings = (
        ("model", document["models"]["skill"], AdvisoryModel),
        ("max_budget_usd", document["execution"]["max_budget_usd"], AdvisoryBudget),
    )
    advisory = {}
    for name, node, kind in settings:
        if node.is_set and fields[name] is not None and name not in backend.supports:
            node.warn(f"the command has no {{{name}}}, so this has no effect on it. Add that placeholder.")
            advisory[name] = kind(fields[name])
    return advisory


def read_judge_backend(node: Node, reading: Reading) -> Backend | None:
    fields = read_runner(node, reading)
    backend = fields.pop("backend")
    taken = ("type", "command", *(("permission_mode", "settings") if backend == "claude-code" else ()))
    taken += ("settings",) * isinstance(backend, ResponsesRunner)
    for key in _KEYS:
        if key not in taken and node[key].is_set:
            reading.block(node[key], "a judge's runner cannot honour this. Remove it.")
    if backend == "claude-code":
        options = {"permission_mode": fields["permission_mode"] or "dontAsk", "settings": fields["agent_settings"]}
        return node.build(ClaudeCode, **options)
    return node["type"].build(backend_named, backend) if isinstance(backend, str) else backend


def read_models(node: Node, reading: Reading) -> dict[str, Any]:
    reading.expect(node, ("skill", "subagent", "judge", "hook"))
    return {
        "model": node["skill"].text(),
        "subagent_model": node["subagent"].text(),
        "judge_model": node["judge"].text(),
        "hook_model": node["hook"].text(),
    }


def read_permissions(node: Node, reading: Reading) -> dict[str, list[str]]:
    for key, extra in node.extras(("allow", "deny")).items():
        reading.block(extra, f"{key} is not a kind of permission. Use allow or deny.")
    return {
        kind: [rule for item in node[kind].items() for rule in _rules(item, kind, reading)]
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
        node["tools"].leave_out(f"{', '.join(unscoped)} cannot be limited to a path, so this rule does not cover it.")
    scoped = [tool for tool in tools if tool in _FILE_TOOLS]
    return [f"{tool}({path}{'**' * path.endswith('/')})" for tool in dict.fromkeys([*scoped, *shell])]


def read_traces(node: Node, reading: Reading) -> list[str]:
    reading.expect(node, (*TRACES, "metrics"))
    if node["metrics"].flag() is False:
        node["metrics"].warn("tokens and cost are recorded all the same, because the cost ceiling depends on them.")
    return [name for name in TRACES if node[name].flag() is not False]
