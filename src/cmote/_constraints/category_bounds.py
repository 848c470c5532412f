"""Bounds within a category, such as the ages of an age band, or the fee of 0 in a free plan.

A table can have hundreds, so they are verified and checked together, by one kernel.
"""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

from cmote._constraints.base import format_column_name
from cmote._constraints.category_search import DENSE_EDGE, LOWER
from cmote._constraints.row_constraint import Clause, RowConstraint, get_violation_limit, join_conditions
from cmote._constraints.variables import VariableSample, make_value_formatter
from cmote._preprocessing.feature_space import FeatureSpace
from cmote._tables.base import ColumnEncodings
from cmote._utils.jit import jit_no_alloc

MIN_TABLE_EVIDENCE = 20  # see `CategorySearch`
MIN_TABLE_TIE_COUNT = 5
_MIN_RETAINED_FRACTION = 0.75  # A widened bound must still exclude this fraction of the rows that it excluded.
# The rows of a `statistics` array: counts of the category's rows, then the minimum of sign × value, if that is at
# most the limit.
_ROW_COUNT, _VIOLATION_COUNT, _TIE_COUNT, _MINIMUM = range(4)
_NO_MASK = np.empty((0, 0), bool)


class Bounds(NamedTuple):
    """Bound i says that signs[i] × number ≥ limits[i] in the rows whose key is codes[i], or in all if that is NaN."""

    keys: np.ndarray  # indices into the rows of `column_values`
    numbers: np.ndarray
    codes: np.ndarray
    signs: np.ndarray  # 1 for a lower bound, and −1 for an upper bound
    limits: np.ndarray
    clauses: np.ndarray  # the ascending index of each bound's pair of key and number

    def compute_statistics(self, column_values: np.ndarray) -> np.ndarray:
        """Return the statistics of each bound in `column_values`, with shape (4, n_bounds)."""
        statistics = np.empty((4, len(self.limits)))
        _scan_bounds(np.ascontiguousarray(column_values), self, statistics, _NO_MASK)
        return statistics


class CategoryBounds(RowConstraint):
    """Numbers lie within the `bounds` of their categories. Each pair of a number and a key is one clause."""

    def __init__(self, columns: list[int], bounds: Bounds, clauses: list[Clause]) -> None:
        super().__init__(columns)
        self.bounds = bounds
        self._clauses = clauses

    def list_clauses(self) -> list[Clause]:
        return self._clauses

    def find_clause_violations(self, column_values: np.ndarray) -> np.ndarray:
        is_violated = np.zeros((len(self._clauses), column_values.shape[1]), bool)
        _scan_bounds(np.ascontiguousarray(column_values), self.bounds, np.empty((0, 0)), is_violated)
        return is_violated


class BoundsCandidate:
    """The bounds in `flags`, whose entry i is a `CategorySearchResult.bound_flags` for keys[i] and numbers[i]."""

    def __init__(self, sample: VariableSample, keys: np.ndarray, numbers: np.ndarray, flags: np.ndarray) -> None:
        variables = np.array(sorted({*keys.tolist(), *numbers.tolist()}))
        self.columns = sample.columns[variables].tolist()
        self.space = sample.space
        self.encodings = sample.encodings
        self.sample_values = sample.values[variables]
        pairs, rows = np.divmod(np.flatnonzero(flags), flags.shape[1])
        entries, sides = (flags[pairs, rows, None] & np.array([1, 2], np.uint8)).nonzero()
        pairs = pairs[entries]
        rows = rows[entries]
        self.is_dense = (flags[pairs, rows] >> (sides + DENSE_EDGE) & 1) > 0
        signs = np.where(sides == LOWER, 1.0, -1.0)
        self.bounds = Bounds(
            keys=variables.searchsorted(keys[pairs]),
            numbers=variables.searchsorted(numbers[pairs]),
            codes=sample.values[keys[pairs], rows],
            signs=signs,
            limits=signs * sample.values[numbers[pairs], rows],
            clauses=pairs,
        )

    def summarize(self, column_values: np.ndarray) -> np.ndarray:
        return self.bounds.compute_statistics(column_values)

    def merge(self, earlier: np.ndarray, later: np.ndarray) -> np.ndarray:
        return np.vstack([(earlier + later)[:_MINIMUM], np.minimum(earlier, later)[_MINIMUM:]])

    def verify(self, summary: np.ndarray) -> CategoryBounds | None:
        row_counts, violation_counts, tie_counts, minimums = summary
        excluded_fractions = self._compute_excluded_fractions(self.bounds.limits)
        # A sample rarely holds the extreme of a continuous column, so a dense edge widens to that of the table.
        widened_fractions = self._compute_excluded_fractions(minimums)
        can_widen = self.is_dense & (widened_fractions >= _MIN_RETAINED_FRACTION * excluded_fractions)
        holds = violation_counts <= get_violation_limit(row_counts)
        holds &= self.is_dense | (tie_counts >= MIN_TABLE_TIE_COUNT)
        evidence = -row_counts * np.log1p(-np.where(can_widen, widened_fractions, excluded_fractions))
        kept = ((can_widen | holds) & (evidence >= MIN_TABLE_EVIDENCE)).nonzero()[0]
        if not len(kept):
            return None
        bounds = self.bounds._replace(limits=np.where(can_widen, minimums, self.bounds.limits))
        # A bound on a constant is completed by the opposite bound, so that it prints and holds as an equality.
        constants = kept[tie_counts[kept] == row_counts[kept]]
        indices = np.append(kept, constants)
        directions = np.append(np.ones(len(kept)), np.full(len(constants), -1.0))
        order = indices.argsort(kind="stable")
        keys, numbers, codes, signs, limits, pairs = (values[indices[order]] for values in bounds)
        is_start = np.ones(len(pairs), bool)  # of a clause
        is_start[1:] = pairs[1:] != pairs[:-1]
        clause_indices = is_start.cumsum() - 1
        bounds = Bounds(keys, numbers, codes, signs * directions[order], limits * directions[order], clause_indices)
        clauses = []
        for index, (number, key) in enumerate(zip(numbers[is_start].tolist(), keys[is_start].tolist(), strict=True)):
            columns = [self.columns[number], self.columns[key]]
            clauses.append(
                Clause(columns, partial(_describe_clause, self.space, self.encodings, columns, bounds, index))
            )
        return CategoryBounds(self.columns, bounds, clauses)

    def _compute_excluded_fractions(self, limits: np.ndarray) -> np.ndarray:
        """Return the fraction of all sampled rows, of any category, that each of `limits` excludes."""
        bounds = self.bounds._replace(codes=np.full(len(limits), np.nan), limits=limits)
        statistics = bounds.compute_statistics(self.sample_values)
        return statistics[_VIOLATION_COUNT] / statistics[_ROW_COUNT]


