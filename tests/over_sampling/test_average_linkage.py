import tracemalloc

import numpy as np
import pytest
from scipy.cluster.hierarchy import fcluster, linkage
from scipy.spatial.distance import squareform

from cmote._neighbors.distance import DistanceMetric, PointSet
from cmote._neighbors.pairwise import PairwiseDistances
from cmote.over_sampling import _average_linkage
from cmote.over_sampling._average_linkage import cluster_by_average_linkage
from tests._neighbors.cases import DISTRIBUTIONS


def make_inputs(values):
    row_count, column_count = values.shape
    points = PointSet(values, np.arange(row_count), np.arange(row_count))
    metric = DistanceMetric(np.full(column_count, 1 / 3), np.zeros(column_count, bool), np.ptp(values))
    return PairwiseDistances(metric, points), points


@pytest.mark.parametrize("cache_size_factor", [0, 4])
@pytest.mark.parametrize("distribution", ["normal", "grid", "mostly zero"])
def test_clusters_match_scipy_including_ties(distribution, cache_size_factor, monkeypatch):
    monkeypatch.setattr(_average_linkage, "_CACHE_SIZE_FACTOR", cache_size_factor)
    pairwise, points = make_inputs(DISTRIBUTIONS[distribution](np.random.default_rng(0), (300, 5)))
    merges = linkage(squareform(np.sqrt(pairwise.compute_rows(points))), "average")
    for threshold in np.quantile(merges[:, 2], [0, 0.5, 0.8, 0.95]) + 1e-9:
        labels = cluster_by_average_linkage(pairwise, points, threshold)
        expected_labels = fcluster(merges, threshold, "distance")
        np.testing.assert_array_equal(labels == labels[:, None], expected_labels == expected_labels[:, None])


def test_peak_memory_is_far_below_distance_matrix():
    pairwise, points = make_inputs(np.random.default_rng(0).normal(size=(2000, 3)))
    cluster_by_average_linkage(*make_inputs(points.values[:10]), 1.0)  # loads the kernels
    tracemalloc.start()
    try:
        cluster_by_average_linkage(pairwise, points, 1.0)
        _, peak_bytes = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert peak_bytes < 8 * 2000**2 / 6
