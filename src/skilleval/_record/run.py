"""Run: all the trials of one version of a suite, read from its record."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from functools import cached_property
from pathlib import Path
from typing import Any, Literal

from skilleval._core.data import Shape
from skilleval._core.display import Reported
from skilleval._core.errors import ConfigError, SkillEvalError
from skilleval._core.events import Usage, known_sum, total_usage
from skilleval._core.paths import absolute
from skilleval._core.score import Score, value_or_label
from skilleval._core.wording import format_list, pluralize
from skilleval._io.files import StrPath
from skilleval._io.remote import RemoteFolder, is_url, without_credentials
from skilleval._record import manifest, wire
from skilleval._record.costs import (
    ESTIMATED,
    ESTIMATED_RETRY,
    cost_gaps,
    is_agent_cost_estimate,
    lacks_agent_cost,
    newly_run,
)
from skilleval._record.gate import Gate, decide
from skilleval._record.identity import JudgeIdentities
from skilleval._record.info import RunInfo, SuiteInfo
from skilleval._record.review import Review, read_review
from skilleval._record.routing import Routing, routing_of
from skilleval._record.run_record import RunRecord
from skilleval._record.shared.download import downloaded
from skilleval._record.shared.notes import upload_notes
from skilleval._record.tally import Tally, tally_judges, tally_trials
from skilleval._record.trial import Location, Trial, judge_usage_of, with_location
from skilleval._record.uncertain import UncertainCall, uncertain_calls


class Run(Reported):
    """A stored run: every trial of one version. Outputs and transcripts stay on disk until you ask for them.

    You get one from a Runner or from `Run.load`, and do not call the constructor.

    Attributes:
        path: The run's folder.
        info: The content of run.json: what started the run, its revision, the agent and the models.
        trials: The trials that have a result, in the order of the cases.
    """

    path: Path
    info: RunInfo
    trials: tuple[Trial, ...]

    _shape = Shape(omit=("path", "routing", "uncertain", "failures"))

    def __init__(self, path: Path, info: RunInfo, suite: SuiteInfo, trials: Iterable[Trial]) -> None:
        self.path = path
        self.info = info
        order = {case.id: position for position, case in enumerate(suite.cases)}
        self.trials = tuple(sorted(trials, key=lambda trial: (order[trial.case_id], trial.index)))
        planned = len(suite.cases) * info.trials_per_case
        self._record = RunRecord(suite, self.trials, planned, JudgeIdentities(suite, info.changing_data))

    @classmethod
    def load(cls, path: StrPath) -> Run:
        """Opens a run, finished or not. It blocks.

        Args:
            path: The run's folder, or its URL in a store. From a URL, the run is copied to a temporary folder that
                lasts until the process ends, and every file is checked.

        Returns:
            The run.

        Raises:
            ConfigError: There is no run there.
            UnavailableError: The store cannot be reached.
            SkillEvalError: The run is damaged, or its upload has not finished.
        """
        folder = downloaded(str(path)) if is_url(path) else absolute(path)
        folder = folder.parent if folder.name == "run.json" else folder
        if not (folder / "run.json").is_file():
            inside = sorted(run_file.parent.name for run_file in folder.glob("*/run.json"))
            fix = f"Choose one of the runs in it, such as {inside[-1]}." if inside else "Give <runs_dir>/<run-id>."
            raise ConfigError(f"{folder} is not a run: it has no run.json. {fix}")
        info = wire.read(folder / "run.json", RunInfo)
        suite = wire.read(folder / "suite.json", SuiteInfo)
        trials = []
        for case in suite.cases:
            location = Location(folder, case, info.outputs)
            for index in range(1, info.trials_per_case + 1):
                if (result := folder / result_name(case.trial_key(index))).is_file():
                    trial = wire.read(result, Trial)
                    if (trial.case_id, trial.index) != (case.id, index):
                        raise SkillEvalError(f"{result} is damaged: it holds another trial. Restore it from a copy.")
                    trials.append(with_location(trial, location))
        manifest.check(folder, info, lambda name: name.startswith("results/"), may_lack=True)
        return cls(folder, info, suite, trials)

    @property
    def id(self) -> str:
        """The run's id. Pass it as `run_id` to resume the run."""
        return self.info.id

    @property
    def state(self) -> Literal["finished", "unfinished"]:
        """Whether the run is "finished", with a result for every trial, or "unfinished"."""
        is_whole = self.info.state == "finished" and len(self.trials) == self._record.planned
        return "finished" if is_whole else "unfinished"

    @property
    def notes(self) -> tuple[str, ...]:
        """What a reader should know about the run as a whole, such as what was left out of it."""
        notes = (*self.info.notes, ESTIMATED) if self.cost_is_estimate else self.info.notes
        if (most := self.info.max_rounds) and self.info.trials_per_case < most:
            notes += (f"Its comparison stopped after {self.info.trials_per_case} of at most {most} rounds.",)
        if reused := describe_reuse(self):
            notes += (f"{reused}. The run's cost is only what was newly paid.",)
        notes += tuple(upload_notes(self.path).values())
        if not self.cost_is_partial:
            return notes
        gaps = format_list(cost_gaps(self.trials, self.info.notes))
        note = f"The cost is at least ${self.cost_usd:.4g}. It leaves out what was not reported for {gaps}."
        return (*notes, note)

    @cached_property
    def tally(self) -> Tally:
        """How many trials passed, were measured and errored, and their mean score."""
        return tally_trials(self.trials)

    @property
    def failures(self) -> tuple[Trial, ...]:
        """The trials that did not pass: those that failed and those with an error. `Trial.reasons` says why."""
        return tuple(trial for trial in self.trials if trial.status != "passed")

    @cached_property
    def judges(self) -> Mapping[str, Tally]:
        """The tally of each judge, by the judge's name."""
        return tally_judges(self.trials)

    @cached_property
    def routing(self) -> Routing:
        """The skills that each case expected, against those that fired."""
        return routing_of(self)

    @property
    def pass_rate(self) -> float | None:
        """The share of the measured trials that passed. None when nothing was measured."""
        return self.tally.pass_rate

    @property
    def usage(self) -> Usage:
        """The agent's tokens and cost, summed over the trials that report them. Reused trials count too."""
        return total_usage(trial.usage for trial in self.trials)

    @property
    def judge_usage(self) -> Usage:
        """The judges' tokens and cost."""
        return total_usage(judge_usage_of(trial) for trial in self.trials)

    @property
    def cost_usd(self) -> float | None:
        """The known cost of the agent, the judges and the attempts that were tried again. None if none is known.

        It leaves out what an earlier run paid for a reused trial, and attempts that wait to be judged or resolved.
        """
        paid = newly_run(self.trials)
        agent_cost = 0.0 if self.trials and not paid else total_usage(trial.usage for trial in paid).cost_usd
        return known_sum((agent_cost, self.judge_usage.cost_usd, self.info.other_cost_usd))

    @property
    def cost_is_partial(self) -> bool:
        """Whether `cost_usd` has a figure that leaves something out, such as a trial that was cut off."""
        return self.cost_usd is not None and has_cost_gaps(self)

    @property
    def cost_is_estimate(self) -> bool:
        """Whether some of `cost_usd` was worked out from list prices."""
        is_agents = is_agent_cost_estimate(newly_run(self.trials))
        return is_agents or self.judge_usage.cost_is_estimate or ESTIMATED_RETRY in self.info.notes

    @property
    def uncertain(self) -> tuple[UncertainCall, ...]:
        """The calls with side effects that may or may not have happened. Their trials wait for `resolve`."""
        return uncertain_calls(self)

    def resolve(self, call: UncertainCall, *, happened: bool, result: Any = None) -> None:
        """Records whether an uncertain call happened, so that its trial can go on when you resume the run.

        Args:
            call: One of `uncertain`.
            happened: False lets the agent run again and repeat the call. Also say False after you have undone the
                call. With True, the call is not repeated. For a Tool of yours, the agent runs again and gets
                `result`. For a real tool that the agent called itself, the trial becomes an error.
            result: The answer that the agent gets for that call.

        Raises:
            ConfigError: The call is not one of this run's.
        """
        from skilleval._record.resolving import resolve

        resolve(self, call, happened, result)

    @cached_property
    def gate(self) -> Gate:
        """The decision on this run, with its exit code."""
        return decide(self)

    def to_records(self) -> list[dict[str, Any]]:
        """One flat row for each trial, with a `judge.<name>` column for each judge.

        A run that reused trials also has `reused_from`. In those rows, `cost_usd` is what the earlier run paid.
        """
        has_reused = any(trial.reused_from for trial in self.trials)
        return [
            {
                "run_id": self.id,
                "case_id": trial.case_id,
                "trial": trial.index,
                "status": trial.status,
                "score": trial.score,
                "triggered": trial.triggered,
                "duration": trial.duration,
                "tokens": trial.usage.total_tokens,
                "cost_usd": trial.usage.cost_usd,
                "cost_is_partial": lacks_agent_cost(trial),
                "cost_is_estimate": trial.usage.cost_is_estimate,
                "error": trial.error,
                **({"reused_from": trial.reused_from} if has_reused else {}),
                **{f"judge.{name}": value_or_label(trial.scores.get(name, Score())) for name in self.judges},
            }
            for trial in self.trials
        ]

    def verify(self) -> list[str]:
        """Checks the run's files against its manifest. A run that was killed has none until it is resumed.

        Returns:
            A message for each file that was changed, removed or added. The list is empty when all is well.
        """
        return manifest.verify(self.path)

    def upload(self, store: StrPath) -> str:
        """Copies the run to a store, with any feedback.json in its folder. It blocks.

        You can repeat it. It sends every file again, so it also repairs a damaged copy in the store.

        Args:
            store: A URL such as "s3://bucket/runs". Needs the `remote` extra.

        Returns:
            The run's URL, without credentials.

        Raises:
            UnavailableError: The store cannot be reached or written.
            SkillEvalError: The run is damaged, or is not closed.
        """
        from skilleval._record.shared.upload import upload

        return without_credentials(upload(self.path, RemoteFolder(store), replaces_all=True).url)

    def review(self, feedback: StrPath | None = None) -> Review:
        """Reads the feedback that a reviewer saved from the report.

        The file is JSON with `format` (1), `runs` (the ids in the report) and `reviews`. Each review has `run_id`,
        `case_id` and `trial`. It may have `verdict` ("passed" or "failed"), `judges` (name -> verdict) and `note`. The
        report adds `edited_at` and `replaces` for its own use. If a trial has several reviews, the last one counts.

        Args:
            feedback: The file, or its folder. By default, feedback.json in the run's folder. A rescored run also
                accepts the feedback on the run that it was made from.

        Returns:
            The reviews of this run's trials, and how far each judge agrees with them.

        Raises:
            ConfigError: The file is missing or wrong, or is about another run.
        """
        return read_review(self, feedback)

    def __repr__(self) -> str:
        return f"<Run {self.id}: {self.tally}>"


def has_cost_gaps(run: Run) -> bool:
    """Whether some of the run's spending is unknown. Unlike `cost_is_partial`, it is also true when all of it is."""
    return bool(cost_gaps(run.trials, run.info.notes))


def describe_reuse(run: Run) -> str:
    """Such as "3 of 6 trials reused from <run>". Empty if none was."""
    sources = [trial.reused_from for trial in run.trials if trial.reused_from]
    if not sources:
        return ""
    names = format_list(list(dict.fromkeys(sources)), 3)
    return f"{len(sources):,} of {pluralize(len(run.trials), 'trial')} reused from {names}"


def result_name(key: str) -> str:
    return f"results/{key}.json"
