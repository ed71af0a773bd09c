"""Claude Code, run headless."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from skilleval._core.errors import ConfigError, UnavailableError, raise_problems, suggest
from skilleval._core.task import Settings, Task
from skilleval._io.files import StrPath
from skilleval._io.scratch import temporary_folder
from skilleval._io.sync import in_thread
from skilleval.backends._claude_code_login import Login, find_login, has_credential
from skilleval.backends._claude_code_parser import SIGN_IN, ClaudeCodeParser, settings_errors
from skilleval.backends._mcp import McpServer
from skilleval.backends._program import Launch, Program, mark_as_repository, scratch_folder

_HEADLESS = (
    *("--print", "--verbose", "--input-format=stream-json", "--output-format=stream-json"),
    # Only the replayed prompt shows that "/skill" was expanded.
    "--replay-user-messages",
    *("--setting-sources=project", "--strict-mcp-config", "--no-session-persistence"),
)
_DEFAULT_ENV = {
    "DISABLE_AUTOUPDATER": "1",
    "CLAUDE_CODE_DISABLE_AUTO_MEMORY": "1",
    "CLAUDE_CODE_FORWARD_SUBAGENT_TEXT": "1",
    # The program outwaits a background command, so a server left running would time the trial out.
    "CLAUDE_CODE_DISABLE_BACKGROUND_TASKS": "1",
}
# With no allow rule, Read works inside the workspace only.
_READ_ONLY = ("--permission-mode=dontAsk", "--tools=Read", "--disable-slash-commands")
_PERMISSION_MODES = ("dontAsk", "acceptEdits", "auto", "bypassPermissions", "default", "manual", "plan")
_EFFORTS = ("low", "medium", "high", "xhigh", "max")
_USUAL_TOOLS = (
    *("Read", "Write", "Edit", "NotebookEdit", "Glob", "Grep", "Bash", "PowerShell"),
    *("Agent", "WebFetch", "WebSearch"),
)
_INSTRUCTION_FILES = ("CLAUDE.md", "CLAUDE.local.md", "AGENTS.md", ".claude/*.md", ".claude/rules/**")
_UNLISTED = re.compile(rb"""^(user-invocable:\s*["']?(false|no|off)|paths:)""", re.MULTILINE | re.IGNORECASE)


class ClaudeCode(Program):
    """Runs Claude Code with your login, and without your own skills, CLAUDE.md, hooks or MCP servers.

    `env` adds variables for the program. `settings` is what a Claude Code settings file would hold, and
    `plugin_dirs` are plugins to load. It spends money, and the workspace is not a sandbox.
    """

    command = "claude"
    install_hint = "npm install -g @anthropic-ai/claude-code"
    supports = frozenset(
        {"model", "subagent_model", "effort", "system_prompt", "max_turns", "max_budget_usd", "allow", "deny"}
    )

    def __init__(
        self,
        model: str | None = None,
        *,
        executable: StrPath | None = None,
        env: Mapping[str, str] | None = None,
        permission_mode: str = "dontAsk",
        settings: Mapping[str, Any] | None = None,
        plugin_dirs: Sequence[StrPath] = (),
    ) -> None:
        super().__init__(model, executable=executable, env=env)
        if permission_mode not in _PERMISSION_MODES:
            fix = suggest(str(permission_mode), _PERMISSION_MODES)
            raise ConfigError(f"ClaudeCode: {permission_mode!r} is not a permission_mode. {fix}")
        if isinstance(plugin_dirs, str | Path):
            raise ConfigError(f"ClaudeCode: plugin_dirs must be a list, such as [{str(plugin_dirs)!r}].")
        try:
            self._settings: dict[str, Any] = json.loads(json.dumps({**(settings or {})}))
        except (TypeError, ValueError) as error:
            raise ConfigError(f"ClaudeCode: settings must be a mapping of JSON values: {error}") from None
        self._permission_mode = permission_mode
        self._plugin_dirs = [Path(each).expanduser().absolute() for each in plugin_dirs]
        self._login = Login()

    async def _check_ready(self, path: str) -> None:
        for folder in self._plugin_dirs:
            if not await in_thread(folder.exists):
                raise ConfigError(f"ClaudeCode: plugin_dirs: {folder} does not exist.")
        self._login = await in_thread(find_login, self._given_env)
        self.env = {**self._login.env, **self._given_env}
        if self._needs_stored_login(self.env):
            status = await self._ask(path, "auth", "status")
            if re.search(r'"loggedIn":\s*false', status.stdout.text()):
                raise UnavailableError(f"Claude Code is not signed in. {SIGN_IN}")
        if self._settings:
            await self._check_settings(path)

    async def _check_settings(self, path: str) -> None:
        """For one bad value the program silently drops the whole file, and our isolation with it."""
        question = {"type": "control_request", "request_id": "1", "request": {"subtype": "get_settings"}}
        async with temporary_folder() as folder:
            file = folder / "given.json"
            await in_thread(file.write_bytes, _json_line({**self._settings, "disableAllHooks": True}))
            env = {"CLAUDE_CONFIG_DIR": str(folder / "config"), "CLAUDE_CODE_TMPDIR": str(folder)}
            answer = await self._ask(path, *_HEADLESS, f"--settings={file}", stdin=_json_line(question), env=env)
        errors = settings_errors(answer.stdout.text(), file.name)
        raise_problems(f"ClaudeCode: settings.{each}" for each in errors)

    def _needs_stored_login(self, env: Mapping[str, str]) -> bool:
        has_helper = "apiKeyHelper" in {**self._login.helpers, **self._settings}
        return not has_helper and not has_credential({**env, **self._settings.get("env", {})})

    def _launch(self, task: Task, servers: Sequence[McpServer]) -> Launch:
        if (effort := task.settings.effort) and effort not in _EFFORTS:
            # The program would go ahead at its default effort.
            raise ConfigError(f"ClaudeCode: {effort!r} is not an effort. {suggest(effort, _EFFORTS)}")
        mark_as_repository(task.workspace)
        scratch = scratch_folder(task, "claude-code")
        message = {"type": "user", "message": {"role": "user", "content": task.prompt}}
        return Launch(
            arguments=[
                *_HEADLESS,
                *self._options(task, scratch),
                *(_READ_ONLY if task.read_only else self._permissions(task.settings)),
            ],
            env=self._environment(task, scratch),
            stdin=_json_line(message),
            parser=ClaudeCodeParser(task, expect_listed=_is_listed(task)),
        )

    def _environment(self, task: Task, scratch: Path) -> dict[str, str]:
        env = {**_DEFAULT_ENV, "CLAUDE_CODE_TMPDIR": str(scratch), **self._login.env, **task.env}
        if task.settings.subagent_model:
            env["CLAUDE_CODE_SUBAGENT_MODEL"] = task.settings.subagent_model
        if not self._needs_stored_login({**env, **self._given_env}):
            env["CLAUDE_CONFIG_DIR"] = str(scratch / "config")
        return {**env, **self._given_env}

    def _options(self, task: Task, scratch: Path) -> Iterator[str]:
        settings = {**self._login.helpers, **self._settings}
        settings["claudeMdExcludes"] = [*settings.get("claudeMdExcludes", ()), *_above(task.workspace)]
        # Files, because arguments are limited in size and other users can read them.
        (scratch / "settings.json").write_bytes(_json_line(settings))
        yield f"--settings={scratch / 'settings.json'}"
        if task.settings.system_prompt:
            (scratch / "system.md").write_bytes(task.settings.system_prompt.encode("utf-8", "replace"))
            yield f"--append-system-prompt-file={scratch / 'system.md'}"
        options = {
            "model": self.model or task.settings.model,
            "effort": task.settings.effort,
            "max-turns": task.settings.max_turns,
            "max-budget-usd": task.settings.max_budget_usd,
        }
        yield from (f"--{name}={value}" for name, value in options.items() if value is not None)
        yield from (f"--plugin-dir={folder}" for folder in self._plugin_dirs)

    def _permissions(self, settings: Settings) -> Iterator[str]:
        usual = _USUAL_TOOLS if self._permission_mode == "dontAsk" else ()
        yield f"--permission-mode={self._permission_mode}"
        yield f"--allowedTools={','.join(['Skill', *(settings.allow or usual)])}"
        # ListAgents would show the agent the other trials, and the user's own sessions.
        yield f"--disallowedTools={','.join(['ListAgents', *settings.deny])}"
        if settings.allow:
            # Tools that need no permission would otherwise stay usable. Skills depend on these two.
            names = {"Skill", "Read", *(rule.partition("(")[0].strip() for rule in settings.allow)}
            if "Edit" in names:
                names |= {"Write", "NotebookEdit"}  # An Edit rule governs them too.
            yield f"--tools={','.join(sorted(name for name in names if not name.startswith('mcp__')))}"


def _json_line(value: object) -> bytes:
    return json.dumps(value).encode() + b"\n"


def _above(workspace: Path) -> list[str]:
    """Globs for the instruction files in the folders that hold the workspace."""
    folders = dict.fromkeys([*workspace.absolute().parents, *workspace.resolve().parents])
    # The program reads a backslash as a separator, so a wildcard stands in for each special character.
    literals = (re.sub(r"[][*(){}!+@|]", "?", each.as_posix().rstrip("/")) for each in folders)
    return [f"{folder}/{name}" for folder in literals for name in _INSTRUCTION_FILES]


def _is_listed(task: Task) -> bool:
    """Whether the program names the staged skill when it starts. Some frontmatter keeps it off that list."""
    if task.skill is None:
        return False
    try:
        text = (task.workspace / ClaudeCode.skills_dir / task.skill.slug / "SKILL.md").read_bytes()
    except OSError:
        return True
    return not _UNLISTED.search(text.partition(b"\n---")[0])
