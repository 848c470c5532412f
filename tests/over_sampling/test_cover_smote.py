from typing import NamedTuple

import numpy as np
import pytest
from imblearn.over_sampling import SMOTE
from scipy import sparse
from scipy.spatial.distance import cdist
from sklearn.metrics import balanced_accuracy_score
from sklearn.preprocessing import minmax_scale
from sklearn.tree import DecisionTreeClassifier

from cmote import CoverSMOTE
from tests.data import make_blobs


class SyntheticRows(NamedTuple):
    synthetic: np.ndarray
    interpolated: np.ndarray  # the same rows before the noise is added
    parents: np.ndarray


def generate_rows(X, y, **params):
    sampler = CoverSMOTE(random_state=0, **params)
    synthetic = sampler.fit_resample(X, y)[0][len(y) :]
    parents = sampler.parents_
    interpolated = sampler.set_params(spread=0).fit_resample(X, y)[0][len(y) :]
    return SyntheticRows(synthetic, interpolated, parents)


def measure_neighborhoods(X, y, k):
    """Return, by brute force, each row's number of same-class rows among its k nearest, and its cover radius."""
    distances = cdist(X, X)
    np.fill_diagonal(distances, np.inf)
    same_class_counts = (y[distances.argsort(axis=1)[:, :k]] == y[:, None]).sum(axis=1)
    other_class_distances = np.where(y != y[:, None], distances, np.inf).min(axis=1)
    return same_class_counts, np.minimum(other_class_distances, np.sort(distances, axis=1)[:, k - 1])


@pytest.mark.parametrize("k", [3, 10])
def test_parents_are_weighted_by_same_class_neighbor_count(k):
    X, y = make_blobs((160, 40))
    seeds, partners = generate_rows(X, y, k_neighbors=k, sampling_strategy={1: 40_040}).parents.T
    same_class_counts, _ = measure_neighborhoods(minmax_scale(X), y, k)
    weights = (1 + same_class_counts) * y
    expected = 40_000 * weights / weights.sum()
    np.testing.assert_allclose(np.bincount(seeds, minlength=len(y)), expected, atol=1)
    np.testing.assert_allclose(np.bincount(partners, minlength=len(y)), expected, rtol=0.25)
    assert (seeds != partners).all()


@pytest.mark.parametrize("spread", [0.5, 1])
def test_step_and_noise_are_limited_by_radius_of_nearer_parent(spread):
    X, y = make_blobs((900, 60))
    X = minmax_scale(X)
    synthetic, interpolated, parents = generate_rows(X, y, spread=spread)
    parent_distances = np.linalg.norm(interpolated[:, None] - X[parents], axis=2)
    segment_lengths = np.linalg.norm(X[parents[:, 0]] - X[parents[:, 1]], axis=1)
    np.testing.assert_allclose(parent_distances.sum(axis=1), segment_lengths)
    nearer_parents = np.choose(parent_distances.argmin(axis=1), parents.T)
    radii = measure_neighborhoods(X, y, 10)[1][nearer_parents]
    for lengths in parent_distances.min(axis=1), np.linalg.norm(synthetic - interpolated, axis=1) / spread:
        assert (lengths / radii).max() == pytest.approx(1)
        assert np.median(lengths / radii) > 0.5


def test_steps_do_not_enter_majority_between_two_clusters():
    X, y = make_blobs((600, 60), feature_count=2, separation=0)
    X[y == 1, 0] += np.tile([-15, 15], 30)
    synthetic, interpolated, _ = generate_rows(X, y)
    majority_bound = np.quantile(np.abs(X[y == 0, 0]), 0.95)
    assert np.abs(interpolated[:, 0]).min() > majority_bound
    assert (np.abs(synthetic[:, 0]) < majority_bound).mean() < 0.05  # the noise can add a second radius


