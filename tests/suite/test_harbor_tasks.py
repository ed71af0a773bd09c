"""Reading Harbor tasks and their verifiers' files. tests/containers/test_harbor.py runs them."""

import warnings
from pathlib import Path

import pytest

import skilleval as se
from skilleval import backends
from skilleval._runner.execute.rewards import read_rewards, read_tests
from tests.harbor_tasks import make_task
from tests.support import cases, write

TOML = """
version = "1.0"

[metadata]
category = "drinks"
tags = ["tea", 3]

[agent]
timeout_sec = 90.0

[environment]
cpus = 2
memory = "1.5G"
allow_internet = false
gpus = 0
"""


def problems(path):
    with pytest.raises(se.ConfigError) as raised:
        se.Config.load(path)
    return [(Path(problem.file).as_posix(), problem.line, problem.key) for problem in raised.value.problems]


@pytest.mark.parametrize("path", ["bench", "bench/tasks", "bench/tasks/tea", "bench/tasks/tea/task.toml"])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
def test_a_task_is_a_case_with_its_own_container(path, encoding):
    task = make_task(
        "bench/tasks/tea",
        toml=TOML.replace("\n", "\r\n").encode(encoding),
        instruction="<!-- canary 123 -->\n# Canary GUID\n\n# Tea\n\nFeed the canary.\n",
    )

    (case,) = se.Config.load(path).dataset

    assert (case.id, case.prompt, case.tags) == ("tea", "# Tea\n\nFeed the canary.\n", ("drinks", "tea"))
    container = se.Container(dockerfile=task / "environment", cpus=2, memory_mb=1536, network=False)
    assert case.overrides == {"timeout": 90, "sandbox": container}


def test_a_prebuilt_image_gets_the_environments_files_in_its_workspace():
    task = make_task("tea", toml='environment.docker_image = "kettle:1"', skills=["green"])
    (task / "environment/Dockerfile").rename(task / "environment/leaves.txt")

    (case,) = se.Config.load(task).dataset

    assert (case.overrides["sandbox"].image, list(case.files)) == ("kettle:1", ["leaves.txt"])


@pytest.mark.parametrize(
    ("toml", "reason"),
    [
        ("[environment]\ngpus = 1", "GPUs"),
        ('[environment]\ntpu = { type = "v4", topology = "2x2" }', "TPUs"),
        ('[environment]\nos = "Windows"', "Windows"),
        ('[environment]\nnetwork_mode = "allowlist"', "allowed hosts"),
        ('[environment]\nskills_dir = "/downloaded"', "skills that are not in"),
        ('[environment]\nhealthcheck.command = "true"', "health check"),
        ('[verifier]\nnetwork_mode = "no-network"', "a network that differs"),
        ('[verifier]\nenvironment_mode = "separate"', "separate container"),
        ('#\n[[environment.mcp_servers]]\nname = "a"', "MCP servers"),
        ('#\n[[steps]]\nname = "a"', "several steps"),
    ],
)
def test_what_cannot_be_given_refuses_that_task_alone(toml, reason):
    make_task("tasks/plain")
    make_task("tasks/needy", toml=toml)
    message = f'task.toml:2: the task "needy" cannot run: .*{reason}'

    with pytest.warns(se.SkillEvalWarning, match=message):
        config = se.Config.load("tasks")

    assert [case.id for case in config.dataset] == ["plain"]
    for runner, chosen in ((se.Runner(config), "needy"), (se.Runner("tasks/needy"), None)):
        with pytest.raises(se.ConfigError, match=message):
            runner.evolve(backend=backends.Oracle()).run_sync(cases=chosen)


def test_what_is_not_applied_is_named():
    task = make_task(
        "tea", toml='artifacts = ["/out"]\nenvironment.colour = 1', dockerfile="FROM a\nENTRYPOINT serve\n"
    )
    write(task / "tests/.harborignore", "*.md\n")

    with warnings.catch_warnings(record=True, action="always") as caught:
        se.Config.load(task)

    said = "\n".join(str(warning.message) for warning in caught)
    assert all(name in said for name in ("artifacts", "environment.colour", "ENTRYPOINT", ".harborignore"))


