from datetime import UTC, date, datetime, time, timedelta

import openpyxl
import pandas as pd
import polars as pl
import pytest
import xlsxwriter

from cmote._io.read import open_table_file, read_table
from cmote._io.write import write_table
from tests._io.samples import write_ods


def write_workbook(path, **sheets):
    """Write an .xlsx file with a list of rows for each sheet name, and return its path."""
    workbook = openpyxl.Workbook()
    for name, rows in sheets.items():
        sheet = workbook.create_sheet(name)
        for row in rows:
            sheet.append(row)
    workbook.save(path)
    return path


def test_sheet_with_title_margin_and_mixed_cell_types(tmp_path):
    rows = [
        [],
        ["Loans"],
        [None, "zip", "rate", "count", "seen", "at", "open", "y"],
        [None, "01067", 1.234, 3, datetime(2024, 1, 2, 3, 4, 5), time(9, 30), True, 1],
        [],
        [None, 80331, "n/a", "4", date(2024, 1, 3), None, False, 0],
    ]
    with open_table_file(write_workbook(tmp_path / "t.xlsx", loans=rows)) as file:
        assert file.read_all().rows() == [
            ("01067", 1.234, 3, datetime(2024, 1, 2, 3, 4, 5), time(9, 30), True, 1),
            ("80331", None, 4, datetime(2024, 1, 3), None, False, 0),
        ]
    rows.append([None, 1, "high", 1, None, None, None, 1])
    rows.append([None, 1, 2.5, 1, None, None, None, 1])
    with pytest.raises(ValueError, match="row 7, column 'rate': 'high' is not a number"):
        read_table(write_workbook(tmp_path / "t.xlsx", loans=rows))


def test_merged_cell_fills_all_its_rows(tmp_path):
    workbook = openpyxl.load_workbook(write_workbook(tmp_path / "t.xlsx", t=[[], ["a", "y"], [1, "x"], [2], [3, "z"]]))
    workbook["t"].merge_cells("B3:B4")
    workbook.save(tmp_path / "t.xlsx")
    assert read_table(tmp_path / "t.xlsx")[1].to_list() == ["x", "x", "z"]


def test_sheet_is_selected_by_name_or_target(tmp_path):
    path = write_workbook(tmp_path / "t.xlsx", May=[["a", "y"], [1, "x"]], June=[["a", "z"], [2, "x"]])
    with pytest.raises(ValueError, match=r"'May', 'June'.*--sheet"):
        read_table(path)
    assert read_table(path, sheet="june")[0].item() == read_table(path, "Z")[0].item() == 2


def test_output_preserves_values_and_contains_no_formulas(tmp_path):
    frame = pl.DataFrame(
        {
            "=text": ["=1+1", "{=SUM(A1)}", "<r><t>x</t></r>", "https://example.com"],
            "id": [2**53 + 1, 1, None, -(10**15)],
            "x": [0.1 + 0.2, 1e-300, float("inf"), 2.0],
            "born": [date(1850, 1, 2), date(2000, 1, 2), None, None],
            "seen": [datetime(2024, 1, 2, 3, 4, 5, 6)] * 4,
            "instant": [datetime(2024, 1, 2, tzinfo=UTC)] * 4,
            "milliseconds": [datetime(2024, 1, 2, 3, 4, 5, 678000)] * 4,
            "y": ["a", "b", "a", "b"],
        }
    )
    frame.write_parquet(tmp_path / "t.parquet")
    with open_table_file(tmp_path / "t.parquet") as file:
        write_table(tmp_path / "t.xlsx", file.iter_batches(), file)
    cells = openpyxl.load_workbook(tmp_path / "t.xlsx").active["A"]
    assert [(cell.value, cell.data_type) for cell in cells] == [(text, "s") for text in ["=text", *frame["=text"]]]
    with open_table_file(tmp_path / "t.xlsx") as file:
        assert file.read_all().rows() == frame.rows()


def test_table_beyond_excel_limits_raises(tmp_path, write_file):
    with open_table_file(write_file("a,y\nx,z\n")) as file:
        with pytest.raises(ValueError, match="at most 1,048,575 rows"):
            write_table(tmp_path / "t.xlsx", [file.read_all().sample(1_048_576, with_replacement=True)], file)
        with pytest.raises(ValueError, match="row 2, column 'a': a cell can have at most"):
            write_table(tmp_path / "t.xlsx", [pl.DataFrame({"a": ["x" * 40_000], "y": ["z"]})], file)
    assert not (tmp_path / "t.xlsx").exists()


