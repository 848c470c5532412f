"""Exact k-nearest-neighbor and radius search, for in-memory queries against blocks of points that are read once."""

from collections.abc import Callable, Iterable, Sequence
from functools import partial
from itertools import chain, islice
from typing import Any, NamedTuple

import numpy as np

from cmote._neighbors.brute_force import is_brute_force_faster, scan_brute_force
from cmote._neighbors.dense_scan import DenseScanner
from cmote._neighbors.distance import DistanceMetric, PointSet
from cmote._neighbors.result_buffer import NO_NEIGHBOR, NeighborBuffer
from cmote._neighbors.sparse_scan import SparseScanner
from cmote._utils.chunking import ceil_divide, make_chunk_slices
from cmote._utils.parallel import ThreadPool

# Blocks are passed as loader functions, so that each is loaded on the thread that indexes it.
type BlockLoaders = Iterable[Callable[[], PointSet]]
# Scans one block for one range of queries, and writes the results to the buffer.
type _Scan = Callable[[NeighborBuffer], None]

_EMPTY_PAIRS = np.empty((0, 3))
_ZERO_PAIR_COUNT = np.zeros(1, np.int64)
_INITIAL_PAIR_CAPACITY = 1 << 16
_MAX_BLOCK_CELLS = 1 << 21
_MIN_POINTS_PER_THREAD = 8192
_ASSUMED_SPARSE_ROW_CELLS = 32


class KNeighborsResult(NamedTuple):
    """The k nearest neighbors of each query, nearest first, with ties broken by the lower ID.

    If there are fewer than k points, the remaining slots hold infinity and `NO_NEIGHBOR`.
    """

    distances: np.ndarray  # (n_queries, k), squared
    ids: np.ndarray  # (n_queries, k)


class RadiusNeighborsResult(NamedTuple):
    """The (query, point) pairs found by a radius search, sorted by query index."""

    query_indices: np.ndarray  # (n_pairs,)
    ids: np.ndarray  # (n_pairs,)
    distances: np.ndarray  # (n_pairs,), squared


def split_into_blocks(points: PointSet, thread_pool: ThreadPool) -> BlockLoaders:
    """Split in-memory points into blocks of bounded size, with a block per thread if there are enough points."""
    point_count = points.point_count
    cells_per_point = _ASSUMED_SPARSE_ROW_CELLS if points.is_sparse else points.values.shape[1]
    block_count = ceil_divide(point_count * cells_per_point, _MAX_BLOCK_CELLS)
    if point_count > _MIN_POINTS_PER_THREAD:
        block_count = max(block_count, min(thread_pool.thread_count, point_count // _MIN_POINTS_PER_THREAD))
    block_size = ceil_divide(point_count, max(block_count, 1)) or 1
    return [partial(points.select, block_slice) for block_slice in make_chunk_slices(point_count, block_size)]


def find_k_neighbors(
    metric: DistanceMetric,
    queries: PointSet,
    blocks: BlockLoaders,
    k: int,
    thread_pool: ThreadPool,
    initial_neighbors: KNeighborsResult | None = None,
) -> KNeighborsResult:
    """Return the `k` nearest points of each query.

    `initial_neighbors` is the result of a search among other points. If given, it is updated in place and returned.
    """
    shape = (queries.point_count, k)
    result = initial_neighbors or KNeighborsResult(np.full(shape, np.inf), np.full(shape, NO_NEIGHBOR))
    bounds = result.distances[:, -1:].flatten()
    buffer = NeighborBuffer(bounds, result.distances, result.ids, _EMPTY_PAIRS, _ZERO_PAIR_COUNT)
    if k:
        _scan_blocks(metric, queries, blocks, k, thread_pool, lambda scan: scan(buffer))
    return result


def find_radius_neighbors(
    metric: DistanceMetric, queries: PointSet, bounds: np.ndarray, blocks: BlockLoaders, thread_pool: ThreadPool
) -> RadiusNeighborsResult:
    """Return all (query, point) pairs whose squared distance is strictly below the query's entry in `bounds`."""
    empty_distances = np.empty((queries.point_count, 0))
    empty_ids = np.empty((queries.point_count, 0), np.int64)
    pair_arrays = [_EMPTY_PAIRS]

    def collect_pairs(scan: _Scan, capacity: int = _INITIAL_PAIR_CAPACITY) -> None:
        """Run `scan` into a new buffer, and repeat it with a larger buffer if the first overflows."""
        buffer = NeighborBuffer(bounds, empty_distances, empty_ids, np.empty((capacity, 3)), np.zeros(1, np.int64))
        scan(buffer)
        pair_count = buffer.pair_count[0]
        if pair_count > capacity:
            collect_pairs(scan, pair_count)
        else:
            pair_arrays.append(buffer.pairs[:pair_count].copy())

    _scan_blocks(metric, queries, blocks, 0, thread_pool, collect_pairs)
    pairs = np.concatenate(pair_arrays)
    pairs = pairs.take(pairs[:, 0].argsort(), axis=0)
    return RadiusNeighborsResult(pairs[:, 0].astype(np.int64), pairs[:, 1].astype(np.int64), pairs[:, 2].copy())


def merge_neighbors(partial_results: Iterable[KNeighborsResult]) -> KNeighborsResult:
    """Return the overall k nearest neighbors, given the k nearest in each partition of the points."""
    results = iter(partial_results)
    merged = next(results)
    for result in results:
        distances = np.hstack([merged.distances, result.distances])
        ids = np.hstack([merged.ids, result.ids])
        order = np.lexsort((ids, distances))[:, : merged.ids.shape[1]]
        merged = KNeighborsResult(np.take_along_axis(distances, order, 1), np.take_along_axis(ids, order, 1))
    return merged


def _scan_blocks(
    metric: DistanceMetric,
    queries: PointSet,
    blocks: BlockLoaders,
    k: int,
    thread_pool: ThreadPool,
    run_scan: Callable[[_Scan], None],
) -> None:
    """Call `run_scan` with a scan function for every combination of a block and a range of queries.

    The threads first index one block each. They then divide the queries, so that no two write to the same result.
    """
    if queries.point_count == 0:
        return
    remaining_loaders = iter(blocks)
    first_loaders = list(islice(remaining_loaders, 2))
    total_point_count = np.inf  # unknown, unless there is a single block
    if len(first_loaders) == 1:
        only_block = first_loaders[0]()
        if not queries.is_sparse and is_brute_force_faster(queries, only_block):
            run_scan(partial(scan_brute_force, metric, queries, only_block))
            return
        first_loaders = [lambda: only_block]
        total_point_count = only_block.point_count
    loaders = chain(iter(first_loaders), remaining_loaders)
    del first_loaders  # lets the first blocks of a stream be freed once they are scanned
    scanner: Any = (
        SparseScanner(metric, queries) if queries.is_sparse else DenseScanner(metric, queries, k, total_point_count)
    )

    def load_and_index(load_block: Callable[[], PointSet]) -> Any:
        points = load_block()
        return scanner.index_block(points) if points.point_count else None

    def scan_batch(batch: Sequence[Any], work_items: range) -> None:
        for block in batch:
            run_scan(partial(scanner.scan_block, block, work_items))

    for indexed_blocks in thread_pool.map_batches(load_and_index, loaders):
        batch = [block for block in indexed_blocks if block is not None]
        estimated_seconds = sum(map(scanner.estimate_seconds, batch))
        tasks = thread_pool.split_range(scanner.work_item_count, estimated_seconds)
        thread_pool.map(partial(scan_batch, batch), tasks)
