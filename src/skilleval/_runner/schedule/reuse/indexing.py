"""Describes the agent's side of a run in attempts.json, and lists its attempts there. Everything here blocks."""

from __future__ import annotations

import stat
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress

from attrs import evolve

from skilleval import __version__
from skilleval._core.attempt import MEASURED, Attempt
from skilleval._core.chat import model_name
from skilleval._core.errors import SkillEvalError
from skilleval._core.events import known_sum
from skilleval._io.json_data import json_bytes, timestamp
from skilleval._record import wire
from skilleval._record.attempt_index import (
    INDEX_FILE,
    AttemptId,
    AttemptIndex,
    IndexedAttempt,
    IndexedJob,
    attempt_id,
    read_index,
)
from skilleval._record.attempts import read_attempt
from skilleval._record.identity import agent_settings, changed_paths
from skilleval._record.info import original_id
from skilleval._record.inputs import private_path
from skilleval._record.manifest import RULES_FILE
from skilleval._record.named_scores import judge_of
from skilleval._record.recorder import Recorder
from skilleval._record.run import Run
from skilleval._record.run_record import record_of
from skilleval._runner.execute.sandbox import Bubblewrap
from skilleval._runner.job import HarborJob, JobSpec
from skilleval._runner.plan.data_reader import without_secrets
from skilleval._runner.plan.fingerprints import hooks_fingerprint, parts_fingerprint
from skilleval._runner.plan.hashing import Hasher
from skilleval._runner.plan.named_files import named_files
from skilleval._runner.plan.plan import Plan

_NAMED_FILE = "the project's "


def planned_index(plan: Plan) -> AttemptIndex | None:
    """The index of a run that has no attempts yet. Enter the backends first, so that their versions are known."""
    hasher = Hasher()
    if plan.source is not None:
        with suppress(SkillEvalError):
            return read_index(plan.source.path)
        return None
    return AttemptIndex(
        name=plan.name,
        created_at=timestamp(),
        agent=plan.agent,
        setup=_setup_digests(hasher, plan),
        fingerprint=plan.agents[0],
        jobs=tuple(_planned_job(hasher, plan, spec) for spec in plan.job_specs),
    )


def resumed_index(recorder: Recorder, planned: AttemptIndex | None) -> AttemptIndex | None:
    """The index that a resumed run goes on with.

    A resume allows what reuse does not, such as a newer agent program. The run then gives and takes no more attempts.
    """
    try:
        stored = read_index(recorder.folder.path)
    except SkillEvalError:
        stored = planned and evolve(planned, fingerprint=None)
    if stored is None or planned is None:
        return None
    if len(recorder.trials) == len(recorder.suite.cases) * recorder.info.trials_per_case:
        return stored  # Nothing is left to do.
    is_same = stored.setup == planned.setup and _digests(stored) == _digests(planned)
    if is_same and stored.fingerprint is not None:
        return evolve(planned, created_at=stored.created_at)
    index = evolve(planned, created_at=stored.created_at, fingerprint=None)
    _commit(recorder, index)
    return index


def write_index(recorder: Recorder, index: AttemptIndex, plan: Plan) -> None:
    """Lists the attempts of a run that is closing, whether or not they were judged."""
    hasher, agents, folder = Hasher(), recorder.info.agents, recorder.folder
    cases = list(plan.cases)
    jobs = []
    for job in index.jobs:
        # A job is one case, or all of them.
        case_ids = cases if job.size > 1 else [job.case_id]
        attempts = tuple(_indexed_attempts(recorder, plan, case_ids))
        jobs.append(evolve(job, judges=judges_digest(hasher, plan, case_ids), attempts=attempts))
    rules = folder.entries.get(RULES_FILE)
    listed = evolve(
        index,
        judge_model=recorder.info.judge_model,
        setup=_closing_setup(hasher, index, plan),
        fingerprint=agents[0] if index.fingerprint is not None and len(agents) == 1 else None,
        rules=rules.sha256 if rules else index.rules,
        private=tuple(sorted(path.name for path in private_path(folder.path, "workspaces").glob("*.zip"))),
        jobs=tuple(jobs),
    )
    _commit(recorder, listed)


def attempt_ids(run: Run) -> set[AttemptId]:
    """All the attempts in a run's folder."""
    made_by, indexes = original_id(run.info), range(1, run.info.trials_per_case + 1)
    keys = (case.trial_key(index) for case in record_of(run).cases.values() for index in indexes)
    return {attempt_id(attempt, made_by) for attempt in filter(None, (read_attempt(run.path, key) for key in keys))}


def changed_named_files(hasher: Hasher, index: AttemptIndex | None, plan: Plan) -> list[str]:
    """Which of the files that hooks, tools and commands name are no longer as the index has them."""
    before = {name: digest for name, digest in index.setup.items() if name.startswith(_NAMED_FILE)} if index else {}
    return changed_paths(before, _named_file_digests(hasher, plan))


def judges_digest(hasher: Hasher, plan: Plan, case_ids: Sequence[str]) -> str:
    infos = [plan.cases[case_id].info for case_id in case_ids]
    return hasher.digest([(info.judges, info.fingerprints) for info in infos])[:12]


