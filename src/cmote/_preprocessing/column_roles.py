"""Assign each column a role: numeric feature, categorical feature or passthrough."""

from typing import NamedTuple

import numpy as np

from cmote._tables.base import ColumnKind, Table
from cmote._tables.column_selection import WEIGHT_COLUMN, is_selection_keyword, make_column_mask


class ColumnRoles(NamedTuple):
    """Boolean masks over a table's columns.

    Attributes
    ----------
    is_passthrough : ndarray
        Columns that are copied to the output but are not features.
    is_categorical : ndarray
        Categorical features.
    is_user_categorical : ndarray
        Categorical features that the user listed in `categorical_features`.
    is_identifier : ndarray
        Detected identifiers, which are also passthrough columns.
    """

    is_passthrough: np.ndarray
    is_categorical: np.ndarray
    is_user_categorical: np.ndarray
    is_identifier: np.ndarray

    @classmethod
    def from_params(cls, table: Table, categorical: object, carry: object, parameter: str = "carry") -> ColumnRoles:
        """Return the roles that follow from the dtypes and the user's parameters, without detecting identifiers.

        `parameter` is the name by which error messages refer to `carry`.
        """
        is_passthrough = (
            (table.kinds == ColumnKind.NESTED)
            | make_weight_column_mask(table)
            | resolve_column_mask(parameter, carry, table)
        )
        is_keyword = is_selection_keyword("categorical_features", categorical)
        is_listed = resolve_column_mask("categorical_features", None if is_keyword else categorical, table)
        is_categorical = is_listed | (table.kinds == ColumnKind.CATEGORICAL) | (is_keyword and categorical == "all")
        is_feature = ~is_passthrough
        return cls(is_passthrough, is_categorical & is_feature, is_listed & is_feature, np.zeros_like(is_listed))

    def with_identifiers(self, is_identifier: np.ndarray) -> ColumnRoles:
        """Return a copy in which the columns in `is_identifier` are identifiers, and therefore passthrough columns."""
        return ColumnRoles(
            self.is_passthrough | is_identifier,
            self.is_categorical & ~is_identifier,
            self.is_user_categorical,
            is_identifier,
        )


def resolve_column_mask(parameter: str, columns: object, table: Table) -> np.ndarray:
    """Return the column mask for the value `columns` of `parameter`: names, indices, a mask, or None for no column."""
    if columns is None:
        return np.zeros(len(table.column_names), bool)
    return make_column_mask(parameter, columns, table.column_names)


def make_weight_column_mask(table: Table) -> np.ndarray:
    """Return the mask of the `cmote_weight` column. Weights depend on the class, so as a feature they would leak y."""
    if isinstance(table.column_names, range):
        return np.zeros(len(table.column_names), bool)
    return np.array([name == WEIGHT_COLUMN for name in table.column_names], bool)
