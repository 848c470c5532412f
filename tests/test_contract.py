"""The contract that every sampler must satisfy."""

import pickle
from collections import Counter

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from imblearn.over_sampling.base import BaseOverSampler
from imblearn.under_sampling.base import BaseCleaningSampler, BaseUnderSampler
from imblearn.utils.estimator_checks import estimator_checks_generator
from scipy import sparse
from sklearn.base import clone
from sklearn.tree import DecisionTreeClassifier
from sklearn.utils.estimator_checks import parametrize_with_checks as sklearn_checks

import cmote
from cmote import combine, over_sampling, under_sampling
from cmote._registry import OVER_SAMPLERS, make_sampler
from cmote._sampling import interpolation
from cmote._tables import base as table_base
from tests.data import make_blobs, make_mixed_frame

# The synthetic rows of these methods are not on the segment between their parents.
OFF_SEGMENT_METHODS = ("cover", "distance", "svm", "smoten")
VARIANTS = [*((name, {}) for name in OVER_SAMPLERS), ("borderline", {"kind": "borderline-2"})]
# Two of imbalanced-learn's checks assert nothing unless the sampler is registered with one of its base classes.
IMBLEARN_BASE_CLASSES = {
    "over-sampling": BaseOverSampler,
    "under-sampling": BaseUnderSampler,
    "clean-sampling": BaseCleaningSampler,
}
SAMPLER_CLASSES = [
    getattr(module, name) for module in (over_sampling, under_sampling, combine) for name in module.__all__
]
for cls in SAMPLER_CLASSES:
    if cls.__name__ not in combine.__all__:
        IMBLEARN_BASE_CLASSES[cls._sampling_type].register(cls)
CHECK_PARAMS = {
    cmote.InstanceHardnessThreshold: {"estimator": DecisionTreeClassifier()},  # 100 times faster than a forest
    cmote.ClusterCentroids: {"voting": "soft"},  # "auto" differs between dense and sparse input, which a check compares
    # Two checks expect specific rows of random data in the output, which editing every class would remove.
    cmote.SMOTEENN: {"enn": cmote.EditedNearestNeighbours(sampling_strategy="majority")},
}
CHECKED_SAMPLERS = [cls(random_state=0, **CHECK_PARAMS.get(cls, {})) for cls in SAMPLER_CLASSES]


@pytest.fixture(params=VARIANTS, ids=lambda variant: variant[0] + "-2" * bool(variant[1]))
def sampler(request):
    name, params = request.param
    sampler = make_sampler(name, random_state=0, **params)
    request.node.method = name
    return sampler


def assert_class_counts(sampler, y, y_new):
    """Assert that the output size matches the fitted attributes and, unless rows were cleaned, is balanced."""
    input_counts, output_counts = Counter(y), Counter(y_new)
    assert len(y_new) == len(y) + sum(sampler.sampling_strategy_.values()) - len(sampler.removed_indices_)
    if type(sampler) not in (cmote.SMOTETomek, cmote.SMOTEENN):
        assert len(set(output_counts.values())) == 1
        assert max(output_counts.values()) == max(input_counts.values()) - len(sampler.removed_indices_)


@sklearn_checks([*CHECKED_SAMPLERS, cmote.CoveringClassifier(random_state=0), cmote.CostSensitiveSVC(random_state=0)])
def test_scikit_learn_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize(
    ("estimator", "check"),
    [pair for sampler in CHECKED_SAMPLERS for pair in estimator_checks_generator(sampler)],
    ids=lambda value: value.func.__name__ if hasattr(value, "func") else type(value).__name__,
)
def test_imbalanced_learn_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize("name", combine.__all__)
def test_combined_samplers_balance_classes_and_follow_dict_strategy(name):
    X, y = make_blobs((300, 100, 40), separation=2)
    output_counts = np.bincount(getattr(combine, name)(random_state=0).fit_resample(X, y)[1])
    assert output_counts[2] > 100
    assert output_counts[0] < 300
    assert output_counts.max() < 1.25 * output_counts.min()
    sampler = getattr(combine, name)(sampling_strategy={2: 200}, random_state=0).fit(X, y)
    assert not (y[sampler.parents_] != 2).any()


def test_original_rows_precede_synthetic_rows_with_valid_parents(sampler, request):
    X, y = make_blobs((150, 40, 12))
    X.flags.writeable = y.flags.writeable = False
    X_new, y_new = sampler.fit_resample(X, y)
    assert_class_counts(sampler, y, y_new)
    kept_indices = np.setdiff1d(np.arange(len(X)), sampler.removed_indices_)
    seeds, partners = sampler.parents_.T
    np.testing.assert_array_equal(sampler.sample_indices_, np.append(kept_indices, seeds))
    np.testing.assert_array_equal(y_new, y[sampler.sample_indices_])
    np.testing.assert_array_equal(X_new[: len(kept_indices)], X[kept_indices])
    assert np.isin(seeds, sampler.key_indices_).all()
    synthetic = X_new[len(kept_indices) :]
    assert ((X.min(axis=0) <= synthetic) & (synthetic <= X.max(axis=0))).all()
    if request.node.method not in OFF_SEGMENT_METHODS:
        directions = X[partners] - X[seeds]
        displacements = synthetic - X[seeds]
        steps = (displacements * directions).sum(axis=1) / np.maximum((directions**2).sum(axis=1), 1e-300)
        np.testing.assert_allclose(displacements, steps[:, None] * directions, atol=1e-12)
        assert ((steps >= 0) & (steps <= np.where(y[seeds] == y[partners], 1, 0.5))).all()


