"""Judges of which files there are."""

from __future__ import annotations

from collections.abc import Iterable
from fnmatch import fnmatchcase
from itertools import takewhile
from typing import Unpack

from attrs import field, frozen

from skilleval._collect.omissions import explain, links_in
from skilleval._collect.outputs import DamagedOutput, attempt_in, read_with
from skilleval._core.attempt import Omission
from skilleval._core.errors import ConfigError
from skilleval._core.paths import as_workspace_path
from skilleval._core.score import Score
from skilleval._core.wording import format_list, pluralize
from skilleval._documents import is_office_name, office_page_count, page_count, page_count_problems
from skilleval.judges._base import BaseJudge, JudgeKeywords
from skilleval.judges._context import Context
from skilleval.judges._file_names import file_names, unwritten
from skilleval.judges._unseen import undecided

_WILDCARDS = frozenset("*?")


def glob_matches(glob: str, path: str) -> bool:
    """`*` stays within a folder, and `**` stands for any number of folders."""
    names = path.split("/")
    reached = {0}
    for part in glob.split("/"):
        if part == "**":
            reached = set(range(min(reached), len(names) + 1))
        else:
            reached = {n + 1 for n in reached if n < len(names) and (names[n] == part or fnmatchcase(names[n], part))}
        if not reached:
            return False
    return len(names) in reached


@frozen(init=False)
class FileExists(BaseJudge):
    """Passes if each path or glob matches a collected file, or a folder of collected files.

    Args:
        *given: Paths or globs, such as "out/*.csv". `**` matches across folders.
        absent: Pass only if none of them matches.
        created: Do not count the case's own input files.
        globs: The same as `given`, as a list. Eval files use this name.
    """

    globs: tuple[str, ...]
    absent: bool = field(default=False, kw_only=True)
    created: bool = field(default=False, kw_only=True)
    name: str = field(default="file_exists", kw_only=True)

    def __init__(
        self,
        *given: str,
        absent: bool = False,
        created: bool = False,
        globs: Iterable[str] | None = None,
        **options: Unpack[JudgeKeywords],
    ) -> None:
        globs = tuple(given if globs is None else globs)
        if not globs or not all(isinstance(glob, str) for glob in globs):
            raise ConfigError(f'FileExists needs paths or globs, like FileExists("output/*.csv"); got {globs}.')
        inside = tuple(map(_as_file, globs))
        self.__attrs_init__(inside, absent=absent, created=created, **options)

    def __call__(self, ctx: Context, /) -> Score:
        files, unknown = file_names(ctx, created=self.created, reads=list(self._reads()))
        # A link is not the file that was asked for, and it is not nothing either.
        files += links_in(attempt_in(ctx.outputs)) if self.absent else []
        matches = {glob: [path for path in files if _is_match(glob, path)] for glob in self.globs}
        missing = [glob for glob, paths in matches.items() if not paths]
        found = list(dict.fromkeys(path for paths in matches.values() for path in paths))
        if found if self.absent else not missing:
            return Score(not self.absent, f"Found {format_list(found)}")
        if unseen := [glob for glob in missing if _is_never_collected(glob, ctx)]:
            fix = "Name the file or its folder, or declare no outputs."
            return Score(
                error=f"{format_list(unseen)} is outside the declared outputs, so it cannot be looked for. {fix}"
            )
        reason = f"No file matches {format_list(missing)}. Collected files: {format_list(files) or 'none'}"
        hiding = [[omission for omission in unknown if _may_hide(omission, glob)] for glob in missing]
        if any(hiding) if self.absent else all(hiding):
            return undecided(reason, [explain(omission) for omissions in hiding for omission in omissions])
        return Score(self.absent, reason)

    def _reads(self) -> Iterable[str]:
        # "**/a.txt" may be an input at the top, which is collected only by name unless the agent edits it.
        globs = (glob.removeprefix("**/") if glob.count("/") == 1 else glob for glob in self.globs)
        fixed = (takewhile(lambda part: not set(part) & _WILDCARDS, glob.split("/")) for glob in globs)
        return [start for parts in fixed if (start := "/".join(parts))]


def _is_match(glob: str, path: str) -> bool:
    may_be_folder = not _WILDCARDS & set(glob.rpartition("/")[2])
    return glob_matches(f"{glob}/**" if may_be_folder else glob, path)


def _may_hide(omission: Omission, glob: str) -> bool:
    if _is_match(glob, omission.path) or not omission.path:
        return True
    parts = glob.split("/")
    starts = ("/".join(parts[:end]) for end in range(1, len(parts) + (parts[-1] == "**")))
    return omission.part == "folder" and any(glob_matches(start, omission.path) for start in starts)


def _is_never_collected(glob: str, ctx: Context) -> bool:
    declared = [output.path for output in ctx.outputs.declared if output.path]
    is_top_level = "/" not in glob and glob != "**" and bool(_WILDCARDS & set(glob))
    return is_top_level and bool(declared) and not any(glob_matches(glob, path) for path in declared)


def _as_file(path: str) -> str:
    return as_workspace_path(path or "") or ""


def _check_pages(judge: object, attribute: object, pages: int) -> None:
    if isinstance(pages, bool) or not isinstance(pages, int) or pages < 1:
        raise ConfigError(f"pages must be a whole number, 1 or more, not {pages!r}.")


@frozen
class MinPages(BaseJudge):
    """Passes if a document has enough pages.

    A PDF needs the `pdf` extra. A Word, Excel or PowerPoint file needs the `documents` extra and LibreOffice, whose
    page breaks may differ from Microsoft Office's.

    Args:
        pages: The lowest number of pages that passes.
        path: The document in the workspace.
        optional: Pass if the agent did not write the file.
    """

    pages: int = field(validator=_check_pages)
    path: str = field(converter=_as_file)
    optional: bool = field(default=False, kw_only=True)
    name: str = field(default="min_pages", kw_only=True)

    def __call__(self, ctx: Context, /) -> Score:
        if failure := unwritten(ctx, self.path):
            is_excused = self.optional and failure.error is None
            return Score(True, f"{self.path} was not written, and need not be") if is_excused else failure
        is_office = is_office_name(self.path)
        if not is_office and b"%PDF-" not in ctx.outputs.files.read_bytes(self.path)[:1024]:
            return Score(False, f"{self.path} is not a PDF")
        try:
            count = read_with(office_page_count if is_office else page_count, ctx.outputs, self.path)
        except DamagedOutput as error:
            return Score(False, str(error))
        return Score(count >= self.pages, f"{self.path} has {pluralize(count, 'page')}; expected at least {self.pages}")

    def _problems(self) -> Iterable[str]:
        return page_count_problems(self.path)
