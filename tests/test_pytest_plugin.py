"""Runs pytest itself, as a user does, in a project of its own."""

import io
import os
import subprocess
import sys
from contextlib import redirect_stderr, redirect_stdout
from pathlib import Path
from unittest.mock import patch
from xml.etree import ElementTree

import pytest

import skilleval as se
from tests.support import make_skill, write

pytestmark = pytest.mark.slow

CONFTEST = """
    import pytest

    @pytest.fixture
    def skilleval_backend(request):
        def agent(task):
            with open(request.config.rootpath / "calls.txt", "a") as calls:
                calls.write(task.case_id + "\\n")
            if task.case_id == "crash":
                raise RuntimeError("the kettle broke")
            is_good = task.case_id.startswith("good") or (task.case_id == "flaky" and task.trial != 2)
            return "Steep 3 min" if is_good else "No idea"

        return agent
"""
GUARDED_FIXTURE = """
    import pytest
    from skilleval import backends

    @pytest.fixture
    def skilleval_backend():
        return backends.ClaudeCode()
"""
JUDGE_FIXTURE = """
    import pytest

    @pytest.fixture(scope="session")
    def skilleval_judge_model():
        async def model(request):
            raise RuntimeError("my own judge was asked")

        return model
"""


def suite(folder, *names):
    make_skill(folder)
    cases = "".join(f"  - {{id: {each}, status: pinned, prompt: Brew {each}, contains: [min]}}\n" for each in names)
    write(f"{folder}/evals/cases.yaml", f"schema: 1\nskill: {Path(folder).name}\ncases:\n{cases}")


def eval_yaml(folder, *names, more="", execution="prompt: '{prompt}'"):
    for name in names:
        write(f"{folder}/cases/{name}/input.yaml", f"prompt: Brew {name}\n")
    check = "  - name: timed\n    check: return 'min' in outputs['conversation']\n"
    head = f"name: {folder}\nexecution:\n  {execution}\ndataset:\n  path: cases\n"
    write(f"{folder}/eval.yaml", f"{head}judges:\n{check}{more}")


class Session:
    """Runs in this process, which is much quicker, unless the test needs a `fresh` one."""

    def __init__(self, *arguments, fresh=False):
        write("pytest.ini", "[pytest]\nfilterwarnings = error::pytest.PytestWarning\n")
        arguments = ["--junitxml=report.xml", "--import-mode=importlib", "--assert=plain", *arguments]
        arguments += ["-p", "no:hypothesispytest"]  # only to start sooner
        if fresh:
            env = {name: each for name, each in os.environ.items() if not name.startswith("PYTEST_")}
            command = [sys.executable, "-m", "pytest", *arguments]
            done = subprocess.run(command, capture_output=True, encoding="utf-8", env=env, timeout=300)
            self.code, self.text = done.returncode, done.stdout + done.stderr
        else:
            with redirect_stdout(io.StringIO()) as output, redirect_stderr(output), patch.dict(os.environ):
                self.code = pytest.main(["--capture=no", "-p", "no:faulthandler", *arguments])
            self.text = output.getvalue()
        print(self.text)

    @property
    def outcomes(self):
        tests = ElementTree.parse("report.xml").iter("testcase")
        return {
            each.get("name"): next((mark.tag for mark in each if mark.tag != "properties"), "passed") for each in tests
        }

    @property
    def calls(self):
        return sorted(Path("calls.txt").read_text("utf-8").split()) if Path("calls.txt").exists() else []


@pytest.fixture
def project():
    write("conftest.py", CONFTEST)


def test_without_the_flag_it_collects_and_imports_nothing():
    suite("skills/tea", "good")
    write("test_other.py", "import sys\ndef test_other(): assert 'skilleval' not in sys.modules\n")

    assert Session("--skilleval-backend=claude-code", fresh=True).outcomes == {"test_other": "passed"}


def test_cases_pass_fail_or_are_errors_and_say_why(project):
    suite(".claude/skills/tea", "good", "bad", "crash", "flaky")
    write("skills/broken/evals/cases.yaml", "schema: 1\ncases: [")

    session = Session("--skilleval", "--skilleval-trials=3")

    expected = {"good": "passed", "bad": "failure", "crash": "error", "flaky": "failure", "(gate)": "error"}
    assert (session.code, session.outcomes) == (1, expected)
    for text in (
        "Prompt: Brew bad\nReply: No idea",
        "Could not measure: RuntimeError: the kettle broke",
        "2 of 3 trials passed.",
        "Could not measure: skills/broken/evals/cases.yaml:",
        "tea: 5/9 (56%), 3 errors, in eval/runs/",
    ):
        assert text in session.text
    assert "_pytest_plugin.py" not in session.text.partition("warnings summary")[0]


def test_runs_are_uploaded_to_a_store(project):
    suite("skills/tea", "good")
    store = Path("store").absolute().as_uri()

    assert Session("--skilleval", f"--skilleval-store={store}", "skills").code == 0
    assert [(summary.name, summary.exit_code) for summary in se.runs(store)] == [("tea", 0)]


