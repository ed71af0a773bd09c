"""Cases that name the skills which must fire, or must not, as SkillUsed judges."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from pathlib import Path

from attrs import frozen

from skilleval._parsing.document import Node
from skilleval._suite.formats.loose import keys
from skilleval._suite.formats.loose.keys import Fields, each_of, is_scalar
from skilleval.judges import SkillUsed

_NOT_NAMES = ("none", "neither", "null", "true", "false", "yes", "no", "y", "n", "on", "off", "1", "0")


@frozen
class SuiteSkills:
    """The skills of a suite, as its cases need to know them."""

    own_names: Collection[str]
    """What the skill under test goes by."""
    folders: Sequence[Path] = ()
    """The folders of the skill under test and of its `siblings`."""
    siblings: Collection[str] = ()
    """The other skills that its cases name, and that were found."""
    catalogue: Sequence[str] = ()
    """For a suite that routes between skills and tests no single one: all that its cases name."""
    installed: Sequence[str] = ()
    """Those, and their neighbours."""


def expected_skills(fields: Fields) -> list[str]:
    plural = () if fields.node.findings.as_released else keys.EXPECTED_SKILLS
    nodes = fields.present(*keys.EXPECTED_SKILL, *plural).values()
    return [name for node in nodes for name in names_in(node)]


def forbidden_skills(fields: Fields) -> list[str]:
    """The names in "should_not_trigger", which more often holds true or false."""
    nodes = fields.present(*keys.OPPOSITE_FLAG) | fields.apply(*keys.FORBIDDEN_SKILLS)
    return [name for node in nodes.values() for name in names_in(node)]


def alternative_skills(fields: Fields) -> list[str]:
    """The skills that may fire in place of the expected one."""
    return [name for node in fields.apply(*keys.ALTERNATIVE_SKILLS).values() for name in names_in(node)]


def routing_judges(fields: Fields, skills: SuiteSkills, should_trigger: bool | None) -> list[SkillUsed]:
    """The checks of other skills than the one under test, which has the case's `should_trigger`."""
    if fields.node.findings.as_released:
        return []
    absent = [name for name in forbidden_skills(fields) if name not in skills.own_names]
    expected = expected_skills(fields) if skills.catalogue else _expected_beside(fields, skills, should_trigger)
    if skills.catalogue:
        said = [fields.use(name) for name in fields.present(*keys.EXPECTED_SKILL, *keys.EXPECTED_SKILLS)]
        if should_trigger is False:
            absent, expected = [*absent, *(expected or skills.catalogue)], []
        elif said and not expected:
            # "neither" leaves room for a skill that the file is not about.
            is_neither = any(is_scalar(node) and str(node.text()).strip().lower() == "neither" for node in said)
            absent += skills.catalogue if is_neither else skills.installed
    alternatives = alternative_skills(fields)
    return [
        *(SkillUsed(name, alternatives=alternatives) for name in expected),
        *(SkillUsed(name, absent=True) for name in dict.fromkeys(absent) if name not in alternatives),
    ]


def _expected_beside(fields: Fields, skills: SuiteSkills, should_trigger: bool | None) -> list[str]:
    """In a suite with a skill under test: the expected skills that `should_trigger` does not stand for."""
    expected = []
    for key, node in fields.present(*keys.EXPECTED_SKILL, *keys.EXPECTED_SKILLS).items():
        fields.apply(key)
        for name in names_in(node):
            if name in skills.siblings or (name in skills.own_names and should_trigger is None):
                expected.append(name)
            elif name not in skills.own_names:
                node.leave_out(f'no skill "{name}" was found, so nothing checks that it fires. Correct the name.')
    return expected


def names_in(node: Node) -> list[str]:
    texts = [item.value.data.strip() for item in each_of(node) if is_scalar(item) and isinstance(item.value.data, str)]
    return [text for text in texts if text and text.lower() not in _NOT_NAMES]
