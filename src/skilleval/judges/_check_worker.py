"""Runs one inline check: a request on stdin, the answer on stdout. Started as a script, so it starts fast."""

import io
import json
import linecache
import os
import sys
import traceback
import types
from importlib.util import find_spec
from typing import Any


def _stand_in_for_pyyaml() -> None:
    """Checks in the wild import PyYAML, which we do not depend on."""
    from ruamel.yaml import YAML
    from ruamel.yaml.error import YAMLError

    def safe_load(source: Any) -> Any:
        yaml = YAML(typ="safe", pure=True)
        yaml.version = (1, 1)
        return yaml.load(source)

    def safe_dump(data: Any, **options: Any) -> str:
        text = io.StringIO()
        yaml = YAML(typ="safe", pure=True)
        yaml.default_flow_style = False
        yaml.dump(data, text)
        return text.getvalue()

    module = sys.modules["yaml"] = types.ModuleType("yaml")
    vars(module).update(safe_load=safe_load, safe_dump=safe_dump, dump=safe_dump, YAMLError=YAMLError)


def _answer(request: dict[str, Any]) -> dict[str, Any]:
    source, outputs = request["source"], request["outputs"]
    linecache.cache["<check>"] = (len(source), None, source.splitlines(keepends=True), "<check>")
    if "yaml" in source and find_spec("yaml") is None:
        _stand_in_for_pyyaml()
    sys.path.insert(0, os.getcwd())  # noqa: PTH109
    scope = {"annotations": outputs["annotations"]}
    try:
        exec(compile(source, "<check>", "exec"), scope)
        return {"result": scope["check"](outputs, request["arguments"])}
    except BaseException as error:
        return {"error": f"{type(error).__name__}: {error}", "traceback": traceback.format_exc()}


def _as_json(value: Any) -> Any:
    return value.item() if type(value).__module__ == "numpy" else repr(value)


if __name__ == "__main__":
    # Whatever the check or its children print must not mix with the answer.
    with os.fdopen(os.dup(1), "w") as answers:
        os.dup2(2, 1)
        json.dump(_answer(json.load(sys.stdin)), answers, default=_as_json)
    os._exit(0)
