"""Trigger sets: prompts that are marked only with whether the skill should fire."""

from __future__ import annotations

from skilleval._parsing.document import Node
from skilleval._suite.config import Config
from skilleval._suite.formats.loose import keys
from skilleval._suite.formats.loose.entries import entries, look_like_cases
from skilleval._suite.formats.loose.suite import read_suite


def detect(document: Node) -> bool:
    found = entries(document)
    is_pure = all(
        entry.node is not document and entry.has_flag and not entry.fields.has(*keys.CHECKS, *keys.REFERENCE)
        for entry in found
    )
    return is_pure and look_like_cases(found, document.path)


def read(document: Node) -> Config | None:
    return read_suite(document, entries(document))
