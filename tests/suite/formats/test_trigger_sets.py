import json
import warnings
from contextlib import suppress

import pytest
from hypothesis import given
from hypothesis import strategies as st

import skilleval as se
from tests.support import follows_skill, make_skill, statuses, write

pytestmark = pytest.mark.filterwarnings("error")

QUERIES = [{"query": "sencha?", "should_trigger": True}, {"query": "oil a chain", "should_trigger": False}]


def load(data, path="anything.json"):
    return se.Config.load(write(path, json.dumps(data).encode()))


@pytest.mark.parametrize(
    "document",
    [
        QUERIES,
        *({key: QUERIES} for key in ("test_cases", "cases", "evals", "queries", "trigger_evals")),
        [{"prompt": "sencha?", "shouldTrigger": "yes"}, {"prompt": "oil a chain", "shouldTrigger": "FALSE"}],
        [{"skill": "tea", "queries": QUERIES}],
        {"should_trigger": ["sencha?"], "should_not_trigger": ["oil a chain"]},
        {"trigger_tests": {"should_trigger": ["sencha?"], "should_not_trigger": ["oil a chain"]}},
        {"positive": [{"query": "sencha?"}], "negative": [{"query": "oil a chain"}]},
    ],
)
def test_every_shape_gives_the_same_queries(document):
    found = [(each.id, each.prompt, each.should_trigger) for each in load(document).dataset]

    assert found == [("1", "sencha?", True), ("2", "oil a chain", False)]


def test_a_trigger_set_runs_with_no_judge():
    make_skill()
    config = load(QUERIES, "skills/tea/evals/trigger-eval.json")

    assert statuses(se.Runner(config, backend=follows_skill).run_sync()) == ["passed", "failed"]


def test_extras_are_annotations_and_a_check_is_still_a_check():
    (case,) = load([{**QUERIES[0], "rationale": "Names a tea", "assert": "Gives a time"}]).dataset

    assert (case.annotations, case.expectations) == ({"rationale": "Names a tea"}, ("Gives a time",))


def test_queries_for_several_skills_are_tagged_and_none_is_chosen():
    with pytest.warns(UserWarning, match=r"name 2 skills \(tea, coffee\)"):
        config = load([{"skill": name, "queries": QUERIES} for name in ("tea", "coffee")])

    assert config.skill is None
    assert [each.id for each in config.dataset.filter(tags="coffee")] == ["3", "4"]


def test_a_query_cannot_be_marked_both_ways():
    with pytest.raises(se.ConfigError, match="both to trigger and not"):
        load({"should_not_trigger": QUERIES})


@pytest.mark.parametrize("wrap", [lambda rows: rows, lambda rows: {"skill_name": "tea", "results": rows}])
def test_results_are_not_inputs(wrap):
    with pytest.raises(se.ConfigError, match="not an eval file"):
        load(wrap([{**each, "trigger_rate": 1.0, "pass": True} for each in QUERIES]), "trigger-eval.json")


PROMPTS = st.text(min_size=1).filter(str.strip)


@given(st.lists(st.tuples(PROMPTS, st.booleans()), min_size=1))
def test_any_queries_come_back_as_written(pairs):
    dataset = load([{"query": query, "should_trigger": flag} for query, flag in pairs]).dataset

    assert [(each.prompt, each.should_trigger) for each in dataset] == pairs


NAMES = st.sampled_from(["query", "queries", "skill", "should_trigger", "should_not_trigger", "cases", "id"])
SHAPES = st.recursive(
    st.none() | st.booleans() | st.text(max_size=3) | st.sampled_from(QUERIES),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(NAMES, inner, max_size=3),
)


@given(SHAPES)
def test_any_shape_gives_a_config_or_a_config_error(document):
    with suppress(se.ConfigError), warnings.catch_warnings(action="ignore"):
        assert isinstance(load(document, "triggers.json"), se.Config)
