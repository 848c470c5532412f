"""The buffer in which a scan accumulates its results."""

from typing import NamedTuple

import numpy as np

from cmote._utils.jit import jit_inline

NO_NEIGHBOR = np.iinfo(np.int64).max  # the ID in an unfilled slot of a top-k list


class NeighborBuffer(NamedTuple):
    """The top-k list of each query or, for a radius search (k = 0), all pairs strictly inside the bounds."""

    bounds: np.ndarray  # (n_queries,): the largest squared distance that can still enter the result
    distances: np.ndarray  # (n_queries, k): squared, ascending
    ids: np.ndarray  # (n_queries, k)
    pairs: np.ndarray  # (capacity, 3): query index, point ID, squared distance
    pair_count: np.ndarray  # (1,): keeps counting after `pairs` is full, so that the caller can resize and retry


@jit_inline
def push_candidate(buffer: NeighborBuffer, query: int, point_id: int, distance: float) -> None:
    """Insert `point_id` into the top-k list of `query` or, if k is 0, record the pair if it is inside the bound."""
    distances = buffer.distances
    ids = buffer.ids
    k = ids.shape[1]
    if k == 0:
        if distance < buffer.bounds[query]:
            pair_count = buffer.pair_count[0]
            if pair_count < len(buffer.pairs):
                buffer.pairs[pair_count, 0] = query
                buffer.pairs[pair_count, 1] = point_id
                buffer.pairs[pair_count, 2] = distance
            buffer.pair_count[0] = pair_count + 1
        return
    # Insertion sort by (distance, ID), starting from the farthest neighbor.
    for rank in range(k - 1, -1, -1):
        current_distance = distances[query, rank]
        current_id = ids[query, rank]
        if (distance > current_distance) | ((distance == current_distance) & (point_id >= current_id)):
            break
        distances[query, rank] = distance
        ids[query, rank] = point_id
        if rank + 1 < k:
            distances[query, rank + 1] = current_distance
            ids[query, rank + 1] = current_id
    buffer.bounds[query] = distances[query, k - 1]
