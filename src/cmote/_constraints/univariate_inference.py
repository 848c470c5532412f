"""Infer the single-column constraints of a sample."""

import math
from collections.abc import Iterator
from itertools import pairwise

import numpy as np

from cmote._constraints.base import DataConstraint
from cmote._constraints.column_profile import ColumnProfile, profile_columns
from cmote._constraints.inference_sample import MAX_RELATED_COLUMNS, MIN_ROW_COUNT, InferenceSample
from cmote._constraints.precision import MAX_SCALE, MAX_STEP_ERROR
from cmote._constraints.sentinels import SENTINEL_CANDIDATES, exclude_sentinels
from cmote._constraints.univariate import (
    AllowedValuesConstraint,
    IntegerConstraint,
    IntegerDateConstraint,
    OrdinalConstraint,
    PointMassConstraint,
    StepConstraint,
    is_fractional,
)
from cmote._tables.base import ColumnKind

_PREFILTER_ROW_COUNT = 48
_MIN_ROWS_PER_LEVEL = 5
_MIN_YYYYMM = 1e5
_MIN_YYYYMMDD = 1e7
_MAX_FIXED_DAY = 28  # Every month has this day.


def select_profiled_columns(sample: InferenceSample) -> np.ndarray:
    """Return the indices into `sample.columns` of the columns that are worth profiling.

    These are not floats, or a few rows show a missing value, a repeated value, a possible sentinel or round numbers.
    """
    space = sample.space
    columns = sample.columns
    is_narrow = len(columns) <= MAX_RELATED_COLUMNS  # Profiling all columns is then faster than selecting some.
    is_selected = space.kinds[columns] != ColumnKind.FLOAT
    if is_narrow and np.count_nonzero(is_selected):
        return np.arange(len(columns))
    sorted_values = sample.prefilter_values[:, :_PREFILTER_ROW_COUNT].copy()
    sorted_values.sort()
    is_increasing = sorted_values[:, 1:] > sorted_values[:, :-1]
    if np.count_nonzero(is_increasing) < is_increasing.size:
        if is_narrow:
            return np.arange(len(columns))
        is_selected |= ~is_increasing.all(axis=1)
    values = sorted_values[:, 1::6]
    tolerances = sample.relative_tolerances[columns, None]
    scales = MAX_SCALE
    if tolerances.max(initial=0) > 1e-10:  # float32 and float16 resolve fewer decimals.
        scales = np.minimum(10.0 ** np.floor(np.log10(MAX_STEP_ERROR / tolerances / abs(values))), scales)
    is_selected |= is_fractional(values * scales, tolerances).sum(axis=1) <= 1
    minimums = space.minimums[columns].tolist()
    maximums = space.maximums[columns].tolist()
    if not (SENTINEL_CANDIDATES.isdisjoint(minimums) and SENTINEL_CANDIDATES.isdisjoint(maximums)):
        is_selected |= [
            minimum in SENTINEL_CANDIDATES or maximum in SENTINEL_CANDIDATES
            for minimum, maximum in zip(minimums, maximums, strict=True)
        ]
    return is_selected.nonzero()[0]


def infer_mostly_zero_constraints(sample: InferenceSample) -> Iterator[DataConstraint]:
    """Yield the constraints that cover all mostly-zero columns of a wide table together."""
    columns = sample.mostly_zero_columns
    columns_label = f"each of the {len(columns):,} mostly-zero columns"
    yield PointMassConstraint(columns.tolist(), columns_label, 0)
    float_columns = columns[sample.space.kinds[columns] == ColumnKind.FLOAT]
    constraint = IntegerConstraint(float_columns.tolist(), columns_label)
    values = sample.values[:, float_columns]
    has_enough_values = (values != 0).sum() >= MIN_ROW_COUNT
    if has_enough_values and constraint.find_violations(values.T).sum() <= sample.max_violation_count:
        yield constraint


