"""Text that a plain search would miss, and files that must not decide a trial."""

import io

import docx
import pypdf
import pytest
import xlsxwriter
from pypdf.annotations import FreeText
from pypdf.generic import DictionaryObject, NameObject, TextStringObject

from skilleval import events
from skilleval._documents import content_difference, read_text
from skilleval.judges import Contains, Golden, JsonSchema, Regex, Rubric, ToolCalled
from tests.documents import files
from tests.support import agent_that, judge_model, score, trial, write

KEY = "sk-abcdef123456789"
LINES = [
    "The board met on Tuesday and agreed that the",
    "net target is met.",
    "Item: a long-",
    "term plan",
    "Item: tea",
]


@pytest.mark.parametrize(
    ("judge", "passes"),
    [
        (Contains("that the net", "long-term", "met.\nItem"), True),
        (Contains("that the net", absent=True), False),
        (Regex("agreed.*target", absent=True), False),
        (Regex(r"(?m)^Item: a long-term plan$"), True),
        (Regex(r"(?m)^Item.*$", times=2), True),
        (Regex("the net", times=1), True),
        (Regex("plan.*tea", absent=True), True),
    ],
)
def test_a_line_end_in_a_pdf_is_also_a_space(judge, passes):
    assert score(judge, files={"a.pdf": files.pdf(") Tj 0 -20 Td (".join(LINES))}).value is passes


def test_a_line_end_in_plain_text_is_not_a_space():
    assert score(Contains("that the net"), files={"a.txt": "\n".join(LINES)}).value is False


def test_a_scanned_page_leaves_a_search_undecided():
    writer = pypdf.PdfWriter(clone_from=io.BytesIO(files.pdf("Sencha", "")))
    writer.append(io.BytesIO(files.image(kind="PDF")))
    scan = {"a.pdf": written(writer)}

    assert "a.pdf has only pictures on page 3" in score(Contains("TODO", absent=True), files=scan).error
    assert score(Contains("Sencha"), files=scan).value is True


def written(writer):
    file = io.BytesIO()
    writer.write(file)
    return file.getvalue()


def test_form_fields_and_annotations_are_read():
    writer = pypdf.PdfWriter(clone_from=io.BytesIO(files.pdf("Order")))
    field = {NameObject("/T"): TextStringObject("buyer"), NameObject("/V"): TextStringObject("Zoë")}
    widget = {NameObject("/Subtype"): NameObject("/Widget"), NameObject("/Parent"): DictionaryObject(field)}
    writer.add_annotation(0, DictionaryObject(widget))
    writer.add_annotation(0, FreeText(text="Paid", rect=(0, 0, 50, 50)))
    form = written(writer)

    assert read_text(form, "a.pdf").endswith('[form field "buyer"] Zoë\n[annotation] Paid')
    assert score(Contains("Zoë", "Paid"), files={"a.pdf": form}).value is True


def with_placeholders():
    file = io.BytesIO()
    with xlsxwriter.Workbook(file) as book:
        book.add_worksheet().write_row(0, 0, [1, 0, "=A1/B1", "=B1*2"])
    return file.getvalue()


def test_placeholder_zeros_are_not_trusted_after_a_conversion():
    content = files.edited(with_placeholders(), {"xl/workbook.xml": (' fullCalcOnLoad="1"', "")})
    content = files.edited(content, {"xl/workbook.xml": ('appName="xl"', 'appName="Calc"')})

    assert "Install LibreOffice" in score(Contains("#DIV/0!", absent=True), files={"a.xlsx": content}).error


@pytest.mark.office
def test_placeholder_zeros_are_calculated_after_a_conversion():
    content = files.saved_by_libreoffice(with_placeholders(), "a.xlsx")

    assert "=A1/B1 -> #DIV/0! | D1: =B1*2 -> 0" in read_text(content, "a.xlsx")


@pytest.mark.office
def test_the_error_says_why_a_workbook_was_not_calculated():
    error = score(Contains("#REF!", absent=True), files={"a.xlsx": files.sheet(["=XLOOKUP(1,B:B,C:C)"])}).error

    assert "recent Excel functions" in error and "Install" not in error


def test_a_text_golden_does_not_depend_on_how_accents_are_stored():
    assert score(Golden(write("a.csv", "Caf\u00e9")), files={"a.csv": "Cafe\u0301"}).value is True


def list_in(style):
    document = docx.Document()
    document.add_paragraph("Open", style=style)
    return files.saved(document)


def test_a_bulleted_list_is_not_a_numbered_one():
    assert "[numbered] Open" in content_difference(list_in("List Number"), list_in("List Bullet"), "a.docx")


@pytest.mark.office
def test_a_numbered_list_stays_one_in_libreoffice():
    content = list_in("List Number")

    assert content_difference(content, files.saved_by_libreoffice(content, "a.docx"), "a.docx") is None


@pytest.mark.parametrize("scratch", [{"~$c.docx": b"\x05user\0"}, {".~lock.c.docx#": "TODO"}, {"tmp/try.xlsx": b""}])
def test_a_scratch_file_does_not_fail_a_search(scratch):
    assert score(Contains("TODO", absent=True), files={"c.docx": files.word("Tea"), **scratch}).value is True


def test_an_unreadable_file_beside_the_work_is_listed_as_unseen():
    model = judge_model(lambda text: {"reason": "Right.", "passed": True})
    agent = agent_that(files={"memo.docx": files.word("Tea"), "tmp/mid.odt": files.word("Tea")})

    result = trial(agent, [Rubric("Is right")], runner={"judge_model": model})

    assert result.status == "passed" and "tmp/mid.odt" in model.asked[0] and "tmp/mid.odt" in result.notes[0]


@pytest.mark.parametrize(
    ("judge", "value"),
    [
        (Contains(KEY, absent=True), None),
        (Contains("sk-", absent=True), None),
        (Contains("sk-an-older-key-123", absent=True), None),
        (Contains("API_KEY"), None),
        (Regex("API_KEY"), None),
        (Regex(r"sk-\w+", absent=True), None),
        (Regex(r"sk-\w+", times=0, target="trace"), None),
        (ToolCalled("Bash", input_pattern="sk-", times=0), None),
        (ToolCalled("Bash", input={"command": KEY}, times=0), None),
        (ToolCalled("Bash", input_pattern="rm ", times=0), True),
        (Contains("TODO", absent=True), True),
        (Contains("TODO"), False),
        (Contains("It is"), True),
        (Regex("TODO", absent=True), True),
    ],
)
def test_a_search_that_a_redacted_secret_could_change_is_undecided(judge, value):
    emits = [events.ToolCall("Bash", {"command": KEY})]

    result = score(judge, f"It is {KEY}.", emits=emits, env={"API_KEY": KEY})

    assert result.value is value and (value is not None or "redacted" in result.error)


@pytest.mark.slow
@pytest.mark.parametrize(
    "schema", [{"propertyNames": {"pattern": "^(a+)+$"}}, {"patternProperties": {"^(a+)+$": False}}]
)
def test_the_patterns_of_a_schema_end_with_the_timeout(schema):
    assert "ran out of time" in score(JsonSchema(schema, timeout=1), f'{{"{"a" * 60}!": 1}}').error
    assert score(JsonSchema(schema), '{"a": 1, "b": 2}').value is False
