import builtins
import datetime as dt
import threading
import time
import warnings
from concurrent.futures import CancelledError
from typing import NamedTuple

import numpy as np
import pandas as pd
import polars as pl
import pytest
from lightgbm import LGBMClassifier
from scipy import sparse
from scipy.special import expit
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import average_precision_score, precision_score, recall_score, roc_auc_score
from sklearn.utils.estimator_checks import parametrize_with_checks

from cmote import CmoteWarning, RareEventClassifier
from cmote._classifiers.rare_event import base_learners, cross_fitting
from cmote._classifiers.rare_event.cancellation import check_cancelled
from tests._classifiers.rare_event.tables import TwoLearnerClassifier

pytestmark = pytest.mark.filterwarnings("ignore::cmote.CmoteWarning")


class Dataset(NamedTuple):
    X: pd.DataFrame
    y: np.ndarray
    true_proba: np.ndarray


def make_dataset(row_count, seed=0, intercept=-4.0):
    """Return rows whose label depends on the columns "a", "b" and "shop", but not on "noise"."""
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(rng.normal(size=(row_count, 3)), columns=["a", "b", "noise"])
    shop_ids = rng.integers(30, size=row_count)
    true_proba = expit(intercept + 2 * X.a + 1.5 * (X.b > 1) + 2 * (shop_ids % 10 == 0)).to_numpy()
    X = X.assign(shop=[f"S{shop_id}" for shop_id in shop_ids], noise=X.noise.mask(X.noise > 1))
    return Dataset(X, rng.random(row_count) < true_proba, true_proba)


def compute_lightgbm_error(train_row_count, holdout):
    """Return the mean absolute error of default LightGBM's probabilities on `holdout`."""
    X, y, _ = make_dataset(train_row_count)
    baseline = LGBMClassifier(verbose=-1, n_jobs=1).fit(X.astype({"shop": "category"}), y)
    y_score = baseline.predict_proba(holdout.X.astype({"shop": "category"}))[:, 1]
    return np.abs(y_score - holdout.true_proba).mean()


def fit_model(X, y, goal="f1", model_class=RareEventClassifier, **fit_params):
    return model_class(goal=goal, random_state=0).fit(X, y, **fit_params)


@pytest.fixture(scope="module")
def model():
    X, y, _ = make_dataset(1500)
    return fit_model(X, y)


@pytest.fixture(scope="module")
def holdout():
    return make_dataset(20_000, seed=1)


@parametrize_with_checks(
    [TwoLearnerClassifier(random_state=0)],
    expected_failed_checks=lambda _: {
        "check_classifiers_train": "predict uses the threshold for goal, so it is not the argmax of predict_proba",
        "check_sample_weight_equivalence_on_dense_data": "repeated rows would be assigned to different folds",
        "check_sample_weight_equivalence_on_sparse_data": "repeated rows would be assigned to different folds",
    },
)
def test_sklearn_estimator_checks(estimator, check):
    check(estimator)


def test_probabilities_are_accurate_and_intervals_cover_test_scores(model, holdout):
    X, y, true_proba = holdout
    y_score = model.predict_proba(X)[:, 1]
    y_pred = model.predict(X)
    assert np.abs(y_score - true_proba).mean() < compute_lightgbm_error(1500, holdout)
    assert np.array_equal(y_pred, y_score > model.threshold_)
    test_scores = {
        "average_precision": average_precision_score(y, y_score),
        "roc_auc": roc_auc_score(y, y_score),
        "precision": precision_score(y, y_pred),
        "recall": recall_score(y, y_pred),
        "flagged": y_pred.mean(),
    }
    for name, test_score in test_scores.items():
        # The margin is for the sampling error of the test rows, which the interval does not include.
        assert model.scores_[name].low - 0.01 < test_score < model.scores_[name].high + 0.01, name
    assert model.found_signal_
    assert model.notes_ == []
    assert np.abs(model.curves_.predicted - model.curves_.observed).mean() < 0.1


def test_feature_importances_rank_signal_above_noise(model):
    assert model.feature_importances_.argmax() == 0
    assert model.feature_importances_.argmin() == 2
    assert model.feature_importances_.sum() == pytest.approx(1)


def test_subsampled_large_table_meets_goal_on_new_rows(holdout, monkeypatch):
    monkeypatch.setattr(cross_fitting, "_MAX_ROW_COUNT", 5000)
    X, y, _ = make_dataset(10_000)
    model = fit_model(X, y, "precision>=0.8")
    assert precision_score(holdout.y, model.predict(holdout.X)) == pytest.approx(0.8, abs=0.05)
    error = np.abs(model.predict_proba(holdout.X)[:, 1] - holdout.true_proba).mean()
    assert error < compute_lightgbm_error(10_000, holdout)


