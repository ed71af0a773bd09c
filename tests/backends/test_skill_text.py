"""The built-in agent treats a skill's arguments and switches as Claude Code does."""

import pytest

from skilleval.backends._programs.claude_code.login import find_login, has_credential
from skilleval.backends._skill_text import body_with_arguments
from skilleval.testing import ScriptedModel
from tests.support import always, trial, write

BODY = r"$ARGUMENTS[0]|$1|$2|$ARGUMENTS[7]|$9|$1x|$1.50|$01|\$1|\$ARGUMENTS|$ARGUMENTSX|$kind|$last|$kinds"
ARGUMENTS = 'green "two cups" $1'
FILLED = f"green|two cups|$1|$ARGUMENTS[7]|$9|$1x|$1.50|$01|$1|$ARGUMENTS|{ARGUMENTS}X|green||$kinds"
AGENTS = ["built_in", pytest.param("claude", marks=pytest.mark.agents)]


def sent_by(make, front_matter, **config):
    skill = f"---\nname: tea\ndescription: Brews tea.\n{front_matter}\n---\n{BODY}\n"
    folder = write("skills/tea/SKILL.md", skill).parent
    with ScriptedModel("Done.") as model:
        done = trial(make(model), [always], skill=folder, **config)
    assert done.status == "passed", done.error
    return model.requests[-1].text


@pytest.mark.parametrize("agent", AGENTS)
def test_arguments_are_filled_in_by_position_and_name(request, agent):
    front_matter = "arguments: [kind, size, third, last]\ndisable-model-invocation: true"

    assert FILLED in sent_by(request.getfixturevalue(agent), front_matter, arguments=ARGUMENTS)


@pytest.mark.parametrize("agent", AGENTS)
@pytest.mark.parametrize(
    ("front_matter", "is_offered"),
    [("disable-model-invocation: 1", False), ("disable-model-invocation: maybe", True), ("user-invocable: 0", True)],
)
def test_front_matter_decides_whether_the_model_is_offered_a_skill(request, agent, front_matter, is_offered):
    assert ("Brews tea." in sent_by(request.getfixturevalue(agent), front_matter)) == is_offered


def test_arguments_that_found_no_place_are_added_at_the_end():
    assert body_with_arguments("Pay $5.", "it's hot") == "Pay $5.\n\nARGUMENTS: it's hot"
    assert body_with_arguments("Brew $0.", "it's hot") == "Brew it's."


def test_claude_code_gets_its_google_cloud_login_and_certificate_store(home, monkeypatch):
    wanted = {"CLAUDE_CODE_USE_ANTHROPIC_GOOGLE_CLOUD": "1", "GOOGLE_CLOUD_PROJECT": "p", "CLAUDE_CODE_CERT_STORE": "s"}
    for name, value in wanted.items():
        monkeypatch.setenv(name, value)

    assert wanted.items() <= find_login({}).env.items() and has_credential(wanted)
