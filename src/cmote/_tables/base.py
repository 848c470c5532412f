"""The `Table` interface, which hides the container (numpy, scipy, pandas, polars, pyarrow) that holds X."""

from abc import ABC, abstractmethod
from collections.abc import Hashable, Sequence
from enum import IntEnum
from functools import cache, cached_property
from typing import Any

import numpy as np

# Maps a column index to what `Table.to_values` needs to convert that column to float64: the vocabulary of a
# categorical column (an Arrow array), or the origin to subtract from very large integers. Most columns have neither.
type ColumnEncodings = dict[int, Any]

CHUNK_CELL_COUNT = 1 << 20
_MIN_CHUNK_ROW_COUNT = 256
_SEARCH_CELLS_PER_ROW = 4  # the neighbor search stores an id, a norm, an extra coordinate and a tree position
_CACHE_ALLOWANCE_BYTES = 40_000_000


class ColumnKind(IntEnum):
    """The kind of values in a column. The order matters: `kind <= INTEGER` selects the numeric columns."""

    FLOAT = 0
    INTEGER = 1  # also booleans and decimals
    TEMPORAL = 2  # dates, times and durations
    CATEGORICAL = 3
    NESTED = 4  # lists and structs, which have no distance


@cache
def get_dtype_epsilon(dtype: np.dtype) -> float:
    """Return the machine epsilon of a floating-point dtype, and 0 for any other dtype."""
    return float(np.finfo(dtype).eps) if dtype.kind == "f" else 0.0


class Table(ABC):
    """A read-only view of a two-dimensional container.

    Attributes
    ----------
    row_count : int
    column_names : sequence
        A `range` if the container has no column names.
    kinds : ndarray of shape (n_columns,)
        The `ColumnKind` of each column.
    is_sparse : bool
        Whether `to_values` returns a CSR matrix.
    needs_conversion : bool
        Whether `to_values` has to convert the data, instead of returning a view of it.
    """

    row_count: int
    column_names: Sequence[Hashable]
    kinds: np.ndarray
    is_sparse = False
    needs_conversion = False

    @property
    @abstractmethod
    def native(self) -> Any:
        """The rows in the type of container that the user passed."""

    @property
    @abstractmethod
    def row_bytes(self) -> float:
        """The approximate memory use of one row, in bytes."""

    @abstractmethod
    def take(self, indices: np.ndarray) -> Table:
        """Return a table of the rows at `indices`."""

    @abstractmethod
    def build_encodings(self) -> ColumnEncodings:
        """Return encodings under which the distinct values of this table stay distinct in float64.

        When they are applied to another table, every unknown category gets the code −1.
        """

    @abstractmethod
    def to_values(self, encodings: ColumnEncodings, rows: slice = slice(None)) -> Any:
        """Return `rows` as a C-ordered or CSR float64 matrix, with NaN for missing values and codes for categories.

        The result may share memory with the user's container, so it must not be modified.
        """

    @cached_property
    def should_cache_values(self) -> bool:
        """Whether the result of `to_values` is costly to recompute and not much larger than the table itself."""
        value_bytes = 8 * self.row_count * len(self.column_names)
        return self.is_sparse or (
            self.needs_conversion and value_bytes <= self.row_count * self.row_bytes + _CACHE_ALLOWANCE_BYTES
        )

    def get_epsilons(self) -> np.ndarray:
        """Return the machine epsilon of each column's dtype, or 0 where that is not floating-point."""
        return np.full(len(self.column_names), get_dtype_epsilon(self.matrix.dtype))  # type: ignore[attr-defined]

    def get_ticks_per_unit(self) -> np.ndarray:
        """Return how many of each column's stored integers equal 1.0 in `to_values`; infinity for float columns."""
        return np.where(self.kinds == ColumnKind.FLOAT, np.inf, 1)

    def is_text(self, column_index: int) -> bool:
        """Return whether the column holds strings or bytes."""
        return False

    def is_all_missing(self, column_index: int) -> bool:
        """Return whether the column has only missing values, in which case its kind is arbitrary."""
        return False

    def get_chunk_row_count(self) -> int:
        """Return the maximum number of rows to process at once."""
        return max(CHUNK_CELL_COUNT // (len(self.column_names) + _SEARCH_CELLS_PER_ROW), _MIN_CHUNK_ROW_COUNT)
