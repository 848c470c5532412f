"""The `Table` adapter for a non-numeric numpy matrix: objects, strings, dates or durations."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from cmote._tables.column import Column, make_temporal_column
from cmote._tables.dataframe import DataFrameTable, NumericValues, SourceRowLookup
from cmote._tables.object_column import read_object_column, write_objects


class ObjectTable(DataFrameTable):
    """A matrix whose column types are inferred separately. `wrap` converts a matrix to the user's container type."""

    def __init__(self, matrix: np.ndarray, wrap: Callable[[Any], Any] = np.asarray) -> None:
        super().__init__(matrix, len(matrix), range(matrix.shape[1]), list(map(read_numpy_column, matrix.T)))
        self.wrap = wrap

    @property
    def native(self) -> Any:
        return self.wrap(super().native)

    def gather_rows(self, indices: np.ndarray) -> np.ndarray:
        return self.frame[indices]

    def assemble_frame(self, numeric_values: dict[int, NumericValues], get_source_rows: SourceRowLookup) -> np.ndarray:
        out = np.empty((len(get_source_rows(0)), len(self.column_names)), self.frame.dtype)
        for index, column in enumerate(self.columns):
            values = self.frame[get_source_rows(index), index]
            out[:, index] = write_objects(column, *numeric_values[index], values) if index in numeric_values else values
        return out

    def concat_frames(self, frames: Sequence[Any]) -> Any:
        return self.wrap(np.concatenate([np.asarray(frame, self.frame.dtype) for frame in frames]))


def read_numpy_column(values: np.ndarray) -> Column:
    """Convert a one-dimensional array of a non-numeric dtype."""
    if values.dtype.kind in "mM":
        unit, _ = np.datetime_data(values.dtype)
        return make_temporal_column(values.astype(np.int64), np.isnat(values), unit)
    return read_object_column(values.astype(object, copy=False))
