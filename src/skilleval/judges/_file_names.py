"""Which files the agent left, including those that are known only by name."""

from __future__ import annotations

from collections.abc import Collection, Iterable

from skilleval._collect.omissions import explain, links_in
from skilleval._collect.outputs import attempt_in, inputs_of
from skilleval._collect.walk import is_work
from skilleval._core.attempt import Omission
from skilleval._core.paths import is_under
from skilleval._core.score import Score
from skilleval._documents import is_lock_file
from skilleval.judges._context import Context
from skilleval.judges._unseen import omitted_files


def file_names(ctx: Context, *, created: bool = False, reads: Collection[str] = ()) -> tuple[list[str], list[Omission]]:
    """The files that a judge would see if nothing were omitted, and the omissions that may hide more of them.

    With `created`, only files that were not there before the agent started. `reads` are the paths that it names.
    """
    outputs = ctx.outputs
    declared = [output.path for output in outputs.declared if output.path]
    omitted = omitted_files(ctx)
    given = _given(ctx, (omission.path for omission in omitted))
    # In a batch, a file that was not kept may belong to any of the cases.
    is_batch = attempt_in(outputs).transcript_key is not None
    names, unknown = set(outputs.files), []
    for omission in omitted:
        path = omission.path
        if omission.part == "file" and created and path in given:
            continue
        is_named = any(is_under(path, folder) for folder in (*declared, *reads))
        is_new_work = not declared and path not in given and all(map(is_work, path.split("/")))
        if omission.part == "file" and not is_batch and (is_named or is_new_work):
            names.add(path)
        else:
            unknown.append(omission)
    if created:
        names -= {*outputs.modified_files, *_given(ctx, names)}
    return sorted(names), unknown


def is_main_work(ctx: Context, path: str) -> bool:
    """Whether this cannot be a scratch file: the config names it as an output, or the agent wrote nothing else."""
    outputs = ctx.outputs
    inputs = {file.path for file in attempt_in(outputs).files if file.is_input}
    others = (name for name in outputs.files if name != path and name not in inputs and not is_lock_file(name))
    return any(output.path == path for output in outputs.declared) or not any(others)


def _given(ctx: Context, paths: Iterable[str]) -> set[str]:
    """Those of the paths that were there before the agent started."""
    paths, given, inputs = list(paths), ctx.case.files, inputs_of(ctx.outputs)
    stored = inputs.all() if inputs and paths else {}

    def is_in_given_folder(path: str) -> bool:
        return any(
            is_under(path, name) and not isinstance(source, bytes) and (source / path[len(name) + 1 :]).exists()
            for name, source in given.items()
        )

    return {path for path in paths if path in stored or path in given or is_in_given_folder(path)}


def unwritten(ctx: Context, path: str | None) -> Score | None:
    """The failure for a file that the agent did not write, or the error for one that was not kept."""
    files = ctx.outputs.files
    if path is None or path in files:
        return None
    omitted = omitted_files(ctx)
    if omission := next((gap for gap in omitted if not gap.path or is_under(path, gap.path)), None):
        return Score(error=f"{path} cannot be checked. {explain(omission)}")
    if any(is_under(name, path) for name in (*files, *(omission.path for omission in omitted))):
        return Score(False, f"{path} is a folder, where a file was expected")
    if link := next((link for link in links_in(attempt_in(ctx.outputs)) if is_under(path, link)), None):
        return Score(False, f"{path} was not written: {link} is a link, a pipe or a device")
    written = ", ".join(list(files)[:10]) or "none"
    return Score(False, f"{path} was not written. Collected files: {written}")
