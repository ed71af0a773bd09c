"""A tool loop for any API model."""

from __future__ import annotations

import os
from collections.abc import AsyncIterator, Callable, Iterable, Iterator, Mapping
from contextlib import asynccontextmanager
from pathlib import PurePath
from typing import Any, Self

from skilleval._core.chat import Model, Request, model_name
from skilleval._core.effects import AGENT_SCOPE
from skilleval._core.errors import ConfigError, SkillEvalError, raise_problems
from skilleval._core.events import SkillLoaded
from skilleval._io.sync import in_thread
from skilleval.backends._agent.loop import Loop
from skilleval.backends._agent.rules import Rules
from skilleval.backends._agent.skills import InstalledSkill, installed_skills, read_workspace_text
from skilleval.backends._agent.tools import Toolbox
from skilleval.backends._base import Backend
from skilleval.backends._programs.base import scratch_folder
from skilleval.backends._task import Settings, Task
from skilleval.backends._tools.calls import bind_tools
from skilleval.backends._tools.tool import Tool, as_tools
from skilleval.models._http import HttpModel, at_same_provider, knows_cost, model_secrets, with_model_name
from skilleval.models._names import from_name
from skilleval.models._openai import OpenAI, is_gateway

_SUPPORTS = frozenset(
    {"model", "system_prompt", "max_turns", "allow", "deny", "tools", "tool_rules", "conversation", "sandbox"}
)
_INSTRUCTION_FILES = ("AGENTS.md", "CLAUDE.md")
_ROLE = (
    "You are an agent that works in a folder, the workspace. Use your tools to do what the user asks, with paths "
    "relative to the workspace. When you have finished, reply without calling a tool."
)
_SKILLS_INTRODUCTION = (
    "Skills hold instructions for particular kinds of work. When the request fits the description of one, load it "
    "with the Skill tool before anything else, and follow it. The skills are:"
)


