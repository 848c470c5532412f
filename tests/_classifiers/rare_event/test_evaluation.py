import json
from html import unescape
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from sklearn import metrics
from sklearn.exceptions import NotFittedError

from cmote import RareEventClassifier, load_model


def make_orders(row_count=900, seed=0):
    rng = np.random.default_rng(seed)
    y = (rng.random(row_count) < 0.15).astype(int)
    days = np.datetime64("2024-01-01") + np.sort(rng.integers(0, 120, row_count))
    columns = {"order_id": np.arange(row_count), "risk": rng.normal(size=row_count) + 2.5 * y, "day": days}
    return pl.DataFrame(columns), y


@pytest.fixture(scope="module")
def model():
    return RareEventClassifier(random_state=0, n_jobs=1).fit(*make_orders(), time="day")


@pytest.mark.parametrize("is_weighted", [False, True])
def test_scores_match_scikit_learn(model, is_weighted):
    X, y = make_orders(seed=1)
    weights = np.arange(len(y)) % 3.0 if is_weighted else None
    result = model.evaluate(X, y, weights)
    y_pred = model.predict(X)
    y_score = model.predict_proba(X)[:, 1]
    expected = {
        "flagged": np.average(y_pred, weights=weights),
        "base_rate": np.average(y, weights=weights),
        "precision": metrics.precision_score(y, y_pred, sample_weight=weights),
        "recall": metrics.recall_score(y, y_pred, sample_weight=weights),
        "f1": metrics.f1_score(y, y_pred, sample_weight=weights),
        "average_precision": metrics.average_precision_score(y, y_score, sample_weight=weights),
        "roc_auc": metrics.roc_auc_score(y, y_score, sample_weight=weights),
        "brier": metrics.brier_score_loss(y, y_score, sample_weight=weights),
    }
    assert {name: estimate.value for name, estimate in result.scores.items()} == pytest.approx(expected)
    assert result.expected_scores == model.scores_
    if is_weighted:
        assert model.evaluate(X.with_columns(cmote_weight=weights), y).scores == result.scores
    else:
        assert (result.changes, result.drift.columns) == ({}, [])


@pytest.mark.parametrize("dtype", [pl.Date, pl.String])
def test_periods_are_calendar_months(model, dtype):
    X, y = make_orders(seed=1)
    periods = model.evaluate(X.with_columns(pl.col("day").cast(dtype)), y).periods
    assert [period.start for period in periods] == ["2024-01", "2024-02", "2024-03", "2024-04"]
    is_march = (X["day"].dt.month() == 3).to_numpy()
    assert periods[2].row_count == is_march.sum()
    assert periods[2].recall == pytest.approx(metrics.recall_score(y[is_march], model.predict(X)[is_march]))


def test_numeric_periods_without_positives_have_no_recall(model, tmp_path):
    X, y = make_orders(seed=1)
    result = model.evaluate(X, y, time=np.where(y, 2024, 2023))
    assert [(period["start"], period["recall"] is None) for period in json.loads(result.to_json())["periods"]] == [
        ("2023", True),
        ("2024", False),
    ]
    result.write_report(tmp_path / "report.html")


def test_degradation_and_drift_are_reported(model, tmp_path):
    X, y = make_orders(seed=1)
    result = model.evaluate(X.with_columns(risk=pl.lit(None, pl.Float64)), y)
    assert (result.changes["roc_auc"], result.drift.broken_columns) == ("lower", ["risk"])
    result.write_report(tmp_path / "report.html", title="<May>")
    page = (tmp_path / "report.html").read_text(encoding="utf-8")
    assert "&lt;May&gt;" in page
    for output in str(result), page:
        assert "Significantly lower than expected" in output
        assert "is missing in 100% of the rows" in output
    with pytest.raises(FileExistsError):
        result.write_report(tmp_path / "report.html")


def test_groups_widen_the_intervals(model):
    X, y = make_orders(300, seed=1)
    rows = np.arange(300).repeat(4)
    expected = model.evaluate(X, y).scores["recall"]
    assert model.evaluate(X[rows], y[rows], groups=rows).scores["recall"] == pytest.approx(expected)


def test_labels_are_matched_or_rejected(model):
    X, y = make_orders(seed=1)
    assert model.evaluate(X, y.astype(str)).scores == model.evaluate(X, y).scores
    for labels, message in (2 * y, "label 2 is not one of"), (0 * y, "both positive rows"), (y[1:], "899"):
        with pytest.raises(ValueError, match=message):
            model.evaluate(X, labels)
    with pytest.raises(NotFittedError):
        RareEventClassifier().evaluate(X, y)


def test_multiclass_scores_pool_the_minority_classes(tmp_path):
    X, y = make_orders()
    labels = np.where(y, np.where(X["risk"] > 2.5, "lost", "late"), "ok")
    model = RareEventClassifier(random_state=0, n_jobs=1).fit(X[::2], labels[::2])
    result = model.evaluate(X[1::2], labels[1::2])
    expected = metrics.recall_score(labels[1::2], model.predict(X[1::2]), labels=["late", "lost"], average="micro")
    assert result.scores["recall"].value == pytest.approx(expected)
    result.write_report(tmp_path / "evaluation.html")
    model.write_report(tmp_path / "model.html")


def test_loaded_model_writes_the_same_complete_report(model, tmp_path):
    model.save(tmp_path / "model.cmote")
    model.write_report(tmp_path / "fitted.html")
    load_model(tmp_path / "model.cmote").write_report(tmp_path / "loaded.html")
    page = (tmp_path / "loaded.html").read_text(encoding="utf-8")
    assert page == (tmp_path / "fitted.html").read_text(encoding="utf-8")
    record = model.validation_
    expected_texts = [
        "Forward validation by 'day'",
        record.data_hash,
        record.cmote_version,
        record.folds[-1].test_start,
    ]
    expected_texts += [learner.name for learner in (*record.learners, record.baseline)]
    for text in *expected_texts, "order_id</th><td>an identifier", "<th>Lift</th>", "sampling error, not drift":
        assert text in unescape(page)


def test_version_1_model_writes_a_report(tmp_path):
    load_model(Path(__file__).parent / "saved" / "version-1.cmote").write_report(tmp_path / "report.html")
    assert "Refit it for a full report" in (tmp_path / "report.html").read_text(encoding="utf-8")
