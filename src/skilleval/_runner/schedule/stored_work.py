"""Where a stored attempt, and any score that still stands, comes from.

A resumed run finds them in its own folder. A rescore copies them from another run. With `Runner(reuse=True)`, the
`reuse` package brings them in from earlier runs. Everything here blocks.
"""

from __future__ import annotations

from collections.abc import Collection, Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import get_args

from attrs import evolve, field, frozen

from skilleval._core.attempt import MEASURED, Attempt, Ending
from skilleval._core.effects import judge_scope
from skilleval._core.errors import ConfigError, SkillEvalError
from skilleval._core.events import NO_USAGE, known_sum
from skilleval._core.score import Score
from skilleval._core.wording import format_list
from skilleval._record import manifest, wire
from skilleval._record.exposure import OUTSIDE_PLUGIN, saw_held_back
from skilleval._record.identity import JudgeIdentities, agent_change
from skilleval._record.info import Fingerprint, original_id
from skilleval._record.inputs import private_path
from skilleval._record.named_scores import by_judge, has_result, judge_of
from skilleval._record.recorder import Recorder
from skilleval._record.run import Run
from skilleval._record.run_record import record_of
from skilleval._record.trial import Trial, key_of, was_judged
from skilleval._runner.execute.conversation import PLAYED_USER
from skilleval._runner.plan.plan import Plan

KEPT_SCORES = "scores.json"
PAID_USES = ("needs", "asks", "agent")
"""The ways of using a model in which a judge always costs something."""


@frozen(kw_only=True)
class StoredWork:
    """The work that a run does not have to do again. By default there is none."""

    files: Mapping[str, Path] = field(factory=dict)
    """The files of another run to copy into this one, by their names in the record."""
    private_files: Mapping[str, Path] = field(factory=dict)
    """Those that hold a secret, and go to the private folder."""
    endings: Collection[Ending] = ()
    """A stored attempt is used if it ended in one of these ways."""
    scores: Mapping[tuple[str, int], Mapping[str, Score]] = field(factory=dict)
    """(case id, trial number) -> the scores that still stand."""


@frozen(kw_only=True)
class KeptScores:
    """The content of scores.json: the scores that came with a reused attempt, in case the run is cut short."""

    format: int = wire.FORMAT
    scores: Mapping[str, Score]


def kept_scores_name(key: str) -> str:
    return f"transcripts/{key}/{KEPT_SCORES}"


def resume(recorder: Recorder, stored: Run, plan: Plan, trials: int, *, retry_errors: bool) -> StoredWork:
    """Reopens a run's own record, and drops the results that are to be made again."""
    changes = list(_changes(stored, plan, trials))
    as_released = plan.as_released if stored.info.held_back is None else None
    if changes and as_released is not None:
        changes = list(_changes(stored, as_released(), trials))
    if changes:
        raise ConfigError(
            f'The run "{stored.id}" cannot be resumed, because its revision differs: '
            f"{format_list(changes, 10, '; ')}. Undo that, or use a new run_id."
        )
    redone = [trial for trial in stored.trials if _is_redone(trial, retry_errors=retry_errors)]
    _check_files(stored, redone)
    agents = _agents(stored, plan, may_differ=retry_errors and (bool(redone) or stored.state != "finished"))
    recorder.resume(stored, trials)
    recorder.set_identities(agents, stored.info.changing_data)
    if not agents:
        recorder.add_note(
            "Version 0.1.0 began this run, and kept too little to check the backend and the judges' data."
        )
    if len(agents) > 1:
        recorder.add_note(f"This run was made by {len(agents)} different agents: the backend changed before a resume.")
    if as_released is not None:
        recorder.add_note(saw_held_back(plan.held_back))
    if stored.info.held_back is None and plan.setup.surroundings.plugin:
        recorder.add_note(OUTSIDE_PLUGIN)
    standing = {}
    for trial in redone:
        judged = by_judge(trial.scores)
        broken = [name for name, own in judged.items() if any(score.error is not None for score in own.values())]
        if trial.ending == "error":
            recorder.journal.supersede(key_of(trial), PLAYED_USER)
        wasted = [name for name in broken if recorder.journal.supersede(key_of(trial), judge_scope(name))]
        recorder.add_other_cost(known_sum(score.usage.cost_usd for name in wasted for score in judged[name].values()))
        if was_judged(trial):
            sound = {name: score for name, score in trial.scores.items() if judge_of(name, score) not in broken}
            standing[trial.case_id, trial.index] = sound
        recorder.discard(record_of(stored).cases[trial.case_id], trial.index, keep_attempt=True)
    if len(recorder.trials) < len(plan.cases) * trials or standing:
        recorder.add_note(*_evidence_notes(stored, plan))
    return StoredWork(endings=MEASURED if retry_errors else (*MEASURED, "error"), scores=_kept(recorder) | standing)


