"""Constraints on the values of a single column: step sizes, allowed values, dates, point masses and ranges."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numba.extending import register_jitable

from cmote._constraints.base import DataConstraint, format_number, format_short_number, format_value, join_words

_TIME_UNIT_NAMES = {604_800: "week", 86_400: "day", 3600: "hour", 60: "minute", 1: "second"}  # by length in seconds
_EPOCH_YEAR = 1970


class StepConstraint(DataConstraint):
    """Values lie on the grid (origin + k × multiple) / scale, for integer k. `scale` is a power of ten.

    `tolerance` is the relative error allowed in a value. The values of a temporal column are in seconds. The
    fallbacks have the (scale, multiple, origin) of each of `finer_grids` in turn.
    """

    def __init__(
        self,
        column: int,
        name: str,
        scale: float,
        tolerance: float,
        multiple: int = 1,
        origin: int = 0,
        is_temporal: bool = False,
        finer_grids: Sequence[tuple[float, int, int]] = (),
    ) -> None:
        self.columns = [column]
        self.name = name
        self.scale = scale
        self.tolerance = tolerance
        self.multiple = multiple
        self.origin = origin % multiple
        self.is_temporal = is_temporal
        self.finer_grids = finer_grids
        self.step = multiple / scale

    def make_fallback(self) -> StepConstraint | None:
        if not self.finer_grids:
            return None
        (scale, multiple, origin), *finer_grids = self.finer_grids
        return StepConstraint(
            self.columns[0], self.name, scale, self.tolerance, multiple, origin, self.is_temporal, finer_grids
        )

    @property
    def step_description(self) -> str:
        """The sentence's predicate, such as "in steps of 0.01"."""
        if self.is_temporal:
            unit = next((unit for unit in _TIME_UNIT_NAMES if self.step % unit == 0), 1)
            plural_suffix = "" if self.step == unit else "s"
            return f"in steps of {format_number(self.step / unit)} {_TIME_UNIT_NAMES[unit]}{plural_suffix}"
        if self.origin:
            return f"in steps of {format_number(self.step)} from {format_number(self.origin / self.scale)}"
        return "integer-valued" if self.step == 1 else f"in steps of {format_number(self.step)}"

    def describe(self) -> str:
        return f"{self.name} is {self.step_description}"

    def find_violations(self, column_values: np.ndarray) -> np.ndarray:
        return is_off_grid(column_values[0], self.scale, self.multiple, self.origin, self.tolerance)


@register_jitable
def is_fractional(values: Any, relative_tolerance: Any) -> Any:
    """Return whether a scalar, or each element of an array, differs from an integer by more than the tolerance."""
    return abs(values - np.rint(values)) > relative_tolerance * abs(values)


@register_jitable
def is_off_grid(values: Any, scale: float, multiple: float, origin: float, relative_tolerance: float) -> Any:
    """Return whether a scalar, or each element of an array, is off the grid of a StepConstraint. NaN is not."""
    step_counts = (np.rint(values * scale) - origin) / multiple
    return is_fractional(values * scale, relative_tolerance) | (np.floor(step_counts) < step_counts)


class IntegerConstraint(DataConstraint):
    """Many mostly-zero float columns hold only integers. `columns_label` names them in the sentence."""

    def __init__(self, columns: Sequence[int], columns_label: str) -> None:
        super().__init__(columns, f"{columns_label} is integer-valued")

    def find_violations(self, column_values: Any) -> np.ndarray:
        is_sparse = not isinstance(column_values, np.ndarray)
        if is_sparse and (column_values.data == np.rint(column_values.data)).all():
            return np.zeros(column_values.shape[1], bool)
        return (abs(column_values - np.rint(column_values)) > 0).sum(axis=0) > 0


class OrdinalConstraint(DataConstraint):
    """Values come from an ordered set of unevenly spaced levels. Synthetic rows interpolate the levels' ranks.

    The fallback is the column's `step_constraint`, if it has one.
    """

    step_constraint: StepConstraint | None = None

    def make_fallback(self) -> StepConstraint | None:
        return self.step_constraint

    def to_ranks(self, values: np.ndarray) -> np.ndarray:
        """Return the rank of each value among the levels as a float, or NaN if the value is not a level."""
        raise NotImplementedError

    def to_levels(self, ranks: np.ndarray) -> np.ndarray:
        """Return the level at each integer rank."""
        raise NotImplementedError

    def find_violations(self, column_values: np.ndarray) -> np.ndarray:
        return np.isnan(self.to_ranks(column_values[0])) & ~np.isnan(column_values[0])


