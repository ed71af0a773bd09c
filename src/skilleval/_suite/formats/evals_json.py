"""skill-creator's evals/evals.json."""

from __future__ import annotations

from pathlib import Path

from skilleval._core.case import Case
from skilleval._suite.config import Config
from skilleval._suite.document import Node
from skilleval._suite.formats.common import enclosing_skill, unique_cases
from skilleval._suite.reading import locate


def detect(document: Node) -> bool:
    return "evals" in document


def read(document: Node) -> Config | None:
    skill = enclosing_skill(document.path)
    root = skill or document.path.parent
    cases = unique_cases((node, _case(node, n, root)) for n, node in enumerate(document["evals"].items(), 1))
    return document.build(
        Config,
        skill=skill or document["skill_name"].text(),
        dataset=cases,
        root=root,
        hidden=(document.path,),
    )


def _case(node: Node, position: int, root: Path) -> Case | None:
    extras = node.extras(("id", "prompt", "expected_output", "files", "expectations", "assertions"))
    sources = [locate(each, [root]) for each in node["files"].texts()]
    return node.build(
        Case,
        node["id"].text() or position,
        node["prompt"].required_text("Say what the agent is asked."),
        files={source.name: source for source in sources},
        expectations=node["expectations"].texts() + node["assertions"].texts(),
        reference=node["expected_output"].text(),
        annotations={key: each.plain() for key, each in extras.items()},
    )
