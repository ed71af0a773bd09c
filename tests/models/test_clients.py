import base64
import json
import pickle
import threading
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta
from email.utils import format_datetime
from http.server import BaseHTTPRequestHandler, HTTPServer

import anyio
import pytest

from skilleval import ConfigError, SkillEvalError, UnavailableError, models
from skilleval._core.events import Message, ToolCall, ToolResult, Usage
from skilleval.models import Image, Prices, Reply, Request, ToolSpec, TransientError, Turn
from skilleval.testing import Answer, Fault, ScriptedModel

pytestmark = pytest.mark.anyio

KEY = "sk-dummy-0123456789"
HELLO = Request([Turn("user", "Hello")])
AT_ONCE = {"retry-after": "0"}
SCHEMA = {
    "type": "object",
    "properties": {"ok": {"type": "boolean"}},
    "required": ["ok"],
    "additionalProperties": False,
}


def client(api, url, **options):
    options = {"api_key": KEY} | options
    if api == "anthropic":
        return models.Anthropic("m", base_url=url, **options)
    return models.OpenAI("m", base_url=f"{url}/v1", api=api, **options)


@pytest.fixture(params=["anthropic", "chat", "responses"])
def api(request):
    return request.param


@contextmanager
def answering(*responses):
    """A server for bodies that ScriptedModel would never send. Each response is (status, text)."""
    waiting = list(responses)

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            self.rfile.read(int(self.headers["content-length"]))
            status, text = waiting.pop(0)
            self.send_response(status)
            self.send_header("retry-after", "0")
            self.end_headers()
            self.wfile.write(text.encode())

        def log_message(self, *args):
            pass

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


async def test_a_whole_conversation_reaches_the_server(api):
    request = Request(
        [
            Turn("user", "What is this?", images=[Image(b"pixels", "image/png")]),
            Turn("assistant", "Looking.", tool_calls=[ToolCall("zoom", {"by": 2}, id="a"), ToolCall("crop")]),
            Turn("user", "Go on.", tool_results=[ToolResult("a cat", id="a"), ToolResult("done")]),
        ],
        system="Be brief.",
        schema=SCHEMA,
        tools=[ToolSpec("zoom", "Zooms in", {"type": "object"})],
        max_tokens=77,
        temperature=0,
    )
    with ScriptedModel(lambda seen: "{}") as server:
        await client(api, server.url)(request)
    (seen,) = server.requests
    assert (seen.model, seen.system, seen.tools, seen.schema) == ("m", "Be brief.", ("zoom",), SCHEMA)
    assert seen.messages == (
        Message("What is this?", role="user"),
        Message("Looking."),
        Message("Go on.", role="user"),
    )
    assert seen.tool_results == (ToolResult("a cat", id="a"), ToolResult("done", id="call_1_1"))
    assert base64.b64encode(b"pixels").decode() in json.dumps(seen.body)
    assert seen.body["max_output_tokens" if api == "responses" else "max_tokens"] == 77
    assert seen.body["temperature"] == 0
    assert seen.headers["authorization"] == f"Bearer {KEY}"


async def test_tool_calls_usage_and_cost_come_back(api):
    call = ToolCall("zoom", {"by": 2}, id="a")
    usage = Usage(input_tokens=1000, output_tokens=100, cache_read_tokens=5000)
    with ScriptedModel(Answer("Looking.", tool_calls=[call], usage=usage)) as server:
        unpriced = await client(api, server.url)(HELLO)
        reply = await client(api, server.url, prices=Prices(input=2, output=10, cache_read=0.2))(HELLO)
    assert (reply.text, reply.tool_calls, reply.stop) == ("Looking.", (call,), "end")
    assert (reply.usage.input_tokens, reply.usage.cache_read_tokens) == (1000, 5000)
    assert reply.usage.cost_usd == pytest.approx(0.002 + 0.001 + 0.001)
    assert unpriced.usage.cost_usd is None


