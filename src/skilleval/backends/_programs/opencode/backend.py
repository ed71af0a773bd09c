"""OpenCode, run with `opencode run`."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing, suppress
from functools import partial
from pathlib import Path
from typing import Any

from skilleval._io.text import encode
from skilleval.backends._programs.base import Launch, mark_as_repository, scratch_folder
from skilleval.backends._programs.login import (
    Login,
    SharedFile,
    home_folder,
    merge_settings,
    parse_settings,
    read_settings,
    select,
    share_login,
    share_one_login,
)
from skilleval.backends._programs.opencode.parser import TOOL_NAMES, OpenCodeParser, mcp_name
from skilleval.backends._programs.permissions import Permission, permissions_for, rule_problems
from skilleval.backends._programs.session_files import SessionLaunch, SessionProgram, is_invoked, skill_in_prompt
from skilleval.backends._task import Settings, Task, container_of, path_for_agent
from skilleval.backends._tools.mcp.server import McpServer

# Without a title, a request is spent on making one up. Only the log shows retries.
_HEADLESS = ("run", "--format=json", "--auto", "--thinking", "--title=trial", "--print-logs", "--log-level=ERROR")
_LOGIN_SETTINGS = ("provider", "model", "small_model", "enabled_providers", "disabled_providers")
_SWITCHES = ("OPENCODE_DISABLE_MODELS_FETCH", "OPENCODE_DISABLE_LSP_DOWNLOAD", "OPENCODE_MODELS_*")
_USUAL_PROVIDERS = ("opencode", "anthropic", "openai", "google", "openrouter")
_PROVIDER_VARIABLES = {
    "amazon-bedrock": ("AWS_*",),
    "azure": ("AZURE_*",),
    "google": ("GEMINI_API_KEY", "GOOGLE_API_KEY", "GOOGLE_GENERATIVE_AI_API_KEY"),
    "google-vertex": ("GOOGLE_*",),
}
# One permission covers every way of changing a file.
_PERMISSIONS = {ours: "edit" if ours == "Write" else theirs for theirs, ours in reversed(TOOL_NAMES.items())}
_OWN_COMMANDS = ("init", "review")
_READING = ("Read", "Glob", "Grep")
_SAVED_PARTS = """
    SELECT session.id, session.parent_id, message.data, part.data FROM part
    JOIN session ON session.id = part.session_id JOIN message ON message.id = part.message_id
    ORDER BY part.time_created, part.id
