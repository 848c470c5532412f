import re
from datetime import date

import pytest

from cmote._io.read import open_table_file
from cmote._io.write import write_table


@pytest.mark.parametrize(
    ("years", "expected_min", "expected_max"),
    [([61, 68, 70, 83], 1961, 1983), ([98, 99, 0, 1], 1998, 2001), ([25, 40, 55], 2025, 2055), ([24], 2024, 2024)],
)
def test_two_digit_years_form_the_shortest_span(parse_column, parse_table, years, expected_min, expected_max):
    cells = [f"14.03.{year:02}" for year in years]
    arff_header = "@relation r\n@attribute a date dd.MM.yy\n@attribute y {x}\n@data\n"
    arff_column = parse_table(arff_header + "".join(f"{cell},x\n" for cell in cells), "t.arff")["a"]
    for column in parse_column(cells), arff_column:
        assert column.min() == date(expected_min, 3, 14)
        assert column.max() == date(expected_max, 3, 14)


def test_two_digit_years_can_be_mixed_with_four_digit_years(parse_column):
    assert parse_column(["14.03.1961", "14.03.61", "14.03.2061"]).dt.year().to_list() == [1961, 1961, 2061]


def test_two_digit_years_that_span_a_century_raise(parse_column):
    with pytest.raises(ValueError, match="'a': its two-digit years"):
        parse_column([f"14.03.{year:02}" for year in range(0, 100, 3)])


def test_two_digit_years_in_the_future_raise_with_working_remedies(parse_table):
    year = date.today().year + 1
    rows = f"14.03.{year % 100},14.03.24,x\n14.03.{(year + 2) % 100},14.03.24,x\n"
    arff_header = "@attribute a date dd.MM.yy\n@attribute b date dd.MM.yy\n@attribute y {x}\n@data\n"
    for text, name in ("a,b,y\n" + rows, "t.csv"), (arff_header + rows, "t.arff"):
        with pytest.raises(ValueError, match=r"column 'a'.*century; pass --first-year") as error:
            parse_table(text, name)
        remedies = re.findall("([0-9]{4}) for ([0-9]{4})", str(error.value))
        assert [int(earliest) for _, earliest in remedies] == [year - 100, year]
        for first_year, earliest in remedies:
            frame = parse_table(text, name, first_year=int(first_year))
            assert frame.row(0)[:2] == (date(int(earliest), 3, 14), date(2024, 3, 14))


@pytest.mark.parametrize("cell", ["Dec-2011", "December 2011", "2011-12", "2011/12", "12/2011"])
def test_month_is_a_date_and_keeps_its_format(write_file, tmp_path, cell):
    text = f"a,y\n{cell},x\n"
    with open_table_file(write_file(text)) as file:
        assert file.read_all()["a"].to_list() == [date(2011, 12, 1)]
        write_table(tmp_path / "out.csv", file.iter_batches(), file)
    assert (tmp_path / "out.csv").read_text() == text


@pytest.mark.parametrize(
    "cells", [["2010-11", "2011-12", "2012-13"], ["2005/06", "2006/07"], ["4711-03", "2011-12"], ["Mark 2011"]]
)
def test_seasons_and_codes_are_not_months(parse_column, cells):
    assert parse_column(cells).to_list() == cells


def test_numeric_months_are_noted_unless_they_are_labels_or_categories(write_file):
    path = write_file("month,part,y\n10-2020,10-2020,2011-01\n03-1999,03-1999,2011-02\n")
    with open_table_file(path, categorical=["part"]) as file:
        assert file.read_all().row(0) == (date(2020, 10, 1), "10-2020", "2011-01")
        assert file.note_texts == ["read 'month' as months; if '10-2020' is a code, pass --categorical"]


def test_months_can_be_column_names(parse_table):
    assert parse_table("shop,Jan-2024,Feb-2024,closed\nA,1,2,no\nB,3,4,yes\n").columns[1] == "Jan-2024"


def test_two_digit_years_that_could_be_days_raise(parse_column):
    with pytest.raises(ValueError, match="could be days, with the year first"):
        parse_column([f"24-01-{day:02}" for day in range(1, 32)])
