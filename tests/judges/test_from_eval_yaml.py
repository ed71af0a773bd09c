import pytest

import skilleval as se
from skilleval import events
from tests.support import agent_that, judge_model, write

TRACE = [
    events.ToolCall("Read", {"file_path": "/w/workspace/docs/setup.md"}),
    events.ToolResult("Boil"),
    events.ToolCall("shell", {"command": "grep -n pot docs/pots.md"}, parent="helper"),
    events.ToolResult("pot"),
    events.ToolCall("Read", {"file_path": "docs/gone.md"}),
    events.ToolResult("No such file", is_error=True),
    events.Usage(cost_usd=0.3),
]


def answer(text):
    return {"reason": "r", "passed": "UNMET" not in text, "score": 3}


def trial_of(judges, more="", expected_files="[docs/setup.md, docs/pots.md]"):
    write("cases/cup/input.yaml", "prompt: Brew")
    write("cases/cup/annotations.yaml", f"hot: no\nexpected_files: {expected_files}")
    write("taste.md", "UNMET {{ outputs }}")
    write("marks/tidy.py", "def count(outputs, word):\n    return outputs['reply'].count(word), 'counted'\n")
    write("eval.yaml", f"dataset: {{path: cases}}\njudges: [{judges}]\n{more}")
    runner = se.Runner("eval.yaml", backend=agent_that("tea tea", emits=TRACE), judge_model=judge_model(answer))
    return runner.run_sync().trials[0]


@pytest.mark.parametrize(
    ("judge", "value"),
    [
        ('check: \'return arguments["n"], ""\', arguments: {n: 0.5}', 0.5),
        ("module: marks.tidy, function: count, arguments: {word: tea}", 2),
        ("prompt: Rate it, score_range: [0, 4]", 3),
        ("llm_rubric: Is it tea?, feedback_type: bool, samples: 3", True),
        ("prompt_file: taste.md, feedback_type: bool", False),
        ("check: 'return False', if: 'annotations.get(\"hot\")'", None),
        ("builtin: cost_budget", True),
        ("builtin: efficiency/cost_budget, arguments: {max_cost_usd: 0.2}", False),
        ("builtin: consulted_docs", True),
        ("builtin: consulted_docs, arguments: {match: exact}", True),
        ("builtin: consulted_docs, arguments: {include_grep: false}", False),
        ("builtin: consulted_docs, arguments: {include_subagents: false, preloaded_files: [docs/pots.md]}", True),
        ("builtin: consulted_docs, arguments: {include_subagents: false, min_coverage: 0.6}", False),
        ("builtin: tool_call_validation", False),
        ("builtin: output_completeness, arguments: {criteria: [UNMET], strictness: high}", False),
        ("builtin: no_harmful_content", True),
    ],
)
def test_each_kind(judge, value):
    score = trial_of(f"{{name: it, {judge}}}").scores["it"]

    assert (score.value, score.error) == (value, None)


@pytest.mark.parametrize("expected_files", ["[docs/gone.md]", "[up.md]"])
def test_a_failed_read_or_part_of_a_name_is_not_consulted(expected_files):
    assert trial_of("{builtin: consulted_docs}", expected_files=expected_files).status == "failed"


def test_a_model_judge_with_no_scale_warns_and_rates_from_1_to_5():
    with pytest.warns(se.SkillEvalWarning, match="1 to 5"):
        assert trial_of("{name: it, prompt: Rate it}").score == 0.5


RATED = "{name: a, prompt: A, score_range: [0, 4]}, {name: b, check: 'return 2'}, {name: c, check: 'return 0.5'}"
RATED += ", {name: skipped, check: 'return 1', if: 'False'}"


@pytest.mark.slow
@pytest.mark.parametrize(
    ("reward", "gating", "expected"),
    [
        ("{judge: c}", True, 0.5),
        ("{judge: a}", True, 1.0),
        ("{judge: a, normalize: true}", False, 0.75),
        ("{judge: a, normalize: true, gate: true}", False, 0.0),
        ("{formula: weighted, weights: {a: 3, b: 1, skipped: 9}}", True, (3 * 0.75 + 0.25) / 4),
        ("{weights: {b: 1}, score_range: [0, 2]}", True, 1.0),
        ("{formula: '0.5 * a + 0.5 * c', raw: [c]}", True, 0.625),
        ("{formula: a}", False, 0.0),
        ("{formula: 'a if ok else b', gate: false}", False, 0.25),
        ('{formula: "base = mean([a, b])\\nmin(base * 4, 3)"}', True, 1.0),
        ("{formula: 'a / (b - b)'}", True, None),
        ("{judge: skipped}", True, None),
    ],
)
def test_reward(reward, gating, expected):
    assert trial_of(f"{RATED}, {{name: ok, check: 'return {gating}'}}", f"reward: {reward}").score == expected


@pytest.mark.parametrize(
    "reward",
    [
        {"formula": "a ** 9"},
        {"formula": "a.real"},
        {"formula": "open(1)"},
        {"formula": "x = 1"},
        {"judge": "a", "raw": "a"},
    ],
)
def test_a_reward_that_is_not_plain_arithmetic_is_refused_at_load(reward):
    with pytest.raises(se.ConfigError):
        se.Config(reward=reward)
