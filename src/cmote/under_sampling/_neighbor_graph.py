"""Cached k-nearest-neighbor graph, with early termination, for the cleaning samplers."""

import numpy as np

from cmote._neighbors.distance import DistanceMetric, PointSet
from cmote._neighbors.query import KNeighborsResult, find_k_neighbors, split_into_blocks
from cmote._tables.source import make_class_mask
from cmote._utils.chunking import ceil_divide
from cmote._utils.parallel import ThreadPool
from cmote.base import EncodedSource

# The stage at which a same-class row joins a staged search, by its rank in the class modulo 8.
_STAGE_BY_RANK = np.repeat([0, 1, 2], [1, 2, 5])
_RANK_MASK = len(_STAGE_BY_RANK) - 1
_MIN_STAGED_QUERY_COUNT = 1500
_MIN_STAGED_DIMENSION_COUNT = 8  # with fewer, a k-d tree prunes so well that one search is faster than three
_MIN_EXPENSIVE_QUERY_COUNT = 9000
_MIN_UNPRUNED_DIMENSION_COUNT = 16  # from here on, a k-d tree no longer prunes the search

_MIN_PARALLEL_QUERY_COUNT = 8192
# These two limit a task to about one second, so that Ctrl-C stays responsive.
_MAX_QUERIES_PER_TASK = 1 << 17
_MAX_CANDIDATE_CELL_COUNT = 1 << 19


class NeighborGraph:
    """The `k` nearest neighbors of the rows of an in-memory table, from which rows can be removed.

    The search for a row may stop early, once `sufficient_count` of its `k` nearest neighbors so far share its class.
    All other-class rows are searched first, so the rest of the search could only increase that number.

    `codes` holds the class code of every row, `keep_mask` marks the rows that have not been removed, and
    `class_counts` counts those by class.
    """

    def __init__(self, encoded: EncodedSource, k: int = 1, sufficient_count: int = 1) -> None:
        self.points = encoded.points
        self.metric = encoded.space.metric
        self.thread_pool = encoded.source.thread_pool
        self.codes = encoded.in_memory_source.labels.codes
        self.class_counts = encoded.source.counts.copy()
        row_count = len(self.codes)
        self.keep_mask = np.ones(row_count, bool)
        self.k = min(k, row_count - 1)
        self.sufficient_count = sufficient_count
        self._is_cached = np.zeros(row_count, bool)
        self._cached_neighbors = np.zeros((row_count, self.k), np.int64)

    def find_neighbors(
        self, queries: np.ndarray, candidates: np.ndarray, k: int, initial_neighbors: KNeighborsResult | None = None
    ) -> KNeighborsResult:
        """Return the `k` nearest of the ascending row indices `candidates` for each row index in `queries`."""
        query_points = self.points.select(queries)
        candidate_points = self.points.select(candidates)
        return find_k_neighbors_query_parallel(
            self.metric, query_points, candidate_points, k, self.thread_pool, initial_neighbors
        )

    def remove_rows(self, indices: np.ndarray) -> None:
        """Remove the rows at `indices`, which must be distinct and not yet removed."""
        self.keep_mask[indices] = False
        self.class_counts -= np.bincount(self.codes[indices], minlength=len(self.class_counts))

    def get_removed_indices(self) -> np.ndarray:
        """Return the ascending indices of the removed rows."""
        return (~self.keep_mask).nonzero()[0]

    def find_misclassified_rows(self, class_codes: list[int], k: int, requires_unanimity: bool) -> np.ndarray:
        """Return the remaining rows of the classes `class_codes` that their `k` nearest neighbors misclassify.

        With `requires_unanimity`, one neighbor of another class is enough. Otherwise the most frequent class decides.
        """
        rows = (self.keep_mask & make_class_mask(self.codes, class_codes, len(self.class_counts))).nonzero()[0]
        neighbor_codes = self.codes.take(self._refresh_neighbors(rows)[:, :k])
        row_codes = self.codes[rows]
        neighbor_count = neighbor_codes.shape[1]
        same_class_counts = _count_true_by_row(neighbor_codes == row_codes[:, None])
        if requires_unanimity:
            return rows[same_class_counts < neighbor_count]
        no_majority_indices = (2 * same_class_counts <= neighbor_count).nonzero()[0]
        modes = compute_row_modes(neighbor_codes[no_majority_indices])
        return rows[no_majority_indices[modes != row_codes[no_majority_indices]]]

    def _refresh_neighbors(self, rows: np.ndarray) -> np.ndarray:
        """Return the neighbors of `rows`, of shape (len(rows), k), searching only where the cache is empty or stale."""
        remaining_rows = self.keep_mask.nonzero()[0]
        if len(remaining_rows) <= self.k:
            self.k = len(remaining_rows) - 1
            self._cached_neighbors = np.ascontiguousarray(self._cached_neighbors[:, : self.k])
        is_stale = ~self._is_cached[rows]
        if not is_stale.all():
            is_stale |= _count_true_by_row(self.keep_mask.take(self._cached_neighbors.take(rows, 0))) < self.k
        stale_rows = rows[is_stale]
        self._is_cached[stale_rows] = True

        # Staging shortens only the search within the class. It is faster for a class with over 2/3 of the rows, or
        # over 1/3 if the search is a large one without pruning.
        is_expensive = (
            len(self.metric.weights) >= _MIN_UNPRUNED_DIMENSION_COUNT and len(stale_rows) >= _MIN_EXPENSIVE_QUERY_COUNT
        )
        has_many_dimensions = len(self.metric.weights) >= _MIN_STAGED_DIMENSION_COUNT
        min_class_fraction_numerator = 1 if is_expensive else 2
        for code in (3 * self.class_counts > min_class_fraction_numerator * len(remaining_rows)).nonzero()[0]:
            is_in_class = self.codes[stale_rows] == code
            if has_many_dimensions and np.count_nonzero(is_in_class) >= _MIN_STAGED_QUERY_COUNT:
                self._search_in_stages(stale_rows[is_in_class], remaining_rows, code)
                stale_rows = stale_rows[~is_in_class]
        if len(stale_rows):
            self._cached_neighbors[stale_rows] = self.find_neighbors(stale_rows, remaining_rows, self.k).ids
        return self._cached_neighbors.take(rows, 0)

    def _search_in_stages(self, rows: np.ndarray, candidates: np.ndarray, code: int) -> None:
        """Cache the neighbors of `rows`, all of class `code`, stopping for each row once its vote is decided."""
        is_same_class = self.codes[candidates] == code
        stages = _STAGE_BY_RANK.take(is_same_class.cumsum() & _RANK_MASK) * is_same_class
        neighbors = None
        for stage in range(_STAGE_BY_RANK[-1] + 1):
            neighbors = self.find_neighbors(rows, candidates.compress(stages == stage), self.k, neighbors)
            self._cached_neighbors[rows] = neighbors.ids
            same_class_counts = _count_true_by_row(self.codes.take(neighbors.ids, mode="clip") == code)
            is_incomplete = np.isinf(neighbors.distances[:, -1])
            undecided = ((same_class_counts < self.sufficient_count) | is_incomplete).nonzero()[0]
            rows = rows[undecided]
            neighbors = KNeighborsResult(neighbors.distances.take(undecided, 0), neighbors.ids.take(undecided, 0))