def test_every_fault_is_reported_with_its_place():
    make_task("tasks/a", toml='[agent]\ntimeout_secs = 5\n\n[environment]\nmemory = "lots"\ncpus = "two"\n')
    make_task("tasks/b", toml="[agent]\ntimeout_sec = 5 s\n")
    make_task("tasks/c", test=b"#!/bin/sh\r\n", instruction="# canary\n")
    (make_task("tasks/d") / "tests/test.sh").unlink()
    (make_task("tasks/e") / "environment/answers").symlink_to("../tests")
    (make_task("tasks/f") / "task.toml").unlink()

    assert problems("tasks") == [
        ("tasks/a/task.toml", 2, "agent.timeout_secs"),
        ("tasks/a/task.toml", 6, "environment.cpus"),
        ("tasks/a/task.toml", 5, "environment.memory"),
        ("tasks/b/task.toml", 2, None),
        ("tasks/c/tests/test.sh", 1, None),
        ("tasks/c/instruction.md", None, None),
        ("tasks/d/tests/test.sh", None, None),
        ("tasks/e/environment/answers", None, None),
        ("tasks/f/task.toml", None, None),
    ]


def test_a_task_in_the_layout_of_skillsbench_1_1_is_named():
    write("tasks/tea/task.md", "---\n---\nBrew.\n")
    write("tasks/tea/verifier/test.sh", "")

    for path in (".", "tasks", "tasks/tea"):
        with pytest.raises(se.ConfigError, match=r"task\.md.*task\.toml"):
            se.Config.load(path)


def test_discover_finds_a_folder_of_tasks_as_one_suite():
    make_task("bench/tasks/coffee")
    task = make_task("bench/tasks/tea", skills=["green"])
    write(task / "environment/skills/green/evals/evals.json", '{"evals": [{"id": 1, "prompt": "Brew"}]}')

    (config,) = se.discover(".")

    assert (config.name, [case.id for case in config.dataset]) == ("bench", ["coffee", "tea"])


def test_what_makes_no_sense_for_a_task_is_refused_before_a_build():
    config = se.Config.load(make_task("tea"))
    oracle = backends.Oracle()

    with pytest.raises(se.ConfigError, match="the Oracle runs only Harbor tasks, and not cup"):
        se.Runner(se.Config(dataset=cases("cup"), judges=lambda ctx: True), backend=oracle).run_sync()
    with pytest.raises(se.ConfigError, match="the function backend cannot run in a container"):
        se.Runner(config, backend=lambda task: "").run_sync()
    with pytest.raises(se.ConfigError, match="one prompt in one container"):
        se.Runner(config.evolve(mode="batch"), backend=oracle).run_sync()
    with pytest.raises(se.ConfigError, match="Harbor task"):
        config.dataset.save("cases.yaml")
    with pytest.raises(se.ConfigError, match="a Harbor task already"):
        se.export.harbor(config, "again")


@pytest.mark.parametrize(
    ("files", "expected"),
    [
        ({"reward.txt": b" .5\r\n"}, {"reward": 0.5}),
        ({"reward.txt": b"\xef\xbb\xbf1"}, {"reward": 1}),
        ({"reward.txt": b"1", "reward.json": b'{"reward": 0, "seconds": 31}'}, {"reward": 0, "seconds": 31}),
        ({"reward.json": b'{"hot": true, "sweet": 0.5}'}, {"hot": 1, "sweet": 0.5}),
        ({"reward.txt": b""}, "must hold one number"),
        ({"reward.txt": b"0,5"}, "must hold one number"),
        ({"reward.txt": b"nan"}, "must hold one number"),
        ({"reward.txt": b"85"}, "must be from 0 to 1"),
        ({"reward.txt": b"1", "reward.json": b"{}"}, "must hold names and numbers"),
        ({"reward.json": b'{"reward": "1"}'}, "must hold names and numbers"),
        ({"reward.json": b'{"hot": 1, "seconds": 31}'}, "gives seconds as 31"),
    ],
)
def test_rewards(files, expected):
    if isinstance(expected, dict):
        assert read_rewards(files) == expected
    else:
        with pytest.raises(se.SkillEvalError, match=expected):
            read_rewards(files)


@pytest.mark.parametrize("content", [b"", b"[]", b'{"results": {"tests": [1]}}', b'{"results": {"tests": [{}]}}'])
def test_a_test_report_that_cannot_be_read_is_noted(content):
    assert read_tests({"ctrf.json": content}) == (
        [],
        ["The verifier's ctrf.json is not a CTRF report, so its tests are not listed."],
    )
