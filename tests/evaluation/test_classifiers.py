import numpy as np
import pytest
from sklearn.base import clone
from sklearn.metrics import roc_auc_score

from cmote.evaluation.classifiers import TableClassifier, _round_to_weighted_quantiles
from tests.evaluation.tables import make_blobs


def test_quantile_rounding_equalizes_weight_and_preserves_nan_and_discrete_columns():
    rng = np.random.default_rng(0)
    X = np.column_stack([rng.lognormal(size=50_000), rng.integers(0, 200, 50_000)])
    X[::7, 0] = np.nan
    weights = np.where(X[:, 0] > 3, 10.0, 1.0)
    original = X.copy()
    binned = _round_to_weighted_quantiles(X, weights)
    is_present = ~np.isnan(X[:, 0])
    np.testing.assert_array_equal(X, original)
    np.testing.assert_array_equal(binned[:, 1], X[:, 1])
    np.testing.assert_array_equal(np.isnan(binned[:, 0]), ~is_present)
    bin_fractions = (
        np.bincount(np.unique(binned[is_present, 0], return_inverse=True)[1], weights[is_present])
        / weights[is_present].sum()
    )
    assert len(bin_fractions) == 255
    assert np.median(bin_fractions) == pytest.approx(1 / 255, rel=0.05)
    assert (np.diff(binned[is_present, 0][X[is_present, 0].argsort()]) >= 0).all()


def test_weighted_boosting_matches_scikit_learn_roc_auc():
    X, y = make_blobs(3000, 300, shift=1)
    rng = np.random.default_rng(0)
    is_train = rng.random(len(y)) < 0.5
    weights = rng.uniform(1, 5, len(y))
    classifier = TableClassifier("boosting").fit(X[is_train], y[is_train], sample_weight=weights[is_train])
    reference = clone(classifier.estimator_).fit(X[is_train], y[is_train], sample_weight=weights[is_train])
    scores = [roc_auc_score(y[~is_train], model.predict_proba(X[~is_train])[:, 1]) for model in (classifier, reference)]
    assert scores[0] == pytest.approx(scores[1], abs=0.015)
    assert scores[0] > 0.7
