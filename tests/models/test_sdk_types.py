"""Our requests fit the official SDKs' types, and we read replies that are built from those types."""

import json
from collections.abc import Iterator
from functools import cache

import pytest

from skilleval import UnavailableError, backends, judges
from skilleval._core.chat import as_turn
from skilleval._core.events import ToolCall, ToolResult, Usage
from skilleval.models import Request, Turn
from skilleval.testing import Answer, ScriptedModel
from tests.models.test_clients import HELLO, answering, client
from tests.models.test_images import SMALL
from tests.models.test_reasoning import PASS, WRITE, every_api
from tests.support import score, trial

pytestmark = [pytest.mark.integrations, pytest.mark.anyio]

# What DeepSeek and Gemini add to OpenAI's types.
NOT_OPENAIS = {"reasoning_content", "extra_content"}


@cache
def adapter(kind):
    from pydantic import TypeAdapter

    return TypeAdapter(kind)


def check(api, body):
    """Raises unless the body has the SDK's type, with no key that the type lacks."""
    from anthropic.types import message_create_params as anthropic
    from openai.types.chat import completion_create_params as chat
    from openai.types.responses import response_create_params as responses

    kind = {
        "anthropic": anthropic.MessageCreateParamsNonStreaming,
        "chat": chat.CompletionCreateParamsNonStreaming,
        "responses": responses.ResponseCreateParamsNonStreaming,
    }[api]
    assert plain(adapter(kind).validate_python(body)) == plain(body)


def plain(value):
    """Pydantic checks an Iterable only as it is read, and drops keys that it does not know."""
    if isinstance(value, dict):
        return {key: plain(item) for key, item in value.items() if key not in NOT_OPENAIS}
    return [plain(item) for item in value] if isinstance(value, list | Iterator) else value


@every_api
def test_the_requests_of_an_agent_and_a_judge_have_the_sdks_types(api):
    calls = [WRITE, ToolCall("Read", {"file_path": "missing"})]
    # The SDK has the types of a later API version than ours, which dropped temperature.
    temperature = None if api == "anthropic" else 1
    with ScriptedModel([Answer("Writing.", tool_calls=calls, reasoning="Plan."), "Done."], strict=True) as agent:
        trial(
            backends.Agent(client(api, agent.url), max_tokens=900, temperature=temperature), [judges.ToolOrder("Write")]
        )
    fetch = Answer(tool_calls=[ToolCall("search", {"text": "tea"})], reasoning="Look.")
    with ScriptedModel([fetch, Answer("Not JSON", reasoning="Hm."), PASS], strict=True) as judge:
        rubric = judges.Rubric("Good", model=client(api, judge.url), max_evidence=5000)
        score(rubric, reply="tea " * 5000, files={"output/a.png": SMALL})

    assert (len(agent.requests), len(judge.requests)) == (2, 3)
    for request in (*agent.requests, *judge.requests):
        check(api, request.body)


@every_api
def test_the_check_sees_a_wrong_body(api):
    key = "input" if api == "responses" else "messages"
    for message in ({"role": "robot", "content": "Hi"}, {"role": "user", "content": "Hi", "colour": "red"}):
        with pytest.raises((AssertionError, ValueError)):
            check(api, {"model": "m", key: [message], **({"max_tokens": 1} if api == "anthropic" else {})})


def sdk_reply(api):
    from anthropic.types import Message
    from openai.types.chat import ChatCompletion
    from openai.types.responses import Response

    call = {"name": "brew", "arguments": '{"cups": 1}'}
    if api == "anthropic":
        content = [
            {"type": "thinking", "thinking": "", "signature": "signed"},
            {"type": "text", "text": "Brewing."},
            {"type": "redacted_thinking", "data": "signed"},
            {"type": "tool_use", "id": "a", "name": "brew", "input": {"cups": 1}},
        ]
        usage = {"input_tokens": 7, "output_tokens": 5, "cache_read_input_tokens": 3, "cache_creation_input_tokens": 0}
        fields = {"type": "message", "role": "assistant", "stop_reason": "tool_use"}
        return Message(id="m", model="m", content=content, usage=usage, **fields)
    cached = {"cached_tokens": 3, "cache_write_tokens": 0}
    if api == "chat":
        calls = [{"type": "function", "id": "a", "function": call}]
        message = {"role": "assistant", "content": "Brewing.", "tool_calls": calls}
        usage = {"prompt_tokens": 10, "completion_tokens": 5, "total_tokens": 15, "prompt_tokens_details": cached}
        choice = {"index": 0, "finish_reason": "tool_calls", "message": message}
        return ChatCompletion(id="c", model="m", created=0, object="chat.completion", choices=[choice], usage=usage)
    text = [{"type": "output_text", "text": "Brewing.", "annotations": []}]
    output = [
        {"type": "reasoning", "id": "rs", "summary": [], "encrypted_content": "signed"},
        {
            "type": "message",
            "id": "m",
            "role": "assistant",
            "status": "completed",
            "content": text,
            "phase": "commentary",
        },
        {"type": "function_call", "id": "fc", "call_id": "a", **call},
    ]
    usage = {"input_tokens": 10, "output_tokens": 5, "total_tokens": 15, "input_tokens_details": cached}
    usage["output_tokens_details"] = {"reasoning_tokens": 2}
    fields = {"object": "response", "parallel_tool_calls": True, "tool_choice": "auto", "tools": []}
    return Response(id="r", model="m", created_at=0, status="completed", output=output, usage=usage, **fields)


@pytest.mark.parametrize(
    ("api", "order"),
    [
        ("anthropic", ["thinking", "text", "redacted_thinking", "tool_use"]),
        ("chat", None),
        ("responses", ["reasoning", "message", "function_call"]),
    ],
)
async def test_a_reply_of_the_sdks_type_is_read_and_goes_back(api, order):
    with answering((200, sdk_reply(api).model_dump_json(by_alias=True))) as url:
        reply = await client(api, url)(HELLO)
    with ScriptedModel(lambda request: "Done.", strict=True) as server:
        result = Turn("user", tool_results=[ToolResult("Brewed", id="a")])
        await client(api, server.url)(Request([*HELLO.turns, as_turn(reply), result]))

    body = server.requests[0].body
    assert (reply.text, reply.tool_calls) == ("Brewing.", (ToolCall("brew", {"cups": 1}, id="a"),))
    assert reply.usage == Usage(input_tokens=7, output_tokens=5, cache_read_tokens=3, cache_write_tokens=0)
    check(api, body)
    if order:
        parts = body["messages"][1]["content"] if api == "anthropic" else body["input"][1:-1]
        assert [part["type"] for part in parts] == order


@pytest.mark.parametrize("code", ["organization_on_hold", "contract_spend_limit_reached"])
async def test_anthropics_account_errors_stop_a_run(code):
    from anthropic.types.shared import ErrorResponse

    error = {"type": "invalid_request_error", "message": "No.", "details": {"error_code": code}}
    body = ErrorResponse.model_validate({"type": "error", "error": error}).model_dump(mode="json")
    with answering((400, json.dumps(body))) as url, pytest.raises(UnavailableError, match="The account"):
        await client("anthropic", url)(HELLO)
