import pickle

import imblearn.over_sampling
import imblearn.pipeline
import imblearn.under_sampling
import numpy as np
import pandas as pd
import pytest
from sklearn import config_context, pipeline
from sklearn.base import clone
from sklearn.calibration import CalibratedClassifierCV
from sklearn.callback import FitCallback
from sklearn.cluster import KMeans
from sklearn.decomposition import PCA
from sklearn.ensemble import VotingClassifier
from sklearn.exceptions import NotFittedError
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV
from sklearn.neighbors import KNeighborsClassifier
from sklearn.preprocessing import StandardScaler

from cmote import SMOTE, ImportanceUnderSampler, Pipeline, RandomOverSampler, RandomUnderSampler, make_pipeline
from tests.data import make_blobs
from tests.spies import HalvingSampler, SpyClassifier

X, y = make_blobs()
WEIGHTS = np.linspace(1, 2, len(y))


@pytest.mark.parametrize("sampler", [SMOTE(random_state=0), imblearn.over_sampling.SMOTE(random_state=0)])
def test_matches_imbalanced_learn_pipeline_with_sampler_of_either_library(sampler):
    steps = StandardScaler(), sampler, "passthrough", PCA(2), LogisticRegression()
    model = pickle.loads(pickle.dumps(clone(make_pipeline(*steps)).fit(X, y)))
    reference = clone(imblearn.pipeline.make_pipeline(*steps)).fit(X, y)
    for method in "predict", "predict_proba", "predict_log_proba", "decision_function":
        np.testing.assert_array_equal(getattr(model, method)(X), getattr(reference, method)(X))
    assert model.score(X, y, WEIGHTS) == reference.score(X, y, WEIGHTS)
    assert list(model.named_steps) == list(reference.named_steps)


@pytest.mark.parametrize(
    ("final_step", "expected"),
    [
        (SpyClassifier(), ["predict"]),
        (KMeans(), ["predict", "transform", "fit_transform", "fit_predict"]),
        (SMOTE(), ["transform", "fit_resample"]),
    ],
)
def test_exposes_only_methods_of_final_step(final_step, expected):
    methods = ["predict", "transform", "fit_transform", "fit_predict", "fit_resample", "score_samples"]
    assert [name for name in methods if hasattr(make_pipeline(SMOTE(), final_step), name)] == expected


def test_predict_before_fit_raises():
    with pytest.raises(NotFittedError):
        make_pipeline(SMOTE(), LogisticRegression()).predict(X)


def test_supports_slicing_feature_names_and_pandas_output():
    frame = pd.DataFrame(X, columns=list("abcd"))
    model = make_pipeline(StandardScaler(), SMOTE(), SpyClassifier()).set_output(transform="pandas").fit(frame, y)
    assert model[-1].X_.shape == (320, 4)
    assert isinstance(model[:-1], Pipeline)
    assert list(model[-1].X_) == list(model[:-1].get_feature_names_out()) == list(model.feature_names_in_)
    np.testing.assert_allclose(model[:-1].inverse_transform(model[:-1].transform(frame)), frame)


@pytest.mark.parametrize("container", [np.asarray, list, lambda values: pd.Series(values, np.arange(len(y))[::-1])])
@pytest.mark.parametrize("sampler_class", [RandomUnderSampler, imblearn.under_sampling.RandomUnderSampler])
def test_resamples_per_row_params_but_not_validation_sets(container, sampler_class):
    spy = SpyClassifier()
    model = Pipeline([("under", sampler_class(sampling_strategy=0.5)), ("over", RandomOverSampler()), ("spy", spy)])
    model.fit(X, y, spy__sample_weight=container(X[:, 0]), spy__X_val=X, spy__eval_set=[(X, y)])
    np.testing.assert_array_equal(spy.fit_params_["sample_weight"], spy.X_[:, 0])
    assert len(spy.X_) == 160
    assert spy.fit_params_["X_val"] is X
    assert len(spy.fit_params_["eval_set"]) == 1


