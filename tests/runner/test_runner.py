import io
import os
import sys
from pathlib import Path

import anyio
import pytest

import skilleval as se
from skilleval import backends, events, judges
from tests.support import agent_that, always, cases, make_skill, run, statuses, trial


def echo(task):
    return task.prompt


def runner(agent=echo, judge=always, dataset=None, **options):
    return se.Runner(se.Config(dataset=dataset or cases("a", "b"), judges=[judge]), backend=agent, **options)


@pytest.mark.parametrize(
    ("config", "sent"),
    [
        ({}, "Brew"),
        ({"prompt": "{{ input.prompt }} {{ input.items }} cups"}, "Brew 2 cups"),
        ({"prompt": '{prompt} {leaf} as {"a": 1} in ${HOME} {milk?}'}, 'Brew {oolong} as {"a": 1} in ${HOME}'),
        ({"skill": "tea"}, "Brew"),
        ({"skill": "tea", "arguments": "--cups {items}"}, "/tea --cups 2"),
    ],
)
def test_what_is_sent(config, sent):
    make_skill()
    case = se.Case("cup", "Brew", input={"leaf": "{oolong}", "items": 2})

    assert trial(echo, [always], dataset=[case], **config).outputs.reply == sent


def test_every_problem_is_reported_before_anything_is_spent():
    calls = []
    dataset = [
        se.Case("good", input={"leaf": "x"}),
        se.Case("typo", input={"laef": "x"}, files={"menu.csv": "gone.csv"}, judges=[judges.Golden("gone.txt")]),
    ]
    config = se.Config(skill="skills/nope", arguments="{leaf}", dataset=dataset, judges=[lambda: True], deny=["Bash"])

    with pytest.raises(se.ConfigError) as raised:
        se.Runner(config, backend=calls.append).run_sync()

    for part in ("skills/nope", "gone.csv", "gone.txt", 'no "leaf"', "one argument", "deny: the function backend"):
        assert part in str(raised.value)
    assert not calls
    assert not Path("eval").exists()


@pytest.mark.anyio
async def test_concurrency_is_used_and_bounded():
    running, peak, full = 0, 0, anyio.Event()

    async def agent(task):
        nonlocal running, peak
        running += 1
        peak = max(peak, running)
        if running == 3:
            full.set()
        await full.wait()
        await anyio.sleep(0.01)
        running -= 1

    result = await runner(agent, concurrency=3).run(trials=5)

    assert (peak, result.tally.passed) == (3, 10)


@pytest.mark.anyio
async def test_sync_twins_work_inside_a_running_loop():
    assert runner().run_sync().pass_rate == 1.0
    assert runner().check_sync().exit_code == 0


@pytest.mark.anyio
async def test_two_runners_work_at_once():
    runs = {}

    async def go(name):
        runs[name] = await runner(agent_that(name), judges.Contains("left")).run()

    async with anyio.create_task_group() as group:
        group.start_soon(go, "left")
        group.start_soon(go, "right")

    assert (runs["left"].pass_rate, runs["right"].pass_rate) == (1.0, 0.0)


@pytest.mark.parametrize(
    ("judge", "plain", "expecting"), [(always, 0, 1), (lambda ctx: False, 1, 0), (lambda ctx: 1 / 0, 2, 2)]
)
def test_check_and_expect_fail(judge, plain, expecting):
    assert runner(judge=judge).check_sync().exit_code == plain
    assert runner(judge=judge).check_sync(expect_fail=True).exit_code == expecting


def test_with_no_agent_run_lists_the_choices_and_check_gives_2(monkeypatch, tmp_path):
    monkeypatch.setenv("PATH", str(tmp_path))

    with pytest.raises(se.UnavailableError, match=r"(?s)ClaudeCode.*Local.*Command"):
        runner(None).run_sync()
    assert runner(None).check_sync(expect_fail=True).exit_code == 2


