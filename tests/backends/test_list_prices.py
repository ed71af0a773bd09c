"""Costs that are estimated from list prices."""

import subprocess
import sys

import pytest
from genai_prices import Usage as Tokens
from genai_prices import calc_price

import skilleval as se
from skilleval import models
from skilleval.events import ToolCall, Usage
from skilleval.models._prices import with_estimate, with_total_estimate
from skilleval.testing import Answer, Fault, ScriptedModel
from tests.support import agent_that, always, cases, run

HAIKU = "claude-haiku-4-5"
USED = Usage(input_tokens=90_000, output_tokens=1000, cache_read_tokens=10_000)


def list_price(model):
    return float(
        calc_price(Tokens(input_tokens=100_000, output_tokens=1000, cache_read_tokens=10_000), model).total_price
    )


@pytest.mark.parametrize(
    ("model", "url"),
    [("qwen3", None), ("gpt-oss-20b", "http://localhost:11434/v1"), ("gpt-oss-20b", None), ("claude-tea", None)],
)
def test_a_local_or_unknown_model_gets_no_price(model, url):
    assert with_estimate(USED, model, url) == USED


def test_open_weights_have_a_price_at_a_provider_that_lists_one():
    assert with_estimate(USED, "openai/gpt-oss-20b", "https://api.groq.com/openai/v1").cost_usd > 0


def test_a_reported_cost_wins():
    reported = Usage(input_tokens=5, output_tokens=5, cost_usd=0)

    assert with_estimate(reported, HAIKU) == with_total_estimate(reported, [(HAIKU, USED)]) == reported


def test_requests_are_priced_one_by_one_and_only_if_all_can_be():
    requests = [("gemini-2.5-pro", USED)] * 5

    assert with_total_estimate(USED, requests).cost_usd == pytest.approx(5 * list_price("gemini-2.5-pro"))
    assert with_total_estimate(USED, [*requests, ("qwen3", USED)]) == USED


def test_without_the_extra_nothing_is_estimated(monkeypatch):
    monkeypatch.setitem(sys.modules, "genai_prices", None)

    assert with_estimate(USED, HAIKU) == USED


def test_the_ceiling_counts_an_api_model_that_was_given_no_prices():
    with ScriptedModel([Answer("Done.", usage=USED)]) as server, pytest.warns(match="spent an estimated"):
        agent = se.backends.Agent(models.Anthropic(HAIKU, base_url=server.url, api_key="dummy"))
        done = run(agent, [always], dataset=cases(*"abcd"), runner={"max_cost_usd": 1.5 * list_price(HAIKU)})

    assert (done.state, done.cost_usd) == ("unfinished", pytest.approx(2 * list_price(HAIKU)))


@pytest.mark.parametrize(("prices", "cost"), [(None, list_price(HAIKU)), (models.Prices(input=0, output=1000), 1)])
def test_a_judge_model_is_estimated_unless_it_was_given_prices(prices, cost):
    with ScriptedModel([Answer('{"reason": "Tea.", "passed": true}', usage=USED)]) as server:
        model = models.Anthropic(HAIKU, base_url=server.url, api_key="dummy", prices=prices)
        done = run(agent_that(), [se.judges.Rubric("It is tea.")], runner={"judge_model": model})

    assert (done.cost_usd, done.cost_is_estimate) == (pytest.approx(cost), prices is None)


def test_an_estimate_is_marked_in_the_record_and_the_report(tmp_path):
    done = se.Run.load(run(agent_that(emits=[with_estimate(USED, HAIKU), Usage(turns=1)]), [always]).path)
    done.report(tmp_path / "report.html")

    assert done.cost_is_estimate and done.to_records()[0]["cost_is_estimate"] and "estimate" in done.notes[-1]
    assert "estimate" in str(done) and "(estimate)" in (tmp_path / "report.html").read_text()


@pytest.mark.agents
@pytest.mark.parametrize(("program", "model"), [("codex", "gpt-5.5"), ("gemini", "gemini-2.5-pro")])
def test_a_program_that_reports_only_tokens_gets_an_estimate(request, program, model):
    with ScriptedModel([Answer("Done.", usage=USED)]) as server:
        done = run(request.getfixturevalue(program)(server), [always])

    assert (done.cost_usd, done.cost_is_estimate, done.cost_is_partial) == (
        pytest.approx(list_price(model)),
        True,
        False,
    )


@pytest.mark.agents
@pytest.mark.parametrize("program", ["claude", "codex"])
def test_a_trial_that_is_cut_off_gets_a_partial_estimate(request, program):
    steps = [Answer(tool_calls=[ToolCall("Bash", {"command": "true"})], usage=USED), Fault(401)]
    options = {"model": HAIKU} if program == "claude" else {}
    with ScriptedModel(steps) as server, pytest.warns(match="stopped early"):
        done = run(request.getfixturevalue(program)(server, **options), [always])

    assert done.cost_usd > 0 and done.cost_is_estimate and done.cost_is_partial


FIRST_PRICE = """
import asyncio, sys, threading
import skilleval as se

class Watcher:
    def find_spec(self, name, path=None, target=None):
        if name.startswith("genai_prices"):
            print("loop" if threading.current_thread() is threading.main_thread() else "thread")

async def main():
    sys.meta_path.insert(0, Watcher())
    agent = se.backends.Agent(se.models.Anthropic("claude-haiku-4-5", base_url=sys.argv[1], api_key="dummy"))
    config = se.Config(dataset=[se.Case("cup", "Brew")], judges=[se.judges.Contains("tea")], max_budget_usd=1)
    assert (await se.Runner(config, backend=agent, max_cost_usd=1, progress=False).run()).cost_is_estimate

asyncio.run(main())
"""


@pytest.mark.slow
def test_the_list_prices_are_not_imported_on_the_hosts_loop():
    with ScriptedModel("tea") as server:
        done = subprocess.run([sys.executable, "-c", FIRST_PRICE, server.url], capture_output=True, text=True)

    assert (done.returncode, set(done.stdout.split())) == (0, {"thread"}), done.stderr
