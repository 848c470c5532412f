"""Fit the most exact equality that the rows satisfy to a candidate dependence among columns."""

import math
from collections.abc import Sequence
from enum import Enum, auto
from functools import cached_property, reduce
from operator import mul
from operator import pow as power

import numpy as np

from cmote._constraints.equations import ProductEquality, SolvableEquality, find_unique_sign
from cmote._constraints.inference_sample import MIN_ROW_COUNT, InferenceSample
from cmote._constraints.linear_dependence import LinearDependence, fit_slope, round_to_fewest_digits
from cmote._constraints.multivariate import SATISFIED, ConstraintArrays, check_until_violated

TEXT_RELATIVE_ERROR = 1e-6  # A continuous value may have been written to a file with 7 significant digits.
_MAX_EXPONENT = 3
_MAX_TRUNCATION_STEPS = 0.999  # Truncation changes a value by less than one step.
_MIN_ROUNDED_INTEGER_RANGE = 10  # An integer column with a smaller range is a count or a flag, and so exact.


class Rounding(Enum):
    """Which columns of an equality may have been rounded to their step."""

    NONE = auto()
    TARGET = auto()
    ALL = auto()


class ToleranceModel:
    """The errors that rounding and floating point may have left in each column of the table.

    `steps` holds each column's step size, or 0 if it is continuous. `is_restricted` marks the columns that cannot
    take every value on their grid.
    """

    def __init__(self, sample: InferenceSample, steps: np.ndarray, is_restricted: np.ndarray) -> None:
        self.sample = sample
        self.steps = steps
        self.is_restricted = is_restricted

    def get_tolerances(self, columns: Sequence[int], rounding: Rounding) -> list[tuple[float, float]]:
        """Return the (absolute, relative) tolerance of each of `columns`, of which the first is the target."""
        input_errors, exact_errors, rounded_errors = self._column_errors
        target, *inputs = columns
        step = float(self.steps[target] * self.sample.space.is_interpolated[target])
        if rounding is Rounding.ALL:
            target_tolerance = _MAX_TRUNCATION_STEPS * step, rounded_errors[target]
            return [target_tolerance, *((input_errors[column], rounded_errors[column]) for column in inputs)]
        target_tolerance = step / 2 if rounding is Rounding.TARGET else 0.0, exact_errors[target]
        return [target_tolerance, *((0.0, exact_errors[column]) for column in inputs)]

    @cached_property
    def _column_errors(self) -> tuple[list[float], list[float], list[float]]:
        """Per column: the absolute error of a rounded input, and the relative errors of exact and rounded values."""
        space = self.sample.space
        dtype_errors = self.sample.relative_tolerances
        text_errors = np.minimum(TEXT_RELATIVE_ERROR, 1e-4 * (space.maximums - space.minimums) / space.magnitudes)
        rounded_errors = np.where(self.steps < 1, np.fmax(dtype_errors, text_errors), dtype_errors)
        exact_errors = np.where(self.steps > 0, dtype_errors, rounded_errors)
        is_count = (self.steps == 1) & (space.inlier_maximums - space.inlier_minimums < _MIN_ROUNDED_INTEGER_RANGE)
        input_errors = self.steps / 2 * ~is_count
        return input_errors.tolist(), exact_errors.tolist(), rounded_errors.tolist()


def fit_equality(
    equality_type: type[SolvableEquality],
    dependence: LinearDependence,
    column_values: np.ndarray,
    is_assignable: list[bool],
    tolerance_model: ToleranceModel,
) -> SolvableEquality | None:
    """Return the equality with the tightest tolerances that the rows satisfy, or None if there is none.

    `column_values` has shape (len(dependence.columns), n_rows). The equality is solved for the most suitable
    column. It has no target if `is_assignable` is False for every column that it can be solved for.
    """
    columns, weights = dependence
    if equality_type is ProductEquality:
        is_proportion = sorted(weights) == [-1, 1]  # This is also found as a linear equality.
        if is_proportion or max(map(abs, weights)) > _MAX_EXPONENT:
            return None
    if np.count_nonzero(is_missing := np.isnan(column_values)):
        column_values = column_values[:, ~is_missing.any(axis=0)]
    if column_values.shape[1] < MIN_ROW_COUNT:
        return None
    if math.isinf(sum(weights)):  # An infinite weight marks a non-integer slope between two columns.
        weights = [fit_slope(column_values[0], column_values[1]), -1.0]
    candidates = _EquationCandidates(equality_type, columns, weights, column_values, tolerance_model)
    targets = candidates.rank_targets(is_assignable)
    if not targets:
        return None
    assignable_targets = [target for target in targets if is_assignable[target]]
    equality = candidates.find_satisfied_equality(targets[0], Rounding.NONE)
    if not equality and (loosest := candidates.find_satisfied_equality(targets[0], Rounding.ALL)):
        # With large weights on integer columns the tolerance spans many steps, which rounding cannot explain.
        is_too_loose = len(columns) > 2 and max(map(abs, weights)) > 3 and tolerance_model.steps[columns].min() >= 1
        tighter = (candidates.find_satisfied_equality(target, Rounding.TARGET) for target in assignable_targets)
        equality = next(filter(None, tighter), None if is_too_loose else loosest)
    if equality:
        equality.targets = equality.targets if assignable_targets else []
        equality.rounded_tolerances = tolerance_model.get_tolerances(equality.columns, Rounding.ALL)
    return equality


