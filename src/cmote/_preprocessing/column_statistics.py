"""Column statistics of a data source that are bit-for-bit independent of its chunk boundaries."""

from collections.abc import Callable, Iterable
from functools import partial, reduce
from typing import Any, NamedTuple

import numpy as np

from cmote._neighbors.distance import CompressedArrays, make_read_only_view
from cmote._tables.base import ColumnEncodings, ColumnKind
from cmote._tables.dataframe import DataFrameTable
from cmote._tables.source import Chunk, DataSource
from cmote._utils.jit import branchless_max, jit_inline, jit_no_alloc
from cmote._utils.parallel import ThreadPool

EXTREME_COUNT = 3  # the number of distinct values tracked at each end of a column; the kernels are unrolled for 3

NEGATED, POSITIVE = range(2)  # indices into the first axis of `ColumnExtrema.extremes`

# The state of the extrema kernels for one column: the 3 largest negated values, the 3 largest values, and two counts.
_INITIAL_STATE = np.array([[-np.inf]] * 2 * EXTREME_COUNT + [[0], [0]])
_MISSING_COUNT_SLOT = 6
_ZERO_COUNT_SLOT = 7
_ROWS_PER_STORE = 4
_MAX_PACKED_ROW_LENGTH = 256
_MIN_PACKED_ROW_COUNT = 512

# Means are summed in fixed point. Three 21-bit limbs hold a value to 63 bits, and their sums are exact for 2**32 rows.
_LIMB_BASE = 2.0**21
_LIMB_COUNT = 3
_EXCLUDED_COUNT_SLOT = 3  # follows the limb sums
_MIN_EXPONENT = -990  # keeps the fixed-point scale finite


class ColumnExtrema(NamedTuple):
    """The extreme values and some counts of each column.

    Attributes
    ----------
    extremes : ndarray of shape (2, EXTREME_COUNT, n_columns)
        `extremes[NEGATED]` holds the largest distinct negated values and `extremes[POSITIVE]` the largest distinct
        values, both in descending order and padded with −infinity.
    missing_counts : ndarray of shape (n_columns,)
    zero_counts : ndarray of shape (n_columns,)
    max_category_counts : ndarray of shape (n_columns,)
        An upper bound on the number of distinct values of a categorical column; 0 for other columns.
    """

    extremes: np.ndarray
    missing_counts: np.ndarray
    zero_counts: np.ndarray
    max_category_counts: np.ndarray

    @property
    def minimums(self) -> np.ndarray:
        return 0.0 - self.extremes[NEGATED, 0]  # unary minus would turn 0.0 into −0.0

    @property
    def maximums(self) -> np.ndarray:
        return self.extremes[POSITIVE, 0]

    def merge(self, other: ColumnExtrema) -> ColumnExtrema:
        """Return the statistics of the union of two disjoint sets of rows."""
        extremes = self.extremes.copy()
        _merge_extremes(other.extremes.reshape(2 * EXTREME_COUNT, -1), extremes)
        return ColumnExtrema(
            extremes,
            self.missing_counts + other.missing_counts,
            self.zero_counts + other.zero_counts,
            self.max_category_counts + other.max_category_counts,
        )


def map_reduce(
    source: DataSource, stage: str, map_chunk: Callable[[Chunk], Any], merge: Callable[[Any, Any], Any]
) -> Any:
    """Apply `map_chunk` to every chunk of `source` in parallel, and reduce the results in row order with `merge`."""

    def reduce_partition(chunks: Iterable[Chunk], thread_pool: ThreadPool) -> Any:
        results = (result for batch in thread_pool.map_batches(map_chunk, chunks) for result in batch)
        first = next(results, None)
        return None if first is None else reduce(merge, results, first)

    return reduce(merge, (result for result in source.scan(stage, reduce_partition) if result is not None))


def compute_column_extrema(source: DataSource, encodings: ColumnEncodings) -> ColumnExtrema:
    """Return the extrema of every column, from one scan of `source`."""
    return map_reduce(source, "Measuring columns", partial(_compute_chunk_extrema, encodings), ColumnExtrema.merge)


