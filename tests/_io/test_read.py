import subprocess
import sys
import warnings
from datetime import date

import polars as pl
import pytest

from cmote._io.read import read_table
from cmote.errors import CmoteWarning
from tests._io.samples import CLEAN_CSV

DTYPES = {"zip": pl.String(), "rate": pl.Float64(), "day": pl.Date(), "open": pl.Boolean(), "absent": pl.Int64()}


def test_only_notes_with_warning_severity_are_emitted(write_file):
    with pytest.warns(CmoteWarning, match="read the label 'Fraud' as 'fraud'"):
        read_table(write_file("a,y\n1,Fraud\n2,fraud\n3,fraud\n"))
    with warnings.catch_warnings(action="error"):
        read_table(write_file("zip,y\n01067,a\n80331,b\n"))


def test_default_target_skips_columns_added_by_cmote(write_file):
    path = write_file("a,y,cmote_weight,cmote_new,cmote_seed,cmote_partner\n1,x,2.5,false,,\n")
    assert read_table(path)[1].name == "y"


def test_target_is_case_insensitive_and_typo_gets_suggestion(write_file):
    assert read_table(write_file(CLEAN_CSV), "CITY")[1].name == "city"
    with pytest.raises(ValueError, match="Did you mean 'Class'"):
        read_table(write_file(CLEAN_CSV), "clas")


def test_target_false_skips_label_validation(write_file):
    X, y = read_table(write_file("a,y\n1,Fraud\n2,fraud\n3,\n"), target=False)
    assert X["y"].to_list() == ["Fraud", "fraud", None]
    assert len(y) == 0


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("a\n1.5\n2\n", [1.5, 2.0]),
        ("a\n1,5\n2,5\n", [1.5, 2.5]),
        ("a\nNew York\nLos Angeles\n", ["New York", "Los Angeles"]),
        ("a\n" + '"two\nlines"\n' * 50, ["two\nlines"] * 50),
        ('"a"\n1\n""\n3\n', [1, None, 3]),
    ],
)
def test_single_column_file(parse_table, text, expected):
    assert parse_table(text, target=False).to_dict(as_series=False) == {"a": expected}


def test_row_of_missing_tokens_is_not_dropped_as_blank(parse_table, small_batches):
    assert parse_table("a,b\n" + "1.5,2.5\nNA,NA\n,\n" * 200, target=False).height == 400


def test_expected_dtypes_override_inference(parse_table):
    frame = parse_table("open,day,rate,zip,more\n,-,007,80331,5\n", target=False, dtypes=DTYPES)
    assert frame.rows() == [(None, None, 7, "80331", 5)]
    assert frame.dtypes[:2] == [pl.Boolean, pl.Date]
    assert parse_table("zip,day\n1.10,2024-01-02\n", target=False, dtypes=DTYPES).rows() == [("1.10", date(2024, 1, 2))]


@pytest.mark.parametrize(
    ("name", "valid_cell", "invalid_cell"),
    [("rate", "1.5", "high"), ("day", "2024-01-02", "5"), ("day", "2024-01-02", "2024-02-30"), ("open", "true", "2")],
)
def test_cell_that_violates_expected_dtype_raises(parse_table, name, valid_cell, invalid_cell):
    with pytest.raises(ValueError, match=f"line 3, column '{name}': '{invalid_cell}' is not") as error:
        parse_table(f"{name},b\n{valid_cell},1\n" + f"{invalid_cell},1\n" * 9, target=False, dtypes=DTYPES)
    assert "--categorical" not in str(error.value)


def test_reading_csv_does_not_import_unneeded_libraries(write_file):
    libraries = {"pandas", "sklearn", "numba", "pyarrow", "python_calamine"}
    script = f"import sys, cmote; cmote.read_table(sys.argv[1]); print({libraries} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", script, write_file(CLEAN_CSV)], text=True).strip() == "set()"
