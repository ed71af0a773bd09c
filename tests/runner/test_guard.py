"""Tool rules: their values, their reader, and what the guard makes of them."""

import json
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

import skilleval as se
from skilleval import ToolRule, events, models
from skilleval._record.wire import structure, unstructure
from skilleval._runner.execute.questions import read_notes
from skilleval._runner.execute.tool_rules import make_guard
from skilleval._runner.execute.tool_rules_prose import resolve_rules
from skilleval._suite.tool_rules import needs_model
from skilleval.backends import TransientError
from tests.support import judge_model, write

pytestmark = pytest.mark.anyio

JIRA = ToolRule(["mcp__jira__*", "Bash"], input_filters=r"\bjira\b", env_checks={"JIRA_URL": ["Staging", "localhost"]})
PROSE = ToolRule(match="Anything that reaches Jira", prompt="Only on staging.")
ASK = ToolRule("AskUserQuestion")
SIZES = ["Small", "Large"]


def guard(*rules, env=None, model=None, emit=lambda event: None, **more):
    given = {"env": env or {}, "notes": read_notes(Path()), "input": {"guest": "Ada"}, "journal": None}
    return make_guard(rules, model=model, emit=emit, **given, **more)


def reading(action, patterns=("mcp__jira__*",), **more):
    reply = {"reason": "So.", "patterns": patterns, "input_filters": [], "action": action, "env_checks": [], **more}
    return judge_model(lambda text: reply)


@pytest.mark.parametrize(
    ("url", "name", "input", "is_denied"),
    [
        ("https://live.test", "mcp__jira__create", {}, True),
        ("https://live.test", "mcp__jira__create", {"command": "ls"}, True),
        (None, "mcp__jira__create", {}, True),
        ("https://STAGING.test", "mcp__jira__create", {}, False),
        ("https://live.test", "mcp__wiki__create", {}, False),
        ("https://live.test", "Bash", {"command": "ls"}, False),
        ("https://live.test", "Bash", {"command": "cd a\nJIRA list"}, True),
        ("https://live.test", "Bash", {"command": ["sh", "-c", "jira list"]}, True),
        ("https://live.test", "Bash", {}, True),
        ("https://live.test", "PowerShell", {"command": "jira list"}, True),
        ("https://staging.test", "Bash", {"command": "jira list"}, False),
        ("https://staging.test", "Bash", {"command": "JIRA_URL=https://live.test jira list"}, True),
    ],
)
async def test_a_call_that_matches_needs_its_checks_to_pass(url, name, input, is_denied):
    refusal = await guard(JIRA, env=url and {"JIRA_URL": url}).refusal(name, input)

    assert (refusal is not None) is is_denied
    assert "live.test" not in (refusal or "")


async def test_one_rule_cannot_undo_another_and_questions_are_never_denied():
    both = guard(JIRA, ToolRule("mcp__jira__delete*", match="Deleting\n issues"), env={"JIRA_URL": "localhost"})

    assert await both.refusal("mcp__jira__create", {}) is None
    assert "Deleting issues" in await both.refusal("mcp__jira__delete_issue", {})
    assert await guard(ToolRule("mcp__jira")).refusal("mcp__jira__create", {})
    assert await guard(ToolRule("*")).refusal("AskUserQuestion", {}) is None


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({}, "which calls it is about"),
        ({"prompt": "Deny it."}, "which calls it is about"),
        ({"patterns": "Bash(rm *)"}, "Commands go in input_filters"),
        ({"patterns": ["Bash", None]}, "list of texts"),
        ({"patterns": "Bash", "input_filters": "("}, "not a regular expression"),
        ({"patterns": "WebFetch", "input_filters": "live"}, "shell commands only"),
        ({"patterns": "Bash", "env_checks": {"URL": []}}, "nothing to contain"),
        ({"patterns": "Bash", "env_checks": {"URL": ""}}, "blank"),
        ({"patterns": "Bash", "env_checks": {"URL": {"must_equal": "a"}}}, "list of texts"),
        ({"match": "Jira", "env_checks": {"URL": "a"}}, "need patterns"),
        ({"match": None}, "must be text"),
    ],
)
def test_a_rule_that_would_not_hold_is_refused(fields, message):
    with pytest.raises(se.ConfigError, match=message):
        ToolRule(**fields)


WORDS = st.text(min_size=1).filter(str.strip)


@given(st.dictionaries(WORDS, st.lists(WORDS, min_size=1), max_size=2), st.dictionaries(WORDS, WORDS, max_size=2))
def test_a_rule_survives_the_record(checks, overrides):
    rule = ToolRule("Bash", input_filters="a", env_checks=checks, case_overrides=overrides, match="m", prompt="p")

    assert structure(json.loads(json.dumps(unstructure(rule))), ToolRule) == rule


async def test_prose_is_resolved_and_direct_rules_are_left_alone():
    checks = [{"variable": "JIRA_URL", "must_contain": ["staging"]}]
    model, spent = reading("allow_if", env_checks=checks, input_filters=["of no use"]), []

    rules = await resolve_rules([JIRA, PROSE], model, None, spent.append)

    words = {"match": PROSE.match, "prompt": PROSE.prompt}
    assert rules == (JIRA, ToolRule("mcp__jira__*", env_checks={"JIRA_URL": "staging"}, **words))
    assert (len(model.asked), spent) == (1, [events.Usage(cost_usd=0.01)])
    assert (needs_model([JIRA, ASK]), needs_model([PROSE]), needs_model(rules)) == (False, True, False)
    assert needs_model([ToolRule("AskUserQuestion", prompt="Say yes.")])


