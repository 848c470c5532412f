"""Scan of dense blocks: prune with a k-d tree, prefilter in float32 or int16, then refine in float64."""

from typing import NamedTuple

import numpy as np

from cmote._neighbors.deduplication import drop_excess_duplicates
from cmote._neighbors.distance import DistanceMetric, PointSet
from cmote._neighbors.kd_tree import (
    LEFT_CHILD,
    SPLIT_COLUMN,
    START,
    STOP,
    build_layout,
    compute_bounding_boxes,
)
from cmote._neighbors.quantization import (
    SUMMARY_SAMPLE_SIZE,
    Quantizer,
    SparsePairs,
    compress_pairs,
    estimate_distances,
    make_float32_quantizer,
    make_int16_quantizer,
    quantize_points,
)
from cmote._neighbors.query_panel import (
    PENDING_CAPACITY,
    PanelState,
    QueryPanels,
    prefetch_panel,
    refine_pending_points,
    reset_limits,
)
from cmote._neighbors.result_buffer import NeighborBuffer
from cmote._neighbors.simd import (
    LANE_COUNT,
    TILE_ROW_COUNT,
    compute_hit_mask,
    copy_scores_and_count_candidates,
    is_box_within_limits,
    prefetch_row,
    prefilter_tile,
    tighten_upper_bounds,
)
from cmote._utils.chunking import ceil_divide
from cmote._utils.jit import jit_inline, jit_no_alloc

_MAX_LEAF_SIZE = 48
_MAX_QUERY_LEAF_SIZE = LANE_COUNT
_MAX_SMALL_BLOCK_SIZE = 768  # blocks up to this size get no k-d tree and no deduplication
_MIN_DEDUPLICATION_PANELS = 5
# The lowest tree levels are skipped while a panel visits more than the high fraction of the points, and are restored
# below the low fraction.
_MAX_SKIPPED_LEVELS = 5
_HIGH_VISITED_FRACTION = 0.85
_LOW_VISITED_FRACTION = 0.7
_MAX_UPPER_BOUND_TOLERANCE = 0.05  # the upper bounds are valid up to this relative tolerance
_MAX_CANDIDATES_PER_NEIGHBOR = 12
# Below these sizes, sampling the queries costs more than int16 quantization saves.
_MIN_INT16_COLUMNS = 12
_MIN_INT16_TERMS = 5e7
# If the squared nearest-neighbor distance exceeds this fraction of the mean squared distance, a tree prunes nothing.
_MAX_PRUNABLE_DISTANCE_RATIO = 0.3
_SECONDS_PER_TERM = 2e-11
_SECONDS_PER_QUERY = 5e-7
_CACHE_LINE_WORDS = 16  # of 4 bytes


class DenseBlock(NamedTuple):
    """A block of dense points that is quantized and indexed for scanning."""

    quantizer: Quantizer
    panels: QueryPanels  # the queries, quantized with `quantizer`
    points: PointSet  # in the order of the tree's leaves
    nodes: np.ndarray  # see `KDTreeLayout`
    coordinates: np.ndarray  # of `points`, padded so that a tile can start at any row
    sparse_pairs: SparsePairs  # of `coordinates`
    norms: np.ndarray  # one per row of `coordinates`
    boxes: np.ndarray  # (n_nodes, 2, n_coordinates)
    has_upper_bounds: bool  # whether scores may tighten the limits before exact distances are computed


class _Traversal(NamedTuple):
    """The workspace for traversing a k-d tree."""

    stack: np.ndarray  # the nodes that remain to be visited
    visit_stamps: np.ndarray  # (n_nodes,): for a leaf, 1 + the last panel that visited it


