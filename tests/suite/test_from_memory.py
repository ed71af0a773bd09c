"""Configs, skills and cases from memory, together with the rest of the library."""

import gc
import json
import os
import pickle
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import pytest

import skilleval as se
from skilleval import judges
from tests.support import always, cases, follows_skill, make_skill, statuses, write

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore::skilleval.SkillEvalWarning")]


def skill_text(body="Steep for 3 min."):
    return f"---\nname: tea\ndescription: Brews tea.\n---\n\n{body}\n"


def suite(body="Steep for 3 min.", golden="Steep for 3 min."):
    checks = [{"type": "Golden", "expected": {"text": golden}, "exact": True}]
    case = {"id": "cup", "prompt": "Brew", "files": {"menu.csv": {"text": "sencha"}}, "judges": checks}
    return {"skill": {"SKILL.md": skill_text(body), "run.sh": "#!/bin/sh\n"}, "cases": [case]}


def python(code, *arguments, **options):
    Path("tmp").mkdir(exist_ok=True)
    env = os.environ | {"TMPDIR": str(Path("tmp").absolute())}
    return subprocess.run([sys.executable, "-c", code, *arguments], env=env, capture_output=True, text=True, **options)


def test_the_agent_gets_the_skill_and_the_fixtures_and_no_answer():
    data, seen = suite(), {}
    data["skill"]["evals/evals.json"] = "{}"

    def agent(task):
        files = (path for path in task.workspace.rglob("*") if path.is_file())
        seen.update({path.relative_to(task.workspace).as_posix(): os.access(path, os.X_OK) for path in files})
        return follows_skill(task)

    run = se.Runner(se.Config.from_dict(data), backend=agent).run_sync()

    assert statuses(run) == ["passed"]
    assert seen == {"menu.csv": False, ".claude/skills/tea/SKILL.md": False, ".claude/skills/tea/run.sh": True}


def test_compare_rescore_history_and_report_name_no_temporary_path():
    runner = se.Runner(se.Config.from_dict(suite()), backend=follows_skill)
    old = suite("Boil it.")
    for baseline in (None, se.Config.from_dict(old), se.Skill.from_files(old["skill"])):
        comparison = runner.compare_sync(baseline, trials=1)
        assert (statuses(comparison.baseline), statuses(comparison.candidate)) == (["failed"], ["passed"])
    rescored = runner.evolve(se.Config.from_dict(suite(golden="Boil it."))).rescore_sync(comparison.candidate)
    assert statuses(rescored) == ["failed"]
    se.History("history").add(comparison)
    with pytest.raises(se.ConfigError, match=r"^baseline: tea is in no git repository"):
        runner.compare_sync("git:HEAD")
    del runner, baseline
    gc.collect()

    comparison.report("report.html")
    assert "Boil it." in Path("report.html").read_text(encoding="utf-8")
    assert [path for path in Path().rglob("*") if path.is_file() and b"skilleval-memory" in path.read_bytes()] == []


def test_a_skill_has_the_same_identity_as_in_a_folder():
    runs = [
        se.Runner(se.Config(skill=skill, dataset=cases("cup"), judges=always), backend=follows_skill).run_sync()
        for skill in (make_skill(), se.Skill.from_files({"SKILL.md": skill_text()}))
    ]

    assert runs[0].info.revision == runs[1].info.revision


def test_a_new_process_resumes_and_reuses_and_leaves_no_files():
    code = """
import json, sys, skilleval as se
def agent(task):
    print("ran")
    return task.skill.body
runner = se.Runner(se.Config.from_dict(json.loads(sys.argv[1])), backend=agent, reuse=True)
for run_id in sys.argv[2:]:
    (trial,) = runner.run_sync(run_id=run_id).trials
    print(trial.status, bool(trial.reused_from))
"""
    assert python(code, json.dumps(suite()), "a", check=True).stdout == "ran\npassed False\n"
    assert python(code, json.dumps(suite()), "a", "b", check=True).stdout == "passed False\npassed True\n"
    assert list(Path("tmp").iterdir()) == []