@pytest.mark.parametrize("stop", ["length", "refusal"])
async def test_a_cut_or_refused_answer_is_a_reply_with_its_usage(api, stop):
    with ScriptedModel(Answer("No", stop=stop)) as server:
        reply = await client(api, server.url)(HELLO)
    assert (reply.text, reply.stop, reply.usage.output_tokens) == ("No", stop, 5)


async def test_passing_faults_are_retried(api):
    faults = [Fault(status, headers=AT_ONCE) for status in (408, 429, 500, 529)]
    with ScriptedModel([*faults, "Hi"]) as server:
        assert (await client(api, server.url)(HELLO)).text == "Hi"
    assert len(server.requests) == 5


@pytest.mark.parametrize("fault", [Fault(), Fault(500, delay=30)], ids=["dropped", "silent"])
async def test_a_lost_connection_is_retried(fault):
    with ScriptedModel([fault, "Hi"]) as server:
        assert (await client("chat", server.url, timeout=1)(HELLO)).text == "Hi"


async def test_retries_are_bounded(api):
    with (
        ScriptedModel(lambda seen: Fault(503, "busy", headers=AT_ONCE)) as server,
        pytest.raises(TransientError, match="HTTP 503: busy"),
    ):
        await client(api, server.url, max_retries=2)(HELLO)
    assert len(server.requests) == 3


@pytest.mark.parametrize(
    "headers",
    [
        {"retry-after": "3600"},
        {"retry-after-ms": "3600000", "retry-after": "0"},
        {"retry-after": format_datetime(datetime.now(UTC) + timedelta(days=1), usegmt=True)},
    ],
    ids=["seconds", "milliseconds", "date"],
)
async def test_a_very_long_wait_is_reported_and_not_sat_out(headers):
    with (
        ScriptedModel(Fault(429, headers=headers)) as server,
        pytest.raises(TransientError, match="a wait of"),
    ):
        await client("chat", server.url)(HELLO)
    assert len(server.requests) == 1


async def test_one_rate_limit_holds_back_every_request_of_that_model():
    with ScriptedModel([Fault(429, headers={"retry-after": "100"}), "Hi"]) as server:
        model = client("chat", server.url)
        async with anyio.create_task_group() as group:
            group.start_soon(model, HELLO)
            while not model._paused_until:
                await anyio.sleep(0.01)
            group.start_soon(model, Request([Turn("user", "Held back")]))
            await client("chat", server.url)(HELLO)
            await client("chat", server.url)(HELLO)
            group.cancel_scope.cancel()
    assert [seen.text for seen in server.requests] == ["Hello"] * 3


@pytest.mark.parametrize(
    ("status", "message", "advice"),
    [
        (401, f"Incorrect key {KEY}", "API key"),
        (403, "forbidden", "API key"),
        (404, "model: m", "model's name"),
        (402, "pay", "out of credit"),
        (400, "Your credit balance is too low", "out of credit"),
        (429, "insufficient_quota", "out of credit"),
    ],
)
async def test_what_no_retry_can_fix_stops_at_once_and_hides_the_key(api, status, message, advice):
    with ScriptedModel(Fault(status, message)) as server:
        model = client(api, server.url)
        with pytest.raises(UnavailableError, match=advice) as caught:
            await model(HELLO)
    assert len(server.requests) == 1
    assert KEY not in f"{caught.value!r} {model!r}"


async def test_one_bad_request_does_not_stop_a_run(api):
    with ScriptedModel(Fault(400, "prompt is too long")) as server, pytest.raises(SkillEvalError) as caught:
        await client(api, server.url)(HELLO)
    assert type(caught.value) is SkillEvalError
    assert "prompt is too long" in str(caught.value)


