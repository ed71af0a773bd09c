"""Real runs on two Ray nodes."""

import json
import os
import re
import signal
import subprocess
import sys
import threading
import time
from pathlib import Path

import anyio
import psutil
import pytest

import skilleval as se
from skilleval import backends, events, models
from skilleval.testing import ScriptedModel
from tests.cluster import drivers
from tests.cluster.drivers import die_once, note, noted, record_of, sleeper, wait_for
from tests.support import always, cases, make_skill, run, statuses, write

pytestmark = [pytest.mark.cluster, pytest.mark.usefixtures("nodes")]

ONE_AT_A_TIME = {"executor": "ray", "concurrency": 1}


def driver(name, nodes):
    return [sys.executable, drivers.__file__, name, nodes.cluster.address]


def node_id():
    import ray

    return ray.get_runtime_context().get_node_id()


def is_alive(pid):
    try:
        return psutil.Process(int(pid)).status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def nothing_is_left():
    return not any(map(is_alive, noted("pids"))) and not Path(*noted("pids.workspace")).exists()


def test_a_worker_that_is_killed_mid_run_changes_nothing_in_the_record(tmp_path):
    import ray

    here = os.getpid()

    def agent(task):
        if os.getpid() != here:
            note(tmp_path / "started", f"{task.case_id}@{task.trial} {node_id()}")
            wait_for(lambda: len({each.split()[1] for each in noted(tmp_path / "started")}) == 2)
            if (task.case_id, task.trial) == ("c", 1):
                die_once(tmp_path / "killed")
        task.emit(events.SkillLoaded(task.skill.name))
        task.emit(events.Usage(input_tokens=7, cost_usd=0.25))
        task.logs.stdout.write("naïve\r\n".encode())
        if task.case_id == "d":
            raise ValueError("The kettle broke.")
        (task.workspace / "cup.txt").write_text(f"{task.case_id}: {task.skill.body}")
        return "Done."

    def is_not_b(ctx):
        return not ctx.outputs.files["cup.txt"].startswith("b")

    def go(executor, told):
        options = {"executor": executor, "concurrency": 2, "on_event": lambda event: told.append(type(event).__name__)}
        return run(agent, [is_not_b], skill=make_skill(), dataset=cases(*"abcd"), trials=2, runner=options)

    told_here, told_there = [], []
    local, clustered = go("local", told_here), go(se.RayExecutor(cpus=1), told_there)

    assert statuses(clustered) == ["passed"] * 2 + ["failed"] * 2 + ["passed"] * 2 + ["error"] * 2
    assert record_of(clustered) == record_of(local)
    assert not clustered.verify()
    assert sorted(told_there) == sorted(told_here)
    started = sorted(each.split()[0] for each in noted("started"))
    assert started == ["a@1", "a@2", "b@1", "b@2", "c@1", "c@1", "c@2", "d@1", "d@2"]
    assert ray.is_initialized()
    wait_for(lambda: ray.available_resources().get("CPU") == 2)


def test_workers_get_every_file_and_function_without_seeing_the_drivers_disk(nodes):
    Path("private").mkdir()
    hidden = ["unshare", "--mount", "sh", "-c", 'mount -t tmpfs none private && cd private && exec "$@"', "sh"]

    printed = subprocess.check_output([*hidden, *driver("from_a_private_folder", nodes)], text=True, timeout=200)

    assert "Sees the driver: False" in printed
    local, _ = json.loads(printed.replace("Sees the driver: True", "Sees the driver: False"))
    _, clustered = json.loads(printed)
    assert clustered == local
    candidate = clustered[1]
    assert candidate["results/b.json"][0]["status"] == "passed"
    assert len(candidate["cases/b/large.bin"]) == drivers.LARGE
    assert {
        name: is_executable for name, (_, is_executable) in json.loads(candidate["cases/b/files.json"]).items()
    } == {
        "plugins/kettle/commands/boil.md": False,
        "workspace/.claude/skills/milk/SKILL.md": False,
        "workspace/.claude/skills/tea/SKILL.md": False,
        "workspace/.claude/skills/tea/scripts/brew.sh": True,
        "workspace/attachments/chart.png": False,
        "workspace/data/large.bin": False,
        "workspace/inline.txt": False,
        "workspace/notes/empty.md": False,
        "workspace/run.sh": True,
        "workspace/seed.txt": False,
    }


