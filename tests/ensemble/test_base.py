"""Behavior that all balanced ensembles share."""

import pickle

import imblearn.ensemble
import numpy as np
import polars as pl
import pytest
from joblib import parallel_config
from scipy import sparse
from sklearn.base import clone
from sklearn.ensemble import AdaBoostClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import balanced_accuracy_score, roc_auc_score
from sklearn.utils.estimator_checks import parametrize_with_checks

from cmote import BalancedBaggingClassifier, BalancedRandomForestClassifier, EasyEnsembleClassifier, RUSBoostClassifier
from tests.data import make_blobs, make_mixed_frame

AVERAGING_ENSEMBLES = [
    BalancedRandomForestClassifier(5, random_state=0),
    BalancedBaggingClassifier(n_estimators=5, random_state=0),
    EasyEnsembleClassifier(2, AdaBoostClassifier(n_estimators=3), random_state=0),
]
ENSEMBLES = [*AVERAGING_ENSEMBLES, RUSBoostClassifier(n_estimators=5, random_state=0)]
WEIGHT_EQUIVALENCE_REASON = "repeating rows, unlike weighting them, changes the random samples"

parametrize_ensembles = pytest.mark.parametrize("model", ENSEMBLES, ids=lambda model: type(model).__name__)


@parametrize_with_checks(
    ENSEMBLES,
    expected_failed_checks=lambda _: {
        "check_sample_weight_equivalence_on_dense_data": WEIGHT_EQUIVALENCE_REASON,
        "check_sample_weight_equivalence_on_sparse_data": WEIGHT_EQUIVALENCE_REASON,
    },
)
def test_sklearn_estimator_checks(estimator, check):
    check(estimator)


@parametrize_ensembles
def test_scores_are_not_worse_than_imblearn(model):
    X, y = make_blobs((1800, 200), separation=0.8)
    X_test, y_test = make_blobs((4500, 500), seed=1, separation=0.8)
    model = clone(model).set_params(n_estimators=5 * model.n_estimators).fit(X, y)
    shared_params = {name: value for name, value in model.get_params(deep=False).items() if name != "keep"}
    reference_model = getattr(imblearn.ensemble, type(model).__name__)(**shared_params).fit(X, y)
    for compute_score in (
        lambda classifier: roc_auc_score(y_test, classifier.predict_proba(X_test)[:, 1]),
        lambda classifier: balanced_accuracy_score(y_test, classifier.predict(X_test)),
    ):
        assert compute_score(model) > compute_score(reference_model) - 0.02


@parametrize_ensembles
def test_accepts_mixed_frames_and_string_labels(model):
    X, y = make_mixed_frame((300, 60, 30))
    model = clone(model).set_params(sampling_strategy={"common": 50})
    y_proba = model.fit(X, y).predict_proba(X)
    assert balanced_accuracy_score(y, model.predict(X)) > 0.45  # chance level is 1/3
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(model)).predict_proba(pl.from_pandas(X)), y_proba)
    assert np.isfinite(model.predict_proba(X.assign(color="unseen", float=np.nan))).all()
    with pytest.raises(ValueError, match="same order"):
        model.predict(X[X.columns[::-1]])


@parametrize_ensembles
def test_sparse_input_matches_dense_input(model):
    X, y = make_blobs()
    expected = clone(model).fit(X, y).predict_proba(X)
    np.testing.assert_allclose(clone(model).fit(sparse.csc_array(X), y).predict_proba(X), expected)


@parametrize_ensembles
def test_predicts_missing_values_after_fit_without_any(model):
    model = clone(model).fit(*make_blobs())
    assert np.isfinite(model.predict_proba(np.full((1, 4), np.nan))).all()


@parametrize_ensembles
def test_sample_weight_resolves_conflicting_labels(model):
    X, y = make_blobs((300, 100), separation=2)
    X_doubled = np.vstack([X, X])
    y_conflicting = np.append(y, 1 - y)
    for expected_labels, half_weights in (y, [1, 0.01]), (1 - y, [0.01, 1]):
        fitted_model = clone(model).fit(X_doubled, y_conflicting, np.repeat(half_weights, 400))
        assert fitted_model.score(X, expected_labels) > 0.75


@pytest.mark.parametrize("model", AVERAGING_ENSEMBLES, ids=lambda model: type(model).__name__)
def test_n_jobs_and_warm_start_do_not_change_results(model):
    X, y = make_blobs()
    expected = clone(model).set_params(n_estimators=4, n_jobs=1).fit(X, y).predict_proba(X)
    with parallel_config("threading"):
        warm_model = clone(model).set_params(n_estimators=2, n_jobs=2, warm_start=True).fit(X, y)
        warm_model.set_params(n_estimators=4).fit(X, y)
    np.testing.assert_array_equal(warm_model.predict_proba(X), expected)


