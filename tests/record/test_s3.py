"""The store on a real S3 server, SeaweedFS. It runs only where there is no network but loopback."""

import json
import os
import shutil
import socket
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

import pytest

import skilleval as se
from tests.record.test_shared import CALLS, agent, config_of, machine, replies, states
from tests.support import make_skill, write

pytestmark = pytest.mark.integrations

KEY, SECRET = "dummy-key", "dummy-secret"


def server_command(program, home):
    identity = {"name": "tests", "credentials": [{"accessKey": KEY, "secretKey": SECRET}], "actions": ["Admin"]}
    config = write(home / "s3.json", json.dumps({"identities": [identity]}))
    names = [f"{part}.port{kind}" for part in ("s3", "master", "volume", "filer") for kind in ("", ".grpc")]
    # Below the range that the system gives to clients, so that no other test's connection can take one.
    ports = dict(zip(names, range(21000 + os.getpid() % 1000 * 8, 30000), strict=False))
    options = {"dir": home, "ip": "127.0.0.1", "s3.config": config, "s3.port.iceberg": 0, "master.telemetry": "false"}
    options |= {"master.peers": "none", "master.volumeSizeLimitMB": 64, "volume.max": 32}
    flags = [f"-{name}={value}" for name, value in (options | ports).items()]
    return [program, "server", "-s3", *flags], ports["s3.port"]


@pytest.fixture(scope="module")
def s3(tmp_path_factory):
    """A client of a server that has the bucket "evals"."""
    program = shutil.which("weed")
    if program is None or _has_network():
        (pytest.fail if os.environ.get("CI") else pytest.skip)("Needs SeaweedFS, and no network but loopback.")
    home = tmp_path_factory.mktemp("seaweed")
    command, port = server_command(program, home)
    with pytest.MonkeyPatch.context() as patch, (home / "log").open("wb") as log:
        for name in [name for name in os.environ if name.startswith(("AWS_", "FSSPEC_")) or "proxy" in name.lower()]:
            patch.delenv(name)
        variables = {"HOME": str(home), "AWS_ACCESS_KEY_ID": KEY, "AWS_SECRET_ACCESS_KEY": SECRET}
        variables |= {"AWS_EC2_METADATA_DISABLED": "true", "AWS_ENDPOINT_URL": f"http://127.0.0.1:{port}"}
        for name, value in variables.items():
            patch.setenv(name, value)
        import s3fs

        environment = {"HOME": str(home), "AWS_EC2_METADATA_DISABLED": "true"}
        # One volume is enough. By default it makes seven.
        environment["WEED_MASTER_VOLUME_GROWTH_COPY_1"] = "1"
        with subprocess.Popen(command, cwd=home, env=environment, stdout=log, stderr=log) as server:
            try:
                client = s3fs.S3FileSystem(use_listings_cache=False)
                _wait_until_writable(client, server, port, home / "log")
                yield client
            finally:
                server.kill()
                for number in range(port, port + 8):
                    for file in Path("/tmp").glob(f"seaweedfs-*-{number}.sock"):
                        file.unlink()
                s3fs.S3FileSystem.clear_instance_cache()


def _has_network():
    return any(not name.startswith("lo") for _, name in socket.if_nameindex() if _is_up(name))


def _is_up(name):
    """A new namespace may also have tunnel devices, which are down."""
    return "UP" in subprocess.run(["ip", "link", "show", name], capture_output=True, text=True, check=True).stdout


def _wait_until_writable(client, server, port, log):
    deadline = time.monotonic() + 180
    while server.poll() is None and time.monotonic() < deadline:
        with suppress(OSError):
            socket.create_connection(("127.0.0.1", port)).close()
            client.makedirs("evals", exist_ok=True)
            client.pipe_file("evals/ready", b"yes")
            return
        time.sleep(0.1)
    pytest.fail(f"SeaweedFS did not start:\n{log.read_text()[-3000:]}")


