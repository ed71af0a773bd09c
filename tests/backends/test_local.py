import subprocess
import sys
from pathlib import Path

import anyio
import pytest

import skilleval as se
from skilleval import backends
from skilleval._core.events import Message, SkillLoaded, Usage
from skilleval.backends._task import Settings

pytestmark = pytest.mark.anyio

EXAMPLES = Path(__file__).parents[2] / "examples"
WIFI = "What is the office wifi network called?"


@pytest.fixture(scope="module")
def agent():
    backend = backends.Local(temperature=0, max_tokens=40)
    anyio.run(backend.__aenter__)
    yield backend
    anyio.run(backend.__aexit__)


@pytest.fixture
def skill():
    return se.Skill.load(EXAMPLES / "skills" / "office-guide")


async def ask(agent, prompt, **fields):
    seen = []
    task = se.Task(prompt=prompt, workspace=Path.cwd(), emit=seen.append, **fields)
    reply = await agent(task)
    assert seen[-1] == Message(reply)
    return reply, [type(event) for event in seen], task.logs.notes


@pytest.mark.parametrize("option", [{"temperature": -1}, {"max_tokens": 0}, {"threads": 0}, {"context": "big"}])
def test_a_bad_option_is_named(option):
    with pytest.raises(se.ConfigError, match=f"^{next(iter(option))}:"):
        backends.Local(**option)


@pytest.mark.local
async def test_the_skill_is_loaded_only_when_the_model_picks_it(agent, skill):
    reply, kinds, _ = await ask(agent, WIFI, skill=skill)
    assert ("Kestrel" in reply, kinds) == (True, [Usage, SkillLoaded, Usage, Message])
    reply, kinds, _ = await ask(agent, "What is the capital of Portugal?", skill=skill)
    assert ("Lisbon" in reply, kinds) == (True, [Usage, Usage, Message])
    reply, kinds, _ = await ask(agent, WIFI)
    assert ("Kestrel" in reply, kinds) == (False, [Usage, Message])


@pytest.mark.local
async def test_an_invoked_skill_is_loaded_without_being_picked(agent, skill):
    reply, kinds, _ = await ask(agent, f"/office-guide {WIFI}", skill=skill, arguments=WIFI)
    assert ("Kestrel" in reply, kinds) == (True, [SkillLoaded, Usage, Message])


@pytest.mark.local
async def test_the_system_prompt_reaches_the_model(agent):
    reply, _, _ = await ask(agent, WIFI, settings=Settings(system_prompt="The office wifi is called Heron."))
    assert "Heron" in reply


@pytest.mark.local
async def test_input_files_are_inlined_and_what_is_left_out_is_noted(agent, monkeypatch):
    monkeypatch.setattr("skilleval.backends._local._MOST_INPUT_BYTES", 60)
    Path("notes").mkdir()
    Path("notes/cat.txt").write_text("The cat is named Biscuit.")
    Path("logo.png").write_bytes(b"\x89PNG\0")
    Path("long.txt").write_text("It rained. " * 100)
    reply, _, notes = await ask(agent, "What is the cat named?", inputs=["long.txt", "notes", "logo.png"])
    assert "Biscuit" in reply
    assert notes[:2] == [
        "The local model was not shown logo.png, which is not text.",
        "The local model was shown only the first 35 bytes of long.txt.",
    ]


@pytest.mark.local
async def test_queued_trials_get_their_own_answers_though_one_is_cancelled(agent, skill):
    questions = {
        WIFI: "Kestrel",
        "What is the office door code?": "4172",
        "Name the office printer.": "Marigold",
    }
    replies = {}

    async def answer(question):
        replies[question], _, _ = await ask(agent, "", skill=skill, arguments=question)

    async with anyio.create_task_group() as group:
        for question in questions:
            group.start_soon(answer, question)
        with anyio.move_on_after(0.05):
            await ask(agent, "Write a long story.")
    assert [fact in replies[question] for question, fact in questions.items()] == [True] * 3


@pytest.mark.local
def test_the_quickstart_finds_the_skill_better_and_writes_only_here():
    before = set(EXAMPLES.rglob("*"))
    done = subprocess.run([sys.executable, EXAMPLES / "quickstart.py"], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert "better" in done.stdout.lower()
    assert "inconclusive" not in done.stdout.lower()
    assert set(EXAMPLES.rglob("*")) == before
    assert len(list(Path.cwd().rglob("run.json"))) == 2
