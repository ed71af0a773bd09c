"""The real programs at the limits of a subscription, a login and a temporary folder."""

import base64
import io
import json
import sys
import tempfile
import threading
from http.server import ThreadingHTTPServer

import pytest

import skilleval as se
from skilleval.events import ToolCall
from skilleval.testing import Fault, ScriptedModel
from tests.backends.test_every_agent import TokenService, store_login
from tests.support import always, cases, statuses, write

pytestmark = [pytest.mark.agents, pytest.mark.filterwarnings("ignore:The run stopped early")]

WINDOW = {"status": "rejected", "reset": "1900000000", "representative-claim": "five_hour"}
USED_UP = {
    "claude": Fault(429, headers={f"anthropic-ratelimit-unified-{name}": value for name, value in WINDOW.items()}),
    "codex": Fault(429, "You hit your spend cap. It resets in 2030."),
    "opencode": Fault(429, "Usage limit reached. It will reset in 2030.", headers={"retry-after": "9000"}),
    "gemini": Fault(429, "Quota exceeded. Please retry in 2030s."),
}
CODEX_LIMIT = {"type": "usage_limit_reached", "resets_at": 1900000000}


@pytest.fixture
def program(request, monkeypatch):
    """A function from a scripted model to the program, and the fault that tells it that its quota is used up."""
    make, options = request.getfixturevalue(request.param), {}
    if request.param == "claude":
        options = {"key": None, "env": {"CLAUDE_CODE_OAUTH_TOKEN": "dummy"}}
    if request.param == "codex":
        monkeypatch.setattr("skilleval.testing._openai_responses.error", lambda fault: {"error": CODEX_LIMIT})
    return lambda model: make(model, **options), USED_UP[request.param]


@pytest.mark.parametrize("program", USED_UP, indirect=True)
def test_a_used_up_quota_stops_the_run_and_a_resume_finishes_it(program):
    make, fault = program
    answers = [fault]
    with ScriptedModel(lambda request: answers[-1]) as model:
        config = se.Config(dataset=cases("a", "b"), judges=[always], timeout=120)
        runner = se.Runner(config, backend=make(model), concurrency=1)
        stopped = runner.run_sync(run_id="r")
        assert (stopped.state, len(model.requests)) == ("unfinished", 1), stopped.trials[0].error
        assert "used up" in stopped.info.stop_reason and "2030" in stopped.info.stop_reason
        answers.append("Done.")

        assert statuses(runner.evolve(concurrency=2).run_sync(run_id="r")) == ["passed", "passed"]


@pytest.mark.parametrize("program", ["claude"], indirect=True)
def test_a_judge_whose_quota_is_used_up_stops_the_run_too(program):
    make, fault = program
    answers, prompts = [fault], []

    with ScriptedModel(lambda request: answers[-1]) as model:
        config = se.Config(dataset=cases("a", "b"), judges=[se.judges.Rubric("It is tea.")])
        runner = se.Runner(
            config, backend=lambda task: prompts.append(task.prompt), judge_model=make(model), concurrency=1
        )
        stopped = runner.run_sync(run_id="r")
        assert (stopped.state, len(model.requests)) == ("unfinished", 1)
        assert "2030" in stopped.info.stop_reason
        answers.append('{"reason": "Tea.", "passed": true}')

        assert statuses(runner.run_sync(run_id="r")) == ["passed", "passed"]
    assert prompts == ["Brew a", "Brew b"]


def test_parallel_codex_trials_spend_a_refresh_token_once(codex, home):
    claims = base64.urlsafe_b64encode(b'{"email": "ann@example.org"}').decode().rstrip("=")
    tokens = {"id_token": f"e30.{claims}.x", "access_token": "old", "refresh_token": "old", "account_id": "ann"}
    login = {"auth_mode": "chatgpt", "OPENAI_API_KEY": None, "tokens": tokens, "last_refresh": "2020-01-01T00:00:00Z"}
    refreshes = []  # For each one, whether it spent the old token.

    class Counting(TokenService):
        def do_POST(self):
            body = self.rfile.read(int(self.headers["Content-Length"]))
            refreshes.append(b"new-refresh" not in body)
            self.rfile = io.BytesIO(body)
            super().do_POST()

    with ScriptedModel("Done.") as model, ThreadingHTTPServer(("127.0.0.1", 0), Counting) as service:
        threading.Thread(target=service.serve_forever, daemon=True).start()
        store_login(home, model)
        file = home / ".codex/config.toml"
        write(home / ".codex/auth.json", json.dumps(login))
        write(file, f'chatgpt_base_url = "{model.url}"\n{file.read_text()}')
        env = {"CODEX_REFRESH_TOKEN_URL_OVERRIDE": f"http://127.0.0.1:{service.server_port}"}
        config = se.Config(dataset=cases("a", "b", "c"), judges=[always])
        done = se.Runner(config, backend=codex(model, key=None, env=env)).run_sync()
        service.shutdown()

    assert (statuses(done), sum(refreshes)) == (["passed"] * 3, 1)


@pytest.mark.parametrize("program", ["gemini"], indirect=True)
def test_the_shell_can_open_a_socket_under_a_long_temporary_folder(program, tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(write(tmp_path / ("T" * 56) / "file", "").parent))
    command = f"{sys.executable} -c 'import multiprocessing as m; m.Manager().shutdown()' && echo tea > cup"

    with ScriptedModel([ToolCall("Bash", {"command": command}), "Done."]) as model:
        done = se.Runner(se.Config(dataset=cases("a"), judges=[always]), backend=program[0](model)).run_sync()

    assert dict(done.trials[0].outputs.files) == {"cup": "tea\n"}
