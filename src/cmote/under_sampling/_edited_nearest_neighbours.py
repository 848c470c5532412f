"""Edited nearest neighbors: applied once, repeatedly, or with an increasing number of neighbors."""

from collections.abc import Iterable
from itertools import repeat

import numpy as np

from cmote._sampling.sampling_strategy import select_class_codes
from cmote.base import (
    BOOLEAN,
    COUNT,
    NEIGHBORS,
    Cleaner,
    EncodedSource,
    NeighborsLike,
    RandomStream,
    get_neighbor_count,
    make_neighbors_property,
    method,
    one_of,
    setting,
)
from cmote.under_sampling._neighbor_graph import NeighborGraph


@method
class BaseEditingSampler(Cleaner):
    """Base class of the samplers that remove, in one or more rounds, the rows that their neighbors misclassify.

    Parameters
    ----------
    n_neighbors : int or neighbors estimator, default=3
        Number of nearest neighbors that classify a row. An estimator such as ``NearestNeighbors`` supplies its metric
        (Euclidean or cosine) and its ``n_neighbors``, which includes the row itself.
    kind_sel : {"all", "mode"}, default="all"
        With "all", a row is kept only if all of its neighbors share its class. With "mode", it is kept if its class is
        the most frequent among them, which removes fewer rows.

    Attributes
    ----------
    nn_ : estimator
        Unfitted neighbors estimator equivalent to `n_neighbors`, for compatibility with imbalanced-learn.
    """

    n_neighbors: NeighborsLike = setting(3, NEIGHBORS)
    kind_sel: str = setting("all", one_of("all", "mode"))

    nn_ = make_neighbors_property("n_neighbors")

    def _run_editing_rounds(
        self,
        encoded: EncodedSource,
        codes: list[int],
        neighbor_counts: Iterable[int],
        *,
        is_k_constant: bool = True,
        allow_minority: bool = False,
    ) -> tuple[np.ndarray, int]:
        """Run one round for each of `neighbor_counts`. Return the removed row indices and the number of rounds run.

        Editing stops after a round that empties a class or, unless `allow_minority`, makes a class smaller than the
        original minority. If `is_k_constant`, it also stops after a round that removes nothing.
        """
        source = encoded.source
        requires_unanimity = self.kind_sel == "all"
        max_k = get_neighbor_count(self.n_neighbors)
        self._clip_neighbor_count(max_k, source.row_count - 1)  # records the fallback; the graph clips k itself
        sufficient_count = max_k // 2 + 1 if is_k_constant and not requires_unanimity else max_k
        graph = NeighborGraph(encoded, max_k, sufficient_count)
        is_minority = np.arange(len(source.counts)) == source.counts.argmin()
        min_class_counts = np.where(is_minority | allow_minority, 1, source.counts.min())

        round_count = 0
        for k in neighbor_counts:
            round_count += 1
            if isinstance(self.sampling_strategy, str):  # the largest and the smallest class may have changed
                class_counts = graph.class_counts.tolist()
                codes = select_class_codes(self.sampling_strategy, source.classes, class_counts, "not minority")
            misclassified_rows = graph.find_misclassified_rows(codes, k, requires_unanimity)
            graph.remove_rows(misclassified_rows)
            has_converged = is_k_constant and not len(misclassified_rows)
            if has_converged or (graph.class_counts < min_class_counts).any():
                break
        return graph.get_removed_indices(), round_count

    def _make_single_round_sampler(self, n_neighbors: NeighborsLike) -> EditedNearestNeighbours:
        """Return the unfitted sampler that is equivalent to one round with `n_neighbors`."""
        return EditedNearestNeighbours(
            sampling_strategy=self.sampling_strategy, n_neighbors=n_neighbors, kind_sel=self.kind_sel
        )


