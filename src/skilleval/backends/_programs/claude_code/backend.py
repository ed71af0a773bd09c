"""Claude Code, run headless."""

from __future__ import annotations

import json
import re
import shlex
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import anyio

from skilleval._containers.engine import ContainerError
from skilleval._core.errors import UnavailableError, raise_problems, suggest
from skilleval._io.files import StrPath
from skilleval._io.scratch import scratch_workspace, temporary_folder
from skilleval._io.sync import in_thread
from skilleval._io.text import decode
from skilleval._parsing.frontmatter import split_front_matter
from skilleval._parsing.skill import Skill
from skilleval.backends._programs.base import Launch, Program, mark_as_repository, scratch_folder
from skilleval.backends._programs.claude_code.control import (
    ControlChannel,
    FilteredLog,
    json_line,
    request_line,
    user_line,
)
from skilleval.backends._programs.claude_code.login import (
    Login,
    find_login,
    has_credential,
    share_stored_login,
    stored_access_token,
)
from skilleval.backends._programs.claude_code.parser import SIGN_IN, ClaudeCodeParser, settings_errors
from skilleval.backends._programs.claude_code.permissions import permission_options, rule_problems
from skilleval.backends._programs.claude_code.servers import gather_servers, home_plugin, server_name, skill_command
from skilleval.backends._skill_text import front_matter_flag
from skilleval.backends._task import Settings, Task, container_of
from skilleval.backends._tools.mcp.server import McpServer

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
_SECONDS_TO_TIDY = 30
_EFFORTS = ("low", "medium", "high", "xhigh", "max")
_INSTRUCTION_FILES = ("CLAUDE.md", "CLAUDE.local.md", "AGENTS.md", ".claude/*.md", ".claude/rules/**")


