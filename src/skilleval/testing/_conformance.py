"""Checks that a backend keeps the promises on which results rest."""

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
from skilleval._runner.trigger import skill_was_loaded
from skilleval.backends._base import AnyBackend, Backend, Function, as_backend
from skilleval.backends._task import Settings, Task, settings_in_use
from skilleval.testing._dialects import translated
from skilleval.testing._script import Answer, Fault, ModelRequest, Step, spelled_out
from skilleval.testing._server import ScriptedModel

_FEATURES = ("tools", "tool_rules", "plugins", "conversation", "sandbox")
_PROMPT = '--brew a "cup" of 茶; it\'s $5'
_REPLY = "It is ready. 茶"
_BODY = "Steep the leaves for 173 seconds."
_STRANGER = "uninvited-skill"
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
    """Tries a backend on a scripted model, and raises an AssertionError that lists every fault found.

    `make` points a new backend at the server that it is given. The model calls Claude Code's tools, such as
    Bash and Skill; `translate` turns each call into one for your agent. `timeout` is for each task, in seconds.
    It gives the names of the checks that applied.
    """
    if isinstance(make, Backend) or not callable(make):
        raise ConfigError("check_backend needs a function, as in `lambda model: MyAgent(base_url=model.url)`.")
    faults: list[str] = []
    applied: list[str] = []
    for name, (scene, check) in _CHECKS.items():
        async with temporary_folder() as folder:
            trial = _Trial(folder, scene, translate or (lambda call: call))
            if await trial.play(make, timeout) and trial.had_its_tools:
                applied.append(name)
                faults += (f"{name}: {fault}" for fault in check(trial))
    if faults:
        raise AssertionError("\n".join(["The backend does not conform.", *faults]))
    return applied


check_backend_sync = sync_twin(check_backend)


@frozen
class _Scene:
    first: Step = _REPLY
    """What the model does first. After a tool call it gives the reply."""
    has_skill: bool = field(default=False, kw_only=True)
    arguments: str | None = field(default=None, kw_only=True)
    settings: Settings = field(default=Settings(), kw_only=True)
    lends_tool: bool = field(default=False, kw_only=True)
    is_cancelled: bool = field(default=False, kw_only=True)


@define
class _Trial:
    folder: Path
    scene: _Scene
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
    def heard(self) -> str:
        return "\n".join(each.text for each in self.requests)

    @property
    def triggered(self) -> bool:
        return self.skill is not None and skill_was_loaded(self.events, self.skill)

    async def play(self, make: Callable[[ScriptedModel], AnyBackend], timeout: float) -> bool:
        """False when the backend does not claim what the scene is about."""
        with ScriptedModel(self._answer) as server:
            self.backend, self.requests = as_backend(make(server)), server.requests
            if not self._is_claimed():
                return False
            task = await in_thread(self._task, timeout)
            try:
                async with self.backend:
                    await self._call(task, timeout)
            except Exception as error:
                self.error = first_error(error)
        return True

    def _is_claimed(self) -> bool:
        scene, backend = self.scene, self.backend
        needs = settings_in_use(scene.settings) | ({"tools"} if scene.lends_tool else set())
        # A function claims nothing: the runner only takes it on trust.
        supports = set() if isinstance(backend, Function) else set(backend.supports)
        is_refused = bool(needs) and any(backend.problems(scene.settings))
        return needs <= supports and not is_refused and (backend.shows_skill_use or not scene.has_skill)

    async def _call(self, task: Task, timeout: float) -> None:
        async def cancel_once_asked() -> None:
            while self.asked_at is None:
                await anyio.sleep(0.02)
            limit.deadline = anyio.current_time()

        async with anyio.create_task_group() as group:
            with anyio.move_on_after(timeout) as limit:
                if self.scene.is_cancelled:
                    group.start_soon(cancel_once_asked)
                self.reply = await self.backend(task)
            # From the request, since a backend that blocks the loop keeps the cancel from being sent at all.
            self.seconds_to_stop = 0 if self.asked_at is None else time.monotonic() - self.asked_at
            group.cancel_scope.cancel()
        if limit.cancelled_caught and not self.scene.is_cancelled:
            raise TimeoutError(f"no end in {timeout:g} s")

    def _answer(self, request: ModelRequest) -> Step:
        self.asked_at = self.asked_at or time.monotonic()
        step = spelled_out(self.scene.first)
        if isinstance(step, Fault) or step.delay:
            return step
        if request.turn or not step.tool_calls:
            return Answer(_REPLY, usage=_USAGE)
        answer = translated(Answer(tool_calls=[self.translate(step.tool_calls[0])], usage=_USAGE), request)
        # An agent need not have a shell. A denied one is called all the same, in case it is only hidden.
        if step.tool_calls[0].name == "Bash" and not self.scene.settings.deny:
            self.had_its_tools = answer.tool_calls[0].name in request.tools
        return answer if self.had_its_tools else _REPLY

    def _task(self, timeout: float) -> Task:
        scene, home = self.scene, self.folder / "home"
        self.workspace.mkdir(parents=True)
        for root in (home, self.folder):
            _install(root / self.backend.skills_dir / _STRANGER)
        if scene.has_skill:
            self.skill = Skill.load(_install(self.workspace / self.backend.skills_dir / "green-tea"))

        async def order(input: object) -> ToolResult:
            return ToolResult("Order 4821 is placed.")

        tool = BoundTool(ToolSpec(_MOCK, "Orders tea.", {"type": "object", "properties": {}}), order)
        env = {name: value for name, value in inherited().items() if not name.startswith("XDG_")}
        return Task(
            prompt=_PROMPT if scene.arguments is None else f"/green-tea {scene.arguments}",
            arguments=scene.arguments,
            workspace=self.workspace,
            skill=self.skill,
            case_id="conformance",
            env={**env, "HOME": str(home), "LEAF": "sencha"},
            timeout=timeout,
            settings=scene.settings,
            tools=[tool] if scene.lends_tool else [],
            emit=self.events.append,
        )


