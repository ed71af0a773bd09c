"""skill-creator's evals/evals.json, and the dialects that have grown from it."""

from __future__ import annotations

from skilleval._parsing.document import Node
from skilleval._suite.config import Config
from skilleval._suite.formats.loose import keys
from skilleval._suite.formats.loose.entries import case_lists, entries, is_named_like_evals, look_like_cases
from skilleval._suite.formats.loose.keys import Fields
from skilleval._suite.formats.loose.suite import read_suite

_PARTS_OF_OTHER_SUITES = ("eval_metadata.json", "input.yaml", "annotations.yaml")


def detect(document: Node) -> bool:
    found = entries(document)
    if not found:
        return _is_empty_suite(document)
    if found[0].node is document:
        is_judged = Fields(document).has(*keys.CHECKS, *keys.REFERENCE, *keys.FLAG)
        if not is_judged or document.path.name in _PARTS_OF_OTHER_SUITES:
            return False
    return look_like_cases(found, document.path)


def read(document: Node) -> Config | None:
    if not case_lists(document) and "evals" in document:
        document["evals"].items()  # complains, unless it is null
    return read_suite(document, entries(document))


def _is_empty_suite(document: Node) -> bool:
    if is_named_like_evals(document.path):
        return document.is_list or bool(case_lists(document)) or ("evals" in document and "skill_name" in document)
    return document["evals"].is_list and "skill_name" in document
