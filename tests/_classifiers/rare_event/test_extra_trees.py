import numpy as np
import pytest
from scipy.special import xlogy
from sklearn.ensemble import ExtraTreesClassifier
from sklearn.metrics import roc_auc_score

from cmote._classifiers.rare_event.extra_trees import grow_tree
from cmote._classifiers.rare_event.tree_ensemble import TreeEnsemble
from cmote._utils.random import RandomStream


def compute_entropy(y, weights):
    rate = np.average(y, weights=weights)
    return -weights.sum() * (xlogy(rate, rate) + xlogy(1 - rate, 1 - rate))


def draw_naive_splits(X, max_features, seed, node):
    """Return the (feature, threshold) pairs that `grow_tree` tries in the node whose rows are X."""
    features = np.flatnonzero(np.ptp(X, axis=0)).tolist()
    draws = RandomStream(seed).uniform(range(2 * node * max_features, 2 * (node + 1) * max_features)).reshape(-1, 2)
    splits = []
    for index, (feature_draw, threshold_draw) in enumerate(draws[: len(features)]):
        other = index + int(feature_draw * (len(features) - index))
        features[index], features[other] = features[other], features[index]
        values = X[:, features[index]]
        splits.append((features[index], np.float32(values.min() + threshold_draw * np.ptp(values))))
    return splits


@pytest.mark.parametrize("seed", range(5))
def test_each_node_has_the_best_of_its_random_splits(seed):
    rng = np.random.default_rng(seed)
    X = rng.integers(0, 4, (150, 1 + 2 * seed)).astype(np.float32)
    y = rng.random(150) < 0.1 + 0.15 * X[:, 0]
    weights = rng.integers(1, 4, 150).astype(float)
    tree = grow_tree(X, y, weights, 3, seed)
    node_rows = {0: np.arange(150)}
    for node, (left, right) in enumerate(tree.children.tolist()):
        rows = node_rows[node]
        assert tree.values[node] == pytest.approx(np.average(y[rows], weights=weights[rows]))
        entropies = {
            (feature, threshold): sum(
                compute_entropy(y[rows][side], weights[rows][side])
                for side in (X[rows, feature] <= threshold, X[rows, feature] > threshold)
            )
            for feature, threshold in draw_naive_splits(X[rows], 3, seed, node)
        }
        assert (left == right == node) == (not entropies or len(set(y[rows])) == 1)
        if left != node:
            assert entropies[tree.features[node], tree.thresholds[node]] == pytest.approx(min(entropies.values()))
            is_left = X[rows, tree.features[node]] <= tree.thresholds[node]
            node_rows |= {left: rows[is_left], right: rows[~is_left]}


def test_forest_ranks_as_well_as_sklearn():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(3000, 6)).astype(np.float32)
    y = X[:, 0] * X[:, 1] + 0.5 * rng.normal(size=3000) > 1
    trees = [grow_tree(X[:1000], y[:1000], np.ones(1000), 2, seed) for seed in range(50)]
    scores = TreeEnsemble.from_forest(trees, 0.01, 0.0).predict_log_odds(np.ascontiguousarray(X[1000:].T, float))
    forest = ExtraTreesClassifier(50, criterion="entropy", max_features=2, random_state=0).fit(X[:1000], y[:1000])
    expected = roc_auc_score(y[1000:], forest.predict_proba(X[1000:])[:, 1])
    assert roc_auc_score(y[1000:], scores) == pytest.approx(expected, abs=0.015)


def test_weights_below_float32_range_give_finite_values():
    X = np.arange(6, dtype=np.float32)[:, None]
    tree = grow_tree(X, np.arange(6) % 2 == 0, np.array([1, 1, 1e-60, 1e-60, 1, 1]), 1, 0)
    assert np.isfinite(tree.values).all()
