"""Repositories as people lay them out: which suites are found, and which skills they run with."""

import json
from pathlib import Path

import pytest

import skilleval as se
from skilleval import events
from skilleval.judges import Contains, SkillUsed
from tests.support import statuses, write

CHECKED = {"prompt": "Pump it up", "contains": "4 bar"}


@pytest.fixture(autouse=True)
def repository():
    Path(".git").mkdir()


def skill(folder, name=None):
    write(f"{folder}/SKILL.md", f"---\nname: {name or Path(folder).name}\ndescription: Helps.\n---\nUse 4 bar.\n")


def suite(path, data):
    return write(path, json.dumps(data))


def router(task):
    """Loads each installed skill that the prompt mentions."""
    task.emit(events.Message("Looking."))
    for name in ("tyres", "chains", "brakes"):
        if name in task.prompt and (task.workspace / ".claude/skills" / name).is_dir():
            task.emit(events.SkillLoaded(name))
    return task.skill.body if task.skill else "No idea."


def run(config):
    return se.Runner(config, backend=router, progress=False).run_sync()


@pytest.mark.parametrize(
    ("folder", "file", "data"),
    [
        ("src/main", "work/evals/evals.json", {"skill_name": "tyres", "evals": [CHECKED]}),
        ("skills/tyres", "evals/ab/evals.json", {"test_cases": [CHECKED | {"target_skill": "tyres"}]}),
        ("skills/tyres", "evals/ab/evals.json", {"skill_under_test": "tyres", "evals": [CHECKED]}),
        ("skills/tyres", "evals/sets/tyres-eval.json", [CHECKED]),
        ("skills/tyres", "evals/sets/trigger_tyres_queries.json", [CHECKED]),
        ("skills/tyres", "skills/tyres/eval/road.json", {"expects": [{"query": "Pump", "contains": "4 bar"}]}),
    ],
)
def test_the_suite_runs_with_its_skill(folder, file, data):
    skill(folder, "tyres")
    skill("skills/chains")
    suite(file, data)

    (config,) = se.discover()
    done = run(config)

    assert (done.info.skill.name, statuses(done)) == ("tyres", ["passed"])


def test_a_skill_is_found_through_a_link(tmp_path_factory):
    outside = tmp_path_factory.mktemp("elsewhere") / "v2"
    skill(outside, "tyres")
    Path("vendor").mkdir()
    Path("vendor/current").symlink_to(outside)

    done = run(se.Config.load(suite("evals/evals.json", {"skill_name": "tyres", "evals": [CHECKED]})))

    assert (done.info.skill.name, statuses(done)) == ("tyres", ["passed"])


@pytest.mark.filterwarnings("ignore:.*the cases name 2 skills")
@pytest.mark.parametrize(
    ("cases", "message"),
    [
        ([CHECKED], "does not say which skill it tests, and its repository has chains.* tyres"),
        ([CHECKED | {"target_skill": "tyres"}, CHECKED | {"target_skill": "chains"}], "the cases name 2 skills"),
    ],
)
def test_a_suite_that_lacks_its_skill_is_refused_before_spending(cases, message):
    skill("skills/tyres")
    skill("skills/chains")
    config = se.Config.load(suite("evals/evals.json", {"evals": cases}))

    with pytest.raises(se.ConfigError, match=message):
        run(config)

    assert not Path("eval").exists()
    assert set(statuses(run(config.evolve(skill="tyres")))) == {"passed"}
    assert set(statuses(run(config.evolve(prompt="{prompt}")))) == {"failed"}
    assert set(statuses(run(se.Config(dataset=config.dataset)))) == {"failed"}


def test_one_run_checks_a_file_that_routes_between_skills():
    for name in ("tyres", "chains", "brakes"):
        skill(f"skills/{name}")
    cases = [
        {"query": "Pump the tyres", "expected_skill": "tyres", "should_not_trigger": "chains"},
        {"query": "Oil the chains near the tyres", "expected_skill": "chains", "should_not_trigger": ["tyres"]},
        {"query": "It squeaks, maybe the brakes", "expected_skill": "chains", "should_trigger": True},
        {"query": "Both tyres and chains", "expected_skills": ["tyres", "chains"]},
        {"query": "Ring the bell", "expected_skill": None},
        {"query": "A poem about tyres", "expected_skill": "tyres", "should_trigger": False},
        {"query": "A song about brakes", "expected_skill": "neither"},
        {"query": "Another song about brakes", "expected_skill": None},
    ]

    done = run(se.Config.load(suite("testing/routing.json", {"test_cases": cases})))

    assert statuses(done) == ["passed", "failed", "failed", "passed", "passed", "failed", "passed", "failed"]
    assert done.info.name == "routing"
    assert done.routing.to_records()[2]["fired"] == ["brakes"]


def test_a_skill_that_must_not_fire_is_installed_beside_the_one_under_test():
    skill("skills/tyres")
    skill("skills/chains")
    cases = [
        {"prompt": prompt, "expected_skill": "tyres", "should_not_trigger": "chains"}
        for prompt in ("tyres", "tyres and chains")
    ]
    config = se.Config.load(suite("testing/tyres-or-chains.json", {"test_cases": cases}))

    assert (config.dataset[0].should_trigger, config.dataset[0].judges) == (True, (SkillUsed("chains", absent=True),))
    assert statuses(run(config)) == ["passed", "failed"]


