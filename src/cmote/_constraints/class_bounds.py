"""Class bounds: hard limits on a column within one class, inside the column's range in the full table."""

import math
from collections.abc import Iterator

import numpy as np

from cmote._constraints.base import format_column_name, format_value
from cmote._constraints.univariate import RangeConstraint
from cmote._preprocessing.feature_space import FeatureSpace
from cmote._utils.jit import jit_no_alloc

MIN_CLASS_BOUND_ROWS = 50
_TAIL_ROW_COUNT = 24  # rows used to estimate the density at each end of a column
_ROWS_PER_OUTLIER = 1000


class ClassBound(RangeConstraint):
    """An upper or lower bound on one column within one class. `exempt_values` may lie beyond it."""

    def __init__(
        self, column: int, space: FeatureSpace, label: object, bound: float, is_upper: bool, exempt_values: list[float]
    ) -> None:
        self.columns = [column]
        self.name = format_column_name(space.column_names[column])
        self.is_timestamp = space.is_timestamp(column)
        self.label = label
        self.is_upper = is_upper
        self.low, self.high = (-math.inf, bound) if is_upper else (bound, math.inf)
        self.exempt_values = exempt_values

    def describe(self) -> str:
        operator, bound = ("≤", self.high) if self.is_upper else ("≥", self.low)
        bound_text, *exempt_texts = (format_value(value, self.is_timestamp) for value in [bound, *self.exempt_values])
        exemptions = "".join(f", unless it is {text}" for text in exempt_texts)
        return f"{self.name} {operator} {bound_text} in class {self.label!r}{exemptions}"


def detect_class_bounds(class_values: np.ndarray, column_constraints: np.ndarray) -> Iterator[tuple[int, bool, float]]:
    """Yield (column index, is_upper, bound) for each end of a column where a class's distribution is truncated.

    `class_values` has shape (n_columns, n_class_rows), and is overwritten. `column_constraints` holds those columns of
    `ConstraintSet.column_constraints`. Density falls off in a natural tail. At a bound it is about as high as further
    in, and the empty interval up to the table's limit is wide enough to have held many rows at that density.
    """
    class_values.sort()
    bounds = np.empty((len(class_values), 2))
    lows, highs, point_masses, scales, multiples = column_constraints
    _fill_bounds(class_values, lows, highs, point_masses, scales, multiples, bounds)
    for index, column_bounds in enumerate(bounds.tolist()):
        for is_upper, bound in enumerate(column_bounds):
            if not math.isnan(bound):
                yield index, bool(is_upper), bound


@jit_no_alloc
def _fill_bounds(
    sorted_values: np.ndarray,
    lows: np.ndarray,
    highs: np.ndarray,
    point_masses: np.ndarray,
    scales: np.ndarray,
    multiples: np.ndarray,
    out: np.ndarray,
) -> None:
    """Write each column's lower and upper bound, or NaN, to `out`. Sentinels and point masses are ignored."""
    for column in range(len(sorted_values)):
        values = sorted_values[column]
        count = 0
        for row in range(len(values)):
            value = values[count] = values[row]
            count += (value >= lows[column]) & (value <= highs[column]) & (value != point_masses[column])
        step = multiples[column] / scales[column] if scales[column] > 0 else 0.0
        # The end of a natural tail is sparser in a larger sample, so a larger drop in density still indicates a bound.
        max_density_ratio = 0.3 * np.log2(count) - 1.1
        for is_upper in range(2):
            out[column, is_upper] = np.nan
            if count < MIN_CLASS_BOUND_ROWS:
                continue
            first = count - 1 if is_upper else 0
            direction = -1 if is_upper else 1
            limit = highs[column] if is_upper else lows[column]
            if limit == point_masses[column]:  # Next to it, regular values start one step further in.
                limit += direction * step
            end = values[first + direction * (count // _ROWS_PER_OUTLIER)]
            tail_width = abs(values[first + direction * (count // _ROWS_PER_OUTLIER + _TAIL_ROW_COUNT)] - end)
            half_width = abs(values[first + direction * (count // 2)] - end)
            has_gap = abs(end - limit) > tail_width * 1.001 + 1e-9 * abs(end)
            if has_gap & (tail_width * (count // 2) <= max_density_ratio * _TAIL_ROW_COUNT * half_width):
                out[column, is_upper] = end
