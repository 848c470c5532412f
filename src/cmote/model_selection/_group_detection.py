"""Detect a column that identifies groups of dependent rows, such as patients, which a split must keep together.

A model can memorize the label of a group that it was trained on, which inflates its test score. A shop or a postal
code also repeats, but its rows are independent samples, so it is a valid feature and not a group.

A column identifies groups if the rows of each are near-duplicates in the columns that vary within it. Otherwise it
needs two of three weaker signs: a name such as `patient`, a shared label, and mostly constant other columns. One is not
enough, because an error code can determine the label, and a route its attributes. A name such as `manager_id` does not
say that rows are repeated observations, so it only counts together with a shared label.
"""

import re
from collections.abc import Hashable
from typing import Any, NamedTuple

import numpy as np
from scipy.special import rel_entr

from cmote._preprocessing.identifiers import is_identifier_name, split_name
from cmote._tables.base import ColumnKind, Table
from cmote._tables.column_selection import KEEP_HINT
from cmote._tables.dense import densify

_MIN_GROUP_COUNT = 20
_MIN_MINORITY_GROUP_COUNT = 3  # fewer could not be distributed over folds
_MAX_GROUP_FRACTION = 0.2  # of the rows, for one group
_SAMPLE_SIZE = 1000
_MAX_COMPARED_COLUMNS = 200

_MIN_LABEL_AGREEMENT = 0.75  # on a scale from 0, the agreement between groups, to 1
_MAX_BASELINE_AGREEMENT = 0.6  # if adjacent values agree more, the label is a function of a measurement
_MIN_LOG_EVIDENCE = np.log(1e6)  # shuffled labels would agree as well with a probability below 1e-6

# Limits on the ratio of the within-group distance to the between-group distance, for near-duplicate rows.
_MAX_DISTANCE_RATIO = 0.2
_MAX_VARYING_DISTANCE_RATIO = 0.4  # over only the columns that vary within a group
_MIN_BETWEEN_GROUP_DISTANCE = 0.06  # below this, a column is nearly constant or restates the candidate column

_MIN_TREND_Z_SCORE = 4.0

_SUBJECT_NAME_PATTERN = re.compile(
    r"(^| )(account|acct|animal|applicant|borrower|case|client|cust|customer|device|donor|driver|employee|family|group"
    r"|household|individual|machine|member|participant|patient|person|player|respondent|session|speaker|student|subject"
    r"|user|visitor) ?(id|no|nr|nbr|num|number|key|code|ref|name)?$|e ?mail$"
)
_KEY_NAME_PATTERN = re.compile(r"\b(id|identifier|[gu]uid)\b")
_CATEGORY_NAME_PATTERN = re.compile(r"\b(age|category|class|diagnosis|error|kind|reason|status|type)\b")


class DetectedGroups(NamedTuple):
    """The result of `detect_groups`.

    Attributes
    ----------
    column : hashable
        The name of the column that identifies the groups.
    groups : ndarray of shape (n_rows,)
        Each row's group, numbered from 0. A row with a missing value is a group of its own.
    is_group_column : ndarray of shape (n_columns,)
        The mask of the columns that only identify the groups, and therefore are not features.
    reason : str
        The reason for the detection, as a clause of `message`.
    """

    column: Hashable
    groups: np.ndarray
    is_group_column: np.ndarray
    reason: str

    @property
    def message(self) -> str:
        """The explanation for the user."""
        return (
            f"The column {self.column!r} seems to identify {self.groups.max() + 1:,} groups: {self.reason}. "
            f"No group is split between training and test rows, so the scores are for new groups. {KEEP_HINT}"
        )


class _Candidate(NamedTuple):
    """A column whose groups share their label or consist of near-duplicate rows."""

    column: int
    group_index: _GroupIndex
    label_agreement: float
    relative_distance: float
    is_measurement: bool

    @property
    def sort_key(self) -> tuple[bool, float, bool, float, int]:
        """The key under which the most plausible group column is the minimum."""
        return (
            self.is_measurement,
            -round(self.label_agreement, 1),
            self.group_index.is_ordered,
            self.relative_distance,
            self.column,
        )


