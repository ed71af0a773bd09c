"""Recognising the eval files of tools whose formats skilleval does not read."""

from __future__ import annotations

from skilleval._parsing.document import Node


def other_tool(document: Node) -> str | None:
    """The name of the tool that this file was written for, or None."""
    if not document.is_mapping or "skilleval" in document:
        return None
    tasks = document["tasks"].items() if document["tasks"].is_list else []
    if document["stimuli"].is_list:
        return "Vally"
    if any("instruction" in task and "graders" in task for task in tasks):
        return "skillgrade"
    if tasks and any("executor" in node or "trials_per_task" in node for node in (document, document["config"])):
        return "waza"
    # Its schema asks for providers or targets, and for prompts unless it is a red-team config. Tests are optional.
    has_provider = "providers" in document or "targets" in document
    has_work = any(key in document for key in ("tests", "scenarios", "defaultTest"))
    is_named = document.path.name.startswith("promptfooconfig")
    if has_provider and ("redteam" in document or ("prompts" in document and (has_work or is_named))):
        return "promptfoo"
    if document["checklist"].is_list and document["type"].value.data == "weighted_checklist":
        return "Tessl"
    return None
