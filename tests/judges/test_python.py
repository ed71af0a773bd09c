import functools
import threading

import pytest

import skilleval as se
from skilleval.judges import Contains, InlineCheck
from tests.support import agent_that, cases, run, score, trial


@pytest.mark.parametrize(
    ("returned", "expected"),
    [
        (True, se.Score(True)),
        (0.25, se.Score(0.25)),
        ((False, "why"), se.Score(False, "why")),
        (se.Score(1, "full"), se.Score(1, "full")),
    ],
)
def test_what_a_judge_may_return(returned, expected):
    async def judge(ctx):
        return returned

    assert score(judge) == score(lambda ctx: returned) == expected


@pytest.mark.parametrize("returned", [None, "yes", float("nan"), ("PASS", "why"), [True], se.Score("yes")])
def test_anything_else_is_an_error_not_a_pass(returned):
    only = trial(agent_that(), [lambda ctx: returned])

    assert (only.status, only.score) == ("error", None)
    assert "Return a bool" in only.error


def test_names():
    class Polite:
        def __call__(self, ctx):
            return True

    def longer(ctx, than):
        return True

    given = [
        Polite(),
        functools.partial(longer, than=3),
        Contains("D"),
        Contains("o"),
        se.judge(name="n")(Contains("e")),
    ]

    assert list(trial(agent_that(), given).scores) == ["Polite", "longer", "contains", "contains#2", "n"]


def test_a_value_off_the_scale_is_an_error():
    assert "off its scale of 1 to 5" in score(se.judge(score_range=(1, 5))(lambda ctx: 6)).error


def test_when_skips_a_judge():
    hot_only = se.judge(name="hot", when=lambda ctx: ctx.case.annotations.get("hot"))(lambda ctx: False)
    dataset = [*cases("hot", annotations={"hot": True}), *cases("iced")]

    result = run(agent_that(), [hot_only, Contains("Done")], dataset=dataset)

    assert ([each.status for each in result.trials], str(result.judges["hot"])) == (["failed", "passed"], "0/1 (0%)")


def test_a_judge_that_raises_keeps_its_traceback():
    def careless(ctx):
        return ctx.case.annotations["absent"]

    assert 'ctx.case.annotations["absent"]' in score(careless).traceback


def test_a_judge_that_hangs_is_one_error():
    release = threading.Event()
    stuck = se.judge(name="stuck", timeout=0.1)(lambda ctx: release.wait())

    only = trial(agent_that(), [stuck, Contains("Done")])
    release.set()

    assert (only.status, only.error, only.scores["contains"].value) == (
        "error",
        "stuck: The judge ran out of time after 0.1 s.",
        True,
    )


def test_an_inline_check_sees_outputs_annotations_and_arguments():
    code = """
        import yaml
        print("noise")
        cups = yaml.safe_load(outputs["out_content"])["cups"]
        return cups == annotations["cups"] * arguments["times"], f"{cups} cups"
    """
    check = InlineCheck(code, arguments={"times": 2})

    result = score(check, files={"out/a.yaml": "cups: 4"}, outputs=["out"], dataset=cases("a", annotations={"cups": 2}))

    assert result == se.Score(True, "4 cups")


@pytest.mark.parametrize(
    ("code", "error"),
    [
        ("while True: pass", "ran out of time"),
        ("import os; os._exit(3)", "ended with code 3"),
        ("raise SystemExit(0)", "SystemExit"),
        ("return outputs['nope']", "KeyError"),
        ("x = 1", "gave None"),
    ],
)
def test_a_broken_inline_check_is_one_error(code, error):
    assert error in score(InlineCheck(code, timeout=0.5 if "while" in code else 60)).error


def test_an_inline_check_that_is_not_python_is_refused_before_the_run():
    with pytest.raises(se.ConfigError, match="line 2 of the check"):
        score(InlineCheck("x = 1\nreturn (x"))
