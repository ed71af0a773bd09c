"""A program, such as a test suite, as a judge."""

from __future__ import annotations

import os
import re
import shlex
import shutil
import sys
from collections.abc import Awaitable, Callable, Iterable, Mapping, Sequence
from contextlib import ExitStack
from functools import partial
from pathlib import Path

import anyio
from attrs import field, frozen

from skilleval._collect.outputs import attempt_in
from skilleval._collect.workspace_changes import lay_over
from skilleval._containers.image import Image
from skilleval._containers.running import add_image_files, start_container
from skilleval._core.case import as_files
from skilleval._core.errors import ConfigError
from skilleval._core.logs import Log
from skilleval._core.paths import as_paths
from skilleval._core.score import Score
from skilleval._io.environment import inherited
from skilleval._io.files import StrPath, display_path, source_files
from skilleval._io.process.run import run_process
from skilleval._io.scripts import could_not_start
from skilleval._io.sync import in_thread, in_thread_regardless
from skilleval.judges._base import BaseJudge
from skilleval.judges._context import Context

_OUTPUT_SHOWN = 3000


def _as_argv(argv: Sequence[StrPath]) -> tuple[str, ...]:
    words = list(argv) if isinstance(argv, list | tuple) else []
    if not words or not all(isinstance(word, str | os.PathLike) for word in words):
        raise ConfigError(f'argv: must be a list of words, like ["pytest", "-q"], not {argv!r:.60}.')
    return tuple(map(os.fspath, words))


def _as_hidden_files(files: Mapping[str, StrPath | bytes] | StrPath | Iterable[StrPath]) -> Mapping[str, Path | bytes]:
    return as_files(files if isinstance(files, Mapping) else {Path(path).name: path for path in as_paths(files)})


@frozen
class Command(BaseJudge):
    """Runs a program in a copy of the workspace as the agent left it, and passes if the exit code is 0.

    The end of the program's output is the reason. The program gets the agent's usual environment variables, without the
    config's `env`. It runs in the runner's sandbox if there is one, and otherwise as you. With containers, it
    gets a new container of the trial's image, and that image's variables.

    The result is an error if the program cannot start, unless the agent deleted the input that it was to run. It is
    also an error after `timeout`, 300 seconds by default. The program is then killed with its children.

    Args:
        argv: The program and its arguments. No shell reads them.
        files: Hidden tests to add to the copy, where they replace files of the same name. The agent never gets them.
            Give a mapping from a path in the workspace to a file, a folder or bytes. With a path or a list of paths,
            each goes at the top of the workspace under its own name.
    """

    argv: tuple[str, ...] = field(converter=_as_argv)
    files: Mapping[str, Path | bytes] = field(factory=dict, kw_only=True, converter=_as_hidden_files)
    name: str = field(default="command", kw_only=True)
    timeout: float | None = field(default=300, kw_only=True, repr=False)

    async def __call__(self, ctx: Context, /) -> Score:
        stack = ExitStack()
        try:
            folder = await in_thread(stack.enter_context, ctx._stored_workspace() if ctx._image else ctx.workspace())
            await in_thread(lambda: lay_over(folder, dict(self._hidden_files())))
            if named := [path for path in ctx._left_out if path in re.findall(r"[\w./-]+", " ".join(self.argv))]:
                return Score(error=f"The command names {named[0]}, which the copy of the workspace lacks.")
            if ctx._image is None:
                return await self._run_here(ctx, folder)
            return await self._run_in_container(ctx, folder, ctx._image)
        finally:
            await in_thread_regardless(stack.close)

    async def _run_here(self, ctx: Context, folder: Path) -> Score:
        env = dict(ctx._scratch.env or inherited())
        # Last, so that pytest is found when this Python's virtual environment has not been activated.
        env["PATH"] = os.pathsep.join([env.get("PATH", os.defpath), str(Path(sys.executable).parent)])
        name = self.argv[0]
        program = shutil.which(folder / name if Path(name).name != name else name, path=env["PATH"])
        if program is None:
            return self._not_started(ctx, f"{name} was not found, or is not executable.")
        argv: Sequence[str] = [str(program), *self.argv[1:]]
        argv = [str(word) for word in ctx._sandbox(argv, folder)] if ctx._sandbox else argv
        return await self._score(ctx, partial(run_process, argv, cwd=folder, env=env))

    async def _run_in_container(self, ctx: Context, folder: Path, image: Image) -> Score:
        changes = attempt_in(ctx.outputs).workspace
        await add_image_files(image, folder, without=changes.deleted if changes else ())
        async with start_container(image, folder) as container:
            score = await self._score(ctx, partial(container.run, self.argv))
        if container.memory_kills and score.value is False:
            reason = f"{container.memory_message} {score.reason}"
            return Score(False, reason) if image.container.memory_mb else Score(error=reason)
        return score

    async def _score(self, ctx: Context, run: Callable[..., Awaitable[int]]) -> Score:
        shown, output = shlex.join(self.argv), Log()
        # Just before the judge's own timeout, so that there is time to show what the program printed.
        deadline = anyio.current_effective_deadline() - min(0.5, (self.timeout or 0) / 10)
        with anyio.CancelScope(deadline=deadline):
            try:
                code = await run(stdout=output, stderr=output)
            except OSError as error:
                return self._not_started(ctx, str(error))
            ending = output.ending(_OUTPUT_SHOWN)
            if could_not_start(self.argv, code, ending):
                return self._not_started(ctx, ending)
            return Score(code == 0, f"`{shown}` exited with {code}.\n{ending}".strip())
        return Score(
            error=f"`{shown}` ran out of time after {self.timeout:g} s.\n{output.ending(_OUTPUT_SHOWN)}".strip()
        )

    def _deleted_by_agent(self, ctx: Context) -> str | None:
        """An input that the command is to run, and that the agent removed."""
        changes = attempt_in(ctx.outputs).workspace
        words = {word.removeprefix("./") for word in " ".join(self.argv).split()}
        words |= {f"{word.replace('.', '/')}.py" for word in words}
        return next((path for path in (changes.deleted if changes else ()) if path in words), None)

    def _not_started(self, ctx: Context, why: str) -> Score:
        if deleted := self._deleted_by_agent(ctx):
            return Score(False, f"`{shlex.join(self.argv)}` needs {deleted}, which the agent deleted.")
        return Score(error=f"`{shlex.join(self.argv)}` could not start: {why}")

    def _hidden_files(self) -> Iterable[tuple[str, Path | bytes]]:
        for path, source in self.files.items():
            if isinstance(source, Path) and source.is_dir():
                yield from ((f"{path}/{name}", file) for name, file in source_files(source))
            else:
                yield path, source

    def _problems(self) -> Iterable[str]:
        for source in self._sources():
            if not source.exists():
                yield f"its file {display_path(source)} does not exist. Create it, or correct the path."

    def _sources(self) -> Iterable[Path]:
        return [source for source in self.files.values() if isinstance(source, Path)]

    def _uses_workspace(self) -> bool:
        return True