def test_infeasible_goal_warns_and_adds_note():
    X, y, _ = make_dataset(400)
    with pytest.warns(CmoteWarning, match="best achievable"):
        assert "best achievable" in fit_model(X, y, "precision>=0.99").notes_[0]


def test_columns_are_matched_by_name(model, holdout):
    X = holdout.X[:50]
    y_proba = model.predict_proba(X)
    assert np.array_equal(model.predict_proba(pl.from_pandas(X.assign(extra=1).iloc[:, ::-1])), y_proba)
    assert np.allclose(model.predict_proba(X[:1]), y_proba[:1])
    assert np.isfinite(model.predict_proba(X.assign(shop="new", a=1e308, b=np.nan))).all()
    with pytest.raises(ValueError, match="missing required columns: 'b'"):
        model.predict(X.drop(columns="b"))
    with pytest.raises(TypeError, match="Pass a data frame"):
        model.predict(X.to_dict("records"))
    assert model.feature_kinds_ == {"a": "number", "b": "number", "noise": "number", "shop": "text"}


@pytest.mark.parametrize("row_count", [300, 4500])
def test_results_do_not_depend_on_n_jobs(row_count, holdout):
    X, y, _ = make_dataset(row_count)
    serial_model = RareEventClassifier(random_state=3, n_jobs=1).fit(X, y)
    parallel_model = RareEventClassifier(random_state=3, n_jobs=3).fit(X, y)
    assert np.array_equal(serial_model.predict_proba(holdout.X[:3000]), parallel_model.predict_proba(holdout.X[:3000]))
    assert serial_model.scores_ == parallel_model.scores_


@pytest.mark.parametrize("seed", range(3))
def test_shuffled_labels_give_no_signal_warning(seed):
    X, y, _ = make_dataset(600, seed)
    with pytest.warns(CmoteWarning, match="found no signal"):
        model = fit_model(X, np.random.default_rng(seed).permutation(y))
    assert "found no signal" in model.notes_[0]
    assert model.predict_proba(X)[:, 1].mean() == pytest.approx(y.mean(), abs=0.02)


@pytest.mark.parametrize("minority_count", [2, 5])
def test_fits_very_small_minority_class(minority_count):
    X = np.random.default_rng(0).normal(size=(300, 3))
    is_minority = np.arange(300) < minority_count
    X[is_minority] += 4
    model = fit_model(X, np.where(is_minority, "fault", "fine"))
    assert model.predict([[4, 4, 4], [0, 0, 0]]).tolist() == ["fault", "fine"]
    assert model.rare_classes_.tolist() == ["fault"]
    assert model.scores_["recall"].low < 0.6
    assert f"only {minority_count} rows" in " ".join(model.notes_)


def test_fits_fifty_classes():
    rng = np.random.default_rng(0)
    y = np.append(np.arange(49).repeat([200] + [8] * 48), 49)
    centers = 4 * rng.normal(size=(50, 6))
    model = fit_model(centers[y] + rng.normal(size=(len(y), 6)), y, model_class=TwoLearnerClassifier)
    assert (model.predict(centers) == np.arange(50)).mean() > 0.9
    assert np.allclose(model.predict_proba(centers).sum(axis=1), 1)
    assert model.threshold_ is None


def test_sparse_text_with_more_informative_words_than_feature_limit():
    rng = np.random.default_rng(0)
    y = rng.random(2000) < 0.1
    is_informative = y[:, None] & (rng.random((2000, 30)) < 0.4)
    words = np.where(is_informative, rng.integers(500, size=(2000, 30)), rng.integers(5000, size=(2000, 30)))
    X = sparse.csr_array((np.ones(words.size), (np.arange(2000).repeat(30), 200 * words.ravel())), (2000, 10**6))
    y_score = fit_model(X[:1000], y[:1000]).predict_proba(X[1000:])[:, 1]
    X_compact = X[:, ::200]
    baseline_score = LogisticRegression().fit(X_compact[:1000], y[:1000]).decision_function(X_compact[1000:])
    assert average_precision_score(y[1000:], y_score) > average_precision_score(y[1000:], baseline_score) - 0.03
    # Feature selection must not use the held-out labels.
    assert not fit_model(X[:500], rng.permutation(y[:500]), model_class=TwoLearnerClassifier).found_signal_


