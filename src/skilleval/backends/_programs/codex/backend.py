"""Codex, run with `codex exec`."""

from __future__ import annotations

import os
import re
import tomllib
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from skilleval._core.errors import ConfigError, UnavailableError, suggest
from skilleval._io.environment import inherited
from skilleval._io.files import StrPath
from skilleval._io.sync import in_thread
from skilleval._io.text import encode
from skilleval.backends._programs.base import Launch, mark_as_repository, scratch_folder
from skilleval.backends._programs.codex.parser import CodexParser
from skilleval.backends._programs.codex.renewal import renew_if_due
from skilleval.backends._programs.login import Login, home_folder, select, share_login
from skilleval.backends._programs.permissions import permissions_for, rule_problems
from skilleval.backends._programs.session_files import SavedLines, SessionLaunch, SessionProgram, is_invoked
from skilleval.backends._task import Settings, Task, container_of, path_for_agent
from skilleval.backends._tools.mcp.server import McpServer

_LOGIN_SETTINGS = ("model_provider", "model_providers", "openai_base_url", "chatgpt_base_url", "forced_*")
_KEYS = ("CODEX_API_KEY", "OPENAI_API_KEY")
_LOGIN_VARIABLES = ("CODEX_CA_CERTIFICATE", "OPENAI_ORGANIZATION", "OPENAI_PROJECT")
_EFFORTS = ("none", "minimal", "low", "medium", "high", "xhigh", "max")
# One tool both searches the web and opens pages.
_WEB = ("WebSearch", "WebFetch")
_DENIABLE = ("Bash", "Agent", *_WEB)
_BASE_CONFIG = {
    "cli_auth_credentials_store": "file",
    "check_for_update_on_startup": False,
    "analytics": {"enabled": False},
    "feedback": {"enabled": False},
}
# Apps are the services that the user's account is connected to.
_NO_EXTENSIONS = {"plugins": False, "apps": False}
_DEEPEST_SKILL = 6
_MENTION = re.compile(r"[A-Za-z0-9_:-]+")


