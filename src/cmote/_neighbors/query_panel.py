"""Panels of queries for the dense scan, and the state of the panel that is being scanned.

A panel holds `LANE_COUNT` queries, one per SIMD lane. Most points that pass the prefilter are soon displaced by nearer
ones. They are therefore queued while float32 upper bounds tighten the score limits of all lanes at once, and only
those that still meet a limit afterward are measured in float64.
"""

from typing import NamedTuple

import numpy as np

from cmote._neighbors.distance import DistanceMetric, PointSet, compute_extra_term, get_four_rows, sum_four_row_pairs
from cmote._neighbors.quantization import Quantizer, compute_box_limit, compute_score_limit
from cmote._neighbors.result_buffer import NeighborBuffer, push_candidate
from cmote._neighbors.simd import LANE_COUNT, TILE_ROW_COUNT, compute_hit_mask, prefetch_row
from cmote._utils.jit import jit_inline
from cmote._utils.numba_internals import trailing_zeros

PENDING_CAPACITY = 768
_PAIR_CAPACITY = PENDING_CAPACITY * LANE_COUNT + 3  # the last group of four pairs may need padding


class QueryPanels(NamedTuple):
    """The quantized queries, grouped into panels of `LANE_COUNT`."""

    points: PointSet  # panel by panel
    order: np.ndarray  # (n_queries,): the index of each of `points` in the result buffer
    coordinates: np.ndarray  # (n_panels, n_columns, LANE_COUNT), float32
    operands: np.ndarray  # `coordinates`, or its int16 form of shape (n_panels, n_columns / 2, 2 * LANE_COUNT)
    norms: np.ndarray  # (n_panels * LANE_COUNT,): see `quantize_points`


class PanelState(NamedTuple):
    """The workspace for scanning one panel."""

    # (max(k, 1), LANE_COUNT), ascending: upper bounds on the k lowest scores. The last row is the score limit.
    upper_bounds: np.ndarray
    box_limits: np.ndarray  # (LANE_COUNT,): boxes at a larger squared distance are pruned
    query_tags: np.ndarray  # (LANE_COUNT,): the low 32 bits of the query IDs
    tile_scores: np.ndarray  # (TILE_ROW_COUNT, LANE_COUNT): the scores of the last tile that passed the prefilter
    pending_scores: np.ndarray  # (PENDING_CAPACITY, LANE_COUNT)
    pending_points: np.ndarray  # (PENDING_CAPACITY,): the points that await an exact distance
    pair_slots: np.ndarray  # for each exact distance, the query's index in the panels
    pair_points: np.ndarray  # for each exact distance, the point

    @classmethod
    def allocate(cls, k: int) -> PanelState:
        """Return an uninitialized state whose float arrays share one allocation."""
        tile_stop = 1 + TILE_ROW_COUNT
        pending_stop = tile_stop + PENDING_CAPACITY
        storage = np.empty((pending_stop + max(k, 1), LANE_COUNT), np.float32)
        return cls(
            upper_bounds=storage[pending_stop:],
            box_limits=storage[0],
            query_tags=np.empty(LANE_COUNT, np.int32),
            tile_scores=storage[1:tile_stop],
            pending_scores=storage[tile_stop:pending_stop],
            pending_points=np.empty(PENDING_CAPACITY, np.int64),
            pair_slots=np.empty(_PAIR_CAPACITY, np.uint32),
            pair_points=np.empty(_PAIR_CAPACITY, np.uint32),
        )


@jit_inline
def prefetch_panel(panels: QueryPanels, panel: int, buffer: NeighborBuffer) -> None:
    """Prefetch the rows and the results of the queries in `panel`, which are scattered in memory."""
    for slot in range(panel * LANE_COUNT, min((panel + 1) * LANE_COUNT, len(panels.order))):
        prefetch_row(panels.points.values[panels.points.row_indices[slot]])
        prefetch_row(buffer.distances[panels.order[slot]])
        prefetch_row(buffer.ids[panels.order[slot]])


@jit_inline
def reset_limits(
    quantizer: Quantizer, panels: QueryPanels, panel: int, buffer: NeighborBuffer, state: PanelState
) -> None:
    """Set each lane's upper bounds, box limit and tag, using the exact distances that are in `buffer` so far."""
    k = buffer.ids.shape[1]
    for lane in range(LANE_COUNT):
        slot = panel * LANE_COUNT + lane
        query_slot = min(slot, len(panels.order) - 1)
        query = panels.order[query_slot]
        norm = panels.norms[slot]
        # Padding lanes must match nothing, and no point lies strictly inside a radius of 0.
        is_active = slot < len(panels.order) and (k > 0 or buffer.bounds[query] > 0)
        for rank in range(len(state.upper_bounds)):
            bound = buffer.distances[query, rank] if k else buffer.bounds[query]
            state.upper_bounds[rank, lane] = compute_score_limit(quantizer, bound, norm) if is_active else -np.inf
        state.box_limits[lane] = compute_box_limit(quantizer, buffer.bounds[query], norm) if is_active else -np.inf
        state.query_tags[lane] = panels.points.ids[query_slot]


@jit_inline
def refine_pending_points(
    metric: DistanceMetric,
    panels: QueryPanels,
    panel: int,
    points: PointSet,
    pending_count: int,
    buffer: NeighborBuffer,
    state: PanelState,
) -> None:
    """Push each pending point to `buffer`, with its exact distance, for the lanes whose limits it still meets."""
    pair_count = 0
    for index in range(pending_count):
        point = state.pending_points[index]
        hit_mask = compute_hit_mask(state.pending_scores[index], state.upper_bounds[-1])
        while hit_mask:
            slot = panel * LANE_COUNT + trailing_zeros(hit_mask)
            hit_mask &= hit_mask - 1  # clears the lowest set bit
            state.pair_slots[pair_count] = slot
            state.pair_points[pair_count] = point
            pair_count += panels.points.ids[slot] != points.ids[point]
    for pair in range(pair_count, pair_count + 3):
        state.pair_slots[pair] = state.pair_points[pair] = 0
    for start in range(0, pair_count, 4):
        slots = state.pair_slots[start:]
        point_indices = state.pair_points[start:]
        sums = sum_four_row_pairs(metric, get_four_rows(panels.points, slots), get_four_rows(points, point_indices))
        for offset in range(min(4, pair_count - start)):
            distance = sums[offset] + compute_extra_term(panels.points, slots[offset], points, point_indices[offset])
            push_candidate(buffer, panels.order[slots[offset]], points.ids[point_indices[offset]], distance)
