import json

import pytest

import skilleval as se
from skilleval import backends, export, judges
from tests import support

pytestmark = pytest.mark.containers

AGENT = """
cat menu.txt > out/cup.json
echo Oolong >> menu.txt
find . -name 'golden*' -o -name 'hidden*' -o -path '*/skills/tea/SKILL.md' | sed 's/.*skills/skills/'
test -e /tests/suite.json || echo Steep 3 min
"""


def test_exported_tasks_give_the_scores_of_a_direct_run(python_image):
    support.write("skills/tea/evals/golden.json", '{"tea": "sencha"}')
    support.write("skills/tea/evals/hidden.sh", "grep -q Oolong menu.txt")
    checks = [
        judges.Golden("skills/tea/evals/golden.json", "out/cup.json"),
        judges.JsonSchema({"properties": {"tea": {"pattern": "^oo"}}}, "out/cup.json"),
        judges.Command(["sh", "hidden.sh"], files="skills/tea/evals/hidden.sh"),
        judges.Regex(r"\Askills/tea/SKILL.md\nSteep 3 min\s*\Z", target="reply"),
        judges.InlineCheck("return sorted(outputs['files']) == ['_modified/menu.txt', 'out/cup.json']"),
    ]
    files = {"menu.txt": json.dumps({"tea": "sencha"}).encode()}
    cases = [se.Case("cup", "Brew", files=files, judges=checks)]
    config = se.Config(skill=support.make_skill(), dataset=cases, outputs=["out"])
    agent = backends.Command(["sh", "-c", AGENT])
    direct = se.Runner(config, backend=agent).run_sync()

    export.harbor(config, "tasks", image=python_image)
    again = se.Runner("tasks", backend=agent).run_sync()

    def results(run):
        return {trial.case_id: (trial.status, trial.score) for trial in run.trials}

    assert results(again) == results(direct) == {"cup": ("failed", 0.8)}
    (cup,) = again.trials
    assert {(check.text, check.passed) for check in cup.checks} >= {
        (check.text, check.passed) for check in direct.trials[0].checks
    }
