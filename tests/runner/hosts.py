"""Programs that use skilleval, for tests that interrupt or kill them: python hosts.py <name> [arguments]."""

import json
import os
import signal
import sys
import threading
import time
from pathlib import Path

import skilleval as se
from skilleval import backends, events, judges, models

# One child leaves the session, and one drops the environment as well.
UNRULY_CHILDREN = """
setsid sleep 300 & echo $! >> "$PIDS"
env -i sleep 300 & echo $! >> "$PIDS"
echo $$ >> "$PIDS"; pwd > "$PIDS.workspace"; touch "$PIDS.ready"; wait
"""


def note(file, line):
    with Path(file).open("a", encoding="utf-8") as log:
        log.write(f"{line}\n")


def noted(file):
    return Path(file).read_text(encoding="utf-8").splitlines() if Path(file).exists() else []


def sleeper(timeout=300):
    """The first case passes at once, and the second starts children and waits."""
    agent = backends.Command(
        ["bash", "-c", f'[ "$(cat)" = quick ] || [ -e "$PIDS.resumed" ] && exit\n{UNRULY_CHILDREN}']
    )
    dataset = [se.Case("quick", "quick"), se.Case("slow", "slow")]
    env = {"PIDS": str(Path("pids").absolute())}
    config = se.Config(dataset=dataset, judges=lambda ctx: True, env=env, timeout=float(timeout))
    return se.Runner(config, backend=agent, concurrency=1)


def blocked_function():
    def agent(task):
        Path("pids.ready").touch()
        time.sleep(300)

    return se.Runner(se.Config(dataset=[se.Case("a", "a")], judges=lambda ctx: True), backend=agent)


def die_if_at(place):
    if os.environ.get("DIE_AT") == place:
        os.kill(os.getpid(), signal.SIGKILL)


def create_ticket(title: str) -> str:
    """Creates a ticket."""
    die_if_at("before the ticket")
    note("tickets", title)
    die_if_at("after the ticket")
    return f"T-{title}"


async def ticketing_agent(task):
    note("agent", f"{task.case_id}@{task.trial}")
    made = await task.call_tool("mcp__tools__create_ticket", {"title": f"{task.case_id}@{task.trial}"})
    (task.workspace / "ticket.txt").write_text(made.content)
    task.emit(events.Usage(cost_usd=1))
    return made.content


async def grader(request):
    die_if_at("judging")
    text = request.turns[0].text
    return models.Reply(json.dumps({"passed": "T-b" not in text, "reason": "Seen."}), usage=events.Usage(cost_usd=0.5))


def filed(ctx):
    return ctx.outputs.files["ticket.txt"].startswith("T-")


def announce(event):
    if isinstance(event, events.TrialFinished):
        note("reported", f"{event.trial.case_id}@{event.trial.index}")


def ticketing():
    dataset = [se.Case(each, "File it") for each in "abc"]
    config = se.Config(dataset=dataset, tools=[create_ticket], judges=[filed, judges.Rubric("Is it filed?")])
    return se.Runner(config, backend=ticketing_agent, judge_model=grader, concurrency=3, on_event=announce)


def die_at(count):
    """Kills this process at the count-th call that touches the disk, on whichever thread that is."""
    calls = iter(range(1, sys.maxsize))

    def watch(frame, event, function):
        is_disk = event == "c_call" and function.__name__ in ("fsync", "replace", "rename", "write", "mkdir", "unlink")
        if is_disk and next(calls) == count:
            os.kill(os.getpid(), signal.SIGKILL)

    threading.setprofile(watch)
    return calls


def kill_at_each(*points):
    """For each point a fork, which is quicker than a new Python, runs in its own folder and is killed there.

    A point is a number for `die_at`, or a place for `die_if_at`.
    """
    for point in points:
        if (child := os.fork()) == 0:
            Path(point).mkdir(exist_ok=True)
            os.chdir(point)
            os.environ["DIE_AT"] = point
            calls = die_at(int(point) if point.isdigit() else 0)
            ticketing().run_sync(trials=2, run_id="r")
            note("calls", next(calls))
            os._exit(0)
        os.waitpid(child, 0)


def flood(script):
    config = se.Config(dataset=[se.Case("a", "a")], judges=lambda ctx: True)
    se.Runner(config, backend=backends.Command(["bash", "-c", script])).run_sync(run_id="r")
    # The peak of this program alone: getrusage would count that of the process which started it.
    peak = next(line for line in noted("/proc/self/status") if line.startswith("VmHWM"))
    note("peak_mb", int(peak.split()[1]) // 1024)


def small_disk():
    import resource

    def agent(task):
        (task.workspace / "out.txt").write_bytes(b"x" * 200_000)
        if task.case_id == "b" and not Path("room").exists():
            resource.setrlimit(resource.RLIMIT_FSIZE, (100_000, 100_000))

    signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
    config = se.Config(dataset=[se.Case(each, "Write") for each in "abc"], judges=lambda ctx: True)
    return se.Runner(config, backend=agent, concurrency=1)


if __name__ == "__main__":
    signal.signal(signal.SIGINT, signal.default_int_handler)
    if runner := globals()[sys.argv[1]](*sys.argv[2:]):
        runner.run_sync(run_id="r")
