"""What the jobs here need to know about a config and its runner."""

from __future__ import annotations

from collections.abc import Mapping
from pathlib import Path

from skilleval._core.errors import (
    raise_problems,
)
from skilleval._runner.plan.judge_models import AnyModel, default_model
from skilleval._runner.plan.planner import hidden_files
from skilleval._runner.plan.staging import OWN_VERSION, Staging
from skilleval._runner.runner import Runner, options_of
from skilleval._suite.config import Config
from skilleval._suite.config_parts import workspace_spec_of
from skilleval.backends._programs.base import Program


def with_answers_hidden(config: Config) -> Config:
    """A run hides the answers of its own dataset, in the skill's own folder. This holds for any cases, and any copy."""
    answers = hidden_files(config)
    answers += [skill.path / "evals"] if (skill := config.load_skill()) else []
    return config.evolve(hidden=tuple(dict.fromkeys(answers)))


def agent_files(config: Config) -> Mapping[str, Path]:
    """What the agent gets of the skill or, with no skill, of the project. It blocks."""
    staging = Staging(workspace_spec_of(config), OWN_VERSION, with_answers_hidden(config).hidden, takes_plugins=True)
    raise_problems(staging.problems)
    return staging.skill.files if staging.skill else staging.project_files


def usual_model(runner: Runner) -> AnyModel | None:
    """The runner's judge model, or else its agent program."""
    options = options_of(runner)
    program = options.backend if isinstance(options.backend, Program) else None
    return default_model(options.judge_model, runner.config.judge_model) or program
