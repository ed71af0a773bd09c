import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import skilleval as se
from skilleval import events
from skilleval._core.score import Check
from tests.compare.builders import BAD, GOOD, cut_short, has_a, has_b, read, run_of
from tests.support import agent_that, cases, make_skill, write

pytestmark = pytest.mark.slow

STORED = Path(__file__).parent / "stored"
NOISE = {"cup": "a - -", "pot": "- - -"}


@pytest.fixture
def history():
    return se.History("history")


def test_an_empty_history_writes_nothing(history):
    assert (history.iterations, history.current_best, history.to_records()) == ((), None, [])
    assert not history.path.exists()


def test_the_best_moves_only_on_a_better_verdict(history):
    for replies in (BAD, NOISE, GOOD, BAD):
        history.add(run_of(replies))

    written = read("history/history.json")
    assert written.pop("started_at")
    keys = ("version", "parent", "expectation_pass_rate", "grading_result", "is_current_best")
    rows = [
        ("v0", None, 0, "baseline", False),
        ("v1", "v0", 1 / 6, "tie", False),
        ("v2", "v0", 1, "won", True),
        ("v3", "v2", 0, "lost", False),
    ]
    iterations = [dict(zip(keys, row, strict=True)) for row in rows]
    assert written == {"skill_name": "tea", "current_best": "v2", "iterations": iterations}
    assert [row["verdict"] for row in history.to_records()] == [None, "inconclusive", "better", "worse"]
    assert history.iterations[2].decision.startswith("Promoted. Against v0. Better on this suite: +100 points")
    assert history.verdict_line == "Of 4 versions, the current best is v2, which passed 100% of its checks."


def test_other_rules_of_promotion(history):
    history.add(run_of(BAD))

    assert history.add(run_of(NOISE), promote="rate").is_current_best
    assert not history.add(run_of(NOISE), promote="rate").is_current_best
    attempt = history.add(run_of(GOOD), "try-1", note="Shorter.", promote="never")
    assert (attempt.verdict, attempt.note, history.current_best) == ("better", "Shorter.", "v1")
    history.promote("try-1")
    assert [each.version for each in history.iterations if each.is_current_best] == ["try-1"]
    assert history.add(run_of({"cup": "a"})).version == "v3"


def test_what_cannot_be_trusted_is_kept_and_not_promoted(history):
    assert "Nothing in its run was measured" in history.add(run_of({"cup": "?"})).decision
    assert history.add(run_of(BAD)).is_current_best
    assert "unfinished" in history.add(cut_short(run_of(GOOD), "pot")).decision
    assert "another agent, model or effort" in history.add(run_of(GOOD, model="larger")).decision
    assert "shares no scored case" in history.add(run_of({"easy": "a a a a"})).decision
    assert (history.current_best, len(history.iterations)) == ("v1", 5)


def test_fresh_trials_of_the_best_decide_over_stored_ones(history):
    history.add(run_of(BAD, body="Old."))
    candidate = run_of(GOOD, body="New.")

    assert history.add(se.compare(run_of(GOOD, body="Old."), candidate)).verdict == "inconclusive"
    # A lift over no skill says nothing about the best version.
    assert history.add(se.compare(run_of(BAD, body=None), run_of(BAD, body="Other."))).delta == 0
    assert history.add(se.compare(run_of(GOOD, body=None), run_of(GOOD, body="Third."))).is_current_best


def test_a_prompt_s_baseline_must_be_the_best_prompt(history):
    def prompted(replies, prompt):
        return run_of(replies, body=None, prompt=prompt)

    history.add(prompted(GOOD, "Best"))

    assert not history.add(se.compare(prompted(BAD, "Straw man"), prompted(GOOD, "New"))).is_current_best
    assert history.add(se.compare(prompted(BAD, "Best"), prompted(GOOD, "New"))).is_current_best


