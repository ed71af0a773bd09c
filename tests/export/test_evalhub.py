import json
import os
import shlex
import socket
import subprocess
import sys
import time
from pathlib import Path

import httpx
import pytest

import skilleval as se
from skilleval import events, export, judges
from tests import support

PROVIDER = """
import logging
from skilleval import export
from tests.export.test_evalhub import AGENTS, SUITES

logging.basicConfig(level=logging.INFO)
export.evalhub(SUITES, AGENTS, max_trials=3)
"""


def agent(task):
    """Does what its case is called."""
    task.emit(events.Usage(input_tokens=10, cost_usd=None if task.case_id == "unpriced" else 0.25))
    if task.case_id == "crash":
        raise RuntimeError("the kettle broke")
    return "No idea" if task.case_id == "bad" else "Steep 3 min"


TEA = se.Config(dataset=support.cases("good", "bad", "unpriced", "crash"), judges=judges.Contains("min", name="timed"))
SUITES = {
    "tea": TEA,
    "lenient": TEA.evolve(thresholds={"trials": {"max_error_rate": 0.5}}),
    "lost": "no/such/suite.yaml",
}
AGENTS = {"brewer": agent}


@pytest.fixture(scope="module")
def hub(tmp_path_factory):
    """The real server in local mode, with one provider."""
    if [name for _, name in socket.if_nameindex()] != ["lo"]:
        assert not os.environ.get("CI"), "EvalHub's server is to run with no network but loopback."
        pytest.skip("Needs a network namespace with only loopback.")
    home = tmp_path_factory.mktemp("evalhub")
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    service = {"host": "127.0.0.1", "port": port, "termination_file": str(home / "ended")}
    database = {"driver": "sqlite", "url": "file::eval_hub:?mode=memory&cache=shared"}
    support.write(home / "config.yaml", json.dumps({"service": service, "database": database}))
    support.write(home / "provider.py", PROVIDER)
    primary = {"primary_score": {"metric": "pass_rate"}, "pass_criteria": {"threshold": 0.9}}
    provider = {
        "id": "skills",
        "name": "Skills",
        "runtime": {"local": {"command": shlex.join([sys.executable, str(home / "provider.py")])}},
        "benchmarks": [{"id": name, "name": name, **primary} for name in SUITES],
    }
    support.write(home / "providers/skills.yaml", json.dumps(provider))
    env = {"HOME": str(home), "PATH": os.defpath, "PYTHONPATH": str(Path(__file__).parents[2])}
    argv = [Path(sys.executable).with_name("eval-hub"), "-local", "-configdir", home]
    with (
        (home / "server.log").open("w") as log,
        subprocess.Popen(argv, cwd=home, env=env, stdout=log, stderr=log) as server,
        httpx.Client(base_url=f"http://127.0.0.1:{port}/api/v1", trust_env=False, timeout=60) as client,
    ):
        try:
            wait_for(lambda: server.poll() is not None or is_up(client))
            assert server.poll() is None, (home / "server.log").read_text()
            yield client
        finally:
            server.kill()


def is_up(client):
    try:
        return client.get("/health").is_success
    except httpx.TransportError:
        return False


def wait_for(condition):
    deadline = time.monotonic() + 180
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.1)


def job_with(benchmark="tea", model="brewer", provider="skills", **fields):
    return {
        "name": "nightly",
        "model": {"name": model, "url": "http://127.0.0.1:9/unused"},
        "benchmarks": [{"id": benchmark, "provider_id": provider, **fields}],
    }


def submit(hub, job):
    response = hub.post("/evaluations/jobs", json=job)
    assert response.is_success, response.text
    return f"/evaluations/jobs/{response.json()['resource']['id']}"


@pytest.mark.integrations
def test_the_real_server_starts_the_provider_and_gets_progress_and_metrics(hub, tmp_path):
    job = job_with(parameters={"trials": 2, "cases": ["good", "bad", "unpriced"], "num_examples": 2})
    job["model"]["auth"] = {"secret_ref": tmp_path.as_uri()}
    url = submit(hub, job)

    wait_for(lambda: hub.get(url).json()["status"]["state"] in ("completed", "failed"))

    job, log = hub.get(url).json(), hub.get(f"{url}/logs").text
    hub.delete(url, params={"hard_delete": True})
    assert job["status"]["state"] == "completed", log
    (result,) = job["results"]["benchmarks"]
    assert result["metrics"] == {
        "gate_passed": 0,
        "pass_rate": 0.5,
        "mean_score": 0.5,
        "passed": 2,
        "measured": 4,
        "errors": 0,
        "cost_usd": 1,
        "judge/timed/pass_rate": 0.5,
        "judge/timed/mean": 0.5,
        "judge/timed/errors": 0,
    }
    assert result["test"]["pass"] is False
    assert result["additional_info"]["gate_reasons"] == ["2 of 4 trials failed: bad."]
    assert result["additional_info"]["notes"] == [
        "The job ran 2 of the suite's 4 cases.",
        "The provider used its own agent for the model's name, and not the job's URL.",
        "These settings of the job were not applied: model.auth.",
    ]
    assert "'bad' #2 judged: failed" in log


