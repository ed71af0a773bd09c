import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import skilleval as se
from skilleval import events
from skilleval.judges import Contains, Golden, JsonSchema, Regex, ToolCalled
from tests.support import pdf_of, score, write

FILES = {"out/cup.txt": "Steep 3 MIN\r\nPour"}
CALLS = [events.ToolCall("Read"), events.ToolCall("mcp__jira__create_issue", {"kind": "bug"}), events.ToolCall("Read")]


@pytest.mark.parametrize(
    ("judge", "passes"),
    [
        (Contains("Done", "MIN\nPour"), True),
        (Contains("Done", "min"), False),
        (Contains("min", ignore_case=True), True),
        (Contains("Done", path="out/cup.txt"), False),
        (Contains("coffee", absent=True), True),
        (Contains("coffee", "Steep", absent=True), False),
        (Contains("coffee", absent=True, path="unwritten.txt"), False),
        (Regex(r"\d+ MIN", path="out/cup.txt"), True),
        (Regex(r"\d+ sec"), False),
        (Regex(r"\d+ min", ignore_case=True, absent=True), False),
        (ToolCalled("Read"), True),
        (ToolCalled("Read", times=1), False),
        (ToolCalled("Write"), False),
        (ToolCalled("Write", times=0), True),
        (ToolCalled("Rea"), False),
        (ToolCalled("create_issue", input={"kind": "bug"}), True),
        (ToolCalled("mcp__jira__*", input={"kind": "task"}), False),
    ],
)
def test_verdicts(judge, passes):
    assert score(judge, files=FILES, emits=CALLS).value is passes


def test_a_file_that_a_judge_names_is_collected_though_undeclared():
    assert score(Contains("Steep", path="out/cup.txt"), files=FILES, outputs=["other"]).value is True


@pytest.mark.parametrize(
    ("kind", "expected", "actual", "passes"),
    [
        ("json", b'{"a": 1, "b": [2]}', b'\xef\xbb\xbf{"b":[2.0],"a":1}', True),
        ("json", b'{"a": 1}', b'{"a": true}', False),
        ("json", b"[0]", b"[false]", False),
        ("json", b"[1, 2]", b"[2, 1]", False),
        ("json", b"[]", b'{"orders": []}', False),
        ("json", b"[]", b"bananas", False),
        ("text", b"a\nb\n", b"\xef\xbb\xbfa  \r\nb\r\n\r\n", True),
        ("text", b"a\nb", b"a\n b", False),
        ("bytes", b"a\n", b"a\n", True),
        ("bytes", b"a\n", b"a\r\n", False),
    ],
)
def test_goldens(kind, expected, actual, passes):
    assert score(Golden(write("golden", expected), "out", kind=kind), files={"out": actual}).value is passes


def test_a_mismatch_shows_a_diff():
    result = score(Golden(write("want.json", '{"id": 1, "total": 2}')), files={"got.json": '{"total": 3, "id": 1}'})

    assert result.reason.splitlines()[0].startswith("got.json differs from want.json")
    assert [line for line in result.reason.splitlines() if "total" in line] == ['-  "total": 2', '+  "total": 3']


@pytest.mark.slow
@settings(max_examples=20)
@given(
    st.recursive(
        st.none() | st.booleans() | st.integers() | st.text(),
        lambda each: st.dictionaries(st.text(), each),
        max_leaves=6,
    )
)
def test_a_json_golden_ignores_layout_and_nothing_else(data):
    judge = Golden(write("want.json", json.dumps(data, sort_keys=True).encode()))

    assert score(judge, files={"got.json": json.dumps(data, indent=3, ensure_ascii=False)}).value is True
    assert score(judge, files={"got.json": json.dumps([data])}).value is False


def test_json_schema():
    judge = JsonSchema({"type": "object", "properties": {"total": {"type": "number"}}})

    assert score(judge, reply='Here:\n```json\n{"total": 1}\n```').value is True
    assert score(judge, reply="no JSON").value is False
    assert "$.total: 'one' is not of type 'number'" in score(judge, files={"a.json": '{"total": "one"}'}).reason


@pytest.mark.parametrize(
    "make",
    [Contains, lambda: Contains(""), lambda: Contains(["a"]), lambda: Regex("("), lambda: JsonSchema({"type": 3})],
)
def test_a_judge_that_could_not_work_is_refused(make):
    with pytest.raises(se.ConfigError):
        make()


@pytest.mark.parametrize(("text", "passes"), [("18.40", True), ("Helvetica", False)])
def test_contains_searches_the_text_of_a_pdf(text, passes):
    assert score(Contains(text, path="a.pdf"), files={"a.pdf": pdf_of("Shop", "Total 18.40")}).value is passes
