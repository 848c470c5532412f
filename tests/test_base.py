"""The sampler base classes: sampling strategies, input validation and output containers."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow.dataset
import pytest
from imblearn.utils import check_sampling_strategy
from scipy import sparse
from sklearn.neighbors import NearestNeighbors

from cmote import CMOTE, SMOTE, SMOTENC, BorderlineSMOTE, CmoteWarning, CoverSMOTE, RandomUnderSampler
from tests.data import make_blobs, make_mixed_frame

X, y = make_blobs((90, 30, 10))


@pytest.mark.filterwarnings("ignore:After over-sampling")
@pytest.mark.parametrize(
    "strategy", ["auto", "minority", "not minority", "not majority", "all", {1: 50, 0: 100}, lambda y: {2: len(y)}]
)
def test_sampling_strategy_matches_imbalanced_learn(strategy):
    sampler = CMOTE(sampling_strategy=strategy)
    _, y_new = sampler.fit_resample(X, y)
    expected = check_sampling_strategy(strategy, y, "over-sampling")
    assert sampler.sampling_strategy_ == dict(expected)
    assert np.bincount(y_new).tolist() == [count + expected.get(code, 0) for code, count in enumerate((90, 30, 10))]


@pytest.mark.parametrize(("ratio", "counts"), [(0.5, [90, 45, 45]), (0.25, [90, 30, 22]), (1, [90, 90, 90])])
def test_ratio_strategy_supports_multiple_classes(ratio, counts):
    assert np.bincount(CMOTE(sampling_strategy=ratio).fit_resample(X, y)[1]).tolist() == counts


def make_frame_with_value(value):
    """Return X as a frame, with `value` in row 17 of column "c"."""
    values = X.copy()
    values[17, 2] = value
    return pd.DataFrame(values, columns=list("abcd"))


@pytest.mark.parametrize(
    ("params", "features", "labels", "message"),
    [
        ({}, X, np.zeros(130), "only one class"),
        ({}, make_frame_with_value(-np.inf), y, "'c' contains infinity, in row 17"),
        ({"scale": False}, make_frame_with_value(1e200), y, "'c' contains 1e.200, too large"),
        ({}, X, y[1:], "130 rows but y has 129 labels"),
        ({}, X, X[:, 0], "continuous"),
        ({}, X, np.arange(130), "looks continuous or like an ID"),
        ({}, X, np.where(np.arange(130) % 50 == 7, np.nan, y), "missing .* in 3 rows, first in row 7"),
        ({}, X, pd.array([*y[:-1], None], "Int8"), "missing .* in 1 row, first in row 129"),
        ({}, X[:, 0], y, "Reshape"),
        ({}, X[:0], y[:0], "0 sample"),
        ({"k_neighbors": 0}, X, y, "k_neighbors must be an integer >= 1; got 0"),
        ({"select": "size"}, X, y, "select must be 'count' or 'density'"),
        ({"max_density": float("nan")}, X, y, "max_density"),
        ({"sampling_strategy": "majority"}, X, y, "sampling_strategy must be"),
        ({"sampling_strategy": 0.01}, X, y, "Raise the ratio above 0.111"),
        ({"sampling_strategy": {1: 5}}, X, y, "must be an integer >= 30"),
        ({"sampling_strategy": {7: 50}}, X, y, "names the class 7"),
        ({"carry": ["colr"]}, *make_mixed_frame(), "Did you mean 'color'"),
        ({"carry": ["a"]}, X, y, "no column names"),
        ({"carry": [4]}, X, y, "has 4 columns"),
        ({"carry": [0, 1, 2, 3]}, X, y, "X has no feature columns"),
    ],
)
def test_invalid_input_raises_descriptive_error(params, features, labels, message):
    with pytest.raises(ValueError, match=message):
        CMOTE(**params).fit_resample(features, labels)


@pytest.mark.parametrize("params", [{"sampling_strategy": {1: 10**13}}, {"rate": 10**12}, {"rate": 10**30}])
def test_oversized_output_raises_memory_error(params):
    with pytest.raises(MemoryError, match="GB of memory"):
        CMOTE(**params).fit_resample(X, y)


def test_lazy_frames_are_rejected():
    frame = pl.DataFrame(X)
    for lazy_frame in frame.lazy(), pyarrow.dataset.dataset(frame.to_arrow()):
        with pytest.raises(TypeError, match=r"not in memory.*cmote resample"):
            CMOTE().fit_resample(lazy_frame, y)


def test_column_name_as_y_is_rejected():
    with pytest.raises(ValueError, match="one label per row; got the scalar 'fraud'"):
        CMOTE().fit_resample([[0], [1]], "fraud")


@pytest.mark.parametrize("container", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
def test_neighbors_estimator_sets_k_and_metric(metric, container):
    rows = np.pad(X, ((0, 0), (0, 100)))
    rows[np.flatnonzero(y == 1)[0]] = 0
    neighbors = NearestNeighbors(n_neighbors=3, metric=metric)
    sampler = SMOTE(k_neighbors=neighbors, sampling_strategy={1: 2000}, scale=False, random_state=0).fit(
        container(rows), y
    )
    members = np.flatnonzero(y == 1)
    expected = members[neighbors.fit(rows[members]).kneighbors(n_neighbors=2)[1]]
    for seed, partners in zip(members[1:], expected[1:], strict=True):
        assert set(sampler.parents_[sampler.parents_[:, 0] == seed, 1]) == set(partners)
    assert sampler.nn_k_.get_params() == neighbors.get_params()


@pytest.mark.parametrize(
    ("k", "m", "message"),
    [
        (NearestNeighbors(metric="manhattan"), 9, "Euclidean or cosine.*manhattan"),
        (NearestNeighbors(p=1), 9, "Euclidean or cosine.*p=1"),
        (NearestNeighbors(n_neighbors=1), 9, "2 or more"),
        (NearestNeighbors(metric="cosine"), NearestNeighbors(), "one metric"),
        (NearestNeighbors(metric="cosine"), 9, "'color' is categorical"),
    ],
)
def test_unsupported_neighbors_estimator_is_rejected(k, m, message):
    with pytest.raises(ValueError, match=message):
        BorderlineSMOTE(k_neighbors=k, m_neighbors=m).fit(*make_mixed_frame())


@pytest.mark.parametrize("columns", [["float"], slice(None)])
def test_selected_rows_preserve_pandas_index(columns):
    frame, labels = make_mixed_frame()
    frame.index = labels.index = pd.MultiIndex.from_arrays([frame["color"], frame.index % 7], names=["a", "b"])
    frame = frame.loc[:, columns]
    sampler = RandomUnderSampler(random_state=0)
    X_new, y_new = sampler.fit_resample(frame, labels)
    pd.testing.assert_frame_equal(X_new, frame.iloc[sampler.sample_indices_])
    pd.testing.assert_series_equal(y_new, labels.iloc[sampler.sample_indices_])


@pytest.mark.parametrize("sampler_class", [SMOTE, RandomUnderSampler])
def test_three_dimensional_input_preserves_sample_shape(sampler_class):
    expected, _ = sampler_class(random_state=0).fit_resample(X, y)
    np.testing.assert_array_equal(
        sampler_class(random_state=0).fit_resample(X.reshape(-1, 2, 2), y)[0], expected.reshape(-1, 2, 2)
    )


@pytest.mark.parametrize("percentage", ["0%", "0.0%", "00%"])
def test_zero_percent_is_rejected(percentage):
    with pytest.raises(ValueError, match="sampling_strategy must be"):
        RandomUnderSampler(sampling_strategy=percentage).fit(X, y)


@pytest.mark.parametrize("method_name", ["fit", "fit_resample"])
def test_warning_is_attributed_to_the_caller(method_name):
    with pytest.warns(CmoteWarning) as caught:
        getattr(SMOTE(k_neighbors=20), method_name)(X, y)
    assert {warning.filename for warning in caught} == {__file__}


def test_subclass_hook_of_a_mixin_is_called():
    class Tagged:
        def __init_subclass__(cls, tag, **kwargs):
            super().__init_subclass__(**kwargs)
            cls.tag = tag

    class TaggedSMOTE(SMOTE, Tagged, tag="custom"):
        pass

    assert TaggedSMOTE.tag == "custom"


@pytest.mark.parametrize("sampler", [CoverSMOTE(), SMOTENC("auto"), CMOTE()], ids=repr)
def test_missing_rate_of_a_category_stays_within_three_points(sampler):
    rng = np.random.default_rng(1)
    is_positive = rng.random(5000) < 0.1
    frame = pd.DataFrame(rng.normal(size=(5000, 3)), columns=list("abc"))
    is_missing = rng.random(5000) < np.where(is_positive, 0.3, 0.01)
    frame["color"] = pd.Series(rng.choice(["red", "blue"], 5000)).mask(is_missing)
    resampled, _ = sampler.set_params(random_state=0).fit_resample(frame, is_positive)
    assert resampled["color"][5000:].isna().mean() == pytest.approx(is_missing[is_positive].mean(), abs=0.03)
