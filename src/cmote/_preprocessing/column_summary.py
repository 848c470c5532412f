"""Derive each column's range, outliers and treatment in distances from its extrema, in one kernel call."""

from typing import NamedTuple

import numpy as np

from cmote._preprocessing.column_roles import ColumnRoles
from cmote._preprocessing.column_statistics import NEGATED, POSITIVE, ColumnExtrema
from cmote._preprocessing.outliers import count_outliers
from cmote._utils.jit import jit_no_alloc

_MIN_RANGE = 1e-307  # its reciprocal fits in float64


class ColumnSummary(NamedTuple):
    """Arrays with one entry per column. `FeatureSpace` describes those that it has too."""

    minimums: np.ndarray
    maximums: np.ndarray
    magnitudes: np.ndarray
    inlier_minimums: np.ndarray
    inlier_maximums: np.ndarray
    fill_values: np.ndarray  # an unused code for a categorical column, and 0 for any other
    weights: np.ndarray  # the factor of a numeric difference in a distance
    has_missing: np.ndarray
    is_binary: np.ndarray
    is_categorical: np.ndarray
    is_interpolated: np.ndarray
    is_compared_by_code: np.ndarray
    has_outliers: np.ndarray


_FLOAT_FIELD_COUNT = ColumnSummary._fields.index("has_missing")
_BOOLEAN_FIELD_COUNT = len(ColumnSummary._fields) - _FLOAT_FIELD_COUNT


def summarize_columns(
    extrema: ColumnExtrema, roles: ColumnRoles, row_count: int, scale: bool, detect_outliers: bool, for_new_rows: bool
) -> ColumnSummary:
    """Return the summary of every column. `scale` and `for_new_rows` are the arguments of `FeatureSpace.fit`."""
    column_count = len(roles.is_passthrough)
    numbers = np.empty((_FLOAT_FIELD_COUNT, column_count))
    flags = np.empty((_BOOLEAN_FIELD_COUNT, column_count), bool)
    summary = ColumnSummary(*numbers, *flags)
    options = bool(scale), bool(detect_outliers), bool(for_new_rows)
    _fill_summary(extrema, roles.is_passthrough, roles.is_categorical, row_count, *options, summary)
    return summary


def list_outliers(extrema: ColumnExtrema, summary: ColumnSummary) -> dict[int, tuple[float, ...]]:
    """Map the index of each column that has outliers to their sorted values."""
    outliers = {}
    for column in summary.has_outliers.nonzero()[0].tolist():
        negated_lows, highs = extrema.extremes[:, :, column].tolist()
        low_outliers = [0 - value for value in negated_lows if -value < summary.inlier_minimums[column]]
        high_outliers = [value for value in reversed(highs) if value > summary.inlier_maximums[column]]
        outliers[column] = (*low_outliers, *high_outliers)
    return outliers


@jit_no_alloc
def _fill_summary(
    extrema: ColumnExtrema,
    is_passthrough: np.ndarray,
    has_categorical_role: np.ndarray,
    row_count: int,
    scale: bool,
    detect_outliers: bool,
    for_new_rows: bool,
    out: ColumnSummary,
) -> None:
    """Write the result of `summarize_columns` into `out`."""
    extremes = extrema.extremes
    for column in range(len(is_passthrough)):
        minimum = 0.0 - extremes[NEGATED, 0, column]  # unary minus would turn 0.0 into −0.0
        maximum = extremes[POSITIVE, 0, column]
        is_feature = (not is_passthrough[column]) & (minimum <= maximum)  # false if all values are missing
        if not is_feature:
            minimum = maximum = 0.0
        magnitude = maximum if maximum > -minimum else abs(minimum)
        has_missing = is_feature & (extrema.missing_counts[column] > 0)
        is_binary = (minimum == 0) & (maximum == 1) & (extremes[POSITIVE, 1, column] == 0)
        is_binary &= not has_categorical_role[column]
        is_categorical = has_categorical_role[column] | is_binary
        is_interpolated = is_feature & (not is_categorical)

        inlier_minimum, inlier_maximum = minimum, maximum
        if is_interpolated & detect_outliers:
            low_count, high_count = count_outliers(extremes, column, 2 * extrema.zero_counts[column] >= row_count)
            inlier_minimum = 0.0 - extremes[NEGATED, low_count, column]
            inlier_maximum = extremes[POSITIVE, high_count, column]
        inlier_range = inlier_maximum - inlier_minimum

        # A 0/1 column without missing values gives the same distances as a numeric column, which is faster.
        is_varying = (inlier_range > 0) | has_missing
        is_compared_by_code = is_categorical & is_varying & ((not is_binary) | has_missing | for_new_rows)
        if scale:
            weight = (inlier_range > 0) / (inlier_range if inlier_range > _MIN_RANGE else _MIN_RANGE)
        else:
            weight = 1.0 if is_interpolated | is_binary else 0.0

        out.minimums[column] = minimum
        out.maximums[column] = maximum
        out.magnitudes[column] = magnitude
        out.inlier_minimums[column] = inlier_minimum
        out.inlier_maximums[column] = inlier_maximum
        out.fill_values[column] = 2 * magnitude + 1 if is_categorical else 0.0
        out.weights[column] = 0.0 if is_compared_by_code else weight
        out.has_missing[column] = has_missing
        out.is_binary[column] = is_binary
        out.is_categorical[column] = is_categorical
        out.is_interpolated[column] = is_interpolated
        out.is_compared_by_code[column] = is_compared_by_code
        out.has_outliers[column] = (inlier_minimum > minimum) | (inlier_maximum < maximum)
