"""CPU seconds for the work that must grow linearly with a suite: python growth.py <cases>."""

import json
import sys
import tempfile
import time
from pathlib import Path

import skilleval as se


def timed(work):
    started = time.process_time()
    return work(), time.process_time() - started


async def agent(task):
    return "Done."


def measure(count, home):
    for number in range(count):
        (folder := home / f"cases/{number:05}").mkdir(parents=True)
        (folder / "input.yaml").write_text(f"prompt: Brew cup {number}\n")
    (home / "eval.yaml").write_text("execution: {prompt: '{prompt}'}\ndataset: {path: cases}\n")
    config, loading = timed(lambda: se.Config.load(home / "eval.yaml"))
    config = config.evolve(judges=se.judges.Contains("Done"))
    path = se.Runner(config, backend=agent, runs_dir=home / "runs", concurrency=8, progress=False).run_sync().path
    run, opening = timed(lambda: se.Run.load(path))
    _, reporting = timed(lambda: run.report(home / "report.html"))
    assert run.tally.passed == count
    return {"load case folders": loading, "open the run": opening, "write the report": reporting}


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        # Once small, so that imports are not timed.
        measure(5, Path(scratch, "warm"))
        print(json.dumps(measure(int(sys.argv[1]), Path(scratch, "real"))))
