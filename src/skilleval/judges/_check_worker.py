"""Runs one check: a request on stdin, the answer on stdout. Started as a script, so it starts fast."""

import importlib
import json
import linecache
import os
import sys
import traceback
from typing import Any

_unseen: list[str] = []
"""Why some of what the check has read is incomplete."""


class _Watched(dict[str, Any]):
    """A dict that notes when the check reads something incomplete. `gaps` is key -> why.

    With `has_paths`, the keys of `gaps` are files and folders that the dict lacks. `aliases` is other name -> key.
    """

    def __init__(self, data: Any = (), gaps: dict[str, str] | None = None, *, has_paths: bool = False) -> None:
        super().__init__(data)
        self._gaps, self._has_paths = gaps or {}, has_paths
        self.aliases: dict[Any, str] = {}

    def _note(self, key: object) -> None:
        if not self._has_paths:
            _unseen.extend(why for name, why in self._gaps.items() if name == key)
        elif not super().__contains__(key):
            _unseen.extend(why for path, why in self._gaps.items() if not path or f"{key}/".startswith(f"{path}/"))

    def __getitem__(self, key: str) -> Any:
        key = self.aliases.get(key, key)
        self._note(key)
        return super().__getitem__(key)

    def get(self, key: str, default: Any = None) -> Any:
        key = self.aliases.get(key, key)
        self._note(key)
        return super().get(key, default)

    def pop(self, key: str, *default: Any) -> Any:
        key = self.aliases.get(key, key)
        self._note(key)
        return super().pop(key, *default)

    def __contains__(self, key: object) -> bool:
        key = self.aliases.get(key, key)
        if self._has_paths:
            self._note(key)
        return super().__contains__(key)

    def __bool__(self) -> bool:
        return super().__len__() > 0 or len(self) > 0


def _watch_method(name: str, *, reads_values: bool) -> None:
    """Watches a method that reads the whole dict."""

    def method(self: _Watched, *args: Any) -> Any:
        if reads_values or self._has_paths:
            _unseen.extend(self._gaps.values())
        return getattr(dict, name)(self, *args)

    setattr(_Watched, name, method)


for _name in ("__iter__", "__reversed__", "__len__", "keys"):
    _watch_method(_name, reads_values=False)
for _name in ("items", "values", "copy", "__repr__", "__eq__", "__ne__"):
    _watch_method(_name, reads_values=True)


def _watch(request: dict[str, Any]) -> None:
    for key, paths in request.get("missing_paths", {}).items():
        request["outputs"][key] = _Watched(request["outputs"][key], paths, has_paths=True)
    if request.get("aliases"):
        files = request["outputs"]["files"]
        files = request["outputs"]["files"] = files if isinstance(files, _Watched) else _Watched(files)
        files.aliases = request["aliases"]
    if request.get("incomplete_keys"):
        request["outputs"] = _Watched(request["outputs"], request["incomplete_keys"])


def _answer(request: dict[str, Any]) -> dict[str, Any]:
    sys.path[:] = [os.getcwd(), *request["path"]]  # noqa: PTH109
    _watch(request)
    try:
        answer = {"result": _inline(request) if "source" in request else _imported(request)}
    except BaseException as error:
        answer = {"error": f"{type(error).__name__}: {error}", "traceback": traceback.format_exc()}
    return answer | {"unseen": _unseen[0] if _unseen else None}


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
