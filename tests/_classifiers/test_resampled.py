import numpy as np
import pandas as pd
import pytest
from sklearn import config_context
from sklearn.calibration import CalibratedClassifierCV
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import brier_score_loss, precision_score, recall_score
from sklearn.model_selection import GridSearchCV, GroupKFold, ShuffleSplit, TimeSeriesSplit
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline as make_sklearn_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

from cmote import CMOTE, SMOTE, CmoteWarning, RandomUnderSampler, ResampledClassifier, make_pipeline
from tests.data import make_blobs
from tests.spies import HalvingSampler, SpyClassifier

WEIGHT_EQUIVALENCE_REASON = "repeating rows, unlike weighting them, changes the neighbors and the class counts"


def make_classifier(**params):
    return ResampledClassifier(SMOTE(random_state=0), LogisticRegression(), **params)


@parametrize_with_checks(
    [make_classifier()],
    expected_failed_checks=lambda _: {
        "check_classifiers_train": "predict keeps the resampled decision, so it is not the argmax of predict_proba",
        "check_sample_weight_equivalence_on_dense_data": WEIGHT_EQUIVALENCE_REASON,
        "check_sample_weight_equivalence_on_sparse_data": WEIGHT_EQUIVALENCE_REASON,
    },
)
def test_sklearn_estimator_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize("estimator", [LogisticRegression(), RandomForestClassifier(25, max_depth=5, random_state=0)])
def test_probabilities_match_base_rate_and_labels_match_resampled_estimator(estimator):
    X, y = make_blobs((1900, 100), separation=0.7)
    X_test, y_test = make_blobs((9500, 500), seed=1, separation=0.7)
    model = ResampledClassifier(CMOTE(random_state=0), estimator).fit(X, y)
    uncalibrated_model = estimator.fit(*CMOTE(random_state=0).fit_resample(X, y))
    calibrated_proba = model.predict_proba(X_test)[:, 1]
    uncalibrated_proba = uncalibrated_model.predict_proba(X_test)[:, 1]
    assert calibrated_proba.mean() == pytest.approx(0.05, abs=0.01)
    assert uncalibrated_proba.mean() > 0.2
    assert brier_score_loss(y_test, calibrated_proba) < brier_score_loss(y_test, uncalibrated_proba) / 2
    np.testing.assert_array_equal(model.predict(X_test), uncalibrated_model.predict(X_test))
    assert recall_score(y_test, model.predict(X_test)) > recall_score(y_test, calibrated_proba > 0.5) + 0.3


class MarginOnlyRegression(LogisticRegression):
    """ResampledClassifier calibrates `decision_function`, which scikit-learn only does without `predict_proba`."""

    predict_proba = property()


@pytest.mark.parametrize("method", ["sigmoid", "isotonic"])
@pytest.mark.parametrize("class_sizes", [(160, 40), (160, 40, 20)])
def test_calibration_matches_sklearn(method, class_sizes):
    X, y = make_blobs(class_sizes)
    pipeline = make_pipeline(SMOTE(random_state=0), MarginOnlyRegression())
    expected = CalibratedClassifierCV(pipeline, method=method, ensemble=False).fit(X, y).predict_proba(X)
    np.testing.assert_allclose(make_classifier(method=method).fit(X, y).predict_proba(X), expected, atol=1e-6)


@pytest.mark.parametrize(("goal", "metric"), [("precision>=0.8", precision_score), ("recall>=0.8", recall_score)])
def test_goal_is_met_on_new_rows(goal, metric):
    X, y = make_blobs((9000, 1000))
    X_test, y_test = make_blobs((18000, 2000), seed=1)
    model = make_classifier(goal=goal).fit(X, np.array(["ok", "fraud"])[y])
    is_flagged = model.predict(X_test) == "fraud"
    assert metric(y_test, is_flagged) == pytest.approx(0.8, abs=0.05)
    np.testing.assert_array_equal(is_flagged, model.predict_proba(X_test)[:, 0] > model.threshold_)


def test_infeasible_goal_warns():
    with pytest.warns(CmoteWarning, match="best achievable"):
        make_classifier(goal="precision>=0.95").fit(*make_blobs(separation=0.1))


@pytest.mark.parametrize("cv", [TimeSeriesSplit(4), ShuffleSplit(3, test_size=0.3, random_state=0), GroupKFold(3), 5])
@pytest.mark.filterwarnings("ignore:The groups parameter is ignored")
def test_accepts_any_splitter_and_fewer_groups_than_folds(cv):
    X, y = make_blobs((1700, 200, 100))
    y[:450] %= 2  # class 2 is absent from the first time period
    model = make_classifier(cv=cv).fit(X, y, groups=np.array(list("abc"))[np.arange(2000) % 3])
    np.testing.assert_allclose(model.predict_proba(X).mean(axis=0), np.bincount(y) / 2000, atol=0.05)