class ClaudeCode(Program):
    """A backend that runs Claude Code with your login, and without your own skills, settings or MCP servers.

    It spends money, and the workspace is not a sandbox. These details are particular to Claude Code:

    - The budget is checked after each request, so it can be exceeded. A conversation is one session: the budget covers
      all of it, and the limit on turns starts again with each message. A turn is one answered request.
    - The cost is Claude Code's own estimate, and is None for a model whose price it does not know. If it falls back to
      another model, the trial gets a note and records the model that answered.
    - Claude Code would ignore an unknown effort, an unreadable permission rule, or a settings file with one bad value.
      skilleval stops the run for these, before the agent is asked anything.
    - With allow rules, the agent may also use `Skill`, mock tools and whatever needs no permission, such as `Read`
      inside the workspace, `ls` and sub-agents. Claude Code still refuses a few allowed calls, such as a command that
      writes under `.claude/`. A denied call leaves a note, and does not end the trial.
    - Claude Code obeys path rules only for `Edit` and `Read`. So `Write(out/**)` also stands for `Edit(out/**)`, and
      `Grep(key/**)` or `Glob(key/**)` for `Read(key/**)`.
    - Tool rules also cover the commands that a skill runs as it loads: the `Skill` call is denied, and an explicit
      `/skill` is an `error`. They do not cover the commands of hooks or MCP servers.
    - If your skill has the name of a bundled one, such as `code-review`, the baseline gets the bundled one.
      `env={"CLAUDE_CODE_DISABLE_BUNDLED_SKILLS": "1"}` removes most bundled skills.
    - Background tasks are off, because Claude Code waits for them and a server would time the trial out.
      `env={"CLAUDE_CODE_DISABLE_BACKGROUND_TASKS": "0"}` turns them on. Tool rules then refuse any call that comes
      after the last reply. A trial fails if a sub-agent is stopped before it finishes.
    - The variables of a cloud provider, such as `AWS_*`, are passed on only when `CLAUDE_CODE_USE_BEDROCK` or the like
      is set. With any credential but the stored login, each trial has its own config folder.

    Args:
        model: The model. It overrides the config's. With neither, Claude Code's default is used, and not the one in
            your own settings.
        executable: A path, or a name on `PATH`. The default is `claude`.
        env: Variables for the program, which override all others. A credential here replaces all of yours.
        permission_mode: It overrides the config's mode, which overrides `permissions.defaultMode` in the settings. The
            default, "dontAsk", refuses whatever is not allowed. In other modes, whatever would prompt is refused.
            Claude Code refuses "bypassPermissions" as root.
        settings: The content of a settings file, such as `hooks`, and also `mcpServers`. It is merged over the config's
            `agent_settings`, and lists are joined.

    Raises:
        ConfigError: An argument is not valid.
    """

    command = "claude"
    install_hint = "npm install -g @anthropic-ai/claude-code"
    supports = frozenset(
        {"model", "subagent_model", "effort", "system_prompt", "max_turns", "max_budget_usd", "allow", "deny"}
        | {"permission_mode", "agent_settings", "tools", "tool_rules", "plugins", "conversation", "sandbox"}
    )

    def __init__(
        self,
        model: str | None = None,
        *,
        executable: StrPath | None = None,
        env: Mapping[str, str] | None = None,
        permission_mode: str | None = None,
        settings: Mapping[str, Any] | None = None,
    ) -> None:
        super().__init__(model, executable=executable, env=env)
        problems = [
            *_choice_problems("permission_mode", permission_mode, _PERMISSION_MODES),
            *_shape_problems("settings", settings),
        ]
        raise_problems(f"ClaudeCode: {problem}" for problem in problems)
        self._settings = _as_json(settings)
        self._permission_mode = permission_mode
        self._login = Login()
        self._known_problems: dict[bytes, list[str]] = {}

    def _arguments(self) -> dict[str, Any]:
        return super()._arguments() | {"settings": self._settings, "permission_mode": self._permission_mode}

    def problems(self, settings: Settings) -> Iterator[str]:
        # With an unknown effort, the program would go ahead at its default.
        yield from _choice_problems("effort", settings.effort, _EFFORTS)
        yield from _choice_problems("permission_mode", settings.permission_mode, _PERMISSION_MODES)
        yield from _shape_problems("agent_settings", settings.agent_settings)
        yield from rule_problems(settings)

    async def __call__(self, task: Task, /) -> str | None:
        raise_problems(f"ClaudeCode: {problem}" for problem in self.problems(task.settings))
        if self._path is None:
            await self.__aenter__()
        assert self._path is not None
        if problems := await self._settings_problems(_as_json(task.settings.agent_settings), self._path):
            raise UnavailableError(f"Claude Code would ignore the config's agent settings. Fix {'; '.join(problems)}")
        log = task.logs.stdout
        task.logs.stdout = FilteredLog(log) if task.guard else log
        try:
            return await super().__call__(task)
        finally:
            task.logs.stdout = log
            await _remove_own_logs(task)

    async def _load_login(self) -> None:
        login = await in_thread(find_login, self._given_env)
        # The helpers are commands of this machine, which a container does not have.
        self._login = login if self._images is None else Login(login.env)
        self.env = {**self._login.env, **self._given_env}

    async def _check_ready(self, path: str) -> None:
        uses_stored_login = _needs_stored_login(self.env, {**self._login.helpers, **self._settings})
        if uses_stored_login and self._images is not None:
            await in_thread(stored_access_token, self.env)
        elif uses_stored_login:
            status = await self._run_command(path, "auth", "status")
            if re.search(r'"loggedIn":\s*false', status.stdout.text()):
                raise UnavailableError(f"Claude Code is not signed in. {SIGN_IN}")
        if self._images == ():
            return  # An estimate builds no image, so there is no program to ask about the settings.
        raise_problems(f"ClaudeCode: {problem}" for problem in await self._settings_problems(self._settings, path))

    async def _settings_problems(self, settings: Mapping[str, Any], path: str) -> list[str]:
        """The program's own errors for these settings. For one bad value it would ignore the whole file."""
        if not (given := _without_servers(settings)):
            return []
        if (content := json_line({**given, "disableAllHooks": True})) not in self._known_problems:
            async with temporary_folder() as private, scratch_workspace(private) as workspace:
                folder, image = workspace.parent, self._images[0] if self._images else None
                file = folder / "given.json"
                await in_thread(file.write_bytes, content)
                env = {"CLAUDE_CONFIG_DIR": str(folder / "config"), "CLAUDE_CODE_TMPDIR": str(folder)}
                question = request_line("get_settings")
                answer = await self._run_command(
                    path, *_HEADLESS, f"--settings={file}", stdin=question, env=env, workspace=workspace, image=image
                )
            errors = settings_errors(answer.stdout.text(), file.name)
            self._known_problems[content] = [f"settings.{error}" for error in errors]
        return self._known_problems[content]

    def _launch(self, task: Task, servers: Sequence[McpServer]) -> Launch:
        mark_as_repository(task.workspace)
        # In a container, an earlier step could have left links to files of this machine.
        scratch = scratch_folder(task, "claude-code", fresh=container_of(task) is not None)
        settings = _merged({**self._login.helpers, **_as_json(task.settings.agent_settings)}, self._settings)
        settings["claudeMdExcludes"] = [
            *settings.get("claudeMdExcludes", ()),
            *_parent_instruction_globs(task.workspace),
        ]
        if task.guard:
            # That mode calls no hooks. This file wins over the environment and the project's settings.
            settings["env"] = {**settings.get("env", {}), "CLAUDE_CODE_SIMPLE": "0"}
        plugins = [] if task.read_only else list(task.plugins)
        control = ControlChannel(task, plugins) if task.guard or task.next_message else None
        needed = [*(server.name for server in servers), *(settings.get("mcpServers") or ())]
        return Launch(
            arguments=[
                *_HEADLESS,
                *self._options(task, scratch, settings),
                *(_READ_ONLY if task.read_only else self._tools(task, scratch, settings, plugins, servers)),
            ],
            env=self._environment(task, scratch, settings),
            stdin=control.opening() if control else user_line(task.prompt),
            parser=ClaudeCodeParser(
                task,
                command=skill_command(task),
                expect_listed=_is_listed(task),
                needed_servers=set(map(server_name, needed)),
            ),
            respond=control,
        )

    def _environment(self, task: Task, scratch: Path, settings: Mapping[str, Any]) -> dict[str, str]:
        env = {**_DEFAULT_ENV, "CLAUDE_CODE_TMPDIR": str(scratch), **self._login.env, **task.env}
        if task.settings.subagent_model:
            env["CLAUDE_CODE_SUBAGENT_MODEL"] = task.settings.subagent_model
        if task.guard or task.next_message:
            env["CLAUDE_CODE_EMIT_SESSION_STATE_EVENTS"] = "1"
        if container_of(task):
            # Without it, the program refuses bypassPermissions to root.
            env["IS_SANDBOX"] = "1"
        env |= self._given_env
        config, uses_stored_login = scratch / "config", _needs_stored_login(env, settings)
        if task.sandbox:
            if uses_stored_login:
                share_stored_login(env, config)
            return {**env, "CLAUDE_CONFIG_DIR": str(config), "TMPDIR": str(scratch)}
        return env if uses_stored_login else {**env, "CLAUDE_CONFIG_DIR": str(config), **self._given_env}

    def _options(self, task: Task, scratch: Path, settings: Mapping[str, Any]) -> Iterator[str]:
        # Files, because arguments are limited in size and other users can read them.
        (scratch / "settings.json").write_bytes(json_line(_without_servers(settings)))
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

    def _tools(
        self,
        task: Task,
        scratch: Path,
        settings: Mapping[str, Any],
        plugins: Sequence[Path],
        mocks: Sequence[McpServer],
    ) -> Iterator[str]:
        yield from (f"--plugin-dir={folder}" for folder in plugins)
        if _works_at_home(task):
            # The program loads no project skills from the home folder. This is the same folder, by another path.
            yield f"--add-dir={task.workspace}"
        if servers := gather_servers(task.workspace, plugins, settings, mocks):
            (scratch / "mcp.json").write_bytes(json_line({"mcpServers": servers}))
            yield f"--mcp-config={scratch / 'mcp.json'}"
        if task.guard:
            # Without someone to ask, the agent is not offered AskUserQuestion.
            yield "--permission-prompt-tool=stdio"
        in_settings = settings.get("permissions", {}).get("defaultMode")
        yield from permission_options(
            task.settings,
            self._permission_mode or task.settings.permission_mode or in_settings or "dontAsk",
            servers=[f"mcp__{name}" for name in servers],
            mocks=[f"mcp__{server_name(mock.name)}" for mock in mocks],
            readable=plugins,
        )


