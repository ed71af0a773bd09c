"""Runner(reuse=True) and Runner.estimate."""

import json
import random
import shutil
from collections import Counter
from datetime import UTC, datetime, timedelta
from pathlib import Path
from uuid import uuid4

import anyio
import pytest

import skilleval as se
from skilleval import backends, events, judges
from tests.record.sample import sample_run
from tests.support import always, cases, commit, judge_model, make_skill, write

pytestmark = pytest.mark.slow

CALLS = []


@pytest.fixture(autouse=True)
def _no_calls_yet():
    CALLS.clear()


def agent(task):
    """Each reply is unique, so a reply names an attempt."""
    CALLS.append(task.case_id)
    task.emit(events.Usage(input_tokens=10, output_tokens=5, cost_usd=0.1))
    write(task.workspace / "out/number.txt", str(uuid4()))
    write(task.workspace / "aside.txt", "aside")
    return f"{task.skill.body.strip() if task.skill else 'No idea.'} #{uuid4()}"


def runner_of(ids=("cup", "pot"), *, backend=agent, options=None, **config):
    config = {"dataset": cases(*ids), "judges": [always]} | config
    return se.Runner(se.Config(**config), backend=backend, **{"reuse": True, **(options or {})})


def paid(call, *arguments, **keywords):
    """What the call gives, and how often it ran the agent."""
    before = len(CALLS)
    return call(*arguments, **keywords), len(CALLS) - before


def replies(run):
    return [trial.outputs.reply for trial in run.trials]


def test_the_edit_loop_pays_only_for_what_is_new_and_knows_that_first():
    skill, ids = make_skill(), list("abcdef")
    commit()

    def step(baseline):
        runner = runner_of(ids, skill=skill)
        estimate = runner.estimate_sync(baseline)
        comparison, count = paid(runner.compare_sync, baseline)
        runs = (comparison.baseline, comparison.candidate)
        assert estimate.trials == count
        assert estimate.reused == sum(bool(trial.reused_from) for run in runs for trial in run.trials)
        assert sum(run.cost_usd for run in runs) == pytest.approx(count * 0.1)
        assert (comparison.cost_usd.baseline, comparison.cost_usd.candidate) == pytest.approx((0.1, 0.1))
        assert [run.verify() for run in runs] == [[], []]
        return count, estimate.cost_usd

    steps = [step(None)]
    make_skill(body="Steep for 4 min.")
    steps += [step(None), step("git:HEAD")]
    ids.append("g")
    steps.append(step("git:HEAD"))

    assert steps == [(36, None), (18, pytest.approx(1.8)), (0, 0), (6, pytest.approx(0.6))]


def test_reuse_is_off_by_default():
    runner = se.Runner(se.Config(dataset=cases("cup"), judges=[always]), backend=agent)
    runner.run_sync()

    assert (runner.estimate_sync().trials, runner.estimate_sync().cost_usd) == (1, pytest.approx(0.1))
    assert runner.run_sync().trials[0].reused_from is None
    assert len(CALLS) == 2


def test_the_new_run_is_whole_without_the_old_one_and_says_what_it_reused():
    def has_aside(ctx):
        with ctx.workspace() as folder:
            return (folder / "aside.txt").is_file() and (folder / "leaves.txt").is_file()

    config = {"outputs": ["out"], "dataset": cases("cup", files={"leaves.txt": b"green"})}
    first = runner_of(**config).run_sync(trials=2, run_id="first")
    numbers = [trial.outputs.files["out/number.txt"] for trial in first.trials]
    runner_of(**config).run_sync(trials=3, run_id="second")
    shutil.rmtree(first.path), shutil.rmtree("eval/runs/.broker")
    second = se.Run.load("eval/runs/second")

    assert [trial.reused_from for trial in second.trials] == ["first", "first", None]
    assert [trial.outputs.files["out/number.txt"] for trial in second.trials[:2]] == numbers
    assert second.verify() == []
    assert (second.cost_usd, second.usage.cost_usd) == pytest.approx((0.1, 0.3))
    assert "2 of 3 trials reused from first" in str(second)
    assert [row["reused_from"] for row in second.to_records()] == ["first", "first", None]
    assert runner_of(**config, judges=[has_aside]).rescore_sync(second).tally.passed == 3


def other_agent(task):
    return agent(task)


def brew(leaves: str) -> str:
    """Brews."""
    return leaves


def do_nothing(ctx):
    return None


