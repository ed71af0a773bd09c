import json
import shlex
import subprocess
import sys
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import skilleval as se
from skilleval import events
from skilleval.backends._templated.backend import CliRunner
from tests.support import always, make_skill, run, trial, write

SHOW = [sys.executable, "-S", "-c", "import json, sys; print(json.dumps(sys.argv[1:]))"]
AWKWARD = "a  'b' \"c\" $(touch x) `touch x` ; {model} \\ *\n-"


def cli(command):
    return CliRunner(command, project_root=".", config_dir="eval")


def test_every_placeholder():
    names = "agent args model subagent_model effort system_prompt timeout max_budget_usd project_root config_dir"
    command = [*SHOW, *(f"{{{name}}}" for name in names.split()), "{workspace}", "{output_dir}"]
    config = {"model": "m", "subagent_model": "s", "effort": "low", "system_prompt": "Be brief.", "max_budget_usd": 2.5}
    case = se.Case("cup", "Brew", input={"model": "not this", "tea": "green"})
    result = trial(
        cli(command), [always], dataset=[case], skill=make_skill(), arguments="{tea}", timeout=90.0, **config
    )
    *values, workspace, output = json.loads(result.outputs.reply)
    assert values == ["tea", "green", "m", "s", "low", "Be brief.", "90", "2.5", str(Path.cwd()), f"{Path.cwd()}/eval"]
    assert Path(workspace).is_absolute() and output == f"{workspace}/output"


@pytest.mark.parametrize("form", [list, shlex.join])
def test_case_text_stays_one_argument(form):
    words = [
        "{text}",
        "--is={text}",
        "{args}",
        "{agent}",
        "{gone?}",
        "{tags}",
        "{{text}}",
        "${text}",
        '{"n":{n}}',
        "a{2}",
    ]
    case = se.Case("cup", "Brew it", input={"text": AWKWARD, "tags": ["é", None], "n": 0})
    reply = trial(cli(form([*SHOW, *words])), [always], dataset=[case]).outputs.reply
    expected = [AWKWARD, f"--is={AWKWARD}", "Brew it", "", "", '["é", null]', "{text}", "${text}", '{"n":0}', "a{2}"]
    assert json.loads(reply) == expected


@settings(max_examples=25)
@given(
    text=st.text(" \n'\"\\$`(){}*;#&|<>a!é") | st.just(AWKWARD),
    shell=st.sampled_from(["sh -c", "env bash -o pipefail -ec"]),
)
def test_case_text_stays_text_in_a_shell_script(text, shell):
    script = """# it's a comment
        printf '%s\\0' {t} "<{t}>" '<{t}>' \\"{t} "$(printf '%s.' {t} "{t}")" a#'{t}' "$1" """
    argv = cli([*shell.split(), script, "name", "{t}"])._template.fill({"t": text})
    printed = subprocess.run(argv, capture_output=True, check=True).stdout.decode().split("\0")
    assert printed == [text, f"<{text}>", f"<{text}>", f'"{text}', f"{text}.{text}.", f"a#{text}", text, ""]


@pytest.mark.parametrize(
    ("command", "message"),
    [("run 'it", "Close its quotes"), (" ", "empty"), (["sh", "-c", "cat <<END\n{args}\nEND"], "here-document")],
)
def test_a_command_that_cannot_work_is_refused(command, message):
    with pytest.raises(se.ConfigError, match=message):
        cli(command)


def test_what_the_command_does_not_take_is_refused():
    runner = cli("run {model} {titel} {note?} {prompt} {body}")
    typo, nul = runner._case_problems({"title": "a", "body": "\0"})
    assert 'Did you mean "title"?' in typo and "NUL" in nul
    assert (runner.supports, cli("{config_dir}/run").supports) == ({"model", "sandbox"}, set())
    with pytest.raises(se.ConfigError, match="effort: the cli backend cannot honour"):
        run(cli("true {model}"), [always], effort="high")


def test_a_program_is_found_in_the_project_and_runs_in_the_workspace():
    write("go.sh", '#!/bin/sh\necho "$1" > output/cup.txt\necho spilled >&2\nexit 3\n').chmod(0o755)
    result = trial(cli("./go.sh \\\n  {args}"), [always])
    assert (result.status, result.error) == ("failed", "The command exited with code 3. spilled")
    assert dict(result.outputs.files) == {"output/cup.txt": "Brew cup\n"}
    with pytest.warns(se.SkillEvalWarning, match="not found"):
        assert run(cli("./gone.sh"), [always]).gate.exit_code == 2


@pytest.mark.anyio
@pytest.mark.parametrize(
    ("metrics", "usage", "model", "notes"),
    [
        (
            {"token_usage": {"input": 15, "output": 8.0}, "cost_usd": 0, "num_turns": 4, "model": "big"},
            [events.Usage(input_tokens=15, output_tokens=8, cost_usd=0, turns=4)],
            "big",
            0,
        ),
        (
            {
                "per_model_usage": {"a": {"input": 1, "cost_usd": 0.5}, "b": {"input": 2}},
                "per_model_turns": {"a": 3, "b": 1},
                "models_used": ["a", "b"],
            },
            [events.Usage(input_tokens=3, turns=4)],
            "a, b",
            0,
        ),
        ({"token_usage": [1], "cost_usd": float("nan"), "num_turns": True}, [], None, 3),
        ([], [], None, 1),
    ],
)
async def test_metrics_are_read_once(tmp_path, metrics, usage, model, notes):
    seen = []
    task = se.Task(prompt=json.dumps(metrics), workspace=tmp_path, emit=seen.append)
    with pytest.raises(se.SkillEvalError, match="code 1"):
        await cli(["/bin/sh", "-c", "echo {args} > {output_dir}/metrics.json; exit 1"])(task)
    assert (task.logs.model, len(task.logs.notes)) == (model, notes)
    await cli("/bin/sh -c :")(task)
    assert seen == usage
