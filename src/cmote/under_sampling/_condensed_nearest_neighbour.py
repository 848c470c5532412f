"""The condensed nearest neighbor rule, and the base class of the samplers that condense a class into a store."""

import math
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
lazy from sklearn.neighbors import KNeighborsClassifier

from cmote._neighbors.pairwise import PairwiseDistances
from cmote._neighbors.query import KNeighborsResult
from cmote._preprocessing.feature_space import FeatureSpace
from cmote.base import (
    COUNT,
    NEIGHBORS,
    NONE,
    Cleaner,
    EncodedSource,
    NeighborsLike,
    RandomStream,
    get_neighbor_count,
    method,
    setting,
)
from cmote.under_sampling._neighbor_graph import NeighborGraph
lazy from cmote._preprocessing.one_hot_embedding import OneHotEmbedding

_MAX_BATCH_SIZE = 1024


class _Store(NamedTuple):
    """The rows that one class was condensed to, together with the minority: the training set of a k-NN classifier."""

    space: FeatureSpace
    coordinates: Any
    labels: np.ndarray
    neighbor_count: int


@method
class BaseCondensingSampler(Cleaner):
    """Base class of the samplers that keep only the rows of a class that a k-NN classifier needs.

    The classifier's training set is called the store, as in Hart's paper. It starts with the minority class and
    `n_seeds_S` random rows of the condensed class. A subclass selects the rows that are added to it.

    Parameters
    ----------
    n_neighbors : int or neighbors estimator, default=None
        Number of neighbors of the k-NN classifier. None means 1. An estimator such as ``KNeighborsClassifier``
        supplies its metric (Euclidean or cosine) and its ``n_neighbors``.
    n_seeds_S : int, default=1
        Number of random rows of each condensed class with which its store starts.

    Attributes
    ----------
    estimators_ : list of KNeighborsClassifier
        For each condensed class, a classifier fitted on the encoded rows of its store. It is built on access, and is
        not available after unpickling.
    """

    n_neighbors: NeighborsLike | None = setting(None, NONE | NEIGHBORS)
    n_seeds_S: int = setting(1, COUNT)

    @property
    def estimators_(self) -> list[Any]:
        """For each condensed class, a k-NN classifier fitted on the encoded rows of its store."""
        return [
            KNeighborsClassifier(neighbor_count).fit(OneHotEmbedding(space, coordinates).transform(coordinates), labels)
            for space, coordinates, labels, neighbor_count in self._stores
        ]

    def __getstate__(self) -> dict[str, Any]:
        """Return the state without the stores, so that a pickled sampler contains no training rows."""
        return {name: value for name, value in vars(self).items() if name != "_stores"}

    def _select_stored_rows(
        self, graph: NeighborGraph, minority_rows: np.ndarray, seeds: np.ndarray, candidates: np.ndarray, k: int
    ) -> np.ndarray:
        """Return the ascending `candidates` that are added to a store that starts with `minority_rows` and `seeds`."""
        raise NotImplementedError

    def _condense_classes(self, encoded: EncodedSource, codes: list[int], rng: RandomStream) -> NeighborGraph:
        """Return the table's neighbor graph, without the rows of the classes `codes` that are in no store."""
        graph = NeighborGraph(encoded)
        minority_code = encoded.source.counts.argmin()
        minority_rows = (graph.codes == minority_code).nonzero()[0]
        stores = []
        for code in codes:
            if code == minority_code:  # it is part of every store
                continue
            class_rows = (graph.codes == code).nonzero()[0]
            seed_count = min(self.n_seeds_S, len(class_rows))
            uniform_draws = rng.spawn(code).uniform(range(len(class_rows)))
            is_seed = np.zeros(len(class_rows), bool)
            is_seed[uniform_draws.argpartition(seed_count - 1)[:seed_count]] = True
            seeds = class_rows[is_seed]
            candidates = class_rows[~is_seed]

            k = get_neighbor_count(self.n_neighbors or 1, includes_self=False)
            k = self._clip_neighbor_count(k, len(minority_rows) + len(seeds))
            added_rows = candidates
            if len(candidates):
                added_rows = self._select_stored_rows(graph, minority_rows, seeds, candidates, k)
            graph.remove_rows(np.delete(candidates, candidates.searchsorted(added_rows)))

            store_rows = np.concatenate([minority_rows, seeds, added_rows])
            labels = encoded.in_memory_source.labels.get_class_array()[graph.codes[store_rows]]
            stores.append(_Store(encoded.space, graph.points.values[store_rows], labels, k))
        self._stores = stores
        return graph


