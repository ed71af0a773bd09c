"""An eval.yaml gives the results that it gives in agent-eval-harness."""

import json
import sys
from pathlib import Path

import pytest

import skilleval as se
from skilleval import backends, events, judges
from skilleval.models import Reply
from tests.support import agent_that, make_skill, trial, write

pytestmark = pytest.mark.slow

PROMPT = {"prompt": "{prompt}"}
WRITTEN = {"out/cup.txt": "tea", "verdict.json": "{}"}


def suite(*checks, file="eval.yaml", **keys):
    write(Path(file).with_name("cases") / "cup/input.yaml", "prompt: Brew a cup")
    listed = [{"name": f"check{n}", "check": check} for n, check in enumerate(checks or ["return True"])]
    data = {"execution": PROMPT, "dataset": {"path": "cases"}, "judges": listed} | keys
    return se.Config.load(write(file, json.dumps(data)))


def run_of(config, agent=None, **options):
    return se.Runner(config, backend=agent, **options).run_sync()


def seen(expression, agent, **keys):
    """The value of an expression in a check."""
    config = suite(f"import json, os\nreturn True, json.dumps({expression})", **keys)
    (result,) = run_of(config, agent).trials
    assert result.status == "passed", result.reasons
    return json.loads(result.scores["check0"].reason)


def test_a_new_file_beside_the_outputs_is_a_modified_file():
    expression = "[outputs['modified_files'], outputs['files'], os.listdir(outputs['case_dir'] + '/_modified')]"

    assert seen(expression, agent_that(files=WRITTEN), outputs=[{"path": "out"}]) == [
        {"verdict.json": "{}"},
        {"out/cup.txt": "tea", "_modified/verdict.json": "{}"},
        ["verdict.json"],
    ]


def test_with_no_outputs_a_new_file_goes_by_both_names():
    agent = agent_that(files={"verdict.json": "{}"})

    assert seen("[outputs['modified_files'], outputs['files']]", agent) == [{"verdict.json": "{}"}] * 2
    assert seen("[list(outputs['files']), outputs['files']['verdict.json'], '_modified/']", agent)[:2] == [
        ["_modified/verdict.json"],
        "{}",
    ]


def test_the_attribute_holds_only_edited_inputs():
    config = suite(outputs=[{"path": "out"}])
    outputs = run_of(config, agent_that(files={**WRITTEN, "input.yaml": "edited"})).trials[0].outputs

    assert list(outputs.modified_files) == ["input.yaml"]
    assert list(outputs["modified_files"]) == ["input.yaml", "verdict.json"]
    assert outputs.files["verdict.json"] == outputs["files"].get("verdict.json") == "{}"


def test_clones_dependencies_and_the_agents_own_state_are_not_new_files():
    others = ["clone/.git/HEAD", "clone/main.go", "node_modules/a/b.js", ".claude/state.json", ".work/draft.md"]
    agent = agent_that(files=WRITTEN | dict.fromkeys(others, "x"))

    assert seen("list(outputs['modified_files'])", agent, outputs=[{"path": "out"}]) == ["verdict.json"]


def test_new_files_take_no_room_from_the_outputs_and_other_judges_do_not_see_them():
    listed = [
        judges.InlineCheck("return 'b.txt' in outputs['modified_files']"),
        judges.Contains("stray", absent=True, name="clean"),
    ]
    agent = agent_that(files={"a.txt": "stray", "b.txt": "stray", "out/deep/cup.txt": "tea"})

    result = trial(agent, listed, outputs=["out"], runner={"collector": se.Collector(["out"], max_files=2)})

    assert list(result.outputs.files) == ["a.txt", "out/deep/cup.txt"]
    assert "b.txt was not kept" in result.scores["check"].error
    assert result.scores["clean"].value is True


def test_a_run_that_collected_no_new_files_cannot_fail_a_check_on_them():
    config = suite("return 'verdict.json' in outputs['modified_files']", outputs=[{"path": "out"}])
    earlier = run_of(config.evolve(judges=[judges.Contains("tea")]), agent_that(files=WRITTEN))

    (result,) = se.Runner(config).rescore_sync(earlier).trials

    assert result.status == "error"
    assert "did not collect new files" in result.scores["check0"].error


def test_a_model_judge_sees_new_files():
    asked = []

    async def model(request):
        asked.append(request.turns[0].text)
        return Reply('{"reason": "Fine.", "passed": true}')

    judge = {"name": "taste", "feedback_type": "bool", "prompt": "Is it good? {{ outputs }}"}
    config = suite(judges=[judge], outputs=[{"path": "out"}])
    run_of(config, agent_that(files={**WRITTEN, "notes.md": "Too bitter"}), judge_model=model)

    assert "Too bitter" in asked[0]