async def test_unclear_prose_denies():
    model = reading("unclear", env_checks=[{"variable": "A", "must_contain": ["a"]}])
    with pytest.warns(se.SkillEvalWarning, match="is unclear, so it denies mcp__jira__"):
        rules = await resolve_rules([PROSE], model, None)

    assert await guard(*rules, env={"A": "a"}).refusal("mcp__jira__create", {})


async def test_prose_that_stops_nothing_is_pointed_out():
    with pytest.warns(se.SkillEvalWarning, match="stops no call"):
        assert await resolve_rules([PROSE], reading("allow"), None) == ()


@pytest.mark.parametrize(
    "model",
    [
        None,
        reading("deny", patterns=[]),
        reading("deny", patterns=["the Jira tools"]),
        reading("deny", patterns=["Bash"], input_filters=["("]),
        reading("allow_if"),
        reading("allow_if", env_checks=[{"variable": "A", "must_contain": [""]}]),
        reading("answer"),
        reading("maybe"),
    ],
)
async def test_prose_that_cannot_be_read_stops_the_run(model):
    with pytest.raises(se.UnavailableError, match="patterns"):
        await resolve_rules([PROSE], model, None)


async def test_the_order_of_answers():
    write("answers.yaml", "Size?: small\nwhich  CUP: large\nMilk?: true\nExtras?: [Honey, Lemon]\nmood: thirsty")
    model, spent = judge_model(lambda text: {"answer": "large"}), []
    rule = ToolRule("AskUserQuestion", case_overrides={"Size?": "Large"}, prompt="Be brief.")
    user = guard(rule, model=model, emit=spent.append)
    write("answers.yaml", "Which cup?: the agent wrote this")

    assert await user.answer("Size?", SIZES) == "Large"
    assert await user.answer("Which cup?", SIZES) == "Large"
    assert await user.answer("Milk?", ["No", "Yes"]) == "Yes"
    assert await user.answer("Extras?", ["Honey", "Lemon"]) == "Honey, Lemon"
    assert model.asked == []
    assert [await user.answer("Which pot?", SIZES) for _ in range(2)] == ["Large", "Large"]
    (asked,) = model.asked
    assert all(each in asked for each in ("Be brief.", "Ada", "mood: thirsty", "Which pot?", "Small\nLarge"))
    assert spent == [events.Usage(cost_usd=0.01)]


@pytest.mark.parametrize("model", [None, judge_model(lambda text: {"answer": "Huge"})])
async def test_the_first_option_is_the_last_resort_and_is_noted(model):
    notes = []

    assert await guard(ASK, model=model, note=notes.append).answer("Size?", SIZES) == "Small"
    assert notes == ['Nothing answered the question "Size?", so the agent was told "Small".']


@pytest.mark.parametrize("replies", [[], ["not JSON"]])
async def test_a_model_that_fails_is_not_covered_up(replies):
    async def model(request):
        if replies:
            return models.Reply(replies.pop())
        raise TransientError("busy")

    with pytest.raises(TransientError):
        await guard(ASK, model=model).answer("Size?", SIZES)


async def test_answers_that_do_not_parse_are_not_passed_over():
    write("answers.yaml", "Size?: [Large")

    with pytest.raises(se.ConfigError, match=r"answers\.yaml"):
        await guard(ASK).answer("Size?", SIZES)


def load(tools):
    write("cases/a/input.yaml", "prompt: Brew.")
    head = "execution: {prompt: '{prompt}'}\ndataset: {path: cases}\ninputs:\n  tools:\n"
    return se.Config.load(write("eval.yaml", head + tools))


def test_eval_yaml_holds_prose_and_direct_rules():
    write("how.md", "Only on staging.\n")

    config = load(r"""
    - {match: Anything that reaches Jira, prompt_file: how.md}
    - patterns: [mcp__jira__*, Bash]
      input_filters: \bjira\b
      env_checks: {JIRA_URL: {must_contain: [Staging, localhost]}}
    - case_overrides: {"Version?": 1.10, "Sure?": yes}
    """)

    assert list(config.tool_rules) == [PROSE, JIRA, ToolRule(case_overrides={"Version?": "1.10", "Sure?": "yes"})]


@pytest.mark.parametrize(
    ("entry", "message"),
    [
        (
            "{patterns: Bash, input_filter: rm}",
            r'inputs.tools\[0].input_filter: .* mean "input_filters"',
        ),
        ("{patterns: Bash, input_filters: '('}", r"inputs.tools\[0].input_filters: .* not a regular expression"),
        ("Bash", r"inputs.tools\[0]: expected keys and values"),
    ],
)
def test_a_slip_in_eval_yaml_has_its_place(entry, message):
    with pytest.raises(se.ConfigError, match=f"eval.yaml:5: {message}"):
        load(f"    - {entry}")
