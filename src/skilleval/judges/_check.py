"""Python that a config file holds or names. It runs in a process of its own, so that it can be stopped."""

from __future__ import annotations

import json
import re
import subprocess
import sys
import textwrap
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from attrs import field, frozen

from skilleval._collect.incomplete_keys import incomplete_keys, missing_paths
from skilleval._collect.new_files import NEW_FILES, may_lack_new_files
from skilleval._collect.outputs import Outputs, attempt_in
from skilleval._core.logs import Log
from skilleval._core.score import Score, to_score
from skilleval._io.environment import inherited
from skilleval._io.json_data import json_bytes, to_jsonable
from skilleval._io.process.run import run_process
from skilleval._io.sync import in_thread
from skilleval.judges._base import BaseJudge
from skilleval.judges._context import Context

_WORKER = (sys.executable, "-P", "-B", "-X", "utf8", str(Path(__file__).with_name("_check_worker.py")))
_MODIFIED_FOLDER = re.compile(r"\b_modified\b")
_NEW_FILES_NOT_KEPT = (
    "Cannot be decided: the check reads the modified files, and this run did not collect new files outside its "
    "outputs. Run the agent again."
)


@frozen
class InlineCheck(BaseJudge):
    """A judge written as Python text, so that an eval file can hold it.

    The code runs as you, in a process of its own. Its `timeout` is 30 seconds by default. Its result is an error if it
    reads a key of `outputs` that is incomplete. For example, it may look up a file that was kept, but it may not loop
    over the files if some are missing.

    Args:
        code: The body of a function that returns `(value, reason)`. It sees `outputs` as a mapping, the case's
            `annotations`, and `arguments`.
        arguments: Your own values for the code.
        root: The folder that it runs in and imports from.
    """

    code: str
    arguments: Mapping[str, Any] = field(factory=dict, kw_only=True)
    root: Path | None = field(default=None, kw_only=True, repr=False, metadata={"identity": False})
    name: str = field(default="check", kw_only=True)
    timeout: float | None = field(default=30, kw_only=True, repr=False)

    async def __call__(self, ctx: Context, /) -> Score:
        return await _run(ctx, {"source": self._source(), "arguments": self.arguments}, self.root, self.code)

    def _reads(self) -> Iterable[str]:
        return [NEW_FILES]

    def _source(self) -> str:
        # `annotations` is a global of the worker, so that a body may also assign that name.
        return "def check(outputs, arguments):\n" + textwrap.indent(textwrap.dedent(self.code), "    ")

    def _problems(self) -> Iterable[str]:
        return python_problems(self._source(), "exec", first_line=2)


@frozen
class ModuleCheck(BaseJudge):
    """A function that is called with `outputs=` and the `arguments`."""

    module: str
    function: str
    arguments: Mapping[str, Any] = field(factory=dict, kw_only=True)
    root: Path = field(kw_only=True, repr=False, metadata={"identity": False})
    file: Path | None = field(default=None, kw_only=True, repr=False)
    """The module's source, where it is part of the project, so that editing it changes the revision."""

    async def __call__(self, ctx: Context, /) -> Score:
        code = (await in_thread(self.file.read_bytes)).decode(errors="replace") if self.file else ""
        fields = {"module": self.module, "function": self.function, "arguments": self.arguments}
        return await _run(ctx, fields, self.root, code)

    def _reads(self) -> Iterable[str]:
        return [NEW_FILES]

    def _problems(self) -> Iterable[str]:
        request = _request({"module": self.module, "function": self.function, "arguments": self.arguments})
        try:
            done = subprocess.run(_WORKER, cwd=self.root, input=request, capture_output=True, timeout=120, check=False)
            fault = json.loads(done.stdout).get("error")
        except (subprocess.TimeoutExpired, ValueError, OSError):
            fault = "the process that imports it crashed, timed out or could not start"
        if fault:
            yield f"cannot use {self.module}.{self.function} from {self.root}: {fault}. Install it, or fix the name."

    def _sources(self) -> Iterable[Path]:
        return [self.file] if self.file else []


@frozen
class Condition:
    """The `if` of an eval.yaml judge: an expression over `annotations` and `outputs`."""

    expression: str

    def __call__(self, ctx: Context, /) -> object:
        return eval(self.expression.strip(), {"annotations": ctx.outputs["annotations"], "outputs": ctx.outputs})


def python_problems(source: str, mode: str, first_line: int = 1) -> Iterable[str]:
    try:
        compile(source, "<check>", mode, dont_inherit=True)
    except SyntaxError as error:
        yield f"line {max(1, (error.lineno or 1) - first_line + 1)} of the check is not Python: {error.msg}."
    except (ValueError, RecursionError, MemoryError) as error:
        yield f"the check is not Python: {error}."


def _request(fields: Mapping[str, Any]) -> bytes:
    return json_bytes(to_jsonable({**fields, "path": sys.path}))


def _request_to_judge(fields: Mapping[str, Any], outputs: Outputs, code: str) -> bytes:
    data = dict(outputs)
    if _MODIFIED_FOLDER.search(code):
        # With no output declared, new files are listed by their own paths, unless the check looks for them here.
        data["files"] = data["files"].listed_as_modified()
    gaps = {"incomplete_keys": incomplete_keys(outputs, data), "missing_paths": missing_paths(outputs)}
    return _request({**fields, "outputs": data, "aliases": data["files"].aliases, **gaps})


async def _run(ctx: Context, fields: Mapping[str, Any], root: Path | None, code: str) -> Score:
    stdout, stderr = Log(), Log()
    exit_code = await run_process(
        _WORKER,
        cwd=root or Path.cwd(),
        env={**inherited(["*"]), **ctx._scratch.env},
        stdin=await in_thread(_request_to_judge, fields, ctx.outputs, code),
        stdout=stdout,
        stderr=stderr,
    )
    try:
        answer = json.loads(stdout.text())
    except ValueError:
        return Score(error=f"The check's process ended with code {exit_code}. {stderr.ending()}".strip())
    if answer.get("unseen"):
        return Score(error=f"Cannot be decided: the check read outputs that are incomplete. {answer['unseen']}")
    if "error" in answer:
        return Score(error=answer["error"], traceback=answer["traceback"])
    score = to_score(answer["result"])
    reads_modified = "modified_files" in code or _MODIFIED_FOLDER.search(code)
    has_outputs = any(output.path for output in ctx.outputs.declared)
    if score.value is False and reads_modified and has_outputs and may_lack_new_files(attempt_in(ctx.outputs)):
        return Score(error=_NEW_FILES_NOT_KEPT)
    return score
