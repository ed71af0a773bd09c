import html

import pytest

import skilleval as se
from skilleval import export
from skilleval._compare.matrix import matrix_of
from tests.compare.builders import BAD, GOOD, run_of
from tests.support import cases

pytestmark = pytest.mark.slow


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


def views(result):
    page = html.unescape(result.report("matrix.html").read_text("utf-8"))
    return [str(result), html.unescape(result._repr_html_()), export.markdown(result).replace("\\", ""), page]


def test_every_view_names_the_best_choices_with_their_cost():
    def passing(count):
        return dict.fromkeys(("cup", "pot", "mug"), " ".join("a" * count + "-" * (4 - count)))

    result = matrix(
        tiny=run_of(passing(0), cost=0.001),
        huge=run_of(passing(4), cost=0.5),
        large=run_of(passing(4), cost=0.2),
        small=run_of(passing(3), cost=0.02),
    )

    for view in views(result):
        text = " ".join(view.split())
        assert "Best choice: large, which scores 100 at $0.20 per trial." in text
        assert "The same score: huge ($0.50 per trial)." in text
        assert "Cheaper: small, which scores 75 at $0.0200 per trial. These trials do not show that it is worse" in text
        assert "Cheaper: tiny, which scores 0 at $0.0010 per trial. It is worse than large." in text


def test_noise_names_no_winner():
    result = matrix(old=run_of(BAD), new=run_of({"cup": "a - -", "pot": "- - -"}))

    text = " ".join(str(result).split())

    assert "Highest score: new, with 17 at an unknown cost. It is not shown to be better than old." in text
    assert "No clear winner" in views(result)[-1]


def test_a_cell_that_triggers_worse_is_not_the_best():
    dataset = cases("cup", "pot", should_trigger=True)
    result = matrix(old=run_of(dict.fromkeys(BAD, "+ + + +"), dataset=dataset), new=run_of(GOOD, dataset=dataset))

    text = " ".join(str(result).split())

    assert result.cell(model="new").verdict == "better"
    assert "Highest score that can be chosen: old" in text
    assert "Passed over for triggering worse, whatever the score: new." in text


@pytest.mark.parametrize(
    ("versions", "labels"),
    [
        (["old/tea", "skills/tea"], ["old/tea", "skills/tea"]),
        (["no skill", "/srv/project/skills/tea", "git:origin/main"], ["no skill", "tea", "git:origin/main"]),
        (["/srv/v1/tea", "/srv/v2/tea", "/srv/v2/chai"], ["v1/tea", "v2/tea", "chai"]),
        (["/srv/a/plugins/skills/tea", "/srv/b/plugins/skills/tea"], ["a/…/tea", "b/…/tea"]),
        (["tea", "/srv/tea"], ["tea", "/srv/tea"]),
    ],
)
def test_long_paths_are_cut_down_to_what_differs(versions, labels):
    run = run_of({"cup": "a"})

    result = matrix_of([({"version": version}, run) for version in versions])

    assert [cell.label for cell in result.cells] == labels
    assert result.cell(version=versions[1]) is result.cells[1]
