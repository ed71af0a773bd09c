"""The example backends for pydantic-ai and the Claude Agent SDK, on a scripted model."""

from pathlib import Path

import pytest

from skilleval import judges
from skilleval.events import ToolCall
from skilleval.testing import ScriptedModel, check_backend_sync
from tests.support import cases, make_skill, trial

pytestmark = pytest.mark.integrations


@pytest.fixture(autouse=True)
def examples(monkeypatch, home):
    monkeypatch.syspath_prepend(Path(__file__).parents[2] / "examples")


def pydantic_ai(server):
    from anthropic import AsyncAnthropic
    from pydantic_ai.models.anthropic import AnthropicModel
    from pydantic_ai.providers.anthropic import AnthropicProvider
    from pydantic_ai_backend import PydanticAI

    client = AsyncAnthropic(base_url=server.url, api_key="dummy-key", max_retries=0)
    return PydanticAI(AnthropicModel("claude-haiku-4-5", provider=AnthropicProvider(anthropic_client=client)))


def claude_sdk(server):
    from claude_sdk_backend import ClaudeSDK

    env = {"ANTHROPIC_BASE_URL": server.url, "ANTHROPIC_API_KEY": "dummy-key", "CLAUDE_CODE_MAX_RETRIES": "0"}
    quiet = ("CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC", "DISABLE_TELEMETRY", "DISABLE_ERROR_REPORTING")
    return ClaudeSDK(env=env | dict.fromkeys(quiet, "1"))


@pytest.mark.parametrize(("make", "checks"), [(pydantic_ai, 9), (claude_sdk, 10)])
def test_a_recipe_conforms_and_runs_a_suite(make, checks):
    assert len(check_backend_sync(make)) == checks

    with ScriptedModel([ToolCall("Skill", {"skill": "tea"}), "Done."]) as model:
        suite = cases("cup", should_trigger=True)
        done = trial(make(model), [judges.Contains("Done")], skill=make_skill(), dataset=suite)

    assert (done.status, done.triggered, done.usage.output_tokens) == ("passed", True, 10), done.error
