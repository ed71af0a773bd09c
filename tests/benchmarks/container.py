"""What a container adds to a trial. Needs root and Podman; from the checkout, in a namespace with only loopback:

    unshare --net sh -c 'ip link set lo up && python -m tests.benchmarks.container [trials]'

Each figure is the median time of a trial, from its start to its result, with one trial at a time.
"""

import sys
import tempfile
import time
from statistics import median

import skilleval as se
from tests.containers.engine import BUSYBOX, private_podman


def measure(sandbox, trials, judge):
    """The seconds before the first trial, and those of a trial."""
    started, finished = [], []

    def on_event(event):
        if isinstance(event, se.events.TrialStarted):
            started.append(time.perf_counter())
        elif isinstance(event, se.events.TrialFinished):
            finished.append(time.perf_counter())

    config = se.Config(dataset=[se.Case("a", "echo tea | tee cup.txt")], judges=[judge])
    with tempfile.TemporaryDirectory() as runs_dir:
        options = {"sandbox": sandbox, "runs_dir": runs_dir, "concurrency": 1, "on_event": on_event, "progress": False}
        called = time.perf_counter()
        run = se.Runner(config, backend=se.backends.Command(["sh"]), **options).run_sync(trials=trials)
        assert run.tally.passed == trials
    return started[0] - called, median(end - start for start, end in zip(started, finished, strict=True))


def main(trials):
    reply, command = se.judges.Contains("tea"), se.judges.Command(["grep", "tea", "cup.txt"])
    with private_podman() as podman:
        files = {f"/app/{number}.txt": "tea" * 1000 for number in range(100)}
        with_files = podman.add_image("localhost/with-files", files, ["WORKDIR /app"])
        for title, image, judge in [
            ("A container", BUSYBOX, reply),
            ("With 100 files in its WORKDIR", with_files, reply),
            ("With judges.Command in a second container", BUSYBOX, command),
        ]:
            _, without = measure(False, trials, judge)
            before, trial = measure(se.Container(image, network=False), trials, judge)
            print(f"{title}: adds {trial - without:.2f} s to a trial. The first trial starts after {before:.2f} s.")


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 10)
