"""Which model, or agent, each judge gets."""

from __future__ import annotations

import os
from collections.abc import AsyncIterator, Iterator
from contextlib import AbstractAsyncContextManager, AsyncExitStack, asynccontextmanager
from typing import TypeAlias

from skilleval._core.chat import Model, model_name
from skilleval._core.errors import ConfigError, UnavailableError
from skilleval._io.scratch import ScratchDir
from skilleval._suite.config import Config
from skilleval.backends._as_model import AgentModel, on_model
from skilleval.backends._base import AnyBackend, Backend, as_backend
from skilleval.backends._programs.base import Program
from skilleval.backends._programs.claude_code.backend import ClaudeCode
from skilleval.backends._registry import installed_program
from skilleval.judges._base import BaseJudge
from skilleval.models import Anthropic, OpenAI
from skilleval.models._names import from_name

AnyModel: TypeAlias = Model | Backend | str

NO_JUDGE_MODEL = (
    "This needs a model, to grade cases or to play the user, and there is no judge model. Pass one, such as "
    'Runner(judge_model=models.Anthropic("claude-haiku-4-5")) or, with a subscription and no key, '
    "judge_model=backends.ClaudeCode()."
)


class Panel:
    """A judge's own model wins, then the runner's, the config's, EVAL_JUDGE_MODEL and the run's agent program."""

    def __init__(self, given: AnyModel | None, configured: str | None, backend: Backend | None) -> None:
        self._given = given
        self._default = given or configured or os.environ.get("EVAL_JUDGE_MODEL") or None
        self._backend = backend
        self._models: dict[object, Model] = {}
        self._agents: dict[object, Backend] = {}
        self._names: set[str] = set()
        self.notices: list[str] = []

    def model_for(self, judge: BaseJudge) -> Model | None:
        use = judge._model_use()
        if use == "offered" and self._given is not None:
            return self._for_judging(self._given)
        if use not in ("needs", "may"):
            return None
        return self._for_judging(getattr(judge, "model", None) or self._default or self._stand_in(use == "needs"))

    def hook_model(self, config: Config, *, is_needed: bool) -> Model | None:
        """The model that follows tool rules in prose, answers the agent's questions and plays users."""
        if not is_needed and not (config.hook_model and config.tool_rules):
            return None
        chosen = config.hook_model or self._default or self._stand_in(True)
        return None if chosen is None else self.model(chosen)

    def _stand_in(self, is_needed: bool) -> Backend | None:
        if not is_needed:
            return None
        if not isinstance(self._backend, Program):
            raise UnavailableError(NO_JUDGE_MODEL)
        self.notices = [f"no judge model was given, so {self._backend.name} grades too."]
        return self._backend

    def _for_judging(self, chosen: AnyModel | None) -> Model | None:
        if chosen is None:
            return None
        self._names.add(model_name(model := self.model(chosen)))
        return model

    def model(self, chosen: AnyModel) -> Model:
        key = chosen if isinstance(chosen, str) else id(chosen)
        if key not in self._models:
            found = self._by_name(chosen) if isinstance(chosen, str) else chosen
            if not callable(found) or isinstance(found, type):
                raise ConfigError(f'judge_model: {found!r} is not one. Give models.Anthropic("..."), or a name.')
            self._models[key] = AgentModel(found) if isinstance(found, Backend) else found
        return self._models[key]

    def agent_for(self, judge: BaseJudge) -> Backend | None:
        if judge._model_use() != "agent":
            return None
        given: AnyBackend | None = getattr(judge, "backend", None)
        named = getattr(judge, "model", None) or self._default
        key = id(given), named if isinstance(named, str) else None
        if key not in self._agents:
            programs = (each for each in (self._default, self._backend) if isinstance(each, Program))
            backend = given or next(programs, None) or installed_program()
            if backend is None:
                raise UnavailableError(f'The judge "{judge.name}" needs an agent program, and none is installed.')
            self._agents[key] = on_model(as_backend(backend), key[1])
        return self._agents[key]

    @asynccontextmanager
    async def seated(self, site: ScratchDir) -> AsyncIterator[None]:
        """Gets every model and agent ready, which is where a missing key shows."""
        async with AsyncExitStack() as stack:
            for member in (*self._models.values(), *self._agents.values()):
                if isinstance(member, AgentModel):
                    member.scratch = site
                if isinstance(member, AbstractAsyncContextManager):
                    await stack.enter_async_context(member)
            yield

    def names(self) -> list[str]:
        return sorted(self._names)

    def secrets(self) -> Iterator[tuple[str, str]]:
        for member in (*self._models.values(), *self._agents.values()):
            backend = member.backend if isinstance(member, AgentModel) else member
            yield from backend._secrets() if isinstance(backend, Backend) else ()
            if isinstance(key := getattr(member, "api_key", None), str):
                yield "API_KEY", key

    def _by_name(self, name: str) -> Model | Backend:
        model = from_name(name)
        like = self._default
        if isinstance(like, Anthropic | OpenAI) and type(model) is type(like):
            # Another model of the same provider is reached the same way.
            assert isinstance(model, Anthropic | OpenAI)
            return type(like)(model.model, base_url=like.base_url, api_key=like.api_key)
        if isinstance(model, Anthropic) and not model.api_key:
            programs = (like, self._backend, installed_program())
            if program := next((each for each in programs if isinstance(each, ClaudeCode)), None):
                self.notices = [f"there is no Anthropic key, so Claude Code grades with {name}."]
                return on_model(program, name.rpartition(":")[2].rpartition("/")[2])
        return model
