"""What differs from one provider, gateway or company network to the next."""

import json
import socket
import sys
from pathlib import Path
from urllib.parse import urlsplit

import pytest

import skilleval as se
from skilleval import ConfigError, SkillEvalError, UnavailableError, backends, judges, models
from skilleval._core.events import ToolCall, Usage
from skilleval._runner.plan.judge_models import JudgeModels
from skilleval.backends._task import Settings
from skilleval.models import Request, TransientError, Turn
from skilleval.models._names import from_name
from skilleval.testing import Answer, Fault, ScriptedModel
from tests.models.test_clients import AT_ONCE, HELLO, KEY, answering, client
from tests.models.test_reasoning import PASS, WRITE
from tests.support import always, trial

pytestmark = pytest.mark.anyio

TOKEN = "gateway-0123456789"


def over_quota(name):
    details = [{"links": []}, {"violations": [{"quotaId": name}]}]
    return [{"error": {"code": 429, "message": "You exceeded your current quota.", "details": details}}]


@pytest.mark.parametrize(
    ("default", "name", "url"),
    [
        ("https://api.openai.com/v1", "ollama:qwen3", "http://localhost:11434/v1"),
        ("https://gateway.example/v1", "ollama:qwen3", "http://localhost:11434/v1"),
        ("http://gpu.example:11434/v1", "ollama:qwen3", "http://gpu.example:11434/v1"),
        ("http://localhost:11434/v1", "openai:llama3", "http://localhost:11434/v1"),
        ("https://api.openai.com/v1", "openrouter:a/b", "https://openrouter.ai/api/v1"),
        ("https://openrouter.ai/api/v1", "gpt-5", "https://api.openai.com/v1"),
        ("https://api.openai.com/v1", "gemini-3-pro", "https://generativelanguage.googleapis.com/v1beta/openai"),
    ],
)
def test_a_judge_goes_to_the_provider_that_it_names(default, name, url):
    found = JudgeModels(models.OpenAI("m", base_url=default, api_key=KEY), None, None).model(name)

    assert (found.base_url, found.api_key == KEY) == (url, url == default)


def test_an_agent_judge_does_not_take_another_providers_model_to_a_program():
    chooser = JudgeModels(None, "ollama:qwen3", backends.ClaudeCode())
    with pytest.raises(UnavailableError, match="its own provider"):
        chooser.bind(judges.AgentJudge("Good"))

    bound = chooser.bind(judges.AgentJudge("Good", backend=backends.Agent("ollama:qwen3")))
    assert bound.agent._chat(Settings()).base_url == "http://localhost:11434/v1"


def test_an_agent_on_a_gateway_keeps_gemini_models_there():
    agent = backends.Agent(client("chat", "https://gateway.example"))

    assert agent._named("gemini-3-pro").base_url == "https://gateway.example/v1"


