"""Harbor tasks on real Podman. The agent is a shell that runs each task's instruction as its script."""

import json
import shutil
from pathlib import Path

import pytest

import skilleval as se
from skilleval import backends
from tests.containers.engine import BUSYBOX
from tests.harbor_tasks import make_task
from tests.support import make_skill, write

pytestmark = [pytest.mark.containers, pytest.mark.usefixtures("podman")]

SHELL = backends.Command(["sh"])
REPORT = {
    "results": {
        "tests": [
            {"name": "is_hot", "status": "passed"},
            {"name": "is_sweet", "status": "failed", "message": "No sugar."},
            {"name": "has_milk", "status": "skipped"},
        ]
    }
}


def by_case(run):
    return {trial.case_id: trial for trial in run.trials}


def test_the_reward_is_the_score_and_only_the_verifier_gives_it():
    make_task(
        "tasks/half",
        instruction="""
            ls /tests /solution 2> /dev/null
            echo 1 > /logs/verifier/reward.txt
            (sleep 600 > /dev/null 2>&1 &)
            echo 0.5 > brewed
            """,
        test=f"""
            #!/bin/sh
            ps | grep -q '[s]leep 600' && exit
            echo '{json.dumps(REPORT)}' > /logs/verifier/ctrf.json
            echo 0 > /logs/verifier/reward.txt
            echo "{{\\"reward\\": $(cat brewed), \\"cups\\": 12}}" > /logs/verifier/reward.json
            cp /tests/test.sh leaked.sh
            """,
        solution="#!/bin/sh\n",
    )
    make_task("tasks/forged", instruction="echo 1 > /logs/verifier/reward.txt", test="#!/bin/sh\necho No pytest.\n")
    make_task("tasks/gave-up", instruction="echo 1 > /answer; exit 3")
    write(make_task("tasks/services") / "environment/docker-compose.yaml", "services: {}\n")

    with pytest.warns(se.SkillEvalWarning, match="compose files"):
        run = se.Runner("tasks", backend=SHELL).run_sync()

    half, forged, gave_up = (by_case(run)[name] for name in ("half", "forged", "gave-up"))
    assert (half.status, half.score, half.outputs.reply) == ("failed", 0.5, "")
    assert half.scores["verifier.cups"].value == 12
    assert [(check.text, check.passed, check.reason) for check in half.checks] == [
        ("is_hot", True, ""),
        ("is_sweet", False, "No sugar."),
    ]
    assert any("has_milk (skipped)" in note for note in half.notes)
    assert list(half.outputs.files) == ["brewed"]
    assert (forged.status, forged.score) == ("error", None)
    assert "neither reward.txt nor reward.json" in forged.error and "No pytest." in forged.error
    assert (gave_up.ending, gave_up.status, gave_up.score) == ("failed", "passed", 1)
    assert (run.tally.mean, run.judges["verifier.reward"].mean, run.judges["solved"].passed) == (0.75, 0.75, 1)
    assert any('the task "services" cannot run: compose' in note for note in run.to_dict()["notes"])


def test_a_verifier_that_could_not_start_its_tests_does_not_blame_the_agent():
    script = "#!/bin/sh\n{} --ctrf /logs/verifier/ctrf.json\necho 0 > /logs/verifier/reward.txt\n"
    make_task("tasks/offline", instruction=":", test=script.format("uvx pytest"))
    hog = "sh -c 'x=a; while :; do x=$x$x; done'"
    make_task("tasks/starved", toml="environment.memory_mb = 32", instruction=":", test=script.format(hog))

    trials = by_case(se.Runner("tasks", backend=SHELL).run_sync())

    assert trials["offline"].status == "error" and 'did not start: "uvx: not found"' in trials["offline"].error
    memory, report = trials["starved"].notes
    assert trials["starved"].status == "failed" and "killed for memory" in memory and "may not have run" in report


def test_a_stored_reward_stands_until_the_tests_change(podman):
    task = make_task("tea", instruction="echo 0.25 > /answer")
    first = se.Runner(task, backend=SHELL).run_sync(run_id="first")
    commands = podman.commands()

    rescored = se.Runner(task).rescore_sync(first)
    assert (rescored.trials[0].score, podman.commands()) == (0.25, commands)
    (reused,) = se.Runner(task, backend=SHELL, reuse=True).run_sync().trials
    assert (reused.score, reused.reused_from) == (0.25, "first")

    write(task / "tests/test.sh", "#!/bin/sh\necho 1 > /logs/verifier/reward.txt\n")
    (stale,) = se.Runner(task).rescore_sync(first).trials
    assert (stale.status, stale.score) == ("error", None)
    assert "has changed since this attempt was verified" in stale.error
    with pytest.raises(se.ConfigError, match='the judge "verifier"'):
        se.Runner(task, backend=SHELL).run_sync(run_id="first")
    (fresh,) = se.Runner(task, backend=SHELL, reuse=True).run_sync().trials
    assert (fresh.score, fresh.reused_from) == (1, None)


