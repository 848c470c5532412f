from functools import partial

import numpy as np
import pytest

from cmote._neighbors import dense_scan, quantization, simd
from cmote._neighbors.dense_scan import DenseScanner
from cmote._neighbors.distance import NO_EXTRA_COORDINATES, DistanceMetric, PointSet
from cmote._neighbors.query import find_k_neighbors, find_radius_neighbors
from cmote._utils.parallel import ThreadPool
from tests._neighbors import naive
from tests._neighbors.cases import DISTRIBUTIONS

POINT_COUNT = 2000
QUERY_COUNT = 200
BLOCK_SIZE = 900


def assert_searches_are_exact(metric, points, expected_distances, k):
    """Check the k-nearest-neighbor and radius searches, in three blocks, with the first points as the queries."""
    queries = points.select(slice(QUERY_COUNT))
    blocks = [partial(points.select, slice(start, start + BLOCK_SIZE)) for start in range(0, POINT_COUNT, BLOCK_SIZE)]
    result = find_k_neighbors(metric, queries, blocks, k, ThreadPool(2))
    np.testing.assert_array_equal(result, naive.find_k_neighbors(expected_distances, k))

    bounds = np.sort(expected_distances, axis=1)[:, k].copy()
    pairs = find_radius_neighbors(metric, queries, bounds, blocks, ThreadPool(2))
    actual_pairs = sorted(zip(pairs.query_indices.tolist(), pairs.ids.tolist(), strict=True))
    assert actual_pairs == list(map(tuple, np.argwhere(expected_distances < bounds[:, None]).tolist()))


@pytest.mark.skipif(not simd.HAS_INT16_MULTIPLY_ADD, reason="this processor has no int16 prefilter")
@pytest.mark.parametrize(
    "distribution", ["normal", "grid", "large offset", "tiny", "mostly zero", "near ties", "int16 overflow"]
)
@pytest.mark.parametrize(("column_count", "k", "uses_tree"), [(12, 1, True), (13, 5, False), (40, 3, True)])
def test_int16_prefilter_is_exact(distribution, column_count, k, uses_tree, monkeypatch):
    rng = np.random.default_rng(column_count)
    values = DISTRIBUTIONS.get(distribution, DISTRIBUTIONS["normal"])(rng, (POINT_COUNT, column_count))
    if distribution == "near ties":  # clusters about as small as the quantization error
        values = values[rng.integers(0, 100, POINT_COUNT)] + 1e-3 * values
    if distribution == "int16 overflow":  # one block falls back to float32, which resolves what int16 does not
        values = values.round() + 1e-5 * values
        values[1000] *= 50

    indexed_blocks = []
    index_block = DenseScanner.index_block

    def index_and_record_block(scanner, points):
        block = index_block(scanner, points)
        indexed_blocks.append(block)
        return block

    monkeypatch.setattr(DenseScanner, "index_block", index_and_record_block)
    monkeypatch.setattr(dense_scan, "_is_tree_worthwhile", lambda *_: uses_tree)
    monkeypatch.setattr(dense_scan, "_MAX_PRUNABLE_DISTANCE_RATIO", np.inf)
    monkeypatch.setattr(quantization, "_MIN_DISTANCE_TO_ERROR_RATIO", 0)

    weights = rng.choice([0.5, 1.0], column_count)
    is_categorical = np.zeros(column_count, bool)
    has_extra = k < 5
    extra_coordinates = values[:, 0] - values[:, 0].min() if has_extra else NO_EXTRA_COORDINATES
    extras = (extra_coordinates[:QUERY_COUNT], extra_coordinates) if has_extra else ()
    expected_distances = naive.compute_distances(values[:QUERY_COUNT], values, weights, is_categorical, *extras)
    np.fill_diagonal(expected_distances, np.inf)
    points = PointSet(values, np.arange(POINT_COUNT), np.arange(POINT_COUNT), extra_coordinates)
    metric = DistanceMetric(weights, is_categorical, np.ptp(values, axis=0).max())

    assert_searches_are_exact(metric, points, expected_distances, k)
    assert sum(block.quantizer.is_int16 for block in indexed_blocks) == (4 if distribution == "int16 overflow" else 6)
    # With different query orders, two threads could write to the result of one query.
    assert len({block.panels.order.tobytes() for block in indexed_blocks}) == 1


@pytest.mark.skipif(not simd.HAS_INT16_MULTIPLY_ADD, reason="this processor has no int16 prefilter")
@pytest.mark.parametrize("uses_tree", [False, True])
def test_prefilter_on_nonzero_pairs_is_exact(uses_tree, monkeypatch):
    rng = np.random.default_rng(0)
    shape = (POINT_COUNT, 61)
    values = rng.normal(size=shape) * (rng.random(shape) < 0.07)
    values[::50] = 0  # rows without entries
    monkeypatch.setattr(dense_scan, "_is_tree_worthwhile", lambda *_: uses_tree)
    monkeypatch.setattr(dense_scan, "_MAX_PRUNABLE_DISTANCE_RATIO", np.inf)
    metric = DistanceMetric(np.ones(61), np.zeros(61, bool), np.ptp(values))
    points = PointSet(values, np.arange(POINT_COUNT), np.arange(POINT_COUNT))
    expected_distances = naive.compute_distances(values[:QUERY_COUNT], values, metric.weights, metric.is_categorical)
    np.fill_diagonal(expected_distances, np.inf)

    block = DenseScanner(metric, points.select(slice(QUERY_COUNT)), 3, np.inf).index_block(points)

    assert len(block.sparse_pairs.entries) > 0
    assert_searches_are_exact(metric, points, expected_distances, 3)


def test_int16_is_not_used_if_too_coarse_to_separate_neighbors():
    values = np.random.default_rng(0).lognormal(sigma=8, size=(64, 12))
    metric = DistanceMetric(np.ones(12), np.zeros(12, bool), values.max())
    scanner = DenseScanner(metric, PointSet(values, np.arange(64), np.arange(64)), 1, np.inf)
    assert [quantizer.quantization_error for quantizer in scanner.quantizers] == [0]
