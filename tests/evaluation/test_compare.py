import gc
import json
import pickle
import sys
import tracemalloc
import warnings
import weakref
from concurrent.futures import ThreadPoolExecutor

import imblearn.over_sampling
import imblearn.pipeline
import imblearn.under_sampling
import numpy as np
import polars as pl
import pytest
import sklearn
import threadpoolctl
from scipy import sparse
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.compose import make_column_transformer
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import f1_score
from sklearn.model_selection import KFold, cross_validate
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder, StandardScaler
from sklearn.svm import LinearSVC
from sklearn.tree import DecisionTreeClassifier

import cmote
from cmote import compare
from cmote._registry import METHODS
from cmote.evaluation import _executor
from cmote.metrics._fold_scores import METRICS
from tests.evaluation.tables import make_blobs, make_mixed_table

FAST_PARAMS = {"methods": ["smote"], "classifiers": ["c45"], "folds": 3, "repeats": 1, "n_jobs": 1}


def run_compare(X, y, **params):
    return compare(X, y, **{**FAST_PARAMS, **params})


def get_errors(comparison):
    return {(result.method, result.classifier): result.error for result in comparison.results if result.error}


def test_scores_match_imbalanced_learn_pipeline():
    X, y = make_blobs()
    sampler = imblearn.over_sampling.SMOTE(random_state=1)
    model = make_pipeline(StandardScaler(), LogisticRegression())
    comparison = run_compare(X, y, methods=[sampler], classifiers=[model])
    metrics = ["precision", "recall", "f1", "roc_auc", "average_precision"]
    pipeline = imblearn.pipeline.make_pipeline(sampler, StandardScaler(), LogisticRegression())
    splits = [(fold.train, fold.test) for fold in comparison.folds]
    expected = cross_validate(pipeline, X, y, cv=splits, scoring=metrics)
    for name in metrics:
        assert comparison.results[1].get_fold_scores(name) == pytest.approx(expected[f"test_{name}"])


def test_test_rows_are_never_fitted_and_each_fold_is_resampled_once():
    sampler_inputs = []

    class RecordingSampler(BaseEstimator):
        def fit_resample(self, X, y):
            sampler_inputs.append(set(X[:, 0]))
            return X, y

    class SpyClassifier(ClassifierMixin, BaseEstimator):
        def fit(self, X, y, sample_weight=None):
            self.training_values_ = set(X[:, 0])
            self.classes_ = np.unique(y)
            return self

        def predict(self, X):
            assert not self.training_values_ & set(X[:, 0])
            return np.zeros(len(X), dtype=int)

    X, y = make_blobs()
    comparison = run_compare(
        X,
        y,
        methods=["weights", "threshold", "smote", RecordingSampler()],
        classifiers=[SpyClassifier(), SpyClassifier()],
    )
    assert not get_errors(comparison)
    assert sampler_inputs == [set(X[fold.train, 0]) for fold in comparison.folds]


@pytest.mark.parametrize("metric", METRICS)
def test_pure_noise_gets_no_recommendation(metric):
    X, y = make_blobs(600, 60, shift=0, seed=list(METRICS).index(metric))
    methods = ["weights", "threshold", "smote", "cmote"]
    comparison = run_compare(X, y, methods=methods, classifiers=["c45", "logistic"], metric=metric, folds=5)
    assert (comparison.verdict.method, comparison.verdict.code) == (None, None)
    assert all(
        abs(result.get_mean_score("roc_auc") - 0.5) < 0.13 for result in comparison.results if result.fold_count == 5
    )


def test_all_runs_every_applicable_sampler():
    comparison = run_compare(*make_blobs(120, 20), methods="all", folds=2)
    assert not get_errors(comparison)
    assert METHODS.keys() - set(comparison.to_frame()["method"]) == {"smotenc", "smoten"}
    assert comparison.to_frame()["roc_auc"].min() > 0.6


