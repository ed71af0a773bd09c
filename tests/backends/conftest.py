import os
from pathlib import Path

import pytest

from skilleval import backends


@pytest.fixture
def home(tmp_path, monkeypatch):
    """A new HOME, and none of the developer's logins."""
    folder = tmp_path / "home"
    folder.mkdir()
    for name in list(os.environ):
        if name.startswith(("ANTHROPIC_", "CLAUDE", "AWS_", "XDG_")) or name.upper().endswith("_PROXY"):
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
