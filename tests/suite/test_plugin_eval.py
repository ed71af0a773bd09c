import json
import warnings
from contextlib import suppress

import pytest
from hypothesis import given
from hypothesis import strategies as st

import skilleval as se
from skilleval import events
from tests.suite.test_skillgate import JUNK
from tests.support import agent_that, make_skill, write

FIRED = {"type": "tool_used", "tool": "Skill", "input_match": r'"skill"\s*:\s*"(?:[\w-]+:)?tea"'}


def case_yaml(*graders, folder="skills/tea/evals/cup", **top):
    make_skill()
    content = {"schema_version": "1.1", "execution": {"prompt": "Brew"}, "graders": graders, **top}
    return write(f"{folder}/case.yaml", json.dumps(content))


def verdict(grader, reply="Done.", **did):
    config = se.Config.load(case_yaml(grader))
    (score,) = se.Runner(config, backend=agent_that(reply, **did)).run_sync().trials[0].scores.values()
    return score.value


@pytest.mark.parametrize("target", ["", "evals", "evals/hot/cup", "evals/hot/cup/prompt.md", "evals/hot/cup/case.yaml"])
def test_both_files_merge_from_any_starting_point(target):
    folder = case_yaml(
        FIRED,
        folder="skills/tea/evals/hot/cup",
        execution={"max_turns": 3, "timeout_seconds": 20, "env": {"EVAL_POT": "clay"}},
        context={"add_dirs": ["menus"]},
    ).parent.absolute()
    write(folder / "prompt.md", "---\nmax_turns: 5\nallowed_tools: [Read]\ntags: [smoke]\n---\n\nBrew a cup\n")
    write(folder / "graders/time.md", "---\ntype: regex\nweight: 2\n---\n\nmin\n")
    write(folder / "graders/kind.md", "---\ntype: llm\narm: with-only\n---\n\nIt is kind.\n")
    config = se.Config.load(f"skills/tea/{target}")
    (case,) = config.dataset
    assert (config.resolve_skill(), config.blockers) == ("tea", ())
    assert (case.id, case.prompt, case.tags, case.should_trigger) == ("cup", "Brew a cup", ("smoke",), True)
    assert case.overrides == {"max_turns": 5, "timeout": 20, "allow": ("Read",), "env": {"EVAL_POT": "clay"}}
    assert case.files == {"menus": folder / "menus"}
    assert [(each.name, each.weight) for each in case.judges] == [("kind", 0), ("time", 2)]
    assert (case.judges[0].samples, case.judges[1].pattern) == (3, "min")


@pytest.mark.parametrize(
    ("grader", "passes"),
    [
        ({"type": "regex", "pattern": "leaves"}, False),
        ({"type": "regex", "pattern": "leaves", "target": {"source": "file", "path": "out/a.txt"}}, True),
        ({"type": "regex", "pattern": "DONE", "flags": "i", "match": "not_contains"}, False),
        ({"type": "regex", "pattern": "[on]", "match": "count:2"}, True),
        ({"type": "regex", "pattern": "^out/a", "target": "files"}, True),
        ({"type": "regex", "pattern": '"command":"ls"', "target": "trace"}, True),
        ({"type": "tool_used", "tool": "Bash", "input_match": "rm", "min": 0, "max": 0}, True),
        ({"type": "tool_used", "tool": "Bash", "min": 2}, False),
        ({"type": "tool_order", "before": {"tool": "Bash", "input_match": "ls"}, "after": "Write"}, True),
        ({"type": "tool_order", "before": "Write", "after": "Bash"}, False),
        ({"type": "file_exists", "path": "**/*.txt"}, True),
        ({"type": "file_exists", "path": "out/a.txt", "exists": False}, False),
        ({**FIRED, "min": 0, "max": 0, "arm": "both"}, True),
        (FIRED, False),
    ],
)
def test_graders(grader, passes):
    calls = [events.ToolCall("Bash", {"command": "ls"}), events.ToolCall("Write")]
    assert verdict(grader, files={"out/a.txt": "leaves"}, emits=calls) is passes


@pytest.mark.parametrize(
    ("pattern", "flags", "reply", "matches"),
    [
        (r"(?<x>a)\k<x>", "", "aa", True),
        ("a[^]b", "", "a\nb", True),
        ("a$", "", "a\nb", False),
        ("a$", "m", "a\nb", True),
        (r"^\w+$", "", "thé", False),
        (r"^[\w-.]+$", "", "a-b.c", True),
        (r"\u{1F375}", "u", "🍵", True),
        ("b", "y", "ab", False),
        ("a{,2}", "", "aa", False),
    ],
)
def test_patterns_mean_what_they_do_in_javascript(pattern, flags, reply, matches):
    assert verdict({"type": "regex", "pattern": pattern, "flags": flags}, reply) is matches


def test_what_cannot_take_effect_stops_the_run_by_name():
    write("skills/tea/evals/mocks/shop/order.md", "---\ntype: agent\n---\nPlay a shop.")
    graders = [{"type": "regex", "pattern": r"\p{L}"}, {"type": "llm", "criteria": "Good", "focus": "mock_calls"}]
    with pytest.warns(se.SkillEvalWarning, match="runs"):
        config = se.Config.load(case_yaml(*graders, runs=5, context={"scaffold_script": "a.sh", "history_file": "h"}))
    with pytest.raises(se.ConfigError) as caught:
        se.Runner(config, backend=agent_that()).run_sync()
    keys = ["graders[0].pattern", "graders[1].focus", "context.history_file", "context.scaffold_script", "mocks"]
    assert [each.key for each in caught.value.problems] == keys