def test_defaults_include_rare_event_unless_lightgbm_is_unavailable(monkeypatch):
    params = {"methods": None, "classifiers": None, "folds": 2}
    comparison = run_compare(*make_blobs(120, 20), **params)
    assert not get_errors(comparison)
    assert [result.method for result in comparison.results if result.classifier == "rare-event"] == ["none"]
    monkeypatch.setitem(sys.modules, "lightgbm", None)
    without_lightgbm = run_compare(*make_blobs(120, 20), **params | {"methods": []})
    assert [result.classifier for result in without_lightgbm.results] == ["logistic", "c45", "boosting"]
    assert "LightGBM cannot be loaded" in " ".join(without_lightgbm.notes)


def test_results_do_not_depend_on_n_jobs_or_backend(monkeypatch):
    X, y = make_blobs(150, 20)
    params = {"methods": ["threshold", "cmote", "smote"], "classifiers": ["logistic", DecisionTreeClassifier()]}
    expected_json = run_compare(X, y, **params).to_json()
    assert run_compare(X, y, **params | {"n_jobs": 3}).to_json() == expected_json
    monkeypatch.setattr(_executor, "_MIN_MEASUREMENT_SECONDS", 0)
    monkeypatch.setattr(_executor, "_MIN_SECONDS_FOR_PROCESSES", 0)
    monkeypatch.setattr(_executor, "_MIN_CPU_UTILIZATION", 2)
    assert run_compare(X, y, **params | {"n_jobs": 2}).to_json() == expected_json


def test_failed_method_is_reported_and_others_continue():
    failing_sampler = imblearn.over_sampling.SMOTE(k_neighbors=500)
    comparison = run_compare(*make_blobs(), methods={"broken": failing_sampler, "smote": "smote"})
    assert list(get_errors(comparison)) == [("broken", "c45")]
    assert "broken failed: ValueError" in str(comparison)
    entry = json.loads(comparison.to_json(), parse_constant=pytest.fail)["results"][1]
    assert (entry["status"], entry["roc_auc"]) == ("failed", None)


@pytest.mark.parametrize("convert", [pl.DataFrame.to_pandas, pl.DataFrame.to_arrow])
def test_scores_do_not_depend_on_container(convert):
    X, y = make_mixed_table()
    params = {"methods": ["weights", "threshold", "smote"], "classifiers": ["c45", "logistic"]}
    expected = run_compare(X, y, **params)
    assert not get_errors(expected)
    for actual_result, expected_result in zip(
        run_compare(convert(X), y.to_list(), **params).results, expected.results, strict=True
    ):
        assert actual_result.scores == pytest.approx(expected_result.scores, abs=0.02)


def test_identifier_group_and_time_columns_are_not_features():
    X, y = make_mixed_table()
    params = {"classifiers": ["c45", "logistic", "boosting"], "group": "SHOP"}
    comparison = run_compare(X, y, **params)
    assert comparison.dataset.ignored_columns == ["row", "ticket", "shop"]
    without_columns = run_compare(X.drop("row", "ticket", "shop"), y, **params | {"group": X["shop"]})
    assert comparison.to_frame().equals(without_columns.to_frame())
    assert (
        run_compare(X, y, keep=["row"]).results[0].get_mean_score("roc_auc")
        > 0.95
        > comparison.results[0].get_mean_score("roc_auc")
    )
    by_time = run_compare(X, y, time="day")
    assert "day" in by_time.dataset.ignored_columns
    assert all(X["day"][fold.train].max() < X["day"][fold.test].min() for fold in by_time.folds)


@pytest.mark.parametrize(
    "perturb",
    [
        lambda ids: ids[::-1],
        lambda ids: np.r_[ids[:-3], ids[:3]],
        lambda ids: np.roll(ids, 30),
        lambda ids: np.r_[np.nan, ids[1:]],
    ],
    ids=["descending", "duplicated", "concatenated", "missing value"],
)
def test_irregular_identifier_does_not_leak_label(perturb):
    rng = np.random.default_rng(0)
    ids = np.cumsum(rng.integers(1, 3, 300))
    X = pl.DataFrame({"record": perturb(ids), "income": rng.permutation(7 * ids)})
    comparison = compare(X, np.arange(300) < 30, methods=["weights"], classifiers=["c45"], n_jobs=1)
    assert comparison.dataset.ignored_columns == ["record"]
    assert comparison.verdict.method is None


