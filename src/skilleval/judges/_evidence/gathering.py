"""Lists the evidence of one trial. Everything here blocks."""

from __future__ import annotations

import json
import posixpath
import zipfile
from collections.abc import Collection, Iterator, Mapping
from contextlib import suppress
from functools import partial
from itertools import accumulate, islice
from pathlib import Path

from skilleval._collect.inputs import is_private
from skilleval._collect.omissions import omissions_of, was_cut
from skilleval._collect.outputs import Outputs, attempt_in, inputs_of
from skilleval._collect.walk import is_work
from skilleval._core.events import with_results
from skilleval._core.paths import is_under
from skilleval._core.wording import format_list
from skilleval._documents import is_document, is_lock_file, name_problems
from skilleval._io.files import source_files
from skilleval.judges._context import Context
from skilleval.judges._evidence.file_parts import HOLDS_SECRET, File, diff_part, file_parts, stored_file
from skilleval.judges._evidence.framing import briefing_items
from skilleval.judges._evidence.parts import CallsPart, Part, Rank, TextPart, Unavailable, text_part
from skilleval.judges._file_names import is_main_work

_BUILD_FOLDERS = frozenset({"build", "dist", "target", "vendor", "coverage", "htmlcov", ".next", ".cache", ".gradle"})
_BUILD_ENDINGS = (".egg-info", ".lock", "-lock.json", "-lock.yaml", ".min.js", ".min.css", ".map", ".pyc", ".o")
_CUT_IN_THE_RECORD = "a piece was cut when it was recorded, where a notice says so"


def all_parts(ctx: Context) -> list[Part]:
    others = [*_uncollected(ctx.outputs), *_dependencies(ctx.outputs), *_project_files(ctx)]
    return [*input_parts(ctx), *output_parts(ctx), *call_parts(ctx), *others]


def long_briefing_parts(ctx: Context, budget: int) -> list[Part]:
    """The whole of each text that `briefing` cuts."""
    return [
        text_part(f"{label}, in full (from the suite, not from the agent)", text, Rank.SUPPORT)
        for label, text in briefing_items(ctx)
        if len(text) > budget // 3
    ]


def input_parts(ctx: Context) -> list[Part]:
    """The case's files. One that the agent edited is shown as a diff, with the outputs."""
    parts: list[Part] = []
    own = _own_inputs(ctx)
    generated = _generated(own, ())
    for path in _shallow_first(own):
        if path not in ctx.outputs.modified_files:
            rank = Rank.GENERATED if path in generated else Rank.SUPPORT
            parts += file_parts(stored_file(path, own[path]), f"input file {path}, given to the agent", rank)
    return parts


def output_parts(ctx: Context) -> list[Part]:
    """What the agent said, wrote and deleted. The reply is always there, so an answer given in chat is seen."""
    outputs, attempt = ctx.outputs, attempt_in(ctx.outputs)
    parts: list[Part] = [recorded_text("what the agent said", outputs["conversation"] or "(nothing)")]
    inputs = inputs_of(outputs)
    own = _own_inputs(ctx)
    originals = {**(inputs.shared() if inputs and outputs.modified_files else {}), **own}
    unchanged = {file.path for file in attempt.files if file.is_input} | (own.keys() - outputs.modified_files.keys())
    generated = _generated(outputs.files, [output.path for output in outputs.declared if output.path])
    for path in _shallow_first(outputs.files):
        file = stored_file(path, outputs.files.location(path))
        rank = Rank.GENERATED if path in generated else Rank.WORK
        if is_lock_file(path):
            continue
        if path in outputs.modified_files:
            parts += _edited(file, originals.get(path), rank)
        elif path not in unchanged:
            parts += file_parts(file, f"file {path}", rank, is_output=True, is_needed=_is_needed(ctx, file))
        elif path not in own:
            parts += file_parts(file, f"input file {path}, given to the agent", max(rank, Rank.SUPPORT))
    if attempt.workspace and attempt.workspace.deleted:
        parts.append(text_part("input files that the agent deleted", "\n".join(attempt.workspace.deleted)))
    for omission in omissions_of(attempt):
        if omission.part == "messages":
            parts.append(Part("the agent's earlier messages", lost=f"not kept, because {omission.reason}"))
    return [*parts, *omitted_parts(ctx)]


