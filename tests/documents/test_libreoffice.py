"""With the real LibreOffice."""

import http.server
import io
import threading

import psutil
import pypdf
import pytest
from PIL import Image

from skilleval._documents import (
    Unreadable,
    content_difference,
    has_uncalculated,
    libreoffice,
    page_images,
    read_text,
    searchable_text,
)
from skilleval._documents.disarm import write_disarmed
from skilleval._documents.package import Package
from tests import support
from tests.documents import files

pytestmark = pytest.mark.office

MAKERS = {"memo.docx": files.memo, "sales.xlsx": files.workbook, "deck.pptx": files.deck}


@pytest.mark.parametrize("name", MAKERS)
def test_a_file_saved_by_libreoffice_has_the_same_content(name):
    content = MAKERS[name]()

    saved = files.saved_by_libreoffice(content, name)

    assert content_difference(content, saved, name) is None
    assert searchable_text(saved, name).split() == searchable_text(content, name).split()


@pytest.mark.parametrize(("name", "pages"), [("memo.docx", 1), ("sales.xlsx", 1), ("deck.pptx", 2)])
def test_pages_are_drawn(name, pages):
    (image,), total = page_images(MAKERS[name](), name, 1)

    assert total >= pages
    assert Image.open(io.BytesIO(image)).convert("L").getextrema()[0] < 100


def test_formulas_are_calculated_for_checks_and_for_the_report():
    content = files.sheet([2, "=A1*3", "=1/0", "=Missing!A1", '=IF(A1,"","x")'])

    text = read_text(content, "a.xlsx")
    run = support.run(support.agent_that(files={"a.xlsx": content}), [support.always])

    assert "B1: =A1*3 -> 6 | C1: =1/0 -> #DIV/0! | D1: =Missing!A1 -> #" in text and "-> (empty)" in text
    assert not has_uncalculated(content, "a.xlsx")
    assert "=A1*3 -&gt; 6" in run.report("report.html").read_text("utf-8")


@pytest.mark.parametrize(
    "formula", ["=[1]Sheet1!A1", "='[b.xlsx]My sheet'!A1", '=_xlfn.WEBSERVICE("x")', "=a|b!c", "=XLOOKUP(1,C:C,D:D)"]
)
def test_a_result_that_would_be_wrong_here_is_not_given(formula):
    content = files.sheet([formula, "=IFERROR(A1,0)"])

    assert "B1: =IFERROR(A1,0) (never calculated)" in read_text(content, "a.xlsx")
    with pytest.raises(Unreadable, match="outside data or recent"):
        page_images(content, "a.xlsx", 1)


@pytest.fixture
def server():
    """Its address, and the paths that it was asked for."""
    requests = []

    class Handler(http.server.BaseHTTPRequestHandler):
        def parse_request(self):
            requests.append(self.raw_requestline)
            return super().parse_request()

    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler) as running:
        threading.Thread(target=running.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{running.server_port}", requests
        running.shutdown()


def printed(content, kind):
    """The text and the pictures in LibreOffice's PDF."""
    pages = pypdf.PdfReader(io.BytesIO(libreoffice.convert(Package(content, "file"), kind, "pdf"))).pages
    return "".join(page.extract_text() for page in pages), [each.image for page in pages for each in page.images]


def field(instruction):
    marks = [f'<w:r><w:fldChar w:fldCharType="{kind}"/></w:r>' for kind in ("begin", "separate", "end")]
    return f"{marks[0]}<w:r><w:instrText>{instruction}</w:instrText></w:r>{marks[1]}<w:r><w:t>old</w:t></w:r>{marks[2]}"


@pytest.mark.parametrize("place", ["file", "server"])
def test_outside_links_are_never_followed(place, server, tmp_path):
    address, requests = server
    (tmp_path / "private.csv").write_text("PRIVATE")
    (tmp_path / "private.png").write_bytes(files.image("lime"))
    base = tmp_path.as_uri() if place == "file" else address
    link = f'Target="{base}/private.png" TargetMode="External"'
    memo = files.edited(
        files.memo(),
        {
            "word/_rels/document.xml.rels": ('Target="media/image1.png"', link),
            "word/document.xml": ("r:embed", "r:link"),
        },
    )
    fields = files.word(field(f'INCLUDETEXT "{base}/private.csv"'), field(f'INCLUDEPICTURE "{base}/private.png" \\d'))
    deck = files.edited(
        files.deck(),
        {
            "ppt/slides/_rels/slide2.xml.rels": ('Target="../media/image1.png"', link),
            "ppt/slides/slide2.xml": ("r:embed", "r:link"),
        },
    )
    formulas = [
        f'=_xlfn.WEBSERVICE("{base}/private.csv")',
        f'=DDE("soffice","{base}/private.csv","A1")',
        f"""=INDIRECT("'{base}/private.csv'#$private.A1")""",
    ]
    book = files.sheet(*([formula] for formula in formulas))

    for content, kind in [(memo, "Word file"), (fields, "Word file"), (deck, "PowerPoint file"), (book, "Excel file")]:
        text, pictures = printed(content, kind)
        assert text.strip() and "PRIVATE" not in text
        assert not any(
            red < 50 < 200 < green for red, green, _ in (p.convert("RGB").getpixel((0, 0)) for p in pictures)
        )
    assert requests == []


def test_libreoffice_is_given_no_macros(tmp_path):
    link = '<Relationship Id="m" Type="http://example.com/vbaProject" Target="code.bin"/></Relationships>'
    changes = {"xl/vbaProject.bin": b"macro", "xl/_rels/workbook.xml.rels": ("</Relationships>", link)}

    write_disarmed(Package(files.edited(files.sheet([1]), changes), "a.xlsm"), tmp_path / "copy")

    assert b"vbaProject" not in (tmp_path / "copy").read_bytes()


def test_a_timeout_leaves_no_process_and_no_folder(monkeypatch, tmp_path):
    monkeypatch.setattr(libreoffice, "TIMEOUT_SECONDS", 0.2)
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    content = files.sheet(["timeout", "=1+1"])

    assert "did not finish" in read_text(content, "a.xlsx") and has_uncalculated(content, "a.xlsx")

    commands = [" ".join(process.info["cmdline"] or ()) for process in psutil.process_iter(["cmdline"])]
    assert [command for command in commands if tmp_path.as_uri() in command] == []
    assert list(tmp_path.iterdir()) == []