def _setup_digests(hasher: Hasher, plan: Plan) -> dict[str, str]:
    """The run's hashed settings, and what else all its jobs share and its agent's fingerprint leaves out."""
    setup, names = plan.setup, plan.inputs.names
    skill, sandbox, hook_model = setup.skill, setup.sandbox, setup.hook_model
    staged = [setup.project_files, *setup.plugins.values(), *(other.files for other in setup.other_skills)]
    executable = skill and {name for name, path in skill.files.items() if path.stat().st_mode & stat.S_IXUSR}
    parts = {
        "skill": skill and (plan.skill, executable, skill.project_folders, setup.command),
        "withheld skill": setup.withheld_names,
        "staged files": [{path: names[source] for path, source in files.items()} for files in staged],
        "plugin": setup.surroundings.plugin,
        "agent": [(backend.name, backend.model, backend.skills_dir) for backend in setup.backends],
        "agent's version": [backend.version for backend in setup.backends],
        "collector": parts_fingerprint(hasher, [setup.collector]),
        # The folders that bubblewrap hides differ from one checkout to the next.
        "sandbox": "bubblewrap" if isinstance(sandbox, Bubblewrap) else parts_fingerprint(hasher, [sandbox]),
        "model for hooks": hook_model and (model_name(hook_model), parts_fingerprint(hasher, [hook_model])),
        "before_all hooks": hooks_fingerprint(hasher, plan.hooks.get("before_all", ()), plan.provenance.root),
        "skilleval's version": __version__,
    }
    digests = agent_settings(plan.suite.settings) | {name: hasher.digest(part) for name, part in parts.items() if part}
    return {name: digest[:16] for name, digest in digests.items()} | _named_file_digests(hasher, plan)


def _named_file_digests(hasher: Hasher, plan: Plan) -> dict[str, str]:
    return {_NAMED_FILE + path: digest[:16] for path, digest in named_files(hasher, plan).items()}


def _closing_setup(hasher: Hasher, index: AttemptIndex, plan: Plan) -> Mapping[str, str]:
    """Hooks and tools read the project's own files. If one changed during the run, no later run may match it."""
    if plan.source is not None:
        return index.setup
    return {**index.setup, **dict.fromkeys(changed_named_files(hasher, index, plan), "changed")}


def _planned_job(hasher: Hasher, plan: Plan, spec: JobSpec) -> IndexedJob:
    # A hook's command is told where the case's folder is, and may copy anything from it.
    has_commands = any(isinstance(hook.command, str) for hooks in plan.setup.hooks.values() for hook in hooks)
    given = (
        [(case_id, key, plan.cases[case_id].info.digest) for case_id, key in spec.case_keys.items()],
        (spec.request.prompt, spec.request.arguments, [step.command for step in spec.steps]),
        {path: plan.inputs.names[source] for path, source in spec.files.items()},
        (spec.skills, spec.stops_at_trigger, spec.case_folder if has_commands else None),
    )
    return IndexedJob(
        case_id=next(iter(spec.case_keys)),
        size=len(spec.case_keys),
        digest=hasher.digest((given, _harbor_parts(spec.harbor, spec)) if spec.harbor else given),
        judged_paths=spec.judged_paths,
        keeps_workspace=spec.keeps_workspace,
    )


def _harbor_parts(harbor: HarborJob, spec: JobSpec) -> object:
    """A task's attempt comes with its reward, so the verifier is on the agent's side too."""
    variables = [without_secrets(env) for env in (spec.request.env, harbor.verifier.env)]
    executable = {name for name, path in harbor.skill_files.items() if path.stat().st_mode & stat.S_IXUSR}
    return harbor.skill_files, executable, harbor.verifier.digest, variables


def _indexed_attempts(recorder: Recorder, plan: Plan, case_ids: Sequence[str]) -> Iterator[IndexedAttempt]:
    made_by = original_id(recorder.info)
    for index in range(1, recorder.info.trials_per_case + 1):
        try:
            found = [read_attempt(recorder.folder.path, plan.cases[case].info.trial_key(index)) for case in case_ids]
        except SkillEvalError:
            continue  # The manifest shows that the run is damaged.
        attempts = [attempt for attempt in found if attempt is not None and attempt.ending in MEASURED]
        if len(attempts) == len(case_ids):
            yield IndexedAttempt(
                id=attempt_id(attempts[0], made_by),
                index=index,
                started_at=attempts[0].started_at,
                cost_usd=None if plan.source else _price(attempts),
                judge_costs=_judge_costs(recorder, case_ids, index),
            )


def _price(attempts: Sequence[Attempt]) -> float | None:
    is_known = not any(attempt.reused_from or attempt.cost_is_partial for attempt in attempts)
    return known_sum(attempt.usage.cost_usd for attempt in attempts) if is_known else None


def _judge_costs(recorder: Recorder, case_ids: Sequence[str], index: int) -> Mapping[str, float]:
    trials = filter(None, (recorder.trials.get((case_id, index)) for case_id in case_ids))
    scores = (item for trial in trials for item in trial.scores.items())
    return {judge_of(name, score): score.usage.cost_usd for name, score in scores if score.usage.cost_usd is not None}


def _digests(index: AttemptIndex) -> dict[str, tuple[object, ...]]:
    return {job.case_id: (job.digest, job.judged_paths, job.keeps_workspace) for job in index.jobs}


def _commit(recorder: Recorder, index: AttemptIndex) -> None:
    data = recorder.folder.redactor.record(wire.unstructure(index))
    recorder.folder.transaction().commit_bytes(INDEX_FILE, json_bytes(data))