@dataclass
class _MisclassifiedRows:
    """The rows of a class that the current store classifies as the minority.

    `neighbors` has one column per same-class vote that a row needs. A row is classified correctly once all of them are
    nearer than its threshold. Until a same-class row fills an entry, the entry's distance equals the threshold.
    """

    indices: np.ndarray
    thresholds: np.ndarray  # squared distance to the minority row that would decide the vote
    neighbors: KNeighborsResult

    def select_rows(self, selection: slice | np.ndarray) -> _MisclassifiedRows:
        """Return the subset given by a slice or a mask."""
        neighbors = KNeighborsResult(self.neighbors.distances[selection], self.neighbors.ids[selection])
        return _MisclassifiedRows(self.indices[selection], self.thresholds[selection], neighbors)

    def reclassify_rows(self, graph: NeighborGraph, added_rows: np.ndarray) -> _MisclassifiedRows:
        """Return the rows that are still misclassified after the same-class `added_rows` are added to the store."""
        neighbors = graph.find_neighbors(self.indices, added_rows, self.neighbors.ids.shape[1], self.neighbors)
        return replace(self, neighbors=neighbors).select_rows(neighbors.distances[:, -1] >= self.thresholds)

    def select_sequentially(self, graph: NeighborGraph) -> np.ndarray:
        """Visit the rows in order, adding each that is still misclassified to the store. Return those added."""
        points = graph.points.select(self.indices)
        # votes_for[i, j] is true if row i, once in the store, is a same-class vote for row j.
        votes_for = PairwiseDistances(graph.metric, points).compute_rows(points) < self.thresholds
        missing_vote_counts = (self.neighbors.distances >= self.thresholds[:, None]).sum(axis=1)
        added = []
        for index in range(points.point_count):
            if missing_vote_counts[index] > 0:
                added.append(index)
                missing_vote_counts -= votes_for[index]
        return self.indices[added]


@method
class CondensedNearestNeighbour(BaseCondensingSampler):
    """Undersample with the condensed nearest neighbor rule.

    For each class, a store starts with the minority class and `n_seeds_S` random rows of that class. The other rows
    are visited once, in order, and a row is added if a k-NN classifier on the current store misclassifies it. Rows
    that are not in the store are removed. The table must fit in memory.

    References
    ----------
    .. [1] Hart, IEEE Transactions on Information Theory 14(3), 1968.

    Examples
    --------
    One majority row remains on each side of the minority.

    >>> from cmote import CondensedNearestNeighbour
    >>> X, y = [[0], [1], [2], [3], [50], [51], [52], [30], [31]], [0] * 7 + [1] * 2
    >>> CondensedNearestNeighbour().fit_resample(X, y)[1]
    [0, 0, 1, 1]
    """

    def _dropped(self, encoded: EncodedSource, codes: list[int], stream: RandomStream) -> np.ndarray:
        """Return the indices of the rows that are in no store."""
        return self._condense_classes(encoded, codes, stream).get_removed_indices()

    def _select_stored_rows(
        self, graph: NeighborGraph, minority_rows: np.ndarray, seeds: np.ndarray, candidates: np.ndarray, k: int
    ) -> np.ndarray:
        """Return the `candidates` that are misclassified when they are visited.

        Only same-class rows are added, so a row that is classified correctly once is not examined again. Rows are
        processed in batches, with the same result as one at a time.
        """
        loses_ties = graph.codes[seeds[0]] > graph.codes[minority_rows[0]]  # a tie goes to the lower class code
        required_votes = k // 2 + 1 if loses_ties else (k + 1) // 2
        minority_neighbors = graph.find_neighbors(candidates, minority_rows, k - required_votes + 1)
        placeholders = KNeighborsResult(
            minority_neighbors.distances[:, -1:].repeat(required_votes, axis=1),
            minority_neighbors.ids[:, -1:].repeat(required_votes, axis=1),
        )
        misclassified = _MisclassifiedRows(candidates, minority_neighbors.distances[:, -1], placeholders)
        misclassified = misclassified.reclassify_rows(graph, seeds)

        batch_size = min(4 * math.isqrt(len(misclassified.indices)) + 1, _MAX_BATCH_SIZE)
        added_batches = [misclassified.indices[:0]]
        while len(misclassified.indices):
            added_rows = misclassified.select_rows(slice(batch_size)).select_sequentially(graph)
            added_batches.append(added_rows)
            misclassified = misclassified.select_rows(slice(batch_size, None)).reclassify_rows(graph, added_rows)
        return np.concatenate(added_batches)
