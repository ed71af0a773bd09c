"""A catalogue of skills, on each real agent program and on the built-in agent."""

import pytest

import skilleval as se
from skilleval.events import SkillLoaded, ToolCall
from skilleval.judges import SkillUsed
from skilleval.testing import ScriptedModel
from tests.support import make_skill, statuses, write

pytestmark = pytest.mark.agents


@pytest.mark.parametrize("program", ["claude", "codex", "opencode", "gemini", "built_in"])
def test_one_run_shows_which_skill_of_a_folder_fired(request, program):
    for name in ("tea", "coffee", "cocoa"):
        make_skill(f"skills/{name}")
    calls = {}
    suite = [
        se.Case("tea", "Brew some sencha.", judges=[SkillUsed("tea"), SkillUsed("coffee", absent=True)]),
        se.Case("read", "Brew a mocha.", judges=[SkillUsed("coffee")]),
        se.Case("shell", "Brew a latte.", judges=[SkillUsed("coffee")]),
        se.Case("sum", "Add two and two.", judges=[SkillUsed("tea", absent=True)]),
    ]

    def answer(asked):
        call = next((call for prompt, call in calls.items() if prompt in asked.text), None)
        return call if call and asked.turn == 0 else "Done."

    with ScriptedModel(answer) as model:
        backend = request.getfixturevalue(program)(model)
        calls["sencha"] = ToolCall("Skill", {"skill": "tea"})
        calls["mocha"] = ToolCall("Read", {"file_path": f"{backend.skills_dir}/cocoa/SKILL.md"})
        calls["latte"] = ToolCall("Bash", {"command": f"cat {backend.skills_dir}/coffee/SKILL.md"})
        done = se.Runner(se.Config(other_skills="skills", dataset=suite, timeout=120), backend=backend).run_sync()

    assert statuses(done) == ["passed", "failed", "passed", "passed"], str(done)
    assert done.routing.table == {"tea": {"tea": 1}, "coffee": {"cocoa": 1, "coffee": 1}, "not tea": {"(none)": 1}}
    loads = [[event.name for event in trial.transcript if isinstance(event, SkillLoaded)] for trial in done.trials]
    assert loads == [["tea"], ["cocoa"], ["coffee"], []]


@pytest.mark.filterwarnings("ignore::skilleval.SkillEvalWarning")
@pytest.mark.parametrize("other_skills", [(), "kitchen/skills"])
def test_the_skills_of_a_plugin_are_known_by_their_short_names(claude, other_skills):
    write("kitchen/.claude-plugin/plugin.json", '{"name": "kitchen"}')
    tea, _ = make_skill("kitchen/skills/tea"), make_skill("kitchen/skills/coffee")
    suite = [
        se.Case("tea", "Brew some sencha.", judges=[SkillUsed("tea")]),
        se.Case("coffee", "Brew a mocha.", judges=[SkillUsed("coffee"), SkillUsed("tea", absent=True)]),
    ]

    def answer(asked):
        assert "- coffee:" not in asked.text
        name = "kitchen:tea" if "sencha" in asked.text else "kitchen:coffee"
        return "Done." if asked.turn else ToolCall("Skill", {"skill": name})

    with ScriptedModel(answer) as model:
        config = se.Config(skill=tea, other_skills=other_skills, dataset=suite, timeout=120)
        comparison = se.Runner(config, backend=claude(model)).compare_sync(None, trials=1)

    assert comparison.candidate.routing.table == {"tea": {"tea": 1}, "coffee": {"coffee": 1}}
    assert comparison.baseline.routing.table == {"coffee": {"coffee": 1}}
    assert statuses(comparison.candidate) == ["passed"] * 2 and comparison.difference.delta == 0


def test_a_plugin_that_only_a_marketplace_declares(claude):
    entry = '{"name": "hot", "source": "./", "strict": false, "skills": ["./skills/tea", "./skills/coffee"]}'
    write("shop/.claude-plugin/marketplace.json", f'{{"name": "shop", "owner": {{"name": "a"}}, "plugins": [{entry}]}}')
    tea, *_ = (make_skill(f"shop/skills/{name}") for name in ("tea", "coffee", "lemonade"))

    def answer(asked):
        if asked.turn:
            return "Done."
        is_as_listed = "hot:coffee" in asked.text and "lemonade" not in asked.text
        return ToolCall("Skill", {"skill": "hot:tea"}) if is_as_listed else "Other skills are offered."

    with ScriptedModel(answer) as model:
        config = se.Config(skill=tea, dataset=[se.Case("tea", "Brew.", judges=[SkillUsed("hot:tea")])], timeout=120)
        done = se.Runner(config, backend=claude(model)).run_sync()

    assert statuses(done) == ["passed"], str(done)


@pytest.mark.parametrize("program", ["claude", "built_in"])
def test_an_uploaded_suite_routes_between_its_skills(request, program):
    tea, cocoa = ({"SKILL.md": f"---\nname: {name}\ndescription: Brews.\n---\nStir it."} for name in ("tea", "cocoa"))
    case = {"id": "a", "prompt": "Brew.", "should_trigger": False, "judges": [{"type": "SkillUsed", "skill": "cocoa"}]}
    config = se.Config.from_dict({"skill": tea, "other_skills": [cocoa], "cases": [case], "timeout": 120})

    with ScriptedModel(lambda asked: "Done." if asked.turn else ToolCall("Skill", {"skill": "cocoa"})) as model:
        done = se.Runner(config, backend=request.getfixturevalue(program)(model)).run_sync()

    assert statuses(done) == ["passed"], str(done)
