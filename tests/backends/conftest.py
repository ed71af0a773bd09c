import json
import os
from pathlib import Path
from types import SimpleNamespace

import pytest

from skilleval import Task, backends, models
from skilleval.testing import ScriptedModel
from tests.backends.real_claude import install_skill

LOGIN_PREFIXES = ("ANTHROPIC_", "CLAUDE", "AWS_", "XDG_", "OPENAI_", "CODEX_", "OPENCODE_", "GEMINI_", "GOOGLE_")


@pytest.fixture
def home(tmp_path, monkeypatch):
    """A new HOME, and none of the developer's logins."""
    folder = tmp_path / "home"
    folder.mkdir()
    for name in list(os.environ):
        if name.startswith(LOGIN_PREFIXES) or name.upper().endswith(("_PROXY", "_API_KEY")):
            monkeypatch.delenv(name)
    monkeypatch.setenv("HOME", str(folder))
    return folder


@pytest.fixture
def agents_bin():
    if not (folder := os.environ.get("SKILLEVAL_AGENTS_BIN")):
        pytest.fail("Run `nox -s agents`, or set SKILLEVAL_AGENTS_BIN to the folder that holds the programs.")
    return Path(folder)


@pytest.fixture
def claude(agents_bin, home):
    """Makes the real Claude Code, pointed at a ScriptedModel."""

    def make(server, *, key="dummy-key", env=None, **options):
        variables = {
            "ANTHROPIC_BASE_URL": server.url,
            "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
            "DISABLE_TELEMETRY": "1",
            "DISABLE_ERROR_REPORTING": "1",
            **({"ANTHROPIC_API_KEY": key} if key else {}),
            **(env or {}),
        }
        return backends.ClaudeCode(executable=agents_bin / "claude", env=variables, **options)

    return make


@pytest.fixture
def codex(agents_bin, home):
    def make(server, *, key="dummy-key", env=None, model="gpt-5.5", **options):
        login = {"OPENAI_BASE_URL": f"{server.url}/v1", "CODEX_API_KEY": key} if key else {}
        return backends.Codex(model, executable=agents_bin / "codex", env=login | (env or {}), **options)

    return make


@pytest.fixture
def opencode(agents_bin, home):
    def make(server, *, key="dummy-key", env=None, model="mock/small"):
        options = {"baseURL": f"{server.url}/v1", "apiKey": key}
        provider = {"npm": "@ai-sdk/openai-compatible", "options": options, "models": {"small": {}}}
        login = {"OPENCODE_CONFIG_CONTENT": json.dumps({"provider": {"mock": provider}})} if key else {}
        offline = {"OPENCODE_DISABLE_MODELS_FETCH": "1", "OPENCODE_DISABLE_LSP_DOWNLOAD": "1"}
        return backends.OpenCode(model, executable=agents_bin / "opencode", env=offline | login | (env or {}))

    return make


@pytest.fixture
def gemini(agents_bin, home):
    def make(server, *, key="dummy-key", env=None, model="gemini-2.5-pro"):
        login = {"GOOGLE_GEMINI_BASE_URL": server.url, **({"GEMINI_API_KEY": key} if key else {})}
        return backends.Gemini(model, executable=agents_bin / "gemini", env=login | (env or {}))

    return make


@pytest.fixture
def built_in(home):
    def make(server):
        return backends.Agent(models.Anthropic("claude-haiku-4-5", base_url=server.url, api_key="dummy"), shell=True)

    return make


@pytest.fixture
def workspace(tmp_path):
    return tmp_path / "project (a) [b]" / "trial" / "workspace"


@pytest.fixture
def events():
    return []


@pytest.fixture
def new_task(workspace, home, events):
    def make(prompt="Brew a cup.", *, frontmatter="", **fields):
        install_skill(workspace, "tea", frontmatter)
        fields.setdefault("skill", SimpleNamespace(name="tea", slug="tea", path=workspace / ".claude/skills/tea"))
        env = {"PATH": os.environ["PATH"], "HOME": str(home)}
        return Task(prompt=prompt, workspace=workspace, env=env, emit=events.append, **fields)

    return make


@pytest.fixture
def play(claude):
    async def run(script, task, **options):
        with ScriptedModel(script) as server:
            async with claude(server, **options) as backend:
                reply = await backend(task)
        return SimpleNamespace(reply=reply, requests=server.requests, backend=backend)

    return run
