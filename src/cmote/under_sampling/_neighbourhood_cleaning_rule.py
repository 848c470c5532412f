"""The neighborhood cleaning rule."""

import numpy as np

from cmote._utils.param_validation import convert_sampler, optional_instance_of
from cmote.base import (
    NEIGHBORS,
    NON_NEGATIVE,
    Cleaner,
    EncodedSource,
    NeighborsLike,
    RandomStream,
    get_neighbor_count,
    make_neighbors_property,
    method,
    setting,
)
from cmote.under_sampling._edited_nearest_neighbours import EditedNearestNeighbours
from cmote.under_sampling._neighbor_graph import NeighborGraph, compute_row_modes


@method
class NeighbourhoodCleaningRule(Cleaner):
    """Remove the rows that their neighbors misclassify, and the neighbors that misclassify a minority row.

    The first step is edited nearest neighbors. In the second, each minority row is classified by its `n_neighbors`
    nearest rows, which include the row itself, as in imbalanced-learn. If it is misclassified, its neighbors in
    `classes_to_clean_` are removed. The table must fit in memory.

    Parameters
    ----------
    edited_nearest_neighbours : EditedNearestNeighbours, default=None
        The sampler of the first step, from this library or imbalanced-learn. None means one with this sampler's
        classes and `n_neighbors`, and ``kind_sel="mode"``.
    n_neighbors : int or neighbors estimator, default=3
        Number of nearest neighbors that classify a row. An estimator such as ``KNeighborsClassifier`` supplies its
        metric (Euclidean or cosine) and its ``n_neighbors``.
    threshold_cleaning : float, default=0.5
        The second step removes rows only from classes with more than this many times the minority's number of rows.

    Attributes
    ----------
    classes_to_clean_ : list
        Labels of the classes from which the second step may remove rows.
    edited_nearest_neighbours_ : EditedNearestNeighbours
        The sampler that was used in the first step.
    nn_ : estimator
        Unfitted neighbors estimator equivalent to `n_neighbors`, for compatibility with imbalanced-learn.

    References
    ----------
    .. [1] Laurikkala, AIME 2001.

    Examples
    --------
    The three majority rows around the minority row at 7 are removed.

    >>> from cmote import NeighbourhoodCleaningRule
    >>> X, y = [[0], [1], [3], [6], [7], [9], [30], [31]], [0, 0, 0, 0, 1, 0, 1, 1]
    >>> NeighbourhoodCleaningRule().fit(X, y).removed_indices_.tolist()
    [2, 3, 5]
    """

    edited_nearest_neighbours: EditedNearestNeighbours | None = setting(
        None, optional_instance_of(EditedNearestNeighbours)
    )
    n_neighbors: NeighborsLike = setting(3, NEIGHBORS)
    threshold_cleaning: float = setting(0.5, NON_NEGATIVE)

    nn_ = make_neighbors_property("n_neighbors", includes_self=False)

    def _dropped(self, encoded: EncodedSource, codes: list[int], stream: RandomStream) -> np.ndarray:
        """Return the indices of the rows that either step removes."""
        is_removed = np.zeros(encoded.source.row_count, bool)
        is_removed[self._find_edited_rows(encoded, codes, stream)] = True
        is_removed[self._find_misleading_neighbors(encoded, codes)] = True
        return is_removed.nonzero()[0]

    def _find_edited_rows(self, encoded: EncodedSource, codes: list[int], rng: RandomStream) -> np.ndarray:
        """Return the indices of the rows that edited nearest neighbors removes."""
        labels = [encoded.source.classes[code] for code in codes]
        enn = self.edited_nearest_neighbours or EditedNearestNeighbours(
            sampling_strategy=labels, n_neighbors=self.n_neighbors, kind_sel="mode"
        )
        self.edited_nearest_neighbours_ = enn = convert_sampler(enn, EditedNearestNeighbours)
        # make_plan is bypassed: it would restore an emptied class, which the second step would then reduce without
        # a warning.
        enn.fallbacks_ = []
        strategy = enn.sampling_strategy
        if callable(strategy):
            strategy = strategy(encoded.in_memory_source.labels.y)
        edited_rows, _ = enn._find_rows_to_drop(encoded, strategy, rng)
        return edited_rows

    def _find_misleading_neighbors(self, encoded: EncodedSource, codes: list[int]) -> np.ndarray:
        """Set `classes_to_clean_`, and return its rows that are neighbors of a misclassified minority row."""
        source = encoded.source
        minority_code = source.counts.argmin()
        size_threshold = source.counts[minority_code] * self.threshold_cleaning
        cleaned_codes = [code for code in codes if source.counts[code] > size_threshold]
        self.classes_to_clean_ = [source.classes[code] for code in cleaned_codes]

        graph = NeighborGraph(encoded)
        minority_rows = (graph.codes == minority_code).nonzero()[0]
        k = self._clip_neighbor_count(get_neighbor_count(self.n_neighbors, includes_self=False), source.row_count - 1)
        neighbor_indices = graph.find_neighbors(minority_rows, graph.points.ids, k).ids
        voters = np.column_stack([minority_rows, neighbor_indices[:, :-1]])
        is_misclassified = compute_row_modes(graph.codes[voters]) != minority_code
        candidates = neighbor_indices[is_misclassified].ravel()
        return candidates[np.isin(graph.codes[candidates], cleaned_codes)]
