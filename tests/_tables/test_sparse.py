"""Sparse input keeps its format and gives the same values as dense input."""

import numpy as np
import pytest
from scipy import sparse

from cmote import CMOTE
from tests._tables.helpers import X, resample, y


@pytest.mark.parametrize("type_name", ["csr_matrix", "csc_array", "coo_matrix", "lil_array", "dok_array", "bsr_array"])
def test_sparse_format_is_preserved_and_matches_the_dense_result(type_name):
    dense = X[:300] * (X[:300] > 0)
    resampled, _, _ = resample(getattr(sparse, type_name)(dense), y[:300])
    assert type(resampled).__name__ == type_name
    np.testing.assert_array_equal(resampled.toarray(), resample(dense, y[:300])[0])


def test_millions_of_columns_are_supported():
    matrix = sparse.random_array((600, 2_000_000), density=1e-5, format="csr", rng=0)
    resampled, _, _ = resample(matrix, np.arange(600) < 50, CMOTE)
    assert (resampled[:600] != matrix).nnz == 0
    assert resampled.shape == (1100, 2_000_000)


def test_stale_canonical_format_flag_is_ignored():
    counts = sparse.csr_matrix(sparse.random_array((200, 150), density=0.1, format="csr", rng=0))
    assert counts.has_canonical_format
    counts.indices = 149 - counts.indices  # scikit-learn's CountVectorizer also renumbers columns in place
    labels = np.arange(200) < 30
    np.testing.assert_array_equal(resample(counts, labels)[0].toarray(), resample(counts.toarray(), labels)[0])


def test_explicit_zeros_in_categorical_columns_equal_implicit_zeros():
    dense = np.random.default_rng(0).integers(0, 3, (60, 100))
    labels = np.arange(60) < 15
    explicit = sparse.csr_array(dense + 1)
    explicit.data -= 1
    actual, _, actual_partners = resample(explicit, labels, categorical_features=list(range(100)))
    expected, _, expected_partners = resample(dense, labels, categorical_features=list(range(100)))
    np.testing.assert_array_equal(actual.toarray(), expected)
    np.testing.assert_array_equal(actual_partners, expected_partners)
