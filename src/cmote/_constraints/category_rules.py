"""Rules within a category: the search for them, and ratios. `category_bounds` has the ranges and constants."""

from collections.abc import Iterator
from itertools import count

import numpy as np

from cmote._constraints.base import format_number
from cmote._constraints.category_bounds import MIN_TABLE_EVIDENCE, MIN_TABLE_TIE_COUNT, BoundsCandidate
from cmote._constraints.category_search import (
    RELATIVE_TOLERANCE,
    CategorySearch,
    search_categories,
)
from cmote._constraints.constraint_set import STEP_ROWS
from cmote._constraints.row_constraint import (
    Candidate,
    RowConstraint,
    get_violation_limit,
    join_conditions,
    look_up_keys,
)
from cmote._constraints.variables import VariableSample, make_value_formatter

_MAX_NUMERIC_CATEGORY_COUNT = 10  # A number with at most this many steps in its range also acts as a category.
_MIN_SAMPLE_EVIDENCE = 9  # A weaker bound in the sample is not verified on the table.
_MIN_SAMPLE_TIE_COUNT = 2
_MAX_RATIO_CATEGORY_COUNT = 64
_MIN_RATIO_ROW_COUNT = 10
_MAX_RATIO_VIOLATION_FRACTION = 0.01  # in one category


class CategoryRatio(RowConstraint):
    """A number is its category's rate times a positive base, to within `step`.

    `columns` are the number, the base and the key. Refunds and free items often follow other rules.
    """

    is_solvable = True

    def __init__(self, columns: list[int], description: str, codes: np.ndarray, rates: np.ndarray, step: float) -> None:
        super().__init__(columns, description)
        self.codes = codes
        self.rates = rates
        self.step = step

    def solve(self, column_values: np.ndarray) -> np.ndarray:
        _, bases, codes = column_values
        indices, is_covered = look_up_keys(self.codes, codes)
        return np.where(is_covered & (bases > 0), self.rates[indices] * bases, np.nan)

    def find_violations(self, column_values: np.ndarray) -> np.ndarray:
        values = column_values[0]
        return abs(values - self.solve(column_values)) > _compute_tolerances(values, self.step)


class _RatioCandidate:
    """The rate of the variable `number` to `base` in each of the most frequent categories of `key`."""

    def __init__(self, sample: VariableSample, key: int, number: int, base: int, step: float) -> None:
        self.number = sample.get_variable(number)
        self.base = sample.get_variable(base)
        self.key = sample.get_variable(key)
        self.columns = [self.number.column, self.base.column, self.key.column]
        self.format_code = make_value_formatter(sample.space, sample.encodings, self.key.column)
        self.condition = "" if sample.space.minimums[self.base.column] > 0 else f", if {self.base.name} > 0"
        column_values = sample.values[[number, base, key]]
        values, bases, row_codes = column_values[:, ~np.isnan(column_values).any(axis=0) & (column_values[1] > 0)]
        codes, first_rows, counts = np.unique(row_codes, return_index=True, return_counts=True)
        codes = np.sort(codes[np.lexsort([first_rows, -counts])[:_MAX_RATIO_CATEGORY_COUNT]])
        rates = [_fit_rate(values[row_codes == code], bases[row_codes == code], step) for code in codes]
        self.unverified = CategoryRatio(self.columns, "", codes, np.array(rates), step)

    def summarize(self, column_values: np.ndarray) -> np.ndarray:
        codes = self.unverified.codes
        indices, is_covered = look_up_keys(codes, column_values[2])
        is_covered &= ~np.isnan(column_values[0]) & (column_values[1] > 0)
        masks = self.unverified.find_violations(column_values), is_covered
        return np.array([np.bincount(indices[mask], minlength=len(codes)) for mask in masks])

    def merge(self, earlier: np.ndarray, later: np.ndarray) -> np.ndarray:
        return earlier + later

    def verify(self, summary: np.ndarray) -> CategoryRatio | None:
        violation_counts, row_counts = summary
        is_large = row_counts >= _MIN_RATIO_ROW_COUNT
        holds = is_large & (violation_counts <= _MAX_RATIO_VIOLATION_FRACTION * row_counts)
        if violation_counts[holds].sum() > get_violation_limit(row_counts[holds].sum()):
            holds &= violation_counts <= get_violation_limit(row_counts)
        rates = self.unverified.rates
        if not rates[holds].any():
            return None
        codes = self.unverified.codes
        phrases = {
            self.format_code(code): f"{format_number(rate)} × {self.base.name}"
            for code, rate in zip(codes[holds].tolist(), rates[holds].tolist(), strict=True)
        }
        description = f"{self.number.name} = {join_conditions(phrases, self.key.name)}{self.condition}"
        return CategoryRatio(self.columns, description, codes[holds], rates[holds], self.unverified.step)


