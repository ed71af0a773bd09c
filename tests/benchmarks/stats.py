"""The figures in docs/statistics.md. Run: python tests/benchmarks/stats.py [speed] [errors] [planning]"""

import sys
import time
from random import Random
from statistics import fmean, median

from skilleval.stats import compare_scores

SCORES = {
    "pass/fail": lambda random, rate: random.random() < rate,
    "tenths": lambda random, rate: fmean(random.random() < rate for _ in range(10)),
    "any fraction": lambda random, rate: random.betavariate(0.01 + 2 * rate, 2.01 - 2 * rate),
}


def suite(random, kind, rates, trials, lift=0.0):
    """Two arms and their true difference. The candidate closes `2 * lift` of each case's gap to 1."""
    lifted = [rate + 2 * lift * (1 - rate) for rate in rates]
    arms = [
        {str(case): [SCORES[kind](random, rate) for _ in range(random.choice(trials))] for case, rate in enumerate(arm)}
        for arm in (rates, lifted)
    ]
    return *arms, fmean(lifted) - fmean(rates)


def draw_rates(random, cases):
    return [random.betavariate(2, 2) for _ in range(cases)]


def row(*cells):
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)


def label(cases, trials):
    return f"{cases} x {trials[0]}" + (f"-{trials[-1]}" if len(trials) > 1 else "")


def speed():
    row("Cases x trials", *SCORES)
    sizes = [(4, [5]), (8, [3]), (50, [3]), (50, [3, 4, 5]), (1000, [5]), (1000, [3, 4, 5]), (1000, [10])]
    for cases, trials in [*sizes, (3, [200])]:
        cells = []
        for kind in SCORES:
            random = Random(0)
            baseline, candidate, _ = suite(random, kind, draw_rates(random, cases), trials, 0.01)
            seconds = []
            for _ in range(3):
                start = time.process_time()
                result = compare_scores(baseline, candidate)
                seconds.append(time.process_time() - start)
            cells.append(f"{median(seconds) * 1000:.0f} ms, {'exact' if result.exact else 'sampled'}")
        row(label(cases, trials), *cells)


def errors(runs=1000):
    row("Scores", "Cases x trials", "Sampled", "False better", "Power", "Covered", "Covered, general")
    for kind, cases, trials in [
        ("pass/fail", 3, [3]),
        ("pass/fail", 6, [5]),
        ("pass/fail", 20, [1]),
        ("pass/fail", 20, [3]),
        ("pass/fail", 10, [1, 2, 3, 4, 5]),
        ("tenths", 6, [3]),
        ("any fraction", 12, [5]),
    ]:
        random = Random(0)
        outcomes = []
        for _ in range(runs):
            same = compare_scores(*suite(random, kind, draw_rates(random, cases), trials)[:2])
            baseline, candidate, truth = suite(random, kind, draw_rates(random, cases), trials, 0.15)
            lifted = compare_scores(baseline, candidate)
            outcomes.append(
                (
                    not same.exact,
                    same.verdict == "better",
                    lifted.verdict == "better",
                    lifted.interval[0] <= truth <= lifted.interval[1],
                    lifted.general_interval[0] <= 0.15 <= lifted.general_interval[1],
                )
            )
        row(kind, label(cases, trials), *(f"{fmean(column):.1%}" for column in zip(*outcomes, strict=True)))


def planning(runs=300):
    """After an inconclusive result, rerun at `trials_needed` with the observed difference as the truth."""
    row("Cases x trials", "Median trials needed", "Settled")
    for cases, trials in [(3, [3]), (6, [3]), (20, [1]), (20, [3])]:
        random = Random(0)
        needed, settled = [], []
        while len(needed) < runs:
            rates = draw_rates(random, cases)
            first = compare_scores(*suite(random, "pass/fail", rates, trials, 0.15)[:2])
            if first.trials_needed and 0.05 <= first.delta <= 1 - fmean(rates):
                lift = first.delta / (1 - fmean(rates)) / 2
                again = compare_scores(*suite(random, "pass/fail", rates, [first.trials_needed], lift)[:2])
                needed.append(first.trials_needed)
                settled.append(again.verdict == "better")
        row(label(cases, trials), f"{median(needed):.0f}", f"{fmean(settled):.0%}")


if __name__ == "__main__":
    parts = {"speed": speed, "errors": errors, "planning": planning}
    for name in sys.argv[1:] or parts:
        parts[name]()
        print()
