"""All that this package takes from the rest of skilleval, so that what it needs beyond the public API is plain."""

from __future__ import annotations

import os
from collections.abc import Mapping
from pathlib import Path

from skilleval._collect.keys import annotated_files
from skilleval._compare.comparison import ALPHA, Comparison, compare
from skilleval._compare.history import History
from skilleval._compare.sentences import p_text, verdict_line
from skilleval._core.case import Case
from skilleval._core.chat import model_name
from skilleval._core.display import Reported
from skilleval._core.effects import Call, EffectState, Receipt
from skilleval._core.errors import (
    ConfigError,
    Problem,
    SkillEvalError,
    UnavailableError,
    raise_problems,
    require_int,
    suggest,
    warn,
)
from skilleval._core.events import Usage, known_sum
from skilleval._core.logs import shorten
from skilleval._core.paths import absolute, as_paths, relative_path
from skilleval._core.score import TRIGGER
from skilleval._core.wording import format_list, pluralize
from skilleval._io.files import StrPath, copy_file, display_path, replace_file, repository_root, sha256
from skilleval._io.progress import announce
from skilleval._io.scratch import open_scratch_dir, temporary_folder
from skilleval._io.sync import in_thread, in_thread_regardless, sync_twin
from skilleval._io.text import decode, encode, json_bytes, text_or_bytes
from skilleval._io.yaml_text import yaml_text
from skilleval._parsing.frontmatter import split_front_matter
from skilleval._parsing.reading import read_text
from skilleval._parsing.skill import Skill, skill_file
from skilleval._record.review import Review
from skilleval._record.run import Run
from skilleval._record.store import private_folder
from skilleval._record.trial import Trial
from skilleval._runner.arm import checked_run_id, new_run_id
from skilleval._runner.panel import AnyModel, Panel
from skilleval._runner.runner import Cases, Runner
from skilleval._runner.staging import Staging, Version
from skilleval._suite.config import Config
from skilleval._suite.dataset import Dataset, answer_files
from skilleval._suite.lint import Finding, has_phrase
from skilleval._suite.templates import case_fields, render
from skilleval.backends._programs.base import Program
from skilleval.backends._registry import installed_program
from skilleval.export._atif_reader import read_trace
from skilleval.judges._base import source_files_of
from skilleval.judges._evidence import Exhibit, fenced
from skilleval.models._journalled import ask_model
from skilleval.models._json_reply import ask_json, closed_object
from skilleval.stats._planning import holm

__all__ = [
    "ALPHA",
    "TRIGGER",
    "AnyModel",
    "Call",
    "Case",
    "Cases",
    "Comparison",
    "Config",
    "ConfigError",
    "Dataset",
    "EffectState",
    "Exhibit",
    "Finding",
    "History",
    "Panel",
    "Problem",
    "Receipt",
    "Reported",
    "Review",
    "Run",
    "Runner",
    "Skill",
    "SkillEvalError",
    "StrPath",
    "Trial",
    "UnavailableError",
    "Usage",
    "absolute",
    "agent_files",
    "annotated_files",
    "announce",
    "as_paths",
    "ask_json",
    "ask_model",
    "case_fields",
    "checked_run_id",
    "closed_object",
    "compare",
    "copy_file",
    "decode",
    "display_path",
    "encode",
    "fenced",
    "format_list",
    "has_phrase",
    "holm",
    "in_thread",
    "in_thread_regardless",
    "installed_program",
    "interleaver",
    "json_bytes",
    "known_sum",
    "model_name",
    "new_run_id",
    "open_scratch_dir",
    "p_text",
    "pluralize",
    "private_folder",
    "raise_problems",
    "read_text",
    "read_trace",
    "relative_path",
    "render",
    "replace_file",
    "repository_root",
    "require_int",
    "sha256",
    "shorten",
    "skill_file",
    "split_front_matter",
    "suggest",
    "sync_twin",
    "temporary_folder",
    "text_or_bytes",
    "usual_model",
    "verdict_line",
    "warn",
    "with_answers_hidden",
    "yaml_text",
]


def with_answers_hidden(config: Config) -> Config:
    """A run hides the answers of its own dataset, in the skill's own folder. This holds for any cases, and any copy."""
    answers = [*answer_files(config.dataset), *source_files_of(config.judges)]
    answers += [skill.path / "evals"] if (skill := config.load_skill()) else []
    return config.evolve(hidden=tuple(dict.fromkeys((*config.hidden, *answers))))


def interleaver(runner: Runner, config: Config) -> Runner:
    """A runner whose matrix does not warn about verdicts that nobody will read."""
    other = runner.evolve(config)
    other._gives_verdicts = False
    return other


def agent_files(config: Config) -> Mapping[str, Path]:
    """What the agent gets of the skill or, with no skill, of the project. It blocks."""
    staging = Staging(config, Version(), with_answers_hidden(config).hidden, takes_plugins=True)
    raise_problems(staging.problems)
    return staging.skill.files if staging.skill else staging.project_files


def usual_model(runner: Runner) -> AnyModel | None:
    """The runner's judge model, or else its agent program."""
    backend = runner._options["backend"]
    program = backend if isinstance(backend, Program) else None
    return runner._options["judge_model"] or runner.config.judge_model or os.environ.get("EVAL_JUDGE_MODEL") or program
