"""What may enter a workspace, by every route."""

import json
import shutil
from functools import partial
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import skilleval as se
from skilleval import backends, events, export, judges
from skilleval._runner import runner as runner_module
from tests.support import agent_that, always, cases, commit, git, make_skill, run, write

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore::skilleval.SkillEvalWarning")]

EVALS = json.dumps({"evals": [{"id": 1, "prompt": "Brew", "contains": ["ANSWER"]}]})
GRADING = json.dumps({"expectations": [{"text": "ANSWER", "passed": True}]})
ANSWERS = {
    "evals.json": {"more/evals.json": EVALS},
    "a table": {"checks/cases.csv": "id,prompt,contains\n1,Brew,ANSWER\n"},
    "a suite of any name": {"smoke.yaml": "- prompt: Brew\n  expectations: [ANSWER]\n"},
    "eval.yaml": {
        "eval/eval.yaml": "execution: {prompt: '{prompt}'}\ndataset: {path: ../data}\n",
        "eval/notes.md": "ANSWER",
        "data/a/input.yaml": "prompt: Brew",
        "data/a/reference.md": "ANSWER",
    },
    "a case folder": {"c/input.yaml": "prompt: Brew", "c/annotations.yaml": "want: ANSWER"},
    "an iteration": {"old/iteration-2/first/eval_metadata.json": "{}", "old/iteration-2/first/reply.md": "ANSWER"},
    "a grading": {"result.json": GRADING},
    "feedback": {"notes.json": '{"format": 1, "reviews": [{"run_id": "r", "note": "ANSWER"}]}'},
    "a script": {"check.py": "import skilleval as se\nse.Case('a', 'Brew', reference='ANSWER')\n"},
}
ORDINARY = {
    "assets/evals.json": EVALS,
    "references/grading.json": GRADING,
    "scripts/evaluate.py": "print('evals')",
    "queries.json": '[{"query": "SELECT 1"}]',
    "faq.csv": "question,answer\nWhy?,Because\n",
    "tickets.csv": '\ufeff"case_id","status"\n"1","open"\n',
    "page.html": "<!doctype html><html><title>skilleval</title></html>",
    "junit.xml": '<?xml version="1.0"?>\n<testsuites name="x"/>',
    "README.md": "# Tea\n\n**Gate: green (exit code 0)**\n",
    "workspace/iteration-1/plan.md": "Boil",
    "expected/shape.txt": "A cup",
    ".env.example": "KEY=",
}


def lists_files(task):
    top = task.workspace.parent
    files = sorted(path for path in top.rglob("*") if path.is_file())
    return json.dumps({path.relative_to(top).as_posix(): path.read_text(errors="replace") for path in files})


def seen_in(result):
    return json.loads(result.trials[0].outputs.reply)


def names_in(result):
    return sorted(name.rpartition("/")[2] for name in seen_in(result))


def by_route(route, folder):
    """The settings that hand the agent this folder."""
    if route == "link":
        skill = make_skill(folder.parent / "tea")
        (skill / "shared").symlink_to(folder.absolute())
        return {"skill": skill}
    if route == "plugins":
        write(folder / "commands/brew.md", "Brew")
    return {
        "skill": lambda: {"skill": make_skill(folder)},
        "other_skills": lambda: {"other_skills": [make_skill(folder)]},
        "resources": lambda: {"resources": [folder.as_posix()]},
        "plugins": lambda: {"plugins": [folder]},
        "fixture": lambda: {"dataset": cases("cup", files={"in": folder})},
    }[route]()


class TakesPlugins(backends.Backend):
    name = "lister"
    supports = frozenset({"plugins"})

    async def __call__(self, task):
        return lists_files(task)


@pytest.mark.parametrize("route", ["skill", "other_skills", "resources", "plugins", "fixture", "link"])
def test_no_kind_of_answer_gets_in_by_any_route_and_each_is_named(route):
    for number, files in enumerate(ANSWERS.values()):
        for name, text in files.items():
            write(f"stuff/{number}/{name}", text)
    write("stuff/menu.txt", "oolong")

    result = run(TakesPlugins(), [always], **by_route(route, Path("stuff")))

    assert [name for name, text in seen_in(result).items() if "ANSWER" in text] == []
    assert "menu.txt" in names_in(result)
    (note,) = (note for note in result.notes if note.startswith("Held back"))
    assert all(f"/{number}/" in note for number in range(len(ANSWERS)))


@settings(max_examples=12)
@given(ordinary=st.sets(st.sampled_from(sorted(ORDINARY))), answers=st.sets(st.sampled_from(sorted(ANSWERS))))
def test_a_skill_keeps_its_ordinary_files_and_its_digest_whatever_lies_beside_them(ordinary, answers):
    shutil.rmtree("skills", ignore_errors=True)
    skill = make_skill()
    for name in ordinary:
        write(skill / name, ORDINARY[name])
    digest = se.Skill.load(skill).digest
    for kind in answers:
        for name, text in ANSWERS[kind].items():
            write(skill / name, text)

    result = run(lists_files, [always], skill=skill)

    assert {name.partition("/tea/")[2] for name in seen_in(result)} == {"SKILL.md", *ordinary}
    assert result.info.skill.digest == digest


