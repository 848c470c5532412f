"""Generate the synthetic rows of a sparse matrix without densifying it."""

from itertools import accumulate, pairwise
from typing import Any

import numpy as np
from scipy.sparse import csr_array

from cmote._neighbors.distance import CompressedArrays, advance_row_pair, get_entry_range, make_read_only_view
from cmote._sampling.constrained_interpolation import EMPTY_MATRIX, interpolate_constrained_value
from cmote._sampling.integer_offsets import add_clipped_offset, add_offset, compute_difference
from cmote._sampling.interpolation import (
    NO_INDICES,
    ColumnBounds,
    Interpolator,
    SyntheticChunk,
    clip_value,
    interpolate_value,
)
from cmote._tables.integer_arithmetic import IntegerFormat, exceeds_float_precision, store_signed, to_signed
from cmote._tables.sparse import downcast_indices
from cmote._utils.jit import jit_no_alloc

_NO_OFFSETS = CompressedArrays(*(make_read_only_view(np.empty(0, dtype)) for dtype in (np.int64, np.int32, np.float64)))


class SparseInterpolator:
    """A chunk writer for sparse `columns` of a table. `parent_matrix` holds those columns of the parent rows as CSR.

    It buffers each chunk until `assemble_matrix` is called. The `indptr` of a buffered chunk lacks the leading 0.
    """

    def __init__(self, interpolator: Interpolator, parent_matrix: Any, columns: Any) -> None:
        space = interpolator.space
        constrained_columns = interpolator.plan.constrained_columns
        self.parent_matrix = parent_matrix
        self.columns = columns
        has_float_dtype = parent_matrix.dtype.kind == "f"
        # Constraints are enforced in float64, so they are skipped for integers that it cannot hold.
        self.has_constraints = constrained_columns is not None and (
            has_float_dtype or not exceeds_float_precision(parent_matrix.data)
        )
        self.uses_floats = has_float_dtype or self.has_constraints
        self.output_indices = self.constrained_indices = NO_INDICES
        if self.has_constraints:
            self.output_indices, self.constrained_indices = interpolator.locate_constrained_columns(columns)
        self.norm_constraints: list[tuple[int, np.ndarray]] = []  # each one's power, and a mask of its columns
        for constraint in constrained_columns.wide_norm_constraints if constrained_columns else ():
            is_target = np.zeros(len(space.column_names), bool)
            is_target[constraint.targets] = True
            self.norm_constraints.append((constraint.power, is_target[columns]))
        ranges = np.array([space.minimums[columns], space.maximums[columns]])
        if not self.uses_floats:
            ranges = _to_integer_ranges(ranges, parent_matrix.dtype)
        self.bounds = ColumnBounds(space.is_interpolated[columns], *ranges)
        self.is_passthrough = space.is_passthrough[columns]
        data = parent_matrix.data.astype(np.float64, copy=False) if self.uses_floats else to_signed(parent_matrix.data)
        self.parent_arrays = CompressedArrays.from_matrix(parent_matrix, data)
        self.entry_counts = np.diff(parent_matrix.indptr)
        self.chunks_by_start: dict[int, CompressedArrays] = {}

    def __call__(self, chunk: SyntheticChunk) -> None:
        """Generate and buffer the rows of one chunk."""
        offsets = _NO_OFFSETS
        if chunk.offsets is not None:
            offset_matrix = chunk.offsets if isinstance(self.columns, slice) else chunk.offsets[:, self.columns]
            offset_matrix.sort_indices()
            offsets = CompressedArrays.from_matrix(offset_matrix)
        capacity = int(self.entry_counts[chunk.nearer].sum() + self.entry_counts[chunk.farther].sum())
        capacity += len(offsets.indices)
        row_stops = np.empty(len(chunk.nearer), np.int64)
        indices = np.empty(capacity, np.int32)
        data = np.empty(capacity, self.parent_arrays.data.dtype)
        column_constraints = EMPTY_MATRIX
        if self.has_constraints:
            column_constraints = np.ascontiguousarray(chunk.column_constraints[:, self.columns])
        _interpolate_sparse_rows(
            self.parent_arrays,
            (chunk.seeds, chunk.nearer, chunk.farther),
            chunk.steps,
            offsets,
            self.bounds,
            column_constraints,
            self.is_passthrough,
            self.uses_floats,
            CompressedArrays(row_stops, indices, data),
        )
        rows = CompressedArrays(row_stops, indices[: row_stops[-1]], data[: row_stops[-1]])
        if len(self.output_indices) or self.norm_constraints:
            rows = self._apply_constraints(chunk, rows)
        self.chunks_by_start[chunk.rows.start] = rows

    def _apply_constraints(self, chunk: SyntheticChunk, interpolated: CompressedArrays) -> CompressedArrays:
        """Rescale each row to its nearer parent's sum or norm, and insert the chunk's `constrained_values`."""
        shape = len(chunk.nearer), self.parent_matrix.shape[1]
        rows = csr_array((interpolated.data, interpolated.indices, np.append(0, interpolated.indptr)), shape=shape)
        for power, is_target in self.norm_constraints:
            target_sums = _sum_powers(self.parent_matrix[chunk.nearer], power, is_target)
            sums = _sum_powers(rows, power, is_target)
            factors = np.divide(target_sums, sums, out=np.ones(len(sums)), where=sums > 0) ** (1 / power)
            rows.data *= np.where(is_target[rows.indices], factors.repeat(np.diff(rows.indptr)), 1)
        if len(self.output_indices):
            rows.data[np.isin(rows.indices, self.output_indices)] = 0
            constrained = csr_array(chunk.constrained_values[:, self.constrained_indices])
            output_columns = self.output_indices[constrained.indices]
            rows = rows + csr_array((constrained.data, output_columns, constrained.indptr), shape=shape)
        return CompressedArrays(rows.indptr[1:].astype(np.int64), rows.indices.astype(np.int32), rows.data)

    def assemble_matrix(self, original_rows: Any = None) -> Any:
        """Return a CSR matrix of `original_rows`, if given, followed by the buffered rows, and clear the buffer."""
        if original_rows is None:
            original_rows = self.parent_matrix[:0]
        original_count = original_rows.nnz
        chunks = [self.chunks_by_start.pop(start) for start in sorted(self.chunks_by_start)]
        boundaries = list(accumulate((len(chunk.indices) for chunk in chunks), initial=original_count))
        entry_count = boundaries[-1]
        data = np.empty(entry_count, original_rows.dtype)
        data[:original_count] = original_rows.data[:original_count]
        for chunk, (start, stop) in zip(chunks, pairwise(boundaries), strict=True):
            if self.uses_floats:
                data[start:stop] = chunk.data
            else:
                store_signed(chunk.data, data[start:stop])
        indices = np.concatenate([original_rows.indices[:original_count], *(chunk.indices for chunk in chunks)])
        row_stops = (chunk.indptr + start for chunk, start in zip(chunks, boundaries, strict=False))
        indptr = np.concatenate([original_rows.indptr, *row_stops])
        if entry_count < 2**31:  # If indptr had a wider dtype than indices, scipy would copy indices to match it.
            indptr = indptr.astype(indices.dtype)
        return downcast_indices(csr_array((data, indices, indptr), shape=(len(indptr) - 1, original_rows.shape[1])))


