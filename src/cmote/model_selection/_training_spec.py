"""Validate a training table, and determine its features, groups, times and weights. `fit` and `compare` share this."""

import hashlib
from collections.abc import Hashable
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np

from cmote._preprocessing.column_roles import ColumnRoles, make_weight_column_mask, resolve_column_mask
from cmote._preprocessing.free_text import find_text_columns
from cmote._preprocessing.identifiers import infer_column_roles
from cmote._tables.base import ColumnKind, Table
from cmote._tables.column_selection import KEEP_HINT, PROVENANCE_COLUMNS, WEIGHT_COLUMN
from cmote._tables.dense import densify
from cmote._tables.labels import EncodedLabels, check_classes
from cmote._utils.formatting import format_count, format_names
from cmote.model_selection._duplicates import (
    FeatureMatrix,
    find_copied_rows,
    find_first_equal_rows,
    find_first_occurrences,
    merge_groups,
)
from cmote.model_selection._group_detection import DetectedGroups, detect_groups
from cmote.model_selection._leakage import find_leaking_features
from cmote.model_selection._oversampling_detection import (
    describe_appended_rows,
    describe_duplicated_class,
    describe_provenance_column,
)
from cmote.model_selection._row_values import check_time_kind, read_weight_column, resolve_row_values

MAX_CLASS_COUNT = 100  # the model fits one ensemble per class
_MAX_LISTED_LEAKS = 3


class TrainingSpec(NamedTuple):
    """The columns that a model may use, and the constraints on its cross-validation.

    Attributes
    ----------
    is_used : ndarray of shape (n_columns,)
        The mask of the feature columns.
    is_categorical : ndarray of shape (n_columns,)
        The mask of the categorical feature columns.
    is_text : ndarray of shape (n_columns,)
        The mask of the free-text feature columns. They are not categorical.
    groups : ndarray of shape (n_rows,) or None
        Each row's group, given or detected, numbered from 0.
    fold_groups : ndarray of shape (n_rows,) or None
        `groups`, merged so that duplicate rows and equal texts also share a group. Folds must respect these.
    times : ndarray of shape (n_rows,) or None
        Each row's time, as a number.
    time_index : int or None
        The index of the time column, if `time` names one.
    weights : ndarray of shape (n_rows,) or None
        The values of the `cmote_weight` column.
    detected_groups : DetectedGroups or None
        The groups that were detected because none were given.
    excluded_columns : dict
        The reason why each column that is not a feature was excluded, by column name.
    duplicate_count : int
        The number of rows that repeat the features and the label of an earlier row.
    data_hash : str
        The SHA-256 digest of the features, labels, groups, times and weights, in hexadecimal.
    validity_warnings : list of str
        The reasons why cross-validated scores may be optimistic: target leakage and allowed oversampling.
    column_warnings : list of str
        The messages about columns that were detected as groups or identifiers.
    notes : list of str
        The other messages for the user.
    """

    is_used: np.ndarray
    is_categorical: np.ndarray
    is_text: np.ndarray
    groups: np.ndarray | None
    fold_groups: np.ndarray | None
    times: np.ndarray | None
    time_index: int | None
    weights: np.ndarray | None
    detected_groups: DetectedGroups | None
    excluded_columns: dict[Hashable, str]
    duplicate_count: int
    data_hash: str
    validity_warnings: list[str]
    column_warnings: list[str]
    notes: list[str]

    @property
    def warnings(self) -> list[str]:
        """The messages to emit as `CmoteWarning`."""
        return [*self.validity_warnings, *self.column_warnings]

    @property
    def messages(self) -> list[str]:
        """All messages for the user, most important first."""
        return [*self.warnings, *self.notes]


