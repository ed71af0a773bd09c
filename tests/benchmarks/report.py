"""Prints the table of sizes and times in docs/report.md. Needs Playwright, and Chromium on PATH.

Run it from the repository's root: python -m tests.benchmarks.report
"""

import contextlib
import shutil
import tempfile
import time
from itertools import pairwise

from playwright.sync_api import sync_playwright

import skilleval as se
from tests.report import samples

TRIALS_PER_CASE = 5

# Until the browser has drawn the result of a click.
CLICK = """async selector => {
    document.querySelector(selector).click();
    await new Promise(done => requestAnimationFrame(() => setTimeout(done)));
}"""


def run_of(trials):
    def cases(checks):
        count = trials // TRIALS_PER_CASE
        return [se.Case(f"claim-{n}", f"Make the expense report for claim {n}.", judges=checks) for n in range(count)]

    return samples.runner(2, cases).run_sync(trials=TRIALS_PER_CASE)


def in_browser(path):
    """The page's processor time to open, to filter and to show a trial. Unlike elapsed time, load does not sway it."""
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page()
        session = page.context.new_cdp_session(page)
        session.send("Performance.enable", {"timeDomain": "threadTicks"})
        page.goto(path.as_uri(), timeout=0)
        spent = [0]
        for selector in ("h1", '[data-filter="failed"]', ".grid button.failed"):
            page.evaluate(CLICK, selector)
            metrics = {each["name"]: each["value"] for each in session.send("Performance.getMetrics")["metrics"]}
            spent.append(metrics["TaskDuration"])
    return [after - before for before, after in pairwise(spent)]


def main():
    print("| Trials | Size | Write | Open | Filter | Open a trial |\n|---|---|---|---|---|---|")
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        run_of(TRIALS_PER_CASE).report("warm-up.html")
        for trials in (50, 500, 5000):
            run = se.Run.load(run_of(trials).path)
            start = time.process_time()
            path = run.report("report.html")
            writing = time.process_time() - start
            opening, *clicks = in_browser(path)
            times = f"{writing:.1f} s | {opening:.1f} s | {clicks[0] * 1000:.0f} ms | {clicks[1] * 1000:.0f} ms"
            print(f"| {trials:,} | {path.stat().st_size / 1e6:.1f} MB | {times} |", flush=True)


if __name__ == "__main__":
    main()
