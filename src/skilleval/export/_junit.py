"""JUnit XML, which CI systems show as test results."""

from __future__ import annotations

from collections import Counter
from pathlib import Path
from typing import TYPE_CHECKING

from skilleval._io.files import StrPath
from skilleval._record.run import Run, describe_reuse
from skilleval._record.run_record import record_of
from skilleval.export._outcomes import GATE, Outcome, gate_outcome, trial_outcomes
from skilleval.export._writing import expect, printable, write

if TYPE_CHECKING:
    from xml.etree.ElementTree import Element

_TAGS = {"failure": "failure", "error": "error", "tolerated": "skipped"}


def junit(run: Run, path: StrPath) -> Path:
    """Writes a run as JUnit XML, with one test for each trial.

    The file has a failure only when the gate is red. It has no failure and no error only when the gate is green.

    Args:
        run: The run. For a comparison, give `comparison.candidate`.
        path: The file to write.

    Returns:
        The path of the file.

    Raises:
        ConfigError: `run` is not a `Run`, or the file cannot be written.
    """
    from xml.etree import ElementTree

    expect(run, Run, "a Run, such as comparison.candidate")
    tests = _tests(run)
    kinds = Counter(outcome.kind for _, outcome in tests)
    totals = {
        "name": run.info.name,
        "tests": len(tests),
        "failures": kinds["failure"],
        "errors": kinds["error"],
        "time": f"{sum(trial.duration or 0 for trial in run.trials):.3f}",
    }
    document = _add(ElementTree.Element(""), "testsuites", **totals)
    suite = _add(document, "testsuite", **totals, skipped=kinds["tolerated"], timestamp=run.info.created_at[:19])
    properties = _add(suite, "properties")
    facts = {"run_id": run.id, "agent": run.info.agent, "passed": run.tally, "exit_code": run.gate.exit_code}
    if reused := describe_reuse(run):
        facts["reused"] = reused
    for name, value in facts.items():
        _add(properties, "property", name=name, value=value)
    for name, outcome in tests:
        seconds = outcome.trial.duration if outcome.trial else None
        test = _add(suite, "testcase", classname=run.info.name, name=name, time=f"{seconds or 0:.3f}")
        if outcome.kind != "passed":
            _add(test, _TAGS[outcome.kind], message=outcome.headline).text = printable(outcome.details())
    ElementTree.indent(document)
    return write(path, ElementTree.tostring(document, encoding="utf-8", xml_declaration=True) + b"\n")


def _tests(run: Run) -> list[tuple[str, Outcome]]:
    tests = [
        (case_id if run.info.trials_per_case == 1 else f"{case_id} #{index}", outcome)
        for case_id in record_of(run).cases
        for index, outcome in enumerate(trial_outcomes(run, case_id), 1)
    ]
    gate = gate_outcome(run)
    if run.info.thresholds or all(outcome.kind != gate.kind for _, outcome in tests):
        tests.append((GATE, gate))
    return tests


def _add(parent: Element, tag: str, /, **attributes: object) -> Element:
    child = parent.makeelement(tag, {name: printable(str(value)) for name, value in attributes.items()})
    parent.append(child)
    return child
