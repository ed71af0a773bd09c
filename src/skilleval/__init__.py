"""Evaluate Agent Skills and prompts with real agents."""

from skilleval import backends, events, export, improve, judges, models, stats
from skilleval._collect.collector import Collector
from skilleval._collect.output import Output
from skilleval._collect.outputs import Outputs
from skilleval._compare.comparison import Comparison, compare
from skilleval._compare.history import History
from skilleval._compare.matrix import Matrix
from skilleval._core.case import Case
from skilleval._core.context import Context, Judge
from skilleval._core.errors import ConfigError, SkillEvalError, SkillEvalWarning, UnavailableError
from skilleval._core.score import Score
from skilleval._core.task import Task
from skilleval._record.gate import Gate
from skilleval._record.run import Run
from skilleval._record.trial import Trial
from skilleval._runner.cluster.executor import RayExecutor
from skilleval._runner.many import run_all, run_all_sync
from skilleval._runner.run_set import RunSet
from skilleval._runner.runner import Runner
from skilleval._suite.config import Config
from skilleval._suite.dataset import Dataset
from skilleval._suite.discovery import discover
from skilleval._suite.examples import install_examples
from skilleval._suite.hooks import Hook, HookContext
from skilleval._suite.skill import Skill
from skilleval._suite.steps import Step
from skilleval._suite.tool_rules import ToolRule
from skilleval.backends._tool import Tool
from skilleval.judges._base import judge

__all__ = [
    "Case",
    "Collector",
    "Comparison",
    "Config",
    "ConfigError",
    "Context",
    "Dataset",
    "Gate",
    "History",
    "Hook",
    "HookContext",
    "Judge",
    "Matrix",
    "Output",
    "Outputs",
    "RayExecutor",
    "Run",
    "RunSet",
    "Runner",
    "Score",
    "Skill",
    "SkillEvalError",
    "SkillEvalWarning",
    "Step",
    "Task",
    "Tool",
    "ToolRule",
    "Trial",
    "UnavailableError",
    "backends",
    "compare",
    "discover",
    "events",
    "export",
    "improve",
    "install_examples",
    "judge",
    "judges",
    "models",
    "run_all",
    "run_all_sync",
    "stats",
]