def test_the_files_of_one_eval(history):
    def sentences(ctx):
        return se.Score(False, checks=[Check("Names John", True, "John Smith"), Check("Is short", False, reason="No.")])

    emits = [
        *(events.ToolCall("Read"), events.ToolCall("Bash"), events.ToolResult("", is_error=True)),
        events.Usage(input_tokens=70, output_tokens=30, turns=6),
    ]
    agent = agent_that("a", {"filled.txt": "John Smith"}, emits)
    dataset = cases("1", should_trigger=True)

    added = history.add(run_of({"1": "a"}, [has_a, sentences, lambda ctx: 0.2], dataset=dataset, backend=agent))

    assert (added.expectation_pass_rate, added.checks_passed, added.checks) == (2 / 3, 2, 3)
    assert read("history/runs/v0/eval-1/grading.json") == {
        "expectations": [
            {"text": "has_a", "passed": True, "evidence": "", "trial": 1},
            {"text": "Names John", "passed": True, "evidence": '"John Smith"', "trial": 1},
            {"text": "Is short", "passed": False, "evidence": "No.", "trial": 1},
        ],
        "summary": {"passed": 2, "failed": 1, "total": 3, "pass_rate": 2 / 3},
    }
    assert read("history/runs/v0/eval-1/outputs/metrics.json") == {
        "tool_calls": {"Read": 1, "Bash": 1},
        "total_tool_calls": 2,
        "total_steps": 6,
        "files_created": ["filled.txt"],
        "errors_encountered": 1,
    }
    timing = read("history/runs/v0/eval-1/timing.json")
    assert (timing["total_tokens"], timing["duration_ms"]) == (100, round(timing["total_duration_seconds"] * 1000))


def test_a_failed_agent_fails_every_check_and_an_error_counts_for_nothing(history):
    def two(ctx):
        return se.Score(True, checks=[Check("One", True), Check("Two", True)])

    added = history.add(run_of({"a/b": "a x ?"}, [has_a, two, lambda ctx: 0.5]))

    assert (added.checks_passed, added.checks, added.errors) == (3, 6, 1)
    (folder,) = Path("history/runs/v0").iterdir()
    assert [each["trial"] for each in read(folder / "grading.json")["errors"]] == [3]
    assert "total_tokens" not in read(folder / "timing.json")


def test_a_run_is_added_once(history):
    run = run_of({"cup": "a"})
    first = history.add(run)
    shutil.move(run.path, "moved")

    assert history.add("moved") == first
    assert history.add("moved", note="Found again.").note == "Found again."
    with pytest.raises(se.ConfigError, match='here already, as "v0"'):
        history.add("moved", "other")
    assert len(history.iterations) == 1


def test_bad_input_changes_nothing(history):
    history.add(run_of({"cup": "a"}))
    run, before = run_of({"cup": "-"}), read("history/history.json")
    write("history/runs/v1/mine.txt", "Mine.")

    for options, message in [
        ({"version": "V0"}, "is taken"),
        ({"version": "v1"}, "is taken"),
        ({"version": "../up"}, "cannot be a folder name"),
        ({"promote": False}, "verdict, rate, never"),
    ]:
        with pytest.raises(se.ConfigError, match=message):
            history.add(run, **options)
    with pytest.raises(se.ConfigError, match='no version "v9"'):
        history.compare("v0", "v9")
    write(run.path / "skill/SKILL.md", "Edited.")
    with pytest.raises(se.SkillEvalError, match="no longer the skill that ran"):
        history.add(run)
    assert read("history/history.json") == before
    assert history.add(run_of({"cup": "-"})).version == "v2"
    assert Path("history/runs/v1/mine.txt").read_text() == "Mine."


def test_versions_outlive_their_runs(history):
    write("skills/tea/logo.png", b"\0old")
    history.add(run_of(BAD, body="Boil."))
    write("skills/tea/logo.png", b"\0new")
    write("skills/tea/scripts/brew.sh", "brew").chmod(0o755)
    history.add(run_of(GOOD, body="Steep."))
    assert history.run("v1").trials[0].outputs.reply == "a"
    for folder in ("eval", "skills"):
        shutil.rmtree(folder)
    moved = se.History(Path(shutil.move("history", "elsewhere")) / "history.json")

    comparison = moved.compare("v0", "v1")

    assert (comparison.verdict, comparison.p_value, comparison.notes) == ("better", 1 / 400, ())
    with pytest.raises(se.SkillEvalError, match="The outputs of v1 are gone"):
        _ = comparison.candidate.trials[0].outputs
    diff = moved.diff("v0", "v1")
    assert diff.startswith("--- v0/SKILL.md\n+++ v1/SKILL.md\n")
    assert "-Boil.\n+Steep.\nBinary files v0/logo.png and v1/logo.png differ\n--- /dev/null\n" in diff
    assert diff.endswith("+brew\n\\ No newline at end of file\n")
    assert moved.diff("v1", "v1") == ""
    assert se.Skill.load(moved.restore("v1", "back/tea")).digest == moved.iterations[1].skill_digest
    assert os.access("back/tea/scripts/brew.sh", os.X_OK)


