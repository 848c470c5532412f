"""The rows that constraints are inferred from: some of the classes to oversample, and a fixed sample of the rest."""

from functools import cached_property
from typing import Any

import numpy as np
lazy from scipy.sparse import vstack

from cmote._constraints.base import Sentinels, extract_columns, format_column_name, stack_columns
from cmote._constraints.precision import FLOAT32_TOLERANCE, FLOAT64_TOLERANCE, find_float32_decimal_columns
from cmote._preprocessing.feature_space import FeatureSpace
from cmote._tables.base import ColumnKind, Table
from cmote._tables.source import DataSource, find_absent, make_sample_indices

MIN_ROW_COUNT = 20  # Nothing is inferred from fewer rows.
MAX_RELATED_COLUMNS = 64  # columns that are searched for equalities and inequalities
MAX_EXACT_INTEGER = 2.0**50  # float64 arithmetic on smaller integers has bits to spare
ROWS_PER_SAMPLE_VIOLATION = 50
_ROWS_PER_TABLE_VIOLATION = 500  # A table with a true violation rate of 1 in 1,000 passes despite chance variation.
_MAX_SAMPLE_VIOLATIONS = 5
_MAX_PARENT_ROWS = 256
_MIN_PREFILTER_ROWS = 32
_MOSTLY_ZERO_DENSITY = 0.2  # In a wide table, a column with a smaller fraction of non-zero values is "mostly zero".


