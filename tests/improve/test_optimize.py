import json
import random
from pathlib import Path

import anyio
import pytest

import skilleval as se
from skilleval import events, improve
from skilleval._compare.comparison import ALPHA
from skilleval.improve._outcomes import SCREEN, gain
from skilleval.improve._pasting import Giveaways
from skilleval.judges import Contains, Golden
from tests.improve import scripted
from tests.improve.scripted import FIX, cases, edit, is_hot, model, noisy
from tests.record.schemas import checked
from tests.support import make_skill, write

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore:The run stopped early")]

SKILL = Path("skills/tea/SKILL.md")


@pytest.fixture(autouse=True)
def skill():
    return make_skill()


def runner(agent=None, dataset=None, options=None, **config):
    config = se.Config(**{"skill": "skills/tea", "judges": [is_hot], "dataset": dataset or cases(2)} | config)
    return se.Runner(config, backend=agent or noisy(0, 0, 1), **(options or {}))


def statuses(result):
    return [each.status for each in result.attempts]


def test_an_edit_that_only_avoids_a_check_is_not_confirmed():
    def facts(ctx):
        return {"polite": True} | ({} if "Smile." in ctx.outputs.reply else {"totals": False})

    avoids = runner(lambda task: task.skill.body, cases(8), judges=[facts])
    result = improve.optimize_sync(avoids, model=model(edit("Smile.")), iterations=1)

    assert not result.improved and result.history.current_best == "v0"
    assert "The edit scores higher only by skipping facts.totals." in result.notes


def test_a_real_fix_is_kept_under_noise_and_the_proposer_never_sees_a_held_out_case():
    agent, proposer, before = noisy(1, 0.2, 0.95), model(edit("Smile."), edit(FIX)), SKILL.read_bytes()

    result = improve.optimize_sync(runner(agent, cases(8)), model=proposer, iterations=2)

    assert (result.improved, statuses(result)) == (True, ["dropped", "kept"])
    assert result.diff.endswith(f" Steep for 3 min.\n+{FIX}\n")
    assert result.difference.cases == result.held_out
    assert checked(result)["diff"] == result.diff
    assert result.cost_usd == pytest.approx((len(agent.calls) + 2) * 0.01)
    assert {case_id for case_id, *_ in agent.calls[:-18]} == set(result.training)
    assert "The tea was lukewarm." in proposer.asked[0] and "+Smile." in proposer.asked[1]
    shown = {case.id for case in cases(8) if case.prompt in "".join(proposer.asked)}
    assert shown and shown <= set(result.training)
    assert [each.version for each in result.history.iterations] == ["v0", "v1", "v2", "v3"]
    assert result.history.current_best == "v3" and FIX in result.history.diff("v0", "v3")
    assert f"+{FIX}" in str(result) and FIX in result.report("report.html").read_text("utf-8")
    assert SKILL.read_bytes() == before

    assert result.apply() == result.apply() == (SKILL.absolute(),)
    assert SKILL.read_bytes() == before + f"{FIX}\n".encode()


def test_with_reuse_the_held_out_test_is_fresh_and_the_winners_training_trials_are_never_reused(tmp_path):
    reusing = runner(dataset=cases(8), options={"reuse": True, "store": tmp_path / "store"})
    reusing.run_sync(trials=3, run_id="earlier")

    result = improve.optimize_sync(reusing, model=model(edit(FIX)), iterations=1, run_id="job")

    assert {trial.reused_from for trial in se.Run.load("eval/runs/job-start").trials} == {"earlier"}
    assert not any(trial.reused_from for trial in result.comparison.baseline.trials)
    assert result.attempts[0].run.verify() == []
    result.apply()
    assert reusing.estimate_sync(trials=3).reused == 3 * len(result.held_out)
    assert reusing.evolve(runs_dir="another/disk").estimate_sync(trials=3).reused == 3 * len(result.held_out)