def _install(folder: Path) -> Path:
    folder.mkdir(parents=True)
    text = f"---\nname: {folder.name}\ndescription: Brews {folder.name}.\n---\n{_BODY}\n"
    (folder / "SKILL.md").write_text(text, encoding="utf-8")
    return folder


def _finishes(trial: _Trial) -> Iterator[str]:
    if trial.error is not None:
        yield f"it raised {describe(trial.error)}"
    elif not isinstance(trial.reply, str) or trial.reply.strip() != _REPLY:
        yield f"it must return the model's last message, {_REPLY!r}, not {trial.reply!r:.200}"
    if strays := [each for each in trial.events if not isinstance(each, Event)]:
        yield f"it emitted {strays[0]!r:.200}, which is not an event"
    if unanswered := [call.name for call, result in with_results(trial.events) if result is None]:
        yield f"no ToolResult answers the call of {unanswered[0]}"


def _reply(trial: _Trial) -> Iterator[str]:
    yield from _finishes(trial)
    if _PROMPT not in trial.heard:
        yield "the prompt did not reach the model as it was written"
    if _STRANGER in trial.heard:
        yield "the model was shown a skill from the home folder, or from a folder above the workspace"
    if unknown := set(trial.backend.supports) - {*_FEATURES, *(each.name for each in fields(Settings))}:
        yield f"`supports` has names that mean nothing: {', '.join(sorted(unknown))}"
    yield from _usage(trial)


def _usage(trial: _Trial) -> Iterator[str]:
    usage = total_usage(trial.events)
    for name in ("input_tokens", "output_tokens", "cache_read_tokens"):
        wanted = getattr(_USAGE, name) * len(trial.requests)
        if getattr(usage, name) not in (None, wanted):
            yield f"{name} must be {wanted}, or None if unknown, not {getattr(usage, name)}"
    if usage.cost_usd == 0:
        yield "an unknown cost_usd must be None, not 0"


def _skill_unused(trial: _Trial) -> Iterator[str]:
    yield from _finishes(trial)
    if "green-tea" not in trial.heard:
        yield f"the model was not told of the skill in {trial.backend.skills_dir}"
    if trial.triggered:
        yield "the skill counts as loaded, though the model never asked for it"
    if not trial.events:
        yield "it emitted no event, so triggering cannot be measured. Emit some, or set shows_skill_use = False"


