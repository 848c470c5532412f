"""The base class of data constraints (`rules_` to users), and the helpers that format and evaluate them."""

from collections.abc import Hashable, Sequence
from itertools import compress
from typing import Any, NamedTuple

import numpy as np

from cmote._neighbors.distance import make_read_only_view
from cmote._utils.formatting import format_list
from cmote._utils.jit import jit_no_alloc

_MAX_CACHED_CELL_COUNT = 1 << 15
MAX_LISTED_WORDS = 8
_MAX_TIMESTAMP_SECONDS = 9e12  # the range of datetime64[us]


class Sentinels(NamedTuple):
    """The sorted sentinel `values` of the column `name`. With `is_timestamp`, they are seconds since 1970."""

    name: str
    values: list[float]
    is_timestamp: bool


class DataConstraint:
    """A property of the original rows that synthetic rows must also have. It prints as a sentence.

    Two constraints are equal if they print alike, and a constraint equals its own sentence.

    Attributes
    ----------
    columns : list of int
        Indices of the table columns that the constraint involves.
    needs_verification : bool
        Whether the constraint must be checked against the full table after it is inferred from a sample.
    tolerates_violations : bool
        Whether the constraint is kept if a few rows violate it.
    sentinels : sequence of Sentinels
        The sentinels in `columns`. The constraint does not apply to them, and its sentence says so.
    """

    needs_verification = True
    tolerates_violations = True
    sentinels: Sequence[Sentinels] = ()

    def __init__(self, columns: Sequence[int], description: str = "") -> None:
        self.columns = list(columns)
        self._description = description

    def describe(self) -> str:
        """Return the constraint as a sentence.

        Subclasses override this where formatting is slow, because most constraints are never printed.

        Returns
        -------
        str
            The sentence, without a final period.
        """
        return self._description

    def make_fallback(self) -> DataConstraint | None:
        """Return a weaker constraint to test if the full table violates this one.

        Returns
        -------
        DataConstraint or None
            None if there is no weaker constraint.
        """
        return None

    def find_violations(self, column_values: Any) -> np.ndarray:
        """Find the rows that violate the constraint. A row with a missing value does not violate it.

        Parameters
        ----------
        column_values : ndarray of shape (len(columns), n_rows)
            The values of `columns`, with NaN in place of missing values and sentinels.

        Returns
        -------
        ndarray of bool, shape (n_rows,)
            True for each row that violates the constraint.
        """
        raise NotImplementedError

    def __repr__(self) -> str:
        exceptions = []
        for name, values, is_timestamp in self.sentinels:
            if len(self.columns) == 1:
                values = list(compress(values, self.find_violations(np.array([values]))))
            if values:
                exceptions.append(
                    f"{name} is {join_words([format_value(each, is_timestamp) for each in values], 'or')}"
                )
        return self.describe() + (f", except where {join_words(exceptions, 'or')}" if exceptions else "")

    def __eq__(self, other: object) -> bool:
        return str(self) == str(other)

    def __hash__(self) -> int:
        return hash(str(self))


def format_column_name(name: Hashable) -> str:
    """Return a string name unchanged, and any other name as "column 3"."""
    return name if isinstance(name, str) else f"column {name}"


def format_number(number: float) -> str:
    """Format a number with up to 12 digits, without the digits that conversion from float32 adds.

    >>> format_number(np.float32(-34.3).item()), format_number(20240132.0)
    ('-34.3', '20240132')
    """
    is_float32 = abs(number) < 1e7 and float(np.float32(number)) == number
    if is_float32:
        number = float(str(np.float32(number)))
    return f"{number + 0.0:.12g}"  # Adding 0.0 turns -0.0 into 0.0.


def format_value(value: float, is_timestamp: bool) -> str:
    """Format a column's value: as a date if it is a timestamp, in seconds since 1970, and otherwise as a number.

    >>> format_value(1712620800.0, True), format_value(1712620890.5, True), format_value(1712620800.0, False)
    ('2024-04-09', '2024-04-09 00:01:30.500', '1712620800')
    """
    if not is_timestamp or abs(value) > _MAX_TIMESTAMP_SECONDS:
        return format_number(value)
    return str(np.datetime_as_string(np.datetime64(round(value * 1e6), "us"), "auto")).replace("T", " ")


def format_short_number(number: float) -> str:
    """Format a number with up to 7 digits, or with up to 12 if 7 would not reach its second decimal.

    >>> format_short_number(5 / 9), format_short_number(31_708_800.0)
    ('0.5555556', '31708800')
    """
    return f"{number + 0.0:.7g}" if abs(number) < 1e5 else format_number(number)


def join_words(words: Sequence[str], conjunction: str = "and", max_items: int = MAX_LISTED_WORDS) -> str:
    """Join words with commas and a final conjunction, listing at most `max_items` of them.

    >>> join_words(["a", "b", "c"]), join_words(["a", "b", "c"], max_items=2)
    ('a, b and c', 'a, b and 1 more')
    """
    if len(words) == 1 or len(words) > max_items:
        return format_list(words, max_items)
    return f"{', '.join(words[:-1])} {conjunction} {words[-1]}"


def extract_columns(values: Any, columns: Any) -> np.ndarray:
    """Return columns of a dense or sparse matrix as a dense array of shape (len(columns), n_rows)."""
    if not isinstance(values, np.ndarray):
        return values[:, columns].T.toarray("C")
    if (
        len(values) * len(columns) <= _MAX_CACHED_CELL_COUNT
        or values.dtype != np.float64
        or not values.flags.c_contiguous
    ):
        return values.T[columns]
    # Indexing would read the whole matrix from memory once per column.
    return stack_columns([(values, np.arange(len(values)))], np.asarray(columns, np.int64))


def stack_columns(parts: Sequence[tuple[Any, np.ndarray]], columns: np.ndarray) -> np.ndarray:
    """Return `extract_columns` of the concatenation of `values[rows]` for each (values, rows) in `parts`.

    Each `values` is a result of `Table.to_values`.
    """
    out = np.empty((len(columns), sum([len(rows) for _, rows in parts])))
    start = 0
    for values, rows in parts:
        if isinstance(values, np.ndarray):
            _copy_transposed(make_read_only_view(values), rows, columns, start, out)
        else:
            out[:, start : start + len(rows)] = extract_columns(values[rows], columns)
        start += len(rows)
    return out


@jit_no_alloc
def _copy_transposed(values: np.ndarray, rows: np.ndarray, columns: np.ndarray, start: int, out: np.ndarray) -> None:
    """Set `out[i, start + j]` to `values[rows[j], columns[i]]`."""
    for offset in range(len(rows)):
        row = values[rows[offset]]
        for index in range(len(columns)):
            out[index, np.uint64(start + offset)] = row[np.uint64(columns[index])]
