from pathlib import Path

import pytest

import skilleval as se
from tests.support import make_skill, write

EVALS = '{"evals": [{"id": 1, "prompt": "Brew", "expectations": ["Is hot"]}]}'
TRIGGERS = '[{"query": "sencha?", "should_trigger": true}, {"query": "oil a chain", "should_trigger": false}]'


def test_every_suite_is_found_and_nothing_else():
    suites = {
        "docs-eval.yaml": "execution: {prompt: '{prompt}'}\ndataset: {path: docs-cases}",
        "skills/milk/evals/cases.yaml": "schema: 1\nskill: milk\ncases: [{id: a, status: pinned, prompt: Pour}]",
        "skills/tea/evals/evals.json": EVALS,
        "skills/tea/evals/triggering.json": TRIGGERS,
    }
    others = {
        "docs-cases/a/input.yaml": "prompt: Find it\nexpected_output: x",
        "package.json": '{"name": "x", "scripts": {"task": "y"}}',
        ".github/workflows/eval.yml.bak": "on: push",
        ".github/workflows/evals.yml": "on: push\njobs: {a: {steps: []}}",
        "node_modules/x/evals/evals.json": EVALS,
        "skills/tea/evals/files/evals.json": EVALS,
        "skills/tea/evals/grading.json": '{"expectations": [{"text": "Is hot", "passed": true}]}',
    }
    for name, text in (suites | others).items():
        write(name, text)
    make_skill()
    make_skill("skills/milk")
    se.Runner("skills/milk", backend=lambda task: "").run_sync()

    found = se.discover()

    assert [each.source.relative_to(Path.cwd()).as_posix() for each in found] == list(suites)
    assert [(each.resolve_skill(), len(each.dataset)) for each in found] == [
        (None, 1),
        ("milk", 1),
        ("tea", 1),
        ("tea", 2),
    ]


def test_a_broken_suite_is_kept_and_refuses_to_run():
    write("a/evals/evals.json", '{"evals": [')
    write("b/evals/evals.json", EVALS)

    with pytest.warns(se.SkillEvalWarning, match="a/evals/evals.json:1"):
        broken, sound = se.discover()

    assert (se.Runner(broken, backend=lambda task: "").check_sync().exit_code, len(sound.dataset)) == (2, 1)


def test_a_skill_folder_with_two_suites_says_which_it_loaded():
    write(make_skill() / "evals/evals.json", EVALS)
    write("skills/tea/evals/triggering.json", TRIGGERS)

    with pytest.warns(se.SkillEvalWarning, match="triggering.json"):
        assert se.Config.load("skills/tea").dataset["1"].expectations == ("Is hot",)


def test_a_skill_with_no_cases_says_what_to_add():
    with pytest.raises(se.ConfigError, match=r"Add evals/cases\.yaml"):
        se.Config.load(make_skill())


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("saved.yaml", "skilleval: 1\ncases:\n\t- id: a"),
        ("docs.yaml", "execution:\n  prompt: a: b"),
        ("triggering.json", TRIGGERS[:-1]),
    ],
)
def test_a_syntax_error_does_not_hide_a_suite_of_any_name(name, text):
    write(make_skill() / "evals" / name, text)

    with pytest.raises(se.ConfigError, match=rf"{name}:\d: not valid"):
        se.Config.load("skills/tea")
    with pytest.warns(se.SkillEvalWarning, match=name):
        assert [each.source.name for each in se.discover()] == [name]


def test_a_file_in_evals_that_was_passed_over_is_named():
    write(make_skill() / "evals/mine.csv", "id,request text\n1,Brew")

    with pytest.raises(se.ConfigError, match=r"mine\.csv, load that by its path"):
        se.Config.load("skills/tea")