def build_training_spec(
    table: Table,
    labels: EncodedLabels,
    *,
    group: Any = None,
    time: Any = None,
    carry: object = None,
    keep: object = None,
    categorical: object = "auto",
    text: object = None,
    allow_resampled: bool = False,
    should_detect_groups: bool = True,
) -> TrainingSpec:
    """Validate `table` and `labels`, and return their `TrainingSpec`.

    `group` and `time` are each either one value per row, or the name or index of a column, which is then not a feature.
    `text` is "auto", a selection of the free-text columns, or None.
    """
    labels.check_row_count(table.row_count)
    check_classes(labels.classes, table.row_count)
    check_class_count(len(labels.classes))

    encodings = table.build_encodings()
    values = table.to_values(encodings)
    is_forced_feature = resolve_column_mask("keep", keep, table)
    declared_roles = ColumnRoles.from_params(table, categorical, carry)
    is_time = _make_named_column_mask("time", time, table)
    is_group = _make_named_column_mask("group", group, table)
    groups = None
    if group is not None:
        group_values, _ = resolve_row_values("group", group, table, values)
        is_group |= _find_equal_columns(values, group_values) & ~is_forced_feature  # as with groups=X["patient"]
        groups = np.unique(group_values, return_inverse=True)[1]
    is_provenance = _make_provenance_mask(table)
    is_ignored = declared_roles.is_passthrough | is_time | is_group | is_provenance
    is_text = find_text_columns(table, text, ~is_ignored & ~declared_roles.is_user_categorical)
    roles = infer_column_roles(table, categorical, is_ignored | is_text, keep)
    is_used = ~(is_ignored | roles.is_identifier)
    _check_target_not_in_features(getattr(labels.y, "name", None), table, values, is_used, labels.codes)

    first_equal_rows = find_first_equal_rows(_select_columns(values, is_used))
    oversampling_reason = (
        describe_provenance_column(table.column_names)
        or describe_duplicated_class(first_equal_rows, labels.codes, labels.classes)
        or describe_appended_rows(values, is_used, labels.codes, labels.classes)
    )
    validity_warnings = check_not_oversampled(oversampling_reason, allow_resampled)

    detected_groups = None
    if should_detect_groups and group is None:
        # Undersampling can leave so few rows per group that the group column is detected as an identifier.
        is_undersampled = bool(make_weight_column_mask(table).any())
        is_candidate = (is_used & ~is_text) | (roles.is_identifier & is_undersampled)
        detected_groups = detect_groups(
            table, labels.codes, is_candidate, roles.is_categorical, is_forced_feature, is_undersampled
        )
    if detected_groups is not None:
        groups = detected_groups.groups
        is_group |= detected_groups.is_group_column
        is_used &= ~is_group
    if not is_used.any():
        raise ValueError(
            "X has no feature columns: each column is in carry, or is the group, the time or an identifier. "
            + ("Add a column other than the time." if len(is_used) == 1 and time is not None else KEEP_HINT)
        )
    times = None if time is None else _validate_times(*resolve_row_values("time", time, table, values))
    weights = read_weight_column(table, labels, values)

    features = _select_columns(values, is_used)
    feature_encodings = [encoding for index, encoding in sorted(encodings.items()) if is_used[index]]
    links = [find_copied_rows(features, first_equal_rows)]
    links += [find_first_occurrences(values[:, index]) for index in np.flatnonzero(is_text)]
    is_leaking = is_used & ~is_text & ~is_forced_feature
    is_leaking[is_used] &= find_leaking_features(features, labels.codes)
    if is_leaking.any():
        validity_warnings.append(_describe_leakage(get_masked_names(table, is_leaking)))

    column_warnings = [] if detected_groups is None else [detected_groups.message]
    if roles.is_identifier.any():
        identifier_names = format_names(get_masked_names(table, roles.is_identifier), None)
        column_warnings.append(f"Excluded as identifiers: {identifier_names}. {KEEP_HINT}")
    notes = []
    if weights is not None:
        notes.append(f"The column {WEIGHT_COLUMN} is used as the sample weight, in fitting and in scoring.")
    is_unused = is_ignored & (~is_time | declared_roles.is_passthrough)  # RareEventClassifier uses the time column
    if is_unused.any():
        notes.append(f"Not used as features: {format_names(get_masked_names(table, is_unused), None)}.")
    exclusion_masks = {  # a later reason overrides an earlier one
        "carried": is_ignored,
        "contains lists or records": table.kinds == ColumnKind.NESTED,
        "the sample weight": make_weight_column_mask(table),
        "describes an earlier resampling": is_provenance,
        "an identifier: nearly every value is distinct": roles.is_identifier,
        "identifies the groups": is_group,
        "orders the folds in time": is_time,
    }
    return TrainingSpec(
        is_used=is_used,
        is_categorical=roles.is_categorical & is_used,
        is_text=is_text,
        groups=groups,
        fold_groups=merge_groups(groups, links, labels.codes),
        times=times,
        time_index=int(is_time.argmax()) if is_time.any() else None,
        weights=weights,
        detected_groups=detected_groups,
        excluded_columns={
            name: reason for reason, mask in exclusion_masks.items() for name in get_masked_names(table, mask)
        },
        duplicate_count=table.row_count - len(np.unique(first_equal_rows * len(labels.classes) + labels.codes)),
        data_hash=_hash_data(features, feature_encodings, labels, [groups, times, weights]),
        validity_warnings=validity_warnings,
        column_warnings=column_warnings,
        notes=notes,
    )


def check_class_count(class_count: int) -> None:
    """Raise ValueError if `class_count` exceeds `MAX_CLASS_COUNT`."""
    if class_count > MAX_CLASS_COUNT:
        raise ValueError(
            f"The target has {class_count:,} classes; the limit is {MAX_CLASS_COUNT}. Check that it is the label "
            "column, or merge the smallest classes."
        )


