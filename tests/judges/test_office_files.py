"""Checks on Word and Excel files."""

import io

import docx
import openpyxl
import pytest

import skilleval as se
from skilleval._documents import errors, libreoffice
from skilleval.judges import Contains, Golden, Regex
from tests.support import agent_that, run, score, write

ENCRYPTED = b"\xd0\xcf\x11\xe0\xa1\xb1\x1a\xe1" + "EncryptedPackage".encode("utf-16-le")


def memo(text, author="A"):
    document, file = docx.Document(), io.BytesIO()
    document.add_paragraph(text)
    document.core_properties.author = author
    document.save(file)
    return file.getvalue()


def workbook(*row):
    book, file = openpyxl.Workbook(), io.BytesIO()
    book.active.append(row)
    book.save(file)
    return file.getvalue()


@pytest.mark.parametrize("path", [None, "memo.docx"])
def test_the_words_of_a_memo_are_searched(path):
    files = {"memo.docx": memo("Sencha 4.20 TODO")}

    assert score(Contains("TODO", absent=True, path=path), files=files).value is False
    assert score(Contains("Sencha", path=path), files=files).value is True
    assert score(Regex(r"\d\.\d\d", times=1, path=path), files=files).value is True


def test_a_custom_judge_gets_the_text():
    files = {"a.xlsx": workbook("Tea", 4.2)}

    assert "B1: 4.2" in score(lambda ctx: (True, ctx.outputs.text("a.xlsx")), files=files).reason


@pytest.mark.parametrize("path", [None, "memo.docx"])
def test_a_damaged_file_fails_and_an_encrypted_one_is_an_error(path):
    judge = Contains("TODO", absent=True, path=path)

    damaged = score(judge, files={"memo.docx": memo("Sencha")[:500]})

    assert damaged.value is False and "memo.docx is not a readable Word file" in damaged.reason
    assert "memo.docx is encrypted" in score(judge, files={"memo.docx": ENCRYPTED}).error


def test_a_damaged_file_fails_a_custom_judge_too():
    def judge(ctx):
        return "TODO" not in ctx.outputs.text("memo.docx")

    assert score(judge, files={"memo.docx": memo("Sencha")[:500]}).value is False
    assert "encrypted" in score(judge, files={"memo.docx": ENCRYPTED}).error


def test_a_damaged_input_is_not_the_agents_fault():
    dataset = [se.Case("a", "Read it", files={"memo.docx": b"broken"})]

    assert "own input is damaged" in score(Contains("Sencha", path="memo.docx"), dataset=dataset).error


def test_a_missing_extra_is_refused_before_spending_where_the_path_shows_it(monkeypatch):
    monkeypatch.setattr(errors, "find_spec", lambda name: None)
    golden = write("memo.docx", memo("Sencha"))

    for judge in (Contains("a", path="memo.docx"), Regex("a", path="a.XLSX"), Golden(golden)):
        with pytest.raises(se.ConfigError, match=r"\[documents\]"):
            run(lambda task: pytest.fail("The agent ran."), [judge])
    assert "[documents]" in score(Contains("a", absent=True), files={"memo.docx": memo("Sencha")}).error


def test_formulas_that_were_never_calculated_are_not_free_of_errors(monkeypatch):
    monkeypatch.setattr(libreoffice, "find_program", lambda: None)
    files = {"a.xlsx": workbook("Tea", "=1/0")}

    assert "never calculated" in score(Contains("#DIV/0!", absent=True), files=files).error
    assert score(Contains("Tea"), files=files).value is True


@pytest.mark.office
@pytest.mark.parametrize(("formula", "passed"), [("=1/0", False), ("=1/2", True)])
def test_libreoffice_finds_the_error(formula, passed):
    assert score(Contains("#DIV/0!", absent=True), files={"a.xlsx": workbook(formula)}).value is passed


def test_office_goldens_match_by_content_unless_bytes_are_asked_for():
    golden = write("memo.docx", memo("Sencha 4.20"))

    def values(content):
        checks = [Golden(golden), Golden(golden, kind="text"), Golden(golden, kind="bytes")]
        (trial,) = run(agent_that(files={"memo.docx": content}), checks).trials
        return [result.value for result in trial.scores.values()]

    assert values(golden.read_bytes()) == [True, True, True]
    assert values(memo("Sencha 4.20", author="B")) == [True, True, False]
    assert values(memo("Sencha 4.30")) == values(b"PK\x03\x04\0broken") == [False, False, False]