def test_sampler_keep_applies_to_all_candidates():
    rank = np.arange(300.0)
    X = pl.DataFrame({"order": rank, "x": np.sin(rank)})
    sampler = cmote.SMOTE(keep=["order"])
    dataset = compare(X, rank < 30, methods=[sampler], classifiers=["c45"], folds=2, repeats=1, n_jobs=1).dataset
    assert (dataset.ignored_columns, dataset.get_sampler_params()) == ([], {"keep": ["order"]})


def test_mixed_type_column_fails_no_fold():
    X = [[np.sin(row), row % 5 if row else "?"] for row in range(100)]
    assert not get_errors(compare(X, np.arange(100) < 30, methods=["smote"], classifiers=["c45"], repeats=1, n_jobs=1))


def test_duplicate_rows_share_a_fold_unless_cv_splits_them():
    X = np.tile(np.random.default_rng(0).normal(size=(300, 4)), (4, 1))
    y = np.tile(np.arange(300) < 60, 4)
    params = {"methods": ["weights"], "classifiers": ["c45"], "n_jobs": 1}
    assert compare(X, y, **params).verdict.method is None
    assert "75% of the rows are exact" in compare(X, y, cv=KFold(3), **params).verdict.reason


def test_excluded_column_is_named_in_a_warning():
    with pytest.warns(cmote.CmoteWarning, match="Excluded as identifiers: 'row', 'ticket'"):
        run_compare(*make_mixed_table())


def test_pos_label_selects_the_scored_class():
    X, y = make_blobs(600, 150, shift=0.5)
    comparison = run_compare(X, y, methods=[], classifiers=["logistic", "rare-event"], goal="recall>=0.9", pos_label=0)
    assert not get_errors(comparison)
    assert "The positive class is '0'" in comparison.notes[0]
    for result in comparison.results[1:]:
        assert result.get_mean_score("recall") == pytest.approx(0.9, abs=0.06)
        assert result.get_mean_score("precision") > np.mean(y == 0)
    with pytest.raises(ValueError, match="pos_label=7 is not among"):
        run_compare(X, y, pos_label=7)


def test_rare_event_uses_free_text_and_the_hour_of_the_time_column():
    rng = np.random.default_rng(0)
    times = np.datetime64("2024-01-01T00:00") + np.sort(rng.integers(0, 500_000, 900)).astype("timedelta64[m]")
    y = times.astype("datetime64[h]").astype(int) % 24 < 4
    texts = [" ".join([*rng.choice(["my", "order", "was", "late", "again"], 9), "stolen" * int(label)]) for label in y]
    X = pl.DataFrame({"noise": rng.normal(size=900), "message": texts, "sent": times.astype(str)})
    params = {"methods": [], "classifiers": ["logistic", "rare-event"], "folds": 2}
    for table, extra_params in (X.drop("sent"), {}), (X.drop("message"), {"time": "sent"}):
        comparison = run_compare(table, y, **params, **extra_params)
        logistic, rare_event = (result.get_mean_score("roc_auc") for result in comparison.results)
        assert logistic < 0.65 < 0.9 < rare_event
        assert "carry" not in comparison.verdict.code
    assert run_compare(X.drop("sent"), y, **params, text_features=None).verdict.method is None


def test_workers_get_the_scikit_learn_configuration():
    X, y = make_blobs()
    classifier = make_pipeline(
        StandardScaler(), make_column_transformer(("passthrough", ["column_0"])), LogisticRegression()
    )
    with sklearn.config_context(transform_output="pandas"):
        comparison = run_compare(pl.DataFrame(X).to_pandas(), y, classifiers=[classifier, "logistic"], n_jobs=2)
    assert not get_errors(comparison)


