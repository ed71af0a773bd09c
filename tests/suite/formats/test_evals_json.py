import json
import warnings
from contextlib import suppress
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import skilleval as se
from skilleval import judges
from skilleval._suite.formats.loose import keys
from tests.support import agent_that, make_skill, write

pytestmark = pytest.mark.filterwarnings("error")

FILE = "skills/tea/evals/evals.json"
BREW = {"id": "a", "prompt": "Brew", "expectations": ["Warms the pot"]}


def load(data, path=FILE):
    return se.Config.load(write(path, json.dumps(data, indent=1).encode()))


def case(**fields):
    (only,) = load({"evals": [{"prompt": "Brew", **fields}]}).dataset
    return only


@pytest.mark.parametrize(
    "document",
    [
        [BREW],
        BREW,
        *({key: [BREW]} for key in ("evals", "cases", "evaluations", "test_cases", "tests", "testCases")),
        {"evals": {"a": {"prompt": "Brew", "expectations": ["Warms the pot"]}}},
        {"suites": [{"name": "basics", "cases": [BREW]}]},
        [{"_comment": "the basics"}, BREW],
        [{"ID": "a", "Question": "Brew", "expectedBehavior": "Warms the pot"}],
        [{"id": "a", "task": "Brew", "grader_assertions": ["Warms the pot"]}],
    ],
)
def test_every_shape_gives_the_same_case(document):
    assert list(load(document).dataset) == [se.Case("a", "Brew", expectations=["Warms the pot"])]


@pytest.mark.parametrize("document", [[], {"skill_name": "tea", "evals": []}])
def test_an_empty_suite(document):
    assert len(load(document).dataset) == 0


@pytest.mark.parametrize(
    ("name", "document"),
    [
        ("package.json", {"name": "tea", "scripts": {"test": "jest"}}),
        ("data.json", []),
        ("eval-results.json", []),
        ("grading.json", {"expectations": [{"text": "Warms the pot", "passed": True}]}),
        ("benchmark.json", {"skill_name": "tea", "evals": [{"prompt": "Brew", "with_skill": {}}]}),
        ("eval_metadata.json", {"eval_id": 0, "prompt": "Brew", "assertions": ["Warms the pot"]}),
        ("evals.json", {"evals": [{"name": "A benchmark", "url": "https://example.com"}]}),
        ("faq.json", [{"question": "Why?", "answer": "Because."}]),
        ("styles.json", [{"name": "Ink", "prompt": "In ink"}]),
        ("tasks.json", {"tasks": [{"label": "build", "task": "make"}]}),
    ],
)
def test_look_alikes_are_not_suites(name, document):
    with pytest.raises(se.ConfigError, match="not an eval file"):
        load(document, f"data/{name}")


def test_ids():
    entries = [{"id": 0}, {"id": "007"}, {"name": "cup"}, {}, {"id": 4}]
    dataset = load([{"prompt": "Brew", **each} for each in entries]).dataset

    assert [each.id for each in dataset] == ["0", "007", "cup", "case-4", "4"]


def test_two_lists_may_each_count_from_one():
    dataset = load({"evals": [BREW], "edge_cases": [BREW]}).dataset

    assert [each.id for each in dataset] == ["evals-a", "edge_cases-a"]


@pytest.mark.parametrize(
    ("check", "sentence"),
    [
        ({"id": "2.1", "text": "Boils", "trap": "Forgets"}, "Boils"),
        ({"name": "pot", "description": "Boils", "expected": True}, "Boils"),
        ({"name": "pot", "description": "Boils", "expected": False}, "The agent must not do this: Boils"),
        ({"name": "pot", "check": "Boils"}, "Boils"),
        ({"text": "Boils", "passed": False, "evidence": ""}, "Boils"),
        ({"text": "menu.md is written", "type": "file_exists"}, "menu.md is written"),
        ({"text": "milk", "type": "not_contains"}, "milk (type: not_contains)"),
        ({"type": "code", "description": "Boils", "check": "has boil("}, "Boils (type: code; check: has boil()"),
        ({"type": "tool_used", "value": "Bash"}, "type: tool_used; value: Bash"),
        ({"type": "contains", "value": "x", "target": "logs"}, "type: contains; value: x; target: logs"),
        ({"tone": "Is polite"}, "tone: Is polite"),
        ({"text": "Gives a time", "pattern": ""}, "Gives a time"),
    ],
)
def test_a_check_with_no_usable_operand_is_a_sentence(check, sentence):
    found = case(assertions=[check])

    assert (found.expectations, found.judges) == ((sentence,), ())
    assert found.annotations == {"assertions": [check]}


