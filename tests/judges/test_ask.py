"""`ctx.ask`: a typed answer from the judge model."""

import dataclasses
import enum
import json
from concurrent.futures import ThreadPoolExecutor
from typing import Annotated, Literal

import attrs
import pytest

import skilleval as se
from skilleval import events, models, testing
from skilleval.testing import ScriptedModel
from tests.support import agent_that, cases, run, statuses, trial


class Tone(enum.Enum):
    WARM = "warm"
    DRY = "dry"


@attrs.frozen
class Quote:
    text: str
    line: int = attrs.field(default=1, validator=attrs.validators.ge(1))


@dataclasses.dataclass
class Verdict:
    """What a reader thinks."""

    polite: Annotated[bool, "Says please"]
    tone: Tone
    quotes: list[Quote] = dataclasses.field(default_factory=list)
    note: str | None = None


GOOD = {"polite": True, "tone": "warm", "quotes": [{"text": "please"}]}


class Model:
    """Gives its answers in turn, and then the last one again. Each costs a dollar."""

    def __init__(self, *answers, name="fake"):
        self.name, self.answers, self.requests = name, answers or (GOOD,), []

    async def __call__(self, request):
        self.requests.append(request)
        answer = self.answers[min(len(self.requests), len(self.answers)) - 1]
        return models.Reply(json.dumps(answer), usage=events.Usage(cost_usd=1))


async def manners(ctx):
    verdict = await ctx.ask(f"Judge: {ctx.outputs.reply}", Verdict)
    return {"polite": verdict.polite, "tone": se.Score(label=verdict.tone)}


def manners_sync(context):
    verdict = context.ask_sync("Judge", Verdict)
    return {"polite": verdict.polite, "tone": se.Score(label=verdict.tone)}


async def _helper(ctx):
    return await ctx.ask("Judge", Verdict)


async def through_a_helper(ctx):
    return (await _helper(ctx)).polite


class InAClass:
    def __call__(self, ctx):
        return self.decide(ctx)

    def decide(self, ctx):
        return ctx.ask_sync("Judge", Verdict).polite


def through_a_pool(state):
    with ThreadPoolExecutor() as pool:
        return pool.submit(lambda other: other.ask_sync("Judge", Verdict), state).result().polite


def runner_for(judge, model, ids=("cup",), **options):
    return se.Runner(se.Config(dataset=cases(*ids), judges=[judge]), backend=agent_that(), judge_model=model, **options)


@pytest.mark.parametrize("judge", [manners, manners_sync])
def test_over_http(judge):
    with ScriptedModel([json.dumps(GOOD)], strict=True) as server:
        result = runner_for(
            judge, models.Anthropic("claude-haiku-4-5", base_url=server.url, api_key="x"), "ab"
        ).run_sync()
    assert statuses(result) == ["passed", "passed"]
    assert result.judges[f"{judge.__name__}.tone"].labels == {"warm": 2}
    assert result.judge_usage.input_tokens == 20
    schema = server.requests[0].schema
    assert (schema["description"], schema["required"]) == ("What a reader thinks.", ["polite", "tone"])
    assert schema["properties"]["polite"] == {"type": "boolean", "description": "Says please"}


@pytest.mark.parametrize(
    ("kind", "answer"),
    [
        (Verdict, Verdict(True, Tone.DRY, [Quote("a", 2)], "n")),
        (Quote, Quote("a")),
        (bool, False),
        (str, "text"),
        (Literal["a", "b"], "b"),
        (Tone, Tone.WARM),
        (list[Quote], [Quote("a")]),
        (tuple[int, ...], (1, 2)),
        (dict[str, float], {"a": 0.5}),
        (int | str, "a"),
    ],
)
def test_types(kind, answer):
    assert testing.context(model=[answer]).ask_sync("Judge", kind) == answer


def test_a_pydantic_model():
    pydantic = pytest.importorskip("pydantic")

    class Part(pydantic.BaseModel):
        stars: int = pydantic.Field(le=5)

    class Rating(pydantic.BaseModel):
        parts: list[Part]

    rating = Rating(parts=[Part(stars=4)])
    assert testing.context(model=[{"parts": [{"stars": 9}]}, rating]).ask_sync("Judge", Rating) == rating


@pytest.mark.parametrize("kind", [bytes, set[int], "Verdict", Quote("a"), list[object.__init__]])
def test_a_type_with_no_json_form_costs_nothing(kind):
    model = Model()
    with pytest.raises(se.SkillEvalError, match="cannot be asked for"):
        testing.context(model=model).ask_sync("Judge", kind)
    assert not model.requests


