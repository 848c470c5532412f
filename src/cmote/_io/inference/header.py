"""Detect the header among the first rows of a text file or worksheet. It may follow title rows, or be absent.

Here a cell is "typed" if it is a number, a date or a boolean, and "text" if it is neither typed nor missing.
"""

import re
from collections import Counter
from dataclasses import dataclass, field
from itertools import pairwise

from cmote._io.inference.cell_patterns import BOOLEAN_TOKENS, is_missing_token
from cmote._io.inference.dates import infer_temporal_format, is_month
from cmote._io.inference.numbers import match_number_pattern
from cmote._io.table_file import ReadOptions, Severity
from cmote._utils.formatting import format_count, format_names

HEADER_SAMPLE_ROWS = 200

_COMMON_TARGET_NAMES = {"class", "label", "target", "y"}
_DIGITS_TO_NINES = str.maketrans("012345678", "9" * 9)
_INSPECTED_COLUMNS_PER_SIDE = 30  # a wide table is judged by its first and last columns
_TYPE_SAMPLE_ROWS = 20
_MAX_TYPED_CELL_LENGTH = 64

type Row = list[str]


@dataclass
class Header:
    """The column names of a table, and the position of its first data row.

    Attributes
    ----------
    cells
        The header row as written, with "" for a column without a name.
    data_start
        The index of the first data row.
    is_present
        Whether the file has a header row.
    may_repeat
        Whether a later row that equals `cells` is a repeated header, as in concatenated files, and not data.
    column_names
        A unique, non-empty name for each column. By default they are derived from `cells`.
    named_columns
        The members of `column_names` whose header cell is not empty.
    original_names
        The header cell of each column whose name differs from it.
    """

    cells: Row
    data_start: int
    is_present: bool
    may_repeat: bool = False
    column_names: list[str] = field(default_factory=list)

    def __post_init__(self) -> None:
        self.column_names = self.column_names or _make_unique_names(self.cells)
        cells_by_name = dict(zip(self.column_names, self.cells, strict=True))
        self.named_columns = [name for name, cell in cells_by_name.items() if cell]
        self.original_names = {name: cell for name, cell in cells_by_name.items() if name != cell}


def _make_unique_names(cells: Row) -> list[str]:
    """Name empty cells column_1, column_2 and so on, and append the column number to duplicates."""
    reserved = set(cells)
    names: dict[str, None] = {}
    for column_number, cell in enumerate(cells, 1):
        name = cell or f"column_{column_number}"
        while name in names or (name != cell and name in reserved):
            name += f"_{column_number}"
        names[name] = None
    return list(names)


def find_header(rows: list[Row], options: ReadOptions) -> Header:
    """Return the header of the table whose first rows are `rows`, and add notes on skipped or generated names.

    Raises ValueError if all rows are blank, or if it is ambiguous whether the first row is a header.
    """
    detector = _HeaderDetector(rows, options)
    rows = detector.rows
    first_index = detector.find_expected_header()
    is_header: bool | None = True
    if first_index is None:
        first_index = detector.find_first_table_row()
        is_header = options.conventions.get("has_header", True) and detector.is_header(first_index)
    if is_header is None:
        raise ValueError(
            f"cannot determine whether {format_names(rows[first_index])} is a header, because some of its values recur "
            f"below; pass --target as {rows[first_index][-1]!r} if it is, or as column_{detector.column_count} if it "
            "is not"
        )
    if is_header:
        header = detector.build_header(first_index)
        if any(header.original_names.values()):
            options.add_note("appended the column number to duplicate column names", Severity.WARNING)
    else:
        first_index = detector.find_first_data_row(first_index)
        names = _name_columns_by_position(detector.column_count, options)
        header = Header([""] * len(names), first_index, is_present=False, column_names=names)
        options.add_note("found no header; the columns are named column_1, column_2 and so on", Severity.WARNING)
    if title_count := detector.nonblank_indices.index(first_index):
        title = " ".join(rows[detector.nonblank_indices[0]]).strip()[:40]
        options.add_note(f"skipped {format_count(title_count, 'title row')}, starting with {title!r}", Severity.WARNING)
    return header


