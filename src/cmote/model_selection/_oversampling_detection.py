"""Detect a table that was already oversampled. Its test rows derive from its training rows, so no score holds."""

from collections.abc import Hashable, Sequence

import numpy as np
from scipy.spatial.distance import cdist
from scipy.special import bdtrc

from cmote._tables.column_selection import PROVENANCE_COLUMNS
from cmote._tables.dense import densify
from cmote.model_selection._duplicates import FeatureMatrix

# Random oversampling: limits on the fraction of a class's rows that repeat an earlier row.
_MIN_MINORITY_DUPLICATE_FRACTION = 0.4
_MAX_MAJORITY_DUPLICATE_FRACTION = 0.02
_MIN_ORIGINAL_COUNT = 4

# Appended rows: the final run of one class.
_MIN_RUN_LENGTH = 20
_MIN_GROWTH = 0.5  # the ratio of appended rows to original rows of the class
_MAX_CLASS_RATIO = 1.25  # to the largest other class, which a cleaning step may have reduced
_MAX_RUN_PROBABILITY = 1e-9  # if the class kept the rate that it has before the run
_MAX_RANGE_P_VALUE = 0.01
_MIN_DISTINCT_FRACTION = 0.9  # for an identifier
_MAX_COLUMN_COUNT = 50

# The nearest-neighbor test.
_QUERY_COUNT = 150
_MAX_REFERENCE_COUNT = 20_000
_MIN_CLOSER_FRACTION = 0.68  # of the pairs of an appended and an original row; 0.5 for independent samples
_MIN_Z_SCORE = 4.0
_MIN_SORTED_Z_SCORE = 5.0  # without the evidence of the run, and for several boundaries
_BOUNDARY_STEP = 1.25
_MAX_SORTED_REFERENCE_COUNT = 3000


def describe_provenance_column(column_names: Sequence[Hashable]) -> str | None:
    """Return a clause that names the column that marks synthetic rows, or None if there is none."""
    is_new_column = PROVENANCE_COLUMNS[0]
    if isinstance(column_names, list) and is_new_column in column_names:
        return f"it has the column {is_new_column!r}"
    return None


def describe_duplicated_class(first_equal_rows: np.ndarray, codes: np.ndarray, classes: Sequence[object]) -> str | None:
    """Return a clause that names a randomly oversampled class, or None if there is none.

    Such a class has many duplicates, and the majority class almost none. Low-cardinality features cause duplicates in
    every class.

    >>> rows = np.append(np.arange(12), [0, 1, 2, 3])
    >>> describe_duplicated_class(rows, (rows < 4).astype(int), ["no", "yes"])
    "50% of the rows of class 'yes' are duplicates, unlike those of the majority class"
    """
    distinct_counts = np.bincount(np.unique(first_equal_rows * len(classes) + codes) % len(classes))
    duplicate_fractions = 1 - distinct_counts / np.bincount(codes)
    is_oversampled = (
        (duplicate_fractions >= _MIN_MINORITY_DUPLICATE_FRACTION)
        & (distinct_counts >= _MIN_ORIGINAL_COUNT)
        & (distinct_counts <= distinct_counts.max() / 2)
    )
    if not is_oversampled.any() or duplicate_fractions[distinct_counts.argmax()] > _MAX_MAJORITY_DUPLICATE_FRACTION:
        return None
    code = int(is_oversampled.argmax())
    return (
        f"{duplicate_fractions[code]:.0%} of the rows of class {classes[code]!r} are duplicates, unlike those of the "
        "majority class"
    )


