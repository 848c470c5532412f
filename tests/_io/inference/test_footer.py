import csv

import openpyxl
import pytest
from polars.testing import assert_frame_equal

from cmote._io.read import open_table_file

ROW_COUNT = 300
# The sums are 44850, 45000 and 30.
TABLE = "account,count,amount,fraud\n" + "".join(
    f"A{index},{index},{index + 0.5},{int(index % 10 == 0)}\n" for index in range(ROW_COUNT)
)


@pytest.fixture(params=["csv", "streamed csv", "xlsx"])
def read_text(request, write_file, tmp_path):
    """A function that saves CSV text in one format, and returns the table and the notes that are read from it."""
    if request.param == "streamed csv":
        request.getfixturevalue("small_batches")

    def read(text, target=None):
        path = write_file(text)
        if request.param == "xlsx":
            workbook = openpyxl.Workbook()
            for row in csv.reader(text.splitlines()):
                workbook.active.append([float(cell) if cell.replace(".", "").isdigit() else cell for cell in row])
            workbook.save(path := tmp_path / "table.xlsx")
        with open_table_file(path, target) as file:
            return file.read_all(), file.note_texts

    return read


@pytest.mark.parametrize(
    ("footer", "expected_note"),
    [
        ("\nRows exported: 300\n", "skipped 1 footer row, starting with 'Rows exported: 300'"),
        ("(300 rows)\n", "skipped 1 footer row"),
        (",,,\nExported:,2024-05-01,,\nFor internal use,,,\n", "skipped 2 footer rows"),
        ("Total,44850,45000,30\n", "skipped the totals in"),
        ("Total,,,30\n\nSource: ledger\n", "skipped the totals in"),
        ("Total,44850,150.0,0.1\n", "skipped the totals in"),
        ("Rows exported:,300,,\n", "skipped 1 footer row"),
        ("Celkem,44850,45000,30\n", "skipped the totals in"),
        (",Total,45000,30\n", "skipped 1 footer row"),
    ],
)
def test_footer_is_skipped_with_a_note(read_text, footer, expected_note):
    frame, notes = read_text(TABLE + footer)
    assert_frame_equal(frame, read_text(TABLE)[0])
    assert sum(expected_note in note for note in notes) == 1


@pytest.mark.parametrize(
    "row",
    [
        "Total,7,2.5,0",
        "A300,44850,2.5,1",
        "A300,,,",
        "New York,,,",
        "\nA300,,,",
        "Total,,,",
        "Alien: Covenant,122,,",
        "#17,4,2.5,",
    ],
)
def test_last_data_row_is_kept(read_text, row):
    frame, notes = read_text(f"{TABLE}{row}\n", target=False)
    assert frame.height == ROW_COUNT + 1
    assert notes == []


@pytest.mark.parametrize(("row", "message"), [("A300,3", "has 2 cells"), ("A3", "has 1 cell"), (",many,,", "'many'")])
def test_truncated_or_invalid_last_row_raises(parse_table, row, message):
    with pytest.raises(ValueError, match=f"line 302.*{message}"):
        parse_table(TABLE + row)


def test_remark_above_a_data_row_raises(parse_table):
    with pytest.raises(ValueError, match="line 302 has 1 cell"):
        parse_table(TABLE + "Region: North\nA300,1,2.5,0\n")


def test_total_category_among_numeric_codes_is_kept(read_text):
    rows = [f"{'Total' if index % 3 == 2 else index % 3},{index},{index % 2}\n" for index in range(30)]
    frame, _ = read_text("region,amount,label\n" + "".join(rows))
    assert frame.height == 30