CHANGES = {
    "skill": lambda: make_skill(body="Boil.") and {},
    "file of the skill": lambda: write("skills/tea/notes.md", "Warm the pot.") and {},
    "fixture": lambda: write("leaves.txt", "black") and {},
    "resource": lambda: write("docs/guide.md", "New.") and {},
    "other skill": lambda: make_skill("skills/coffee", "Grind.") and {},
    "prompt": lambda: {"dataset": [se.Case("cup", "Brew more", files={"leaves.txt": "leaves.txt"})]},
    "arguments": lambda: {"arguments": "{prompt}"},
    "timeout": lambda: {"timeout": 500},
    "env": lambda: {"env": {"KETTLE": "on"}},
    "model": lambda: {"model": "large"},
    "tool": lambda: {"tools": [brew]},
    "hook": lambda: {"hooks": {"before_each": [do_nothing]}},
    "outputs": lambda: {"outputs": ["out"]},
    "collector": lambda: {"options": {"collector": se.Collector(max_files=1)}},
    "backend": lambda: {"backend": other_agent},
}


@pytest.mark.parametrize("what", CHANGES)
def test_any_change_on_the_agents_side_runs_it_again(what):
    write("docs/guide.md", "Old.")
    config = {
        "skill": make_skill(),
        "other_skills": [make_skill("skills/coffee")],
        "resources": ["docs"],
        "dataset": cases("cup", files={"leaves.txt": write("leaves.txt", "green")}),
    }
    runner_of(**config).run_sync()
    assert runner_of(**config, thresholds={"trials": {"min_pass_rate": 0.5}}).estimate_sync().reused == 1

    assert paid(runner_of(**config | CHANGES[what]()).run_sync)[1] == 1


class Versioned(backends.Backend):
    supports = frozenset({"sandbox"})

    async def __aenter__(self):
        self.version = await anyio.Path("version.txt").read_text()
        return self

    async def __call__(self, task):
        return agent(task)


def test_a_newer_agent_program_or_a_sandbox_runs_again_and_a_note_says_why():
    write("version.txt", "1.0")
    runner_of(["cup"], backend=Versioned()).run_sync(run_id="old")
    assert runner_of(["cup"], backend=Versioned()).estimate_sync().reused == 1
    sandboxed = runner_of(["cup"], backend=Versioned(), options={"sandbox": lambda argv, workspace: argv})
    assert sandboxed.estimate_sync().reused == 0
    write("version.txt", "2.0")

    run, count = paid(runner_of(["cup"], backend=Versioned()).run_sync)

    assert count == 1
    assert run.notes == ('Not reused from "old": it differs in agent\'s version.',)


def test_a_run_that_two_versions_of_the_agent_made_gives_nothing():
    for trials, version in enumerate(("1.0", "2.0"), 1):
        write("version.txt", version)
        runner_of(["cup"], backend=Versioned()).run_sync(trials=trials, run_id="mixed")

    for version in ("1.0", "2.0"):
        write("version.txt", version)
        assert runner_of(["cup"], backend=Versioned()).estimate_sync().reused == 0


def test_the_value_of_a_variable_and_the_script_of_a_suite_hook_count(monkeypatch):
    monkeypatch.setenv("WATER", "soft")
    hooks = {"before_all": [f"sh {write('start.sh', 'true').absolute()}"]}
    runner = runner_of(["cup"], env={"WATER": "$WATER"}, hooks=hooks)
    runner.run_sync()
    assert runner.estimate_sync().reused == 1

    monkeypatch.setenv("WATER", "hard")
    assert runner.estimate_sync().reused == 0
    monkeypatch.setenv("WATER", "soft")
    write("start.sh", "echo started")
    assert runner.estimate_sync().reused == 0


def test_only_a_changed_judge_is_asked_again():
    model, asked = judge_model(lambda text: {"reason": "Fine.", "passed": True}), []

    def counted(ctx):
        asked.append(ctx.case.id)
        return True

    def runner_with(*rubrics):
        made = [judges.Rubric(text, name=text) for text in rubrics]
        return runner_of(judges=[counted, *made], options={"judge_model": model})

    first = runner_with("warm").run_sync()
    assert first.tally.passed == len(model.asked) == 2
    assert runner_with("warm", "strong").estimate_sync().cost_usd == pytest.approx(0.02)
    second = runner_with("warm", "strong").run_sync()
    third = runner_with("warm").run_sync()

    assert (len(CALLS), len(asked), len(model.asked)) == (2, 2, 4)
    assert (second.cost_usd, third.cost_usd) == pytest.approx((0.02, 0))
    assert not se.compare(first, third).left_out


