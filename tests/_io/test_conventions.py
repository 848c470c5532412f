"""Applying the conventions of a training file to a later file."""

import json
from datetime import date

import openpyxl
import polars as pl
import pytest

from cmote._io.read import open_table_file
from tests._io.samples import write_ods


def read_like(training_path, path, target=None, **options):
    """Read `path` with the conventions and the feature dtypes of `training_path`."""
    with open_table_file(training_path, target) as file:
        conventions = json.loads(json.dumps(file.conventions))
        dtypes = {name: dtype for name, dtype in file.schema.items() if name != file.target}
    with open_table_file(path, False, conventions=conventions, dtypes=dtypes, allow_empty=True, **options) as file:
        return file.read_all()


@pytest.fixture
def read_cell(write_file):
    """A function that reads one cell with the conventions of a column of training cells."""

    def read(training_cells, cell, delimiter=";", **options):
        training_path = write_file("a;y\n" + "".join(f"{text};x\n" for text in training_cells), "train.csv")
        return read_like(training_path, write_file(f"A{delimiter}b\n{cell}{delimiter}1\n"), **options)["A"].item()

    return read


def write_percent_workbook(path, value, number_format="0%"):
    workbook = openpyxl.Workbook()
    workbook.active.append(["a", "y"])
    workbook.active.append([value, "x"])
    workbook.active["A2"].number_format = number_format
    workbook.save(path)
    return path


@pytest.mark.parametrize(
    ("training_cells", "cell", "expected"),
    [
        (["12.31.2024"], "12.03.2024", date(2024, 12, 3)),
        (["31/12/2024"], "03/09/2025", date(2025, 9, 3)),
        (["12/31/2024"], "2025-09-03", date(2025, 9, 3)),
        (["12/31/2024"], "03.09.2025", date(2025, 9, 3)),
        (["14.03.55", "14.03.70"], "14.03.41", date(1941, 3, 14)),
        (["1,5"], "9.500", 9500),
        (["1.5"], "9.500", 9.5),
        (["1.5"], "9,500", 9500),
        (["1.5"], "9,5", 9.5),
        (["$5"], "6", 6),
        (["5"], "$6", 6),
        (["1"], "Yes", True),
        (["red", "NA"], "NA", "NA"),
    ],
)
def test_one_cell_is_read_with_saved_conventions(read_cell, training_cells, cell, expected):
    assert read_cell(training_cells, cell) == expected


@pytest.mark.parametrize(
    ("training_cells", "cell", "message"),
    [
        (["12/31/2024"], "13/01/2025", "is not a date.*--day-first"),
        (["31.12.2024"], "03/09/2025", "may have the day or the month first"),
        (["12"], "9.500", "--decimal"),
        (["0.5"], "95%", "must have no unit"),
        (["50%"], "0.95", "must have the unit %"),
        (["$5"], "€5", r"must have the unit \$"),
        (["2024-01-02 03:00+01:00"], "2024-01-02 03:00", "date with a time zone"),
    ],
)
def test_cell_that_conventions_do_not_determine_raises(read_cell, training_cells, cell, message):
    with pytest.raises(ValueError, match=f"line 2, column 'A'.*{message}"):
        read_cell(training_cells, cell)


def test_options_override_saved_conventions(read_cell):
    assert read_cell(["12/31/2024"], "03/09/2025", day_first=True) == date(2025, 9, 3)
    assert read_cell(["1,5"], "9.500", decimal=".") == 9.5


def test_saved_decimal_comma_does_not_apply_with_another_delimiter(read_cell):
    with pytest.raises(ValueError, match="--decimal"):
        read_cell(["1,5"], "9.500", delimiter="\t")
    assert read_cell(["1,5"], "9.500", delimiter=",") == 9.5


def test_saved_decimal_comma_does_not_make_an_integer_column_fractional(write_file):
    training_path = write_file("a;b;y\n278;2,5;x\n", "train.csv")
    assert read_like(training_path, write_file("a;b\n1.203;2\n")).row(0) == (1203, 2)
    with pytest.raises(ValueError, match=r"'1,203'.*--decimal"):
        read_like(training_path, write_file("a;b\n1,203;2,5\n"))


def test_other_column_contradicts_saved_decimal_separator(write_file):
    training_path = write_file("a;b;y\n1.5;2.5;x\n", "train.csv")
    assert read_like(training_path, write_file("a;b\n9.500;2,5\n")).row(0) == (9500, 2.5)


def test_percent_cell_agrees_with_percent_text(write_file, tmp_path):
    text_path = write_file("a,y\n57%,x\n")
    text_type = 'office:value-type="string"'
    ods_row = [('office:value-type="percentage" office:value="0.57"', "57%"), (text_type, "x")]
    ods_path = write_ods(tmp_path / "t.ods", [(text_type, "a"), (text_type, "y")], ods_row)
    for workbook_path in write_percent_workbook(tmp_path / "t.xlsx", 0.57), ods_path:
        assert read_like(text_path, workbook_path)["a"].item() == 57
        assert read_like(workbook_path, text_path)["a"].item() == pytest.approx(0.57, rel=1e-15)
        assert read_like(workbook_path, workbook_path)["a"].item() == 0.57


def test_literal_percent_sign_in_number_format_does_not_scale(tmp_path):
    with open_table_file(write_percent_workbook(tmp_path / "t.xlsx", 57, '0"%"')) as file:
        assert file.read_all()["a"].item() == 57
        assert "is_fraction" not in file.conventions["columns"]["a"]


def test_headerless_file_keeps_positions_without_target(write_file):
    training_path = write_file("x,red,big\nz,red,small\nx,blue,big\n", "train.csv")
    for text in "blue,\n", "x,blue,\n":
        frame = read_like(training_path, write_file(text), "column_1")
        assert frame["column_2", "column_3"].rows() == [("blue", None)]
    with pytest.raises(ValueError, match="no header and 4 columns; expected 3"):
        read_like(training_path, write_file("x,blue,big,1\n"), "column_1")


def test_header_without_rows_gives_empty_table(write_file, tmp_path):
    training_path = write_file("a,b,y\n1.5,red,x\n", "train.csv")
    workbook = openpyxl.Workbook()
    workbook.active.append(["a", "b"])
    workbook.save(tmp_path / "t.xlsx")
    for path in write_file("a,b\n"), write_file("Export\n\na;b", "titled.csv"), tmp_path / "t.xlsx":
        frame = read_like(training_path, path)
        assert frame.schema == {"a": pl.Float64, "b": pl.String}
        assert frame.is_empty()
