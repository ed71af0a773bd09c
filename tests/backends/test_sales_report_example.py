"""The example skill that makes a workbook and a memo, through the real Claude Code."""

import os
import shlex
import sys
from pathlib import Path

import pytest

import skilleval as se
from skilleval.events import ToolCall
from skilleval.testing import ScriptedModel

pytestmark = pytest.mark.agents

SKILL = Path(__file__).parents[2] / "examples/skills/sales-report"
BUILD = "python .claude/skills/sales-report/scripts/report.py sales.csv output"
TYPE_IN_TOTALS = """
import openpyxl
openpyxl.load_workbook("output/sales.xlsx", data_only=True).save("output/sales.xlsx")
"""


@pytest.mark.parametrize(
    ("command", "failed", "exit_code"),
    [(BUILD, [], 0), (f"{BUILD} && python -c {shlex.quote(TYPE_IN_TOTALS)}", ["formulas"], 1)],
    ids=["right", "typed in"],
)
def test_a_right_workbook_passes_and_typed_in_totals_fail(claude, command, failed, exit_code):
    steps = [ToolCall("Skill", {"skill": "sales-report"}), ToolCall("Bash", {"command": command}), "Done."]
    config = se.Config.load(SKILL).evolve(
        env={"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}
    )

    with ScriptedModel(lambda request: "3 min." if "green tea steep" in request.text else steps[request.turn]) as model:
        run = se.Runner(config, backend=claude(model), runs_dir="runs").run_sync()

    failures = {
        trial.case_id: [name for name, score in trial.scores.items() if score.value is not True] for trial in run.trials
    }
    assert failures == {"march": failed, "april": failed, "unrelated": []}
    assert run.gate.exit_code == exit_code