def test_the_configs_backend_is_used_when_none_is_given():
    assert trial(None, [judges.Contains("mine")], backend=agent_that("mine")).status == "passed"


def test_an_empty_dataset_is_not_green():
    assert run(echo, [always], dataset=[]).gate == se.Gate(2, ("Nothing was measured.",))


def test_chosen_cases():
    assert [each.case_id for each in runner().run_sync(cases=["b"]).trials] == ["b"]
    with pytest.raises(se.ConfigError, match='No case has the id "c"'):
        runner().run_sync(cases="c")


def test_on_event_hears_of_a_trial_only_once_it_is_on_disk():
    heard = []

    async def on_event(event):
        heard.append(type(event).__name__)
        if isinstance(event, events.TrialFinished):
            heard.append((event.done, event.total, len(se.Run.load(Path("eval/runs", event.run_id)).trials)))

    runner(on_event=on_event, concurrency=1).run_sync()

    each_trial = [["TrialStarted", "TrialFinished", (n, 2, n)] for n in (1, 2)]
    assert heard == ["RunStarted", *each_trial[0], *each_trial[1], "RunFinished"]


def test_a_broken_on_event_does_not_lose_the_run():
    with pytest.warns(se.SkillEvalWarning, match="ZeroDivisionError"):
        assert statuses(runner(on_event=lambda event: 1 / 0).run_sync()) == ["passed", "passed"]


@pytest.mark.parametrize("is_terminal", [True, False])
def test_the_bar_shows_only_in_a_terminal(monkeypatch, capsys, is_terminal):
    stderr = io.StringIO()
    stderr.isatty = lambda: is_terminal
    monkeypatch.setattr(sys, "stderr", stderr)

    runner().run_sync()

    assert "2/2" in stderr.getvalue() if is_terminal else stderr.getvalue() == ""
    assert capsys.readouterr().out == ""


def test_a_command_gets_a_long_prompt_on_stdin_and_runs_in_the_workspace():
    script = "import sys; text = sys.stdin.buffer.read(); open('copy.txt', 'wb').write(text); print(len(text))"
    prompt = "-茶" * 200_000

    only = trial(backends.Command([sys.executable, "-c", script]), [always], dataset=[se.Case("cup", prompt)])

    assert (only.outputs.reply.strip(), only.outputs.files["copy.txt"] == prompt) == ("800000", True)


def test_a_missing_command_is_found_before_the_run():
    with pytest.raises(se.UnavailableError, match="no-such-agent"):
        runner(backends.Command(["no-such-agent"])).run_sync()
    assert not os.path.lexists("eval")


def test_a_class_is_not_a_collector():
    with pytest.raises(se.ConfigError, match="collector"):
        se.Runner(se.Config(), collector=se.Collector)


def test_a_run_that_stops_says_how_to_resume(capsys):
    async def agent(task):
        agent.scope.cancel()
        await anyio.sleep(60)

    async def main():
        with anyio.CancelScope() as agent.scope:
            await se.Runner(config, backend=agent, progress=True).compare(run_id="tea")

    config = se.Config(skill=make_skill(), dataset=cases("a"), judges=always)
    anyio.run(main)
    assert 'run_id="tea"' in capsys.readouterr().err
    with pytest.warns(se.SkillEvalWarning, match='run_id="tea"'):
        se.Runner(config, backend=agent, max_cost_usd=0).compare_sync(run_id="tea")


@pytest.mark.parametrize("has_pidfd", [True, False])
def test_a_command_may_write_before_it_reads_and_may_not_read_at_all(has_pidfd, monkeypatch):
    if not has_pidfd:
        monkeypatch.delattr("os.pidfd_open", raising=False)
    script = "import sys; sys.stderr.write('e' * 300_000); print(len(sys.stdin.read(200_000)))"
    done = trial(backends.Command([sys.executable, "-c", script]), [always], dataset=[se.Case("a", "x" * 900_000)])

    assert (done.outputs.reply.strip(), len(done.outputs["stderr"])) == ("200000", 300_000)
