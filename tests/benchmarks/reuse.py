"""The agent runs of an edit loop, and the time to find its attempts among many stored runs: python reuse.py [runs]."""

import shutil
import sys
import tempfile
import time
from pathlib import Path

import skilleval as se

STEPS = ("first comparison", "after an edit", "against the old version", "with one more case")
CALLS = []


async def agent(task):
    CALLS.append(task.case_id)
    task.emit(se.events.Usage(cost_usd=0.1))
    return task.skill.body if task.skill else "No idea."


def write_skill(folder, body):
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "SKILL.md").write_text(f"---\nname: tea\ndescription: Brews tea.\n---\n\n{body}\n")
    return folder


def runner_in(home, cases, reuse):
    dataset = [se.Case(f"cup-{number}", f"Brew cup {number}") for number in range(cases)]
    config = se.Config(skill=home / "tea", dataset=dataset, judges=se.judges.Contains("3 min"), root=home)
    return se.Runner(config, backend=agent, runs_dir=home / "runs", reuse=reuse, progress=False)


def edit_loop(home, reuse):
    """The agent runs of each step, with 6 cases and 3 trials."""
    old = write_skill(home / "old/tea", "Steep.")
    edited = "Steep for 3 min."
    for body, cases, baseline in (("Steep.", 6, None), (edited, 6, None), (edited, 6, old), (edited, 7, old)):
        write_skill(home / "tea", body)
        CALLS.clear()
        runner_in(home, cases, reuse).compare_sync(baseline, trials=3)
        yield len(CALLS)


def search(home, count):
    """The worst case: every stored run is of this suite, and the case that is new is looked for in all of them."""
    made = sorted(path.parent for path in (home / "runs").glob("*/run.json"))
    for number in range(count - len(made)):
        shutil.copytree(made[number % len(made)], home / f"runs/copy-{number}")
    runner = runner_in(home, 8, reuse=True)
    for label, call in (("find and check them", runner.estimate_sync), ("the whole comparison", runner.compare_sync)):
        CALLS.clear()
        started, cpu = time.perf_counter(), time.process_time()
        call(home / "old/tea", trials=3)
        print(f"{label}: {time.perf_counter() - started:.2f} s ({time.process_time() - cpu:.2f} s of CPU)")
    assert len(CALLS) == 6


if __name__ == "__main__":
    stored = int(sys.argv[1]) if len(sys.argv) > 1 else 1000
    with tempfile.TemporaryDirectory() as scratch:
        without, reusing = (list(edit_loop(Path(scratch, str(reuse)), reuse)) for reuse in (False, True))
        print(f"{'agent runs':<26}{'reuse=False':>12}{'reuse=True':>12}")
        for row in (*zip(STEPS, without, reusing, strict=True), ("in all", sum(without), sum(reusing))):
            print("{:<26}{:>12}{:>12}".format(*row))
        print(f"\n42 attempts among {stored:,} stored runs")
        search(Path(scratch, "True"), stored)
