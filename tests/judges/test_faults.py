"""Ways in which a broken judge, a broken run or missing evidence has been read as a result."""

import sys

import anyio
import pytest

import skilleval as se
from skilleval import backends, events
from skilleval._documents import errors
from skilleval.judges import ConsultedDocs, Contains, FileExists, NoToolErrors, Regex, Rubric, ToolCalled
from tests.support import agent_that, always, cases, judge_model, make_skill, pdf_of, run, score, statuses, write

pytestmark = pytest.mark.slow


@pytest.mark.parametrize("emits", [[], [events.Message("I wrote the file.")]])
def test_an_agent_that_only_talks_has_not_called_the_tool(emits):
    assert statuses(run(agent_that("I wrote the file.", emits=emits), [ToolCalled("Write")])) == ["failed"]


@pytest.mark.parametrize("emits", [[], [events.Usage(input_tokens=5)]])
@pytest.mark.parametrize(
    "judge",
    [
        ToolCalled("Bash", times=0),
        ToolCalled("Bash", max_times=2),
        Regex("rm -rf", target="trace", absent=True),
        NoToolErrors(),
        ConsultedDocs(),
    ],
    ids=lambda judge: judge.name,
)
def test_an_agent_that_shows_no_trace_is_not_credited_with_a_clean_one(judge, emits):
    result = run(agent_that(emits=emits), [judge], dataset=cases("cup", annotations={"expected_files": ["a.md"]}))

    assert (statuses(result), result.gate.exit_code) == (["error"], 2)


@pytest.mark.parametrize("content", [b"%PDF-1.4 secret", b"\0secret"])
@pytest.mark.parametrize(
    "judge",
    [
        Contains("secret", path="a", absent=True),
        Regex("secret", path="a", absent=True),
        Regex("secret", path="a", times=0),
    ],
    ids=["contains", "regex", "times"],
)
def test_an_unreadable_file_is_not_a_clean_one(judge, content):
    result = score(judge, files={"a": content})

    assert result.value is False
    assert result.reason.startswith(("a has no text that can be read", "a is not a readable PDF"))


@pytest.mark.parametrize(
    ("judge", "value"),
    [
        (Contains("secret", absent=True), None),
        (Contains("secret"), None),
        (Regex("secret", absent=True), None),
        (Contains("Done"), True),
        (Regex("Done", absent=True), False),
    ],
)
def test_without_the_pdf_extra_a_search_that_hangs_on_a_pdf_is_an_error(judge, value, monkeypatch):
    monkeypatch.setattr(errors, "find_spec", lambda name: None)

    result = score(judge, files={"a.pdf": pdf_of("secret")})

    assert (result.value, "[pdf]" in (result.error or "")) == (value, value is None)


@pytest.mark.parametrize("absent", [True, False])
def test_a_file_that_would_not_be_collected_is_neither_present_nor_absent(absent):
    result = score(FileExists("*.env", absent=absent), files={"prod.env": "x"}, outputs=["out"])

    assert "outside the declared outputs" in result.error


def test_a_workspace_that_cannot_be_set_up_has_no_score():
    clashing = se.Case("cup", "Brew", files={"menu": b"a file", "menu/tea.txt": b"in a folder of that name"})

    result = run(lambda task: pytest.fail("ran"), [always], dataset=[clashing])

    assert (statuses(result), result.trials[0].score, result.pass_rate) == (["error"], None, None)
    assert (result.tally.mean, result.gate.exit_code) == (None, 2)


def test_errors_stand_beside_the_rate_and_a_policy_decides_the_gate():
    def agent(task):
        if task.case_id.startswith("e"):
            raise OSError("no network")
        return task.case_id

    def outcome(**limits):
        dataset = cases("p1", "p2", "f1", "f2", "f3", "f4", "e1", "e2")
        result = run(agent, [Contains("p")], dataset=dataset, thresholds={"trials": {"min_pass_rate": 0.3, **limits}})
        return str(result.tally), result.gate.exit_code

    assert outcome() == outcome(max_error_rate=0.2) == ("2/6 (33%), 2 errors", 2)
    assert outcome(max_error_rate=0.25) == ("2/6 (33%), 2 errors", 0)


def test_neither_a_timeout_nor_a_crash_is_a_skill_that_did_not_fire():
    async def slow(task):
        task.emit(events.Message("Thinking"))
        await anyio.sleep(60)

    dataset = [*cases("tea", should_trigger=True), *cases("bike", should_trigger=False)]
    for agent, timeout in ((slow, 0.1), (backends.Command([sys.executable, "-c", "raise SystemExit(1)"]), 60)):
        result = run(agent, skill=make_skill(), dataset=dataset, timeout=timeout)

        assert [(each.status, each.triggered) for each in result.trials] == [("failed", None)] * 2
        assert str(result.judges["trigger"]) == "0/2 (0%)"


def test_an_unreadable_verdict_is_counted_apart_from_a_wrong_answer():
    answers = {"a": {"reason": "It does not fail.", "passed": True}, "b": {"reason": "", "passed": False}}
    answers |= {"c": {"reason": "hm"}, "d": "no idea"}
    model = judge_model(lambda text: next(each for name, each in answers.items() if f"Brew {name}" in text))

    result = run(agent_that(), [Rubric("Is hot")], dataset=cases(*answers), runner={"judge_model": model})

    assert [each.score for each in result.trials] == [1, 0, None, None]
    assert str(result.judges["rubric"]) == "1/2 (50%), 2 errors"


def test_a_judge_that_was_always_skipped_clears_no_threshold():
    never = se.judge(name="never", when=lambda ctx: False)(always)

    result = run(agent_that(), [always, never], thresholds={"never": {"min_pass_rate": 0.5}}, reward={"judge": "never"})

    assert (result.trials[0].score, str(result.judges["never"]), result.gate.exit_code) == (None, "not measured", 2)


def test_a_broken_judge_is_not_the_failure_that_was_expected():
    config = se.Config(dataset=cases("cup"), judges=[lambda ctx: 1 / 0])

    assert se.Runner(config, backend=agent_that()).check_sync(expect_fail=True).exit_code == 2


@pytest.mark.parametrize("key", ["expectations", "assertions"])
def test_checks_are_graded_under_either_name(key):
    path = write("evals.json", f'{{"evals": [{{"id": 1, "prompt": "Brew", "{key}": ["Is hot"]}}]}}')
    model = judge_model(lambda text: {"verdicts": [{"number": 1, "quote": "", "reason": "Cold", "passed": False}]})

    (only,) = se.Runner(path, backend=agent_that(), judge_model=model).run_sync().trials

    assert [(each.text, each.passed) for each in only.checks] == [("Is hot", False)]