@method
class EditedNearestNeighbours(BaseEditingSampler):
    """Remove the rows whose nearest neighbors disagree with their class.

    By default, a row is removed if any of its `n_neighbors` nearest neighbors belongs to another class. The table must
    fit in memory.

    References
    ----------
    .. [1] Wilson, IEEE Transactions on Systems, Man, and Cybernetics 2(3), 1972.

    Examples
    --------
    >>> from cmote import EditedNearestNeighbours
    >>> X, y = [[0], [1], [3], [6], [10], [12], [15]], [0, 0, 0, 0, 0, 1, 1]
    >>> EditedNearestNeighbours(n_neighbors=1).fit(X, y).removed_indices_.tolist()
    [4]
    """

    def _dropped(self, encoded: EncodedSource, codes: list[int], stream: RandomStream) -> np.ndarray:
        """Return the indices of the rows that one round of editing removes."""
        removed_indices, _ = self._run_editing_rounds(encoded, codes, [get_neighbor_count(self.n_neighbors)])
        return removed_indices


@method
class RepeatedEditedNearestNeighbours(BaseEditingSampler):
    """Apply edited nearest neighbors repeatedly.

    Editing stops when a round removes no row, when a class becomes smaller than the minority, or after `max_iter`
    rounds. The table must fit in memory.

    Parameters
    ----------
    max_iter : int, default=100
        Maximum number of rounds.

    Attributes
    ----------
    n_iter_ : int
        Number of rounds that were run.
    enn_ : EditedNearestNeighbours
        Unfitted sampler equivalent to one round, for compatibility with imbalanced-learn.

    References
    ----------
    .. [1] Tomek, IEEE Transactions on Systems, Man, and Cybernetics 6(6), 1976.

    Examples
    --------
    The first round removes row 4, which exposes row 3 to the second.

    >>> from cmote import RepeatedEditedNearestNeighbours
    >>> X, y = [[0], [1], [3], [8], [10], [11], [20]], [0, 0, 0, 0, 0, 1, 1]
    >>> RepeatedEditedNearestNeighbours(n_neighbors=1).fit(X, y).removed_indices_.tolist()
    [3, 4]
    """

    max_iter: int = setting(100, COUNT)

    def _dropped(self, encoded: EncodedSource, codes: list[int], stream: RandomStream) -> np.ndarray:
        """Return the indices of the rows that up to `max_iter` rounds of editing remove."""
        self.enn_ = self._make_single_round_sampler(self.n_neighbors)
        neighbor_counts = repeat(get_neighbor_count(self.n_neighbors), self.max_iter)
        removed_indices, self.n_iter_ = self._run_editing_rounds(encoded, codes, neighbor_counts)
        return removed_indices


@method
class AllKNN(BaseEditingSampler):
    """Apply edited nearest neighbors with 1, 2, ..., `n_neighbors` neighbors in turn.

    The table must fit in memory.

    Parameters
    ----------
    allow_minority : bool, default=False
        If False, editing stops after the round in which a class becomes smaller than the minority. If True, it
        continues.

    Attributes
    ----------
    enn_ : EditedNearestNeighbours
        Unfitted sampler equivalent to the last round, for compatibility with imbalanced-learn.

    References
    ----------
    .. [1] Tomek, IEEE Transactions on Systems, Man, and Cybernetics 6(6), 1976.

    Examples
    --------
    >>> from cmote import AllKNN
    >>> X, y = [[0], [1], [3], [6], [10], [10.5], [20]], [0, 0, 0, 0, 0, 1, 1]
    >>> AllKNN(n_neighbors=2).fit(X, y).removed_indices_.tolist()
    [3, 4]
    """

    allow_minority: bool = setting(False, BOOLEAN)

    def _dropped(self, encoded: EncodedSource, codes: list[int], stream: RandomStream) -> np.ndarray:
        """Return the indices of the rows that editing with an increasing number of neighbors removes."""
        neighbor_counts = range(1, min(get_neighbor_count(self.n_neighbors), encoded.source.row_count) + 1)
        removed_indices, round_count = self._run_editing_rounds(
            encoded, codes, neighbor_counts, is_k_constant=False, allow_minority=self.allow_minority
        )
        self.enn_ = self._make_single_round_sampler(round_count)
        return removed_indices
