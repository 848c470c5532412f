import numpy as np
import pytest
from scipy.spatial.distance import cdist

from cmote import MWMOTE
from tests.data import make_blobs
from tests.over_sampling.helpers import EXHAUSTIVE_PARAMS, get_parent_pairs


def compute_weights_and_clusters(X, y):
    """Return the weights and clusters of the minority rows, computed step by step from the method's definition."""
    minority = np.flatnonzero(y == 1)
    majority = np.flatnonzero(y == 0)
    distances = cdist(X, X)

    def find_nearest(row, candidates, k):
        return sorted((other for other in candidates if other != row), key=lambda other: distances[row, other])[:k]

    filtered = [row for row in minority if y[find_nearest(row, range(len(X)), 5)].any()]
    weights = np.zeros(len(X))
    for borderline_row in {neighbor for row in filtered for neighbor in find_nearest(row, majority, 3)}:
        rows = find_nearest(borderline_row, minority, len(minority) // 2)
        closeness = 2 * np.minimum(X.shape[1] / np.maximum(distances[borderline_row, rows], 1e-300), 5) / 5
        weights[rows] += closeness * closeness / closeness.sum()

    threshold = 3 * np.mean([distances[row, find_nearest(row, filtered, 1)[0]] for row in filtered])
    clusters = [[row] for row in minority]
    while len(clusters) > 1:
        linkage, later_index, earlier_index = min(
            (distances[np.ix_(later, earlier)].mean(), later_index, earlier_index)
            for later_index, later in enumerate(clusters)
            for earlier_index, earlier in enumerate(clusters[:later_index])
        )
        if linkage > threshold:
            break
        clusters[earlier_index] += clusters.pop(later_index)
    return weights, clusters


def test_matches_naive_implementation():
    X, y = make_blobs((200, 45), 2, separation=1.5)
    minority = np.flatnonzero(y == 1)
    X[minority[-6:]] = X[minority[:6]]  # creates ties at the k3-th neighbor
    weights, clusters = compute_weights_and_clusters(X, y)
    sampler = MWMOTE(**EXHAUSTIVE_PARAMS).fit(X, y)
    seed_counts = np.bincount(sampler.parents_[:, 0], minlength=len(X))
    assert np.abs(seed_counts - weights / weights.sum() * seed_counts.sum()).max() < 1
    assert len(clusters) > 2
    pairs = get_parent_pairs(sampler)
    assert {partner for seed, partner in pairs if seed == weights.argmax()} in map(set, clusters)
    assert all(any({seed, partner} <= set(cluster) for cluster in clusters) for seed, partner in pairs)


def test_raises_memory_error_if_clustering_would_not_fit(monkeypatch):
    monkeypatch.setattr("cmote._utils.memory.get_free_memory", lambda: 10**8)
    with pytest.raises(MemoryError, match="Clustering 40,000 rows"):
        MWMOTE().fit(np.zeros((100_000, 1)), np.arange(100_000) < 40_000)
