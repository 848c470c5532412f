"""Write an .xlsx workbook. A value that Excel cannot store exactly as a number or a date is written as text."""

import io
import math
import re
import tempfile
from collections.abc import Iterable
from datetime import date, time, timedelta
from decimal import Decimal
from pathlib import Path
from typing import IO

import polars as pl
from xlsxwriter import Workbook
from xlsxwriter.exceptions import FileCreateError
from xlsxwriter.format import Format
from xlsxwriter.worksheet import Worksheet

from cmote._io.formats.text_conversion import convert_to_text, find_unrepresentable_temporal_columns
from cmote._io.table_file import TableFile

# Excel's limits.
_MAX_ROW_COUNT = 1_048_576
_MAX_COLUMN_COUNT = 16_384
_MAX_CELL_LENGTH = 32_767
_MAX_SHEET_NAME_LENGTH = 31
_MAX_SIGNIFICANT_DIGITS = 15
_INTEGER_LIMIT = 10**_MAX_SIGNIFICANT_DIGITS
_MIN_DATE = date(1900, 3, 1)  # Excel treats 1900 as a leap year, so earlier dates are off by one day

# Column widths, in characters.
_MIN_COLUMN_WIDTH = 10
_MIN_TEMPORAL_COLUMN_WIDTH = 19
_MAX_COLUMN_WIDTH = 40

_TEMPORAL_NUMBER_FORMATS = {
    pl.Date: "yyyy-mm-dd",
    pl.Datetime: "yyyy-mm-dd hh:mm:ss",
    pl.Time: "hh:mm:ss",
    pl.Duration: "[h]:mm:ss",
}


class _FullPrecisionFloat(float):
    """A float that ignores its format specification. XlsxWriter requests 16 digits, but a float can need 17."""

    def __format__(self, _: str) -> str:
        return repr(self).upper().removesuffix(".0")


def write_excel(stream: IO[bytes], path: Path, batches: Iterable[pl.DataFrame], source_file: TableFile) -> None:
    """Write `batches` to `stream` as a workbook with one sheet, named like that of `source_file`."""
    text_columns = find_unrepresentable_temporal_columns(source_file, _MIN_DATE)
    sheet_name = re.sub(r"[][:*?/\\]|^'|'$", " ", (source_file.dialect.sheet or "")[:_MAX_SHEET_NAME_LENGTH])
    # The archive is built in memory, because a ZipFile that fails on a full disk raises again in its finalizer.
    archive = io.BytesIO()
    with tempfile.TemporaryDirectory() as temporary_directory:
        workbook = Workbook(archive, {"constant_memory": True, "tmpdir": temporary_directory, "use_zip64": True})
        sheet = workbook.add_worksheet(sheet_name)
        try:
            _write_sheet(workbook, sheet, (convert_to_text(batch, *text_columns) for batch in batches))
            workbook.close()
        except FileCreateError as error:
            raise error.args[0] from None  # the underlying OSError
        finally:
            sheet.row_data_fh.close()
    stream.write(archive.getbuffer())


def _write_sheet(workbook: Workbook, sheet: Worksheet, batches: Iterable[pl.DataFrame]) -> None:
    """Write the header and all rows, leaving missing values blank. Raises ValueError if the table does not fit."""
    formats_by_dtype = {
        dtype: workbook.add_format({"num_format": number_format})
        for dtype, number_format in _TEMPORAL_NUMBER_FORMATS.items()
    }
    row_index = 1
    for batch_index, batch in enumerate(batches):
        if row_index + batch.height > _MAX_ROW_COUNT or batch.width > _MAX_COLUMN_COUNT:
            raise ValueError(
                f"a sheet can have at most {_MAX_ROW_COUNT - 1:,} rows and {_MAX_COLUMN_COUNT:,} columns; "
                "write a .csv or .parquet file"
            )
        names = batch.columns
        cell_formats = [formats_by_dtype.get(dtype.base_type()) for dtype in batch.dtypes]
        if batch_index == 0:
            _write_header(sheet, names, cell_formats)
        # Converting through text keeps the float32 0.1 from becoming 0.10000000149.
        for cells in batch.with_columns(pl.col(pl.Float32).cast(pl.String).cast(pl.Float64)).iter_rows():
            for column_index, cell in enumerate(cells):
                if cell is None or cell != cell:  # null or NaN
                    continue
                if isinstance(cell, bool):
                    sheet.write_boolean(row_index, column_index, cell)
                elif isinstance(cell, date | time | timedelta):
                    sheet.write_datetime(row_index, column_index, cell, cell_formats[column_index])
                elif _is_exact_in_excel(cell):
                    sheet.write_number(row_index, column_index, _FullPrecisionFloat(cell))
                else:
                    _write_text(sheet, row_index, column_index, str(cell), names[column_index])
            row_index += 1


def _write_header(sheet: Worksheet, names: list[str], cell_formats: list[Format | None]) -> None:
    """Write the column names as a frozen first row, and set the column widths."""
    for column_index, (name, cell_format) in enumerate(zip(names, cell_formats, strict=True)):
        _write_text(sheet, 0, column_index, name, name)
        min_width = _MIN_TEMPORAL_COLUMN_WIDTH if cell_format else _MIN_COLUMN_WIDTH
        sheet.set_column(column_index, column_index, min(_MAX_COLUMN_WIDTH, max(len(name) + 2, min_width)))
    sheet.freeze_panes(1, 0)


def _is_exact_in_excel(cell: object) -> bool:
    """Return whether `cell` is a number that Excel stores without rounding."""
    if isinstance(cell, float):
        return math.isfinite(cell)
    if isinstance(cell, Decimal):
        return Decimal(f"{float(cell):.{_MAX_SIGNIFICANT_DIGITS}g}") == cell
    return isinstance(cell, int) and abs(cell) < _INTEGER_LIMIT


def _write_text(sheet: Worksheet, row_index: int, column_index: int, text: str, column_name: str) -> None:
    """Write `text` literally, never as a formula, a link or markup."""
    if len(text) > _MAX_CELL_LENGTH:
        raise ValueError(
            f"row {row_index + 1}, column {column_name!r}: a cell can have at most {_MAX_CELL_LENGTH:,} characters"
        )
    if text.startswith("<r>") and text.endswith("</r>"):  # XlsxWriter would copy it unescaped, as rich-text XML
        sheet.write_rich_string(row_index, column_index, text[0], text[1], text[2:])
    else:
        sheet.write_string(row_index, column_index, text)
