"""Runs one job on this machine: prepare a workspace, run the agent, record what it left."""

from __future__ import annotations

from functools import partial

import anyio

from skilleval._core.attempt import MEASURED, Attempt, Ending
from skilleval._core.effects import TrialJournal
from skilleval._core.errors import describe
from skilleval._core.events import total_usage
from skilleval._io.files import is_disk_full
from skilleval._io.process.reaper import OWNER_VARIABLE, kill_owned, new_owner
from skilleval._io.scratch import ScratchDir
from skilleval._io.sync import in_thread, in_thread_regardless
from skilleval._io.text import timestamp
from skilleval._record.folder import RunFolder
from skilleval._runner.actor import Actor, Outcome
from skilleval._runner.answers import answer_notes
from skilleval._runner.hooks import HookRunner
from skilleval._runner.invocations import INPUT_FILES
from skilleval._runner.job import Job
from skilleval._runner.recording import Traces, record_job
from skilleval._runner.steps import Steps
from skilleval._runner.trigger import skill_was_loaded
from skilleval._runner.workspace import Workspace, prepare_workspace
from skilleval._suite.hooks import HookContext


async def run_job(
    job: Job,
    site: ScratchDir,
    record: RunFolder,
    ledger: TrialJournal,
    *,
    keep_workspace: bool = False,
    recorders: anyio.CapacityLimiter | None = None,
) -> list[Attempt]:
    """Gives an attempt for each case of the job, once they are safe in the record."""
    started_at = timestamp()
    try:
        workspace = await in_thread(prepare_workspace, job, site.root)
    except OSError as error:
        if is_disk_full(error):
            raise
        return await in_thread(record_mishap, job, record, f"The workspace could not be set up: {error}")

    owner = new_owner(site.env.get(OWNER_VARIABLE))
    own_site = ScratchDir(root=site.root, env={**site.env, OWNER_VARIABLE: owner})
    actor = Actor(job, workspace, own_site.env, ledger)
    hooks = _hook_runner(job, workspace, own_site, record)
    steps = Steps(actor, hooks)
    try:
        outcome = await _act(actor, hooks, steps)
    finally:
        actor.recorder.is_open = False
        await hooks.run("after_each")

    def record_and_clear() -> list[Attempt]:
        if outcome.ending == "timeout" or job.setup.hooks or job.stops_at_trigger:
            kill_owned(owner)
        attempt = _summed_up(actor, hooks, steps, outcome, started_at)
        if keep_workspace:
            attempt = attempt.noting(f"The workspace is kept at {workspace.path}")
        traces = Traces(actor.recorder.events, actor.logs, hooks.log, steps.files, actor.attachments)
        attempts = record_job(job, workspace, attempt, traces, record)
        if outcome.ending in MEASURED:
            actor.real_calls.confirm()
        if not keep_workspace:
            workspace.remove()
        return attempts

    return await in_thread_regardless(record_and_clear, limiter=recorders)


def record_mishap(job: Job, record: RunFolder, error: str, ending: Ending = "error") -> list[Attempt]:
    """Records a job of which nothing is left but the reason."""
    attempt = Attempt(index=job.index, prompt=job.invocation.prompt, started_at=timestamp(), ending=ending, error=error)
    return record_job(job, None, attempt, Traces(), record)


async def _act(actor: Actor, hooks: HookRunner, steps: Steps) -> Outcome:
    job = actor.job
    try:
        await hooks.run("before_each")
        if "before_each" in job.setup.hooks:
            # What the hooks made is input, not output.
            await in_thread(actor.workspace.mark, job.setup.collector)
        if job.steps:
            return await steps.run()
        task = await actor.task(job.setup.backend, job.invocation, hooks.outputs.env)
    except Exception as error:
        if isinstance(error, OSError) and is_disk_full(error):
            raise
        return Outcome("error", describe(error))
    return await actor.perform(partial(job.setup.backend, task), job.invocation.timeout)


def _hook_runner(job: Job, workspace: Workspace, site: ScratchDir, record: RunFolder) -> HookRunner:
    setup, path = job.setup, workspace.path
    variables = dict(setup.hook_variables)
    if setup.hooks:
        given = next((name for name in job.files if name in INPUT_FILES), None)
        variables |= {"CASE_ID": job.case_id, "CASE_WORKSPACE": str(path)}
        variables |= {"CASE_SOURCE_DIR": str(job.source or ""), "CASE_INPUT": str(path / given) if given else ""}
    return HookRunner(
        hooks=setup.hooks,
        context=HookContext(phase="", run_id=setup.run_id, workspace=path, case_id=job.case_id, trial=job.index),
        cwd=path,
        variables=variables,
        site=site,
        redactor=record.redactor,
        outputs=setup.hook_outputs,
    )


def _summed_up(actor: Actor, hooks: HookRunner, steps: Steps, outcome: Outcome, started_at: str) -> Attempt:
    job, setup, logs, events = actor.job, actor.job.setup, actor.logs, actor.recorder.events
    triggered = None
    if setup.skill is not None and skill_was_loaded(events, setup.skill.skill):
        triggered = True
    elif outcome.ending == "finished" and events and all(each.shows_skill_use for each in setup.backends):
        triggered = False
    notes = list(logs.notes)
    if actor.recorder.dropped:
        notes.append(f"{actor.recorder.dropped:,} events past the limit were not recorded.")
    if setup.sandbox is None:
        notes += answer_notes(events, setup.answers, actor.workspace.path)
    return Attempt(
        index=job.index,
        prompt=job.invocation.prompt,
        ending=outcome.ending,
        error=outcome.error,
        reply=outcome.reply,
        triggered=triggered,
        usage=total_usage(events),
        model=logs.model,
        exit_code=logs.exit_code,
        started_at=started_at,
        duration=outcome.duration,
        notes=(*notes, *hooks.notes),
        steps=tuple(steps.records),
        hook_outputs=hooks.outputs.data,
    )