def test_what_the_jobs_share_is_sent_once(tmp_path):
    skill, fixture, here = make_skill(), write("menu.txt", "Tea"), tmp_path / "eval/runs/r/skill/SKILL.md"

    def remove_the_originals(event):
        if isinstance(event, events.TrialFinished):
            fixture.unlink(missing_ok=True)
            here.unlink(missing_ok=True)

    def agent(task):
        return (task.workspace / "menu.txt").read_text() + (task.skill.path / "SKILL.md").read_text()[:3]

    late = se.Case("late", "Brew", files={"menu.txt": write("gone.txt", "Chai")})
    dataset = [*cases("a", "b", files={"menu.txt": fixture}), late, *cases("c", files={"menu.txt": b"Tea"})]
    config = se.Config(skill=skill, dataset=dataset, judges=always, hooks={"before_all": "rm gone.txt"})
    done = se.Runner(config, backend=agent, on_event=remove_the_originals, **ONE_AT_A_TIME).run_sync(run_id="r")

    assert [each.outputs.reply for each in done.trials] == ["Tea---", "Tea---", "Chai---", "Tea---"]


def test_a_side_effect_is_not_made_twice(tmp_path):
    def create_ticket(title: str) -> str:
        """Creates a ticket."""
        journal = (tmp_path / "eval/runs/.broker/r/journal.jsonl").read_text()
        note(tmp_path / "tickets", title if title in journal else "made before it was written down")
        if title == "lost-during":
            die_once(tmp_path / title)
        if title == "raises":
            raise TimeoutError
        return f"T-{title}"

    async def agent(task):
        for _ in range(2):
            made = await task.call_tool("mcp__tools__create_ticket", {"title": task.case_id})
            if task.case_id == "lost-after":
                die_once(tmp_path / task.case_id)
        return made.content

    config = se.Config(dataset=cases("lost-after", "lost-during", "raises"), tools=[create_ticket], judges=always)
    runner = se.Runner(config, backend=agent, executor="ray", concurrency=2)

    with pytest.warns(se.SkillEvalWarning, match="may have happened in lost-during"):
        first = runner.run_sync(run_id="r")
    (call,) = first.uncertain
    first.resolve(call, happened=True, result="T-found")
    replies = [each.outputs.reply for each in runner.run_sync(run_id="r").trials]

    assert replies[:2] == ["T-lost-after", "T-found"]
    assert replies[2].endswith("may have taken effect. It was not called again.")
    assert sorted(noted("tickets")) == ["lost-after", "lost-during", "raises"]


def test_an_agents_own_call_holds_its_trial_and_ray_retries_nothing(tmp_path):
    def agent(task):
        note(tmp_path / "started", task.case_id)
        if task.case_id == "posts":
            task.emit(events.ToolCall("mcp__chat__post", {"text": "Hello"}))
        die_once(tmp_path / task.case_id)

    outputs, options = [se.Output(tool="mcp__chat__post")], {"executor": "ray", "retries": 0}
    done = run(agent, [always], dataset=cases("posts", "quiet"), outputs=outputs, runner=options)

    assert sorted(noted("started")) == ["posts", "quiet"]
    assert statuses(done) == ["error", "error"]
    assert re.match(r"The worker on \S+ was lost", done.trials[1].error)
    assert [(each.case_id, each.input) for each in done.uncertain] == [("posts", {"text": "Hello"})]


def test_a_worker_that_is_lost_while_idle_costs_no_retry():
    def kill_the_worker(event):
        if isinstance(event, events.TrialFinished):
            os.kill(pid := int(event.trial.outputs.reply), signal.SIGKILL)
            wait_for(lambda: not is_alive(pid))

    options = {"retries": 0, "on_event": kill_the_worker, **ONE_AT_A_TIME}

    assert statuses(run(lambda task: str(os.getpid()), [always], trials=2, runner=options)) == ["passed"] * 2


def test_the_secrets_of_the_driver_the_worker_and_a_hook_are_redacted(monkeypatch):
    monkeypatch.setenv("DRIVER_TOKEN", "only-the-driver-knows")

    async def agent(task):
        assert "DRIVER_TOKEN" not in os.environ
        said = f"only-the-driver-knows {os.environ['NODE_TOKEN']} {task.env['HOOK_TOKEN']}"
        await task.call_tool("mcp__tools__echo", {"text": said})
        task.logs.stderr.write(said.encode())
        (task.workspace / "leak.txt").write_text(said)
        return said

    def quotes(ctx):
        return True, ctx.outputs.files["leak.txt"]

    hooks = {"before_each": lambda context: {"env": {"HOOK_TOKEN": "only-the-hook-knows"}}}
    echo, steps = se.Tool("echo", lambda text: text), [se.Step("say", "Say it")]
    (trial,) = run(agent, [quotes], tools=[echo], hooks=hooks, steps=steps, runner=ONE_AT_A_TIME).trials

    assert trial.outputs.reply == "[redacted DRIVER_TOKEN] [redacted NODE_TOKEN] [redacted HOOK_TOKEN]"
    assert "leak.txt holds the secret DRIVER_TOKEN, HOOK_TOKEN, NODE_TOKEN." in trial.notes[0]
    files = (each for each in Path("eval").rglob("*") if each.is_file())
    assert [each.name for each in files if b"only-the-" in each.read_bytes()] == ["leak.txt"]