def find_k_neighbors_query_parallel(
    metric: DistanceMetric,
    queries: PointSet,
    candidates: PointSet,
    k: int,
    thread_pool: ThreadPool,
    initial_neighbors: KNeighborsResult | None = None,
) -> KNeighborsResult:
    """Return the `k` nearest `candidates` of each query, as `find_k_neighbors` does.

    If the queries far outnumber the candidates, preparing them is much of the work. The queries are then divided among
    the threads, so that this step is parallel too.
    """
    query_count = queries.point_count
    should_split_queries = (
        query_count >= max(2 * candidates.point_count, _MIN_PARALLEL_QUERY_COUNT)
        and candidates.point_count * len(metric.weights) <= _MAX_CANDIDATE_CELL_COUNT
        and thread_pool.thread_count > 1
    )
    if not should_split_queries:
        blocks = split_into_blocks(candidates, thread_pool)
        return find_k_neighbors(metric, queries, blocks, k, thread_pool, initial_neighbors)

    thread_count = thread_pool.thread_count
    task_count = thread_count * ceil_divide(query_count, thread_count * _MAX_QUERIES_PER_TASK)
    single_thread = ThreadPool(1)

    def search_task(task_index: int) -> KNeighborsResult:
        rows = slice(query_count * task_index // task_count, query_count * (task_index + 1) // task_count)
        initial = None
        if initial_neighbors is not None:
            initial = KNeighborsResult(initial_neighbors.distances[rows], initial_neighbors.ids[rows])
        blocks = split_into_blocks(candidates, single_thread)
        return find_k_neighbors(metric, queries.select(rows), blocks, k, single_thread, initial)

    distances, ids = zip(*thread_pool.map(search_task, range(task_count)), strict=True)
    return KNeighborsResult(np.concatenate(distances), np.concatenate(ids))


def compute_row_modes(codes: np.ndarray) -> np.ndarray:
    """Return the most frequent class code in each row of `codes`. Ties go to the lowest code."""
    if codes.shape[1] == 1:
        return codes[:, 0]
    modes = np.zeros(len(codes), np.int64)
    max_votes = np.zeros(len(codes), np.int64)
    for candidates in codes.T:
        votes = _count_true_by_row(codes == candidates[:, None])
        is_better = (votes > max_votes) | ((votes == max_votes) & (candidates < modes))
        modes = np.where(is_better, candidates, modes)
        max_votes = np.maximum(votes, max_votes)
    return modes


def _count_true_by_row(mask: np.ndarray) -> np.ndarray:
    """Return `mask.sum(axis=1)`, which numpy computes slowly when the rows are short."""
    return np.einsum("ij->i", mask, dtype=np.int64)
