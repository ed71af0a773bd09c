"""The plan, which is what the first stage gives to the second."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from functools import cached_property
from pathlib import Path
from typing import Any

from attrs import frozen

from skilleval._containers.image import Image
from skilleval._core.case import Case
from skilleval._record.info import AgentInfo, CaseInfo, Fingerprint, SkillInfo, SuiteInfo
from skilleval._record.reward import Reward
from skilleval._record.run import Run
from skilleval._record.thresholds import Threshold
from skilleval._runner.job import JobSpec, Setup
from skilleval._runner.plan.inputs import PlannedInputs
from skilleval._runner.plan.judge_models import BoundJudge, JudgeModels
from skilleval._suite.config_parts import Provenance
from skilleval._suite.hooks import Hooks


@frozen(kw_only=True)
class PlannedCase:
    """A case, with its judges by name and what the record says about it."""

    case: Case
    info: CaseInfo
    judges: Mapping[str, BoundJudge]
    sources: Mapping[Path, str]
    """The files that its judges judge by, each with a hash of the content that was planned."""


@frozen(kw_only=True, eq=False)
class Plan:
    """One version of a suite, checked and hashed."""

    name: str
    provenance: Provenance
    setup: Setup
    job_specs: tuple[JobSpec, ...]
    cases: Mapping[str, PlannedCase]
    inputs: PlannedInputs
    judge_models: JudgeModels
    model: str | None
    """The config's model for the agent."""
    hooks: Hooks
    reward: Reward | None
    thresholds: Mapping[str, Threshold]
    mlflow: Mapping[str, Any] | None
    skill: SkillInfo | None
    suite: SuiteInfo
    revision: str
    agents: tuple[Fingerprint, ...]
    """The fingerprint of its agent or, for a rescore, those of the stored run."""
    warnings: tuple[str, ...]
    notes: tuple[str, ...] = ()
    """For the record, like the warnings, but not raised."""
    held_back: tuple[str, ...] = ()
    """What the agent does not get, though 0.1.0 would have staged it."""
    as_released: Callable[[], Plan] | None = None
    """Where something is held back: makes the plan that 0.1.0 would have, to check a run that it began against."""
    judges_pairs: bool = False
    """Whether a model will also judge its trials against those of a baseline."""
    source: Run | None = None
    """For a rescore: the run whose attempts are judged. No agent runs then."""

    @property
    def agent(self) -> AgentInfo:
        """The agent that does the work. Its version is known once its backend has been entered."""
        if self.source is not None:
            return self.source.info.agent
        backend = self.setup.backends[0]
        return AgentInfo(name=backend.name, version=backend.version, model=backend.model or self.model)

    @cached_property
    def images(self) -> Mapping[str, Image]:
        """Case id -> its image, for the cases that run in a container."""
        return {case_id: spec.image for spec in self.job_specs if spec.image for case_id in spec.case_keys}

    @property
    def folder(self) -> Path:
        """The folder of what is under test: the skill's, or else the project's."""
        return self.setup.skill.skill.path if self.setup.skill else self.provenance.root
