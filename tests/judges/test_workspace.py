"""ctx.workspace() and judges.Command: tests on the workspace as the agent left it."""

import os
import shutil
import sys
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import skilleval as se
from skilleval import backends, judges
from tests.support import agent_that, always, make_skill, run, score, trial, write

pytestmark = pytest.mark.slow

HIDDEN_TEST = "from brew import minutes\n\ndef test_minutes():\n    assert minutes() == 3  # HIDDEN\n"
NAMES = st.sampled_from(["in.txt", "src/a.py", "src", "out/b.txt", "out", "new/deep/c.bin", "hook.txt"])
ACTIONS = st.lists(st.tuples(st.sampled_from(["write", "delete", "link", "folder", "chmod"]), NAMES), max_size=6)


def listing(root):
    """Everything in a folder, with what a program could tell about it."""
    return {
        path.relative_to(root).as_posix(): (
            str(path.readlink())
            if path.is_symlink()
            else "folder"
            if path.is_dir()
            else (path.read_bytes(), os.stat(path).st_mode & 0o100)  # noqa: PTH116
        )
        for path in root.rglob("*")
    }


def act(root, action, name):
    path = root / name
    if any(parent.is_symlink() or parent.is_file() for parent in path.parents):
        return
    if action == "chmod":
        if path.is_file() and not path.is_symlink():
            path.chmod(0o755)
        return
    shutil.rmtree(path) if path.is_dir() and not path.is_symlink() else path.unlink(missing_ok=True)
    path.parent.mkdir(parents=True, exist_ok=True)
    {"write": lambda: path.write_text(name), "link": lambda: path.symlink_to("x"), "folder": path.mkdir}.get(
        action, str
    )()


@settings(max_examples=40)
@given(ACTIONS, st.sampled_from([[], ["out"]]), st.sampled_from(["case", "batch"]), st.booleans())
def test_the_copy_is_the_workspace_as_the_agent_left_it(actions, outputs, mode, has_hook):
    left, seen = [], []

    def agent(task):
        for action, name in actions:
            act(task.workspace, action, name)
        left.append(listing(task.workspace))

    def look(ctx):
        with ctx.workspace() as folder:
            seen.append(listing(folder))
            shutil.rmtree(folder)
        return True

    hooks = {"before_each": "echo made > hook.txt; echo more >> in.txt"} if has_hook and mode == "case" else {}
    case = se.Case("a", "Work", files={"in.txt": b"input", "src/a.py": write("a.py", "A = 1")})
    config = se.Config(dataset=[case], outputs=outputs, mode=mode, hooks=hooks, judges=[always])
    first = se.Runner(config, backend=agent).run_sync()
    Path("a.py").unlink()
    again = se.Runner(se.Config(judges=[look])).rescore_sync(first)

    assert again.gate.passed, again.trials[0].error
    assert seen == left
    assert first.verify() == again.verify() == []


@pytest.mark.parametrize(("minutes", "status"), [(3, "passed"), (4, "failed")])
def test_hidden_tests_decide_and_replace_those_that_the_agent_edited(minutes, status):
    write("project/brew.py", "def minutes():\n    return 0\n"), write("hidden/test_brew.py", HIDDEN_TEST)
    script = (
        f"grep -r HIDDEN .; sed -i s/0/{minutes}/ brew.py; mkdir tests; echo 'def test_a(): pass' > tests/test_brew.py"
    )
    judge = judges.Command([sys.executable, "-m", "pytest", "-q"], files={"tests": "hidden"})
    case = se.Case("a", "Fix it", files={"brew.py": "project/brew.py"}, judges=[judge])

    done = run(backends.Command(["sh", "-c", script]), dataset=[case], root=Path.cwd(), resources=["."])

    (only,) = done.trials
    assert (only.status, only.outputs.reply, done.verify()) == (status, "", [])
    assert f"1 {status}" in only.scores["command"].reason


def test_hidden_tests_are_not_written_through_a_link():
    mine = write("mine/test_brew.py", "Mine")
    agent = backends.Command(["ln", "-s", str(mine.parent.absolute()), "tests"])
    judge = judges.Command(["grep", "-q", "Hidden", "tests/test_brew.py"], files={"tests/test_brew.py": b"Hidden"})

    assert (trial(agent, [judge]).status, mine.read_text()) == ("passed", "Mine")


@pytest.mark.parametrize(
    "argv", [["no-such-program"], ["./run.sh"], ["sh", "-c", "no-such-program"], [sys.executable, "-m", "no_such"]]
)
def test_a_command_that_cannot_start_is_an_error(argv):
    assert "could not start" in score(judges.Command(argv)).error


def test_a_command_that_runs_out_of_time_is_an_error():
    assert "ran out of time" in score(judges.Command(["sleep", "60"], timeout=1)).error


@pytest.mark.parametrize("argv", ["pytest -q", [], [3]])
def test_a_command_is_a_list_of_words(argv):
    with pytest.raises(se.ConfigError, match="argv: must be a list of words"):
        judges.Command(argv)