def test_weights_restore_base_rate_after_undersampling(holdout):
    X, y, _ = make_dataset(8000)
    keep_mask = y | (np.arange(8000) % 10 == 0)
    weights = np.where(y, 1.0, 10.0)[keep_mask]
    model = fit_model(X[keep_mask], y[keep_mask], sample_weight=weights)
    weight_column_model = fit_model(X[keep_mask].assign(cmote_weight=weights), y[keep_mask])
    assert np.array_equal(model.predict_proba(holdout.X[:99]), weight_column_model.predict_proba(holdout.X[:99]))
    assert model.predict_proba(holdout.X)[:, 1].mean() == pytest.approx(holdout.y.mean(), abs=0.01)
    assert model.scores_["base_rate"].value == pytest.approx(y.mean(), abs=0.005)
    assert model.rare_classes_.tolist() == [True]


@pytest.mark.parametrize("group_source", ["column_name", "array", "array_and_numeric_column", "detected"])
def test_memorizing_group_labels_is_not_a_signal(group_source):
    rng = np.random.default_rng(0)
    patient_ids = np.arange(100).repeat(6)
    X = pd.DataFrame(rng.normal(size=(100, 4))[patient_ids] + 0.05 * rng.normal(size=(600, 4))).add_prefix("x")
    is_numeric = group_source == "array_and_numeric_column"
    X["patient"] = patient_ids if is_numeric else [f"P{patient_id}" for patient_id in patient_ids]
    groups = {"column_name": "patient", "detected": None}.get(group_source, patient_ids)
    model = fit_model(X, (rng.random(100) < 0.2)[patient_ids], groups=groups, model_class=TwoLearnerClassifier)
    assert not model.found_signal_
    assert "patient" not in model.feature_kinds_


def test_category_confined_to_one_group_is_dropped():
    patient_ids = np.append(np.zeros(60, int), np.arange(40).repeat(5))  # the most frequent name is one patient's
    y = patient_ids > 29
    X = pd.DataFrame({"name": np.where(y, "Smith", patient_ids.astype(str))})
    model = fit_model(X, y, groups=patient_ids, model_class=TwoLearnerClassifier)
    assert model.categories_ == {"name": ["Smith"]}
    assert np.array_equal(model.predict(X), y)


@pytest.mark.parametrize("has_groups", [False, True])
def test_oversampled_duplicates_are_not_a_signal(has_groups):
    row_indices = np.append(np.arange(400), np.arange(20).repeat(5))
    X = np.random.default_rng(0).normal(size=(400, 4))[row_indices]
    model = TwoLearnerClassifier(random_state=0)
    with pytest.raises(ValueError, match="already resampled"):
        model.fit(X, row_indices < 20)
    model.set_params(allow_resampled=True).fit(X, row_indices < 20, groups=row_indices if has_groups else None)
    assert not model.found_signal_
    assert "duplicates" in " ".join(model.notes_)


def test_predicts_class_that_occurs_only_in_last_period():
    X = np.random.default_rng(0).normal(size=(600, 2))
    days = np.arange(600)
    y = np.where(days < 580, X[:, 0] > 0.8, 2)
    X[y == 2, 1] += 6
    assert fit_model(X, y, time=days).predict([[-1, 0], [2, 0], [0, 6]]).tolist() == [0, 1, 2]


def test_time_split_evaluates_on_later_rows_and_refits_on_all():
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"a": rng.normal(size=1000), "b": rng.normal(size=1000)})
    X["day"] = [dt.date(2020, 1, 1) + dt.timedelta(row) for row in range(1000)]
    y = (X.a > 1.5) | ((X.b > 1.5) & (X.index >= 900))  # "b" is informative only in the last period
    model = fit_model(X, y, time="day")
    high_b_proba, low_b_proba = model.predict_proba(pd.DataFrame({"a": 0.0, "b": [2.2, 0.0], "day": X.day.max()}))[:, 1]
    assert high_b_proba / low_b_proba > 3
    assert model.scores_["recall"].value < 0.95


