"""The fixed sample of a source's rows."""

import numpy as np
import pytest

from cmote._tables.source import find_absent, make_sample_indices


@pytest.mark.parametrize(("row_count", "sample_size"), [(257, 256), (2500, 1000), (10**11, 1000)])
def test_sample_indices_match_the_naive_implementation(row_count, sample_size):
    starts = [interval * row_count // sample_size for interval in range(sample_size + 1)]
    expected = [
        starts[interval] + (starts[interval + 1] - starts[interval]) * (interval**2 * 40_503 % 65_536) // 65_536
        for interval in range(sample_size)
    ]
    assert make_sample_indices(row_count, sample_size).tolist() == expected


@pytest.mark.parametrize("other_count", [0, 1, 30, 100])
def test_find_absent_matches_isin(other_count):
    rng = np.random.default_rng(0)
    indices, other_indices = (np.sort(rng.choice(100, count, replace=False)) for count in (40, other_count))
    np.testing.assert_array_equal(find_absent(indices, other_indices), np.flatnonzero(~np.isin(indices, other_indices)))