def _works_at_home(task: Task) -> bool:
    """Whether the workspace is also the home folder, as it is in an image with `WORKDIR /root`."""
    container = container_of(task)
    if container is None:
        return False
    image = container.image
    return image.workdir == task.env.get("HOME", image.home_of(image.user))


async def _remove_own_logs(task: Task) -> None:
    """The program keeps logs in the home folder. In the workspace they would be collected as the agent's work."""
    container = container_of(task)
    if container and _works_at_home(task):
        cache = shlex.quote(f"{container.image.workdir}/.cache")
        with anyio.move_on_after(_SECONDS_TO_TIDY, shield=True), suppress(ContainerError):
            await container.shell(f"rm -rf {cache}/claude-cli-nodejs")


def _choice_problems(option: str, value: object, known: Sequence[str]) -> Iterator[str]:
    if value is not None and value not in known:
        yield f"{option}: Claude Code does not know {value!r}. {suggest(str(value), known)}"


def _as_json(settings: Mapping[str, Any] | None) -> dict[str, Any]:
    copy: dict[str, Any] = json.loads(json.dumps({**(settings or {})}, allow_nan=False))
    return copy


def _shape_problems(option: str, settings: Mapping[str, Any] | None) -> Iterator[str]:
    """Problems in the settings that we read ourselves. The program checks the rest."""
    try:
        given = _as_json(settings)
    except (TypeError, ValueError) as error:
        yield f"{option} must be a mapping of JSON values: {error}"
        return
    for key in ("env", "permissions", "mcpServers"):
        if not isinstance(given.get(key, {}), dict):
            yield f"{option}.{key} must be a mapping."
    for name, entry in servers.items() if isinstance(servers := given.get("mcpServers"), dict) else ():
        if not (isinstance(entry, dict) and (entry.get("command") or entry.get("url"))):
            yield f"{option}.mcpServers.{name} needs a command, or a type and a url."