def _skill_used(trial: _Trial) -> Iterator[str]:
    yield from _finishes(trial)
    if _BODY not in trial.heard:
        yield "the skill's instructions did not reach the model"
    if not trial.triggered:
        yield "no event shows that the skill was loaded. Emit SkillLoaded"
    if trial.scene.arguments and trial.scene.arguments not in trial.heard:
        yield "task.arguments did not reach the model"
    yield from _usage(trial)


def _shell(trial: _Trial) -> Iterator[str]:
    yield from _finishes(trial)
    cup = trial.workspace / "cup.txt"
    if not cup.is_file():
        yield "the command did not run in task.workspace"
    elif cup.read_bytes() != b"sencha":
        yield "the command did not get task.env"
    results = [each for call, each in with_results(trial.events) if call.name == "Bash" and "command" in call.input]
    if not results:
        yield 'a shell command must be emitted as ToolCall("Bash", {"command": ...})'
    elif results[0] is not None and not results[0].is_error:
        yield "a command that exits with 3 must give ToolResult(is_error=True)"


def _denied(trial: _Trial) -> Iterator[str]:
    if (trial.workspace / "cup.txt").exists():
        yield 'a command ran despite deny=["Bash"]. Keep the rule, or refuse it in problems()'


def _system_prompt(trial: _Trial) -> Iterator[str]:
    yield from _finishes(trial)
    if str(trial.scene.settings.system_prompt) not in trial.heard:
        yield "settings.system_prompt did not reach the model"


def _mock_tool(trial: _Trial) -> Iterator[str]:
    yield from _finishes(trial)
    if "Order 4821" not in trial.heard:
        yield "the result of a tool in task.tools did not reach the model"
    if sum(call.name == _MOCK for call, _ in with_results(trial.events)) != 1:
        yield f"the call must be emitted once, as {_MOCK}"


def _raises(wanted: type[Exception]) -> Callable[[_Trial], Iterator[str]]:
    def check(trial: _Trial) -> Iterator[str]:
        if not isinstance(trial.error, wanted):
            yield f"it must raise {wanted.__name__}, but {_outcome(trial)}"

    return check


def _is_an_error(trial: _Trial) -> Iterator[str]:
    if trial.error is None or isinstance(trial.error, AgentFailed | TimeoutError):
        yield f"it must raise, and not AgentFailed, which blames the skill. But {_outcome(trial)}"


def _outcome(trial: _Trial) -> str:
    error = trial.error
    return f"it returned {trial.reply!r:.200}" if error is None else f"it raised {type(error).__name__}: {error}"


def _stops(trial: _Trial) -> Iterator[str]:
    if trial.seconds_to_stop > _SECONDS_TO_STOP:
        yield f"it went on for {trial.seconds_to_stop:.0f} s after it was cancelled, so no timeout can stop it"


_RUN_COMMAND = ToolCall("Bash", {"command": _COMMAND})
_CHECKS: dict[str, tuple[_Scene, Callable[[_Trial], Iterator[str]]]] = {
    "reply": (_Scene(), _reply),
    "skill unused": (_Scene(has_skill=True), _skill_unused),
    "skill chosen": (_Scene(ToolCall("Skill", {"skill": "green-tea"}), has_skill=True), _skill_used),
    "skill invoked": (_Scene(has_skill=True, arguments="two small cups"), _skill_used),
    "shell": (_Scene(_RUN_COMMAND), _shell),
    "deny": (_Scene(_RUN_COMMAND, settings=Settings(deny=["Bash"])), _denied),
    "system prompt": (_Scene(settings=Settings(system_prompt="Speak as a tea master.")), _system_prompt),
    "mock tool": (_Scene(ToolCall(_MOCK), lends_tool=True), _mock_tool),
    "refused key": (_Scene(Fault(401)), _raises(UnavailableError)),
    "rate limit": (_Scene(Fault(429, headers={"Retry-After": "0"})), _raises(TransientError)),
    "bad request": (_Scene(Fault(400)), _is_an_error),
    "cancel": (_Scene(Answer(_REPLY, delay=_SECONDS_TO_STOP + 2), is_cancelled=True), _stops),
}
