"""Full distance matrices between small point sets, for methods that need every pairwise distance."""

import numpy as np

from cmote._neighbors.distance import DistanceMetric, PointSet, compute_column_term, compute_sparse_squared_distance
from cmote._utils.jit import jit_inline, jit_no_alloc

# The number of points whose partial sums stay in the L1 cache. A stride of 512 would cause cache conflict misses.
STRIP_SIZE = 496


class PairwiseDistances:
    """Computes squared distances from batches of queries to a fixed point set that has no extra coordinates."""

    def __init__(self, metric: DistanceMetric, points: PointSet) -> None:
        self.metric = metric
        self.point_count = points.point_count
        self.is_sparse = points.is_sparse
        # Dense points are stored transposed, so that the kernel vectorizes across points.
        self.points = (
            points.to_kernel_input() if self.is_sparse else np.ascontiguousarray(points.values[points.row_indices].T)
        )

    def compute_rows(self, queries: PointSet) -> np.ndarray:
        """Return the squared distances from `queries` to the points, of shape (n_queries, n_points)."""
        distances = np.zeros((queries.point_count, self.point_count))
        fill_distances = _fill_sparse_distances if self.is_sparse else _fill_dense_distances
        fill_distances(self.metric, queries.to_kernel_input(), self.points, distances)
        return distances


@jit_inline
def add_column_terms(
    metric: DistanceMetric, query_values: np.ndarray, point_columns: np.ndarray, start: int, sums: np.ndarray
) -> None:
    """Add to `sums` the squared distances from one query to the consecutive points that begin at `start`.

    `point_columns` has shape (n_columns, n_points). The inner loop vectorizes across points, so each sum still adds its
    columns from left to right.
    """
    for column in range(len(query_values)):
        query_value = query_values[column]
        point_values = point_columns[column][start:]
        weight = metric.weights[column]
        is_categorical = metric.is_categorical[column]
        for point in range(len(sums)):
            sums[point] += compute_column_term(query_value, point_values[point], weight, is_categorical)


@jit_no_alloc
def _fill_dense_distances(
    metric: DistanceMetric, queries: PointSet, point_columns: np.ndarray, distances: np.ndarray
) -> None:
    """Fill the zero-initialized `distances` matrix, one strip of points at a time."""
    for strip_start in range(0, distances.shape[1], STRIP_SIZE):
        for query in range(len(distances)):
            query_values = queries.values[queries.row_indices[query]]
            sums = distances[query][strip_start : strip_start + STRIP_SIZE]
            add_column_terms(metric, query_values, point_columns, strip_start, sums)


@jit_no_alloc
def _fill_sparse_distances(metric: DistanceMetric, queries: PointSet, points: PointSet, distances: np.ndarray) -> None:
    """Fill the `distances` matrix, one pair of sparse rows at a time."""
    for query in range(len(distances)):
        for point in range(distances.shape[1]):
            distances[query, point] = compute_sparse_squared_distance(metric, queries, query, points, point)
