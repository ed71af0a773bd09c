import re
import subprocess
import sys
from pathlib import Path

import pytest

import skilleval as se
from skilleval import events
from tests.support import statuses, write

GOOD = ["json-response", "log-summarizer", "readme-writer", "receipt-extractor", "sql-writer"]


def obedient(task):
    """Takes up the skill when the prompt shares a topic with its description, and runs the command in it."""
    topics = {"json", "log", "readme", "receipt", "sql"}
    for text in (task.prompt, task.skill.description):
        topics &= set(re.findall(r"\w+", text.lower()))
    task.emit(events.SkillLoaded(task.skill.name) if topics else events.Message("I can answer that myself."))
    if topics:
        script = task.skill.path / re.search(r"python3 (\S+)", task.skill.body)[1]
        output = re.search(r"output/\w+\.\w+", task.prompt)[0]
        subprocess.run([sys.executable, script, *task.inputs, output, task.prompt], cwd=task.workspace, check=True)
    return "Done."


@pytest.mark.filterwarnings("error::skilleval.SkillEvalWarning")
@pytest.mark.parametrize("name", [*GOOD, "json-response-sabotaged"])
def test_good_packs_are_green_and_the_sabotaged_one_is_red(name):
    config = se.Config.load(se.install_examples().folder / name)
    assert (config.dataset.lint(), config.load_skill().problems) == ([], ())
    run = se.Runner(config, backend=obedient).run_sync()
    expected = (["passed"] * 3, 0) if name in GOOD else (["failed", "failed", "passed"], 1)
    assert (statuses(run), run.gate.exit_code) == expected


def test_installing_again_replaces_nothing():
    first = se.install_examples("mine")
    assert (first.written, first.left) == (sum(each.is_file() for each in Path("mine").rglob("*")), 0)
    edited = write("mine/sql-writer/SKILL.md", "My edit")
    Path("mine/json-response/SKILL.md").unlink()
    assert (
        str(se.install_examples("mine")) == f"Wrote 1 file to mine. Left {first.written - 1} existing files in place."
    )
    assert edited.read_text() == "My edit"


def test_a_file_in_place_of_the_folder():
    with pytest.raises(se.ConfigError, match="Choose another folder"):
        se.install_examples(write("skills", "a file"))
