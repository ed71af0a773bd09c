import json
import random
from fractions import Fraction
from pathlib import Path

import attrs
import pytest

import skilleval as se
from skilleval import events, results
from tests.record.data_schema import public_classes, serializable_classes
from tests.record.sample import sample_run
from tests.record.schemas import FOLDER, checked
from tests.report import samples
from tests.support import always, cases, follows_skill, judge_model, make_skill, write
from tests.test_typing import PUBLIC

NOT_RESULTS = {
    # What a user writes to set up a run.
    *("Case", "Collector", "Config", "Dataset", "Hook", "Judge", "Output", "RayExecutor", "Runner", "Skill", "Step"),
    *("Container", "Suites", "Tool", "ToolRule"),
    # What a backend, a hook or a judge works with. These hold files, functions and the environment.
    *("BoundTool", "Context", "FileState", "Files", "Guard", "HookContext", "Log", "Logs", "Outputs", "Task"),
}


def test_every_public_result_and_event_has_it():
    others = {name for name, kind in public_classes().items() if not issubclass(kind, BaseException)}

    assert others - serializable_classes().keys() <= NOT_RESULTS, "Add Serializable to a new result's bases."


def test_every_event_says_its_own_type():
    definitions = json.loads((FOLDER / "to_dict.json").read_bytes())["$defs"]
    names = [name for name in events.__all__ if isinstance(getattr(events, name), type)]

    tags = [definitions[name]["properties"]["type"]["const"] for name in names]

    assert [tag.title().replace("_", "") for tag in tags] == names


def test_a_run_has_its_figures_its_gate_and_the_reasons_of_its_judges():
    run = sample_run()

    data = checked(run)

    cup, broken = data["trials"]
    assert (data["id"], data["state"], data["pass_rate"], data["cost_usd"]) == ("r", "finished", 1, run.cost_usd)
    assert data["gate"] == {"exit_code": 2, "reasons": list(run.gate.reasons), "passed": False, "run_id": "r"}
    assert (data["info"]["origin"]["payload"], data["notes"]) == ({"by": "test"}, list(run.notes))
    assert (data["judges"]["rubric"]["mean"], cup["scores"]["rubric"]["reason"]) == (4, "So it is.")
    assert (broken["status"], broken["reasons"]) == ("error", ["Step plan: RuntimeError: No kettle."])
    assert data["trials"] == [checked(trial) for trial in run.trials]
    assert data == se.Run.load(run.path).to_dict()


def test_a_run_has_no_files_transcripts_tracebacks_or_paths():
    text = json.dumps(sample_run().to_dict())

    for part in ("Steep", "Planning.", "Poured.", "Traceback", Path.cwd().name):
        assert part not in text


def test_progress_events_and_the_agents_events():
    told = []
    run = sample_run(on_event=told.append)

    progress = [checked(event) for event in told]
    transcript = [checked(event) for event in run.trials[0].transcript]

    assert {event["type"] for event in progress} == {"run_started", "trial_started", "trial_finished", "run_finished"}
    assert {event["run_id"] for event in progress} == {"r"}
    assert (progress[0]["estimate"]["trials"], progress[-1]["run"]) == (2, run.to_dict())
    assert {event["type"] for event in transcript} == {"message", "tool_call", "tool_result", "skill_loaded", "usage"}
    assert {"type": "message", "text": "Yes", "role": "user", "parent": None} in transcript


def test_a_comparison_has_its_verdict_its_advice_and_both_runs():
    comparison = se.compare(samples.runner(1).run_sync(trials=2), samples.runner(3).run_sync(trials=2))

    data = checked(comparison)

    assert (data["verdict"], data["advice"]) == (comparison.verdict, comparison.advice)
    assert (data["notes"], data["interval"]) == (list(comparison.notes), list(comparison.interval))
    assert [case["delta"] for case in data["cases"]] == [case.delta for case in comparison.cases]
    assert (data["baseline"], data["candidate"]) == (comparison.baseline.to_dict(), comparison.candidate.to_dict())
    assert data["left_out"] == {"unrelated-poem": "trigger only"}


def test_a_matrix_has_each_run_once_and_a_history_its_decisions():
    config = se.Config(skill=make_skill(), dataset=cases("a", "b"), judges=always)
    matrix = se.Runner(config, backend=follows_skill).matrix_sync(models=["small", "medium", "large"], trials=4)
    history = se.History("history")
    assert checked(history)["iterations"] == []
    added = [history.add(cell.run, note=cell.label) for cell in matrix.cells]

    data = checked(matrix)

    assert [cell["run"] for cell in data["cells"]] == [cell.run.to_dict() for cell in matrix.cells]
    assert json.dumps(data).count('"trials_per_case"') == 3
    assert [cell["verdict"] for cell in data["cells"]] == ["reference", "inconclusive", "inconclusive"]
    assert data["cells"][1]["comparison"]["advice"] == matrix.cells[1].comparison.advice
    assert checked(history)["iterations"] == [checked(iteration) for iteration in added]
    assert history.to_dict()["current_best"] == "v0"