@pytest.mark.parametrize(
    ("check", "judge"),
    [
        ({"type": "contains_phrase", "phrase": "a.b"}, judges.Contains("a.b", name="It")),
        ({"type": "content_contains", "value": 3}, judges.Contains("3", name="It")),
        ({"type": "contains", "expected": "no"}, judges.Contains("no", name="It")),
        ({"type": "not_contains", "value": "milk"}, judges.Contains("milk", absent=True, name="It")),
        (
            {"type": "contains", "value": "a", "case_sensitive": False},
            judges.Contains("a", ignore_case=True, name="It"),
        ),
        ({"type": "file_contains", "path": "a.md", "value": "a"}, judges.Contains("a", path="a.md", name="It")),
        ({"type": "contains_pattern", "pattern": r"\d+"}, judges.Regex(r"\d+", name="It")),
        ({"type": "content_regex", "value": r"\d+"}, judges.Regex(r"\d+", name="It")),
        ({"type": "not_contains_pattern", "pattern": "a|b"}, judges.Regex("a|b", absent=True, name="It")),
        ({"type": "contains_any", "values": ["a.", "b"]}, judges.Regex(r"a\.|b", name="It")),
        ({"type": "contains_any", "values": ["a", ""]}, judges.Regex("a", name="It")),
        ({"type": "contains", "pattern": "$5"}, judges.Regex(r"\$5|$5", name="It")),
        ({"type": "file_exists", "path": "out\\a.md"}, judges.FileExists("out/a.md", name="It")),
    ],
)
def test_an_operand_makes_a_judge(check, judge):
    found = case(assertions=[{"text": "It", **check}])

    assert (found.expectations, found.judges) == ((), (judge,))


def test_forbidden_behaviour_is_negated():
    found = case(expected_behavior=["Boils"], unexpected_behavior=["Burns"], expect={"must_not": "Spills"})

    assert found.expectations == ("Boils", "The agent must not do this: Burns", "The agent must not do this: Spills")


@pytest.mark.parametrize(("files", "status"), [({"out/menu.md": "oolong"}, "passed"), ({"a.md": "oolong"}, "failed")])
def test_the_judges_run(files, status):
    make_skill()
    config = load([{"prompt": "Brew", "files_exist": ["menu.md"], "must_contain": ["oolong"]}])

    (trial,) = se.Runner(config, backend=agent_that(files=files)).run_sync().trials

    assert trial.status == status


def test_reference_answers():
    assert case(expected_output="Steep").reference == "Steep"
    assert case(expected_output=None, ground_truth="Steep").reference == "Steep"
    assert case(expected_output={"cups": 2}).reference == '{"cups": 2}'
    assert case(expected_output=["Boils", "Steeps"]).expectations == ("Boils", "Steeps")


@pytest.mark.parametrize(
    ("fields", "flag"),
    [
        ({}, None),
        ({"skill_should_trigger": "No"}, False),
        ({"should_not_trigger": True}, False),
        ({"expected_skill": "tea"}, True),
        ({"expected_skill": None}, False),
        ({"expected_skill": "tea", "should_trigger": False}, False),
    ],
)
def test_trigger_flags(fields, flag):
    make_skill()

    assert case(**fields).should_trigger is flag


def test_innocent_keys_are_kept_quietly():
    extra = {"name": "cup", "trap": "Forgets", "prompt_zh": "泡茶", "profiles": ["a"], "_expected": "a remark"}

    assert case(**extra).annotations == extra


@pytest.mark.parametrize(
    ("key", "says"),
    [("expected_readiness", "looks like a check"), ("expected_output_zh", "a check"), ("live_only", "no effect")],
)
def test_a_key_that_matters_is_kept_with_a_warning(key, says):
    with pytest.warns(UserWarning, match=rf"evals.json:5: evals\[0].{key}: .*{says}"):
        assert case(**{key: "yes"}).annotations == {key: "yes"}


def test_a_check_beside_the_cases_is_kept_with_a_warning():
    with pytest.warns(UserWarning, match="repo_criteria: this looks like a check"):
        assert load({"repo_criteria": ["a.json"], "evals": [BREW]}).dataset[0].annotations == {
            "repo_criteria": ["a.json"]
        }


def test_every_problem_is_listed_with_its_place():
    write(
        FILE,
        """
        {"evals": [
          {"id": 1, "prompt": "Brew", "expectatons": ["Boils"]},
          {"id": 1, "prompt": "Brew", "should_trigger": "maybe"},
          {"id": 3},
          {"id": 4, "prompt": "Brew", "assertions": [{"type": "regex", "pattern": "("}]},
          {"id": 5, "prompt": "Brew", "files": [{"path": "../a", "content": "x"}]}
        ]}
        """,
    )
    with pytest.raises(se.ConfigError, match='Did you mean "expectations"') as raised:
        se.Config.load(FILE)

    assert sorted((each.line, each.key) for each in raised.value.problems) == [
        (2, "evals[0].expectatons"),
        (3, "evals[1].id"),
        (3, "evals[1].should_trigger"),
        (4, "evals[2].prompt"),
        (5, "evals[3].assertions[0].pattern"),
        (6, "evals[4].files[0]"),
    ]


@pytest.fixture
def fixtures():
    Path(".git").mkdir()
    make_skill()
    for name in ("menu.csv", "shop/till.py", "shop/src/tea.py"):
        write(f"skills/tea/evals/files/{name}", name)
    return Path("skills/tea/evals/files").absolute()


