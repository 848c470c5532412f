"""Scan of sparse blocks: prefilter by inner products from an inverted index, then refine with exact distances."""

from typing import NamedTuple

import numpy as np

from cmote._neighbors.distance import (
    CompressedArrays,
    DistanceMetric,
    PointSet,
    compute_column_term,
    compute_sparse_squared_distance,
)
from cmote._neighbors.result_buffer import NeighborBuffer, push_candidate
from cmote._utils.jit import jit_no_alloc

_FLOAT64_ROUNDOFF = 2.0**-53
_UNDERFLOW_MARGIN = 1e-300
_SECONDS_PER_PAIR = 1e-9
_QUERY_OVERHEAD_PAIRS = 2000  # the fixed cost of a query, as an equivalent number of pairs


class SparseBlock(NamedTuple):
    """A block of sparse points that is indexed for scanning."""

    points: PointSet
    inverted_index: CompressedArrays  # the points in CSC format
    norms: np.ndarray  # (n_points,): lower bounds on the squared norms


class _Workspace(NamedTuple):
    """The temporary arrays for scanning one query."""

    scores: np.ndarray  # (n_points,): lower bounds on the squared distances
    pending_points: np.ndarray  # (n_points,): the points that await an exact distance
    upper_bounds: np.ndarray  # (k,), ascending: upper bounds on the k lowest scores


class SparseScanner:
    """Scans sparse blocks for one set of queries. A work item is one query."""

    def __init__(self, metric: DistanceMetric, queries: PointSet) -> None:
        self.metric = metric
        self.work_item_count = queries.point_count
        # The error bound of quantization.py, for float64.
        self.relative_tolerance = 8 * (len(metric.weights) + 16) * _FLOAT64_ROUNDOFF
        self.queries = queries.to_kernel_input()
        self.query_norms = self._compute_squared_norms(self.queries)

    def index_block(self, points: PointSet) -> SparseBlock:
        """Return `points` with their inverted index and norms."""
        inverted_index = CompressedArrays.from_matrix(points.values[points.row_indices].tocsc())
        points = points.to_kernel_input()
        return SparseBlock(points, inverted_index, self._compute_squared_norms(points))

    def estimate_seconds(self, block: SparseBlock) -> float:
        """Return a rough estimate of the time to scan `block` for all queries, which is used to size tasks."""
        return self.work_item_count * (block.points.point_count + _QUERY_OVERHEAD_PAIRS) * _SECONDS_PER_PAIR

    def scan_block(self, block: SparseBlock, query_range: range, buffer: NeighborBuffer) -> None:
        """Push the neighbors in `block` of the queries in `query_range` to `buffer`."""
        point_count = block.points.point_count
        workspace = _Workspace(np.empty(point_count), np.empty(point_count, np.int64), np.empty(buffer.ids.shape[1]))
        _scan_queries(
            self.metric,
            self.relative_tolerance,
            self.queries,
            self.query_norms,
            query_range.start,
            query_range.stop,
            block,
            buffer,
            workspace,
        )

    def _compute_squared_norms(self, points: PointSet) -> np.ndarray:
        """Return the squared distances from the zero vector, reduced by the relative tolerance."""
        norms = np.zeros(points.point_count)
        _add_norms(self.metric, points.values, points.row_indices, norms)
        return norms * (1 - self.relative_tolerance)


@jit_no_alloc
def _add_norms(metric: DistanceMetric, matrix: CompressedArrays, row_indices: np.ndarray, norms: np.ndarray) -> None:
    """Add each selected row's squared distance from the zero vector to `norms`."""
    for point in range(len(row_indices)):
        for entry in range(matrix.indptr[row_indices[point]], matrix.indptr[row_indices[point] + 1]):
            column = matrix.indices[entry]
            norms[point] += compute_column_term(
                matrix.data[entry], 0.0, metric.weights[column], metric.is_categorical[column]
            )


@jit_no_alloc
def _scan_queries(
    metric: DistanceMetric,
    tolerance: float,
    queries: PointSet,
    query_norms: np.ndarray,
    query_start: int,
    query_stop: int,
    block: SparseBlock,
    buffer: NeighborBuffer,
    workspace: _Workspace,
) -> None:
    """Scan `block` for each query from `query_start` to `query_stop`, and push the neighbors to `buffer`."""
    query_matrix = queries.values
    index = block.inverted_index
    scores, pending_points, upper_bounds = workspace
    for query in range(query_start, query_stop):
        # Score every point as |query|² + |point|² − 2 query·point.
        norm = query_norms[query]
        query_extra = queries.extra_coordinates[query] if len(queries.extra_coordinates) else 0.0
        for point in range(len(scores)):
            scores[point] = norm + block.norms[point]
        for point in range(len(block.points.extra_coordinates)):
            scores[point] += (query_extra - block.points.extra_coordinates[point]) ** 2
        row = queries.row_indices[query]
        for entry in range(query_matrix.indptr[row], query_matrix.indptr[row + 1]):
            column = query_matrix.indices[entry]
            value = query_matrix.data[entry]
            weight = metric.weights[column]
            # Unsigned indices spare numba the check for negative ones.
            postings = range(np.uint64(index.indptr[column]), np.uint64(index.indptr[column + 1]))
            if metric.is_categorical[column]:
                for posting in postings:
                    if value != 0 and index.data[posting] != 0:  # an explicit zero contributes to neither norm
                        scores[np.uint64(index.indices[posting])] -= 1.0 + (index.data[posting] == value)
            else:
                for posting in postings:
                    scores[np.uint64(index.indices[posting])] -= 2 * (value * weight) * (index.data[posting] * weight)

        # Tighten the limit with the k lowest scores first, so that displaced points need no exact distance.
        limit = buffer.bounds[query] * (1 + tolerance) + _UNDERFLOW_MARGIN
        pending_count = 0
        for rank in range(len(upper_bounds)):
            upper_bounds[rank] = buffer.distances[query, rank] * (1 + tolerance) + _UNDERFLOW_MARGIN
        for point in range(len(scores)):
            if scores[point] <= limit and queries.ids[query] != block.points.ids[point]:
                pending_points[pending_count] = point
                pending_count += 1
                max_error = 4 * tolerance * (norm + block.norms[point] + scores[point])
                upper_bound = scores[point] + max_error + 2 * _UNDERFLOW_MARGIN
                for rank in range(len(upper_bounds)):  # sorted insertion; `limit` ends as the last element
                    limit = min(upper_bounds[rank], upper_bound)
                    upper_bound = max(upper_bounds[rank], upper_bound)
                    upper_bounds[rank] = limit

        for point in pending_points[:pending_count]:
            if scores[point] <= limit:
                distance = compute_sparse_squared_distance(metric, queries, query, block.points, point)
                push_candidate(buffer, query, block.points.ids[point], distance)