def test_an_output_that_is_one_file_goes_by_both_names():
    expression = "[list(outputs['files']), outputs['files']['r.json/r.json'], outputs['r.json_content']]"

    assert seen(expression, agent_that(files={"r.json": "1"}), outputs=[{"path": "r.json"}]) == [["r.json"], "1", "1"]


def test_line_ends_are_read_as_python_reads_text():
    agent = agent_that(files={"out/menu.csv": b"a,b\r\n1,2\r\n"})
    expression = "[outputs['out_content'], outputs['files']['out/menu.csv']]"

    assert seen(expression, agent, outputs=[{"path": "out"}]) == ["a,b\n1,2\n"] * 2


def test_a_tool_output_leaves_out_the_calls_of_sub_agents():
    calls = [events.ToolCall("create_issue", {"by": "main"}), events.ToolCall("create_issue", {}, parent="7")]

    assert seen("outputs['tool_calls']", agent_that(emits=calls), outputs=[{"tool": "create_issue"}]) == [
        {"name": "create_issue", "input": {"by": "main"}}
    ]


def test_a_batch_pattern_with_no_number_names_files_that_all_cases_share():
    write("cases/pot/input.yaml", "prompt: Brew a pot")
    config = suite(execution={**PROMPT, "mode": "batch"}, outputs=[{"path": "out", "batch_pattern": "summary"}])

    run = run_of(config, agent_that(files={"out/summary.md": "x", "out/other.md": "x", "stray.md": "x"}))

    assert [list(result.outputs.files) for result in run.trials] == [["out/summary.md"]] * 2


def test_keys_that_have_no_effect_do_not_stop_a_run():
    with pytest.warns(se.SkillEvalWarning, match="no scale"):
        config = suite(
            outputs=[{"path": "out", "batch_pattern": "summary"}],
            judges=[{"name": "cheap", "builtin": "cost_budget", "score_range": [0, 1]}],
        )

    assert run_of(config, agent_that(emits=[events.Usage(cost_usd=0.5)])).gate.passed


def labelled(**keys):
    command = [sys.executable, "-c", "import sys; print(sys.argv[1:])", "{agent}", "{args}"]
    execution = {"skill": "brewer", "arguments": "{prompt}"} | keys.pop("execution", {})
    return suite(execution=execution, runner={"type": "cli", "command": command}, **keys)


def test_the_skill_of_a_cli_runner_may_be_only_a_name():
    config = labelled()
    run = run_of(config)

    assert (run.gate.exit_code, run.trials[0].outputs.reply.strip()) == (0, "['brewer', 'Brew a cup']")
    assert config.resolve_skill() == "brewer"
    assert any("No skill was installed" in note for note in run.notes)


def test_a_name_is_not_enough_for_a_comparison_or_for_an_agent():
    with pytest.raises(se.ConfigError, match='no skill "brewer"'):
        se.Runner(labelled()).compare_sync(trials=1)
    with pytest.raises(se.ConfigError, match='no skill "brewer"'):
        run_of(labelled(), backends.Agent(lambda request: Reply("Done.")))


def test_a_model_and_a_budget_that_the_command_does_not_take_are_named():
    with pytest.warns(se.SkillEvalWarning, match="the command has no"):
        config = labelled(execution={"max_budget_usd": 4}, models={"skill": "big"})

    run = run_of(config)

    assert run.gate.passed
    assert "not told to use big" in " ".join(run.notes) and "within $4" in " ".join(run.notes)
    with pytest.raises(se.ConfigError, match="model: the cli backend cannot honour"):
        run_of(config.evolve(model="small"))


@pytest.mark.parametrize("name", ["tea.brew", "tea_brew"])
def test_a_skill_is_invoked_by_its_own_name(name):
    make_skill(f".claude/skills/{name}")
    config = suite(execution={"skill": name, "arguments": "{prompt}"})

    run = run_of(config, lambda task: f"{task.prompt} in {task.skill.path.name}")

    assert run.trials[0].outputs.reply == f"/{name} Brew a cup in {name}"


def test_a_file_with_nothing_to_send_invokes_the_skill_that_holds_it():
    make_skill()
    write("skills/tea/eval/cases/cup/input.yaml", "leaf: sencha")
    file = write("skills/tea/eval/eval.yaml", "dataset: {path: cases}\njudges: [{name: fine, check: return True}]")

    assert run_of(se.Config.load(file), lambda task: task.prompt).trials[0].outputs.reply == "/tea"


def test_the_suite_of_a_project_skill_stays_out_of_the_workspace():
    make_skill()
    suite(file="skills/tea/eval/eval.yaml", execution={"skill": "tea"})
    write("skills/tea/eval/cases/cup/annotations.yaml", "minutes: 3")

    def agent(task):
        return " ".join(sorted(path.name for path in task.workspace.rglob("*") if path.is_file()))

    assert run_of(suite(), agent).trials[0].outputs.reply == "SKILL.md input.yaml"
