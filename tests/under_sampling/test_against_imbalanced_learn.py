"""The undersamplers compared with imbalanced-learn, without scaling and on rows without distance ties."""

from inspect import signature

import imblearn.combine
import imblearn.under_sampling
import numpy as np
import pytest
from imblearn.under_sampling import EditedNearestNeighbours as ReferenceENN
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import balanced_accuracy_score
from sklearn.neighbors import KNeighborsClassifier, NearestNeighbors

import cmote
from cmote.under_sampling import _neighbor_graph
from tests.data import make_blobs

DATASETS = {
    "binary": make_blobs((260, 60), 8, separation=0.5),
    "multiclass": make_blobs((70, 200, 40, 110), 8, separation=0.5),
}
COSINE_NEIGHBORS = NearestNeighbors(n_neighbors=4, metric="cosine")
EDITING_SAMPLER_NAMES = "EditedNearestNeighbours", "RepeatedEditedNearestNeighbours", "AllKNN"
EDITING_PARAMS = [
    {},
    {"kind_sel": "mode"},
    {"kind_sel": "mode", "n_neighbors": 4, "sampling_strategy": "all"},
    {"n_neighbors": 6, "sampling_strategy": "majority"},
    {"n_neighbors": NearestNeighbors(n_neighbors=3), "sampling_strategy": [0]},
]
DETERMINISTIC_CASES = [
    *((name, params) for name in EDITING_SAMPLER_NAMES for params in EDITING_PARAMS),
    ("RepeatedEditedNearestNeighbours", {"max_iter": 2, "n_neighbors": COSINE_NEIGHBORS}),
    ("AllKNN", {"allow_minority": True, "n_neighbors": 12}),
    *(("TomekLinks", {"sampling_strategy": strategy}) for strategy in ("auto", "all", "majority", "not majority")),
    ("NeighbourhoodCleaningRule", {}),
    ("NeighbourhoodCleaningRule", {"n_neighbors": 4, "threshold_cleaning": 2}),
    ("NeighbourhoodCleaningRule", {"sampling_strategy": "all"}),
    (
        "NeighbourhoodCleaningRule",
        {"edited_nearest_neighbours": ReferenceENN(n_neighbors=2), "n_neighbors": KNeighborsClassifier(5)},
    ),
    *(("NearMiss", {"version": version, "n_neighbors_ver3": 30}) for version in (1, 2, 3)),
    *(("NearMiss", {"version": version, "sampling_strategy": {0: 9, 1: 12}}) for version in (1, 2, 3)),
    ("NearMiss", {"n_neighbors": COSINE_NEIGHBORS}),
]


def get_reference_class(name):
    return getattr(imblearn.combine if name == "SMOTEENN" else imblearn.under_sampling, name)


@pytest.mark.parametrize("dataset", DATASETS)
@pytest.mark.parametrize(("name", "params"), DETERMINISTIC_CASES, ids=str)
def test_keeps_same_rows(name, params, dataset, monkeypatch):
    X, y = DATASETS[dataset]
    reference = get_reference_class(name)(**params)
    reference.fit_resample(X, y)
    # A class that imbalanced-learn empties is left unchanged by cmote.
    emptied_class_rows = np.flatnonzero(~np.isin(y, y[reference.sample_indices_]))
    expected = X[np.sort(np.append(reference.sample_indices_, emptied_class_rows))]
    monkeypatch.setattr(_neighbor_graph, "_MIN_STAGED_DIMENSION_COUNT", 1)
    for min_staged_query_count in 10**9, 1:
        monkeypatch.setattr(_neighbor_graph, "_MIN_STAGED_QUERY_COUNT", min_staged_query_count)
        sampler = getattr(cmote, name)(scale=False, rules=None, **params)
        np.testing.assert_array_equal(sampler.fit_resample(X, y)[0], expected)
        assert sampler.sampling_strategy_ == dict(reference.sampling_strategy_)
        assert getattr(sampler, "n_iter_", 0) == getattr(reference, "n_iter_", 0)
        assert sorted(getattr(sampler, "classes_to_clean_", [])) == sorted(getattr(reference, "classes_to_clean_", []))


@pytest.mark.parametrize("name", [*imblearn.under_sampling.__all__, "SMOTEENN"])
def test_parameters_attributes_and_model_scores_match(name):
    X, y = make_blobs((150, 50), separation=0.8)
    # Unless the rows are sorted by class, imbalanced-learn's CondensedNearestNeighbour skips some of them.
    X = X[y.argsort()]
    y = np.sort(y)
    X_test, y_test = make_blobs((1000, 1000), seed=1, separation=0.8)
    reference_class = get_reference_class(name)
    params = {"random_state": 0} if "random_state" in signature(reference_class).parameters else {}
    if name == "InstanceHardnessThreshold":
        params["estimator"] = LogisticRegression()
    sampler = getattr(cmote, name)(scale=False, rules=None, **params)
    reference = reference_class(**params)
    assert reference.get_params(deep=False).items() <= sampler.get_params(deep=False).items()

    results = sampler.fit_resample(X, y), reference.fit_resample(X, y)
    assert [key for key in vars(reference) if key.endswith("_") and not hasattr(sampler, key)] == []
    class_counts = [np.bincount(labels) for _, labels in results]
    np.testing.assert_allclose(*class_counts, rtol=0 if sampler._sampling_type == "under-sampling" else 0.2)
    score, reference_score = (
        balanced_accuracy_score(y_test, LogisticRegression().fit(*result).predict(X_test)) for result in results
    )
    assert score == pytest.approx(reference_score, abs=0.03)
