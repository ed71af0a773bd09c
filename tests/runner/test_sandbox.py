import sys
from pathlib import Path

import pytest

import skilleval as se
from skilleval import backends, events, judges
from tests.support import agent_that, always, cases, make_skill, run, trial, write

PROBE = """
import os, sys, tempfile
def can(act):
    try:
        act()
    except OSError:
        return False
    return True
project, home = os.environ["PROJECT"], os.environ["HOME"]
print(dict(
    write_workspace=can(lambda: open("out.txt", "w")),
    write_temporary=can(tempfile.mkstemp),
    read_skill=can(lambda: open(".claude/skills/tea/SKILL.md")),
    read_home=can(lambda: open(f"{home}/login")),
    write_home=can(lambda: open(f"{home}/new", "w")),
    write_project=can(lambda: open(f"{project}/new", "w")),
    read_golden=can(lambda: open(f"{project}/skills/tea/evals/golden.txt")),
    read_runs=can(lambda: open(f"{project}/eval/runs/r/suite.json")),
    others=len(os.listdir("../..")) - 1,
))
"""


@pytest.mark.agents
@pytest.mark.parametrize("project", ["project", "home/project"])
def test_under_bubblewrap_only_the_workspace_is_writable_and_the_project_is_hidden(project, monkeypatch, tmp_path):
    write("home/login", "me"), Path(project).mkdir()
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    monkeypatch.chdir(project)
    write("skills/tea/evals/golden.txt", "3 min")
    config = se.Config(skill=make_skill(), dataset=cases("a", "b"), judges=always, env={"PROJECT": str(Path.cwd())})
    agent = backends.Command([sys.executable, write("probe.py", PROBE).absolute()])
    done = se.Runner(config, backend=agent, sandbox=True).run_sync(run_id="r")

    for each in done.trials:
        assert each.status == "passed", each.error
        allowed = [name for name, could in eval(each.outputs.reply).items() if could]
        assert allowed == ["write_workspace", "write_temporary", "read_skill", "read_home"]
        assert list(each.outputs.files) == ["out.txt"]


def test_another_sandbox_is_a_function_that_wraps_the_command():
    def wrapper(argv, workspace):
        return ["env", f"CONFINED={workspace.name}", *argv]

    agent = backends.Command(["sh", "-c", "echo $CONFINED"])

    assert trial(agent, [always], runner={"sandbox": wrapper}).outputs.reply.strip() == "workspace"


def test_a_backend_that_cannot_be_confined_is_refused():
    with pytest.raises(se.ConfigError, match="sandbox: the function backend cannot honour"):
        run(agent_that(), [always], runner={"sandbox": lambda argv, workspace: argv})


def test_a_missing_bubblewrap_is_found_before_the_run(monkeypatch):
    monkeypatch.setenv("PATH", "")
    with pytest.raises(se.UnavailableError, match="apt install bubblewrap"):
        run(backends.Command([sys.executable]), [always], runner={"sandbox": True})


@pytest.mark.parametrize(
    ("call", "is_flagged"),
    [
        (lambda here: {"file_path": f"{here}/my goldens/a.txt"}, True),
        (lambda here: {"command": f"cd / && cat '{here}/my goldens/a.txt' | head"}, True),
        (lambda here: {"command": ["grep", "-r", "tea", f"{here}/skills/tea/evals"]}, True),
        (lambda here: {"command": f"ls {here}/eval/runs"}, True),
        (lambda here: {"command": f"cat {here}/skills/tea/SKILL.md /etc/hosts evals/a.txt ../x"}, False),
    ],
)
def test_without_a_sandbox_a_look_at_the_answers_is_flagged(call, is_flagged, recwarn):
    agent = agent_that(emits=[events.ToolCall("Bash", call(Path.cwd()))])
    done = trial(agent, [judges.Golden(write("my goldens/a.txt", "Done."))], skill=make_skill())

    assert any("suite's own files" in note for note in done.notes) == is_flagged
    assert any("sandbox=True" in str(each.message) for each in recwarn) == is_flagged


def test_competing_skills_and_plugins_of_skills_are_installed_beside_the_one_under_test():
    make_skill("skills/coffee"), make_skill("plugin/skills/cake"), make_skill("plugin/skills/tea", "Old.")
    write("skills/coffee/evals/answers.txt", "no")

    def agent(task):
        task.emit(events.SkillLoaded("coffee"))
        files = sorted(
            each.relative_to(task.skill.path.parent).as_posix()
            for each in task.workspace.rglob("*.*")
            if each.is_file()
        )
        return f"{files} {(task.skill.path / 'SKILL.md').read_text().split()[-1]}"

    options = {"skill": make_skill(), "other_skills": ["coffee"], "plugins": ["plugin"]}
    done = trial(agent, [always], dataset=cases("a", should_trigger=True), **options)

    assert done.outputs.reply == "['cake/SKILL.md', 'coffee/SKILL.md', 'tea/SKILL.md'] min."
    assert (done.triggered, done.status) == (False, "failed")