def test_a_judge_that_reads_what_was_not_collected_gets_new_attempts():
    runner_of(outputs=["out"]).run_sync(run_id="old")
    assert runner_of(outputs=["out"], judges=[judges.FileExists("out/number.txt")]).estimate_sync().reused == 2
    assert runner_of(outputs=["out"], judges=[judges.Command(["true"])]).estimate_sync().reused == 0

    run, count = paid(runner_of(outputs=["out"], judges=[judges.FileExists("aside.txt")]).run_sync)

    assert (count, run.tally.passed) == (2, 2)
    assert run.notes == ('Not reused from "old": it did not collect aside.txt, which a judge now reads.',)


def test_an_attempt_that_stopped_at_the_trigger_is_not_judged_on_its_work():
    config = {"skill": make_skill(), "dataset": cases("cup", should_trigger=True)}
    runner_of(**config, judges=[]).run_sync()

    assert runner_of(**config, judges=[]).estimate_sync().reused == 1
    assert runner_of(**config).estimate_sync().reused == 0


async def moody(task):
    """The case's id says how it ends, until the file "calm" exists."""
    agent(task)
    mood = "calm" if await anyio.Path("calm").exists() else task.case_id
    if mood == "slow":
        await anyio.sleep_forever()
    if mood in ("gives-up", "crashes"):
        raise {"gives-up": backends.AgentFailed, "crashes": RuntimeError}[mood]("No.")
    return mood


def test_failures_and_timeouts_are_reused_like_passes_and_errors_are_not():
    def is_right(ctx):
        if ctx.outputs.reply == "breaks-judge" and not Path("calm").exists():
            raise RuntimeError("No.")
        return ctx.outputs.reply != "wrong"

    dataset = [
        *cases("right", "wrong", "gives-up", "crashes", "breaks-judge"),
        *cases("slow", overrides={"timeout": 0.05}),
    ]
    runner = runner_of(dataset=dataset, backend=moody, judges=[is_right])
    runner.run_sync(run_id="first")
    write("calm", "")

    run = runner.run_sync()

    assert {trial.case_id: (trial.status, trial.reused_from) for trial in run.trials} == {
        "right": ("passed", "first"),
        "wrong": ("failed", "first"),
        "gives-up": ("failed", "first"),
        "crashes": ("passed", None),
        "breaks-judge": ("passed", "first"),
        "slow": ("failed", "first"),
    }
    assert not run.cost_is_partial


@pytest.mark.parametrize("seed", range(3))
def test_no_attempt_counts_twice_and_every_stored_one_is_used(seed):
    chance, runs = random.Random(seed), []
    for _ in range(7):
        action = chance.choice(["run", "run", "fresh", "rescore", "copy", "delete"]) if runs else "run"
        stored = {reply for run in runs for reply in replies(run)}
        if action in ("run", "fresh"):
            trials = chance.randint(1, 4)
            run, count = paid(runner_of(["cup"], options={"reuse": action == "run"}).run_sync, trials=trials)
            assert len(set(replies(run))) == trials
            assert count == (max(0, trials - len(stored)) if action == "run" else trials)
            runs.append(run)
        elif action == "rescore":
            runs.append(runner_of(["cup"]).rescore_sync(chance.choice(runs)))
        elif action == "copy":
            runs.append(se.Run.load(shutil.copytree(chance.choice(runs).path, f"eval/runs/copy-{chance.random()}")))
        else:
            shutil.rmtree(runs.pop(chance.randrange(len(runs))).path)

    assert runner_of(["cup"]).estimate_sync(trials=50).reused == len({reply for run in runs for reply in replies(run)})


def test_the_newest_run_goes_first_in_its_own_order():
    runner = runner_of(["cup"])
    runner.run_sync(trials=2, run_id="a")
    newer = runner.evolve(reuse=False).run_sync(trials=3, run_id="b")

    assert replies(runner.run_sync(trials=2)) == replies(newer)[:2]


def test_an_identical_copy_warns_before_spending_and_shares_no_attempt():
    runner = runner_of(skill=make_skill())
    stored = runner.run_sync(trials=3)
    copy = shutil.copytree("skills/tea", "old/tea")

    with pytest.warns(se.SkillEvalWarning, match="identical copy"):
        assert runner.estimate_sync(copy).trials == 6
    for baseline in (copy, stored):
        with pytest.warns(se.SkillEvalWarning, match="identical copy"):
            comparison = runner.compare_sync(baseline)
        assert set(replies(comparison.baseline)).isdisjoint(replies(comparison.candidate))
        assert any("identical copy" in note for note in comparison.notes)
    with pytest.warns(se.SkillEvalWarning, match="identical copy"):
        matrix = runner.matrix_sync(versions=["skills/tea", copy], trials=4)
    assert set(Counter(reply for cell in matrix.cells for reply in replies(cell.run)).values()) == {1}
    assert len(CALLS) == 16


