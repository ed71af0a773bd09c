import json
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from http.client import HTTPConnection

import httpx
import pytest

from skilleval import ConfigError, SkillEvalError
from skilleval.events import Message, ToolCall, ToolResult, Usage
from skilleval.testing import Answer, Fault, ScriptedModel

SCHEMA = {"type": "object"}
ASK, LOOK = {"role": "user", "content": "Brew."}, {"role": "assistant", "content": "Looking."}
SECOND_TURN = {
    "/v1/messages": {
        "system": [{"type": "text", "text": "Be brief."}],
        "messages": [
            ASK,
            LOOK,
            {"role": "user", "content": [{"type": "tool_result", "tool_use_id": "a", "content": "pot"}]},
        ],
        "tools": [{"name": "ls"}],
        "output_config": {"format": {"type": "json_schema", "schema": SCHEMA}},
    },
    "/v1/chat/completions": {
        "messages": [
            {"role": "system", "content": "Be brief."},
            ASK,
            LOOK,
            {"role": "tool", "tool_call_id": "a", "content": "pot"},
        ],
        "tools": [{"type": "function", "function": {"name": "ls"}}],
        "response_format": {"type": "json_schema", "json_schema": {"schema": SCHEMA}},
    },
    "/v1/responses": {
        "instructions": "Be brief.",
        "input": [
            ASK,
            LOOK,
            {"type": "function_call", "call_id": "a"},
            {"type": "function_call_output", "call_id": "a", "output": "pot"},
        ],
        "tools": [{"type": "function", "name": "ls"}],
        "text": {"format": {"type": "json_schema", "schema": SCHEMA}},
    },
}
POUR = Answer(
    "Pouring 茶.",
    tool_calls=[ToolCall("pour", {"cups": 2}, id="b")],
    usage=Usage(input_tokens=30, output_tokens=4, cache_read_tokens=70),
)


@pytest.fixture(scope="module")
def client():
    with httpx.Client(trust_env=False, timeout=60) as shared:
        yield shared


def ask(client, model, *messages):
    return client.post(f"{model.url}/v1/messages", json={"messages": list(messages or [ASK])})


def second_turn(client, path, step, **more):
    with ScriptedModel(["First.", step]) as model:
        response = client.post(f"{model.url}{path}?beta=true", json=SECOND_TURN[path] | {"model": "m"} | more)
    if not more.get("stream"):
        return response.json(), model
    lines = [line[6:] for line in response.text.splitlines() if line.startswith("data: {")]
    return [json.loads(line) for line in lines], model


@pytest.mark.parametrize("path", SECOND_TURN)
def test_every_api_gives_the_same_view_of_a_request(client, path):
    (request,) = second_turn(client, path, "Second.")[1].requests

    assert (request.path, request.model, request.system, request.turn) == (path, "m", "Be brief.", 1)
    assert request.messages == (Message("Brew.", role="user"), Message("Looking."))
    assert (request.tools, request.tool_results) == (("ls",), (ToolResult("pot", id="a"),))
    assert (request.schema, request.text) == (SCHEMA, "Be brief.\nBrew.\nLooking.\npot")
    assert request.headers["content-type"] == "application/json"


def test_anthropic_replies(client):
    message, _ = second_turn(client, "/v1/messages", POUR)
    stream, _ = second_turn(client, "/v1/messages", POUR, stream=True)

    assert message["content"] == [
        {"type": "text", "text": "Pouring 茶."},
        {"type": "tool_use", "id": "b", "name": "pour", "input": {"cups": 2}},
    ]
    assert (message["usage"]["input_tokens"], message["usage"]["cache_read_input_tokens"]) == (30, 70)
    assert [each["delta"] for each in stream if "delta" in each] == [
        {"type": "text_delta", "text": "Pouring 茶."},
        {"type": "input_json_delta", "partial_json": '{"cups": 2}'},
        {"stop_reason": "tool_use", "stop_sequence": None},
    ]


def test_chat_completions_replies(client):
    path = "/v1/chat/completions"
    completion, _ = second_turn(client, path, POUR)
    stream, _ = second_turn(client, path, POUR, stream=True, stream_options={"include_usage": True})

    for message in (completion["choices"][0]["message"], stream[0]["choices"][0]["delta"]):
        assert message["content"] == "Pouring 茶."
        assert message["tool_calls"][0]["function"] == {"name": "pour", "arguments": '{"cups": 2}'}
    assert stream[1]["choices"][0]["finish_reason"] == "tool_calls"
    assert stream[2]["usage"]["prompt_tokens"] == completion["usage"]["prompt_tokens"] == 100


def test_responses_replies(client):
    whole, _ = second_turn(client, "/v1/responses", POUR)
    stream, _ = second_turn(client, "/v1/responses", POUR, stream=True)

    assert (stream[0]["type"], stream[-1]["type"]) == ("response.created", "response.completed")
    for response in (whole, stream[-1]["response"]):
        message, call = response["output"]
        assert message["content"][0]["text"] == "Pouring 茶."
        assert (call["call_id"], call["name"], call["arguments"]) == ("b", "pour", '{"cups": 2}')
        assert response["usage"]["input_tokens"] == 100


