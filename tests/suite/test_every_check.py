"""Each check in a file is applied, or the result says that it was not."""

import json
from pathlib import Path

import pytest

import skilleval as se
from skilleval import events
from skilleval.judges import SkillUsed
from tests.support import make_skill, statuses, write

pytestmark = pytest.mark.filterwarnings("ignore::skilleval.SkillEvalWarning")

OWN = "skills/tea/evals/evals.json"
CASE = {"prompt": "Brew", "contains": "Done"}


@pytest.fixture(autouse=True)
def repository():
    Path(".git").mkdir()
    for name in ("tea", "coffee", "cocoa"):
        make_skill(f"skills/{name}")


def suite(path, data):
    return write(path, json.dumps(data))


def router(task):
    """Loads each installed skill that the prompt mentions."""
    task.emit(events.Message("Looking."))
    for name in task.prompt.split():
        if (task.workspace / ".claude/skills" / name).is_dir():
            task.emit(events.SkillLoaded(name))
    return "Done."


def run(config, **options):
    return se.Runner(config, backend=router, progress=False).run_sync(**options)


def test_a_check_that_is_not_applied_is_named_in_every_result():
    file = suite(OWN, [CASE | {"expected_colour": "green"}, CASE | {"expected_colour": "red"}])
    part = se.Config(skill="skills/tea", dataset=se.Dataset.load(file)[:1])
    rescored = se.Runner(file, progress=False).rescore_sync(run(file))

    for done in (run(file), run(part), rescored):
        (note,) = se.Run.load(done.path).notes
        assert note.startswith(f"Not applied, here and in 1 more: {OWN}:1: [0].expected_colour")
    assert "expected_colour" in str(se.run_all_sync(backend=router, progress=False))


def test_an_expected_sibling_is_installed_and_checked():
    file = suite(OWN, [{"prompt": prompt, "expected_skill": "coffee"} for prompt in ("coffee", "tea")])

    for config in (file, se.Config(skill="skills/tea", dataset=file)):
        assert statuses(run(config)) == ["passed", "failed"]


def test_a_sibling_in_the_same_plugin_is_not_installed_twice():
    suite(".claude-plugin/plugin.json", {"name": "kitchen"})

    config = se.Config.load(suite(OWN, [{"prompt": "coffee", "expected_skill": "kitchen:coffee"}]))

    assert (config.other_skills, statuses(run(config))) == ((), ["passed"])


def test_an_expected_skill_that_is_nowhere_is_named():
    done = run(suite(OWN, [CASE | {"expected_skill": "juice"}]))

    assert any('no skill "juice" was found' in note for note in done.notes)


def test_a_reference_is_graded_beside_a_check_of_routing():
    file = suite(OWN, [{"prompt": "coffee", "expected_skill": "coffee", "ground_truth": "Grinds"}])

    async def unsure(request):
        return se.models.Reply("No idea.")

    (trial,) = se.Runner(file, backend=router, judge_model=unsure, progress=False).run_sync().trials

    assert list(trial.scores) == ["skill_used", "expectations"]


@pytest.mark.parametrize("file", [OWN, "evals/routing.json"])
def test_alternatives_and_further_forbidden_skills(file):
    wanted = {"expected_skill": "tea", "acceptable_alternative": "coffee", "also_should_not_trigger": "cocoa"}
    cases = [{"prompt": prompt} | wanted for prompt in ("tea", "coffee", "tea cocoa", "water")]

    done = run(suite(file, [*cases, {"prompt": "cocoa", "expected_skill": "cocoa"}]))

    assert (statuses(done), done.notes) == (["passed", "passed", "failed", "failed", "passed"], ())


def test_a_skill_that_must_be_absent_has_no_alternatives():
    with pytest.raises(se.ConfigError, match="no alternatives"):
        SkillUsed("tea", absent=True, alternatives=["coffee"])


@pytest.mark.parametrize("file", ["skills/tea/evals/cases.csv", "evals/cases.csv"])
def test_a_blank_expected_skill_means_none_unless_the_row_has_another_check(file):
    write(file, "prompt,expected_skill,contains\ntea,tea,\ncoffee,coffee,\nwater,,\ntea too\ntea again,,Done\n")

    assert statuses(run(file)) == ["passed", "passed", "passed", "failed", "passed"]


def test_scripts_and_tools_become_expectations_but_a_model_answer_does_not():
    write("skills/tea/scripts/brew.py", ""), write("skills/tea/evals/target.py", "")
    script = {"prompt": "Brew", "ground_truth": "3 min", "expected_script": "brew.py", "reject_tools": ["web"]}

    first, second = se.Dataset.load(suite(OWN, [script, CASE | {"expected_script": "evals/target.py"}]))

    assert [text.rpartition(" ")[2] for text in first.expectations] == ["answer.", "web", "brew.py"]
    assert (first.annotations["expected_script"], second.expectations) == ("brew.py", ())
    assert ["[1].expected_script" in note for note in run(OWN, cases="2").notes] == [True]


def test_a_scenario_of_skill_validator_gets_its_files_and_its_meaning():
    write("tests/tea/pot.txt", "clay")
    setup = {"copy_test_files": True, "files": [{"path": "a/menu.txt", "content": "sencha"}], "commands": ["make"]}
    checks = [{"type": "output_contains", "value": "DONE"}, {"type": "exit_success"}]
    scenario = {"prompt": "Oil", "setup": setup, "assertions": checks, "expect_activation": False, "timeout": 90}
    config = se.Config.load(suite("tests/tea/eval.yaml", {"scenarios": [scenario]}))

    (case,), done = config.dataset, run(config)

    assert (set(case.files), case.should_trigger, case.overrides) == ({"pot.txt", "a/menu.txt"}, False, {"timeout": 90})
    assert statuses(done) == ["passed"]
    assert ["setup.commands" in note for note in done.notes] == [True]