class DenseScanner:
    """Scans dense blocks for one set of queries. A work item is one panel of queries.

    `total_point_count` is the number of points in all blocks, or infinity if it is unknown.
    """

    def __init__(self, metric: DistanceMetric, queries: PointSet, k: int, total_point_count: float) -> None:
        self.metric = metric
        self.queries = queries.to_kernel_input()
        self.k = k
        query_count = queries.point_count
        self.work_item_count = ceil_divide(query_count, LANE_COUNT)

        quantizer = make_float32_quantizer(metric, queries)
        coordinate_count = quantizer.coordinate_count
        self.quantizers = [quantizer]  # in order of preference
        self.uses_tree = _is_tree_worthwhile(query_count, coordinate_count)
        term_count = query_count * total_point_count * coordinate_count
        is_large = query_count >= SUMMARY_SAMPLE_SIZE and term_count >= _MIN_INT16_TERMS
        if is_large and quantizer.numeric_count == coordinate_count >= _MIN_INT16_COLUMNS:
            summary = estimate_distances(quantizer, queries)
            if _MAX_PRUNABLE_DISTANCE_RATIO * summary.mean_distance < summary.neighbor_distance < np.inf:
                self.uses_tree = False
            if int16_quantizer := make_int16_quantizer(quantizer, summary):
                self.quantizers.insert(0, int16_quantizer)

        # Both quantizers share one query order, so that a thread's panels hold the same queries in every block.
        self.query_order = np.arange(query_count)
        if self.uses_tree:
            coordinates, _, _ = _quantize_with_padding(quantizer, self.queries, 0)
            layout = build_layout(coordinates, quantizer.numeric_count, quantizer.scale**2, _MAX_QUERY_LEAF_SIZE)
            self.query_order = layout.order
        self._panel_cache: dict[bool, tuple[QueryPanels, bool] | None] = {}  # keyed by `Quantizer.is_int16`
        self._get_panels(self.quantizers[0])

    def index_block(self, points: PointSet) -> DenseBlock:
        """Return `points` indexed with the first quantizer that can represent them. float32 always can."""
        points = points.to_kernel_input()
        is_large = points.point_count > _MAX_SMALL_BLOCK_SIZE
        if self.k and is_large and self.work_item_count >= _MIN_DEDUPLICATION_PANELS:
            points = drop_excess_duplicates(points, self.k + 1)  # one copy may be the query itself
        leaf_size = _MAX_LEAF_SIZE if self.uses_tree and is_large else points.point_count
        return next(filter(None, (self._build_block(quantizer, points, leaf_size) for quantizer in self.quantizers)))

    def estimate_seconds(self, block: DenseBlock) -> float:
        """Return a rough upper estimate of the time to scan `block` for all queries, which is used to size tasks."""
        terms_per_query = block.points.point_count * (block.quantizer.coordinate_count + 2)
        return self.work_item_count * LANE_COUNT * (terms_per_query * _SECONDS_PER_TERM + _SECONDS_PER_QUERY)

    def scan_block(self, block: DenseBlock, panel_range: range, buffer: NeighborBuffer) -> None:
        """Push the neighbors in `block` of the queries in `panel_range` to `buffer`."""
        state = PanelState.allocate(self.k)
        node_count = len(block.boxes)
        traversal = _Traversal(np.empty(node_count + LANE_COUNT, np.int64), np.zeros(node_count, np.int64))
        _scan_panels(self.metric, panel_range.start, panel_range.stop, block, buffer, state, traversal)

    def _build_block(self, quantizer: Quantizer, points: PointSet, leaf_size: int) -> DenseBlock | None:
        """Quantize `points` and build their k-d tree. Return None if the points or the queries would overflow."""
        cached_panels = self._get_panels(quantizer)
        if cached_panels is None:
            return None
        panels, has_upper_bounds = cached_panels
        point_count = points.point_count
        coordinates, norms, has_exact_codes = _quantize_with_padding(quantizer, points, TILE_ROW_COUNT)
        if not quantizer.can_represent(norms[:point_count]):
            return None
        layout = build_layout(coordinates[:point_count], quantizer.numeric_count, quantizer.scale**2, leaf_size)
        boxes = np.empty((len(layout.nodes), 2, quantizer.coordinate_count), np.float32)
        if point_count > leaf_size:
            points = points.select(layout.order)
            padded_order = np.concatenate([layout.order, np.arange(point_count, len(norms))])
            coordinates = coordinates.take(padded_order, axis=0)
            norms = norms.take(padded_order)
            compute_bounding_boxes(coordinates[:point_count], layout.nodes, boxes)
        has_upper_bounds = has_upper_bounds and has_exact_codes
        sparse_pairs = compress_pairs(coordinates)
        return DenseBlock(
            quantizer, panels, points, layout.nodes, coordinates, sparse_pairs, norms, boxes, has_upper_bounds
        )

    def _get_panels(self, quantizer: Quantizer) -> tuple[QueryPanels, bool] | None:
        """Return the cached result of `_build_panels`."""
        if quantizer.is_int16 not in self._panel_cache:
            self._panel_cache[quantizer.is_int16] = self._build_panels(quantizer)
        return self._panel_cache[quantizer.is_int16]

    def _build_panels(self, quantizer: Quantizer) -> tuple[QueryPanels, bool] | None:
        """Return the query panels and whether they allow upper bounds, or None if the queries would overflow."""
        ordered_queries = self.queries.select(self.query_order)
        padding_count = -ordered_queries.point_count % LANE_COUNT
        coordinates, norms, has_exact_codes = _quantize_with_padding(quantizer, ordered_queries, padding_count)
        if not quantizer.can_represent(norms[: self.queries.point_count]):
            return None
        # As int32, each pair of int16 coordinates is transposed as a unit.
        operands = _transpose_into_panels(coordinates.view(np.int32), np.int32).view(coordinates.dtype)
        float_coordinates = _transpose_into_panels(coordinates, np.float32) if quantizer.is_int16 else operands
        has_upper_bounds = has_exact_codes and self.k > 0 and quantizer.relative_tolerance <= _MAX_UPPER_BOUND_TOLERANCE
        return QueryPanels(ordered_queries, self.query_order, float_coordinates, operands, norms), has_upper_bounds