def test_a_case_that_only_lists_skills_checks_the_one_under_test():
    skill("skills/tyres")
    data = {"skill": "tyres", "overlap_prompts": [{"prompt": "tyres?", "expected_skills": ["tyres", "chains"]}]}

    assert statuses(run(se.Config.load(suite("evals/tyres.json", data)))) == ["passed"]


def test_checks_mean_what_their_author_wrote():
    assertions = [
        "response_contains:4 bar",
        "response_not_contains: psi",
        {"description": "Should not mention tubeless", "expected": False},
        {"description": "Mentions glue", "expected": False},
    ]

    (case,) = se.Dataset.load(suite("evals.json", {"evals": [{"prompt": "Pump", "assertions": assertions}]}))

    assert case.judges == (Contains("4 bar"), Contains("psi", absent=True))
    assert case.expectations == ("Should not mention tubeless", "The agent must not do this: Mentions glue")


OTHER_TOOLS = {
    "waza": ("eval.yaml", "skill: tyres\nconfig: {executor: mock}\ntasks: ['tasks/*.yaml']"),
    "Vally": ("eval.yaml", "name: tyres\nstimuli:\n  - {name: pump, prompt: Pump}"),
    "skillgrade": ("eval.yaml", "tasks:\n  - {instruction: Pump, graders: [{type: llm_rubric, rubric: Says 4}]}"),
    "promptfoo": ("promptfooconfig.yaml", "prompts: ['{{q}}']\nproviders: [echo]\ntests:\n  - vars: {q: Pump}"),
    "Tessl": ("criteria.json", '{"type": "weighted_checklist", "checklist": [{"name": "Bar", "max_score": 1}]}'),
}


@pytest.mark.parametrize("tool", OTHER_TOOLS)
def test_another_tools_file_is_named_as_such(tool):
    skill("tyres")
    name, text = OTHER_TOOLS[tool]
    file = write(f"tyres/evals/{name}", text)

    with pytest.warns(se.SkillEvalWarning, match=f"written for {tool}"):
        found = se.discover()
    with pytest.raises(se.ConfigError, match=f"this is a {tool} file"):
        se.Config.load("tyres")

    assert (found, found.passed_over) == ([], {file.resolve(): f"written for {tool}"})


def test_templates_and_the_metadata_of_cases_are_passed_over():
    skill("skills/tyres")
    skill("skills/templates")
    real = [suite(f"{home}/evals/evals.json", {"evals": [CHECKED]}) for home in ("skills/templates", "testing/tyres")]
    suite("testing/tyres/evals/metadata/01-pump.json", {"prompt": "Pump", "success_criteria": ["Says 4 bar"]})
    for template in ("skills/tyres/assets/evals.json", "docs/evals.example.json"):
        suite(template, {"evals": [CHECKED]})
    suite("templates/evals.json", {"evals": [CHECKED | {"prompt": "<your prompt>"}]})

    with pytest.warns(se.SkillEvalWarning, match="Passed over"):
        found = se.discover()

    assert [config.source for config in found] == [file.resolve() for file in real]
    assert sorted(found.passed_over.values()) == ["a template"] * 3 + ["the metadata of one case"]


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("promptfooconfig.yaml", "prompts: [a]\nproviders: [x]\ntests:\n- assert: [{type: contains, value: b}]\n"),
        ("grade.yaml", "tasks:\n- instruction: Oil it\n  graders: [{type: llm_rubric, rubric: b}]\n"),
        ("oil.yaml", "stimuli:\n- prompt: Oil it\n"),
        ("criteria.json", '{"type": "weighted_checklist", "checklist": [{"name": "Oils it"}]}'),
    ],
)
def test_the_suites_of_other_tools_do_not_reach_the_agent(name, text):
    write(".claude-plugin/plugin.json", '{"name": "bikes"}')
    skill("skills/tyres")
    skill("skills/chains")
    write(f"skills/chains/tests/{name}", text)
    write("skills/chains/settings.yaml", "providers: [shop]\n")
    seen = []

    def agent(task):
        seen.extend(path.name for path in task.workspace.rglob("*"))
        return "4 bar"

    done = se.Runner(suite("skills/tyres/evals/evals.json", [CHECKED]), backend=agent).run_sync()

    assert ("settings.yaml" in seen, name in seen) == (True, False)
    assert any(name in note for note in done.notes)


def test_the_summary_of_a_routing_run_does_not_say_that_nothing_triggered():
    skill("skills/tyres")
    skill("skills/chains")
    cases = [{"query": name, "expected_skill": name} for name in ("tyres", "chains")]

    config = se.Config.load(suite("evals/routing.json", cases))
    first = run(config)
    comparison = se.Runner(config, backend=router, progress=False).compare_sync(first)

    assert "0/1" not in str(first) + str(comparison)


def test_a_suite_of_drafts_alone_says_why_nothing_runs():
    skill("skills/tyres")
    config = se.Config.load(suite("skills/tyres/evals/evals.json", [CHECKED | {"status": "draft"}]))

    with pytest.warns(se.SkillEvalWarning, match="Every case is a draft"):
        assert run(config).gate.exit_code == 2


@pytest.mark.filterwarnings("error")
def test_loading_a_skill_does_not_advise_loading_the_file_of_another_tool():
    skill("skills/tyres")
    suite("skills/tyres/evals/evals.json", [CHECKED])
    write("skills/tyres/promptfooconfig.yaml", "prompts: [a]\nproviders: [x]\ntests: []\n")

    assert se.Config.load("skills/tyres").source.name == "evals.json"
