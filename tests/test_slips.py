"""The usual slips of a new user get a message with the fix, before anything is spent."""

from functools import wraps
from pathlib import Path

import pytest

import skilleval as se
from skilleval import export, improve, judges, models
from tests.support import agent_that, always, cases, trial

CONFIG = se.Config(dataset=cases("cup"), judges=[always])


@pytest.mark.parametrize(
    "use",
    [
        lambda run: se.compare(run, run),
        lambda run: se.History("history").add(run),
        lambda run: export.junit(run, "junit.xml"),
        lambda run: export.csv(run, "trials.csv"),
        lambda run: export.skill_creator(run, "iteration-1"),
        export.markdown,
        export.atif,
        export.mlflow,
        se.Runner,
    ],
)
def test_a_forgotten_await_is_named(use):
    pending = se.Runner(CONFIG, backend=agent_that()).run()

    with pytest.raises(se.ConfigError, match=r"^Runner\.run\(\) was not awaited.*_sync twin"):
        use(pending)
    pending.close()


@pytest.mark.parametrize("outputs", [[se.Output], se.Output, [{"path": "output"}], {"path": "output"}, [["a"]], None])
def test_what_is_not_an_output_is_not_taken_for_a_folders_name(outputs):
    with pytest.raises(se.ConfigError, match=r"^outputs: .* is not an output\. Give Output"):
        CONFIG.evolve(outputs=outputs)


@pytest.mark.parametrize("outputs", ["output", Path("output"), [Path("output")], se.Output("output")])
def test_a_path_stands_for_an_output(outputs):
    assert CONFIG.evolve(outputs=outputs).outputs == (se.Output("output"),)


@pytest.mark.parametrize(
    "slip",
    [
        lambda: se.Output(["a", "b"]),
        lambda: judges.Contains("min", path=["a", "b"]),
        lambda: se.Case("cup", files={"menu.csv": None}),
        lambda: se.Config.load(None),
        lambda: improve.generate_sync(se.Runner(CONFIG)),
    ],
)
def test_what_is_not_a_path_is_refused(slip):
    with pytest.raises(se.ConfigError, match="is not a path"):
        slip()


@pytest.mark.parametrize("given", [CONFIG.dataset, cases("cup"), CONFIG.dataset[0]])
def test_cases_in_place_of_a_config(given):
    with pytest.raises(se.ConfigError, match=r"Cases go in Config\(dataset=\.\.\.\)"):
        se.Runner(given)


@pytest.mark.parametrize(
    ("backend", "message"),
    [
        (models.OpenAI("small", base_url="http://127.0.0.1:9/v1"), r"is a model.*backends\.Agent\(model\)"),
        (models.Local(), "is a model"),
        (lambda: "Done.", "one argument, the Task"),
        (lambda prompt, workspace: "Done.", "one argument, the Task"),
    ],
)
def test_what_cannot_be_a_backend_is_refused_before_the_run(backend, message):
    with pytest.raises(se.ConfigError, match=message):
        se.Runner(CONFIG, backend=backend).run_sync()
    assert not Path("eval").exists()


def test_a_decorator_may_supply_a_backends_other_arguments():
    def agent(task, reply):
        return reply

    assert trial(wraps(agent)(lambda task: agent(task, "Done.")), [always]).outputs.reply == "Done."


def test_one_of_a_thing_is_singular():
    assert repr(CONFIG) == "<Config eval: no skill, 1 case, 1 judge>"