class Agent(Backend):
    """The built-in agent, which works with any model that can call tools.

    Its system prompt lists each skill's name and description, and includes the workspace's `AGENTS.md` and `CLAUDE.md`.
    A skill with `disable-model-invocation` is not listed. An explicit invocation sends the skill's body at once, with
    `$ARGUMENTS`, `$ARGUMENTS[0]`, `$0`, the names in `arguments` and `${CLAUDE_SKILL_DIR}` filled in. Other front
    matter has no effect.

    | Tool | Fields | Limits |
    |---|---|---|
    | `Skill` | `skill`, `args` | Offered when a skill is installed |
    | `Read` | `file_path`, `offset`, `limit` | 16 MB, and no PDFs. Large pictures are scaled down |
    | `Write` | `file_path`, `content` | |
    | `Edit` | `file_path`, `old_string`, `new_string`, `replace_all` | 16 MB |
    | `Glob` | `pattern`, `path` | 200 files. Skips `.git`, `node_modules` and `__pycache__` |
    | `Grep` | `pattern`, `path`, `glob` | As `Glob`. Python's regular expressions, 200 lines, 32 MB and 20 s |
    | `Bash` | `command`, `timeout` | 2 minutes, or 10 if asked. Each call has a new shell and leaves nothing running |
    | `AskUserQuestion` | `questions` | Offered when there are tool rules |

    Calls run one after another. Each result, except a skill's text, is cut visibly at 50,000 characters.

    The config's settings have these effects:

    - `max_turns` limits the model calls for each user message. The default is 50.
    - `max_budget_usd` is checked after each model call, so the last call can exceed it. An API model needs `prices=` or
      a list price, except at OpenRouter. If a model of your own reports no cost, the trial gets a note.
    - `allow` leaves only the tools that it names, with `Read`, `Skill`, `AskUserQuestion` and mock tools. It never
      turns the shell on. `Edit(output/**)` also covers `Write`. `Bash(git *)` allows single commands, with none of ``;
      & | < > ( ) $ ` ``.
    - `deny` takes tools (`Write`, `mcp__jira`), skills (`Skill(tea)`) and paths as in `.gitignore`. `Read(secret/**)`
      also covers `Glob`, `Grep` and `Edit`.

    A trial fails when the agent runs out of turns, budget or context, when the model refuses, or when the final reply
    is cut at the token limit. A first request that is too long is an `error`.

    Args:
        model: A model or its name. With None, the config's `model` is used.
        tools: More tools, as functions or `Tool`s. A tool of the config replaces one with the same name.
        shell: None gives the agent `Bash` only in a sandbox. True always does, with all your rights. False never does.
        temperature: The temperature of each request. By default it is the model's own.
        max_tokens: The most tokens in each reply. By default it is the model's own limit.

    Raises:
        ConfigError: An argument is not valid.
    """

    _runs_in_container = True

    def __init__(
        self,
        model: Model | str | None = None,
        *,
        tools: Iterable[Tool | Callable[..., Any]] = (),
        shell: bool | None = None,
        temperature: float | None = None,
        max_tokens: int | None = None,
    ) -> None:
        if isinstance(model, Backend | type) or not (isinstance(model, str | None) or callable(model)):
            raise ConfigError(f'model: expected a name, or one such as models.OpenAI("gpt-5"), not {model!r:.60}')
        if not isinstance(shell, bool | None):
            raise ConfigError(f"shell: expected True, False or None, not {shell!r}")
        if temperature is not None and not (isinstance(temperature, int | float) and temperature >= 0):
            raise ConfigError(f"temperature: expected a number from 0, not {temperature!r}")
        if max_tokens is not None and not (isinstance(max_tokens, int) and max_tokens >= 1):
            raise ConfigError(f"max_tokens: expected a whole number from 1, not {max_tokens!r}")
        self._tools, self._shell = as_tools(tools), shell
        self._temperature, self._max_tokens = temperature, max_tokens
        self._given = from_name(model) if isinstance(model, str) else model
        self._models: dict[str, Model] = {}
        if self._given is not None:
            self.model = model_name(self._given)
            self._models[self.model] = self._given

    def _arguments(self) -> dict[str, Any]:
        limits = {"temperature": self._temperature, "max_tokens": self._max_tokens}
        return {"env": self.env, "model": self._given, "tools": self._tools, "shell": self._shell, **limits}

    def __repr__(self) -> str:
        return f"{self.name}({self.model!r})"

    @property
    def supports(self) -> frozenset[str]:  # type: ignore[override]
        return _SUPPORTS | {"max_budget_usd"} if self._may_know_cost() else _SUPPORTS

    def problems(self, settings: Settings) -> Iterator[str]:
        rules = Rules(settings)
        yield from rules.problems()
        if self._shell and (rule := rules.rule_a_shell_could_bypass()):
            yield f'a shell could bypass the deny rule "{rule}". Remove the rule, or shell=True.'
        try:
            self._chat(settings)
        except ConfigError as error:
            yield str(error)

    async def __aenter__(self) -> Self:
        if self.model is not None and hasattr(chat := self._chat(Settings()), "__aenter__"):
            await chat.__aenter__()
        return self

    async def __aexit__(self, *exception: object) -> None:
        if self.model is not None and hasattr(chat := self._chat(Settings()), "__aexit__"):
            await chat.__aexit__(*exception)

    async def __call__(self, task: Task, /) -> str:
        raise_problems(self.problems(task.settings))
        chat, rules = self._chat(task.settings), Rules(task.settings)
        task.logs.model = model_name(chat)
        skills = {} if task.read_only else await in_thread(installed_skills, task, self.skills_dir)
        scope = await in_thread(_scope, task)
        own = bind_tools(self._tools, workspace=task.workspace, journal=task._journal, attach=task._attach, scope=scope)
        toolbox = Toolbox(task, rules, skills, [*own, *task.tools], shell=self._has_shell(task, rules))
        base_request = Request(
            (),
            system=await in_thread(_system_prompt, task, toolbox.skills, rules),
            tools=tuple(toolbox.specs.values()),
            temperature=self._temperature,
            max_tokens=self._max_tokens,
        )
        loop = Loop(task, chat, toolbox, base_request, scope)
        async with _entered(chat):
            reply = await loop.answer(_first_message(task, skills))
            while task.next_message and (message := await task.next_message(reply)) is not None:
                reply = await loop.answer(message)
        return reply

    def _chat(self, settings: Settings) -> Model:
        name = self.model or settings.model or self._default_name()
        if name not in self._models:
            self._models[name] = self._named(name)
        return self._models[name]

    def _default_name(self) -> str:
        raise ConfigError('Agent needs a model. Give it one, as in Agent("claude-haiku-4-5"), or set the config\'s.')

    def _named(self, name: str) -> Model:
        """The model of this name. One of the same provider as ours is reached with our server and key."""
        if name.startswith("gemini-") and isinstance(self._given, HttpModel) and is_gateway(self._given):
            return with_model_name(self._given, name)
        try:
            named = from_name(name)
        except ConfigError:
            if isinstance(self._given, HttpModel):
                return with_model_name(self._given, name)
            raise
        return at_same_provider(named, self._given) or named

    def _refusal(self, option: str) -> str:
        fix = " The built-in agent can, once its model has prices=." if option == "max_budget_usd" else ""
        return super()._refusal(option) + fix

    def _secrets(self) -> Iterable[tuple[str, str]]:
        return [secret for model in self._models.values() for secret in model_secrets(model)]

    def _may_know_cost(self) -> bool:
        chat = self._chat(Settings()) if self.model else None
        return knows_cost(chat) if isinstance(chat, HttpModel) else chat is not None

    def _has_shell(self, task: Task, rules: Rules) -> bool:
        if self._shell is not None or task.sandbox is None:
            return bool(self._shell)
        if rule := rules.rule_a_shell_could_bypass():
            task.logs.notes.append(f'The agent had no shell, since one could bypass the deny rule "{rule}".')
        return rule is None