def rescore(source: Run, plan: Plan, runs_dir: Path) -> StoredWork:
    """All the attempts of another run, and the model judgments of them that have not changed."""
    manifest.check(source.path, source.info)
    names = [name for name in manifest.recorded_files(source.path) if not name.startswith(("results/", "hooks/"))]
    names = [name for name in names if not (name.startswith("transcripts/") and name.endswith(f"/{KEPT_SCORES}"))]
    # All the scores of one judge come from one run.
    newest = {
        (case_id, index, judge): own
        for run in (source, *_runs_of_same_attempts(source, runs_dir))
        for case_id, index, judge, own in _paid_scores(run, plan)
    }
    scores: dict[tuple[str, int], dict[str, Score]] = {}
    for (case_id, index, _), own in newest.items():
        unpaid = {name: evolve(score, usage=NO_USAGE) for name, score in own.items()}
        scores.setdefault((case_id, index), {}).update(unpaid)
    private = [path for top in ("inputs", "workspaces") for path in private_path(source.path, top).glob("*")]
    return StoredWork(
        files={name: source.path / name for name in names},
        private_files={f"{path.parent.name}/{path.name}": path for path in private},
        endings=get_args(Ending),
        scores=scores,
    )


def is_same_work(stored: Run, plan: Plan) -> bool:
    """Whether a run is known to have the plan's agent, cases and judges. One of 0.1.0 says too little of its agent."""
    has_one_agent = len(stored.info.agents) == 1
    is_unchanged = not any(_changes(stored, plan, stored.info.trials_per_case))
    return has_one_agent and is_unchanged and not agent_change(stored.info, plan.agents)


def _evidence_notes(stored: Run, plan: Plan) -> Iterator[str]:
    """Says so if the rest of a run will be judged on other evidence than its start was."""
    names = [
        name
        for trial in stored.trials
        for name, bound in plan.cases[trial.case_id].judges.items()
        if name in trial.scores
        and trial.scores[name].value is not None
        and trial.scores[name].evidence_version != bound.evidence_version
    ]
    if names:
        yield (
            "This run was started by a version of skilleval whose model judges were shown different evidence: "
            f"{format_list(names)}. Use rescore to judge all its trials alike."
        )


def _is_redone(trial: Trial, *, retry_errors: bool) -> bool:
    has_error = trial.ending not in MEASURED or any(score.error is not None for score in trial.scores.values())
    # A refused key says nothing about the case, so that trial is always made again.
    return trial.ending == "unavailable" or (retry_errors and has_error)


def _agents(stored: Run, plan: Plan, *, may_differ: bool) -> tuple[Fingerprint, ...]:
    """The agents that will have worked on the run once it is resumed."""
    change = agent_change(stored.info, plan.agents)
    if not change:
        return stored.info.agents
    attempts = (wire.read(file, Attempt) for file in stored.path.glob("transcripts/*/attempt.json"))
    if all(attempt.ending == "unavailable" for attempt in attempts):
        return plan.agents
    if not may_differ:
        raise ConfigError(
            f'The run "{stored.id}" cannot be resumed, because it had another agent. These differ: '
            f"{format_list(change)}. Undo that, or use a new run_id. If you fixed a fault in the backend, "
            "retry_errors=True does what is left with the new one."
        )
    return (*stored.info.agents, *plan.agents)


def _check_files(stored: Run, redone: Collection[Trial]) -> None:
    """The files of a trial that is done and stays so are not read again, and so do not matter here."""
    done = {key_of(trial) for trial in stored.trials} - {key_of(trial) for trial in redone}
    manifest.check(
        stored.path, stored.info, lambda name: name.split("/")[1].removesuffix(".zip") not in done, may_lack=True
    )


