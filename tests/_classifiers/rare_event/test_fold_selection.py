import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

from cmote import CmoteWarning, RareEventClassifier
from tests._classifiers.rare_event.tables import TwoLearnerClassifier

ROW_COUNT = 1200
HOURS = pd.date_range("2024-01-01", periods=ROW_COUNT, freq="h")


def fit_with_column(values, y, time=None, **params):
    X = pd.DataFrame({"when": values, "noise": np.random.default_rng(1).normal(size=ROW_COUNT)})
    return TwoLearnerClassifier(random_state=0, **params).fit(X, y, time=time)


def make_bursts():
    """Return labels whose rate is high in unpredictable periods."""
    rng = np.random.default_rng(0)
    return rng.random(ROW_COUNT) < rng.choice([0.02, 0.5], 30, p=[0.75, 0.25]).repeat(ROW_COUNT // 30)


@pytest.mark.parametrize("values", [HOURS, HOURS.astype(str), 3600 * np.arange(ROW_COUNT)], ids=["date", "iso", "int"])
def test_label_drift_gives_forward_folds_and_note(values):
    model = fit_with_column(values, make_bursts())
    validation = model.validation_
    assert (validation.method, validation.time_column, validation.is_time_inferred) == ("forward", "when", True)
    assert any("change along 'when'" in note for note in model.notes_)
    assert sum(validation.folds[-1][:2]) == ROW_COUNT
    assert validation.folds[-1].test_end in ("2024-02-19 23:00:00", "4316400")


@pytest.mark.parametrize(
    ("values", "y"),
    [
        pytest.param(HOURS, np.random.default_rng(0).random(ROW_COUNT) < 0.1, id="no_drift"),
        pytest.param(pd.date_range("1940-01-01", periods=ROW_COUNT, freq="18D"), make_bursts(), id="birth_date"),
        pytest.param(np.arange(ROW_COUNT) // 5, make_bursts(), id="sorted_by_amount"),
        pytest.param(np.arange(ROW_COUNT), np.arange(ROW_COUNT) < 100, id="sorted_by_class"),
    ],
)
def test_other_tables_get_stratified_folds(values, y):
    assert fit_with_column(values, y).validation_.method == "stratified"


def test_coarse_counter_needs_name_of_time():
    X = pd.DataFrame(
        {"order_day": np.arange(ROW_COUNT) // 20, "noise": np.random.default_rng(1).normal(size=ROW_COUNT)}
    )
    assert TwoLearnerClassifier(random_state=0).fit(X, make_bursts()).validation_.time_column == "order_day"


def test_time_column_is_feature_unless_carried():
    y = np.random.default_rng(0).random(ROW_COUNT) < np.where(HOURS.hour < 4, 0.6, 0.02)
    assert fit_with_column(HOURS, y, time="when").scores_["roc_auc"].value > 0.8
    model = fit_with_column(HOURS, y, time="when", carry="when")
    assert list(model.feature_kinds_) == ["noise"]
    assert list(model.validation_.excluded_columns) == ["when"]
    assert not model.validation_.is_time_inferred


def test_top_goal_holds_after_base_rate_falls():
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"day": np.arange(4000), "risk": rng.normal(size=4000)})
    y = rng.random(4000) < 1 / (1 + np.exp(X["day"] / 1200 - X["risk"]))
    model = TwoLearnerClassifier(goal="top=10%", carry="day", random_state=0).fit(X[:3000], y[:3000])
    assert model.validation_.method == "forward"
    assert model.predict(X[3000:]).mean() == pytest.approx(0.1, abs=0.05)


@pytest.mark.parametrize("time", [pd.Series(HOURS), [hour.isoformat() for hour in HOURS]])
def test_time_array_gives_fold_dates(time):
    model = fit_with_column(np.arange(ROW_COUNT) % 7, make_bursts(), time=time)
    assert model.validation_.time_column is None
    assert model.validation_.folds[-1].test_end == "2024-02-19 23:00:00"


@pytest.mark.parametrize(
    ("name", "values", "expected_method"),
    [
        ("createdAt", HOURS.as_unit("s").asi8, "forward"),
        ("unix_time", HOURS.as_unit("s").asi8 + 0.5, "forward"),
        ("ts", HOURS.as_unit("ns").asi8, "forward"),
        ("order_date", HOURS.strftime("%Y%m%d").astype(int), "forward"),
        ("revenue", HOURS.as_unit("s").asi8, "stratified"),
        ("response_time", np.arange(ROW_COUNT) + 0.5, "stratified"),
        ("birth_date", pd.date_range("1990-01-01", periods=ROW_COUNT, freq="9D").as_unit("s").asi8, "stratified"),
    ],
)
def test_numeric_timestamp_in_shuffled_rows_gives_forward_folds(name, values, expected_method):
    rng = np.random.default_rng(1)
    X = pd.DataFrame({name: values, "noise": rng.normal(size=ROW_COUNT)})
    order = rng.permutation(ROW_COUNT)
    model = TwoLearnerClassifier(random_state=0).fit(X.iloc[order], make_bursts()[order])
    assert model.validation_.method == expected_method
    assert name in model.feature_kinds_


def test_changing_class_rate_does_not_hide_signal_of_forward_folds():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(3000, 1))
    period_biases = np.repeat([-2.5, -2.5, -4.0, -1.0, -4.0, -1.0], 500)
    y = rng.random(len(X)) < expit(period_biases + 0.6 * X[:, 0])
    model = TwoLearnerClassifier(goal="top=10%", random_state=0).fit(X, y, time=np.arange(len(X)))
    assert model.found_signal_
    assert model.scores_["roc_auc"].value > min(fold.roc_auc for fold in model.validation_.folds) - 0.03
    [row] = [row for row in model.curves_.make_threshold_table() if 0.09 < row.flagged < 0.11]
    assert row.threshold == pytest.approx(model.threshold_, rel=0.2)


