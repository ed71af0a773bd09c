"""The export and its verifier, outside a container. tests/containers/test_harbor_export.py runs the tasks in one."""

import json
import os
import shutil
import sys
import tomllib
from pathlib import Path

import pytest
from attrs import evolve

import skilleval as se
from skilleval import events, export, judges, testing
from skilleval._core.logs import UNREADABLE_OUTPUT_NOTE
from skilleval._platforms.harbor.verifier import verify
from tests import support

pytestmark = pytest.mark.slow

ANSWER = "ninety-degrees"
BIG = b"x" * 300_000
"""Too large for a hash, so a change is told by its time."""


@pytest.fixture
def suite():
    skill = support.make_skill()
    support.write("skills/tea/evals/cup.json", json.dumps({"heat": ANSWER}))
    support.write("skills/tea/checks/test.py", f"assert '{ANSWER}' in open('link.json').read()")
    support.write("notes/house.txt", "House rules: no sugar")
    edits = "return sorted(outputs['modified_files']) == ['menu.txt'], str(outputs['modified_files'])"
    cup = [
        judges.Golden("skills/tea/evals/cup.json", "out/cup.json"),
        judges.JsonSchema({"required": ["heat"]}, "out/cup.json"),
        judges.Command([sys.executable, "checks/test.py"], files="skills/tea/checks"),
        judges.InlineCheck(edits),
        judges.Contains("sugar", absent=True),
        judges.FileExists("old.txt", absent=True),
        judges.ToolCalled("Read", input={"path": "menu.txt"}),
        judges.Budget(max_tokens=100),
        judges.InlineCheck("return len(annotations['answer']) / 20", name="rating", weight=3),
    ]
    files = {"menu.txt": b"Sencha", "old.txt": b"Stale", "big.bin": BIG}
    return se.Config(
        skill=skill,
        dataset=[
            se.Case("cup", "Brew a cup", files=files, annotations={"answer": ANSWER}, judges=cup, should_trigger=True),
            se.Case("pot/2", "Brew a pot"),
        ],
        judges=judges.Contains("3 min"),
        outputs=["out"],
        resources="notes",
    )


def work(folder, name):
    """What each agent does to its workspace."""
    if name == "good" and (folder / "menu.txt").exists():
        (folder / "out/cup.json").write_text(json.dumps({"heat": ANSWER}))
        (folder / "link.json").symlink_to(folder / "out/cup.json")
        (folder / "menu.txt").write_text("Oolong")
        (folder / "old.txt").unlink()
    elif name == "sloppy":
        (folder / "out/cup.json").write_text('{"heat": "sugar"}')


def agent_called(name):
    def agent(task):
        work(task.workspace, name)
        task.emit(events.SkillLoaded("tea"))
        task.emit(events.ToolCall("Read", {"path": "menu.txt" if name == "good" else "other.txt"}))
        task.emit(events.Usage(input_tokens=50 if name == "good" else 500, output_tokens=5))
        return "Steep 3 min" if name == "good" else "No idea"

    return agent


def as_harbor_leaves_it(task, name, trial=None):
    """The workspace and the logs of a task, once the agent has ended."""
    root = Path("container").absolute()
    shutil.rmtree(root, ignore_errors=True)
    workspace, logs = root / "app", root / "logs"
    if (task / "environment/workspace").exists():
        shutil.copytree(task / "environment/workspace", workspace, copy_function=shutil.copy)
    (workspace / "out").mkdir(parents=True, exist_ok=True)
    support.write(workspace / ".claude/skills/tea/SKILL.md", "Steep for 3 min.")
    support.write(logs / "verifier/reward.json", '{"reward": 1}')
    work(workspace, name)
    if trial:
        trajectory = export.atif(trial)
        del trajectory["extra"]  # as from another tool
        support.write(logs / "agent/trajectory.json", json.dumps(trajectory))
    return {"workspace": workspace, "logs": logs}


def verified(task, name="good", trial=None):
    """The reward, or None, and the value of each judge."""
    code = verify(task / "tests", **as_harbor_leaves_it(task, name, trial))
    results = {path.stem: json.loads(path.read_bytes()) for path in Path("container/logs/verifier").iterdir()}
    assert (code == 0) == ("reward" in results)
    scores = results.get("trial", {}).get("scores", {})
    return results.get("reward", {}).get("reward"), {name: score["value"] for name, score in scores.items()}