@pytest.mark.skipif(sys.platform != "linux", reason="Only Linux has the watchdog.")
def test_the_files_of_a_killed_process_are_removed():
    code = """
import os, skilleval as se
skill = se.Skill.from_files({"SKILL.md": "Steep."})
print(skill.path, flush=True)
os.kill(os.getpid(), 9)
"""
    assert "skilleval-memory" in python(code).stdout

    deadline = time.monotonic() + 60
    while list(Path("tmp").iterdir()) and time.monotonic() < deadline:
        time.sleep(0.05)
    assert list(Path("tmp").iterdir()) == []


def test_files_last_as_long_as_their_owner_and_a_pickle_carries_them():
    config = se.Config.from_dict(suite("Pour it once.", "Pour it once."))
    pickled, skill = pickle.dumps(config), config.load_skill()
    folder, golden = Path(skill.path), Path(config.dataset[0].judges[0].expected)
    assert pickle.loads(pickled) == config
    del config
    gc.collect()
    assert (folder.exists(), golden.exists()) == (True, False)
    del skill
    gc.collect()
    assert not folder.exists()

    assert statuses(se.Runner(pickle.loads(pickled), backend=follows_skill).run_sync()) == ["passed"]


def test_nothing_around_the_temporary_folder_is_found():
    write("tmp/.claude-plugin/plugin.json", '{"name": "host", "skills": "./"}')
    write("tmp/notes.md", "The host's.")
    subprocess.run(["git", "init", "-q", "tmp"], check=True)
    code = """
import skilleval as se
skill = se.Skill.from_files({"SKILL.md": "---\\nname: tea\\ndescription: Tea.\\n---\\nSee ../../../notes.md"})
def agent(task):
    print([path.name for path in task.workspace.parent.rglob("*.md")], task.plugins)
config = se.Config(skill=skill, dataset=[se.Case("a", "Brew")], judges=[lambda ctx: True])
print(*se.Runner(config, backend=agent).run_sync().notes)
"""
    listing, notes = python(code, check=True).stdout.splitlines()

    assert listing == "['SKILL.md'] ()"
    assert notes.startswith("tea refers to ../../../notes.md, which the agent will not find.")


def test_a_suite_inside_an_uploaded_skill_is_held_back_and_its_paths_are_not_followed():
    host_file = write("host/answer.txt", "The host's.").absolute()
    inner = {"skilleval": 1, "cases": [{"id": "a", "judges": [{"type": "Golden", "expected": str(host_file)}]}]}
    data = suite()
    data["skill"]["more/cases.json"] = json.dumps(inner)

    def agent(task):
        task.emit(se.events.ToolCall("Read", {"file_path": str(host_file)}))
        return follows_skill(task)

    run = se.Runner(se.Config.from_dict(data), backend=agent).run_sync()

    assert run.notes == ("Held back from the agent: tea/more/cases.json (a suite's answers).",)
    assert not run.trials[0].notes


def test_a_dataset_with_a_golden_from_memory_is_saved_with_its_content():
    dataset = se.Config.from_dict(suite()).dataset
    path = dataset.save("cases.yaml")

    assert "Steep for 3 min." in path.read_text()
    assert se.Dataset.load(path) == dataset


def test_a_skills_faults_come_at_once():
    with pytest.raises(se.ConfigError) as caught:
        se.Skill.from_files({"SKILL.md": 3, "../a": "", "b": "", "B": "", "b/c": ""})

    assert [problem.key for problem in caught.value.problems] == ["SKILL.md", "../a", "B", "b/c"]
    (problem,) = se.Skill.from_files({"tea/SKILL.md": "---\nname: tea\n---\n"}).problems
    assert str(problem) == "tea/SKILL.md:1: description is missing. Add it to the front matter."
    assert tempfile.gettempdir() not in str(caught.value)


