"""Picks an agent's outputs out of its workspace."""

from __future__ import annotations

import os
from collections.abc import Collection, Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

from attrs import field, frozen

from skilleval._collect.files import MAX_FILE_BYTES, Files
from skilleval._collect.new_files import NEW_FILES, counts_as_new
from skilleval._collect.omissions import NOT_REGULAR, omissions
from skilleval._collect.output import Output
from skilleval._collect.outputs import Outputs
from skilleval._collect.walk import Snapshot, has_changed, is_work, state_of, walk
from skilleval._core.attempt import Attempt
from skilleval._core.errors import ConfigError
from skilleval._core.events import Event, last_message
from skilleval._core.paths import is_under
from skilleval._core.wording import format_list
from skilleval._io.files import StrPath


def as_outputs(outputs: Iterable[Output | str]) -> tuple[Output, ...]:
    is_one = isinstance(outputs, str | Mapping) or not isinstance(outputs, Iterable)
    given: list[Any] = [outputs] if is_one else list(outputs)
    for output in given:
        if not isinstance(output, Output | str | os.PathLike):
            raise ConfigError(
                f'outputs: {output!r:.60} is not an output. Give Output("output"), or Output(tool="...").'
            )
    return tuple(output if isinstance(output, Output) else Output(output) for output in given)


@frozen
class Collector:
    """Picks the agent's outputs out of its workspace.

    It collects the declared outputs, and the input files that the agent edited. If no output has a `path`, it collects
    every new or changed file. It does not follow links. A file over 50 MB, or past one of the limits, is left out and
    is named in `Outputs.notes`.

    Args:
        outputs: What to collect. A string is short for `Output(path)`.
        max_files: The most files to collect from one trial.
        max_bytes: The most bytes to collect from one trial.

    Raises:
        ConfigError: An item of `outputs` is not an `Output` or a valid path.

    Example:
        ```python
        from pathlib import Path

        import skilleval as se

        Path("output").mkdir()
        Path("output/cup.txt").write_text("Steep for 3 min.")

        outputs = se.Collector(["output"]).collect(".")
        print(outputs.files["output/cup.txt"])
        ```
    """

    outputs: tuple[Output, ...] = field(default=(), converter=as_outputs)
    max_files: int = field(default=2000, kw_only=True)
    max_bytes: int = field(default=500 * 2**20, kw_only=True)

    def snapshot(self, folder: StrPath, *, ignore: Collection[str] = ()) -> Snapshot:
        """Records the state of a folder before the agent works in it.

        Args:
            folder: The workspace.
            ignore: Folders in it to stay out of.

        Returns:
            The state of each file by its path, for `collect(before=...)`.
        """
        entries = walk(Path(folder), lambda path, names: is_work(path, names) and path not in ignore)
        return {path: state_of(entry) for path, entry in entries if entry and entry.is_file(follow_symlinks=False)}

    def collect(
        self,
        folder: StrPath,
        transcript: Iterable[Event] = (),
        *,
        reply: str = "",
        before: Snapshot | None = None,
        also: Collection[str] = (),
        ignore: Collection[str] = (),
    ) -> Outputs:
        """Collects the outputs in a folder.

        Args:
            folder: The workspace. Files are read when they are asked for, so keep the folder until then.
            transcript: The agent's events, which give the tool calls and the usage.
            reply: The agent's final reply. By default, the last message in `transcript`.
            before: An earlier `snapshot` of the folder. Without one, every file counts as new.
            also: Paths to collect even if they are not declared.
            ignore: Folders to stay out of.

        Returns:
            The files, the reply and the tool calls.

        Raises:
            ConfigError: `folder` is not a folder.
        """
        root = Path(folder).absolute()
        if not root.is_dir():
            raise ConfigError(f"{root} is not a folder, so there is nothing to collect from.")
        declared = [output.path for output in self.outputs if output.path]
        wanted = [*declared, *also]
        before = before or {}
        found: dict[str, Path] = {}
        edited: list[str] = []
        left: dict[str, list[str]] = {}
        unread_folders: list[str] = []
        total = 0

        def enter(path: str, names: Collection[str]) -> bool:
            return path not in ignore and (
                is_work(path, names) or any(is_under(wanted_path, path) for wanted_path in wanted)
            )

        def candidates() -> Iterator[tuple[str, os.DirEntry[str] | None, bool]]:
            passed_over = {}
            for path, entry in walk(root, enter):
                named = any(is_under(path, place) for place in wanted)
                may_hold_wanted = entry is None and any(is_under(place, path) for place in (*wanted, *before))
                if named or may_hold_wanted or (path in before if declared else is_work(path)):
                    yield path, entry, named
                elif NEW_FILES in also and is_work(path) and counts_as_new(path):
                    passed_over[path] = entry
            # These come last, so that they take no room from the declared outputs.
            for path, entry in walk(root, enter_for_new_files) if passed_over else ():
                if path in passed_over and (entry is None or entry.is_file(follow_symlinks=False)):
                    yield path, entry, False

        def enter_for_new_files(path: str, names: Collection[str]) -> bool:
            return path not in ignore and is_work(path, names) and counts_as_new(path, names)

        for path, entry, named in candidates():
            try:
                if entry is None:
                    unread_folders.append(path)
                    raise OSError
                if not entry.is_file(follow_symlinks=False):
                    left.setdefault(NOT_REGULAR, []).append(path)
                    continue
                changed = path in before and has_changed(entry, before[path])
                size = entry.stat(follow_symlinks=False).st_size
            except OSError:
                left.setdefault("they cannot be read", []).append(path)
                continue
            if path in before and not changed and not named:
                continue
            if excess := self._excess(size, total, len(found)):
                left.setdefault(excess, []).append(path)
                continue
            total += size
            found[path] = Path(entry.path)
            if changed:
                edited.append(path)

        events = tuple(transcript)
        notes = tuple(f"Not collected, because {reason}: {format_list(paths)}" for reason, paths in left.items())
        return Outputs(
            files=Files(found),
            edited=edited,
            declared=self.outputs,
            attempt=Attempt(reply=reply or last_message(events), notes=notes, omitted=omissions(left, unread_folders)),
            read_transcript=lambda: events,
            folder=root,
        )

    def _excess(self, size: int, total: int, count: int) -> str | None:
        if size > MAX_FILE_BYTES:
            return f"each is over {MAX_FILE_BYTES // 2**20} MB"
        if total + size > self.max_bytes:
            return f"the outputs are over {self.max_bytes:,} bytes"
        return f"there are over {self.max_files:,} files" if count >= self.max_files else None
