"""The real agent programs can read the scripted model's reasoning, and it refuses nothing that they send."""

import pytest

from skilleval.testing import Answer, ScriptedModel
from tests.backends.test_every_agent import bash, run

pytestmark = pytest.mark.agents


@pytest.mark.parametrize("agent", ["claude", "codex", "opencode", "gemini"])
def test_a_real_agent_gives_reasoning_back(agent, request):
    script = [Answer(tool_calls=[bash("echo tea")], reasoning="Plan."), Answer("Done.", reasoning="Finished.")]
    with ScriptedModel(script, strict=True) as model:
        (trial,) = run(request.getfixturevalue(agent)(model)).trials

    assert trial.status == "passed", trial.error
