from pathlib import Path

import pytest

import skilleval as se
from skilleval._parsing.document import Findings
from skilleval._parsing.reading import read_document
from skilleval._suite.formats.eval_yaml.mock_tools import read_mock_tools
from skilleval._suite.formats.eval_yaml.reading import Reading
from tests.support import write

Result = se.Tool.Result


def read(text):
    findings, reading = Findings(), Reading(Path("eval").absolute(), Path.cwd())
    tools = read_mock_tools(read_document(write("eval/eval.yaml", text).absolute(), findings)["mock_tools"], reading)
    findings.settle()
    return tools, reading


def test_a_file_of_tools():
    shot = write("eval/mocks/shot.png", b"picture").absolute()
    listing = """
        - name: mcp__atlassian__get_issue
          description: Gets an issue.
          input_schema: {required: [key]}
          results:
            - {when: {key: OPS-1}, result: {status: Open}, files: [shot.png]}
            - {when: {key: 2}, result: 18.40, files: {a/b.png: eval/mocks/shot.png}}
          error: No such issue.
        - name: ping
    """
    file = write("eval/mocks/tools.yaml", listing).absolute()
    tools, reading = read("mock_tools: mocks/tools.yaml")
    assert tools == [
        se.Tool(
            "mcp__atlassian__get_issue",
            description="Gets an issue.",
            input_schema={"required": ["key"]},
            results=[
                Result({"status": "Open"}, when={"key": "OPS-1"}, files={"shot.png": shot}),
                Result("18.40", when={"key": 2}, files={"a/b.png": shot}),
            ],
            result=Result("No such issue.", is_error=True),
        ),
        se.Tool("ping"),
    ]
    assert (set(reading.hidden), reading.blockers) == ({file, shot}, [])


def test_every_problem_has_its_place():
    with pytest.raises(se.ConfigError) as raised:
        read("""
            mock_tools:
              - name: a
                reslt: OK
              - name: a
              - name: bad name
              - result: OK
              - just_a_name
              - {name: b, result: OK, error: Down}
              - {name: c, input_schema: {type: list}}
              - {name: d, results: [{result: one}, {result: two}]}
              - {name: e, results: [{when: OPS-1}]}
        """)
    assert [(each.line, each.key.removeprefix("mock_tools")) for each in raised.value.problems] == [
        (3, "[0].reslt"),
        (4, "[1].name"),
        (5, "[2].name"),
        (6, "[3].name"),
        (7, "[4]"),
        (8, "[5].error"),
        (9, "[6].input_schema"),
        (10, "[7].results"),
        (11, "[8].results[0].when"),
    ]


@pytest.mark.parametrize("text", ["mock_tools: gone.yaml", "mock_tools: [{name: a, files: gone.yaml}]"])
def test_a_missing_file_stops_the_run_but_not_the_load(text):
    (blocker,) = read(text)[1].blockers
    assert "eval/gone.yaml is not a file" in str(blocker)