def _sum_powers(matrix: Any, power: int, column_mask: np.ndarray) -> np.ndarray:
    """Return, per row of a CSR matrix, the sum of value ** `power` over the masked columns, ignoring NaN."""
    terms = np.where(column_mask[matrix.indices], matrix.data.astype(np.float64) ** power, 0)
    entry_rows = np.arange(matrix.shape[0]).repeat(np.diff(matrix.indptr))
    return np.bincount(entry_rows, np.nan_to_num(terms), matrix.shape[0])


def _to_integer_ranges(ranges: np.ndarray, dtype: np.dtype) -> np.ndarray:
    """Convert float ranges of shape (2, n_columns) to signed integers.

    There may be millions of columns, so the exact but slow `to_integer_bounds` is used only for large values.
    """
    is_large = np.abs(ranges).max(axis=0) >= 2.0**51
    integer_ranges = to_signed(np.where(is_large, 0, ranges).astype(dtype))
    for column in is_large.nonzero()[0]:
        low, high = ranges[:, column]
        integer_ranges[:, column] = IntegerFormat.from_dtype(dtype).to_integer_bounds(low, high, 0)
    return integer_ranges


@jit_no_alloc
def _interpolate_sparse_rows(
    parent_arrays: CompressedArrays,
    parents: tuple[np.ndarray, ...],
    steps: np.ndarray,
    offsets: CompressedArrays,
    bounds: ColumnBounds,
    column_constraints: np.ndarray,
    is_passthrough: np.ndarray,
    uses_floats: bool,
    out: CompressedArrays,
) -> None:
    """Merge the entries of each row's parents and offsets by column, and write the non-zero results to `out`.

    `parents` is (seeds, nearer, farther). `out.indptr[row]` receives the end of the row's entries.
    """
    seeds, nearer, farther = parents
    column_count = len(is_passthrough)
    entry_count = 0
    for row in range(len(steps)):
        # Each is the (start, stop) of the entries that have not been merged yet.
        a_entries = get_entry_range(parent_arrays, nearer[row])
        b_entries = get_entry_range(parent_arrays, farther[row])
        offset_entry, offset_stop = get_entry_range(offsets, row) if len(offsets.indptr) else (0, 0)
        if nearer[row] == farther[row] and offset_entry == offset_stop:  # The row is a copy, so skip the merge.
            for entry in range(a_entries[1] - a_entries[0]):
                out.indices[entry_count + entry] = parent_arrays.indices[a_entries[0] + entry]
                out.data[entry_count + entry] = parent_arrays.data[a_entries[0] + entry]
            entry_count = entry_count + a_entries[1] - a_entries[0]
            a_entries = b_entries = (0, 0)
        while a_entries[0] < a_entries[1] or b_entries[0] < b_entries[1] or offset_entry < offset_stop:
            offset_column = offsets.indices[offset_entry] if offset_entry < offset_stop else column_count
            column, a, b, a_entries, b_entries = advance_row_pair(
                parent_arrays, a_entries, parent_arrays, b_entries, offset_column
            )
            has_offset = offset_column == column
            offset_entry += has_offset
            out.indices[entry_count] = column
            if not bounds.is_interpolated[column]:
                out.data[entry_count] = b if is_passthrough[column] and seeds[row] != nearer[row] else a
            elif len(column_constraints):
                offset = offsets.data[offset_entry - 1] if has_offset else 0.0
                out.data[entry_count] = interpolate_constrained_value(
                    np.float64(a), np.float64(b), steps[row], offset, column_constraints, column
                )
            elif uses_floats:
                value = interpolate_value(a, b, steps[row])
                if has_offset:
                    value += offsets.data[offset_entry - 1]
                    value = clip_value(value, bounds.lows[column], bounds.highs[column])
                out.data[entry_count] = value
            else:
                offset = steps[row] * compute_difference(np.int64(a), np.int64(b))
                if has_offset:
                    offset += offsets.data[offset_entry - 1]
                    low, high = np.int64(bounds.lows[column]), np.int64(bounds.highs[column])
                    out.data[entry_count] = add_clipped_offset(np.int64(a), offset, low, high)
                else:
                    out.data[entry_count] = add_offset(np.int64(a), offset)
            entry_count += out.data[entry_count] != 0
        out.indptr[row] = entry_count