def _changes(stored: Run, plan: Plan, trials: int) -> Iterator[str]:
    """How the plan differs from what the run began with."""
    record, planned_judges = record_of(stored), JudgeIdentities(plan.suite)
    if stored.info.skill != plan.skill:
        yield "the skill changed"
    before, after = record.suite.settings, plan.suite.settings
    yield from (f"the config's {name} changed" for name in {**before, **after} if before.get(name) != after.get(name))
    yield from (f'case "{case_id}" was removed' for case_id in record.cases if case_id not in plan.cases)
    for case in plan.suite.cases:
        old = record.cases.get(case.id)
        if old is None:
            yield f'case "{case.id}" was added'
        elif old.digest != case.digest:
            yield f'the prompt, input or fixtures of case "{case.id}" changed'
        elif old.judges != case.judges and old.annotations != case.annotations:
            yield f'the annotations of case "{case.id}" changed'
        else:
            for name in {**old.judges, **case.judges}:
                if change := record.judges.change(old, planned_judges, case, name):
                    yield f'the judge "{name}" {change} for case "{case.id}"'
    if (stored.info.agent.name, stored.info.agent.model) != (plan.agent.name, plan.agent.model):
        yield f"the agent was {stored.info.agent} and is now {plan.agent}"
    if trials < stored.info.trials_per_case:
        yield f"trials was {stored.info.trials_per_case} and is now {trials}"


def _runs_of_same_attempts(source: Run, runs_dir: Path) -> Iterator[Run]:
    original = original_id(source.info)
    for path in sorted(runs_dir.iterdir() if runs_dir.is_dir() else ()):
        if path.name == original or path.name.startswith(f"{original}-rescored-"):
            with suppress(SkillEvalError):
                yield Run.load(path)


def _paid_scores(run: Run, plan: Plan) -> Iterator[tuple[str, int, str, Mapping[str, Score]]]:
    """The run's scores from judges that are the same in the plan. A judge that costs nothing is always asked again."""
    for trial in run.trials:
        if trial.case_id in plan.cases:
            for judge, own in by_judge(standing_scores(run, trial, plan)).items():
                bound = plan.cases[trial.case_id].judges[judge]
                # A model may report no usage, and so a judge that may have asked one counts as paid.
                is_paid = bound.needs.model_use in PAID_USES or (bound.calls.is_possible and bound.model is not None)
                if is_paid or any(score.usage != NO_USAGE for score in own.values()):
                    yield trial.case_id, trial.index, judge, own


def standing_scores(run: Run, trial: Trial, plan: Plan) -> dict[str, Score]:
    """A stored trial's scores from the judges that are the same in the plan."""
    judges, planned_judges = record_of(run).judges, JudgeIdentities(plan.suite)
    stored, planned = record_of(run).cases[trial.case_id], plan.cases[trial.case_id]
    same_models = run.info.judge_model == plan.judge_models.label()
    standing: dict[str, Score] = {}
    judged = by_judge(trial.scores)
    for name, bound in planned.judges.items():
        own = judged.get(name, {})
        is_whole = any(map(has_result, own.values())) and all(score.error is None for score in own.values())
        if not is_whole or judges.change(stored, planned_judges, planned.info, name):
            continue
        # A judge that is new in the plan may have the name of one of these scores.
        if not planned.judges.keys().isdisjoint(own.keys() - {name}):
            continue
        # The model that a function is offered is no part of its hash, and 0.1.0 did not say what data it read.
        is_unknown = name in planned.info.fingerprints and judges.fingerprint(stored, name) is None
        if bound.needs.model_use == "offered" and (is_unknown or not same_models):
            continue
        if all(score.evidence_version == bound.evidence_version for score in own.values()):
            standing |= own
    return standing


def _kept(recorder: Recorder) -> dict[tuple[str, int], Mapping[str, Score]]:
    """The scores that came with the reused attempts that have no result yet."""
    kept = {}
    for case in recorder.suite.cases:
        for index in range(1, recorder.info.trials_per_case + 1):
            name = kept_scores_name(case.trial_key(index))
            if (case.id, index) not in recorder.trials and name in recorder.folder.entries:
                kept[case.id, index] = wire.read(recorder.folder.path / name, KeptScores).scores
    return kept
