"""The variables that dependencies are searched among: columns of any type, and each date's year and weekday."""

from collections.abc import Callable, Iterable, Sequence
from enum import StrEnum
from functools import lru_cache, partial
from typing import Any, NamedTuple

import numpy as np
lazy import pyarrow as pa

from cmote._constraints.base import format_column_name, format_value, stack_columns
from cmote._constraints.constraint_set import ConstraintSet
from cmote._preprocessing.column_statistics import map_reduce
from cmote._preprocessing.feature_space import FeatureSpace
from cmote._tables.base import ColumnEncodings, ColumnKind, Table
from cmote._tables.source import Chunk, DataSource, InMemorySource, find_absent, make_sample_indices
from cmote._utils.random import RandomStream

SECONDS_PER_DAY = 86_400
_EPOCH_YEAR = 1970
_EPOCH_WEEKDAY = 3  # 1970-01-01 was a Thursday, and Monday is 0
_MAX_COLUMN_COUNT = 64
_MAX_PARENT_ROW_COUNT = 1000


class DatePart(StrEnum):
    """A function of a date that takes part in constraints as a column does."""

    YEAR = "year"
    WEEKDAY = "weekday"


class Variable(NamedTuple):
    """A table column, or the `part` of a date column."""

    column: int
    name: str
    part: DatePart | None = None

    def compute_values(self, column_values: np.ndarray) -> np.ndarray:
        """Return the variable's values from those of its column, which for a date are seconds since 1970."""
        if self.part is None:
            return column_values
        days = np.floor(column_values / SECONDS_PER_DAY)
        is_date = np.isfinite(days)
        whole_days = np.where(is_date, days, 0).astype(np.int64)
        if self.part == DatePart.WEEKDAY:
            return np.where(is_date, (whole_days + _EPOCH_WEEKDAY) % 7, np.nan)
        return np.where(is_date, whole_days.view("M8[D]").astype("M8[Y]").view(np.int64) + _EPOCH_YEAR, np.nan)


class VariableSample:
    """The values of up to 64 columns, and of their date parts, in a fixed sample of rows and in the parent rows.

    The rows are the same for every kind of source. Category codes are not, so no result may depend on their order.

    Attributes
    ----------
    columns : ndarray of int
        Each variable's table column. The date parts follow the whole columns.
    date_parts : list of Variable
    values : ndarray of shape (n_variables, n_rows)
        NaN stands for missing values, and for sentinels other than 0.
    encodings : ColumnEncodings
        Those of the feature space, extended with the other categories of the sample.
    """

    def __init__(
        self,
        source: DataSource,
        space: FeatureSpace,
        constraint_set: ConstraintSet,
        parent_rows: Table,
        parent_indices: np.ndarray,
    ) -> None:
        self.space = space
        self.constraint_set = constraint_set
        self.table_row_count = source.row_count
        self.columns = _select_columns(space, constraint_set.is_eligible)
        indices, rows = source.load_sample()
        self.encodings = space.encodings
        if not isinstance(source, InMemorySource):
            self.encodings = _extend_vocabularies(space.encodings, _get_vocabularies(self.columns, rows))
        parts = [(rows.to_values(self.encodings), np.arange(len(indices)))]
        if len(indices) < source.row_count:
            selected = make_sample_indices(len(parent_indices), _MAX_PARENT_ROW_COUNT)
            if len(selected) < len(parent_indices):
                parent_rows = parent_rows.take(selected)
            parts.append((parent_rows.to_values(self.encodings), find_absent(parent_indices[selected], indices)))
        self.values = stack_columns(parts, self.columns)
        if constraint_set.has_excluded_values:
            mask_sentinels(self.values, self.columns, constraint_set.valid_ranges)

        self.date_parts: list[Variable] = []
        part_values = []
        for index in (space.kinds[self.columns] == ColumnKind.TEMPORAL).nonzero()[0].tolist():
            for variable in _list_date_parts(self.get_variable(index), parent_rows):
                self.date_parts.append(variable)
                part_values.append(variable.compute_values(self.values[index]))
        if self.date_parts:
            self.columns = np.append(self.columns, [variable.column for variable in self.date_parts])
            self.values = np.vstack([self.values, *part_values])

    @property
    def whole_column_count(self) -> int:
        """The number of variables that are not date parts."""
        return len(self.columns) - len(self.date_parts)

    def get_variable(self, index: int) -> Variable:
        """Return the variable whose values are `values[index]`."""
        if index >= self.whole_column_count:
            return self.date_parts[index - self.whole_column_count]
        column = int(self.columns[index])
        return Variable(column, format_column_name(self.space.column_names[column]))


