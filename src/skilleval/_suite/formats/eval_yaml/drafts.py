"""`generation.drafts`: the folder of model-written cases that belong to an eval.yaml."""

from __future__ import annotations

from pathlib import Path

from skilleval._core.case import Case
from skilleval._parsing.document import Node
from skilleval._parsing.reading import local_path, read_document
from skilleval._suite.config import Config
from skilleval._suite.dataset import Dataset
from skilleval._suite.formats import native
from skilleval._suite.formats.native.schema import SCHEMA_FILE

_SUFFIXES = (".yaml", ".yml", ".json")


def drafts_folder(config: Config) -> Path | None:
    """The folder that the config's file names for its drafts, if it names one."""
    name = config.generation.get("drafts")
    return config.source.parent / local_path(name) if config.source and name and isinstance(name, str) else None


def with_accepted_drafts(config: Config, document: Node) -> Config | None:
    """The config with the cases and the drafts of every file in that folder."""
    node = document["generation"]["drafts"]
    name = node.text() if node.is_set else None
    if not name:
        return config
    folder = document.path.parent / local_path(name)
    cases: list[Case] = list(config.dataset)
    drafts: list[Case] = list(config.dataset.drafts)
    for path in sorted(folder.glob("*")):
        if path.suffix.lower() not in _SUFFIXES or path.name == SCHEMA_FILE or path.name.startswith("."):
            continue
        file = read_document(path, document.findings)
        if not native.detect(file):
            file.complain('this is not a file of drafts. Start it with "skilleval: 1", or move it out of this folder.')
        elif saved := native.read(file):
            cases += saved.dataset
            drafts += saved.dataset.drafts
    dataset = node.build(Dataset, cases, drafts=drafts)
    return None if dataset is None else config.evolve(dataset=dataset, hidden=(*config.hidden, folder))
