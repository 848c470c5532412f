"""Input encoding for C4.5. As in WEKA, and unlike in the samplers, booleans are categorical and times are in ms."""

from collections.abc import Iterable
from contextlib import suppress
from typing import Any

import numpy as np
from scipy.sparse import issparse

from cmote._preprocessing.column_roles import ColumnRoles, make_weight_column_mask
from cmote._preprocessing.ordinal_encoder import NUMERIC_FEATURE, OrdinalTableEncoder
from cmote._tables.base import Table
from cmote._tables.dataframe import DataFrameTable
from cmote._tables.dense import DenseTable


def preserve_cell_types(X: Any) -> Any:
    """Convert lists, masked arrays and datetime arrays to object arrays, and return other containers unchanged.

    `open_table` then still sees booleans, dates and masked cells as such. A sparse matrix raises TypeError.
    """
    if isinstance(X, np.ma.MaskedArray):
        return np.where(np.ma.getmaskarray(X), np.array(None), preserve_cell_types(X.data))
    if isinstance(X, np.ndarray):
        is_temporal = X.dtype.kind in "mM"
        return X.astype(f"{X.dtype.kind}8[us]").astype(object) if is_temporal else X
    if issparse(X):
        raise TypeError("X is a sparse matrix, but C45Classifier requires dense data. Pass X.toarray().")
    return np.array(X, object) if isinstance(X, list | tuple) else X


def fit_encoder(table: Table, categorical_features: object) -> tuple[OrdinalTableEncoder, Any]:
    """Return the encoder fitted on `table`, and the encoded matrix of shape (n_rows, n_features)."""
    if isinstance(categorical_features, str):
        is_valid = categorical_features == "auto"
    else:
        is_valid = categorical_features is None or isinstance(categorical_features, Iterable)
    if not is_valid:
        raise ValueError(f"categorical_features must be 'auto' or a list of columns; got {categorical_features!r}.")

    roles = ColumnRoles.from_params(table, categorical_features, None)
    is_categorical = roles.is_categorical
    if isinstance(table, DenseTable):
        is_categorical |= table.matrix.dtype.kind == "b"
    elif isinstance(table, DataFrameTable):
        # Numeric columns can arrive as categories in two ways: numpy converts all cells to strings if one column is
        # text, and Arrow has no type for a column that mixes numeric types.
        is_string_array = isinstance(table.frame, np.ndarray) and table.frame.dtype.kind != "O"
        for index, column in enumerate(table.columns):
            is_categorical[index] |= column.data.dtype.kind == "b"
            categories = column.original_categories
            has_mixed_numbers = categories and not any(isinstance(value, str | bool) for value in categories)
            if (is_string_array or has_mixed_numbers) and not (roles.is_user_categorical[index] or column.is_declared):
                with suppress(ValueError):  # raised if a cell is not a number
                    NUMERIC_FEATURE.encode_column(column)
                    is_categorical[index] = False
    return OrdinalTableEncoder.fit(table, ~make_weight_column_mask(table), is_categorical, for_c45=True)
