"""Detect the remarks and totals below the last data row. A row that could be data is never skipped."""

import math
import re

import polars as pl

from cmote._io.inference.header import Row, get_cell, is_text_cell, is_typed_column
from cmote._io.table_file import ReadOptions, Severity, TableFile, select_columns
from cmote._utils.formatting import format_count

FOOTER_SAMPLE_ROWS = 50

_TOTAL_LABEL = re.compile(r"(?i)(grand )?(total[es]?|totaal|sum(a|me)?|gesamt(summe)?|合計|合计|总计|итого) ?:?")
_REMARK = re.compile(r"^[(*#©]|:( |$)|^[0-9,.]+ (rows?|records?)\b")
_MIN_EVIDENCE_ROWS = 10  # fewer rows do not show what a column's values look like
_SUM_TOLERANCE = 1e-4  # relative; displayed numbers are rounded


def find_footer_start(rows: list[Row], column_count: int, options: ReadOptions) -> int:
    """Return the index in `rows`, a table's last rows, at which the footer starts, or `len(rows)` if there is none."""
    rows = [[cell.strip() for cell in row] for row in rows]
    data_end = len(rows)
    while data_end and not _has_data_shape(rows[data_end - 1], column_count):
        data_end -= 1
    for index in range(max(data_end, 1), len(rows)):
        if any(rows[index]) and _is_footer(rows[index], rows[:index], column_count):
            texts = [" ".join(filter(None, row)) for row in rows[index:] if any(row)]
            note = f"skipped {format_count(len(texts), 'footer row')}, starting with {texts[0][:40]!r}"
            options.add_note(note, Severity.WARNING)
            return index
    return len(rows)


def _has_data_shape(row: Row, column_count: int) -> bool:
    """Return False for a row that is blank, is labeled as totals, or has only a remark before the last column."""
    cells = list(filter(None, row))
    if not cells or _TOTAL_LABEL.fullmatch(cells[0]):
        return False
    is_sentence = len(row) < column_count and " " in cells[0]  # its commas were taken for delimiters
    is_remark = is_text_cell(cells[0]) and (len(cells) == 1 or is_sentence or _REMARK.search(cells[0]))
    return not is_remark or bool(get_cell(row, column_count - 1))


def _is_footer(row: Row, earlier_rows: list[Row], column_count: int) -> bool:
    """Return whether the first non-empty cell of `row` cannot be a value like those above it in `earlier_rows`."""
    column, cell = next((column, cell) for column, cell in enumerate(row) if cell)
    is_in_typed_column = is_typed_column(earlier_rows, column)
    if _TOTAL_LABEL.fullmatch(cell):
        # Among other text, it may be a name or a category; see `has_total_row`.
        cells_above = (get_cell(other, column) for other in earlier_rows[-FOOTER_SAMPLE_ROWS:])
        return is_in_typed_column and not any(map(is_text_cell, cells_above))
    is_short = len(row) < column_count
    is_separated = not any(earlier_rows[-1]) and all(map(any, earlier_rows[-_MIN_EVIDENCE_ROWS:-3]))
    if _REMARK.search(cell) and not any(_REMARK.search(get_cell(other, column)) for other in earlier_rows):
        has_values = any(row[column + 1 :]) and not cell.endswith(":")  # "Alien: Covenant,122," is a data row
        has_enough_rows = len(earlier_rows) >= _MIN_EVIDENCE_ROWS
        return is_in_typed_column or is_separated or is_short or (has_enough_rows and not has_values)
    if " " in cell:
        return is_in_typed_column or is_separated
    return is_separated and (is_in_typed_column or is_short)  # otherwise it may be a typo or a truncated row


def has_total_row(file: TableFile, last_batch: pl.DataFrame) -> bool:
    """Return whether the last row of `file` has the sums of the rows above it.

    With a label such as "Total", one sum is enough, because the other cells may be averages. In a short table, half of
    its numbers must be sums. Without a label, all of them must be.
    """
    last_row = last_batch.row(-1, named=True)
    is_labeled = any(isinstance(cell, str) and _TOTAL_LABEL.fullmatch(cell) for cell in last_row.values())
    totals = {name: cell for name, cell in last_row.items() if type(cell) in (int, float)}
    # A small number can equal a sum by coincidence, so some totals must exceed all the values above them.
    maxima = select_columns(last_batch.head(-1), totals).cast(pl.Float64).select(pl.all().abs().max())
    extreme_names = {column.name for column in maxima if abs(totals[column.name]) > (column.item() or math.inf)}
    min_extreme_count = 1 if is_labeled else 2
    if len(extreme_names) < min_extreme_count:
        return False
    sums = pl.concat(batch.cast(pl.Float64).sum() for batch in file.read_batches(list(totals))).sum().row(0, named=True)
    matches = {name for name, total in totals.items() if math.isclose(sums[name], 2 * total, rel_tol=_SUM_TOLERANCE)}
    if len(matches & extreme_names) < min_extreme_count:
        return False
    has_enough_rows = last_batch.height > _MIN_EVIDENCE_ROWS
    if is_labeled:
        return has_enough_rows or 2 * len(matches) >= len(totals)
    return has_enough_rows and len(matches) == len(totals)