def omitted_parts(ctx: Context) -> list[Part]:
    """The agent's files that were never kept, as one part for each reason."""
    paths_by_reason: dict[str, list[str]] = {}
    for omission in omissions_of(attempt_in(ctx.outputs)):
        if omission.part in ("file", "folder"):
            name = omission.path if omission.part == "file" else f"files in {omission.path or 'the workspace'}"
            paths_by_reason.setdefault(omission.reason, []).append(name)
    return [Part(format_list(paths, 50), lost=f"not kept, because {why}") for why, paths in paths_by_reason.items()]


def call_parts(ctx: Context) -> list[Part]:
    """Every tool call with its result, and what is missing of them."""
    pieces, spans, position = [], [], 0
    for number, (call, result) in enumerate(with_results(ctx.transcript), 1):
        asked = f"{number}. {call.name} {json.dumps(dict(call.input), ensure_ascii=False)}\n"
        answered = "" if result is None else f"   {'failed' if result.is_error else 'gave'}: {result.content}\n"
        middle = position + len(asked)
        spans.append(((position, middle), (middle, middle + len(answered))))
        position = middle + len(answered)
        pieces += [asked, answered]
    text = "".join(pieces)
    parts: list[Part] = []
    if text:
        lost = _CUT_IN_THE_RECORD if was_cut(text) else ""
        parts.append(CallsPart("tool calls, in order", lambda: text, spans, rank=Rank.SUPPORT, lost=lost))
    for omission in omissions_of(attempt_in(ctx.outputs)):
        if omission.part == "events":
            parts.append(Part("the last tool calls and messages", lost=f"not kept, because {omission.reason}"))
        elif omission.part == "messages" and text:
            parts.append(Part("what the tools gave back", lost=f"not kept, because {omission.reason}"))
    return parts


def recorded_text(label: str, text: str) -> TextPart:
    """Text from the record, which may have been cut on its way there."""
    return TextPart(label, lambda: text, lost=_CUT_IN_THE_RECORD if was_cut(text) else "")


def _is_needed(ctx: Context, file: File) -> bool:
    """Whether no verdict is worth its price if this file cannot be read. A missing extra hides every such file."""
    if not is_document(file.head, file.path):
        return False
    lacks_extra = is_document(b"", file.path) and name_problems(file.path)
    return bool(lacks_extra) or is_main_work(ctx, file.path)


def _edited(file: File, source: Path | bytes | None, rank: Rank) -> Iterator[Part]:
    label = f"edited file {file.path}"
    if source is None:
        yield Part(f"the original of {file.path}", lost="the run did not keep its inputs", rank=rank)
        yield from file_parts(file, label, rank, is_output=True, is_needed=True)
        return
    original, lower = stored_file(file.path, source), max(rank, Rank.SUPPORT)
    whole, *pages = file_parts(file, f"{label}, as the agent left it", rank, is_output=True, is_needed=True)
    if isinstance(whole, TextPart):
        whole.rank = lower
        yield diff_part(original, file, rank)
    else:
        yield from file_parts(original, f"input file {file.path}, before the agent edited it", lower)
    yield from (whole, *pages)


def _own_inputs(ctx: Context) -> Mapping[str, Path | bytes]:
    if (inputs := inputs_of(ctx.outputs)) is not None:
        return inputs.own()
    found: dict[str, Path | bytes] = {}
    for path, source in ctx.case.files.items():
        if isinstance(source, Path) and source.is_dir():
            found |= {f"{path}/{name}".removeprefix("./"): file for name, file in source_files(source)}
        else:
            found[path] = source
    return found


