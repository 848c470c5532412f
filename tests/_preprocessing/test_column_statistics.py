"""The extrema kernels agree with a naive implementation, for any chunk boundaries."""

import numpy as np
import pytest
from scipy import sparse

from cmote._preprocessing.column_statistics import EXTREME_COUNT, compute_column_extrema
from tests._preprocessing.helpers import make_source


@pytest.mark.parametrize("make_container", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("chunk_size", [None, 97])
def test_extrema_match_the_naive_implementation(make_container, chunk_size):
    rng = np.random.default_rng(1)
    shape = 1200, 40
    X = rng.integers(-20, 20, shape) * (rng.random(shape) < rng.random(40) ** 6) + 30.0 * (np.arange(40) < 3)
    X[rng.random(shape) < 0.01] = np.nan
    X[:, 5] = np.nan
    extrema = compute_column_extrema(make_source(make_container(X), chunk_size), {})
    for index, column in enumerate(X.T):
        for end, values in enumerate([-column, column]):
            padded = sorted(set(values[~np.isnan(values)]), reverse=True) + [-np.inf] * EXTREME_COUNT
            assert extrema.extremes[end, :, index].tolist() == padded[:EXTREME_COUNT]
        assert extrema.missing_counts[index] == np.isnan(column).sum()
        assert extrema.zero_counts[index] == (column == 0).sum()
