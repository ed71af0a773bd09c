"""Makes docs/api.md from the code: python -m tests.api_reference"""

import inspect
from importlib import import_module
from pathlib import Path
from types import FunctionType, MethodType

import attrs

from skilleval import results

PAGE = Path(__file__).parent.parent / "docs/api.md"
GUIDES = {
    "skilleval": "concepts.md",
    "skilleval.backends": "backends.md",
    "skilleval.judges": "judges.md",
    "skilleval.models": "models.md",
    "skilleval.events": "concepts.md",
    "skilleval.results": "concepts.md",
    "skilleval.stats": "statistics.md",
    "skilleval.export": "exports.md",
    "skilleval.improve": "improve.md",
    "skilleval.testing": "testing.md",
}
GIVEN_TO_YOU = {
    *("Comparison", "Context", "Gate", "HookContext", "Matrix", "Outputs", "Run", "RunSet", "Skill", "Task", "Trial"),
    *("RunFinished", "RunStarted", "TrialFinished", "TrialStarted", "Difference", "ModelRequest", "Judge", "Model"),
    *("AgentEvent", "Analysis", "Attempt", "Generation", "Mutant", "Optimization", "Sabotage"),
    *({*results.__all__} - {"Check", "Reward", "Threshold"}),
}
SET_ON_INSTANCES = {
    "Outputs": ["files", "modified_files", "reply", "notes", "declared"],
    "Run": ["path", "info", "trials"],
    "Runner": ["config"],
    "History": ["path"],
}
OF_EVERY_JUDGE = ("name", "score_range", "when", "timeout", "weight", "step", "version", "scored", "options")
OPENING = """\
# API reference

This is all of the public API. It keeps working in later releases; anything that starts with `_` may change.
A class with no signature is one that you are given, and do not make. Whatever is `async` has a `_sync` twin.
`help()` has the types and the whole docstrings.

Every judge also takes `name`, `score_range`, `when`, `timeout`, `weight`, `scored`, `step` and `version`.
"""


def signature(function, leave_out=()):
    words, is_keyword = [], False
    for each in inspect.signature(function).parameters.values():
        if each.name in ("self", *leave_out):
            continue
        if each.kind is each.KEYWORD_ONLY and not is_keyword:
            words.append("*")
        is_keyword = each.kind in (each.KEYWORD_ONLY, each.VAR_POSITIONAL)
        stars = {each.VAR_POSITIONAL: "*", each.VAR_KEYWORD: "**"}.get(each.kind, "")
        default = each.default
        is_plain = isinstance(default, int | float | str) and default not in ("", False)
        words.append(stars + each.name + ("" if default is each.empty else f"={default!r}" if is_plain else "="))
    return f"({', '.join(words)})"


def called(name, function, leave_out=()):
    return f"`{'async ' * inspect.iscoroutinefunction(function)}{name}{signature(function, leave_out)}`"


def members(name, kind):
    from skilleval.backends import Backend

    if issubclass(kind, BaseException | Backend) and kind is not Backend:
        return []
    fields = [each.name for each in attrs.fields(kind)] if attrs.has(kind) else []
    own = {key for base in kind.__mro__ if base.__module__.startswith("skilleval") for key in vars(base)}
    names = [*(fields if name in GIVEN_TO_YOU else ()), *SET_ON_INSTANCES.get(name, ()), *sorted(own - {*fields})]
    return [
        called(f".{key}", each)
        if isinstance(each := getattr(kind, key, None), FunctionType | MethodType)
        else f"`.{key}`"
        for key in names
        if not key.startswith("_") and not key.endswith("_sync")
    ]


def entry(module, name):
    value = getattr(module, name)
    if not inspect.isclass(value) and not inspect.isfunction(value):
        return f"- `{name}`: any of {', '.join(f'`{each.__name__}`' for each in value.__args__)}."
    is_made = name not in GIVEN_TO_YOU and not (inspect.isclass(value) and issubclass(value, BaseException))
    title = called(name, value, OF_EVERY_JUDGE * module.__name__.endswith("judges")) if is_made else f"`{name}`"
    summary = " ".join(inspect.cleandoc(value.__doc__ or "").partition("\n\n")[0].split())
    parts = members(name, value) if inspect.isclass(value) else []
    lines = [f"- {title}", summary.replace("<", "\\<") if "`" not in summary else summary, ", ".join(parts)]
    return "<br>\n  ".join(filter(None, lines))


def page():
    sections = [OPENING]
    for path, guide in GUIDES.items():
        module = import_module(path)
        names = [each for each in module.__all__ if not each.endswith("_sync") and f"{path}.{each}" not in GUIDES]
        listed = "\n".join(entry(module, name) for name in names)
        sections.append(f"## {path}\n\n{module.__doc__.splitlines()[0]} See [the guide]({guide}).\n\n{listed}\n")
    return "\n".join(sections)


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")
