import csv
import gzip
import zipfile
from concurrent.futures import ThreadPoolExecutor

import openpyxl
import polars as pl
import pytest

from cmote._io.limits import MAX_COLUMN_COUNT, MAX_LINE_BYTES
from cmote._io.read import open_table_file
from tests._io.samples import ARFF_SAMPLE, CLEAN_CSV, CSV_VARIANTS

ARFF_HEADER = "@attribute a numeric\n@attribute y {x}\n@data\n"


@pytest.mark.parametrize(("name", "start"), [("t.csv", "a,y\n1,x\n2,x\n"), ("t.arff", ARFF_HEADER)])
def test_line_beyond_length_limit_raises(parse_table, name, start):
    with pytest.raises(ValueError, match="line 4 is longer than 16 MiB"):
        parse_table(start + "1" * MAX_LINE_BYTES + ",x\n", name)


@pytest.mark.parametrize("row_count", [0, 300])
@pytest.mark.parametrize("cell", ["1,", '"1",'])
def test_line_beyond_column_limit_raises(parse_table, row_count, cell):
    with pytest.raises(ValueError, match=f"line {row_count + 1} has more than 100,000 columns"):
        parse_table("1,2\n" * row_count + cell * MAX_COLUMN_COUNT + "1\n")


def test_declared_columns_beyond_limit_raise(parse_table, tmp_path, monkeypatch):
    monkeypatch.setattr("cmote._io.limits.MAX_COLUMN_COUNT", 1)
    pl.DataFrame({"a": [1], "y": [2]}).write_parquet(tmp_path / "source.parquet")
    for content, name in (ARFF_HEADER, "t.arff"), ((tmp_path / "source.parquet").read_bytes(), "t.parquet"):
        with pytest.raises(ValueError, match="has more than 1 columns"):
            parse_table(content, name)


@pytest.mark.parametrize("name", ["t.csv.gz", "t.arff.gz", "t.zip", "t.xlsx", "t.ods"])
def test_expansion_beyond_limit_raises(tmp_path, monkeypatch, name):
    monkeypatch.setattr("cmote._io.limits._UNCHECKED_EXPANSION_BYTES", 1 << 20)
    content = b"1,0\n" * 2_000_000
    if name.endswith(".gz"):
        (tmp_path / name).write_bytes(gzip.compress(content))
    else:
        with zipfile.ZipFile(tmp_path / name, "w", zipfile.ZIP_DEFLATED) as archive:
            archive.writestr("content.xml", content)
    with pytest.raises(ValueError, match="expands to over 1 MiB and over 250 times"):
        open_table_file(tmp_path / name)


def test_sheet_beyond_cell_limit_raises(tmp_path):
    workbook = openpyxl.Workbook()
    workbook.active["A1"] = workbook.active["DZ1048576"] = 1
    workbook.save(tmp_path / "t.xlsx")
    with pytest.raises(ValueError, match="limit"):
        open_table_file(tmp_path / "t.xlsx")


def test_long_cell_is_read_without_changing_csv_field_size_limit(parse_table):
    limit = csv.field_size_limit()
    cell = "word\n" * 100_000 + "end"
    assert parse_table(f'a,y\n"{cell}",x\n')["a"].item() == cell
    assert csv.field_size_limit() == limit


def test_eight_threads_read_like_one(write_file, tmp_path):
    def read_file(path):
        with open_table_file(path) as file:
            return file.read_all().rows(), file.notes, file.conventions

    names = ["decimal commas", "quoted", "title", "cp1252", "utf-16"]
    paths = [write_file(CSV_VARIANTS[name], f"{name}.csv") for name in names]
    paths += [write_file(ARFF_SAMPLE, "t.arff"), tmp_path / "t.parquet", tmp_path / "t.xlsx"]
    pl.read_csv(CLEAN_CSV.encode()).write_parquet(paths[-2])
    pl.read_csv(CLEAN_CSV.encode()).write_excel(paths[-1])
    with ThreadPoolExecutor(8) as executor:
        results = list(executor.map(read_file, paths * 4))
    assert results == list(map(read_file, paths)) * 4