"""


class OpenCode(SessionProgram):
    """A backend that runs OpenCode with your login, and without your own skills, AGENTS.md, plugins or MCP servers.

    It spends money, and the workspace is not a sandbox. These details are particular to OpenCode:

    - The providers and the model are taken from your settings, with any variable that they name as `{env:NAME}`. A
      missing key shows only at the first trial. A login that needs a plugin of your own does not work.
    - Its skill tool needs ripgrep, which OpenCode downloads unless `rg` is on `PATH`.
    - An explicit invocation uses `--command`. OpenCode would run ``!`text` `` in the arguments as a shell command,
      garble `$&`, and run what follows `` `#REF!` `` in a skill. Its own `init` and `review` commands hide skills with
      those names. In these cases the skill's text is put in the prompt instead.
    - It reports a call when the call ends. Parallel calls come in the order in which they end, a call that is still
      running at the timeout is missing, and the events of sub-agents come last.
    - Its rules cannot tell `Edit` from `Write`. As a judge model, it gets only its reading tools.
    - The agent's shell has private `XDG_CONFIG_HOME`, `XDG_DATA_HOME` and `XDG_STATE_HOME` folders.

    Args:
        model: The model, as "provider/model". It overrides the config's. With no model and no key, OpenCode chooses
            one, which may be a free model on its makers' servers.
        executable: A path, or a name on `PATH`. The default is `opencode`.
        env: Variables for the program. The `XDG_` folders say where your login is, and `OPENCODE_CONFIG_CONTENT` is
            used whole.

    Raises:
        ConfigError: A value in `env` is not a string.
    """

    command = "opencode"
    install_hint = "npm install -g opencode-ai"
    supports = frozenset({"model", "system_prompt", "max_turns", "allow", "deny", "tools", "sandbox"})
    _keys: Mapping[str, str] = {}

    def problems(self, settings: Settings) -> Iterator[str]:
        yield from rule_problems("OpenCode", "allow", settings.allow, _PERMISSIONS, commands=True)
        yield from rule_problems("OpenCode", "deny", settings.deny, _PERMISSIONS, commands=True)
        if {rule.tool for rule in permissions_for(("Write", "Edit"), settings.deny)} == {"Write"}:
            yield 'OpenCode cannot keep the deny rule "Write" alone. Deny "Edit", which covers both.'
        if (model := self.model or settings.model) and "/" not in model:
            yield f'OpenCode needs a model as "provider/model", not "{model}". `opencode models` lists them.'

    def _find_login(self, env: Mapping[str, str]) -> Login:
        home = home_folder(env)
        folder = Path(env.get("XDG_CONFIG_HOME") or home / ".config", "opencode")
        files = [folder / name for name in ("config.json", "opencode.json", "opencode.jsonc")]
        files += [Path(env["OPENCODE_CONFIG"])] if env.get("OPENCODE_CONFIG") else []
        inline = parse_settings(env.get("OPENCODE_CONFIG_CONTENT", ""), "OPENCODE_CONFIG_CONTENT")
        settings = merge_settings(
            *(
                _with_absolute_files(select(read_settings(file), _LOGIN_SETTINGS), file.absolute().parent)
                for file in files
            ),
            inline if "OPENCODE_CONFIG_CONTENT" in self._given_env else select(inline, _LOGIN_SETTINGS),
        )
        named = re.findall(r"\{env:(\w+)\}", json.dumps(settings))
        stored = Path(env.get("XDG_DATA_HOME") or home / ".local" / "share", "opencode", "auth.json")
        # Keys are chosen for each task, whose model says which provider is in use.
        self._keys = select(
            env, ["*_API_KEY", *(pattern for group in _PROVIDER_VARIABLES.values() for pattern in group)]
        )
        return Login(select(env, [*named, *_SWITCHES, "OPENCODE_AUTH_CONTENT"]), settings, [stored])

    def _launch(self, task: Task, servers: Sequence[McpServer]) -> Launch:
        mark_as_repository(task.workspace)
        home = scratch_folder(task, "opencode", fresh=True)
        _prepare_config_folder(home / "config" / "opencode", task.settings.system_prompt)
        config = merge_settings(self._login.settings, _config(task, servers))
        model = self.model or task.settings.model or config.get("model")
        (home / "settings.json").write_bytes(json.dumps(config).encode())
        env = {**select(self._keys, _key_names(model)), **self._environment(task), **_private_home_env(task, home)}
        for name in ("OPENCODE_CONFIG_CONTENT", "OPENCODE_CONFIG_DIR", "OPENCODE_DB", "OPENCODE_PERMISSION"):
            env.pop(name, None)
        if rules := _permissions(task, servers):
            # As rules of each agent they come last, so no opencode.json in the workspace can undo them.
            agents = {name: {"permission": rules} for name in ("build", "general")}
            env["OPENCODE_CONFIG_CONTENT"] = json.dumps({"permission": rules, "agent": agents})
        prompt, command = _invocation(task)
        return SessionLaunch(
            arguments=[*_HEADLESS, *([f"--model={model}"] if model else []), *command],
            env=env,
            stdin=encode(prompt),
            parser=OpenCodeParser(task, invoked=is_invoked(task)),
            saved=partial(_saved_parts, home / "data" / "opencode" / "opencode.db"),
            temporary_folder=home / "tmp",
            shared_files=self._share_login(task, home / "data" / "opencode", model),
        )

    def _share_login(self, task: Task, folder: Path, model: str | None) -> list[SharedFile]:
        if container_of(task) and model:
            # The file has the logins of all the user's providers.
            return share_one_login(self._login.files[0], folder, model.partition("/")[0])
        return share_login(self._login.files, folder, as_copies=task.sandbox is not None)


def _with_absolute_files(value: Any, folder: Path) -> Any:
    """Settings with each {file:...} reference made absolute. It was relative to the file that held it."""
    if isinstance(value, dict):
        return {name: _with_absolute_files(item, folder) for name, item in value.items()}
    if isinstance(value, str):
        return re.sub(r"\{file:([^~}][^}]*)\}", lambda found: f"{{file:{folder / found[1]}}}", value)
    return value


def _key_names(model: str | None) -> Iterator[str]:
    for provider in [model.partition("/")[0]] if model else _USUAL_PROVIDERS:
        yield from _PROVIDER_VARIABLES.get(provider, [f"{provider.upper().replace('-', '_')}_API_KEY"])


def _private_home_env(task: Task, home: Path) -> dict[str, str]:
    """The variables that point the program at its private home folder."""
    # The cache holds downloads such as ripgrep, which are worth sharing where it can be written.
    kinds = ("CONFIG", "DATA", "STATE", *(["CACHE"] if task.sandbox else []))
    (home / "tmp").mkdir()
    return {
        **{f"XDG_{kind}_HOME": str(home / kind.lower()) for kind in kinds},
        # It moves the program's own idea of the home folder, and leaves the shell's HOME as it is.
        "OPENCODE_TEST_HOME": str(home),
        "OPENCODE_CONFIG": str(home / "settings.json"),
        "OPENCODE_DISABLE_AUTOUPDATE": "1",
        "TMPDIR": str(home / "tmp"),
        "PWD": str(path_for_agent(task, task.workspace).absolute()),
    }


def _prepare_config_folder(folder: Path, system_prompt: str | None) -> None:
    # Unless it seems to be there, every trial downloads a library that only plugins need.
    (folder / "node_modules").mkdir(parents=True)
    lock = {"packages": {"": {"dependencies": {"@opencode-ai/plugin": "*"}}}}
    (folder / "package-lock.json").write_bytes(json.dumps(lock).encode())
    if system_prompt:
        (folder / "AGENTS.md").write_bytes(encode(system_prompt))


def _config(task: Task, servers: Sequence[McpServer]) -> dict[str, Any]:
    timeout_ms = round((task.timeout or 3600) * 1000)
    mcp = {server.name: {"type": "local", "command": list(server.argv), "timeout": timeout_ms} for server in servers}
    return {"share": "disabled", "snapshot": False, "mcp": mcp}


def _permissions(task: Task, servers: Sequence[McpServer]) -> dict[str, Any]:
    """The task's rules as OpenCode's `permission` setting, in which the last matching rule decides."""
    allowed: list[Permission] = []
    if task.read_only:
        allowed = [Permission(tool) for tool in _READING]
    elif task.settings.allow:
        allowed = [Permission("Skill"), Permission("Read"), *permissions_for(_PERMISSIONS, task.settings.allow)]
    rules: dict[str, Any] = {"*": "deny"} if allowed else {}
    rules |= {mcp_name(server.name, tool): "allow" for server in servers for tool in server.tools if allowed}
    for action, group in (("allow", allowed), ("deny", permissions_for(_PERMISSIONS, task.settings.deny))):
        for rule in group:
            if rule.tool == "Bash":
                commands, pattern = rules.setdefault("bash", {}), f"{rule.command or ''} *".strip()
                commands.pop(pattern, None)
                commands[pattern] = action
            else:
                rules[_PERMISSIONS[rule.tool]] = action
    return rules


def _invocation(task: Task) -> tuple[str, list[str]]:
    """The prompt, and the options that invoke the skill as a command if that is safe."""
    if task.skill is None or task.arguments is None:
        return task.prompt, []
    # In a command's arguments OpenCode runs !`this` in a shell, and reads $& and the like as patterns.
    if re.search(r"!`|\$[$&`']", task.arguments) or task.skill.name in _OWN_COMMANDS:
        return skill_in_prompt(task), []
    # In the skill's text it would also take the end of `#REF!` for the start of a command.
    if re.search(r"\S!`", task.skill.body):
        return skill_in_prompt(task), []
    return task.arguments, [f"--command={task.skill.name}"]


def _saved_parts(database: Path, has_ended: bool) -> Iterator[tuple[str, bytes]]:
    import sqlite3

    if has_ended and database.is_file():
        with suppress(sqlite3.Error), closing(sqlite3.connect(database, timeout=1)) as connection:
            for session, parent, message, part in connection.execute(_SAVED_PARTS):
                line = f'{{"parent": {json.dumps(parent)}, "message": {message}, "part": {part}}}'
                yield session, encode(line)