@pytest.mark.parametrize(
    ("class_sizes", "separation"),
    [((80, 20), 100), ((400, 6), 0), ((30, 3), 1), ((30, 2), 1), ((30, 1), 1), ((2, 1), 1), ((9, 9), 1)],
)
def test_row_count_is_exact_for_edge_case_classes(sampler, class_sizes, separation):
    X, y = make_blobs(class_sizes, separation=separation)
    X_new, y_new = sampler.fit_resample(X, y)
    assert_class_counts(sampler, y, y_new)
    assert np.isfinite(X_new).all()


@pytest.mark.parametrize("name", ["cmote", "borderline", "adasyn"])
def test_fallback_is_reported(name):
    assert make_sampler(name, random_state=0).fit(*make_blobs()).fallbacks_ == []
    (message,) = make_sampler(name, random_state=0).fit(*make_blobs((80, 20), separation=100)).fallbacks_
    assert message.startswith("Class 1: no ")


def test_mixed_frames_preserve_dtypes_in_every_library(sampler):
    X, y = make_mixed_frame()
    X_new, y_new = sampler.fit_resample(X, y)
    assert_class_counts(sampler, y, y_new)
    pd.testing.assert_series_equal(X_new.dtypes, X.dtypes)
    np.testing.assert_array_equal(X_new["is_red"], X_new["color"] == "red")
    np.testing.assert_array_equal(X_new["id"], X["id"].to_numpy()[sampler.sample_indices_])
    for convert, labels in (pl.from_pandas, pl.from_pandas(y)), (pa.Table.from_pandas, pa.array(y)):
        other, other_labels = clone(sampler).fit_resample(convert(X), labels)
        assert other.schema == convert(X).schema
        assert other.equals(convert(X_new))
        assert list(np.asarray(other_labels)) == list(y_new)


def test_sparse_input_gives_sparse_output(sampler):
    X = sparse.random_array((200, 5000), density=0.002, format="csr", rng=0)
    _, y = make_blobs()
    X_new, y_new = sampler.fit_resample(X, y)
    assert_class_counts(sampler, y, y_new)
    assert type(X_new) is type(X)
    assert X_new.nnz / X_new.shape[0] < 6 * X.nnz / X.shape[0]


def test_result_is_invariant_to_column_scale(sampler):
    X, y = make_blobs()
    scales = np.array([1, 1024, 1 / 64, 4])
    np.testing.assert_array_equal(sampler.fit_resample(X * scales, y)[0], sampler.fit_resample(X, y)[0] * scales)


def test_result_is_independent_of_threads_and_chunk_sizes(sampler, monkeypatch):
    X, y = make_mixed_frame((1300, 200))
    expected, _ = sampler.set_params(n_jobs=1).fit_resample(X, y)
    monkeypatch.setattr(table_base, "CHUNK_CELL_COUNT", 1)
    monkeypatch.setattr(interpolation, "_CHUNK_CELLS", 700)
    pd.testing.assert_frame_equal(sampler.set_params(n_jobs=3).fit_resample(X, y)[0], expected, check_exact=True)
    assert not sampler.set_params(random_state=1).fit_resample(X, y)[0].equals(expected)


def test_fitted_sampler_is_picklable(sampler):
    X, y = make_mixed_frame()
    expected, _ = sampler.fit_resample(X, y)
    restored = pickle.loads(pickle.dumps(sampler))
    np.testing.assert_array_equal(restored.parents_, sampler.parents_)
    pd.testing.assert_frame_equal(restored.fit_resample(X, y)[0], expected)


@pytest.mark.parametrize("missing_in", ["all classes", "minority"])
def test_synthetic_missing_rates_match_class(sampler, missing_in):
    if isinstance(sampler, cmote.SMOTEN):
        pytest.skip("NaN is the only repeated value here, so it wins every vote")
    if isinstance(sampler, cmote.SMOTEENN):
        pytest.skip("editing removes rows with missing values more often, because they are harder to classify")
    X, y = make_blobs((3000, 400))
    missing_mask = np.random.default_rng(1).random(X.shape) < [0.2, 0.4, 0, 1]
    X[missing_mask & ((y == 1) | (missing_in == "all classes"))[:, None]] = np.nan
    synthetic = sampler.fit_resample(X, y)[0][-len(sampler.parents_) :]
    np.testing.assert_allclose(np.isnan(synthetic).mean(axis=0), np.isnan(X[y == 1]).mean(axis=0), atol=0.05)