def _quantize_with_padding(
    quantizer: Quantizer, points: PointSet, padding_count: int
) -> tuple[np.ndarray, np.ndarray, bool]:
    """Return the coordinates and norms, followed by `padding_count` padding rows, and whether codes are exact."""
    point_count = points.point_count
    padded_count = point_count + padding_count
    coordinates = np.empty((padded_count, quantizer.coordinate_count), np.int16 if quantizer.is_int16 else np.float32)
    norms = np.empty(padded_count, np.float32)
    coordinates[point_count:] = 0
    norms[point_count:] = np.inf
    has_exact_codes = quantize_points(quantizer, points, coordinates, norms)
    return coordinates, norms, has_exact_codes


def _is_tree_worthwhile(query_count: int, column_count: int) -> bool:
    """Return whether pruning is expected to save more time per point than building the k-d tree takes."""
    pruned_fraction = min(max(10 / column_count, 0.1), 1)
    saved_seconds = query_count * (column_count + 4) * _SECONDS_PER_TERM * pruned_fraction
    build_seconds = (35 + column_count) * 1e-9
    return saved_seconds >= build_seconds


def _transpose_into_panels(coordinates: np.ndarray, dtype: type) -> np.ndarray:
    """Return `coordinates` as an array of shape (n_panels, n_columns, LANE_COUNT) and the 4-byte `dtype`.

    The result is aligned to a cache line, so that no vector load spans two lines.
    """
    storage: np.ndarray = np.empty(coordinates.size + _CACHE_LINE_WORDS, dtype)
    offset = -storage.ctypes.data // storage.itemsize % _CACHE_LINE_WORDS
    panels = storage[offset : offset + coordinates.size].reshape(-1, coordinates.shape[1], LANE_COUNT)
    panels[:] = coordinates.reshape(len(panels), LANE_COUNT, -1).transpose(0, 2, 1)
    return panels


