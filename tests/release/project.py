"""A small project, and the records that a release writes for it."""

import json
import shutil
from pathlib import Path

import anyio

import skilleval as se
from skilleval import events, judges, models
from tests.release import suites
from tests.support import make_skill, write

TRIALS = 3


class Agent:
    """Answers with the skill's text. `calls` has each (case id, trial)."""

    def __init__(self):
        self.calls = []

    def __call__(self, task):
        self.calls.append((task.case_id, task.trial))
        task.emit(events.SkillLoaded(task.skill.name))
        task.emit(events.Usage(input_tokens=7, output_tokens=2, cost_usd=0.25))
        write(task.workspace / "note.txt", task.skill.body.strip())
        return task.skill.body.strip()


class Grader:
    """A paid judge model that passes everything. `asked` has the name of the judge behind each request."""

    name = "grader"

    def __init__(self):
        self.asked = []

    async def __call__(self, request):
        if "Expectations:" in request.turns[0].text:
            self.asked.append("expectations")
            answer = {"verdicts": [{"number": 1, "quote": "Steep", "reason": "It does.", "passed": True}]}
        else:
            self.asked.append("rubric")
            answer = {"reason": "It is.", "passed": True}
        await self.before_answering()
        return models.Reply(json.dumps(answer), usage=events.Usage(cost_usd=0.125))

    async def before_answering(self):
        pass


def config():
    dataset = [se.Case(name, f"Brew a {name}", should_trigger=True, expectations=["Steeps"]) for name in ("cup", "pot")]
    panel = [judges.Contains("3 min"), suites.is_brief, judges.Rubric("Is it polite?")]
    return se.Config(skill="skills/tea", dataset=dataset, judges=panel, thresholds={"trials": {"min_pass_rate": 0.9}})


def runner(agent=None, grader=None, runs_dir="runs", **changes):
    options = {"backend": agent or Agent(), "judge_model": grader or Grader(), "runs_dir": runs_dir, "concurrency": 1}
    return se.Runner(config().evolve(**changes), **options)


def dataset():
    """Cases with every field, and every judge that can be saved."""
    write("menu.csv", "sencha\n")
    with_options, _ = suites.built_ins_with_options()
    cases = [
        se.Case("plain", "Brew", judges=suites.plain_built_ins(), files={"menu.csv": "menu.csv", "raw": b"\xff\0"}),
        se.Case("options", "Brew", judges=with_options, input={"cups": 2}, annotations={"minutes": 3}, tags=["slow"]),
        se.Case("graded", "Brew", expectations=["Steeps"], reference="3 min", overrides={"timeout": 30}),
    ]
    return se.Dataset(cases, drafts=[se.Case("later", "Oil a chain", should_trigger=False)])


def write_records():
    """Writes the project and its records into the current folder."""
    history = se.History("history")
    make_skill(body="Steep.")
    history.add(runner().run_sync(trials=TRIALS, run_id="first"), note="Its run's folder is gone.")
    make_skill()
    history.add(runner().run_sync(trials=TRIALS, run_id="finished"))
    anyio.run(_interrupt_a_run)
    dataset().save("saved/cases.json")
    # The report's script writes this file in a browser. This is the same form.
    review = {"run_id": "finished", "case_id": "pot", "trial": 2, "verdict": "failed"}
    review |= {"judges": {"rubric": "failed"}, "note": "Too curt."}
    feedback = {"format": 1, "saved_at": "2026-01-01T00:00:00.000Z", "runs": ["finished"], "reviews": [review]}
    write("runs/finished/feedback.json", json.dumps(feedback, indent=2))

    shutil.rmtree("runs/first"), shutil.rmtree("runs/.broker/first")
    # These .gitignore files would keep the journals out of git. The library writes them again.
    for path in [*Path().rglob(".gitignore"), *Path().rglob("*lock")]:
        path.unlink()


async def _interrupt_a_run():
    """Stops in the third trial, when its rubric has been paid for and its expectations have not been answered."""

    class Interrupting(Grader):
        async def before_answering(self):
            if self.asked.count("expectations") == 3:
                # What a kill at this moment would leave behind.
                for folder in ("unfinished", ".broker/unfinished"):
                    shutil.copytree(f"runs/{folder}", f"killed/{folder}")
                scope.cancel()
                await anyio.sleep_forever()

    with anyio.CancelScope() as scope:
        await runner(grader=Interrupting()).run(trials=TRIALS, run_id="unfinished")
