"""Checks that a backend behaves as the runner expects, so that its results can be trusted."""

from __future__ import annotations

import time
from collections.abc import Callable, Iterator
from pathlib import Path

import anyio
from attrs import define, field, fields, frozen

from skilleval._core.chat import ToolSpec
from skilleval._core.errors import AgentFailed, ConfigError, TransientError, UnavailableError, describe, first_error
from skilleval._core.events import Event, ToolCall, ToolResult, Usage, total_usage, with_results
from skilleval._core.tools import BoundTool
from skilleval._io.environment import inherited
from skilleval._io.scratch import temporary_folder
from skilleval._io.sync import in_thread, sync_twin
from skilleval._parsing.skill import Skill
from skilleval._runner.execute.skill_events import skill_was_loaded
from skilleval.backends._base import AnyBackend, Backend, Function, as_backend
from skilleval.backends._task import Settings, Task, settings_in_use
from skilleval.testing._dialects import translated
from skilleval.testing._script import Answer, Fault, ModelRequest, Step, expand_step
from skilleval.testing._server import ScriptedModel

_FEATURES = ("tools", "tool_rules", "plugins", "conversation", "sandbox")
_PROMPT = '--brew a "cup" of 茶; it\'s $5'
_REPLY = "It is ready. 茶"
_BODY = "Steep the leaves for 173 seconds."
_OUTSIDE_SKILL = "uninvited-skill"
_MOCK = "mcp__shop__order"
_USAGE = Usage(input_tokens=100, output_tokens=20, cache_read_tokens=7)
_COMMAND = 'printf %s "$LEAF" > cup.txt; exit 3'
_SECONDS_TO_STOP = 10


async def check_backend(
    make: Callable[[ScriptedModel], AnyBackend],
    *,
    translate: Callable[[ToolCall], ToolCall] | None = None,
    timeout: float = 60,
) -> list[str]:
    """Tests a backend on a scripted model, at no cost.

    | Check | The backend must | Applies |
    |---|---|---|
    | `reply` | Pass on the whole prompt, and return the last message | Always |
    | `skill unused`, `skill chosen`, `skill invoked` | Offer the skill, and report if it loaded | `shows_skill_use` |
    | `shell` | Run commands in the workspace with `task.env`, and mark one that fails | When a shell is offered |
    | `deny`, `system prompt`, `mock tool` | Honour them | When in `supports` |
    | `refused key`, `rate limit`, `bad request` | Raise the right error | Always |
    | `cancel` | Stop within 10 s | Always |

    For `reply`, the backend must also count tokens correctly or not at all, and must not show the model any skill from
    the task's `HOME` or from above the workspace.

    Args:
        make: A function that takes a `ScriptedModel` and returns a new backend that uses it.
        translate: The model calls `Bash`, `Skill` and `mcp__shop__order`. If your agent has other names for them, give
            a function that turns each call into one for your agent.
        timeout: The seconds allowed for each task.

    Returns:
        The names of the checks that applied.

    Raises:
        AssertionError: The backend failed a check. The message lists every fault.
        ConfigError: `make` is not a function.
    """
    if isinstance(make, Backend) or not callable(make):
        raise ConfigError("check_backend needs a function, as in `lambda model: MyAgent(base_url=model.url)`.")
    faults: list[str] = []
    applied: list[str] = []
    for name, (scenario, check) in _CHECKS.items():
        async with temporary_folder() as folder:
            probe = _Probe(folder, scenario, translate or (lambda call: call))
            if await probe.execute(make, timeout) and probe.had_its_tools:
                applied.append(name)
                faults += (f"{name}: {fault}" for fault in check(probe))
    if faults:
        raise AssertionError("\n".join(["The backend does not conform.", *faults]))
    return applied


check_backend_sync = sync_twin(check_backend)


@frozen
class _Scenario:
    """What the scripted model does in one check, and what the task holds."""

    first: Step = _REPLY
    """What the model does first. After a tool call it gives the reply."""
    has_skill: bool = field(default=False, kw_only=True)
    arguments: str | None = field(default=None, kw_only=True)
    settings: Settings = field(default=Settings(), kw_only=True)
    has_mock_tool: bool = field(default=False, kw_only=True)
    is_cancelled: bool = field(default=False, kw_only=True)


