import json

import pytest

import skilleval as se
from tests import support


def polite(ctx):
    return "please" in ctx.outputs.reply


def short(ctx):
    return len(ctx.outputs.reply) < 20


REPLIES = {"good": "tea please", "rude": "tea", "long": "a very large pot of tea please", "fine": "milk please"}


@pytest.fixture
def run():
    return support.run(lambda task: REPLIES[task.case_id], [polite, short], dataset=support.cases(*REPLIES))


def save(run, *reviews, path=None, encoding="utf-8"):
    entries = [{"run_id": run.id, "trial": 1} | each for each in reviews]
    text = json.dumps({"format": 1, "reviews": entries}, ensure_ascii=False)
    return support.write(path or run.path / "feedback.json", text.encode(encoding))


def counts(review):
    return {name: (each.agreed, each.too_lenient, each.too_strict) for name, each in review.agreement.items()}


@pytest.mark.parametrize(
    ("entry", "polite", "short", "overruled"),
    [
        ({"case_id": "good", "verdict": "passed"}, (1, 0, 0), (1, 0, 0), False),
        ({"case_id": "rude", "verdict": "passed"}, (0, 0, 1), (1, 0, 0), True),
        ({"case_id": "rude", "verdict": "failed"}, (1, 0, 0), (0, 0, 0), False),
        ({"case_id": "good", "verdict": "failed"}, (0, 1, 0), (0, 1, 0), True),
        ({"case_id": "good", "verdict": "failed", "judges": {"short": "failed"}}, (0, 0, 0), (0, 1, 0), True),
        ({"case_id": "long", "judges": {"short": "passed", "gone": "failed"}}, (0, 0, 0), (0, 0, 1), True),
        ({"case_id": "good", "note": "Nice."}, (0, 0, 0), (0, 0, 0), False),
    ],
)
def test_a_judge_is_counted_only_where_the_review_speaks_of_it(run, entry, polite, short, overruled):
    save(run, entry)

    review = run.review()

    assert counts(review) == {"polite": polite, "short": short}
    assert [each.overruled for each in review.trials] == [overruled]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_notes_and_agreement_are_read_and_change_nothing(run, encoding):
    entries = (
        {"case_id": "rude", "verdict": "passed", "note": " Café style. "},
        {"case_id": "good", "verdict": "passed"},
    )

    review = run.review(save(run, *entries, path="elsewhere.json", encoding=encoding))

    assert review.notes == {("rude", 1): "Café style."}
    assert (review.agreement["polite"].rate, review.agreement["polite"].reviewed) == (0.5, 2)
    assert [(row["case_id"], row["overruled"]) for row in review.to_records()] == [("good", False), ("rude", True)]
    assert "2 of 4 trials reviewed, 1 overruled" in str(review)
    assert "1/2 (50%)" in review._repr_html_()
    assert (run.gate.exit_code, run.verify()) == (1, [])


def test_a_rating_passes_from_the_middle_of_its_scale_and_errors_are_not_counted():
    @se.judge(score_range=(1, 5))
    def taste(ctx):
        return int(ctx.case.id)

    run = support.run(support.agent_that(), [taste], dataset=support.cases("2", "3", "9"))
    save(run, *({"case_id": each, "verdict": "passed"} for each in "239"))

    assert counts(run.review()) == {"taste": (1, 0, 1)}


def test_a_review_carries_over_to_a_rescored_run(run):
    path = save(run, {"case_id": "rude", "verdict": "passed"})
    config = se.Config(dataset=support.cases(*REPLIES), judges=[se.judge(name="polite")(support.always)])

    rescored = se.Runner(config, backend=support.agent_that()).rescore_sync(run)

    assert counts(rescored.review(path)) == {"polite": (1, 0, 0)}


def test_a_trial_that_the_run_lacks_is_left_out_with_a_warning(run):
    save(run, {"case_id": "good", "trial": 2, "note": "?"})

    with pytest.warns(se.SkillEvalWarning, match="good #2"):
        assert run.review().trials == ()


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (None, "Save feedback"),
        ("", "is not JSON"),
        ("[]", 'needs a "format"'),
        ('{"reviews": [], "status": "complete"}', 'needs a "format"'),
        ('{"format": 2}', "Upgrade skilleval"),
        ('{"format": 1, "reviews": [3]}', r"reviews\[0\]: expected an object"),
        ('{"format": 1, "reviews": [{"verdit": 1}]}', 'Did you mean "verdict"'),
        ('{"format": 1, "reviews": [{"verdict": [], "judges": {"a": true}}]}', r"\.trial.*\.verdict.*\.judges"),
        ('{"format": 1, "reviews": [{"run_id": "other", "case_id": "good", "trial": 1}]}', "reviews other, not"),
    ],
)
def test_a_bad_file_is_named_with_its_fix(run, content, message):
    if content is not None:
        support.write(run.path / "feedback.json", content)

    with pytest.raises(se.ConfigError, match=f"(?s)feedback.json.*{message}"):
        run.review()
