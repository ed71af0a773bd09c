"""A skill folder, through the runner and the real program, to an exit code."""

import json
import shlex
import socket
import tempfile
from types import SimpleNamespace

import pytest

import skilleval as se
from skilleval import events
from skilleval.testing import Fault, ScriptedModel

pytestmark = [pytest.mark.agents, pytest.mark.anyio]

SKILL = """\
---
name: order-list
description: Turns a shop's order export into a plain list. Use for order exports.
---
Write one row for each entry of `data`. With no entries, write an empty list.
"""
CASES = """\
schema: 1
skill: order-list
cases:
  - id: quiet-day
    status: pinned
    prompt: List the orders in export.json, in output/orders.json.
    should_trigger: true
    input:
      files:
        - src: evals/fixtures/quiet-day.json
          dest: export.json
    golden:
      output_path: output/orders.json
      path: evals/goldens/quiet-day.json
      kind: json
    contains:
      - "[]"
"""


def write_files(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)


@pytest.fixture
def config(tmp_path):
    folder = tmp_path / "skills/order-list"
    pack = {
        "SKILL.md": SKILL,
        "evals/cases.yaml": CASES,
        "evals/fixtures/quiet-day.json": '{"data": []}',
        "evals/goldens/quiet-day.json": "[]\n",
    }
    write_files(folder, pack)
    return se.Config.load(folder)


def saving(answer):
    command = f"cat export.json && mkdir -p output && echo {shlex.quote(answer)} > output/orders.json"
    return [
        events.ToolCall("Skill", {"skill": "order-list"}),
        events.ToolCall("Bash", {"command": command}),
        "Saved.",
    ]


@pytest.mark.parametrize(("answer", "status", "exit_code"), [("[]", "passed", 0), ('{"orders": []}', "failed", 1)])
async def test_the_golden_decides(claude, config, answer, status, exit_code):
    with ScriptedModel(saving(answer)) as model:
        run = await se.Runner(config, backend=claude(model)).run()

    (trial,) = run.trials
    assert (trial.status, trial.triggered, run.gate.exit_code) == (status, True, exit_code)
    assert dict(trial.outputs.files) == {"output/orders.json": f"{answer}\n"}
    assert (trial.usage.input_tokens, trial.usage.output_tokens, trial.usage.turns) == (30, 15, 3)


async def test_a_refused_key_is_exit_code_2(claude, config):
    with ScriptedModel(Fault(401)) as model, pytest.warns(se.SkillEvalWarning, match="stopped early"):
        gate = await se.Runner(config, backend=claude(model)).check()

    assert gate.exit_code == 2
    assert "refused" in " ".join(gate.reasons)
    assert len(model.requests) <= 3


@pytest.mark.filterwarnings("ignore:.*no result can be significant")
async def test_a_baseline_sees_no_installed_copy_of_the_skill(claude, config, home, tmp_path, monkeypatch):
    above = tmp_path / "above"
    for root in (home, above):
        write_files(root, {".claude/skills/order-list/SKILL.md": SKILL.replace("Turns", "INSTALLED: turns")})
    # With a stored login, the program really does read the user's folder.
    login = {"accessToken": "dummy", "expiresAt": 2**45, "scopes": ["user:inference"]}
    write_files(home, {".claude/.credentials.json": json.dumps({"claudeAiOauth": login})})
    monkeypatch.setattr(tempfile, "tempdir", str(above))

    def follows_the_skill_if_it_loads(request):
        return saving("[]" if "write an empty list" in request.text else "{}")[request.turn]

    with ScriptedModel(follows_the_skill_if_it_loads) as model:
        lift = await se.Runner(config, backend=claude(model, key=None)).compare(trials=2)

    assert all(str(above) in request.text for request in model.requests)
    assert not any("INSTALLED" in request.text for request in model.requests)
    assert [(each.status, each.triggered) for each in lift.baseline.trials] == [("failed", False)] * 2
    assert [(each.status, each.triggered) for each in lift.candidate.trials] == [("passed", True)] * 2


@pytest.mark.parametrize("arguments", [None, "{prompt}"])
async def test_the_model_of_a_forked_skill_is_recorded_and_a_comparison_names_it(claude, tmp_path, arguments):
    frontmatter = "name: tea\ndescription: Tea.\ncontext: fork\nmodel: claude-opus-4-5"
    write_files(tmp_path, {"tea/SKILL.md": f"---\n{frontmatter}\n---\nSteep it."})
    config = se.Config(
        skill="tea", dataset=[se.Case("cup", "Brew")], judges=se.judges.Contains("Done"), arguments=arguments
    )

    def script(request):
        can_load = "tea: Tea." in request.text and "Steep it." not in request.text and not request.turn
        return events.ToolCall("Skill", {"skill": "tea"}) if can_load else "Done."

    with ScriptedModel(script) as server:
        runner = se.Runner(config, backend=claude(server, model="claude-haiku-4-5"))
        with pytest.warns(se.SkillEvalWarning, match="no result can be significant"):
            comparison = await runner.compare(trials=1)

    assert "claude-opus-4-5" in comparison.candidate.trials[0].models
    assert comparison.baseline.trials[0].models == ("claude-haiku-4-5",)
    assert any("The model differs" in note and "claude-opus-4-5" in note for note in comparison.notes)


async def test_an_api_that_never_answers_is_an_error(claude, config):
    with socket.create_server(("127.0.0.1", 0)) as silent:
        backend = claude(SimpleNamespace(url=f"http://127.0.0.1:{silent.getsockname()[1]}"))
        (trial,) = (await se.Runner(config.evolve(timeout=20), backend=backend, retries=0).run()).trials

    assert (trial.status, "gave no answer" in trial.error) == ("error", True)
