"""The public API and the meaning of results, as an outside program relies on them."""

import inspect
import json
import shutil
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path
from xml.etree import ElementTree

import anyio
import pytest

import skilleval as se
from skilleval import backends, events, export, improve, judges, models, stats
from skilleval.testing import ScriptedModel
from tests.support import agent_that, always, cases, commit, follows_skill, judge_model, make_skill, run, trial, write


def never(ctx):
    return False


def broken(_):
    raise RuntimeError("broke")


async def slow(task):
    task.emit(events.Message("Thinking."))
    await anyio.sleep(60)


def by_case(**agents):
    async def agent(task):
        reply = agents[task.case_id](task)
        return await reply if inspect.isawaitable(reply) else reply

    return agent


FINE = agent_that()


@pytest.mark.anyio
async def test_from_a_folder_to_a_verdict_a_history_and_exports():
    pack = [
        {"id": each, "status": "pinned", "prompt": f"Brew {each}", "contains": ["3 min"]} for each in ("cup", "pot")
    ]
    write("skills/tea/evals/cases.yaml", json.dumps({"schema": 1, "skill": "tea", "cases": pack}))
    make_skill(body="Steep."), commit(), make_skill(), commit()
    runner = se.Runner(se.Config.load("skills/tea"), backend=follows_skill)

    once, lift, step = await runner.run(), await runner.compare(), await runner.compare(baseline="git:HEAD~1")

    assert (len(once.trials), len(lift.baseline.trials), len(lift.candidate.trials)) == (2, 6, 6)
    assert "<table" in once._repr_html_()
    assert (lift.verdict, step.verdict, step.delta, len(step.cases)) == ("better", "better", 1, 2)
    assert se.compare(step.candidate, step.baseline).verdict == "worse"
    assert runner.check_sync().exit_code == 0
    assert runner.rescore_sync(once).pass_rate == 1

    history = se.History("eval/history")
    history.add(step.baseline), history.add(step.candidate)
    assert (len(history.iterations), history.current_best) == (2, "v1")
    assert str(history.iterations[1]).startswith("v1: Promoted. Against v0. Better")
    assert history.compare("v0", "v1").interval == step.interval
    for number, result in enumerate((once, step, history)):
        result.report(f"{number}.html")
        assert "tea" in Path(f"{number}.html").read_text("utf-8")

    export.skill_creator(lift, "iteration-1"), export.junit(once, "junit.xml")
    assert len(list(Path("iteration-1").rglob("grading.json"))) == 12
    assert len(list(ElementTree.parse("junit.xml").iter("testcase"))) == 2
    assert export.atif(once.trials[0])["steps"][0]["message"] == "Brew cup"


def test_with_no_files_a_custom_agent_and_a_custom_judge():
    async def agent(task: se.Task) -> str:
        task.emit(events.SkillLoaded(name="tea"))
        task.emit(events.ToolCall(name="Write", input={}))
        task.emit(events.Usage(input_tokens=7, output_tokens=2, cost_usd=0.5))
        (task.workspace / "output" / "cup.txt").write_text("Steep 3 min")
        (task.workspace / "menu.csv").write_text("oolong")
        return "Done."

    def mentions_time(ctx: se.Context) -> tuple[bool, str]:
        return "min" in ctx.outputs["output_content"], "looks for a time"

    make_skill(), write("menu.csv", "sencha")
    config = se.Config(
        name="tea",
        skill="skills/tea",
        dataset=se.Dataset([se.Case(id="cup", prompt="Brew one cup", files={"menu.csv": Path("menu.csv")})]),
        outputs=[se.Output(path="output")],
        judges=[mentions_time],
        timeout=60,
    )
    made = se.Runner(config, backend=agent, runs_dir="eval/runs", concurrency=8).run_sync(trials=3)
    moved = se.Run.load(shutil.move(made.path, "elsewhere"))
    first = moved.trials[0]

    assert (moved.id, moved.pass_rate, moved.gate.passed, moved.verify()) == (made.id, 1, True, [])
    assert [each.index for each in moved.trials] == [1, 2, 3]
    assert len(moved.to_records()) == 3
    assert (first.case_id, first.status, first.score, first.triggered, first.error) == ("cup", "passed", 1, True, None)
    assert first.scores == {"mentions_time": se.Score(value=True, reason="looks for a time")}
    assert (first.usage.input_tokens, first.usage.cost_usd) == (7, 0.5)
    assert events.SkillLoaded(name="tea") in first.transcript
    assert isinstance(first.outputs, Mapping)
    assert (first.outputs.files["output/cup.txt"], first.outputs.reply) == ("Steep 3 min", "Done.")
    assert ([each.name for each in first.outputs.tool_calls], dict(first.outputs.modified_files)) == (
        ["Write"],
        {"menu.csv": "oolong"},
    )
    for name in ("skill/SKILL.md", "results/cup@3.json", "cases/cup/_modified/menu.csv", "transcripts/cup/usage.json"):
        assert (moved.path / name).is_file()
    assert [each for each in moved.path.rglob("*") if each.is_dir() and not any(each.iterdir())] == []


