"""A model's reasoning goes back to it as its provider requires."""

import json

import pytest
from attrs import evolve

import skilleval as se
from skilleval import SkillEvalError, backends, judges, models
from skilleval._core.chat import as_turn
from skilleval._core.effects import Receipt
from skilleval._core.events import ToolCall, ToolResult
from skilleval.improve._author import Author
from skilleval.models import Request, Turn
from skilleval.models._journalled import ask_model
from skilleval.testing import Answer, Fault, ScriptedModel
from skilleval.testing._wire import signature_of
from tests.models.test_clients import HELLO, SCHEMA, client
from tests.support import always, cases, score, trial

every_api = pytest.mark.parametrize("api", ["anthropic", "chat", "responses"])
WRITE = ToolCall("Write", {"file_path": "output/cup.txt", "content": "3 min"})
PASS = json.dumps({"reason": "Good.", "passed": True})


@every_api
def test_the_agent_gives_reasoning_back(api):
    script = [Answer("Writing.", tool_calls=[WRITE, WRITE], reasoning="Plan."), Answer("Done.", reasoning="Finished.")]
    with ScriptedModel(script, strict=True) as server:
        done = trial(backends.Agent(client(api, server.url)), [always])

    assert (done.status, len(server.requests)) == ("passed", 2)


@every_api
@pytest.mark.anyio
async def test_the_scripted_model_refuses_a_call_without_its_reasoning(api):
    with ScriptedModel([Answer(tool_calls=[WRITE], reasoning="Plan."), "Done."]) as server:
        reply = await client(api, server.url)(HELLO)
        result = Turn("user", tool_results=[ToolResult("ok", id=reply.tool_calls[0].id)])
        with pytest.raises(SkillEvalError, match="must be passed back"):
            await client(api, server.url)(Request([*HELLO.turns, evolve(as_turn(reply), provider_data=None), result]))


@every_api
def test_reasoning_comes_from_the_journal_after_a_resume(api):
    first = Answer(tool_calls=[WRITE], reasoning="Plan.")
    with ScriptedModel([first, Fault(400, "broken"), "Done."], strict=True) as server:
        config = se.Config(dataset=cases("cup"), judges=[always])
        broken = se.Runner(config, backend=backends.Agent(client(api, server.url))).run_sync()
        runner = se.Runner(config, backend=backends.Agent(client(api, server.url)))
        resumed = runner.run_sync(run_id=broken.id, retry_errors=True)

    assert [run.trials[0].status for run in (broken, resumed)] == ["error", "passed"]
    assert [request.turn for request in server.requests] == [0, 1, 1]


@pytest.mark.anyio
async def test_a_journal_from_before_reasoning_still_replays():
    class Journal:
        def begin(self, call):
            assert call.request["turns"][0].keys() == {"role", "text", "images", "tool_calls", "tool_results"}
            return Receipt({"text": "Paid for", "tool_calls": [], "usage": {}, "stop": "end"})

    assert (await ask_model(pytest.fail, HELLO, Journal(), "scope")).text == "Paid for"


@every_api
def test_a_judge_gives_reasoning_back_when_it_fetches_and_retries(api):
    fetch = ToolCall("search", {"text": "tea", "part": 0})
    script = [Answer(tool_calls=[fetch], reasoning="Look."), Answer("Not JSON", reasoning="Hm."), PASS]
    with ScriptedModel(script, strict=True) as server:
        judge = judges.Rubric("Good tea", model=client(api, server.url), max_evidence=5000)
        found = score(judge, reply="tea " * 5000)

    assert (found.value, len(server.requests)) == (True, 3)
    assert signature_of("Hm.") in json.dumps(server.requests[-1].body)


@every_api
@pytest.mark.anyio
async def test_a_cut_answer_is_asked_for_again_with_more_room(api):
    with ScriptedModel([Answer(stop="length", reasoning="Long."), '{"ok": true}'], strict=True) as server:
        assert await Author(client(api, server.url), None).ask("Well?", SCHEMA, dict) == {"ok": True}

    limits = [request.body.get("max_tokens") or request.body["max_output_tokens"] for request in server.requests]
    assert limits == [16_000, 32_000]


@pytest.mark.anyio
async def test_a_model_with_a_low_limit_still_answers():
    def script(request):
        return Fault(400, "max_tokens: 16000 > 8192") if request.body["max_tokens"] > 8192 else '{"ok": true}'

    with ScriptedModel(script) as server:
        await client("anthropic", server.url)(HELLO)
        await Author(client("chat", server.url), None).ask("Well?", SCHEMA, dict)

    assert [request.body["max_tokens"] for request in server.requests] == [16_000, 8192] * 2


@every_api
@pytest.mark.anyio
async def test_reasoning_that_the_server_refuses_is_left_out(api):
    def script(request):
        is_signed = signature_of("Hm.") in json.dumps(request.body)
        return Fault(400, "Invalid signature") if is_signed else Answer("Hi", reasoning="Hm.")

    with ScriptedModel(script) as server:
        model = client(api, server.url)
        reply = await model(Request([*HELLO.turns, as_turn(await model(HELLO)), *HELLO.turns]))

    assert (reply.text, len(server.requests)) == ("Hi", 3)


@every_api
@pytest.mark.anyio
async def test_a_call_goes_back_as_the_turn_has_it(api):
    with ScriptedModel([Answer("In /old", tool_calls=[ToolCall("ls", {"in": "/old"})], reasoning="A"), "Ok"]) as server:
        reply = await client(api, server.url)(HELLO)
        moved = evolve(as_turn(reply), text="In /new", tool_calls=[evolve(reply.tool_calls[0], input={"in": "/new"})])
        await client(api, server.url)(Request([*HELLO.turns, moved, Turn("user", tool_results=[ToolResult("a")])]))

    body = json.dumps(server.requests[-1].body)
    assert (body.count("/old"), body.count("/new"), len(server.requests)) == (0, 2, 2)


@pytest.mark.parametrize(
    ("model", "options", "path"),
    [
        ("gpt-5.6", {}, "responses"),
        ("o3", {}, "responses"),
        ("gpt-4o", {}, "chat/completions"),
        ("gpt-5.6", {"api": "chat"}, "chat/completions"),
    ],
)
def test_openai_gets_the_api_that_its_model_needs(model, options, path):
    assert models.OpenAI(model, **options)._url(set()) == f"https://api.openai.com/v1/{path}"


def test_geminis_signature_goes_back_on_its_call():
    with ScriptedModel([Answer(tool_calls=[WRITE], reasoning="Plan."), "Done."]) as server:
        done = trial(backends.Agent(models.OpenAI("gemini-3-pro", base_url=f"{server.url}/v1")), [always])

    (call,) = server.requests[1].body["messages"][-2]["tool_calls"]
    assert (done.status, call["extra_content"]) == ("passed", {"google": {"thought_signature": signature_of("Plan.")}})


def test_a_gateway_that_asks_for_the_responses_api_gets_it():
    with ScriptedModel([WRITE, "Done."], strict=True) as server:
        done = trial(backends.Agent(models.OpenAI("gpt-5.6", base_url=f"{server.url}/v1")), [always])

    assert done.status == "passed"
    assert [request.path for request in server.requests] == ["/v1/chat/completions", *["/v1/responses"] * 2]
