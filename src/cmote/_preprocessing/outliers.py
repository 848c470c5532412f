"""Detect outliers, such as typing errors or the sentinel −999, that would dominate the min-max scaling of a column."""

import numpy as np

from cmote._preprocessing.column_statistics import EXTREME_COUNT, NEGATED, POSITIVE
from cmote._utils.jit import jit_inline

# The minimum distance of an outlier from the next value, as a multiple of the range of the inliers.
_SENTINEL_DISTANCE_RATIO = 3
_DEFAULT_DISTANCE_RATIO = 10
_LOW_CARDINALITY_DISTANCE_RATIO = 1000  # fewer than 6 distinct values can legitimately have any spacing
# A column with a smaller range cannot contain a sentinel, nor an outlier among fewer than 6 distinct values.
_MIN_SENTINEL_RANGE = 80

# 99, 98, 97, 999, 998, 997 and so on. Their negatives are sentinels too.
SENTINEL_VALUES = np.array([10.0**digits - offset for digits in range(2, 13) for offset in (1, 2, 3)])


@jit_inline
def count_outliers(extremes: np.ndarray, column: int, is_mostly_zero: bool) -> tuple[int, int]:
    """Return the number of distinct outliers, up to two, at the low end and at the high end of a column.

    `extremes` is `ColumnExtrema.extremes`. The valid pair of counts that leaves the narrowest inlier range is chosen.
    """
    full_range = extremes[NEGATED, 0, column] + extremes[POSITIVE, 0, column]
    # From the third smallest to the third largest value. It is positive if a column has at least 6 distinct values.
    inner_range = extremes[NEGATED, EXTREME_COUNT - 1, column] + extremes[POSITIVE, EXTREME_COUNT - 1, column]
    if full_range > _MIN_SENTINEL_RANGE:
        may_have_outliers = (inner_range > -np.inf) & (full_range / (1 + _SENTINEL_DISTANCE_RATIO) > inner_range)
    else:
        may_have_outliers = (inner_range > 0) & (full_range / _DEFAULT_DISTANCE_RATIO > inner_range)
    default_ratio = _DEFAULT_DISTANCE_RATIO if inner_range > 0 else _LOW_CARDINALITY_DISTANCE_RATIO
    best_low_count = best_high_count = 0
    narrowest_range = np.inf
    for low_count in range(EXTREME_COUNT if may_have_outliers else 0):
        low_limit = _compute_max_inlier_range(extremes, NEGATED, column, low_count, default_ratio, is_mostly_zero)
        for high_count in range(EXTREME_COUNT):
            high_limit = _compute_max_inlier_range(
                extremes, POSITIVE, column, high_count, default_ratio, is_mostly_zero
            )
            inlier_range = extremes[NEGATED, low_count, column] + extremes[POSITIVE, high_count, column]
            if (0 < inlier_range < narrowest_range) & (inlier_range < low_limit) & (inlier_range < high_limit):
                best_low_count, best_high_count = low_count, high_count
                narrowest_range = inlier_range
    return best_low_count, best_high_count


@jit_inline
def _compute_max_inlier_range(
    extremes: np.ndarray, end: int, column: int, count: int, default_ratio: int, is_mostly_zero: bool
) -> float:
    """Return the inlier range below which the `count` outermost values at one end of a column are outliers."""
    if count == 0:
        return np.inf
    innermost = extremes[end, count - 1, column]
    if is_mostly_zero & ((innermost == 0) | (extremes[end, 0, column] == 0)):  # a zero in most rows is no outlier
        return 0.0
    ratio = default_ratio
    for index in range(len(SENTINEL_VALUES)):
        ratio = _SENTINEL_DISTANCE_RATIO if abs(innermost) == SENTINEL_VALUES[index] else ratio
    return (innermost - extremes[end, count, column]) / ratio