def test_concurrent_comparisons_leave_process_state_unchanged():
    X, y = make_blobs(120, 20)
    expected_json = run_compare(X, y, classifiers=["logistic"]).to_json()
    expected_state = list(warnings.filters), threadpoolctl.threadpool_info()
    with ThreadPoolExecutor(4) as executor:
        results = list(executor.map(lambda _: run_compare(X, y, classifiers=["logistic"], n_jobs=2), range(8)))
    assert {result.to_json() for result in results} == {expected_json}
    assert (warnings.filters, threadpoolctl.threadpool_info()) == expected_state


def test_generated_code_keeps_user_objects_alive_only_while_it_exists():
    def transform(X):
        return X

    X, y = make_blobs(shift=2)
    code = run_compare(X, y, classifiers=[make_pipeline(FunctionTransformer(transform), LogisticRegression())])
    code = code.verdict.code
    reference = weakref.ref(transform)
    del transform
    gc.collect()
    exec(code, {"X": X, "y": y})
    assert pickle.loads(pickle.dumps(code)) == code
    del code
    gc.collect()
    assert reference() is None


def test_third_party_estimators_get_encoded_table_only_if_needed():
    X, y = make_mixed_table()
    by_name = make_pipeline(make_column_transformer((OneHotEncoder(), ["member"])), LogisticRegression())
    methods = ["threshold", imblearn.under_sampling.RandomUnderSampler(), cmote.SMOTE(sampling_strategy={"fraud": 60})]
    comparison = run_compare(
        X.to_pandas(), y, methods=methods, classifiers=[by_name, KNeighborsClassifier(), LinearSVC()]
    )
    assert not get_errors(comparison)
    assert "encoded for KNeighborsClassifier, LinearSVC," in " ".join(comparison.notes)
    assert comparison.results[-1].get_mean_score("roc_auc") > 0.7
    assert np.isnan(comparison.results[-1].get_mean_score("brier"))
    assert not get_errors(run_compare(X, y, methods=[imblearn.over_sampling.SMOTE()]))


def test_notes_report_reduced_fold_count_and_duplicates():
    X, y = make_blobs(100, 3)
    comparison = run_compare(np.vstack([X, X[y == 0][:7]]), [*y, *[0] * 7], folds=5)
    assert (len(comparison.folds), comparison.dataset.duplicate_count) == (3, 7)
    assert "3 folds, not 5" in str(comparison)
    assert "duplicate rows: 7" in str(comparison)


def test_multiclass_with_tiny_classes():
    X, y = make_blobs()
    labels = np.array(["a", "b"], dtype=object)[y]
    labels[:2], labels[2] = "pair", "single"
    comparison = run_compare(
        X, labels, methods=["weights", "threshold", "cmote"], classifiers=["c45", "logistic", "boosting"]
    )
    assert not get_errors(comparison)
    assert "'pair' (2), 'single' (1)" in " ".join(comparison.notes)


def test_sparse_and_high_cardinality_input_is_not_densified(monkeypatch):
    X, y = make_blobs(2000, 100, shift=2)
    wide = sparse.hstack([sparse.random_array((2000, 1_000_000), density=1e-5, rng=0), X], format="csr")
    high_cardinality = pl.DataFrame({"x": X[:, 0], "word": [f"w{row // 2}" for row in range(2000)]})
    # Warm up, so that imports and kernel loading are not measured.
    run_compare(high_cardinality, y)
    run_compare(wide[:, -9:], y)
    for table, max_megabytes in ((wide, 200), (high_cardinality, 12)):  # dense copies take 16,000 MB and 16 MB
        tracemalloc.start()
        comparison = run_compare(table, y, classifiers=["c45", "logistic"], folds=2)
        peak_bytes = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        assert not get_errors(comparison)
        assert comparison.results[2].get_mean_score("roc_auc") > 0.8
        assert peak_bytes < max_megabytes * 1e6


