"""The conformance check passes a sound backend, and names the fault of each unsound one."""

from pathlib import Path

import httpx
import pytest
from attrs import evolve

from skilleval import ConfigError, SkillEvalError, backends, models
from skilleval.backends._task import Settings
from skilleval.events import SkillLoaded, ToolCall, ToolResult, Usage
from skilleval.testing import _conformance, check_backend, check_backend_sync

pytestmark = pytest.mark.slow


def sound(model):
    return backends.Agent(models.Anthropic("claude-haiku-4-5", base_url=model.url, api_key="dummy"), shell=True)


class Altered(backends.Backend):
    def __init__(self, model, *, task=lambda task: task, event=lambda event: event, reply=str, error=None, extra=()):
        self.inner, self.task, self.event, self.reply, self.error = sound(model), task, event, reply, error
        self.supports = {*self.inner.supports, *extra}

    async def __call__(self, task):
        def emit(event):
            if (altered := self.event(event)) is not None:
                task.emit(altered)

        try:
            return self.reply(await self.inner(self.task(evolve(task, emit=emit))))
        except SkillEvalError as error:
            if self.error is None:
                raise
            return self.error(error)


def changing(kind, **changes):
    return lambda event: evolve(event, **changes) if isinstance(event, kind) else event


def hiding_skills(event):
    return None if isinstance(event, SkillLoaded) or getattr(event, "name", "") == "Skill" else event


def always_loading(task):
    task.emit(SkillLoaded("green-tea"))
    return task


def showing_home(task):
    return evolve(task, prompt=f"{task.prompt} {list(Path(task.env['HOME']).rglob('SKILL.md'))}")


def blaming_the_skill(error):
    raise backends.AgentFailed(str(error))


@pytest.mark.anyio
async def test_a_sound_backend_passes_every_check():
    assert await check_backend(sound) == list(_conformance._CHECKS)


@pytest.fixture
def only(monkeypatch):
    return lambda name: monkeypatch.setattr(_conformance, "_CHECKS", {name: _conformance._CHECKS[name]})


@pytest.mark.parametrize(
    ("check", "fault", "message"),
    [
        ("reply", {"reply": lambda text: None}, "must return the model's last message"),
        ("reply", {"task": lambda task: evolve(task, prompt=task.prompt.replace('"', ""))}, "as it was written"),
        ("reply", {"task": showing_home}, "from the home folder"),
        ("reply", {"event": changing(Usage, input_tokens=107)}, "input_tokens must be 100"),
        ("reply", {"event": changing(Usage, cost_usd=0)}, "must be None, not 0"),
        ("reply", {"event": lambda event: "text"}, "not an event"),
        ("reply", {"extra": ["denny"]}, "mean nothing: denny"),
        ("skill unused", {"task": always_loading}, "never asked for it"),
        ("skill unused", {"event": lambda event: None}, "emitted no event"),
        ("skill chosen", {"event": hiding_skills}, "Emit SkillLoaded"),
        ("skill invoked", {"task": lambda task: evolve(task, arguments=None)}, "did not reach the model"),
        ("shell", {"event": changing(ToolResult, is_error=False)}, "is_error=True"),
        ("shell", {"event": changing(ToolResult, id="other")}, "no ToolResult answers"),
        ("shell", {"event": changing(ToolCall, name="sh")}, "must be emitted as"),
        ("shell", {"task": lambda task: evolve(task, env={**task.env, "LEAF": ""})}, "did not get task.env"),
        ("shell", {"task": lambda task: evolve(task, workspace=task.workspace.parent)}, "in task.workspace"),
        ("deny", {"task": lambda task: evolve(task, settings=Settings())}, "ran despite"),
        ("system prompt", {"task": lambda task: evolve(task, settings=Settings())}, "did not reach"),
        ("mock tool", {"event": changing(ToolCall, name="shop_order")}, "as mcp__shop__order"),
        ("refused key", {"error": str}, "must raise UnavailableError, but it returned"),
        ("rate limit", {"error": blaming_the_skill}, "must raise TransientError"),
        ("bad request", {"error": blaming_the_skill}, "blames the skill"),
    ],
)
def test_each_fault_is_named(only, check, fault, message):
    only(check)

    with pytest.raises(AssertionError, match=f"{check}: .*{message}"):
        check_backend_sync(lambda model: Altered(model, **fault))


def test_a_backend_that_blocks_the_loop_cannot_be_cancelled(only, monkeypatch):
    class Blocking(backends.Backend):
        def __init__(self, model):
            self.url = model.url

        async def __call__(self, task):
            question = {"messages": [{"role": "user", "content": task.prompt}]}
            with pytest.raises(httpx.ReadTimeout):
                httpx.post(f"{self.url}/v1/messages", json=question, trust_env=False, timeout=httpx.Timeout(9, read=1))

    only("cancel")
    monkeypatch.setattr(_conformance, "_SECONDS_TO_STOP", 0.2)

    with pytest.raises(AssertionError, match="cancel: "):
        check_backend_sync(Blocking)


def test_checks_for_what_an_agent_lacks_do_not_apply(only):
    only("shell")

    assert check_backend_sync(sound, translate=lambda call: evolve(call, name="terminal")) == []


def test_a_backend_in_place_of_its_maker_is_refused():
    with pytest.raises(ConfigError, match="lambda model"):
        check_backend_sync(backends.Codex())
