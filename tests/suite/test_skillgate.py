import json
import warnings
from contextlib import suppress
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

import skilleval as se
from skilleval import events, judges
from tests.support import agent_that, make_skill, statuses, write

GOLDEN = "golden: {output_path: output/cup.json, path: evals/goldens/cup.json, kind: json}"


def load(*cases, top=""):
    skill = make_skill()
    write(skill / "evals/goldens/cup.json", '{"price": 18.4}')
    listed = "".join(f"  - {{prompt: Brew, {each}}}\n" for each in cases)
    write(skill / "evals/cases.yaml", f"schema: 1\nskill: tea\n{top}\ncases:\n{listed}")
    return se.Config.load(skill)


def outcome(config, files=None, emits=()):
    agent = agent_that(files=files, emits=[events.SkillLoaded("tea"), *emits])
    return statuses(se.Runner(config, backend=agent).run_sync())


def test_only_pinned_cases_run_and_values_stay_as_written():
    config = load(f"id: 007, status: pinned, contains: [18.40], {GOLDEN}", "id: later")
    assert ([each.id for each in config.dataset], [each.id for each in config.dataset.drafts]) == (["007"], ["later"])
    assert outcome(config, {"output/cup.json": '{"price": 18.40}'}) == ["passed"]
    assert outcome(config, {"output/cup.json": '{"price": 18.4}'}) == ["failed"]


def test_budgets_merge_and_are_enforced():
    config = load("id: a, status: pinned, budgets: {max_steps: 1}", top="budgets: {tokens_total: 10, max_steps: 9}")
    assert config.dataset[0].judges == (judges.Budget(max_tokens=10, max_steps=1),)
    assert outcome(config, emits=[events.Usage(input_tokens=10)]) == ["passed"]
    assert outcome(config, emits=[events.Usage(input_tokens=11)]) == ["failed"]
    assert outcome(config) == ["error"]


def test_an_optional_output_may_be_missing():
    config = load(f"id: a, status: pinned, output_optional: yes, contains: x, min_pages: 2, {GOLDEN}")
    assert outcome(config) == ["passed"]


def test_a_negative_case_has_no_output_checks():
    with pytest.warns(se.SkillEvalWarning, match="does not apply"):
        config = load(f"id: a, status: pinned, should_trigger: no, contains: x, {GOLDEN}")
    assert (config.dataset[0].should_trigger, config.dataset[0].judges) == (False, ())


def test_output_is_there_and_everything_is_collected():
    def agent(task):
        for name in ("output/a.txt", "b.txt"):
            (task.workspace / name).write_text("hot")

    (trial,) = se.Runner(load("id: a, status: pinned, contains: hot"), backend=agent).run_sync().trials
    assert list(trial.outputs.files) == ["b.txt", "output/a.txt"]


def test_questions_accumulate_from_project_to_case():
    write("skillgate.yaml", "judge: {extra_questions: [{id: short, type: predicate, ask: Short}]}")
    tone = "{id: tone, type: choice, ask: Tone, choices: [rude, {value: kind, pass: true}], on_fail: warn only}"
    depth = "{id: depth, type: score, ask: Depth, pass_if: {gte: 4}}, {id: fun, type: score, ask: Fun}"
    config = load(
        f"id: a, status: pinned, judge: {{extra_questions: [{depth}]}}", top=f"judge: {{extra_questions: [{tone}]}}"
    )
    asked = config.dataset[0].judges
    assert [(each.name, each.score_range, each.weight) for each in asked] == [
        ("short", None, 1),
        ("tone", (0, 1), 0),
        ("depth", None, 1),
        ("fun", (1, 5), 0),
    ]
    assert 'if the answer is "kind",' in asked[1].text
    assert 'Pass if the answer is "4" or "5",' in asked[2].text


def test_every_problem_is_listed_with_its_line():
    with pytest.raises(se.ConfigError) as caught:
        load(
            "id: a, status: pinned, should_triger: false",
            "id: b, status: pined",
            "id: c, input: {files: [{src: a, dest: ../a}]}",
            "id: a, budgets: {max_steps: 0}",
        )
    assert sorted((each.line, each.key) for each in caught.value.problems) == [
        (5, "cases[0].should_triger"),
        (6, "cases[1].status"),
        (7, "cases[2].input.files[0].dest"),
        (8, "cases[3].budgets.max_steps"),
        (8, "cases[3].id"),
    ]


def test_a_golden_is_never_an_input_and_a_missing_fixture_stops_only_the_run():
    files = "[{src: evals/goldens/cup.json, dest: a}, {src: evals/fixtures/gone.csv, dest: b}]"
    with pytest.warns(se.SkillEvalWarning, match="never given"):
        config = load(f"id: a, status: pinned, input: {{files: {files}}}, {GOLDEN}")
    assert list(config.dataset[0].files) == ["b"]
    with pytest.raises(se.ConfigError, match=r"gone\.csv does not exist"):
        outcome(config)


def test_it_is_told_by_content():
    load("id: a, status: pinned", "id: b")
    assert len(se.Dataset.load(Path("skills/tea/evals/cases.yaml").rename("skills/tea/evals/x.yml")).drafts) == 1
    other = {"schema": 1, "skill": "tea", "cases": [{"id": "a", "prompt": "Brew", "expectations": ["Hot"]}]}
    assert se.Dataset.load(write("evals.json", json.dumps(other)))[0].expectations == ("Hot",)


WORDS = st.sampled_from(["pinned", "score", "choice", "predicate", "json", "warn", "a/b", "../x", "/evals/x", "\0", ""])
JUNK = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False) | st.text(max_size=5) | WORDS,
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.text(max_size=3), inner, max_size=2),
    max_leaves=3,
)


def some(keys, **nested):
    return st.fixed_dictionaries({}, optional=dict.fromkeys(keys.split(), WORDS | JUNK) | nested) | JUNK


QUESTION = some("id type ask on_fail choices levels include_when", pass_if=some("gte in"))
SHARED = {"budgets": some("tokens_total max_steps"), "judge": some("on_fail", extra_questions=st.lists(QUESTION))}
CASE = some(
    "id status prompt should_trigger contains min_pages output_optional",
    golden=some("output_path path kind"),
    input=some("needs_upload", files=st.lists(some("src dest"), max_size=2)),
    **SHARED,
)


@given(st.lists(CASE, max_size=3), st.fixed_dictionaries({}, optional={"schema": JUNK, "skill": JUNK, **SHARED}))
def test_any_pack_gives_a_config_or_a_config_error(cases, top):
    file = write(
        "evals/cases.yaml", json.dumps({**top, "cases": [{"id": "a", "status": "pinned", "prompt": "p"}, *cases]})
    )
    with warnings.catch_warnings(action="ignore"), suppress(se.ConfigError):
        dataset = se.Dataset.load(file)
        assert dataset[0].id == "a"
        assert all(each.message for each in dataset.lint())