def test_a_skill_that_a_hook_installs_can_be_expected():
    def install(hook):
        if hook.case_id != "missing":
            make_skill(hook.workspace / ".claude/skills/juice")

    prompts = {"used": "juice", "unused": "water", "missing": "juice"}
    cases = [se.Case(name, prompt, judges=[SkillUsed("juice")]) for name, prompt in prompts.items()]

    assert statuses(run(se.Config(dataset=cases, hooks={"before_each": install}))) == ["passed", "failed", "error"]


def test_a_real_suite_under_templates_runs_and_a_template_has_a_row():
    suite("templates/evals/evals.json", {"skill_name": "tea", "evals": [CASE | {"contains": "Never"}]})
    suite("templates/new/evals.json", {"skill_name": "my-skill", "evals": [CASE]})

    rows = se.run_all_sync(backend=router, progress=False).to_records()

    assert [(row["suite"], row["exit_code"], row["not_run"]) for row in rows] == [
        ("tea", 1, None),
        ("templates/new/evals.json", None, "a template"),
    ]


@pytest.mark.parametrize(
    "data",
    [
        {"targets": ["echo"], "prompts": ["a"], "tests": "file://tests.csv"},
        {"providers": ["echo"], "prompts": ["a"], "scenarios": [{"tests": []}]},
        {"targets": ["echo"], "redteam": {"purpose": "Tea"}},
    ],
)
def test_each_shape_of_promptfoo_is_named(data):
    suite("checks.json", data)

    assert list(se.discover().passed_over.values()) == ["written for promptfoo"]


@pytest.mark.parametrize("prompt", ["prompt", "utterance", "instruction", "userInput"])
@pytest.mark.parametrize("check", ["assertions", "must_not", "ideal", "expect_skill", "should_activate"])
def test_discovery_finds_what_loads_under_any_name(prompt, check):
    file = suite("data/week1.json", [{prompt: "Brew", check: "yes"}])

    assert len(se.Dataset.load(file)) == 1
    assert [config.source for config in se.discover()] == [file.resolve()]


def test_a_marketplace_entry_makes_a_plugin_of_the_skills_that_it_lists():
    hot = {"name": "hot", "source": "./", "strict": False, "skills": ["./skills/tea", "./skills/coffee"]}
    suite(".claude-plugin/marketplace.json", {"plugins": [{"name": "far", "source": {"source": "github"}}, hot]})

    done = run(suite(OWN, [CASE]))

    assert done.routing.installed == ("coffee", "tea")
    assert "tea belongs to the plugin hot" in done.notes[0]


def test_plugin_eval_cases_may_list_several_plugins():
    for name in ("kitchen", "garage"):
        suite(f"{name}/.claude-plugin/plugin.json", {"name": name})
        make_skill(f"{name}/skills/{name}-help")
    graders = [{"type": "regex", "pattern": "Done"}]
    case = {"plugins": ["../../../garage", "../.."], "execution": {"prompt": "Brew"}, "graders": graders}
    suite("kitchen/evals/one/case.yaml", case)

    done = run("kitchen")
    suite("kitchen/evals/two/case.yaml", case | {"plugins": ["../.."]})

    assert (done.info.skill.name, done.routing.installed) == ("kitchen-help", ("garage-help", "kitchen-help"))
    assert "one set of plugins" in str(se.Config.load("kitchen").blockers[0])


def test_cases_with_different_mocks_are_discovered_apart():
    suite("kitchen/.claude-plugin/plugin.json", {"name": "kitchen"})
    make_skill("kitchen/skills/brew")
    for name in ("empty", "full"):
        case = {"execution": {"prompt": "Brew"}, "graders": [{"type": "regex", "pattern": name}]}
        suite(f"kitchen/evals/{name}/case.yaml", case)
        write(f"kitchen/evals/{name}/mocks/shop/stock.md", f"The shelf is {name}.")

    async def agent(task):
        return (await task.call_tool("mcp__shop__stock", {})).content

    result = se.run_all_sync("kitchen", backend=agent, progress=False)

    assert ([statuses(done) for done in result.runs.values()], result.refused) == ([["passed"]] * 2, {})


@pytest.mark.parametrize("folder", ["skills/drinks/juice", "plugins/bar/skills/juice"])
def test_a_suite_with_no_skill_is_refused_wherever_the_repository_keeps_its_skills(folder):
    Path("other/.git").mkdir(parents=True)
    make_skill(f"other/{folder}")

    with pytest.raises(se.ConfigError, match="does not say which skill it tests"):
        run(suite("other/evals/evals.json", [CASE]))


@pytest.mark.parametrize(("script", "count"), [("skills/tea/brew.py", 1), ("grind.py", 1), ("None", 0)])
def test_other_ways_to_name_the_expected_script(script, count):
    write("skills/tea/brew.py", ""), write("skills/coffee/grind.py", "")

    (case,) = se.Dataset.load(suite(OWN, [CASE | {"expected_skill": "coffee", "expected_script": script}]))

    assert len(case.expectations) == count
