import json
from contextlib import suppress
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

import skilleval as se
from skilleval._parsing.document import Findings, Node
from skilleval._parsing.reading import MAX_FILE_BYTES, read_document
from tests.support import write

JSON = '{\n  "a": ["thé €", 1.5, true],\n  "b": {"c": null}\n}\n'
YAML = "a:\n  - thé €\n  - 1.5\n  - yes\nb: &b {c: ~}\n"
DATA = {"a": ["thé €", 1.5, True], "b": {"c": None}}


def read(content, name="a.json"):
    return read_document(write(name, content if isinstance(content, bytes) else content.encode()), Findings())


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-32", "cp1252"])
@pytest.mark.filterwarnings("ignore:.*read as Windows-1252")
@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize(("text", "name", "line"), [(JSON, "a.json", 3), (YAML, "a.yaml", 5)])
def test_encodings_and_line_ends(encoding, newline, text, name, line):
    document = read(text.replace("\n", newline).encode(encoding), name)

    assert (document.plain(), document["b"].value.line) == (DATA, line)


@pytest.mark.parametrize("encoding", ["utf-16-le", "utf-16-be", "utf-32-le"])
def test_utf16_without_a_byte_order_mark_is_refused(encoding):
    with pytest.raises(se.ConfigError, match=r"a\.json: .*byte order mark.*Save it as UTF-8"):
        read(JSON.encode(encoding))


@pytest.mark.parametrize(
    "content",
    [
        '["“thé”"]'.encode("cp1252"),
        '["Завари чашку чая"]'.encode("cp1251"),
        '["おちゃを、ください"]'.encode("shift_jis"),
        '["thé", "caf'.encode() + b'\xe9"]',
    ],
)
def test_a_file_that_is_not_unicode_gives_a_warning(content):
    with pytest.warns(se.SkillEvalWarning, match=r"a\.json: .*Windows-1252.*Save it as UTF-8"):
        read(content)


def test_a_stray_nul_is_kept():
    assert read('["tea\0"]').plain() == ["tea\0"]


def test_a_markdown_fence_is_dropped():
    document = read(f"```json\n{JSON}```\n")

    assert (document.plain(), document["b"].value.line) == (DATA, 4)


def test_json_as_people_write_it():
    text = '// cases\n{"//": "x", "//": "y", /* why */ "a": [True, 007, "http://a",], # done\n}'

    assert read(text).plain() == {"//": "y", "a": [True, "007", "http://a"]}


@pytest.mark.parametrize(("text", "name"), [("[18.40, 007]", "a.json"), ("- 18.40\n- 007", "a.yaml")])
def test_a_number_wanted_as_text_is_as_written(text, name):
    assert read(text, name).texts() == ["18.40", "007"]


def test_yaml_merges_and_constructs_nothing():
    document = read("a: &a {x: 1, y: 2}\nb: {<<: *a, y: 3}\nc: !!python/name:os.getcwd ''", "a.yaml")

    assert document.plain() == {"a": {"x": 1, "y": 2}, "b": {"x": 1, "y": 3}, "c": ""}


MANY_ALIASES = "a0: &a0 [x]\n" + "".join(f"a{n + 1}: &a{n + 1} [{f'*a{n}, ' * 9}]\n" for n in range(12))


@pytest.mark.parametrize(
    ("content", "name", "message"),
    [
        ('{"a": 1,\n "a": 2}', "a.json", ':2: the key "a" is already on line 1'),
        ('{"a": 1\n "b": 2}', "a.json", ':2: not valid JSON: expected ","'),
        ("{“a”: 1}", "a.json", "straight double quotes"),
        ('["files\\menu.csv"]', "a.json", "Write a backslash as"),
        ("a: 1\nb: Use for: tea", "a.yaml", ":2: .*in quotes"),
        ("a:\n\tb: 1", "a.yaml", ":2: .*not tabs"),
        ("a:\xa01\nb: 2", "a.yaml", ":1: .*no-break space"),
        ("", "a.json", "empty"),
        ("a: 1\n---\nb: 2", "a.yaml", "second YAML document"),
        (b"PK\x03\x04...", "a.xlsx", "workbook"),
        pytest.param("[" * 100_000, "a.json", "more than 64 levels", id="deep JSON"),
        pytest.param("- " * 100_000, "a.yaml", "more than 64 levels", id="deep YAML"),
        pytest.param(MANY_ALIASES, "a.yaml", "aliases expand past the limit", id="aliases"),
        ("a: &a [*a]", "a.yaml", "refers to no anchor"),
    ],
)
def test_errors_name_the_cause(content, name, message):
    with pytest.raises(se.ConfigError, match=message):
        read(content, name)


def test_a_file_past_the_size_limit_is_refused():
    with Path("big.json").open("wb") as file:
        file.truncate(MAX_FILE_BYTES + 1)

    with pytest.raises(se.ConfigError, match="over the limit of 64 MB"):
        se.Dataset.load("big.json")


VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False, allow_infinity=False) | st.text(),
    lambda inner: st.lists(inner, max_size=4) | st.dictionaries(st.text(), inner, max_size=4),
)


@given(st.lists(VALUES, max_size=3), st.booleans(), st.sampled_from([None, 2, "\t"]))
def test_any_json_comes_back(value, ensure_ascii, indent):
    assert read(json.dumps(value, ensure_ascii=ensure_ascii, indent=indent)).plain() == value


SYNTAX = st.text(st.sampled_from("{}[]:,-?&*!|>%@#'\"\\/<\n\t 0aU."), max_size=12).map(str.encode)


@pytest.mark.parametrize(("valid", "name"), [(JSON, "a.json"), (YAML, "a.yaml"), ("", "a.json"), ("", "a.yaml")])
@given(at=st.integers(0, 50), cut=st.integers(0, 10), junk=st.binary() | SYNTAX)
def test_any_bytes_give_a_document_or_a_config_error(valid, name, at, cut, junk):
    data = valid.encode()

    with suppress(se.ConfigError):
        assert isinstance(read(data[:at] + junk + data[at + cut :], name), Node)