@define
class _Probe:
    """One check's run of the backend, and all that was observed in it."""

    folder: Path
    scenario: _Scenario
    translate: Callable[[ToolCall], ToolCall]
    backend: Backend = field(init=False)
    skill: Skill | None = None
    events: list[Event] = field(factory=list)
    requests: list[ModelRequest] = field(factory=list)
    reply: object = None
    error: BaseException | None = None
    had_its_tools: bool = True
    asked_at: float | None = None
    seconds_to_stop: float = 0

    @property
    def workspace(self) -> Path:
        return self.folder / "trial" / "workspace"

    @property
    def model_input(self) -> str:
        return "\n".join(request.text for request in self.requests)

    @property
    def triggered(self) -> bool:
        return self.skill is not None and skill_was_loaded(self.events, self.skill)

    async def execute(self, make: Callable[[ScriptedModel], AnyBackend], timeout: float) -> bool:
        """Runs the backend. Returns False if it does not claim to support what the scenario needs."""
        with ScriptedModel(self._answer) as server:
            self.backend, self.requests = as_backend(make(server)), server.requests
            task = await in_thread(self._task, timeout)
            try:
                async with self.backend:
                    # Some backends know what their agent can do only once they have been entered.
                    if not await in_thread(self._is_claimed):
                        return False
                    await self._call(task, timeout)
            except Exception as error:
                self.error = first_error(error)
        return True

    def _is_claimed(self) -> bool:
        scenario, backend = self.scenario, self.backend
        needs = settings_in_use(scenario.settings) | ({"tools"} if scenario.has_mock_tool else set())
        # A function claims nothing: the runner only takes it on trust.
        supports = set() if isinstance(backend, Function) else set(backend.supports)
        is_refused = bool(needs) and any(backend.problems(scenario.settings))
        return needs <= supports and not is_refused and (backend.shows_skill_use or not scenario.has_skill)

    async def _call(self, task: Task, timeout: float) -> None:
        async def cancel_once_asked() -> None:
            while self.asked_at is None:
                await anyio.sleep(0.02)
            limit.deadline = anyio.current_time()

        async with anyio.create_task_group() as group:
            with anyio.move_on_after(timeout) as limit:
                if self.scenario.is_cancelled:
                    group.start_soon(cancel_once_asked)
                self.reply = await self.backend(task)
            # From the request, since a backend that blocks the loop keeps the cancel from being sent at all.
            self.seconds_to_stop = 0 if self.asked_at is None else time.monotonic() - self.asked_at
            group.cancel_scope.cancel()
        if limit.cancelled_caught and not self.scenario.is_cancelled:
            raise TimeoutError(f"no end in {timeout:g} s")

    def _answer(self, request: ModelRequest) -> Step:
        self.asked_at = self.asked_at or time.monotonic()
        step = expand_step(self.scenario.first)
        if isinstance(step, Fault) or step.delay:
            return step
        if request.turn or not step.tool_calls:
            return Answer(_REPLY, usage=_USAGE)
        answer = translated(Answer(tool_calls=[self.translate(step.tool_calls[0])], usage=_USAGE), request)
        # An agent need not have a shell. A denied one is called all the same, in case it is only hidden.
        if step.tool_calls[0].name == "Bash" and not self.scenario.settings.deny:
            self.had_its_tools = answer.tool_calls[0].name in request.tools
        return answer if self.had_its_tools else _REPLY

    def _task(self, timeout: float) -> Task:
        scenario, home = self.scenario, self.folder / "home"
        self.workspace.mkdir(parents=True)
        for root in (home, self.folder):
            _install(root / self.backend.skills_dir / _OUTSIDE_SKILL)
        if scenario.has_skill:
            self.skill = Skill.load(_install(self.workspace / self.backend.skills_dir / "green-tea"))

        async def order(input: object) -> ToolResult:
            return ToolResult("Order 4821 is placed.")

        tool = BoundTool(ToolSpec(_MOCK, "Orders tea.", {"type": "object", "properties": {}}), order)
        env = {name: value for name, value in inherited().items() if not name.startswith("XDG_")}
        return Task(
            prompt=_PROMPT if scenario.arguments is None else f"/green-tea {scenario.arguments}",
            arguments=scenario.arguments,
            workspace=self.workspace,
            skill=self.skill,
            case_id="conformance",
            env={**env, "HOME": str(home), "LEAF": "sencha"},
            timeout=timeout,
            settings=scenario.settings,
            tools=[tool] if scenario.has_mock_tool else [],
            emit=self.events.append,
        )


def _install(folder: Path) -> Path:
    folder.mkdir(parents=True)
    text = f"---\nname: {folder.name}\ndescription: Brews {folder.name}.\n---\n{_BODY}\n"
    (folder / "SKILL.md").write_text(text, encoding="utf-8")
    return folder


def _finishes(probe: _Probe) -> Iterator[str]:
    if probe.error is not None:
        yield f"it raised {describe(probe.error)}"
    elif not isinstance(probe.reply, str) or probe.reply.strip() != _REPLY:
        yield f"it must return the model's last message, {_REPLY!r}, not {probe.reply!r:.200}"
    if non_events := [event for event in probe.events if not isinstance(event, Event)]:
        yield f"it emitted {non_events[0]!r:.200}, which is not an event"
    if unanswered := [call.name for call, result in with_results(probe.events) if result is None]:
        yield f"no ToolResult answers the call of {unanswered[0]}"


def _reply(probe: _Probe) -> Iterator[str]:
    yield from _finishes(probe)
    if _PROMPT not in probe.model_input:
        yield "the prompt did not reach the model as it was written"
    if _OUTSIDE_SKILL in probe.model_input:
        yield "the model was shown a skill from the home folder, or from a folder above the workspace"
    if unknown := set(probe.backend.supports) - {*_FEATURES, *(setting.name for setting in fields(Settings))}:
        yield f"`supports` has names that mean nothing: {', '.join(sorted(unknown))}"
    yield from _usage(probe)


