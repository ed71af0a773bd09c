"""Gemini CLI, run headless."""

from __future__ import annotations

import io
import json
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from skilleval._core.errors import UnavailableError
from skilleval._io.text import encode
from skilleval.backends._programs.base import Launch, mark_as_repository, scratch_folder
from skilleval.backends._programs.gemini.parser import TOOL_NAMES, GeminiParser
from skilleval.backends._programs.login import Login, home_folder, merge_settings, read_settings, select, share_login
from skilleval.backends._programs.permissions import Permission, permissions_for, rule_problems
from skilleval.backends._programs.session_files import (
    SavedLines,
    SessionLaunch,
    SessionProgram,
    is_invoked,
    skill_in_prompt,
)
from skilleval.backends._task import Settings, Task
from skilleval.backends._tools.mcp.server import McpServer

# In any other approval mode, skills and file writing are silently missing.
_HEADLESS = ("--output-format=stream-json", "--skip-trust", "--approval-mode=yolo")
_LOGIN_FILES = ("oauth_creds.json", "google_accounts.json", "gemini-credentials.json")
_LOGIN_VARIABLES = ("GEMINI_API_KEY*", "GOOGLE_GEMINI_BASE_URL", "GOOGLE_GENAI_*", "GOOGLE_CLOUD_*", "GEMINI_FORCE_*")
# These reach the agent's shell too, so they are passed on only when Google Cloud is in use.
_CLOUD_VARIABLES = ("GOOGLE_*", "CLOUDSDK_*")
_KEY_LOGIN, _GOOGLE_LOGIN = "gemini-api-key", "oauth-personal"
_TOOLS = {ours: [name for name in TOOL_NAMES if TOOL_NAMES[name] == ours] for ours in TOOL_NAMES.values()}
# As in Claude Code, a rule on Edit governs Write too.
_TOOLS |= {"Edit": ["replace", "write_file"], "Glob": ["glob", "list_directory"]}
_READING = ("Read", "Glob", "Grep")


class Gemini(SessionProgram):
    """A backend that runs Gemini CLI with your login, and without your own skills, GEMINI.md or extensions.

    It spends money, and the workspace is not a sandbox. These details are particular to Gemini CLI:

    - It does not expand `/skill` when it runs headless. For an explicit invocation, the skill's text is put in the
      prompt, with `$ARGUMENTS` filled in.
    - It expands `@path` in a prompt. It takes a prompt that starts with one of its commands, such as `/about`, as that
      command.
    - The config's `system_prompt` reaches it as a global `GEMINI.md`.
    - An answer that is cut at the token limit after some text is not marked as cut.
    - As a judge model, it gets only its reading tools.
    - The kind of login is taken from your settings. Keys are also read from `~/.gemini/.env`.

    Args:
        model: The model. It overrides the config's. With neither, Gemini CLI spends a request on choosing one.
        executable: A path, or a name on `PATH`. The default is `gemini`.
        env: Variables for the program. `GEMINI_CLI_HOME` says where your login is.

    Raises:
        ConfigError: A value in `env` is not a string.
    """

    command = "gemini"
    _reads_ignored_files = False
    install_hint = "npm install -g @google/gemini-cli"
    supports = frozenset({"model", "system_prompt", "max_turns", "allow", "deny", "tools", "sandbox"})

    def problems(self, settings: Settings) -> Iterator[str]:
        yield from rule_problems("Gemini", "allow", settings.allow, _TOOLS, commands=True)
        yield from rule_problems("Gemini", "deny", settings.deny, _TOOLS, commands=True)

    def _find_login(self, env: Mapping[str, str]) -> Login:
        home = Path(env.get("GEMINI_CLI_HOME") or home_folder(env))
        if self._given_env.get("GEMINI_API_KEY"):
            return Login(select(env, _LOGIN_VARIABLES), {"security": {"auth": {"selectedType": _KEY_LOGIN}}})
        env, folder = {**_env_file(home), **env}, home / ".gemini"
        security = read_settings(folder / "settings.json").get("security")
        auth = security.get("auth") if isinstance(security, dict) else None
        auth = auth if isinstance(auth, dict) else {}
        kind = auth.get("selectedType") or _kind_of_login(env)
        is_stored = (folder / _LOGIN_FILES[0]).is_file() or "GOOGLE_APPLICATION_CREDENTIALS" in env
        if kind is None or (kind == _GOOGLE_LOGIN and not is_stored and not select(env, ["GEMINI_FORCE_*"])):
            raise UnavailableError(f"Gemini CLI is not signed in. {GeminiParser.sign_in}")
        variables = select(env, [*_LOGIN_VARIABLES, *(_CLOUD_VARIABLES if kind != _KEY_LOGIN else ())])
        settings = {"security": {"auth": {**auth, "selectedType": kind}}}
        if self._images is not None and kind == _KEY_LOGIN and variables.get("GEMINI_API_KEY"):
            return Login(variables, settings)
        return Login(variables, settings, [folder / name for name in _LOGIN_FILES])

    def _launch(self, task: Task, servers: Sequence[McpServer]) -> Launch:
        import tomli_w

        mark_as_repository(task.workspace)
        home = scratch_folder(task, "gemini-cli", fresh=True)
        folder = home / ".gemini"
        (folder / "policies").mkdir(parents=True)
        (home / "tmp").mkdir()
        settings = merge_settings(self._login.settings, _settings(task, servers))
        (folder / "settings.json").write_bytes(json.dumps(settings).encode())
        (folder / "policies" / "trial.toml").write_bytes(tomli_w.dumps({"rule": [*_policy(task)]}).encode())
        if task.settings.system_prompt:
            (folder / "GEMINI.md").write_bytes(encode(task.settings.system_prompt))
        private = {
            "GEMINI_CLI_HOME": str(home),
            # It leaves the whole conversation there after each failed request.
            "TMPDIR": str(home / "tmp"),
            # It would start itself a second time, only to raise Node's memory limit.
            "GEMINI_CLI_NO_RELAUNCH": "true",
            "NO_BROWSER": "true",
        }
        model = self.model or task.settings.model
        return SessionLaunch(
            arguments=[*_HEADLESS, *([f"--model={model}"] if model else [])],
            env={**self._environment(task), **private},
            # Headless, it does not expand "/skill".
            stdin=encode(skill_in_prompt(task) if is_invoked(task) else task.prompt),
            parser=GeminiParser(task, invoked=is_invoked(task)),
            saved=SavedLines(folder, "tmp/*/chats/**/*.jsonl"),
            temporary_folder=home / "tmp",
            shared_files=share_login(self._login.files, folder, as_copies=task.sandbox is not None),
        )


