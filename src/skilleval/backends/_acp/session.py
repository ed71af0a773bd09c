"""One session with an agent: the greeting, the settings and the prompts."""

from __future__ import annotations

import json
import re
from collections.abc import AsyncIterator, Iterator, Mapping, Sequence
from contextlib import asynccontextmanager
from typing import Any, TypeVar

import anyio
from acp import PROTOCOL_VERSION, RequestError, schema
from acp.meta import AGENT_METHODS
from attrs import evolve, field, frozen
from pydantic import BaseModel

from skilleval._core.errors import AgentFailed, SkillEvalError, UnavailableError, raise_problems, suggest
from skilleval._core.events import NO_USAGE
from skilleval._core.logs import start_of
from skilleval._io.sync import in_thread
from skilleval.backends._acp.connection import Connection, connect
from skilleval.backends._acp.known import KnownAgent
from skilleval.backends._acp.parser import UpdateParser
from skilleval.backends._acp.tokens import TurnEnd, read_counts
from skilleval.backends._programs.session_files import is_invoked, skill_in_prompt, watch_retries
from skilleval.backends._task import Settings, Task
from skilleval.backends._tools.mcp.server import McpServer, serve_tools

_Model = TypeVar("_Model", bound=BaseModel)

_NEEDS_LOGIN = RequestError.auth_required().code
_CATEGORIES = {"model": "model", "effort": "thought_level"}
_GAVE_UP = {
    "max_tokens": "reached its limit on tokens",
    "max_turn_requests": "reached its limit on turns",
    "refusal": "refused to go on",
}
_STATUS = re.compile(r"""(?:\bHTTP|\bstatus(?:[ _]?code)?|\bcode|\bAPI Error)["':= ]+([45]\d\d)\b""", re.I)


class _Empty(BaseModel):
    """An answer whose content does not matter."""


class _NewSession(schema.NewSessionResponse):
    """Agents that are older than `configOptions` list their models in a field of its own."""

    models: Any = None


@frozen
class Choice:
    """A setting for which the agent offers a list of values."""

    current: str
    values: Sequence[str]
    option_id: str | None = None
    """None for the older list of models."""


@frozen
class Offer:
    """What the agent says that it is, and that it can do."""

    name: str | None
    version: str | None
    takes_system_prompt: bool
    choices: Mapping[str, Choice] = field(factory=dict)
    """By the name of the setting."""

    def problems(self, program: str, settings: Settings) -> Iterator[str]:
        """A message for each setting that the agent cannot apply."""
        if settings.system_prompt and not self.takes_system_prompt:
            yield f"{program} takes no system_prompt. Remove it, or give it in the agent's own instructions file."
        for name in _CATEGORIES:
            value, choice = getattr(settings, name), self.choices.get(name)
            if value and choice is None:
                yield f"{program} offers no choice of {name}. Remove it, or set it in the agent's own arguments."
            elif value and choice and value not in (choice.current, *choice.values):
                yield f'{program} does not offer the {name} "{value}". {suggest(value, choice.values)}'


@frozen(kw_only=True)
class Launch:
    """How to start the agent for one task."""

    program: str
    """Its name in messages."""
    argv: Sequence[str]
    env: Mapping[str, str] = field(repr=False)
    agent: KnownAgent
    auth_method: str | None