async def test_gemini_by_name_needs_its_own_key(monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", KEY)
    for name in ("GEMINI_API_KEY", "GOOGLE_API_KEY"):
        monkeypatch.delenv(name, raising=False)
    with pytest.raises(UnavailableError, match="GEMINI_API_KEY"):
        await from_name("gemini-3-pro").__aenter__()
    monkeypatch.setenv("GEMINI_API_KEY", "other")
    assert from_name("gemini:gemma-4").api_key == "other"


@pytest.mark.parametrize(
    ("api", "path"), [("chat", "/openai/deployments/d/chat/completions"), ("responses", "/openai/responses")]
)
async def test_an_azure_url_keeps_its_query(api, path, monkeypatch):
    monkeypatch.setenv("AZURE_OPENAI_API_KEY", KEY)
    with ScriptedModel("Hi") as server:
        model = models.OpenAI("d", base_url=f"{server.url}/openai/deployments/d?api-version=1", api=api)
        await model(HELLO)

    assert (server.requests[0].path, server.requests[0].headers["api-key"]) == (path, KEY)
    assert model._url(set()).endswith(f"{path}?api-version=1")


@pytest.mark.parametrize("api", ["anthropic", "chat"])
def test_headers_are_sent_and_never_stored(api):
    with ScriptedModel(f"I saw {TOKEN}") as server, ScriptedModel(PASS.replace("Good", TOKEN[::-1])) as judging:
        agent = backends.Agent(client(api, server.url, headers={"Authorization": f"Bearer {TOKEN}"}))
        judge = judges.Rubric("Good", model=client(api, judging.url, headers={"X-Team": TOKEN[::-1]}))
        done = trial(agent, [judge])

    stored = b"".join(path.read_bytes() for path in Path().rglob("*") if path.is_file()).decode(errors="replace")
    assert (done.status, server.requests[0].headers["authorization"]) == ("passed", f"Bearer {TOKEN}")
    assert ("redacted HEADER_SECRET" in stored, TOKEN in stored, TOKEN[::-1] in stored) == (True, False, False)


async def test_a_header_is_not_quoted_in_an_error():
    with ScriptedModel(Fault(401, f"bad {TOKEN}")) as server, pytest.raises(UnavailableError, match=r"bad \*\*\*"):
        await client("chat", server.url, headers={"X-Token": TOKEN})(HELLO)
    with pytest.raises(ConfigError, match="X-Token") as caught:
        client("chat", "http://localhost", headers={"X-Token": f"{TOKEN}\nmore"})
    assert TOKEN not in str(caught.value)


@pytest.mark.parametrize(
    ("status", "body", "kind", "words"),
    [
        (403, {"error": {"message": "Input was flagged", "metadata": {"reasons": ["hate"]}}}, SkillEvalError, "hate"),
        (400, {"error": {"message": "Provider error", "metadata": {"raw": "bad role"}}}, SkillEvalError, "bad role"),
        (400, [{"error": {"code": 400, "message": "API key not valid."}}], UnavailableError, "400: API key not"),
        (
            400,
            {"error": {"message": "x", "details": {"error_code": "organization_on_hold"}}},
            UnavailableError,
            "admin",
        ),
        (409, {"error": {"message": "lock"}}, TransientError, "lock"),
        (429, over_quota("GenerateRequestsPerDayPerProjectPerModel-FreeTier"), UnavailableError, "daily quota"),
        (429, over_quota("GenerateRequestsPerMinutePerProjectPerModel"), TransientError, "current quota"),
        (429, {"error": {"message": "Rate limit exceeded: free-models-per-day"}}, UnavailableError, "daily quota"),
    ],
)
async def test_faults_are_told_apart(status, body, kind, words):
    with answering((status, json.dumps(body))) as url, pytest.raises(SkillEvalError, match=words) as caught:
        await client("chat", url, max_retries=0)(HELLO)
    assert type(caught.value) is kind


async def test_the_server_decides_on_a_retry():
    script = [
        Fault(400, headers={"x-should-retry": "true", **AT_ONCE}),
        Fault(500, headers={"x-should-retry": "false"}),
    ]
    with ScriptedModel(script) as server, pytest.raises(TransientError, match="Attempts made: 2"):
        await client("anthropic", server.url)(HELLO)


@pytest.mark.parametrize(("is_byok", "cost"), [(True, 2.5), (False, 0.5)])
async def test_a_cost_on_the_users_own_provider_key_counts(is_byok, cost):
    usage = {"cost": 0.5, "is_byok": is_byok, "cost_details": {"upstream_inference_cost": 2}}
    with answering((200, json.dumps({"choices": [{"message": {"content": "Hi"}}], "usage": usage}))) as url:
        assert (await client("chat", url)(HELLO)).usage.cost_usd == cost


async def test_a_prompt_that_ollama_cut_is_an_error():
    with ScriptedModel(Answer("Hi", usage=Usage(input_tokens=4096, output_tokens=1))) as server:
        model = client("chat", server.url)
        model._service = "ollama"
        assert (await model(Request([Turn("user", "tea " * 4000)]))).text == "Hi"
        with pytest.raises(SkillEvalError, match="OLLAMA_CONTEXT_LENGTH"):
            await model(Request([Turn("user", "tea " * 6000)]))


def test_a_long_tool_name_is_shortened_for_a_server_that_refuses_it():
    name = "mcp__tools__" + "x" * 63

    def script(request):
        return "Done." if request.turn else ToolCall(request.tools[-1])

    with ScriptedModel(script, strict=True) as server:
        agent = backends.Agent(client("chat", server.url), tools=[se.Tool(name, result="Brewed")])
        done = trial(agent, [judges.ToolOrder(name)])

    assert (done.status, server.requests[-1].tool_results[0].content) == ("passed", "Brewed")


@pytest.mark.parametrize(("before", "status"), [([], "error"), ([WRITE], "failed")])
def test_an_agent_fails_if_it_filled_the_context_itself(before, status):
    with ScriptedModel([*before, Fault(400, "prompt is too long: 210000 tokens > 200000 maximum")]) as server:
        assert trial(backends.Agent(client("anthropic", server.url)), [always]).status == status


@pytest.mark.parametrize(("scheme", "advice"), [("socks5", r"httpx\[socks\]"), ("ftp", "must be an http")])
async def test_a_proxy_that_cannot_be_used_is_named(scheme, advice, monkeypatch):
    monkeypatch.setitem(sys.modules, "socksio", None)
    monkeypatch.setattr("urllib.request.getproxies", lambda: {"all": f"{scheme}://127.0.0.1:1"})
    with pytest.raises(UnavailableError, match=advice):
        await client("chat", "https://gateway.example").__aenter__()


async def test_connections_are_kept_alive():
    with ScriptedModel("Hi") as server:
        async with client("chat", server.url) as model:
            response = await model._connections.post(model._url(set()), {}, b"{}")
            connection = response.extensions["network_stream"].get_extra_info("socket")
            assert connection.getsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE)


