"""Tests each edit of a skill against the best version so far, and keeps the history."""

import shutil
import tempfile
from pathlib import Path

from stand_in import SKILL, agent

import skilleval as se

finished = (SKILL / "SKILL.md").read_text(encoding="utf-8")
first_draft = finished.partition("## Building")[0]
edits = {
    "Add the building": finished,
    "Reword the opening": finished.replace("You answer questions", "Answer questions"),
}

with tempfile.TemporaryDirectory() as scratch:
    skill = Path(shutil.copytree(SKILL, Path(scratch, SKILL.name)))
    history = se.History(Path(scratch, "history"))
    runner = se.Runner(skill, backend=agent)

    (skill / "SKILL.md").write_text(first_draft, encoding="utf-8")
    history.add(runner.run_sync(trials=3), note="First draft")

    for note, text in edits.items():
        assert history.current_best is not None
        best = history.restore(history.current_best, Path(scratch, history.current_best, SKILL.name))
        (skill / "SKILL.md").write_text(text, encoding="utf-8")

        step = runner.compare_sync(baseline=best)
        print(f"{note}: {step.verdict_line}")
        history.add(step, note=note)  # It becomes the best only when the verdict is "better".

    print(history)
    print(f"Report: {history.report('eval/history.html')}")