def _name_columns_by_position(column_count: int, options: ReadOptions) -> list[str]:
    """Return the names for a file without a header. They skip the earlier file's target if that column is absent."""
    saved_count = options.conventions.get("column_count", column_count)
    saved_target = options.conventions.get("target")
    if options.conventions.get("has_header", True) or saved_target == f"column_{saved_count}":
        return _make_unique_names([""] * column_count)
    names = _make_unique_names([""] * saved_count)
    if column_count != saved_count:
        names = [name for name in names if name != saved_target]
    if len(names) != column_count:
        raise ValueError(
            f"{options.path} has no header and {format_count(column_count, 'column')}; expected {saved_count} as in "
            f"the training file, or {len(names)} without the target {saved_target}"
        )
    return names


class _HeaderDetector:
    """Heuristics that compare the first rows of a sample with its second half, which is assumed to be data.

    Attributes
    ----------
    data_rows
        The second half of the non-blank rows.
    column_count, median_filled_count
        The most common length of a data row, and its median number of non-empty cells.
    inspected_columns, typed_columns
        The indices of the columns that the heuristics use, and of those among them whose cells are mostly typed.
    expected_names
        The casefolded column names that the user or the model refers to.
    """

    def __init__(self, rows: list[Row], options: ReadOptions) -> None:
        self.rows = [[cell.strip() for cell in row] for row in rows]
        self.nonblank_indices = [index for index, row in enumerate(self.rows) if any(row)]
        if not self.nonblank_indices:
            raise ValueError(f"{options.path} is empty")
        self.data_rows = [self.rows[index] for index in self.nonblank_indices[len(self.nonblank_indices) // 2 :]]
        self.column_count = Counter(map(len, self.data_rows)).most_common(1)[0][0]
        self.median_filled_count = sorted(map(_count_filled, self.data_rows))[len(self.data_rows) // 2]
        self.inspected_columns = [
            column
            for column in range(self.column_count)
            if min(column, self.column_count - 1 - column) < _INSPECTED_COLUMNS_PER_SIDE
        ]
        self.typed_columns = [column for column in self.inspected_columns if is_typed_column(self.data_rows, column)]
        self.feature_names = {name.casefold() for name in options.dtypes if not _is_typed_cell(name)}
        self.expected_names = {name.casefold() for name in (options.target, *options.dtypes) if name}

    def find_expected_header(self) -> int | None:
        """Return the index of the first row that has most of the names in `options.dtypes`, if there is one."""
        match_counts = (len(self.feature_names.intersection(map(str.casefold, row))) for row in self.rows)
        return next((index for index, count in enumerate(match_counts) if 2 * count > len(self.feature_names)), None)

    def find_first_table_row(self) -> int:
        """Return the index of the first row after any titles, which is either the header or data."""
        indices = self.nonblank_indices
        best_index = next(index for index in indices if 2 * _count_filled(self.rows[index]) > self.median_filled_count)
        # A title that contains delimiters, or a row of column group names, can precede a more complete header.
        for index in indices[indices.index(best_index) + 1 : len(indices) // 2 + 1]:
            row = self.rows[index]
            best_row = self.rows[best_index]
            if self._has_typed_cells(row) and _count_filled(row) >= min(3, self.median_filled_count):
                break
            fixes_length = len(best_row) > self.column_count == len(row)
            is_more_complete = _count_filled(row) > _count_filled(best_row) or fixes_length
            # The first typed column can be an index without a name.
            columns_to_name = self.typed_columns[1:] or self.typed_columns
            names_typed_columns = all(is_text_cell(get_cell(row, column)) for column in columns_to_name)
            has_evidence = bool(self.typed_columns) or len(best_row) != self.column_count
            if is_more_complete and names_typed_columns and has_evidence and self.is_header(index):
                best_index = index
        return best_index

    def find_first_data_row(self, first_table_row: int) -> int:
        """Return where a table without a header starts, including mostly empty rows that looked like titles."""
        data_indices = (
            index
            for index in self.nonblank_indices
            if len(row := self.rows[index]) == self.column_count and (self._has_typed_cells(row) or row[-1])
        )
        return min(first_table_row, next(data_indices, first_table_row))

    def is_header(self, index: int) -> bool | None:
        """Return whether the row at `index` is a header, or None if that is ambiguous."""
        row = self.rows[index]
        text_columns = [column for column in self.inspected_columns if is_text_cell(get_cell(row, column))]
        typed_count = sum(_is_typed_cell(get_cell(row, column)) for column in self.inspected_columns)
        later_rows = [other for other in self.rows[index + 1 :] if other != row]
        recurring_count = sum(
            any(get_cell(other, column) == row[column] for other in later_rows) for column in text_columns
        )
        if set(text_columns) & set(self.typed_columns):  # text above a column of numbers or dates
            return not (recurring_count and typed_count > len(text_columns))
        if not typed_count:
            if not text_columns:
                return True
            if 2 * recurring_count >= len(text_columns):
                return self._decide_by_expected_names(row, default=False)
            return self._decide_by_expected_names(row, default=None if recurring_count else True)
        # Column names can be numbers, such as array indices or years.
        if recurring_count:
            return False
        if any(row[column].casefold() in _COMMON_TARGET_NAMES | self.expected_names for column in text_columns):
            return True
        integers = [int(cell) for cell in row if re.fullmatch("[0-9]{1,9}", cell)]
        is_consecutive = all(current == previous + 1 for previous, current in pairwise(integers))
        if not is_consecutive or len(integers) < max(typed_count, 2 if text_columns else 3):
            return False
        return not _has_only_recurring_cells(row, later_rows) or self._decide_by_expected_names(row, default=None)

    def build_header(self, index: int) -> Header:
        """Return the Header for the row at `index`, padded to the length of the data rows."""
        cells = self.rows[index]
        last_column = self.column_count - 1
        is_one_short = len(cells) == last_column and any(get_cell(row, last_column) for row in self.data_rows)
        if is_one_short and _has_row_names(self.data_rows):
            cells = ["", *cells]  # R writes no header cell for its row names
        return Header(
            cells + [""] * (self.column_count - len(cells)),
            data_start=index + 1,
            is_present=True,
            may_repeat=not _has_only_recurring_cells(cells, self.rows[index + 1 :]),
        )

    def _has_typed_cells(self, row: Row) -> bool:
        """Return whether `row` has a typed cell in a typed column."""
        return any(_is_typed_cell(get_cell(row, column)) for column in self.typed_columns)

    def _decide_by_expected_names(self, row: Row, default: bool | None) -> bool | None:
        """Return True if `row` has an expected name, False if a name like column_3 is expected, else `default`."""
        if any(cell.casefold() in self.expected_names for cell in row):
            return True
        if all(row) and any(re.fullmatch("column_[0-9]+", name) for name in self.expected_names):
            return False
        return default


def _has_only_recurring_cells(row: Row, later_rows: list[Row]) -> bool:
    """Return whether each cell of `row` occurs in the same column of a different later row."""
    return all(
        any(other != row and get_cell(other, column) == cell for other in later_rows) for column, cell in enumerate(row)
    )


def _has_row_names(rows: list[Row]) -> bool:
    """Return whether the first column consists of unique integers or unique text."""
    names = {row[0] for row in rows if row[0].isdigit() or is_text_cell(row[0])}
    return len(names) == len(rows)


def is_typed_column(rows: list[Row], column: int) -> bool:
    """Return whether most non-missing cells of `column` in the last rows are typed."""
    cells = [cell for row in rows[-_TYPE_SAMPLE_ROWS:] if not is_missing_token(cell := get_cell(row, column))]
    return 2 * sum(map(_is_typed_cell, cells)) > len(cells)


def _is_typed_cell(cell: str) -> bool:
    """Return whether `cell` is a boolean, a number or a date. A month such as Jan-2024 can be a column name."""
    pattern = cell[:_MAX_TYPED_CELL_LENGTH].translate(_DIGITS_TO_NINES)
    if "9" not in pattern:
        return cell.lower() in BOOLEAN_TOKENS
    date_format = infer_temporal_format(pattern)
    return bool(match_number_pattern(pattern) or (date_format and not is_month(date_format)))


def is_text_cell(cell: str) -> bool:
    """Return whether `cell` is neither typed nor a missing-value token."""
    return not is_missing_token(cell) and not _is_typed_cell(cell)


def get_cell(row: Row, column: int) -> str:
    """Return `row[column]`, or "" if the row is too short."""
    return row[column] if column < len(row) else ""


def _count_filled(row: Row) -> int:
    """Return the number of non-empty cells."""
    return len(row) - row.count("")