@pytest.mark.parametrize(
    ("url", "path", "headers"),
    [
        ("tea.openai.azure.com/", "/openai/v1/chat/completions", {"api-key": "for-azure"}),
        (
            "tea.cognitiveservices.azure.com/openai/deployments/d/chat/completions?api-version=1",
            "/openai/deployments/d/chat/completions",
            {"api-key": "for-azure"},
        ),
        ("vllm.eastus.cloudapp.azure.com/v1", "/v1/chat/completions", {"authorization": f"Bearer {KEY}"}),
    ],
)
async def test_each_kind_of_host_at_azure_gets_its_path_and_key(url, path, headers, monkeypatch):
    monkeypatch.setenv("AZURE_OPENAI_API_KEY", "for-azure")
    monkeypatch.setenv("OPENAI_API_KEY", KEY)
    monkeypatch.setenv("no_proxy", "localhost")
    with ScriptedModel("Hi") as proxy:
        monkeypatch.setenv("http_proxy", proxy.url)
        await models.OpenAI("d", base_url=f"http://{url}", max_retries=0)(HELLO)

    sent = proxy.requests[0]
    assert urlsplit(sent.path).path == path
    assert {name: value for name, value in sent.headers.items() if name in ("api-key", "authorization")} == headers


async def test_one_value_of_a_cookie_is_not_quoted_in_an_error():
    with ScriptedModel(Fault(401, f"bad {TOKEN}")) as server, pytest.raises(UnavailableError, match=r"bad \*\*\*"):
        await client("chat", server.url, headers={"Cookie": f"session={TOKEN}; theme=dark"})(HELLO)


@pytest.mark.parametrize(("header", "status"), [("X-Team", "passed"), ("X-Team-Password", "error")])
def test_a_plain_label_in_a_header_is_not_hidden_from_checks(header, status):
    with ScriptedModel("A marketing plan") as server:
        agent = backends.Agent(client("chat", server.url, headers={header: "marketing"}))
        assert trial(agent, [judges.Contains("marketing")]).status == status