def compute_column_means(
    source: DataSource, encodings: ColumnEncodings, minimums: np.ndarray, maximums: np.ndarray
) -> np.ndarray:
    """Return each column's mean over its values in [minimum, maximum]. A column whose bounds are both 0 gets 0."""
    magnitudes = np.maximum(-minimums, maximums)
    bounds = np.column_stack([minimums, maximums])
    exponents = np.maximum(np.frexp(magnitudes)[1], _MIN_EXPONENT)
    scales = np.where(magnitudes > 0, np.ldexp(_LIMB_BASE, -exponents), 0)

    def sum_chunk(chunk: Chunk) -> np.ndarray:
        values = chunk.to_values(encodings)
        sums = np.zeros((len(scales), _LIMB_COUNT + 1))
        if isinstance(values, np.ndarray):
            _sum_dense(make_read_only_view(values), scales.nonzero()[0], scales, bounds, sums)
        else:
            _sum_sparse(CompressedArrays.from_matrix(values), scales, bounds, sums)
            implicit_zero_counts = values.shape[0] - np.bincount(values.indices, minlength=len(scales))
            sums[:, _EXCLUDED_COUNT_SLOT] += implicit_zero_counts * ((minimums > 0) | (maximums < 0))
        return sums

    high_limb, middle_limb, low_limb, excluded_counts = map_reduce(source, "Averaging columns", sum_chunk, np.add).T
    scaled_sums = (high_limb + (middle_limb + low_limb / _LIMB_BASE) / _LIMB_BASE) / _LIMB_BASE
    return np.ldexp(scaled_sums / np.maximum(source.row_count - excluded_counts, 1), exponents)


def _compute_chunk_extrema(encodings: ColumnEncodings, chunk: Chunk) -> ColumnExtrema:
    """Return the extrema of the rows of one chunk."""
    values = chunk.to_values(encodings)
    row_count, column_count = values.shape
    state = _compute_dense_state(values) if isinstance(values, np.ndarray) else _compute_sparse_state(values)
    extremes = _INITIAL_STATE[:_MISSING_COUNT_SLOT].repeat(column_count, axis=1).reshape(2, EXTREME_COUNT, -1)
    _merge_extremes(state, extremes)
    counts = np.add.reduce(state[_MISSING_COUNT_SLOT:].reshape(2, -1, column_count), axis=1)
    max_category_counts = np.zeros(column_count)
    if isinstance(chunk.table, DataFrameTable):
        for index in (chunk.table.kinds == ColumnKind.CATEGORICAL).nonzero()[0].tolist():
            max_category_counts[index] = min(row_count, len(chunk.table.columns[index].categories))
    return ColumnExtrema(extremes, counts[0], counts[1], max_category_counts)


