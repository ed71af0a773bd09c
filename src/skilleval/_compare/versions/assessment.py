"""What is written down about a version: its figures, and how it did against the current best."""

from __future__ import annotations

from typing import NamedTuple

from attrs import evolve

from skilleval._compare.comparison import Comparison
from skilleval._compare.versions import stored
from skilleval._compare.versions.cases import cost_per_trial
from skilleval._compare.versions.evals import all_checks, pass_rate
from skilleval._compare.versions.measurements import fit
from skilleval._compare.versions.promotion import Rule, challenge_of, decide
from skilleval._compare.versions.reader import Reader
from skilleval._compare.versions.stored import VersionInfo
from skilleval._compare.versions.timeline import Entry
from skilleval._core.events import total_usage
from skilleval._io.files import replace_file
from skilleval._io.json_data import timestamp
from skilleval._record.costs import is_agent_cost_estimate, is_agent_cost_partial, newly_run
from skilleval._record.run import Run


class Assessment(NamedTuple):
    """What is to be stored for a new version, and whether it becomes the current best."""

    entry: Entry
    info: VersionInfo
    is_promoted: bool
    baseline: Run | None
    """The run that it was tested against."""

    @property
    def fresh_baseline(self) -> Run | None:
        """The baseline, if it came with the version and so is kept with it."""
        return self.baseline if self.info.baseline == stored.BaselineInfo(self.entry.version, is_fresh=True) else None


def assess(reader: Reader, version: str, run: Run, fresh: Comparison | None, rule: Rule) -> Assessment:
    best = reader.timeline.current_best
    challenge = challenge_of(reader, best, version, run, fresh) if best else None
    decision = decide(rule, run, challenge, reader)
    comparison, tested = (challenge.comparison, challenge.tested) if challenge else (None, None)
    checks = all_checks(run)
    info = VersionInfo(
        added_at=timestamp(),
        decision=f"{'Promoted' if decision.is_promoted else 'Not promoted'}. {decision.reason}",
        verdict=tested.verdict if tested else None,
        delta=tested.delta if tested else None,
        interval=tested.interval if tested else None,
        p_value=tested.p_value if tested else None,
        notes=comparison.notes if comparison else (),
        score=run.tally.mean,
        checks_passed=sum(check.passed for check in checks),
        checks=len(checks),
        errors=run.tally.errors,
        cost_usd=_newly_paid(run),
        cost_is_partial=is_agent_cost_partial(run.trials),
        cost_is_estimate=is_agent_cost_estimate(run.trials),
        agent=run.info.agent,
        skill_digest=run.info.skill.digest if run.info.skill else None,
        run_id=run.id,
        run_digest=stored.run_digest(run),
        run_path=stored.path_from(reader.path, run),
        trials=len(run.trials),
        cost_per_trial_usd=cost_per_trial(run.trials),
        rule=rule,
        baseline=challenge.baseline if challenge else None,
        installed=stored.installed_of(run),
    )
    entry = Entry(
        version=version, parent=best, expectation_pass_rate=pass_rate(run), grading_result=decision.grading_result
    )
    return Assessment(entry, info, decision.is_promoted, comparison.baseline if comparison else None)


def reassess(reader: Reader, version: str, run: Run, fresh: Comparison | None) -> None:
    """Decides anew on a version that did not beat the best, if there is now a baseline that fits it better.

    One that fits just as well is not enough, since testing until a version wins would promote noise.
    """
    timeline, info, earlier = reader.timeline, reader.info(version), reader.baseline(version)
    entry = timeline.entries[version]
    if info is None or earlier is None or info.rule != "verdict":
        return
    if entry.parent != timeline.current_best or entry.grading_result == "won" or earlier.source.version == version:
        return
    result = assess(reader, version, run, fresh, "verdict")
    if result.baseline is None or fit(result.baseline, run) <= fit(earlier.run, run):
        return
    if result.fresh_baseline is not None:
        replace_file(reader.folder(version) / stored.BASELINE_FILE, stored.scores_bytes(result.fresh_baseline))
    entry.set_result(result.entry.grading_result)
    timeline.current_best = version if result.is_promoted else timeline.current_best
    timeline.save(reader.path)
    updated = evolve(result.info, added_at=info.added_at, note=info.note, installed=info.installed)
    replace_file(reader.folder(version) / stored.VERSION_FILE, stored.version_bytes(updated))


def _newly_paid(run: Run) -> float | None:
    """The agent's cost without the reused trials, which an earlier run paid for."""
    paid = newly_run(run.trials)
    return 0.0 if run.trials and not paid else total_usage(trial.usage for trial in paid).cost_usd
