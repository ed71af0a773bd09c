"""Any agent that speaks the Agent Client Protocol, as a backend."""

from __future__ import annotations

import os
import shlex
from collections.abc import AsyncIterator, Iterator, Mapping, Sequence
from contextlib import asynccontextmanager
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import anyio
from attrs import evolve

from skilleval._core.errors import ConfigError, SkillEvalError, UnavailableError, missing_extra, raise_problems
from skilleval._core.logs import HIDDEN_SKILL_USE_NOTE
from skilleval._core.paths import as_paths, relative_path
from skilleval._io.environment import inherited
from skilleval._io.files import StrPath, file_sha256
from skilleval._io.process.batch_files import without_batch_file
from skilleval._io.scratch import scratch_workspace
from skilleval._io.scripts import script_hashes
from skilleval._io.sync import in_thread, run_sync
from skilleval._io.time_limit import awaiting_answer
from skilleval.backends._acp.home import private_home
from skilleval.backends._acp.known import KnownAgent, known_agent
from skilleval.backends._base import Backend
from skilleval.backends._command import find_program
from skilleval.backends._programs.base import mark_as_repository
from skilleval.backends._programs.opencode.parser import TOOL_NAMES
from skilleval.backends._programs.permissions import denies_mock, permissions_for, rule_problems
from skilleval.backends._task import Settings, Task

if TYPE_CHECKING:
    from skilleval.backends._acp.session import Launch, Offer

_SECONDS_TO_ANSWER = 60
_ALWAYS = frozenset({"model", "effort", "system_prompt", "tools", "conversation", "sandbox"})
_RULES = frozenset({"allow", "deny", "tool_rules"})


