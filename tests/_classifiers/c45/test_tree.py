import json
import pickle
from copy import deepcopy
from unittest.mock import Mock

import numpy as np
import polars as pl
import pytest

from cmote import C45Classifier
from cmote._classifiers.c45 import pruning
from tests._classifiers.c45.naive import NaiveTree
from tests.conformance import weka


def test_trees_match_recorded_weka_results():
    actual = {}
    for case in weka.iter_recorded_cases():
        tree = case.fit_classifier()
        checksum = weka.compute_checksum(tree.predict_proba(weka.make_test_rows(case)))
        actual[case.title] = [tree.n_leaves_, tree.tree_size_, checksum]
    expected = json.loads(weka.RECORDED_RESULTS_PATH.read_text())
    assert actual == {title: pytest.approx(result, rel=0, abs=1e-8) for title, result in expected.items()}


def assert_tree_matches_naive(X, y, weights, categorical_indices, confidence=0.25, min_leaf=2):
    category_counts = [
        int(np.nanmax(X[:, column])) + 1 if column in categorical_indices else None for column in range(X.shape[1])
    ]
    naive_tree = NaiveTree(X, y, weights, category_counts, confidence, min_leaf)
    tree = C45Classifier(confidence, min_leaf, categorical_indices).fit(X, y, weights)
    assert tree.n_leaves_ == len(naive_tree.root.collect_leaves())
    np.testing.assert_allclose(tree.predict_proba(X), [naive_tree.predict_row(row) for row in X], atol=1e-9)


@pytest.mark.parametrize("missing_fraction", [0, 0.2])
@pytest.mark.parametrize("seed", range(12))
def test_tree_matches_naive_implementation(seed, missing_fraction):
    rng = np.random.default_rng(seed)
    X = np.column_stack([rng.normal(size=(120, 2)).round(1), rng.integers(0, [2, 4], (120, 2))])
    y = np.digitize(np.sin(3 * X[:, 0]) + X[:, 1] * (X[:, 3] - 1.5) + X[:, 2] * rng.normal(size=120), [-0.5, 0.7])
    X[rng.random(X.shape) < missing_fraction] = np.nan
    weights = [np.ones(120), rng.integers(0, 4, 120), rng.uniform(0, 3, 120)][seed % 3]
    assert_tree_matches_naive(X, y, weights, [2, 3], confidence=[0.25, 0.4][seed % 2], min_leaf=1 + seed // 4)


def test_tree_deeper_than_recursion_limit_fits_exports_and_pickles():
    X = np.arange(4400.0)[:, None]
    y = np.arange(4400) // 4 % 2
    tree = C45Classifier().fit(X, y, np.full(len(y), 1000))
    assert tree.n_leaves_ == 1088  # as in WEKA
    assert max(line.count("|") for line in tree.export_text().splitlines()) > 1000
    for copy in pickle.loads(pickle.dumps(tree)), deepcopy(tree):
        assert (copy.predict(X) == tree.predict(X)).all()
        np.testing.assert_allclose(copy.predict_proba([[np.nan]]), [[0.5, 0.5]])


def test_node_count_can_far_exceed_row_count():
    X = pl.DataFrame({"town": pl.Series(["7", "9"] * 5, dtype=pl.Enum(map(str, range(20_000))))})
    tree = C45Classifier().fit(X, [0, 1] * 5)
    assert (tree.n_leaves_, tree.tree_size_) == (20_000, 20_001)
    assert tree.predict_proba(pl.DataFrame({"town": ["9", "8"]})).tolist() == [[0, 1], [0.5, 0.5]]


def test_pruning_restarts_when_missing_values_overflow_row_buffer(monkeypatch):
    allocate_row_buffer = Mock(wraps=pruning.allocate_row_buffer)
    monkeypatch.setattr(pruning, "allocate_row_buffer", allocate_row_buffer)
    X = np.concatenate([np.arange(140.0), np.full(600, np.nan)])[:, None]
    y = np.arange(740) // 2 % 2
    weights = np.where(np.isnan(X[:, 0]), 1.0, 5000.0)
    assert_tree_matches_naive(X, y, weights, [])
    assert allocate_row_buffer.call_count > 1


def test_split_between_values_near_float_maximum_does_not_overflow():
    X = np.repeat([1.5e308, 1.7e308], 4)[:, None]
    y = [0] * 4 + [1] * 4
    assert C45Classifier().fit(X, y).predict(X).tolist() == y
