import io
import re

import docx
import pytest
from pypdf import PdfWriter

import skilleval as se
from skilleval.events import Message, ToolCall, Usage
from skilleval.judges import Budget, ConsultedDocs, Contains, FileExists, MinPages, Regex, Rubric, ToolCalled, ToolOrder
from tests.documents.files import saved
from tests.support import always, run, score

CALLS = [ToolCall("Write", {"path": "a"}), ToolCall("Read", {"path": "b"}), ToolCall("Write", {"path": "c"})]


@pytest.mark.parametrize(
    ("judge", "passes"),
    [
        (FileExists("out/deep/a.csv", "*.md"), True),
        (FileExists("out/deep/a.csv", "*.pdf"), False),
        (FileExists("*.csv"), False),
        (FileExists("**/*.csv", "**/*.md"), True),
        (FileExists("out\\**"), True),
        (FileExists("*.pdf", absent=True), True),
        (FileExists("*.pdf", "*.md", absent=True), False),
        (FileExists("out/deep/"), True),
        (FileExists("**/deep", absent=True), False),
        (FileExists("o*"), False),
        (FileExists("given.txt"), True),
        (FileExists("**/given.txt", absent=True), False),
        (FileExists("given.txt", created=True), False),
        (ToolOrder("Read", "Write"), True),
        (ToolOrder("Read", "Write", first=True), False),
        (ToolOrder("Read", "Write", first=True, input_patterns=["", '"path":"c"']), True),
        (ToolOrder("Read", "Read"), False),
        (ToolOrder("Bash", "Write"), False),
        (ToolCalled("Write", min_times=3), False),
        (ToolCalled("Write", max_times=1), False),
        (ToolCalled("Bash", max_times=1), True),
        (ToolCalled("Write", times=1, input_pattern='"a"'), True),
        (Regex("tea", times=3), True),
        (Regex("tea", times=3, target="reply"), False),
        (Regex('"name":"Read","input":{"path":"b"}', target="trace"), True),
        (Regex(r"\Anotes.md\nout/deep/a.csv\Z", target="file_names"), True),
    ],
    ids=str,
)
def test_verdicts(judge, passes):
    case = se.Case("cup", "Brew", files={"given.txt": b"water"})
    files = {"out/deep/a.csv": "tea", "notes.md": "-"}
    assert score(judge, "tea, tea", files, CALLS, dataset=[case]).value is passes


def test_a_budget_is_inclusive_and_unknown_usage_is_an_error():
    used = [*CALLS, Usage(input_tokens=60, output_tokens=40)]
    assert score(Budget(max_tokens=100, max_steps=3), emits=used).value is True
    assert score(Budget(max_tokens=99), emits=used).reason == "Over budget. tokens: 100 of 99"
    assert score(Budget(max_steps=2, max_cost_usd=1), emits=used).value is False
    assert "did not report its cost" in score(Budget(max_cost_usd=1), emits=used).error
    assert "did not report its steps" in score(Budget(max_steps=1)).error
    assert score(Budget(max_steps=0), emits=[Message("No tools.")]).value is True


@pytest.mark.office
def test_min_pages_counts_an_office_file():
    document = docx.Document()
    document.add_paragraph("One")
    document.add_page_break()
    document.add_paragraph("Two")
    files = {"memo.docx": saved(document), "text.docx": "words"}
    judges = [MinPages(2, "memo.docx"), MinPages(3, "memo.docx"), MinPages(1, "text.docx")]
    assert [score(each, files=files).value for each in judges] == [True, False, False]


@pytest.mark.parametrize(("path", "words"), [("memo.docx", "needs LibreOffice"), ("memo.odt", "cannot open")])
def test_pages_that_cannot_be_counted_are_refused_before_the_run(path, words):
    config = se.Config(dataset=[se.Case("memo", "Write it")], judges=[MinPages(1, path)])
    with pytest.raises(se.ConfigError, match=words):
        se.Runner(config, backend=lambda task: "Done").run_sync()


def test_min_pages():
    writer, pdf = PdfWriter(), io.BytesIO()
    for _ in range(2):
        writer.add_blank_page(100, 100)
    writer.write(pdf)
    files = {"a.pdf": pdf.getvalue(), "broken.pdf": b"%PDF-1.4 oops", "text.pdf": "words"}
    judges = [MinPages(2, "a.pdf"), MinPages(1, "no.pdf", optional=True), MinPages(3, "a.pdf")]
    judges += [MinPages(1, name) for name in ("broken.pdf", "text.pdf", "no.pdf")]
    assert [score(each, files=files).value for each in judges] == [True, True, False, False, False, False]


@pytest.mark.parametrize(
    "make",
    [
        Budget,
        FileExists,
        ToolOrder,
        lambda: Budget(max_steps=-1),
        lambda: FileExists("../x"),
        lambda: MinPages(0, "a.pdf"),
        lambda: ToolCalled("Read", min_times=2, max_times=1),
        lambda: ToolCalled("Read", input_pattern="("),
        lambda: ToolOrder("Read", "Write", input_patterns=["a"]),
        lambda: Regex(""),
        lambda: Regex(re.compile("a")),
        lambda: Regex("a", target="replies"),
        lambda: Regex("a", target="reply", path="a.txt"),
    ],
)
def test_bad_arguments_are_refused(make):
    with pytest.raises(se.ConfigError):
        make()


@pytest.mark.parametrize(
    "make",
    [
        lambda: Rubric("Is hot", timeout="60"),
        lambda: Regex("a", when="hot"),
        lambda: Contains("a", name=None),
        lambda: Budget(max_steps=1, timeout=-1),
        lambda: ToolCalled("Read", timeout=float("nan")),
        lambda: ToolCalled(["Read", "Write"]),
        lambda: ConsultedDocs(min_coverage=80),
        lambda: ConsultedDocs(match="sufix"),
        lambda: se.judge(timeout="5")(always),
        lambda: se.judge("taste"),
        lambda: run(lambda task: pytest.fail("ran"), [Contains]),
    ],
)
def test_an_option_that_would_fail_only_after_the_agent_ran_is_refused(make):
    with pytest.raises(se.ConfigError):
        make()


def test_contains_ignores_how_accents_and_line_ends_are_stored():
    assert score(Contains("cafe\u0301\r\nhot"), "caf\xe9\nhot").value is True
    assert score(Contains("caf\xe9", absent=True), "cafe\u0301").value is False


def test_a_folder_is_not_reported_as_unwritten():
    assert "out is a folder" in score(Contains("tea", path="out"), files={"out/a.txt": "tea"}).reason


def test_a_tool_can_be_given_by_name():
    assert ToolCalled(name="Write", times=2) == ToolCalled("Write", times=2)
