"""Preparation of a table for cross-validation: feature selection, class codes, groups, times and weights."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from scipy import sparse

from cmote._classifiers.rare_event.input_schema import normalize_table
from cmote._preprocessing.column_roles import ColumnRoles, resolve_column_mask
from cmote._preprocessing.table_encoder import MAX_SPARSE_COLUMNS
from cmote._tables.base import ColumnKind, Table
from cmote._tables.column_matching import InfiniteValueError
from cmote._tables.column_selection import merge_column_selections
from cmote._tables.dataframe import DataFrameTable
from cmote._tables.dense import DenseTable
from cmote._tables.dispatch import open_table
from cmote._tables.labels import EncodedLabels
from cmote._utils.formatting import format_names
from cmote._utils.param_validation import ColumnSelection, TableParamsMixin
from cmote.metrics._fold_scores import find_rarest_class, select_scored_classes
from cmote.model_selection._group_detection import DetectedGroups
from cmote.model_selection._split import Fold
from cmote.model_selection._training_spec import build_training_spec, get_masked_names

_MIN_ROWS_FOR_CURVES = 40
_PROBE_ROWS_PER_CLASS = 25


@dataclass
class EvaluationDataset:
    """A table with its labels and the metadata that cross-validation needs. A class code is an index into `classes`."""

    X: Any  # as passed by the user
    table: Table  # folds take their rows from this
    codes: np.ndarray  # class code of each row
    classes: np.ndarray
    counts: np.ndarray  # row count of each class
    column_names: Sequence[Hashable]
    feature_count: int
    categorical_feature_count: int
    ignored_columns: list[Hashable]  # columns that are not features, except for RareEventClassifier as listed next
    text_columns: list[Hashable]  # free text, which only RareEventClassifier uses
    rare_event_params: dict[str, Any]  # the parameters of RareEventClassifier that differ from a sampler's
    categorical_columns: list[Hashable]  # features that must be declared categorical, as their dtype may not say so
    forced_feature_columns: list[Hashable]  # features named in `keep`
    groups: np.ndarray | None
    fold_groups: np.ndarray | None  # `groups`, merged with duplicate rows and equal texts
    times: np.ndarray | None
    has_time_column: bool
    weights: np.ndarray | None
    group_param: Any  # `group` as passed by the user: a column, or one value per row
    time_param: Any  # likewise for `time`
    detected_groups: DetectedGroups | None  # only if `group` was not passed
    duplicate_count: int
    digest: str  # SHA-256 of the features and labels
    probe_indices: np.ndarray | None  # rows that test an estimator's input support; None for complete numeric data
    notes: list[str]
    validity_warnings: list[str]  # as in `TrainingSpec`
    warnings: list[str]
    goal_counts: np.ndarray  # `counts`, reordered so that the positive class is the smaller of two
    minority_code: int = field(init=False)  # the rarest class
    scored_codes: np.ndarray = field(init=False)  # the classes that are scored as the positive class

    def __post_init__(self) -> None:
        self.minority_code = find_rarest_class(self.counts)
        self.scored_codes = select_scored_classes(self.goal_counts)

    @property
    def plotted_code(self) -> int:
        """The class whose curves are plotted: the positive one, the rarest with enough rows, or the second largest."""
        minority_codes = np.argsort(self.counts, kind="stable")[:-1].tolist()
        if len(minority_codes) == 1:
            return int(self.scored_codes[0])
        return next((code for code in minority_codes if self.counts[code] >= _MIN_ROWS_FOR_CURVES), minority_codes[-1])

    @property
    def detected_group_columns(self) -> list[Hashable]:
        """The columns that are ignored because they identify the detected groups that the folds use."""
        if self.detected_groups is None or self.groups is None:
            return []
        return [self.column_names[index] for index in np.flatnonzero(self.detected_groups.is_group_column).tolist()]

    def has_group_leakage(self, folds: Sequence[Fold]) -> bool:
        """Return whether any fold has a detected group in both its training and its test rows."""
        return self.detected_groups is not None and _is_any_group_split(self.detected_groups.groups, folds)

    def are_duplicates_grouped(self, folds: Sequence[Fold]) -> bool:
        """Return whether every fold keeps together the duplicate rows that are not explained by chance."""
        return self.fold_groups is not None and not _is_any_group_split(self.fold_groups, folds)

    def take_rows(self, indices: np.ndarray) -> tuple[Any, np.ndarray]:
        """Return (X, y) for the rows at `indices`."""
        return self.table.take(indices).native, self.classes[self.codes[indices]]

    def encode_labels(self, labels: np.ndarray) -> np.ndarray:
        """Return the class code of each label."""
        code_by_label = {label: code for code, label in enumerate(self.classes.tolist())}
        return np.array([code_by_label[label] for label in labels.tolist()])

    def with_rows(self, X: Any, y: np.ndarray) -> EvaluationDataset:
        """Return a copy with other rows. It keeps the class counts, so the same class is scored as positive."""
        return replace(self, X=X, table=open_table(X), codes=self.encode_labels(y))

    def get_sampler_params(self) -> dict[str, Any]:
        """Return the non-empty column parameters for a cmote sampler."""
        params = {
            "carry": self.ignored_columns,
            "categorical_features": self.categorical_columns,
            "keep": self.forced_feature_columns,
        }
        return {name: columns for name, columns in params.items() if columns}

    def get_rare_event_params(self) -> dict[str, Any]:
        """Return the parameters for a RareEventClassifier, other than its goal."""
        return self.get_sampler_params() | self.rare_event_params

    def get_classifier_params(self) -> dict[str, Any]:
        """Return the column parameters for a TableClassifier or TableEncoder."""
        return {"ignore": self.ignored_columns, "categorical": self.categorical_columns}


def _is_any_group_split(groups: np.ndarray, folds: Sequence[Fold]) -> bool:
    """Return whether any fold has a group in both its training and its test rows."""
    return any(np.isin(groups[fold.test], groups[fold.train]).any() for fold in folds)


def prepare_dataset(
    X: Any,
    y: Any,
    *,
    group: Any = None,
    time: Any = None,
    carry: ColumnSelection = None,
    keep: ColumnSelection = None,
    categorical: ColumnSelection = None,
    text: ColumnSelection = None,
    pos_label: Any = None,
    allow_resampled: bool = False,
    estimators: Sequence[TableParamsMixin] = (),
    preserve_container: bool = False,
    should_detect_groups: bool = False,
) -> EvaluationDataset:
    """Validate `X` and `y`, select the features and return an `EvaluationDataset`.

    The `carry` and `keep` parameters of `estimators` are merged into `carry` and `keep`, so that all candidates use
    the same features. A data frame of floats is converted to an array unless `preserve_container` is true.
    """
    table = normalize_table(open_table(X), categorical)
    labels = EncodedLabels(y)
    for estimator in estimators:
        carry = merge_column_selections("carry", estimator.carry, carry, table.column_names)
        keep = merge_column_selections("keep", estimator.keep, keep, table.column_names)
    spec = build_training_spec(
        table,
        labels,
        group=group,
        time=time,
        carry=carry,
        keep=keep,
        categorical=categorical,
        text=text,
        allow_resampled=allow_resampled,
        should_detect_groups=should_detect_groups,
    )
    values = table.to_values(table.build_encodings())
    is_feature = spec.is_used & ~spec.is_text
    if not is_feature.any():  # the other classifiers need a feature, so they treat the texts as categories
        is_feature = spec.is_used
    is_forced_feature = resolve_column_mask("keep", keep, table)
    roles = ColumnRoles.from_params(table, categorical, carry)
    is_declared_categorical = (
        roles.is_user_categorical
        | (roles.is_categorical & (table.kinds != ColumnKind.CATEGORICAL))
        | _find_mixed_type_columns(table)
    )
    features = values if is_feature.all() else values[:, np.flatnonzero(is_feature)]
    _check_no_infinity(features, None if table.is_sparse else get_masked_names(table, is_feature))

    # The detected groups are reported later, and only if the folds keep them apart.
    group_message = spec.detected_groups.message if spec.detected_groups else None
    notes = [message for message in (*spec.column_warnings, *spec.notes) if message != group_message]
    text_columns = get_masked_names(table, spec.is_text)
    if text_columns:
        notes.append(f"Free text, whose words only RareEventClassifier uses: {format_names(text_columns, None)}.")
    is_model_input = spec.is_used.copy()
    if spec.time_index is not None:  # the model derives calendar features from it
        is_model_input[spec.time_index] = not roles.is_passthrough[spec.time_index]
    if table.is_sparse and is_feature.sum() > MAX_SPARSE_COLUMNS:
        notes.append(
            f"The built-in tree models use the {MAX_SPARSE_COLUMNS} most informative sparse columns of each "
            "training set."
        )

    # A frame of floats gives the same results as its array, and taking rows from an array is several times faster.
    needs_container = preserve_container or table.is_sparse or (is_declared_categorical | is_forced_feature).any()
    use_array = not needs_container and (is_feature & (table.kinds == ColumnKind.FLOAT)).all()
    return EvaluationDataset(
        X=X,
        table=DenseTable(values) if use_array else table,
        codes=labels.codes,
        classes=labels.get_class_array(),
        counts=labels.counts,
        column_names=table.column_names,
        feature_count=int(is_feature.sum()),
        categorical_feature_count=int(spec.is_categorical.sum()),
        ignored_columns=get_masked_names(table, ~is_feature),
        text_columns=text_columns,
        rare_event_params={
            "carry": get_masked_names(table, ~is_model_input) or None,
            "text_features": "auto" if isinstance(text, str) and text == "auto" else text_columns or None,
            "pos_label": pos_label,
            "allow_resampled": allow_resampled,
        },
        categorical_columns=get_masked_names(table, is_declared_categorical & is_feature),
        forced_feature_columns=get_masked_names(table, is_forced_feature & is_feature),
        groups=spec.groups,
        fold_groups=spec.fold_groups,
        times=spec.times,
        has_time_column=spec.time_index is not None,
        weights=spec.weights,
        group_param=group,
        time_param=time,
        detected_groups=spec.detected_groups,
        duplicate_count=spec.duplicate_count,
        digest=spec.data_hash,
        probe_indices=_select_probe_rows(features, table.kinds[is_feature], labels.codes),
        notes=notes,
        validity_warnings=spec.validity_warnings,
        warnings=spec.warnings,
        goal_counts=_order_counts_for_goal(labels, pos_label),
    )


def _order_counts_for_goal(labels: EncodedLabels, pos_label: Any) -> np.ndarray:
    """Return class counts under which `pos_label`, if it is given, is the minority class."""
    if pos_label is None:
        return labels.counts
    if len(labels.classes) != 2:
        raise ValueError(f"pos_label (--positive) requires 2 classes; y has {len(labels.classes)}.")
    if pos_label not in labels.classes:
        raise ValueError(f"pos_label={pos_label!r} is not among the classes {labels.classes}.")
    return np.array([1 if label == pos_label else 2 for label in labels.classes])


def _find_mixed_type_columns(table: Table) -> np.ndarray:
    """Return a mask of the columns that mix text and numbers. They stay categorical in a fold without the text."""
    if not isinstance(table, DataFrameTable):
        return np.zeros(len(table.column_names), bool)
    return np.array([column.original_categories is not None and not column.is_declared for column in table.columns])


def _check_no_infinity(features: Any, feature_names: list[Hashable] | None) -> None:
    """Raise ValueError if `features` contains infinity. `feature_names` is None for a sparse matrix."""
    if feature_names is None:
        if np.isinf(features.data).any():
            raise ValueError("X contains infinity; use NaN for a missing value.")
    elif (is_infinite := np.isinf(features)).any():
        raise InfiniteValueError(feature_names[is_infinite.any(axis=0).argmax()])


def _select_probe_rows(features: Any, kinds: np.ndarray, codes: np.ndarray) -> np.ndarray | None:
    """Return the indices of a few rows of each class and of the first missing value of each column.

    Return None for dense numeric data without missing values, which every estimator accepts.
    """
    indices = [np.flatnonzero(codes == code)[:_PROBE_ROWS_PER_CLASS] for code in range(codes.max() + 1)]
    if not sparse.issparse(features):
        missing_mask = np.isnan(features)
        if not missing_mask.any() and np.isin(kinds, [ColumnKind.FLOAT, ColumnKind.INTEGER]).all():
            return None
        indices.append(missing_mask.argmax(axis=0))
    return np.unique(np.concatenate(indices))
