"""Python that comes from a config file. It runs in a process of its own, so that it can be stopped."""

from __future__ import annotations

import json
import sys
import textwrap
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from attrs import field, frozen

from skilleval._core.context import Context
from skilleval._core.logs import Log
from skilleval._core.score import Score, to_score
from skilleval._io.environment import inherited
from skilleval._io.process import run_process
from skilleval._io.sync import in_thread
from skilleval._io.text import json_bytes, plain
from skilleval.judges._base import BaseJudge

_WORKER = Path(__file__).with_name("_check_worker.py")


@frozen
class InlineCheck(BaseJudge):
    """A function body that sees `outputs`, `annotations` and `arguments`, and returns (value, reason)."""

    code: str
    arguments: Mapping[str, Any] = field(factory=dict, kw_only=True)
    root: Path | None = field(default=None, kw_only=True, repr=False, metadata={"identity": False})
    """The folder that it runs in and imports from."""
    name: str = field(default="check", kw_only=True)
    timeout: float | None = field(default=60, kw_only=True, repr=False)

    async def __call__(self, ctx: Context, /) -> Score:
        def request() -> bytes:
            outputs, arguments = plain(ctx.outputs), plain(self.arguments)
            return json_bytes({"source": self._source(), "outputs": outputs, "arguments": arguments})

        stdout, stderr = Log(), Log()
        exit_code = await run_process(
            [sys.executable, "-P", "-B", "-X", "utf8", str(_WORKER)],
            cwd=self.root or Path.cwd(),
            env=inherited(["*"]),
            stdin=await in_thread(request),
            stdout=stdout,
            stderr=stderr,
        )
        try:
            answer = json.loads(stdout.text())
        except ValueError:
            return Score(error=f"The check's process ended with code {exit_code}. {stderr.ending()}".strip())
        if "error" in answer:
            return Score(error=answer["error"], traceback=answer["traceback"])
        return to_score(answer["result"])

    def _source(self) -> str:
        # `annotations` is a global of the worker, so that a body may also assign that name.
        return "def check(outputs, arguments):\n" + textwrap.indent(textwrap.dedent(self.code), "    ")

    def _problems(self) -> Iterable[str]:
        try:
            compile(self._source(), "<check>", "exec", dont_inherit=True)
        except SyntaxError as error:
            yield f"line {max(1, (error.lineno or 2) - 1)} of the check is not Python: {error.msg}."
        except (ValueError, RecursionError, MemoryError) as error:
            yield f"the check is not Python: {error}."
