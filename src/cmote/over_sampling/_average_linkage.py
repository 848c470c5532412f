"""Average-linkage clustering without a distance matrix, by the nearest-neighbor chain algorithm (Müllner, 2011).

Only one row of the matrix is needed at a time. It is computed from the distances of the cluster's points, by replaying
the merges so far. Sums and ties therefore follow the same order as in scipy's `linkage`, and give the same clusters.
"""

import math

import numpy as np

from cmote._neighbors.distance import PointSet
from cmote._neighbors.pairwise import PairwiseDistances
from cmote._utils.jit import jit_no_alloc

# With n points, this times √n rows are cached. The largest clusters stay, so a recomputed one has O(√n) points.
_CACHE_SIZE_FACTOR = 4
_CHAIN_PRIORITY = 8  # added to the size of a cluster in the chain, whose row is needed again soon
_NOT_A_MEMBER = -1


def estimate_linkage_bytes(point_count: int) -> float:
    """Return the approximate peak memory of `cluster_by_average_linkage`."""
    return 8 * (_CACHE_SIZE_FACTOR + 1) * point_count**1.5


def cluster_by_average_linkage(pairwise: PairwiseDistances, points: PointSet, threshold: float) -> np.ndarray:
    """Return a label for each of the `points` of `pairwise`, merging clusters whose linkage is within `threshold`."""
    clusters = _ClusterDistances(pairwise, points)
    labels = np.arange(points.point_count)
    chain: list[int] = []  # each cluster is the nearest to the one before it
    while len(clusters.members) > 1:
        chain = chain or [next(iter(clusters.members))]
        distances = clusters.get_row(chain[-1])
        nearest = int(distances.argmin())
        if len(chain) == 1 or distances[nearest] < distances[chain[-2]]:
            chain.append(nearest)
        else:
            if distances[chain[-2]] <= threshold:
                labels[labels == labels[chain[-1]]] = labels[chain[-2]]
            clusters.merge_pair(*sorted([chain.pop(), chain.pop()]))
        clusters.evict_rows(chain)
    return labels


class _ClusterDistances:
    """The rows of the distance matrix of the current clusters. A cluster is identified by its last point."""

    def __init__(self, pairwise: PairwiseDistances, points: PointSet) -> None:
        point_count = points.point_count
        self.pairwise = pairwise
        self.points = points
        self.members = {point: [point] for point in range(point_count)}  # by cluster, in ascending order of clusters
        self._merges = np.empty((point_count - 1, 4), np.int64)  # two clusters, and their sizes
        self._merge_count = 0
        self._cache: dict[int, tuple[np.ndarray, int]] = {}  # a cluster's row, and the number of merges applied to it
        self._cache_size = _CACHE_SIZE_FACTOR * math.isqrt(point_count)
        self._member_rows = np.full(point_count, _NOT_A_MEMBER)

    def get_row(self, cluster: int) -> np.ndarray:
        """Return the distance from `cluster` to each other cluster, and infinity at all other indices."""
        if cluster in self._cache:
            row, applied_count = self._cache[cluster]
            _replay_merges(self._merges[applied_count : self._merge_count], self._member_rows, row[None])
        else:
            members = np.array(self.members[cluster])
            distances = np.sqrt(self.pairwise.compute_rows(self.points.select(members)))
            distances[:, members] = np.inf
            self._member_rows[members] = np.arange(len(members))
            _replay_merges(self._merges[: self._merge_count], self._member_rows, distances)
            row = distances[self._member_rows[cluster]].copy()
            self._member_rows[members] = _NOT_A_MEMBER
        self._cache[cluster] = row, self._merge_count
        return row

    def merge_pair(self, lower: int, upper: int) -> None:
        """Merge the cluster `lower` into the cluster `upper`, which has the larger index."""
        lower_size = len(self.members[lower])
        upper_size = len(self.members[upper])
        row = (lower_size * self.get_row(lower) + upper_size * self.get_row(upper)) / (lower_size + upper_size)
        self._merges[self._merge_count] = lower, upper, lower_size, upper_size
        self._merge_count += 1
        self.members[upper] += self.members.pop(lower)
        self._cache[upper] = row, self._merge_count
        del self._cache[lower]

    def evict_rows(self, chain: list[int]) -> None:
        """If the cache is full, evict the quarter of its rows that are cheapest to compute again."""
        if len(self._cache) > self._cache_size:
            chain_clusters = set(chain)
            by_priority = sorted(
                self._cache,
                key=lambda cluster: len(self.members[cluster]) + _CHAIN_PRIORITY * (cluster in chain_clusters),
            )
            for cluster in by_priority[: len(by_priority) // 4]:
                del self._cache[cluster]


@jit_no_alloc
def _replay_merges(merges: np.ndarray, member_rows: np.ndarray, distances: np.ndarray) -> None:
    """Apply `merges` to `distances`, of shape (n_members, n_points). `member_rows` maps a member to its row.

    A merge of two members averages their rows. Any other merge averages two columns.
    """
    for index in range(len(merges)):
        lower = merges[index, 0]
        upper = merges[index, 1]
        lower_size = merges[index, 2]
        upper_size = merges[index, 3]
        size = lower_size + upper_size
        if member_rows[upper] == _NOT_A_MEMBER:
            for row in range(len(distances)):
                distances[row, upper] = (lower_size * distances[row, lower] + upper_size * distances[row, upper]) / size
                distances[row, lower] = np.inf
        else:
            lower_row = distances[member_rows[lower]]
            upper_row = distances[member_rows[upper]]
            for column in range(len(upper_row)):
                upper_row[column] = (lower_size * lower_row[column] + upper_size * upper_row[column]) / size
