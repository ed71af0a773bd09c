"""Drives examples/service.py over HTTP, in a real server on loopback."""

import json
import os
import socket
import subprocess
import sys
import uuid
from pathlib import Path

import httpx
import pytest

pytestmark = pytest.mark.integrations

EXAMPLES = Path(__file__).parent.parent / "examples"
# The example as it is, but the agent never ends a case that is called "endless".
SERVE = """
import asyncio, socket, sys, uvicorn, service, stand_in

async def agent(task):
    reply = await stand_in.agent(task)
    if task.case_id == "endless":
        await asyncio.Event().wait()
    return reply

service.agent = agent
uvicorn.Server(uvicorn.Config(service.app, log_level="warning")).run([socket.socket(fileno=int(sys.argv[1]))])
"""
SKILL = {"SKILL.md": "---\nname: office\ndescription: Office facts.\n---\n- The wifi password is Kestrel.\n"}
NO_SUCH_INPUT = {"prompt": "{missing}", "cases": [{"id": "wifi", "prompt": "Hello"}]}


def suite(*ids, **fields):
    case = {"prompt": "What is the office wifi password?", "judges": [{"type": "Contains", "strings": ["Kestrel"]}]}
    return {"name": "office", "skill": SKILL, "cases": [{"id": name, **case} for name in ids], **fields}


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    return tmp_path_factory.mktemp("service")


@pytest.fixture(scope="module")
def client(home):
    env = {"PATH": os.environ["PATH"], "HOME": str(home), "PYTHONPATH": str(EXAMPLES), "PYTHONDONTWRITEBYTECODE": "1"}
    with socket.create_server(("127.0.0.1", 0)) as listener:
        url, number = f"http://127.0.0.1:{listener.getsockname()[1]}", listener.fileno()
        server = subprocess.Popen([sys.executable, "-c", SERVE, str(number)], cwd=home, env=env, pass_fds=[number])
    with server, httpx.Client(base_url=url, timeout=120, trust_env=False) as client:
        yield client
        server.kill()


def started(client, data, **params):
    response = client.post("/runs", json=data, params=params)
    assert response.status_code == 202, response.text
    return response.json()["id"]


def events_of(client, run_id):
    with client.stream("GET", f"/runs/{run_id}/events") as response:
        assert response.headers["content-type"].startswith("text/event-stream")
        yield from (json.loads(line[5:]) for line in response.iter_lines() if line.startswith("data:"))


def listed(client):
    return {summary["id"]: summary["state"] for summary in client.get("/runs").json()}


def test_a_suite_is_uploaded_followed_listed_and_fetched(client, home):
    run_id = started(client, suite("wifi"), trials=2)

    told = list(events_of(client, run_id))

    each_trial = ["trial_started", "agent_event", "trial_finished"]
    assert (told[0]["type"], told[-1]["type"]) == ("run_started", "run_finished")
    assert sorted(event["type"] for event in told[1:-1]) == sorted(each_trial * 2)
    assert {"type": "skill_loaded", "name": "office"} in [event.get("event") for event in told]
    assert list(events_of(client, run_id)) == told
    result = client.get(f"/runs/{run_id}").json()
    assert (result["state"], result["pass_rate"], len(result["trials"])) == ("finished", 1, 2)
    assert listed(client)[run_id] == "finished"
    assert str(home) not in json.dumps([told, result, client.get("/runs").json()])


def test_a_run_is_cancelled_while_its_agent_works(client):
    run_id = started(client, suite("wifi", "endless"))
    stream, awaited = events_of(client, run_id), {("trial_finished", None), ("agent_event", "endless")}
    while awaited:
        event = next(stream)
        awaited.discard((event["type"], None if event["type"] == "trial_finished" else event.get("case_id")))
    assert listed(client)[run_id] == "running"

    assert client.post(f"/runs/{run_id}/cancel").status_code == 204

    *_, last = stream
    assert (last["type"], last["run"]["state"]) == ("run_finished", "unfinished")
    assert listed(client)[run_id] == "unfinished"
    trials = client.get(f"/runs/{run_id}").json()["trials"]
    assert [(trial["case_id"], trial["status"]) for trial in trials] == [("wifi", "passed")]


@pytest.mark.parametrize(
    ("data", "words"),
    [
        (suite("wifi", backend="codex"), "backend"),
        (suite("wifi", "wifi"), "wifi"),
        (NO_SUCH_INPUT, "missing"),
        (suite(), "nothing to run"),
        ({"\ud800": 1}, "\\ud800"),
        (["\ud800"], "must be a mapping"),
    ],
)
def test_a_bad_suite_is_refused_with_its_problems(client, home, data, words):
    before = listed(client)

    response = client.post("/runs", content=json.dumps(data), headers={"content-type": "application/json"})

    assert response.status_code == 422 and words in response.json()["detail"][0]
    assert str(home) not in response.text and listed(client) == before


def test_a_fault_of_the_server_is_not_blamed_on_the_suite_and_shows_no_path(client, home):
    run_id = started(client, suite("wifi"))
    list(events_of(client, run_id))
    responses = [client.post("/runs", json=suite("wifi", judges=[{"type": "Rubric", "text": "Is polite"}]))]
    (home / "eval").rename(home / "away")
    (home / "eval").touch()
    try:
        responses.append(client.post("/runs", json=suite("wifi")))
    finally:
        (home / "eval").unlink()
        (home / "away").rename(home / "eval")
    (home / "eval/runs" / run_id / "run.json").write_text("{")
    responses += [client.get(f"/runs/{run_id}"), client.get("/runs")]

    assert [response.status_code for response in responses] == [503, 503, 500, 200]
    assert listed(client)[run_id] == "damaged"
    assert not any(str(home) in response.text for response in responses)


def test_an_unknown_run_is_not_found(client):
    url = f"/runs/{uuid.uuid4().hex}"

    responses = [client.get(url), client.get(f"{url}/events"), client.post(f"{url}/cancel")]

    assert [response.status_code for response in responses] == [404] * 3
