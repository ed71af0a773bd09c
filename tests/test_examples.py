"""Runs each example as its reader would. The quickstart needs a model, and is tested with the local backend."""

import json
import os
import runpy
import shutil
import subprocess
import sys
from pathlib import Path
from xml.etree import ElementTree

import pytest

import skilleval as se
from skilleval import backends

pytestmark = pytest.mark.slow

EXAMPLES = Path(__file__).parent.parent / "examples"


def output_of(*command):
    done = subprocess.run(command, capture_output=True, encoding="utf-8", timeout=600)
    assert (done.returncode, done.stderr) == (0, ""), done.stdout
    return done.stdout


@pytest.fixture
def example(monkeypatch, capsys):
    """Runs a script, and gives what it printed."""
    monkeypatch.syspath_prepend(EXAMPLES)

    def run(name):
        try:
            runpy.run_path(str(EXAMPLES / name), run_name="__main__")
        except SystemExit as stop:
            assert stop.code == 0
        return capsys.readouterr().out

    return run


def stored_runs():
    return [se.Run.load(each) for each in Path("eval/runs").glob("*/run.json")]


def test_custom_judges(example):
    output = example("custom_judges.py")

    (run,) = stored_runs()
    assert {each.case_id: each.status for each in run.trials} == {
        "wifi": "passed",
        "parking": "passed",
        "plant": "failed",
    }
    assert run.judges["brevity"].mean == 4
    assert 'The reply should name "Fern"' in output


def test_iterations(example):
    output = example("iterations.py").lower()

    assert "add the building: better" in output and "reword the opening: inconclusive" in output
    assert "the current best is v1" in output
    assert Path("eval/history.html").is_file()


def test_the_ci_script_gives_the_exit_code_and_the_reports(monkeypatch):
    monkeypatch.setenv("GITHUB_STEP_SUMMARY", "summary.md")
    gate = runpy.run_path(EXAMPLES / "ci.py")["gate"]
    skill = str(EXAMPLES / "skills/office-guide")

    assert gate(skill, lambda task: task.emit(se.events.Message("No idea."))) == 1
    assert ElementTree.parse("eval/junit.xml").getroot().get("failures") == "12"
    assert "6/18" in Path("summary.md").read_text("utf-8") and Path("eval/report.html").is_file()
    assert gate(skill, backends.Command("no-such-agent")) == gate("no/such/skill", None) == 2


def test_the_notebook_is_stored_without_outputs():
    cells = json.loads((EXAMPLES / "notebook.ipynb").read_bytes())["cells"]

    assert [each["id"] for each in cells if each.get("outputs") or each.get("execution_count")] == []


@pytest.mark.integrations
def test_the_notebook_runs_in_a_kernel(tmp_path, monkeypatch):
    import nbformat
    from nbclient import NotebookClient

    for name in ("JUPYTER_DATA_DIR", "JUPYTER_RUNTIME_DIR", "IPYTHONDIR"):
        monkeypatch.setenv(name, str(tmp_path / name))
    monkeypatch.setenv("PATH", f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}")
    monkeypatch.chdir(shutil.copytree(EXAMPLES, tmp_path / "examples", ignore=shutil.ignore_patterns("eval")))
    notebook = nbformat.read("notebook.ipynb", as_version=4)

    NotebookClient(notebook, timeout=300, startup_timeout=300).execute()

    outputs = [each for cell in notebook.cells for each in cell.get("outputs", ())]
    results = [each.data for each in outputs if each.output_type == "execute_result"]
    dataset, run, trial, lift, frame, _ = (each.get("text/html") for each in results)
    assert "door-code" in dataset and "6/6" in run and "Kestrel" in trial and "better" in lift.lower()
    assert "printer" in frame and Path("eval/lift.html").is_file()
    assert [each.text for each in outputs if "Warning" in each.get("text", "")] == []


@pytest.mark.integrations
def test_a_users_scripts_pass_strict_type_checks():
    folder = shutil.copytree(EXAMPLES, "scripts", ignore=shutil.ignore_patterns("skills", "eval"))
    # With --strict an unused ignore is an error, so this proves that the package's types are seen.
    Path(folder, "wrong.py").write_text(
        'import skilleval as se\nse.Runner("tea").run_sync(trials="3")  # type: ignore[arg-type]\n', "utf-8"
    )

    assert output_of(sys.executable, "-m", "mypy", "--strict", folder).startswith("Success")


@pytest.mark.integrations
def test_the_workflow_passes_actionlint():
    assert shutil.which("actionlint"), "Put actionlint on PATH."

    assert output_of("actionlint", EXAMPLES / "github-workflow.yml") == ""