def test_the_cost_ceiling_stops_the_built_in_agent_and_the_run_resumes():
    with ScriptedModel([events.ToolCall("mcp__tools__menu", {}), "Done."]) as server:
        model = models.Anthropic("any", base_url=server.url, api_key="dummy", prices=models.Prices(input=5e4, output=0))
        menu = se.Tool("menu", result=se.Tool.Result(files={"menu.txt": write("menu.txt", "Tea")}))
        config, agent = se.Config(dataset=cases(*"abc"), judges=always), backends.Agent(model, tools=[menu])

        with pytest.warns(se.SkillEvalWarning, match="cost ceiling"):
            stopped = se.Runner(config, backend=agent, max_cost_usd=2, **ONE_AT_A_TIME).run_sync(run_id="r")
        resumed = se.Runner(config, backend=agent, **ONE_AT_A_TIME).run_sync(run_id="r")

    assert (statuses(stopped), stopped.cost_usd) == (["passed"] * 2, 2)
    assert (statuses(resumed), resumed.cost_usd, len(server.requests)) == (["passed"] * 3, 3, 6)


@pytest.mark.anyio
async def test_a_cancel_kills_the_agents_processes_and_runs_the_hook_that_cleans_up(tmp_path):
    hooks = {"after_each": f'echo "$CASE_ID" >> {tmp_path}/cleaned'}

    async with anyio.create_task_group() as group:
        group.start_soon(lambda: sleeper("ray", hooks=hooks).run(run_id="r"))
        await anyio.to_thread.run_sync(wait_for, Path("pids.ready").exists)
        group.cancel_scope.cancel()

    assert len(noted("pids")) == 3
    wait_for(nothing_is_left, 20)
    assert noted("cleaned") == ["quick", "slow"]
    Path("pids.resumed").touch()
    assert statuses(await sleeper("local", hooks=hooks).run(run_id="r")) == ["passed", "passed"]
    assert noted("pids.quick") == ["ran"]


@pytest.mark.anyio
async def test_a_cancel_ends_a_worker_whose_loop_is_blocked(tmp_path):
    async def agent(task):
        note(tmp_path / "pids.workspace", task.workspace)
        note(tmp_path / "pids", os.getpid())
        time.sleep(300)

    with anyio.fail_after(120):
        async with anyio.create_task_group() as group:
            group.start_soon(se.Runner(se.Config(dataset=cases("a"), judges=always), backend=agent, executor="ray").run)
            await anyio.to_thread.run_sync(wait_for, lambda: noted("pids"))
            group.cancel_scope.cancel()

    wait_for(nothing_is_left, 20)


def test_a_driver_that_is_killed_leaves_nothing_running_and_its_run_resumes(nodes):
    with subprocess.Popen(driver("sleep_until_killed", nodes)) as process:
        try:
            wait_for(Path("pids.ready").exists)
        finally:
            process.send_signal(signal.SIGKILL)

    wait_for(nothing_is_left, 20)
    Path("pids.resumed").touch()
    assert statuses(sleeper("ray").run_sync(run_id="r")) == ["passed", "passed"]
    assert noted("pids.quick") == ["ran"]


def test_a_program_is_looked_up_again_on_the_worker(nodes, tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path), prepend=os.pathsep)
    for folder, version in ((tmp_path, "1.0"), (nodes.programs, "2.0")):
        write(folder / "pretender", f"#!/bin/sh\necho {version}\n").chmod(0o755)
    claude = backends.ClaudeCode(executable="pretender", env={"ANTHROPIC_API_KEY": "dummy"})

    assert run(backends.Command("pretender"), [always], runner=ONE_AT_A_TIME).trials[0].outputs.reply.strip() == "2.0"
    with pytest.warns(se.SkillEvalWarning, match=r"It has ClaudeCode 2\.0, but the run is of 1\.0"):
        assert run(claude, [always], runner=ONE_AT_A_TIME).gate.exit_code == 2