class Session:
    """The requests that we make of an agent, in order."""

    def __init__(self, launch: Launch, connection: Connection, parser: UpdateParser) -> None:
        self._launch, self._connection, self._parser = launch, connection, parser
        self._program, self._task = launch.program, parser.task
        self._id = ""
        self._auth_methods: list[str] = []

    async def open(self, servers: Sequence[McpServer] = ()) -> Offer:
        """Greets the agent, and starts a session with the task's settings. Nothing is spent.

        A value that the agent does not offer is not applied. The offer's `problems` names it.
        """
        hello = await self._request(
            "initialize", schema.InitializeRequest(protocol_version=PROTOCOL_VERSION), schema.InitializeResponse
        )
        if hello.protocol_version != PROTOCOL_VERSION:
            raise UnavailableError(
                f"{self._program} speaks version {hello.protocol_version} of the protocol, not {PROTOCOL_VERSION}."
            )
        self._auth_methods = [method.id for method in hello.auth_methods or ()]
        await self._authenticate()
        abilities = hello.agent_capabilities and hello.agent_capabilities.session_capabilities
        takes_system_prompt = bool(abilities and abilities.system_prompt)
        opened = await self._request("session_new", self._new_session(servers, takes_system_prompt), _NewSession)
        self._id = opened.session_id
        choices = _older_models(opened.models) | _choices(opened.config_options)
        # The model comes first, because the efforts on offer depend on it.
        for name in _CATEGORIES:
            value, choice = getattr(self._task.settings, name), choices.get(name)
            if choice and value in choice.values and value != choice.current:
                choices = await self._choose(name, value, choices)
        info = hello.agent_info
        return Offer(info.name if info else None, info.version if info else None, takes_system_prompt, choices)

    async def prompt(self, text: str) -> str | None:
        """Runs one turn, and gives the agent's reply."""
        self._parser.start_turn(self._id)
        request = schema.PromptRequest(session_id=self._id, prompt=[_text_block(text)])
        response = await self._request("session_prompt", request, TurnEnd)
        counts = read_counts(response.usage)
        self._parser.count(counts)
        if response.stop_reason in _GAVE_UP:
            raise AgentFailed(f"{self._program} {_GAVE_UP[response.stop_reason]}.")
        if response.stop_reason != "end_turn":
            raise SkillEvalError(f"{self._program} cancelled its turn, though nobody asked it to.")
        if self._task.next_message is None:
            await self._connection.close()
        if not self._parser.has_output and counts is None:
            said = self._task.logs.stderr.ending()
            raise SkillEvalError(
                f"{self._program} ended its turn with no sign that a model had answered. {said}".strip()
            )
        return self._parser.end_turn()

    async def _authenticate(self) -> None:
        method = self._launch.auth_method
        if method is None:
            return
        if method not in self._auth_methods:
            raise UnavailableError(
                f'{self._program} has no auth_method "{method}". {suggest(method, self._auth_methods)}'
            )
        await self._request("authenticate", schema.AuthenticateRequest(method_id=method), _Empty)

    def _new_session(self, servers: Sequence[McpServer], takes_system_prompt: bool) -> schema.NewSessionRequest:
        text = self._task.settings.system_prompt if takes_system_prompt else None
        return schema.NewSessionRequest(
            cwd=str(self._task.workspace.absolute()),
            mcp_servers=[
                schema.McpServerStdio(name=server.name, command=server.argv[0], args=list(server.argv[1:]), env=[])
                for server in servers
            ],
            system_prompt=schema.SystemPrompt(mode="append", content=[_text_block(text)]) if text else None,
        )

    async def _choose(self, name: str, value: str, choices: dict[str, Choice]) -> dict[str, Choice]:
        """Changes one setting, and gives the choices as they are after that."""
        option_id = choices[name].option_id
        if option_id is None:
            await self._request("session/set_model", {"sessionId": self._id, "modelId": value}, _Empty)
            return choices | {name: Choice(value, choices[name].values)}
        request = schema.SetSessionConfigOptionSelectRequest(session_id=self._id, config_id=option_id, value=value)
        answer = await self._request("session_set_config_option", request, schema.SetSessionConfigOptionResponse)
        older = {setting: choice for setting, choice in choices.items() if choice.option_id is None}
        choices = older | _choices(answer.config_options)
        if name not in choices or choices[name].current != value:
            raise UnavailableError(f'{self._program} did not change its {name} to "{value}".')
        return choices

    async def _request(self, method: str, params: BaseModel | Mapping[str, Any], result: type[_Model]) -> _Model:
        try:
            return await self._connection.request(AGENT_METHODS.get(method, method), params, result)
        except RequestError as error:
            raise self._failure(error) from None

    def _failure(self, error: RequestError) -> SkillEvalError:
        """The protocol has a code only for a missing login. Other faults are told from a status or from their words."""
        said = str(error) + (f" {start_of(json.dumps(error.data, ensure_ascii=False), 1000)}" if error.data else "")
        if error.code == _NEEDS_LOGIN and not self._parser.has_output:
            methods = f" Its values for auth_method: {', '.join(self._auth_methods)}." * bool(self._auth_methods)
            return UnavailableError(
                f"{self._program} is not signed in: {said.rstrip('.')}. {self._parser.sign_in}{methods}"
            )
        named = _STATUS.search(said)
        status = error.code if 400 <= error.code < 600 else int(named[1]) if named else None
        return self._parser.failure(said, status or (401 if error.code == _NEEDS_LOGIN else None))


@asynccontextmanager
async def _start(launch: Launch, parser: UpdateParser) -> AsyncIterator[Session]:
    async with connect(launch.program, parser, parser.task, launch.argv, launch.env) as connection:
        yield Session(launch, connection, parser)


async def find_offer(launch: Launch, task: Task) -> Offer:
    """Starts the agent only to learn what it offers."""
    async with _start(launch, UpdateParser(task, launch.program, launch.agent)) as session:
        return await session.open()


async def run_task(launch: Launch, parser: UpdateParser) -> str | None:
    """Starts the agent, gives it the parser's task, and returns its last reply."""
    task, connected = parser.task, set[str]()
    try:
        async with (
            serve_tools(evolve(task, tools=parser.mocks.tools), connected.add) as servers,
            _start(launch, parser) as session,
            anyio.create_task_group() as group,
        ):
            offer = await session.open(servers)
            raise_problems(offer.problems(launch.program, task.settings))
            task.logs.model = offer.choices["model"].current if "model" in offer.choices else None
            group.start_soon(watch_retries, parser)
            # The protocol has no way to invoke a skill that all agents understand.
            reply = await session.prompt(await in_thread(skill_in_prompt, task) if is_invoked(task) else task.prompt)
            while task.next_message and (message := await task.next_message(reply or "")) is not None:
                reply = await session.prompt(message)
            group.cancel_scope.cancel()
    finally:
        # A trial that broke off was paid for too.
        parser.end_turn()
        if parser.usage() != NO_USAGE:
            task.emit(parser.usage())
    missing = [server.name for server in servers if server.name not in connected]
    if missing:
        raise SkillEvalError(f"{launch.program} did not connect to the mock tools of {', '.join(missing)}.")
    return reply


def _text_block(text: str) -> schema.TextContentBlock:
    return schema.TextContentBlock(type="text", text=text)


def _choices(options: Sequence[Any] | None) -> dict[str, Choice]:
    found: dict[str, Choice] = {}
    for option in options or ():
        for name, category in _CATEGORIES.items():
            if isinstance(option, schema.SessionConfigOptionSelect) and (option.category or option.id) == category:
                items = [item for entry in option.options for item in getattr(entry, "options", [entry])]
                found.setdefault(name, Choice(option.current_value, [item.value for item in items], option.id))
    return found


def _older_models(models: Any) -> dict[str, Choice]:
    try:
        values = [str(model["modelId"]) for model in models["availableModels"]]
        return {"model": Choice(str(models["currentModelId"]), values)}
    except (TypeError, KeyError):
        return {}
