import csv
import io
import warnings
from contextlib import suppress
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

import skilleval as se
from skilleval import judges
from skilleval._suite.formats import tables
from tests.support import write

pytestmark = pytest.mark.filterwarnings("error")

CLEAN = 'id,prompt,should_trigger\n007,"Un thé, vite",true\n008,Oil a chain,false\n'
TABS = "id\tprompt\tshould_trigger\n007\tUn thé, vite\tTRUE\n008\tOil a chain\tFALSE\n"
LINES = (
    '{"id": "007", "prompt": "Un thé, vite", "should_trigger": true}\n\n'
    '{"id": "008", "query": "Oil a chain", "should_trigger": "no"}\n'
)


def load(text, name="cases.csv", encoding="utf-8"):
    return se.Dataset.load(write(name, text.encode(encoding)))


@pytest.mark.parametrize(
    ("text", "name", "encoding"),
    [
        (CLEAN, "cases.csv", "utf-8"),
        (CLEAN.replace("\n", "\r\n"), "CASES.CSV", "utf-8-sig"),
        ("Tea cases,,\n,,\n" + CLEAN + ",,\n\n", "cases.csv", "utf-8"),
        (CLEAN.replace("id,prompt,should_trigger", " ID , Prompt ,Should Trigger?"), "cases.csv", "utf-8"),
        (CLEAN.replace("007", '="007"'), "cases.csv", "utf-8"),
        (CLEAN.replace("008", "# negatives\n008"), "cases.csv", "utf-8"),
        ("sep=;\nid;prompt;should_trigger\n007;Un thé, vite;WAHR\n008;Oil a chain;FALSCH", "cases.csv", "utf-8"),
        (',id,prompt,should_trigger\n0,007,"Un thé, vite",1\n1,008,Oil a chain,0\n', "cases.csv", "utf-8"),
        (f"```csv\n{CLEAN}```\n", "cases.csv", "utf-8"),
        (TABS, "cases.tsv", "utf-8"),
        (TABS, "cases.txt", "utf-16"),
        (LINES, "cases.jsonl", "utf-8"),
        (LINES, "cases.json", "utf-8"),
    ],
)
def test_every_way_to_save_a_table_gives_the_same_cases(text, name, encoding):
    assert list(load(text, name, encoding)) == [
        se.Case("007", "Un thé, vite", should_trigger=True),
        se.Case("008", "Oil a chain", should_trigger=False),
    ]


def test_a_table_in_windows_1252_loads_with_a_warning():
    with pytest.warns(se.SkillEvalWarning, match=r"cases\.csv: .*Windows-1252"):
        assert list(load(CLEAN, encoding="cp1252")) == list(load(CLEAN))


def test_a_search_does_not_warn_about_the_encoding_of_other_tables():
    write("evals/cases.csv", CLEAN)
    write("evals/menu.csv", "tea,price\nthé vert,3\n".encode("cp1252"))

    assert len(se.Dataset.load("evals")) == 2


def test_columns():
    (case,) = load(
        "prompt,Expectation 1,Expectation 2,contains,files,tags,input.Cups,Owner,expected_output\n"
        'Brew,"- Boils, then waits\n- Steeps",Pours,"[""18.40"", ""a;b""]",a.csv; b.csv,"x, y",02,Ann,Tea\n'
    )

    assert case == se.Case(
        "1",
        "Brew",
        input={"Cups": "02"},
        files={"a.csv": "a.csv", "b.csv": "b.csv"},
        annotations={"Owner": "Ann"},
        expectations=["Boils, then waits", "Steeps", "Pours"],
        reference="Tea",
        judges=[judges.Contains("18.40"), judges.Contains("a;b")],
        tags=["x", "y"],
    )


def test_a_tab_separated_cell_may_begin_with_a_quote():
    assert load('id\tprompt\na\t"Sencha" means?\n', "cases.tsv")[0].prompt == '"Sencha" means?'


def test_spaces_around_a_quoted_cell_are_ignored():
    assert load('id,prompt,tags\na, "Say ""tea"" , twice" ,x\n')[0].prompt == 'Say "tea" , twice'


def test_the_limit_of_the_csv_module_is_left_as_it_was():
    limit = csv.field_size_limit()
    with pytest.raises(se.ConfigError, match=":3: a quoted cell"):
        load('prompt\nBrew\n"Pour\n')

    assert csv.field_size_limit() == limit


def test_a_cell_may_be_long():
    assert len(load(f'prompt\n"{"x" * 200_000}"')[0].prompt) == 200_000


@pytest.mark.parametrize(
    ("text", "name", "message"),
    [
        ("", "cases.csv", "cases.csv:1: .*empty"),
        ("tea,price\nsencha,3\n", "cases.csv", 'no column is headed "prompt"'),
        ("id,prompt\na,Un thé, vite\n", "cases.csv", "cases.csv:2: 'vite' is under no heading.*double quotes"),
        ('id,prompt\na,"Brew\nb,"Pour"\n', "cases.csv", "cases.csv:2: a quoted cell does not end"),
        ("prompt;timeout_seconds\nBrew;1.200\n", "cases.csv", ":2: timeout_seconds: .*thousands or decimals"),
        ("prompt,Prompt\na,b\n", "cases.csv", "two columns"),
        ("id,promt\na,Brew\n", "cases.csv", 'Did you mean "prompt"'),
        ('prompt,should_trigger\n"a\nb",yes\nc,maybe\n,no\n', "cases.csv", r"(?s):4: should_trigger.*:5: prompt"),
        ('{"prompt": "a"}\n{"prompt": }\n3\n', "cases.jsonl", r"(?s):2: not valid JSON.*:3: expected a case"),
    ],
)
def test_errors_name_the_line_and_the_cause(text, name, message):
    with pytest.raises(se.ConfigError, match=message):
        load(text, name)


@pytest.mark.parametrize(
    ("name", "text", "is_suite"),
    [
        ("a.csv", CLEAN, True),
        ("a.jsonl", LINES, True),
        ("menu.csv", "tea,price\nsencha,3\n", False),
        ("faq.csv", "question,answer\nWhy?,Because\n", False),
        ("evals.csv", "prompt,should_trigger,passed\nBrew,true,true\n", False),
        ("events.jsonl", '{"type": "message", "text": "Hello"}\n', False),
    ],
)
def test_a_search_passes_over_other_tables(name, text, is_suite):
    assert tables.is_suite(Path(name).absolute(), text) is is_suite


CELLS = st.text(st.sampled_from('ab é,;|\t\n"'), min_size=1).map(str.strip).filter(bool)


@given(st.lists(st.tuples(CELLS, CELLS), min_size=1, max_size=5), st.sampled_from(",;\t|"))
def test_what_the_csv_module_writes_comes_back(rows, separator):
    text = io.StringIO()
    csv.writer(text, delimiter=separator).writerows([("prompt", "expected_output"), *rows])

    assert [(each.prompt, each.reference) for each in load(text.getvalue())] == rows


@pytest.mark.parametrize(("name", "valid"), [("a.csv", CLEAN), ("a.tsv", TABS), ("a.jsonl", LINES)])
@given(at=st.integers(0, 130), cut=st.integers(0, 130), junk=st.binary() | CELLS.map(str.encode))
def test_any_bytes_give_a_dataset_or_a_config_error(name, valid, at, cut, junk):
    data = valid.encode()

    with suppress(se.ConfigError), warnings.catch_warnings(action="ignore"):
        assert isinstance(se.Dataset.load(write(name, data[:at] + junk + data[at + cut :])), se.Dataset)