def _compute_dense_state(values: np.ndarray) -> np.ndarray:
    """Return the extrema state of a dense matrix, of shape (8, n_packed_rows × n_columns).

    Several short rows are packed into one long row to fill the SIMD registers, so each column has several states.
    """
    row_count, column_count = values.shape
    pack_size = max(1, min(row_count // _MIN_PACKED_ROW_COUNT, _MAX_PACKED_ROW_LENGTH // column_count))
    state = _INITIAL_STATE.repeat(pack_size * column_count, axis=1)
    values = make_read_only_view(values)
    packed_count = row_count - row_count % pack_size
    _update_dense_extrema(values[:packed_count].reshape(-1, pack_size * column_count), tuple(state))
    if packed_count < row_count:
        _update_dense_extrema(values[packed_count:], tuple(state))
    return state


def _compute_sparse_state(values: Any) -> np.ndarray:
    """Return the extrema state of a CSR matrix, of shape (8, n_columns)."""
    row_count, column_count = values.shape
    state = _INITIAL_STATE.T.repeat(column_count, axis=0)  # transposed, so that each entry touches one cache line
    _update_sparse_extrema(CompressedArrays.from_matrix(values), row_count, state)
    return np.ascontiguousarray(state.T)


@jit_no_alloc
def _merge_extremes(state: np.ndarray, extremes: np.ndarray) -> None:
    """Insert the extremes in `state`, which may have several entries per column, into `ColumnExtrema.extremes`."""
    column_count = extremes.shape[2]
    for end in range(2):
        for column in range(column_count):
            top = extremes[end, 0, column], extremes[end, 1, column], extremes[end, 2, column]
            for entry in range(column, state.shape[1], column_count):
                for rank in range(EXTREME_COUNT):
                    top = _insert_top_three(state[end * EXTREME_COUNT + rank, entry], top[0], top[1], top[2])
            extremes[end, 0, column], extremes[end, 1, column], extremes[end, 2, column] = top


@jit_inline
def _insert_top_three(value: float, first: float, second: float, third: float) -> tuple[float, float, float]:
    """Return the three largest distinct values among the arguments, ignoring NaN. It compiles without branches."""
    second_candidate = -branchless_max(-first, -value) if (value < first) | (value > first) else -np.inf
    third_candidate = -branchless_max(-second, -second_candidate) if second_candidate != second else -np.inf
    return (
        branchless_max(first, value),
        branchless_max(second, second_candidate),
        branchless_max(third, third_candidate),
    )


@jit_no_alloc
def _update_dense_extrema(values: np.ndarray, state: tuple[np.ndarray, ...]) -> None:
    """Update `state`, one array per slot, with `values`. Stores are the bottleneck, so several rows share each one."""
    low1, low2, low3, high1, high2, high3, missing_counts, zero_counts = state
    for first_row in range(0, len(values), _ROWS_PER_STORE):
        for column in range(values.shape[1]):
            lows = low1[column], low2[column], low3[column]
            highs = high1[column], high2[column], high3[column]
            missing_count = 0.0
            zero_count = 0.0
            for offset in range(_ROWS_PER_STORE):
                # Beyond the last row, reread `first_row`, which changes no extreme.
                is_in_bounds = first_row + offset < len(values)
                value = values[np.uint64(first_row + offset * is_in_bounds), column]
                lows = _insert_top_three(-value, lows[0], lows[1], lows[2])
                highs = _insert_top_three(value, highs[0], highs[1], highs[2])
                missing_count += 1.0 if is_in_bounds & np.isnan(value) else 0.0
                zero_count += 1.0 if is_in_bounds & (value == 0) else 0.0
            low1[column], low2[column], low3[column] = lows
            high1[column], high2[column], high3[column] = highs
            missing_counts[column] += missing_count
            zero_counts[column] += zero_count


@jit_inline
def _update_extrema(value: float, state: np.ndarray) -> None:
    """Insert `value` into the extremes in one column's `state`."""
    state[0], state[1], state[2] = _insert_top_three(-value, state[0], state[1], state[2])
    state[3], state[4], state[5] = _insert_top_three(value, state[3], state[4], state[5])


@jit_no_alloc
def _update_sparse_extrema(matrix: CompressedArrays, row_count: int, state: np.ndarray) -> None:
    """Update `state`, of shape (n_columns, 8), with the stored entries and the implicit zeros of a CSR matrix."""
    for entry in range(len(matrix.data)):
        value = matrix.data[entry]
        column_state = state[matrix.indices[entry]]
        _update_extrema(value, column_state)
        column_state[_MISSING_COUNT_SLOT] += np.isnan(value)
        column_state[_ZERO_COUNT_SLOT] -= value != 0
    for column in range(len(state)):
        state[column, _ZERO_COUNT_SLOT] += row_count
        _update_extrema(0.0 if state[column, _ZERO_COUNT_SLOT] else np.nan, state[column])


@jit_inline
def _add_fixed_point(value: float, column: int, scales: np.ndarray, bounds: np.ndarray, sums: np.ndarray) -> None:
    """Add the limbs of `value` to `sums[column]`, or count it as excluded if it is NaN or out of bounds."""
    if not bounds[column, 0] <= value <= bounds[column, 1]:
        sums[column, _EXCLUDED_COUNT_SLOT] += 1
        return
    remainder = value * scales[column]
    for limb in range(_LIMB_COUNT):
        integer_part = np.rint(remainder)
        sums[column, limb] += integer_part
        remainder = (remainder - integer_part) * _LIMB_BASE


@jit_no_alloc
def _sum_dense(
    values: np.ndarray, columns: np.ndarray, scales: np.ndarray, bounds: np.ndarray, sums: np.ndarray
) -> None:
    """Add `values[:, columns]` to the fixed-point `sums`."""
    for row in range(len(values)):
        for column in columns:
            _add_fixed_point(values[row, column], column, scales, bounds, sums)


@jit_no_alloc
def _sum_sparse(matrix: CompressedArrays, scales: np.ndarray, bounds: np.ndarray, sums: np.ndarray) -> None:
    """Add the stored entries of a CSR matrix to the fixed-point `sums`."""
    for entry in range(len(matrix.data)):
        _add_fixed_point(matrix.data[entry], matrix.indices[entry], scales, bounds, sums)
