import os
import subprocess
import sys

import pytest
from hypothesis import given
from hypothesis import strategies as st

import skilleval as se
from tests.support import write


def load(text):
    return se.Skill.load(write("tea/SKILL.md", text if isinstance(text, bytes) else text.encode()).parent)


@pytest.mark.parametrize(
    ("front", "description", "problems"),
    [
        ("name: tea\ndescription: >\n  Brews\n  tea.", "Brews tea.", []),
        ("name: tea\ndescription: Brews\n  --- tea.", "Brews --- tea.", []),
        ("name: tea\ndescription: Use for: tea\n  and more", "Use for: tea and more", [(3, "in quotes")]),
        ("name: tea\ndescription: Post to #tea daily", "Post to", [(3, 'cut at " #"')]),
        ("name: tea\ndescription: D\nargument-hint: [a] [b]", "D", [(4, "argument-hint"), (4, "not valid YAML")]),
        ("name: Tea Helper\ndescription: D", "D", [(2, "lower-case")]),
        ("name: coffee\ndescription: D", "D", [(2, 'folder "tea"')]),
        (
            "name: tea\ndescription: D\nallowed-tools: [Read]\nmetadata: {a: [1]}",
            "D",
            [(4, "one piece"), (5, "plain text")],
        ),
        ("name: tea\ndescription: " + "x" * 1025, "x" * 1025, [(3, "1,024")]),
        ("name: tea", "", [(1, "description is missing")]),
    ],
    ids=lambda value: str(value)[:30],
)
def test_it_loads_and_lists_its_departures(front, description, problems):
    skill = load(f"---\n{front}\n---\n\n# Tea\n")

    assert (skill.description, skill.body) == (description, "# Tea")
    assert [each.line for each in skill.problems] == [line for line, _ in problems]
    assert all(part in each.message for each, (_, part) in zip(skill.problems, problems, strict=True))


@pytest.mark.parametrize(
    "text", ["# Tea", "---\nname: tea\ndescription: D\n--- # Tea", "---\nname: tea\ndescription: D\n\n# Tea"]
)
def test_front_matter_that_is_missing_or_badly_closed(text):
    skill = load(text)

    assert (skill.name, skill.body, len(skill.problems)) == ("tea", "# Tea", 1)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.filterwarnings("ignore:.*read as Windows-1252")
def test_as_windows_saves_it(encoding):
    skill = load("---\r\nname: tea\r\ndescription: Café “thé”\r\n---\r\nBody\r\n".encode(encoding))

    assert (skill.description, skill.body, skill.problems) == ("Café “thé”", "Body", ())


def test_a_run_round_trips_under_an_ascii_locale():
    load("---\nname: tea\ndescription: 茶 →\n---\n茶 →")
    script = """if True:
        import skilleval as se
        config = se.Config(skill="tea", dataset=[se.Case("a", "Brew")], judges=[lambda ctx: True])
        run = se.Runner(config, backend=lambda task: task.skill.body).run_sync()
        skill = se.Skill.load(run.path / "skill")
        print(ascii(se.Run.load(run.path).trials[0].outputs.reply), ascii(skill.description))
    """
    env = {**os.environ, "LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}

    assert subprocess.check_output([sys.executable, "-c", script], env=env, text=True).strip() == " ".join(
        [ascii("茶 →")] * 2
    )


@given(
    st.binary()
    | st.lists(st.sampled_from([*"-:\n #[]{}&*'\"|>\t", "---\n", "name: ", "description: ", "a"])).map(
        lambda parts: "---\n" + "".join(parts)
    )
)
def test_anything_loads(text):
    try:
        skill = load(text)
    except se.ConfigError as error:
        assert "UTF-8" in str(error)
        return

    assert skill.name
    assert "/" not in skill.slug
