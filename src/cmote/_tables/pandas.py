"""The `Table` adapter for pandas. The frames that it builds have a default RangeIndex."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from cmote._tables.arrow import take_arrow_rows
from cmote._tables.base import ColumnKind, Table
from cmote._tables.column import Column, make_numeric_column, to_category_key
from cmote._tables.dataframe import DataFrameTable, NumericValues, SourceRowLookup
from cmote._tables.dense import DenseTable
from cmote._tables.object_column import read_object_column, write_objects


def open_pandas(frame: pd.DataFrame, open_sparse: Callable[[pd.DataFrame], Table]) -> Table:
    """Wrap `frame`: as a matrix if it has one numeric dtype, and with `open_sparse` if it has sparse columns."""
    # A categorical dtype is slow to hash, so None takes its place.
    dtypes = {None if isinstance(dtype, pd.CategoricalDtype) else dtype for dtype in frame.dtypes.tolist()}
    if len(dtypes) == 1 and _is_numpy_numeric(*dtypes):
        columns = frame.columns
        return DenseTable(
            frame.to_numpy(), columns.tolist(), lambda matrix: pd.DataFrame(matrix, columns=columns, copy=False)
        )
    return open_sparse(frame) if any(map(has_implicit_zeros, dtypes)) else PandasTable(frame)


def has_implicit_zeros(dtype: Any) -> bool:
    """Return whether `dtype` is a numeric sparse dtype with the fill value 0, like a scipy sparse matrix."""
    return (
        isinstance(dtype, pd.SparseDtype)
        and _is_numpy_numeric(dtype.subtype)
        and dtype.fill_value is not pd.NA
        and dtype.fill_value == 0
    )


def _is_numpy_numeric(dtype: Any) -> bool:
    return isinstance(dtype, np.dtype) and dtype.kind in "fiub"


class PandasTable(DataFrameTable):
    """A pandas DataFrame with columns of any dtypes."""

    def __init__(self, frame: pd.DataFrame) -> None:
        self.series = [series for _, series in frame.items()]
        super().__init__(frame, len(frame), frame.columns.tolist(), list(map(self._read_column, self.series)))

    def gather_rows(self, indices: np.ndarray) -> pd.DataFrame:
        return self.assemble_frame({}, lambda _: indices)

    def assemble_frame(
        self, numeric_values: dict[int, NumericValues], get_source_rows: SourceRowLookup
    ) -> pd.DataFrame:
        return self._build_frame(
            [self._build_array(index, numeric_values.get(index), get_source_rows) for index in range(len(self.series))]
        )

    def concat_frames(self, frames: Sequence[pd.DataFrame]) -> pd.DataFrame:
        return pd.concat(frames, ignore_index=True)

    def _read_column(self, series: pd.Series) -> Column:
        return read_pandas_column(series)

    def _build_frame(self, arrays: list[Any]) -> pd.DataFrame:
        """Return a frame of one array per column, with the original column labels, which need not be unique."""
        frame = pd.DataFrame(dict(enumerate(arrays)), copy=False)
        frame.columns = self.frame.columns
        return frame

    def _build_array(self, index: int, numeric_values: NumericValues | None, get_source_rows: SourceRowLookup) -> Any:
        """Return column `index` in its original dtype, from `numeric_values` or, if that is None, from source rows."""
        original = self.series[index]
        column = self.columns[index]
        if numeric_values is None and isinstance(original.dtype, pd.ArrowDtype):
            values = pd.arrays.ArrowExtensionArray(take_arrow_rows(pa.array(original.array), get_source_rows(index)))
        elif numeric_values is None:
            values = original.array.take(get_source_rows(index))
        elif column.arrow_type is None:
            data, _ = numeric_values
            values = data if _is_numpy_numeric(original.dtype) else pd.array(data, original.dtype)
        elif hasattr(original.dtype, "__from_arrow__"):
            values = original.dtype.__from_arrow__(column.to_arrow(*numeric_values))
        elif original.dtype == object:
            values = write_objects(column, *numeric_values, original.to_numpy()[get_source_rows(index)])
        else:
            values = pd.array(column.to_arrow(*numeric_values).to_numpy(zero_copy_only=False), original.dtype)
        # The DataFrame constructor would infer a new dtype for a bare object array.
        return pd.Series(values, dtype=object, copy=False) if original.dtype == object else values


def read_pandas_column(series: Any) -> Column:
    """Convert a Series, an Index or an extension array."""
    if not isinstance(series, pd.Series):
        series = pd.Series(series)
    if isinstance(series.dtype, pd.IntervalDtype):
        series = series.astype("category")
    if isinstance(series.dtype, pd.CategoricalDtype):
        return _read_categorical(series.array)
    if isinstance(series.dtype, pd.SparseDtype):
        series = series.sparse.to_dense()
    if _is_numpy_numeric(series.dtype):
        return make_numeric_column(series.to_numpy())
    return read_object_column(series.to_numpy() if series.dtype == object else series.array)


def _read_categorical(values: Any) -> Column:
    """Convert a `pandas.Categorical`, keeping the order of its categories and the unused ones."""
    original_categories = values.categories.tolist()
    is_text = all(isinstance(value, str) for value in original_categories)
    try:
        if is_text:
            categories = pa.array(original_categories, pa.large_string())
        else:
            categories = pa.array(values.categories).unique()
    except pa.ArrowException, OverflowError, TypeError, ValueError:  # such as intervals, or strings among numbers
        categories = pa.array(map(to_category_key, original_categories), pa.large_string())
        is_text = True
    missing_mask = values.codes < 0
    has_missing = missing_mask.any()
    return Column(
        ColumnKind.CATEGORICAL,
        np.maximum(values.codes, 0) if has_missing else values.codes,
        missing_mask if has_missing else None,
        categories=categories,
        is_text=is_text,
        is_declared=True,
        original_categories=original_categories,
    )