def test_our_own_reports_and_exports_are_known_under_any_name():
    write("project/README.md", "Tea")
    config = se.Config(skill=make_skill(), dataset=cases("cup"), judges=[judges.Contains("ANSWER")])
    runner = se.Runner(config, backend=agent_that())
    comparison = runner.compare_sync(trials=1)
    first, history = comparison.candidate, se.History("project/kept")
    history.add(first)
    matrix = runner.matrix_sync(models=["a", "b"], trials=1)
    results = [first, comparison, history, matrix, se.run_all_sync([config], backend=agent_that())]
    for number, result in enumerate([*results, first.trials[0], config.dataset]):
        export.csv(result, f"project/{number}.a"), export.markdown(result, f"project/{number}.b")
    for number, result in enumerate(results):
        result.report(f"project/{number}.c")
    export.junit(first, "project/d"), export.atif(first.trials[0], "project/e")
    export.skill_creator(comparison, "project/f")
    shutil.copytree(first.path, "project/g")

    assert names_in(run(lists_files, [always], resources=["project"])) == ["README.md"]


def test_a_golden_of_a_suite_elsewhere_in_the_repository_stays_out():
    write("data/menu.txt", "oolong"), write("data/cup.txt", "ANSWER")
    other = se.Case("a", "Brew", judges=[judges.Golden("data/cup.txt")])
    se.Dataset([other]).save(make_skill("skills/coffee") / "evals/cases.yaml")
    commit()

    assert names_in(run(lists_files, [always], resources=["data"])) == ["menu.txt"]


def test_links_and_worktrees_do_not_lead_to_answers():
    write("README.md", "Tea"), write(make_skill() / "evals/goldens/cup.txt", "ANSWER")
    golden = write("want.txt", "ANSWER")
    Path("folder").symlink_to("skills/tea/evals"), Path("file").symlink_to("skills/tea/evals/goldens/cup.txt")
    commit(), git("worktree", "add", "-q", "trees/feature")

    result = run(lists_files, [always], dataset=cases("cup", judges=judges.Golden(golden)), resources=["."])

    assert names_in(result) == ["README.md", "SKILL.md"]


def test_a_version_from_git_loses_its_gradings_too():
    skill = make_skill()
    write(skill / "result.json", GRADING), commit(), (skill / "result.json").unlink()
    runner = se.Runner(se.Config(skill=skill, dataset=cases("cup"), judges=always), backend=lists_files)

    assert names_in(runner.compare_sync(baseline="git:HEAD", trials=1).baseline) == ["SKILL.md"]


def suite_with_files(*files):
    skill = make_skill()
    write(skill / "evals/menu.json", "{}"), write(skill / "evals/goldens/cup.json", "ANSWER")
    case = {"id": 1, "prompt": "Brew", "files": files, "contains": ["ANSWER"]}
    write(skill / "evals/evals.json", json.dumps({"evals": [case]}))
    return se.Config.load(skill)


@pytest.mark.parametrize("files", [["evals/"], ["evals/*"], ["evals/*.json", "evals/*/*.json"]])
def test_a_folder_or_a_glob_of_fixtures_leaves_the_answers_out_and_says_so(files):
    config = suite_with_files(*files)
    with pytest.warns(se.SkillEvalWarning, match="Held back from the fixtures"):
        result = se.Runner(config, backend=lists_files).run_sync()

    assert names_in(result) == ["SKILL.md", "menu.json"]
    assert any("evals.json" in note and "goldens" in note for note in se.Run.load(result.path).notes)
    assert "fixture-held-back" in [finding.code for finding in config.dataset.lint()]


def test_an_answer_that_is_named_goes_in_with_a_finding():
    config = suite_with_files("evals/*.json", "evals/evals.json")

    comparison = se.Runner(config, backend=lists_files).compare_sync(trials=1)

    assert "evals.json" in names_in(comparison.candidate)
    assert any(note.startswith("In the candidate: The agent is given answers") for note in comparison.notes)
    assert "answer-in-fixture" in [finding.code for finding in config.dataset.lint()]


def test_a_rescored_baseline_still_says_that_it_had_the_skill():
    runner = se.Runner(suite_with_files("SKILL.md"), backend=agent_that())
    first = runner.compare_sync(trials=1)

    again = se.compare(runner.rescore_sync(first.baseline), first.candidate)

    assert any(note.startswith("In the baseline: The agent is given the skill") for note in again.notes)


def test_a_suite_among_the_fixtures_is_an_input():
    write("skills/tea/evals/files/sample/evals/evals.json", EVALS), make_skill("skills/tea/evals/files/sample")

    result = se.Runner(suite_with_files("evals/files/sample"), backend=lists_files).run_sync()

    assert "workspace/sample/evals/evals.json" in seen_in(result)
    assert result.info.held_back == ()