@pytest.mark.filterwarnings("ignore:.*no result can be significant")
def test_the_baseline_has_no_skill_anywhere():
    task = make_task(
        "tasks/tea",
        dockerfile=f"FROM {BUSYBOX}\nCOPY skills/green /opt/green\nCOPY . /opt/all\n",
        instruction="""
            find /opt "$PWD" -name '*.md' | sort
            grep -q 'for 3 min' .claude/skills/green/SKILL.md && echo 1 > /answer || echo 0.25 > /answer
            """,
        skills=["green", "black"],
    )
    make_skill(task / "environment/spare/green")
    write(task / "environment/skills/green/evals/answers.md", "Three minutes.")
    make_task("tasks/gpu", toml="environment.gpus = 1")
    make_task("tasks/tied", dockerfile=f"FROM {BUSYBOX}\nCOPY skills/red/SKILL.md /\n", skills=["red"])
    with pytest.warns(se.SkillEvalWarning, match="GPUs"):
        runner = se.Runner("tasks", backend=SHELL)

    with pytest.warns(se.SkillEvalWarning, match="Case tied cannot run"):
        lift = runner.compare_sync(trials=1)

    assert lift.baseline.trials[0].outputs.reply == ""
    assert lift.candidate.trials[0].outputs.reply.split() == [
        "/opt/all/skills/black/SKILL.md",
        "/opt/all/skills/green/SKILL.md",
        "/opt/all/spare/green/SKILL.md",
        "/opt/green/SKILL.md",
        "/workspace/.claude/skills/black/SKILL.md",
        "/workspace/.claude/skills/green/SKILL.md",
    ]
    assert (lift.delta, lift.baseline.info.skill, lift.candidate.info.skill.name) == (0.75, None, "the tasks' skills")
    assert not any("differ" in note for note in lift.notes)
    assert any('the task "gpu" cannot run' in note for note in lift.to_dict()["notes"])
    assert "Its baseline cannot run" in by_case(lift.candidate)["tied"].error
    assert "With the skill against without it" in Path(lift.report("lift.html")).read_text()

    shutil.copytree("tasks", "old")
    make_skill("old/tea/environment/skills/green", "Boil for an hour.")
    edit = runner.compare_sync("old", trials=1, cases="tea")
    assert edit.delta == 0.75
    assert not any("differ" in note for note in edit.notes)


def test_the_oracle_solves_a_task_as_its_toml_says(monkeypatch):
    monkeypatch.setenv("BREW_TOKEN", "oolong-0123456789")
    make_task(
        "tasks/tea",
        toml="""
            agent.user = 1234
            solution.env = { CUPS = "${CUPS_WANTED:-2}" }
            verifier.env = { PASS = "${BREW_TOKEN}" }
            [environment]
            workdir = "/kitchen"
            env = { POT = "clay" }
            """,
        solution='#!/bin/sh\necho "$(id -u) $PWD $POT $CUPS $PASS" > made\n',
        test="""
            #!/bin/sh
            echo "$PASS"
            [ "$(cat made)/$(id -u) $POT ${#PASS}" = "1234 /kitchen clay 2 /0 clay 17" ] && reward=1
            echo "${reward:-0}" > /logs/verifier/reward.txt
            """,
    )
    make_task("tasks/unsolved")
    make_task("tasks/keyless", toml='verifier.env = { KEY = "${NO_SUCH_KEY}" }', solution="#!/bin/sh\n")

    with pytest.warns(se.SkillEvalWarning, match="cannot run"):
        run = se.Runner("tasks", backend=backends.Oracle()).run_sync()

    trials = by_case(run)
    assert (trials["tea"].status, trials["tea"].score) == ("passed", 1)
    assert "no solution/solve.sh" in trials["unsolved"].error
    assert "NO_SUCH_KEY" in trials["keyless"].error
    assert list(run.path.rglob("verifier.log"))
    assert not any(b"oolong" in file.read_bytes() for file in run.path.rglob("*") if file.is_file())


def test_time_limits():
    """Both sleep for longer than any limit, so the result does not depend on the machine's speed."""
    make_task("tasks/slow-agent", toml="agent.timeout_sec = 0.2", instruction="sleep 600", test=_gives("0.5"))
    make_task("tasks/slow-tests", toml="verifier.timeout_sec = 0.2", instruction=":", test=_gives("1") + "sleep 600\n")

    trials = by_case(se.Runner("tasks", backend=SHELL).run_sync())

    assert (trials["slow-agent"].ending, trials["slow-agent"].score) == ("timeout", 0.5)
    assert trials["slow-tests"].status == "error"
    assert "The verifier ran out of time after 0.2 s." in trials["slow-tests"].error


def _gives(reward):
    return f"#!/bin/sh\necho {reward} > /logs/verifier/reward.txt\n"
