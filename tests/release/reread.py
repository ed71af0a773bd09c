"""Files that 0.1.0 read differently, and an unfinished run of each.

`python -m tests.release.reread` adds the runs that are missing. It uses the release's own source, and replaces nothing.
"""

import io
import json
import os
import shutil
import subprocess
import sys
import tempfile
import zipfile
from contextlib import chdir
from pathlib import Path

import skilleval as se
from skilleval import events, models
from tests.release.pin import RELEASES, ROOT, git
from tests.support import make_skill, write

RUNS = Path(__file__).with_name("reread_runs")
OWN = "skills/tea/evals/evals.json"
CASE = {"id": "cup", "prompt": "Brew", "contains": "3 min"}
SCENARIO = {"name": "cup", "prompt": "Brew", "assertions": [{"type": "output_contains", "value": "3 min"}]}
SETUP = {"setup": {"files": [{"path": "menu.txt", "content": "sencha"}]}, "timeout": 90, "expect_activation": True}
HARNESS = {
    "execution": {"skill": "tea", "arguments": "{prompt}"},
    "dataset": {"path": "cases"},
    "judges": [{"name": "clean", "check": 'return not outputs["modified_files"], "no edits"'}],
}
LAYOUTS = {
    "prefixed": {OWN: [CASE | {"assertions": ["response_contains:3 min"]}]},
    "double-negative": {OWN: [CASE | {"assertions": [{"description": "Should not boil", "expected": False}]}]},
    "sibling": {OWN: [CASE | {"expected_skill": "bikes", "expect_tools": ["bash"]}]},
    "target-skill": {"evals/evals.json": {"target_skill": "tea", "evals": [CASE]}},
    "file-name": {"evals/tea-eval.json": [CASE]},
    "no-skill": {"evals/evals.json": [CASE]},
    "catalogue": {"evals/evals.json": [CASE | {"id": name, "expected_skill": name} for name in ("tea", "bikes")]},
    "plugin": {OWN: [CASE], ".claude-plugin/plugin.json": {"name": "kitchen"}},
    "marketplace": {OWN: [CASE], ".claude-plugin/marketplace.json": {"plugins": [{"name": "kitchen", "source": "./"}]}},
    "validator": {"tests/tea/eval.yaml": {"scenarios": [SCENARIO | SETUP]}},
    "harness": {"eval.yaml": HARNESS, "cases/cup/input.yaml": {"prompt": "Brew"}},
}


def lay_out(name):
    Path(".git").mkdir()
    make_skill("skills/tea"), make_skill("skills/bikes")
    for path, data in LAYOUTS[name].items():
        write(path, json.dumps(data, indent=1))


class Agent:
    """Costs 0.25 a trial. `trials` has the number of each."""

    def __init__(self):
        self.trials = []

    def __call__(self, task):
        self.trials.append(task.trial)
        if task.skill:
            task.emit(events.SkillLoaded(task.skill.name))
        task.emit(events.Usage(cost_usd=0.25))
        return "Steep for 3 min."


class Grader:
    """Passes one expectation."""

    name = "grader"

    async def __call__(self, request):
        verdict = {"number": 1, "quote": "Steep", "reason": "It does.", "passed": True}
        return models.Reply(json.dumps({"verdicts": [verdict]}), usage=events.Usage(cost_usd=0))


def options(agent):
    return {"backend": agent, "judge_model": Grader(), "runs_dir": "runs", "concurrency": 1, "progress": False}


def write_runs(source):
    assert Path(se.__file__).is_relative_to(source), "This is not the library of the release."
    for name in (name for name in LAYOUTS if not (RUNS / name).exists()):
        with tempfile.TemporaryDirectory() as folder, chdir(folder):
            lay_out(name)
            (run,) = se.run_all_sync(trials=2, run_id="all", max_cost_usd=0.25, **options(Agent())).runs.values()
            assert (run.state, len(run.trials)) == ("unfinished", 1)
            shutil.copytree(run.path, RUNS / name / run.id, ignore=shutil.ignore_patterns(".gitignore", "*lock"))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        zipfile.ZipFile(io.BytesIO(git("archive", "--format=zip", RELEASES[0].commit, "src"))).extractall(scratch)
        script = "import sys; from tests.release.reread import write_runs; write_runs(sys.argv[1])"
        env = os.environ | {"PYTHONPATH": os.pathsep.join([f"{scratch}/src", str(ROOT)])}
        subprocess.run([sys.executable, "-c", script, scratch], env=env, check=True)