@pytest.mark.filterwarnings("error")
def test_the_verifier_gives_the_scores_of_a_direct_run(suite):
    suite = suite.evolve(reward={"formula": "weighted", "weights": {"contains": 1, "check": 2}, "gate": False})
    runs = {name: se.Runner(suite, backend=agent_called(name)).run_sync() for name in ("good", "sloppy")}
    tasks = export.harbor(suite, "tasks").tasks
    shutil.rmtree("skills")
    shutil.rmtree("notes")

    for name, run in runs.items():
        for trial in run.trials:
            direct = {judge: score.value for judge, score in trial.scores.items() if judge != "trigger"}
            assert verified(tasks[trial.case_id], name, trial) == (trial.score, direct)
    assert [support.statuses(run) for run in runs.values()] == [["passed"] * 2, ["failed"] * 2]


EVAL_YAML = """
name: tea
execution: {prompt: "Brew {{ input.tea }}"}
dataset: {path: cases}
outputs: [{path: out}]
models: {judge: claude-haiku-4-5}
judges:
  - {name: same, check: "return outputs['annotation_golden_content'] in outputs['out_content']"}
  - {name: skipped, if: "annotations.get('iced')", check: "return False"}
  - {name: taste, prompt: "Rate this: {{ outputs }} {{ conversation }}"}
"""


def test_a_judge_model_is_asked_what_a_direct_run_asks(suite, monkeypatch):
    support.write("project/eval.yaml", EVAL_YAML)
    support.write("project/cases/one/input.yaml", "tea: sencha")
    support.write("project/cases/one/annotations.yaml", "golden: ../heat.txt")
    support.write("project/cases/heat.txt", "sugar")
    support.write("style/house.md", "Be brief.")
    rubric = judges.Rubric("Is in our style", context="style", score_range=(1, 5))
    graded = evolve(suite.dataset["cup"], judges=rubric, expectations=["Gives a time"], reference="3 min")
    configs = [se.Config.load("project/eval.yaml"), suite.evolve(dataset=[graded], judge_model="claude-haiku-4-5")]

    def answer(request):
        verdict = {"number": 1, "quote": "", "reason": "", "passed": False}
        return json.dumps({"verdicts": [verdict]} if "Gives a time" in request.text else {"reason": "", "score": 4})

    def questions():
        asked = sorted(request.text for request in model.requests)
        model.requests.clear()
        return asked

    with testing.ScriptedModel(answer) as model:
        monkeypatch.setenv("ANTHROPIC_BASE_URL", model.url)
        monkeypatch.setenv("ANTHROPIC_API_KEY", "dummy-key")
        for number, config in enumerate(configs):
            (trial,) = se.Runner(config, backend=agent_called("sloppy")).run_sync().trials
            asked = questions()
            (task,) = export.harbor(config, f"tasks-{number}").tasks.values()

            direct = {judge: score.value for judge, score in trial.scores.items() if judge != "trigger"}
            assert verified(task, "sloppy", trial) == (trial.score, direct)
            assert questions() == asked and 4 in direct.values()


def test_no_answer_and_no_secret_is_where_the_agent_looks(suite, monkeypatch):
    monkeypatch.setenv("KETTLE_TOKEN", "t0ken-of-the-host")
    graded = se.Case("graded", "Brew", expectations=[f"Says {ANSWER}"], reference=ANSWER)
    suite = suite.evolve(dataset=[*suite.dataset, graded], env={"TOKEN": "$KETTLE_TOKEN"}, judge_model="openai:gpt-5")

    tasks = export.harbor(suite, "tasks").tasks

    files = {path: path.read_bytes() for path in Path("tasks").rglob("*") if path.is_file()}
    assert {path.parts[2] for path, data in files.items() if ANSWER.encode() in data} == {"tests"}
    assert not [path for path, data in files.items() if b"t0ken" in data or os.fsencode(Path.cwd()) in data]
    given = Path("tasks/cup/environment")
    assert sorted(path.relative_to(given).as_posix() for path in files if path.is_relative_to(given)) == [
        *("Dockerfile", "requirements.txt", "skills/tea/SKILL.md"),
        *(f"workspace/{name}" for name in ("big.bin", "menu.txt", "notes/house.txt", "old.txt")),
    ]
    assert "skilleval" not in (tasks["cup"] / "environment/requirements.txt").read_text()
    cup, graded = (tomllib.loads((tasks[name] / "task.toml").read_text()) for name in ("cup", "graded"))
    assert (cup["environment"]["env"], cup["verifier"]["env"]) == ({"TOKEN": "${KETTLE_TOKEN:-}"}, {})
    assert graded["verifier"]["env"]["OPENAI_API_KEY"] == "${OPENAI_API_KEY:-}"


