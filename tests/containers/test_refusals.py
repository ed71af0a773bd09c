"""What is refused about containers without asking an engine."""

import pytest

import skilleval as se

BOX = se.Container("debian:12")


def config(*overrides):
    cases = [se.Case(f"c{number}", "Hi", overrides=given) for number, given in enumerate(overrides or [{}])]
    return se.Config(dataset=cases, judges=[se.judges.Contains("Hi")])


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({}, "give either an image"),
        ({"image": "a", "dockerfile": "Dockerfile"}, "give either an image"),
        ({"image": "./Dockerfile"}, "For a path, use dockerfile="),
        ({"image": "--privileged"}, "image must be a name"),
        ({"dockerfile": "FROM debian\nRUN true"}, "must be the path of a Dockerfile"),
        ({"image": "a", "cpus": 0}, "cpus must be"),
        ({"image": "a", "memory_mb": "2g"}, "memory_mb must be"),
        ({"image": "a", "network": None}, "network must be"),
    ],
)
def test_a_wrong_argument_is_named(arguments, message):
    with pytest.raises(se.ConfigError, match=message):
        se.Container(**arguments)


def test_a_missing_engine_is_refused(tmp_path, monkeypatch):
    (tmp_path / "docker").write_text("#!/bin/sh\necho 'Is the docker daemon running?' >&2; exit 1\n")
    (tmp_path / "docker").chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path))

    with pytest.raises(se.UnavailableError, match=r"docker does not work: .*running\?\npodman is not installed"):
        se.Runner(config(), backend=se.backends.Command(["cat"]), sandbox=BOX).run_sync()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"backend": se.backends.ACP(["agent"])}, "backend cannot run in a container"),
        ({"backend": lambda task: "Hi"}, "function backend cannot run in a container"),
        ({"executor": lambda scratch, keep_workspaces: None}, "containers run only on this machine"),
        ({"config": config({"sandbox": BOX}, {}), "sandbox": False}, "some cases have a container, but not c1"),
    ],
)
def test_what_would_run_outside_the_container_is_refused(options, message):
    options = {"config": config(), "backend": se.backends.Command(["cat"]), "sandbox": BOX, **options}

    with pytest.raises(se.ConfigError, match=message):
        se.Runner(**options).run_sync()


@pytest.mark.parametrize("sandbox", [BOX, "debian:12", {"image": "debian:12"}])
def test_an_upload_cannot_name_a_container(sandbox):
    case = {"id": "a", "prompt": "Hi"}

    for data in ({"cases": [case], "sandbox": sandbox}, {"cases": [{**case, "overrides": {"sandbox": sandbox}}]}):
        with pytest.raises(se.ConfigError, match="sandbox"):
            se.Config.from_dict(data)
