"""Inequality constraints: one column never exceeds another."""

from collections.abc import Iterator

import numpy as np

from cmote._constraints.inference_sample import InferenceSample
from cmote._constraints.multivariate import LESS, LESS_EQUAL, MultiColumnConstraint
from cmote._utils.jit import jit_no_alloc

_PREFILTER_ROW_COUNT = 16
# An inequality is significant only if this many pairs of values from different rows violate it.
_MIN_SHUFFLED_VIOLATIONS = 15
_ROTATION_FRACTION = 0.382  # the golden section, which is unlikely to match a period in the data


class InequalityConstraint(MultiColumnConstraint):
    """Column `lower` ≤ column `upper` or, if `is_strict`, `lower` < `upper` with the former as its fallback."""

    terms = np.zeros((2, 3))

    def __init__(self, lower: int, upper: int, names: tuple[str, str], is_strict: bool = False) -> None:
        self.columns = [lower, upper]
        self.names = names
        self.kind = LESS if is_strict else LESS_EQUAL

    def make_fallback(self) -> InequalityConstraint | None:
        return InequalityConstraint(self.columns[0], self.columns[1], self.names) if self.kind == LESS else None

    def describe(self) -> str:
        return (" < " if self.kind == LESS else " ≤ ").join(self.names)


def may_have_inequalities(sample: InferenceSample) -> bool:
    """Return whether any pair of columns is ordered in the sample. A few rows usually suffice to rule that out."""
    rows = sample.prefilter_values[:, : 2 * _PREFILTER_ROW_COUNT].T.copy()
    violation_counts = (rows[:, :, None] > rows[:, None]).sum(axis=0, dtype=np.int8)
    is_ordered = violation_counts <= min(sample.max_violation_count, 1)
    is_ordered &= sample.highs[:, None] > sample.lows
    if np.count_nonzero(is_ordered) <= len(is_ordered):  # Only the diagonal is set.
        return False
    lowers, uppers = (is_ordered & ~np.eye(len(is_ordered), dtype=bool)).nonzero()
    is_violated = sample.column_values[lowers] > sample.column_values[uppers]
    return bool((is_violated.sum(axis=1) <= sample.max_violation_count).any())


def infer_inequalities(
    sample: InferenceSample, indices: np.ndarray, steps: np.ndarray, implied_pairs: set[tuple[int, int]]
) -> Iterator[InequalityConstraint]:
    """Yield the inequalities among `sample.columns[indices]`, except those in `implied_pairs` or implied by others.

    `steps` holds each table column's step size. An inequality can be strict only between columns that have one.
    """
    columns = sample.columns[indices]
    values = sample.get_column_values(indices)
    is_ordered = np.empty((len(columns), len(columns)), bool)
    is_complete = np.empty(len(columns), bool)
    bounds = sample.lows[indices], sample.highs[indices]
    is_temporal = sample.is_temporal[columns]
    if not _mark_ordered_pairs(
        values, *bounds, is_temporal, sample.parent_count, sample.max_violation_count, is_ordered
    ):
        return
    pairs = np.empty((is_ordered.size, 3), np.int64)
    pair_count = _list_direct_pairs(values, is_ordered, is_complete, pairs)
    table_columns = columns.tolist()
    has_step = (steps > 0).tolist()
    for lower_index, upper_index, has_ties in pairs[:pair_count].tolist():
        lower = table_columns[lower_index]
        upper = table_columns[upper_index]
        is_strict = has_step[lower] and has_step[upper] and not has_ties
        if (lower, upper) not in implied_pairs or (is_strict and (upper, lower) not in implied_pairs):
            names = sample.get_column_name(lower), sample.get_column_name(upper)
            yield InequalityConstraint(lower, upper, names, is_strict)


@jit_no_alloc
def _mark_ordered_pairs(
    values: np.ndarray,
    lows: np.ndarray,
    highs: np.ndarray,
    is_temporal: np.ndarray,
    parent_count: int,
    max_violation_count: int,
    out: np.ndarray,
) -> int:
    """Set `out[a, b]` if column a ≤ column b holds within rows but often fails across rows; return the pair count.

    `values` has shape (n_columns, n_rows). Its first `parent_count` rows and the others are shuffled separately, by
    rotation, so that class differences are preserved.
    """
    row_count = values.shape[1]
    pair_count = 0
    for a in range(len(values)):
        lower = values[a]
        for b in range(len(values)):
            upper = values[b]
            is_possible = (a != b) & (highs[a] > lows[b]) & (is_temporal[a] == is_temporal[b])
            violation_count = start = 0
            while is_possible & (start < row_count):  # Each block is 4 times as long as the rows before it.
                stop = 5 * start if start else _PREFILTER_ROW_COUNT
                stop = stop if stop < row_count else row_count
                for row in range(np.uint64(start), np.uint64(stop)):
                    violation_count += lower[row] > upper[row]
                is_possible = violation_count <= max_violation_count
                start = stop
            missing_count = _MIN_SHUFFLED_VIOLATIONS + 4 * violation_count  # shuffled violations still to be found
            row = 0
            while is_possible & (missing_count > 0) & (row < row_count):
                start = 0 if row < parent_count else parent_count
                stop = parent_count if row < parent_count else row_count
                other_row = row + int(_ROTATION_FRACTION * (stop - start))
                missing_count -= lower[row] > upper[other_row if other_row < stop else other_row - (stop - start)]
                row += 1
            out[a, b] = missing_count == 0
            pair_count += missing_count == 0
    return pair_count


@jit_no_alloc
def _list_direct_pairs(values: np.ndarray, is_ordered: np.ndarray, is_complete: np.ndarray, out: np.ndarray) -> int:
    """Write (a, b, whether a equals b in some row) for each ordered pair that others do not imply; return their count.

    a ≤ m and m ≤ b imply a ≤ b, unless m has missing values or equals a or b. `is_complete` is a workspace.
    """
    for column in range(len(values)):
        missing_count = 0
        for row in range(values.shape[1]):
            missing_count += np.isnan(values[column, row])
        is_complete[column] = missing_count == 0
    pair_count = 0
    for a in range(len(values)):
        for b in range(len(values)):
            is_direct = is_ordered[a, b]
            for middle in range(len(values) if is_direct else 0):
                is_above_a = is_ordered[a, middle] > is_ordered[middle, a]
                is_below_b = is_ordered[middle, b] > is_ordered[b, middle]
                is_direct &= not (is_above_a & is_below_b & is_complete[middle])
            if is_direct:
                tie_count = 0
                for row in range(values.shape[1]):
                    tie_count += values[a, row] == values[b, row]
                out[pair_count, 0], out[pair_count, 1], out[pair_count, 2] = a, b, tie_count > 0
                pair_count += 1
    return pair_count