class AllowedValuesConstraint(OrdinalConstraint):
    """A numeric column takes only the values in the sorted array `levels`."""

    def __init__(self, column: int, name: str, levels: np.ndarray) -> None:
        self.columns = [column]
        self.name = name
        self.levels = levels

    def describe(self) -> str:
        choices = list(map(format_short_number, self.levels.tolist()))
        return f"{self.name} is {join_words(choices, 'or', max_items=len(choices))}"

    @property
    def is_binary(self) -> bool:
        """Whether there are exactly two levels."""
        return len(self.levels) == 2

    def to_ranks(self, values: np.ndarray) -> np.ndarray:
        ranks = self.levels.searchsorted(values)
        return np.where(self.levels.take(ranks, mode="clip") == values, ranks, np.nan)

    def to_levels(self, ranks: np.ndarray) -> np.ndarray:
        return self.levels[ranks]


class KnownCategoryConstraint(DataConstraint):
    """A categorical column takes only the category `codes` that occur in the original rows."""

    def __init__(self, column: int, name: str, codes: np.ndarray) -> None:
        self.codes = np.unique(codes)
        super().__init__([column], f"{name} is one of its categories")

    def find_violations(self, column_values: np.ndarray) -> np.ndarray:
        return ~np.isin(column_values[0], self.codes) & ~np.isnan(column_values[0])


class IntegerDateConstraint(OrdinalConstraint):
    """Values are dates stored as integers: YYYYMMDD if `has_days`, otherwise YYYYMM.

    A non-zero `fixed_day` is the day of the month in every value. Ranks count days since 1970 if the day varies,
    and months otherwise.
    """

    MIN_YEAR = 1800
    MAX_YEAR = 2200  # exclusive

    def __init__(self, column: int, name: str, has_days: bool, fixed_day: int = 0) -> None:
        self.has_days = has_days
        self.fixed_day = fixed_day
        day_format = f"{fixed_day:02}" if fixed_day else "DD" if has_days else ""
        super().__init__([column], f"{name} is a date in YYYYMM{day_format} format")

    def to_ranks(self, values: np.ndarray) -> np.ndarray:
        year_factor = 10_000 if self.has_days else 100
        is_in_range = (values >= self.MIN_YEAR * year_factor) & (values < self.MAX_YEAR * year_factor)
        dates = np.where(is_in_range, values, 0).astype(np.int64)
        year_months = dates // 100 if self.has_days else dates
        ranks = (year_months // 100 - _EPOCH_YEAR) * 12 + year_months % 100 - 1
        if self.has_days and not self.fixed_day:
            ranks = ranks.view("M8[M]").astype("M8[D]").view(np.int64) + dates % 100 - 1
        # An invalid date, such as 20240132, does not survive the round trip.
        return np.where(is_in_range & (self.to_levels(ranks) == values), ranks, np.nan)

    def to_levels(self, ranks: np.ndarray) -> np.ndarray:
        months = ranks
        days: Any = self.fixed_day
        if self.has_days and not self.fixed_day:
            month_starts = ranks.view("M8[D]").astype("M8[M]")
            months = month_starts.view(np.int64)
            days = ranks - month_starts.astype("M8[D]").view(np.int64) + 1
        year_months = (months // 12 + _EPOCH_YEAR) * 100 + months % 12 + 1
        return year_months * 100 + days if self.has_days else year_months


class PointMassConstraint(DataConstraint):
    """One `value` is far more frequent than any other, so it is copied from a parent and never interpolated.

    This restricts how rows are generated; no single row can violate it. `columns_label` names the columns in the
    sentence.
    """

    needs_verification = False

    def __init__(self, columns: Sequence[int], columns_label: str, value: float, is_timestamp: bool = False) -> None:
        self.columns = list(columns)
        self.columns_label = columns_label
        self.value = value
        self.is_timestamp = is_timestamp

    def describe(self) -> str:
        return f"{self.columns_label} has a point mass at {format_value(self.value, self.is_timestamp)}"

    def find_violations(self, column_values: Any) -> np.ndarray:
        return np.zeros(column_values.shape[1], bool)


class RangeConstraint(DataConstraint):
    """Values lie in [low, high] or are among `exempt_values`, such as the sentinel −999."""

    def __init__(
        self, column: int, description: str, low: float, high: float, exempt_values: Sequence[float] = ()
    ) -> None:
        self.low = low
        self.high = high
        self.exempt_values = list(exempt_values)
        super().__init__([column], description)

    def find_violations(self, column_values: np.ndarray) -> np.ndarray:
        values = column_values[0]
        is_violated = (values < self.low) | (values > self.high)
        for exempt_value in self.exempt_values:
            is_violated &= values != exempt_value
        return is_violated