def _env_file(home: Path) -> dict[str, str]:
    """The variables in the first .env file in the home folder. As in Gemini CLI, ${NAME} is not expanded."""
    from dotenv import dotenv_values

    for file in (home / ".gemini" / ".env", home / ".env"):
        with suppress(OSError):
            text = file.read_text(encoding="utf-8-sig", errors="replace")
            variables = dotenv_values(stream=io.StringIO(text), interpolate=False)
            return {name: value for name, value in variables.items() if value is not None}
    return {}


def _kind_of_login(env: Mapping[str, str]) -> str | None:
    if env.get("GOOGLE_GENAI_USE_GCA") == "true":
        return _GOOGLE_LOGIN
    if env.get("GOOGLE_GENAI_USE_VERTEXAI") == "true":
        return "vertex-ai"
    return _KEY_LOGIN if env.get("GEMINI_API_KEY") else None


def _settings(task: Task, servers: Sequence[McpServer]) -> dict[str, Any]:
    return {
        "general": {"enableAutoUpdate": False, "enableAutoUpdateNotification": False},
        "privacy": {"usageStatisticsEnabled": False},
        # It would load the first .env in any folder above the workspace.
        "advanced": {"ignoreLocalEnv": True},
        "model": {"maxSessionTurns": task.settings.max_turns or -1},
        "mcpServers": {server.name: {"command": server.argv[0], "args": list(server.argv[1:])} for server in servers},
    }


def _policy(task: Task) -> Iterator[dict[str, object]]:
    """The rules of a Gemini CLI policy file. The matching rule with the highest priority decides."""
    allowed: list[Permission] = []
    if task.read_only:
        allowed = [Permission(tool) for tool in _READING]
    elif task.settings.allow:
        allowed = [Permission("Skill"), Permission("Read"), *permissions_for(_TOOLS, task.settings.allow)]
    if allowed:
        yield _rule("deny", 100, toolName="*")
        if task.tools:
            yield _rule("allow", 200, toolName="mcp_*")
    for decision, priority, rules in (
        ("allow", 200, allowed),
        ("deny", 300, permissions_for(_TOOLS, task.settings.deny)),
    ):
        for rule in rules:
            if rule.command:
                yield _rule(decision, priority, toolName="run_shell_command", commandPrefix=rule.command)
            else:
                yield _rule(decision, priority, toolName=_TOOLS[rule.tool])


def _rule(decision: str, priority: int, **conditions: object) -> dict[str, object]:
    return {**conditions, "decision": decision, "priority": priority}