def test_five_edits_that_change_nothing_are_rarely_called_an_improvement():
    """The rule alone, which is quick. simulate.py runs whole jobs."""
    chance, claims, tested = random.Random(0), 0, 0

    def trials(rates):
        return {str(n): [float(chance.random() < rate) for _ in range(3)] for n, rate in enumerate(rates)}

    for _ in range(200):
        training, held_out = ([chance.betavariate(2, 2) for _ in range(count)] for count in (6, 4))
        start = best = trials(training)
        for _ in range(5):
            best = new if gain(best, new := trials(training), SCREEN)[0] else best
        if best is not start:
            tested += 1
            claims += gain(trials(held_out), trials(held_out), ALPHA)[0]

    assert tested > 50
    assert claims <= 0.05 * tested


def test_an_edit_that_helps_only_the_training_cases_is_not_confirmed():
    suite = runner()
    training, _ = suite.config.dataset.split()

    async def overfitted(task):
        return "hot" if FIX in task.skill.body and task.case_id in training else "cold"

    result = improve.optimize_sync(runner(overfitted), model=model(edit(FIX)))

    assert (result.improved, result.diff, statuses(result), result.history.current_best) == (False, "", ["kept"], "v0")
    with pytest.raises(se.SkillEvalError, match="nothing to apply"):
        result.apply()


def test_an_edit_cannot_win_by_making_a_case_unmeasurable():
    assert gain({"a": [0] * 5, "b": [1] * 5}, {"a": [1] * 5, "b": [1] * 5}, ALPHA)[0]
    assert not gain({"a": [0] * 5, "b": [1] * 5}, {"a": [1] * 5}, ALPHA)[0]


def test_apply_keeps_line_ends_links_and_modes_and_never_overwrites_a_change():
    real = write("real.md", b"\xef\xbb\xbf" + SKILL.read_bytes().replace(b"\n", b"\r\n"))
    real.chmod(0o640)
    SKILL.unlink()
    SKILL.symlink_to(real.absolute())
    before = real.read_bytes()
    result = improve.optimize_sync(runner(), model=model(edit(FIX)))

    real.write_bytes(before + b"Mine.")
    with pytest.raises(se.SkillEvalError, match="changed meanwhile"):
        result.apply()
    assert real.read_bytes() == before + b"Mine."

    real.write_bytes(before)
    result.apply()
    assert (SKILL.is_symlink(), real.stat().st_mode & 0o777) == (True, 0o640)
    assert real.read_bytes() == before + f"{FIX}\r\n".encode()


def test_bad_edits_are_rejected_without_a_run_and_noted_in_the_history():
    dataset = [se.Case(each, "Which bird?", judges=[Contains(each.title())]) for each in ("kestrel", "osprey")]
    (held,) = se.Dataset(dataset).split()[1]
    tools = edit("name: tea\nallowed-tools: Bash", "name: tea")
    outside = edit("x", file="evals/cases.yaml")
    proposer = model(edit(f"Say {held.id}."), tools, tools, outside, outside, {"summary": "None.", "edits": []})
    agent = noisy(0, 0, 1)

    result = improve.optimize_sync(runner(agent, dataset), model=proposer, iterations=4)

    assert (statuses(result), len(agent.calls)) == (["rejected"] * 4, 3)
    expected = [f"from the case {held.id}", "only the description may change", "evals/cases.yaml", "changes nothing"]
    assert all(words in each.reason for words, each in zip(expected, result.attempts, strict=True))
    assert f"case {held.id}" not in proposer.asked[1]
    assert result.history.iterations[0].note.count("rejected") == 4


@pytest.mark.parametrize(
    ("added", "owner"),
    [
        ("The code is  4172.", "door"),
        ("The code is 41720.", None),
        ("Always end with Enjoy!", None),
        ("Steep for 3 min, I said.", None),
        ("WHAT is the code of the office's front door?", "door"),
        ("e.g. the second line of the golden, which is long", "report"),
        ("It is Juniper.", "room"),
        ("See docs/rooms.md.", None),
    ],
)
def test_a_cases_answer_is_told_from_a_general_rule(added, owner):
    golden = write("golden.txt", "Title\nThe second line of the golden, which is long\n")
    sign_off = Contains("Enjoy!")
    dataset = [
        se.Case("door", "What is the code of the office's front door?", judges=[Contains("4172"), sign_off]),
        se.Case("report", "Report", judges=[Golden(golden), sign_off, Contains("3 min")]),
        se.Case(
            "room", "Room?", judges=[sign_off], annotations={"answer": "Juniper", "expected_files": ["docs/rooms.md"]}
        ),
    ]

    pasted = Giveaways(dataset, {"SKILL.md": "Steep for 3 min."}).pasted({"SKILL.md": f"Steep for 3 min.\n{added}"})

    assert (pasted and pasted[0]) == owner


