"""`TableEncoder`, the transformer that prepares any table for a tree-based or linear classifier."""

from typing import Any, Self

import numpy as np
from scipy import sparse
from sklearn.base import BaseEstimator
from sklearn.feature_selection import f_classif
from sklearn.preprocessing import MaxAbsScaler, StandardScaler

from cmote._preprocessing.column_roles import ColumnRoles, make_weight_column_mask, resolve_column_mask
from cmote._preprocessing.ordinal_encoder import OrdinalTableEncoder, append_one_hot, get_column_names, select_columns
from cmote._tables.dense import densify
from cmote._tables.dispatch import open_table
from cmote._tables.labels import EncodedLabels
from cmote._utils.param_validation import ColumnSelection

MAX_CATEGORIES = 100
MAX_SPARSE_COLUMNS = 200
_MAX_DENSE_CATEGORIES = 30


class TableEncoder(BaseEstimator):
    """Drop some columns of a table, and encode the others as a numeric matrix.

    A categorical column keeps its 100 most frequent values (30 in the "standard" style), and its other values share
    one code. `transform` accepts any container, matches columns by name, and parses numbers and ISO 8601 dates that
    arrive as text. A `cmote_weight` column is always dropped.

    Parameters
    ----------
    style : {"raw", "codes", "standard", "linear"}, default="standard"
        The encoding.

        - "raw": none; the remaining columns are returned in their container.
        - "codes": for trees. Dense, with NaN for missing values and ordinal codes for categories.
        - "standard": dense, with standardized numbers, mean imputation, missing-value indicators and one-hot
          categories.
        - "linear": like "standard", but sparse if that saves memory. Sparse input is scaled by its maximum absolute
          value, and its missing values become 0.

        "codes" and "standard" keep only the 200 numeric columns of sparse input with the highest ANOVA F-value.
    ignore : list of str, int or bool, default=()
        The columns to drop, as names, indices or a mask.
    categorical : list of str, int or bool, default=()
        The columns to treat as categorical, in addition to those with a text or categorical dtype.

    Attributes
    ----------
    encoder_ : OrdinalTableEncoder
        The encoder of the selected columns, numeric ones first.
    categorical_ : list of int
        The indices of the categorical columns in the output of `encoder_`, which is the output of the "codes" style.
    source_columns_ : ndarray of shape (n_output_columns,)
        For each output column, the index of the input column that it derives from.
    means_ : ndarray
        The mean of each numeric column; empty for sparse output of sparse input. This attribute and the following
        ones are set only in the "standard" and "linear" styles.
    scales_ : ndarray
        The divisor of each numeric column.
    indicator_columns_ : ndarray
        The indices of the numeric columns that get a missing-value indicator.
    category_counts_ : ndarray
        The number of codes of each categorical column.
    one_hot_widths_ : ndarray
        The number of one-hot columns of each categorical column, including one for missing values if it had any.
    preserves_sparsity_ : bool
        Whether the numeric columns are scaled without centering.

    Examples
    --------
    >>> X = [[1.0, "a"], [3.0, "b"], [None, "b"]]
    >>> TableEncoder("standard").fit_transform(X, [0, 1, 1]).tolist()
    [[-1.0, 0.0, 0.0, 1.0], [1.0, 0.0, 1.0, 0.0], [0.0, 1.0, 1.0, 0.0]]
    """

    def __init__(
        self, style: str = "standard", *, ignore: ColumnSelection = (), categorical: ColumnSelection = ()
    ) -> None:
        self.style = style
        self.ignore = ignore
        self.categorical = categorical

    def fit(self, X: Any, y: Any) -> Self:
        """Fit the column selection, categories and scales.

        Parameters
        ----------
        X : array-like, sparse matrix or data frame of shape (n_samples, n_features)
            The training rows.
        y : array-like of shape (n_samples,)
            The class labels, which are used only to select columns of sparse input.

        Returns
        -------
        self : TableEncoder
            The fitted encoder.
        """
        self.fit_transform(X, y)
        return self

    def fit_transform(self, X: Any, y: Any) -> Any:
        """Fit the encoder and encode X.

        Parameters
        ----------
        X : array-like, sparse matrix or data frame of shape (n_samples, n_features)
            The training rows.
        y : array-like of shape (n_samples,)
            The class labels, which are used only to select columns of sparse input.

        Returns
        -------
        X_encoded : ndarray or CSR array of shape (n_samples, n_output_columns)
            The encoded rows. In the "raw" style they have the container type of X.
        """
        table = open_table(X)
        if self.style == "raw":
            is_ignored = resolve_column_mask("ignore", self.ignore, table) | make_weight_column_mask(table)
            self.encoder_ = OrdinalTableEncoder(table.column_names, (~is_ignored).nonzero()[0], {})
            return self.transform(X)
        roles = ColumnRoles.from_params(table, self.categorical, self.ignore, "ignore")
        max_categories = _MAX_DENSE_CATEGORIES if self.style == "standard" else MAX_CATEGORIES
        encoder, matrix = OrdinalTableEncoder.fit(table, ~roles.is_passthrough, roles.is_categorical, max_categories)
        is_categorical = roles.is_categorical[encoder.feature_indices]
        numeric_columns = self._select_numeric_columns(matrix, ~is_categorical, y)
        categorical_columns = [
            index
            for index in is_categorical.nonzero()[0]
            if encoder.get_feature_spec(encoder.feature_indices[index]).levels
        ]
        order = np.append(numeric_columns, categorical_columns).astype(int)
        self.encoder_ = encoder.select_features(encoder.feature_indices[order])
        self.categorical_ = list(range(len(numeric_columns), len(order)))
        if not np.array_equal(order, np.arange(matrix.shape[1])):
            matrix = matrix[:, order]
        if self.style != "codes":
            self._fit_scaling(matrix)
        return self._apply_style(matrix)

    def transform(self, X: Any) -> Any:
        """Encode new rows.

        Parameters
        ----------
        X : array-like, sparse matrix or data frame
            Rows with the columns of `fit`. A data frame may have them in any order, and needs no dropped column.

        Returns
        -------
        X_encoded : ndarray or CSR array of shape (n_samples, n_output_columns)
            The encoded rows. In the "raw" style they have the container type of X.
        """
        if self.style != "raw":
            return self._apply_style(self.encoder_.transform(X))
        column_names = get_column_names(X) or open_table(X).column_names
        indices = self.encoder_.locate_features(column_names)
        return X if np.array_equal(indices, np.arange(len(column_names))) else select_columns(X, indices)

    @property
    def source_columns_(self) -> np.ndarray:
        """For each output column, the index of the input column that it derives from."""
        indices = self.encoder_.feature_indices
        if self.style in ("raw", "codes"):
            return indices
        numeric, categorical = np.split(indices, [len(indices) - len(self.categorical_)])
        return np.concatenate([numeric, numeric[self.indicator_columns_], categorical.repeat(self.one_hot_widths_)])

    def _select_numeric_columns(self, matrix: Any, is_numeric: np.ndarray, y: Any) -> np.ndarray:
        """Return the indices of the non-empty numeric columns, limited by F-value if sparse input will be densified."""
        if not sparse.issparse(matrix):
            return (is_numeric & ~np.isnan(matrix).all(axis=0)).nonzero()[0]
        stored_columns = np.unique(matrix.indices)
        columns = stored_columns[is_numeric[stored_columns]]
        if self.style == "linear" or len(columns) <= MAX_SPARSE_COLUMNS:
            return columns
        f_values, _ = f_classif(_replace_nan_in_place(matrix[:, columns]), EncodedLabels(y).codes)
        ranking = np.argsort(-np.nan_to_num(f_values), kind="stable")
        return np.sort(columns[ranking[:MAX_SPARSE_COLUMNS]])

    def _fit_scaling(self, matrix: Any) -> None:
        """Set the attributes of the "standard" and "linear" styles from the ordinal-encoded training `matrix`."""
        self.preserves_sparsity_ = self.style == "linear" and sparse.issparse(matrix)
        numeric, codes = self._split_columns(matrix)
        self.means_ = np.empty(0)
        self.scales_ = np.empty(0)
        self.indicator_columns_ = np.arange(0)
        if numeric.shape[1] and self.preserves_sparsity_:
            self.scales_ = MaxAbsScaler().fit(numeric).scale_
        elif numeric.shape[1]:
            scaler = StandardScaler().fit(np.ascontiguousarray(numeric))  # the memory layout affects rounding
            self.means_ = scaler.mean_
            self.scales_ = scaler.scale_
            self.indicator_columns_ = np.isnan(numeric).any(axis=0).nonzero()[0]
        specs = map(self.encoder_.get_feature_spec, self.encoder_.feature_indices[self.categorical_])
        self.category_counts_ = np.array([len(spec.levels or ()) + spec.has_infrequent for spec in specs], int)
        self.one_hot_widths_ = self.category_counts_ + np.isnan(codes).any(axis=0)

    def _split_columns(self, matrix: Any) -> tuple[Any, np.ndarray]:
        """Split an ordinal-encoded `matrix` into its numeric columns and its dense category codes."""
        if self.categorical_:
            numeric_count = matrix.shape[1] - len(self.categorical_)
            numeric = matrix[:, :numeric_count]
            codes = densify(matrix[:, numeric_count:])
        else:
            numeric = matrix
            codes = np.empty((matrix.shape[0], 0))
        return sparse.csr_array(numeric) if self.preserves_sparsity_ else densify(numeric), codes

    def _apply_style(self, matrix: Any) -> Any:
        """Convert an ordinal-encoded `matrix` to `style`. Without features, return one column of zeros."""
        if not matrix.shape[1]:
            return np.zeros((matrix.shape[0], 1))
        if self.style == "codes":
            return densify(matrix)
        numeric, codes = self._split_columns(matrix)
        if self.preserves_sparsity_:
            scaled = numeric.copy()
            scaled.data *= 1 / self.scales_[scaled.indices]
            blocks = [_replace_nan_in_place(scaled)]
        else:
            scaled = (numeric - self.means_) / self.scales_
            blocks = [_replace_nan_in_place(scaled), np.isnan(numeric[:, self.indicator_columns_])]
        has_many_categories = self.category_counts_.sum() > max(_MAX_DENSE_CATEGORIES, numeric.shape[1])
        is_sparse = self.preserves_sparsity_ or (self.style == "linear" and has_many_categories)
        codes = np.where(np.isnan(codes), self.category_counts_, codes)  # a missing value is the last category
        return append_one_hot(blocks, codes, self.one_hot_widths_, is_sparse)


def _replace_nan_in_place(matrix: Any) -> Any:
    """Set the NaN entries of a dense or sparse `matrix` to 0, and return it."""
    values = matrix.data if sparse.issparse(matrix) else matrix
    values[np.isnan(values)] = 0
    return matrix
