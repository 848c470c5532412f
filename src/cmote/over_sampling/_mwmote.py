"""MWMOTE: the majority weighted minority oversampling technique."""

import numpy as np

from cmote._neighbors.distance import PointSet
from cmote._neighbors.pairwise import PairwiseDistances
from cmote._utils.chunking import make_chunk_slices
from cmote._utils.memory import require_memory
from cmote.base import COUNT, NONE, POSITIVE, Minority, NeighborLists, Recipe, Sampler, method, setting
from cmote.over_sampling._average_linkage import cluster_by_average_linkage, estimate_linkage_bytes

_DISTANCES_PER_TASK = 1 << 17
_TASKS_PER_PARTIAL_SUM = 64  # bounds the task results in memory, and fixes the order of summation


@method
class MWMOTE(Sampler):
    """Oversample within clusters of the minority class, weighting seeds by their closeness to the majority.

    Minority rows without a same-class row among their `k1` nearest neighbors are filtered out as noise. The `k2`
    nearest other-class neighbors of the remaining rows are the borderline majority rows. Each of those adds weight to
    its `k3` nearest minority rows. A seed is drawn by weight, and its partner is any row of the same average-linkage
    cluster. If fewer than two rows pass the filter, SMOTE is used instead, with a warning.

    The table must fit in memory, and clustering needs about ``40 * n_minority_rows**1.5`` bytes.

    Parameters
    ----------
    k1 : int, default=5
        Number of nearest neighbors of any class that the noise filter examines.
    k2 : int, default=3
        Number of nearest other-class neighbors of each minority row that count as borderline.
    k3 : int, default=None
        Number of nearest minority rows to which each borderline majority row adds weight. None means half the class.
    cp : float, default=3
        Clusters are merged while their linkage is at most `cp` times the mean distance from a filtered minority row to
        its nearest other one. Larger values give larger clusters.
    cf_th : float, default=5
        Upper bound of the closeness factor, which is the number of features divided by the distance.

    References
    ----------
    .. [1] Barua, Islam, Yao and Murase, IEEE TKDE 26(2), 2014.

    Examples
    --------
    Only the cluster next to the majority is oversampled.

    >>> from cmote import MWMOTE
    >>> X, y = [[0], [1], [2], [3], [4], [5], [6], [10], [11], [40], [41]], [0] * 7 + [1] * 4
    >>> X_resampled, _ = MWMOTE(k1=1, random_state=0).fit_resample(X, y)
    >>> all(value in (10, 11) for (value,) in X_resampled[11:])
    True
    """

    k1: int = setting(5, COUNT)
    k2: int = setting(3, COUNT)
    k3: int | None = setting(None, NONE | COUNT)
    cp: float = setting(3, POSITIVE)
    cf_th: float = setting(5, POSITIVE)

    needs_memory = True

    def _recipe(self, minority: Minority) -> Recipe:
        """Return a recipe with MWMOTE's seed weights, in which a seed's partners are the rows of its cluster."""
        row_count = minority.row_count
        required_bytes = estimate_linkage_bytes(row_count)
        require_memory(required_bytes, f"Clustering {row_count:,} rows", "Use a method other than MWMOTE.")
        is_noise = minority.is_enemy(minority.neighbors(self.k1).ids).all(axis=1)
        filtered_rows = np.flatnonzero(~is_noise)
        if len(filtered_rows) < 2:
            seeds = minority.seeds_or_all(np.zeros(row_count, bool), "fewer than 2 rows have a same-class neighbor")
            return Recipe(seeds, minority.partners(self.k1, seeds))

        pairwise = PairwiseDistances(minority.space.metric, minority.points)
        borderline_indices = np.unique(minority.find_other_class_neighbors(self.k2, filtered_rows).ids)
        weights = self._compute_seed_weights(minority, pairwise, borderline_indices)
        seeds = weights.nonzero()[0]
        nearest = minority.find_same_class_neighbors(1, filtered_rows, filtered_rows)
        threshold = self.cp * np.sqrt(nearest.distances).mean()
        cluster_labels = cluster_by_average_linkage(pairwise, minority.points, threshold)
        return Recipe(seeds, NeighborLists.from_groups(cluster_labels, seeds), weights[seeds])

    def _compute_seed_weights(
        self, minority: Minority, pairwise: PairwiseDistances, borderline_indices: np.ndarray
    ) -> np.ndarray:
        """Return the selection weight of each minority row.

        Each borderline majority row adds closeness × density to its `k3` nearest minority rows. The paper's constant
        CMAX cancels when the weights are normalized, so it is omitted.
        """
        space = minority.space
        k3 = min(self.k3 or max(minority.row_count // 2, 1), minority.row_count)
        borderline_values = minority.source.load_rows(borderline_indices).to_values(space.encodings)
        borderline_points = PointSet(
            space.encode_for_search(borderline_values), np.arange(len(borderline_indices)), borderline_indices
        )
        min_distance = np.count_nonzero(~space.is_passthrough) / self.cf_th

        def sum_weights(rows: slice) -> np.ndarray:
            squared_distances = pairwise.compute_rows(borderline_points.select(rows))
            closeness = 1 / np.maximum(np.sqrt(squared_distances), min_distance)
            closeness = closeness * _mask_k_smallest(squared_distances, k3)
            return (closeness * closeness / closeness.sum(axis=1, keepdims=True)).sum(axis=0)

        tasks = make_chunk_slices(len(borderline_indices), max(_DISTANCES_PER_TASK // minority.row_count, 1))
        partial_sums = [
            np.sum(minority.thread_pool.map(sum_weights, tasks[batch]), axis=0)
            for batch in make_chunk_slices(len(tasks), _TASKS_PER_PARTIAL_SUM)
        ]
        return np.sum(partial_sums, axis=0)


def _mask_k_smallest(distances: np.ndarray, k: int) -> np.ndarray:
    """Return a mask of the `k` smallest entries in each row of `distances`. Ties go to the lower index."""
    cutoffs = np.partition(distances, k - 1, axis=1)[:, k - 1, None]
    mask = distances <= cutoffs
    for row in (np.count_nonzero(mask, axis=1) > k).nonzero()[0]:
        tied_columns = (distances[row] == cutoffs[row]).nonzero()[0]
        excess_count = np.count_nonzero(mask[row]) - k
        mask[row, tied_columns[-excess_count:]] = False
    return mask
