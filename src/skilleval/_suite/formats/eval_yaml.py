"""agent-eval-harness's eval.yaml."""

from __future__ import annotations

from pathlib import Path

from skilleval._collect.output import Output
from skilleval._core.case import Case
from skilleval._suite.config import Config
from skilleval._suite.document import Node
from skilleval._suite.reading import locate, read_document, upward
from skilleval.judges import InlineCheck


def detect(document: Node) -> bool:
    return any(key in document for key in ("execution", "dataset", "judges", "outputs"))


def read(document: Node) -> Config | None:
    execution = document["execution"]
    skill = (execution["skill"] if "skill" in execution else document["skill"]).text()
    folder = locate(document["dataset"]["path"].text() or "cases", list(upward(document.path.parent)))
    cases = [_case(each, document) for each in sorted(folder.glob("*/"))]
    outputs = [
        each.build(Output, each["path"].text(), tool=each["tool"].text()) for each in document["outputs"].items()
    ]
    checks = [each for each in document["judges"].items() if "check" in each]
    return execution.build(
        Config,
        name=document["name"].text() or "",
        skill=skill,
        prompt=execution["prompt"].text(),
        arguments=(execution["arguments"].text() or "") if skill else None,
        dataset=cases,
        outputs=filter(None, outputs),
        judges=[InlineCheck(each["check"].text() or "", name=each["name"].text() or "check") for each in checks],
        thresholds=document["thresholds"].mapping(),
        root=document.path.parent,
        hidden=(document.path, folder),
        blockers=tuple(
            each.problem("only check judges can run.") for each in document["judges"].items() if "check" not in each
        ),
    )


def _case(folder: Path, document: Node) -> Case:
    values, annotations = (
        read_document(folder / name, document.findings).mapping() if (folder / name).is_file() else {}
        for name in ("input.yaml", "annotations.yaml")
    )
    files = {"input.yaml": folder / "input.yaml"} if values else {}
    return Case(
        folder.name,
        str(values.get("prompt", "")),
        input=values,
        files=files,
        annotations=annotations,
        folder=folder,
    )
