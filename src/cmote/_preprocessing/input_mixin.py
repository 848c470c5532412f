"""Input tags and input validation for the scikit-learn classifiers that accept any supported table."""

from typing import Any

import narwhals.stable.v2 as nw
from sklearn.utils.validation import check_is_fitted, column_or_1d, validate_data

from cmote._preprocessing.feature_space import FeatureSpace
from cmote._tables.base import ColumnKind, Table
from cmote._tables.column_matching import find_kind_mismatch
from cmote._tables.column_selection import WEIGHT_COLUMN
from cmote._tables.dispatch import open_table
from cmote._tables.labels import EncodedLabels
from cmote._utils.estimator import set_input_features


class TableInputMixin:
    """Accept sparse input, strings and missing values. List this mixin before `BaseEstimator`."""

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()  # type: ignore[misc]
        tags.input_tags.sparse = True
        tags.input_tags.allow_nan = True
        tags.input_tags.string = True
        tags.target_tags.required = True
        return tags

    def _validate_training_data(self, X: Any, y: Any) -> tuple[Table, EncodedLabels]:
        """Return the table and labels for `fit`, and set `n_features_in_`, `feature_names_in_` and `classes_`."""
        table = open_table(X)
        labels = EncodedLabels(y)
        if len(getattr(labels.y, "shape", ())) == 2:  # unlike a sampler, a classifier does not accept one-hot labels
            labels = EncodedLabels(column_or_1d(y, warn=True))
        labels.check_row_count(table.row_count)
        set_input_features(self, table.column_names)
        self.classes_ = labels.get_class_array()
        return table, labels

    def _validate_new_rows(self, X: Any) -> Table:
        """Return X as a table, after checking its columns against `fit`. The weight column may be absent."""
        fitted_names = list(getattr(self, "feature_names_in_", ()))
        if WEIGHT_COLUMN in fitted_names and nw.dependencies.is_into_dataframe(X):
            frame = nw.from_native(X, eager_only=True)
            if frame.columns == [name for name in fitted_names if name != WEIGHT_COLUMN]:
                X = frame.with_columns(nw.lit(1.0).alias(WEIGHT_COLUMN))[:, fitted_names].to_native()
        table = open_table(X)
        validate_data(self, X, reset=False, skip_check_array=True)
        return table

    def _validate_against_space(self, X: Any) -> Table:
        """Return `_validate_new_rows(X)`, after also checking that the same columns are categorical as in `space_`."""
        check_is_fitted(self)
        space: FeatureSpace = self.space_  # type: ignore[attr-defined]
        table = self._validate_new_rows(X)
        index = find_kind_mismatch(table, space.kinds, space.is_passthrough)
        if index is not None:
            fitted_kind = "text or categorical" if space.kinds[index] == ColumnKind.CATEGORICAL else "numeric"
            raise ValueError(f"Column {table.column_names[index]!r} was {fitted_kind} in fit, but is not now.")
        return table
