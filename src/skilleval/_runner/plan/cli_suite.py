"""What is special about a suite that names its own command, with eval.yaml's `cli` runner."""

from __future__ import annotations

from collections.abc import Iterator

from skilleval._core.errors import ConfigError
from skilleval._runner.plan.staging import OWN_VERSION, Version
from skilleval._suite.config import Config
from skilleval._suite.skill_search import skill_folder
from skilleval.backends import Agent, Backend, ClaudeCode, Codex, Gemini, Local, OpenCode
from skilleval.backends._task import AdvisoryBudget, AdvisoryModel
from skilleval.backends._templated.backend import CliRunner


def skill_label(config: Config, backend: Backend, version: Version) -> str | None:
    """The config's skill, where it names no folder and is only a word for the command."""
    if not isinstance(config.backend, CliRunner) or not isinstance(config.skill, str) or config.steps:
        return None
    if version != OWN_VERSION or isinstance(backend, Agent | ClaudeCode | Codex | Gemini | Local | OpenCode):
        # These agents need the skill's files, and so does a comparison of versions.
        return None
    try:
        return None if skill_folder(config.skill, config.root) else config.skill
    except ConfigError:
        return None


def cli_notes(config: Config, backend: Backend, label: str | None) -> Iterator[str]:
    """Names what the file sets and the run goes without."""
    if label is not None:
        yield f'No skill was installed: no folder is called "{label}", so the command gets only that name.'
    if isinstance(config.model, AdvisoryModel) and "model" not in backend.supports:
        yield f"The command has no {{model}}, so it was not told to use {config.model}."
    if isinstance(config.max_budget_usd, AdvisoryBudget) and "max_budget_usd" not in backend.supports:
        yield f"The command has no {{max_budget_usd}}, so nothing kept it within ${config.max_budget_usd:g}."