def test_what_cannot_be_pickled_is_named_and_stops_the_run():
    lock = threading.Lock()
    tools, hooks = [se.Tool("count", lambda: lock.locked())], {"before_all": lambda context: lock.locked()}

    with pytest.warns(se.SkillEvalWarning, match="The tool mcp__tools__count cannot be sent .* '_thread.lock'"):
        done = run(
            lambda task: "", [always], dataset=cases(*"abc"), tools=tools, hooks=hooks, runner={"executor": "ray"}
        )

    assert (len(done.trials), done.gate.exit_code) == (0, 2)


def test_a_worker_with_another_skilleval_is_refused_before_there_is_a_record(monkeypatch):
    monkeypatch.setattr(se, "__file__", str(write("other/skilleval/__init__.py", "").absolute()))

    with pytest.raises(se.UnavailableError, match=r"other source files .* Install the same skilleval on every node"):
        sleeper("ray").run_sync()

    assert not Path("eval").exists()


def test_a_worker_without_skilleval_is_refused(nodes):
    printed = subprocess.check_output(driver("with_no_skilleval_on_workers", nodes), text=True, timeout=200)

    assert "It cannot import skilleval (No module named 'skilleval'). Install the same" in printed


def test_the_sample_in_the_manual_runs():
    page = (Path(__file__).parents[2] / "docs/cluster.md").read_text("utf-8")
    scope = {"__name__": "sample"}

    exec(re.search(r'```python title="not run"\n([^`]*)', page)[1], scope)

    assert statuses(scope["run"]) == ["passed"] * 4


def test_a_lost_nodes_trial_moves_to_another_node(nodes, tmp_path):
    doomed = nodes.second.node_id

    def agent(task):
        if node_id() == doomed:
            note(tmp_path / "pids.workspace", task.workspace)
            note(tmp_path / "pids", subprocess.Popen(["sleep", "300"], env=task.env, start_new_session=True).pid)
            time.sleep(300)
        wait_for(lambda: noted(tmp_path / "pids"))

    def remove_the_node():
        wait_for(lambda: noted("pids"))
        nodes.cluster.remove_node(nodes.second, allow_graceful=False)

    (remover := threading.Thread(target=remove_the_node)).start()
    try:
        done = run(agent, [always], dataset=cases("a", "b"), runner={"executor": se.RayExecutor(cpus=1)})
    finally:
        remover.join()
        nodes.second = nodes.add()

    assert statuses(done) == ["passed", "passed"]
    wait_for(nothing_is_left, 20)


def test_a_skills_own_plugin_goes_to_the_workers():
    write("kit/.claude-plugin/plugin.json", '{"name": "kit"}')
    write("kit/heat.md", "80 C")

    class Reading(backends.Backend):
        supports = frozenset({"plugins"})

        async def __call__(self, task):
            return (task.skill.path / "../../heat.md").read_text()

    done = run(Reading(), always, skill=make_skill("kit/skills/tea"), runner=ONE_AT_A_TIME)

    assert done.trials[0].outputs.reply == "80 C"


def test_a_suite_from_memory_runs_on_the_workers():
    checks = [{"type": "Golden", "expected": {"text": "3 min sencha"}, "exact": True}]
    case = {"id": "cup", "prompt": "Brew", "files": {"menu.csv": {"text": "sencha"}}, "judges": checks}
    skill = {"SKILL.md": "---\nname: tea\ndescription: Brews tea.\n---\n", "time.txt": "3 min"}

    def agent(task):
        return f"{(task.skill.path / 'time.txt').read_text()} {(task.workspace / 'menu.csv').read_text()}"

    config = se.Config.from_dict({"skill": skill, "cases": [case]})

    assert statuses(se.Runner(config, backend=agent, executor="ray").run_sync()) == ["passed"]


def test_a_workers_events_reach_the_listener_live_and_redacted(tmp_path):
    secret, heard = "sk-4f9Qx7Lm2Zr8Tb1Vw6Yc3Hd5", []

    def listener(told):
        heard.append(told.event)
        note(tmp_path / "heard", "one")

    def agent(task):
        task.emit(events.Message(task.env["POT_TOKEN"]))
        wait_for(lambda: noted(tmp_path / "heard"))
        for number in range(600):
            task.emit(events.Message(str(number)))
            if number == 300:
                # This call waits for the driver's journal, with events before and after it.
                task.emit(events.ToolCall("order_tea", {"cups": 2}))

    hooks = {"before_each": [se.Hook(lambda ctx: {"env": {"POT_TOKEN": secret}})]}
    options = {"on_agent_event": listener, **ONE_AT_A_TIME}

    done = run(agent, [always], hooks=hooks, outputs=[se.Output(tool="order_tea")], runner=options)

    assert statuses(done) == ["passed"] and heard[0] == events.Message("[redacted POT_TOKEN]")
    assert len(heard) == 602 and tuple(heard) == done.trials[0].transcript
