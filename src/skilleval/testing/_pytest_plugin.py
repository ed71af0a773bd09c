"""Collects the cases of eval suites as pytest tests. `_skilleval_pytest` loads this under --skilleval."""

from __future__ import annotations

import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pytest

from skilleval._io.files import display_path
from skilleval._record.run import Run
from skilleval._record.shared.notes import upload_notes
from skilleval._suite.config import Config
from skilleval._suite.discovery import discover
from skilleval.export._outcomes import GATE, Outcome, gate_outcome, trial_outcomes
from skilleval.export._writing import printable
from skilleval.testing import _pytest_runs
from skilleval.testing._pytest_runs import SuiteRun, runs_dir

_SUMMARY = "skilleval_run"
_WORST_FIRST = ("failure", "error", "tolerated", "passed")


class Plugin:
    """The pytest hooks that collect suites and report on them."""

    def __init__(self, config: pytest.Config) -> None:
        config.addinivalue_line("markers", "skilleval: a case of an eval suite")
        config.pluginmanager.register(_pytest_runs)  # for its fixtures
        self._suites: dict[Path, Config] = {}
        self._opened: set[Path] = set()
        self._warnings: list[warnings.WarningMessage] = []

    @pytest.hookimpl(tryfirst=True)
    def pytest_sessionstart(self, session: pytest.Session) -> None:
        config = session.config
        paths = [(config.invocation_params.dir / argument.partition("::")[0]).resolve() for argument in config.args]
        with warnings.catch_warnings(record=True) as self._warnings:
            warnings.simplefilter("always")
            self._suites = {suite.source: suite for path in paths for suite in _suites_at(path) if suite.source}
        if not self._suites:
            places = ", ".join(map(display_path, paths))
            raise pytest.UsageError(f"--skilleval found no suite in {places}. Name a folder: pytest --skilleval skills")

    def pytest_collection_finish(self, session: pytest.Session) -> None:
        for test in session.items:
            if isinstance(test, CaseTest) and not test.get_closest_marker("skip"):
                test.shared.selected.append(test.case_id)
        # Here they reach pytest's summary and filters.
        for warning in self._warnings:
            warnings.warn(warning.message, stacklevel=1)

    @pytest.hookimpl(wrapper=True)
    def pytest_ignore_collect(self, collection_path: Path, config: pytest.Config) -> Any:
        is_ignored = yield
        folder = collection_path.resolve()
        if folder == runs_dir(config).resolve():
            return True  # A run keeps a copy of the skill, with any tests that are in it.
        # pytest stays out of hidden folders, but skills live in .claude/skills and the like.
        if folder.parent in self._opened:
            return is_ignored or folder.name != "skills"
        is_hidden = is_ignored and folder.name.startswith(".")
        is_refused = folder in {Path(path).resolve() for path in config.getoption("ignore") or ()}
        if is_hidden and not is_refused and any(folder / "skills" in suite.parents for suite in self._suites):
            self._opened.add(folder)
            return False
        return is_ignored

    def pytest_collect_file(self, file_path: Path, parent: pytest.Collector) -> pytest.Collector | None:
        suite = self._suites.get(file_path.resolve())
        return SuiteFile.from_parent(parent, path=file_path, suite=suite) if suite else None

    @pytest.hookimpl(wrapper=True)
    def pytest_make_collect_report(self, collector: pytest.Collector) -> Any:
        report = yield
        # Some suites have a folder for each case, and no file of their own.
        if isinstance(collector, pytest.Directory) and (suite := self._suites.get(collector.path.resolve())):
            report.result[:0] = _tests(collector, suite)
        return report

    def pytest_terminal_summary(self, terminalreporter: Any) -> None:
        reports = (report for group in terminalreporter.stats.values() for report in group)
        properties = (pair for report in reports for pair in getattr(report, "user_properties", ()))
        if lines := sorted({value for name, value in properties if name == _SUMMARY}):
            terminalreporter.section("skilleval")
            terminalreporter.line("\n".join(lines))