@pytest.mark.parametrize(
    "written",
    [
        "evals/files/menu.csv",
        "files/menu.csv",
        "skills/tea/evals/files/menu.csv",
        "evals\\files\\menu.csv",
        "evals\files/menu.csv",
        "files/*.csv",
        {"path": "files/menu.csv"},
        {"src": "files/menu.csv", "dest": "menu.csv"},
        {"menu.csv": "files/menu.csv"},
    ],
)
def test_every_way_to_name_a_fixture(fixtures, written):
    assert case(files=[written]).files == {"menu.csv": fixtures / "menu.csv"}


@pytest.mark.parametrize(
    ("prompt", "written", "targets"),
    [
        ("Read evals/files/menu.csv.", ["files/menu.csv"], ["evals/files/menu.csv"]),
        ("Read ./files/menu.csv", ["evals/files/menu.csv"], ["files/menu.csv"]),
        ("Save to output/menu.csv", ["evals/files/menu.csv"], ["menu.csv"]),
        ("Tidy up", ["evals/files/shop/"], ["shop"]),
        ("Fix files/shop/till.py", ["evals/files/shop/"], ["files/shop"]),
        ("Fix tea.py", ["files/shop/till.py", "files/shop/src/tea.py"], ["till.py", "src/tea.py"]),
        ("Look in shop/", ["files/shop/till.py", "files/shop/src/tea.py"], ["shop/till.py", "shop/src/tea.py"]),
        ("Add menu.csv to till.py", ["files/menu.csv", "files/shop/till.py"], ["menu.csv", "till.py"]),
        ("Compare each a.csv", ["old/a.csv", "new/a.csv"], ["old/a.csv", "new/a.csv"]),
    ],
)
def test_a_fixture_lands_where_the_prompt_says(fixtures, prompt, written, targets):
    assert list(case(prompt=prompt, files=written).files) == targets


def test_inline_files_and_workspaces(fixtures):
    assert case(files=[{"path": "a/b.csv", "content": "thé,3"}]).files == {"a/b.csv": "thé,3".encode()}
    assert case(files={"b.csv": "oolong,3"}).files == {"b.csv": b"oolong,3"}
    assert case(fixture="files/shop").files == {"shop": fixtures / "shop"}
    assert case(workspace="files/shop").files == {"src": fixtures / "shop/src", "till.py": fixtures / "shop/till.py"}


@pytest.mark.parametrize(
    ("path", "declared"),
    [
        (FILE, "coffee"),
        ("tests/evals.json", "tea"),
        ("testing/tea/evals/evals.json", None),
        ("evals/tea/evals.json", None),
        ("trigger-tests/tea.json", None),
    ],
)
def test_the_skill_is_found(fixtures, path, declared):
    make_skill("skills/coffee")

    config = load({"skill_name": declared, "evals": [BREW]}, path)

    assert (config.skill, config.hidden) == (Path("skills/tea").absolute(), (Path(path).absolute(),))


@pytest.mark.parametrize(("path", "declared"), [("evals.json", "tea"), (FILE, None)])
def test_loading_needs_neither_skill_nor_fixture(path, declared):
    config = load({"skill_name": declared, "evals": [{**BREW, "files": ["gone.csv"]}]}, path)

    assert (config.skill, list(config.dataset[0].files)) == ("tea", ["gone.csv"])


def test_drafts_do_not_run():
    dataset = load([BREW, {**BREW, "id": "b", "status": "draft"}]).dataset

    assert ([each.id for each in dataset], [each.id for each in dataset.drafts]) == (["a"], ["b"])


WORDS = (
    "evals cases queries skill skill_name name text type pattern value path content src dest target negate "
    "timeout_seconds contains_any regex file_exists not_contains positive"
)
NAMES = st.sampled_from(sorted(keys.KNOWN)) | st.sampled_from(WORDS.split())
ODD = st.sampled_from(["", " ", ".", "..", "/", "a/b", "*", "(", "\0", "\ud800", "x" * 5000, "C:\\a", "SKILL.md"])
VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.text(max_size=5) | NAMES | ODD,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(NAMES | ODD, inner, max_size=4),
    max_leaves=8,
)


def places(value):
    for key in range(len(value)) if isinstance(value, list) else list(value):
        yield value, key
        if isinstance(value[key], list | dict):
            yield from places(value[key])


@pytest.mark.slow
@settings(max_examples=300)
@given(st.data())
def test_any_change_to_a_valid_file_gives_a_config_or_a_config_error(data):
    checks = [{"text": "It", "type": "contains", "value": "a", "path": "a"}, {"type": "file_exists", "path": "a"}]
    files = ["a.csv", {"path": "b", "content": "c"}]
    root = [{"skill_name": "tea", "evals": [{"id": 1, "prompt": "Brew", "assertions": checks, "files": files}]}]
    for _ in range(data.draw(st.integers(1, 3))):
        holder, key = data.draw(st.sampled_from(list(places(root))))
        is_new = isinstance(holder, dict) and data.draw(st.booleans())
        holder[data.draw(NAMES) if is_new else key] = data.draw(VALUES)

    with suppress(se.ConfigError), warnings.catch_warnings(action="ignore"):
        assert isinstance(load(root[0]), se.Config)