def make_value_formatter(space: FeatureSpace, encodings: ColumnEncodings, column: int) -> Callable[[float], str]:
    """Return a function that formats a column's values as the user's table has them: categories, dates or numbers."""
    if space.kinds[column] == ColumnKind.CATEGORICAL:
        return partial(_format_category, encodings[column])
    return partial(format_value, is_timestamp=space.is_timestamp(column))


def compute_variable_values(variables: Sequence[Variable], column_values: np.ndarray) -> np.ndarray:
    """Return the values of `variables` from those of their columns. Both have shape (len(variables), n_rows)."""
    if not any(variable.part for variable in variables):
        return np.ascontiguousarray(column_values)
    return np.array([each.compute_values(values) for each, values in zip(variables, column_values, strict=True)])


@lru_cache(maxsize=16)
def get_row_order(row_count: int) -> np.ndarray:
    """Return a fixed permutation, so that a search does not depend on how the table is sorted."""
    return RandomStream.from_seed(0).permutation(row_count)


def mask_sentinels(column_values: np.ndarray, columns: Any, valid_ranges: np.ndarray) -> None:
    """Set the values outside `valid_ranges` to NaN in `column_values`, of shape (len(columns), n_rows).

    Zeros remain, because a category often implies them.
    """
    ranges = valid_ranges[:, columns]
    for index in np.isfinite(ranges).any(axis=0).nonzero()[0]:
        values = column_values[index]
        values[((values < ranges[0, index]) | (values > ranges[1, index])) & (values != 0)] = np.nan


def complete_vocabularies(source: DataSource, encodings: ColumnEncodings, columns: Iterable[int]) -> ColumnEncodings:
    """Return `encodings` with every category of `columns` in `source`. The existing codes are unchanged."""
    encoded_columns = [column for column in columns if not isinstance(encodings.get(column), int | None)]
    if isinstance(source, InMemorySource) or not encoded_columns:  # In memory, vocabularies are already complete.
        return encodings
    collect_chunk = partial(_get_chunk_vocabularies, encoded_columns)
    return _extend_vocabularies(
        encodings, map_reduce(source, "Listing categories", collect_chunk, _extend_vocabularies)
    )


def _format_category(vocabulary: Any, code: float) -> str:
    return repr(str(vocabulary[int(code)].as_py()).removeprefix("\0"))  # see `to_category_key` for the prefix


def _get_chunk_vocabularies(columns: Sequence[int], chunk: Chunk) -> ColumnEncodings:
    return _get_vocabularies(columns, chunk.table)


def _get_vocabularies(columns: Any, table: Any) -> ColumnEncodings:
    """Return the categories of each categorical column among `columns` of the data frame `table`."""
    return table.build_column_encodings([int(each) for each in columns if table.kinds[each] == ColumnKind.CATEGORICAL])


def _extend_vocabularies(encodings: ColumnEncodings, vocabularies: ColumnEncodings) -> ColumnEncodings:
    """Return `encodings` with the new categories in `vocabularies` appended."""
    extended = dict(encodings)
    for column, vocabulary in vocabularies.items():
        if arrays := [array for array in (encodings[column], vocabulary) if len(array)]:
            extended[column] = pa.concat_arrays(arrays).unique()
    return extended


def _select_columns(space: FeatureSpace, is_eligible: np.ndarray) -> np.ndarray:
    """Return the sorted indices of the columns to examine. A wide table's categories and dates take precedence."""
    columns = (is_eligible | (space.is_categorical & ~space.is_passthrough)).nonzero()[0]
    if len(columns) <= _MAX_COLUMN_COUNT:
        return columns
    return np.sort(columns[(-space.kinds[columns]).argsort(kind="stable")[:_MAX_COLUMN_COUNT]])


def _list_date_parts(variable: Variable, table: Any) -> list[Variable]:
    """Return the year and the weekday of a date or timestamp column, and nothing for a time or duration."""
    arrow_type = table.columns[variable.column].arrow_type
    if arrow_type is None or not (pa.types.is_date(arrow_type) or pa.types.is_timestamp(arrow_type)):
        return []
    zone = "" if getattr(arrow_type, "tz", None) is None else " in UTC"
    return [Variable(variable.column, f"{part}({variable.name}{zone})", part) for part in DatePart]
