import csv
import io
import random

import polars as pl
import pytest
from polars.testing import assert_frame_equal

from cmote._io.read import open_table_file
from cmote._io.write import write_table
from tests._io.samples import CLEAN_CSV, CSV_VARIANTS


@pytest.mark.parametrize("variant", CSV_VARIANTS)
def test_variant_is_read_like_the_clean_file(parse_table, variant):
    assert_frame_equal(parse_table(CSV_VARIANTS[variant]), pl.read_csv(CLEAN_CSV.encode()))


@pytest.mark.parametrize(
    ("delimiter", "cells", "expected"),
    [
        (",", [r'"say \"hi\" now"', r"C:\dir", r'"a\\b,c"', r'"24\""'], ['say "hi" now', r"C:\dir", r"a\b,c", '24"']),
        (",", [r'"C:\dir,\"', '"a ""b"""'], ["C:\\dir,\\", 'a "b"']),
        ("\t", ['"Best" screen', '24" screen', '"open', '"all"'], ['"Best" screen', '24" screen', '"open', '"all"']),
        ("\t", ['"24"" screen"', '"a\tb"'], ['24" screen', "a\tb"]),
    ],
)
def test_quoting_conventions_round_trip(write_file, small_batches, tmp_path, delimiter, cells, expected):
    text = f"a{delimiter}y\n" + "".join(f"{cell}{delimiter}1\n" for cell in ["plain"] * 300 + cells)
    with open_table_file(write_file(text)) as file:
        assert file.read_all()["a"][300:].to_list() == expected
        write_table(tmp_path / "out.csv", file.iter_batches(), file)
    assert (tmp_path / "out.csv").read_text() == text


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "is empty"),
        ("a,b\n", "no rows"),
        ("a,b\n1,x y\n\r2,x y\n3,x y\n", "line 3 cannot be split"),
        ("a;b;y\n0,5;379;x\n1,5;1,085;z\n", "line 3, column 'b'.*--decimal"),
        ("a\n1\n2\n", "only one column"),
        ("a,b,c\n1,2,x\n1,x\n1,2,x\n1,2,x\n", "line 3 has 2 cells"),
        ("a,b,c\n1,2,x\n1,2,3,x\n1,2,x\n1,2,x\n", "line 3 has 4 cells"),
        ('a,b,c\n1,"x,u\n2,"y,v\n3,z,w\n', "line 2 opens a quote"),
        ('a,b\n1,x\n2,"y" and "z"\n', "line 3 opens a quote"),
        ('Title\n\na,b\n"x\ny",u\n\nz,\nz,\n', "missing in 2 rows, first in line 7"),
        ("a,b\n1,x\n2,?\n3,y\n", r"missing in 1 row, first in line 3; if '\?' is a class"),
    ],
)
def test_invalid_file_error_names_the_cause(parse_table, text, message):
    with pytest.raises(ValueError, match=message):
        parse_table(text)


@pytest.mark.parametrize(
    ("repeated_cell", "last_cell", "expected"),
    [
        ("7", "7.5", [7.0, 7.5]),
        ("80331", "01067", ["80331", "01067"]),
        ("7", "123456789012345678901", ["7", "123456789012345678901"]),
        ("7", "NA", [7, None]),
        ("1.5", "NaN", [1.5, None]),
        ("1,5", "1.500", [1.5, 1500.0]),
        ("1.500", "1.500,5", [1500.0, 1500.5]),
        ("", "3", [None, 3]),
        ("1.5", "01067", ["1.5", "01067"]),
        ("250.01", "038.9", ["250.01", "038.9"]),
    ],
)
def test_type_inference_includes_the_last_block(write_file, small_batches, repeated_cell, last_cell, expected):
    with open_table_file(write_file("a;y\n" + f"{repeated_cell};x\n" * 900 + f"{last_cell};z\n")) as file:
        batches = list(file.iter_batches())
        assert file.is_large
        assert len(batches) > 3
        assert all(batch.schema == file.schema for batch in batches)
        assert_frame_equal(file.read_all()[[500, 900], ["a"]], pl.DataFrame({"a": expected}))
        assert pl.concat(file.iter_batches(["y"]))["y"].to_list() == ["x"] * 900 + ["z"]


@pytest.mark.parametrize(
    ("repeated_cell", "cell", "expected"),
    [("7", " 8 ", 8), ("1.5", "NaN", None), ("1.5", "038.9", "038.9"), ("7", "+8", 8), ("1,5", "1.500", 1500)],
)
def test_fast_path_preserves_an_unusual_cell(parse_table, small_batches, repeated_cell, cell, expected):
    rows = f"{repeated_cell};x\n" * 450
    assert parse_table(f"a;y\n{rows}{cell};z\n{rows}")["a"][450] == expected


def test_invalid_number_in_the_last_block_is_reported_with_its_line(parse_table, small_batches):
    with pytest.raises(ValueError, match="line 902, column 'a': 'high' is not a number"):
        parse_table("a,y\n" + "1.5,x\n" * 900 + "high,z\n")


@pytest.mark.parametrize("seed", range(4))
def test_block_parsing_matches_csv_module(parse_table, small_batches, seed):
    rng = random.Random(seed)
    texts = ["plain"] * 40 + ['5" nail', "a,b", "two\nlines", "a;b", '"']
    rows = [
        (rng.choice([*texts, None]), rng.randint(-99, 99), rng.choice([None, rng.random()]), "x") for _ in range(600)
    ]
    buffer = io.StringIO()
    csv.writer(buffer, delimiter=",;"[seed % 2]).writerows([list("abcy"), *rows])
    assert parse_table(buffer.getvalue()).rows() == rows
