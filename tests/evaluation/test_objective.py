import json

import numpy as np
import polars as pl
import pytest
from sklearn import metrics
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GroupKFold, KFold, TimeSeriesSplit, cross_val_score

from cmote import ImportanceUnderSampler, compare
from tests.evaluation.tables import make_blobs, make_mixed_table

FAST_PARAMS = {"methods": ["smote"], "classifiers": ["logistic"], "n_jobs": 1}


def fit_recommended_model(comparison, X, y):
    namespace = {"X": X, "y": y}
    exec(comparison.verdict.code, namespace)
    return namespace["model"]


@pytest.mark.parametrize(
    ("goal", "compute_score", "low", "high"),
    [
        ("precision>=0.8", metrics.precision_score, 0.72, 0.9),
        ("recall>=0.9", metrics.recall_score, 0.86, 0.94),
        ("top=2%", lambda y, y_pred: y_pred.mean(), 0.013, 0.027),
        ("cost=20", lambda y, y_pred: np.mean(np.where(y, 20, 1) * (y != y_pred)), 0.3, 0.45),
    ],
)
def test_recommended_model_meets_goal_on_new_rows(goal, compute_score, low, high):
    X, y = make_blobs(3000, 300, shift=1)
    comparison = compare(X, y, **FAST_PARAMS, goal=goal, repeats=1)
    X_new, y_new = make_blobs(20_000, 2000, shift=1, seed=1)
    assert low < compute_score(y_new, fit_recommended_model(comparison, X, y).predict(X_new)) < high
    assert not comparison.verdict.helps
    assert json.loads(comparison.to_json())["goal"] == goal


def test_infeasible_goal_is_reported():
    verdict = compare(*make_blobs(1000, 100, shift=0.4), **FAST_PARAMS, goal="precision>=0.95", repeats=1).verdict
    assert verdict.reason.startswith("No candidate meets the goal precision>=0.95")


@pytest.mark.parametrize("scorer", ["neg_log_loss", "accuracy", metrics.make_scorer(metrics.cohen_kappa_score)])
@pytest.mark.parametrize("cv", [KFold(3), TimeSeriesSplit(3)], ids=["KFold", "TimeSeriesSplit"])
def test_custom_scorer_and_splitter_match_cross_val_score(scorer, cv):
    X, y = make_blobs()
    comparison = compare(X, y, methods=["threshold"], classifiers=[LogisticRegression()], metric=scorer, cv=cv)
    expected = cross_val_score(LogisticRegression(), X, y, scoring=scorer, cv=cv)
    assert comparison.results[0].get_fold_scores(comparison.metric) == pytest.approx(expected)
    row = comparison.to_frame().row(0, named=True)
    assert row[f"{comparison.metric}_low"] < expected.mean() < row[f"{comparison.metric}_high"]


def test_splitter_receives_groups_and_seed():
    X, y = make_mixed_table()
    folds = compare(X, y, **FAST_PARAMS, cv=GroupKFold(3), group="shop").folds
    assert all(not set(X["shop"][fold.train]) & set(X["shop"][fold.test]) for fold in folds)
    first, second = (compare(X, y, **FAST_PARAMS, cv=KFold(3, shuffle=True)).to_json() for _ in range(2))
    assert first == second


def test_lightgbm_is_a_built_in_classifier():
    X, y = make_mixed_table()
    assert compare(X, y, methods=["weights"], classifiers="lightgbm", cv=3).to_frame()["roc_auc"].min() > 0.8


def test_weight_column_is_equivalent_to_repeated_rows():
    X, y = make_blobs(600, 200, shift=0.7)
    weights = np.where(y, 1, 9)
    table = pl.DataFrame(X).with_columns(cmote_weight=weights)
    comparison = compare(
        table, y, **FAST_PARAMS | {"methods": ["weights"], "classifiers": [LogisticRegression()]}, cv=3
    )
    fold = comparison.folds[0]
    train, test = (np.repeat(rows, weights[rows]) for rows in (fold.train, fold.test))
    for result, class_weight in zip(comparison.results, (None, "balanced"), strict=True):
        model = LogisticRegression(class_weight=class_weight).fit(X[train], y[train])
        assert result.get_fold_scores("f1")[0] == pytest.approx(metrics.f1_score(y[test], model.predict(X[test])))
    assert len(fit_recommended_model(compare(table, y, **FAST_PARAMS, metric="recall"), table, y).predict(table)) == 600
    with pytest.raises(ValueError, match=r"cmote_weight must be finite and non-negative; got -1\.0 in row 0"):
        compare(table.with_columns(cmote_weight=-1), y)


def test_sampler_weights_are_passed_to_classifier():
    X, y = make_blobs(3000, 150, shift=1)
    baseline, sampled = compare(X, y, **FAST_PARAMS | {"methods": [ImportanceUnderSampler()]}, cv=3).results
    assert sampled.get_mean_score("brier") == pytest.approx(baseline.get_mean_score("brier"), rel=0.1)
