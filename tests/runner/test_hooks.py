from pathlib import Path

import anyio
import psutil
import pytest

import skilleval as se
from tests.support import agent_that, always, cases, follows_skill, make_skill, run, statuses, trial, write

pytestmark = pytest.mark.slow

PHASES = ("before_all", "before_each", "before_step", "after_step", "after_each", "before_scoring", "after_all")


def test_the_order_of_phases_and_one_set_of_run_hooks_for_a_comparison():
    order = []

    def judged(ctx):
        order.append("judge")
        return True

    hooks = {phase: lambda ctx: order.append(ctx.phase) for phase in (*PHASES, "before_report")}
    config = se.Config(skill=make_skill(), dataset=cases("a"), steps=[se.Step("s", "Go")], judges=judged, hooks=hooks)
    se.Runner(config, backend=follows_skill, concurrency=1).compare_sync()

    assert order == ["before_all", *PHASES[1:5] * 6, "before_scoring", *["judge"] * 6, "after_all", "before_report"]


def test_commands_from_an_eval_yaml_give_variables_to_the_agent_and_data_to_judges():
    write("cases/cup/input.yaml", "prompt: Brew")
    write(
        "eval.yaml",
        """
        execution: {prompt: "{prompt}"}
        dataset: {path: cases}
        hooks:
          before_all:
            - command: |
                echo started in $(basename "$AGENT_EVAL_CONFIG")
                cd "$AGENT_EVAL_WORKSPACE"
                printf 'env: {POT_TOKEN: s3cret-of-the-pot}\\ndata: {pot: big}' > .hook-outputs.yaml
          before_each:
            - command: |
                cp "$CASE_INPUT" seeded.txt
                echo "{\\"data\\": {\\"case\\": \\"$CASE_ID $(basename "$CASE_SOURCE_DIR")\\"}}" > .hook-outputs.json
            - {command: exit 1, condition: test -f "$CASE_SOURCE_DIR/needs_db"}
        judges:
          - {name: data, check: "return outputs['hook_outputs'] == {'pot': 'big', 'case': 'cup cup'}"}
        """,
    )

    def agent(task):
        return f"{task.env['POT_TOKEN']} {sorted(each.name for each in task.workspace.iterdir())}"

    done = se.Runner("eval.yaml", backend=agent).run_sync()

    assert statuses(done) == ["passed"]
    assert done.trials[0].outputs.reply == "[redacted POT_TOKEN] ['input.yaml', 'seeded.txt']"
    assert not done.trials[0].outputs.files
    assert "started in eval.yaml" in (done.path / "hooks/1.log").read_text()
    assert done.verify() == []


@pytest.mark.parametrize(
    ("hook", "said"), [("echo no pot; exit 3", "3. no pot"), (se.Hook("sleep 60", timeout=0.2), "time")]
)
def test_a_failed_setup_is_an_error_and_cleaning_up_still_runs(hook, said):
    cleaned = []
    hooks = {"before_each": hook, "after_each": ["exit 1", cleaned.append]}
    done = trial(lambda task: pytest.fail("the agent ran"), [always], hooks=hooks)

    assert (done.status, len(cleaned)) == ("error", 1)
    assert said in done.error
    assert "after_each" in done.notes[0]


def test_a_tolerated_failure_is_noted():
    done = trial(agent_that(), [always], hooks={"before_each": se.Hook("exit 1", on_failure="continue")})

    assert (done.status, done.notes) == ("passed", ('The before_each hook "exit 1" failed: it exited with 1.',))


@pytest.mark.parametrize(("phase", "ran"), [("before_all", 0), ("before_scoring", 1)])
def test_a_failed_run_hook_leaves_a_run_that_resumes_without_paying_twice(phase, ran):
    tasks = []
    config = se.Config(dataset=cases("a"), judges=always, hooks={phase: "test -f ready", "after_all": "touch tidy"})
    runner = se.Runner(config, backend=tasks.append)
    with pytest.warns(se.SkillEvalWarning, match=f"The {phase} hook"):
        assert runner.check_sync(run_id="r").exit_code == 2
    assert (len(tasks), Path("tidy").exists()) == (ran, True)

    write("ready", "")
    assert (runner.check_sync(run_id="r").exit_code, len(tasks)) == (0, 1)


def test_a_server_that_a_hook_starts_lasts_for_the_run_and_no_longer():
    def agent(task):
        size = Path(ticks).stat().st_size
        while Path(ticks).stat().st_size < size + 40:
            pass
        return "ok"

    ticks = write("ticks", "").absolute()
    serve = "(while echo tick; do echo tick >> ticks; sleep 0.05; done) & echo $! > pid"

    assert statuses(run(agent, [always], hooks={"before_all": serve}, timeout=20)) == ["passed"]
    pid = int(Path("pid").read_text())
    assert not psutil.pid_exists(pid) or psutil.Process(pid).status() == psutil.STATUS_ZOMBIE


@pytest.mark.anyio
async def test_cleaning_up_runs_after_a_cancel():
    async def agent(task):
        scope.cancel()
        await anyio.sleep(60)

    hooks = {"after_each": 'touch "$AGENT_EVAL_PROJECT_ROOT/each"', "after_all": "touch all"}
    with anyio.CancelScope() as scope:
        await se.Runner(se.Config(dataset=cases("a"), judges=always, hooks=hooks), backend=agent).run()

    assert Path("each").exists() and Path("all").exists()


def test_a_batch_skips_the_hooks_of_a_case_and_says_so():
    with pytest.warns(se.SkillEvalWarning, match="before_each hooks do not run"):
        assert statuses(run(agent_that(), [always], mode="batch", hooks={"before_each": "exit 1"})) == ["passed"]


def test_a_misspelt_phase_is_refused():
    with pytest.raises(se.ConfigError, match='Did you mean "before_each"'):
        se.Config(hooks={"befor_each": "true"})