def check_not_oversampled(reason: str | None, allow_resampled: bool) -> list[str]:
    """Raise ValueError if `reason` describes oversampling. With `allow_resampled`, return a list of warnings."""
    if reason is None:
        return []
    message = (
        f"This table seems to be already resampled: {reason}. Scores on an oversampled table are too high, and "
        "probabilities do not reflect the true class rates."
    )
    if not allow_resampled:
        raise ValueError(
            f"{message} Pass the original table, or set allow_resampled=True (--allow-resampled on the command line)."
        )
    return [message]


def get_masked_names(table: Table, mask: np.ndarray) -> list[Hashable]:
    """Return the names of the columns that `mask` selects."""
    return [table.column_names[index] for index in np.flatnonzero(mask).tolist()]


def _make_named_column_mask(parameter: str, argument: Any, table: Table) -> np.ndarray:
    """Return the mask of the column that `argument` names. It is empty if `argument` is None or a value per row."""
    return resolve_column_mask(parameter, [argument] if isinstance(argument, str | Integral) else None, table)


def _make_provenance_mask(table: Table) -> np.ndarray:
    """Return the mask of the columns that a sampler added to describe its synthetic rows. They would leak the label."""
    names = [] if isinstance(table.column_names, range) else table.column_names
    return resolve_column_mask("carry", [name for name in names if name in PROVENANCE_COLUMNS], table)


def _select_columns(values: FeatureMatrix, mask: np.ndarray) -> FeatureMatrix:
    """Return the columns of `values` in `mask`, without a copy if that is all of them."""
    return values if mask.all() else values[:, np.flatnonzero(mask)]


def _describe_leakage(names: list[Hashable]) -> str:
    """Return the warning that each of the columns `names` almost determines the label."""
    subject = "The column" if len(names) == 1 else "Each of the columns"
    return (
        f"{subject} {format_names(names, _MAX_LISTED_LEAKS)} alone predicts the label almost perfectly. If it is not "
        "known at prediction time, add it to carry (--carry on the command line). If it identifies groups such as "
        "patients, pass it as the group (--group)."
    )


def _hash_data(
    features: FeatureMatrix, encodings: list[Any], labels: EncodedLabels, row_values: list[np.ndarray | None]
) -> str:
    """Return the SHA-256 digest of `features` with their columns' `encodings`, of `labels` and of `row_values`."""
    digest = hashlib.sha256(repr(labels.classes).encode())
    arrays = [features] if isinstance(features, np.ndarray) else [features.data, features.indices, features.indptr]
    for array in labels.codes, *arrays, *row_values:
        if array is not None:
            digest.update(np.ascontiguousarray(array).data)
    for encoding in encodings:  # an integer origin or a vocabulary
        digest.update(repr(encoding if isinstance(encoding, int) else encoding.to_pylist()).encode())
    return digest.hexdigest()


def _find_equal_columns(values: Any, column: np.ndarray) -> np.ndarray:
    """Return the mask of the columns of `values` that equal `column`."""
    # Prefilter on one row. Its value should not be 0, which would match most columns of a sparse table.
    row = int(np.argmax(np.nan_to_num(column) != 0))
    is_equal = densify(values[[row]])[0] == column[row]
    for index in np.flatnonzero(is_equal).tolist():
        is_equal[index] = np.array_equal(densify(values[:, [index]])[:, 0], column, equal_nan=True)
    return is_equal


def _validate_times(times: np.ndarray, kind: ColumnKind) -> np.ndarray:
    """Return `times`, after checking that they are ordered values and that none is missing."""
    check_time_kind(kind)
    is_missing = np.isnan(times)
    if is_missing.any():
        rows = format_count(int(is_missing.sum()), "row")
        raise ValueError(f"time is missing in {rows}, first in row {is_missing.argmax()}, counting from 0.")
    return times


def _check_target_not_in_features(
    target_name: Any, table: Table, values: Any, is_used: np.ndarray, codes: np.ndarray
) -> None:
    """Raise ValueError if a feature has the name of y and determines it, as in `compare(frame, frame["label"])`."""
    if not isinstance(target_name, str) or target_name not in get_masked_names(table, is_used):
        return
    column, _ = resolve_row_values("target", target_name, table, values)
    distinct_pairs = np.unique(np.column_stack([column, codes]), axis=0)
    value_count = len(np.unique(column))
    if len(distinct_pairs) == value_count and value_count <= len(codes) / 2:  # distinct values determine any label
        raise ValueError(f"X still contains the target {target_name!r}, which leaks every label. Drop that column.")
