"""The `Table` adapter for a pandas frame that has sparse columns, with or without dense ones."""

from typing import Any

import numpy as np
import pandas as pd
from scipy.sparse import csc_array, csr_array, hstack

from cmote._tables.base import ColumnEncodings
from cmote._tables.column import Column, make_numeric_column
from cmote._tables.dataframe import NumericValues, SourceRowLookup
from cmote._tables.pandas import PandasTable, has_implicit_zeros, read_pandas_column
from cmote._tables.sparse import get_sparse_chunk_row_count

_DENSE_CELL_BYTES = 16
_SPARSE_ENTRY_BYTES = 36


class SparsePandasTable(PandasTable):
    """A pandas DataFrame whose sparse columns are read as one CSR matrix per dtype.

    Attributes
    ----------
    dense_columns : list of int
        The indices of the other columns.
    sparse_groups : list of (ndarray, csr_array)
        For each sparse dtype, the indices of its columns and their values.
    """

    is_sparse = True

    def __init__(self, frame: pd.DataFrame) -> None:
        super().__init__(frame)
        self.dense_columns: list[int] = []
        columns_by_dtype: dict[np.dtype, list[int]] = {}
        for index, series in enumerate(self.series):
            if has_implicit_zeros(series.dtype):
                columns_by_dtype.setdefault(series.dtype.subtype, []).append(index)
            else:
                self.dense_columns.append(index)
        self.sparse_groups = [(np.array(indices), self._build_matrix(indices)) for indices in columns_by_dtype.values()]

    @property
    def row_bytes(self) -> float:
        entry_count = sum(matrix.nnz for _, matrix in self.sparse_groups)
        return _DENSE_CELL_BYTES * len(self.dense_columns) + _SPARSE_ENTRY_BYTES * entry_count / max(len(self.frame), 1)

    def _get_frame_column(self, column_index: int) -> Column:
        return read_pandas_column(self.series[column_index])

    def get_chunk_row_count(self) -> int:
        return get_sparse_chunk_row_count(len(self.column_names))

    def build_encodings(self) -> ColumnEncodings:
        return self.build_column_encodings(self.dense_columns)

    def to_values(self, encodings: ColumnEncodings, rows: slice = slice(None)) -> Any:
        dense_block = csr_array(self.columns_to_values(self.dense_columns, encodings, rows))
        sparse_blocks = [matrix[self.resolve_rows(rows)].astype(np.float64) for _, matrix in self.sparse_groups]
        values = hstack([dense_block, *sparse_blocks], format="csr")
        # Restore the original column order.
        column_indices = np.concatenate([self.dense_columns, *(indices for indices, _ in self.sparse_groups)])
        values.indices = column_indices[values.indices].astype(values.indices.dtype)
        values.has_sorted_indices = False
        values.sort_indices()
        return values

    def assemble_sparse_frame(
        self, matrices: list[Any], numeric_values: dict[int, NumericValues], get_source_rows: SourceRowLookup
    ) -> pd.DataFrame:
        """Return a frame like `assemble_frame`, with the sparse columns from one of `matrices` per sparse group."""
        arrays = {
            index: self._build_array(index, numeric_values.get(index), get_source_rows) for index in self.dense_columns
        }
        for (indices, _), matrix in zip(self.sparse_groups, matrices, strict=True):
            csc_matrix = matrix.tocsc()
            for offset, index in enumerate(indices.tolist()):
                array = pd.arrays.SparseArray.from_spmatrix(csc_matrix[:, offset : offset + 1])
                arrays[index] = array.astype(self.series[index].dtype, copy=False)
        return self._build_frame([arrays[index] for index in range(len(self.column_names))])

    def _read_column(self, series: pd.Series) -> Column:
        """Convert a dense column. A sparse one is in `sparse_groups`, so it gets an empty placeholder of its dtype."""
        if has_implicit_zeros(series.dtype):
            return make_numeric_column(np.zeros(0, series.dtype.subtype))
        return read_pandas_column(series)

    def _build_matrix(self, column_indices: list[int]) -> Any:
        """Return the sparse columns at `column_indices`, which share a dtype, as a CSR matrix."""
        arrays = [self.series[index].array for index in column_indices]
        indptr = np.cumsum([0, *(len(array.sp_values) for array in arrays)])
        data = np.concatenate([array.sp_values for array in arrays])
        row_indices = np.concatenate([array.sp_index.indices for array in arrays])
        return csc_array((data, row_indices, indptr), shape=(self.row_count, len(arrays))).tocsr()
