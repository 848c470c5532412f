"""Integer columns of any width are interpolated without losing digits."""

from fractions import Fraction

import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy import sparse

from cmote import CoverSMOTE
from cmote._tables.dense import densify
from tests._tables.helpers import ROW_COUNT, X, resample


@pytest.mark.parametrize("dtype", ["int8", "uint8", "int16", "uint32", "int64", "uint64"])
@pytest.mark.parametrize("value_range", ["full", "top"])
def test_integers_are_interpolated_exactly(dtype, value_range):
    limits = np.iinfo(dtype)
    minimum = limits.min if value_range == "full" else limits.max - 99
    values = np.random.default_rng(0).integers(minimum, limits.max, ROW_COUNT, dtype, endpoint=True)
    resampled, seeds, partners = resample(pd.DataFrame({"float": X[:, 0], "integer": values}))
    assert resampled["integer"].dtype == dtype
    np.testing.assert_array_equal(resampled["integer"][:ROW_COUNT], values)
    synthetic = resampled[ROW_COUNT:]
    steps = (synthetic["float"].to_numpy() - X[seeds, 0]) / (X[partners, 0] - X[seeds, 0])
    for actual, start, end, step in zip(
        synthetic["integer"].tolist(), values[seeds].tolist(), values[partners].tolist(), steps, strict=True
    ):
        assert abs(actual - (start + Fraction(step) * (end - start))) <= 0.5 + abs(end - start) * 1e-9

    for container in values[:, None], sparse.csr_array(values[:, None]):
        resampled, seeds, partners = resample(container)
        synthetic = densify(resampled)[ROW_COUNT:, 0]
        assert synthetic.dtype == dtype
        assert (np.minimum(values[seeds], values[partners]) <= synthetic).all()
        assert (synthetic <= np.maximum(values[seeds], values[partners])).all()


@pytest.mark.parametrize("make_container", [np.asarray, pl.DataFrame])
def test_integers_beyond_float_precision_stay_distinct(make_container):
    offsets = np.random.default_rng(0).integers(0, 200, (ROW_COUNT, 2))
    actual, _, _ = resample(make_container(offsets + 2**62))
    np.testing.assert_array_equal(np.asarray(actual), resample(offsets)[0] + 2**62)


def test_rounding_is_unbiased():
    values = np.random.default_rng(0).integers(5, 7, ROW_COUNT)
    resampled, seeds, partners = resample(pd.DataFrame({"a": X[:, 0], "b": values}), scale=False, k_neighbors=59)
    expected = (values[seeds] + values[partners]).mean() / 2
    assert resampled["b"][ROW_COUNT:].mean() == pytest.approx(expected, abs=0.02)


def test_big_endian_integers_give_the_same_result():
    values = np.array([2**63 + row - 9 for row in range(12)], ">u8")[:, None]
    labels = np.arange(12) > 7
    np.testing.assert_array_equal(resample(values, labels)[0], resample(values.astype("<u8"), labels)[0])


@pytest.mark.parametrize("minimum", [np.int64(17 * 10**14), np.int64(17 * 10**17), np.uint64(2**64 - 4), np.uint8(7)])
def test_perturbed_sparse_integers_stay_in_range(minimum):
    dense = minimum + np.c_[np.arange(40) % 4, np.zeros(40, int)].astype(minimum.dtype)
    resampled = resample(sparse.csr_array(dense), np.arange(40) % 3 == 0, CoverSMOTE)[0].toarray()
    np.testing.assert_array_equal(resampled.min(axis=0), dense.min(axis=0))
    np.testing.assert_array_equal(resampled.max(axis=0), dense.max(axis=0))
