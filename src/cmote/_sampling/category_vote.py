"""Replace the categories of parent rows by those that their neighbors voted for, as SMOTENC and SMOTEN do."""

from typing import Any, NamedTuple

import numpy as np

from cmote._constraints.table_rules import TableRules
from cmote._preprocessing.feature_space import FeatureSpace
from cmote._tables.base import Table
from cmote._tables.dataframe import DataFrameTable
from cmote._tables.dense import DenseTable, densify
from cmote._tables.dispatch import open_unchecked_table


class CategoryVote(NamedTuple):
    """Parent row `i` takes its value in the column `columns[j]` from the parent row `source_rows[i, j]`."""

    columns: np.ndarray
    source_rows: np.ndarray


def apply_category_vote(vote: CategoryVote, rows: Table, space: FeatureSpace, rules: TableRules | None) -> Table:
    """Return `rows` with the categories of `vote`. A row keeps its own if the others would violate one of `rules`."""
    voted_rows = _copy_cells(rows, vote.columns, vote.source_rows)
    if rules is None or not rules.row_constraints:
        return voted_rows
    is_violated = rules.find_clause_violations(voted_rows.to_values(space.encodings)).any(axis=0)
    source_rows = np.where(is_violated[:, None], np.arange(rows.row_count)[:, None], vote.source_rows)
    return _copy_cells(rows, vote.columns, source_rows)


def _copy_cells(table: Any, columns: np.ndarray, source_rows: np.ndarray) -> Table:
    """Return a copy of `table` in which row `i` of column `columns[j]` is taken from row `source_rows[i, j]`."""
    if isinstance(table, DataFrameTable):
        rows_by_column = dict(zip(columns.tolist(), source_rows.T, strict=True))
        all_rows = np.arange(table.row_count)
        frame = table.assemble_frame({}, lambda column: table.resolve_rows(rows_by_column.get(column, all_rows)))
        return open_unchecked_table(frame)
    if isinstance(table, DenseTable):
        matrix = table.matrix.copy()
        matrix[:, columns] = table.matrix[source_rows, columns]
        return DenseTable(matrix, table.column_names)
    matrix = table.matrix.tolil()
    matrix[:, columns] = np.take_along_axis(densify(table.matrix[:, columns]), source_rows, 0)
    return open_unchecked_table(matrix)
