"""Runs one check: a request on stdin, the answer on stdout. Started as a script, so it starts fast."""

import importlib
import json
import linecache
import os
import sys
import traceback
from typing import Any


def _answer(request: dict[str, Any]) -> dict[str, Any]:
    sys.path[:] = [os.getcwd(), *request["path"]]  # noqa: PTH109
    try:
        return {"result": _inline(request) if "source" in request else _imported(request)}
    except BaseException as error:
        return {"error": f"{type(error).__name__}: {error}", "traceback": traceback.format_exc()}


def _inline(request: dict[str, Any]) -> Any:
    source, outputs = request["source"], request["outputs"]
    linecache.cache["<check>"] = (len(source), None, source.splitlines(keepends=True), "<check>")
    scope = {"annotations": outputs["annotations"]}
    exec(compile(source, "<check>", "exec"), scope)
    return scope["check"](outputs, request["arguments"])


def _imported(request: dict[str, Any]) -> Any:
    """With no outputs in the request, it only checks that the call could be made."""
    import inspect

    function = getattr(importlib.import_module(request["module"]), request["function"])
    call = inspect.signature(function).bind(outputs=request.get("outputs"), **request["arguments"])
    result: Any = function(*call.args, **call.kwargs) if "outputs" in request else None
    if inspect.iscoroutine(result):
        import asyncio

        result = asyncio.run(result)
    if hasattr(result, "value"):
        return result.value, getattr(result, "reason", None) or getattr(result, "rationale", "")
    return result


def _as_json(value: Any) -> Any:
    return value.item() if type(value).__module__ == "numpy" else repr(value)


if __name__ == "__main__":
    # Whatever the check or its children print must not mix with the answer.
    with os.fdopen(os.dup(1), "w") as answers:
        os.dup2(2, 1)
        json.dump(_answer(json.load(sys.stdin)), answers, default=_as_json)
    os._exit(0)