def infer_column_constraints(sample: InferenceSample, indices: np.ndarray) -> Iterator[DataConstraint]:
    """Yield the range, step, ordinal and point-mass constraints of `sample.columns[indices]`.

    As a side effect, sentinels and outliers are removed from `sample`.
    """
    columns = sample.columns[indices]
    tolerances = sample.relative_tolerances[columns]
    sorted_values = sample.column_values[indices]
    sorted_values.sort()
    profiles, all_levels, all_counts = profile_columns(sorted_values, tolerances, sample.max_violation_count)
    range_constraints, changed = exclude_sentinels(sample, indices, profiles, all_levels, all_counts)
    yield from range_constraints
    if changed:
        sorted_values = np.sort(sample.column_values[indices[changed]])
        new_profiles, all_levels[changed], all_counts[changed] = profile_columns(
            sorted_values, tolerances[changed], sample.max_violation_count
        )
        for index, profile in zip(changed, new_profiles, strict=True):
            profiles[index] = profile

    column_properties = zip(
        columns.tolist(),
        profiles,
        tolerances.tolist(),
        sample.ticks_per_unit[columns].tolist(),
        sample.is_temporal[columns].tolist(),
        strict=True,
    )
    for index, (column, profile, tolerance, ticks_per_unit, is_temporal) in enumerate(column_properties):
        if profile.value_count < MIN_ROW_COUNT:
            continue
        name = sample.get_column_name(column)
        step_constraint = None
        is_implied_by_dtype = profile.multiple == 1 and profile.scale >= ticks_per_unit
        if profile.scale and not is_implied_by_dtype:
            step_constraint = _make_step_constraint(column, name, profile, tolerance, is_temporal)
        ordinal_constraint: OrdinalConstraint | None = None
        if not is_temporal and (profile.has_skipped_steps or profile.median_level > _MIN_YYYYMM):
            levels = all_levels[index, : int(profile.distinct_count)]
            counts = all_counts[index, : int(profile.distinct_count)]
            if profile.median_level * tolerance < 1:  # float32 cannot hold the last digit of YYYYMMDD.
                ordinal_constraint = _infer_date_constraint(column, name, profile, levels, counts)
            ordinal_constraint = ordinal_constraint or _infer_allowed_values(column, name, profile, levels, counts)
        if ordinal_constraint:
            ordinal_constraint.step_constraint = step_constraint
        if constraint := ordinal_constraint or step_constraint:
            yield constraint
        if profile.has_point_mass and not isinstance(ordinal_constraint, AllowedValuesConstraint):
            yield PointMassConstraint([column], name, profile.mode, is_temporal and sample.space.is_timestamp(column))


def _make_step_constraint(
    column: int, name: str, profile: ColumnProfile, tolerance: float, is_temporal: bool
) -> StepConstraint:
    """Return the column's step constraint, with a chain of finer steps as its fallbacks."""
    if profile.multiple == 1 and profile.exact_scale == profile.scale:  # No grid in the sample is finer.
        return StepConstraint(column, name, profile.scale, tolerance, is_temporal=is_temporal)
    exact_scale = profile.exact_scale or profile.scale
    grids = [(profile.scale, profile.multiple), (exact_scale, profile.exact_multiple or 1), (exact_scale, 1)]
    (scale, multiple, origin), *finer_grids = [
        (scale, int(multiple), round(profile.mode * scale % multiple)) for scale, multiple in dict.fromkeys(grids)
    ]
    return StepConstraint(column, name, scale, tolerance, multiple, origin, is_temporal, finer_grids)


def _infer_date_constraint(
    column: int, name: str, profile: ColumnProfile, levels: np.ndarray, counts: np.ndarray
) -> IntegerDateConstraint | None:
    """Return a date constraint if the levels are YYYYMMDD or YYYYMM integers; otherwise None."""
    has_days = profile.median_level > _MIN_YYYYMMDD
    year = profile.median_level / (10_000 if has_days else 100)
    day = int(profile.median_level % 100) if has_days else 0
    min_level_count = 5 if has_days else 8
    if not IntegerDateConstraint.MIN_YEAR <= year < IntegerDateConstraint.MAX_YEAR or len(levels) < min_level_count:
        return None
    for fixed_day in (day, 0) if 0 < day <= _MAX_FIXED_DAY else (0,):
        constraint = IntegerDateConstraint(column, name, has_days, fixed_day)
        if counts[constraint.find_violations(levels[None])].sum() <= profile.max_violation_count:
            return constraint
    return None


def _infer_allowed_values(
    column: int, name: str, profile: ColumnProfile, levels: np.ndarray, counts: np.ndarray
) -> AllowedValuesConstraint | None:
    """Return a constraint to a few repeated levels, or None.

    A value that occurs once is a violation or, if there are too many of those, a rare level.
    """
    if not profile.has_skipped_steps or profile.value_count < _MIN_ROWS_PER_LEVEL * len(levels):
        return None
    level_counts = counts.tolist()
    singleton_count = level_counts.count(1)
    if singleton_count > profile.max_violation_count + 1:
        return None
    is_complete = singleton_count == 0 or singleton_count > profile.max_violation_count
    constraint = AllowedValuesConstraint(column, name, levels.copy() if is_complete else levels[counts > 1])
    if profile.scale:
        # The sparse tail of a count skips values by chance. Between true levels, many rows would have been expected.
        expected_row_count = 0.0
        for (low, high), (low_count, high_count) in zip(pairwise(levels.tolist()), pairwise(level_counts), strict=True):
            skipped_step_count = round((high - low) * profile.scale / profile.multiple, 0) - 1
            if skipped_step_count > 0:
                expected_row_count += skipped_step_count * math.sqrt(low_count * high_count)
        constraint.tolerates_violations = expected_row_count >= MIN_ROW_COUNT
    return constraint