class InferenceSample:
    """A sample of rows, and the columns that may have constraints.

    `parent_rows` holds the classes to oversample, and `parent_indices` are those rows' sorted indices in `source`.

    Attributes
    ----------
    is_eligible : ndarray of bool, shape (n_table_columns,)
        Whether a column is interpolated, not constant, and exactly representable as float64.
    is_temporal : ndarray of bool, shape (n_table_columns,)
        Whether a column holds dates, times or durations.
    columns : ndarray of int
        Table indices of the eligible columns that are examined one by one. `lows`, `highs`, `column_values` and
        `prefilter_values` are aligned with it.
    mostly_zero_columns : ndarray of int
        The other eligible columns, which exist only in a wide table and are examined together.
    lows, highs : ndarray of shape (len(columns),)
        The range of each column's regular values. Sentinel detection narrows it in place.
    parent_count : int
        The number of parent rows in the sample.
    narrowed_columns : list of int
        The table columns whose range sentinel detection has narrowed.
    sentinels : dict
        The `Sentinels` that were detected, by table column.
    max_table_violation_count, max_violation_count : int
        How many rows of the full table, and of this sample, may violate a constraint.
    """

    def __init__(self, source: DataSource, space: FeatureSpace, parent_rows: Table, parent_indices: np.ndarray) -> None:
        self.source = source
        self.space = space
        self._parent_rows = parent_rows
        self._parent_indices = parent_indices
        self.parent_count = min(parent_rows.row_count, _MAX_PARENT_ROWS)
        self.max_table_violation_count = source.row_count // _ROWS_PER_TABLE_VIOLATION
        self.max_violation_count = min(self.max_table_violation_count, _MAX_SAMPLE_VIOLATIONS)
        self.is_eligible = space.is_interpolated & (space.minimums < space.maximums) & _is_exact_as_float(space)
        self.is_temporal = space.kinds == ColumnKind.TEMPORAL
        self.columns = self.is_eligible.nonzero()[0]
        self.mostly_zero_columns = np.empty(0, np.int64)
        if len(self.columns) > MAX_RELATED_COLUMNS and (parent_rows.is_sparse or not self._parent_values.all()):
            nonzero_counts = (self.values != 0).sum(axis=0)[self.columns]
            is_mostly_zero = nonzero_counts < _MOSTLY_ZERO_DENSITY * self.row_count
            self.mostly_zero_columns = self.columns[is_mostly_zero]
            self.columns = self.columns[~is_mostly_zero]
        self.lows = space.inlier_minimums[self.columns]
        self.highs = space.inlier_maximums[self.columns]
        self.narrowed_columns: list[int] = []
        self.sentinels: dict[int, Sentinels] = {}

    def get_column_name(self, column: int) -> str:
        """Return the name of a table column as constraints print it."""
        return format_column_name(self.space.column_names[column])

    def get_column_values(self, indices: np.ndarray) -> np.ndarray:
        """Return `column_values[indices]` for ascending `indices`. It is not a copy if they select every column."""
        return self.column_values if len(indices) == len(self.columns) else self.column_values[indices]

    def get_violation_limit(self, row_count: int) -> int:
        """Return how many of `row_count` sampled rows may violate a candidate constraint."""
        return min(self.max_violation_count, row_count // ROWS_PER_SAMPLE_VIOLATION)

    @cached_property
    def _parent_values(self) -> Any:
        """The values of up to _MAX_PARENT_ROWS parent rows."""
        rows = self._parent_rows
        if rows.row_count > _MAX_PARENT_ROWS:
            rows = rows.take(make_sample_indices(rows.row_count, _MAX_PARENT_ROWS))
        return rows.to_values(self.space.encodings)

    @cached_property
    def _parts(self) -> list[tuple[Any, np.ndarray]]:
        """The parent rows and then the rows of other classes, each as a matrix and the indices of the rows in it."""
        indices, rows = self.source.load_sample()
        other_part = rows.to_values(self.space.encodings), find_absent(indices, self._parent_indices)
        return [(self._parent_values, np.arange(self.parent_count)), other_part]

    @property
    def row_count(self) -> int:
        """The number of rows in the sample."""
        return self.parent_count + len(self._parts[1][1])

    @cached_property
    def values(self) -> Any:
        """A dense or CSR matrix of shape (n_rows, n_table_columns), with the parent rows first."""
        matrices = [values[rows] for values, rows in self._parts]
        return np.concatenate(matrices) if isinstance(matrices[0], np.ndarray) else vstack(matrices, format="csr")

    def extract_columns(self, columns: np.ndarray) -> np.ndarray:
        """Return the table `columns` of `values` as a new array of shape (len(columns), n_rows)."""
        return stack_columns(self._parts, columns)

    @cached_property
    def column_values(self) -> np.ndarray:
        """An array of shape (len(columns), n_rows). Sentinel detection replaces sentinels by NaN in place."""
        return self.extract_columns(self.columns)

    @cached_property
    def prefilter_values(self) -> np.ndarray:
        """A small sample, of shape (len(columns), n_rows), that rejects most candidate constraints cheaply."""
        row_count = max(2 * min(len(self.columns), MAX_RELATED_COLUMNS) + 16, _MIN_PREFILTER_ROWS)
        if self.parent_count >= row_count:
            return extract_columns(self._parent_values[:row_count], self.columns)
        parent_part, (other_values, other_rows) = self._parts
        return stack_columns([parent_part, (other_values, other_rows[: row_count - self.parent_count])], self.columns)

    @cached_property
    def relative_tolerances(self) -> np.ndarray:
        """Per table column, the relative error that its storage and a few arithmetic operations leave in a value."""
        tolerances = np.maximum(self._parent_rows.get_epsilons(), FLOAT64_TOLERANCE)
        for index in find_float32_decimal_columns(self.prefilter_values):
            column = self.columns[index]
            tolerances[column] = max(tolerances[column], FLOAT32_TOLERANCE)
        return tolerances

    @cached_property
    def ticks_per_unit(self) -> np.ndarray:
        """Per table column, the reciprocal of its dtype's resolution."""
        return self._parent_rows.get_ticks_per_unit()


def _is_exact_as_float(space: FeatureSpace) -> np.ndarray:
    """Return, per column, whether float64 holds its values exactly. The other columns are only interpolated."""
    is_exact = space.magnitudes < MAX_EXACT_INTEGER
    if space.encodings:
        # An integer column has an encoding only if its values are so large that an origin is subtracted.
        has_encoding = np.zeros(len(space.kinds), bool)
        has_encoding[list(space.encodings)] = True
        is_exact &= ~(has_encoding & (space.kinds == ColumnKind.INTEGER))
    return (space.kinds == ColumnKind.FLOAT) | is_exact
