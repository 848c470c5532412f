"""The base class for tables whose columns have different types."""

import copy
from abc import abstractmethod
from collections.abc import Callable, Hashable, Sequence
from typing import Any, Self

import numpy as np

from cmote._tables.base import ColumnEncodings, ColumnKind, Table, get_dtype_epsilon
from cmote._tables.column import Column

# New values for one column, in the representation of `Column.data`, and the mask of the missing ones.
type NumericValues = tuple[np.ndarray, np.ndarray | None]
# Maps a column index to the indices of the rows from which that column's values are copied.
type SourceRowLookup = Callable[[int], np.ndarray]

_CATEGORICAL_CELL_BYTES = 16
_MAX_SHARED_CELL_COUNT = 1 << 18  # 2 MB of float64


class _ConvertedFrame:
    """The result of `to_values` for all rows of a small frame. Views share it, instead of converting each column."""

    def __init__(self) -> None:
        self._entry: tuple[list[Column], ColumnEncodings, np.ndarray] | None = None

    def __reduce__(self) -> tuple[Any, ...]:
        return _ConvertedFrame, ()

    def store_values(self, columns: list[Column], encodings: ColumnEncodings, values: np.ndarray) -> None:
        """Store the `values` of `columns` under `encodings`, in place of any earlier ones."""
        self._entry = columns, dict(encodings), values

    def get_values(self, columns: list[Column], encodings: ColumnEncodings) -> np.ndarray | None:
        """Return the stored values if they are of the same objects `columns` and `encodings`; otherwise None."""
        if self._entry is None:
            return None
        stored_columns, stored_encodings, values = self._entry
        is_same = columns is stored_columns and encodings.keys() == stored_encodings.keys()
        return values if is_same and all(encodings[key] is stored_encodings[key] for key in encodings) else None


class DataFrameTable(Table):
    """A table of `Column` objects. A subclass reads them from its container, and builds new containers.

    Attributes
    ----------
    frame : object
        The user's container.
    columns : list of Column
        The columns, each with a value for every row of `frame`.
    row_indices : ndarray or None
        The rows of `frame` that this table consists of, or None for all. `take` returns a view that differs only here.
    """

    needs_conversion = True

    def __init__(self, frame: Any, row_count: int, column_names: Sequence[Hashable], columns: list[Column]) -> None:
        self.frame = frame
        self.row_count = row_count
        self.column_names = column_names
        self.columns = columns
        self.kinds = np.array([column.kind for column in columns])
        self.row_indices: np.ndarray | None = None
        self._category_maps: dict[int, tuple[Any, np.ndarray | None]] = {}
        self._converted_frame = _ConvertedFrame()

    @abstractmethod
    def gather_rows(self, indices: np.ndarray) -> Any:
        """Return a container of the rows of `frame` at `indices`."""

    @abstractmethod
    def assemble_frame(self, numeric_values: dict[int, NumericValues], get_source_rows: SourceRowLookup) -> Any:
        """Return a container with the dtypes of `frame`.

        The columns in `numeric_values` hold those values. Any other is copied from `get_source_rows(index)`.
        """

    @abstractmethod
    def concat_frames(self, frames: Sequence[Any]) -> Any:
        """Concatenate containers with the dtypes of `frame` vertically."""

    @property
    def native(self) -> Any:
        return self.frame if self.row_indices is None else self.gather_rows(self.row_indices)

    @property
    def row_bytes(self) -> float:
        return sum(
            _CATEGORICAL_CELL_BYTES if column.kind == ColumnKind.CATEGORICAL else column.data.itemsize
            for column in self.columns
        )

    def take(self, indices: np.ndarray) -> Self:
        view = copy.copy(self)
        view.row_indices = self.resolve_rows(indices)
        view.row_count = len(indices)
        return view

    def build_encodings(self) -> ColumnEncodings:
        return self.build_column_encodings(range(len(self.column_names)))

    def build_column_encodings(self, column_indices: Sequence[int]) -> ColumnEncodings:
        """Return the encodings of the columns at `column_indices` only."""
        rows = self.resolve_rows(slice(None))
        encodings = ((index, self.columns[index].build_encoding(rows)) for index in column_indices)
        return {index: encoding for index, encoding in encodings if encoding is not None}

    def get_column(self, column_index: int) -> Column:
        """Return a column with one value for each of this table's `row_count` rows."""
        column = self._get_frame_column(column_index)
        return column if self.row_indices is None else column.take(self.row_indices)

    def _get_frame_column(self, column_index: int) -> Column:
        """Return a column with a value for every row of `frame`, even if this table is a view."""
        return self.columns[column_index]

    def get_epsilons(self) -> np.ndarray:
        return np.array([get_dtype_epsilon(column.data.dtype) for column in self.columns])

    def get_ticks_per_unit(self) -> np.ndarray:
        return np.array(
            [
                np.inf if column.kind == ColumnKind.FLOAT else float(column.integer_format.ticks_per_unit)
                for column in self.columns
            ]
        )

    def is_text(self, column_index: int) -> bool:
        return self.columns[column_index].is_text

    def is_all_missing(self, column_index: int) -> bool:
        missing_mask = self.get_column(column_index).compute_missing_mask()
        return missing_mask is not None and bool(missing_mask.all())

    def to_values(self, encodings: ColumnEncodings, rows: slice = slice(None)) -> Any:
        if (frame_values := self._converted_frame.get_values(self.columns, encodings)) is not None:
            if self.row_indices is None:
                return frame_values[rows]
            return frame_values.take(self.row_indices[rows], axis=0)
        values = self.columns_to_values(range(len(self.column_names)), encodings, rows)
        if self.row_indices is None and len(values) == self.row_count and values.size <= _MAX_SHARED_CELL_COUNT:
            self._converted_frame.store_values(self.columns, encodings, values)
        return values

    def columns_to_values(self, column_indices: Sequence[int], encodings: ColumnEncodings, rows: slice) -> np.ndarray:
        """Return the dense result of `to_values` for the columns at `column_indices` only."""
        transposed = np.empty((len(column_indices), len(range(self.row_count)[rows])))
        frame_rows = self.resolve_rows(rows)
        for index, out in zip(column_indices, transposed, strict=True):
            column = self.columns[index]
            encoding = encodings.get(index)
            is_categorical = column.kind == ColumnKind.CATEGORICAL
            has_vocabulary = encoding is not None and not isinstance(encoding, int)
            if is_categorical != has_vocabulary:
                out[:] = np.nan  # a passthrough column, or one whose kind is arbitrary because all values are missing
            elif is_categorical:
                column.write_values(self._get_category_map(index, encoding), frame_rows, out)
            else:
                column.write_values(encoding, frame_rows, out)
        return np.ascontiguousarray(transposed.T)

    def resolve_rows(self, rows: Any) -> Any:
        """Translate a slice or indices of this table's rows to rows of `frame`."""
        return rows if self.row_indices is None else self.row_indices[rows]

    def _get_category_map(self, column_index: int, vocabulary: Any) -> np.ndarray | None:
        """Return `Column.map_categories(vocabulary)`, cached for the last vocabulary of each column."""
        cached_vocabulary, category_map = self._category_maps.get(column_index, (None, None))
        if cached_vocabulary is not vocabulary:
            category_map = self.columns[column_index].map_categories(vocabulary)
            self._category_maps[column_index] = vocabulary, category_map
        return category_map
