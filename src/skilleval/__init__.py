"""Evaluate Agent Skills and prompts with real agents."""

import typing as _typing

from skilleval._core.lazy import lazy_names as _lazy_names
from skilleval._core.lazy import load_for_async_host as _load_for_async_host

__version__ = "0.2.0"

if _typing.TYPE_CHECKING:
    from skilleval import backends, events, export, improve, judges, models, results, stats
    from skilleval._collect.collector import Collector
    from skilleval._collect.output import Output
    from skilleval._collect.outputs import Outputs
    from skilleval._compare.comparison import Comparison, compare
    from skilleval._compare.history import History
    from skilleval._compare.matrix import Matrix
    from skilleval._containers.container import Container
    from skilleval._core.case import Case
    from skilleval._core.errors import ConfigError, SkillEvalError, SkillEvalWarning, UnavailableError
    from skilleval._core.score import Score
    from skilleval._parsing.skill import Skill
    from skilleval._record.gate import Gate
    from skilleval._record.listing import runs
    from skilleval._record.run import Run
    from skilleval._record.trial import Trial
    from skilleval._runner.execute.ray.executor import RayExecutor
    from skilleval._runner.run_set import RunSet
    from skilleval._runner.runner import Runner
    from skilleval._runner.suites import run_all, run_all_sync
    from skilleval._suite.config import Config
    from skilleval._suite.dataset import Dataset
    from skilleval._suite.discovery import discover
    from skilleval._suite.examples import install_examples
    from skilleval._suite.hooks import Hook, HookContext
    from skilleval._suite.steps import Step
    from skilleval._suite.tool_rules import ToolRule
    from skilleval.backends._task import Task
    from skilleval.backends._tools.tool import Tool
    from skilleval.judges._base import judge
    from skilleval.judges._context import Context, Judge
else:
    __getattr__, __dir__ = _lazy_names(
        __name__,
        {
            "_collect.collector": ["Collector"],
            "_collect.output": ["Output"],
            "_collect.outputs": ["Outputs"],
            "_compare.comparison": ["Comparison", "compare"],
            "_compare.history": ["History"],
            "_compare.matrix": ["Matrix"],
            "_containers.container": ["Container"],
            "_core.case": ["Case"],
            "judges._context": ["Context", "Judge"],
            "_core.errors": ["ConfigError", "SkillEvalError", "SkillEvalWarning", "UnavailableError"],
            "_core.score": ["Score"],
            "backends._task": ["Task"],
            "_record.gate": ["Gate"],
            "_record.listing": ["runs"],
            "_record.run": ["Run"],
            "_record.trial": ["Trial"],
            "_runner.execute.ray.executor": ["RayExecutor"],
            "_runner.suites": ["run_all", "run_all_sync"],
            "_runner.run_set": ["RunSet"],
            "_runner.runner": ["Runner"],
            "_suite.config": ["Config"],
            "_suite.dataset": ["Dataset"],
            "_suite.discovery": ["discover"],
            "_suite.examples": ["install_examples"],
            "_suite.hooks": ["Hook", "HookContext"],
            "_parsing.skill": ["Skill"],
            "_suite.steps": ["Step"],
            "_suite.tool_rules": ["ToolRule"],
            "backends._tools.tool": ["Tool"],
            "judges._base": ["judge"],
        },
        modules=["backends", "events", "export", "improve", "judges", "models", "results", "stats"],
    )

__all__ = [
    "Case",
    "Collector",
    "Comparison",
    "Config",
    "ConfigError",
    "Container",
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
    "results",
    "run_all",
    "run_all_sync",
    "runs",
    "stats",
]

_load_for_async_host(["skilleval", "skilleval.backends", "skilleval.judges", "skilleval.models"])
