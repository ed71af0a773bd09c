"""A Harbor task's part in a job: gets the container ready for the agent, and runs the verifier afterwards."""

from __future__ import annotations

import os
import posixpath
import re
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

import anyio
from attrs import evolve

from skilleval._collect.walk import is_work, walk
from skilleval._containers.engine import ContainerError
from skilleval._containers.running import RunningContainer
from skilleval._core.attempt import MEASURED, Attempt, Ending, Verification
from skilleval._core.errors import SkillEvalError, UnavailableError
from skilleval._core.harbor import SOLVE_SCRIPT, TEST_SCRIPT, Script, script_argv
from skilleval._core.logs import Log
from skilleval._core.wording import format_list
from skilleval._io.files import copy_file, display_path, source_files
from skilleval._io.scratch import temporary_folder
from skilleval._io.scripts import script_digest
from skilleval._io.sync import in_thread
from skilleval._runner.execute.rewards import REWARD_JSON, REWARD_TEXT, TEST_REPORT, read_rewards, read_tests
from skilleval._runner.job import HarborJob, PlannedScript

_LOGS = "/logs/verifier"
_MOST_FILE_BYTES = 16 * 2**20
_OUTPUT_SHOWN = 1500
# What a shell, Python, pytest and uv print when the tests' own tools are missing, or cannot be downloaded.
_MISSING_TOOL = re.compile(
    r"\b(?:uvx?|pytest|python3?): (?:command )?not found|No module named '?pytest|unrecognized arguments: --ctrf"
    r"|(?:error:|\u00d7) Failed to (?:fetch|download)"
)


async def prepare_container(harbor: HarborJob, container: RunningContainer) -> None:
    """Makes the folders that Harbor's containers have and, for the oracle alone, copies the solution in."""
    await container.shell(f"umask 0; mkdir -p /logs/agent /logs/artifacts {_LOGS}")
    if harbor.solution is not None:
        await _copy_in(harbor.solution, SOLVE_SCRIPT, container)


async def verified(
    attempt: Attempt, harbor: HarborJob, container: RunningContainer, workspace: Path, log: Log
) -> Attempt:
    """The attempt with its reward. Without one nothing was measured, so it ends in an error and can be tried again.

    As in Harbor, an agent that gave up or ran out of time is verified too.
    """
    if attempt.ending not in MEASURED:
        return attempt
    before, memory_kills = await in_thread(_file_states, workspace), container.memory_kills
    try:
        files = await _run_verifier(harbor, container, log)
        if container.memory_kills > memory_kills:
            message = f"While the verifier ran: {container.memory_message}"
            # As for the agent: with no limit of the task's own, it is the machine that ran out.
            if container.image.container.memory_mb is None:
                raise SkillEvalError(message)
            attempt = attempt.noting(message)
        rewards = read_rewards(files)
        if not any(rewards.values()) and TEST_REPORT not in files:
            attempt = attempt.noting(*await _check_tests_started(container, log))
    except SkillEvalError as error:
        output = f"\nThe verifier's output ends:\n{log.ending(_OUTPUT_SHOWN)}" if log.size else ""
        ending: Ending = "unavailable" if isinstance(error, UnavailableError) else "error"
        attempt = evolve(attempt.noting(*filter(None, [attempt.error])), ending=ending, error=f"{error}{output}")
    else:
        tests, notes = read_tests(files)
        if attempt.error:
            notes.append(f"{attempt.error} The verifier judged what it left.")
        verification = Verification(
            digest=harbor.verifier.digest, rewards=rewards, tests=tuple(tests), output=log.ending(_OUTPUT_SHOWN)
        )
        attempt = evolve(attempt.noting(*notes), verification=verification)
    return attempt.noting(*await in_thread(_remove_new_files, workspace, before))


async def _run_verifier(harbor: HarborJob, container: RunningContainer, log: Log) -> dict[str, bytes]:
    """Runs the tests, and gives the files that they wrote."""
    verifier = harbor.verifier
    await container.kill_processes()
    # Whatever the agent left there does not count.
    await container.shell(f"rm -rf {_LOGS} && umask 0 && mkdir -p {_LOGS}")
    await _copy_in(verifier, TEST_SCRIPT, container)
    user = verifier.script.user or container.image.own_user
    with anyio.move_on_after(harbor.verifier_timeout) as limit:
        await container.run(script_argv(TEST_SCRIPT), env=verifier.env, user=user, stdout=log, stderr=log)
    if limit.cancelled_caught:
        raise SkillEvalError(f"The verifier ran out of time after {harbor.verifier_timeout:g} s.")
    names = (REWARD_JSON, REWARD_TEXT, TEST_REPORT)
    files = {name: await container.read_file(f"{_LOGS}/{name}", _MOST_FILE_BYTES) for name in names}
    return {name: content for name, content in files.items() if content is not None}


async def _check_tests_started(container: RunningContainer, log: Log) -> list[str]:
    """For a reward of 0 with no test report. Many scripts download pytest, and write 0 if that fails.

    Raises if the script asks for a report and its tools were missing. If the cause is not known, gives a note.
    """
    script = await container.read_file(TEST_SCRIPT, _MOST_FILE_BYTES) or b""
    if f"{_LOGS}/{TEST_REPORT}".encode() not in script:
        return []
    doubt = f"The verifier gave 0, but did not write the {TEST_REPORT} that its script names."
    if missing := _MISSING_TOOL.search(log.text()):
        raise SkillEvalError(f'{doubt} Its tests did not start: "{missing[0]}". Check its network.')
    return [f"{doubt} Its tests may not have run: see verifier.log in the record."]


async def _copy_in(planned: PlannedScript, path: str, container: RunningContainer) -> None:
    """Puts a script's folder into the container, if it is still what was planned."""
    target = posixpath.dirname(path)
    async with temporary_folder() as folder:
        copy = evolve(planned.script, folder=folder / "files")
        try:
            digest = await in_thread(_copy_script, planned.script, copy)
        except OSError as error:
            raise ContainerError(f"{display_path(planned.script.folder)} could not be copied: {error}") from None
        if digest != planned.digest:
            changed = display_path(planned.script.folder)
            raise UnavailableError(f"{changed} changed during the run. Undo that, or start a new run.")
        await container.copy_in(copy.folder, target)
    await container.shell(f"chmod -R a+rwX {target} && chmod a+x {path}")


def _copy_script(script: Script, copy: Script) -> str:
    for name, file in source_files(script.folder):
        copy_file(file, copy.folder / name)
    return script_digest(copy)


def _file_states(workspace: Path) -> dict[str, tuple[int, int]]:
    states = {}
    for path, entry in walk(workspace, is_work):
        with suppress(OSError):
            if entry is not None:
                status = entry.stat(follow_symlinks=False)
                states[path] = status.st_size, status.st_mtime_ns
    return states


def _remove_new_files(workspace: Path, before: Mapping[str, tuple[int, int]]) -> list[str]:
    """What the verifier made in the workspace is not the agent's work. Gives a note if it changed other files."""
    after = _file_states(workspace)
    for path in after.keys() - before.keys():
        with suppress(OSError):
            os.unlink(workspace / path)  # noqa: PTH108
    changed = format_list(path for path, state in before.items() if after.get(path) != state)
    return [f"The verifier changed or removed these files before they were collected: {changed}"] if changed else []
