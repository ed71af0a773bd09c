import json
import shutil
from pathlib import Path

import jsonschema
import pytest
from hypothesis import given
from hypothesis import strategies as st

import skilleval as se
from skilleval import judges
from tests.support import always, cases, write

TEXT = st.text(max_size=12) | st.sampled_from(
    ["yes", "No", "007", "18.40", "1e3", "~", "a: b", "<<", " x\n", "a\n\n b\n", "2026-01-01"]
)
NAME = TEXT.filter(str.strip)
JSON = st.recursive(
    st.none()
    | st.booleans()
    | st.integers()
    | st.floats(-1e30, 1e30).filter(lambda x: x == 0 or abs(x) > 1e-30)
    | TEXT,
    lambda each: st.lists(each, max_size=3) | st.dictionaries(TEXT, each, max_size=3),
    max_leaves=5,
)
CASES = st.builds(
    se.Case,
    id=NAME,
    prompt=TEXT,
    input=st.dictionaries(TEXT, JSON, max_size=2),
    files=st.dictionaries(
        st.sampled_from(["a.txt", "b/c.bin"]), st.binary(max_size=5) | st.just(Path("menu.csv")), max_size=2
    ),
    annotations=st.dictionaries(TEXT, JSON, max_size=2),
    expectations=st.lists(TEXT, max_size=2),
    reference=st.none() | TEXT,
    judges=st.lists(st.builds(judges.Contains, NAME, absent=st.booleans()), max_size=2),
    should_trigger=st.none() | st.booleans(),
    tags=st.lists(TEXT, max_size=2),
)


@pytest.mark.slow
@given(st.lists(CASES, max_size=3, unique_by=lambda case: case.id), st.sampled_from(["saved.yaml", "saved.json"]))
def test_any_dataset_loads_back_equal(listed, name):
    dataset = se.Dataset(listed[:2], drafts=listed[2:])

    assert se.Dataset.load(dataset.save(name, overwrite=True)) == dataset


def test_every_built_in_judge_loads_back_equal_and_fits_the_schema():
    every = [
        judges.AgentJudge("Look", references=["docs"], allow=["Read"]),
        judges.Budget(max_tokens=5),
        judges.Command(["pytest", "-q"], files={"tests": "hidden", "conftest.py": b"X = 1"}),
        judges.ConsultedDocs(match="exact"),
        judges.Contains("a", "b", path="out.txt"),
        judges.FileExists("*.md", absent=True),
        judges.Golden("gold/cup.txt", "cup.txt", exact=True),
        judges.InlineCheck("x = 1\nreturn x, 'one'\n", arguments={"a": [1]}, score_range=(0, 2)),
        judges.JsonSchema({"type": "array"}),
        judges.MinPages(2, "a.pdf"),
        judges.NoToolErrors(),
        judges.Regex(r"\d+", weight=2),
        judges.Rubric("Is it kind?", score_range=(1, 5), model="haiku", context="style.md"),
        judges.SkillUsed("tea", absent=True),
        judges.ToolCalled("Read", times=0),
        judges.ToolOrder("Read", "Write"),
    ]
    assert sorted(type(each).__name__ for each in every) == judges.__all__
    dataset = se.Dataset(cases("cup", judges=every))

    saved = json.loads(dataset.save("evals/cases.json").read_text())

    assert se.Dataset.load("evals/cases.json") == dataset
    jsonschema.validate(saved, json.loads(Path("evals", saved["$schema"]).read_text()))


def test_paths_are_relative_so_the_folder_can_move():
    se.Dataset(cases("cup", files={"menu.csv": write("old/data/menu.csv", "oolong")})).save("old/cases.yaml")
    shutil.move("old", "new")

    assert se.Dataset.load("new/cases.yaml")["cup"].files["menu.csv"].read_text() == "oolong"


@pytest.mark.parametrize(
    ("fields", "message"),
    [({"judges": [always]}, '"always" is a Python object'), ({"input": {"a": {1, 2}}}, "load back")],
)
def test_what_a_file_cannot_hold_is_refused(fields, message):
    with pytest.raises(se.ConfigError, match=message):
        se.Dataset(cases("cup", **fields)).save("cases.yaml")
    assert not Path("cases.yaml").exists()


def test_an_existing_file_is_kept():
    with pytest.raises(se.ConfigError, match="overwrite=True"):
        se.Dataset().save(write("cases.yaml", "mine"))


def test_slips_in_an_edited_file_have_their_lines():
    path = write(
        "cases.yaml",
        """
        skilleval: 1
        cases:
          - id: cup
            should_triger: true
            judges:
              - {type: Contains, strings: [18.40]}
              - {type: Regexp}
            prompt:
    """,
    )

    with pytest.raises(se.ConfigError) as raised:
        se.Dataset.load(path)

    assert sorted(map(str, raised.value.problems)) == [
        'cases.yaml:4: cases[0].should_triger: unknown key. Did you mean "should_trigger"?',
        "cases.yaml:6: cases[0].judges[0].strings[0]: 18.4 is not of type 'string'. Put it in quotes.",
        'cases.yaml:7: cases[0].judges[1].type: "Regexp" is not known here. Did you mean "Regex"?',
        "cases.yaml:8: cases[0].prompt: has no value. Give it one, or remove it.",
    ]


@given(
    st.sampled_from(["type", "strings", "path", "when", "score_range", "id", "files", "overrides", "folder", "judges"]),
    JSON,
)
def test_any_edit_gives_a_dataset_or_a_config_error(key, value):
    judge = {"type": "Contains", "strings": ["a"]}
    case = {"id": "a", "judges": [judge]}
    (case if key in ("id", "files", "overrides", "folder", "judges") else judge)[key] = value

    try:
        assert len(se.Dataset.load(write("cases.json", json.dumps({"skilleval": 1, "cases": [case]}).encode()))) == 1
    except se.ConfigError as error:
        assert all(each.file for each in error.problems)


@pytest.mark.parametrize("name", ["cases.csv", "cases.jsonl", "folder.yaml", "file/cases.yaml"])
def test_a_place_that_would_not_load_back_is_refused(name):
    write("folder.yaml/a", "")
    write("file", "")

    with pytest.raises(se.ConfigError, match=name):
        se.Dataset([se.Case("cup", "Brew")]).save(name, overwrite=True)