@pytest.mark.parametrize(
    ("params", "message"),
    [
        ({"methods": ["smoke"]}, "Unknown method 'smoke'"),
        ({"methods": {"none": "smote"}}, "reserved names"),
        ({"classifiers": []}, "at least one"),
        ({"classifiers": [LogisticRegression]}, "an object with predict"),
        ({"metric": "acuracy"}, "average_precision"),
        ({"metric": f1_score}, "make_scorer"),
        ({"goal": "precision>0.8"}, "goal must be"),
        ({"time_limit": 0}, "seconds > 0"),
        ({"cv": 3}, "cv cannot be combined"),
        (
            {"cv": [(np.arange(240), np.arange(50))] * 2, "folds": None, "repeats": None},
            "50 rows in both the training and the test",
        ),
        ({"folds": 1}, "folds must be an integer >= 2"),
        ({"group": "shops"}, "Did you mean 'shop'"),
        ({"group": [1, 2]}, "240 rows"),
        ({"group": np.arange(240) < 36}, "at least 2 groups"),
        ({"time": "town"}, "time must be numeric or datetime"),
        ({"time": "amount"}, "time is missing in 27 rows"),
        ({"carry": make_mixed_table()[0].columns}, "no feature columns"),
    ],
)
def test_invalid_params_raise(params, message):
    with pytest.raises(ValueError, match=message):
        run_compare(*make_mixed_table(), **params)


def test_invalid_data_raises():
    X, y = make_blobs()
    for table, labels, message in [
        (X, 0 * y, "one class"),
        (X, y[1:], "299"),
        (np.where(X > 3, np.inf, X), y, "nfinit"),
    ]:
        with pytest.raises(ValueError, match=message):
            run_compare(table, labels)


def test_target_column_in_features_raises():
    X, y = make_mixed_table()
    y = y.alias("label")
    for labels in y, y == "fraud":
        with pytest.raises(ValueError, match="still contains the target 'label'"):
            run_compare(X.with_columns(y), labels)
    assert "label" in run_compare(X.with_columns(y), y, carry="label").dataset.ignored_columns
    assert run_compare(
        X.with_columns(label=pl.int_range(pl.len()) % 3), y
    ).results  # a feature that only shares the name


def test_already_resampled_table_raises():
    X, y = make_mixed_table()
    with pytest.raises(ValueError, match="already resampled"):
        run_compare(X.with_columns(cmote_new=False), y)
    comparison = run_compare(*cmote.SMOTE(random_state=0).fit_resample(*make_blobs()), allow_resampled=True)
    assert "Warning: This table seems to be already resampled" in comparison.verdict.reason


def make_coded_table():
    """Return (X, y) with two float columns and three columns of integer category codes."""
    X, y = make_blobs(200, 30)
    codes = np.random.default_rng(0).integers(0, 4, (3, len(y)))
    return pl.DataFrame({"a": X[:, 0], "b": X[:, 1], "c": codes[0], "d": codes[1], "e": codes[2]}), y


def test_column_masks_indices_and_names_are_equivalent():
    X, y = make_coded_table()
    frames = []
    for carry in (["d"], [3], [False, False, False, True, False]):
        comparison = compare(X, y, carry=["e"], **FAST_PARAMS | {"methods": [cmote.SMOTE(carry=carry)]})
        assert comparison.dataset.ignored_columns == ["d", "e"]
        frames.append(comparison.to_frame())
    assert all(frame.equals(frames[0]) for frame in frames)


def test_categorical_features_accepts_all():
    X, y = make_coded_table()
    X = X.select("c", "d", "e")
    assert compare(X, y, categorical_features="all", **FAST_PARAMS).dataset.categorical_columns == X.columns
    methods = {"name": "smoten", "object": cmote.SMOTEN()}
    _, by_name, by_object = compare(X, y, categorical_features=["c"], **FAST_PARAMS | {"methods": methods}).results
    assert by_object.error is None
    assert np.array_equal(by_name.scores, by_object.scores)
