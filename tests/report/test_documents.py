"""Office files, PDFs and pages in the report."""

import base64
import random
import re
import zlib

import pytest

from skilleval import events
from skilleval._report import details, limits, office_files, prose
from tests import support
from tests.documents import files
from tests.report.test_page import SECRET, page_of, page_with, words


def downloads(page):
    return [base64.b64decode(data) for data in re.findall(r'id="download-\d+">data:[^,]*,([^<]*)<', page)]


def test_documents_are_shown_and_can_be_downloaded():
    made = {"a.docx": files.memo(), "b.xlsx": files.workbook(), "c.pptx": files.deck(), "d.pdf": files.pdf(*"ABCDE")}

    page = page_with(made | {"e.docx": made["a.docx"], "f.xlsx": b"a,b\n"})

    for text in (
        "Tea Price Sencha 4.20 Status: [deleted: TODO]",
        'Sheet "Sales" A B C 1 Tea Price Since',
        "4 Total =SUM(B2:B3) (never calculated)",
        "[notes] Speak slowly",
        "Page 5 E Cut: 4 of 5 pages are drawn.",
        "f.xlsx is not a readable Excel file",
    ):
        assert text in words(page)
    assert downloads(page) == [*made.values(), b"a,b\n"]


def test_what_does_not_fit_is_named(monkeypatch):
    long = files.sheet(*([number] for number in range(300)))
    monkeypatch.setattr(limits, "FILE", limits.FILE._replace(downloads=len(long)))
    monkeypatch.setattr(details, "LARGEST_DOWNLOAD", 20_000)
    monkeypatch.setattr(office_files, "MOST_DRAWN", 0)

    page = page_with({"a.xlsx": long, "b.docx": files.memo(), "c.pdf": files.pdf("One")})

    assert downloads(page) == [long]
    assert "200 199 Cut: only the start" in words(page)
    assert "the document is larger than 20.0 kB. The file is" in words(page)
    assert "One Not shown: its pages." in words(page) and "No download: the report holds at most" in words(page)


SPLIT = f"<w:r><w:t>{SECRET[:9]}</w:t></w:r><w:r><w:t>{SECRET[9:]}</w:t></w:r>"
HOLDERS = {
    "runs.docx": files.word(SPLIT),
    "cell.xlsx": files.sheet([SECRET]),
    "properties.docx": files.edited(files.word("Tea"), {"docProps/core.xml": ("python-docx", SECRET)}),
    "nested.pptx": files.edited(files.deck(), {"ppt/embeddings/data.xlsx": files.sheet([SECRET])}),
    "escaped.pdf": files.pdf(SECRET.replace("-", r"\055")),
    "title.pdf": files.pdf("Tea", title=SECRET),
}


@pytest.mark.parametrize("known", ["to the run", "to the report"])
def test_a_document_that_holds_a_secret_is_withheld(known, monkeypatch):
    env = {"TEA_API_KEY": SECRET} if known == "to the run" else {}
    run = support.run(support.agent_that(files=HOLDERS), [support.always], env=env)
    if not env:
        monkeypatch.setenv("TEA_API_KEY", SECRET)

    page = page_of(run)

    assert not any(SECRET.encode() in content for content in HOLDERS.values())
    assert page.count("Withheld: the file holds a secret.") == len(HOLDERS)
    assert SECRET not in page and downloads(page) == []


def test_a_document_that_cannot_be_searched_is_not_offered():
    page = page_with({"cut.docx": files.word(SECRET)[:-200], "locked.pdf": files.pdf(SECRET, password="x")})

    assert page.count("No download: it cannot be searched for secrets.") == 2
    assert downloads(page) == []


def test_a_page_with_a_large_font_keeps_its_body():
    source = f"<style>@font-face{{src:url(data:font/woff2;base64,{'A' * 200_000})}}</style><h1>Tea</h1>"

    page = page_with({"menu.html": source})

    assert "&lt;h1&gt;Tea" in re.search(r'srcdoc="([^"]*)"', page)[1]
    assert downloads(page) == [source.encode()]


def test_a_binary_file_without_a_nul_is_not_shown_as_text():
    generator = random.Random(0)
    noise = {f"{size}.bin": generator.randbytes(size).replace(b"\0", b"\1") for size in (30, 500, 200_000)}
    noise["packed.z"] = zlib.compress(generator.randbytes(99)).replace(b"\0", b"\1")

    text = words(page_with(noise | {"tea.txt": "茶\r\n" * 9, "cafe.txt": "café au lait".encode("cp1252")}))

    assert text.count("Not shown: a binary file.") == len(noise)
    assert "茶 茶" in text and "café au lait" in text


def test_markdown_past_the_allowance_is_still_shown(monkeypatch):
    monkeypatch.setattr(details, "ALL_MARKS", 300)

    page = page_with({"a.md": "".join(f"line *{number}*\n" for number in range(1000))})

    assert page.count("<em>") == 100
    assert "The rest is shown as it was written. line *100*" in words(page)
    assert prose.Allowance(0).take("*a*" * 1000) == ""


def test_a_printed_trial_shows_its_failed_calls_and_its_timeline():
    emits = [
        events.ToolCall("Read", {"file_path": "sales.csv"}, id="1"),
        events.ToolResult("a,b", id="1"),
        events.Message("Now the workbook."),
        events.ToolCall("Bash", {"command": "python make.py"}, id="2"),
        events.ToolResult("Traceback\n" * 200 + "No module named <openpyxl>", id="2", is_error=True),
    ]

    trial = support.trial(support.agent_that(emits=emits), [support.always])

    failure, timeline = str(trial).split("\n\n")[-2:]
    assert failure.startswith("[Failed: Bash python make.py]") and failure.endswith("No module named <openpyxl>")
    assert [line.split() for line in timeline.splitlines()[2:]] == [
        ["Read", "sales.csv"],
        ["Agent", "Now", "the", "workbook."],
        ["Bash", "failed", "python", "make.py"],
    ]
    assert "No module named &lt;openpyxl&gt;" in trial._repr_html_() and "sales.csv" in trial._repr_html_()


def test_an_edited_input_is_shown_with_what_it_was_and_a_deleted_one_is_named():
    given = {"a.docx": files.word("Pay in 30 days"), "b.py": b"x = 1\n", "c.txt": SECRET.encode(), "old.txt": b"old"}

    def agent(task):
        (task.workspace / "old.txt").unlink()
        return support.agent_that(files={"a.docx": files.word("Pay in 60 days"), "b.py": "y\n", "c.txt": "gone"})(task)

    dataset = support.cases("cup", files=given)
    page = page_of(support.run(agent, [support.always], dataset=dataset, env={"TEA_API_KEY": SECRET}))

    for text in ("Pay in 60 days", "a.docx original", "Pay in 30 days", "-x = 1", "Withheld"):
        assert text in words(page)
    assert '"Deleted inputs"><p>old.txt' in page and SECRET not in page


def test_a_long_timeline_keeps_the_call_that_failed():
    emits = []
    for n in range(100):
        emits += [events.ToolCall("Bash", {"command": f"step{n}"}), events.ToolResult("No file.", is_error=n == 50)]

    timeline = str(support.trial(support.agent_that(emits=emits), [support.always])).split("\n\n")[-1]

    assert [" ".join(line.split()) for line in timeline.splitlines()[22:25]] == [
        "... Cut: 30 events are not shown.",
        "Bash failed step50",
        "... Cut: 29 events are not shown.",
    ]
