"""Constraints on the parts of a date: the weekdays that occur, and equations and inequalities with the year."""

from collections.abc import Iterator, Sequence
from itertools import compress

import numpy as np

from cmote._constraints.base import format_number, join_words
from cmote._constraints.row_constraint import RowConstraint, get_violation_limit
from cmote._constraints.variables import (
    SECONDS_PER_DAY,
    DatePart,
    Variable,
    VariableSample,
    compute_variable_values,
    get_row_order,
)
from cmote._tables.base import ColumnKind

_WEEKDAY_NAMES = "Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday", "Sunday"
_MIN_WEEKDAY_EVIDENCE = 12  # the negative logarithm of the probability that the weekdays are absent by chance
_MIN_VARYING_ROW_COUNT = 24  # rows in which each term of an equation differs from its median
_PREFILTER_ROW_COUNT = 9
_MAX_SAMPLE_VIOLATION_COUNT = 5


class _CountedConstraint(RowConstraint):
    """A constraint that is its own `Candidate`: it is verified by counting the rows that violate it."""

    def summarize(self, column_values: np.ndarray) -> np.ndarray:
        is_covered = ~np.isnan(column_values).any(axis=0)
        return np.count_nonzero([self.find_violations(column_values), is_covered], axis=1)

    def merge(self, earlier: np.ndarray, later: np.ndarray) -> np.ndarray:
        return earlier + later

    def verify(self, summary: np.ndarray) -> RowConstraint | None:
        violation_count, row_count = summary
        return self if violation_count <= get_violation_limit(row_count) else None


class WeekdayConstraint(_CountedConstraint):
    """A date never falls on the `excluded_weekdays`, counted from 0 for Monday."""

    def __init__(self, weekday: Variable, excluded_weekdays: Sequence[int]) -> None:
        names = join_words([_WEEKDAY_NAMES[each] for each in excluded_weekdays], "or")
        super().__init__([weekday.column], f"{weekday.name} is not {names}")
        self.weekday = weekday
        self.excluded_weekdays = excluded_weekdays

    def find_violations(self, column_values: np.ndarray) -> np.ndarray:
        return np.equal.outer(self.excluded_weekdays, self.weekday.compute_values(column_values[0])).any(axis=0)


class YearEquality(_CountedConstraint):
    """first = year − sign × second + constant, such as an age from a date and a year of birth."""

    def __init__(self, first: Variable, second: Variable, year: Variable, sign: int, constant: float) -> None:
        description = f"{first.name} = {year.name} {'−' if sign > 0 else '+'} {second.name}"
        if constant:
            description += f" {'+' if constant > 0 else '−'} {format_number(abs(constant))}"
        super().__init__([first.column, second.column, year.column], description)
        self.variables = first, second, year
        self.sign = sign
        self.constant = constant

    def find_violations(self, column_values: np.ndarray) -> np.ndarray:
        first, second, year = compute_variable_values(self.variables, column_values)
        return abs(first + self.sign * second - year - self.constant) > 0


class YearInequality(_CountedConstraint):
    """lower ≤ upper, where at least one of them is the year of a date."""

    def __init__(self, lower: Variable, upper: Variable) -> None:
        super().__init__([lower.column, upper.column], f"{lower.name} ≤ {upper.name}")
        self.variables = lower, upper

    def find_violations(self, column_values: np.ndarray) -> np.ndarray:
        return np.greater(*compute_variable_values(self.variables, column_values))


def iter_calendar_candidates(sample: VariableSample) -> Iterator[_CountedConstraint]:
    """Yield the constraints on weekdays and years that hold in `sample`."""
    max_violation_count = min(get_violation_limit(sample.table_row_count), _MAX_SAMPLE_VIOLATION_COUNT)
    for index, variable in enumerate(sample.date_parts, sample.whole_column_count):
        if variable.part == DatePart.WEEKDAY:
            yield from _iter_weekday_constraints(sample, index, max_violation_count)
        elif others := _list_comparable_variables(sample, index):
            yield from _iter_year_equalities(sample, index, others, max_violation_count)
            yield from _iter_year_inequalities(sample, index, others, max_violation_count)