def test_values_have_their_documented_surface():
    skill = se.Skill.load(make_skill())
    dataset = se.Dataset(cases("cup", "pot"))
    config = se.Config(skill="skills/tea", dataset=dataset)

    assert (skill.name, skill.description, skill.body.strip()) == ("tea", "Brews tea.", "Steep for 3 min.")
    assert (skill.path, skill.problems) == (Path("skills/tea").absolute(), ())
    assert skill.digest != se.Skill.load(make_skill(body="Boil.")).digest
    assert isinstance(dataset, Sequence)
    assert (config.resolve_skill(), config.is_prompt_mode()) == ("tea", False)
    assert config.evolve(skill=None, prompt="Hi").is_prompt_mode()
    with pytest.raises(AttributeError):
        config.timeout = 1
    assert issubclass(se.ConfigError, ValueError)
    assert {se.ConfigError, se.UnavailableError} <= set(se.SkillEvalError.__subclasses__())
    for program in (backends.ClaudeCode, backends.Codex, backends.OpenCode, backends.Gemini):
        assert program(model="maker/small", executable="agent", env={"A": "b"}).model == "maker/small"
    for name in ("analyze", "generate", "sabotage", "optimize"):
        assert inspect.iscoroutinefunction(getattr(improve, name))
        assert not inspect.iscoroutinefunction(getattr(improve, f"{name}_sync"))


def test_a_collector_works_alone():
    write("done/out/a.txt", "text"), write("done/out/b.bin", b"\xff\0")
    transcript = [
        events.Message(text="Starting."),
        events.ToolCall(name="Write", input={}),
        events.Message(text="Done."),
        events.Message(text="A sub-agent's word.", parent="1"),
        events.Message(text="A thought.", role="reasoning"),
    ]

    outputs = se.Collector([se.Output(path="out")]).collect("done", transcript)

    assert dict(outputs.files) == {"out/a.txt": "text", "out/b.bin": b"\xff\0"}
    assert (outputs.reply, outputs["out_content"], outputs["tool_calls"][0]["name"]) == ("Done.", "text", "Write")


def test_each_model_drives_the_built_in_agent():
    with ScriptedModel("3 min") as server:
        for model in (
            models.Anthropic("any", base_url=server.url, api_key="dummy"),
            models.OpenAI("any", base_url=f"{server.url}/v1", api_key="dummy"),
        ):
            assert trial(backends.Agent(model), [judges.Contains("3 min")]).status == "passed"


def test_the_p_value_is_in_the_direction_of_the_change():
    low, high = {"cup": [0, 0, 0], "pot": [0, 0, 0]}, {"cup": [1, 1, 1], "pot": [1, 1, 1]}
    up, down = stats.compare_scores(low, high), stats.compare_scores(high, low)

    assert (up.verdict, up.delta, down.verdict, down.delta) == ("better", 1, "worse", -1)
    assert up.p_value == down.p_value == pytest.approx(1 / 20**2)


@pytest.mark.filterwarnings("ignore:Nothing judges")
@pytest.mark.parametrize(
    ("agent", "panel", "status", "score", "exit_code", "when_expected_to_fail"),
    [
        (FINE, [always], "passed", 1, 0, 1),
        (FINE, [always, never], "failed", 0.5, 1, 0),
        (FINE, [never, broken], "failed", 0, 1, 0),
        (backends.Command([sys.executable, "-c", "raise SystemExit(3)"]), [always], "failed", 0, 1, 0),
        (FINE, [always, broken], "error", None, 2, 2),
        (broken, [always], "error", None, 2, 2),
        (FINE, [], "error", None, 2, 2),
    ],
)
def test_three_outcomes_and_one_gate(agent, panel, status, score, exit_code, when_expected_to_fail):
    runner = se.Runner(se.Config(dataset=cases("cup"), judges=panel), backend=agent)
    result = runner.run_sync()

    assert (result.trials[0].status, result.trials[0].score, result.gate.exit_code) == (status, score, exit_code)
    assert result.pass_rate == {"passed": 1, "failed": 0, "error": None}[status]
    assert (result.usage.cost_usd, result.usage.input_tokens) == (None, None)
    assert runner.check_sync(expect_fail=True).exit_code == when_expected_to_fail


@pytest.mark.parametrize(
    ("thresholds", "exit_code"),
    [
        ({"always": {"min_pass_rate": 0.6, "max_error_rate": 0.5}}, 1),
        ({"always": {"min_pass_rate": 0.5}}, 2),
        ({"always": {"min_pass_rate": 0.5, "max_error_rate": 0.5}}, 0),
    ],
)
def test_a_failed_agent_counts_against_a_threshold_and_an_error_does_not(thresholds, exit_code):
    def gives_up(task):
        raise backends.AgentFailed("Out of turns.")

    result = run(by_case(a=FINE, b=gives_up, c=broken), [always], dataset=cases("a", "b", "c"), thresholds=thresholds)

    assert (result.pass_rate, result.gate.exit_code) == (0.5, exit_code)