@jit_no_alloc
def _scan_panels(
    metric: DistanceMetric,
    panel_start: int,
    panel_stop: int,
    block: DenseBlock,
    buffer: NeighborBuffer,
    state: PanelState,
    traversal: _Traversal,
) -> None:
    """Scan `block` for each panel from `panel_start` to `panel_stop`, and push the neighbors to `buffer`."""
    quantizer = block.quantizer
    panels = block.panels
    # If the prefilter cannot separate the points, the upper bounds stay loose and hits accumulate. Refining them
    # after `max_hit_count` hits gives exact limits.
    max_hit_count = (
        _MAX_CANDIDATES_PER_NEIGHBOR * LANE_COUNT * len(state.upper_bounds) if block.has_upper_bounds else LANE_COUNT
    )
    point_count = len(block.points.ids)
    skipped_levels = 0
    for panel in range(panel_start, panel_stop):
        prefetch_panel(panels, panel + 1, buffer)
        query_coordinates = panels.coordinates[panel]
        query_norms = panels.norms[panel * LANE_COUNT :]
        leaf_size = _MAX_LEAF_SIZE << skipped_levels
        stack_size = _push_initial_nodes(query_coordinates, block, leaf_size, traversal.stack)
        visited_count = 0
        tile_start = leaf_stop = 0
        while stack_size or tile_start < leaf_stop:
            reset_limits(quantizer, panels, panel, buffer, state)
            pending_count = hit_count = 0
            while (
                (stack_size or tile_start < leaf_stop)
                and hit_count < max_hit_count
                and pending_count + TILE_ROW_COUNT <= PENDING_CAPACITY
            ):
                if tile_start >= leaf_stop:
                    tile_start, leaf_stop, stack_size = _find_next_leaf(
                        panel, query_coordinates, block, leaf_size, state.box_limits, traversal, stack_size
                    )
                    visited_count += leaf_stop - tile_start
                tile_start = _find_next_tile(quantizer, panels.operands[panel], block, tile_start, leaf_stop, state)
                pending_count, new_hit_count = _enqueue_tile_candidates(
                    quantizer, query_norms, block, tile_start, leaf_stop, pending_count, state
                )
                tile_start += TILE_ROW_COUNT
                hit_count += new_hit_count
            refine_pending_points(metric, panels, panel, block.points, pending_count, buffer, state)
        # If the boxes prune little, testing those of the lowest levels wastes time.
        if visited_count > _HIGH_VISITED_FRACTION * point_count:
            skipped_levels = min(skipped_levels + 1, _MAX_SKIPPED_LEVELS)
        elif visited_count < _LOW_VISITED_FRACTION * point_count:
            skipped_levels = max(skipped_levels - 1, 0)


@jit_inline
def _is_leaf(nodes: np.ndarray, node: int, leaf_size: int) -> bool:
    """Return whether `node` has no children or at most `leaf_size` rows."""
    return (nodes[node, LEFT_CHILD] == 0) | (nodes[node, STOP] - nodes[node, START] <= leaf_size)


@jit_inline
def _get_near_child(query_coordinates: np.ndarray, lane: int, block: DenseBlock, node: int) -> int:
    """Return the child of `node` that is on the same side of the split as the query in `lane`."""
    left_child = block.nodes[node, LEFT_CHILD]
    column = block.nodes[node, SPLIT_COLUMN]
    threshold = (block.boxes[left_child, 1, column] + block.boxes[left_child + 1, 0, column]) / 2
    return left_child + (query_coordinates[column, lane] > threshold)


@jit_inline
def _push_initial_nodes(query_coordinates: np.ndarray, block: DenseBlock, leaf_size: int, stack: np.ndarray) -> int:
    """Push the root and then the leaf that contains each query, and return the stack size.

    Those leaves are visited first, because one lane without a tight limit would prevent all pruning.
    """
    for index in range(1 + LANE_COUNT):
        stack[index] = 0
    # The lanes descend level by level together, which hides the latency of each step.
    is_descending = True
    while is_descending:
        is_descending = False
        for lane in range(LANE_COUNT):
            if not _is_leaf(block.nodes, stack[1 + lane], leaf_size):
                stack[1 + lane] = _get_near_child(query_coordinates, lane, block, stack[1 + lane])
                is_descending = True
    return 1 + LANE_COUNT


