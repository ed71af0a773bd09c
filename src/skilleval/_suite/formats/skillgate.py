"""skillgate's evals/cases.yaml."""

from __future__ import annotations

from pathlib import Path

from skilleval._core.case import Case
from skilleval._core.context import Judge
from skilleval._suite.config import Config
from skilleval._suite.dataset import Dataset
from skilleval._suite.document import Node
from skilleval._suite.formats.common import enclosing_skill, unique_cases
from skilleval._suite.reading import locate
from skilleval.judges import Contains, Golden
from skilleval.judges._golden import KINDS

_CASE_KEYS = ("id", "status", "prompt", "should_trigger", "input", "golden", "contains")


def detect(document: Node) -> bool:
    return "cases" in document and ("schema" in document or document.path.name == "cases.yaml")


def read(document: Node) -> Config | None:
    pack = enclosing_skill(document.path) or document.path.parent.parent
    nodes = document["cases"].items()
    cases = unique_cases((node, _case(node, pack)) for node in nodes)
    pinned = {node["id"].text() for node in nodes if node["status"].choice(("pinned", "draft")) == "pinned"}
    dataset = Dataset(
        [each for each in cases if each.id in pinned],
        drafts=[each for each in cases if each.id not in pinned],
    )
    return document.build(Config, skill=pack, dataset=dataset, root=pack, hidden=(document.path,), timeout=300)


def _case(node: Node, pack: Path) -> Case | None:
    extras = node.extras(_CASE_KEYS)
    golden = node["golden"]
    output = golden["output_path"].required_text("Name the file that the agent writes.") if golden.is_set else None
    judges: list[Judge | None] = []
    if golden.is_set:
        expected = locate(golden["path"].required_text("Name the expected file."), [pack])
        judges.append(golden.build(Golden, expected, output, kind=golden["kind"].choice(KINDS) or "text"))
    if strings := node["contains"].texts():
        judges.append(node.build(Contains, *strings, path=output))
    return node.build(
        Case,
        node["id"].required_text("Give the case an id.") or "?",
        node["prompt"].required_text("Say what the agent is asked."),
        files={
            each["dest"].required_text("Name the file as the agent sees it."): locate(
                each["src"].required_text("Name the fixture."), [pack]
            )
            for each in node["input"]["files"].items()
        },
        judges=filter(None, judges),
        should_trigger=node["should_trigger"].flag() is not False,
        annotations={key: each.plain() for key, each in extras.items()},
    )
