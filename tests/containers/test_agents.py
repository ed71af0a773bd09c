"""The real agent programs and the built-in agent in real containers, on a scripted model."""

import json
import os
import re
import shutil
import subprocess
from pathlib import Path

import pytest

import skilleval as se
from skilleval._core.events import with_results
from skilleval.events import ToolCall
from skilleval.testing import ScriptedModel
from tests.containers.engine import BUSYBOX
from tests.support import make_skill, write

pytestmark = pytest.mark.containers

TICKET = "mcp__jira__create_issue"
# OpenCode and Gemini CLI are slow to start, so they run only when this variable is set.
AGENTS = ["claude", "codex", "built_in", *(["opencode", "gemini"] if os.environ.get("SKILLEVAL_EVERY_AGENT") else [])]
KEY = "sk-dummy-0123456789abcdef"


@pytest.fixture(scope="module")
def image(podman):
    """BusyBox, with this machine's bash, ripgrep and C libraries. As in many Harbor tasks, the agent works at home."""
    programs = [shutil.which("bash"), shutil.which("rg"), shutil.which("node")]
    linked = subprocess.run(["ldd", *programs], capture_output=True, text=True, check=True).stdout
    libraries = {Path(path) for path in re.findall(r"(/\S+) \(0x", linked)}
    folder = next(path.parent for path in libraries if path.name == "libc.so.6")
    libraries |= {folder / name for name in ("librt.so.1", "libpthread.so.0", "libdl.so.2", "libutil.so.1")}
    files = {str(path): path for path in libraries} | {"/root/water.md": "80 degrees"}
    files |= {"/bin/bash": Path(programs[0]), "/bin/rg": Path(programs[1])}
    return podman.add_image("localhost/skilleval-test-glibc", files, ["WORKDIR /root"])


def bash(command):
    return ToolCall("Bash", {"command": command})


@pytest.mark.parametrize("name", AGENTS)
@pytest.mark.filterwarnings("ignore:.*Codex shows its model only the name")
def test_an_agent_works_inside_with_its_skill_and_mock_tools(name, request, image, podman, monkeypatch):
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "not-for-the-agent")
    has_rules = name in ("claude", "built_in")
    steps = [
        ToolCall("Skill", {"skill": "tea"}),
        ToolCall("Read", {"file_path": "/root/water.md"}),
        bash('echo "$LEAF at $(pwd), [$AWS_SECRET_ACCESS_KEY]"; ls /bin/busybox; echo hot > cup.txt'),
        ToolCall(TICKET, {"title": "More tea"}),
        *[bash("rm water.md")] * has_rules,
        "Done.",
    ]
    config = se.Config(
        skill=make_skill(),
        dataset=[se.Case("brew", "Brew a cup.", should_trigger=True)],
        judges=[se.judges.Contains("Done")],
        tools=[se.Tool(TICKET, result="TEA-1")],
        tool_rules=[se.ToolRule("Bash", input_filters=[r"\brm\b"])] * has_rules,
        timeout=120,
        env={"LEAF": "it's $encha"},
    )
    inspected = []

    def script(asked):
        if asked.turn == 1:
            inspected.append(podman("inspect", *podman("ps", "--quiet").split()))
        return steps[asked.turn]

    with ScriptedModel(script) as model:
        backend = request.getfixturevalue(name)(model, **{} if name == "built_in" else {"key": KEY})
        # The built-in agent calls its model from outside.
        container = se.Container(image, network=name != "built_in" and "host")
        (trial,) = se.Runner(config, backend=backend, sandbox=container).run_sync().trials

    assert (trial.status, trial.triggered) == ("passed", True), trial.error
    results = [result.content for _, result in with_results(trial.transcript)]
    assert "80 degrees" in results[1]
    assert "it's $encha at /root, []\n/bin/busybox" in results[2]
    assert results[3] == "TEA-1"
    assert [result.is_error for _, result in with_results(trial.transcript)][4:] == [True] * has_rules
    assert "Steep for 3 min." in model.requests[-1].text
    assert dict(trial.outputs.files) == {"cup.txt": "hot\n"}
    assert '"Running": true' in inspected[0] and KEY not in inspected[0] + podman.commands()


# A stand-in for OpenCode. It shows the logins that it was given, and renews its own.
STAND_IN = """#!/bin/sh
test "$1" = --version && echo VERSION && exit
cp "$XDG_DATA_HOME/opencode/auth.json" logins.json
echo '{"mock": {"type": "api", "key": "renewed"}}' > "$XDG_DATA_HOME/opencode/auth.json"
"""
# A stand-in for Node's image. Its npm "installs" the stand-in.
NPM = """#!/bin/sh
test "$1 $2 $3 $5" = "install --global --prefix opencode-ai@latest" || exit
mkdir -p "$4/bin" && cp /stand-in "$4/bin/opencode"
"""


def test_a_program_is_the_images_own_or_comes_in_a_layer_and_gets_one_login(podman, home):
    own = podman.add_image("localhost/skilleval-test-own", {"/bin/not-on-host": STAND_IN.replace("VERSION", "1.1")})
    node = {"/bin/npm": NPM, "/bin/node": "#!/bin/sh\nexit 1", "/stand-in": STAND_IN.replace("VERSION", "2.2")}
    podman.add_image("node:22-bookworm-slim", node)
    logins = {name: {"type": "api", "key": name} for name in ("mock", "other")}
    stored = write(home / ".local/share/opencode/auth.json", json.dumps(logins))
    containers = {"own": se.Container(own), "layer": se.Container(BUSYBOX), "offline": se.Container(own, network=False)}
    cases = [se.Case(name, "Hi", overrides={"sandbox": container}) for name, container in containers.items()]
    backend = se.backends.OpenCode("mock/small", executable="not-on-host")
    runner = se.Runner(se.Config(dataset=cases, judges=[se.judges.Contains("Hi")]), backend=backend, concurrency=1)

    with pytest.warns(se.SkillEvalWarning, match="Case offline cannot run.*with no network it cannot reach its model"):
        run = runner.run_sync()

    assert run.info.agent.version == "1.1, 2.2"
    trials = {trial.case_id: trial for trial in run.trials}
    assert [list(json.loads(trials[name].outputs.files["logins.json"])) for name in ("own", "layer")] == [["mock"]] * 2
    assert json.loads(stored.read_text()) == {**logins, "mock": {"type": "api", "key": "renewed"}}


def test_a_model_on_localhost_is_refused_unless_the_container_shares_the_network(image, home):
    backend = se.backends.ClaudeCode(env={"ANTHROPIC_BASE_URL": "http://localhost:1", "ANTHROPIC_API_KEY": KEY})
    config = se.Config(dataset=[se.Case("a", "Hi")], judges=[se.judges.Contains("Hi")])

    with pytest.raises(se.UnavailableError, match="ANTHROPIC_BASE_URL names localhost"):
        se.Runner(config, backend=backend, sandbox=se.Container(image)).run_sync()