@pytest.mark.parametrize("how", ["file", "copy", "part", "resource", "read", "text", "installed", "not at all"])
def test_a_baseline_that_got_at_the_skill_is_flagged(how):
    skill = make_skill(body="Steep for three minutes.\n\nSee references/heat.md.")
    text = (skill / "SKILL.md").read_text()
    write("docs/copy.md", text.replace("\n", "\r\n") if how == "resource" else "Tea")
    files = {
        "file": {"a.md": skill / "SKILL.md"},
        "copy": {"a.md": text.encode()},
        "part": {"a.md": write(skill / "references/heat.md", "80 C")},
    }
    emits = {
        "read": [events.ToolCall("Bash", {"command": f"head {skill.absolute()}/SKILL.md"})],
        "text": [events.ToolCall("Fetch", {}, id="1"), events.ToolResult(text, id="1")],
        "installed": [events.SkillLoaded("tea")],
    }
    dataset = cases("cup", files=files.get(how, {"menu.csv": write(skill / "menu.csv", "oolong")}))
    config = se.Config(skill=skill, dataset=dataset, judges=always, resources=["docs"])

    comparison = se.Runner(config, backend=agent_that(emits=emits.get(how, ()))).compare_sync(trials=1)

    flags = [note for note in comparison.notes if "the skill that this run should lack" in note]
    assert [flag.partition(":")[0] for flag in flags] == ([] if how == "not at all" else ["In the baseline"])
    assert all(flag in " ".join(str(comparison).split()) for flag in flags)


@pytest.mark.parametrize("ignored", [".env\nbuild/\n", "skills/\n"])
def test_an_ignored_env_file_reaches_neither_the_run_nor_the_history(ignored):
    skill = make_skill()
    write(".gitignore", ignored), write(skill / "build/brew.js", "brew()"), commit()
    write(skill / ".env", "PIN=made-up-value")

    result = run(lists_files, [always], skill=skill)
    se.History("history").add(result)

    assert names_in(result) == ["SKILL.md", "brew.js"]
    assert list(Path().rglob(".env")) == [skill / ".env"]
    assert any(".env (git-ignored secrets)" in note for note in result.notes)


def as_the_release_ran_it(config, monkeypatch):
    """A run with the files and the hashes of 0.1.0, which held back less and did not record what."""
    with monkeypatch.context() as patch:
        patch.setattr(runner_module, "make_plan", partial(runner_module.make_plan, as_released=True))
        patch.setattr("skilleval._runner.plan.planner.held_back_paths", lambda admission: None)
        return se.Runner(config, backend=lists_files).run_sync(run_id="old")


@pytest.mark.parametrize("route", ["skill", "resources", "fixture"])
def test_an_old_run_that_saw_answers_resumes_and_compares_with_a_note_and_is_not_skipped(route, monkeypatch):
    write("stuff/result.json", GRADING), write("stuff/menu.txt", "oolong")
    config = se.Config(**{"dataset": cases("cup"), **by_route(route, Path("stuff"))}, judges=always)
    old = as_the_release_ran_it(config, monkeypatch)
    assert "result.json" in names_in(old)

    runs = se.run_all_sync([config], backend=lists_files, skip_green=True)
    comparison = se.compare(old, *runs.runs.values())
    resumed = se.Runner(config, backend=lists_files).run_sync(run_id="old", trials=2)

    assert runs.skipped == ()
    assert len(comparison.cases) == 1
    for notes in (comparison.notes, resumed.notes):
        assert any("could see" in note and "result.json" in note for note in notes)
    assert ["ANSWER" in trial.outputs.reply for trial in resumed.trials] == [True, False]


@pytest.mark.agents
def test_the_sandbox_hides_every_worktree_and_their_history(monkeypatch, tmp_path):
    Path("scratch").mkdir(), Path("main").mkdir()
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path / "scratch"))
    monkeypatch.chdir("main")
    write(make_skill() / "evals/evals.json", EVALS), commit()
    git("worktree", "add", "-q", "../one"), git("worktree", "add", "-q", "../two")
    monkeypatch.chdir("../one")
    file = "skills/tea/evals/evals.json"
    look = f"cd {tmp_path}; cat main/{file} two/{file}; git --git-dir=main/.git show HEAD:{file}; echo looked"
    runner = se.Runner("skills/tea", backend=backends.Command(["sh", "-c", look]))

    assert runner.run_sync().trials[0].outputs.reply.count("ANSWER") == 3
    assert runner.evolve(sandbox=True).run_sync().trials[0].outputs.reply.strip() == "looked"


def test_a_case_id_of_wide_letters_fits_the_file_system():
    wide = "\U00020000" * 70
    result = run(agent_that(files={"a.txt": "a"}), [always], dataset=cases(wide, f"{wide}b"), trials=2)

    assert [trial.status for trial in result.trials] == ["passed"] * 4
    assert len(list((result.path / "cases").iterdir())) == 4