def test_a_job_with_an_empty_disk_pays_only_for_what_changed(s3, tmp_path, monkeypatch):
    def job(name, coffee):
        (tmp_path / name).mkdir()
        monkeypatch.chdir(tmp_path / name)
        CALLS.clear()
        write(make_skill() / "empty é+.txt", "")
        suites = [config_of(skill="skills/tea"), config_of(coffee, name="coffee")]
        return se.run_all_sync(suites, backend=agent, store="s3://evals/ci/", skip_green=True, reuse=True)

    first = job("first", ["mug"])
    second = job("second", ["mug", "jug"])

    assert (CALLS, second.skipped, second.gate.passed) == (["jug"], ("tea",), True)
    assert list(states("s3://evals/ci").values()) == ["finished"] * 3
    tea = first.runs["tea"]
    assert replies(se.Run.load(f"s3://evals/ci/{tea.id}")) == replies(tea)
    s3.pipe_file(f"evals/ci/{tea.id}/results/cup.json", b"{}")
    with pytest.raises(se.SkillEvalError, match=r"cup\.json has changed"):
        se.Run.load(f"s3://evals/ci/{tea.id}")


KILLED_UPLOAD = """
    import itertools, os, signal, sys
    import s3fs
    import skilleval as se

    put_file, count = s3fs.S3FileSystem._put_file, itertools.count(1)

    async def put_until_killed(self, *arguments, **options):
        await put_file(self, *arguments, **options)
        if next(count) == 4:
            os.kill(os.getpid(), signal.SIGKILL)

    s3fs.S3FileSystem._put_file = put_until_killed
    se.Run.load("a/runs/one").upload(sys.argv[1])
"""


def test_a_kill_in_mid_upload_loses_nothing(s3):
    store = "s3://evals/killed"

    def killed_upload():
        assert subprocess.run([sys.executable, write("upload.py", KILLED_UPLOAD), store], check=False).returncode == -9

    run = machine("a", None).run_sync(run_id="one")
    killed_upload()
    assert states(store) == {"one": "incomplete"} and "cut off" in run.notes[0]
    passed_over = machine("b", store, reuse=True).run_sync(run_id="two")
    assert passed_over.cost_usd == 2 and "has not finished" in passed_over.notes[0]
    assert replies(se.Run.load(run.upload(store))) == replies(run)

    longer = machine("a", None).run_sync(run_id="one", trials=3)
    killed_upload()
    assert replies(se.Run.load(f"{store}/one")) == replies(run)
    machine("a", store).run_sync(run_id="one")
    assert replies(se.Run.load(f"{store}/one")) == replies(longer)
    assert not [name for name in s3.find("evals/killed") if "/." in name]


@pytest.mark.parametrize("state", ["free", "expired"])
def test_machines_that_upload_one_id_at_the_same_time_keep_all_their_runs(s3, state):
    killed, *runs = [machine(name, None).run_sync(run_id="nightly") for name in "abcd"]
    if state == "expired":
        claim = json.loads((killed.path / "run.json").read_bytes()) | {"seen_at": "2020-01-01T00:00:00+00:00"}
        s3.pipe_file("evals/expired/nightly/.upload/claim.json", json.dumps(claim).encode())

    with ThreadPoolExecutor() as pool:
        urls = list(pool.map(lambda run: run.upload(f"s3://evals/{state}"), runs))

    assert f"s3://evals/{state}/nightly" in urls
    assert [replies(se.Run.load(url)) for url in urls] == list(map(replies, runs))


@pytest.mark.parametrize("url", ["s3://no-such-bucket/runs", "s3://ann:hunter2@evals/runs"])
def test_a_wrong_url_is_refused_before_spending(s3, url):
    CALLS.clear()
    with pytest.raises(se.SkillEvalError, match="store") as refusal:
        machine("a", url).run_sync()
    assert (CALLS, "hunter2" in str(refusal.value), s3.exists("no-such-bucket")) == ([], False, False)
