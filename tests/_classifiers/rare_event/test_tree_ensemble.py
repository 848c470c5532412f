import lightgbm
import numpy as np
import pytest
from scipy.special import logit

from cmote._classifiers.rare_event.extra_trees import grow_tree
from cmote._classifiers.rare_event.tree_ensemble import TreeEnsemble

PROBABILITY_FLOOR = 0.01
FEATURES = np.arange(4)

rng = np.random.default_rng(0)
X = rng.normal(size=(701, 4)).round(1)
y = X[:, 0] * X[:, 1] + rng.normal(size=701) > 1
X_MISSING = np.where((rng.random(X.shape) < 0.1 + 0.3 * y[:, None]) & (FEATURES > 1), np.nan, X)


def fit_booster(round_count=10, **params):
    params = {"objective": "binary", "verbose": -1, "num_threads": 1} | params
    booster = lightgbm.train(params, lightgbm.Dataset(X_MISSING, y), round_count)
    return booster, TreeEnsemble.from_lightgbm(booster.model_to_string(), FEATURES)


def fit_forest():
    trees = [grow_tree(X.astype(np.float32), y, 1.0 + y, 2, seed) for seed in range(5)]
    return trees, TreeEnsemble.from_forest(trees, PROBABILITY_FLOOR, bias=0.0)


def find_leaf_value(tree, row):
    node = 0
    while tree.children[node, 0] != node:
        node = tree.children[node, int(row[tree.features[node]] > tree.thresholds[node])]
    return tree.values[node]


def make_table(rows):
    return np.ascontiguousarray(rows.T, np.float64)


@pytest.mark.parametrize("params", [{}, {"min_data_in_leaf": 700}, {"extra_trees": True}])
def test_boosted_trees_match_lightgbm_at_thresholds_and_missing_values(params):
    booster, trees = fit_booster(**params)
    thresholds = trees.thresholds[(np.abs(trees.thresholds) > 1e-30) & (np.abs(trees.thresholds) < 1e30)]
    boundary_values = np.concatenate([thresholds, np.nextafter(thresholds, np.inf), [np.nan] * 50])
    rows = np.vstack([X_MISSING, np.random.default_rng(1).choice(boundary_values, (1000, 4))])
    expected = booster.predict(rows, raw_score=True, num_threads=1)
    np.testing.assert_allclose(trees.predict_log_odds(make_table(rows)), expected, atol=1e-12)


def test_forest_averages_the_leaf_values_of_its_trees():
    forest, trees = fit_forest()
    rows = np.random.default_rng(1).normal(size=(500, 4)).astype(np.float32)
    probabilities = np.mean([[find_leaf_value(tree, row) for row in rows] for tree in forest], axis=0)
    expected = logit((probabilities + PROBABILITY_FLOOR) / (1 + 2 * PROBABILITY_FLOOR))
    np.testing.assert_allclose(trees.predict_log_odds(make_table(rows)), expected, atol=1e-10)


@pytest.mark.parametrize("leaf_count", [2, 31, 65, 66, 300])
def test_single_row_and_batch_predictions_are_identical(leaf_count):
    _, trees = fit_booster(3, num_leaves=leaf_count, min_data_in_leaf=1)
    single_row_results = [trees.predict_log_odds(make_table(row)).item() for row in X_MISSING[:, None]]
    assert trees.predict_log_odds(make_table(X_MISSING)).tolist() == single_row_results


def test_path_attributions_match_naive_traversal():
    _, trees = fit_booster(3)
    expected = np.zeros(X.shape)
    for row, values in enumerate(X_MISSING):
        for node in trees.roots:
            while trees.children[node, 0] != node:
                value = values[trees.features[node]]
                is_right = trees.is_missing_right[node] if np.isnan(value) else value > trees.thresholds[node]
                child = trees.children[node, int(is_right)]
                expected[row, trees.features[node]] += trees.values[child] - trees.values[node]
                node = child
    np.testing.assert_allclose(trees.compute_contributions(make_table(X_MISSING))[1].T, expected, atol=1e-12)


def test_forest_contributions_sum_to_log_odds():
    _, trees = fit_forest()
    table = make_table(X + 0.03)
    base_value, contributions = trees.compute_contributions(table)
    np.testing.assert_allclose(base_value + contributions.sum(axis=0), trees.predict_log_odds(table), atol=1e-9)
