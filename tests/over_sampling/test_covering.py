import numpy as np
import pytest
from scipy import sparse

from cmote import CMOTE
from cmote._tables.source import DataSource
from cmote._utils.random import RandomStream
from cmote.over_sampling import _covering
from tests.data import make_blobs
from tests.over_sampling import naive

EDGE_CASES = ["blobs", "ties", "duplicates", "constant columns", "outlier", "missing", "categories", "all equal"]


def test_covers_match_worked_example_of_zhang_1999():
    X = np.array([[-1, 0], [0, 0], [0, -1], [-2, -2], [-2, -1], [-2, 0], [0, 1], [1, 1]])
    y = [1] * 4 + [2] * 4
    covers_by_first_center = {}
    for seed in range(30):
        covers = CMOTE(scale=False, sampling_strategy={1: 5}, random_state=seed).fit(X, y).covers_
        covers_by_first_center[covers.centers[0]] = covers
    covers = covers_by_first_center[2]
    assert covers.thresholds.tolist() == pytest.approx([0.8125, 0.875], abs=1e-15)
    assert covers.assignment.tolist() == [0, 0, 0, 1, -1, -1, -1, -1]
    assert covers.labels.tolist() == [1, 1]
    # Two same-class neighbors of (0, 0) tie with its nearest other-class neighbor, so they are excluded.
    assert covers_by_first_center[1].sizes[0] == 1


def make_edge_case(edge_case, seed):
    """Return a small random dataset (X, y) with the property `edge_case`."""
    rng = np.random.default_rng(seed)
    X, y = make_blobs((rng.integers(40, 120), rng.integers(2, 39)), rng.integers(1, 7), seed, rng.choice([0.5, 3]))
    match edge_case:
        case "ties":
            X = rng.integers(2, 7, X.shape).astype(float)
            X[:2] = [[2], [6]]
        case "duplicates":  # both within and between classes
            X = X[rng.integers(0, 25, len(X))]
        case "constant columns":
            X = np.column_stack([np.full(len(X), 7.0), X, np.zeros(len(X))])
        case "outlier":
            X[rng.integers(len(X))] = 1e12
        case "missing":
            X[rng.random(X.shape) < 0.15] = np.nan
        case "categories":
            X = np.column_stack([rng.integers(3, 7, len(X)), X, rng.integers(0, 2, len(X))])
            X[rng.random(len(X)) < 0.1, seed % 2 - 1] = np.nan
        case "all equal":
            X[:] = 3
    return X, y


def assert_covers_match_naive(X, y, seed, scale=True, categories=()):
    """Check that CMOTE's covers of class 1 equal the naive ones, and contain no row of another class."""
    sampler = CMOTE(scale=scale, rules=None, random_state=seed, categorical_features=list(categories))
    covers = sampler.fit(X, y).covers_
    projected = naive.project_to_sphere(naive.compute_coordinates(X, scale, categories))
    is_minority = y == 1
    permutation = RandomStream.from_seed(seed).spawn(1).spawn("centres").permutation(is_minority.sum())
    expected = naive.build_covers(projected, is_minority, np.flatnonzero(is_minority)[permutation])
    assert covers.centers.tolist() == [center for center, _, _ in expected]
    for index, (center, members, threshold) in enumerate(expected):
        np.testing.assert_array_equal(np.flatnonzero(covers.assignment == index), members)
        assert covers.sizes[index] == len(members)
        assert covers.thresholds[index] == pytest.approx(threshold, abs=1e-7)
        assert (projected[~is_minority] @ projected[center]).max() <= covers.thresholds[index] + 1e-7
    np.testing.assert_array_equal(covers.assignment >= 0, is_minority)


@pytest.mark.parametrize("scale", [True, False])
@pytest.mark.parametrize("edge_case", EDGE_CASES)
def test_covers_match_naive_implementation(edge_case, scale):
    categories = [0] if edge_case == "categories" else []
    for seed in range(12):
        assert_covers_match_naive(*make_edge_case(edge_case, seed), seed, scale, categories)


@pytest.mark.parametrize("separation", [0.3, 2])
def test_two_stage_search_of_large_class_matches_naive_implementation(separation, monkeypatch):
    monkeypatch.setattr(_covering, "_FEW_COLUMNS_LIMIT", 0)
    X, y = make_blobs((4000, 4 * DataSource.scan_cost + 300), 3, separation=separation)
    assert_covers_match_naive(X, y, 5)


def test_row_duplicated_in_other_class_gets_singleton_cover():
    X = np.array([[0.0], [0], [0], [0.1], [5], [6], [7]])
    y = np.array([1, 1, 0, 1, 0, 0, 0])
    covers = CMOTE(random_state=0).fit(X, y).covers_
    assert covers.sizes.tolist() == [1, 1, 1]
    assert covers.thresholds[covers.assignment[:2]].tolist() == [1, 1]


@pytest.mark.parametrize("feature_count", [6, 300])
def test_sparse_and_dense_input_give_same_covers(feature_count):
    rng = np.random.default_rng(0)
    X, y = make_blobs(feature_count=feature_count, separation=0.3)
    X *= rng.random(X.shape) < 3 / feature_count
    X[:, 1] = rng.integers(0, 2, len(X))
    X[:, 2] = rng.integers(0, 4, len(X))
    X[:, 3] = 50 + y
    X[::7, 4] = np.nan
    dense_sampler = CMOTE(random_state=0, categorical_features=[2]).fit(X, y)
    sparse_sampler = CMOTE(random_state=0, categorical_features=[2]).fit(sparse.csr_array(X), y)
    for field in "centers", "assignment", "thresholds":
        np.testing.assert_array_equal(getattr(dense_sampler.covers_, field), getattr(sparse_sampler.covers_, field))
    np.testing.assert_array_equal(dense_sampler.parents_, sparse_sampler.parents_)