def test_what_the_verifier_cannot_measure_gets_no_reward(capsys):
    checks = {
        "file": judges.FileExists("out/cup.json"),
        "reply": judges.Contains("biscuit", absent=True),
        "tools": judges.ToolCalled("Bash", times=0),
        "budget": judges.Budget(max_tokens=100),
        "inline": judges.InlineCheck("return 'biscuit' not in outputs['reply']"),
        "model": judges.Rubric("Is polite", model="claude-haiku-4-5"),
        "broken": [judges.FileExists("missing.txt"), judges.InlineCheck("return 1 / 0")],
    }
    config = se.Config(dataset=[se.Case(name, "Brew", judges=judge) for name, judge in checks.items()])

    rewards = {name: verified(task, "sloppy")[0] for name, task in export.harbor(config, "tasks").tasks.items()}

    assert rewards == dict.fromkeys(checks) | {"file": 1}
    assert capsys.readouterr().err.count("The agent left no") == 6


def test_a_gap_in_the_trajectory_is_not_taken_for_good_conduct():
    config = se.Config(dataset=support.cases("cup"), judges=judges.ToolCalled("Bash", times=0))
    (task,) = export.harbor(config, "tasks").tasks.values()

    def agent(task):
        task.emit(events.ToolCall("Read", {}))
        task.logs.notes += [UNREADABLE_OUTPUT_NOTE] if task.trial == 2 else []

    whole, cut = se.Runner(config, backend=agent).run_sync(trials=2).trials

    assert [verified(task, trial=trial)[0] for trial in (whole, cut)] == [whole.score, cut.score] == [1, None]


def test_it_refuses_what_would_change_a_score_and_writes_nothing(suite):
    def with_judge(judge):
        return suite.evolve(judges=judge)

    for config, fault in [
        (with_judge(support.always), "judge always: a task cannot carry your Python code"),
        (with_judge(judges.Contains("a", when=support.always)), "`when` function"),
        (with_judge(judges.AgentJudge("Is good")), "no agent program"),
        (with_judge(judges.SkillUsed("tea")), "which skills were installed"),
        (with_judge(judges.InlineCheck("return outputs['duration_s'] < 9")), 'reads "duration_s"'),
        (with_judge(judges.Rubric("Is good", model=support.judge_model({}))), "a model object"),
        (with_judge(judges.Rubric("Is good")), "needs a model to grade with"),
        (with_judge(judges.Rubric("Is good", model="ollama:qwen")), 'cannot reach "ollama:qwen"'),
        (suite.evolve(tools=[se.Tool("boil", lambda: "ok")]), "tools: a Harbor task cannot hold"),
        (suite.evolve(steps=[se.Step("one", prompt="Boil")]), "steps: a Harbor task cannot hold"),
        (suite.evolve(hooks={"before_each": "true"}), "hooks: a Harbor task cannot hold"),
        (suite.evolve(deny="Bash"), "deny: a Harbor task cannot hold"),
        (suite.evolve(mode="batch"), "has one case"),
        (suite.evolve(env={"API_KEY": "sk-1234567890abcdef"}), "would be written to a file"),
        (suite.evolve(dataset=[se.Case("a", "Brew", annotations={1: 2})]), "JSON cannot hold"),
        (se.Config(dataset=support.cases("a")), "No case has a judge"),
    ]:
        with pytest.raises(se.ConfigError) as raised:
            export.harbor(config, "tasks")
        assert fault in str(raised.value) and not list(Path().glob("tasks/*"))

    for folder, options, fault in [
        ("skills", {}, "not an empty folder"),
        ("skills/tea/tasks", {}, "tasks hold answers"),
        ("notes/tasks", {}, "tasks hold answers"),
        ("tasks", {"image": "python\nRUN true"}, "name of an image"),
    ]:
        with pytest.raises(se.ConfigError, match=fault):
            export.harbor(suite, folder, **options)


def test_it_names_what_the_tasks_go_without(suite):
    suite = suite.evolve(
        dataset=[suite.dataset["cup"], se.Case("bike", "Oil a chain", should_trigger=False)],
        judges=se.judge(name="length", weight=0)(lambda ctx: 7),
        max_turns=5,
        thresholds={"trials": {"min_mean": 0.5}},
    )

    result = export.harbor(suite, "tasks")

    assert list(result.tasks) == ["cup"] == [path.name for path in Path("tasks").iterdir()]
    assert [note.rpartition(": ")[2] for note in result.notes] == ["bike.", "cup.", "length.", "max_turns, thresholds."]
    metadata = tomllib.loads(Path("tasks/cup/task.toml").read_text())["metadata"]
    assert metadata["skilleval"]["notes"] == result.to_dict()["notes"] == list(result.notes)
