"""What a run costs its host: python live.py [rounds]. Each figure is the median of the rounds."""

import asyncio
import json
import subprocess
import sys
import tempfile
import time
from statistics import median

import skilleval as se

TRIALS, EVENTS = 200, 50


async def run(cases, events=0, **options):
    async def agent(task):
        for _ in range(events):
            task.emit(se.events.Message("Boiling the water."))
        return "tea"

    dataset = [se.Case(str(number), "Brew") for number in range(cases)]
    config = se.Config(dataset=dataset, judges=[se.judges.Contains("tea")])
    with tempfile.TemporaryDirectory() as runs_dir:
        done = await se.Runner(config, backend=agent, runs_dir=runs_dir, progress=False, **options).run()
        assert done.tally.passed == cases and not getattr(done, "notes", ()), "events were dropped"


async def longest_stall(clock=time.perf_counter):
    """Of the loop, during the first run of a process."""
    task, longest = asyncio.create_task(run(1)), 0
    while not task.done():
        before = clock()
        await asyncio.sleep(0.001)
        longest = max(longest, clock() - before)
    await task
    return longest


async def cpu_per_trial(**options):
    await run(1)
    before = time.process_time()
    await run(TRIALS, EVENTS, **options)
    return (time.process_time() - before) / TRIALS


async def ignore(told):
    pass


FIGURES = {
    "Longest stall in the first run": longest_stall,
    "The same, in CPU time of the loop's thread": lambda: longest_stall(time.thread_time),
    f"CPU for a trial of {EVENTS} events, with no listener": cpu_per_trial,
    "With an async listener": lambda: cpu_per_trial(on_agent_event=ignore),
    "With a sync listener": lambda: cpu_per_trial(on_agent_event=id),
}

if sys.argv[1:] and sys.argv[1] in FIGURES:
    print(asyncio.run(FIGURES[sys.argv[1]]()))
else:
    rounds = range(int(sys.argv[1]) if sys.argv[1:] else 5)
    for name in FIGURES:
        seconds = median(json.loads(subprocess.check_output([sys.executable, __file__, name])) for _ in rounds)
        print(f"{name}: {1000 * seconds:.1f} ms", flush=True)
