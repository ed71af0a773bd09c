"""A released name is never withdrawn, so adding one here is a decision."""

import ast
import inspect
import subprocess
import sys
from importlib import import_module

import pytest

NAMES = {
    "skilleval": """
        Case Collector Comparison Config ConfigError Container Context Dataset Gate History Hook HookContext Judge
        Matrix Output Outputs RayExecutor Run RunSet Runner Score Skill SkillEvalError SkillEvalWarning Step Task Tool
        ToolRule Trial UnavailableError backends compare discover events export improve install_examples judge
        judges models results run_all run_all_sync runs stats
    """,
    "skilleval.backends": """
        ACP Agent AgentFailed Backend ClaudeCode Codex Command Gemini Local OpenCode Oracle Settings TransientError
    """,
    "skilleval.judges": """
        AgentJudge Budget Command ConsultedDocs Contains FileExists Golden InlineCheck JsonSchema MinPages
        NoToolErrors Regex Rubric SkillUsed ToolCalled ToolOrder
    """,
    "skilleval.models": """
        Anthropic Image Local Model OpenAI Prices Reply Request ToolSpec TransientError Turn
    """,
    "skilleval.events": """
        AgentEvent Event Message Progress RunFinished RunStarted SkillLoaded ToolCall ToolResult TrialFinished
        TrialStarted Usage
    """,
    "skilleval.results": """
        AgentInfo Agreement BoundTool CaseChange Change Check Estimate FileState Files Finding Fingerprint
        Guard HarborExport InstalledExamples
        Iteration JudgeChange Log Logs MatrixCell Origin Pair Pairwise Problem Review Reward Routing RunInfo
        RunSummary SkillInfo Tally
        Suites Threshold TrialReview Triggering UncertainCall
    """,
    "skilleval.stats": """
        Difference compare_rounds compare_scores pass_all_k pass_at_k
    """,
    "skilleval.export": """
        AtifReplay atif csv evalhub harbor junit markdown mlflow skill_creator
    """,
    "skilleval.improve": """
        Analysis Attempt Generation Mutant Optimization Sabotage analyze analyze_sync generate generate_sync
        optimize optimize_sync sabotage sabotage_sync
    """,
    "skilleval.testing": """
        Answer Fault ModelRequest ScriptedModel check_backend check_backend_sync context
    """,
}


@pytest.mark.parametrize("path", NAMES)
def test_the_public_names(path):
    module = import_module(path)

    assert sorted(module.__all__) == sorted(NAMES[path].split())
    assert set(module.__all__) <= set(dir(module))
    for name in module.__all__:
        if inspect.iscoroutinefunction(getattr(module, name)):
            assert f"{name}_sync" in module.__all__


@pytest.mark.parametrize("path", NAMES)
def test_type_checkers_see_the_same_things_as_programs(path):
    module = import_module(path)
    imports = [each for each in ast.walk(ast.parse(inspect.getsource(module))) if isinstance(each, ast.ImportFrom)]
    homes = {alias.name: each.module for each in imports for alias in each.names}

    for name in module.__all__:
        assert name.endswith("_sync") or getattr(import_module(homes[name]), name) is getattr(module, name)


def test_the_main_objects_import_nothing_heavy():
    script = "from skilleval import Collector, Config, Dataset, History, Judge, Runner; import sys; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", script], check=True, capture_output=True, text=True).stdout.split()

    assert {"httpx", "jinja2", "jsonschema", "markdown_it", "psutil", "ruamel", "tqdm", "ray"}.isdisjoint(loaded)
