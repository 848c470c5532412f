import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone
from sklearn.ensemble import RandomForestClassifier
from sklearn.tree import DecisionTreeClassifier

from cmote import BalancedRandomForestClassifier
from tests.data import make_blobs


@pytest.mark.parametrize("tree_params", [{}, {"min_samples_leaf": 4}])
def test_each_tree_matches_sklearn_tree_on_its_balanced_sample(tree_params):
    X, y = make_blobs((400, 100), feature_count=1)
    forest = BalancedRandomForestClassifier(3, random_state=0, **tree_params).fit(X, y)
    for tree, sampler in zip(forest.estimators_, forest.samplers_, strict=True):
        X_sample, y_sample = clone(sampler).fit_resample(X, y)
        assert np.bincount(y_sample).tolist() == [100, 100]
        reference_tree = DecisionTreeClassifier(**tree_params).fit(X_sample, y_sample)
        np.testing.assert_allclose(tree.predict_proba(X), reference_tree.predict_proba(X))


def test_monotonic_constraints_refer_to_input_columns():
    features, y = make_blobs((160, 40), 2)
    X = np.column_stack([np.arange(len(y)), features])  # the first column is dropped as an identifier
    model = BalancedRandomForestClassifier(3, monotonic_cst=[0, 1, 0], random_state=0).fit(X, y)
    X_increasing = np.column_stack([np.zeros(50), np.linspace(-4, 4, 50), np.ones(50)])
    assert (np.diff(model.predict_proba(X_increasing)[:, 1]) >= 0).all()


def test_trees_accept_original_columns_as_shap_requires():
    X, y = make_blobs()
    frame = pd.DataFrame(X).add_prefix("x")
    frame.insert(0, "customer_id", np.arange(len(y)))
    forest = BalancedRandomForestClassifier(5, random_state=0).fit(frame, y)
    assert isinstance(forest, RandomForestClassifier)
    assert forest.identifiers_ == ["customer_id"]
    tree_mean = np.mean([tree.predict_proba(frame.to_numpy()) for tree in forest.estimators_], axis=0)
    np.testing.assert_allclose(tree_mean, forest.predict_proba(frame))


def test_each_tree_is_reproduced_by_its_integer_seed():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(200, 9)).astype(np.float32)
    y = (rng.random(200) < 0.2).astype(int)
    forest = BalancedRandomForestClassifier(4, replacement=False, n_jobs=2, random_state=0).fit(X, y)

    for tree, indices in zip(forest.estimators_, forest.estimators_samples_, strict=True):
        assert isinstance(tree.random_state, int)
        expected_tree = clone(tree).fit(X[indices], y[indices])
        np.testing.assert_array_equal(tree.tree_.threshold, expected_tree.tree_.threshold)