def test_the_same_skill_with_other_settings_is_no_identical_copy():
    runner = runner_of(skill=make_skill())

    assert not runner.compare_sync(runner.config.evolve(model="large")).candidate.notes


def test_age_counts_from_the_original_attempt(monkeypatch):
    from skilleval._runner.execute import run_job

    with monkeypatch.context() as earlier:
        earlier.setattr(run_job, "timestamp", (datetime.now(UTC) - timedelta(days=8)).isoformat)
        runner_of().run_sync(run_id="old")
    copy, count = paid(runner_of(options={"reuse": timedelta(days=9)}).run_sync, run_id="copy")
    assert (count, copy.cost_usd) == (0, 0)

    run, count = paid(runner_of().run_sync)

    assert count == 2
    assert run.notes == ('Not reused from "copy": attempts there are past the age limit.',)


@pytest.mark.parametrize("given", [7, "7d", None, timedelta(days=-1)])
def test_a_wrong_age_limit_is_refused(given):
    with pytest.raises(se.ConfigError, match=r"reuse: must be True, False or an age limit"):
        runner_of(options={"reuse": given})


DAMAGE = {
    "changed output": lambda run: write(next(run.glob("cases/pot*/out/number.txt")), "9"),
    "removed trial": lambda run: shutil.rmtree(next(run.glob("transcripts/pot*"))),
    "removed result": lambda run: next(run.glob("results/pot*")).unlink(),
    "no manifest": lambda run: (run / "manifest.json").unlink(),
    "no suite": lambda run: (run / "suite.json").unlink(),
    "edited index": lambda run: write(run / "attempts.json", (run / "attempts.json").read_text().replace("0.1", "0.2")),
}


@pytest.mark.parametrize("what", DAMAGE)
def test_a_damaged_run_is_passed_over_whole(what):
    DAMAGE[what](runner_of().run_sync(run_id="old").path)

    run, count = paid(runner_of().run_sync)

    assert count == 2
    assert [note.partition(":")[0] for note in run.notes] == ['Not reused from "old"']


@pytest.mark.parametrize("content", [None, "", "[]", '{"format": 99}', '{"jobs": 3}'])
def test_a_run_without_a_readable_index_gives_nothing(content):
    index = runner_of().run_sync().path / "attempts.json"
    index.unlink() if content is None else write(index, content)

    assert runner_of().estimate_sync().reused == 0


def test_a_batch_is_reused_whole_or_not_at_all():
    def batch(ids):
        return runner_of(dataset=[se.Case(name, input={"name": name}) for name in ids], mode="batch", prompt="Brew all")

    batch(["cup", "pot"]).run_sync(run_id="a")
    batch(["cup", "pot"]).evolve(reuse=False).run_sync(run_id="b")
    run, count = paid(batch(["cup", "pot"]).run_sync, trials=2)

    assert (count, run.verify()) == (0, [])
    assert [trial.reused_from for trial in run.trials] == ["b", "a", "b", "a"]
    assert all(trial.transcript for trial in run.trials)
    assert batch(["cup", "pot", "mug"]).estimate_sync().trials == 3


def test_a_side_effect_is_not_repeated():
    poured = []

    def pour() -> str:
        """Pours."""
        poured.append(1)
        return "Poured."

    async def pours(task):
        return str(await task.call_tool("mcp__tools__pour", {}))

    runner = runner_of(["cup"], backend=pours, tools=[se.Tool("pour", pour, side_effects=True)])
    first, second = runner.run_sync(), runner.run_sync()

    assert (poured, second.uncertain, second.tally.passed) == ([1], (), 1)
    assert second.trials[0].transcript == first.trials[0].transcript


def test_steps_attachments_and_the_reading_of_rules_come_with_the_attempt():
    first, second = sample_run("first"), sample_run("second", reuse=True)

    def files(run):
        names = ("steps/cup/**/*.json", "attachments/cup/**/*.txt", "cases/cup/**/*.txt", "tool_rules.json")
        return [{file.name: file.read_bytes() for file in run.path.glob(name)} for name in names]

    assert [trial.reused_from for trial in second.trials] == ["first", None]
    assert files(second) == files(first) and all(files(second))
    assert second.info.other_cost_usd is None


