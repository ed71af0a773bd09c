"""Trials in real containers, with a shell script as the agent."""

from pathlib import Path

import pytest

import skilleval as se
from tests.containers.engine import BUSYBOX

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