@jit_inline
def _find_next_leaf(
    panel: int,
    query_coordinates: np.ndarray,
    block: DenseBlock,
    leaf_size: int,
    box_limits: np.ndarray,
    traversal: _Traversal,
    stack_size: int,
) -> tuple[int, int, int]:
    """Continue a depth-first traversal, nearer child first, to the next new leaf that no box limit prunes.

    Nodes of up to `leaf_size` rows count as leaves. Return the leaf's start and stop rows and the new stack size, or
    three zeros if the traversal is complete.
    """
    quantizer = block.quantizer
    nodes = block.nodes
    mismatch_cost = np.float32(quantizer.scale * quantizer.scale)
    while stack_size:
        stack_size -= 1
        node = traversal.stack[stack_size]
        if traversal.visit_stamps[node] == panel + 1:
            continue
        if node and not is_box_within_limits(
            query_coordinates,
            block.boxes[node],
            quantizer.numeric_count,
            quantizer.coordinate_count,
            mismatch_cost,
            box_limits,
        ):
            continue
        if _is_leaf(nodes, node, leaf_size):
            traversal.visit_stamps[node] = panel + 1
            return nodes[node, START], nodes[node, STOP], stack_size
        near_child = _get_near_child(query_coordinates, 0, block, node)
        traversal.stack[stack_size] = 2 * nodes[node, LEFT_CHILD] + 1 - near_child  # its sibling
        traversal.stack[stack_size + 1] = near_child
        stack_size += 2
    return 0, 0, 0


@jit_inline
def _find_next_tile(
    quantizer: Quantizer, query_operands: np.ndarray, block: DenseBlock, start: int, stop: int, state: PanelState
) -> int:
    """Return the start row of the first tile from `start` on that passes the prefilter, or `stop` if none does.

    The scores of that tile are left in `state.tile_scores`.
    """
    mismatch_cost = np.float32(0.5 * quantizer.scale * quantizer.scale)
    limits = state.upper_bounds[-1]
    entry_offsets, entries = block.sparse_pairs
    for tile_start in range(start, stop, TILE_ROW_COUNT):
        if prefilter_tile(
            query_operands,
            block.coordinates[tile_start],
            block.norms[tile_start:],
            quantizer.numeric_count,
            quantizer.coordinate_count,
            mismatch_cost,
            limits,
            state.tile_scores,
            len(entry_offsets) > 0,
            entry_offsets[tile_start:],
            entries,
        ):
            return tile_start
    return stop


@jit_inline
def _enqueue_tile_candidates(
    quantizer: Quantizer,
    query_norms: np.ndarray,
    block: DenseBlock,
    tile_start: int,
    leaf_stop: int,
    pending_count: int,
    state: PanelState,
) -> tuple[int, int]:
    """Queue the points of a tile that meet the limit of some lane, and tighten the upper bounds with their scores.

    Return the new number of pending points, and the number of (point, lane) hits in this tile.
    """
    hit_count = 0
    k = len(state.upper_bounds)
    for row in range(tile_start, min(tile_start + TILE_ROW_COUNT, leaf_stop)):
        scores = state.tile_scores[row - tile_start]
        if compute_hit_mask(scores, state.upper_bounds[-1]):
            hit_count += copy_scores_and_count_candidates(
                scores, state.upper_bounds[-1], state.pending_scores[pending_count]
            )
            state.pending_points[pending_count] = row
            prefetch_row(block.points.values[block.points.row_indices[row]])
            pending_count += 1
            if block.has_upper_bounds:
                tighten_upper_bounds(
                    scores,
                    block.norms[row],
                    block.points.ids[row],
                    query_norms,
                    state.query_tags,
                    quantizer.relative_tolerance,
                    quantizer.quantization_error,
                    state.upper_bounds,
                    k,
                    state.box_limits,
                )
    return pending_count, hit_count
