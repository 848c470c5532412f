"""One-sided selection: one round of condensing, followed by the removal of Tomek links."""

import numpy as np

from cmote.base import EncodedSource, RandomStream, method
from cmote.under_sampling._condensed_nearest_neighbour import BaseCondensingSampler
from cmote.under_sampling._neighbor_graph import NeighborGraph, compute_row_modes
from cmote.under_sampling._tomek_links import find_tomek_link_rows


@method
class OneSidedSelection(BaseCondensingSampler):
    """Undersample with one-sided selection.

    For each class, a store starts with the minority class and `n_seeds_S` random rows of that class. Of the class's
    other rows, only those that a k-NN classifier on this initial store misclassifies are kept. Rows in Tomek links are
    then removed. The table must fit in memory.

    References
    ----------
    .. [1] Kubat and Matwin, ICML 1997.

    Examples
    --------
    >>> from cmote import OneSidedSelection
    >>> X, y = [[0], [1], [2], [50], [51], [52], [30], [31]], [0] * 6 + [1] * 2
    >>> OneSidedSelection().fit_resample(X, y)[1]
    [0, 0, 0, 0, 1, 1]
    """

    def _dropped(self, encoded: EncodedSource, codes: list[int], stream: RandomStream) -> np.ndarray:
        """Return the indices of the rows that are in no store, or in a Tomek link among the stored rows."""
        graph = self._condense_classes(encoded, codes, stream)
        graph.remove_rows(find_tomek_link_rows(graph, codes))
        return graph.get_removed_indices()

    def _select_stored_rows(
        self, graph: NeighborGraph, minority_rows: np.ndarray, seeds: np.ndarray, candidates: np.ndarray, k: int
    ) -> np.ndarray:
        """Return the `candidates` that the initial store misclassifies."""
        neighbor_indices = graph.find_neighbors(candidates, np.sort(np.append(minority_rows, seeds)), k).ids
        return candidates[compute_row_modes(graph.codes.take(neighbor_indices)) != graph.codes[seeds[0]]]
