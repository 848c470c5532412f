"""NearMiss: undersampling by the distance to the minority class."""

import numpy as np

from cmote._neighbors.distance import DistanceMetric, PointSet
from cmote._neighbors.pairwise import PairwiseDistances
from cmote._preprocessing.class_subset import ClassSubset
from cmote._preprocessing.cosine_space import CosineSpace
from cmote._tables.source import Chunk
from cmote._utils.chunking import make_chunk_slices
from cmote._utils.parallel import ThreadPool
from cmote._utils.param_validation import is_integer
from cmote.base import (
    NEIGHBORS,
    EncodedSource,
    NeighborsLike,
    ParamConstraint,
    RandomStream,
    RowSelector,
    UnderSampler,
    get_neighbor_count,
    make_neighbors_property,
    method,
    setting,
)
from cmote.under_sampling._neighbor_graph import find_k_neighbors_query_parallel
from cmote.under_sampling._top_k import ScoredIndices, make_class_keep_selector, select_lowest_by_class

_DISTANCES_PER_TASK = 1 << 17
_VERSION = ParamConstraint("1, 2 or 3", lambda value: is_integer(value) and 1 <= value <= 3)


@method
class NearMiss(UnderSampler):
    """Undersample by keeping rows according to their mean distance to rows of the minority class.

    Parameters
    ----------
    version : {1, 2, 3}, default=1
        Version 1 keeps the rows with the smallest mean distance to their `n_neighbors` nearest minority rows. Version 2
        uses the farthest minority rows instead. Version 3 shortlists the `n_neighbors_ver3` nearest rows of each
        minority row, and keeps those with the largest mean distance to their nearest minority rows. If that shortlist
        is too short, version 1 selects the remainder, with a warning.
    n_neighbors : int or neighbors estimator, default=3
        Number of minority rows over which the distance is averaged. An estimator such as ``NearestNeighbors`` supplies
        its metric (Euclidean or cosine) and its ``n_neighbors``.
    n_neighbors_ver3 : int or neighbors estimator, default=3
        Number of rows that version 3 shortlists for each minority row.

    Attributes
    ----------
    nn_ : estimator
        Unfitted neighbors estimator equivalent to `n_neighbors`, for compatibility with imbalanced-learn.
    nn_ver3_ : estimator
        Unfitted neighbors estimator equivalent to `n_neighbors_ver3`, for compatibility with imbalanced-learn.

    References
    ----------
    .. [1] Mani and Zhang, ICML Workshop on Learning from Imbalanced Datasets, 2003.

    Examples
    --------
    >>> from cmote import NearMiss
    >>> X, y = [[0], [8], [13], [20], [10], [11]], [0, 0, 0, 0, 1, 1]
    >>> NearMiss(n_neighbors=1).fit_resample(X, y)
    ([[8], [13], [10], [11]], [0, 0, 1, 1])
    """

    version: int = setting(1, _VERSION)
    n_neighbors: NeighborsLike = setting(3, NEIGHBORS)
    n_neighbors_ver3: NeighborsLike = setting(3, NEIGHBORS)

    nn_ = make_neighbors_property("n_neighbors", includes_self=False)
    nn_ver3_ = make_neighbors_property("n_neighbors_ver3", includes_self=False)

    def _fate(self, encoded: EncodedSource, counts: dict[int, int], stream: RandomStream) -> RowSelector:
        """Return a selector that keeps, in each class of `counts`, the rows that rank first for `version`."""
        source = encoded.source
        (minority,) = encoded.load_classes([int(source.counts.argmin())])
        k = self._clip_neighbor_count(get_neighbor_count(self.n_neighbors, includes_self=False), minority.row_count)
        shortlists = {}
        if self.version == 3:
            shortlists = {code: self._build_shortlist(minority, code, count) for code, count in counts.items()}
        # The closures below are sent to Spark workers, so they capture only what they need.
        space = minority.space
        minority_points = minority.points
        compute_distances = _compute_farthest_distances if self.version == 2 else _compute_nearest_distances

        def sum_distances(chunk: Chunk, rows: np.ndarray, thread_pool: ThreadPool) -> np.ndarray:
            """Return, for each of the chunk's `rows`, the sum of its distances to `k` minority rows."""
            if not len(rows):
                return np.empty(0)
            # The id -1 matches no minority row, so a minority row that is ranked counts as its own neighbor.
            queries = PointSet(space.encode_for_search(chunk.to_values(space.encodings)), rows, np.full(len(rows), -1))
            squared = compute_distances(space.metric, queries, minority_points, k, thread_pool)
            # In a cosine space, the squared Euclidean distance is already proportional to the cosine distance.
            distances = squared if isinstance(space, CosineSpace) else np.sqrt(squared)
            return sum(distances.T, np.zeros(len(rows)))

        def score_chunk(chunk: Chunk, code: int, thread_pool: ThreadPool) -> ScoredIndices:
            """Return scores for the chunk's rows of one class. The rows with the lowest scores are kept."""
            rows = (chunk.codes == code).nonzero()[0]
            if code not in shortlists:
                return ScoredIndices(rows + chunk.start, sum_distances(chunk, rows, thread_pool))
            is_shortlisted = np.isin(rows + chunk.start, shortlists[code], assume_unique=True)
            if len(shortlists[code]) >= counts[code]:
                rows = rows[is_shortlisted]
                return ScoredIndices(rows + chunk.start, -sum_distances(chunk, rows, thread_pool))
            scores = np.full(len(rows), -np.inf)  # keep the whole shortlist, and rank the other rows as version 1 does
            scores[~is_shortlisted] = sum_distances(chunk, rows[~is_shortlisted], thread_pool)
            return ScoredIndices(rows + chunk.start, scores)

        selections = select_lowest_by_class(source, counts, score_chunk)
        return make_class_keep_selector(source, counts, [selection.indices for selection in selections])

    def _build_shortlist(self, minority: ClassSubset, code: int, target_count: int) -> np.ndarray:
        """Return the ascending indices of the rows of class `code` that are among a minority row's nearest."""
        if code == minority.code:
            return minority.indices
        k = get_neighbor_count(self.n_neighbors_ver3, includes_self=False)
        k = self._clip_neighbor_count(k, int(minority.source.counts[code]))
        shortlist = np.unique(minority.search(minority.space.metric, minority.points, k, only_class=code).ids)
        if len(shortlist) < target_count:
            self.fallbacks_.append(
                f"Class {minority.source.classes[code]!r}: only {len(shortlist):,} rows are nearest neighbors of the "
                f"minority, so version 1 selects the other {target_count - len(shortlist):,}."
            )
        return shortlist


def _compute_nearest_distances(
    metric: DistanceMetric, queries: PointSet, candidates: PointSet, k: int, thread_pool: ThreadPool
) -> np.ndarray:
    """Return the ascending squared distances from each query to its `k` nearest `candidates`."""
    return find_k_neighbors_query_parallel(metric, queries, candidates, k, thread_pool).distances


def _compute_farthest_distances(
    metric: DistanceMetric, queries: PointSet, candidates: PointSet, k: int, thread_pool: ThreadPool
) -> np.ndarray:
    """Return the ascending squared distances from each query to its `k` farthest `candidates`."""
    pairwise = PairwiseDistances(metric, candidates)

    def compute_task(rows: slice) -> np.ndarray:
        distances = pairwise.compute_rows(queries.select(rows))
        distances.partition(-k, axis=1)
        return np.sort(distances[:, -k:], axis=1)

    tasks = make_chunk_slices(queries.point_count, max(_DISTANCES_PER_TASK // candidates.point_count, 1))
    return np.concatenate(thread_pool.map(compute_task, tasks))
