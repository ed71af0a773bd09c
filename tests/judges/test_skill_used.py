"""The check of which skill the agent loaded."""

import pytest

import skilleval as se
from skilleval import events
from skilleval.judges import Contains, SkillUsed
from tests.support import agent_that, cases, follows_skill, make_skill, run, score, statuses, trial, write

pytestmark = pytest.mark.filterwarnings("ignore::skilleval.SkillEvalWarning")


@pytest.fixture
def skills():
    return [make_skill("skills/tea"), make_skill("skills/coffee")]


def called(tool, *, is_error=False, **arguments):
    return [events.ToolCall(tool, arguments, id="1"), events.ToolResult("text", id="1", is_error=is_error)]


@pytest.mark.parametrize(
    ("emits", "is_loaded"),
    [
        ([events.SkillLoaded("tea")], True),
        ([events.SkillLoaded("kitchen:tea")], True),
        (called("Skill", skill="tea"), True),
        (called("Read", file_path=".agents/skills/tea/SKILL.md"), True),
        (called("Bash", command="cat .agents/skills/tea/SKILL.md"), True),
        (called("Read", file_path=".agents/skills/tea/SKILL.md", is_error=True), False),
        ([events.SkillLoaded("coffee")], False),
        ([events.SkillLoaded("green-tea")], False),
        ([events.Message("Hello.")], False),
    ],
)
def test_each_way_of_loading_counts(skills, emits, is_loaded):
    judges = [SkillUsed("tea"), SkillUsed(name="tea", absent=True)]
    result = trial(agent_that(emits=emits), judges, other_skills=skills)

    assert [score.value for score in result.scores.values()] == [is_loaded, not is_loaded]
    loads = [event for event in result.transcript if isinstance(event, events.SkillLoaded)]
    assert sum(event.name in ("tea", "kitchen:tea") for event in loads) == is_loaded


def test_a_skill_of_another_plugin_is_another_skill(skills):
    emits = [events.SkillLoaded("garden:tea")]

    assert score(SkillUsed("kitchen:tea"), emits=emits, other_skills=skills).value is False


@pytest.mark.parametrize("absent", [False, True])
def test_an_agent_that_shows_nothing_gives_an_error(skills, absent):
    result = trial(agent_that(), [SkillUsed("tea", absent=absent)], other_skills=skills)

    assert result.status == "error" and "not known whether tea was loaded" in result.error


def test_a_skill_that_is_not_installed_is_refused(skills):
    with pytest.raises(se.ConfigError, match=r'case cup: SkillUsed names "cofee", which is not installed.*"coffee"'):
        run(pytest.fail, [SkillUsed("cofee")], other_skills=skills)


def test_forbidding_a_skill_that_is_not_installed_gives_a_note(skills):
    result = run(follows_skill, [SkillUsed("cocoa", absent=True)], skill=skills[0])

    assert statuses(result) == ["passed"] and '"cocoa" is not installed' in " ".join(result.notes)


def test_the_projects_own_skills_are_installed_under_either_name():
    write(".claude/skills/brew/SKILL.md", "---\nname: green-tea\ndescription: Brews.\n---\nSteep.")
    agent = agent_that(emits=[events.SkillLoaded("brew")])

    assert trial(agent, [SkillUsed("brew"), SkillUsed("green-tea")], resources=[".claude"]).status == "passed"


@pytest.mark.parametrize("as_config", [False, True])
def test_a_baseline_without_the_skill_is_not_worse_for_not_loading_it(skills, as_config):
    def agent(task):
        follows_skill(task)
        return "Done."

    dataset = [
        *cases("cup", "pot", judges=[SkillUsed("tea"), Contains("Done")]),
        *cases("mug", judges=[SkillUsed("tea")]),
    ]
    config = se.Config(skill=skills[0], dataset=dataset)
    baseline = config.evolve(skill=None) if as_config else None
    comparison = se.Runner(config, backend=agent).compare_sync(baseline, trials=5)

    assert comparison.verdict != "better" and comparison.difference.delta == 0
    assert comparison.left_out == {"mug": "trigger only"}
    assert set(statuses(comparison.baseline)) == {"passed"}


def test_a_reward_that_counts_the_check_gives_a_baseline_no_handicap(skills):
    judges = [SkillUsed("tea"), Contains("e")]
    config = se.Config(
        skill=skills[0], dataset=cases("cup"), judges=judges, reward={"formula": "skill_used * contains"}
    )

    assert se.Runner(config, backend=follows_skill).compare_sync(None, trials=2).difference.delta == 0


def test_a_rescore_cannot_fail_the_agent_for_a_skill_that_it_did_not_have(skills):
    first = run(follows_skill, [SkillUsed("tea")], skill=skills[0])
    config = se.Config(skill=skills[0], dataset=cases("cup"), judges=[SkillUsed("coffee")])

    assert "was not installed" in se.Runner(config).rescore_sync(first).trials[0].error


def test_it_is_saved_and_loaded():
    dataset = se.Dataset(cases("cup", judges=[SkillUsed("tea"), SkillUsed("coffee", absent=True, name="no_coffee")]))
    dataset.save("cases.yaml")

    assert list(se.Dataset.load("cases.yaml")) == list(dataset)


@pytest.mark.parametrize("arguments", [{}, {"skill": ["tea"]}, {"skill": "tea", "absent": "no"}])
def test_wrong_arguments_are_refused(arguments):
    with pytest.raises(se.ConfigError):
        SkillUsed(**arguments)