def test_value_missing_in_one_parent_is_copied_from_the_other():
    X, y = make_blobs((600, 60))
    X[::3, 0] = np.nan
    synthetic, _, parents = generate_rows(X, y)
    parent_values = X[parents, 0]
    has_one_missing = np.isnan(parent_values).any(axis=1) & ~np.isnan(synthetic[:, 0])
    assert has_one_missing.sum() > 50
    np.testing.assert_array_equal(synthetic[has_one_missing, 0], np.nanmax(parent_values[has_one_missing], axis=1))


def test_noise_preserves_linear_relation_within_class():
    X, y = make_blobs((900, 60), feature_count=3)
    X[y == 1, 2] = 0.5 * X[y == 1, 0] - 0.25 * X[y == 1, 1]
    synthetic, interpolated, _ = generate_rows(X, y, rules=None)
    unclipped = synthetic[((X.min(axis=0) < synthetic) & (synthetic < X.max(axis=0))).all(axis=1)]
    assert len(unclipped) > 700
    assert (synthetic != interpolated).mean() > 0.9
    np.testing.assert_allclose(unclipped[:, 2], 0.5 * unclipped[:, 0] - 0.25 * unclipped[:, 1], atol=1e-12)


def test_value_shared_by_both_parents_is_unchanged():
    X, y = make_blobs((900, 60))
    X[X < 1] = 0
    synthetic, _, parents = generate_rows(X, y)
    seed_values, partner_values = X[parents.T]
    is_shared = seed_values == partner_values
    assert is_shared.mean() > 0.1
    np.testing.assert_array_equal(synthetic[is_shared], seed_values[is_shared])


@pytest.mark.parametrize("feature_count", [6, 150])
def test_sparse_input_matches_dense_input(feature_count):
    X, y = make_blobs((300, 50), feature_count)
    X[np.abs(X) < 1] = 0
    X[:, 0] = X[:, 0] > 0
    X[::5, 1] = np.nan
    actual = generate_rows(sparse.csr_array(X), y).synthetic.toarray()
    np.testing.assert_allclose(actual, generate_rows(X, y).synthetic, atol=1e-12)


def test_rows_duplicated_in_another_class_get_no_noise():
    X, _ = make_blobs((50,))
    synthetic, interpolated, _ = generate_rows(np.vstack([X, X[:10]]), np.arange(60) >= 50)
    np.testing.assert_array_equal(synthetic, interpolated)


def test_outperforms_smote_for_decision_tree_on_tiny_minority():
    def compute_score(sampler, seed):
        tree = DecisionTreeClassifier(random_state=0).fit(*sampler.fit_resample(*make_blobs((500, 12), 6, seed)))
        X_test, y_test = make_blobs((1000, 1000), 6, seed + 100)
        return balanced_accuracy_score(y_test, tree.predict(X_test))

    gains = [
        compute_score(CoverSMOTE(random_state=0), seed) - compute_score(SMOTE(random_state=0), seed)
        for seed in range(10)
    ]
    assert np.mean(gains) > 0.02


@pytest.mark.parametrize(("name", "value"), [("spread", -1), ("k_neighbors", 0)])
def test_error_names_invalid_parameter(name, value):
    with pytest.raises(ValueError, match=name):
        CoverSMOTE(**{name: value}).fit(*make_blobs())


def test_large_table_perturbs_few_columns_but_at_least_one():
    X = np.random.default_rng(0).random((10_000, 8))
    y = np.arange(10_000) < 400
    sampler = CoverSMOTE(random_state=0)
    synthetic = sampler.fit_resample(X, y)[0][len(X) :]
    equals_parent = np.isclose(synthetic[:, None], X[sampler.parents_], rtol=0, atol=1e-12).any(axis=1)
    assert 0.7 < equals_parent.mean() < 0.76
    assert not equals_parent.all(axis=1).any()
    assert (synthetic > 0.97).mean() > 0.7 * (X[y] > 0.97).mean()  # the tails keep most of their mass
