"""What a judge gets of a trial's outputs: its own view of the files, and a copy of the workspace."""

from __future__ import annotations

import shutil
from collections.abc import Collection
from pathlib import Path

from attrs import evolve

from skilleval._collect.files import Files
from skilleval._collect.new_files import NEW_FILES, counts_as_new
from skilleval._collect.omissions import hides, omissions_of
from skilleval._collect.outputs import Outputs
from skilleval._collect.walk import is_work
from skilleval._collect.workspace_changes import rebuild
from skilleval._core.attempt import Omission
from skilleval._core.errors import SkillEvalError
from skilleval._core.paths import is_under
from skilleval._core.wording import format_list


def seen_by_judge(outputs: Outputs, reads: Collection[str]) -> Outputs:
    """The outputs as they would have been collected for one judge alone. `reads` are the paths that it names.

    A file that was collected only because another judge names it is not listed. One that this judge names, and that
    the stored run did not collect, is taken from the inputs, or else counts as omitted.
    """
    source, attempt = outputs._source, outputs._source.attempt
    declared = [output.path for output in outputs.declared if output.path]
    reads_new_files, reads = NEW_FILES in reads, [path for path in reads if path != NEW_FILES]
    wanted, given = [*declared, *reads], source.case.files if source.case else {}
    locations = {path: outputs.files.location(path) for path in outputs.files}
    listed = dict(locations)
    for file in attempt.files:
        is_input = file.is_input or (attempt.workspace is None and file.path in given)
        is_undeclared = bool(declared) and not (reads_new_files and counts_as_new(file.path))
        is_extra = is_undeclared or is_input or not all(map(is_work, file.path.split("/")))
        if is_extra and not file.edited and not _is_in(file.path, wanted):
            del listed[file.path]
    omitted = [
        omission
        for omission in omissions_of(attempt)
        if not (declared and _is_in(omission.path, attempt.asked_for) and not _is_in(omission.path, given))
        or any(hides(omission, path) for path in wanted)
    ]
    if declared and omitted and NEW_FILES in attempt.asked_for and not reads_new_files:
        inputs = outputs._inputs.all() if outputs._inputs else given
        omitted = [omission for omission in omitted if _concerns(omission, [*wanted, *inputs])]
    uncollected = [path for path in reads if not _is_in(path, (*declared, *attempt.asked_for))]
    for path in uncollected:
        found, missing = _uncollected(outputs, path, is_declared=bool(declared))
        listed, omitted = found | listed, omitted + missing
    if listed == locations and tuple(omitted) == attempt.omitted:
        return outputs
    return Outputs(
        files=Files(listed, unlisted=locations),
        edited=outputs.modified_files,
        declared=outputs.declared,
        attempt=evolve(attempt, omitted=tuple(omitted)),
        read_transcript=lambda: outputs.transcript,
        folder=source.folder,
        read_log=source.read_log,
        case=source.case,
        inputs=outputs._inputs,
    )


def _uncollected(outputs: Outputs, path: str, *, is_declared: bool) -> tuple[dict[str, Path], list[Omission]]:
    """For a path that no judge named when the agent ran: the inputs that are still there, and what else may be."""
    changes, case = outputs._source.attempt.workspace, outputs._source.case
    reason = "no judge named it when the agent ran"
    if changes is None or outputs._inputs is None:
        is_given = case is not None and _is_in(path, case.files)
        is_known = any(is_under(name, path) for name in outputs.files) or not (is_declared or is_given)
        return {}, [] if is_known else [Omission("folder", reason, path)]
    missing = [Omission("file", reason, name) for name in (*changes.archived, *changes.links) if is_under(name, path)]
    missing += [omission for omission in changes.omitted if hides(omission, path)]
    unlisted = (*changes.left_out, *(() if path in outputs.files else changes.from_image))
    missing += [Omission("folder", reason, path) for folder in unlisted if is_under(path, folder)]
    changed = {*changes.deleted, *(omission.path for omission in missing)}
    inputs = outputs._inputs.all()
    return {name: file for name, file in inputs.items() if is_under(name, path) and name not in changed}, missing


def _concerns(omission: Omission, paths: Collection[str]) -> bool:
    return omission.part not in ("file", "folder") or any(hides(omission, path) for path in paths)


def _is_in(path: str, folders: Collection[str]) -> bool:
    return any(is_under(path, folder) for folder in folders)


def copy_workspace(outputs: Outputs, folder: Path) -> Collection[str]:
    """Makes the agent's workspace again in a new folder. Gives the dependency folders that it lacks."""
    attempt, inputs = outputs._source.attempt, outputs._inputs
    if not attempt.started_at:
        # These outputs were collected by hand, from a folder that is still there.
        shutil.copytree(outputs._source.folder, folder, symlinks=True)
        return ()
    changes = attempt.workspace
    if changes is None or inputs is None:
        raise SkillEvalError("This trial's workspace was not kept. Run the agent again to judge it this way.")
    if changes.omitted:
        lost = format_list(omission.path or "the workspace" for omission in changes.omitted)
        raise SkillEvalError(
            f"The workspace cannot be made again. Not kept, because {changes.omitted[0].reason}: {lost}"
        )
    files = inputs.all() | {file.path: outputs.files.location(file.path) for file in attempt.files}
    folder.mkdir()
    try:
        rebuild(folder, files, changes, inputs.archive() if changes.has_archive else None)
    except FileNotFoundError as error:
        fix = "A file that holds a secret is kept beside the run, in .broker, and does not move with it."
        raise SkillEvalError(f"The workspace cannot be made again without {error.filename}. {fix}") from None
    return changes.left_out