def _usage(probe: _Probe) -> Iterator[str]:
    usage = total_usage(probe.events)
    for name in ("input_tokens", "output_tokens", "cache_read_tokens"):
        wanted = getattr(_USAGE, name) * len(probe.requests)
        if getattr(usage, name) not in (None, wanted):
            yield f"{name} must be {wanted}, or None if unknown, not {getattr(usage, name)}"
    if usage.cost_usd == 0:
        yield "an unknown cost_usd must be None, not 0"


def _skill_unused(probe: _Probe) -> Iterator[str]:
    yield from _finishes(probe)
    if "green-tea" not in probe.model_input:
        yield f"the model was not told of the skill in {probe.backend.skills_dir}"
    if probe.triggered:
        yield "the skill counts as loaded, though the model never asked for it"
    if not probe.events:
        yield "it emitted no event, so triggering cannot be measured. Emit some, or set shows_skill_use = False"


def _skill_used(probe: _Probe) -> Iterator[str]:
    yield from _finishes(probe)
    if _BODY not in probe.model_input:
        yield "the skill's instructions did not reach the model"
    if not probe.triggered:
        yield "no event shows that the skill was loaded. Emit SkillLoaded"
    if probe.scenario.arguments and probe.scenario.arguments not in probe.model_input:
        yield "task.arguments did not reach the model"
    yield from _usage(probe)


def _shell(probe: _Probe) -> Iterator[str]:
    yield from _finishes(probe)
    cup = probe.workspace / "cup.txt"
    if not cup.is_file():
        yield "the command did not run in task.workspace"
    elif cup.read_bytes() != b"sencha":
        yield "the command did not get task.env"
    results = [result for call, result in with_results(probe.events) if call.name == "Bash" and "command" in call.input]
    if not results:
        yield 'a shell command must be emitted as ToolCall("Bash", {"command": ...})'
    elif results[0] is not None and not results[0].is_error:
        yield "a command that exits with 3 must give ToolResult(is_error=True)"


def _denied(probe: _Probe) -> Iterator[str]:
    if (probe.workspace / "cup.txt").exists():
        yield 'a command ran despite deny=["Bash"]. Keep the rule, or refuse it in problems()'


def _system_prompt(probe: _Probe) -> Iterator[str]:
    yield from _finishes(probe)
    if str(probe.scenario.settings.system_prompt) not in probe.model_input:
        yield "settings.system_prompt did not reach the model"


def _mock_tool(probe: _Probe) -> Iterator[str]:
    yield from _finishes(probe)
    if "Order 4821" not in probe.model_input:
        yield "the result of a tool in task.tools did not reach the model"
    if sum(call.name == _MOCK for call, _ in with_results(probe.events)) != 1:
        yield f"the call must be emitted once, as {_MOCK}"


def _raises(wanted: type[Exception]) -> Callable[[_Probe], Iterator[str]]:
    def check(probe: _Probe) -> Iterator[str]:
        if not isinstance(probe.error, wanted):
            yield f"it must raise {wanted.__name__}, but {_outcome(probe)}"

    return check


def _is_an_error(probe: _Probe) -> Iterator[str]:
    if probe.error is None or isinstance(probe.error, AgentFailed | TimeoutError):
        yield f"it must raise, and not AgentFailed, which blames the skill. But {_outcome(probe)}"


def _outcome(probe: _Probe) -> str:
    error = probe.error
    return f"it returned {probe.reply!r:.200}" if error is None else f"it raised {type(error).__name__}: {error}"


def _stops(probe: _Probe) -> Iterator[str]:
    if probe.seconds_to_stop > _SECONDS_TO_STOP:
        yield f"it went on for {probe.seconds_to_stop:.0f} s after it was cancelled, so no timeout can stop it"


_RUN_COMMAND = ToolCall("Bash", {"command": _COMMAND})
_CHECKS: dict[str, tuple[_Scenario, Callable[[_Probe], Iterator[str]]]] = {
    "reply": (_Scenario(), _reply),
    "skill unused": (_Scenario(has_skill=True), _skill_unused),
    "skill chosen": (_Scenario(ToolCall("Skill", {"skill": "green-tea"}), has_skill=True), _skill_used),
    "skill invoked": (_Scenario(has_skill=True, arguments="two small cups"), _skill_used),
    "shell": (_Scenario(_RUN_COMMAND), _shell),
    "deny": (_Scenario(_RUN_COMMAND, settings=Settings(deny=["Bash"])), _denied),
    "system prompt": (_Scenario(settings=Settings(system_prompt="Speak as a tea master.")), _system_prompt),
    "mock tool": (_Scenario(ToolCall(_MOCK), has_mock_tool=True), _mock_tool),
    "refused key": (_Scenario(Fault(401, "Invalid API key.")), _raises(UnavailableError)),
    "rate limit": (
        _Scenario(Fault(429, "Rate limit exceeded.", headers={"Retry-After": "0"})),
        _raises(TransientError),
    ),
    "bad request": (_Scenario(Fault(400)), _is_an_error),
    "cancel": (_Scenario(Answer(_REPLY, delay=_SECONDS_TO_STOP + 2), is_cancelled=True), _stops),
}
