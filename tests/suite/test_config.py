import pytest

import skilleval as se
from tests.support import cases, make_skill, write


def test_skill_mode_and_prompt_mode():
    skill, prompt = se.Config(skill="skills/tea"), se.Config(prompt="{prompt}")

    assert (skill.name, skill.resolve_skill(), skill.is_prompt_mode()) == ("tea", "tea", False)
    assert (prompt.resolve_skill(), prompt.is_prompt_mode()) == (None, True)


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"skill": "tea", "prompt": "Hi"}, "mutually exclusive"),
        ({"mode": "bach"}, 'Did you mean "batch"'),
        ({"prompt": "{{ input.x"}, "not valid Jinja"),
        ({"judges": ["Is polite"]}, "expectations"),
        ({"dataset": cases("a", "a")}, '2 cases have the id "a"'),
        ({"dataset": cases("a", overrides={"timout": 1})}, 'Did you mean "timeout"'),
        ({"timeout": -1}, "seconds"),
        ({"timeuot": 1}, 'Did you mean "timeout"'),
    ],
)
def test_slips_are_refused(fields, message):
    with pytest.raises(se.ConfigError, match=message):
        se.Config().evolve(**fields)


def test_a_fixture_cannot_leave_the_workspace():
    with pytest.raises(se.ConfigError, match="climbs out"):
        se.Case("a", files={"../x": b""})


@pytest.mark.parametrize("home", ["skills/tea", ".claude/skills/tea", "plugins/drinks/skills/tea"])
def test_a_skill_is_found_by_name(home):
    folder = make_skill(home)

    assert se.Config(skill="drinks:tea").load_skill().path == folder.absolute()


def test_the_digest_follows_the_skill_and_not_its_evals():
    folder = make_skill()
    before = se.Skill.load(folder).digest
    write(folder / "evals/cases.yaml", "cases: []")
    assert se.Skill.load(folder).digest == before

    write(folder / "scripts/brew.py", "pass")
    assert se.Skill.load(folder).digest != before


def test_filter_and_index():
    dataset = se.Dataset([*cases("a", "b", tags="smoke"), *cases("c")])

    assert dataset.filter(tags="smoke") == dataset[:2] == dataset.filter(lambda case: case.id < "c")
    assert dataset["c"] is dataset[2]


def test_split_keeps_both_kinds_in_both_parts():
    dataset = se.Dataset([*cases(*"abcde", should_trigger=True), *cases(*"xy", should_trigger=False)])

    train, held = dataset.split(0.4, seed=3)

    assert [sorted(case.should_trigger for case in part) for part in (train, held)] == [
        [False, True, True, True],
        [False, True, True],
    ]
    assert sorted(case.id for case in (*train, *held)) == list("abcdexy")
    assert dataset.split(0.4, seed=3) == (train, held)


def test_a_set_too_small_to_split_is_refused():
    with pytest.raises(se.ConfigError, match="too few to split"):
        se.Dataset([*cases("a", should_trigger=True), *cases("b", should_trigger=False)]).split(0.4)


@pytest.mark.parametrize("fields", [{"prompt": {"x": 1}}, {"expectations": [se.judges.Contains("a")]}])
def test_a_case_takes_only_text_where_it_wants_text(fields):
    with pytest.raises(se.ConfigError, match="is not text"):
        se.Case("a", **fields)
