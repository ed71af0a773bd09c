"""One workload on one contender, in a process of its own: python workloads.py <contender> <workload> [cases].

It prints the CPU time (user and system, children included) and the wall time of the work, without imports.
"""

import asyncio
import json
import os
import resource
import shutil
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

CASES = {"W1": 1000, "W2": 200, "W3": 2000}
AT_ONCE = {"W1": 8, "W2": 8, "W3": 256}
COPY = ["sh", "-c", "mkdir -p output && cp in.txt output/out.txt"]
TEXT = "tea " * 256


def copy_input(workspace):
    shutil.copyfile(f"{workspace}/in.txt", f"{workspace}/output/out.txt")


def floor(workload, count, home):
    """The least that a harness with a durable record can do."""
    # With os calls and plain strings: pathlib and mkdtemp would pad it by a fifth or more.
    threads, home = ThreadPoolExecutor(8), str(home)
    os.mkdir(f"{home}/run")

    def sync(path):
        descriptor = os.open(path, os.O_RDONLY)
        os.fsync(descriptor)
        os.close(descriptor)

    def record(number, workspace):
        folder = f"{home}/run/{number}"
        os.mkdir(folder)
        os.rename(f"{workspace}/output/out.txt", f"{folder}/out.txt")
        with open(f"{folder}/out.txt") as output:
            passed = output.read() == TEXT
        sync(f"{folder}/out.txt")
        for name in ("events", "usage", "attempt", "result"):
            descriptor = os.open(f"{folder}/partial", os.O_WRONLY | os.O_CREAT)
            os.write(descriptor, json.dumps({"case": number, "passed": passed}).encode())
            os.fsync(descriptor)
            os.close(descriptor)
            os.rename(f"{folder}/partial", f"{folder}/{name}.json")
        sync(folder), sync(f"{home}/run")
        shutil.rmtree(workspace)
        return passed

    async def trial(number):
        workspace = f"{home}/{number}"
        os.mkdir(workspace)
        shutil.copyfile(f"{home}/in.txt", f"{workspace}/in.txt")
        if workload == "W2":
            process = await asyncio.create_subprocess_exec(*COPY, cwd=workspace, stdout=-1, stderr=-1)
            await process.communicate()
        else:
            await asyncio.sleep(1 if workload == "W3" else 0)
            os.mkdir(f"{workspace}/output")
            copy_input(workspace)
        return await asyncio.get_running_loop().run_in_executor(threads, record, number, workspace)

    async def worker(numbers):
        return sum([await trial(number) for number in numbers])

    async def work():
        numbers = iter(range(count))
        return sum(await asyncio.gather(*(worker(numbers) for _ in range(AT_ONCE[workload]))))

    return work


def skilleval(workload, count, home):
    from skilleval import Case, Config, Runner, backends

    async def agent(task):
        await asyncio.sleep(1 if workload == "W3" else 0)
        copy_input(task.workspace)

    async def copied(ctx):
        return ctx.outputs.files["output/out.txt"] == TEXT

    async def work():
        cases = [Case(str(number), "Copy", files={"in.txt": home / "in.txt"}) for number in range(count)]
        runner = Runner(
            Config(dataset=cases, outputs=["output"], judges=[copied]),
            backend=backends.Command(COPY) if workload == "W2" else agent,
            runs_dir=home / "runs",
            concurrency=AT_ONCE[workload],
            progress=False,
        )
        return (await runner.run()).tally.passed

    return work


def inspect(workload, count, home):
    os.environ |= {"XDG_DATA_HOME": str(home), "XDG_CACHE_HOME": str(home)}
    from inspect_ai import Task, eval
    from inspect_ai.dataset import Sample
    from inspect_ai.scorer import Score, accuracy, scorer
    from inspect_ai.solver import solver
    from inspect_ai.util import sandbox

    @solver
    def agent():
        async def solve(state, generate):
            if workload == "W2":
                await sandbox().exec(COPY)
            else:
                await asyncio.sleep(1 if workload == "W3" else 0)
                await sandbox().write_file("output/out.txt", await sandbox().read_file("in.txt"))
            return state

        return solve

    @scorer(metrics=[accuracy()])
    def copied():
        async def score(state, target):
            return Score(value=int(await sandbox().read_file("output/out.txt") == TEXT))

        return score

    def work():
        samples = [Sample("Copy", id=number + 1, files={"in.txt": str(home / "in.txt")}) for number in range(count)]
        task = Task(dataset=samples, solver=agent(), scorer=copied(), sandbox="local")
        limits = dict.fromkeys(("max_samples", "max_sandboxes", "max_subprocesses"), AT_ONCE[workload])
        (log,) = eval(task, model="mockllm/model", display="none", log_dir=str(home / "logs"), **limits)
        return round(log.results.scores[0].metrics["accuracy"].value * log.results.completed_samples)

    return work


def cpu():
    usages = map(resource.getrusage, (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN))
    return sum(each.ru_utime + each.ru_stime for each in usages)


def timed(contender, workload, count):
    with tempfile.TemporaryDirectory() as home:
        Path(home, "in.txt").write_text(TEXT)
        work = globals()[contender](workload, count, Path(home))
        used, started = cpu(), time.perf_counter()
        passed = asyncio.run(work()) if asyncio.iscoroutinefunction(work) else work()
        return passed, cpu() - used, time.perf_counter() - started


def main(contender, workload, count=None):
    count = int(count or CASES[workload])
    # One case first, since much is imported only when it is needed.
    timed(contender, workload, 1)
    passed, used, wall = timed(contender, workload, count)
    assert passed == count, f"{passed} of {count} passed"
    peak = next(line for line in Path("/proc/self/status").read_text().splitlines() if line.startswith("VmHWM"))
    print(json.dumps({"cpu_ms": 1000 * used / count, "wall_s": wall, "peak_mb": int(peak.split()[1]) / 1024}))


if __name__ == "__main__":
    main(*sys.argv[1:])