def iter_category_candidates(sample: VariableSample, is_related: np.ndarray) -> Iterator[Candidate]:
    """Yield the ranges and ratios that hold within categories of `sample`.

    Two variables are skipped if their entry in the square mask `is_related` says that a stronger rule ties them.
    """
    space = sample.space
    columns = sample.columns[: sample.whole_column_count]
    is_category = space.is_categorical[columns]
    scales, multiples = sample.constraint_set.column_constraints[STEP_ROWS].take(columns, axis=1)
    steps = multiples / np.where(scales > 0, scales, np.inf)
    has_few_values = (space.maximums - space.minimums)[columns] < _MAX_NUMERIC_CATEGORY_COUNT * steps
    keys = (is_category | has_few_values).nonzero()[0]
    numbers = (~is_category).nonzero()[0]
    if not len(keys) or not len(numbers):
        return
    sampled_fraction = sample.values.shape[1] / sample.table_row_count
    min_evidence = float(max(MIN_TABLE_EVIDENCE * sampled_fraction, _MIN_SAMPLE_EVIDENCE))
    min_tie_count = max(int(MIN_TABLE_TIE_COUNT * sampled_fraction), _MIN_SAMPLE_TIE_COUNT)
    search = CategorySearch(keys, numbers, steps, is_category, min_evidence, min_tie_count)
    bound_flags, has_bounds, is_proportional = search_categories(sample.values, search)
    if np.count_nonzero(has_bounds):
        key_indices, number_indices = (has_bounds & ~is_related[keys[:, None], numbers]).nonzero()
        if len(key_indices):
            yield BoundsCandidate(
                sample, keys[key_indices], numbers[number_indices], bound_flags[key_indices, number_indices]
            )
    for key, number, base in np.argwhere(is_proportional).tolist() if np.count_nonzero(is_proportional) else ():
        is_repeat = number < base and is_proportional[key, base, number]
        if not (is_repeat or is_related[numbers[number], numbers[base]]):
            yield _RatioCandidate(sample, keys[key], numbers[number], numbers[base], float(steps[numbers[number]]))


def _compute_tolerances(values: np.ndarray, step: float) -> np.ndarray:
    """Return how far each of `values` may be from rate × base. A whole step also allows for a rounded base."""
    return step + RELATIVE_TOLERANCE * abs(values)


def _fit_rate(values: np.ndarray, bases: np.ndarray, step: float) -> float:
    """Return the shortest decimal that is values / bases but for rounding, in all rows that are near the median."""
    rates = values / bases
    errors = _compute_tolerances(values, step) / abs(bases) / 2
    median_row = rates.argsort(kind="stable")[len(rates) // 2]
    is_inlier = abs(rates - rates[median_row]) <= 2 * (errors + errors[median_row])
    low = (rates - errors)[is_inlier].max()
    high = (rates + errors)[is_inlier].min()
    middle = (low + high) / 2
    if not np.isfinite(middle):
        return 0.0
    decimals = (float(f"{middle:.{digit_count}g}") for digit_count in count(1))
    return next(rate for rate in decimals if abs(rate - middle) <= abs(high - low) / 2)
