"""With `within`, every row that contributes to a synthetic row belongs to one group."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy import sparse

from cmote import CMOTE, SMOTE, BorderlineSMOTE, ClusterCentroids, CmoteWarning, CoverSMOTE
from cmote._registry import OVER_SAMPLERS, get_sampler_class
from cmote._sampling.streaming_executor import StreamingExecutor
from cmote._tables.stream_source import BatchSource
from cmote._utils.parallel import ThreadPool

pytestmark = pytest.mark.filterwarnings("ignore::cmote.errors.CmoteWarning")
ROW_COUNT = 900


@pytest.fixture
def visits():
    """Patient IDs are too large for float64 to distinguish. `height` is constant within each patient."""
    rng = np.random.default_rng(0)
    patient = rng.integers(0, 60, ROW_COUNT)
    y = rng.choice(3, ROW_COUNT, p=[0.75, 0.17, 0.08])
    X = pd.DataFrame(
        {
            "patient": np.where(patient, 2**62 + patient, 0),
            "height": rng.normal(size=60)[patient],
            "pulse": rng.normal(size=ROW_COUNT) + y,
            "dose": np.where(rng.random(ROW_COUNT) < 0.3, np.nan, rng.normal(size=ROW_COUNT)),
        }
    )
    return X, y


@pytest.mark.parametrize(
    "sampler",
    [
        *(get_sampler_class(name)() for name in OVER_SAMPLERS),
        BorderlineSMOTE(kind="borderline-2"),
        CMOTE(neighbors="key"),
    ],
    ids=repr,
)
def test_both_parents_belong_to_one_group(sampler, visits):
    X, y = visits
    synthetic = sampler.set_params(within="patient", random_state=0).fit_resample(X, y)[0][-len(sampler.parents_) :]
    seeds, partners = sampler.parents_.T
    assert (X.patient.to_numpy()[sampler.parents_] == synthetic.patient.to_numpy()[:, None]).all()
    assert np.allclose(synthetic.height, X.height[seeds])
    assert sampler.sampling_strategy_[2] > 300
    assert (seeds != partners).mean() > 0.4 or not sampler.needs_distances


def test_partners_are_nearest_within_group():
    rng = np.random.default_rng(0)
    y = np.arange(2000) < 60
    X = np.column_stack([np.arange(2000) % 4, rng.normal(size=2000)])
    for seed, partner in np.unique(SMOTE(k_neighbors=1, within=[0]).fit(sparse.csr_array(X), y).parents_, axis=0):
        candidates = [row for row in range(60) if row != seed and X[row, 0] == X[seed, 0]]
        assert partner == min(candidates, key=lambda row: abs(X[row, 1] - X[seed, 1]))


def test_cover_smote_perturbations_stay_within_group():
    """Each ward's rows lie on a separate line, so a difference between rows of the other ward would leave it."""
    rng = np.random.default_rng(0)
    y = np.arange(600) < 100
    ward = np.arange(600) % 2
    values = rng.normal(size=600)
    X = np.column_stack([ward, values, np.where(ward, values, -values)])
    synthetic = CoverSMOTE(within=0, rules=None, random_state=0).fit_resample(X, y)[0][600:]
    unclipped = synthetic[(abs(synthetic[:, 1:]) < 2).all(axis=1)]
    assert np.allclose(unclipped[:, 2], np.where(unclipped[:, 0], unclipped[:, 1], -unclipped[:, 1]))


def test_singleton_groups_are_not_seeds_and_are_reported():
    site = ["x", "x", "y", "y", "y"] + ["x"] * 9
    patient = ["a", "a", "a", None, None] + ["b"] * 9
    X, y = pl.DataFrame({"site": site, "patient": patient, "v": np.arange(14.0) ** 2}), [1] * 5 + [0] * 9
    sampler = SMOTE(within=["site", "patient"], k_neighbors=1)
    with pytest.warns(CmoteWarning, match="Class 1: rows that are alone in their group are not seeds .3 in total"):
        sampler.fit(X, y)
    assert sorted(sampler.parents_.tolist()) == [[0, 1], [0, 1], [1, 0], [1, 0]]
    assert len(CMOTE(within=["site", "patient"], rate=3, max_count=9).fit(X, y).parents_) == 6


def test_invalid_within_raises(visits):
    X, y = visits
    with pytest.raises(ValueError, match="No group defined by within has two rows of class 1"):
        CoverSMOTE(within="pulse").fit(X, y)
    with pytest.raises(ValueError, match="Did you mean 'patient'"):
        SMOTE(within="patint").fit(X, y)
    with pytest.raises(ValueError, match="a cluster may contain rows of any group"):
        ClusterCentroids(within="patient").fit(X, y)


@pytest.mark.parametrize("sampler", [CoverSMOTE(), BorderlineSMOTE(kind="borderline-2")], ids=repr)
def test_streaming_matches_in_memory_result(sampler, visits):
    X, y = pl.from_pandas(visits[0].astype({"patient": str})), visits[1]
    expected = sampler.set_params(within="patient", random_state=0).fit_resample(X, y)
    frame = X.with_columns(y=y)
    source = BatchSource(lambda names: frame[names or frame.columns].iter_slices(97), frame.columns, "y", ThreadPool(1))
    executor = StreamingExecutor(sampler.make_plan(sampler.encode_source(source)), source)
    assert executor.generate_batch(range(executor.synthetic_count), ThreadPool(1))[0].equals(
        expected[0].with_columns(y=expected[1])[ROW_COUNT:]
    )
