"""Detect sentinels: values beyond a column's regular range that stand for "unknown", such as −999 or a weight of 0."""

import math
from bisect import bisect_left
from itertools import accumulate
from operator import neg

import numpy as np

from cmote._constraints.base import Sentinels, format_value, join_words
from cmote._constraints.column_profile import MAX_LEVEL_COUNT, ColumnProfile
from cmote._constraints.inference_sample import MIN_ROW_COUNT, InferenceSample
from cmote._constraints.univariate import RangeConstraint
from cmote._preprocessing.outliers import SENTINEL_VALUES

SENTINEL_CANDIDATES = {0.0, 9.0, 99.9, 999.9, -99.9, -999.9, -9.99, -99.99}
SENTINEL_CANDIDATES |= set(map(float, [*range(-9, 0), *SENTINEL_VALUES, *-SENTINEL_VALUES]))
SENTINEL_CANDIDATES |= {float(np.float32(value)) for value in SENTINEL_CANDIDATES if value % 1}
_MAX_SENTINELS_PER_END = 4
_MAX_EXAMINED_LEVELS = _MAX_SENTINELS_PER_END + MIN_ROW_COUNT  # the sentinels and the tail next to them
_MIN_REPEAT_COUNT = 3
_MIN_PRICE_LIST_DISTANCE_RATIO = 3


def exclude_sentinels(
    sample: InferenceSample,
    indices: np.ndarray,
    profiles: list[ColumnProfile],
    all_levels: np.ndarray,
    all_counts: np.ndarray,
) -> tuple[list[RangeConstraint], list[int]]:
    """Remove the sentinels and outliers of `sample.columns[indices]` from the sample's ranges and values, in place.

    The last three arguments are the result of `profile_columns` for those columns. Return the range constraints, and
    the indices into `profiles` of the columns that changed.
    """
    space = sample.space
    columns = sample.columns[indices]
    constraints = []
    changed_profiles = []
    extremes = space.extremes.transpose(2, 0, 1).take(columns, axis=0).tolist()
    minimum_counts = all_counts[:, 0].tolist()
    for profile_index, (index, column) in enumerate(zip(indices.tolist(), columns.tolist(), strict=True)):
        low_extremes, high_extremes = extremes[profile_index]
        outliers = space.outliers.get(column, ())
        is_minimum_repeated = minimum_counts[profile_index] >= _MIN_REPEAT_COUNT
        if not (
            outliers
            or _may_have_sentinel(low_extremes, -1, is_minimum_repeated)
            or _may_have_sentinel(high_extremes, 1, is_minimum_repeated)
        ):
            continue
        distinct_count = int(profiles[profile_index].distinct_count)
        levels = all_levels[profile_index, :distinct_count]
        counts = all_counts[profile_index, :distinct_count]
        low_sentinels, low = _find_sentinels(low_extremes, -1, levels, counts)
        high_sentinels, high = _find_sentinels(high_extremes, 1, levels[::-1], counts[::-1])
        low = max(low, sample.lows[index])
        high = min(high, sample.highs[index])
        if not (low_sentinels or high_sentinels or outliers) or low >= high:
            continue
        sample.lows[index] = low
        sample.highs[index] = high
        values = sample.column_values[index]
        values[(values < low) | (values > high)] = np.nan
        sample.narrowed_columns.append(column)
        changed_profiles.append(profile_index)
        excluded_values = sorted({*low_sentinels, *high_sentinels, *outliers})
        # A single outlier is excluded from interpolation, but creates no RangeConstraint.
        if any(value in SENTINEL_CANDIDATES or counts[levels == value].sum() > 1 for value in excluded_values):
            name = sample.get_column_name(column)
            is_timestamp = space.is_timestamp(column)
            sample.sentinels[column] = Sentinels(name, excluded_values, is_timestamp)
            *choices, low_text, high_text = (
                format_value(value, is_timestamp) for value in [*excluded_values, low, high]
            )
            description = f"{name} is {join_words([*choices, f'from {low_text} to {high_text}'], 'or')}"
            constraint = RangeConstraint(column, description, low, high, excluded_values)
            # An end that is among the full table's extremes has been verified already.
            constraint.needs_verification = -low not in low_extremes or high not in high_extremes
            constraints.append(constraint)
    return constraints, changed_profiles


def _may_have_sentinel(extremes: list[float], sign: int, is_minimum_repeated: bool) -> bool:
    """Return whether the lower (`sign` −1) or upper (`sign` 1) end of a column is worth searching for sentinels.

    `extremes` holds the three outermost distinct values at that end, multiplied by `sign`, in descending order.
    """
    first, second, third = extremes
    if sign * first not in SENTINEL_CANDIDATES or third == -math.inf:
        return False
    is_isolated = first - second > second - third
    if sign * first == 0 and sign < 0:  # A minimum of 0 is common, so it must also be repeated.
        return is_isolated and is_minimum_repeated
    return is_isolated or (sign * second in SENTINEL_CANDIDATES and first != 9)


def _find_sentinels(
    extremes: list[float], sign: int, all_levels: np.ndarray, all_counts: np.ndarray
) -> tuple[list[float], float]:
    """Return the sentinels at one end of a column, and the outermost regular value at that end.

    `extremes` (of the full table) are multiplied by `sign`. They and `all_levels` (of the sample) start at that end.
    """
    if sign * extremes[0] not in SENTINEL_CANDIDATES or not len(all_levels):
        return [], sign * extremes[0] + 0.0
    levels = [sign * level for level in all_levels[:_MAX_EXAMINED_LEVELS].tolist()]
    counts = all_counts[:_MAX_EXAMINED_LEVELS].tolist()
    opposite_end = sign * float(all_levels[-1])
    ends = sorted({*extremes, *levels[: _MAX_SENTINELS_PER_END + 1]} - {-math.inf}, reverse=True)
    sentinel_count = 0
    for count in range(1, min(_MAX_SENTINELS_PER_END, len(ends) - 1) + 1):
        candidate = ends[count - 1]
        regular_end = ends[count]
        if sign * candidate not in SENTINEL_CANDIDATES:
            break
        first_regular = bisect_left(levels, -regular_end, key=neg)
        level_count = len(all_levels) - first_regular
        if level_count < 4:
            break
        separation = candidate - regular_end
        regular_width = regular_end - opposite_end
        # The tail holds the next MIN_ROW_COUNT rows, and at least 4 distinct values.
        tail_end = first_regular + bisect_left(list(accumulate(counts[first_regular:])), MIN_ROW_COUNT)
        tail_end = max(min(tail_end, len(levels) - 1), first_regular + 3)
        tail_width = regular_end - levels[tail_end]
        is_repeated = sum(counts[:first_regular]) >= _MIN_REPEAT_COUNT
        # For example, −1 in a wide column that is otherwise non-negative.
        is_only_negative = sign < 0 and regular_end <= 0 < candidate and regular_width > 30 * candidate
        # Levels that skip integers, such as the prices 9, 19, 29 and 49, make 99 one more level unless it is far out.
        if sign > 0 and level_count <= MAX_LEVEL_COUNT and regular_width > 1.5 * level_count:
            if separation > _MIN_PRICE_LIST_DISTANCE_RATIO * regular_width:
                sentinel_count = count
        elif separation > 2 * regular_width or (is_repeated and (separation > tail_width or is_only_negative)):
            sentinel_count = count
    # Adding 0.0 turns -0.0 into 0.0.
    return [sign * end + 0.0 for end in ends[:sentinel_count]], sign * ends[sentinel_count] + 0.0