async def test_rejected_parameters_are_dropped_for_good_even_with_requests_in_flight(api):
    def script(seen):
        if "temperature" in seen.body:
            return Fault(400, "Unsupported value: 'temperature' does not support 0 with this model.")
        if seen.schema:
            return Fault(400, "'response_format' of type 'json_schema' is not supported with this model.")
        if seen.system:
            return Fault(400, "'messages[0].role' does not support 'system' with this model.")
        return '```json\n{"ok": true}\n```'

    request = Request(HELLO.turns, system="Judge.", schema=SCHEMA, temperature=0)
    with ScriptedModel(script) as server:
        model = client(api, server.url)
        async with anyio.create_task_group() as group:
            for _ in range(4):
                group.start_soon(model, request)
        server.requests.clear()
        assert (await model(request)).text == '{"ok": true}'
    (seen,) = server.requests
    assert seen.text.startswith("Judge.")
    assert json.dumps(SCHEMA) in seen.text


async def test_a_rejection_that_adapting_does_not_cure_ends():
    with (
        ScriptedModel(Fault(400, "bad temperature")) as server,
        pytest.raises(SkillEvalError, match="bad temp"),
    ):
        await client("chat", server.url)(Request(HELLO.turns, temperature=1))
    assert len(server.requests) == 2


async def test_one_invalid_schema_does_not_turn_off_the_others():
    odd = SCHEMA | {"title": "odd"}
    with ScriptedModel(lambda seen: Fault(400, "Invalid schema") if seen.schema == odd else "{}") as server:
        model = client("chat", server.url)
        for schema in (odd, SCHEMA):
            await model(Request(HELLO.turns, schema=schema))
    assert [seen.schema for seen in server.requests] == [odd, None, SCHEMA]


async def test_the_other_name_for_the_token_limit_is_tried():
    rejection = Fault(400, "Unsupported parameter: 'max_tokens'. Use 'max_completion_tokens' instead.")
    with ScriptedModel(lambda seen: rejection if "max_tokens" in seen.body else "Hi") as server:
        await client("chat", server.url)(Request(HELLO.turns, max_tokens=9))
    assert server.requests[-1].body["max_completion_tokens"] == 9


async def test_schemas_are_fitted_to_what_each_provider_enforces():
    loose = {"type": "object", "properties": {"minimum": {"type": "integer", "minimum": 1}}}
    free_keys = {"type": "object", "additionalProperties": {"type": "string"}}
    with ScriptedModel("{}") as server:
        for api, schema in (
            ("chat", SCHEMA),
            ("chat", loose),
            ("anthropic", loose),
            ("anthropic", free_keys),
        ):
            await client(api, server.url)(Request(HELLO.turns, schema=schema))
    strict, lax, closed, in_words = server.requests
    assert [seen.body["response_format"]["json_schema"]["strict"] for seen in (strict, lax)] == [True, False]
    assert closed.schema == {
        "type": "object",
        "properties": {"minimum": {"type": "integer", "description": '{"minimum": 1}'}},
        "additionalProperties": False,
    }
    assert in_words.schema is None
    assert json.dumps(free_keys) in in_words.system


async def test_odd_bodies_from_a_gateway():
    call = {"id": "a", "function": {"name": "zoom", "arguments": '{"by": '}}
    details = {"cached_tokens": 10, "cache_write_tokens": 20}
    answer = {
        "choices": [{"message": {"content": None, "tool_calls": [call]}, "finish_reason": "length"}],
        "usage": {
            "prompt_tokens": 100,
            "completion_tokens": 2,
            "cost": 0.5,
            "prompt_tokens_details": details,
        },
    }
    late_error = json.dumps({"error": {"code": 502, "message": "upstream"}})
    with answering((502, "<html>"), (200, late_error), (200, json.dumps(answer))) as url:
        reply = await client("chat", url)(HELLO)
    assert reply == Reply(
        "",
        tool_calls=(ToolCall("zoom", {"invalid_json": '{"by": '}, id="a"),),
        usage=Usage(input_tokens=70, output_tokens=2, cost_usd=0.5, cache_read_tokens=10, cache_write_tokens=20),
        stop="length",
    )


@pytest.mark.parametrize("text", ["<html>", "{}", "[]", '{"choices": [], "content": 1, "output": 1}'])
async def test_a_success_that_holds_no_reply_is_never_an_empty_answer(api, text):
    with answering((200, text)) as url, pytest.raises(TransientError, match="not a model's reply"):
        await client(api, url, max_retries=0)(HELLO)


