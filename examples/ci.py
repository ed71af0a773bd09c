"""Gates a pull request on a skill's cases: python ci.py SKILL_FOLDER. github-workflow.yml runs it."""

import os
import sys

import skilleval as se
from skilleval import backends, export


def gate(skill: str, backend: backends.Backend) -> int:
    """0 is green, 1 is red, and 2 means that it could not be measured."""
    try:
        run = se.Runner(skill, backend=backend).run_sync(trials=3)
    except se.SkillEvalError as error:
        print(error, file=sys.stderr)
        return 2
    print(run)
    export.markdown(run, os.environ.get("GITHUB_STEP_SUMMARY", "eval/summary.md"))
    export.junit(run, "eval/junit.xml")
    run.report("eval/report.html")
    return run.gate.exit_code


if __name__ == "__main__":
    raise SystemExit(gate(sys.argv[1], backends.ClaudeCode("claude-haiku-4-5")))
