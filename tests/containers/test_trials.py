"""Trials in real containers, with a shell script as the agent."""

import os
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import anyio
import psutil
import pytest

import skilleval as se
from tests.containers.engine import BUSYBOX
from tests.support import make_skill, write

pytestmark = [pytest.mark.containers, pytest.mark.usefixtures("podman")]

SHELL = se.backends.Command(["sh"])
"""An agent that runs its prompt."""


def dockerfile(folder, *lines):
    Path(folder).mkdir(exist_ok=True)
    Path(folder, "Dockerfile").write_text("\n".join([f"FROM {BUSYBOX}", *lines]))
    return folder


def test_a_case_has_its_own_image_and_a_failed_build_refuses_only_that_case(podman):
    good = se.Container(dockerfile=dockerfile("good", "COPY data.txt /app/", "WORKDIR /app"))
    bad = se.Container(dockerfile=dockerfile("bad", "RUN echo no such $((40 + 2)); exit 3"))
    Path("good/data.txt").write_text("from the image")
    cases = [
        se.Case("good", "sleep 100 & pwd; cat data.txt > copy.txt", overrides={"sandbox": good}),
        se.Case("bad", "pwd", overrides={"sandbox": bad}),
    ]
    config = se.Config(dataset=cases, judges=[se.judges.Contains("/app")])

    with pytest.warns(se.SkillEvalWarning, match="(?s)Case bad cannot run.*no such 42"):
        run = se.Runner(config, backend=SHELL).run_sync()

    trials = {trial.case_id: trial for trial in run.trials}
    assert trials["good"].status == "passed", trials["good"].error
    assert dict(trials["good"].outputs.files) == {"copy.txt": "from the image"}
    assert trials["bad"].status == "error" and "no such 42" in trials["bad"].error
    assert podman("ps", "--all", "--external", "--quiet") == ""


def run_in(container, scripts, *, judges=None, backend=SHELL, runner=None, **config):
    cases = [se.Case(name, script) for name, script in scripts.items()]
    config = se.Config(dataset=cases, judges=judges or [se.judges.Contains("ok")], **config)
    run = se.Runner(config, backend=backend, sandbox=container, **(runner or {})).run_sync()
    return {trial.case_id: trial for trial in run.trials}


def wait_until(condition):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.1)


def test_limits_hold_and_a_trial_killed_for_memory_says_so():
    hog = "sh -c 'x=a; while :; do x=$x$x; done'"
    quota = "cat /sys/fs/cgroup/cpu.max /sys/fs/cgroup/cpu/cpu.cfs_quota_us"
    scripts = {"killed": hog, "survived": f"{hog}; echo ok; {quota}; readlink /proc/self/ns/net"}

    trials = run_in(se.Container(BUSYBOX, memory_mb=32, cpus=0.75, network=False), scripts)

    message = "A process was killed for memory. The container's limit is memory_mb=32."
    assert trials["killed"].status == "failed" and trials["killed"].error.startswith(message)
    assert trials["survived"].status == "passed" and message in trials["survived"].notes
    _, quota, *_, network = trials["survived"].outputs.reply.split()
    assert quota == "75000"
    assert network.startswith("net:") and network != str(Path("/proc/self/ns/net").readlink())


def test_the_image_is_built_once_without_answers_and_is_part_of_the_agent(podman):
    skill = make_skill("project/tea")
    write("project/tea/evals/golden.txt", "the answer")
    write("project/tea/requirements.txt", "first")
    container = se.Container(dockerfile=dockerfile("project", "COPY . /project"))
    config = se.Config(skill=skill, dataset=[se.Case("a", "find /project -type f")], judges=[se.judges.Contains("tea")])
    runner = se.Runner(config, backend=SHELL, sandbox=container, runs_dir="project/runs", reuse=True)
    builds = podman.commands().count("build --")

    first, second = runner.run_sync(run_id="first"), runner.run_sync()

    assert sorted(first.trials[0].outputs.reply.split()) == ["/project/Dockerfile", "/project/tea/requirements.txt"]
    assert second.trials[0].reused_from == "first"
    assert podman.commands().count("build --") == builds + 1
    write("project/library.txt", "new")
    third = runner.run_sync()
    assert third.trials[0].reused_from is None
    assert "container/image" in " ".join(se.compare(first, third).notes)


def test_a_cases_own_image_has_no_skill_and_an_estimate_builds_none(podman):
    container = se.Container(dockerfile=dockerfile("own", "COPY . /project"))
    case = se.Case("a", "find /project -type f", overrides={"sandbox": container})
    config = se.Config(skill=make_skill("own/tea"), dataset=[case], judges=[se.judges.Contains("Dockerfile")])
    runner = se.Runner(config, backend=SHELL, reuse=True)

    assert runner.run_sync().trials[0].outputs.reply.split() == ["/project/Dockerfile"]

    assert runner.estimate_sync().reused == 1
    builds = podman.commands().count("build --")
    write("own/library.txt", "new")
    assert (runner.estimate_sync().trials, runner.estimate_sync(None, trials=9).trials) == (1, 18)
    assert podman.commands().count("build --") == builds


