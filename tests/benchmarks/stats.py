"""The figures in docs/statistics.md.

Run: python tests/benchmarks/stats.py [speed] [errors] [planning] [stopping] [rates] [margins]
"""

import sys
import time
from random import Random
from statistics import fmean, median

from skilleval.stats import compare_rounds, compare_scores
from skilleval.stats._rates import rate_interval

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


def with_errors(random, arm, share):
    return {case: [None if random.random() < share else score for score in scores] for case, scores in arm.items()}


def stopping(runs=400, runs_with_no_lift=3000, most=10):
    """Both tests see the same trials. The fixed one uses them all."""
    row("Scores", "Cases", "True lift", "Better, fixed", "Better, early", "Trials used", "Lift seen", "Covered")
    for kind, cases, lost, lifts in [
        ("pass/fail", 20, 0, (0, 0.15, 0.3, 0.45)),
        ("pass/fail", 20, 0.1, (0, 0.15, 0.3, 0.45)),
        ("tenths", 20, 0, (0, 0.15, 0.3, 0.45)),
        ("tenths", 20, 0, (0.05,)),
        ("pass/fail", 6, 0, (0, 0.15, 0.3, 0.45)),
    ]:
        name, shares = kind + (f", {lost:.0%} unmeasured" if lost else ""), []
        for lift in lifts:
            random = Random(f"{name} {cases} {lift}")
            outcomes, fixed = [], []
            for _ in range(runs if lift else runs_with_no_lift):
                *arms, truth = suite(random, kind, draw_rates(random, cases), [most], lift)
                arms = [with_errors(random, arm, lost) for arm in arms]
                early = compare_rounds(*arms, max_rounds=most)
                is_covered = early.interval[0] <= truth <= early.interval[1]
                outcomes.append((early.verdict == "better", early.rounds / most, early.delta, is_covered))
                if len(fixed) < runs:  # It is the slow part.
                    fixed.append(compare_scores(*arms).verdict == "better")
            sequential, share, seen, covered = map(fmean, zip(*outcomes, strict=True))
            shares.append(share)
            figures = f"{fmean(fixed):.1%}", f"{sequential:.1%}", f"{share:.0%}", round(seen * 100), f"{covered:.0%}"
            row(name, cases, round(lift * 100), *figures)
        if len(shares) > 1:
            row(name, cases, "all four", "", "", f"**{fmean(shares):.0%}**", "", "")


def rates(runs=4000):
    """How often `Tally.interval` holds the mean rate of all cases, and how often it would if trials counted singly."""
    shapes = {"alike": (50, 50), "mixed": (2, 2), "all or nothing": (0.2, 0.2), "mostly passing": (0.9, 0.1)}
    row("Cases x trials", *shapes)
    for cases, trials in [(3, [3]), (6, [5]), (20, [1]), (20, [3]), (20, [10]), (10, [1, 2, 3, 4, 5]), (50, [5])]:
        cells = []
        for passing, failing in shapes.values():
            random, truth = Random(0), passing / (passing + failing)
            outcomes = []
            for _ in range(runs):
                drawn = [(random.betavariate(passing, failing), random.choice(trials)) for _ in range(cases)]
                counts = [(sum(random.random() < rate for _ in range(count)), count) for rate, count in drawn]
                singly = [(int(trial < passes), 1) for passes, count in counts for trial in range(count)]
                outcomes.append([low <= truth <= high for low, high in map(rate_interval, (counts, singly))])
            cells.append("{:.0%} ({:.0%})".format(*map(fmean, zip(*outcomes, strict=True))))
        row(label(cases, trials), *cells)


def margins(runs=1000):
    """How often the lower end of the interval clears a margin, as `no_worse_than` asks."""
    row("Cases x trials", "Margin", "Yes, when worse by the margin", "Yes, when unchanged")
    for cases, trials, margin in [(3, [3], 0.3), (6, [5], 0.2), (20, [3], 0.1), (20, [10], 0.1), (50, [10], 0.05)]:
        random = Random(0)
        outcomes = []
        for _ in range(runs):
            drawn = draw_rates(random, cases)
            worse, better, loss = suite(random, "pass/fail", drawn, trials, margin)
            same = compare_scores(*suite(random, "pass/fail", drawn, trials)[:2])
            outcomes.append((compare_scores(better, worse).interval[0] > -loss, same.interval[0] > -margin))
        row(
            label(cases, trials),
            round(margin * 100),
            *(f"{fmean(column):.1%}" for column in zip(*outcomes, strict=True)),
        )


if __name__ == "__main__":
    parts = {part.__name__: part for part in (speed, errors, planning, stopping, rates, margins)}
    for name in sys.argv[1:] or parts:
        parts[name]()
        print()
