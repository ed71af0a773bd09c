import os
from pathlib import Path

import pytest

import skilleval as se
from skilleval import events, judges
from tests.support import always, cases, make_skill, run, trial, write


def everything_in(folder):
    return {path.relative_to(folder).as_posix(): path.read_text() for path in folder.rglob("*") if path.is_file()}


def test_no_golden_annotation_or_eval_file_reaches_the_workspace():
    skill = make_skill()
    write(skill / "scripts/brew.sh", "echo brewing").chmod(0o755)
    write(skill / "evals/goldens/cup.txt", "ANSWER")
    golden = write(skill / "expected/cup.txt", "ANSWER")
    (skill / "shortcut.txt").symlink_to("evals/goldens/cup.txt")
    seen = {}

    def agent(task):
        seen.update(everything_in(task.workspace.parent), task=repr(task) + repr(task.input) + repr(task.env))
        seen["runs"] = str(os.access(task.skill.path / "scripts/brew.sh", os.X_OK))

    case = se.Case("cup", "Brew", files={"menu.csv": b"oolong"}, annotations={"want": "ANSWER"}, reference="ANSWER")
    for _ in range(2):
        run(agent, [judges.Golden(golden)], skill=skill, dataset=[case], runner={"runs_dir": skill / "runs"})

    assert sorted(name for name in seen if "/" in name) == [
        "workspace/.claude/skills/tea/SKILL.md",
        "workspace/.claude/skills/tea/scripts/brew.sh",
        "workspace/menu.csv",
    ]
    assert seen["runs"] == "True"
    assert "ANSWER" not in str(seen)


@pytest.mark.parametrize("concurrency", [1, 10])
def test_trials_see_one_skill_and_nothing_of_each_other(concurrency):
    workspaces = []

    def agent(task):
        workspaces.append(task.workspace)
        visible = sorted(everything_in(task.workspace.parent))
        write(task.workspace / f"{task.case_id}.txt", "mine")
        write(task.skill.path / "SKILL.md", "vandalised")
        return f"{visible} {task.skill.body}"

    result = run(agent, [always], skill=make_skill(), dataset=cases(*"abcdefghij"), runner={"concurrency": concurrency})

    assert {each.outputs.reply for each in result.trials} == {
        "['workspace/.claude/skills/tea/SKILL.md'] Steep for 3 min."
    }
    assert len(set(workspaces)) == 10
    assert not any(path.exists() or path.is_relative_to(Path.cwd()) for path in workspaces)
    assert se.Skill.load("skills/tea").body == "Steep for 3 min."


def test_a_baseline_has_no_skill_and_no_trigger_check():
    seen = []

    def agent(task):
        seen.append((task.case_id, task.skill is not None, sorted(everything_in(task.workspace))))
        task.emit(events.Message("Hello"))

    dataset = [
        se.Case("cup", "Brew", judges=[always], should_trigger=True),
        se.Case("bike", "Oil", should_trigger=False),
    ]
    comparison = se.Runner(se.Config(skill=make_skill(), dataset=dataset), backend=agent).compare_sync(trials=1)

    staged = [".claude/skills/tea/SKILL.md"]
    assert sorted(seen) == [("bike", True, staged), ("cup", False, []), ("cup", True, staged)]
    assert [(each.status, list(each.scores)) for each in comparison.baseline.trials] == [("passed", ["always"])]


def test_editing_the_skill_during_a_run_does_not_change_what_runs():
    skill = make_skill()

    def agent(task):
        make_skill(body="Edited meanwhile.")
        return (task.skill.path / "SKILL.md").read_text()

    result = run(agent, [judges.Contains("3 min")], skill=skill, trials=3, runner={"concurrency": 1})

    assert result.pass_rate == 1.0


def test_the_agent_gets_an_allow_listed_environment(monkeypatch):
    monkeypatch.setenv("UNRELATED", "private")
    monkeypatch.setenv("SHOP", "harbour")
    env = {"SHOP": "$SHOP", "GONE": "$NOT_SET_ANYWHERE", "PRICE": "5$"}
    seen = {}

    trial(lambda task: seen.update(task.env), [always], env=env)

    assert (seen["SHOP"], seen["PRICE"], seen["PATH"]) == ("harbour", "5$", os.environ["PATH"])
    assert not {"UNRELATED", "GONE"} & seen.keys()


@pytest.mark.parametrize("how", ["cases", "filter", "draft", "file"])
def test_the_answers_of_cases_that_do_not_run_are_hidden_too(how):
    write("README.md", "Tea")
    both = [se.Case(each, "Brew", judges=[judges.Golden(write(f"answers/{each}.txt", "3 min"))]) for each in "ab"]
    dataset = {
        "cases": lambda: both,
        "filter": lambda: se.Dataset(both).filter(ids="a"),
        "draft": lambda: se.Dataset(both[:1], drafts=both[1:]),
        "file": lambda: se.Dataset(both).save("answers/cases.yaml"),
    }[how]()

    def agent(task):
        return str([each.name for each in task.workspace.rglob("*.*") if "schema" not in each.name])

    done = se.Runner(se.Config(dataset=dataset, resources=["."]), backend=agent).run_sync(cases="a")

    assert done.trials[0].outputs.reply == "['README.md']"
