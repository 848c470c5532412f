"""Choose the folds that validate the model. They go forward in time if `time` is given, or if the label drifts."""

import re
from typing import NamedTuple

import numpy as np
from scipy.special import chdtrc

from cmote._classifiers.rare_event.feature_extraction import Role, find_constant_dates
from cmote._classifiers.rare_event.feature_steps import SECONDS_PER_DAY
from cmote._preprocessing.feature_spec import FeatureKind
from cmote._preprocessing.identifiers import split_name
from cmote._preprocessing.ordinal_encoder import OrdinalTableEncoder
from cmote._tables.base import ColumnKind, Table
from cmote.model_selection._split import Fold, make_folds
from cmote.model_selection._training_spec import TrainingSpec

_MAX_ROW_COUNT_FOR_FOUR_FOLDS = 3000
_FORWARD_FOLD_COUNT = 3
_MIN_RELIABLE_TRAIN_FRACTION = 0.25

_MIN_MINORITY_COUNT_TO_INFER_TIME = 50
_SECONDS_PER_YEAR = 365 * SECONDS_PER_DAY
_MAX_EVENT_SPAN_YEARS = 25  # a longer span indicates an attribute, such as a birth date
_TIMESTAMP_NAME = re.compile(r"time|date|epoch|\b(ts|dt|day|created|at)\b")
# The values of 1990, 2100 and one year, in YYYYMMDD and in Unix seconds, milliseconds, microseconds and nanoseconds.
_TIMESTAMP_ENCODINGS = [(1990_00_00, 2100_00_00, 1_00_00)] + [
    (20 * year_length, 130 * year_length, year_length) for year_length in _SECONDS_PER_YEAR * 1000.0 ** np.arange(4)
]
_MIN_YEAR = 1800
_MAX_YEAR = 2100
_MAX_MISSING_DATE_FRACTION = 0.01
# A sorted column with fewer distinct values is more likely a feature, such as an amount, unless named like a time.
_MIN_COUNTER_DISTINCT_FRACTION = 0.3
_TIME_NAME = re.compile(r"(?i)(.*[\W_])?(time|timestamp|step|hour|day|date|week|month|year|period)")
_MIN_PERIOD_FRACTION = 0.025  # a shorter period of a counter indicates a table that is partly sorted by class
_PREFILTER_ROW_COUNT = 64
_MAX_DRIFT_BIN_COUNT = 20
_MINORITY_ROWS_PER_DRIFT_BIN = 8
_MAX_DRIFT_P_VALUE = 0.001


class TimeAxis(NamedTuple):
    """Each row's time, the index of the column that holds it, if any, and whether it is in seconds since 1970."""

    values: np.ndarray
    column_index: int | None
    is_date: bool

    @property
    def role(self) -> Role:
        """How the learners use the column. A year may also be an attribute by which the table is sorted."""
        is_year = self.values.min() >= _MIN_YEAR and self.values.max() < _MAX_YEAR
        return Role.YEAR if is_year else Role.TREND


class FoldPlan(NamedTuple):
    """The `folds`, the `groups` and the `time_axis` that they respect, and `notes` about their limitations."""

    folds: list[Fold]
    groups: np.ndarray | None
    time_axis: TimeAxis | None
    notes: list[str]