def write_formatted_column(path, cells, number_format):
    """Write an .xlsx file whose column "a" has the given cells and number format, and return its path."""
    workbook = openpyxl.load_workbook(write_workbook(path, t=[["a", "y"], *([cell, "x"] for cell in cells)]))
    for cell in workbook["t"]["A"]:
        cell.number_format = number_format
    workbook.save(path)
    return path


@pytest.mark.parametrize(
    ("number_format", "cells", "expected"),
    [
        ("00000", [1067, 80331, None, 123456], ["01067", "80331", None, "123456"]),
        (r"000\-00\-0000", [12345678], ["012-34-5678"]),
        ("0.00", [1067, 1.5], [1067, 1.5]),
        ("[h]:mm", [timedelta(hours=30), "n/a", timedelta(hours=2)], [timedelta(hours=30), None, timedelta(hours=2)]),
    ],
)
def test_padding_and_duration_formats_round_trip(tmp_path, number_format, cells, expected):
    with open_table_file(write_formatted_column(tmp_path / "t.xlsx", cells, number_format)) as file:
        write_table(tmp_path / "out.xlsx", file.iter_batches(), file)
        assert file.read_all()["a"].to_list() == read_table(tmp_path / "out.xlsx")[0]["a"].to_list() == expected


def test_text_in_duration_column_raises(tmp_path):
    with pytest.raises(ValueError, match="row 3, column 'a': 'long' is not a duration"):
        read_table(write_formatted_column(tmp_path / "t.xlsx", [timedelta(hours=30), "long"], "[h]:mm"))


@pytest.mark.parametrize("engine", ["openpyxl", "xlsxwriter"])
def test_formula_without_saved_result_raises(tmp_path, engine):
    pd.DataFrame({"a": [1.5, "=A2*2"], "y": ["x", "z"]}).to_excel(tmp_path / "t.xlsx", index=False, engine=engine)
    with pytest.raises(ValueError, match="row 3, column 'a' has a formula"):
        read_table(tmp_path / "t.xlsx")


def test_formula_gives_its_saved_result(tmp_path):
    with xlsxwriter.Workbook(tmp_path / "t.xlsx") as workbook:
        sheet = workbook.add_worksheet()
        sheet.write_row(0, 0, ["a", "y"])
        for row in 1, 2:
            sheet.write_formula(row, 0, "=ROW()-2", value=row - 1)
            sheet.write(row, 1, "x")
    assert read_table(tmp_path / "t.xlsx")[0]["a"].to_list() == [0, 1]


def test_ods_codes_durations_merged_cells_and_formulas(tmp_path):
    text_type = 'office:value-type="string"'
    format_number = 'office:value-type="float" office:value="{}"'.format
    format_hours = 'office:value-type="time" office:time-value="PT{}H00M00S"'.format
    merged_label = (f'{text_type} table:number-rows-spanned="2"', "x")
    header = [(text_type, name) for name in ("zip", "took", "y")]
    first_row = [(format_number(1067), "01067"), (format_hours(30), "30:00"), merged_label]
    second_row = [(format_number(80331), "80331"), (format_hours("02"), "2:00"), "<table:covered-table-cell/>"]
    with open_table_file(write_ods(tmp_path / "t.ods", header, first_row, second_row)) as file:
        assert file.read_all().rows() == [("01067", timedelta(hours=30), "x"), ("80331", timedelta(hours=2), "x")]
    second_row[0] = '<table:table-cell table:formula="of:=1+1"/>'
    with pytest.raises(ValueError, match="row 3, column 'zip' has a formula"):
        read_table(write_ods(tmp_path / "t.ods", header, first_row, second_row))


def test_float_cell_is_not_reinterpreted_with_decimal_comma(tmp_path):
    rows = [["a", "b", "y"], [1.234, "2,5", "x"], ["5", "3,5", "z"]]
    assert read_table(write_workbook(tmp_path / "t.xlsx", t=rows))[0].rows() == [(1.234, 2.5), (5, 3.5)]
    with pytest.raises(ValueError, match="not formatted like the other numbers"):
        read_table(write_workbook(tmp_path / "t.xlsx", t=[["a", "y"], [1.234, "x"], ["2,5", "z"]]))


def test_binary_workbook_with_padding_format_raises(write_file):
    with pytest.raises(ValueError, match=r"pads codes.*\.xlsx"):
        read_table(write_file(b"\x1e\x04\x0a\0\xa5\0\x05\0\0" + b"00000", "t.xls"))
