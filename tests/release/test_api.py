"""Nothing that a release offered is withdrawn."""

import json
import sys
import textwrap
from pathlib import Path

import pytest

import skilleval as se
from tests.release import api
from tests.release.pin import RELEASES
from tests.support import write

RENAMED = {"Cell": "MatrixCell", "Mark": "FileState", "LentTool": "BoundTool"}
"""Types that users were handed but could not import: the name in a release -> the present name."""


@pytest.mark.parametrize("release", RELEASES, ids=lambda release: release.version)
def test_the_api_of_a_release_still_holds(release):
    found = api.breaks(release.read("api.json"), api.describe(), RENAMED)

    assert not found, "\n".join(found)


def test_the_api_that_is_promised_for_the_next_release_holds():
    """Add to this file, and never take from it. Once the release is pinned, its own api.json replaces it."""
    promised = json.loads(Path(__file__).with_name("next_api.json").read_bytes())
    present = api.describe()

    assert api.breaks(promised, present) == []
    assert [name for name in present if name.startswith("skilleval") and name not in promised] == []


def test_the_check_sees_breaks_in_the_real_library(monkeypatch):
    run = se.Run.load(RELEASES[0].folder / "project/runs/finished")
    monkeypatch.delattr(se.Runner, "run_sync")
    monkeypatch.delattr(type(run.tally), "pass_rate")

    found = api.breaks(RELEASES[0].read("api.json"), api.describe(), RENAMED)

    assert {"skilleval.Runner.run_sync: was removed", "Tally.pass_rate: was removed"} <= set(found)


LIBRARY = """
    from __future__ import annotations
    import abc, functools
    from typing import TypedDict, Unpack
    from attrs import field, frozen

    __all__ = ["Error", "Fault", "Judge", "Runner", "Event", "load"]

    class Error(Exception): ...
    class Fault(Error, ValueError): ...
    Event = int | str

    @frozen
    class Check:
        text: str
        tags: list = field(factory=list)

    @frozen
    class Tally:
        checks: tuple[Check, ...]

    @frozen(init=False)
    class Judge:
        weight: float = field(default=1, kw_only=True)
        def __init__(self, *given, **options): ...

    class Options(TypedDict):
        retries: int

    def twin(function):
        return functools.wraps(function)(lambda *args, **kwargs: None)

    class _Base(abc.ABC):
        folder = "skills"
        supports = frozenset({"model"})
        def report(self, path, /): ...

    class Runner(_Base):
        def __init__(self, config):
            self.config = config
        async def run(self, cases, trials=1, *, seed=0) -> Tally: ...
        run_sync = twin(run)
        @classmethod
        def open(cls): ...
        @property
        def cost(self): ...
        def __len__(self): ...
        def evolve(self, **changes: Unpack[Options]): ...

    def load(path, **levels): ...
"""


@pytest.fixture
def breaks_after(monkeypatch):
    """What the check says of a small library when one piece of its text is replaced."""
    monkeypatch.setattr(sys, "dont_write_bytecode", True)

    def describe(folder, source):
        write(f"{folder}/sample_library.py", source)
        monkeypatch.syspath_prepend(Path(folder).absolute())
        try:
            return api.describe("sample_library")
        finally:
            sys.modules.pop("sample_library", None)

    def check(old, new, renamed=None):
        source = textwrap.dedent(LIBRARY)
        assert old in source
        found = api.breaks(describe("old", source), describe("new", source.replace(old, new)), renamed)
        return [line.removeprefix("sample_library.") for line in found]

    return check


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        (', "load"]', "]", "load: was removed"),
        ("run_sync = twin(run)", "", "Runner.run_sync: was removed"),
        ("twin(run)", "run", "Runner.run_sync: is now async"),
        ("async def run", "def run", "Runner.run: is no longer async"),
        ("def report", "def _report", "Runner.report: was removed"),
        ("self.config =", "self._config =", "Runner.config: was removed"),
        ("def __len__", "def size", "Runner.__len__: was removed"),
        ("@property", "", "Runner.cost: changed from attribute to method"),
        ("@classmethod", "", "Runner.open: changed from class method to method"),
        ("def report", "@abc.abstractmethod\n    def report", "Runner: subclasses must now define report"),
        ('"skills"', '"other"', "Runner.folder: its value changed from 'skills' to 'other'"),
        ('{"model"}', "", "Runner.supports: its value changed from [\"'model'\"] to []"),
        ("int | str", "int | bytes", "Event: its value changed from ['int', 'str'] to ['bytes', 'int']"),
        ("(Error, ValueError)", "(Error)", "Fault: no longer derives from ValueError"),
        ("(Error, ValueError)", "(ValueError)", "Fault: no longer derives from sample_library.Error"),
        (", *, seed=0", "", "Runner.run: seed was removed"),
        ("*, seed=0", "**options", "Runner.run_sync: seed was removed"),
        ("trials=1", "trials=3", "Runner.run: the default of trials changed from 1 to 3"),
        ("seed=0", "seed=False", "Runner.run: the default of seed changed from 0 to False"),
        ("trials=1", "trials", "Runner.run: trials is now required"),
        ("trials=1, *,", "*, trials=1,", "Runner.run: trials is now keyword-only"),
        ("cases, trials", "cases, /, trials", "Runner.run: cases is now positional-only"),
        ("cases, trials", "cases, tags=(), trials", "Runner.run: trials moved"),
        ("seed=0", "seed=0, name", "Runner.run: name is new and required"),
        ("(self, config):", "(self, suite):", "Runner: config was removed"),
        ("*given, ", "", "Judge: *given was removed"),
        ("*given", "first=None, *given", "Judge: *given moved"),
        (", **levels", "", "load: **levels was removed"),
        ("retries: int", "tries: int", "Runner.evolve: retries was removed"),
        ("**options", "name=''", "Judge: weight was removed"),
        ("**options", "weight=2", "Judge: the default of weight changed from 1 to 2"),
        ("default=1", "default=0", "Judge: the default of weight changed from 1 to 0"),
        ("text: str", "words: str", "Check.text: was removed"),
        ("factory=list", "factory=dict", "Check: the default of tags changed from () to {}"),
        ("Tally", "Count", "Tally: was removed"),
    ],
)
def test_the_check_finds_each_kind_of_break(breaks_after, old, new, message):
    assert message in breaks_after(old, new)


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("seed=0", "seed=0, name=None"),
        ("trials=1, *,", "trials=1, tags=(),"),
        ("cases, trials", "cases=None, trials"),
        ("self, path, /", "self, file"),
        ("self.config = config", "self.config = self.more = config"),
        ('"load"]', '"load", "Tally"]'),
        ('{"model"}', '{"model", "tools"}'),
        ("_Base", "_Parent"),
        ("**options", "weight=1"),
        ("**changes: Unpack[Options]", "*, retries=None"),
    ],
)
def test_additions_and_private_changes_pass(breaks_after, old, new):
    assert breaks_after(old, new) == []


def test_a_type_that_could_not_be_imported_may_be_renamed(breaks_after):
    assert breaks_after("Tally", "Count", {"Tally": "Count"}) == []
