"""The main job, for an install that has nothing but skilleval and what it requires."""

import json
from importlib.metadata import distributions
from pathlib import Path

import skilleval as se

packages = {each.name.lower() for each in distributions()} - {"pip", "setuptools", "wheel"}
assert len(packages) <= 30, sorted(packages)
assert "site-packages" in se.__file__ and Path(se.__file__).with_name("py.typed").is_file()


def agent(task):
    if task.skill is None:
        return "No idea."
    task.emit(se.events.SkillLoaded(task.skill.name))
    return task.skill.body


se.install_examples("skills")
assert len(se.discover("skills")) == 6

Path("tea/evals").mkdir(parents=True)
Path("tea/SKILL.md").write_text("---\nname: tea\ndescription: Brews tea.\n---\nSteep for 3 min.\n", encoding="utf-8")
case = {"prompt": "Brew", "should_trigger": True, "assertions": [{"type": "contains", "value": "3 min"}]}
Path("tea/evals/evals.json").write_text(json.dumps({"evals": [case]}), encoding="utf-8")
lift = se.Runner("tea", backend=agent).compare_sync()
se.History("history").add(lift)

assert (lift.verdict, lift.candidate.gate.exit_code, lift.candidate.verify()) == ("better", 0, [])
assert "3 min" in lift.report("report.html").read_text(encoding="utf-8")
print(f"{len(packages)} packages; {lift.verdict}")
