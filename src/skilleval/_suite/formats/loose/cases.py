"""One entry as a Case."""

from __future__ import annotations

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from skilleval._core.case import Case
from skilleval._parsing.document import Node
from skilleval._suite.formats.loose import keys
from skilleval._suite.formats.loose.checks import Checks
from skilleval._suite.formats.loose.conduct import conduct_sentences
from skilleval._suite.formats.loose.entries import Entry
from skilleval._suite.formats.loose.fixtures import Fixtures
from skilleval._suite.formats.loose.keys import Fields, each_of, is_filled, is_scalar, spelled
from skilleval._suite.formats.loose.routing import (
    SuiteSkills,
    alternative_skills,
    expected_skills,
    forbidden_skills,
    names_in,
    routing_judges,
)
from skilleval.judges._expectations import AGREES_WITH_REFERENCE


def read_case(
    entry: Entry, case_id: str, *, folders: list[Path], skills: SuiteSkills, inherited: Mapping[str, Any]
) -> Case | None:
    """The case that an entry describes. `inherited` is added to its annotations."""
    node, fields = entry.node, entry.fields
    own_skill = entry.skill or entry.fields.text(*keys.SKILL, *keys.TARGET_SKILL)
    annotations = dict(inherited) | ({"skill": entry.skill} if entry.skill else {})
    tags = [own_skill] if own_skill else []
    if not node.is_mapping:
        if node.is_list:
            node.complain('expected a case, found a list. Write it as {"prompt": "..."}.')
            return None
        prompt = node.required_text("Say what the agent is asked.")
        return Case(case_id, prompt, should_trigger=entry.should_trigger, tags=tags, annotations=annotations)

    slips = _refuse_slips(fields)
    fields.scalar(*keys.ID)
    prompt = fields.text(*keys.PROMPT) or ""
    inputs = (
        fields.use("input").mapping() if any(field.is_mapping for field in fields.present("input").values()) else {}
    )
    if not prompt and isinstance(inputs.get("prompt"), str):
        prompt = inputs["prompt"]
    if not prompt and not inputs and not slips.intersection(keys.PROMPT):
        asked = next(iter(fields.present(*keys.PROMPT).values()), node["prompt"])
        asked.required_text("Say what the agent is asked.")
    checks = Checks(is_validators=entry.is_validators)
    for name, field in fields.present().items():
        if name in keys.CHECKS and not isinstance(field.value.data, bool):
            checks.add(name, fields.use(name))
            if any(item.is_mapping for item in each_of(field)):
                annotations[name] = field.plain()
    reference = _reference(fields, checks)
    files = Fixtures(folders).read(fields, prompt)
    should_trigger = _flag(entry, fields, skills)
    is_unjudged = should_trigger is None and not (checks.judges or checks.sentences or reference)
    expects_own = any(name in skills.own_names for name in expected_skills(fields))
    if is_unjudged and expects_own and not alternative_skills(fields):
        fields.use(next(iter(fields.present(*keys.EXPECTED_SKILLS)), "expected_skill"))
        should_trigger = True
    if conduct := conduct_sentences(fields, skills.folders):
        is_reference_alone = reference and not (checks.judges or checks.sentences)
        checks.sentences += [AGREES_WITH_REFERENCE, *conduct] if is_reference_alone else conduct
    checks.judges += routing_judges(fields, skills, should_trigger)
    if skills.catalogue:
        should_trigger = None
        tags += expected_skills(fields)
    tags += [_tag(tag) for tag in each_of(fields.use("tags")) if is_scalar(tag)]
    seconds = fields.scalar("timeout_seconds")
    if seconds is None and entry.is_validators:
        seconds = fields.apply("timeout").get("timeout")
    timeout = seconds.number(least=0) if seconds else None
    annotations |= {name: field.plain() for name, field in fields.present(*keys.FIXTURES, *keys.EXPECTED_SKILL).items()}
    for key, field in fields.unused().items():
        annotations[key] = field.plain()
        if not fields.is_applied(key):
            keys.report_if_it_matters(key, field)
    return node.build(
        Case,
        case_id,
        prompt,
        input=inputs,
        files=files,
        annotations=annotations,
        expectations=checks.sentences,
        reference=reference,
        judges=checks.judges,
        should_trigger=should_trigger,
        tags=dict.fromkeys(tags),
        overrides={} if timeout is None else {"timeout": timeout},
    )


def _tag(node: Node) -> str:
    return (node.text() or "").strip()


def _refuse_slips(fields: Fields) -> set[str]:
    meant = set()
    for key, field in fields.unused().items():
        if (name := keys.slip_for(key)) and not fields.has(name):
            field.complain(f'unknown key. Did you mean "{name}"?')
            meant.add(name)
    return meant


def _reference(fields: Fields, checks: Checks) -> str | None:
    for name, node in fields.present(*keys.REFERENCE).items():
        is_sentences = node.is_list and all(isinstance(item.value.data, str) for item in node.items())
        has_checks = node.is_mapping and any(spelled(key) in keys.CHECKS for key in node.value.data)
        if name.startswith("expected") and (is_sentences or has_checks):
            checks.add("expectations", fields.use(name))
        elif is_filled(node) and not is_scalar(node):
            return json.dumps(fields.use(name).plain(), ensure_ascii=False)
        elif (text := fields.text(name)) is not None:
            return text
        else:
            fields.use(name)
    return None


def _flag(entry: Entry, fields: Fields, skills: SuiteSkills) -> bool | None:
    said = [(fields.use(name), True) for name in fields.present(*keys.FLAG)]
    said += [(node, True) for node in fields.apply(*keys.ACTIVATION).values()]
    opposites = [(fields.use(name), False) for name in fields.present(*keys.OPPOSITE_FLAG)]
    forbidden = forbidden_skills(fields)
    said += [(node, sense) for node, sense in opposites if not names_in(node)]
    flags = {flag == sense for node, sense in said if (flag := node.flag()) is not None}
    if any(name in skills.own_names for name in forbidden):
        flags.add(False)
    if entry.should_trigger is not None:
        flags.add(entry.should_trigger)
    if len(flags) > 1:
        (said[0][0] if said else fields.node).complain("this case is marked both to trigger and not to. Keep one.")
    for name in fields.present(*keys.EXPECTED_SKILL):
        node = fields.use(name)
        if flags or skills.catalogue:
            continue
        if not node.is_set or (is_scalar(node) and _tag(node).lower() == "none"):
            flags.add(False)
        elif any(is_scalar(item) and _tag(item) in skills.own_names for item in each_of(node)):
            flags.update([] if alternative_skills(fields) else [True])
    return next(iter(flags), None)