def test_resamples_routed_metadata_and_applies_transform_input():
    with config_context(enable_metadata_routing=True):
        scaler = StandardScaler().set_fit_request(sample_weight=True)
        spy = SpyClassifier().set_fit_request(sample_weight="other", offset=True)
        model = make_pipeline(SMOTE(), scaler, HalvingSampler(), spy, transform_input=["offset"])
        model.fit(X, y, sample_weight=WEIGHTS, other=y + 5, offset=X)
        assert len(model.predict(X)) == len(X)
    assert scaler.n_samples_seen_ == pytest.approx(WEIGHTS[model[0].sample_indices_].sum())
    np.testing.assert_array_equal(spy.fit_params_["sample_weight"], np.where(spy.y_, 6, 10))
    np.testing.assert_array_equal(spy.fit_params_["offset"], scaler.transform(X))


@pytest.mark.parametrize(
    ("wrap", "unwrap"),
    [
        (lambda spy: spy, lambda model: model),
        (pipeline.make_pipeline, lambda model: model[-1]),
        (lambda spy: GridSearchCV(make_pipeline(SMOTE(), spy), {}, cv=2), lambda model: model.best_estimator_[-1]),
        (lambda spy: VotingClassifier([("spy", spy)]), lambda model: model.estimators_[0]),
        (
            lambda spy: CalibratedClassifierCV(pipeline.make_pipeline(spy), cv=2),
            lambda model: model.calibrated_classifiers_[0].estimator[-1],
        ),
    ],
)
@pytest.mark.filterwarnings("ignore:.*sample_weight")
def test_passes_sampler_weights_through_meta_estimators(wrap, unwrap):
    spy = unwrap(make_pipeline(HalvingSampler(), StandardScaler(), SMOTE(), wrap(SpyClassifier())).fit(X, y)[-1])
    np.testing.assert_array_equal(spy.fit_params_["sample_weight"], np.where(spy.y_, 1, 2))


def test_raises_if_weights_cannot_reach_final_step():
    with pytest.raises(ValueError, match=r"KNeighborsClassifier\.fit does not accept sample_weight"):
        make_pipeline(HalvingSampler(), KNeighborsClassifier()).fit(X, y)
    with pytest.raises(ValueError, match="SMOTE has no sample_indices_"):
        make_pipeline(imblearn.over_sampling.SMOTE(), SpyClassifier()).fit(X, y, spyclassifier__sample_weight=WEIGHTS)
    with pytest.raises(ValueError, match="as in spyclassifier__sample_weight"):
        make_pipeline(SMOTE(), SpyClassifier()).fit(X, y, sample_weight=WEIGHTS)


def test_fit_resample_composes_indices_and_weights():
    halving_sampler = HalvingSampler()
    chain = make_pipeline(halving_sampler, RandomOverSampler(), halving_sampler)
    X_resampled, y_resampled = chain.fit_resample(X, y)
    np.testing.assert_array_equal(X_resampled, X[chain.sample_indices_])
    np.testing.assert_array_equal(chain.sample_weight_, np.where(y_resampled, 1, 4))


def test_cached_sampler_is_reused_and_still_resamples_params(tmp_path):
    # The sampler is unseeded, so a second run would select different rows.
    model = make_pipeline(RandomUnderSampler(), SpyClassifier(), memory=str(tmp_path))
    first, second = (clone(model).fit(X, y, spyclassifier__offset=X[:, 0])[-1] for _ in range(2))
    np.testing.assert_array_equal(first.X_, second.X_)
    np.testing.assert_array_equal(second.fit_params_["offset"], second.X_[:, 0])


@pytest.mark.parametrize("step", [SpyClassifier(), "text", SMOTE, make_pipeline(SMOTE(), PCA())], ids=repr)
def test_rejects_invalid_intermediate_step(step):
    with pytest.raises(TypeError, match=r"Step 'first'|intermediate steps"):
        Pipeline([("first", step), ("last", SpyClassifier())]).fit(X, y)


def test_importance_weights_keep_probabilities_calibrated():
    X, y = make_blobs((5700, 300))
    model = make_pipeline(ImportanceUnderSampler(sampling_strategy={0: 600}, random_state=0), LogisticRegression())
    assert model.fit(X, y).predict_proba(X)[:, 1].mean() == pytest.approx(0.05, rel=0.15)


