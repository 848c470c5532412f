"""Generate the values of synthetic rows from a plan.

Every value starts from the nearer parent. Categories, 0/1 columns and missing values are copied from that parent.
Numbers move toward the farther parent, unless its value is missing. Constraints are enforced by
`constrained_interpolation` and `constrained_columns`.
"""

from collections.abc import Callable, Sequence
from fractions import Fraction
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numba.extending import register_jitable

from cmote._constraints.constraint_set import STEP_ROWS
from cmote._neighbors.distance import make_read_only_view
from cmote._sampling.constrained_interpolation import EMPTY_MATRIX, densify_offsets, interpolate_constrained_rows
from cmote._sampling.integer_offsets import add_clipped_offset, add_offset, compute_difference
from cmote._sampling.plan import SyntheticRowPlan
from cmote._sampling.recipe import InterpolationBatch
from cmote._tables.dataframe import DataFrameTable
from cmote._tables.integer_arithmetic import IntegerFormat, store_signed, to_signed
from cmote._utils.jit import jit_no_alloc
from cmote._utils.parallel import ThreadPool

_CHUNK_CELLS = 1 << 16
_MIN_CHUNK_ROWS = 16
_MAX_SERIAL_CHUNK_COUNT = 2  # Starting threads takes longer than generating these.
_SPARSE_CHUNK_ROWS = 1 << 12
NO_INDICES: np.ndarray = np.empty(0, np.int64)


class SyntheticChunk(NamedTuple):
    """Consecutive synthetic rows of one class. Parents are indices into the plan's `parent_rows`."""

    rows: slice  # relative to the first row that the Interpolator generates
    seeds: np.ndarray
    nearer: np.ndarray  # the parent that each row is closer to: its seed or its partner
    farther: np.ndarray
    steps: np.ndarray  # the fraction of the way from the nearer parent to the farther one, at most 0.5
    offsets: Any  # a dense or CSR matrix to add, or None
    column_constraints: np.ndarray  # as in ConstraintSet; empty if there are no constraints
    constrained_values: np.ndarray  # the result of ConstrainedColumns.generate_values


class ColumnBounds(NamedTuple):
    """Per column: whether it is interpolated, and the range that values are clipped to after an offset."""

    is_interpolated: np.ndarray
    lows: np.ndarray
    highs: np.ndarray


# Writes some columns of a chunk to the output. It may be called from several threads at once.
type ChunkWriter = Callable[[SyntheticChunk], None]