@pytest.mark.parametrize(
    ("agent", "timeout", "triggered", "status"),
    [
        (agent_that(emits=[events.Message(text="Oil it.")]), 60, False, "passed"),
        (agent_that(emits=[events.Message(text="Hm."), events.SkillLoaded(name="tea")]), 60, True, "failed"),
        (FINE, 60, None, "error"),
        (broken, 60, None, "error"),
        (slow, 0.05, None, "failed"),
    ],
)
def test_a_negative_case_passes_only_when_the_skill_was_seen_not_to_fire(agent, timeout, triggered, status):
    only = trial(agent, dataset=cases("bike", should_trigger=False), skill=make_skill(), timeout=timeout)

    assert (only.triggered, only.status) == (triggered, status)


def test_the_trigger_check_stays_out_of_the_score_the_baseline_and_the_lift():
    dataset = [*cases("cup", "pot", should_trigger=True, judges=[always]), *cases("bare", should_trigger=True)]
    quiet = agent_that(emits=[events.Message(text="Done.")])

    lift = se.Runner(se.Config(skill=make_skill(), dataset=dataset), backend=quiet).compare_sync()

    assert {(each.case_id, each.status, each.score) for each in lift.candidate.trials} == {
        ("cup", "failed", 1),
        ("pot", "failed", 1),
        ("bare", "failed", None),
    }
    assert {each.status for each in lift.baseline.trials} == {"passed"}
    assert (lift.delta, len(lift.cases)) == (0, 2)


def test_an_agent_gets_its_inputs_and_no_answers():
    seen = []

    def agent(task):
        files = {each.relative_to(task.workspace).as_posix() for each in task.workspace.rglob("*") if each.is_file()}
        seen.append((task, files))
        return agent_that(files={"notes/new.txt": "Hi"})(task)

    write(make_skill() / "evals/golden.txt", "the answer")
    dataset = cases("cup", "pot", files={"menu.csv": b"sencha"}, annotations={"wanted": "the answer"})
    lift = se.Runner(se.Config(skill="skills/tea", dataset=dataset, judges=[always]), backend=agent).compare_sync()

    assert len({task.workspace for task, _ in seen}) == 12
    for task, files in seen:
        assert files == {"menu.csv", *([".claude/skills/tea/SKILL.md"] if task.skill else [])}
        assert (task.prompt, task.trial in (1, 2, 3)) == (f"Brew {task.case_id}", True)
        assert not task.workspace.is_relative_to(Path.cwd())
        assert "the answer" not in repr(task)
    assert list(lift.candidate.trials[0].outputs.files) == ["notes/new.txt"]


@pytest.mark.parametrize(
    ("kind", "exact", "golden", "made", "status", "asked"),
    [
        ("json", False, b'{"a": 1, "b": 2}', b'{"b":2,"a":1.0}', "passed", 0),
        ("json", False, b"[1]", b"[true]", "failed", 0),
        ("bytes", False, b"a\n", b"a\r\n", "failed", 0),
        ("text", False, b"a\nb\n", b"\xef\xbb\xbfa  \r\nb", "passed", 0),
        ("text", False, b"Three minutes", b"3 min", "passed", 1),
        ("text", True, b"Three minutes", b"3 min", "failed", 0),
    ],
)
def test_a_model_is_asked_only_about_prose_that_differs_from_its_golden(kind, exact, golden, made, status, asked):
    lenient = judge_model(lambda text: {"reason": "The same.", "passed": True})
    judge = judges.Golden(write("golden", golden), "made", kind=kind, exact=exact)

    only = trial(agent_that(files={"made": made}), [judge], runner={"judge_model": lenient})

    assert (only.status, len(lenient.asked)) == (status, asked)


@pytest.mark.parametrize(
    ("last", "error"),
    [
        (se.Case("last", input={"tea": "mate"}, files={"menu.csv": "absent.csv"}), se.ConfigError),
        (se.Case("last"), se.ConfigError),
        (se.Case("last", input={"tea": "mate"}, expectations=["Is polite"]), se.UnavailableError),
    ],
)
def test_nothing_is_spent_before_the_last_case_is_checked(last, error):
    calls = []
    config = se.Config(prompt="Brew {tea}", dataset=[se.Case("first", input={"tea": "assam"}), last], judges=[always])
    runner = se.Runner(config, backend=calls.append)

    with pytest.raises(error):
        runner.run_sync()
    assert (runner.check_sync().exit_code, calls) == (2, [])


def test_a_batch_pattern_has_no_effect_outside_a_batch():
    agent = agent_that(files={"out/RFE-2-x.md": "x"})

    only = trial(agent, [always], outputs=[se.Output("out", batch_pattern="RFE-{n}")])

    assert list(only.outputs.files) == ["out/RFE-2-x.md"]
