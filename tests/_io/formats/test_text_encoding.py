import gzip
import io
import sys

import polars as pl
import pytest
from polars.testing import assert_frame_equal

from cmote._io.read import read_table
from cmote.errors import CmoteWarning
from tests._io.samples import CLEAN_CSV, GERMAN_CSV

EXPECTED = pl.read_csv(CLEAN_CSV.encode())


def test_gzip_file_is_decompressed(parse_table):
    assert_frame_equal(parse_table(gzip.compress(CLEAN_CSV.encode()), "T.CSV.GZ"), EXPECTED)


def test_truncated_gzip_file_raises(parse_table):
    with pytest.raises(ValueError, match="truncated or corrupt gzip file"):
        parse_table(gzip.compress(CLEAN_CSV.encode())[:-9], "truncated.csv.gz")


def test_dash_reads_standard_input(monkeypatch):
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(GERMAN_CSV.encode())))
    X, y = read_table("-")
    assert_frame_equal(X.with_columns(y), EXPECTED)


def test_text_beyond_the_detection_sample_must_be_utf_8(parse_table):
    text = "a,b\n" + ("x" * 200 + ",y\n") * 6000 + "São Paulo,z\n"
    assert parse_table(text)["a"][-1] == "São Paulo"
    with pytest.raises(ValueError, match=r"line 6002 is not UTF-8.*--encoding"):
        parse_table(text.encode("cp1252"))
    assert parse_table(text.encode("cp1252"), encoding="cp1252")["a"][-1] == "São Paulo"


@pytest.mark.parametrize(
    ("encoding", "words"),
    [
        ("cp1252", ["München", "Köln", "Düsseldorf", "Gießen"]),
        ("cp1250", ["Kraków", "Wrocław", "Białystok", "Częstochowa"]),
        ("cp1251", ["Нижний Новгород", "Москва", "Казань", "Екатеринбург"]),
        ("cp1254", ["Kadın", "hayır", "Diyarbakır", "Muğla"]),
        ("cp932", ["東京", "京都", "福岡", "まあ"]),
    ],
)
def test_windows_code_pages_are_detected(parse_table, encoding, words):
    text = "a,y\n" + "".join(f"{word},1\n" for word in words)
    assert parse_table(text.encode(encoding))["a"].to_list() == words


def test_note_names_detected_encoding_and_option_overrides_it(write_file):
    path = write_file(CLEAN_CSV.encode("cp1252"))
    with pytest.warns(CmoteWarning, match=r"read the text as cp1252.*--encoding"):
        read_table(path)
    assert read_table(path, encoding="cp1251")[0]["city"][0] == "Kцln"
