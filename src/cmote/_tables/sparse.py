"""The `Table` adapter for a scipy sparse matrix. Implicit zeros are ordinary values, not missing ones."""

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy.sparse import csr_array

from cmote._tables.base import ColumnEncodings, ColumnKind, Table

_MIN_CHUNK_ROW_COUNT = 1 << 15
_INDEX_BYTES = 4
_WORKING_COPY_COUNT = 3


class SparseTable(Table):
    """A canonical CSR `matrix`. `wrap` converts a CSR matrix to the user's sparse format."""

    is_sparse = True

    def __init__(self, matrix: Any, wrap: Callable[[Any], Any] | None = None) -> None:
        self.wrap = wrap or type(matrix)
        self.matrix = csr_array(matrix)  # a new object, because the user's `has_canonical_format` flag may be stale
        if not self.matrix.has_canonical_format:
            self.matrix = self.matrix.copy()
            self.matrix.sum_duplicates()
        self.row_count = matrix.shape[0]
        self.column_names = range(matrix.shape[1])
        kind = ColumnKind.FLOAT if matrix.dtype.kind == "f" else ColumnKind.INTEGER
        self.kinds = np.full(matrix.shape[1], kind, np.int8)

    @property
    def native(self) -> Any:
        return self.wrap(self.matrix)

    @property
    def row_bytes(self) -> float:
        entry_bytes = _WORKING_COPY_COUNT * (self.matrix.dtype.itemsize + _INDEX_BYTES)
        return 8 + entry_bytes * self.matrix.nnz / max(self.row_count, 1)

    def take(self, indices: np.ndarray) -> SparseTable:
        return SparseTable(self.matrix[indices], self.wrap)

    def build_encodings(self) -> ColumnEncodings:
        return {}

    def to_values(self, encodings: ColumnEncodings, rows: slice = slice(None)) -> Any:
        selects_all_rows = len(range(self.row_count)[rows]) == self.row_count
        return (self.matrix if selects_all_rows else self.matrix[rows]).astype(np.float64, copy=False)

    def get_chunk_row_count(self) -> int:
        return get_sparse_chunk_row_count(len(self.column_names))


def get_sparse_chunk_row_count(column_count: int) -> int:
    """Return the rows per chunk of a sparse table. Each chunk needs memory per column, so wide tables get fewer."""
    return max(_MIN_CHUNK_ROW_COUNT, column_count // 8)


def downcast_indices(matrix: Any) -> Any:
    """Convert the index arrays of `matrix` to int32 in place if they fit, as many scikit-learn estimators require."""
    if max(matrix.nnz, *matrix.shape) < 2**31:
        matrix.indices = matrix.indices.astype(np.int32, copy=False)
        matrix.indptr = matrix.indptr.astype(np.int32, copy=False)
    return matrix