@pytest.fixture
def serve(hub, monkeypatch):
    """Does a real job in this process, which is quicker. The server writes the job's file, and starts only a shell."""
    copy = Path("job.json").absolute()
    target = shlex.quote(str(copy))
    command = f'cp "$EVALHUB_JOB_SPEC_PATH" {target}.part && mv {target}.part {target}'
    benchmarks = [{"id": name, "name": name} for name in (*SUITES, "unlisted")]
    provider = {"name": "inline", "runtime": {"local": {"command": command}}, "benchmarks": benchmarks}
    provider_id = hub.post("/evaluations/providers", json=provider).raise_for_status().json()["resource"]["id"]
    monkeypatch.setenv("EVALHUB_JOB_SPEC_PATH", str(copy))

    def run(agents=AGENTS, options=None, **job):
        copy.unlink(missing_ok=True)
        url = submit(hub, job_with(provider=provider_id, **job))
        wait_for(copy.exists)
        try:
            export.evalhub(SUITES, agents, max_trials=3, **options or {})
            error = None
        except Exception as raised:
            error = raised
        found = hub.get(url).json()
        hub.delete(url, params={"hard_delete": True})
        (status,), results = found["status"]["benchmarks"], found.get("results", {}).get("benchmarks", [{}])
        assert status["status"] == ("failed" if error else "completed")
        return status.get("error_message", {}).get("message"), results[0]

    return run


@pytest.mark.integrations
def test_what_was_not_measured_is_never_a_metric(serve):
    for job, fault in [
        ({"parameters": {"cases": ["good", "crash"]}}, "the kettle broke"),
        # A red gate must not hide the error.
        ({"parameters": {"cases": ["good", "bad", "crash"]}}, "1 trial had an error"),
        ({"parameters": {"cases": ["good"], "trials": 3}, "options": {"max_cost_usd": 0.1}}, "2 trials to go"),
        ({"parameters": {"cases": ["good", "unpriced"]}, "primary_score": {"metric": "cost_usd"}}, "at least $0.25"),
    ]:
        message, result = serve(**job)
        assert fault in message and not result.get("metrics")

    _, result = serve(benchmark="lenient", parameters={"cases": ["good", "unpriced", "crash"]})
    assert result["metrics"].items() >= {"pass_rate": 1, "errors": 1, "judge/timed/errors": 1}.items()
    assert {"cost_usd", "judge/timed/pass_rate"}.isdisjoint(result["metrics"])
    assert "The rates leave out 1 error" in " ".join(result["additional_info"]["notes"])


@pytest.mark.integrations
def test_a_job_can_only_choose_among_what_the_provider_offers(serve):
    def leaky(name, url):
        raise RuntimeError(f"key-123 for {name}")

    for job, fault in [
        ({"benchmark": "unlisted"}, "benchmark: this provider does not offer 'unlisted'"),
        ({"benchmark": "lost"}, "suite.yaml"),
        ({"model": "brewr"}, 'Did you mean "brewer"?'),
        ({"parameters": {"backend": "codex"}}, "parameters.backend: unknown parameter"),
        *(({"parameters": {"trials": bad}}, "from 1 to 3") for bad in (4, 0, True, "2", 1.5)),
        *(({"parameters": {"cases": bad}}, "list of one or more") for bad in ([], "good", [{"id": "own"}])),
        ({"parameters": {"cases": ["../good"]}}, "no case '../good'"),
        ({"parameters": {"num_examples": -1}}, "must be 1 or more"),
        ({"agents": lambda name, url: None}, "no agent for 'brewer'"),
        ({"options": {"backend": agent}}, "List yours in agents"),
        ({"agents": leaky}, "RuntimeError. See the job's log."),
    ]:
        message, result = serve(**job)
        assert fault in message and "key-123" not in message and not result.get("metrics")
    assert not Path("eval").exists()


def test_it_names_the_missing_extra(monkeypatch):
    monkeypatch.delitem(sys.modules, "skilleval._platforms.evalhub.adapter", raising=False)
    monkeypatch.setitem(sys.modules, "evalhub.adapter", None)

    with pytest.raises(se.UnavailableError, match='"evalhub" extra'):
        export.evalhub(SUITES, AGENTS)