def test_dependencies_are_kept_for_a_command_and_a_failure_without_them_is_an_error():
    agent = agent_that(files={"node_modules/tea/index.js": "1" * 2**21, "env/pyvenv.cfg": "", "app.js": "2"})
    judge = judges.Command(["test", "-f", "node_modules/tea/index.js"])
    planned, unplanned = run(agent, [judge]), run(agent, [always])

    (later,) = se.Runner(se.Config(judges=[judge])).rescore_sync(unplanned).trials

    assert (planned.trials[0].status, list(planned.trials[0].outputs.files)) == ("passed", ["app.js"])
    assert later.status == "error"
    assert "lacks node_modules" in later.error


def test_a_workspace_that_was_not_kept_whole_is_an_error():
    agent = agent_that(files={"big.txt": "x" * 200})

    only = trial(agent, [judges.Command(["true"])], runner={"collector": se.Collector(max_bytes=100)})

    assert only.status == "error"
    assert "big.txt" in only.error


def test_inputs_and_other_files_with_a_secret_stay_out_of_the_runs_folder(monkeypatch):
    monkeypatch.setenv("TEA_TOKEN", "made-up-secret")
    case = se.Case("a", "Work", files={"in.env": write("in.env", "made-up-secret")})
    config = {"dataset": [case], "outputs": ["out"]}
    judge = judges.Command(["cmp", "in.env", "copy.env"])

    done = run(backends.Command(["cp", "in.env", "copy.env"]), [judge], **config)
    again = se.Runner(se.Config(judges=[judge], **config)).rescore_sync(done)

    assert done.gate.passed
    assert again.gate.passed
    files = [file for each in (done, again) for file in each.path.rglob("*") if file.is_file()]
    assert not [file for file in files if b"made-up-secret" in file.read_bytes()]


def test_one_judge_does_not_change_what_another_sees():
    case = se.Case("a", "Work", files={"menu.txt": b"Sencha"})

    only = trial(agent_that(), [judges.FileExists("menu.txt"), judges.Contains("Sencha")], dataset=[case])

    assert {name: each.value for name, each in only.scores.items()} == {"file_exists": True, "contains": False}


def test_a_rescore_finds_an_input_that_no_judge_had_named():
    done = run(agent_that(), [always], dataset=[se.Case("a", "Work", files={"menu.txt": b"Sencha"})])

    assert se.Runner(se.Config(judges=[judges.Contains("Sencha", path="menu.txt")])).rescore_sync(done).gate.passed


@pytest.mark.agents
def test_a_command_runs_in_the_sandbox_also_on_a_rescore(tmp_path):
    outside = write("outside.txt", "Mine").absolute()
    judge = judges.Command(["sh", "-c", f"test -f made.txt && ! cat {outside}"])
    runner = se.Runner(se.Config(dataset=[se.Case("a", "Work")], judges=[judge]), sandbox=True)

    done = runner.evolve(backend=backends.Command(["touch", "made.txt"])).run_sync()

    assert done.gate.passed
    assert runner.rescore_sync(done).gate.passed
    assert not runner.evolve(sandbox=False).rescore_sync(done).gate.passed


@pytest.mark.parametrize("outputs", [[], ["out"]])
@pytest.mark.parametrize("names", [("app", "zapp"), ("zapp", "app")])
def test_the_copy_keeps_the_order_in_which_files_were_changed(names, outputs):
    older, newer = names
    agent = backends.Command(["sh", "-c", f"echo > {older}; echo > {newer}; touch -t 200101010000 {older}"])

    assert trial(agent, [judges.Command(["test", newer, "-nt", older])], outputs=outputs).status == "passed"


def test_a_committed_skill_or_cache_leaves_the_copy_clean():
    commit = "git init -q; git add -A; git -c user.name=T -c user.email=t@example.com commit -qm Work"
    agent = backends.Command(["sh", "-c", f"mkdir __pycache__; touch a.py __pycache__/a.pyc; {commit}"])
    judge = judges.Command(["sh", "-c", 'git log --oneline && test -z "$(git status --porcelain)"'])

    assert trial(agent, [judge], skill=make_skill()).status == "passed"


@pytest.mark.parametrize(
    ("work", "argv"),
    [
        ("rm calc.py", [sys.executable, "-m", "calc"]),
        ("rm calc.py", [sys.executable, "calc.py"]),
        ("printf '#!/bin/sh\\nno-such-program' > run.sh; chmod +x run.sh", ["sh", "-c", "./run.sh"]),
    ],
)
def test_a_command_that_the_agent_broke_fails(work, argv):
    case = se.Case("a", "Work", files={"calc.py": b""})

    assert trial(backends.Command(["sh", "-c", work]), [judges.Command(argv)], dataset=[case]).status == "failed"


def test_a_folder_that_was_not_kept_is_not_taken_for_absent():
    done = run(agent_that(files={"node_modules/a.js": "1" * 2**21}), [always])

    again = se.Runner(se.Config(judges=[judges.Command(["test", "!", "-e", "node_modules"])])).rescore_sync(done)

    assert again.trials[0].status == "error"