def _suites_at(path: Path) -> list[Config]:
    if path.is_dir():
        # A virtual environment holds the example suites that ship with skilleval.
        return [
            config for config in discover(path) if "site-packages" not in str(config.source).removeprefix(str(path))
        ]
    is_possible = path.is_file() and path.suffix != ".py"
    return [config for config in discover(path.parent) if config.source == path] if is_possible else []


class SuiteFile(pytest.File):
    """A suite's file, which pytest collects as tests."""

    def __init__(self, *, suite: Config, **options: Any) -> None:
        super().__init__(**options)
        self.suite = suite

    def collect(self) -> Iterator[pytest.Item]:
        return _tests(self, self.suite)


def _tests(parent: pytest.Collector, suite: Config) -> Iterator[pytest.Item]:
    shared = SuiteRun(suite)
    names: dict[str | None, str] = {case.id: " ".join(printable(case.id).split()) for case in suite.dataset}
    if suite.thresholds or not names:
        names[None] = GATE
    tags = {case.id: case.tags for case in suite.dataset}
    for case_id, name in names.items():
        test = CaseTest.from_parent(parent, name=name, callobj=_asks_for_request, shared=shared, case_id=case_id)
        test.add_marker("skilleval")
        test.extra_keyword_matches.update([suite.name, *tags.get(case_id or "", ())])
        yield test


def _asks_for_request(request: pytest.FixtureRequest) -> None:
    """Stands in for a test function, so that pytest provides fixtures."""


class CaseTest(pytest.Function):
    """One case or, with no `case_id`, the gate. The work is in `setup`, where pytest calls a fault an error."""

    def __init__(self, *, shared: SuiteRun, case_id: str | None, **options: Any) -> None:
        super().__init__(**options)
        self.shared, self.case_id = shared, case_id

    def setup(self) -> None:
        super().setup()
        if self.config.getoption("setuponly", False):
            return
        request: Any = self.funcargs["request"]
        run = self.shared.result(request)
        if isinstance(run, str):
            pytest.fail(printable(f"Could not measure: {run}"), pytrace=False)
        self.user_properties.append((_SUMMARY, printable(f"{run.info.name}: {run.tally}, in {display_path(run.path)}")))
        self.user_properties += [
            (_SUMMARY, printable(f"{run.info.name}: {note}")) for note in upload_notes(run.path).values()
        ]
        # Only with the gate among the tests may it excuse a case.
        tolerant = None in self.shared.selected
        outcomes = trial_outcomes(run, self.case_id, tolerant=tolerant) if self.case_id else [gate_outcome(run)]
        self._outcomes = sorted(outcomes, key=lambda outcome: _WORST_FIRST.index(outcome.kind))
        self._run = run
        if self._outcomes[0].kind == "error":
            pytest.fail(_explained(self._outcomes, run), pytrace=False)

    def runtest(self) -> None:
        if self._outcomes[0].kind == "failure":
            pytest.fail(_explained(self._outcomes, self._run), pytrace=False)
        if self._outcomes[0].kind == "tolerated":
            pytest.xfail(printable(self._outcomes[0].headline))

    def reportinfo(self) -> tuple[Path, int, str]:
        return self.path, 0, f"{self.shared.suite.name}: {self.name}"


def _explained(outcomes: list[Outcome], run: Run) -> str:
    """The worst trial in full, and a line for each other one that did not pass."""
    worst, *others = outcomes
    lines = [("Could not measure: " if worst.kind == "error" else "") + worst.details()]
    if others:
        lines.append(f"\n{sum(outcome.kind == 'passed' for outcome in others)} of {len(outcomes)} trials passed.")
        lines += dict.fromkeys(f"Another: {outcome.headline}" for outcome in others if outcome.kind != "passed")
    return printable("\n".join([*lines, f"Run: {display_path(run.path)}"]))
