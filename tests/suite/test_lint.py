import pytest

import skilleval as se
from skilleval.judges import Contains, FileExists, Golden
from tests.support import always, make_skill, write

BALANCED = [
    se.Case("edge-empty", "Brew nothing", expectations="It asks what to brew."),
    se.Case("bike", "Oil a chain", should_trigger=False),
]


def codes(*cases, drafts=()):
    return [(each.code, each.case_id) for each in se.Dataset([*BALANCED, *cases], drafts=drafts).lint()]


@pytest.mark.parametrize(
    ("prompt", "judge", "leaks"),
    [
        ("The total is 18.40.", Contains("18.40"), True),
        ("Write NOT\nspecified", Contains("not specified"), True),
        ("请写绿茶两杯", Contains("绿茶"), True),
        ("Is it 118.405?", Contains("18.40"), False),
        ("Read orders.json.", Contains("orders"), False),
        ("Never say sorry", Contains("sorry", absent=True), False),
    ],
)
def test_an_answer_in_the_prompt(prompt, judge, leaks):
    assert codes(se.Case("a", prompt, judges=judge)) == [("answer-in-prompt", "a")] * leaks


@pytest.mark.parametrize(
    ("text", "is_real"),
    [
        ("Ask pat@teashop.co.uk.", True),
        ("Call (415) 236-0987.", True),
        ("Call +49 30 9018 2045", True),
        ("pat@example.com pat@shop.test icon@2x.png git@github.com", False),
        ("202-555-0142, +44 7700 900123", False),
        ("2031-04-09 10:00:00 +0200, 192.168.100.1000, 1712345678901, +48.8566141234", False),
    ],
)
def test_personal_data(text, is_real):
    assert codes(se.Case("a", "Brew", files={"a": text.encode()}, judges=always)) == [("personal-data", "a")] * is_real


def test_files_are_checked_in_drafts_too_and_shared_ones_once():
    big = write("big.csv", b"1," * 60_000)
    answer = Golden(write("answer.txt", "Three minutes\n"))
    drafts = [
        se.Case("a", "One", files={"a": "gone.csv", "b": big}, judges=Golden("gone.txt")),
        se.Case("b", "Say three minutes", files={"b": big}, judges=answer),
    ]
    assert codes(drafts=drafts) == [
        ("missing-fixture", "a"),
        ("oversized-fixture", "a"),
        ("missing-golden", "a"),
        ("answer-in-prompt", "b"),
    ]


def test_duplicates_go_by_what_the_agent_gets():
    contents = {"a": "green", "b": "black", "c": "green"}
    cases = [se.Case(name, "Brew", files={"m": write(name, text)}, judges=always) for name, text in contents.items()]
    assert codes(*cases) == [("duplicate", "c")]


def test_balance_and_the_suites_own_judges():
    case = se.Case("a", "Brew")
    assert codes(case) == [("unjudged", "a")]
    dataset = se.Config(skill=make_skill(), dataset=[case], judges=always).dataset
    assert [each.code for each in dataset.lint()] == ["no-negative-case", "no-edge-case"]
    assert [each.code for each in se.Dataset().lint()] == ["no-cases"]


def test_names_and_drafts_in_a_pack():
    write(make_skill() / "evals/cases.yaml", "schema: 1\nskill: chai\ncases: [{id: a, prompt: Brew}]")
    assert list(map(str, se.Dataset.load("skills/tea").lint())) == [
        'The skill\'s names disagree: the folder says "tea", SKILL.md says "tea", the eval file says "chai". '
        "Use one name everywhere. [names-disagree]",
        "Nothing will run: 1 draft only. Set status: pinned. [only-drafts]",
    ]


@pytest.mark.parametrize(
    ("judge", "is_named"),
    [
        (FileExists("data/menu.csv"), True),
        (FileExists("**/*.csv", "data"), True),
        (FileExists("data/menu.csv", "bill.txt"), False),
        (FileExists("data/menu.csv", created=True), False),
        (Contains("oolong"), True),
        (Contains("OOLONG", path="data/menu.csv", ignore_case=True), True),
        (Contains("oolong", path="bill.txt"), False),
        (Contains("oolong", "sencha"), False),
        (Contains("oolong", absent=True), False),
    ],
)
def test_a_check_that_the_inputs_alone_satisfy_is_named(judge, is_named):
    case = se.Case("a", "Write the bill", files={"data": write("in/menu.csv", "oolong,3").parent}, judges=[judge])

    assert ("input-satisfies-check" in [finding.code for finding in se.Dataset([case]).lint()]) == is_named


def test_the_skill_as_a_fixture_is_named():
    skill = make_skill()
    config = se.Config(skill=skill, dataset=[se.Case("a", "Brew", files={"notes.md": skill / "SKILL.md"})])

    assert "skill-in-fixture" in [finding.code for finding in config.dataset.lint()]