def test_pairs_routing_a_review_and_a_listing():
    config = se.Config(skill=make_skill(), dataset=cases("a", should_trigger=True), judges=always, pairwise="Clearer?")
    model = judge_model(lambda text: {"better": "tie", "reason": "Alike."})
    comparison = se.Runner(config, backend=follows_skill, judge_model=model).compare_sync()
    run = comparison.candidate
    entry = {"run_id": run.id, "case_id": "a", "trial": 1, "verdict": "failed", "note": "Too weak."}
    review = checked(run.review(write("feedback.json", json.dumps({"format": 1, "reviews": [entry]}))))

    pairwise = checked(comparison)["pairwise"]

    assert (pairwise["ties"], pairwise["candidate_id"]) == (3, run.id)
    assert "Alike." in pairwise["pairs"][0]["reason"]
    assert checked(run.routing)["routes"] == run.routing.to_records()
    assert (review["trials"][0]["note"], review["agreement"]["always"]["too_lenient"]) == ("Too weak.", 1)
    assert {checked(summary)["id"] for summary in se.runs("eval/runs")} == {comparison.baseline.id, run.id}


def test_a_set_of_runs_names_what_did_not_run():
    se.Dataset(cases("a", judges=[se.judges.Contains("min")])).save(make_skill() / "evals/cases.json")
    write(make_skill("skills/broken") / "evals/evals.json", "{")
    with pytest.warns(se.SkillEvalWarning):
        runs = se.run_all_sync("skills", backend=follows_skill)

    data = checked(runs)

    assert (len(data["runs"]), len(data["refused"]), data["gate"]["exit_code"]) == (1, 1, 2)
    assert data["runs"] == {name: run.to_dict() for name, run in runs.runs.items()}


def test_the_runs_of_the_release_fit_the_schema():
    folders = [file.parent for file in (Path(__file__).parents[1] / "release/stored").rglob("run.json")]

    states = {checked(se.Run.load(folder))["state"] for folder in folders}

    assert states == {"finished", "unfinished"}


def test_no_secret_is_in_it(monkeypatch):
    secret = "sk-test-4f9a1c77e2b05d63"
    monkeypatch.setenv("TEA_API_KEY", secret)

    def agent(task):
        task.emit(events.ToolCall("Bash", {"command": f"brew --key {secret}"}))
        if task.case_id == "broken":
            raise RuntimeError(f"{secret} was refused")
        return secret

    told = []
    config = se.Config(dataset=cases("cup", "broken"), judges=[lambda ctx: (False, f"It said {secret}")])
    runner = se.Runner(config, backend=agent, on_event=told.append, on_agent_event=told.append, payload={"key": secret})
    run = runner.run_sync()

    text = json.dumps([checked(result) for result in (run, se.compare(run, run), *told, *run.trials[0].transcript)])
    assert secret not in text
    assert "It said [redacted TEA_API_KEY]" in text and '"type": "agent_event"' in text


@pytest.mark.parametrize(
    ("value", "expected"),
    [
        (float("nan"), None),
        (float("-inf"), None),
        (Fraction(1, 4), 0.25),
        (Path("menu.txt"), "menu.txt"),
        (b"tea", "b'tea'"),
        ("caf\udce9 \N{TEACUP WITHOUT HANDLE}", "caf\\udce9 \N{TEACUP WITHOUT HANDLE}"),
        ({2: {"b", "a"}, None: (True, 1)}, {"2": ["a", "b"], "None": [True, 1]}),
    ],
)
def test_what_json_cannot_hold_is_converted(value, expected):
    assert repr(checked(events.ToolCall("Brew", {"value": value}))["input"]) == repr({"value": expected})


def test_any_nesting_of_odd_values_is_strict_json():
    luck = random.Random(7)
    leaves = [None, True, 3, 0.5, float("inf"), "\ud800", b"\xff", Path("a"), frozenset({1}), range(2), 1j, results]

    def value(depth):
        items = [value(depth - 1) for _ in range(luck.randrange(4))] if depth else []
        return luck.choice([luck.choice(leaves), items, tuple(items), {luck.choice(leaves): item for item in items}])

    for _ in range(50):
        checked(events.ToolCall("\udfff", {"value": value(4)}))


def test_no_result_keeps_a_cached_property_in_a_slot():
    """From Python 3.14, such a slot has no annotation, and `to_dict()` would leave it out."""
    results = [kind for kind in PUBLIC if hasattr(kind, "to_dict") and attrs.has(kind)]
    slots = {f"{kind.__name__}.{name}" for kind in results for name in kind.__slots__ if not name.startswith("_")}
    fields = {f"{kind.__name__}.{name}" for kind in results for name in attrs.fields_dict(kind)}

    assert "Tally.passed" in slots
    assert slots <= fields
