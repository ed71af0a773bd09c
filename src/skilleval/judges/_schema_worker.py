"""Checks JSON against a schema in a process of its own, because a search by `re` cannot be stopped in any other way."""

from __future__ import annotations

import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

import anyio.from_thread

from skilleval._core.errors import SkillEvalError
from skilleval._io.json_data import to_jsonable
from skilleval._io.schema import violations

_PROGRAM = """
import json, sys
from skilleval._io.schema import violations
print(json.dumps(violations(*json.load(sys.stdin))))
"""


def violations_by(deadline: float, data: Any, schema: Mapping[str, Any]) -> str:
    """How `data` breaks the schema. Raises SkillEvalError when `time.monotonic()` passes the deadline."""
    schema_json = json.dumps(to_jsonable(schema))
    if '"pattern"' not in schema_json and '"patternProperties"' not in schema_json:
        return violations(data, schema)
    env = os.environ | {"PYTHONPATH": os.pathsep.join(filter(None, sys.path))}
    # A file, because a wait that times out does not go on writing to a pipe.
    with tempfile.TemporaryFile() as request:
        request.write(f"[{json.dumps(data)}, {schema_json}]".encode())
        request.seek(0)
        argv, pipe = [sys.executable, "-P", "-c", _PROGRAM], subprocess.PIPE
        with subprocess.Popen(argv, stdin=request, stdout=pipe, stderr=pipe, env=env) as process:
            try:
                answer, errors = _wait(process, deadline)
            finally:
                process.kill()
    if process.returncode:
        cause = errors.decode(errors="replace").strip().rpartition("\n")[2] or f"exit code {process.returncode}"
        raise SkillEvalError(f"The schema could not be applied: {cause}")
    return str(json.loads(answer))


def _wait(process: subprocess.Popen[bytes], deadline: float) -> tuple[bytes, bytes]:
    while (left := deadline - time.monotonic()) > 0:
        with suppress(subprocess.TimeoutExpired):
            return process.communicate(timeout=min(1, left))
        with suppress(RuntimeError):  # not called by a runner
            anyio.from_thread.check_cancelled()
    raise SkillEvalError("The judge ran out of time, matching the patterns of the schema.")