class ACP(Backend):
    """A backend for any agent program that speaks the Agent Client Protocol. It needs the `acp` extra.

    Each trial starts the program in the workspace, with a new, empty home folder. The agent's shell has that `HOME`
    too, but outside a sandbox `XDG_CACHE_HOME` stays yours. The agent spends money, and the workspace is not a sandbox.

    For resuming and reuse, the agent is the same when its name, version, command, scripts and options are the same. The
    content of `login` files does not count, so put settings in `home_files`. An agent that gives no version is
    identified by a hash of its program.

    The protocol has an error code only for a missing login. Other faults are recognised by an HTTP status or by their
    words, and a fault that the agent reports as an ordinary reply is judged as a reply. A message that breaks the
    protocol, or a turn with no output and no tokens, is an `error`.

    Args:
        argv: The command that starts the agent in ACP mode. A string is split like a shell line. It runs in the
            workspace, so name a script by its absolute path.
        model: One of the models that the agent offers. It overrides the config's model.
        skills_dir: The folder of the workspace in which the agent looks for skills.
        env: Variables for the program, such as its key. Your own keys are not passed on.
        login: The files that hold the agent's login, as paths from your home folder, such as
            ".local/share/opencode/auth.json". A token that the agent refreshes is kept.
        home_files: Files to write in the agent's home folder, such as `{".gemini/settings.json": "{}"}`.
        auth_method: The id of a way to sign in, for an agent that must be told. The error for a missing login lists the
            ids.
        asks_permission: Whether the agent is set to ask before it uses a tool. Allow, deny and tool rules need this.
        shows_skill_use: Whether every skill that the agent loads shows in its tool calls. By default this is True only
            for the agents that have been tested.

    Raises:
        ConfigError: An argument is not valid.
    """

    def __init__(
        self,
        argv: str | Sequence[StrPath],
        *,
        model: str | None = None,
        skills_dir: str = ".agents/skills",
        env: Mapping[str, str] | None = None,
        login: StrPath | Sequence[StrPath] = (),
        home_files: Mapping[str, str] | None = None,
        auth_method: str | None = None,
        asks_permission: bool = False,
        shows_skill_use: bool | None = None,
    ) -> None:
        self._argv = _words(argv)
        self.model, self.env = model, _texts("env", env)
        self.skills_dir = _inner_path("skills_dir", skills_dir, "the workspace")
        self._login = [_inner_path("login", path, "your home folder") for path in as_paths(login)]
        files = _texts("home_files", home_files)
        self._home_files = {_inner_path("home_files", path, "the home folder"): text for path, text in files.items()}
        if both := self._home_files.keys() & self._login:
            raise ConfigError(f'ACP: "{min(both)}" is in both login and home_files. Remove it from one.')
        self._auth_method = auth_method
        self.supports = _ALWAYS | _RULES if asks_permission else _ALWAYS
        self._declares_skill_use, self.shows_skill_use = shows_skill_use, bool(shows_skill_use)
        self._folder = Path.cwd()
        self._agent = KnownAgent()
        self._offers: dict[str | None, Offer] = {}
        """What the agent offers with each model."""

    @property
    def name(self) -> str:
        return f"ACP {Path(self._argv[0]).name}"

    def __repr__(self) -> str:
        return f"ACP({self._argv}, model={self.model!r})"

    def problems(self, settings: Settings) -> Iterator[str]:
        """Finds the settings that the agent cannot honour.

        For a model, an effort or a system prompt, this starts the agent to ask it, and blocks.

        Args:
            settings: The settings that tasks will have.

        Yields:
            A message for each problem.
        """
        yield from self._rule_problems(settings)
        settings = evolve(settings, model=self.model or settings.model)
        if settings.model or settings.effort or settings.system_prompt:
            if settings.model not in self._offers:
                self._offers[settings.model] = run_sync(partial(self._find_offer, settings.model))
            yield from self._offers[settings.model].problems(self.name, settings)

    async def __aenter__(self) -> Self:
        offer = self._offers[self.model] = await self._find_offer(self.model)
        raise_problems(offer.problems(self.name, Settings(model=self.model)))
        self._agent = known_agent(offer.name)
        if self._agent.skills_dirs and self.skills_dir not in self._agent.skills_dirs:
            places = " or ".join(self._agent.skills_dirs)
            raise ConfigError(f'{self.name} does not look for skills in "{self.skills_dir}". Give skills_dir={places}.')
        if self._declares_skill_use is None:
            self.shows_skill_use = bool(self._agent.skills_dirs)
        self.version = await in_thread(self._version, offer)
        return self

    async def __call__(self, task: Task, /) -> str | None:
        if self.version is None:
            await self.__aenter__()
        from skilleval.backends._acp.parser import UpdateParser
        from skilleval.backends._acp.session import run_task

        raise_problems(self._rule_problems(task.settings))
        if task.skill and task.arguments is None and not self.shows_skill_use:
            task.logs.notes.append(HIDDEN_SKILL_USE_NOTE)
        tools = [tool for tool in task.tools if not (task.read_only or denies_mock(task.settings, tool.spec.name))]
        task = evolve(task, tools=tools, settings=evolve(task.settings, model=self.model or task.settings.model))
        parser = UpdateParser(task, self.name, self._agent)
        with awaiting_answer(self.name, parser.is_silent):
            async with self._launch(task) as launch:
                return await run_task(launch, parser)

    def _refusal(self, option: str) -> str:
        if option not in _RULES:
            return super()._refusal(option)
        return (
            f"{self.name} can keep this only if the agent asks before it uses a tool. "
            "Set the agent to ask, and give ACP(asks_permission=True)."
        )

    def _rule_problems(self, settings: Settings) -> Iterator[str]:
        for kind, rules in (("allow", settings.allow), ("deny", settings.deny)):
            yield from rule_problems(self.name, kind, rules, sorted(set(TOOL_NAMES.values())), commands=True)
            if {rule.tool for rule in permissions_for(("Write", "Edit"), rules)} == {"Write"}:
                yield f'{self.name} cannot keep the {kind} rule "Write" alone. Name "Edit", which covers both.'

    def _arguments(self) -> dict[str, Any]:
        return {
            "env": self.env,
            # Where the program is installed makes no difference. Its version does.
            "command": shlex.join([Path(self._argv[0]).name, *self._argv[1:]]),
            "source_files": script_hashes(self._argv, self._folder),
            "skills_dir": self.skills_dir,
            "login": self._login,
            "home_files": self._home_files,
            "auth_method": self._auth_method,
            "shows_skill_use": self._declares_skill_use,
        }

    def _version(self, offer: Offer) -> str:
        if offer.version:
            return f"{offer.name} {offer.version}"
        return f"sha256:{file_sha256(Path(self._program()).resolve())[:12]}"

    async def _find_offer(self, model: str | None) -> Offer:
        """Starts a session in an empty folder. That costs nothing, and shows a missing login."""
        await in_thread(_load_protocol)
        from skilleval.backends._acp.session import find_offer

        async with scratch_workspace() as workspace:
            task = Task(prompt="", workspace=workspace, env=inherited(), settings=Settings(model=model))
            try:
                with anyio.fail_after(_SECONDS_TO_ANSWER):
                    async with self._launch(task) as launch:
                        return await find_offer(launch, task)
            except UnavailableError:
                raise
            except (SkillEvalError, OSError) as error:
                silence = f"{self.name} gave no answer in {_SECONDS_TO_ANSWER} s. {task.logs.stderr.ending()}"
                reason = str(error) or silence
                fix = "Check that the command starts the agent in ACP mode, and names any script by its absolute path."
                raise UnavailableError(f"{reason.strip()} {fix}") from error

    @asynccontextmanager
    async def _launch(self, task: Task) -> AsyncIterator[Launch]:
        from skilleval.backends._acp.session import Launch

        def prepare() -> Sequence[str]:
            mark_as_repository(task.workspace)
            return without_batch_file([self._program(), *self._argv[1:]], self.env.get("PATH"))

        argv = await in_thread(prepare)
        async with private_home(task, self._home_files, self._login) as home:
            env = {**task.env, **home, "PWD": str(task.workspace.absolute()), **self._agent.env, **self.env}
            yield Launch(program=self.name, argv=argv, env=env, agent=self._agent, auth_method=self._auth_method)

    def _program(self) -> str:
        return find_program(self._argv[0], self._folder, self.env.get("PATH"))


def _load_protocol() -> None:
    """Imports the protocol's types, which takes about a second."""
    try:
        import acp.schema  # noqa: F401
    except ImportError as error:
        raise missing_extra("acp", "backends.ACP") from error


def _words(argv: str | Sequence[StrPath]) -> list[str]:
    try:
        words = shlex.split(argv) if isinstance(argv, str) else [os.fspath(word) for word in argv]
    except (TypeError, ValueError):
        words = []
    if not words:
        raise ConfigError(
            f'ACP needs the command that starts the agent, such as ["gemini", "--acp"], not {argv!r:.80}.'
        )
    return words


def _texts(argument: str, given: Mapping[str, str] | None) -> dict[str, str]:
    if not isinstance(given or {}, Mapping):
        raise ConfigError(f"ACP: {argument} must be a dict, not {type(given).__name__}.")
    for name, value in (given or {}).items():
        if not isinstance(value, str):
            raise ConfigError(f"ACP: {argument}[{name!r}] must be a str, not {type(value).__name__}.")
    return dict(given or {})


def _inner_path(argument: str, path: StrPath, folder: str) -> str:
    try:
        return relative_path(os.fspath(path).removeprefix("~/"))
    except (TypeError, ValueError):
        raise ConfigError(f"ACP: {argument} takes a relative path inside {folder}, not {path!r}.") from None