def test_held_out_answers_in_the_skills_folder_stay_from_the_agent(skill):
    dataset = [se.Case(each, each, judges=[Golden(write(skill / f"{each}.txt", each))]) for each in "ab"]
    seen = set()

    async def agent(task):
        seen.update(each.name for each in task.skill.path.iterdir())
        return "no"

    improve.optimize_sync(runner(agent, dataset), model=model(edit(FIX)), iterations=1)

    assert seen == {"SKILL.md"}


@pytest.mark.parametrize("ceiling", [0.03, 0.09])
def test_the_ceiling_covers_the_whole_job_and_resuming_pays_for_nothing_twice(ceiling):
    agent, proposer = noisy(0, 0, 1), model(edit(FIX))

    stopped = improve.optimize_sync(runner(agent, options={"max_cost_usd": ceiling}), model=proposer)
    assert (stopped.improved, stopped.cost_usd) == (False, pytest.approx(ceiling))
    assert f"max_cost_usd is ${ceiling}" in stopped.verdict_line and stopped.run_id in stopped.verdict_line

    result = improve.optimize_sync(runner(agent), model=proposer, run_id=stopped.run_id)
    assert (result.improved, len(agent.calls), len(proposer.asked)) == (True, 12, 1)
    assert (result.cost_usd, len(result.history.iterations)) == (pytest.approx(0.13), 3)


@pytest.mark.anyio
async def test_a_cancelled_job_resumes_and_a_changed_one_does_not():
    agent, proposer = noisy(0, 0, 1), model(edit(FIX))
    with anyio.CancelScope() as scope:

        def cancel(event):
            if isinstance(event, events.RunStarted) and "edit1" in event.run_id:
                scope.cancel()

        await improve.optimize(runner(agent, options={"on_event": cancel}), model=proposer, run_id="job")
    assert scope.cancelled_caught

    assert (await improve.optimize(runner(agent), model=proposer, run_id="job")).apply()
    assert len(proposer.asked) == 1
    with pytest.raises(se.ConfigError, match="these changed: the text to edit"):
        await improve.optimize(runner(agent), model=proposer, run_id="job")


def test_money_is_kept_for_the_test_and_a_tested_job_gets_no_second_chance():
    async def agent(task):
        task.emit(events.Usage(cost_usd=0.01))
        return "hot" if FIX in task.skill.body and task.trial > 1 else "cold"

    proposer = model(edit(FIX), edit("More."))

    first = improve.optimize_sync(runner(agent, options={"max_cost_usd": 0.14}), model=proposer)
    again = improve.optimize_sync(runner(agent), model=proposer, run_id=first.run_id, iterations=9)

    assert "leave money" in first.notes[0] and "new run_id" in again.notes[0]
    assert (first.stop_reason, again.difference, len(proposer.asked)) == (None, first.difference, 1)


def test_a_proposer_that_fails_leaves_a_job_that_resumes():
    agent, proposer = noisy(0, 0, 1), model(se.UnavailableError("No credit"), edit(FIX))

    with pytest.warns(se.SkillEvalWarning, match="No credit"):
        stopped = improve.optimize_sync(runner(agent), model=proposer)

    assert improve.optimize_sync(runner(agent), model=proposer, run_id=stopped.run_id).improved
    assert len(agent.calls) == 12


def test_only_feedback_on_training_cases_reaches_the_proposer():
    suite, proposer = runner(noisy(0, 1, 1)), model(edit(FIX))
    assert "Nothing to improve" in improve.optimize_sync(suite, model=proposer).verdict_line
    run = suite.run_sync()
    notes = [
        {"run_id": run.id, "case_id": each.case_id, "trial": 1, "note": f"On {each.case_id}"} for each in run.trials
    ]
    write(run.path / "feedback.json", json.dumps({"format": 1, "reviews": notes}))

    result = improve.optimize_sync(suite, model=proposer, feedback=run.review(), iterations=1)

    assert [f"On {each}" in proposer.asked[0] for each in (*result.training, *result.held_out)] == [True, False]