def test_class_confined_to_one_group_raises():
    X, y = make_blobs()
    with pytest.raises(ValueError, match="holds out rows of class 1"):
        make_classifier().fit(X, y, groups=np.where(y, 9, np.arange(200) % 4))


def test_per_row_fit_params_are_resampled_and_others_passed_unchanged():
    X, y = make_blobs()
    model = ResampledClassifier(RandomUnderSampler(sampling_strategy={0: 150}), SpyClassifier())
    fit_params = model.fit(X, y, offset=X[:, 0], eval_set=[(X, y)], X_val=X).estimator_.fit_params_
    np.testing.assert_array_equal(fit_params["offset"], model.estimator_.X_[:, 0])
    assert len(fit_params["offset"]) == 190
    assert fit_params["eval_set"][0][0] is X
    assert fit_params["X_val"] is X


def test_synthetic_rows_inherit_weights_of_seed_rows():
    X, y = make_blobs()
    weights = np.random.default_rng(0).uniform(0.1, 5, len(y))
    pipeline = make_sklearn_pipeline(StandardScaler(), LogisticRegression())
    model = ResampledClassifier(SMOTE(random_state=0), pipeline).fit(X, y, sample_weight=weights)
    sampler = SMOTE(random_state=0)
    pipeline.fit(*sampler.fit_resample(X, y), logisticregression__sample_weight=weights[sampler.sample_indices_])
    np.testing.assert_array_equal(model.estimator_[-1].coef_, pipeline[-1].coef_)


def test_weights_reach_nested_estimator_and_work_with_metadata_routing():
    X, y = make_blobs()
    weights = np.linspace(0.1, 5, len(y))
    sampler = SMOTE(random_state=0, sampling_strategy={1: 100})
    expected = ResampledClassifier(sampler, LogisticRegression()).fit(X, y, weights).estimator_.coef_
    search = GridSearchCV(make_sklearn_pipeline(make_sklearn_pipeline(LogisticRegression())), {}, cv=2)
    search_model = ResampledClassifier(sampler, search).fit(X, y, weights, groups=np.arange(len(y)) // 10)
    np.testing.assert_array_equal(search_model.estimator_.best_estimator_[0][0].coef_, expected)
    with config_context(enable_metadata_routing=True):
        routed_model = ResampledClassifier(sampler, LogisticRegression()).fit(X, y, weights)
    np.testing.assert_array_equal(routed_model.estimator_.coef_, expected)


def test_sampler_weights_are_passed_to_estimator():
    X, y = make_blobs()
    model = ResampledClassifier(HalvingSampler(), SpyClassifier()).fit(X, y, 3 - y)
    assert set(model.estimator_.fit_params_["sample_weight"]) == {6, 2}
    with pytest.raises(ValueError, match=r"KNeighborsClassifier\.fit does not accept sample_weight"):
        ResampledClassifier(HalvingSampler(), KNeighborsClassifier()).fit(X, y)


def test_weight_column_is_used_as_sample_weight_and_not_as_feature():
    X, y = make_blobs()
    weights = 9.0 - 8 * y
    frame = pd.DataFrame(X, columns=list("abcd"))
    weighted_frame = frame.assign(cmote_weight=weights)
    model = make_classifier().fit(weighted_frame, y)
    expected = make_classifier().fit(frame, y, weights).predict_proba(frame)
    for X_test in frame, weighted_frame:
        np.testing.assert_allclose(model.predict_proba(X_test), expected)


@pytest.mark.parametrize("sampler", [None, "passthrough"])
def test_without_sampler_estimator_is_fitted_on_original_rows(sampler):
    X, y = make_blobs()
    weights = 1 + np.arange(len(y)) % 3
    model = ResampledClassifier(sampler, LogisticRegression()).fit(X, y, sample_weight=weights)
    np.testing.assert_allclose(model.estimator_.coef_, LogisticRegression().fit(X, y, weights).coef_)


@pytest.mark.parametrize("column_names", [list("abcd"), [10, 11, 12, 13]])
def test_reordered_columns_raise_even_if_estimator_ignores_names(column_names):
    X, y = make_blobs()
    frame = pd.DataFrame(X, columns=column_names)
    model = ResampledClassifier(SMOTE(), SpyClassifier()).fit(frame, y)
    for predict in model.predict, model.predict_proba:
        with pytest.raises(ValueError, match="same order"):
            predict(frame[column_names[::-1]])
