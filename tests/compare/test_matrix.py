import pytest

import skilleval as se
from skilleval._compare.matrix import matrix_of
from tests.compare.builders import BAD, GOOD, run_of


def matrix(**runs):
    return matrix_of([({"backend": "ours", "model": name}, run) for name, run in runs.items()])


def test_a_win_at_the_edge_does_not_survive_the_correction():
    bad, good = run_of({"cup": "- - -"}), run_of({"cup": "a a a"})
    assert matrix(old=bad, new=good).cell(model="new").verdict == "better"

    result = matrix(old=bad, new=good, same=bad)

    comparison = result.cell(model="new").comparison
    assert (comparison.verdict, comparison.p_value) == ("inconclusive", 0.1)
    assert "trials per case would settle" in comparison.verdict_line
    assert comparison.notes == ("The p-values are corrected for 2 comparisons (Holm). The intervals are not.",)
    assert result.verdict_line == "Against old on this suite, corrected for 2 comparisons. Inconclusive: new; same."
    assert result.gate.exit_code == 2


def test_quality_against_cost():
    result = matrix(
        mid=run_of(GOOD, cost=0.02),
        cheap=run_of(BAD, cost=0.01),
        dear=run_of(GOOD, cost=0.05),
        unpriced=run_of(GOOD),
        broken=run_of({"cup": "? ? ?", "pot": "? ? ?"}, cost=0),
    )

    assert [cell.label for cell in result.frontier] == ["cheap", "mid"]
    assert [(row["model"], row["score"], row["verdict"], row["on_frontier"]) for row in result.to_records()] == [
        ("mid", 1, "reference", True),
        ("cheap", 0, "worse", True),
        ("dear", 1, "inconclusive", False),
        ("unpriced", 1, "inconclusive", None),
        ("broken", None, "inconclusive", None),
    ]
    assert result.notes == (
        "Trials that could not be measured: broken (6).",
        "The cost is unknown, so these have no place on the frontier: unpriced.",
    )
    assert result.gate.exit_code == 1
    assert result.gate.reasons[0].startswith("cheap: Worse on this suite")


def test_losing_the_hard_case_to_errors_raises_no_score():
    result = matrix(whole=run_of({"easy": "a", "hard": "-"}), lucky=run_of({"easy": "a", "hard": "?"}))

    assert [cell.score for cell in result.cells] == [1, 1]
    assert "hard" in result.notes[0]


def test_finding_a_cell():
    run = run_of({"cup": "a"})
    result = matrix(small=run, large=run)

    assert (result.factors, result.reference.label) == (("backend", "model"), "small")
    for levels, message in [
        ({"modle": "small"}, 'Did you mean "model"'),
        ({"model": "smal"}, 'Did you mean "small"'),
        ({"backend": "ours"}, "2 cells fit"),
    ]:
        with pytest.raises(se.ConfigError, match=message):
            result.cell(**levels)
    assert matrix(only=run).gate.exit_code == 2