def test_only_what_is_selected_is_paid_for(project):
    suite("skills/tea", "good", "good-too", "bad")
    suite("skills/cocoa", "good-cocoa", "bad-cocoa")

    session = Session(
        "--skilleval", "skills/tea", "skills/cocoa/evals/cases.yaml::good-cocoa", "-k", "good and not too"
    )

    assert (session.code, session.calls) == (0, ["good", "good-cocoa"])


def test_other_hidden_folders_and_a_dry_run_cost_nothing(project):
    suite(".claude/skills/tea", "good")
    suite(".claude/worktrees/old/skills/tea", "good-copy")
    suite(".venv/lib/site-packages/pack/tea", "good-installed")

    assert Session("--skilleval", "--setup-only").calls == []
    assert Session("--skilleval").calls == ["good"]


def test_a_fixture_can_skip_a_suite():
    suite("skills/tea", "good", "bad")
    write("conftest.py", "import pytest\n@pytest.fixture\ndef skilleval_backend(): pytest.skip('no key')\n")

    assert Session("--skilleval").outcomes == {"good": "skipped", "bad": "skipped"}


def test_xdist_workers_share_one_run_of_each_suite(project):
    names = [f"good-{number}" for number in range(8)]
    suite("skills/tea", *names, "bad")

    session = Session("--skilleval", "-n", "2", "--skilleval-runs-dir=kept", fresh=True)

    assert session.outcomes == dict.fromkeys(names, "passed") | {"bad": "failure"}
    assert session.calls == ["bad", *names]
    (folder,) = Path("kept").glob("2*")
    assert se.Run.load(folder).state == "finished"


def test_thresholds_decide_as_they_do_in_the_gate(project):
    eval_yaml("lenient", "good", "bad", more="thresholds:\n  timed: {min_pass_rate: 0.5}\n")

    whole = Session("--skilleval")
    assert (whole.code, whole.outcomes) == (0, {"good": "passed", "bad": "skipped", "(gate)": "passed"})
    assert Session("--skilleval", "-k", "bad or good").outcomes == {"good": "passed", "bad": "failure"}


def test_a_missed_threshold_fails_though_every_case_passes(project):
    more = "  - name: tone\n    check: return 0.2\nthresholds:\n  tone: {min_mean: 0.5}\n"
    eval_yaml("strict", "good", more=more)

    session = Session("--skilleval")

    assert session.outcomes == {"good": "passed", "(gate)": "failure"}
    assert "tone: the mean is 0.2" in session.text


@pytest.fixture
def installed_agent(tmp_path, monkeypatch):
    """A `claude` on PATH that leaves a mark when it is started."""
    write("bin/claude", f"#!/bin/sh\necho started >> {tmp_path}/calls.txt\nexit 1\n").chmod(0o755)
    monkeypatch.setenv("PATH", f"{tmp_path / 'bin'}{os.pathsep}{os.defpath}")
    monkeypatch.setenv("HOME", str(tmp_path / "home"))


def test_it_starts_no_agent_unless_asked(installed_agent):
    suite("skills/tea", "good")

    unasked = Session("--skilleval")

    assert (unasked.outcomes, unasked.calls) == ({"good": "error"}, [])
    assert "No backend was chosen" in unasked.text
    for option in ("--skilleval-paid", "--skilleval-backend=claude-code"):
        assert set(Session("--skilleval", option).calls) == {"started"}
        Path("calls.txt").unlink()


def test_it_uses_no_model_or_agent_but_the_users_own(project, installed_agent):
    graded = "  - name: kind\n    prompt: Is it kind?\n"
    eval_yaml("named", "good-named", more=f"{graded}models:\n  judge: claude-haiku-4-5\n")
    eval_yaml("pinned", "good-pinned", more=f"{graded}    model: claude-haiku-4-5\n")
    eval_yaml("own", "good-own", more=f"{graded}models:\n  judge: claude-haiku-4-5\n")
    rules = "inputs:\n  tools:\n    - {match: Bash, prompt: Allow only tests.}\nmodels:\n  hook: claude-haiku-4-5\n"
    eval_yaml("ruled", "good-ruled", more=rules)
    write("ruled/conftest.py", GUARDED_FIXTURE)
    eval_yaml("steps", "good-steps", execution="steps: [{id: one, prompt: Brew, runner: {type: claude-code}}]")
    write("own/conftest.py", JUDGE_FIXTURE)

    session = Session("--skilleval", "-rN")

    assert session.calls == ["good-own"]
    for user, count in (('the judge "kind"', 2), ("a step", 1), ("tool rules or a played user", 1)):
        assert session.text.count(f"did not choose, for {user}.") == count
    assert "my own judge was asked" in session.text


def test_a_suite_that_is_a_folder_is_collected(project):
    make_skill("tea")
    write("tea/evals/good/prompt.md", "Brew a cup")
    write("tea/evals/good/graders/timed.md", "---\ntype: regex\npattern: min\n---\n")
    write("tea/evals/test_beside.py", "def test_beside(): pass\n")

    assert Session("--skilleval").outcomes == {"good": "passed", "test_beside": "passed"}


def test_finding_no_suite_is_not_a_success():
    write("test_other.py", "def test_other(): pass\n")

    session = Session("--skilleval")

    assert session.code == pytest.ExitCode.USAGE_ERROR and "found no suite" in session.text
