"""Per-column statistics from sorted values: the step size, a point mass, and signs of a small set of levels."""

from typing import NamedTuple

import numpy as np

from cmote._constraints.inference_sample import MIN_ROW_COUNT, ROWS_PER_SAMPLE_VIOLATION
from cmote._constraints.precision import MAX_SCALE, MAX_STEP_ERROR
from cmote._constraints.univariate import is_fractional
from cmote._utils.jit import jit_inline, jit_no_alloc

MAX_LEVEL_COUNT = 20


class ColumnProfile(NamedTuple):
    """Statistics of one column. Every field is a float, because the kernel writes them into one array.

    A grid has the step `multiple / scale`, where `scale` is a power of ten, or 0 if there is no grid.
    """

    value_count: float  # non-missing values
    distinct_count: float
    max_violation_count: float
    mode: float
    median_level: float  # median of the distinct values
    has_point_mass: float  # whether the mode is a point mass
    has_skipped_steps: float  # whether there are few levels, and two frequent adjacent ones are over a step apart
    scale: float  # the grid of all but `max_violation_count` rows
    multiple: float
    exact_scale: float  # the grid of all rows
    exact_multiple: float


# Field indices of ColumnProfile, for the kernel. Each multiple follows its scale.
_VALUE_COUNT, _DISTINCT_COUNT, _MAX_VIOLATION_COUNT, _MODE, _MEDIAN_LEVEL = range(5)
_HAS_POINT_MASS, _HAS_SKIPPED_STEPS, _SCALE, _MULTIPLE, _EXACT_SCALE = range(5, 10)


def profile_columns(
    sorted_values: np.ndarray, relative_tolerances: np.ndarray, max_violation_count: int
) -> tuple[list[ColumnProfile], np.ndarray, np.ndarray]:
    """Return each column's profile, its distinct values (levels), and their counts.

    `sorted_values` has shape (n_columns, n_rows), with NaN last. The levels and the counts have the same shape;
    only the first `distinct_count` entries of each row are initialized.
    """
    statistics = np.zeros((len(sorted_values), len(ColumnProfile._fields)))
    levels, counts = np.empty((2, *sorted_values.shape))
    _fill_profiles(sorted_values, relative_tolerances, max_violation_count, levels, counts, statistics)
    return list(map(ColumnProfile._make, statistics.tolist())), levels, counts


@jit_no_alloc
def _fill_profiles(
    sorted_values: np.ndarray,
    relative_tolerances: np.ndarray,
    violation_limit: int,
    all_levels: np.ndarray,
    all_counts: np.ndarray,
    out: np.ndarray,
) -> None:
    """Write each column's levels, their counts, and the fields of its ColumnProfile into the output arrays."""
    for column in range(len(sorted_values)):
        values = sorted_values[column]
        levels = all_levels[column]
        counts = all_counts[column]
        profile = out[column]
        tolerance = relative_tolerances[column]

        value_count = distinct_count = run_start = 0
        while value_count < len(values) and not np.isnan(values[value_count]):
            is_new = (value_count == 0) | (values[value_count] != values[value_count - 1])
            distinct_count += is_new
            run_start = value_count if is_new else run_start
            levels[distinct_count - 1] = values[value_count]
            counts[distinct_count - 1] = value_count - run_start + 1
            value_count += 1

        mode_index = 0
        mode_count = second_count = third_count = 0.0  # the three highest counts
        for level in range(distinct_count):
            count = counts[level]
            if count > mode_count:
                mode_count, second_count, third_count = count, mode_count, second_count
                mode_index = level
            elif count > second_count:
                second_count, third_count = count, second_count
            elif count > third_count:
                third_count = count

        mode = levels[mode_index]
        max_violation_count = int(value_count - mode_count) // ROWS_PER_SAMPLE_VIOLATION
        max_violation_count = violation_limit if violation_limit < max_violation_count else max_violation_count
        profile[_VALUE_COUNT] = value_count
        profile[_DISTINCT_COUNT] = distinct_count
        profile[_MAX_VIOLATION_COUNT] = max_violation_count
        profile[_MODE] = mode
        profile[_MEDIAN_LEVEL] = levels[distinct_count // 2]
        if value_count < MIN_ROW_COUNT:
            continue

        is_dominant = (mode_count >= 4 * second_count) | ((mode_count >= 10 * third_count) & (distinct_count >= 10))
        is_frequent = (mode_count >= 10) & (20 * mode_count >= value_count)
        profile[_HAS_POINT_MASS] = is_dominant & is_frequent & ((distinct_count == 1) | (distinct_count > 5))

        magnitude = abs(values[value_count // 4]) + abs(values[3 * value_count // 4])
        scale = 1.0
        while distinct_count > 1 and not profile[_EXACT_SCALE] and _is_scale_detectable(scale, magnitude, tolerance):
            violation_count = 0.0
            level = 0
            while violation_count <= max_violation_count and level < distinct_count:
                violation_count += counts[level] * is_fractional(levels[level] * scale, tolerance)
                level += 1
            for field in range(_SCALE, _EXACT_SCALE + 1, 2):
                limit = max_violation_count if field == _SCALE else 0
                if violation_count <= limit and not profile[field]:
                    profile[field] = scale
                    profile[field + 1] = 1
                    if value_count - mode_count >= MIN_ROW_COUNT:
                        profile[field + 1] = _find_largest_multiple(levels, counts, distinct_count, mode, scale, limit)
            scale *= 10

        if distinct_count <= MAX_LEVEL_COUNT + max_violation_count:
            for level in range(1, distinct_count):
                skips_step = (levels[level] - levels[level - 1]) * profile[_SCALE] >= 1.5 * profile[_MULTIPLE]
                profile[_HAS_SKIPPED_STEPS] += skips_step & (counts[level] >= 3) & (counts[level - 1] >= 3)


@jit_inline
def _is_scale_detectable(scale: float, magnitude: float, relative_tolerance: float) -> bool:
    """Return whether values of this magnitude are precise enough to reveal a grid with the step 1 / `scale`."""
    return (scale <= MAX_SCALE) & (magnitude * scale * relative_tolerance <= 2 * MAX_STEP_ERROR)


@jit_inline
def _find_largest_multiple(
    levels: np.ndarray, counts: np.ndarray, distinct_count: int, mode: float, scale: float, max_violation_count: int
) -> int:
    """Return the greatest common divisor of the scaled distances from the mode, ignoring `max_violation_count` rows.

    The divisor is reduced by the level that exceeds the violation limit. That level may itself be an outlier, so
    the search is repeated from 4 starting points.
    """
    largest_divisor = 1
    for attempt in range(4 if max_violation_count else 1):
        divisor = visited_count = 0
        violation_count = 0.0
        while visited_count < distinct_count and divisor != 1:
            level = (visited_count + attempt * distinct_count // 4) % distinct_count
            distance = abs(np.rint(levels[level] * scale) - np.rint(mode * scale))
            remainder = int(distance) if distance < 2.0**53 else 0
            violation_count += counts[level] * ((remainder % divisor if divisor else remainder) != 0)
            visited_count += 1
            if violation_count > max_violation_count:
                while remainder:
                    divisor, remainder = remainder, divisor % remainder
                violation_count = 0.0
                visited_count = 0
        largest_divisor = divisor if divisor > largest_divisor else largest_divisor
    return largest_divisor