def _iter_weekday_constraints(
    sample: VariableSample, index: int, max_violation_count: int
) -> Iterator[WeekdayConstraint]:
    """Yield a constraint if some values of the weekday variable `index` are absent from many distinct dates."""
    weekday = sample.get_variable(index)
    is_date = ~np.isnan(sample.values[index])
    counts = np.bincount(sample.values[index, is_date].astype(np.int64), minlength=len(_WEEKDAY_NAMES))
    excluded_weekdays = (counts <= min(max_violation_count, int(counts.max()) // 50)).nonzero()[0].tolist()
    if 0 < len(excluded_weekdays) < len(counts):
        dates = sample.values[(sample.columns == weekday.column).argmax(), is_date]
        days = np.unique(dates // SECONDS_PER_DAY)
        # The probability that as many days, drawn from the same period without replacement, avoid those weekdays.
        remaining_counts = days[-1] - days[0] + 1 - np.arange(len(days))
        excluded_count = remaining_counts[0] // len(counts) * len(excluded_weekdays)
        if np.log1p(-excluded_count / np.maximum(remaining_counts, excluded_count + 1)).sum() <= -_MIN_WEEKDAY_EVIDENCE:
            yield WeekdayConstraint(weekday, excluded_weekdays)


def _list_comparable_variables(sample: VariableSample, index: int) -> list[int]:
    """Return the numbers and earlier years that the year `index` may be related to."""
    is_number = sample.space.is_interpolated & (sample.space.kinds != ColumnKind.TEMPORAL)
    numbers = is_number[sample.columns].nonzero()[0].tolist()
    earlier_parts = range(sample.whole_column_count, index)
    return numbers + [other for other in earlier_parts if sample.get_variable(other).part == DatePart.YEAR]


def _iter_year_equalities(
    sample: VariableSample, index: int, indices: list[int], max_violation_count: int
) -> Iterator[YearEquality]:
    """Yield the equalities in which two of the variables `indices` add or subtract to the year `index`."""
    year = sample.get_variable(index)
    date_rows = (~np.isnan(sample.values[index])).nonzero()[0]
    if len(date_rows) < 2 * _MIN_VARYING_ROW_COUNT or not _is_varying(sample.values[index, date_rows]):
        return
    prefilter_rows = date_rows[:: len(date_rows) // _PREFILTER_ROW_COUNT]
    terms = sample.values[indices][:, prefilter_rows]
    for sign in 1, -1:
        residuals = terms[:, None] + sign * terms - sample.values[index, prefilter_rows]
        change_counts = (abs(np.diff(residuals)) > 0).sum(axis=2)  # One violating row causes two changes.
        for first, second in np.argwhere(change_counts <= 2).tolist():
            if first == second or (sign > 0 and first > second):
                continue
            values = sample.values[[indices[first], indices[second], index]]
            values = values[:, ~np.isnan(values).any(axis=0)]
            if values.shape[1] and all(map(_is_varying, values)):
                row_residuals = values[0] + sign * values[1] - values[2]
                constant = float(np.median(row_residuals))
                if np.count_nonzero(row_residuals != constant) <= max_violation_count:
                    variables = sample.get_variable(indices[first]), sample.get_variable(indices[second])
                    yield YearEquality(*variables, year, sign, constant)


def _iter_year_inequalities(
    sample: VariableSample, index: int, others: list[int], max_violation_count: int
) -> Iterator[YearInequality]:
    """Yield the inequalities between the year `index` and the variables `others` that unrelated rows would violate."""
    differences = sample.values[others] - sample.values[index]
    shuffled_differences = sample.values[others] - sample.values[index, get_row_order(differences.shape[1])]
    related_pairs = [set(each.columns) for each in sample.constraint_set.constraints if len(each.columns) == 2]
    for sign in 1, -1:
        holds = (sign * differences > 0).sum(axis=1) <= max_violation_count
        holds &= (sign * shuffled_differences > 0).sum(axis=1) >= _MIN_VARYING_ROW_COUNT + 8 * max_violation_count
        holds &= (sign * differences < 0).sum(axis=1) > max_violation_count  # Equal variables determine each other.
        for other in compress(others, holds):
            variables = [sample.get_variable(other), sample.get_variable(index)][::sign]
            if {variable.column for variable in variables} not in related_pairs:
                yield YearInequality(*variables)


def _is_varying(values: np.ndarray) -> bool:
    """Return whether enough of the non-missing `values` differ from their median to be evidence for an equality."""
    return bool(np.count_nonzero(values != np.sort(values)[len(values) // 2]) >= _MIN_VARYING_ROW_COUNT)