def plan_folds(
    table: Table,
    class_codes: np.ndarray,
    spec: TrainingSpec,
    groups: np.ndarray | None,
    time_axis: TimeAxis | None,
    seed: int,
) -> FoldPlan:
    """Return folds that respect `groups` and `time_axis` or, without one, a time axis along which the label drifts."""
    if time_axis is not None:
        return _plan_forward_folds(class_codes, spec, groups, time_axis, seed)
    notes = []
    if (inferred_axis := find_drifting_axis(table, class_codes)) is not None:
        name = table.column_names[inferred_axis.column_index or 0]
        folds = _make_forward_folds(class_codes, groups, inferred_axis, seed)
        min_test_count = 0 if inferred_axis.is_date else _MIN_PERIOD_FRACTION * len(class_codes)
        if (
            len(folds) > 1
            and min(len(fold.test) for fold in folds) >= min_test_count
            and _are_large(folds, class_codes)
        ):
            note = (
                f"The class rates change along {name!r}, so each fold was tested on rows later than its training rows."
            )
            return FoldPlan(folds, groups, inferred_axis, [note])
        if inferred_axis.is_date:
            notes.append(
                f"The class rates change along {name!r}, but the rows cannot be split by it, so scores on later rows "
                "may be far lower."
            )
    fold_count = 4 if len(class_codes) <= _MAX_ROW_COUNT_FOR_FOUR_FOLDS else 3
    folds = make_folds(class_codes, fold_count, seed=seed, groups=groups)
    _check_has_folds(folds, "groups")
    return FoldPlan(folds, groups, None, notes)


def find_drifting_axis(table: Table, class_codes: np.ndarray) -> TimeAxis | None:
    """Return the latest event date, or else a numeric timestamp or a counter, if the class rates change along it."""
    is_minority = class_codes != np.bincount(class_codes).argmax()
    if table.is_sparse or is_minority.sum() < _MIN_MINORITY_COUNT_TO_INFER_TIME:
        return None
    candidates = _find_event_date(table) or _find_numeric_timestamps(table) + _find_counters(table)
    return next((axis for axis in candidates if _has_label_drift(axis.values, is_minority)), None)


def _plan_forward_folds(
    class_codes: np.ndarray, spec: TrainingSpec, groups: np.ndarray | None, time_axis: TimeAxis, seed: int
) -> FoldPlan:
    """Return forward folds. Groups that the user did not give are ignored if they leave no fold."""
    folds = _make_forward_folds(class_codes, groups, time_axis, seed)
    notes = []
    if not folds and (spec.detected_groups or spec.groups is None):
        groups = None
        folds = _make_forward_folds(class_codes, None, time_axis, seed)
        if spec.detected_groups:
            notes.append(
                f"The column {spec.detected_groups.column!r} appears to identify groups that span all time periods, so "
                "scores on new groups may be far lower."
            )
    _check_has_folds(folds, "times" if groups is None else "groups and times")
    if groups is not None and not _are_large(folds, class_codes):
        max_train_count = max(len(fold.train) for fold in folds)
        notes.append(
            f"Most groups span several time periods, so no fold has more than {max_train_count:,} training rows. "
            "The scores and the threshold are imprecise."
        )
    return FoldPlan(folds, groups, time_axis, notes)


def _make_forward_folds(
    class_codes: np.ndarray, groups: np.ndarray | None, time_axis: TimeAxis, seed: int
) -> list[Fold]:
    """Split into five periods, and test on the last three. A model of one period is too unlike the final one."""
    folds = make_folds(class_codes, _FORWARD_FOLD_COUNT + 1, seed=seed, groups=groups, times=time_axis.values)
    return folds[-_FORWARD_FOLD_COUNT:]


def _are_large(folds: list[Fold], class_codes: np.ndarray) -> bool:
    return max(len(fold.train) for fold in folds) >= _MIN_RELIABLE_TRAIN_FRACTION * len(class_codes)


def _check_has_folds(folds: list[Fold], constraint: str) -> None:
    if not folds:
        raise ValueError(
            f"No split that respects the {constraint} has 2 classes in both its training and its test rows: too few "
            f"{constraint} have minority rows."
        )


