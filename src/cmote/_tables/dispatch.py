"""Choose the `Table` adapter for the user's X, and restore the shape and index of X on a result.

The adapters are imported lazily, so that a data frame library is loaded only if X already comes from it.
"""

import math
from typing import Any

import numpy as np

from cmote._tables.base import Table
from cmote._tables.dense import DenseTable
lazy from cmote._tables.arrow import ArrowTable, PolarsTable, open_polars_as_matrix
lazy from cmote._tables.object_array import ObjectTable
lazy from cmote._tables.pandas import open_pandas
lazy from cmote._tables.pandas_sparse import SparsePandasTable
lazy from cmote._tables.sparse import SparseTable

DATAFRAME_LIBRARIES = ("pandas", "polars", "pyarrow")
_IN_MEMORY_LIBRARIES = (*DATAFRAME_LIBRARIES, "scipy")
_OUT_OF_CORE_LIBRARIES = ("pyspark", "dask", "dask_expr", "duckdb", "_duckdb", "ibis")
_KNOWN_LIBRARIES = _IN_MEMORY_LIBRARIES + _OUT_OF_CORE_LIBRARIES
_SPARK_REMEDY = "use cmote.spark.resample(df, target, sampler)"
_FILE_REMEDY = (
    "collect it if it fits in memory. Otherwise, write it to Parquet and run `cmote resample`, which streams it; "
    f"or, on a cluster, read those files with Spark and {_SPARK_REMEDY}"
)
_SERIES_REMEDIES = {
    "pandas": "For one row, pass frame.iloc[[index]] instead of frame.iloc[index]; for one column, X.to_frame().",
    "polars": "For one row, pass frame.slice(index, 1); for one column, X.to_frame().",
    "pyarrow": "For one row, pass table.slice(index, 1); for one column, table.select([name]).",
}
# scikit-learn's estimator checks match "Reshape your data".
_RESHAPE_REMEDY = "Reshape your data: np.reshape(X, (1, -1)) for one row, or np.reshape(X, (-1, 1)) for one column."
_DATAFRAME_REMEDY = "Pass a data frame: pandas.DataFrame(X) or polars.DataFrame(X)."


def get_library_name(value: Any) -> str:
    """Return the top-level package of the first known library among the classes of `value`, or else of its type."""
    libraries = [base.__module__.partition(".")[0] for base in type(value).__mro__]
    return next((name for name in libraries if name in _KNOWN_LIBRARIES), libraries[0])


def to_array(values: Any) -> np.ndarray:
    """Return `np.asarray(values)`, but with dtype object if numpy would coerce the items of a list to another type."""
    array = np.asarray(values)
    if isinstance(values, list | tuple) and array.dtype != object and array.size:
        objects = np.asarray(values, object)
        types = set(map(type, objects.flat))
        if len(types) > 1 or (types == {int} and array.dtype.kind == "f"):
            return objects
    return array


def flatten_samples(X: Any) -> Any:
    """Reshape an array of more than two dimensions, such as images, to one row per sample. Return other X as it is."""
    return X.reshape(len(X), math.prod(X.shape[1:])) if _has_extra_dimensions(X) else X


def restore_sample_shape(X: Any, rows: Any) -> Any:
    """Undo `flatten_samples(X)` on `rows`."""
    return rows.reshape(len(rows), *X.shape[1:]) if _has_extra_dimensions(X) else rows


def _has_extra_dimensions(X: Any) -> bool:
    """Return whether X is a numpy array with more than two dimensions."""
    return isinstance(X, np.ndarray) and X.ndim > 2


def restore_index(original: Any, indices: np.ndarray, rows: Any) -> Any:
    """Return `rows`, a copy of `original` at `indices`, after setting their original pandas index in place, if any."""
    if get_library_name(original) == "pandas" and hasattr(original, "iloc"):
        rows.index = original.index.take(indices)
    return rows


def open_table(X: Any) -> Table:
    """Wrap any supported non-empty container as a `Table`. X is never modified, and copied only if necessary."""
    table = open_unchecked_table(X, as_matrix=True)
    shape = table.row_count, len(table.column_names)
    # scikit-learn's estimator checks match these messages.
    if table.row_count == 0:
        raise ValueError(f"X has 0 sample(s) (shape={shape}) while a minimum of 1 is required.")
    if len(table.column_names) == 0:
        raise ValueError(f"X has 0 feature(s) (shape={shape}) while a minimum of 1 is required.")
    return table


def open_unchecked_table(X: Any, as_matrix: bool = False) -> Table:
    """Wrap a container, which may be empty, as a `Table`.

    `as_matrix` lets a small numeric polars frame become a `DenseTable`. Without it, every batch of a stream gets the
    same adapter.
    """
    library = "numpy" if type(X) is np.ndarray else get_library_name(X)
    if library in _OUT_OF_CORE_LIBRARIES or (library in ("polars", "pyarrow") and not hasattr(type(X), "__len__")):
        remedy = _SPARK_REMEDY if library == "pyspark" else _FILE_REMEDY
        raise TypeError(f"X is a {library} {type(X).__name__}, which is not in memory: {remedy}.")
    if library in _IN_MEMORY_LIBRARIES and len(getattr(X, "shape", ())) == 2:
        return _open_library_container(library, X, as_matrix)
    return _open_array_like(X)


def _open_library_container(library: str, X: Any, as_matrix: bool) -> Table:
    """Wrap a data frame or a sparse matrix."""
    if library == "pandas":
        # The lambda defers the import of scipy until a frame has sparse columns.
        return open_pandas(X, open_sparse=lambda frame: SparsePandasTable(frame))
    if library == "scipy":
        _check_not_complex(X.dtype)
        return SparseTable(X)
    if library == "polars":
        X = X.clone()  # copies no data, and avoids the frame's lock, which deadlocks if another thread pickles it
        return (open_polars_as_matrix(X) if as_matrix else None) or PolarsTable(X)
    return ArrowTable(X)


def _open_array_like(X: Any) -> Table:
    """Wrap a numpy array, or anything that converts to one, such as a list of rows."""
    if isinstance(X, np.ma.MaskedArray):
        raise TypeError(
            "X is a masked array, whose mask would be lost. Use NaN for missing values: X.astype(float).filled(np.nan)."
        )
    is_list = isinstance(X, list | tuple)
    if isinstance(X[0] if is_list and X else X, dict):
        raise TypeError(f"X is a dict or a list of dicts. {_DATAFRAME_REMEDY}")
    matrix = to_array(X)
    if matrix.dtype.names:
        raise TypeError(f"X is a structured array. {_DATAFRAME_REMEDY}")
    if matrix.ndim != 2:
        remedy = _SERIES_REMEDIES.get(get_library_name(X), _RESHAPE_REMEDY)
        raise ValueError(f"X must be two-dimensional; got {type(X).__name__} of shape {matrix.shape}. {remedy}")
    _check_not_complex(matrix.dtype)
    wrap: Any = np.ndarray.tolist if is_list else np.asarray
    return DenseTable(matrix, wrap=wrap) if matrix.dtype.kind in "fiub" else ObjectTable(matrix, wrap)


def _check_not_complex(dtype: np.dtype) -> None:
    if dtype.kind == "c":
        raise ValueError("Complex data not supported: put the real and imaginary parts in separate columns.")