def detect_groups(
    table: Table,
    codes: np.ndarray,
    is_feature: np.ndarray,
    is_categorical: np.ndarray,
    is_forced_feature: np.ndarray,
    is_undersampled: bool = False,
) -> DetectedGroups | None:
    """Return the groups of the most plausible group column, or None if there is none.

    `codes` holds each row's class code. The candidates are the columns in `is_feature` and not in
    `is_forced_feature`. If the majority class `is_undersampled`, only the minority rows need repeated values.

    >>> from cmote._tables.dispatch import open_table
    >>> rng = np.random.default_rng(0)
    >>> measurements = rng.normal(size=(100, 2)).repeat(5, axis=0) + rng.normal(scale=0.05, size=(500, 2))
    >>> X = np.column_stack([measurements, np.arange(500) // 5])
    >>> codes = (np.arange(500) // 5 % 7 == 0).astype(int)
    >>> is_feature = np.ones(3, bool)
    >>> detect_groups(open_table(X), codes, is_feature, ~is_feature, ~is_feature).column
    2
    """
    rng = np.random.default_rng(0)  # a column's role must not depend on the user's random_state
    values = table.to_values(table.build_encodings())
    is_categorical = is_categorical | (table.kinds == ColumnKind.CATEGORICAL)
    if table.is_sparse:  # a mostly zero column neither identifies groups nor distinguishes rows
        is_feature = is_feature & (np.bincount(values.indices, minlength=len(is_feature)) > table.row_count / 2)
    features = np.flatnonzero(is_feature)
    compared_columns = np.sort(rng.permutation(features)[:_MAX_COMPARED_COLUMNS])
    sample_rows = np.sort(rng.choice(table.row_count, min(table.row_count, _SAMPLE_SIZE), replace=False))
    sample = densify(values[sample_rows][:, features])
    is_integer = ~(sample > np.floor(sample)).any(axis=0) & (table.kinds[features] != ColumnKind.TEMPORAL)
    sorted_sample = np.sort(sample, axis=0)
    distinct_counts = (sorted_sample[1:] > sorted_sample[:-1]).sum(axis=0) + 1
    is_eligible = (
        (is_integer | is_categorical[features]) & (distinct_counts >= _MIN_GROUP_COUNT) & ~is_forced_feature[features]
    )
    minority_rows = np.flatnonzero(codes != np.bincount(codes).argmax())

    candidates = []
    for column in features[is_eligible].tolist():
        name = table.column_names[column]
        is_ordered = not (is_categorical[column] or is_identifier_name(name) or _is_group_name(name, False))
        group_index = _GroupIndex(densify(values[:, [column]])[:, 0], is_ordered, rng)
        if not group_index.has_plausible_sizes(minority_rows, is_undersampled):
            continue
        other_columns = compared_columns[compared_columns != column]
        agreement = _measure_label_agreement(group_index, codes, minority_rows)
        distance, varying_distance = _measure_distances(
            group_index, values, other_columns, is_categorical[other_columns]
        )
        shares_label = agreement >= _MIN_LABEL_AGREEMENT
        if varying_distance <= 1 or sum([_is_group_name(name, shares_label), shares_label, distance <= 1]) >= 2:
            is_measurement = is_ordered and _is_predictive_measurement(group_index, codes)
            candidates.append(
                _Candidate(column, group_index, agreement, min(distance, varying_distance), is_measurement)
            )
    if not candidates:
        return None

    best = min(candidates, key=lambda candidate: candidate.sort_key)
    is_group_column = np.zeros(len(is_feature), bool)
    for candidate in candidates:  # several columns can identify the same groups, such as a name and a number
        is_group_column[candidate.column] = not candidate.is_measurement and (
            candidate is best
            or (not candidate.group_index.is_ordered and candidate.group_index.has_same_groups(best.group_index))
        )
    reason = "share their label" if best.label_agreement >= _MIN_LABEL_AGREEMENT else "are near-duplicates"
    return DetectedGroups(
        table.column_names[best.column], best.group_index.row_groups, is_group_column, f"the rows of each {reason}"
    )