def _uncollected(outputs: Outputs) -> Iterator[Part]:
    """New files outside the declared outputs, whether or not another judge had them collected."""
    attempt, inputs = attempt_in(outputs), inputs_of(outputs)
    if attempt.workspace is None or inputs is None:
        return
    files = {
        file.path: stored_file(file.path, outputs.files.location(file.path))
        for file in attempt.files
        if file.path not in outputs.files and not file.is_input and all(map(is_work, file.path.split("/")))
    }
    omissions = {omission.path for omission in omissions_of(attempt)}
    for path in attempt.workspace.archived:
        if path not in omissions:
            files[path] = File(path, b"", partial(_archived, inputs.archive(), path))
    generated = _generated(files, ())
    for path in _shallow_first(files):
        rank = Rank.GENERATED if path in generated else Rank.OTHER
        label = f"file {path}, which the agent wrote outside the expected outputs"
        yield from file_parts(files[path]._replace(head=b""), label, rank)


def _dependencies(outputs: Outputs) -> list[Part]:
    """The dependency folders in the workspace, whether or not they were kept for another judge."""
    changes, inputs = attempt_in(outputs).workspace, inputs_of(outputs)
    if changes is None or inputs is None:
        return []
    folders = set(changes.left_out)
    with suppress(OSError, zipfile.BadZipFile), zipfile.ZipFile(inputs.archive()) as archive:
        kept = set(archive.namelist()).difference(changes.archived)
        environments = {path.removesuffix("/pyvenv.cfg") for path in kept if path.endswith("/pyvenv.cfg")}
        for path in kept:
            parents = accumulate(path.split("/")[:-1], posixpath.join)
            folders.update(islice((folder for folder in parents if folder in environments or not is_work(folder)), 1))
    names = format_list(sorted(f"{folder}/" for folder in folders if posixpath.basename(folder) != ".git"), 20)
    lost = "they exist, but installed dependencies are not shown"
    return [Part(f"the files in {names}", lost=lost, rank=Rank.GENERATED)] if names else []


def _archived(archive: Path, path: str) -> bytes:
    if is_private(archive):
        raise Unavailable(HOLDS_SECRET)
    try:
        with zipfile.ZipFile(archive) as opened:
            return opened.read(path)
    except (OSError, KeyError, zipfile.BadZipFile):
        raise Unavailable("its stored copy cannot be read") from None


def _project_files(ctx: Context) -> Iterator[Part]:
    inputs = inputs_of(ctx.outputs)
    if inputs is None:
        return
    shared, own = inputs.shared(), inputs.own()
    for path in _shallow_first(shared):
        # Hidden files are the settings of the agent and its tools, and may hold keys.
        is_hidden = any(name.startswith(".") for name in path.split("/"))
        if not is_hidden and path not in own and path not in ctx.outputs.files:
            yield from file_parts(
                stored_file(path, shared[path]), f"project file {path}, given to the agent", Rank.PROJECT
            )


def _shallow_first(paths: Collection[str]) -> list[str]:
    return sorted(paths, key=lambda path: (path.count("/"), path))


def _generated(paths: Collection[str], declared: Collection[str]) -> set[str]:
    """The paths that are build output, caches or dependencies. A declared output is never one itself."""
    environments = [path.removesuffix("/pyvenv.cfg") for path in paths if path.endswith("/pyvenv.cfg")]

    def is_generated(path: str) -> bool:
        start = max((len(output) for output in declared if is_under(path, output)), default=0)
        names = path[start:].split("/")
        return (
            any(is_under(path, folder) for folder in environments)
            or not _BUILD_FOLDERS.isdisjoint(names[:-1])
            or any(name.endswith(_BUILD_ENDINGS) or not is_work(name) for name in names)
        )

    return set(filter(is_generated, paths))