@pytest.mark.parametrize("date_format", ["%m/%d/%Y", "%d.%m.%Y %H:00", "%Y/%m/%d"])
def test_date_strings_that_are_not_iso_give_warning(date_format):
    values = HOURS.floor("D").strftime(date_format)
    with pytest.warns(CmoteWarning, match="Not read as dates.*'when'"):
        fit_with_column(values, make_bursts())
    for params in {"categorical_features": "when"}, {"carry": "when"}:
        assert not any("Not read as dates" in note for note in fit_with_column(values, make_bursts(), **params).notes_)


def test_empty_column_is_reported_as_missing():
    model = fit_with_column(np.full(ROW_COUNT, np.nan), make_bursts())
    assert model.validation_.excluded_columns == {"when": "every value is missing"}
    assert "Dropped, because every value is missing: 'when'." in model.notes_


@pytest.mark.parametrize(("seed", "export_span_seconds"), [(0, None), (7, None), (0, 1), (7, 7200)])
def test_top_goal_holds_after_daily_label_effects(seed, export_span_seconds):
    rng = np.random.default_rng(seed)
    days = np.sort(rng.integers(90, size=3000))
    risk = rng.normal(size=3000)
    y = rng.random(3000) < 1 / (1 + np.exp(3 - 0.7 * risk - 1.5 * rng.normal(size=90)[days]))
    X = pd.DataFrame({"at": pd.to_datetime(days + 19723, unit="D"), "risk": risk, "noise": rng.normal(size=3000)})
    if export_span_seconds:
        X["exported_at"] = pd.to_datetime(1_717_200_000 + rng.integers(export_span_seconds, size=3000), unit="s")
    model = RareEventClassifier(goal="top=10%", random_state=0).fit(X[days < 60], y[days < 60])
    assert model.validation_.time_column == "at"
    assert 0.04 < model.predict(X[days >= 60]).mean() < 0.18


def test_year_that_orders_the_folds_is_still_read_by_trees():
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"year": np.sort(rng.integers(1980, 2020, 3000)), "size": rng.normal(size=3000)})
    y = rng.random(3000) < np.where(X.year < 2000, 0.7 * (X["size"] < 0), 0.3 * (X["size"] > 0)) + 0.01
    model = RareEventClassifier(random_state=0, n_jobs=1).fit(X, y)
    assert model.validation_.time_column == "year"
    rows = pd.DataFrame({"year": [1990, 1990, 2010, 2010], "size": [-1.0, 1.0, -1.0, 1.0]})
    early_small, early_large, late_small, late_large = model.predict_proba(rows)[:, 1]
    assert early_small > early_large
    assert late_large > late_small