def _is_group_name(name: object, accept_any_key: bool) -> bool:
    """Return whether a column name refers to an entity that can have several rows, and not to a category.

    >>> [_is_group_name(name, True) for name in ("patient", "PatientId", "video_id", "error_code", "admission_type_id")]
    [True, True, True, False, False]
    """
    words = split_name(name)
    match = _SUBJECT_NAME_PATTERN.search(words) or (accept_any_key and _KEY_NAME_PATTERN.search(words))
    return bool(match) and not _CATEGORY_NAME_PATTERN.search(words)


class _GroupIndex:
    """The rows grouped by their value in one column. Each row with a missing value is a group of its own.

    Attributes
    ----------
    is_ordered : bool
        Whether the values are numbers whose order may be meaningful.
    values, sizes : ndarray of shape (n_groups,)
        The sorted value and the row count of each group.
    row_groups : ndarray of shape (n_rows,)
        Each row's index into `values`.
    non_missing_count : int
        The number of groups with a value. They precede the others.
    sorted_rows : ndarray of shape (n_rows,)
        The row indices, sorted by group.
    starts : ndarray of shape (n_groups,)
        The offset of each group in `sorted_rows`.
    """

    def __init__(self, column: np.ndarray, is_ordered: bool, rng: np.random.Generator) -> None:
        self.is_ordered = is_ordered
        self._rng = rng
        self.values, self.row_groups, self.sizes = np.unique(
            column, return_inverse=True, return_counts=True, equal_nan=False
        )
        self.non_missing_count = int(np.count_nonzero(~np.isnan(self.values)))
        self.sorted_rows = np.argsort(self.row_groups, kind="stable")
        self.starts = np.cumsum(self.sizes) - self.sizes

    def drop_singletons(self, rows: np.ndarray) -> np.ndarray:
        """Return those of `rows` whose group has more than one row."""
        return rows[self.sizes[self.row_groups[rows]] > 1]

    def has_plausible_sizes(self, minority_rows: np.ndarray, is_undersampled: bool) -> bool:
        """Return whether there are many groups, none dominates, and at least half of the rows share their group."""
        row_count = len(self.row_groups)
        if self.non_missing_count < _MIN_GROUP_COUNT or self.sizes.max() > _MAX_GROUP_FRACTION * row_count:
            return False
        is_mostly_repeated = self.sizes[self.sizes > 1].sum() >= row_count / 2 or (
            is_undersampled and len(self.drop_singletons(minority_rows)) >= len(minority_rows) / 2
        )
        return bool(is_mostly_repeated) and len(np.unique(self.row_groups[minority_rows])) >= _MIN_MINORITY_GROUP_COUNT

    def sample_triplets(self, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Sample anchors from the non-singleton `rows`, with another row of the same group and a baseline row for each.

        The baseline is any row or, for an ordered column, a row with an adjacent value. This keeps a measurement from
        passing as a group: people of the same age are similar, but hardly more than people a year apart.
        """
        anchors = self._rng.choice(rows, _SAMPLE_SIZE)
        groups = self.row_groups[anchors]
        starts = self.starts[groups]
        last_offsets = self.sizes[groups] - 1
        same_group_rows = self.sorted_rows[starts + self._rng.integers(last_offsets)]
        same_group_rows = np.where(same_group_rows == anchors, self.sorted_rows[starts + last_offsets], same_group_rows)
        if not self.is_ordered:
            return anchors, same_group_rows, self._rng.integers(len(self.row_groups), size=_SAMPLE_SIZE)
        steps = self._rng.choice([-1, 1], _SAMPLE_SIZE)
        is_out_of_range = (groups + steps < 0) | (groups + steps >= self.non_missing_count)
        adjacent_groups = np.where(is_out_of_range, groups - steps, groups + steps)
        offsets = self._rng.integers(self.sizes[adjacent_groups])
        return anchors, same_group_rows, self.sorted_rows[self.starts[adjacent_groups] + offsets]

    def has_same_groups(self, other: _GroupIndex) -> bool:
        """Return whether `other` partitions the rows in the same way."""
        pair_count = len(np.unique(self.row_groups * len(other.sizes) + other.row_groups))
        return pair_count == len(self.sizes) == len(other.sizes)


def _measure_label_agreement(group_index: _GroupIndex, codes: np.ndarray, minority_rows: np.ndarray) -> float:
    """Return how often a minority row shares its label within its group, from 0 (the baseline) to 1 (always).

    The result is also 0 if the agreement is not statistically significant.
    """
    minority_rows = group_index.drop_singletons(minority_rows)
    if not len(minority_rows):
        return 0.0
    anchor_codes, same_group_codes, baseline_codes = (
        codes[rows] for rows in group_index.sample_triplets(minority_rows)
    )
    agreement = np.mean(anchor_codes == same_group_codes)
    chance_agreement = np.mean(np.bincount(codes)[anchor_codes]) / len(codes)
    baseline = max(np.mean(anchor_codes == baseline_codes), chance_agreement)
    independent_pair_count = len(minority_rows) - len(np.unique(group_index.row_groups[minority_rows]))
    divergence = rel_entr(agreement, chance_agreement) + rel_entr(1 - agreement, 1 - chance_agreement)
    log_evidence = independent_pair_count * divergence  # the Chernoff bound
    if baseline > min(agreement, _MAX_BASELINE_AGREEMENT) or log_evidence < _MIN_LOG_EVIDENCE:
        return 0.0
    return float((agreement - baseline) / (1 - baseline))


def _measure_distances(
    group_index: _GroupIndex, values: Any, columns: np.ndarray, is_categorical: np.ndarray
) -> tuple[float, float]:
    """Return the within-group distance over all `columns`, and over those that vary within a group.

    Both are scaled so that a result up to 1 means near-duplicate rows.
    """
    triplet_rows = group_index.sample_triplets(group_index.drop_singletons(group_index.sorted_rows))
    triplets = np.stack([densify(values[rows][:, columns]) for rows in triplet_rows])  # (3, _SAMPLE_SIZE, n_columns)
    is_missing = np.isnan(triplets)
    for index in np.flatnonzero(~is_categorical).tolist():  # use quantiles, which are robust to outliers
        column = triplets[..., index]
        triplets[..., index] = np.searchsorted(np.sort(column, axis=None), column) / column.size
    differences = np.where(is_missing[1:] | is_missing[0], is_missing[1:] != is_missing[0], triplets[1:] - triplets[0])
    within_group, between_groups = np.minimum(np.abs(differences), 1).mean(axis=1)
    is_informative = between_groups > _MIN_BETWEEN_GROUP_DISTANCE
    ratios = within_group[is_informative] / between_groups[is_informative]
    # A column that mostly repeats within a group is an attribute of it, such as a manager's department.
    is_varying = (differences[0] != 0).mean(axis=0) > 0.5
    varying_ratios = ratios[is_varying[is_informative]]
    return (
        ratios.mean() / _MAX_DISTANCE_RATIO if len(ratios) > 1 else np.inf,
        varying_ratios.mean() / _MAX_VARYING_DISTANCE_RATIO if len(varying_ratios) > 1 else np.inf,
    )


def _is_predictive_measurement(group_index: _GroupIndex, codes: np.ndarray) -> bool:
    """Return whether the group values, such as incomes, are rank-correlated with the label, and so remain a feature."""
    group_count = group_index.non_missing_count
    if np.ptp(group_index.values[:group_count]) < 2 * group_count:  # a counter
        return False
    first_rows = group_index.sorted_rows[group_index.starts[:group_count]]
    is_majority = codes[first_rows] == np.bincount(codes).argmax()
    ranks = np.arange(group_count) - (group_count - 1) / 2
    return bool(abs(ranks @ is_majority) > _MIN_TREND_Z_SCORE * ranks.std() * is_majority.std() * np.sqrt(group_count))