def _merged(under: Mapping[str, Any], over: Mapping[str, Any]) -> dict[str, Any]:
    """Two layers of settings, merged as the program does it. Lists add up, so no deny rule or hook is lost."""
    merged = {**under, **over}
    for key in under.keys() & over.keys():
        if isinstance(under[key], list) and isinstance(over[key], list):
            merged[key] = [*under[key], *(item for item in over[key] if item not in under[key])]
        elif isinstance(under[key], dict) and isinstance(over[key], dict):
            merged[key] = {**under[key], **over[key]} if key == "mcpServers" else _merged(under[key], over[key])
    return merged


def _without_servers(settings: Mapping[str, Any]) -> dict[str, Any]:
    """The settings without mcpServers, which the program does not read from a settings file."""
    return {key: value for key, value in settings.items() if key != "mcpServers"}


def _needs_stored_login(env: Mapping[str, str], settings: Mapping[str, Any]) -> bool:
    return "apiKeyHelper" not in settings and not has_credential({**env, **settings.get("env", {})})


def _parent_instruction_globs(workspace: Path) -> list[str]:
    """Globs for the instruction files in the folders that hold the workspace."""
    folders = dict.fromkeys([*workspace.absolute().parents, *workspace.resolve().parents])
    # The program reads a backslash as a separator, so a wildcard stands in for each special character.
    literals = (re.sub(r"[][*(){}!+@|]", "?", parent.as_posix().rstrip("/")) for parent in folders)
    return [f"{folder}/{name}" for folder in literals for name in _INSTRUCTION_FILES]


def _skill_folder(task: Task, skill: Skill) -> Path:
    return skill.path if home_plugin(task) else task.workspace / ClaudeCode.skills_dir / skill.slug


def _is_listed(task: Task) -> bool:
    """Whether the program names the staged skill when it starts. Some frontmatter keeps it off that list."""
    if task.skill is None:
        return False
    try:
        text = (_skill_folder(task, task.skill) / "SKILL.md").read_bytes()
    except OSError:
        return True
    front = split_front_matter(decode(text))
    return front_matter_flag(front, "user-invocable", default=True) and "paths" not in front.fields