@pytest.mark.parametrize(
    "bad",
    ["Yes", {}, GOOD | {"polite": "false"}, GOOD | {"tone": "cold"}, GOOD | {"quotes": [{"text": "", "line": 0}]}],
)
def test_an_answer_that_does_not_fit_gets_one_more_try(bad):
    assert statuses(runner_for(manners, Model(bad, GOOD)).run_sync()) == ["passed"]
    result = runner_for(manners, Model(bad)).run_sync()
    assert (statuses(result), result.cost_usd) == (["error"], 2)
    assert "unusable twice" in result.trials[0].error


@pytest.mark.parametrize("judge", [manners, manners_sync, through_a_helper, InAClass(), se.judge(version=1)(manners)])
def test_a_missing_model_is_found_before_the_agent_runs(judge):
    tasks = []
    with pytest.raises(se.UnavailableError, match="no judge model"):
        run(tasks.append, [judge])
    assert not tasks


def test_a_missing_model_that_the_code_does_not_show_stops_the_run():
    result = runner_for(through_a_pool, None, "abc", concurrency=1).run_sync()
    assert (result.state, result.trials) == ("unfinished", ())
    assert "no judge model" in result.info.stop_reason


def test_judges_that_need_no_model_are_not_refused():
    class Client:
        def ask(self):
            return True

    client = Client()
    careful = se.judge(name="careful")(lambda ctx: ctx.ask_sync("Judge", bool) if ctx.model else True)
    assert trial(agent_that(), [lambda ctx: client.ask(), careful]).status == "passed"


@pytest.mark.parametrize("judge", [manners, manners_sync, through_a_pool])
def test_an_answer_is_paid_for_once_with_one_model(judge):
    model, other = Model(), Model(name="other")
    first = runner_for(judge, model).run_sync(run_id="r")
    rescored = runner_for(judge, model).rescore_sync(first)
    reused = runner_for(judge, model, reuse=True).run_sync()
    assert (len(model.requests), first.cost_usd, reused.trials[0].reused_from) == (1, 1, "r")
    assert rescored.judges == reused.judges == first.judges
    assert not rescored.cost_usd
    assert runner_for(judge, model, reuse=True).estimate_sync().cost_usd == 0

    changed = runner_for(judge, other).rescore_sync(first)
    assert len(other.requests) == 1
    assert se.compare(first, changed).left_out == {"cup": "no shared judge"}
    with pytest.raises(se.ConfigError, match="cannot be resumed"):
        runner_for(judge, other).run_sync(run_id="r", trials=2)


def test_the_answers_fields_are_part_of_the_judge():
    def judge_with(description):
        kind = dataclasses.make_dataclass("Answer", [("polite", Annotated[bool, description])])
        kind.__module__ = __name__
        return lambda ctx: ctx.ask_sync("Judge", kind).polite

    model = Model()
    first = runner_for(judge_with("Says please"), model).run_sync()
    runner_for(judge_with("Says please"), model).rescore_sync(first)
    assert len(model.requests) == 1
    runner_for(judge_with("Says thanks"), model).rescore_sync(first)
    assert len(model.requests) == 2


def test_a_run_that_stops_after_an_answer_resumes_without_paying_again(tmp_path):
    def stops_once(ctx):
        polite = ctx.ask_sync("Judge", Verdict).polite
        if not (tmp_path / "stopped").exists():
            (tmp_path / "stopped").touch()
            raise se.UnavailableError("stop")
        return {"polite": polite, "again": polite}

    model = Model()
    assert runner_for(stops_once, model).run_sync(run_id="r").state == "unfinished"
    result = runner_for(stops_once, model).run_sync(run_id="r")
    assert (statuses(result), len(model.requests), result.cost_usd) == (["passed"], 1, 1)


def test_the_ceiling_counts_answers():
    model = Model()
    result = runner_for(manners_sync, model, "abcde", max_cost_usd=2).run_sync()
    assert (result.state, len(model.requests), result.cost_usd) == ("unfinished", 2, 2)


def test_a_judge_that_has_ended_can_spend_no_more():
    model, contexts = Model(), []
    runner_for(lambda ctx: not contexts.append(ctx), model).run_sync()
    with pytest.raises(se.SkillEvalError, match="until that judge ends"):
        contexts[0].ask_sync("Judge", Verdict)
    assert not model.requests


def test_ask_sync_on_the_loop_says_what_to_do():
    async def mixed(ctx):
        await ctx.ask("Judge", Verdict)
        return ctx.ask_sync("Judge", Verdict).polite

    assert "use await ctx.ask" in runner_for(mixed, Model()).run_sync().trials[0].error