def test_the_graders_choose_among_a_plugins_skills():
    write("kit/.claude-plugin/plugin.json", '{"name": "kit", "experimental": {"evals": "qa"}}')
    for name in ("tea", "toast"):
        make_skill(f"kit/skills/{name}")
    case_yaml(FIRED, folder="kit/qa/cup")
    assert se.Config.load("kit").resolve_skill() == "tea"
    case_yaml({**FIRED, "input_match": "kit:toast"}, folder="kit/qa/slice")
    with pytest.warns(se.SkillEvalWarning, match="are for tea, toast"):
        config = se.Config.load("kit")

    run = se.Runner(config, backend=agent_that(emits=[events.ToolCall("Skill", {"skill": "kit:toast"})])).run_sync()

    assert {trial.case_id: trial.status for trial in run.trials} == {"cup": "failed", "slice": "passed"}


def test_a_scaffold_fills_its_own_cases_workspace(monkeypatch):
    monkeypatch.setenv("PRIVATE", "mine")
    grader = {"type": "regex", "pattern": "."}
    case_yaml(grader, context={"scaffold_script": "set up.sh"})
    case_yaml(grader, folder="skills/tea/evals/pot")
    write("skills/tea/evals/cup/set up.sh", 'cp "$(dirname "$0")/menu.txt" "menu$PRIVATE.txt"')
    write("skills/tea/evals/cup/menu.txt", "Sencha")

    def run():
        runner = se.Runner("skills/tea", backend=lambda task: str([path.name for path in task.workspace.glob("*.txt")]))
        return runner.run_sync(run_id="first")

    assert {trial.case_id: trial.outputs.reply for trial in run().trials} == {"cup": "['menu.txt']", "pot": "[]"}
    write("skills/tea/evals/cup/menu.txt", "Assam")
    with pytest.raises(se.ConfigError, match="hooks changed"):
        run()


@pytest.mark.parametrize(
    ("input", "reply", "status"),
    [
        ({"tea": "green", "cups": 2}, "2 cups of Sencha", "passed"),
        ({"tea": "green", "cups": "two"}, "two cups of Sencha", "failed"),
        ({"tea": "../order", "cups": 2}, "The tool has no result for this input.", "failed"),
    ],
)
def test_a_mock_answers_and_checks_its_input(input, reply, status):
    write("kit/.claude-plugin/plugin.json", '{"name": "kit", "mcpServers": {"shop": {"command": "false"}}}')
    make_skill("kit/skills/tea")
    case_yaml({"type": "regex", "pattern": "."}, folder="kit/evals/cup")
    front = "---\nexpect:\n  cups: number\n  tea: /^[a-z]+$/\n---\n"
    write("kit/evals/mocks/shop/order.md", front + "{{input.cups}} cups of {{file:fixtures/{input.tea}.txt}}")
    write("kit/evals/mocks/shop/fixtures/green.txt", "Sencha")

    async def agent(task):
        return (await task.call_tool("mcp__plugin_kit_shop__order", input)).content

    (trial,) = se.Runner("kit", backend=agent).run_sync().trials

    assert (trial.outputs.reply, trial.status) == (reply, status)


@pytest.mark.parametrize(
    ("folder", "text", "fault"),
    [("evals", "---\nexpect: {tea: '/[a/'}\n---\nOK", "cannot be read"), ("evals/pot", "OK", "one set of mocks")],
)
def test_a_mock_that_cannot_run_is_refused(folder, text, fault):
    case_yaml(FIRED)
    case_yaml(FIRED, folder="skills/tea/evals/pot")
    write(f"skills/tea/{folder}/mocks/shop/order.md", text)

    with pytest.raises(se.ConfigError, match=fault):
        se.Runner("skills/tea", backend=agent_that()).run_sync()


def test_every_problem_is_listed():
    case_yaml({"type": "script"}, {"type": "llm", "criteria": "Good", "target": "trace"}, schema_version="2.0")
    write("skills/tea/evals/pot/prompt.md", "---\nmax_turn: 3\n---\nBrew")
    with pytest.raises(se.ConfigError) as caught:
        se.Config.load("skills/tea")
    keys = {"graders[0].type", "graders[1].target", "schema_version", "max_turn", "graders"}
    assert {each.key for each in caught.value.problems} == keys


VALUE = JUNK | st.text(r"a\[]()?<>^$-{},kpu1", max_size=8) | st.fixed_dictionaries({"tool": JUNK})
OPTIONS = {
    "regex": "pattern flags match target",
    "tool_used": "tool input_match min max",
    "tool_order": "before after",
    "file_exists": "path exists",
    "llm": "criteria focus",
    "baseline": "baseline_file criteria",
}


def some(keys, **required):
    return st.fixed_dictionaries(required, optional=dict.fromkeys(keys.split(), VALUE))


GRADER = st.one_of(*(some(f"name weight arm {keys}", type=st.just(kind)) for kind, keys in OPTIONS.items()), JUNK)


@given(
    st.lists(GRADER, max_size=3),
    some("name tags plugins runs"),
    some("prompt model max_turns timeout_seconds allowed_tools env artifact_publish") | JUNK,
    some("add_dirs history_file") | JUNK,
    st.binary(max_size=20) | st.text("-\n: a[", max_size=20).map(lambda text: f"---\n{text}".encode()),
)
def test_any_case_gives_a_config_or_a_config_error(graders, top, execution, context, prompt):
    file = case_yaml(*graders, execution=execution, context=context, **top)
    write(file.with_name("prompt.md"), prompt)
    with warnings.catch_warnings(action="ignore"), suppress(se.ConfigError):
        assert len(se.Dataset.load(file)) == 1
