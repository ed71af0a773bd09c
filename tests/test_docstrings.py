"""The API reference is made from the docstrings, so each public one must be complete."""

import inspect
import re
from functools import cached_property
from importlib import import_module

import attrs
import pytest

import skilleval as se
from tests.test_public_names import NAMES

MAIN_OBJECTS = [se.Config, se.Dataset, se.Runner, se.Collector, se.Judge, se.History]
MADE_BY_THE_LIBRARY = [se.Outputs, se.Run, se.results.Files]
"""Users never call their constructors."""


def section(doc, title):
    """The names that a section such as `Args:` lists."""
    found = re.search(rf"^{title}:\n((?:(?: +.*)?\n)*)", doc + "\n", re.MULTILINE)
    return set(re.findall(r"^ {4}\*{0,2}(\w+):", found[1], re.MULTILINE)) if found else set()


def arguments(function):
    return {name for name in inspect.signature(function).parameters if name not in ("self", "cls")}


def gaps_in_function(name, function):
    doc = inspect.getdoc(function) or ""
    if not doc:
        yield f"{name} has no docstring"
    elif missing := arguments(function) - section(doc, "Args"):
        yield f"{name} does not describe {', '.join(sorted(missing))}"
    returns = function.__annotations__.get("return") not in (None, "None")
    if returns and section(doc, "Args") and "Returns:" not in doc and "Yields:" not in doc:
        yield f"{name} does not say what it returns"


def gaps_in_class(name, kind):
    own = [base for base in kind.__mro__ if base.__module__.startswith("skilleval")]
    if not kind.__doc__:
        yield f"{name} has no docstring"
    docs = [inspect.cleandoc(base.__doc__ or "") for base in own]
    described = {word for doc in docs for title in ("Args", "Attributes") for word in section(doc, title)}
    if kind in MADE_BY_THE_LIBRARY:
        expected = set()
    elif attrs.has(kind):
        expected = {field.alias for field in attrs.fields(kind) if not field.name.startswith("_")}
    else:
        expected = arguments(kind.__init__) if any("__init__" in vars(base) for base in own) else set()
    if missing := expected - described - {"args", "kwargs"}:
        yield f"{name} does not describe {', '.join(sorted(missing))}"
    for key in sorted({key for base in own for key in vars(base)}):
        if key.startswith("_") or key.endswith("_sync"):
            continue
        member = getattr(kind, key)
        if inspect.isfunction(member) or inspect.ismethod(member):
            yield from gaps_in_function(f"{name}.{key}", member)
        elif isinstance(member, property | cached_property) and not inspect.getdoc(member):
            yield f"{name}.{key} has no docstring"


def gaps(name, value):
    if inspect.isclass(value):
        yield from gaps_in_class(name, value)
    elif inspect.isfunction(value) and not name.endswith("_sync"):
        yield from gaps_in_function(name, value)


@pytest.mark.parametrize("path", NAMES)
def test_every_public_name_says_what_it_is_and_what_it_takes(path):
    module = import_module(path)
    found = [gap for name in module.__all__ for gap in gaps(name, getattr(module, name))]

    assert not found, "\n".join(found)


def test_a_gap_is_noticed():
    def brew(leaves: int, water: int) -> str:
        """Makes tea.

        Args:
            leaves: In grams.
        """

    assert list(gaps("brew", brew)) == ["brew does not describe water", "brew does not say what it returns"]


@pytest.mark.parametrize("kind", MAIN_OBJECTS)
def test_the_example_of_a_main_object_runs(kind):
    (example,) = re.findall(r"```python\n(.*?)```", inspect.getdoc(kind), re.DOTALL)

    exec(inspect.cleandoc("\n" + example), {"__name__": "example"})
