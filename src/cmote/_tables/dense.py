"""The `Table` adapter for a numpy matrix of one numeric dtype."""

from collections.abc import Callable, Hashable, Sequence
from typing import Any

import numpy as np

from cmote._tables.base import ColumnEncodings, ColumnKind, Table
from cmote._tables.integer_arithmetic import choose_origin, exceeds_float_precision, subtract_origin

_FLOAT_KIND = np.array([ColumnKind.FLOAT])
_INTEGER_KIND = np.array([ColumnKind.INTEGER])


def densify(values: Any) -> np.ndarray:
    """Convert a sparse matrix to a dense array. A dense array is returned unchanged."""
    return values.toarray() if hasattr(values, "toarray") else values


class DenseTable(Table):
    """A numeric `matrix`. `wrap` converts a matrix with the same columns to the user's type of container."""

    def __init__(
        self,
        matrix: np.ndarray,
        column_names: Sequence[Hashable] | None = None,
        wrap: Callable[[Any], Any] = np.asarray,
    ) -> None:
        self.matrix = matrix
        self.wrap = wrap
        self.row_count = len(matrix)
        self.column_names = range(matrix.shape[1]) if column_names is None else column_names
        self.kinds = (_FLOAT_KIND if matrix.dtype.kind == "f" else _INTEGER_KIND).repeat(matrix.shape[1])
        self.needs_conversion = not matrix.flags.c_contiguous or matrix.dtype != np.float64

    @property
    def native(self) -> Any:
        return self.wrap(self.matrix)

    @property
    def row_bytes(self) -> float:
        return self.matrix.itemsize * self.matrix.shape[1]

    def take(self, indices: np.ndarray) -> DenseTable:
        # `take` is faster than indexing, but it first copies the whole matrix unless that is C-contiguous.
        rows = self.matrix.take(indices, axis=0) if self.matrix.flags.c_contiguous else self.matrix[indices]
        return DenseTable(rows, self.column_names, self.wrap)

    def build_encodings(self) -> ColumnEncodings:
        if self.matrix.dtype.kind == "f" or not exceeds_float_precision(self.matrix):
            return {}
        return {index: origin for index, values in enumerate(self.matrix.T) if (origin := choose_origin(values))}

    def to_values(self, encodings: ColumnEncodings, rows: slice = slice(None)) -> np.ndarray:
        values = self.matrix[rows].astype(np.float64, "C", copy=bool(encodings))
        for index, origin in encodings.items():
            values[:, index] = subtract_origin(self.matrix[rows, index], origin)
        return values