class _EquationCandidates:
    """The equalities that can express one dependence. A `target` is an index into `columns`."""

    def __init__(
        self,
        equality_type: type[SolvableEquality],
        columns: list[int],
        weights: list[float],
        column_values: np.ndarray,
        tolerance_model: ToleranceModel,
    ) -> None:
        self.equality_type = equality_type
        self.columns = columns
        self.weights = weights
        self.column_values = column_values
        self.tolerance_model = tolerance_model
        self.is_product = equality_type is ProductEquality
        self.rows = np.ascontiguousarray(column_values.T)
        self.names = list(map(tolerance_model.sample.get_column_name, columns))
        self.max_violation_count = tolerance_model.sample.get_violation_limit(column_values.shape[1])

    def rank_targets(self, is_assignable: list[bool]) -> list[int]:
        """Return the indices of the columns that the equality can be solved for, in order of preference."""
        steps = self.tolerance_model.steps[self.columns].tolist()
        is_restricted = self.tolerance_model.is_restricted[self.columns].tolist()

        def get_sort_key(target: int) -> tuple[float, ...]:
            has_unique_sign = find_unique_sign(_move_to_front(self.weights, target)) == 0
            weighted_step = 0 if self.is_product else steps[target] * abs(self.weights[target])
            return (
                not is_assignable[target],
                steps[target] > 0,
                weighted_step,
                not has_unique_sign,
                is_restricted[target],
                -target,
            )

        targets = (index for index, weight in enumerate(self.weights) if not self.is_product or abs(weight) == 1)
        return sorted(targets, key=get_sort_key)

    def make_equality(self, target: int, rounding: Rounding, constant: float) -> SolvableEquality:
        """Return the equality solved for `target`, with the tolerances that `rounding` implies."""
        columns = _move_to_front(self.columns, target)
        names = _move_to_front(self.names, target)
        weights = _move_to_front(self.weights, target)
        tolerances = self.tolerance_model.get_tolerances(columns, rounding)
        return self.equality_type(columns, names, weights, constant, tolerances, rounding is Rounding.ALL)

    def find_satisfied_equality(self, target: int, rounding: Rounding) -> SolvableEquality | None:
        """Return an equality that the rows satisfy, without a constant if possible; or None."""
        identity = 1.0 if self.is_product else 0.0
        equality = self.make_equality(target, rounding, identity)
        if self._is_satisfied(equality):
            return equality
        if self._fitted_constant == identity:
            return None
        equality = self.make_equality(target, rounding, self._fitted_constant)
        return equality if self._is_satisfied(equality) else None

    def _is_satisfied(self, equality: SolvableEquality) -> bool:
        """Return whether enough rows satisfy `equality`, and at most `max_violation_count` violate it."""
        arrays = ConstraintArrays.from_constraints([equality], list(map(self.columns.index, equality.columns)))
        statuses, violation_counts = check_until_violated(arrays, self.rows, None, self.max_violation_count)
        if violation_counts[0] > self.max_violation_count:
            return False
        return bool(np.count_nonzero(statuses == SATISFIED) >= MIN_ROW_COUNT)

    @cached_property
    def _fitted_constant(self) -> float:
        """The median of the weighted sum or product over the rows, rounded; NaN if too few rows have one."""
        if self.is_product:  # numpy has fast paths for the scalar exponents ±1 and 2.
            results: np.ndarray = reduce(mul, map(power, self.column_values, self.weights, strict=True))
            is_usable = np.isfinite(results) & (results != 0)
        else:
            results = (self.column_values * np.array(self.weights)[:, None]).sum(axis=0)
            is_usable = np.isfinite(results)
        results = np.sort(results[is_usable])
        if len(results) < MIN_ROW_COUNT:
            return math.nan
        low, median, high = get_central_quantiles(results)
        return round_to_fewest_digits(median, (high - low) / 8 + 1e-13 * abs(median))


def get_central_quantiles(sorted_values: np.ndarray) -> list[float]:
    """Return the 10th, 50th and 90th percentiles of a sorted array, without interpolation."""
    count = len(sorted_values)
    return sorted_values[[count // 10, count // 2, -1 - count // 10]].tolist()


def _move_to_front[Item](items: list[Item], index: int) -> list[Item]:
    """Return a copy of `items` with the item at `index` first."""
    return [items[index], *items[:index], *items[index + 1 :]]
