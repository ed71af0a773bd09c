"""How often `optimize` claims an improvement, over whole jobs: python -m tests.improve.simulate [JOBS]"""

import contextlib
import io
import sys
import tempfile
from pathlib import Path

import skilleval as se
from skilleval import improve
from tests.improve import scripted
from tests.support import make_skill


def job(seed, *, has_fix):
    edits = [scripted.edit(f"Remark {n}.") for n in range(5)]
    if has_fix:
        edits[seed % 5] = scripted.edit(scripted.FIX)
    with tempfile.TemporaryDirectory() as folder, contextlib.redirect_stderr(io.StringIO()):
        config = se.Config(skill=make_skill(Path(folder, "tea")), dataset=scripted.cases(10), judges=[scripted.is_hot])
        runner = se.Runner(config, backend=scripted.noisy(seed, 0.4, 0.9), runs_dir=Path(folder, "runs"))
        return improve.optimize_sync(runner, model=scripted.model(*edits))


if __name__ == "__main__":
    jobs = int(sys.argv[1]) if sys.argv[1:] else 200
    for label, has_fix, count in (("five no-op edits", False, jobs), ("one real fix among five", True, jobs // 5)):
        results = [job(seed, has_fix=has_fix) for seed in range(count)]
        tested, claimed = sum(each.difference is not None for each in results), sum(each.improved for each in results)
        print(
            f"{label}: {count} jobs, {tested} reached the held-out test, {claimed} claimed an improvement", flush=True
        )
