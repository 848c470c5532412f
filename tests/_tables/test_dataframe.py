"""Categorical and passthrough columns behave the same in every container and dtype."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy import sparse

from cmote import CMOTE, SMOTE, CoverSMOTE
from cmote._tables.dense import densify
from cmote._tables.dispatch import open_table
from tests._tables.helpers import ROW_COUNT, X, resample


@pytest.mark.parametrize("sampler_class", [SMOTE, CoverSMOTE])
def test_one_hot_columns_stay_valid(sampler_class):
    one_hot = np.eye(4)[np.random.default_rng(0).integers(0, 4, ROW_COUNT)]
    resampled, _, _ = resample(np.hstack([X, one_hot]), sampler_class=sampler_class, k_neighbors=40)
    assert np.isin(resampled[:, 2:], (0, 1)).all()
    assert (resampled[:, 2:].sum(axis=1) == 1).all()


@pytest.mark.parametrize("make_container", [np.asarray, sparse.csr_array, pd.DataFrame])
def test_passthrough_columns_are_copied_from_the_seed_and_do_not_affect_distances(make_container):
    ids = np.arange(ROW_COUNT) * 1e6
    ids[5] = np.inf
    expected, seeds, _ = resample(X)
    resampled, _, _ = resample(make_container(np.column_stack([ids, X])), carry=[0])
    resampled = np.asarray(densify(resampled))
    np.testing.assert_array_equal(resampled[:, 1:], expected)
    np.testing.assert_array_equal(resampled[ROW_COUNT:, 0], ids[seeds])


def test_result_does_not_depend_on_the_dtype_of_a_categorical_column():
    def resample_numeric_column(categories, **params):
        return resample(pd.DataFrame({"a": X[:, 0], "b": categories}), sampler_class=CMOTE, **params)[0]["a"]

    codes = np.random.default_rng(0).integers(0, 2, ROW_COUNT)
    expected = resample_numeric_column(codes)
    for categories in codes == 1, np.array(["no", "yes"])[codes], pd.Categorical(codes * 7):
        np.testing.assert_array_equal(resample_numeric_column(categories), expected)
    np.testing.assert_array_equal(resample_numeric_column(codes * 7.5, categorical_features=["b"]), expected)


def test_all_categorical_row_is_copied_from_one_parent():
    rng = np.random.default_rng(0)
    frame = pl.DataFrame(
        {"many": rng.integers(0, 900, ROW_COUNT).astype(str), "few": rng.choice(["a", "b"], ROW_COUNT)}
    )
    resampled, seeds, partners = resample(frame, sampler_class=CMOTE)
    rows = frame.rows()
    for row, seed, partner in zip(resampled[ROW_COUNT:].rows(), seeds, partners, strict=True):
        assert row in (rows[seed], rows[partner])


@pytest.mark.parametrize("dtype", ["Int64", "category", pd.SparseDtype(float, 0)], ids=str)
def test_get_column_returns_only_the_rows_of_a_view(dtype):
    table = open_table(pd.DataFrame({"a": pd.Series([4, None, 0, 7], dtype=dtype), "b": list("wxyz")}))
    view = table.take(np.array([3, 1, 2])).take(np.array([1, 0]))
    column = view.get_column(0)
    assert column.compute_missing_mask().tolist() == [True, False]
    assert column.data[1] == table.get_column(0).data[3]


def test_views_reuse_converted_values_only_under_the_same_encodings():
    table = open_table(pl.DataFrame({"a": [1, 2, 3], "b": ["x", "y", "z"]}))
    view = table.take(np.array([2, 0]))
    encodings = table.build_encodings()
    assert table.to_values(encodings).tolist() == [[1, 0], [2, 1], [3, 2]]
    assert view.to_values(encodings).tolist() == [[3, 2], [1, 0]]
    other_encodings = open_table(pl.DataFrame({"a": [1], "b": ["z"]})).build_encodings()
    assert view.to_values(other_encodings).tolist() == [[3, 0], [1, -1]]
