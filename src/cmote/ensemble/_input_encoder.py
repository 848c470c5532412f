"""Encoding of any table as the numeric matrix that an ensemble's base estimators accept."""

from typing import Any

import numpy as np
from scipy import sparse
from sklearn.tree import DecisionTreeClassifier
from sklearn.utils import check_array, get_tags

from cmote._preprocessing.column_roles import ColumnRoles
from cmote._preprocessing.feature_spec import FeatureKind
from cmote._preprocessing.identifiers import infer_column_roles
from cmote._preprocessing.ordinal_encoder import OrdinalTableEncoder
from cmote._preprocessing.table_encoder import MAX_CATEGORIES, TableEncoder
from cmote._tables.base import Table
from cmote._tables.sparse import downcast_indices
from cmote.model_selection._training_spec import get_masked_names

_MIN_FLOAT32_STEP_COUNT = 256  # in a column's range; as many as a histogram-based learner has bins


class EnsembleInputEncoder:
    """Encoder that drops identifier columns and adapts the others to the base estimator.

    If the table has categorical columns and the estimator is not a decision tree, `one_hot_encoder` standardizes and
    one-hot encodes it. Otherwise `ordinal_encoder` leaves numbers unchanged and converts categories to codes, and
    `fill_values` holds the column means for imputation if the estimator does not accept NaN. `identifiers` names the
    dropped identifier columns, and `is_for_trees` is whether the estimator is a decision tree. `origins` are subtracted
    from the encoded columns: the median of a date, or of a number whose range is tiny for its magnitude, because
    float32 resolves seconds since 1970 only to 128. The other origins are 0.

    With `preserves_layout`, each column keeps its index and a dropped one becomes 0, so that tools such as SHAP, which
    pass the original rows to the trees, attribute to the right columns.
    """

    def __init__(self, preserves_layout: bool = False) -> None:
        self.preserves_layout = preserves_layout

    def fit_transform(self, table: Table, class_codes: np.ndarray, estimator: Any, keep: object) -> Any:
        """Fit the encoding for `estimator` and return the encoded `table`."""
        roles = infer_column_roles(table, None, None, keep)
        if roles.is_passthrough.all():  # if only identifiers remain, they must be meant as features
            roles = ColumnRoles.from_params(table, None, None)
        self.identifiers = get_masked_names(table, roles.is_identifier)
        self.is_for_trees = isinstance(estimator, DecisionTreeClassifier)
        self.one_hot_encoder: TableEncoder | None = None
        self.fill_values: np.ndarray | None = None
        if roles.is_categorical.any() and not self.is_for_trees:
            self.one_hot_encoder = TableEncoder("standard", ignore=roles.is_passthrough.tolist())
            return self.one_hot_encoder.fit_transform(table.native, class_codes)
        self.ordinal_encoder, matrix = OrdinalTableEncoder.fit(
            table, ~roles.is_passthrough, roles.is_categorical, MAX_CATEGORIES
        )
        self.column_count = len(table.column_names)
        self.origins = np.zeros(matrix.shape[1])
        for index, column in enumerate(() if table.is_sparse else self.ordinal_encoder.feature_indices.tolist()):
            spec = self.ordinal_encoder.get_feature_spec(column)
            is_date = spec.kind == FeatureKind.DATE and spec.levels is None
            if (is_date or _is_too_narrow_for_float32(matrix[:, index])) and not np.isnan(matrix[:, index]).all():
                self.origins[index] = np.nanmedian(matrix[:, index])
        if not (table.is_sparse or get_tags(estimator).input_tags.allow_nan):
            non_missing_counts = np.count_nonzero(~np.isnan(matrix), axis=0)
            self.fill_values = np.nansum(matrix, axis=0) / np.maximum(non_missing_counts, 1)
        return self._impute_and_convert(matrix)

    @property
    def source_columns(self) -> np.ndarray:
        """For each encoded column, the index of the input column that it derives from."""
        if self.one_hot_encoder is not None:
            return self.one_hot_encoder.source_columns_
        return np.arange(self.column_count) if self.preserves_layout else self.ordinal_encoder.feature_indices

    def transform(self, table: Table) -> Any:
        """Return the encoded `table`, which must have the columns of the training table in the same order."""
        if self.one_hot_encoder is not None:
            return self.one_hot_encoder.transform(table.native)
        matrix = self.ordinal_encoder.encode_table(table, self.ordinal_encoder.feature_indices)
        return self._impute_and_convert(matrix)

    def _impute_and_convert(self, matrix: Any) -> Any:
        """Impute the missing values that the estimator rejects, and convert to float32 for trees."""
        if sparse.issparse(matrix):
            matrix = downcast_indices(matrix.copy())
            np.nan_to_num(matrix.data, copy=False)  # scikit-learn rejects NaN in sparse input
        elif self.fill_values is not None and (missing_mask := np.isnan(matrix)).any():
            matrix = np.where(missing_mask, self.fill_values, matrix)
        if self.origins.any():
            matrix = matrix - self.origins
        if self.preserves_layout:
            matrix = _scatter_columns(matrix, self.ordinal_encoder.feature_indices, self.column_count)
        if self.is_for_trees:  # validate once here, so that each tree can skip it
            return check_array(matrix, accept_sparse="csr", dtype=np.float32, order="C", ensure_all_finite="allow-nan")
        return matrix


def _is_too_narrow_for_float32(values: np.ndarray) -> bool:
    """Return whether rounding `values` to float32 would leave few distinct values, as for an hour of Unix times."""
    minimum = float(np.fmin.reduce(values))
    value_range = float(np.fmax.reduce(values)) - minimum
    step = abs(minimum) * float(np.finfo(np.float32).eps)
    return values.dtype != np.float32 and 0 < value_range < _MIN_FLOAT32_STEP_COUNT * step


def _scatter_columns(matrix: Any, indices: np.ndarray, column_count: int) -> Any:
    """Return a matrix of `column_count` columns, with those of `matrix` at `indices` and zeros elsewhere."""
    if np.array_equal(indices, np.arange(column_count)):
        return matrix
    shape = matrix.shape[0], column_count
    if sparse.issparse(matrix):
        matrix = matrix.tocsr()
        scattered = sparse.csr_array((matrix.data, indices[matrix.indices], matrix.indptr), shape)
        return downcast_indices(scattered.sorted_indices())
    scattered = np.zeros(shape, matrix.dtype)
    scattered[:, indices] = matrix
    return scattered
