"""What is read from each format."""

import io
import random
import sys
from concurrent.futures import ThreadPoolExecutor
from datetime import datetime, time

import pytest
import xlsxwriter
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image

from skilleval._documents import (
    Damaged,
    NotText,
    Unreadable,
    content_difference,
    has_uncalculated,
    is_document,
    page_count,
    page_images,
    read_text,
    searchable_text,
)
from tests.documents import files

MEMO, WORKBOOK, DECK = files.memo(), files.workbook(), files.deck()
SHEET_XML = "xl/worksheets/sheet1.xml"


def test_a_word_file():
    assert read_text(MEMO, "memo.docx").splitlines() == [
        "# Tea prices",
        "Prices rise in May.[comment 1]",
        "- Order early",
        "| Tea | Price |",
        "| Sencha | 4.20 |",
        "Status: [deleted: TODO][inserted: agreed][footnote 1]",
        "[text box]",
        "Free delivery",
        "[picture]",
        *("", "[Header]", "Leaf & Co"),
        *("", "[Footer]", "Internal"),
        *("", "[Footnote 1]", "Before tax"),
        *("", "[Comment 1, by Ana]", "Check the month"),
    ]


def test_a_workbook():
    lines = read_text(WORKBOOK, "sales.xlsx").splitlines()

    assert lines[:9] == [
        '[Sheet "Sales"]',
        "A1: Tea | B1: Price | C1: Since",
        'A2: Sencha | B2: 1234.5 (shown as "$1,234.50") | C2: 2025-03-09 (shown as "9 Mar 2025")',
        "A3: Assam | B3: 3 | C3: TRUE",
        "A4: Total | B4: =SUM(B2:B3) (never calculated)",
        "[header or footer] R&D draft",
        "[comment on A2] From Uji",
        "[bar chart]",
        "By tea",
    ]
    assert lines[-3:-1] == ['[Sheet "Rates" (hidden)]', 'C5: 0.075 (shown as "7.5%")']
    assert has_uncalculated(WORKBOOK, "sales.xlsx")
    assert not has_uncalculated(files.workbook(total=1237.5), "sales.xlsx")


def test_a_deck():
    assert read_text(DECK, "deck.pptx").splitlines() == [
        *("[Slide 1]", "Tea in 2025", "In a group", "| Tea | Price |", "| Sencha | 4.20 |", "[notes] Speak slowly", ""),
        *("[Slide 2]", "[bar chart]", "|  | Spring | Autumn |", "| Sold | 12.5 | 30 |", "[picture: image.png]"),
    ]


def test_a_missing_picture_does_not_hide_the_text():
    content = files.edited(MEMO, {"word/_rels/document.xml.rels": ("media/image1.png", "NULL")})

    assert "Free delivery\n[picture, missing from the file]" in read_text(content, "memo.docx")


def test_a_pdf_is_read_with_pypdf_alone(monkeypatch):
    for module in ("lxml", "openpyxl", "pypdfium2"):
        monkeypatch.setitem(sys.modules, module, None)
    content = files.pdf("One", "Two")

    assert read_text(content, "no-ending") == "[Page 1]\nOne\n\n[Page 2]\nTwo"
    assert (searchable_text(content, "a.pdf"), page_count(content)) == ("One\nTwo", 2)
    with pytest.raises(Unreadable, match=r'pip install "\.\[documents\]"'):
        read_text(MEMO, "memo.docx")


def test_html_is_read_without_its_embedded_data_and_searched_as_source():
    source = f"<style>@font-face{{src:url(data:font/woff2;base64,{'A' * 60_000})}}</style>\r\n"
    source += "<h1>Te<b>a</b></h1><table><tr><td>Sencha<td>4.20</table>"

    text = read_text(source.encode(), "page.html")

    assert text.startswith("# Tea\n| Sencha | 4.20\n\n[Source]\n<style>") and len(text) < 300
    assert searchable_text(source.encode(), "page.html") == source


@pytest.mark.parametrize(
    ("content", "name", "found", "not_found"),
    [
        (MEMO, "a.docx", ["Prices rise in May.", "Status: agreed", "Before tax"], ["TODO", "Header", "#", "["]),
        (WORKBOOK, "a.xlsx", ["1234.5", "$1,234.50", "=SUM(B2:B3)", "7.5%", "0.075"], ["never", "hidden", "A2"]),
        (DECK, "a.pptx", ["Speak slowly", "12.5"], ["Slide", "notes", "chart", "picture"]),
    ],
    ids=["word", "excel", "powerpoint"],
)
def test_a_search_sees_only_the_documents_own_words(content, name, found, not_found):
    text = searchable_text(content, name)

    assert [word for word in found + not_found if word in text] == found