@pytest.mark.parametrize(
    ("single_visit_count", "expected_note"),
    [(0, "scores on new groups may be far lower"), (80, "no fold has more than")],
)
def test_groups_that_span_all_periods_add_note(single_visit_count, expected_note):
    patient_ids = np.append(np.tile(np.arange(50), 8), 50 + np.arange(single_visit_count))
    days = np.append(np.arange(8).repeat(50), np.arange(single_visit_count) // 10)
    patient_names = [f"P{patient_id}" for patient_id in patient_ids]
    X = pd.DataFrame({"a": np.random.default_rng(0).normal(size=len(days)), "patient": patient_names})
    model = fit_model(X, patient_ids % 5 == 0, time=days, model_class=TwoLearnerClassifier)
    assert expected_note in " ".join(model.notes_)


def test_constant_columns_predict_base_rate():
    model = fit_model(np.ones((60, 2)), np.arange(60) < 12)
    assert model.predict_proba([[1, 1]])[0, 1] == pytest.approx(0.2, abs=0.02)
    assert not model.found_signal_


def test_progress_is_reported():
    X, y, _ = make_dataset(200, intercept=-2)
    calls = []
    RareEventClassifier().fit(X, y, report=lambda *args: calls.append(args))
    assert [done for stage, done, _ in calls if stage == "Fitting"] == [0, 1, 2, 3, 4, 5]


@pytest.mark.parametrize(
    ("y", "options", "message"),
    [
        (np.arange(50) < 1, {}, "True has 1 sample"),
        (np.arange(50) < 5, {"groups": np.arange(50) // 10}, "respects the groups"),
        (np.arange(50) < 5, {"sample_weight": np.arange(50) >= 5}, "class True has a sample_weight of 0"),
        (np.arange(50) < 5, {"goal": "best"}, "goal must be like .*; got 'best'"),
    ],
)
def test_invalid_input_raises(y, options, message):
    with pytest.raises(ValueError, match=message):
        fit_model(make_dataset(50).X, y, **options)


def test_missing_openmp_raises_one_line_error_in_fit_only(monkeypatch):
    original_import = builtins.__import__

    def import_without_openmp(name, *args, **kwargs):
        if name == "lightgbm":
            raise OSError("libgomp.so.1: cannot open shared object file")
        return original_import(name, *args, **kwargs)

    X, y, _ = make_dataset(200, intercept=-2)
    model = fit_model(X, y)
    monkeypatch.setattr(builtins, "__import__", import_without_openmp)
    with pytest.raises(ImportError, match=r"^[^\n]*apt-get install libgomp1[^\n]*$"):
        fit_model(X, y)
    assert len(model.predict(X)) == 200


def test_zero_weight_equals_dropping_the_row():
    X, y, _ = make_dataset(300, intercept=-2)
    is_kept = np.arange(300) % 7 > 0
    weighted_model = fit_model(X, y, sample_weight=is_kept, model_class=TwoLearnerClassifier)
    expected = fit_model(X[is_kept], y[is_kept], model_class=TwoLearnerClassifier).predict_proba(X)
    np.testing.assert_allclose(weighted_model.predict_proba(X), expected, atol=1e-3)


@pytest.mark.parametrize("row_count", [4, 8, 15])
def test_tiny_table_gives_finite_probabilities(row_count):
    X = np.random.default_rng(7).normal(size=(row_count, 2))
    assert np.isfinite(fit_model(X, np.arange(row_count) < 2).predict_proba(X)).all()


def test_recorded_seed_reproduces_unseeded_model():
    X, y, _ = make_dataset(200, intercept=-2)
    model = TwoLearnerClassifier().fit(X, y)
    repeated_model = TwoLearnerClassifier(random_state=model.validation_.seed).fit(X, y)
    np.testing.assert_array_equal(repeated_model.predict_proba(X), model.predict_proba(X))


def test_nearly_unique_strings_are_dropped_with_warning():
    X, y, _ = make_dataset(250, intercept=-2)
    X["nickname"] = [f"name{row % 215}" for row in range(250)]
    with pytest.warns(CmoteWarning, match="nickname"):
        model = fit_model(X, y, model_class=TwoLearnerClassifier)
    assert list(model.validation_.excluded_columns) == ["nickname"]


def test_warning_filters_are_unchanged_during_fit():
    X, y, _ = make_dataset(200, intercept=-2)
    fit_model(X, y)  # imports may add filters
    expected_filters = list(warnings.filters)
    observed_filters = []
    fit_model(X, y, report=lambda *_: observed_filters.append(list(warnings.filters)))
    assert all(filters == expected_filters for filters in [*observed_filters, warnings.filters])


def test_interrupt_cancels_other_threads():
    worker_started = threading.Event()
    cancelled_threads = []

    def fit_until_interrupted(data):
        if threading.current_thread() is threading.main_thread():
            worker_started.wait(timeout=30)
            raise KeyboardInterrupt
        worker_started.set()
        try:
            for _ in range(3000):
                check_cancelled()
                time.sleep(0.01)
        except CancelledError:
            cancelled_threads.append(threading.current_thread())
            raise
        return base_learners.fit_linear_model(data)

    class InterruptedClassifier(RareEventClassifier):
        def _select_learners(self):
            return {base_learners.BASELINE_NAME: fit_until_interrupted}

    X, y, _ = make_dataset(200, intercept=-2)
    with pytest.raises(KeyboardInterrupt):
        InterruptedClassifier(n_jobs=2).fit(X, y)
    assert len(cancelled_threads) == 1