class Interpolator:
    """Generates a range of a plan's synthetic rows, chunk by chunk, through writers.

    Attributes
    ----------
    parents : ndarray of shape (row_count, 2)
        After `run_writers`, the indices in the source of each row's seed and partner.
    seeds, nearer : ndarray of shape (row_count,)
        After `run_writers`, indices into `parent_rows`, from which the non-numeric columns of a data frame are
        gathered. They are empty for other containers.
    """

    def __init__(self, plan: SyntheticRowPlan, rows: range, thread_pool: ThreadPool) -> None:
        self.plan = plan
        self.rows = rows
        self.row_count = len(rows)
        self.thread_pool = thread_pool
        self.parent_rows = plan.parent_rows
        self.space = plan.space
        self.parents = np.empty((self.row_count, 2), np.int64)
        gathered_count = self.row_count if isinstance(self.parent_rows, DataFrameTable) else 0
        self.seeds, self.nearer = np.empty((2, gathered_count), np.int32)

    def run_writers(self, writers: Sequence[ChunkWriter], extra_tasks: Sequence[Callable[[], Any]] = ()) -> None:
        """Pass every chunk to every writer, in parallel. `extra_tasks` run on the same threads."""

        def write_chunk(rows: range) -> None:
            chunk = self._make_chunk(rows)
            for writer in writers:
                writer(chunk)

        if self.parent_rows.is_sparse:
            chunk_size = _SPARSE_CHUNK_ROWS
        else:
            chunk_size = max(_CHUNK_CELLS // len(self.parent_rows.column_names), _MIN_CHUNK_ROWS)
        chunks = self.plan.split_rows(self.rows, chunk_size)
        if len(extra_tasks) <= 1 and self.row_count <= _MAX_SERIAL_CHUNK_COUNT * chunk_size:
            for task in extra_tasks:
                task()
            for rows in chunks:
                write_chunk(rows)
            return
        tasks: list[Callable[[], Any]] = [*extra_tasks, *(partial(write_chunk, rows) for rows in chunks)]
        self.thread_pool.map(lambda task: task(), tasks)

    def _make_chunk(self, rows: range) -> SyntheticChunk:
        """Draw the parents of `rows`, record them, and generate the constrained columns."""
        plan = self.plan
        batch, allocation, offsets = plan.draw_batch(rows)
        output_rows = slice(rows.start - self.rows.start, rows.stop - self.rows.start)
        seeds, nearer, farther = np.empty((3, len(rows)), np.int32)
        _resolve_parents(
            batch, allocation.parent_row_indices, plan.source_indices, seeds, nearer, farther, self.parents[output_rows]
        )
        if len(self.seeds):
            self.seeds[output_rows] = seeds
            self.nearer[output_rows] = nearer
        constrained_values = EMPTY_MATRIX
        if plan.constrained_columns and allocation.selected_constraints is not None:
            constrained_values = plan.constrained_columns.generate_values(
                nearer, farther, batch.steps, offsets, allocation.selected_constraints
            )
        return SyntheticChunk(
            output_rows, seeds, nearer, farther, batch.steps, offsets, allocation.column_constraints, constrained_values
        )

    def locate_constrained_columns(self, columns: Any) -> tuple[np.ndarray, np.ndarray]:
        """Find those of `columns` whose values ConstrainedColumns generates.

        Return their indices within `columns`, and their indices within a chunk's `constrained_values`.
        """
        constrained_columns = self.plan.constrained_columns
        if constrained_columns is None or not len(constrained_columns.columns):
            return NO_INDICES, NO_INDICES
        output_indices = constrained_columns.is_written[columns].nonzero()[0]
        table_indices = np.arange(len(self.space.column_names))[columns][output_indices]
        return output_indices, constrained_columns.columns.searchsorted(table_indices)

    def make_float_writer(self, parent_values: np.ndarray, columns: Any, out: np.ndarray) -> ChunkWriter:
        """Return a writer that fills `out`, of shape (row_count, n_columns), with interpolated floats.

        `parent_values` holds the parent rows' values in `columns`, a slice or an index array of the table's columns.
        """
        space = self.space
        bounds = ColumnBounds(space.is_interpolated[columns], space.minimums[columns], space.maximums[columns])
        parent_values = make_read_only_view(parent_values.astype(np.float64, "C", copy=False))
        column_count = parent_values.shape[1]
        output_indices, constrained_indices = self.locate_constrained_columns(columns)
        has_constraints = self.plan.constrained_columns is not None and self.plan.is_constrained[columns].any()

        def fill_values(chunk: SyntheticChunk, values: np.ndarray) -> None:
            if len(output_indices) == column_count == chunk.constrained_values.shape[1]:
                values[:] = chunk.constrained_values
                return
            if len(output_indices) < column_count:
                offsets = densify_offsets(chunk.offsets, columns)
                arguments = parent_values, chunk.nearer, chunk.farther, chunk.steps, offsets
                if has_constraints:
                    column_constraints = np.ascontiguousarray(chunk.column_constraints[:, columns])
                    interpolate_constrained_rows(*arguments, column_constraints, values)
                else:
                    _interpolate_float_rows(*arguments, bounds, values)
            if len(output_indices):
                values.T[output_indices] = chunk.constrained_values.T[constrained_indices]

        return self._make_writer(fill_values, parent_values, columns, out)

    def make_integer_writer(
        self,
        parent_values: np.ndarray,
        columns: Any,
        out: np.ndarray,
        formats: Sequence[IntegerFormat],
        missing_mask: np.ndarray | None = None,
    ) -> ChunkWriter:
        """Like `make_float_writer`, for integer columns with the given `formats`.

        `missing_mask` has the shape of `parent_values`. Where the nearer parent's value is missing, `out` is undefined.
        """
        space = self.space
        parent_values = make_read_only_view(np.ascontiguousarray(to_signed(parent_values)))
        column_count = parent_values.shape[1]
        output_indices, constrained_indices = self.locate_constrained_columns(columns)
        ranges = np.zeros((2, column_count), parent_values.dtype)
        if self.plan.has_offsets and len(output_indices) < column_count:
            for index, column in enumerate(np.arange(len(space.is_interpolated))[columns]):
                ranges[:, index] = formats[index].to_integer_bounds(
                    space.minimums[column], space.maximums[column], space.get_origin(column)
                )
        bounds = ColumnBounds(space.is_interpolated[columns], *ranges)
        ticks_per_unit = np.array([integer_format.ticks_per_unit for integer_format in formats], np.float64)
        if missing_mask is None:
            missing_mask = np.zeros(parent_values.shape, bool)
        constrained_parent_values = parent_values.take(output_indices, axis=1)
        constrained_formats = [formats[index] for index in output_indices.tolist()]
        kernel = _interpolate_integer_rows
        if parent_values.dtype == object:  # Integers beyond 64 bits need the uncompiled function.
            kernel = getattr(kernel, "py_func", kernel)

        def fill_values(chunk: SyntheticChunk, values: np.ndarray) -> None:
            if len(output_indices) < column_count:
                offsets = densify_offsets(chunk.offsets, columns)
                arguments = parent_values, chunk.nearer, chunk.farther, chunk.steps, offsets
                kernel(missing_mask, ticks_per_unit, *arguments, bounds, values)
            if len(output_indices):
                values[:, output_indices] = self._convert_to_integers(
                    chunk, constrained_indices, constrained_parent_values, constrained_formats
                )

        return self._make_writer(fill_values, parent_values, columns, out)

    def _convert_to_integers(
        self, chunk: SyntheticChunk, indices: np.ndarray, parent_values: np.ndarray, formats: list[IntegerFormat]
    ) -> np.ndarray:
        """Convert the columns `indices` of the chunk's `constrained_values` to their container's integers.

        The result is the nearer parent's integer plus a number of steps, because float64 would lose the low digits of
        a timestamp.
        """
        constrained_columns = self.plan.constrained_columns
        assert constrained_columns
        columns = constrained_columns.columns[indices]
        widths = self.space.maximums[columns] - self.space.minimums[columns]
        tick_counts = [integer_format.ticks_per_unit for integer_format in formats]
        scales, multiples = chunk.column_constraints[STEP_ROWS, columns].tolist()
        step_ticks = list(map(_count_ticks_per_step, scales, multiples, widths.tolist(), tick_counts, strict=True))
        nearer_values = constrained_columns.parent_values.take(chunk.nearer, axis=0)
        differences = chunk.constrained_values[:, indices] - nearer_values[:, indices]
        differences[np.isnan(differences)] = 0
        differences *= [float(tick_count) / ticks for tick_count, ticks in zip(tick_counts, step_ticks, strict=True)]
        step_counts = np.rint(differences).astype(np.int64).astype(parent_values.dtype, copy=False)
        return parent_values.take(chunk.nearer, axis=0) + step_counts * np.array(step_ticks, parent_values.dtype)

    def _make_writer(
        self,
        fill_values: Callable[[SyntheticChunk, np.ndarray], None],
        parent_values: np.ndarray,
        columns: Any,
        out: np.ndarray,
    ) -> ChunkWriter:
        """Return a writer that calls `fill_values`, copies passthrough columns from the seed, and stores in `out`."""
        passthrough_indices = self.space.is_passthrough[columns].nonzero()[0]
        is_in_place = out.dtype == parent_values.dtype and out.flags.c_contiguous

        def write_chunk(chunk: SyntheticChunk) -> None:
            values = out[chunk.rows] if is_in_place else np.empty(out[chunk.rows].shape, parent_values.dtype)
            fill_values(chunk, values)
            if len(passthrough_indices):
                values[:, passthrough_indices] = parent_values[chunk.seeds[:, None], passthrough_indices]
            if not is_in_place:
                store_signed(values, out[chunk.rows])

        return write_chunk


def _count_ticks_per_step(scale: float, multiple: float, width: float, ticks_per_unit: int | Fraction) -> int:
    """Return the step `multiple / scale` in ticks or, without one, the finest that float64 resolves within `width`."""
    if not scale:
        return max(int(width * ticks_per_unit / 2**52), 1)
    tick_count, remainder = divmod(int(multiple) * ticks_per_unit, int(scale))
    return max(round(tick_count + Fraction(remainder, int(scale))) if remainder else tick_count, 1)


@jit_no_alloc
def _resolve_parents(
    batch: InterpolationBatch,
    parent_row_indices: np.ndarray,
    source_indices: np.ndarray,
    seeds: np.ndarray,
    nearer: np.ndarray,
    farther: np.ndarray,
    parents: np.ndarray,
) -> None:
    """Map the batch's class indices to parent rows (`seeds`, `nearer`, `farther`) and to source rows (`parents`).

    `batch.steps` is changed in place to measure from the nearer parent.
    """
    for row in range(len(nearer)):
        seed = parent_row_indices[batch.seeds[row]]
        partner = parent_row_indices[batch.partners[row]]
        seeds[row] = seed
        parents[row, 0], parents[row, 1] = source_indices[seed], source_indices[partner]
        nearer[row] = seed + (partner - seed) * (batch.steps[row] > 0.5)
        farther[row] = seed + partner - nearer[row]
        batch.steps[row] = min(batch.steps[row], 1 - batch.steps[row])


@register_jitable
def interpolate_value(near: float, far: float, step: float) -> float:
    """Return near + step × (far − near), or `near` if either value is NaN."""
    return near + step * (far - near) if far == far else near  # Only NaN differs from itself. Integers pass too.


@register_jitable
def clip_value(value: float, low: float, high: float) -> float:
    """Return `value` limited to [low, high]. NaN stays NaN."""
    return low if value < low else high if value > high else value


@jit_no_alloc
def _interpolate_float_rows(
    parent_values: np.ndarray,
    nearer: np.ndarray,
    farther: np.ndarray,
    steps: np.ndarray,
    offsets: np.ndarray,
    bounds: ColumnBounds,
    out: np.ndarray,
) -> None:
    """Fill `out`, of shape (n_rows, n_columns), with interpolated floats plus any offsets, clipped to `bounds`."""
    for row in range(len(out)):
        near, far = parent_values[nearer[row]], parent_values[farther[row]]
        step = steps[row]
        new_row = out[row]
        if len(offsets):
            for column in range(len(near)):
                value = interpolate_value(near[column], far[column], step) + offsets[row, column]
                value = clip_value(value, bounds.lows[column], bounds.highs[column])
                new_row[column] = value if bounds.is_interpolated[column] else near[column]
        else:
            for column in range(len(near)):
                value = interpolate_value(near[column], far[column], step)
                new_row[column] = value if bounds.is_interpolated[column] else near[column]


@jit_no_alloc
def _interpolate_integer_rows(
    missing_mask: np.ndarray,
    ticks_per_unit: np.ndarray,
    parent_values: np.ndarray,
    nearer: np.ndarray,
    farther: np.ndarray,
    steps: np.ndarray,
    offsets: np.ndarray,
    bounds: ColumnBounds,
    out: np.ndarray,
) -> None:
    """Like `_interpolate_float_rows`, rounding to the nearest integer. That is unbiased, because steps are uniform."""
    for row in range(len(out)):
        near, far = parent_values[nearer[row]], parent_values[farther[row]]
        is_far_missing = missing_mask[farther[row]]
        step = steps[row]
        new_row = out[row]
        for column in range(len(near)):
            is_interpolated = bounds.is_interpolated[column] & ~is_far_missing[column]
            offset = step * compute_difference(near[column], far[column]) * is_interpolated
            if len(offsets) and bounds.is_interpolated[column]:
                offset += offsets[row, column] * ticks_per_unit[column]
                new_row[column] = add_clipped_offset(near[column], offset, bounds.lows[column], bounds.highs[column])
            else:
                new_row[column] = add_offset(near[column], offset)