class Codex(SessionProgram):
    """A backend that runs Codex with your login, and without your own skills, AGENTS.md, hooks or MCP servers.

    It spends money, and the workspace is not a sandbox. These details are particular to Codex:

    - It has no skill, read or search tool. The skill is triggered when a `Bash` call reads its `SKILL.md`, with `cat`,
      `sed`, `Get-Content`, `type`, `python -c` or the like. Listing, counting, copying and writing are not reads. The
      `consulted_docs` judge also understands searches, but is not told when a command ran in a sub-folder.
    - An explicit invocation sends `$skill arguments`. Codex does not fill in `$ARGUMENTS`.
    - `Write` and `Edit` events have no content. Codex reports no call of an unknown tool or of `view_image`, and no
      command that its read-only mode refused.
    - Codex does not put its helper programs in the temporary folder, where workspaces are. Its patch tool works, but a
      script cannot call `apply_patch`.
    - It refuses a prompt of more than 1,048,576 characters.
    - As a judge model, it gets a shell that can read any file and write none.
    - `OPENAI_API_KEY` is used when it is in `env`, or when there is no stored login. `OPENAI_BASE_URL` is used with a
      key. A login that is about to expire is renewed once, before trials start.
    - The providers are taken from your settings. With a provider of your own, so is the model.

    Args:
        model: The model. It overrides the config's.
        executable: A path, or a name on `PATH`. The default is `codex`.
        env: Variables for the program. `CODEX_HOME` says where your login is.
        skill_descriptions: Whether the model also sees the description of each skill. By default it sees only the name
            and path, as it does for Codex's users.

    Raises:
        ConfigError: An argument is not valid.
    """

    command = "codex"
    install_hint = "npm install -g @openai/codex"
    supports = frozenset({"model", "effort", "system_prompt", "deny", "tools", "sandbox"})

    def __init__(
        self,
        model: str | None = None,
        *,
        executable: StrPath | None = None,
        env: Mapping[str, str] | None = None,
        skill_descriptions: bool = False,
    ) -> None:
        super().__init__(model, executable=executable, env=env)
        if not isinstance(skill_descriptions, bool):
            raise ConfigError(f"Codex: skill_descriptions must be True or False, not {skill_descriptions!r}.")
        self._skill_descriptions = skill_descriptions
        if not skill_descriptions:
            self.trigger_caveat = (
                "Codex shows its model only the name of a skill, so the description has no effect on whether it "
                "triggers. To send descriptions too, use backends.Codex(skill_descriptions=True)."
            )

    def _arguments(self) -> dict[str, Any]:
        return super()._arguments() | {"skill_descriptions": self._skill_descriptions}

    def problems(self, settings: Settings) -> Iterator[str]:
        yield from rule_problems("Codex", "deny", settings.deny, _DENIABLE, commands=False)
        if settings.effort and settings.effort not in _EFFORTS:
            yield f"Codex: {settings.effort!r} is not a known effort level. {suggest(settings.effort, _EFFORTS)}"

    async def __call__(self, task: Task, /) -> str | None:
        # A login can also expire in the middle of a run.
        if self._path is not None:
            await self._renew_login(self._path)
        return await super().__call__(task)

    async def _check_ready(self, path: str) -> None:
        await self._renew_login(path)

    async def _renew_login(self, path: str) -> None:
        # The login is this machine's, so for a container too it is this machine's program that renews it.
        program = path if self._images is None else await in_thread(self._find)
        if program is None:
            return
        for file in self._login.files:
            config = _toml({**self._login.settings, **_BASE_CONFIG, "features": _NO_EXTENSIONS})
            await renew_if_due(await self._argv(program), file, config, {**inherited(), **self.env})

    def _find_login(self, env: Mapping[str, str]) -> Login:
        home = Path(env.get("CODEX_HOME") or home_folder(env) / ".codex").absolute()
        config = _read_config(home / "config.toml")
        settings, variables = select(config, _LOGIN_SETTINGS), select(env, _LOGIN_VARIABLES)
        name = settings.get("model_provider", "openai")
        if name != "openai":
            provider = settings.get("model_providers", {}).get(name, {})
            # The default model is OpenAI's, which another provider may not have.
            settings |= select(config, ["model"])
            wanted = [provider.get("env_key", ""), *provider.get("env_http_headers", {}).values()]
            variables |= select(env, [*wanted, *["AWS_*"] * ("bedrock" in name)])
            if not provider.get("requires_openai_auth"):
                return Login(variables, settings)
        is_stored = (home / "auth.json").is_file()
        # Codex itself ignores OPENAI_API_KEY, so one that is merely in the shell does not displace a login.
        keys = [*map(self._given_env.get, _KEYS), env.get(_KEYS[0]), None if is_stored else env.get(_KEYS[1])]
        if key := next(filter(None, keys), None):
            if (url := env.get("OPENAI_BASE_URL")) and name == "openai":
                gateway = {"name": "gateway", "base_url": url, "env_key": "CODEX_API_KEY"}
                settings |= {"model_provider": "gateway", "model_providers": {"gateway": gateway}}
            return Login({**variables, "CODEX_API_KEY": key}, settings)
        if not is_stored:
            raise UnavailableError(
                f"Codex has no key, and no login in {home / 'auth.json'}. {CodexParser.sign_in} A login in the "
                'system\'s keyring cannot be shared: first set cli_auth_credentials_store = "file" in config.toml.'
            )
        return Login(variables, settings, [home / "auth.json"])

    def _launch(self, task: Task, servers: Sequence[McpServer]) -> Launch:
        mark_as_repository(task.workspace)
        home, env = scratch_folder(task, "codex", fresh=True), self._environment(task)
        config = {**self._login.settings, **self._config(task, servers, home_folder(env))}
        (home / "config.toml").write_bytes(_toml(config))
        model = self.model or task.settings.model
        # A judge asks for few tools by allow rules, and reading is the nearest that Codex has.
        access = "read-only" if task.read_only or task.settings.allow else "danger-full-access"
        return SessionLaunch(
            arguments=["exec", "--json", "--skip-git-repo-check", f"--sandbox={access}", *_model(model), "-"],
            env={**env, "CODEX_HOME": str(home)},
            stdin=encode(_prompt(task)),
            parser=CodexParser(task),
            saved=SavedLines(home, "sessions/*/*/*/rollout-*.jsonl"),
            shared_files=share_login(self._login.files, home, as_copies=task.sandbox is not None),
        )

    def _config(self, task: Task, servers: Sequence[McpServer], user_home: Path) -> dict[str, Any]:
        denied = {rule.tool for rule in permissions_for(_DENIABLE, task.settings.deny)}
        if task.read_only or task.settings.allow:
            denied |= {"Agent", *_WEB}
        features = dict(_NO_EXTENSIONS)
        features |= {"omit_skill_descriptions": False} if self._skill_descriptions else {}
        features |= {"shell_tool": False} if "Bash" in denied else {}
        own_skills = () if container_of(task) else _skill_files(user_home / ".agents" / "skills")
        return {
            "approval_policy": "never",
            **_BASE_CONFIG,
            "features": features,
            # A skill may need the keys in the config's env, and the rest is an allow-list already.
            "shell_environment_policy": {"ignore_default_excludes": True},
            "skills": {"config": [{"path": str(path), "enabled": False} for path in own_skills]},
            "developer_instructions": task.settings.system_prompt,
            "model_reasoning_effort": task.settings.effort,
            "web_search": "disabled" if denied.intersection(_WEB) else None,
            "agents": {"enabled": False} if "Agent" in denied else None,
            "mcp_servers": {server.name: _server(server, task) for server in servers},
        }


def _model(name: str | None) -> list[str]:
    return [f"--model={name}"] if name else []


def _server(server: McpServer, task: Task) -> dict[str, Any]:
    timeouts = {"startup_timeout_sec": 60, "tool_timeout_sec": task.timeout or 3600}
    return {"command": server.argv[0], "args": list(server.argv[1:]), "required": True, **timeouts}


def _prompt(task: Task) -> str:
    if task.skill is None or not is_invoked(task):
        return task.prompt
    name = task.skill.name
    file = path_for_agent(task, task.skill.path).absolute() / "SKILL.md"
    mention = f"${name}" if _MENTION.fullmatch(name) else f"[$skill]({file})"
    return f"{mention} {task.arguments}".rstrip()


def _read_config(path: Path) -> dict[str, Any]:
    try:
        return tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except FileNotFoundError:
        return {}
    except (OSError, ValueError) as error:
        raise UnavailableError(f"{path} cannot be read, and Codex's provider is set there: {error}") from None


def _skill_files(root: Path) -> Iterator[Path]:
    """The user's own skills, to be switched off. Codex finds them whatever CODEX_HOME says."""
    for folder, folders, files in os.walk(root, followlinks=True):
        if len(Path(folder).relative_to(root).parts) >= _DEEPEST_SKILL:
            folders.clear()
        folders[:] = [name for name in folders if not name.startswith(".")]
        yield from (Path(folder, name) for name in files if name.upper() == "SKILL.MD")


def _toml(config: Mapping[str, Any]) -> bytes:
    """The content of a config.toml. TOML has no null, so a setting that is None is left out."""
    import tomli_w

    return tomli_w.dumps({name: value for name, value in config.items() if value is not None}).encode(errors="replace")