def test_restoring_loses_nothing_unasked(history):
    history.add(run_of({"cup": "a"}, body="Boil."))
    write("skills/tea/scripts/brew.sh", "brew")
    history.add(run_of({"cup": "a"}, body="Steep."))
    history.add(run_of({"cup": "a"}, body=None))
    mine = [write("skills/tea/evals/evals.json", "[]"), write("skills/tea/draft.md", "Never run.")]

    with pytest.raises(se.ConfigError, match=r"SKILL\.md, scripts/brew\.sh\. Pass overwrite=True"):
        history.restore("v0", "skills/tea")
    assert se.Skill.load("skills/tea").body == "Steep."
    with pytest.warns(se.SkillEvalWarning, match=r"were left in .*: draft\.md"):
        history.restore("v0", "skills/tea", overwrite=True)
    assert se.Skill.load("skills/tea").body == "Boil."
    assert all(each.exists() for each in mine)
    assert not Path("skills/tea/scripts").exists()
    with pytest.raises(se.SkillEvalError, match="ran without a skill"):
        history.restore("v2", "skills/tea", overwrite=True)


def test_a_history_inside_the_skill_is_no_part_of_it():
    skill = make_skill()
    first = se.History(skill / "history").add(run_of({"cup": "a"}, skill=skill))

    assert se.Skill.load(skill).digest == first.skill_digest


def test_processes_that_add_at_once_lose_nothing(history):
    runs = [run_of({"cup": "a"}) for _ in range(8)]
    program = "import sys, skilleval as se; print(flush=True); input(); [*map(se.History('history').add, sys.argv[1:])]"
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    shares = (runs[:5], runs[:2:-1])
    writers = [subprocess.Popen([sys.executable, "-c", program, *(run.path for run in own)], **pipes) for own in shares]
    for writer in writers:
        writer.stdout.readline()
    for writer in writers:
        writer.stdin.write(b"\n")
        writer.stdin.flush()
    for writer in writers:
        writer.communicate()

    assert [writer.returncode for writer in writers] == [0, 0]
    assert [each.version for each in history.iterations] == [f"v{n}" for n in range(8)]
    assert {each.run_id for each in history.iterations} == {run.id for run in runs}


KILLED_AT_EACH_RENAME = """
import itertools, os, shutil, sys
import skilleval as se

for step in itertools.count():
    shutil.copytree("history", f"killed-{step}")
    if os.fork() == 0:
        seen = itertools.count()
        sys.addaudithook(lambda event, _: event in ("os.rename", "os.remove") and next(seen) == step and os._exit(9))
        se.History(f"killed-{step}").add(sys.argv[1])
        os._exit(0)
    if os.wait()[1] == 0:
        break
"""


def test_a_kill_at_any_step_leaves_a_whole_history(history):
    history.add(run_of(BAD))
    run = run_of(GOOD)
    subprocess.run([sys.executable, "-c", KILLED_AT_EACH_RENAME, run.path], check=True)

    seen = set()
    for killed in map(se.History, Path().glob("killed-*")):
        seen.add((killed.current_best, len(killed.iterations), (killed.path / "runs/v1").exists()))
        assert killed.add(run).version == "v1"
        assert (killed.current_best, len(killed.iterations)) == ("v1", 2)
        assert read(killed.path / "runs/v1/eval-cup/grading.json")["summary"]["passed"] == 3
    assert seen == {("v0", 1, False), ("v0", 1, True), ("v1", 2, True)}


def test_a_history_of_the_first_release_still_opens():
    history = se.History(shutil.copytree(STORED / "history-1", "history"))

    assert [(each.version, each.expectation_pass_rate, each.note) for each in history.iterations] == [
        ("v0", 0.5, ""),
        ("v1", 1, "Say how long."),
    ]
    assert (history.current_best, history.compare("v0", "v1").p_value) == ("v1", 1 / 400)
    assert "+Steep for 3 min." in history.diff("v0", "v1")
    assert se.Skill.load(history.restore("v0", "tea")).body == "Boil."
    # The fingerprints of unchanged cases and judges must hold too, or no new run could be tested against these.
    added = history.add(run_of(BAD, [se.judges.Contains("a"), has_b]))
    assert (added.verdict, added.delta, added.notes) == ("worse", -1, ())


@pytest.mark.parametrize("name", ["version.json", "scores.json"])
def test_a_newer_format_is_refused(name):
    history = se.History(shutil.copytree(STORED / "history-1", "history"))
    write(f"history/versions/v1/{name}", '{"format": 99}')

    with pytest.raises(se.SkillEvalError, match=r"format 99.*Upgrade skilleval"):
        history.add(run_of({"cup": "a"}))
    assert len(read("history/history.json")["iterations"]) == 2