@settings(max_examples=10)
@given(st.lists(st.text("abé茶 ", min_size=1), min_size=1, max_size=8))
def test_a_phrase_is_found_however_it_is_split_into_runs(pieces):
    deleted = '<w:del w:id="1" w:author="A"><w:r><w:delText>X</w:delText></w:r></w:del>'
    runs = [f'<w:r><w:t xml:space="preserve">{piece}</w:t></w:r>' for piece in ["(", *pieces, ")"]]

    assert searchable_text(files.word(deleted.join(runs)), "a.docx") == f"({''.join(pieces)})"


@pytest.mark.parametrize(
    ("value", "code", "shown"),
    [
        (4.2, "0.00", "4.20"),
        (2.675, "0.00", "2.68"),
        (-1234.5, "#,##0.00;[Red](#,##0.00)", "(1,234.50)"),
        (-1234.5, "$#,##0", "-$1,235"),
        (0, '#,##0;(#,##0);"-"', "-"),
        (1234567, '0.0,,"M"', "1.2M"),
        (42, "00000", "00042"),
        (9.5, "[$€-407] #,##0.00", "€ 9.50"),
        (1250, '_("$"* #,##0.00_);_("$"* \\(#,##0.00\\);_("$"* "-"??_);_(@_)', "$1,250.00"),
        (3.5, "0.0x", "3.5x"),
        (0.5, "# ?/?", "0.5"),
        (12345, "0.00E+00", "12345"),
        (datetime(2025, 3, 9, 14, 5), "dddd, mm/dd/yy h:mm AM/PM", "Sunday, 03/09/25 2:05 PM"),
        (time(8, 30), "hh:mm", "08:30"),
    ],
)
def test_a_number_is_found_as_displayed(value, code, shown):
    assert searchable_text(files.sheet([value], number_format=code), "a.xlsx").splitlines()[1] == shown


@settings(max_examples=40)
@given(st.floats(-1e30, 1e30), st.text('0#?,.;%"\\[]$_*dmyhs/E+ ', min_size=1, max_size=10))
def test_no_number_format_makes_a_workbook_unreadable(value, code):
    assert "\nA1: " in read_text(files.sheet([value], number_format=code), "a.xlsx")


def test_the_zero_that_xlsxwriter_stores_is_not_a_result():
    file = io.BytesIO()
    with xlsxwriter.Workbook(file) as book:
        sheet = book.add_worksheet()
        sheet.write_row("A1", [2, "=A1*2"])
        sheet.write_formula("C1", "=A1*3", value=6)

    assert "A1: 2 | B1: =A1*2 (never calculated) | C1: =A1*3 -> 6" in read_text(file.getvalue(), "a.xlsx")


def test_shared_formulas_and_cells_without_addresses():
    rows = '<row><c><f t="shared" si="0" ref="A1:A2">B1+1</f><v>3</v></c><c><v>2</v></c></row>'
    rows += '<row><c t="e"><f t="shared" si="0"/><v>#REF!</v></c><c t="str"><f>""</f><v></v></c></row>'
    content = files.edited(files.sheet(), {SHEET_XML: f"<worksheet><sheetData>{rows}</sheetData></worksheet>".encode()})

    lines = read_text(content, "a.xlsx").splitlines()

    assert lines[1:] == ["A1: =B1+1 -> 3 | B1: 2", 'A2: =B2+1 -> #REF! | B2: ="" -> (empty)']


COMPOUND_FILE = b"\xd0\xcf\x11\xe0\xa1\xb1\x1a\xe1" + bytes(100)


