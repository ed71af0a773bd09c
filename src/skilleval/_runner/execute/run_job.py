"""Runs one job on this machine: prepare a workspace, run the agent, save what it left."""

from __future__ import annotations

from functools import partial

import anyio
from attrs import evolve

from skilleval._core.attempt import MEASURED, Attempt
from skilleval._core.effects import TrialJournal
from skilleval._core.errors import describe
from skilleval._core.events import OnEmit, shows_activity, total_usage
from skilleval._core.logs import UNREADABLE_OUTPUT_NOTE
from skilleval._core.skill_use import SkillUse, is_among, skills_loaded
from skilleval._io.files import is_disk_full
from skilleval._io.json_data import timestamp
from skilleval._io.process.reaper import OWNER_VARIABLE, kill_owned, new_owner
from skilleval._io.scratch import ScratchDir
from skilleval._io.sync import in_thread, in_thread_regardless
from skilleval._record.folder import RunFolder
from skilleval._runner.execute import skill_folders
from skilleval._runner.execute.agent_caller import AgentCaller
from skilleval._runner.execute.container import run_in_container
from skilleval._runner.execute.exposure import exposure_notes
from skilleval._runner.execute.hooks import HookRunner
from skilleval._runner.execute.save import save_error, save_job
from skilleval._runner.execute.skill_events import add_skill_events, skill_was_loaded
from skilleval._runner.execute.steps import StepRunner
from skilleval._runner.execute.trace import Trace
from skilleval._runner.execute.workspace import Workspace, prepare_workspace
from skilleval._runner.installed_skills import skills_in_workspace
from skilleval._runner.job import Job
from skilleval._runner.prompts import INPUT_FILES
from skilleval._suite.hooks import HookContext
from skilleval.backends._base import reads_ignored_files


async def run_job(
    job: Job,
    record: RunFolder,
    journal: TrialJournal,
    on_emit: OnEmit | None,
    *,
    scratch: ScratchDir,
    keep_workspace: bool = False,
    preparing: anyio.CapacityLimiter | None = None,
    saving: anyio.CapacityLimiter | None = None,
) -> list[Attempt]:
    """Gives an attempt for each case of the job, once they are safe in the record."""
    if job.spec.refusal:
        return await in_thread(save_error, job, record, job.spec.refusal)
    started_at = timestamp()
    try:
        workspace = await in_thread(prepare_workspace, job, scratch.root, limiter=preparing)
    except OSError as error:
        if is_disk_full(error):
            raise
        return await in_thread(save_error, job, record, f"The workspace could not be set up: {error}")

    owner = new_owner(scratch.env.get(OWNER_VARIABLE))
    scratch = ScratchDir(root=scratch.root, env={**scratch.env, OWNER_VARIABLE: owner})
    trace = Trace(job.setup, journal, on_emit)
    hooks = _hook_runner(job, workspace, trace, scratch, record)
    try:
        attempt = await run_in_container(
            job,
            workspace,
            trace,
            record.redactor,
            lambda container: _run_agent(AgentCaller(job, workspace, trace, scratch.env, container), hooks),
        )
    finally:
        trace.close()
        await hooks.run("after_each")

    def save_and_clean_up() -> list[Attempt]:
        if attempt.ending == "timeout" or job.setup.hooks or job.spec.stops_at_trigger:
            kill_owned(owner)
        complete = _completed(attempt, job, workspace, trace, hooks, started_at)
        if keep_workspace:
            complete = complete.noting(f"The workspace is kept at {workspace.path}")
        attempts = save_job(job, workspace, complete, trace, record)
        if attempt.ending in MEASURED:
            trace.confirm_real_calls()
        if not keep_workspace:
            workspace.remove()
        return attempts

    return await in_thread_regardless(save_and_clean_up, limiter=saving)