def test_a_comparison_names_the_skills_files_that_the_baselines_image_may_hold():
    container = se.Container(dockerfile=dockerfile("own", "COPY . /project"))
    write("own/tea/scripts/steep.sh", "echo 3 min")
    case = se.Case("a", "sh /project/tea/scripts/steep.sh", judges=[se.judges.Contains("3 min")])
    config = se.Config(skill=make_skill("own/tea"), dataset=[case])

    comparison = se.Runner(config, backend=SHELL, sandbox=container).compare_sync(trials=1)

    assert comparison.baseline.trials[0].status == "passed"
    (note,) = (note for note in comparison.notes if "the Dockerfile can copy scripts/steep.sh. " in note)
    assert note.startswith("In the baseline: The image may hold")


def test_resume_and_skip_green_notice_another_limit_or_base_image(podman):
    base = podman.add_image("localhost/skilleval-test-base", {"/version": "ok"})
    write("box/Dockerfile", f"ARG BASE={base}\nFROM ${{BASE}} AS last\n")
    config = se.Config(name="tea", dataset=[se.Case("a", "cat /version")], judges=[se.judges.Contains("ok")])
    options = {"backend": SHELL, "sandbox": se.Container(dockerfile="box")}
    runner = se.Runner(config, **options)
    runner.run_sync(run_id="first")

    assert list(se.run_all_sync([config], skip_green=True, **options).skipped) == ["tea"]
    assert runner.run_sync(run_id="first").gate.passed
    with pytest.raises(se.ConfigError, match="container/limits"):
        runner.evolve(sandbox=se.Container(dockerfile="box", cpus=1)).run_sync(run_id="first")

    podman.add_image(base, {"/version": "newer"})
    with pytest.raises(se.ConfigError, match="container/image"):
        runner.run_sync(run_id="first")
    again = se.run_all_sync([config], skip_green=True, **options)
    assert not again.skipped and not again.gate.passed


def test_a_judge_has_the_images_files_or_is_told_that_it_lacks_them(podman):
    def has_menu(ctx):
        with ctx.workspace() as folder:
            return (folder / "menu.txt").exists()

    image = podman.add_image("localhost/skilleval-test-menu", {"/app/menu.txt": "tea" * 2**19}, ["WORKDIR /app"])
    config = se.Config(dataset=[se.Case("a", ":")], judges=[has_menu])
    runner = se.Runner(config, backend=SHELL, sandbox=se.Container(image))

    run = runner.run_sync()
    (lacking,) = runner.evolve(collector=se.Collector(max_bytes=1000)).run_sync().trials
    (unasked,) = runner.evolve(config.evolve(judges=[se.judges.FileExists("menu.txt")])).rescore_sync(run).trials

    assert run.trials[0].status == "passed"
    assert lacking.status == "error" and "lacks menu.txt" in lacking.error
    assert unasked.status == "error" and "menu.txt" in unasked.error


def test_a_judges_command_runs_in_the_image_also_on_a_rescore(podman):
    files = {"/app/kept": "kept", "/app/deleted": "deleted", "/app/given": "the image's", "/bin/check": "sh $1"}
    container = se.Container(podman.add_image("localhost/skilleval-test-app", files, ["WORKDIR /app", "USER 1234"]))
    test = b"test $(id -u) = 1234 -a ! -e deleted && cat kept given made/file && exit 3"
    case = se.Case(
        "a",
        "chmod +x given && rm deleted; umask 77; mkdir made; echo mine > made/file",
        files={"given": b", the case's, "},
    )
    config = se.Config(dataset=[case], judges=[se.judges.Command(["check", "test.sh"], files={"test.sh": test})])
    owners = []

    def find_owners(context):
        owners.extend(path.lstat().st_uid for path in context.workspace.rglob("*"))

    runner = se.Runner(config.evolve(hooks={"after_each": [find_owners]}), backend=SHELL, sandbox=container)
    run = runner.run_sync()
    rescored = runner.rescore_sync(run)

    for judged in (run, rescored):
        assert judged.trials[0].scores["command"].reason.endswith("exited with 3.\nkept, the case's, mine")
    assert dict(run.trials[0].outputs.files) == {"made/file": "mine\n"}
    assert set(owners) == {os.getuid()}
    assert not rescored.notes
    with pytest.raises(se.ConfigError, match="this run was made in a container"):
        runner.evolve(sandbox=False).rescore_sync(run)