@pytest.mark.parametrize(
    ("name", "content", "error", "cause"),
    [
        ("csv.xlsx", b"a,b\n1,2\n", Damaged, "only has the name"),
        ("empty.docx", b"", Damaged, "empty"),
        ("cut.docx", MEMO[:2000], Damaged, "not a readable Word file"),
        ("word.xlsx", MEMO, Damaged, "no workbook"),
        ("cut.pdf", b"%PDF-1.7\nnothing", Damaged, "not a readable PDF"),
        ("a.png", files.image(), NotText, "binary"),
        ("no-nul.bin", bytes(range(1, 256)), NotText, "binary"),
        ("locked.pdf", files.pdf("One", password="x"), Unreadable, "encrypted"),
        ("locked.xlsx", COMPOUND_FILE + "EncryptedPackage".encode("utf-16-le"), Unreadable, "encrypted"),
        ("old.xls", COMPOUND_FILE, Unreadable, "cannot open"),
        ("open.odt", MEMO, Unreadable, "cannot open"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_file_that_gives_no_text_names_the_cause(name, content, error, cause):
    for read in (read_text, searchable_text):
        with pytest.raises(error, match=f"{name}.*{cause}"):
            read(content, name)
    assert is_document(content, name) == (error is not NotText)


@pytest.mark.parametrize(
    "limit",
    [
        "formats.MAX_FILE_BYTES",
        "package.MAX_EXPANDED_BYTES",
        "package.MAX_XML_BYTES",
        "package.MAX_PARTS",
        "content.MAX_CHARACTERS",
    ],
)
def test_a_file_past_a_limit_is_unreadable(limit, monkeypatch):
    monkeypatch.setattr(f"skilleval._documents.{limit}", 5)

    with pytest.raises(Unreadable, match="past the limit"):
        read_text(files.sheet([limit]), "a.xlsx")


def test_random_damage_gives_text_or_one_of_our_errors():
    generator, outcomes = random.Random(0), set()
    for name, content in [("a.xlsx", WORKBOOK), ("a.docx", MEMO), ("a.pdf", files.pdf("One"))] * 30:
        damaged = bytearray(content)
        damaged[generator.randrange(len(content))] ^= 0xFF
        try:
            outcomes.add(type(read_text(bytes(damaged), name)))
        except (Damaged, Unreadable) as error:
            outcomes.add(type(error))

    assert {str, Damaged} <= outcomes


def test_an_xml_entity_does_not_read_a_local_file(tmp_path):
    (tmp_path / "private").write_text("PRIVATE")
    entity = f'<!DOCTYPE d [<!ENTITY e SYSTEM "{(tmp_path / "private").as_uri()}">]>'
    xml = f"{entity}<w:document {files.WORD}><w:p><w:r><w:t>Tea&e;</w:t></w:r></w:p></w:document>"

    assert read_text(files.edited(files.word(), {"word/document.xml": xml.encode()}), "a.docx") == "Tea"


@pytest.mark.parametrize(
    ("name", "expected", "actual", "difference"),
    [
        ("a.xlsx", WORKBOOK, files.workbook(total="=sum( B2:B3 )"), None),
        ("a.xlsx", WORKBOOK, files.edited(WORKBOOK, {SHEET_XML: ("</f><v></v>", "</f><v>1237.5</v>")}), None),
        ("a.xlsx", WORKBOOK, files.workbook(total=1237.5), "expected `B4: =SUM(B2:B3)`, but found `B4: 1237.5`"),
        ("a.xlsx", WORKBOOK, files.workbook(price="1234.5"), 'found `B2: "1234.5"`'),
        ("a.docx", MEMO, files.edited(MEMO, {"docProps/core.xml": ("2013", "2024")}), None),
        ("a.docx", MEMO, files.memo(price="4.30"), "found `Sencha | 4.30`"),
        ("a.docx", MEMO, files.memo(colour="blue"), "[picture"),
        ("a.docx", files.word("One"), files.word("One", "Two"), "expected nothing more, but found `Two`"),
        ("a.pptx", DECK, files.deck(sold=13), "Slide 2: expected `Sold | 12.5 | 30`"),
        ("a.pptx", DECK, files.deck(colour="blue"), "[picture"),
        ("a.pdf", files.pdf("One"), files.pdf("One", title="Later"), None),
        ("a.pdf", files.pdf("One"), files.pdf("Two"), "Page 1: expected `One`"),
        ("a.pdf", files.pdf("A", drawing="0 0 9 9 re f"), files.pdf("A", drawing="0 0 9 50 re f"), "drawings"),
        ("a.pdf", files.image("red", "PDF"), files.image("blue", "PDF"), "pictures"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_goldens_compare_content(name, expected, actual, difference):
    found = content_difference(expected, actual, name)

    assert expected != actual
    assert found is None if difference is None else difference in found


def test_a_damaged_golden_is_not_the_agents_failure():
    with pytest.raises(Unreadable, match="expected file is damaged"):
        content_difference(b"x", MEMO, "a.docx")
    with pytest.raises(Damaged):
        content_difference(MEMO, b"x", "a.docx")


def test_pages_are_drawn_from_many_threads():
    contents = [files.pdf(f"File {number % 4}", "Two", "Three") for number in range(8)]

    with ThreadPoolExecutor(8) as pool:
        results = list(pool.map(lambda content: page_images(content, "a.pdf", 1), contents))

    assert [(len(images), total) for images, total in results] == [(1, 3)] * 8
    assert len({images[0] for images, _ in results}) == 4
    assert Image.open(io.BytesIO(results[0][0][0])).size == (1200, 900)
    assert page_images(MEMO, "memo.docx", 2) == ([], 0)
