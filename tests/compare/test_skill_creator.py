"""Reading skill-creator's workspaces, and writing one for it."""

import json
import shutil
from pathlib import Path

import pytest

import skilleval as se
from skilleval.export._skill_creator import skill_creator
from tests.compare.builders import BAD, GOOD, has_a, read, run_of
from tests.support import agent_that, write

pytestmark = pytest.mark.slow

RATES_ONLY = {
    "skill_name": "forms",
    "owner": {"team": "docs"},
    "current_best": "v1",
    "iterations": [
        {"version": "v0", "expectation_pass_rate": 0.4, "commit": "abc"},
        {"version": "v1", "expectation_pass_rate": 0.8, "is_current_best": True},
    ],
}


def grade(folder, *passed, key="expectations"):
    checks = [{"text": f"Check {n}", "passed": each, "evidence": "Seen."} for n, each in enumerate(passed)]
    write(f"{folder}/grading.json", json.dumps({key: checks}))


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_history_of_rates_opens_and_keeps_its_keys(encoding):
    write("work/history.json", json.dumps(RATES_ONLY).encode(encoding))
    history = se.History("work")
    assert (history.skill_name, history.current_best) == ("forms", "v1")
    assert [each.expectation_pass_rate for each in history.iterations] == [0.4, 0.8]

    assert "v1 has no trial scores" in history.add(run_of(GOOD)).decision
    assert read("work/history.json")["iterations"][:2] == RATES_ONLY["iterations"]
    assert history.add(run_of(GOOD), promote="rate").version == "v3"

    written = read("work/history.json")
    assert written | {"iterations": []} == RATES_ONLY | {"current_best": "v3", "iterations": []}
    assert [each.get("is_current_best") for each in written["iterations"]] == [None, False, False, True]
    with pytest.raises(se.SkillEvalError, match="v0 has no trial scores"):
        history.compare("v0", "v3")
    with pytest.raises(se.SkillEvalError, match="no copy of v0's skill"):
        history.diff("v0", "v3")


def test_a_comparison_with_an_earlier_version_moves_a_history_of_rates():
    write("work/history.json", json.dumps(RATES_ONLY))
    history = se.History("work")

    assert not history.add(se.compare(run_of(BAD, body=None), run_of(GOOD))).is_current_best
    assert history.add(se.compare(run_of(BAD, body="Old."), run_of(GOOD))).is_current_best


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('{"iterations": [', r"history\.json:1: not valid JSON"),
        ("[]", "expected keys and values"),
        ('{"iterations": [{"version": "v0"}, {"version": "v0"}]}', "listed twice"),
        ('{"iterations": [{"version": "v0", "expectation_pass_rate": 84}]}', "84 is not a rate"),
        ('{"current_best": "v7", "iterations": [{"version": "v0"}]}', "not among the iterations"),
    ],
)
def test_a_damaged_history_is_named_and_left_alone(text, message):
    file = write("work/history.json", text)

    with pytest.raises(se.ConfigError, match=message):
        se.History("work").add(run_of({"cup": "a"}))
    assert file.read_text() == text


def test_graded_versions_beside_a_history_can_be_compared():
    write("work/history.json", json.dumps(RATES_ONLY))
    for version, results, tokens in (("v0", (True, False), 900), ("v1", (True, True, False), 600)):
        grade(f"work/runs/{version}/eval-1", *results)
        write(f"work/runs/{version}/eval-1/timing.json", json.dumps({"total_tokens": tokens, "duration_ms": 1500}))

    comparison = se.History("work").compare("v0", "v1")

    assert (comparison.delta, comparison.tokens.delta, comparison.duration.candidate) == (0.5, -300, 1.5)
    assert comparison.notes[0].endswith("Check 2.")


def test_a_workspace_with_no_history_opens():
    for case in range(5):
        grade(f"forms-workspace/iteration-2/eval-{case}/with_skill", False, key="assertion_results")
        grade(f"forms-workspace/iteration-2/eval-{case}/without_skill", True)
        grade(f"forms-workspace/iteration-10/eval-{case}/new_skill/run-1", True)
    write("forms-workspace/iteration-11/named/with_skill/grading.json", '{"summary": {"pass_rate": 0.5}}')
    write("forms-workspace/iteration-12/eval-0/with_skill/outputs/ungraded.txt", "")
    history = se.History("forms-workspace")

    assert [(each.version, each.expectation_pass_rate, each.grading_result) for each in history.iterations] == [
        ("iteration-2", 0, "baseline"),
        ("iteration-10", 1, "won"),
        ("iteration-11", 0.5, None),
    ]
    assert (history.skill_name, history.current_best) == ("forms", "iteration-10")
    assert not Path("forms-workspace/history.json").exists()
    history.add(run_of({"cup": "a"}))
    assert [each["version"] for each in read("forms-workspace/history.json")["iterations"]][2:] == [
        "iteration-11",
        "v0",
    ]


