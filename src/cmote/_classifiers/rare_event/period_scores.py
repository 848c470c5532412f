"""The scores of a model in each time period of a labeled table."""

from typing import NamedTuple

import numpy as np

_MAX_PERIOD_COUNT = 16
_NUMERIC_PERIOD_COUNT = 8
# (datetime64 unit, length, offset) of hours, days, weeks from Monday, months, quarters, years, decades.
_CALENDAR_PERIODS = (("m", 60, 0), ("D", 1, 0), ("D", 7, 4), ("M", 1, 0), ("M", 3, 0), ("Y", 1, 0), ("Y", 10, 0))


class PeriodScores(NamedTuple):
    """The rates in one period. `precision` is None without flagged rows, and `recall` without positive rows."""

    start: str
    row_count: int
    base_rate: float | None
    flagged: float | None
    precision: float | None
    recall: float | None


def compute_period_scores(
    times: np.ndarray,
    is_date: bool,
    is_positive: np.ndarray,
    is_flagged: np.ndarray,
    is_correct: np.ndarray,
    weights: np.ndarray,
) -> list[PeriodScores]:
    """Return the scores of each period, or no periods if there would be only one. Rows whose time is NaN are skipped.

    `times` are seconds since 1970 if `is_date`, and otherwise any numbers.
    """
    rows = np.flatnonzero(np.isfinite(times))
    if not len(rows):
        return []
    starts, periods = (_assign_calendar_periods if is_date else _assign_numeric_periods)(times[rows])
    totals, positives, flagged, true_positives = (
        np.bincount(periods, (weights * mask)[rows]).tolist()
        for mask in (True, is_positive, is_flagged, is_flagged & is_correct)
    )
    scores = [
        PeriodScores(
            start=starts[period],
            row_count=row_count,
            base_rate=_divide(positives[period], totals[period]),
            flagged=_divide(flagged[period], totals[period]),
            precision=_divide(true_positives[period], flagged[period]),
            recall=_divide(true_positives[period], positives[period]),
        )
        for period, row_count in enumerate(np.bincount(periods).tolist())
    ]
    return scores if len(scores) > 1 else []


def _assign_calendar_periods(seconds: np.ndarray) -> tuple[list[str], np.ndarray]:
    """Return the start of each period and each row's period, for the shortest calendar unit that gives few periods.

    >>> _assign_calendar_periods(np.arange(0, 20) * 86_400.0)[0]
    ['1969-12-29', '1970-01-05', '1970-01-12', '1970-01-19']
    """
    distinct_hours, hour_indices = np.unique(seconds // 3600, return_inverse=True)
    timestamps = distinct_hours.astype(np.int64).astype("datetime64[h]")
    has_time_of_day = bool((distinct_hours % 24).any())
    for unit, length, offset in _CALENDAR_PERIODS[0 if has_time_of_day else 1 :]:
        ticks = timestamps.astype(f"datetime64[{unit}]").astype(np.int64)
        starts, periods = np.unique(ticks - (ticks - offset) % length, return_inverse=True)
        if len(starts) <= _MAX_PERIOD_COUNT:
            break
    return list(map(str, starts.astype(f"datetime64[{unit}]"))), periods[hour_indices]


def _assign_numeric_periods(times: np.ndarray) -> tuple[list[str], np.ndarray]:
    """Return the start of each period and each row's period: one per value if there are few, or else quantile bins."""
    starts = np.unique(times)
    if len(starts) > _MAX_PERIOD_COUNT:
        levels = np.arange(_NUMERIC_PERIOD_COUNT) / _NUMERIC_PERIOD_COUNT
        starts = np.unique(np.quantile(times, levels, method="lower"))
    return [f"{start:.12g}" for start in starts], np.searchsorted(starts, times, side="right") - 1


def _divide(numerator: float, denominator: float) -> float | None:
    """Return the quotient, or None if `denominator` is 0."""
    return numerator / denominator if denominator else None
