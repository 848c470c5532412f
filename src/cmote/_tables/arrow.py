"""The `Table` adapters for polars and pyarrow, which both store columns in the Arrow format."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np
lazy import polars as pl
lazy import pyarrow as pa
lazy import pyarrow.compute as pc

from cmote._tables.base import ColumnKind
from cmote._tables.column import (
    Column,
    make_categorical_column,
    make_nested_column,
    make_numeric_column,
    read_arrow_column,
)
from cmote._tables.dataframe import DataFrameTable, NumericValues, SourceRowLookup
from cmote._tables.dense import DenseTable
from cmote._tables.integer_arithmetic import IntegerFormat
lazy from cmote._tables.object_column import read_mixed_column

_MAX_MATRIX_ROW_COUNT = 4096


def open_polars_as_matrix(frame: Any) -> DenseTable | None:
    """Return a small frame of one numeric dtype without nulls as a matrix, which is faster. Otherwise return None."""
    dtypes = set(frame.dtypes)
    is_homogeneous = len(dtypes) == 1 and dtypes <= {pl.Float64, pl.Float32, pl.Int64, pl.Int32}
    if not is_homogeneous or frame.height > _MAX_MATRIX_ROW_COUNT:
        return None
    columns = frame.get_columns()
    if any(column.null_count() for column in columns):
        return None
    matrix = np.array([clear_regex_like_name(column).to_numpy() for column in columns]).T
    return DenseTable(matrix, frame.columns, partial(_convert_matrix_to_polars, frame.columns))


def _convert_matrix_to_polars(column_names: list[str], matrix: np.ndarray) -> Any:
    """Return `matrix` as a polars DataFrame with `column_names`."""
    return _build_polars_frame([pl.Series("", column) for column in np.ascontiguousarray(matrix.T)], column_names)


def _build_polars_frame(columns: list[Any], column_names: list[str]) -> Any:
    """Return a frame of the series `columns`. Names are set last, because the constructor replaces an empty name."""
    frame = pl.DataFrame([column.alias(str(index)) for index, column in enumerate(columns)])
    frame.columns = column_names
    return frame


class PolarsTable(DataFrameTable):
    """A polars DataFrame."""

    def __init__(self, frame: Any) -> None:
        self.series = list(map(clear_regex_like_name, frame.get_columns()))
        super().__init__(frame, frame.height, frame.columns, list(map(read_polars_column, self.series)))

    def gather_rows(self, indices: np.ndarray) -> Any:
        return self.frame[indices]

    def assemble_frame(self, numeric_values: dict[int, NumericValues], get_source_rows: SourceRowLookup) -> Any:
        def build_series(index: int, original: Any) -> Any:
            column = self.columns[index]
            if index not in numeric_values:
                return take_polars_rows(original, column, get_source_rows(index))
            values, missing_mask = numeric_values[index]
            if values.dtype == object and column.arrow_type is None:  # 128-bit integers
                integers = np.where(np.asarray(missing_mask), np.array(None), values)
                return pl.Series("", integers.tolist(), original.dtype)
            series = pl.Series("", values if column.arrow_type is None else column.to_arrow(values, missing_mask))
            return series if series.dtype == original.dtype else series.cast(original.dtype)

        columns = [build_series(index, original) for index, original in enumerate(self.series)]
        return _build_polars_frame(columns, self.frame.columns)

    def concat_frames(self, frames: Sequence[Any]) -> Any:
        return pl.concat(frames)


def clear_regex_like_name(series: Any) -> Any:
    """Clear the name of a polars series if many of its methods would parse it as a pattern, like `^a$` or `*`."""
    return series.alias("") if series.name.startswith(("^", "*")) else series


def _is_numpy_compatible(series: Any) -> bool:
    """Return whether a polars series has no nulls, and a numeric dtype that numpy has too."""
    dtype = series.dtype
    return (dtype.is_float() or dtype.is_integer()) and not (series.null_count() or dtype in (pl.Int128, pl.UInt128))


def take_polars_rows(series: Any, column: Column, indices: np.ndarray) -> Any:
    """Return the unnamed rows at `indices` of a series that was read as `column`."""
    if _is_numpy_compatible(series):
        return pl.Series("", column.data.take(indices))  # `gather` runs a query, which takes several times longer.
    return series.alias("").gather(indices)


def read_polars_column(series: Any) -> Column:
    """Convert a polars series of any dtype."""
    if _is_numpy_compatible(series):
        return make_numeric_column(series.to_numpy())
    dtype = series.dtype
    if isinstance(dtype, pl.Enum):
        array = series.to_arrow()
        return make_categorical_column(array.dictionary, array.indices, is_text=True, is_declared=True)
    if dtype == pl.Object:
        return read_mixed_column(series.to_list())
    if dtype.is_nested():
        return make_nested_column(len(series))
    if dtype in (pl.Int128, pl.UInt128):  # neither numpy nor Arrow has 128-bit integers
        integers = np.array(series.fill_null(0).to_list(), object)
        min_value = -(2**127) if dtype == pl.Int128 else 0
        integer_format = IntegerFormat(min_value, min_value + 2**128 - 1)
        return Column(ColumnKind.INTEGER, integers, series.is_null().to_numpy(), integer_format=integer_format)
    column = read_arrow_column(series.to_arrow())
    column.is_declared = False  # a polars Categorical shares its categories with unrelated columns
    return column


class ArrowTable(DataFrameTable):
    """A pyarrow Table or RecordBatch."""

    def __init__(self, frame: Any) -> None:
        super().__init__(frame, frame.num_rows, frame.column_names, list(map(read_arrow_column, frame.columns)))

    def gather_rows(self, indices: np.ndarray) -> Any:
        return self.assemble_frame({}, lambda _: indices)

    def assemble_frame(self, numeric_values: dict[int, NumericValues], get_source_rows: SourceRowLookup) -> Any:
        def build_array(index: int, original: Any) -> Any:
            if index not in numeric_values:
                return take_arrow_rows(original, get_source_rows(index))
            array = self.columns[index].to_arrow(*numeric_values[index])
            return original.type.wrap_array(array) if isinstance(original.type, pa.BaseExtensionType) else array

        arrays = [build_array(index, original) for index, original in enumerate(self.frame.columns)]
        return type(self.frame).from_arrays(arrays, schema=self.frame.schema)

    def concat_frames(self, frames: Sequence[Any]) -> Any:
        concat = pa.concat_tables if isinstance(self.frame, pa.Table) else pa.concat_batches
        return concat(list(frames))


def take_arrow_rows(array: Any, indices: np.ndarray) -> Any:
    """Return `array.take(indices)`, also for run-end encoded and view types, for which Arrow does not implement it."""
    if pa.types.is_run_end_encoded(array.type):
        return pc.run_end_encode(pc.run_end_decode(array).take(indices), run_end_type=array.type.run_end_type)
    if (supported_type := _replace_view_types(array.type)) != array.type:
        return array.cast(supported_type).take(indices).cast(array.type)
    return array.take(indices)


def _replace_view_types(arrow_type: Any) -> Any:
    """Return `arrow_type` with `large_binary` in place of every string or binary view, at any depth."""
    if arrow_type in (pa.string_view(), pa.binary_view()):
        return pa.large_binary()
    original_fields = [arrow_type.field(index) for index in range(arrow_type.num_fields)]
    fields = [field.with_type(_replace_view_types(field.type)) for field in original_fields]
    if fields == original_fields:
        return arrow_type
    if pa.types.is_map(arrow_type):
        return pa.map_(*fields[0].type)
    if pa.types.is_fixed_size_list(arrow_type):
        return pa.list_(fields[0], arrow_type.list_size)
    return pa.struct(fields) if pa.types.is_struct(arrow_type) else pa.large_list(fields[0])