def describe_appended_rows(
    values: FeatureMatrix, is_feature: np.ndarray, codes: np.ndarray, classes: Sequence[object]
) -> str | None:
    """Return a clause that describes synthetic rows at the end of `values`, or None if there are none.

    A sampler appends a run of one class. The run makes the class exactly as large as another, repeats the identifiers
    of earlier rows, or lies within their range or closer to them than independent samples would.
    """
    code = codes[-1]
    class_counts = np.bincount(codes)
    run_length = int(np.argmax(codes[::-1] != code))
    max_other_count = np.delete(class_counts, code).max()
    if run_length < _MIN_RUN_LENGTH or class_counts[code] > _MAX_CLASS_RATIO * max_other_count:
        return None
    run_start = len(codes) - run_length
    class_rows = np.flatnonzero(codes == code)
    original_count = len(class_rows) - run_length
    columns = np.arange(values.shape[1])
    if not isinstance(values, np.ndarray):  # prefer the columns with the most nonzeros
        columns = np.argsort(-np.bincount(values.indices, minlength=len(columns)), stable=True)
    columns = columns[:_MAX_COLUMN_COUNT]
    class_values = densify(values[class_rows][:, columns])
    features = class_values[:, is_feature[columns]]

    if original_count < _MIN_ORIGINAL_COUNT:  # sorted by class, so any original rows are at the start of the run
        is_synthetic = any(
            _measure_closeness(features, boundary) > _MIN_SORTED_Z_SCORE for boundary in _list_boundaries(len(features))
        )
    else:
        is_synthetic = (
            run_length >= _MIN_GROWTH * original_count
            and (original_count / run_start) ** run_length < _MAX_RUN_PROBABILITY
            and (
                (class_counts[code] == max_other_count)
                or _compute_range_p_value(features, original_count) < _MAX_RANGE_P_VALUE
                or _measure_closeness(features, original_count) > _MIN_Z_SCORE
                or any(
                    _is_repeated_identifier(densify(values[:run_start, [column]])[:, 0], class_column, original_count)
                    for column, class_column in zip(columns.tolist(), class_values.T, strict=True)
                )
            )
        )
    if not is_synthetic:
        return None
    return f"it ends in {run_length:,} rows of class {classes[code]!r} that seem to be derived from earlier rows"


def _list_boundaries(row_count: int) -> list[int]:
    """Return a geometric sequence of the possible numbers of original rows in a class of `row_count` rows."""
    boundaries = []
    boundary = _MIN_RUN_LENGTH
    while boundary <= min(row_count / (1 + _MIN_GROWTH), _MAX_SORTED_REFERENCE_COUNT):
        boundaries.append(boundary)
        boundary = int(boundary * _BOUNDARY_STEP)
    return boundaries


def _measure_closeness(features: np.ndarray, original_count: int) -> float:
    """Return how much closer later rows are to the first `original_count` rows than these are to each other.

    The result is the z-score of a Mann-Whitney test on nearest-neighbor distances, or 0 if the effect is small.
    """
    if original_count > _MAX_REFERENCE_COUNT:
        return 0.0
    rng = np.random.default_rng(0)
    original_queries = rng.permutation(original_count)[:_QUERY_COUNT]
    later_queries = original_count + rng.permutation(len(features) - original_count)[:_QUERY_COUNT]
    rows = features[np.append(np.arange(original_count), later_queries)]
    # Quantiles make the columns comparable whatever their scales and outliers. NaN sorts last.
    points = np.empty(rows.shape)
    for index, column in enumerate(rows.T):
        sorted_column = np.sort(column)
        points[:, index] = sorted_column.searchsorted(column) + sorted_column.searchsorted(column, side="right")
    original_distances = cdist(points[original_queries], points[:original_count], "cityblock")
    original_distances[np.arange(len(original_queries)), original_queries] = np.inf
    later_distances = cdist(points[original_count:], points[:original_count], "cityblock")
    closer_fraction = (np.sign(original_distances.min(axis=1)[:, None] - later_distances.min(axis=1)).mean() + 1) / 2
    standard_error = np.sqrt((1 / len(original_queries) + 1 / len(later_queries)) / 12)
    return float((closer_fraction - 0.5) / standard_error) if closer_fraction >= _MIN_CLOSER_FRACTION else 0.0


def _compute_range_p_value(numbers: np.ndarray, original_count: int) -> float:
    """Return the probability that shuffled rows have as many column extremes in their first `original_count` rows."""
    originals = np.sort(numbers[:original_count], axis=0)
    # An extreme that ties with other values is reached early in any order, so it is no evidence.
    is_continuous = (originals[1:] > originals[:-1]).sum(axis=0) >= original_count / 2
    maximums = np.fmax.reduce(originals, axis=0)
    is_untied = np.append((originals == originals[0]).sum(axis=0) == 1, (originals == maximums).sum(axis=0) == 1)
    extreme_rows = np.nan_to_num(np.hstack([-numbers, numbers]), nan=-np.inf).argmax(axis=0)
    rows = np.unique(extreme_rows[is_untied & np.tile(is_continuous, 2)])  # correlated columns count once
    return float(bdtrc(np.count_nonzero(rows < original_count) - 1, len(rows), original_count / len(numbers)))


def _is_repeated_identifier(earlier_values: np.ndarray, class_values: np.ndarray, original_count: int) -> bool:
    """Return whether a column is nearly unique before the run, and the run only repeats its class's values."""
    is_repeated = np.isin(class_values[original_count:], class_values[:original_count])
    return bool(is_repeated.mean() >= _MIN_DISTINCT_FRACTION) and (
        len(np.unique(earlier_values)) >= _MIN_DISTINCT_FRACTION * len(earlier_values)
    )