def _describe_clause(
    space: FeatureSpace, encodings: ColumnEncodings, columns: list[int], bounds: Bounds, clause_index: int
) -> str:
    """Return the sentence for the bounds of one clause, whose `columns` are its number and its key."""
    format_number, format_code = (make_value_formatter(space, encodings, column) for column in columns)
    number_name, key_name = (format_column_name(space.column_names[column]) for column in columns)
    ranges: dict[float, list[float]] = {}
    for index in (bounds.clauses == clause_index).nonzero()[0]:
        sign = float(bounds.signs[index])
        ranges.setdefault(float(bounds.codes[index]), [-np.inf, np.inf])[sign < 0] = sign * float(bounds.limits[index])
    phrases = {format_code(code): _describe_range(format_number, low, high) for code, (low, high) in ranges.items()}
    return f"{number_name} is {join_conditions(phrases, key_name)}"


def _describe_range(format_number: Callable[[float], str], low: float, high: float) -> str:
    """Return a phrase such as "at least 18" or "from 26 to 35"."""
    if np.isinf(low):
        return f"at most {format_number(high)}"
    if np.isinf(high):
        return f"at least {format_number(low)}"
    return format_number(low) if low == high else f"from {format_number(low)} to {format_number(high)}"


@jit_no_alloc
def _scan_bounds(column_values: np.ndarray, bounds: Bounds, statistics: np.ndarray, is_violated: np.ndarray) -> None:
    """Fill `statistics` or, if that is empty, mark the violations in `is_violated`, of shape (n_clauses, n_rows)."""
    for index in range(len(bounds.limits)):
        keys = column_values[bounds.keys[index]]
        values = column_values[bounds.numbers[index]]
        code = bounds.codes[index]
        sign = bounds.signs[index]
        limit = bounds.limits[index]
        if not len(statistics):
            mask = is_violated[bounds.clauses[index]]
            for row in range(len(values)):
                mask[row] |= (keys[row] == code) & (sign * values[row] < limit)
            continue
        covers_all_rows = np.isnan(code)
        violation_count = tie_count = inner_count = 0
        for row in range(len(values)):
            is_covered = covers_all_rows | (keys[row] == code)
            value = sign * values[row]
            violation_count += is_covered & (value < limit)
            tie_count += is_covered & (value == limit)
            inner_count += is_covered & (value > limit)
        minimum = limit if tie_count else np.inf
        # Only a violating row can lower the minimum below the limit. This loop is not vectorized.
        for row in range(len(values) if violation_count and not covers_all_rows else 0):
            if (keys[row] == code) & (sign * values[row] < minimum):
                minimum = sign * values[row]
        statistics[_ROW_COUNT, index] = violation_count + tie_count + inner_count
        statistics[_VIOLATION_COUNT, index] = violation_count
        statistics[_TIE_COUNT, index] = tie_count
        statistics[_MINIMUM, index] = minimum
