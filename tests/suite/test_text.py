import time

import pytest

from skilleval._io.fences import code_blocks, strip_fence
from skilleval._io.text import decode, decode_if_text

UNICODE = ["utf-8", "utf-8-sig", "utf-16", "utf-32"]


@pytest.mark.parametrize("encoding", UNICODE)
def test_an_empty_file_logs_nothing(encoding, caplog):
    assert (decode("".encode(encoding)), caplog.records) == ("", [])


@pytest.mark.parametrize("encoding", UNICODE)
@pytest.mark.parametrize("missing", [1, 2, 3])
def test_a_cut_inside_a_character_does_not_change_the_text_before_it(encoding, missing):
    assert decode("thé 茶🍵".encode(encoding)[:-missing], truncated=True) == "thé 茶"


def test_neither_a_declaration_nor_a_detector_chooses_the_encoding(monkeypatch):
    monkeypatch.setattr("bs4.dammit._chardet_dammit", lambda data: pytest.fail("chardet was asked"))

    assert decode(b'<?xml version="1.0" encoding="cp1251"?>\xe9\x81').endswith("é\x81")


@pytest.mark.parametrize("encoding", [*UNICODE, "cp1252"])
def test_text_in_any_supported_encoding_is_text(encoding):
    assert decode_if_text("“thé”\r\n".encode(encoding)) == "“thé”\n"


@pytest.mark.parametrize("data", [b"%PDF-1.7", b"\0\1\2", b"\x89PNG\r\n\x1a\n\0"])
def test_binary_files_are_not_text(data):
    assert decode_if_text(data) is None


def test_code_fences():
    assert strip_fence("\n```json\n[1]\n```\n") == "\n\n[1]\n"
    assert strip_fence("See:\n```\n[1]\n```") == "See:\n```\n[1]\n```"
    assert code_blocks("See:\n```\n1\n```\nor\n  ```json\n2\n  ```\n```\n3") == ["1", "2"]
    assert code_blocks("See: ```json\n1\n```") == []
    assert code_blocks("See: ```json\n1\n```", mid_line=True) == ["1"]


def test_many_unclosed_fences_are_read_quickly():
    start = time.process_time()

    assert code_blocks("Here is the JSON: ```json\n" * 50_000, mid_line=True) == []
    assert time.process_time() - start < 2
