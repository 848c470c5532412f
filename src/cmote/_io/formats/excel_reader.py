"""Read one worksheet of an Excel or OpenDocument workbook."""

import re
import zlib
from collections.abc import Container, Iterable, Iterator
from datetime import date, datetime, time, timedelta
from functools import partial
from typing import Any
from xml.etree.ElementTree import ParseError
from zipfile import BadZipFile

import polars as pl
from python_calamine import CalamineError, CalamineSheet, CalamineWorkbook, SheetTypeEnum, SheetVisibleEnum

from cmote._io.extensions import FileFormat
from cmote._io.formats.excel_xml import (
    PERCENT_PREFIX,
    UNEVALUATED_FORMULA,
    CellRange,
    iter_ods_cell_ranges,
    preprocess_workbook,
)
from cmote._io.inference.cell_patterns import is_missing_token
from cmote._io.inference.footer import FOOTER_SAMPLE_ROWS, find_footer_start
from cmote._io.inference.header import HEADER_SAMPLE_ROWS, find_header
from cmote._io.inference.typed_table import build_typed_table
from cmote._io.table_file import LINE_NUMBER, FileDialect, ReadOptions, Severity, TableFile
from cmote._utils.formatting import format_names

_MAX_EXACT_INTEGER = 2**53  # in a float64
_TARGET_SEARCH_ROWS = 20
_NUMERIC_TEXT = re.compile(r"\W*(?!0[0-9])[0-9][0-9., ]*\W*")
_ODS_DURATION = re.compile(r"(-?)PT([0-9]{1,9})H([0-9]{2})M([0-9]{2}(?:\.[0-9]+)?)S")


def read_excel(options: ReadOptions) -> TableFile:
    """Read the selected worksheet into memory, and infer its header and column types as for a text file."""
    is_ods = options.path.suffix.lower() == ".ods"
    try:
        with CalamineWorkbook.from_object(preprocess_workbook(options.path)) as workbook:
            sheet = _select_sheet(workbook, options, load_merged_cells=not is_ods)
            rows = sheet.to_python()
            merged_ranges = list(iter_ods_cell_ranges(options.path, sheet.name)) if is_ods else sheet.merged_cell_ranges
    except (CalamineError, BadZipFile, ParseError, zlib.error, EOFError, RuntimeError) as error:
        raise ValueError(f"cannot read {options.path} as a workbook: {error}") from None
    header = find_header([list(map(_format_cell, row)) for row in rows[:HEADER_SAMPLE_ROWS]], options)
    row_offset, column_offset = sheet.start or (0, 0)
    _fill_merged_cells(rows, merged_ranges, row_offset, column_offset, header.data_start)
    last_rows = [list(map(_format_cell, row)) for row in rows[header.data_start :][-FOOTER_SAMPLE_ROWS:]]
    del rows[len(rows) - len(last_rows) + find_footer_start(last_rows, len(header.cells), options) :]
    first_row_number = row_offset + header.data_start + 1
    # Excel opens a CSV output as UTF-8 only if it starts with a byte-order mark.
    dialect = FileDialect(FileFormat.EXCEL, sheet=sheet.name, has_bom=True)

    def read_blocks(fast_path_columns: Container[str]) -> Iterator[pl.DataFrame]:
        columns = []
        for name, cells in zip(header.column_names, zip(*rows[header.data_start :], strict=True), strict=False):
            if any(map(_is_percentage, cells)):
                saved = options.get_conventions(name)
                is_fraction = saved.get("unit") != "%" or saved.get("is_fraction", False)
                dialect.column_conventions[name].update({"unit": "%", "is_fraction": is_fraction})
                cells = tuple(_parse_percentage(cell, is_fraction) if _is_percentage(cell) else cell for cell in cells)
            columns.append(_convert_column(name, cells, name in fast_path_columns, first_row_number).alias(name))
        if columns:
            yield pl.DataFrame(columns).with_columns((pl.int_range(pl.len()) + first_row_number).alias(LINE_NUMBER))

    return build_typed_table(options, header, read_blocks, dialect)


def _fill_merged_cells(
    rows: list[list[Any]], merged_ranges: Iterable[CellRange], row_offset: int, column_offset: int, data_start: int
) -> None:
    """Copy the value of each merged data cell to all rows that it spans. `rows[0][0]` is at the given offsets."""
    for (first_row, first_column), (last_row, _) in merged_ranges:
        row_index = first_row - row_offset
        column_index = first_column - column_offset
        if data_start <= row_index < len(rows) and 0 <= column_index < len(rows[0]):
            for row in rows[row_index : last_row - row_offset + 1]:
                row[column_index] = rows[row_index][column_index]