@pytest.mark.parametrize(
    ("path", "stop", "sign"),
    [
        ("/v1/messages", "length", '"stop_reason": "max_tokens"'),
        ("/v1/messages", "refusal", '"stop_reason": "refusal"'),
        ("/v1/chat/completions", "length", '"finish_reason": "length"'),
        ("/v1/chat/completions", "refusal", '"refusal": "No"'),
        ("/v1/responses", "length", '"reason": "max_output_tokens"'),
        ("/v1/responses", "refusal", '"refusal": "No"'),
    ],
)
def test_stop_reasons(client, path, stop, sign):
    assert sign in json.dumps(second_turn(client, path, Answer("No", stop=stop))[0])


def test_each_conversation_meets_the_faults_and_then_gets_its_answer(client):
    with ScriptedModel([Fault(429, headers={"Retry-After": "3"}), Fault(), "One.", Fault(500)]) as model:
        for opening in (ASK, {"role": "user", "content": "Another."}):
            limited = ask(client, model, opening)
            assert (limited.status_code, limited.headers["retry-after"]) == (429, "3")
            with pytest.raises(httpx.TransportError):
                ask(client, model, opening)
            assert ask(client, model, opening).json()["content"][0]["text"] == "One."
            assert [ask(client, model, opening, LOOK, ASK).status_code for _ in range(2)] == [500, 500]


def test_requests_that_cannot_be_served_say_why(client):
    with ScriptedModel("Only.") as model:
        assert "no step for turn 2" in ask(client, model, ASK, LOOK, ASK).json()["error"]["message"]
        assert client.post(f"{model.url}/v1/messages", content=b"{").status_code == 400
        assert client.post(f"{model.url}/v1/embeddings", json={}).status_code == 404


def test_a_mistake_in_the_script_is_raised(client):
    with pytest.raises(ConfigError, match="A step must be"):
        ScriptedModel([{"text": "hi"}])
    with pytest.raises(ZeroDivisionError), ScriptedModel(lambda request: 1 / 0) as model:
        ask(client, model)
    with pytest.raises(SkillEvalError, match="not running"):
        ask(client, model)


def test_hundreds_of_requests_can_wait_at_once_and_reuse_their_connections():
    everyone = threading.Barrier(300, timeout=60)

    def converse(address):
        connection = HTTPConnection(address, timeout=60)
        replies, ports = [], set()
        for _ in range(2):
            connection.request("POST", "/v1/messages", iter([json.dumps({"messages": [ASK]}).encode()]))
            ports.add(connection.sock.getsockname())
            replies.append(json.load(connection.getresponse())["content"][0]["text"])
        connection.close()
        assert len(ports) == 1
        return int(replies[0])

    with ScriptedModel(lambda request: str(everyone.wait())) as model, ThreadPoolExecutor(300) as pool:
        places = sorted(pool.map(converse, [model.url.removeprefix("http://")] * 300))

    assert places == list(range(300))


def test_a_delayed_answer_does_not_hold_up_the_end(client):
    with ScriptedModel(Answer("Late.", delay=3600)) as model, pytest.raises(httpx.ReadTimeout):
        client.post(f"{model.url}/v1/messages", json={"messages": [ASK]}, timeout=httpx.Timeout(60, read=0.05))


def test_pytest_is_not_imported():
    code = "import sys, skilleval.testing; sys.exit('pytest' in sys.modules)"

    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0


GEMINI_TURN = {
    "systemInstruction": {"parts": [{"text": "Be brief."}]},
    "contents": [
        {"role": "user", "parts": [{"text": "Brew."}]},
        {"role": "model", "parts": [{"text": "Looking."}, {"functionCall": {"name": "ls", "args": {}}}]},
        {"role": "user", "parts": [{"functionResponse": {"id": "a", "name": "ls", "response": {"output": "pot"}}}]},
    ],
    "tools": [{"functionDeclarations": [{"name": "ls"}]}],
    "generationConfig": {"responseJsonSchema": SCHEMA},
}


@pytest.mark.parametrize("method", ["generateContent", "streamGenerateContent?alt=sse"])
def test_the_gemini_api(client, method):
    with ScriptedModel(["First.", POUR]) as model:
        response = client.post(f"{model.url}/v1beta/models/m:{method}", json=GEMINI_TURN)

    body, (asked,) = json.loads(response.text.removeprefix("data: ")), model.requests
    assert response.text.startswith("data: ") == ("stream" in method)
    assert (asked.model, asked.turn, asked.tools, asked.schema) == ("m", 1, ("ls",), SCHEMA)
    assert asked.text == "Be brief.\nBrew.\nLooking.\npot"
    assert body["candidates"][0]["content"]["parts"] == [
        {"text": "Pouring 茶."},
        {"functionCall": {"id": "b", "name": "pour", "args": {"cups": 2}}},
    ]
    assert (body["usageMetadata"]["promptTokenCount"], body["usageMetadata"]["cachedContentTokenCount"]) == (100, 70)


@pytest.mark.parametrize(
    ("offered", "name", "arguments"),
    [
        (["Read", "read"], "Read", {"file_path": "a"}),
        (["read"], "read", {"filePath": "a"}),
        (["read_file"], "read_file", {"file_path": "a"}),
        (["ls"], "Read", {"file_path": "a"}),
    ],
)
def test_a_call_is_translated_only_to_a_tool_on_offer(client, offered, name, arguments):
    question = {"messages": [ASK], "tools": [{"name": each} for each in offered]}
    with ScriptedModel(ToolCall("Read", {"file_path": "a"})) as model:
        (call,) = client.post(f"{model.url}/v1/messages", json=question).json()["content"]

    assert (call["name"], call["input"]) == (name, arguments)