def test_files_that_root_made_belong_to_the_user(monkeypatch):
    """As for a user of rootful Docker, the trial's folder is not root's."""
    make_folder, owners = tempfile.mkdtemp, []

    def make_as_another_user(*arguments, **options):
        os.chown(folder := make_folder(*arguments, **options), 4321, 4321)
        return folder

    monkeypatch.setattr(tempfile, "mkdtemp", make_as_another_user)
    hooks = {"after_each": [lambda context: owners.append((context.workspace / "made/file").stat().st_uid)]}

    (trial,) = run_in(se.Container(BUSYBOX), {"a": "mkdir made; id -u > made/file"}, hooks=hooks).values()

    assert (trial.outputs.files["made/file"], owners) == ("0\n", [4321])


def test_a_fault_of_the_engine_is_an_error(podman):
    engine = write("flaky", '#!/bin/sh\ncase "$*" in *lost*) echo daemon gone >&2; exit 1; esac\nexec podman "$@"')
    engine.chmod(0o755)
    container = se.Container(BUSYBOX, engine=str(engine.absolute()))

    (lost,) = run_in(container, {"a": "Hi"}, backend=se.backends.Command(["echo", "lost"])).values()
    (missing,) = run_in(container, {"a": "Hi"}, backend=se.backends.Command(["python9"])).values()

    assert lost.status == "error" and "engine failed, with exit code 1: daemon gone" in lost.error
    assert missing.status == "error" and "python9" in missing.error


@pytest.mark.anyio
async def test_no_container_outlives_its_trial_and_only_ours_are_removed(podman, tmp_path, monkeypatch):
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    other = podman("run", "--detach", "--name=skilleval-of-another-run", BUSYBOX, "sleep", "600")[:12]
    container, script = se.Container(BUSYBOX), "touch started; sleep 600"
    config = se.Config(dataset=[se.Case("a", script)], judges=[se.judges.Contains("ok")])
    runner = se.Runner(config, backend=SHELL, sandbox=container)

    def containers():
        return set(podman("ps", "--all", "--quiet").split()) - {other}

    def has_started():
        return any(tmp_path.glob("skilleval-*/*/workspace/started"))

    async def once_started(action):
        await anyio.to_thread.run_sync(wait_until, has_started)
        action()

    (late,) = (await runner.evolve(config.evolve(timeout=0.5)).run()).trials
    assert (late.ending, containers()) == ("timeout", set())

    async with anyio.create_task_group() as group:
        group.start_soon(once_started, group.cancel_scope.cancel)
        await runner.run()
    assert not containers()

    async with anyio.create_task_group() as group:
        group.start_soon(once_started, lambda: podman("kill", *containers()))
        (killed,) = (await runner.run()).trials
    assert (killed.status, containers()) == ("error", set())

    program = f"""import skilleval as se
config = se.Config(dataset=[se.Case("a", {script!r})], judges=[se.judges.Contains("ok")])
se.Runner(config, backend=se.backends.Command(["sh"]), sandbox=se.{container!r}).run_sync()"""
    with subprocess.Popen([sys.executable, "-c", program]) as host:
        try:
            wait_until(has_started)
            assert containers()
        finally:
            host.kill()
    wait_until(lambda: not containers())

    assert podman("ps", "--quiet") == other
    podman("rm", "--force", "--time=0", other)


@pytest.mark.anyio
async def test_a_cancelled_build_leaves_no_container(podman):
    container = se.Container(dockerfile=dockerfile("slow", "RUN sleep 654"))
    config = se.Config(dataset=[se.Case("a", "Hi")], judges=[se.judges.Contains("Hi")])

    def is_building():
        for process in psutil.Process().children(recursive=True):
            with suppress(psutil.Error):
                if " ".join(process.cmdline()).endswith("sleep 654"):
                    return True
        return False

    async with anyio.create_task_group() as group:
        group.start_soon(se.Runner(config, backend=SHELL, sandbox=container).run)
        await anyio.to_thread.run_sync(wait_until, is_building)
        group.cancel_scope.cancel()

    assert podman("ps", "--all", "--external", "--quiet") == ""


def test_what_cannot_start_is_refused_before_any_record_is_made():
    # As when the engine's virtual machine lacks the temporary folder.
    script = (
        """for word; do shift; case $word in --volume=*) word=--tmpfs=${word#*:}; esac; set -- "$@" "$word"; done"""
    )
    remote = write("remote", f'#!/bin/sh\n{script}\nexec podman "$@"')
    remote.chmod(0o755)
    failing = se.Container(dockerfile=dockerfile("bad", "COPY missing.txt /"))
    for container, message in [
        (failing, "(?s)The build of the image of bad/Dockerfile failed.*missing.txt"),
        (se.Container("localhost/absent"), "(?s)could not be pulled and started.*image not known"),
        (se.Container(BUSYBOX, network="absent"), "(?s)could not start.*absent"),
        (se.Container(BUSYBOX, engine="./remote"), "The engine cannot see"),
        (se.Container(dockerfile="nowhere/Dockerfile"), "cannot read .*nowhere"),
    ]:
        with pytest.raises(se.UnavailableError, match=message):
            run_in(container, {"a": "echo ok"})

    assert not Path("eval").exists()