def _select_sheet(workbook: CalamineWorkbook, options: ReadOptions, load_merged_cells: bool) -> CalamineSheet:
    """Return the sheet named in `options`, or else the only visible one with a table, or with the target column."""
    names = [sheet.name for sheet in workbook.sheets_metadata if sheet.typ == SheetTypeEnum.WorkSheet]
    load_sheet = partial(workbook.get_sheet_by_name, load_merged_cells=load_merged_cells)
    if options.sheet is not None:
        for name in names:
            if name.strip().casefold() == options.sheet.strip().casefold():
                return load_sheet(name)
        raise ValueError(f"sheet {options.sheet!r} does not exist; the sheets are {format_names(names, 10)}")
    visible_names = [sheet.name for sheet in workbook.sheets_metadata if sheet.visible == SheetVisibleEnum.Visible]
    min_column_count = 1 if options.target is False else 2
    sheets = [
        sheet for name in names if name in visible_names and (sheet := load_sheet(name)).width >= min_column_count
    ]
    candidates = [sheet for sheet in sheets if sheet.height > 1] or (sheets if options.allow_empty else [])
    if not candidates:
        raise ValueError(f"no sheet of {options.path} contains a table")
    if len(candidates) > 1 and options.target:
        candidates = [sheet for sheet in candidates if _has_column_name(sheet, options.target)] or candidates
    if len(candidates) > 1:
        candidate_names = format_names([sheet.name for sheet in candidates])
        raise ValueError(f"the sheets {candidate_names} all contain tables; select one with --sheet")
    if len(names) > 1:
        options.add_note(f"read the sheet {candidates[0].name!r}", Severity.WARNING)
    return candidates[0]


def _has_column_name(sheet: CalamineSheet, name: str) -> bool:
    """Return whether a cell in the first rows of `sheet` equals `name`, ignoring case."""
    key = name.strip().casefold()
    rows = sheet.to_python(nrows=_TARGET_SEARCH_ROWS)
    return any(_format_cell(cell).strip().casefold() == key for row in rows for cell in row)


def _convert_column(name: str, cells: tuple[Any, ...], is_fast_path: bool, first_row_number: int) -> pl.Series:
    """Return a fast-path column of numbers or durations with that dtype, and any other column as text.

    Raises ValueError if the column has a formula without a saved result.
    """
    cell_types = set(map(type, cells))
    strings = {cell for cell in cells if type(cell) is str} if str in cell_types else set()
    strings = {string for string in strings if not is_missing_token(string.strip())}
    if UNEVALUATED_FORMULA in strings or UNEVALUATED_FORMULA in name:
        row_index = cells.index(UNEVALUATED_FORMULA) if UNEVALUATED_FORMULA in strings else -1
        raise ValueError(
            f"row {first_row_number + row_index}, column {name!r} has a formula without a saved result; "
            "open the workbook in a spreadsheet program, recalculate and save it"
        )
    if is_fast_path and (timedelta in cell_types or (strings and all(map(_ODS_DURATION.fullmatch, strings)))):
        durations = [_parse_duration(cell, name, row_number) for row_number, cell in enumerate(cells, first_row_number)]
        return pl.Series(name, durations, pl.Duration())
    if is_fast_path and not strings and cell_types <= {float, int, str}:
        values = cells if cell_types == {float} else [None if type(cell) is str else float(cell) for cell in cells]
        numbers = pl.Series("", values, pl.Float64)
        if numbers.count():
            is_integer = ((numbers % 1 == 0) & (numbers.abs() <= _MAX_EXACT_INTEGER)).all()
            return numbers.cast(pl.Int64) if is_integer else numbers
    texts = pl.Series("", cells if cell_types == {str} else list(map(_format_cell, cells)), pl.String)
    if is_fast_path and float in cell_types and all(map(_NUMERIC_TEXT.fullmatch, strings)):
        # Write the float 1.234 as "1.2340", so that it is not read as 1234 in a column with text such as "2,5".
        is_float = pl.Series([type(cell) is float for cell in cells])
        texts = texts.str.replace(r"(\.[0-9]{3})$", "${1}0").zip_with(is_float, texts)
    return texts


def _is_percentage(cell: Any) -> bool:
    return type(cell) is str and cell.startswith(PERCENT_PREFIX)


def _parse_percentage(cell: str, is_fraction: bool) -> float | str:
    """Return the stored fraction, or else the displayed percentage as text with an unambiguous decimal point."""
    value = float(cell.removeprefix(PERCENT_PREFIX))
    return value if is_fraction else f"{100 * value:.14e}%"


def _parse_duration(cell: Any, name: str, row_number: int) -> timedelta | None:
    """Convert a cell of a duration column, and return None if it is missing."""
    if isinstance(cell, timedelta):
        return cell
    if isinstance(cell, time):
        return datetime.combine(date.min, cell) - datetime.min
    if match := _ODS_DURATION.fullmatch(str(cell)):
        sign, hours, minutes, seconds = match.groups()
        duration = timedelta(hours=int(hours), minutes=int(minutes), seconds=float(seconds))
        return -duration if sign else duration
    if not is_missing_token(str(cell).strip()):
        raise ValueError(f"row {row_number}, column {name!r}: {cell!r:.60} is not a duration; correct it")
    return None


def _format_cell(cell: Any) -> str:
    """Return a cell's value as it would appear in a CSV file."""
    if isinstance(cell, float) and cell.is_integer() and abs(cell) <= _MAX_EXACT_INTEGER:
        return str(int(cell))
    if isinstance(cell, datetime | time):
        timestamp = cell if isinstance(cell, datetime) else datetime.combine(date.min, cell)
        # Round to milliseconds, which is Excel's resolution.
        text = (timestamp + timedelta(microseconds=500)).isoformat(" ", "milliseconds").removesuffix(".000")
        return text if isinstance(cell, datetime) else text.split()[1]
    return str(cell).upper() if isinstance(cell, bool) else str(cell).removeprefix(PERCENT_PREFIX)
