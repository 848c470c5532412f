from datetime import UTC, date, datetime, time

import polars as pl
import pytest
from polars.testing import assert_series_equal


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["9007199254740993", "-3", "+4"], [9007199254740993, -3, 4]),
        (["1e3", ".5", "5.", "-inf"], [1000.0, 0.5, 5.0, float("-inf")]),
        (["1,234.5", "1,234"], [1234.5, 1234.0]),
        (["1.234.567", "1.234"], [1234567, 1234]),
        (["1 234,5", "−2"], [1234.5, -2.0]),
        (["1'234.5", "0.125"], [1234.5, 0.125]),
        (["$1,200.50", "($3.00)", "-$4"], [1200.5, -3.0, -4.0]),
        (["12,5 %", "3 %"], [12.5, 3.0]),
        (["1.5", "#SPILL!", "#CALC!"], [1.5, None, None]),
        (["10000000000000000", "0.5"], [1e16, 0.5]),
        (["TRUE", "false", "NA"], [True, False, None]),
        (["01067", "80331"], ["01067", "80331"]),
        (["+4930123456", "+4930123457"], ["+4930123456", "+4930123457"]),
        (["NA", "DE", "FR"], ["NA", "DE", "FR"]),
        (["NA", "red", "None"], [None, "red", "None"]),
        (["", "N/A", "red"], [None, "N/A", "red"]),
        (["2", "4", "5more"] * 3, ["2", "4", "5more"] * 3),
        (["1.2.10", "1.10.3"], ["1.2.10", "1.10.3"]),
        (["44-55-1234", "77-88-4321"], ["44-55-1234", "77-88-4321"]),
        (["13/01/2024", "1/2/24", "2024-03-04"], [date(2024, 1, 13), date(2024, 2, 1), date(2024, 3, 4)]),
        (["01/13/2024", "01/02/2024"], [date(2024, 1, 13), date(2024, 1, 2)]),
        (["01.02.2024", "?"], [date(2024, 2, 1), None]),
        (["5-Jan-24", "March 7, 2024", "8 Feb 2024"], [date(2024, 1, 5), date(2024, 3, 7), date(2024, 2, 8)]),
        (["1/13/2024 3:04 PM", "1/14/2024"], [datetime(2024, 1, 13, 15, 4), datetime(2024, 1, 14)]),
        (["2024-01-02T03:00:00+01:00", "2024-01-02T02:00:00Z"], [datetime(2024, 1, 2, 2, tzinfo=UTC)] * 2),
        (["9:30", "23:59:01.5"], [time(9, 30), time(23, 59, 1, 500000)]),
    ],
)
def test_cells_are_parsed_with_the_inferred_type(parse_column, cells, expected):
    assert_series_equal(parse_column(cells), pl.Series("a", expected), check_exact=True)


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        (["1", "2", "three"], "line 4, column 'a': 'three' is not a number"),
        ([*map(str, range(30)), *["unknown"] * 20], "line 32, column 'a': 'unknown' is not a number"),
        (["1.234", "2.500"], "line 2.*'1.234'.*--decimal"),
        (["1234567890123456701", "1234567890123456702", "1.23457E+18"], r"line 4.*'1.23457E\+18' would round"),
        (["1,234", "12"], "line 2.*'1,234'.*--decimal"),
        (["1.5", "2.5", "3,5"], "line 4.*'3,5' is not formatted like"),
        (["50%", "20%", "0.5"], "line 4.*'0.5' is not formatted like"),
        (["$5", "$6", "€7"], "line 4.*'€7' is not formatted like"),
        (["01/02/2024", "03/04/2024"], "line 2.*--day-first or --month-first"),
        (["2024-01-01", "2024-02-30", "2024-03-01"], "line 3.*'2024-02-30' is not a date"),
        (["2024-01-01", "2024-01-02", "soon"], "line 4.*'soon' is not a date"),
    ],
)
def test_ambiguous_or_invalid_cell_raises_unless_column_is_verbatim(parse_column, cells, message):
    with pytest.raises(ValueError, match=message):
        parse_column(cells)
    assert parse_column(cells, categorical=["A"]).to_list() == cells
    assert parse_column(cells, carry=["a"]).to_list() == cells


def test_options_and_other_columns_resolve_ambiguity(parse_column, parse_table):
    assert parse_column(["1.234"], decimal=",")[0] == 1234
    assert parse_column(["1.234"], decimal=".")[0] == 1.234
    assert parse_column(["01/02/2024"], day_first=True)[0] == date(2024, 2, 1)
    assert parse_column(["01/02/2024"], day_first=False)[0] == date(2024, 1, 2)
    row = parse_table("a;b;c;d;y\n1.234;0,5;01/02/2024;13/02/2024;x\n").row(0)
    assert row[:3] == (1234, 0.5, date(2024, 2, 1))


def test_verbatim_column_is_parsed_only_if_lossless(parse_column):
    assert parse_column(["1", "20"], carry=["a"]).to_list() == [1, 20]
    assert parse_column(["0.5", "2"], carry=["a"]).to_list() == [0.5, 2.0]
    assert parse_column(["1.1", "1.10"], carry=["a"]).to_list() == ["1.1", "1.10"]
