"""history.json, in skill-creator's shape. Keys that we do not know are kept as they are."""

from __future__ import annotations

from pathlib import Path
from typing import Any

from attrs import define, field

from skilleval._compare.versions.imported import share
from skilleval._core.errors import raise_problems, suggest
from skilleval._io.files import replace_file
from skilleval._io.json_data import json_bytes
from skilleval._parsing.document import Findings, Node
from skilleval._parsing.reading import read_document

FILE = "history.json"


@define(kw_only=True)
class Entry:
    """One version in history.json."""

    version: str
    parent: str | None = None
    expectation_pass_rate: float | None = None
    grading_result: str | None = None
    written: dict[str, Any] | None = None
    """As the file has it."""

    def set_result(self, result: str | None) -> None:
        self.grading_result = result
        if self.written is not None:
            self.written.pop("grading_result", None)
            self.written |= {"grading_result": result} if result else {}

    def as_json(self, *, is_best: bool) -> dict[str, Any]:
        if self.written is not None:
            has_flag = is_best or "is_current_best" in self.written
            return self.written | ({"is_current_best": is_best} if has_flag else {})
        result = {"grading_result": self.grading_result} if self.grading_result else {}
        known = {"version": self.version, "parent": self.parent, "expectation_pass_rate": self.expectation_pass_rate}
        return known | result | {"is_current_best": is_best}


@define(kw_only=True)
class Timeline:
    """The content of history.json: every version, and the current best."""

    skill_name: str | None = None
    current_best: str | None = None
    entries: dict[str, Entry] = field(factory=dict)
    written: dict[str, Any] = field(factory=dict)

    def save(self, folder: Path) -> None:
        iterations = [entry.as_json(is_best=entry.version == self.current_best) for entry in self.entries.values()]
        known = {"skill_name": self.skill_name, "current_best": self.current_best, "iterations": iterations}
        replace_file(folder / FILE, json_bytes(self.written | known, indent=2))


def read_timeline(folder: Path) -> Timeline | None:
    if not (folder / FILE).exists():
        return None
    findings = Findings()
    root = read_document(folder / FILE, findings)
    timeline = Timeline(skill_name=root["skill_name"].text(), written=root.mapping())
    flagged = None
    for item in root["iterations"].items():
        entry = _entry(item)
        if entry.version in timeline.entries:
            item["version"].complain(f'"{entry.version}" is listed twice. Rename or remove one.')
        timeline.entries[entry.version] = entry
        flagged = entry.version if item["is_current_best"].flag() else flagged
    timeline.current_best = (root["current_best"].text() or "").strip() or flagged
    if timeline.current_best is not None and timeline.current_best not in timeline.entries:
        fix = suggest(timeline.current_best, timeline.entries)
        root["current_best"].complain(f'"{timeline.current_best}" is not among the iterations. {fix}')
    raise_problems(findings.problems)
    return timeline


def _entry(item: Node) -> Entry:
    return Entry(
        version=item["version"].required_text('Give it a name, such as "v0".').strip(),
        parent=item["parent"].text(),
        expectation_pass_rate=share(item["expectation_pass_rate"]),
        grading_result=item["grading_result"].text(),
        written=item.mapping(),
    )
