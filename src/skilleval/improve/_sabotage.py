"""Mutation testing for skills."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from itertools import count
from math import comb
from pathlib import Path
from statistics import fmean
from typing import TYPE_CHECKING, Any

from attrs import field, frozen

from skilleval._compare.comparison import ALPHA
from skilleval._core.case import Case
from skilleval._core.data import Serializable, Shape
from skilleval._core.display import Reported
from skilleval._core.errors import ConfigError, require_int
from skilleval._core.events import known_sum
from skilleval._core.wording import format_list, pluralize
from skilleval._io.progress import announce
from skilleval._io.scratch import temporary_folder
from skilleval._io.sync import in_thread
from skilleval._parsing.reading import read_text
from skilleval._record.run import Run, has_cost_gaps
from skilleval._runner.comparing import run_matrix
from skilleval._runner.runner import Cases, Runner
from skilleval._runner.schedule.open_run import new_run_id
from skilleval.improve._inspecting import agent_files, with_answers_hidden
from skilleval.improve._mutants import Break, Kind, breaks_of
from skilleval.improve._outcomes import Outcomes, outcomes
from skilleval.improve._skill_text import SKILL_FILE, Section, write_copy
from skilleval.stats import compare_scores
from skilleval.stats._planning import holm

if TYPE_CHECKING:
    from skilleval._report import Summary

_ROUNDING = 1e-9


@frozen(kw_only=True, eq=False)
class Mutant(Serializable):
    """A copy of the skill with one thing broken, and whether the suite noticed.

    Attributes:
        name: "empty body", "unrelated description", "without the opening text", or a name such as "without ## Parking"
            or "without scripts/book.py". A section ends at the next heading of any level.
        kind: Which part of the skill was broken.
        is_noticed: Whether it did significantly worse than the intact skill.
        doubt: Why the suite may still cover an unnoticed break: trials were too few or not measured, or a case did
            worse in a way that could be chance. None if there is no such reason.
        cases: The ids of the cases that noticed it.
        delta: The mean change from the intact skill, from -1 to 1. It counts the trigger check too.
        p_value: The p-value of a loss, corrected for the number of mutants.
        run: The run of the suite on this copy.
    """

    name: str
    kind: Kind
    is_noticed: bool
    doubt: str | None
    cases: tuple[str, ...]
    delta: float | None
    p_value: float
    run: Run = field(repr=False)
    _section: Section | None = field(repr=False)


@frozen(kw_only=True, repr=False, eq=False)
class Sabotage(Reported):
    """The outcome of `sabotage`: which breaks of a skill its suite noticed.

    Attributes:
        mutants: Every broken copy. Each is in `noticed` or in `unnoticed`.
        intact: The runs of the unchanged skill. Their trials are pooled.
        notes: Anything else that a reader should know.
        run_id: The id of the job. Give it to `sabotage` again to resume.
    """

    mutants: tuple[Mutant, ...]
    intact: tuple[Run, ...]
    notes: tuple[str, ...]
    run_id: str
    _text: str

    _shape = Shape(omit=("noticed", "unnoticed"))

    @property
    def noticed(self) -> tuple[Mutant, ...]:
        """The mutants that did significantly worse than the intact skill."""
        return tuple(mutant for mutant in self.mutants if mutant.is_noticed)

    @property
    def unnoticed(self) -> tuple[Mutant, ...]:
        """The other mutants, including any that could not be measured. See the `doubt` of each."""
        return tuple(mutant for mutant in self.mutants if not mutant.is_noticed)

    @property
    def _runs(self) -> tuple[Run, ...]:
        return (*self.intact, *(mutant.run for mutant in self.mutants))

    @property
    def cost_is_partial(self) -> bool:
        """Whether `cost_usd` has a figure that leaves something out, such as a trial that was cut off."""
        return self.cost_usd is not None and any(map(has_cost_gaps, self._runs))

    @property
    def cost_is_estimate(self) -> bool:
        """Whether some of `cost_usd` was worked out from list prices."""
        return any(run.cost_is_estimate for run in self._runs)

    @property
    def cost_usd(self) -> float | None:
        """What all the runs are known to have cost."""
        return known_sum(run.cost_usd for run in self._runs)

    @property
    def verdict_line(self) -> str:
        """The outcome, in a sentence or two."""
        line = f"The suite noticed {len(self.noticed)} of {pluralize(len(self.mutants), 'break')}."
        if doubtful := sum(mutant.doubt is not None for mutant in self.mutants):
            line += f" For {doubtful} there were too few measured trials to tell."
        return line

    def to_records(self) -> list[dict[str, Any]]:
        """One row for each mutant."""
        return [
            {"name": mutant.name, "kind": mutant.kind, "noticed": mutant.is_noticed, "doubt": mutant.doubt}
            | {"cases": list(mutant.cases), "delta": mutant.delta, "p_value": mutant.p_value, "run_id": mutant.run.id}
            for mutant in self.mutants
        ]

    def _summary(self) -> Summary:
        from skilleval.improve._views import sabotage_summary

        return sabotage_summary(self)

    def __repr__(self) -> str:
        return f"<Sabotage: {len(self.noticed)} of {len(self.mutants)} noticed>"


async def sabotage(
    runner: Runner, *, trials: int = 3, cases: Cases | None = None, run_id: str | None = None
) -> Sabotage:
    """Runs the suite on broken copies of the skill, and reports which breaks it noticed.

    It needs no model of its own. Before it starts, it says how many trials it will take.

    Args:
        runner: The runner of the suite. Its `max_cost_usd` covers the whole job.
        trials: The number of trials of each case, on each copy.
        cases: The cases to run, as for `Runner.run`. The default is all of them.
        run_id: The id of the job. Give that of an unfinished job to resume it.

    Returns:
        The broken copies, each with its result.

    Raises:
        ConfigError: An argument is not valid, or the config has no skill or no cases.
        UnavailableError: The agent or the judge model cannot be used.
    """
    if not isinstance(runner, Runner):
        raise ConfigError(f"runner: {runner!r:.60} is not a Runner. Give Runner(config, backend=...).")
    require_int("trials", trials)
    if (skill := await in_thread(runner.config.load_skill)) is None:
        raise ConfigError("There is no skill to sabotage. Give the config one.")
    if not (chosen := _chosen(runner, cases)):
        raise ConfigError("There are no cases to notice anything. Add some, or pin the drafts.")
    config, name = await in_thread(with_answers_hidden, runner.config), run_id or new_run_id(runner.config.name)
    files = await in_thread(agent_files, config)
    text = await in_thread(read_text, files[SKILL_FILE])
    breaks = await in_thread(lambda: list(breaks_of(text, files)))
    repeats = _intact_runs(trials, len(breaks))
    announce(
        f"sabotage takes {pluralize((len(breaks) + repeats) * len(chosen) * trials, 'trial')}: "
        f"{pluralize(len(breaks), 'mutant')} and {pluralize(repeats, 'run')} of the intact skill, "
        f"each on {pluralize(len(chosen), 'case')} with trials={trials}. Its run_id is {name}."
    )
    async with temporary_folder() as scratch:

        def copies() -> list[Path]:
            changes = enumerate([{}, *(damage.changes for damage in breaks)])
            return [write_copy(scratch / str(n) / skill.path.name, files, change) for n, change in changes]

        intact, *broken = await in_thread(copies)
        # The repeats go last, so that each mutant keeps its run's id when a job is resumed with more trials.
        versions = [intact, *broken, *[intact] * (repeats - 1)]
        # Runs that were broken on purpose must not join the skill's tracked results.
        untracked = runner.evolve(config.evolve(mlflow=None))
        matrix = await run_matrix(untracked, {"version": versions}, trials, chosen, name, gives_verdicts=False)
    first, *runs = (cell.run for cell in matrix.cells)
    controls = (first, *runs[len(breaks) :])
    mutants = await in_thread(_judged, breaks, runs[: len(breaks)], outcomes(*controls), chosen)
    notes = tuple(_notes(runner, controls, runs, name))
    return Sabotage(mutants=mutants, intact=controls, notes=notes, run_id=name, text=text)


def _chosen(runner: Runner, cases: Cases | None) -> list[Case]:
    dataset = runner.config.dataset
    wanted = dataset if cases is None else [cases] if isinstance(cases, str) else cases
    return [case if isinstance(case, Case) else dataset[str(case)] for case in wanted]


def _can_show(intact_trials: int, trials: int, mutants: int) -> bool:
    """Whether one case that goes from always passing to always failing is evidence enough."""
    return bool(trials) and mutants / comb(intact_trials + trials, trials) <= ALPHA + _ROUNDING


def _intact_runs(trials: int, mutants: int) -> int:
    """Every mutant is held against the intact skill, so that is where more trials buy the most."""
    return next((n for n in range(1, mutants + 1) if _can_show(n * trials, trials, mutants)), 1)


def _judged(
    breaks: Sequence[Break], runs: Sequence[Run], intact: Outcomes, cases: Sequence[Case]
) -> tuple[Mutant, ...]:
    # An unrelated description cures false alarms, and that gain must not cancel out the misses.
    positive = [case.id for case in cases if case.should_trigger is not False]
    tested = [positive if damage.kind == "description" else [case.id for case in cases] for damage in breaks]
    arms = [
        {key: scores for key, scores in outcomes(run).items() if key in ids}
        for run, ids in zip(runs, tested, strict=True)
    ]
    differences = [compare_scores(intact, arm) for arm in arms]
    plain = [difference.p_value if (difference.delta or 0) < 0 else 1.0 for difference in differences]
    mutants = []
    for n, (damage, p_value) in enumerate(zip(breaks, holm(plain), strict=True)):
        losses = {key: fmean(intact[key]) - fmean(arms[n][key]) for key in arms[n] if key in intact}
        is_noticed = p_value <= ALPHA + _ROUNDING
        mutants.append(
            Mutant(
                name=damage.name,
                kind=damage.kind,
                is_noticed=is_noticed,
                doubt=None if is_noticed else _doubt(intact, arms[n], tested[n], plain[n], len(breaks)),
                cases=tuple(key for key, loss in losses.items() if is_noticed and loss >= max(losses.values()) / 2),
                delta=differences[n].delta,
                p_value=p_value,
                run=runs[n],
                section=damage.section,
            )
        )
    return tuple(mutants)


def _doubt(intact: Outcomes, broken: Outcomes, cases: Sequence[str], p_value: float, mutants: int) -> str | None:
    if missing := [case_id for case_id in cases if case_id not in intact or case_id not in broken]:
        return f"Not measured on {format_list(missing)}."
    if not all(_can_show(len(intact[case_id]), len(broken[case_id]), mutants) for case_id in cases):
        enough = next(n for n in count(1) if _can_show(n * _intact_runs(n, mutants), n, mutants))
        return f"Too few trials to tell: for one case to notice, it takes trials={enough} or more, with no errors."
    fell = [case_id for case_id in cases if max(broken[case_id]) < min(intact[case_id])]
    if fell or p_value <= ALPHA:
        return f"Too few trials to tell: {format_list(fell) or 'the suite'} did worse, but that could be chance."
    return None


def _notes(runner: Runner, intact: Sequence[Run], others: Sequence[Run], run_id: str) -> Iterator[str]:
    runs = {run.id: run for run in (*intact, *others)}.values()
    for reason in dict.fromkeys(run.info.stop_reason for run in runs if run.state != "finished"):
        yield f'It stopped early. {reason} To go on, pass run_id="{run_id}".'
    if errors := [trial for run in runs for trial in run.trials if trial.status == "error"]:
        yield f"{pluralize(len(errors), 'trial')} could not be measured and do not count. The first: {errors[0].error}"
    if hopeless := [case_id for case_id, values in outcomes(*intact).items() if not any(values)]:
        yield f"These score nothing even with the intact skill, so they can notice nothing: {format_list(hopeless)}."
    if runner.config.arguments is not None:
        yield "The suite invokes the skill by name, so the description plays no part in choosing it."
