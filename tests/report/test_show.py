import html
import json
import random
import re
import subprocess
import sys

import pytest

import skilleval as se
from skilleval import events
from skilleval._report import frame
from skilleval._report.limits import NOTEBOOK
from tests import support
from tests.report import samples

pytestmark = pytest.mark.slow


def page_in(shown):
    (source,) = re.findall(r'srcdoc="([^"]*)"', shown._repr_html_())
    return html.unescape(source)


def test_the_frame_holds_the_same_page_as_the_report(comparison):
    history = se.History("history")
    history.add(comparison)
    runner = se.Runner(se.Config(dataset=support.cases("a"), judges=support.always), backend=support.agent_that())
    matrix = runner.matrix_sync(models=["small", "large"], trials=2)

    for result in (comparison.candidate, comparison, history, matrix):
        shown = result.show()

        assert page_in(shown) == result.report("report.html").read_bytes().decode()
        assert repr(shown) == str(result)


def test_no_text_of_an_agent_leaves_the_frame():
    text = "\"'></iframe><b>tea</b> &quot; \udce9"
    run = support.run(support.agent_that(text), lambda ctx: (False, text))

    shown = run.show(height=300)._repr_html_()

    assert re.findall(r"<(/?\w+)", shown) == ["style", "/style", "iframe", "/iframe"]
    assert 'sandbox="allow-scripts allow-downloads"' in shown and "height: 300px" in shown
    assert shown.encode()


@pytest.mark.parametrize("height", [0, -5, 500.5, "500px", None, True])
def test_a_bad_height_is_refused(comparison, height):
    with pytest.raises(se.ConfigError, match="height must be a whole number of pixels"):
        comparison.show(height=height)


def test_it_needs_no_ipython(comparison):
    script = (
        "import sys; sys.modules['IPython'] = None; import skilleval as se\n"
        "print('<iframe' in se.Run.load(sys.argv[1]).show()._repr_html_())"
    )

    assert subprocess.check_output([sys.executable, "-c", script, comparison.candidate.path]).strip() == b"True"


def test_a_large_run_keeps_its_worst_cases_and_says_what_is_left_out(monkeypatch):
    monkeypatch.setattr(frame, "NOTEBOOK", NOTEBOOK._replace(trials=7))

    def agent(task):
        if task.case_id == "c6":
            raise RuntimeError("No kettle.")
        return f"Reply to {task.case_id} #{task.trial}."

    dataset = support.cases(*(f"c{n}" for n in range(10)))
    run = support.run(agent, lambda ctx: ctx.case.id != "c8", dataset=dataset, trials=2)

    page = page_in(run.show())

    assert re.findall(r'<th scope="row"><b>(\w+)', page) == ["c0", "c6", "c8"]
    assert re.findall(r'data-trial="(\d+)"', page) == list("012345")
    assert "Reply to c8 #2." in re.search(r'id="trial-5">(.*?)</script>', page, re.DOTALL)[1]
    assert "3 of 10 cases" in page and "16/18" in html.unescape(page).replace(" of ", "/")
    assert len(json.loads(re.search(r'id="data">(.*?)</script>', page)[1])["trials"]) == 6


def test_long_transcripts_and_pictures_are_cut_to_fit_a_notebook():
    def agent(task):
        luck = random.Random(task.case_id)
        for _ in range(40):
            task.emit(events.Message(luck.randbytes(2_500).hex()))
        support.write(task.workspace / "chart.png", samples.CHART + luck.randbytes(300_000))
        return "Done."

    run = support.run(agent, support.always, dataset=support.cases(*"abcdefghijklmnop"))

    shown = run.show()

    assert len(shown._repr_html_()) < 4_000_000 < run.report("report.html").stat().st_size / 2
    assert "Not shown: the report holds at most" in page_in(shown)


def test_failures_are_the_trials_that_did_not_pass(comparison):
    run = comparison.candidate

    assert {trial.status for trial in run.failures} == {"failed", "error"}
    assert len(run.failures) == len(run.trials) - run.tally.passed
    assert all(trial.reasons for trial in run.failures)


@pytest.mark.integrations
def test_jupyter_displays_it_once_wherever_it_is_called(comparison, tmp_path, monkeypatch):
    import nbformat
    from nbclient import NotebookClient

    for name in ("JUPYTER_DATA_DIR", "JUPYTER_RUNTIME_DIR", "IPYTHONDIR"):
        monkeypatch.setenv(name, str(tmp_path / name))
    frames = {
        f"import skilleval as se\nrun = se.Run.load({str(comparison.candidate.path)!r})": 0,
        "run.show()": 1,
        "for _ in range(2):\n    run.show()": 2,
        "display(run.show())": 1,
        "kept = run.show()": 1,
        "kept": 1,
    }
    notebook = nbformat.v4.new_notebook(cells=[nbformat.v4.new_code_cell(source) for source in frames])

    NotebookClient(notebook, timeout=300, startup_timeout=300).execute()

    assert {cell.source: len(cell.outputs) for cell in notebook.cells} == frames
    assert all("<iframe" in output.data["text/html"] for cell in notebook.cells for output in cell.outputs)
