"""Prints the table of docs/performance.md: python table.py [rounds]. Each figure is the median of the rounds."""

import json
import subprocess
import sys
from pathlib import Path
from statistics import median

HERE = Path(__file__).parent
ROUNDS = int(sys.argv[1]) if sys.argv[1:] else 3
IMPORT = "import time; t = time.perf_counter(); {}; print('{{\"wall_s\": %f}}' % (time.perf_counter() - t))"
OURS = "from skilleval import Collector, Config, Dataset, History, Judge, Runner"
THEIRS = "from pydantic_evals import Case, Dataset"


def side_by_side(*commands, rounds=ROUNDS):
    """The commands take turns, so that a slow minute hits them all."""
    taken = [
        [json.loads(subprocess.check_output([sys.executable, *each], cwd=HERE).splitlines()[-1]) for each in commands]
        for _ in range(rounds)
    ]
    return [{key: median(each[key] for each in own) for key in own[0]} for own in zip(*taken, strict=True)]


def row(*cells):
    print(f"| {' | '.join(cells)} |", flush=True)


row("", "skilleval", "Floor", "Inspect")
row(*["---"] * 4)
for workload, key, unit in (("W1", "cpu_ms", "ms"), ("W2", "cpu_ms", "ms"), ("W3", "wall_s", "s")):
    ours, floor, theirs = side_by_side(
        *(["workloads.py", each, workload] for each in ("skilleval", "floor", "inspect"))
    )
    shown = [
        f"{each[key]:.1f} {unit} ({each[key] / floor[key]:.2f}x), {each['peak_mb']:.0f} MB"
        for each in (ours, floor, theirs)
    ]
    row(workload, *shown)

small, large = side_by_side(*(["workloads.py", "skilleval", "W1", each] for each in ("1000", "10000")))
print(f"\nW1 at 10,000 cases: {large['cpu_ms'] / small['cpu_ms']:.2f}x the CPU per trial, {large['peak_mb']:.0f} MB")
(asked,) = side_by_side(["judgments.py"])
print(f"2,048 judgments: {asked['wall_s']:.2f} s, {asked['wall_s'] / asked['ideal_s']:.2f}x the ideal")
ours, theirs = side_by_side(*(["-c", IMPORT.format(each)] for each in (OURS, THEIRS)), rounds=5 * ROUNDS)
print(f"Import: {ours['wall_s']:.3f} s, {ours['wall_s'] / theirs['wall_s']:.2f} of pydantic-evals' time")
small, large = side_by_side(["growth.py", "1000"], ["growth.py", "10000"], rounds=1)
for name in small:
    print(f"To {name}: {small[name]:.2f} s at 1,000 and {large[name]:.2f} s at 10,000")
