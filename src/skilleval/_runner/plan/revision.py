"""The hashes in a run's record. Every release must give the same ones for the same suite."""

from __future__ import annotations

from collections.abc import Mapping

from attrs import fields

from skilleval._collect.keys import annotated_files
from skilleval._core.case import Case
from skilleval._core.chat import model_name
from skilleval._core.harbor import task_of
from skilleval._core.score import TRIGGER
from skilleval._io.files import source_files
from skilleval._record.info import SkillInfo, SuiteInfo
from skilleval._runner.job import Setup
from skilleval._runner.plan.hashing import Hasher
from skilleval._runner.plan.judge_models import BoundJudge
from skilleval._suite.config import Config


def settings_digests(hasher: Hasher, config: Config, setup: Setup) -> dict[str, str]:
    """A hash for each setting that is not at its default. Folders count by the files that the agent gets."""
    values = {
        field.name: getattr(config, field.name) for field in fields(Config) if field.metadata.get("setting", True)
    }
    # What comes with the skill is in the agent's fingerprint instead.
    found = setup.surroundings
    unlisted = found.plugin.folder if found.plugin and not found.plugin.is_listed else None
    values |= {
        "outputs": setup.collector.outputs,
        "resources": {name: path for name, path in setup.project_files.items() if name not in found.linked} or (),
        "plugins": {name: files for name, files in setup.plugins.items() if name != unlisted} or (),
        "other_skills": tuple(other.files for other in setup.other_skills if other.skill.slug not in found.siblings),
    }
    defaults = Config(root=config.root)
    return {name: hasher.digest(value) for name, value in values.items() if value != getattr(defaults, name)}


def case_digest(hasher: Hasher, case: Case) -> str:
    """A hash of what the agent is given for a case."""
    given = (case.prompt, case.input, case.files, case.overrides)
    task = task_of(case)
    if task is None:
        return hasher.digest(given)
    # Without the skills, which are what differs between two arms.
    folder, skills = task.environment.folder, task.environment.skills_folder
    context = dict(source_files(folder, lambda path: path == skills)) if folder.is_dir() else {}
    return hasher.digest((given, task.environment, context))


def judge_digests(
    hasher: Hasher, case: Case, judges: Mapping[str, BoundJudge], should_trigger: bool | None
) -> dict[str, str]:
    """Judge name -> a hash of the judge, its model, and the answers that it judges this case by."""
    answers = (case.annotations, case.reference, [file for _, file in annotated_files(case)])
    digests = {name: hasher.digest((bound.judge, _model_of(bound), answers)) for name, bound in judges.items()}
    return digests if should_trigger is None else {TRIGGER: str(should_trigger).lower(), **digests}


def revision_of(hasher: Hasher, suite: SuiteInfo, skill: SkillInfo | None) -> str:
    """One hash for the settings, the cases, the judges and the skill."""
    cases = [(case.id, case.digest, case.judges) for case in suite.cases]
    return hasher.digest((suite.settings, cases, skill and skill.digest))


def _model_of(bound: BoundJudge) -> str | None:
    if bound.agent is not None:
        return f"{bound.agent.name}:{bound.agent.model}"
    # Most functions never use the model that they are offered, and must not change with it.
    return None if bound.model is None or bound.needs.model_use == "offered" else model_name(bound.model)