def _find_event_date(table: Table) -> list[TimeAxis]:
    """Return the nearly complete date column with the latest median and a short span, in a list, or an empty list."""
    is_temporal = table.kinds == ColumnKind.TEMPORAL
    if not is_temporal.any():
        return []
    encoder, matrix = OrdinalTableEncoder.fit(table, is_temporal, np.zeros_like(is_temporal))
    axes = []
    is_date = np.array(
        [encoder.get_feature_spec(index).kind == FeatureKind.DATE for index in encoder.feature_indices], bool
    )
    indices = encoder.feature_indices[is_date].tolist()
    dates = matrix.T[is_date]
    for index, seconds, is_constant in zip(indices, dates, find_constant_dates(dates), strict=True):
        if not is_constant and np.isnan(seconds).mean() <= _MAX_MISSING_DATE_FRACTION:
            first_time, last_time = np.nanquantile(seconds, [0.01, 0.99])
            if 0 < last_time - first_time <= _MAX_EVENT_SPAN_YEARS * _SECONDS_PER_YEAR:
                axes.append(TimeAxis(np.nan_to_num(seconds, nan=np.nanmin(seconds)), index, is_date=True))
    return sorted(axes, key=lambda axis: -np.median(axis.values))[:1]


def _find_numeric_timestamps(table: Table) -> list[TimeAxis]:
    """Return the numeric columns that have the name and the values of a timestamp, in any row order."""
    has_timestamp_name = [bool(_TIMESTAMP_NAME.search(split_name(name))) for name in table.column_names]
    is_candidate = (table.kinds <= ColumnKind.INTEGER) & has_timestamp_name
    if not is_candidate.any():
        return []
    encoder, matrix = OrdinalTableEncoder.fit(table, is_candidate, np.zeros_like(is_candidate))
    axes = [
        TimeAxis(values + encoder.get_feature_spec(index).origin * 1.0, index, is_date=False)
        for index, values in zip(encoder.feature_indices.tolist(), matrix.T, strict=True)
    ]
    return [axis for axis in axes if _is_event_timestamp(axis.values)]


def _is_event_timestamp(values: np.ndarray) -> bool:
    """Return whether all `values` are Unix times or YYYYMMDD dates after 1990, with the short span of event dates."""
    return any(
        start <= values.min() and values.max() < end and np.ptp(values) <= _MAX_EVENT_SPAN_YEARS * year_length
        for start, end, year_length in _TIMESTAMP_ENCODINGS
    )


def _find_counters(table: Table) -> list[TimeAxis]:
    """Return the integer columns that never decrease from row to row, and have many values or the name of a time."""
    encodings = table.build_encodings()
    sample = table.to_values(encodings, slice(_PREFILTER_ROW_COUNT))
    is_candidate = (table.kinds <= ColumnKind.INTEGER) & (np.diff(sample, axis=0) >= 0).all(axis=0)
    if not is_candidate.any():
        return []
    encoder, matrix = OrdinalTableEncoder.fit(table, is_candidate, np.zeros_like(is_candidate))
    return [
        TimeAxis(values + encoder.get_feature_spec(index).origin * 1.0, index, is_date=False)
        for index, values in zip(encoder.feature_indices.tolist(), matrix.T, strict=True)
        if (np.diff(values) >= 0).all()
        and (
            np.diff(values).astype(bool).mean() >= _MIN_COUNTER_DISTINCT_FRACTION
            or _TIME_NAME.fullmatch(str(table.column_names[index]))
        )
        and (values == np.floor(values)).all()
    ]


def _has_label_drift(times: np.ndarray, is_minority: np.ndarray) -> bool:
    """Return whether a chi-squared test rejects that periods of equal size have the same minority rate."""
    bin_count = min(int(is_minority.sum()) // _MINORITY_ROWS_PER_DRIFT_BIN, _MAX_DRIFT_BIN_COUNT)
    bins = np.unique(np.sort(times).searchsorted(times) * bin_count // len(times), return_inverse=True)[1]
    if not bins.any():
        return False
    base_rate = is_minority.mean()
    expected_counts = base_rate * np.bincount(bins)
    statistic = ((np.bincount(bins, is_minority) - expected_counts) ** 2 / expected_counts).sum() / (1 - base_rate)
    return bool(chdtrc(len(expected_counts) - 1, statistic) < _MAX_DRIFT_P_VALUE)
