"""Point sets, the distance metric, and the reference distance computation.

A squared distance is summed in float64, column by column from left to right, from differences of the raw values. It
is therefore bit-identical on any machine, in any block, and for the sparse and dense forms of a row.
"""

from typing import Any, NamedTuple

import numpy as np

from cmote._utils.jit import jit_inline

NO_EXTRA_COORDINATES = np.empty(0)


class DistanceMetric(NamedTuple):
    """A weighted Euclidean metric with 0/1 mismatch terms for categorical columns."""

    weights: np.ndarray  # (n_columns,): the factor that scales a numeric column's difference
    is_categorical: np.ndarray  # (n_columns,): True where any two different values have distance 1
    max_difference: float  # an upper bound on the weighted difference in any column or in the extra coordinate


class PointSet(NamedTuple):
    """A subset of the rows of a matrix, selected without copying the matrix."""

    values: Any  # C-contiguous float64 array, or CSR matrix with sorted indices
    row_indices: np.ndarray  # (n_points,): the selected rows of `values`
    ids: np.ndarray  # (n_points,): reported in results. The lower ID wins a tie, and a query never matches its own ID.
    extra_coordinates: np.ndarray = NO_EXTRA_COORDINATES  # (n_points,) or empty: one additional dimension

    def select(self, selection: Any) -> PointSet:
        """Return the points chosen by `selection`, which is a slice, an index array or a boolean mask."""
        extra_coordinates = self.extra_coordinates[selection] if len(self.extra_coordinates) else NO_EXTRA_COORDINATES
        return PointSet(self.values, self.row_indices[selection], self.ids[selection], extra_coordinates)

    @property
    def point_count(self) -> int:
        return len(self.row_indices)

    @property
    def is_sparse(self) -> bool:
        return not isinstance(self.values, np.ndarray)

    def to_kernel_input(self) -> PointSet:
        """Return the same points with `values` as a read-only array or as `CompressedArrays`, which numba accepts."""
        values = CompressedArrays.from_matrix(self.values) if self.is_sparse else make_read_only_view(self.values)
        return PointSet(values, *map(np.ascontiguousarray, (self.row_indices, self.ids, self.extra_coordinates)))


class CompressedArrays(NamedTuple):
    """The three arrays of a CSR or CSC matrix, read-only and with fixed index dtypes, for use in kernels."""

    indptr: np.ndarray
    indices: np.ndarray
    data: np.ndarray

    @classmethod
    def from_matrix(cls, matrix: Any, data: np.ndarray | None = None) -> CompressedArrays:
        """Return the arrays of a scipy `matrix`. If `data` is given, it replaces `matrix.data`."""
        indptr = matrix.indptr.astype(np.int64, copy=False)
        indices = matrix.indices.astype(np.int32, copy=False)
        data = matrix.data if data is None else data
        if len(data) == 0:
            data = np.zeros(1, data.dtype)[:0]  # `advance_row_pair` reads element 0 even if the array is empty
        return cls(make_read_only_view(indptr), make_read_only_view(indices), make_read_only_view(data))


@jit_inline
def get_entry_range(matrix: CompressedArrays, row: int) -> tuple[int, int]:
    """Return the start and stop offsets of the stored entries of `row`."""
    return matrix.indptr[row], matrix.indptr[row + 1]


@jit_inline
def advance_row_pair(
    left: CompressedArrays,
    left_range: tuple[int, int],
    right: CompressedArrays,
    right_range: tuple[int, int],
    max_column: int,
) -> Any:
    """Advance a merge of two sparse rows to the next column that either stores, but not beyond `max_column`.

    `left_range` and `right_range` are the (start, stop) offsets of the entries not yet consumed. Return the column,
    the left and right values in it (0 if not stored), and the remaining left and right ranges.
    """
    left_start, left_stop = left_range
    right_start, right_stop = right_range
    left_column = left.indices[np.uint64(left_start)] if left_start < left_stop else max_column + 1
    right_column = right.indices[np.uint64(right_start)] if right_start < right_stop else max_column + 1
    column = min(left_column, right_column, max_column)
    is_in_left = left_column == column
    is_in_right = right_column == column
    # Load both values unconditionally: a branch here would be mispredicted half of the time.
    left_value = left.data[np.uint64(left_start * is_in_left)]
    right_value = right.data[np.uint64(right_start * is_in_right)]
    return (
        column,
        left_value if is_in_left else 0,
        right_value if is_in_right else 0,
        (left_start + is_in_left, left_stop),
        (right_start + is_in_right, right_stop),
    )


def make_read_only_view(array: np.ndarray) -> np.ndarray:
    """Return a read-only view of `array`.

    numba compiles separate signatures for writable and read-only arrays, and user input can be either.
    """
    view = array.view()
    view.setflags(write=False)
    return view


@jit_inline
def compute_column_term(left_value: float, right_value: float, weight: float, is_categorical: bool) -> float:
    """Return the contribution of one column to a squared distance."""
    difference = (left_value - right_value) * weight
    mismatch = 1.0 if left_value != right_value else 0.0
    return mismatch if is_categorical else difference * difference


@jit_inline
def compute_extra_term(left: PointSet, left_index: int, right: PointSet, right_index: int) -> float:
    """Return the squared difference of two points' extra coordinates, or 0 if they have none."""
    has_extra = len(left.extra_coordinates) > 0
    difference = left.extra_coordinates[left_index] - right.extra_coordinates[right_index] if has_extra else 0.0
    return difference * difference


@jit_inline
def sum_four_row_pairs(metric: DistanceMetric, left_rows: Any, right_rows: Any) -> tuple[float, float, float, float]:
    """Return the squared distances, without the extra term, between four dense `left_rows` and four `right_rows`.

    Each sum must add its columns in order, so four are interleaved to hide the latency of the additions.
    """
    sum_0 = sum_1 = sum_2 = sum_3 = 0.0
    for column in range(len(metric.weights)):
        weight = metric.weights[column]
        is_categorical = metric.is_categorical[column]
        sum_0 += compute_column_term(left_rows[0][column], right_rows[0][column], weight, is_categorical)
        sum_1 += compute_column_term(left_rows[1][column], right_rows[1][column], weight, is_categorical)
        sum_2 += compute_column_term(left_rows[2][column], right_rows[2][column], weight, is_categorical)
        sum_3 += compute_column_term(left_rows[3][column], right_rows[3][column], weight, is_categorical)
    return sum_0, sum_1, sum_2, sum_3


@jit_inline
def get_four_rows(points: PointSet, indices: np.ndarray) -> Any:
    """Return the rows of the dense `points` at the first four `indices`."""
    return (
        points.values[points.row_indices[indices[0]]],
        points.values[points.row_indices[indices[1]]],
        points.values[points.row_indices[indices[2]]],
        points.values[points.row_indices[indices[3]]],
    )


@jit_inline
def compute_sparse_squared_distance(
    metric: DistanceMetric, left: PointSet, left_index: int, right: PointSet, right_index: int
) -> float:
    """Return the exact squared distance between two sparse points."""
    left_range = get_entry_range(left.values, left.row_indices[left_index])
    right_range = get_entry_range(right.values, right.row_indices[right_index])
    total = 0.0
    while left_range[0] < left_range[1] or right_range[0] < right_range[1]:
        column, left_value, right_value, left_range, right_range = advance_row_pair(
            left.values, left_range, right.values, right_range, len(metric.weights)
        )
        total += compute_column_term(left_value, right_value, metric.weights[column], metric.is_categorical[column])
    return total + compute_extra_term(left, left_index, right, right_index)
