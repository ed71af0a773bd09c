"""Only the agent's own doing is a failure."""

import asyncio
import errno
import os
import shutil
import socket
import subprocess
import sys
import time
from pathlib import Path

import pytest

import skilleval as se
from skilleval import backends, events, models
from skilleval.testing import Fault, ScriptedModel
from tests.support import agent_that, always, cases, make_skill, run, statuses, trial, write

pytestmark = pytest.mark.slow


def agent_on(server):
    return backends.Agent(models.Anthropic("any", base_url=server.url, api_key="dummy"))


def in_process(script, *launcher):
    done = subprocess.run([*launcher, sys.executable, write("script.py", script)], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout.strip()


def test_waiting_out_a_rate_limit_is_an_error():
    with ScriptedModel(lambda request: Fault(429, "slow down", headers={"retry-after": "100"})) as server:
        done = trial(agent_on(server), [always], timeout=2, runner={"retries": 0})

    assert (done.status, done.ending, "kept waiting" in done.error) == ("error", "transient", True)


def test_a_provider_that_never_answers_is_an_error():
    with socket.create_server(("127.0.0.1", 0)) as silent:
        model = models.Anthropic("any", base_url=f"http://127.0.0.1:{silent.getsockname()[1]}", api_key="dummy")
        done = trial(backends.Agent(model), [always], timeout=3, runner={"retries": 0})

    assert (done.status, "gave no answer" in done.error) == ("error", True)


@pytest.mark.parametrize(("retries", "status"), [(0, "error"), (1, "passed")])
def test_a_judge_that_blocks_the_loop_fails_no_other_trial(retries, status):
    started, has_blocked = asyncio.Event(), asyncio.Event()

    async def agent(task):
        if task.case_id == "a":
            await started.wait()
        else:
            started.set()
            await has_blocked.wait()

    async def blocks(ctx):
        await asyncio.sleep(0)
        time.sleep(2 if ctx.case.id == "a" else 0)
        has_blocked.set()
        return True

    dataset = [se.Case("a", "Brew"), se.Case("b", "Brew", overrides={"timeout": 1.5})]

    assert statuses(run(agent, [blocks], dataset=dataset, runner={"retries": retries})) == ["passed", status]


def test_an_agent_that_blocks_the_loop_itself_is_late():
    async def agent(task):
        time.sleep(1.5)
        await asyncio.sleep(0)

    assert trial(agent, [always], timeout=0.1).ending == "timeout"


@pytest.mark.filterwarnings("ignore:The run stopped early")
def test_a_full_disk_stops_the_run_and_a_resume_makes_that_trial_again():
    faults = [OSError(errno.ENOSPC, "No space left on device")]

    def agent(task):
        if faults:
            raise faults.pop()

    runner = se.Runner(se.Config(dataset=cases("a", "b"), judges=always), backend=agent, concurrency=1)

    assert runner.check_sync(run_id="r", expect_fail=True).exit_code == 2
    assert runner.check_sync(run_id="r").exit_code == 0


def test_a_command_that_fails_on_a_full_disk_is_an_error():
    if not shutil.which("unshare") or subprocess.run(["unshare", "-rm", "true"], capture_output=True).returncode:
        pytest.skip("needs a mount namespace")
    script = """
        import os, subprocess, tempfile
        import skilleval as se

        os.mkdir("small")
        subprocess.run(["mount", "-t", "tmpfs", "-o", "size=100k", "tmpfs", "small"], check=True)
        tempfile.tempdir = os.path.abspath("small")
        config = se.Config(dataset=[se.Case("a", "Brew")], judges=[se.judges.Contains("tea")])
        fill = "head -c 200000 /dev/zero > big"
        for line in (f"{fill} 2> /dev/null", f"{fill} || rm big", "false"):
            print(se.Runner(config, backend=se.backends.Command(["sh", "-c", line])).check_sync().exit_code)
    """

    assert in_process(script, "unshare", "-rm").split() == ["2", "2", "1"]


@pytest.mark.skipif(os.name != "posix", reason="needs ulimit")
def test_with_few_descriptors_fewer_run_at_once_and_each_runs_once():
    script = """
        import os, resource
        import skilleval as se

        resource.setrlimit(resource.RLIMIT_NOFILE, (64, 64))
        config = se.Config(dataset=[se.Case(str(n), "Brew") for n in range(30)], judges=[se.judges.Contains("tea")])
        agent = se.backends.Command(["sh", "-c", f"echo >> '{os.getcwd()}/calls'; sleep 0.2; echo tea"])
        run = se.Runner(config, backend=agent, concurrency=30, retries=0).run_sync()
        print(run.tally, "ulimit" in run.notes[0])
    """

    assert (in_process(script), Path("calls").read_text()) == ("30/30 (100%) True", "\n" * 30)


def test_check_gives_2_where_the_record_cannot_be_made():
    write("runs/r", "a file where the run's folder belongs")
    runner = se.Runner(se.Config(dataset=cases("a"), judges=always), backend=agent_that(), runs_dir="runs")

    assert runner.check_sync(run_id="r", expect_fail=True).exit_code == 2


@pytest.mark.parametrize("steps", [(), [se.Step("one", "Brew")]])
def test_the_traceback_of_a_backend_is_kept_and_redacted(steps):
    def careless(task):
        raise KeyError(task.env["SHOP_KEY"])

    done = se.Run.load(run(careless, [always], env={"SHOP_KEY": "canary-123456"}, steps=steps).path).trials[0]

    assert ("in careless" in done.traceback, "canary" in done.traceback) == (True, False)


def test_pytest_fail_in_a_backend_or_a_hook_is_that_trials_error():
    def fails(_):
        pytest.fail("no tea")

    assert trial(fails, [always]).status == "error"
    assert trial(agent_that(), [always], hooks={"before_each": fails}).status == "error"


def test_usage_alone_says_nothing_of_triggering():
    agent = agent_that(emits=[events.Usage(input_tokens=5)])
    done = trial(agent, skill=make_skill(), dataset=cases("a", should_trigger=False))

    assert (done.triggered, done.status) == (None, "error")


@pytest.mark.parametrize("url", ["s3://bucket/runs", Path("gs://bucket/runs")])
def test_a_url_is_not_a_runs_dir(url):
    with pytest.raises(se.ConfigError, match="local folder"):
        se.Runner(se.Config(), runs_dir=url)


def test_a_comparison_says_when_another_model_did_some_of_the_work():
    def agent(task):
        task.logs.model = "small"
        task.logs.models += ["large"] if task.skill else []

    config = se.Config(skill=make_skill(), dataset=cases("a", "b"), judges=always)
    comparison = se.Runner(config, backend=agent).compare_sync()

    assert comparison.candidate.trials[0].models == ("small", "large")
    assert "small in the baseline, large, small in the candidate" in " ".join(comparison.notes)
