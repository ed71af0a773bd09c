"""Comparisons and matrices as a runner makes them."""

import subprocess
import warnings

import pytest

import skilleval as se
from skilleval import events, judges
from tests.support import cases, follows_skill, make_skill, write


def runner(agent=follows_skill, ids=("cup", "pot"), **options):
    config = se.Config(skill=make_skill(), dataset=cases(*ids, should_trigger=True), judges=[judges.Contains("3 min")])
    return se.Runner(config, backend=agent, **options)


def git(*args):
    identity = ["-c", "user.name=Test", "-c", "user.email=test@example.com", "-c", "commit.gpgsign=false"]
    return subprocess.run(["git", *identity, *args], check=True, capture_output=True, text=True).stdout


def test_every_kind_of_baseline():
    make_skill(body="Boil.")
    git("init")
    git("add", "skills")
    git("commit", "-m", "Boil")
    ours = runner()
    old = make_skill("with_skill/tea", "Boil.")
    stored = ours.evolve(ours.config.evolve(skill=old)).run_sync(trials=3)

    for baseline in (None, "git:HEAD", old, stored, str(stored.path)):
        comparison = ours.compare_sync(baseline)
        assert (comparison.verdict, comparison.delta, comparison.notes) == ("better", 1, ())
        assert comparison.baseline.info.skill == (None if baseline is None else stored.info.skill)
    assert git("status", "--short", "skills") == " M skills/tea/SKILL.md\n"


def test_the_arms_are_interleaved():
    order = []

    def agent(task):
        order.append(task.skill is not None)
        return follows_skill(task)

    runner(agent, concurrency=1).compare_sync()

    assert len(order) == 12
    assert all(abs(2 * sum(order[:n]) - n) <= 1 for n in range(12))


def test_a_stopped_comparison_says_so_and_resumes():
    calls = []

    def agent(task):
        calls.append(task.case_id)
        task.emit(events.Usage(cost_usd=1))
        return follows_skill(task)

    with warnings.catch_warnings(action="ignore"):
        stopped = runner(agent, concurrency=1, max_cost_usd=5).compare_sync(run_id="step")
    assert stopped.gate.exit_code == 2
    assert "unfinished" in stopped.notes[0]

    assert runner(agent).compare_sync(run_id="step").verdict == "better"
    assert len(calls) == 12


@pytest.mark.parametrize(
    "start",
    [
        lambda ours: ours.compare_sync(trials=1),
        lambda ours: ours.matrix_sync(versions=[None, "skills/tea", "skills/tea"], cases="cup"),
    ],
)
def test_a_hopeless_design_is_warned_of_before_spending(start):
    calls = []

    with warnings.catch_warnings(action="error"), pytest.raises(se.SkillEvalWarning, match="can be significant"):
        start(runner(calls.append))
    assert calls == []


def test_the_warning_says_when_it_is_the_stored_baseline_that_is_too_small():
    ours = runner(lambda task: "Done.")
    baseline = ours.run_sync(trials=1, cases="cup")

    with pytest.warns(se.SkillEvalWarning, match="1 trial each in the baseline.*Run both versions with trials=3"):
        ours.compare_sync(baseline, trials=3, cases="cup")


def test_a_matrix_of_backends_and_versions():
    def deaf(task):
        return "No idea."

    result = runner().matrix_sync(backends=[deaf, follows_skill], versions=[None, "skills/tea"])

    assert [cell.verdict for cell in result.cells] == ["reference", "inconclusive", "inconclusive", "better"]
    assert result.cells[3].comparison.p_value == pytest.approx(3 / 400)
    assert len({cell.label for cell in result.cells}) == 4


def test_the_matrix_of_an_eval_yaml():
    write("eval/cases/cup/input.yaml", "tea: sencha\n")
    write("eval/cases/pot/input.yaml", "tea: assam\n")
    file = write(
        "eval/eval.yaml",
        """
        name: tea
        execution:
          prompt: "Brew {{ input.tea }} for {{ input.time }}"
        dataset:
          path: cases
        matrix:
          factors:
            time: [a while, 3 min]
          replications: 3
        """,
    )
    config = se.Config.load(file).evolve(judges=[judges.Contains("3 min")])

    result = se.Runner(config, backend=lambda task: task.prompt).matrix_sync()

    assert [(row["time"], row["verdict"]) for row in result.to_records()] == [
        ("a while", "reference"),
        ("3 min", "better"),
    ]