def test_our_own_gradings_are_enough_to_compare():
    history = se.History("work")
    history.add(run_of(BAD))
    history.add(run_of(GOOD))
    shutil.rmtree("work/versions")

    assert history.compare("v0", "v1").p_value == 1 / 400


@pytest.mark.parametrize(
    ("old_body", "arms"), [(None, ["with_skill", "without_skill"]), ("Old.", ["new_skill", "old_skill"])]
)
def test_the_export_has_the_layout_that_both_scripts_read(old_body, arms):
    old = run_of({"7": "- -", "12": "a -"}, body=old_body)
    new = run_of({"7": "a x", "12": "a a"}, tokens=5000)

    folder = skill_creator(se.compare(old, new), "work/iteration-1")

    assert sorted(each.name for each in (folder / "eval-7").iterdir() if each.is_dir()) == arms
    assert len(list(folder.glob("eval-*/*/run-*/grading.json"))) == 8
    failed = folder / "eval-7" / arms[0] / "run-2"
    grading = read(failed / "grading.json")
    assert grading["summary"] == {"passed": 0, "failed": 1, "total": 1, "pass_rate": 0}
    assert grading["expectations"][0]["evidence"] == "The agent did not finish. Out of turns."
    assert "timing" not in grading
    assert read(failed / "timing.json")["total_tokens"] == 5000
    assert "total_tokens" not in read(folder / "eval-7" / arms[1] / "run-1/timing.json")
    metadata = {"eval_id": 7, "eval_name": "7", "prompt": "Brew 7", "assertions": ["has_a"]}
    assert read(failed / "eval_metadata.json") == read(folder / "eval-7/eval_metadata.json") == metadata
    assert [each.expectation_pass_rate for each in se.History("work").iterations] == [0.75]


def test_outputs_are_flat_and_ratings_count():
    files = {"out/a.txt": "1", "out/b.txt": "2", "more/b.txt": "3", "metrics.json": "4", "reply.md": "5"}
    run = run_of({"tea cup": "a"}, [has_a, lambda ctx: 0.5], backend=agent_that("a", files))

    (folder,) = skill_creator(se.compare(run, run), "out").glob("eval-1-tea_cup*/new_skill/run-1")

    written = {each.name: each.read_text() for each in (folder / "outputs").iterdir() if each.name != "metrics.json"}
    assert written == {
        "a.txt": "1",
        "out_b.txt": "2",
        "more_b.txt": "3",
        "_metrics.json": "4",
        "_reply.md": "5",
        "reply.md": "a",
    }
    assert read(folder / "grading.json")["summary"]["pass_rate"] == 0.75


def test_what_was_not_measured_is_left_out_aloud():
    comparison = se.compare(run_of({"cup": "a a", "pot": "a a"}), run_of({"cup": "a ?", "pot": "? ?"}))

    with pytest.warns(se.SkillEvalWarning, match=r"1 trial that could not be measured or 1 case .*\(pot\)"):
        folder = skill_creator(comparison, "out")

    assert len(list(folder.rglob("grading.json"))) == 3


def test_an_export_replaces_only_an_export():
    both, one = run_of({"cup": "a", "pot": "a"}), run_of({"cup": "a"})
    skill_creator(se.compare(both, both), "out")
    write("out/feedback.json", "{}")

    skill_creator(se.compare(one, one), "out")

    assert sorted(each.name for each in Path("out").iterdir()) == [
        "eval-1-cup",
        "feedback.json",
        "skilleval-export.json",
    ]
    grade("out/eval-mine/with_skill", True)
    with pytest.raises(se.ConfigError, match="already holds eval-mine"):
        skill_creator(se.compare(one, one), "out")
    with pytest.raises(se.ConfigError, match="not a Comparison"):
        skill_creator(one, "other")
