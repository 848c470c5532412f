"""Assemble synthetic rows in each container type: dense arrays, sparse matrices and data frames."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np

from cmote._sampling.interpolation import ChunkWriter, Interpolator
from cmote._tables.base import ColumnKind, Table
from cmote._tables.dataframe import DataFrameTable, NumericValues, SourceRowLookup
from cmote._tables.dense import DenseTable
from cmote._tables.integer_arithmetic import IntegerFormat
from cmote._utils.chunking import make_chunk_slices
lazy from cmote._sampling.sparse_interpolation import SparseInterpolator  # imports scipy

_NUMERIC_KINDS = (ColumnKind.FLOAT, ColumnKind.INTEGER, ColumnKind.TEMPORAL)


def append_synthetic_rows(table: Table, interpolator: Interpolator) -> Any:
    """Return the table's rows followed by the interpolator's, in the table's container type."""
    if isinstance(table, DataFrameTable):
        return table.concat_frames([table.native, generate_frame(interpolator)])
    append_rows = _append_dense_rows if isinstance(table, DenseTable) else _append_sparse_rows
    return append_rows(table, interpolator.parent_rows, interpolator)


def generate_frame(interpolator: Interpolator) -> Any:
    """Return only the synthetic rows, as a data frame. The interpolator's parent rows must be a data frame."""
    parent_rows: Any = interpolator.parent_rows
    if not parent_rows.is_sparse:
        all_columns = range(len(parent_rows.column_names))
        return parent_rows.assemble_frame(*_interpolate_frame_columns(parent_rows, interpolator, all_columns))
    rows = parent_rows.resolve_rows(slice(None))
    writers = [SparseInterpolator(interpolator, matrix[rows], columns) for columns, matrix in parent_rows.sparse_groups]
    dense_result = _interpolate_frame_columns(parent_rows, interpolator, parent_rows.dense_columns, writers)
    return parent_rows.assemble_sparse_frame([writer.assemble_matrix() for writer in writers], *dense_result)


def _append_dense_rows(table: Any, parent_rows: Any, interpolator: Interpolator) -> Any:
    """Allocate the output array once, and copy the original rows into it while the synthetic rows are generated."""
    column_count = len(table.column_names)
    out = np.empty_like(table.matrix, shape=(table.row_count + interpolator.row_count, column_count), subok=False)
    synthetic_out = out[table.row_count :]
    if out.dtype.kind == "f":
        writer = interpolator.make_float_writer(parent_rows.matrix, slice(None), synthetic_out)
    else:
        formats = [IntegerFormat.from_dtype(out.dtype)] * column_count
        writer = interpolator.make_integer_writer(parent_rows.matrix, slice(None), synthetic_out, formats)
    chunks = make_chunk_slices(table.row_count, table.get_chunk_row_count())
    copy_tasks = [partial(np.copyto, out[rows], table.matrix[rows]) for rows in chunks]
    interpolator.run_writers([writer], copy_tasks)
    return table.wrap(out)


def _append_sparse_rows(table: Any, parent_rows: Any, interpolator: Interpolator) -> Any:
    """Return a sparse table's rows followed by the synthetic rows."""
    writer = SparseInterpolator(interpolator, parent_rows.matrix, slice(None))
    interpolator.run_writers([writer])
    return table.wrap(writer.assemble_matrix(table.matrix))


def _interpolate_frame_columns(
    parent_rows: DataFrameTable,
    interpolator: Interpolator,
    column_indices: Sequence[int],
    extra_writers: Sequence[ChunkWriter] = (),
) -> tuple[dict[int, NumericValues], SourceRowLookup]:
    """Run the interpolator, and return the arguments of `DataFrameTable.assemble_frame`.

    These are the values of the interpolated columns, and a function that gives the rows to copy each other column
    from. `extra_writers` receive the same chunks.
    """
    space = interpolator.space
    indices_by_dtype: dict[np.dtype, list[int]] = {}
    for index in column_indices:
        column = parent_rows.columns[index]
        if column.kind in _NUMERIC_KINDS and space.is_interpolated[index]:
            indices_by_dtype.setdefault(column.data.dtype, []).append(index)
    outputs: dict[int, np.ndarray] = {}
    writers = [_make_dtype_writer(parent_rows, interpolator, indices, outputs) for indices in indices_by_dtype.values()]
    interpolator.run_writers([*extra_writers, *writers])

    nearer = parent_rows.resolve_rows(interpolator.nearer)
    seeds = parent_rows.resolve_rows(interpolator.seeds)
    numeric_columns = {}
    for index, values in outputs.items():
        missing_mask = parent_rows.columns[index].missing_mask
        numeric_columns[index] = values, None if missing_mask is None else missing_mask[nearer]
    return numeric_columns, lambda index: seeds if space.is_passthrough[index] else nearer


def _make_dtype_writer(
    parent_rows: DataFrameTable, interpolator: Interpolator, column_indices: list[int], outputs: dict[int, np.ndarray]
) -> ChunkWriter:
    """Return a writer for frame columns of one dtype, and add the arrays that it fills to `outputs`."""
    columns = [parent_rows.columns[index] for index in column_indices]
    rows = parent_rows.resolve_rows(slice(None))
    parent_values = np.array([column.data[rows] for column in columns]).T
    out = np.empty((len(columns), interpolator.row_count), columns[0].data.dtype)
    outputs.update(zip(column_indices, out, strict=True))
    if columns[0].kind == ColumnKind.FLOAT:
        return interpolator.make_float_writer(parent_values, np.array(column_indices), out.T)
    missing_mask = np.zeros(parent_values.shape, bool)
    for index, column in enumerate(columns):
        if column.missing_mask is not None:
            missing_mask[:, index] = column.missing_mask[rows]
    formats = [column.integer_format for column in columns]
    return interpolator.make_integer_writer(parent_values, np.array(column_indices), out.T, formats, missing_mask)
