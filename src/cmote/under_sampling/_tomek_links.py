"""Removal of Tomek links: pairs of mutual nearest neighbors that belong to different classes."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from cmote._neighbors.distance import PointSet
from cmote._preprocessing.class_subset import ClassSubset
from cmote._tables.base import ColumnKind, Table
from cmote._tables.source import InMemorySource
from cmote.base import Cleaner, EncodedSource, RandomStream, method
from cmote.under_sampling._neighbor_graph import NeighborGraph


@method
class TomekLinks(Cleaner):
    """Remove the rows that are part of a Tomek link.

    A Tomek link is a pair of rows of different classes that are each other's nearest neighbor. A linked row is removed
    if `sampling_strategy` selects its class. The largest class can be streamed; all others are held in memory.

    References
    ----------
    .. [1] Tomek, IEEE Transactions on Systems, Man, and Cybernetics 6(11), 1976.

    Examples
    --------
    The rows at 29 and 30 are linked, and the one from the majority is removed.

    >>> from cmote import TomekLinks
    >>> TomekLinks().fit_resample([[0], [10], [29], [30], [50]], [0, 0, 0, 1, 1])
    ([[0], [10], [30], [50]], [0, 0, 1, 1])
    """

    needs_memory = False

    def _dropped(self, encoded: EncodedSource, codes: list[int], stream: RandomStream) -> np.ndarray:
        """Return the indices of the linked rows of the classes `codes`, for a source in memory."""
        return find_tomek_link_rows(NeighborGraph(encoded), codes)

    def _find_rows_to_drop(
        self, encoded: EncodedSource, strategy: Any, rng: RandomStream
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return the indices and class codes of the linked rows to remove, for any source."""
        source = encoded.source
        if isinstance(source, InMemorySource):
            return super()._find_rows_to_drop(encoded, strategy, rng)
        target_codes = self._resolve_target_classes(source, strategy)
        majority_code = int(source.counts.argmax())
        other_codes = [code for code in range(len(source.classes)) if code != majority_code]
        indices, codes, rows = source.load_classes(other_codes)
        find_nearest = partial(_find_nearest_in_stream, encoded.with_vocabulary_from(rows))
        linked_indices, linked_codes = _find_links(
            indices, codes, find_nearest(indices, rows), majority_code, find_nearest
        )
        is_dropped = np.isin(linked_codes, target_codes)
        return linked_indices[is_dropped], linked_codes[is_dropped]


def find_tomek_link_rows(graph: NeighborGraph, codes: list[int]) -> np.ndarray:
    """Return the ascending indices of the rows of the classes `codes` that are linked among the remaining rows."""
    remaining_rows = graph.keep_mask.nonzero()[0]
    majority_code = int(graph.class_counts.argmax())

    def find_nearest(queries: np.ndarray) -> np.ndarray:
        return graph.find_neighbors(queries, remaining_rows, 1).ids[:, 0]

    indices = remaining_rows[graph.codes[remaining_rows] != majority_code]
    linked_indices, linked_codes = _find_links(
        indices, graph.codes[indices], find_nearest(indices), majority_code, find_nearest
    )
    return linked_indices[np.isin(linked_codes, codes)]


def _find_links(
    indices: np.ndarray,
    codes: np.ndarray,
    nearest_indices: np.ndarray,
    majority_code: int,
    find_nearest: Callable[[np.ndarray], np.ndarray],
) -> tuple[np.ndarray, np.ndarray]:
    """Return the ascending indices of all linked rows, and their class codes.

    `indices` (ascending), `codes` and `nearest_indices` describe the rows outside the majority class. Every link
    contains one of them, so `find_nearest` is called only for the majority rows in `nearest_indices`.
    """
    nearest_ranks = np.minimum(indices.searchsorted(nearest_indices), len(indices) - 1)
    is_nearest_majority = indices[nearest_ranks] != nearest_indices
    is_linked = ~is_nearest_majority & (codes[nearest_ranks] != codes) & (nearest_indices[nearest_ranks] == indices)
    majority_candidates, inverse = np.unique(nearest_indices[is_nearest_majority], return_inverse=True)
    if len(majority_candidates):
        is_linked[is_nearest_majority] = find_nearest(majority_candidates)[inverse] == indices[is_nearest_majority]

    linked_majority = nearest_indices[is_linked & is_nearest_majority]
    linked_indices = np.append(indices[is_linked], linked_majority)
    linked_codes = np.append(codes[is_linked], np.full(len(linked_majority), majority_code))
    order = linked_indices.argsort()
    return linked_indices[order], linked_codes[order]


def _find_nearest_in_stream(encoded: EncodedSource, indices: np.ndarray, rows: Table | None = None) -> np.ndarray:
    """Return the index of the nearest other row for each row at `indices`, in one scan of a streamed source.

    `rows` are the rows at `indices`. If None, they are loaded first.
    """
    space = encoded.space
    if rows is None:
        rows = encoded.source.load_rows(indices)
        # These rows may contain categories that are not in the space's vocabulary.
        if ((space.kinds == ColumnKind.CATEGORICAL) & ~space.is_passthrough).any():
            space = encoded.with_vocabulary_from(rows).space
    local_indices = np.arange(len(indices))
    points = PointSet(space.encode_for_search(rows.to_values(space.encodings)), local_indices, local_indices)
    return ClassSubset(encoded.source, space, 0, indices, rows, points).neighbors(1).ids[:, 0]
