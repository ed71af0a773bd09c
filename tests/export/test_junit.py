from xml.etree import ElementTree

import pytest

import skilleval as se
from skilleval import export, judges
from tests import support

pytestmark = pytest.mark.filterwarnings("ignore::skilleval.SkillEvalWarning")

AWKWARD = "\x1b[31mred\x1b[0m \x00 \x0b \ud83d \uffff ]]> </failure> & 茶"


def rated(ctx):
    return 0.2


def marks(path):
    """Test name -> the element in it, which a passing test lacks."""
    tests = ElementTree.parse(path).iter("testcase")
    return {test.get("name"): next((each.tag for each in test), None) for test in tests}


def half(**more):
    return {"trials": {"min_pass_rate": 0.5, **more}}


@pytest.mark.parametrize(
    ("names", "thresholds", "exit_code", "expected"),
    [
        ("good", {}, 0, {"good": None}),
        ("good bad", {}, 1, {"good": None, "bad": "failure"}),
        ("good crash", {}, 2, {"good": None, "crash": "error"}),
        ("bad crash", {}, 1, {"bad": "failure", "crash": "error"}),
        ("good bad", half(), 0, {"good": None, "bad": "skipped", "(gate)": None}),
        ("bad", half(), 1, {"bad": "failure", "(gate)": "failure"}),
        ("good bad crash", half(), 2, {"good": None, "bad": "skipped", "crash": "error", "(gate)": "error"}),
        ("good crash", half(max_error_rate=0.5), 0, {"good": None, "crash": "skipped", "(gate)": None}),
        ("good crash", half(max_error_rate=0.1), 2, {"good": None, "crash": "error", "(gate)": "error"}),
        ("good", {"rated": {"min_mean": 0.5}}, 1, {"good": None, "(gate)": "failure"}),
        ("good", {"absent": {"min_mean": 0.5}}, 2, {"good": None, "(gate)": "error"}),
        ("good refused good2", {}, 2, {"good": None, "refused": "error", "good2": "error"}),
        ("", {}, 2, {"(gate)": "error"}),
    ],
)
def test_it_agrees_with_the_gate(run_of, names, thresholds, exit_code, expected):
    run = run_of(*names.split(), also=[rated], thresholds=thresholds)

    path = export.junit(run, "reports/junit.xml")

    assert marks(path) == expected
    suite = ElementTree.parse(path).find("testsuite")
    counts = [int(suite.get(name)) for name in ("tests", "failures", "errors", "skipped")]
    assert counts == [len(expected), *(list(expected.values()).count(tag) for tag in ("failure", "error", "skipped"))]
    assert (1 if counts[1] else 2 if counts[2] else 0) == run.gate.exit_code == exit_code


def test_each_trial_is_a_test():
    run = support.run(lambda task: "min" * (task.trial != 2), judges.Contains("min"), trials=3)

    assert marks(export.junit(run, "junit.xml")) == {"cup #1": None, "cup #2": "failure", "cup #3": None}


def test_a_failure_shows_the_reason_the_prompt_and_the_reply(run_of):
    run = run_of("bad")

    failure = ElementTree.parse(export.junit(run, "junit.xml")).find(".//failure")

    assert failure.get("message") == run.trials[0].reasons[0]
    assert failure.text.endswith("Prompt: Brew bad\nReply: No idea")


def awkward_run():
    return support.run(support.agent_that(AWKWARD), lambda ctx: (False, AWKWARD), dataset=support.cases("a\x07<b>"))


def test_any_text_makes_well_formed_xml():
    test = ElementTree.parse(export.junit(awkward_run(), "junit.xml")).find(".//testcase")

    assert test.get("name") == r"a\x07<b>"
    assert test[0].text.endswith(r"Reply: red \x00 \x0b \ud83d \uffff ]]> </failure> & 茶")


def test_wrong_arguments_are_named(run_of, tmp_path):
    run = run_of("good")

    with pytest.raises(se.ConfigError, match=r"Give a Run, such as comparison\.candidate"):
        export.junit(se.compare(run, run), "junit.xml")
    with pytest.raises(se.ConfigError, match="Give the path of a file"):
        export.junit(run, tmp_path)


@pytest.mark.integrations
def test_junitparser_counts_the_same(run_of):
    from junitparser import Error, JUnitXml, Skipped

    (suite,) = JUnitXml.fromfile(str(export.junit(run_of("good", "bad", "crash", thresholds=half()), "junit.xml")))
    stated = (suite.tests, suite.failures, suite.errors, suite.skipped)
    suite.update_statistics()

    assert stated == (suite.tests, suite.failures, suite.errors, suite.skipped) == (4, 0, 2, 1)
    assert [[type(each) for each in test.result] for test in suite] == [[], [Skipped], [Error], [Error]]
    (awkward,) = JUnitXml.fromfile(str(export.junit(awkward_run(), "awkward.xml")))
    assert awkward.failures == 1