async def _run_agent(caller: AgentCaller, hooks: HookRunner) -> Attempt:
    job = caller.job
    try:
        if "before_each" in job.setup.hooks:
            workspace = caller.workspace
            await in_thread(skill_folders.hide_from_git, workspace.path, workspace.skills)
            await hooks.run("before_each")
            await in_thread(skill_folders.restore, workspace.path, workspace.skills)
            if all(map(reads_ignored_files, job.setup.backends)):
                await in_thread(skill_folders.exclude, workspace.path, workspace.skills)
            workspace.hook_skills = await in_thread(skills_in_workspace, workspace.path, job.setup)
            # What the hooks made is input, not output.
            await in_thread(workspace.mark, job.setup.collector)
        if job.spec.steps:
            return await StepRunner(caller, hooks).run()
        (backend,) = job.setup.backends
        task = await caller.task(backend, job.spec.request, hooks.outputs.env)
    except Exception as error:
        if isinstance(error, OSError) and is_disk_full(error):
            raise
        return Attempt(ending="error", error=describe(error), duration=0)
    return await caller.call(partial(backend, task), job.spec.request.timeout)


def _hook_runner(job: Job, workspace: Workspace, trace: Trace, scratch: ScratchDir, record: RunFolder) -> HookRunner:
    setup, path = job.setup, workspace.path
    variables = dict(setup.hook_variables)
    if setup.hooks:
        input_file = next((name for name in job.spec.files if name in INPUT_FILES), None)
        variables |= {
            "CASE_ID": job.case_id,
            "CASE_WORKSPACE": str(path),
            "CASE_SOURCE_DIR": str(job.spec.case_folder or ""),
            "CASE_INPUT": str(path / input_file) if input_file else "",
        }
    return HookRunner(
        hooks=setup.hooks,
        context=HookContext(phase="", run_id=setup.run_id, workspace=path, case_id=job.case_id, trial=job.index),
        cwd=path,
        variables=variables,
        scratch=scratch,
        redactors=[record.redactor],
        outputs=setup.hook_outputs,
        log=trace.hook_log,
    )


def _completed(
    attempt: Attempt, job: Job, workspace: Workspace, trace: Trace, hooks: HookRunner, started_at: str
) -> Attempt:
    """The attempt, which so far says only how the agent ended, with all that the trace and the hooks add."""
    setup, events = job.setup, trace.events
    installed = {**workspace.hook_skills, **job.spec.skills}
    add_skill_events(trace, installed)
    shows_every_load = (
        attempt.ending == "finished"
        and shows_activity(events)
        and UNREADABLE_OUTPUT_NOTE not in trace.logs.notes
        and all(backend.shows_skill_use for backend in setup.backends)
    )
    triggered = False if shows_every_load else None
    if setup.skill is not None and skill_was_loaded(events, setup.skill.skill):
        triggered = True
    loaded, harbor = skills_loaded(events, installed), job.spec.harbor
    if harbor and harbor.are_skills_tested and any(is_among(name, harbor.skills.values()) for name in loaded):
        triggered = True
    skills = SkillUse(
        installed=installed,
        withheld=setup.withheld_names,
        loaded=loaded,
        is_complete=shows_every_load and not trace.dropped and not (job.spec.stops_at_trigger and triggered),
    )
    notes = [*trace.logs.notes]
    if trace.dropped:
        notes.append(f"{trace.dropped:,} events past the limit were not recorded.")
    notes += exposure_notes(events, setup, workspace.path)
    return evolve(
        attempt,
        index=job.index,
        prompt=job.spec.request.prompt,
        triggered=triggered,
        skills=skills,
        usage=total_usage(events),
        cost_is_partial=trace.cost_is_partial,
        model=trace.logs.model,
        models=tuple(dict.fromkeys(filter(None, (trace.logs.model, *trace.logs.models)))),
        traceback=trace.traceback,
        exit_code=trace.logs.exit_code,
        started_at=started_at,
        notes=(*attempt.notes, *notes, *hooks.notes),
        steps=tuple(trace.steps),
        hook_outputs=hooks.outputs.data,
    )