@pytest.mark.parametrize("has_column_names", [True, False])
@pytest.mark.parametrize("first_sampler", [SMOTE(sampling_strategy=0.3), RandomUnderSampler(sampling_strategy=0.5)])
def test_passes_identifiers_to_later_sampler(first_sampler, has_column_names):
    frame = pd.DataFrame({"row": np.arange(300.0), "x": np.sin(range(300))})
    model = make_pipeline(first_sampler, SMOTE())
    table = frame if has_column_names else frame.to_numpy()
    X_resampled, y_resampled = model.fit_resample(table, np.arange(300) % 10 == 0)
    assert (np.asarray(X_resampled)[y_resampled, 0] % 10 == 0).all()
    assert model[-1].identifiers_ == ["row" if has_column_names else 0]
    assert model[-1].carry is None


def test_discards_identifier_indices_after_transformer():
    table = np.column_stack([np.arange(len(y)), X])
    model = make_pipeline(SMOTE(sampling_strategy=0.5), PCA(2), SMOTE()).fit(table, y)
    assert model[0].identifiers_ == [0]
    assert model[2].identifiers_ == []


def make_weighted_frame():
    return pd.DataFrame(X).add_prefix("x").assign(cmote_weight=WEIGHTS)


@pytest.mark.parametrize("steps", [[], [StandardScaler()], [RandomOverSampler(random_state=0), StandardScaler()]])
def test_weight_column_gives_same_model_as_sample_weight(steps):
    frame = make_weighted_frame()
    features = frame.drop(columns="cmote_weight")
    model = make_pipeline(*steps, LogisticRegression())
    expected = clone(model).fit(features, y, logisticregression__sample_weight=WEIGHTS)
    model.fit(frame, y)
    for rows in frame, features:
        np.testing.assert_allclose(model.predict_proba(rows), expected.predict_proba(features))
        assert model.score(rows, y) == expected.score(features, y)


def test_weight_column_never_reaches_a_transformer():
    frame = make_weighted_frame()
    assert make_pipeline(StandardScaler(), PCA()).fit_transform(frame, y).shape == X.shape
    resampler = make_pipeline(StandardScaler(), RandomOverSampler())
    assert resampler.fit_resample(frame, y)[0].shape[1] == X.shape[1]
    np.testing.assert_array_equal(resampler.sample_weight_, WEIGHTS[resampler.sample_indices_])
    assert "cmote_weight" in make_pipeline(RandomUnderSampler(), RandomOverSampler()).fit_resample(frame, y)[0]


def test_weight_column_is_dropped_from_transform_input():
    frame = make_weighted_frame()
    with config_context(enable_metadata_routing=True):
        spy = SpyClassifier().set_fit_request(offset=True)
        make_pipeline(StandardScaler(), spy, transform_input=["offset"]).fit(frame, y, offset=frame)
    assert spy.fit_params_["offset"].shape == X.shape


class RecordingCallback(FitCallback):
    def __init__(self):
        self.events = []

    def setup(self, estimator, context):
        self.events.append("setup")

    def teardown(self, estimator, context):
        self.events.append("teardown")

    def on_fit_task_begin(self, estimator, context):
        self.events.append(f"begin {context.task_name}")

    def on_fit_task_end(self, estimator, context):
        self.events.append(f"end {context.task_name}")


@pytest.mark.parametrize("is_routing_enabled", [False, True])
def test_callbacks_receive_same_events_as_in_sklearn(is_routing_enabled):
    actual, expected = RecordingCallback(), RecordingCallback()
    other_steps = [("scaler", StandardScaler()), ("model", KNeighborsClassifier())]
    with config_context(enable_metadata_routing=is_routing_enabled):
        Pipeline([("sampler", SMOTE()), *other_steps]).set_callbacks(actual).fit(X, y)
        pipeline.Pipeline([("sampler", "passthrough"), *other_steps]).set_callbacks(expected).fit(X, y)
    assert actual.events == expected.events
    assert len(actual.events) == 10