def test_feedback_on_a_batch_does_not_bring_the_held_out_cases_with_it():
    async def agent(task):
        return (task.workspace / "batch.yaml").read_text()

    suite, proposer = runner(agent, mode="batch"), model({"summary": "None.", "edits": []})
    run = suite.run_sync()
    notes = [{"run_id": run.id, "case_id": each.case_id, "trial": 1, "note": "Too long"} for each in run.trials]
    write(run.path / "feedback.json", json.dumps({"format": 1, "reviews": notes}))

    result = improve.optimize_sync(suite, model=proposer, feedback=run.review(), iterations=1)

    assert "Too long" in proposer.asked[0]
    assert [case.id for case in cases(2) if case.prompt in proposer.asked[0]] == list(result.training)


@pytest.mark.filterwarnings("ignore:No case has a judge")
def test_the_description_alone_is_tuned_on_triggering_by_the_runners_judge_model():
    async def agent(task):
        task.emit(events.SkillLoaded("tea") if "chai" in task.skill.description else events.Message("No."))

    dataset = [se.Case(each, "Chai?", should_trigger=True) for each in "ab"]
    proposer = model({"summary": "Wider.", "description": "Use for: tea and chai."})
    suite = runner(agent, dataset, {"judge_model": proposer}, judges=[])

    result = improve.optimize_sync(suite, target="description")
    result.apply()

    skill = se.Skill.load(SKILL)
    assert (skill.description, skill.body, skill.problems) == ("Use for: tea and chai.", "Steep for 3 min.", ())
    assert result.history.current_best == "v2"


def test_in_prompt_mode_it_edits_the_prompt():
    proposer = model(edit("{missing}", "{prompt}", "prompt"), edit(f"{FIX} Now", "Now", "prompt"))

    result = improve.optimize_sync(runner(skill=None, prompt="Now: {prompt}"), model=proposer)

    assert result.texts == {"prompt": f"{FIX} Now: {{prompt}}"}
    assert "must still fill in" in proposer.asked[1]
    assert FIX in result.history.iterations[1].note
    with pytest.raises(se.SkillEvalError, match="no file of its own"):
        result.apply()


def test_in_prompt_mode_it_edits_the_docs_but_no_fixture():
    guide, fixture = write("docs/guide.md", "Boil water.\n"), write("docs/order.txt", "A private order")
    dataset = [se.Case(each, each, files={"order.txt": fixture}) for each in "ab"]
    proposer = model(edit(FIX, file="docs/guide.md"))

    result = improve.optimize_sync(
        runner(None, dataset, skill=None, prompt="{prompt}", resources=["docs"]), model=proposer
    )

    assert (result.target, guide.read_text()) == ("docs", "Boil water.\n")
    assert "A private order" not in proposer.asked[0]
    assert result.apply() == (guide.absolute(),)
    assert guide.read_text() == f"Boil water.\n{FIX}\n"


@pytest.mark.parametrize(
    ("config", "options", "message"),
    [
        ({"dataset": cases(1)}, {}, "too few to split"),
        ({}, {"trials": 2}, "Use trials=3"),
        ({}, {"iterations": 0}, "iterations: 0"),
        ({}, {"target": "skil"}, 'Did you mean "skill"'),
        ({}, {"target": "docs"}, "has a skill"),
        ({}, {"target": "description"}, "should_trigger"),
        ({}, {"feedback": "feedback.json"}, "run.review"),
        ({}, {"model": 3}, "model: 3"),
        ({"skill": None}, {}, "nothing to edit"),
        ({"skill": None, "prompt": "Hi"}, {"docs": "docs"}, "no document at docs"),
    ],
)
def test_bad_input_is_refused_before_anything_is_spent(config, options, message):
    agent, proposer = noisy(0, 0, 1), scripted.model(edit(FIX))

    with pytest.raises(se.ConfigError, match=message):
        improve.optimize_sync(runner(agent, **config), **{"model": proposer} | options)
    assert (agent.calls, proposer.asked) == ([], [])
