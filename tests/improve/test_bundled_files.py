"""What the model sees of a skill that has more files than SKILL.md, and which of them it may edit."""

import skilleval as se
from skilleval import events, improve
from tests.improve.scripted import FIX, cases, edit, is_hot, model
from tests.support import make_skill, write

JUDGE = {"name": "timed", "description": "Why.", "kind": "rubric", "value": "Gives a time.", "threshold": 0.9}


def test_analyze_gets_the_instructions_whole_then_what_they_name_then_a_list():
    body = "".join(f"Rule {n}: rinse the leaves. " for n in range(450)) + "See `references/water.md`."
    skill = make_skill(body=body)
    water = write(skill / "references/water.md", "Use soft water. " * 600).read_text()
    for number in range(39):
        write(skill / f"part{number:02}.xsd", "<element/>" * 2000)
    analyst = model({"summary": "Timing.", "outputs": [], "judges": [JUDGE]})

    improve.analyze_sync(skill, model=analyst)

    (asked,) = analyst.asked
    assert asked.index(body) < asked.index(water) < asked.index("part38.xsd")
    assert len(asked) < 130_000
    assert all(word in asked for word in ("Excel", "input files", "judges.Command"))


def agent(task):
    task.emit(events.ToolCall("Bash", {"command": "python brew.py"}))
    task.emit(events.ToolResult("a frame\n" * 500 + "ModuleNotFoundError: No module named 'kettle'", is_error=True))
    return "hot" if FIX in (task.skill.path / "examples/pot.md").read_text() else "lukewarm"


def optimize(skill, proposer, **options):
    runner = se.Runner(se.Config(skill=skill, dataset=cases(2), judges=[is_hot]), backend=agent)
    return improve.optimize_sync(runner, model=proposer, iterations=1, **options)


def test_the_proposer_sees_the_other_files_and_the_errors_and_its_edit_is_applied():
    skill = make_skill(body="Follow the examples.")
    example = write(skill / "examples/pot.md", "Pour from a height.\n")
    write(skill / "logo.png", b"\x89PNG\0")
    write(skill / ".env", "KEY=private")
    write(skill / "hooks/hooks.json", '{"on": "start"}')
    proposer = model(edit(FIX, file="examples/pot.md"))

    result = optimize(skill, proposer)

    assert all(text in proposer.asked[0] for text in ("Pour from a height.", "No module named 'kettle'", "logo.png"))
    assert "private" not in proposer.asked[0] and '"on"' not in proposer.asked[0]
    assert result.apply() == (example.absolute(),)
    assert example.read_text() == f"Pour from a height.\n{FIX}\n"


def test_the_front_matter_of_another_file_may_not_change():
    skill = make_skill()
    write(skill / "examples/pot.md", "---\ntools: Read\n---\nPour.\n")

    (attempt,) = optimize(skill, model(edit("Bash", old="Read", file="examples/pot.md"))).attempts

    assert attempt.status == "rejected" and "front matter of examples/pot.md" in attempt.reason