class ResponsesRunner(Agent):
    """eval.yaml's `responses-api` runner. The config's model wins over `default_model`, and that over OPENAI_MODEL."""

    def __init__(
        self, *, base_url: str | None = None, api_key: str | None = None, default_model: str | None = None
    ) -> None:
        super().__init__()
        self._base_url, self._api_key, self._default_model = base_url, api_key, default_model

    def _arguments(self) -> dict[str, Any]:
        return super()._arguments() | {"base_url": self._base_url, "default_model": self._default_model}

    @property
    def name(self) -> str:
        return "responses-api"

    def _default_name(self) -> str:
        if name := self._default_model or os.environ.get("OPENAI_MODEL"):
            return name
        raise ConfigError("there is no model. Set models.skill, runner.settings.default_model or OPENAI_MODEL.")

    def _named(self, name: str) -> Model:
        return OpenAI(name, base_url=self._base_url, api_key=self._api_key, api="responses")


@asynccontextmanager
async def _entered(model: Any) -> AsyncIterator[None]:
    if hasattr(model, "__aenter__"):
        async with model:
            yield
    else:
        yield


def _scope(task: Task) -> str:
    """The journal scope of this task. A trial's steps share a journal, and must not get each other's answers."""
    if task._journal is None:
        return "agent"
    marks = scratch_folder(task, "agent")
    number = len(list(marks.iterdir())) + 1
    (marks / str(number)).touch()
    return f"{AGENT_SCOPE}{number}"


def _system_prompt(task: Task, skills: Mapping[str, InstalledSkill], rules: Rules) -> str:
    parts = [_ROLE]
    if skills:
        listing = (f"- {name}: {' '.join(skill.description.split())}" for name, skill in skills.items())
        parts.append("\n".join([_SKILLS_INTRODUCTION, *listing]))
    readable = (name for name in _INSTRUCTION_FILES if rules.permits_path("Read", task.workspace, PurePath(name)))
    # One is often a copy of the other.
    texts = {} if task.read_only else {read_workspace_text(task.workspace, name): name for name in readable}
    parts += [f"The project's instructions, from {name}:\n\n{text.strip()}" for text, name in texts.items() if text]
    return "\n\n".join(filter(None, [*parts, task.settings.system_prompt]))


def _first_message(task: Task, skills: Mapping[str, InstalledSkill]) -> str:
    if task.arguments is None:
        return task.prompt
    name = task.prompt.partition(" ")[0].removeprefix("/")
    if name not in skills:
        raise SkillEvalError(f'The skill "{name:.100}" was invoked, but is not installed in the workspace.')
    task.emit(SkillLoaded(name))
    return skills[name].instructions(task.arguments)
