"""Properties that all undersamplers share."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from joblib import parallel_config
from scipy import sparse
from sklearn.cluster import DBSCAN, AgglomerativeClustering
from sklearn.tree import DecisionTreeClassifier

import cmote
from cmote._registry import UNDER_SAMPLERS, make_sampler
from cmote.under_sampling import _neighbor_graph
from tests.data import make_blobs, make_mixed_frame

# The first word of each key is the method name.
PARAMS_BY_VARIANT = {
    **{name: {} for name in UNDER_SAMPLERS if name != "importance"},
    "hardness": {"estimator": DecisionTreeClassifier(min_samples_leaf=5)},
    "near-miss 2": {"version": 2},
    "near-miss 3": {"version": 3, "n_neighbors_ver3": 1},
    "enn mode": {"kind_sel": "mode"},
    "centroids hard": {"voting": "hard"},
    "random-under replacement": {"replacement": True},
}


@pytest.fixture(params=PARAMS_BY_VARIANT)
def sampler(request):
    return make_sampler(request.param.split()[0], random_state=0, **PARAMS_BY_VARIANT[request.param])


def test_result_is_independent_of_container_labels_threads_and_chunk_size(sampler, monkeypatch):
    X, y = make_mixed_frame((500, 90, 40))
    X_resampled, y_resampled = sampler.set_params(n_jobs=1).fit_resample(X, y)
    indices = sampler.sample_indices_
    original_indices = indices[: len(indices) - len(sampler.parents_)]
    assert len(indices) < len(X)
    may_repeat_rows = {"replacement", "voting"} & sampler.get_changed_params().keys()
    assert (np.diff(original_indices) >= (0 if may_repeat_rows else 1)).all()
    pd.testing.assert_frame_equal(
        X_resampled[: len(original_indices)].reset_index(drop=True), X.iloc[original_indices].reset_index(drop=True)
    )
    assert list(y_resampled) == list(y[indices])
    if sampler._sampling_type == "under-sampling":
        assert set(y_resampled.value_counts()) == {40}

    monkeypatch.setattr("cmote._tables.base.CHUNK_CELL_COUNT", 1)
    monkeypatch.setattr(_neighbor_graph, "_MIN_PARALLEL_QUERY_COUNT", 1)
    monkeypatch.setattr(_neighbor_graph, "_MIN_STAGED_QUERY_COUNT", 1)
    monkeypatch.setattr(_neighbor_graph, "_MIN_STAGED_DIMENSION_COUNT", 1)
    integer_labels = y.map({"common": -7, "rare": 3, "rarer": 100}).to_numpy()
    with parallel_config(backend="threading"):  # processes would take seconds to start
        polars_result, _ = sampler.set_params(n_jobs=3).fit_resample(pl.from_pandas(X), integer_labels)
    assert polars_result.equals(pl.from_pandas(X_resampled))


def test_sparse_input_matches_dense_input(sampler):
    X, y = make_blobs((120, 40), 100, separation=0.2)
    X[X < 1] = 0
    X_resampled, _ = sampler.fit_resample(sparse.csr_matrix(X), y)
    assert type(X_resampled) is sparse.csr_matrix
    if isinstance(sampler, cmote.ClusterCentroids):  # in a cluster of two rows, rounding decides which is nearer
        assert X_resampled.shape == (80, 100)
        np.testing.assert_array_equal(X_resampled.toarray(), X[sampler.sample_indices_])
    else:
        np.testing.assert_array_equal(X_resampled.toarray(), sampler.fit_resample(X, y)[0])


@pytest.mark.parametrize("class_sizes", [(30, 2), (30, 1), (2, 1), (1, 1), (9, 9), (3, 2, 1)])
def test_tiny_classes_are_not_emptied(sampler, class_sizes):
    X, y = make_blobs(class_sizes)
    class_counts = np.bincount(sampler.fit_resample(X, y)[1], minlength=len(class_sizes))
    assert class_counts.all()
    if sampler._sampling_type == "clean-sampling":
        assert (class_counts <= class_sizes).all()
    else:
        assert set(class_counts) == {min(class_sizes)}


@pytest.mark.filterwarnings("default::cmote.errors.CmoteWarning")
@pytest.mark.parametrize("method", ["enn", "repeated-enn", "all-knn", "cleaning-rule", "tomek"])
def test_cleaner_keeps_class_that_it_would_empty(method):
    X = [[0], [1], [10], [11], [20], [21], [22], [40], [42], [45], [49], [54]]
    y = list("zbzcbcbbbbbb")
    with pytest.warns(cmote.CmoteWarning) as records:
        _, y_resampled = make_sampler(method, sampling_strategy=["z", "b"]).fit_resample(X, y)
    assert ["Class 'z' would lose all its rows" in str(record.message) for record in records] == [True]
    assert y_resampled.count("z") == 2
    assert 0 < y_resampled.count("b") < y.count("b")


@pytest.mark.parametrize(
    ("sampler", "message"),
    [
        (cmote.ClusterCentroids(estimator=DBSCAN()), "with the parameter n_clusters"),
        (cmote.ClusterCentroids(estimator=AgglomerativeClustering()), "must set cluster_centers_"),
        (cmote.InstanceHardnessThreshold(estimator=DBSCAN()), "a classifier with predict_proba"),
        (cmote.ClusterCentroids(within=0), "rows of any group"),
        (cmote.RandomUnderSampler(carry=[9]), "has 4 columns"),
        (cmote.NearMiss(version=4), "1, 2 or 3"),
        (cmote.NearMiss(sampling_strategy={0: 999}), "an integer from 0 to 160"),
        (cmote.AllKNN(sampling_strategy=0.5), "a list of classes"),
        (cmote.SMOTEENN(enn=cmote.TomekLinks()), "EditedNearestNeighbours"),
    ],
)
def test_error_explains_invalid_parameter(sampler, message):
    with pytest.raises(ValueError, match=message):
        sampler.fit(*make_blobs())
