from functools import partial

import numpy as np
import pytest

from cmote._neighbors import brute_force
from cmote._neighbors.distance import DistanceMetric, PointSet
from cmote._neighbors.query import find_k_neighbors, find_radius_neighbors, merge_neighbors
from cmote._neighbors.result_buffer import NO_NEIGHBOR
from cmote._utils.parallel import ThreadPool
from tests._neighbors import naive
from tests._neighbors.cases import DISTRIBUTIONS, SearchCase

parametrize_dense_and_sparse = pytest.mark.parametrize(
    ("distribution", "is_sparse"),
    [*((name, False) for name in DISTRIBUTIONS), ("grid", True), ("squares underflow", True), ("mostly zero", True)],
)


@parametrize_dense_and_sparse
def test_find_k_neighbors_matches_naive_search(distribution, is_sparse):
    for seed in range(8):
        case = SearchCase(distribution, seed, is_sparse)
        k = 1 + seed % 7
        result = find_k_neighbors(case.metric, case.queries, case.blocks, k, ThreadPool(1 + seed % 3))
        expected_distances, expected_ids = naive.find_k_neighbors(case.expected_distances, k)
        np.testing.assert_array_equal(result.ids, expected_ids)
        np.testing.assert_array_equal(result.distances, expected_distances)


@pytest.mark.parametrize("distribution", DISTRIBUTIONS)
@pytest.mark.parametrize("max_term_count", [0, np.inf], ids=["prefiltered", "brute force"])
def test_single_block_search_is_exact_with_either_scan(distribution, max_term_count, monkeypatch):
    monkeypatch.setattr(brute_force, "_MAX_TERM_COUNT", max_term_count)
    for seed, k in (1, 1), (3, 5), (5, 8), (6, 3), (4, 150):
        case = SearchCase(distribution, seed, is_sparse=False)
        result = find_k_neighbors(case.metric, case.queries, [lambda points=case.points: points], k, ThreadPool(1))
        np.testing.assert_array_equal(result, naive.find_k_neighbors(case.expected_distances, k))


@parametrize_dense_and_sparse
def test_find_radius_neighbors_returns_each_pair_strictly_inside_bound_once(distribution, is_sparse):
    for seed in range(8):
        case = SearchCase(distribution, seed, is_sparse)
        distances = case.expected_distances
        bounds = np.sort(distances, axis=1)[:, 200 if seed == 0 else 5].copy()
        pairs = find_radius_neighbors(case.metric, case.queries, bounds, case.blocks, ThreadPool(1 + seed % 3))
        pair_counts = np.zeros(distances.shape, int)
        np.add.at(pair_counts, (pairs.query_indices, pairs.ids), 1)
        np.testing.assert_array_equal(pair_counts, distances < bounds[:, None])
        np.testing.assert_array_equal(pairs.distances, distances[pairs.query_indices, pairs.ids])


def test_merge_neighbors_of_partitions_equals_full_search():
    case = SearchCase("grid", 1, is_sparse=False)
    partitions = [[partial(case.points.select, slice(start, None, 2))] for start in (1, 0)]
    merged = merge_neighbors(
        find_k_neighbors(case.metric, case.queries, blocks, 4, ThreadPool(1)) for blocks in partitions
    )
    _, expected_ids = naive.find_k_neighbors(case.expected_distances, 4)
    np.testing.assert_array_equal(merged.ids, expected_ids)


def test_find_k_neighbors_pads_result_when_k_exceeds_point_count():
    points = PointSet(np.array([[0.0], [3.0]]), np.arange(2), np.arange(2))
    metric = DistanceMetric(np.ones(1), np.zeros(1, bool), 3.0)
    result = find_k_neighbors(metric, points, [lambda: points], 2, ThreadPool(1))
    assert result.ids.tolist() == [[1, NO_NEIGHBOR], [0, NO_NEIGHBOR]]
    assert result.distances.tolist() == [[9, np.inf], [9, np.inf]]