async def test_half_a_surrogate_pair_can_be_sent(api):
    with ScriptedModel("Hi") as server:
        await client(api, server.url)(Request([Turn("user", "é \udc80")]))
    assert server.requests[0].text == "é ?"


async def test_connections_are_reused_while_entered_and_then_closed():
    threads = []

    def script(seen):
        # The server gives each connection a thread.
        threads.append(threading.current_thread())
        return "Hi"

    with ScriptedModel(script) as server:
        async with client("chat", server.url) as model:
            async with model:
                await model(HELLO)
            await model(HELLO)
        assert threads[0] is threads[1]
        threads[0].join(30)
        assert not threads[0].is_alive()


async def test_a_login_in_the_url_is_sent_and_not_logged(caplog):
    caplog.set_level("INFO", "httpx")
    with ScriptedModel("Hi") as server:
        await client("chat", server.url.replace("//", "//ann:p%40ss@"))(HELLO)
    assert server.requests[0].headers["authorization"] == "Basic YW5uOnBAc3M="
    assert "/chat/completions" in caplog.text and "ann" not in caplog.text


async def test_a_proxy_is_used_except_on_loopback(monkeypatch):
    with ScriptedModel("Proxied") as proxy, ScriptedModel("Direct") as server:
        monkeypatch.setenv("http_proxy", proxy.url)
        monkeypatch.setenv("all_proxy", proxy.url.replace("http", "socks5"))
        monkeypatch.setenv("no_proxy", "fd00::/8")
        assert (await client("chat", "http://model.invalid")(HELLO)).text == "Proxied"
        assert (await client("chat", server.url)(HELLO)).text == "Direct"


async def test_an_entered_model_works_in_another_loop_and_after_pickling(api):
    with ScriptedModel("Hi") as server:
        async with client(api, server.url) as model:
            await model(HELLO)
            assert (await anyio.to_thread.run_sync(anyio.run, model, HELLO)).text == "Hi"
            assert (await pickle.loads(pickle.dumps(model))(HELLO)).text == "Hi"


async def test_keys_and_urls_come_from_the_environment(monkeypatch):
    with ScriptedModel("Hi") as server:
        monkeypatch.setenv("ANTHROPIC_BASE_URL", server.url)
        monkeypatch.setenv("ANTHROPIC_API_KEY", "dummy-a\n")
        monkeypatch.setenv("OPENAI_BASE_URL", f"{server.url}/v1/")
        monkeypatch.setenv("OPENAI_API_KEY", "dummy-o")
        await models.Anthropic("m")(HELLO)
        await models.OpenAI("m")(HELLO)
        await models.OpenAI("m", api_key="")(HELLO)
    sent = [seen.headers.get("authorization") for seen in server.requests]
    assert sent == ["Bearer dummy-a", "Bearer dummy-o", None]


@pytest.mark.parametrize("kind", [models.Anthropic, models.OpenAI])
async def test_a_missing_key_is_found_on_entry(kind):
    with pytest.raises(UnavailableError, match=f"{kind.__name__.upper()}_API_KEY"):
        async with kind("m", api_key=""):
            pass


@pytest.mark.parametrize(
    "options",
    [
        {"base_url": "localhost:11434"},
        {"api_key": f"{KEY}\nmore"},
        {"api": "response"},
        {"prices": (1, 5)},
        {"max_retries": -1},
        {"timeout": 0},
    ],
)
def test_a_bad_option_is_named(options):
    with pytest.raises(ConfigError, match=f"^{next(iter(options))}:") as caught:
        models.OpenAI("m", **options)
    assert KEY not in str(caught.value)


@pytest.mark.parametrize("price", [-1, float("nan"), "3", None])
def test_a_bad_price_is_refused(price):
    with pytest.raises(ConfigError, match=r"prices\.input"):
        Prices(input=price, output=1)
