"""Programs that drive a cluster, and stand for a notebook: python drivers.py <name> <address>."""

import json
import os
import signal
import subprocess
import sys
import time
import zipfile
from pathlib import Path

import skilleval as se
from skilleval import backends, events

LARGE = 9_000_000
# One child leaves the session, and one drops the environment as well.
SLEEPER = """
[ "$(cat)" = quick ] && echo ran >> "$PIDS.quick" || [ -e "$PIDS.resumed" ] && exit
setsid sleep 300 & echo $! >> "$PIDS"
env -i sleep 300 & echo $! >> "$PIDS"
echo $$ >> "$PIDS"; pwd > "$PIDS.workspace"; touch "$PIDS.ready"; wait
"""
SEEDS = []


def note(file, line):
    with Path(file).open("a", encoding="utf-8") as log:
        log.write(f"{line}\n")


def noted(file):
    return Path(file).read_text(encoding="utf-8").splitlines() if Path(file).exists() else []


def wait_for(condition, seconds=90):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "It did not happen in time."
        time.sleep(0.02)


def die_once(mark):
    """Kills this worker, the first time."""
    if not mark.exists():
        mark.touch()
        os.kill(os.getpid(), signal.SIGKILL)


def record_of(run):
    """All of a run that does not depend on when or where it ran."""

    def steady(data):
        if isinstance(data, dict):
            clocks = ("id", "at", "started_at", "duration", "times")
            return {key: steady(each) for key, each in data.items() if key not in clocks}
        return list(map(steady, data)) if isinstance(data, list) else data

    def content(path):
        if path.suffix == ".zip":
            with zipfile.ZipFile(path) as archive:
                return {name: archive.read(name).hex() for name in archive.namelist()}
        text = path.read_bytes().decode("utf-8", "backslashreplace")
        if path.suffix in (".json", ".jsonl") and not path.is_relative_to(run.path / "cases"):
            return [steady(json.loads(line)) for line in text.splitlines()]
        return text

    files = (each for each in run.path.glob("*/**/*") if each.is_file())
    return {each.relative_to(run.path).as_posix(): content(each) for each in files}


def sleeper(executor, **config):
    """The first case passes at once, and the second starts children and waits."""
    dataset = [se.Case("quick", "quick"), se.Case("slow", "slow")]
    config = se.Config(dataset=dataset, judges=lambda ctx: True, env={"PIDS": str(Path("pids").absolute())}, **config)
    return se.Runner(config, backend=backends.Command(["bash", "-c", SLEEPER]), concurrency=1, executor=executor)


def sleep_until_killed(address):
    sleeper(se.RayExecutor(address=address)).run_sync(run_id="r")


def make(name, content, mode=0o644):
    path = Path(name)
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    path.chmod(mode)
    return path.absolute()


def seed(context):
    SEEDS.append(f"{context.case_id}@{context.trial}")
    return {"data": {"seeded": SEEDS[-1]}}


def last_seed() -> str:
    """Shows that the hook and the tool have the same globals."""
    return SEEDS[-1]


class Inspector(backends.Backend):
    """Writes down every file that it was given."""

    supports = frozenset({"tools", "plugins"})

    def __init__(self, private_file):
        self.private_file = private_file

    async def __call__(self, task):
        import hashlib

        for name in ("chart", "last_seed"):
            await task.call_tool(f"mcp__tools__{name}", {})
        top = task.workspace.parent
        files = {
            each.relative_to(top).as_posix(): [hashlib.sha256(each.read_bytes()).hexdigest(), os.access(each, os.X_OK)]
            for each in sorted(top.rglob("*"))
            if each.is_file()
        }
        (task.workspace / "files.json").write_text(json.dumps(files))
        (task.workspace / "large.bin").write_bytes((task.workspace / "data/large.bin").read_bytes())
        if task.skill is None:
            return f"Sees the driver: {self.private_file.exists()}"
        task.emit(events.SkillLoaded(task.skill.name))
        said = subprocess.check_output([task.skill.path / "scripts/brew.sh"], text=True)
        return f"{said.strip()}. Sees the driver: {self.private_file.exists()}"


def brewed(ctx):
    return ctx.outputs.reply.startswith("Brewed")


def from_a_private_folder(address):
    """Runs a comparison here and on the cluster, and prints both records."""
    for name in ("tea", "milk"):
        make(f"skills/{name}/SKILL.md", f"---\nname: {name}\ndescription: Makes {name}.\n---\nMake it.\n")
    make("skills/tea/scripts/brew.sh", "#!/bin/sh\necho Brewed\n", 0o755)
    make("plugins/kettle/commands/boil.md", "Boil it.")
    make("notes/empty.md", "")
    data = make("data/large.bin", b"0123456789" * (LARGE // 10)).parent
    dataset = [
        se.Case(
            name,
            "Brew",
            files={"data": data, "run.sh": make(f"{name}.sh", name, 0o755), "inline.txt": name.encode()},
            folder=make(f"cases/{name}/seed.txt", f"seed of {name}").parent,
        )
        for name in "ab"
    ]
    chart = se.Tool("chart", result=se.Tool.Result("Drawn", files={"chart.png": make("chart.png", b"\x89PNG")}))
    config = se.Config(
        skill="skills/tea",
        other_skills=["skills/milk"],
        plugins=["plugins/kettle"],
        resources=["notes"],
        dataset=dataset,
        tools=[chart, last_seed],
        hooks={"before_each": [seed, 'cp "$CASE_SOURCE_DIR/seed.txt" .']},
        judges=[brewed],
    )
    agent, found = Inspector(make("private.txt", "")), []
    for executor in ("local", se.RayExecutor(address=address, cpus=1)):
        runner = se.Runner(config, backend=agent, executor=executor, concurrency=1)
        comparison = runner.compare_sync(trials=1)
        runs = (comparison.baseline, comparison.candidate)
        assert not any(each.verify() for each in runs)
        found.append([record_of(each) for each in runs])
    json.dump(found, sys.stdout)


def with_no_skilleval_on_workers(address):
    import ray

    hiding = make("hiding/skilleval.py", "raise ModuleNotFoundError(\"No module named 'skilleval'\")").parent
    ray.init(address, runtime_env={"env_vars": {"PYTHONPATH": str(hiding)}})
    print(*sleeper("ray").check_sync().reasons)


if __name__ == "__main__":
    globals()[sys.argv[1]](*sys.argv[2:])