def test_feature_importances_refer_to_input_columns():
    X, y = make_mixed_frame((800, 200))
    for model in BalancedRandomForestClassifier(10, max_depth=3), RUSBoostClassifier(n_estimators=3):
        importances = model.set_params(random_state=0).fit(X, y).feature_importances_
        assert X.columns[importances.argmax()] in ("float", "with_missing")
        assert importances.sum() == pytest.approx(1)


@pytest.mark.parametrize("ensemble_class", [BalancedRandomForestClassifier, BalancedBaggingClassifier])
def test_oob_score_matches_test_score(ensemble_class):
    model = ensemble_class(n_estimators=25, oob_score=True, random_state=0).fit(*make_blobs((900, 100)))
    assert model.oob_score_ == pytest.approx(model.score(*make_blobs((2700, 300), seed=1)), abs=0.04)


@pytest.mark.parametrize("model", [*ENSEMBLES, BalancedBaggingClassifier(LogisticRegression(), 2, random_state=0)])
def test_identifier_columns_are_dropped(model):
    y = np.repeat([0, 1], [160, 40])  # sorted by class, so the row number leaks the label
    features = pl.DataFrame({"x": np.random.default_rng(0).normal(size=200) + y, "shop": ["a", "b"] * 100})
    X = features.with_columns(row=np.arange(200), mail=pl.Series([f"{row}@example.org" for row in range(200)]))
    fitted_model = clone(model).fit(X, y)
    assert fitted_model.identifiers_ == ["row", "mail"]
    X_reversed = X.with_columns(pl.col("row", "mail").reverse())
    np.testing.assert_array_equal(fitted_model.predict_proba(X), clone(model).fit(X_reversed, y).predict_proba(X))
    assert clone(model).set_params(keep="row").fit(X, y).identifiers_ == ["mail"]


@parametrize_ensembles
def test_weight_column_is_normalized_within_each_class(model):
    values, y = make_blobs((160, 40), separation=0.5)
    X = pl.DataFrame(values)
    within_class_weights = np.empty(200)
    for code in (0, 1):
        within_class_weights[y == code] = np.resize([0.25, 1.75], (y == code).sum())
    X_weighted = X.with_columns(cmote_weight=within_class_weights * np.where(y, 1, 64))
    y_proba = clone(model).fit(X_weighted, y).predict_proba(X_weighted)
    # The weight column is optional at prediction.
    np.testing.assert_array_equal(y_proba, clone(model).fit(X_weighted, y).predict_proba(X))
    X_uniform = X.with_columns(cmote_weight=1.0)
    np.testing.assert_allclose(y_proba, clone(model).fit(X_uniform, y, within_class_weights).predict_proba(X))
    assert not np.allclose(y_proba, clone(model).fit(X_uniform, y).predict_proba(X))


ALL_ENSEMBLE_CLASSES = [
    BalancedBaggingClassifier,
    BalancedRandomForestClassifier,
    EasyEnsembleClassifier,
    RUSBoostClassifier,
]


@pytest.mark.parametrize("ensemble_class", ALL_ENSEMBLE_CLASSES)
@pytest.mark.parametrize("dtype", [pl.Datetime, pl.Int64], ids=["datetime", "unix time"])
def test_timestamps_one_second_apart_are_separated(ensemble_class, dtype):
    seconds = np.arange(60).repeat(2)
    X = pl.DataFrame({"created_at": np.datetime64("2026-01-01", "ms") + 1000 * seconds}).cast(dtype)
    model = ensemble_class(n_estimators=5, random_state=0).fit(X, seconds >= 45)
    assert model.predict(X[[0, -1]]).tolist() == [False, True]


@pytest.mark.parametrize("ensemble_class", ALL_ENSEMBLE_CLASSES)
def test_most_important_column_is_the_signal(ensemble_class):
    rng = np.random.default_rng(0)
    X = pl.DataFrame({"color": rng.choice(["red", "blue"], 200), "noise": rng.random(200), "signal": rng.random(200)})
    model = ensemble_class(n_estimators=5, random_state=0).fit(X, X["signal"] > 0.8)
    assert model.feature_importances_.argmax() == 2
    assert model.feature_importances_.sum() == pytest.approx(1)