def test_a_secret_that_only_the_new_run_knows_is_redacted_in_its_copy(monkeypatch):
    def tells(task):
        task.emit(events.Message(f"It is {Path('word').read_text()}"))

    monkeypatch.setenv("KETTLE_API_KEY", "placeholder-0000000000")
    write("word", "dummy-4f9a8b7c6d5e4f3a")
    runner = runner_of(["cup"], backend=tells)
    runner.run_sync()
    monkeypatch.setenv("KETTLE_API_KEY", "dummy-4f9a8b7c6d5e4f3a")

    run = runner.run_sync()

    assert run.trials[0].reused_from
    assert not [file for file in run.path.rglob("*.json*") if "4f9a8b7c" in file.read_text()]
    assert run.trials[0].transcript[0].text == "It is [redacted KETTLE_API_KEY]"


def test_reused_trials_cost_nothing_under_the_ceiling():
    runner_of().run_sync(trials=3)

    assert runner_of(options={"max_cost_usd": 0}).run_sync(trials=3).state == "finished"
    with pytest.warns(se.SkillEvalWarning, match="stopped early"):
        run, count = paid(runner_of(options={"max_cost_usd": 0.1, "concurrency": 8}).run_sync, trials=6)
    assert (count, len(run.trials)) == (1, 7)


def test_a_run_that_stopped_resumes_with_its_reused_attempts_and_their_scores():
    model = judge_model(lambda text: {"reason": "Fine.", "passed": True})

    def runner(ids, **options):
        return runner_of(ids, judges=[judges.Rubric("Warm")], options={"judge_model": model, **options})

    old = runner(["pot"]).run_sync(trials=2, run_id="old")
    with pytest.warns(se.SkillEvalWarning, match="stopped early"):
        runner(["cup", "pot"], max_cost_usd=0, concurrency=1).run_sync(trials=2, run_id="new")
    shutil.rmtree(old.path)
    heard = []

    run = runner(["cup", "pot"], on_event=heard.append).run_sync(run_id="new")

    assert (heard[0].estimate.trials, heard[0].estimate.reused) == (2, 2)
    assert [trial.reused_from for trial in run.trials] == [None, None, "old", "old"]
    assert (len(CALLS), len(model.asked), run.cost_usd) == (4, 4, pytest.approx(0.22))
    assert len(set(replies(runner(["cup", "pot"]).run_sync(trials=3, run_id="new")))) == 6


def test_a_run_says_its_estimate_as_it_starts(capsys):
    runner_of().run_sync()
    heard = []
    runner = runner_of(options={"on_event": heard.append, "progress": True})
    before = sorted(Path("eval").rglob("*"))
    estimate = runner.estimate_sync(trials=3)
    assert sorted(Path("eval").rglob("*")) == before

    runner.run_sync(trials=3)

    assert heard[0].estimate == estimate
    assert "4 trials to run, 2 reused, for about $0.40." in capsys.readouterr().err


def test_a_cost_with_no_earlier_price_is_unknown():
    runner_of().run_sync()
    rubric = {"judges": [judges.Rubric("Warm")], "options": {"judge_model": judge_model(json.loads)}}

    assert runner_of(model="large").estimate_sync().cost_usd is None
    assert runner_of(**rubric).estimate_sync().cost_usd is None
    in_pairs = runner_of(name="eval", skill=make_skill(), pairwise=judges.Rubric("Warmer"), options=rubric["options"])
    assert (in_pairs.estimate_sync().cost_usd, in_pairs.estimate_sync(None).cost_usd) == (pytest.approx(0.2), None)


def test_exports_say_what_was_reused():
    runner_of().run_sync(run_id="old")
    run = runner_of().run_sync(trials=2)

    assert "2 of 4 trials reused from old" in se.export.junit(run, "run.xml").read_text("utf-8")
    assert "2 of 4 trials reused from old" in se.export.markdown(run)
    assert "2 of 4 trials reused from old" in run.report("report.html").read_text("utf-8")
    assert se.export.csv(run, "run.csv").read_text("utf-8").count('"old"') == 2


def test_a_comparison_says_what_was_reused_and_what_its_runs_share():
    old = runner_of().run_sync(run_id="old")
    text = " ".join(str(se.compare(old, runner_of().run_sync(trials=2))).split())

    assert "In the candidate: 2 of 4 trials reused from old." in text
    assert "The two runs share 2 attempts" in text