def test_trusted_data_may_hold_paths_code_and_objects():
    make_skill("project/skills/tea")
    write("project/menu.csv", "sencha")
    data = {
        "root": "project",
        "skill": "tea",
        "env": {"A": "$B"},
        "steps": [{"id": "brew", "prompt": "{{ input.prompt }}"}],
        "hooks": {"before_each": [{"command": lambda ctx: None}]},
        "backend": follows_skill,
        "judges": [always, {"type": "Contains", "strings": ["3 min"], "when": always}],
        "cases": [{"id": "cup", "prompt": "Brew", "files": {"a": "menu.csv", "b": Path("menu.csv")}}, *cases("pot")],
    }
    config = se.Config.from_dict(data, trusted=True)

    assert set(config.dataset["cup"].files.values()) == {Path("project/menu.csv").absolute()}
    assert statuses(se.Runner(config).run_sync()) == ["passed", "passed"]


def test_rows_hold_the_columns_of_a_table_and_the_fields_of_a_case():
    nan = float("nan")
    rows = [
        {"id": 7.0, "Question": "Brew", "should_trigger": 1.0, "input.cups": 0.0, "tags": "a; b", "owner": "cafe"},
        {"id": nan, "Question": "Oil", "should_trigger": nan, "input.cups": nan, "tags": None, "owner": nan}
        | {"judges": [always, {"type": "Contains", "strings": ["oil"]}], "files": {"a": b"\0"}},
        {"id": 9.0, "Question": "Later", "status": "draft", "overrides": {"timeout": 5}},
    ]
    dataset = se.Dataset.from_records(iter(rows))

    assert list(dataset) == [
        se.Case("7", "Brew", should_trigger=True, input={"cups": 0}, tags=["a", "b"], annotations={"owner": "cafe"}),
        se.Case("2", "Oil", judges=[always, judges.Contains("oil")], files={"a": b"\0"}),
    ]
    assert dataset.drafts == (se.Case("9", "Later", overrides={"timeout": 5}, annotations={"status": "draft"}),)


def test_the_faults_of_rows_come_at_once():
    rows = [{"promt": "a"}, {"id": "x", "prompt": "b", "should_trigger": "maybe"}, {"id": "x", "prompt": "c"}]
    with pytest.raises(se.ConfigError) as caught:
        se.Dataset.from_records([*rows, {"prompt": "d", "judges": [{"type": "Regx"}]}])

    keys = {problem.key for problem in caught.value.problems}
    assert keys == {"rows[0].promt", "rows[1].should_trigger", "rows[2].id", "rows[3].judges[0].type"}


@pytest.mark.integrations
def test_a_dataframe_gives_the_cases_of_its_csv_file_whatever_its_types():
    import numpy as np
    import pandas as pd

    text = (
        'id,prompt,should_trigger,expectations,reference\n1,Brew,True,"Is hot\nIs green",18\n,Oil,,,\n3,Ride,False,,4\n'
    )
    path = write("cases.csv", text)
    frame = pd.read_csv(path)
    for rows in (
        frame,
        frame.convert_dtypes(),
        frame.astype("category"),
        frame.set_index("id"),
        frame.to_dict("records"),
    ):
        assert se.Dataset.from_records(rows) == se.Dataset.load(path)

    cells = {"prompt": ["a", "b"], "tags": [np.array(["x"]), pd.NA], "day": [pd.Timestamp("2024-05-01"), pd.NaT]}
    first, second = se.Dataset.from_records(pd.DataFrame(cells | {"input": [{"n": np.int64(2)}, None]}))
    assert (first.tags, first.annotations, json.dumps(first.input)) == (
        ("x",),
        {"day": "2024-05-01T00:00:00"},
        '{"n": 2}',
    )
    assert second == se.Case("2", "b")


@pytest.mark.integrations
def test_a_spreadsheets_empty_rows_are_left_out_as_they_are_from_its_file():
    import pandas as pd

    path = write("cases.csv", "id,prompt\n7,Brew\n,\n,Pour\n,\n")
    from_rows = se.Dataset.from_records(pd.read_csv(path))

    assert [(case.id, case.prompt) for case in from_rows] == [(case.id, case.prompt) for case in se.Dataset.load(path)]
    with pytest.raises(se.ConfigError, match=r"rows\[1\]\.prompt"):
        se.Dataset.from_records([{"id": None}, {"id": "a"}])
