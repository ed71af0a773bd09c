"""Chooses the model, or the agent, that each judge gets. This is the only place where a model's name is resolved."""

from __future__ import annotations

import os
from collections.abc import AsyncIterator, Iterator
from contextlib import AbstractAsyncContextManager, AsyncExitStack, asynccontextmanager
from typing import TypeAlias

from attrs import evolve, field, frozen

from skilleval._core.chat import Model, model_name
from skilleval._core.errors import ConfigError, UnavailableError
from skilleval._io.scratch import ScratchDir
from skilleval._runner.plan.hashing import is_library_class
from skilleval._runner.plan.model_calls import ModelCalls, model_calls
from skilleval.backends._as_model import AgentModel, on_model
from skilleval.backends._base import Backend, as_backend, secrets_of
from skilleval.backends._programs.base import Program
from skilleval.backends._programs.claude_code.backend import ClaudeCode
from skilleval.backends._registry import installed_program
from skilleval.judges._base import BaseJudge, FunctionJudge, Requirements, is_scored, requirements_of
from skilleval.judges._evidence.framing import EVIDENCE_VERSION
from skilleval.judges._verifier import Verifier
from skilleval.models import Anthropic
from skilleval.models._http import at_same_provider, model_secrets
from skilleval.models._names import from_name, provider_in

AnyModel: TypeAlias = Model | Backend | str

NO_JUDGE_MODEL = (
    "This needs a model, to grade cases or to play the user, and there is no judge model. Pass one, such as "
    'Runner(judge_model=models.Anthropic("claude-haiku-4-5")) or, with a subscription and no key, '
    "judge_model=backends.ClaudeCode()."
)


@frozen
class BoundJudge:
    """A judge, with the model or agent that it will use."""

    judge: BaseJudge
    needs: Requirements
    model: Model | None
    agent: Backend | None
    calls: ModelCalls = field(factory=ModelCalls)

    @property
    def is_scored(self) -> bool:
        return is_scored(self.judge)

    @property
    def may_return_dict(self) -> bool:
        return isinstance(self.judge, FunctionJudge | Verifier) or not is_library_class(type(self.judge))

    @property
    def evidence_version(self) -> int:
        """The version of the evidence that its model is shown. 0 if the library chooses no evidence for it."""
        has_model = self.model is not None or self.agent is not None
        return EVIDENCE_VERSION if has_model and self.needs.model_use not in ("offered", "asks") else 0


def default_model(given: AnyModel | None, configured: str | None = None) -> AnyModel | None:
    """The model for a judge that names none: the runner's, the config's or EVAL_JUDGE_MODEL, in that order."""
    return given or configured or os.environ.get("EVAL_JUDGE_MODEL") or None


class JudgeModels:
    """The models and agents that one plan's judges use.

    A judge's own model comes first, then `default_model`, and then `backend` if that is an agent program.
    """

    def __init__(self, given: AnyModel | None, configured: str | None, backend: Backend | None) -> None:
        self._given, self._default, self._backend = given, default_model(given, configured), backend
        self._models: dict[object, Model] = {}
        self._agents: dict[object, Backend] = {}
        self._names: set[str] = set()
        self.notices: list[str] = []
        """What the user should be told about a choice that was made for them."""

    def bind(self, judge: BaseJudge) -> BoundJudge:
        needs = requirements_of(judge)
        if needs.model_use == "agent":
            return BoundJudge(judge, needs, None, self._agent_for(judge.name, needs))
        calls = model_calls(judge)
        if calls.is_certain and needs.model_use in ("none", "offered"):
            needs = evolve(needs, model_use="asks")
        elif calls.is_possible and needs.model_use == "none":
            needs = evolve(needs, model_use="offered")
        chosen: AnyModel | None = None
        if needs.model_use == "offered":
            chosen = self._given
        elif needs.model_use == "may":
            chosen = needs.model or self._default
        elif needs.model_use in ("needs", "asks"):
            chosen = needs.model or self._default or self._own_program()
        model = None if chosen is None else self.model(chosen)
        if model is not None:
            self._names.add(model_name(model))
        return BoundJudge(judge, needs, model, None, calls)

    def hook_model(self, name: str | None) -> Model:
        """The model that follows tool rules in prose, answers the agent's questions and plays users."""
        return self.model(name or self._default or self._own_program())

    def model(self, chosen: AnyModel) -> Model:
        """A name, an agent or a model as a model. The same choice gives the same object."""
        key = chosen if isinstance(chosen, str) else id(chosen)
        if key not in self._models:
            found = self._by_name(chosen) if isinstance(chosen, str) else chosen
            if not callable(found) or isinstance(found, type):
                raise ConfigError(f'judge_model: must be a name or a model like models.Anthropic("..."), not {found!r}')
            self._models[key] = AgentModel(found) if isinstance(found, Backend) else found
        return self._models[key]

    @asynccontextmanager
    async def entered(self, scratch: ScratchDir) -> AsyncIterator[None]:
        """Gets every model and agent ready, which is where a missing key shows."""
        async with AsyncExitStack() as stack:
            for model in (*self._models.values(), *self._agents.values()):
                if isinstance(model, AgentModel):
                    model.scratch = scratch
                if isinstance(model, AbstractAsyncContextManager):
                    await stack.enter_async_context(model)
            yield

    def label(self) -> str | None:
        """The names of the models that judges use, as the record gives them."""
        return ", ".join(sorted(self._names)) or None

    def secrets(self) -> Iterator[tuple[str, str]]:
        for model in (*self._models.values(), *self._agents.values()):
            backend = model.backend if isinstance(model, AgentModel) else model
            if isinstance(backend, Backend):
                yield from secrets_of(backend)
            yield from model_secrets(model)

    def _own_program(self) -> Backend:
        if not isinstance(self._backend, Program):
            raise UnavailableError(NO_JUDGE_MODEL)
        self.notices = [f"no judge model was given, so {self._backend.name} grades too."]
        return self._backend

    def _agent_for(self, name: str, needs: Requirements) -> Backend:
        chosen = needs.model or self._default
        model = chosen if isinstance(chosen, str) else None
        key = id(needs.agent), model
        if key not in self._agents:
            programs = (option for option in (self._default, self._backend) if isinstance(option, Program))
            backend = needs.agent or next(programs, None) or installed_program()
            if backend is None:
                raise UnavailableError(f'The judge "{name}" needs an agent program, and none is installed.')
            provider = provider_in(model or "")
            if provider and needs.agent is None and not (provider == "anthropic" and isinstance(backend, ClaudeCode)):
                raise UnavailableError(
                    f'The judge "{name}" is to use {model}, but an agent program would send the evidence to its own '
                    f'provider. Give the judge backend=backends.Agent("{model}"), or another model.'
                )
            self._agents[key] = on_model(as_backend(backend), model)
        return self._agents[key]

    def _by_name(self, name: str) -> Model | Backend:
        model, default = from_name(name), self._default
        if sibling := at_same_provider(model, default):
            return sibling
        if isinstance(model, Anthropic) and not model.api_key:
            for program in (default, self._backend, installed_program()):
                if isinstance(program, ClaudeCode):
                    self.notices = [f"there is no Anthropic key, so Claude Code grades with {name}."]
                    return on_model(program, name.rpartition(":")[2].rpartition("/")[2])
        return model
