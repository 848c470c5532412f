import numpy as np
import pytest

from cmote._neighbors.pairwise import PairwiseDistances
from tests._neighbors.cases import SearchCase


@pytest.mark.parametrize("is_sparse", [False, True])
def test_pairwise_distances_match_naive_distances(is_sparse):
    case = SearchCase("mostly zero", 0, is_sparse)
    distances = PairwiseDistances(case.metric, case.points).compute_rows(case.queries.select(slice(20)))
    np.testing.assert_array_equal(distances[:, 20:], case.expected_distances[:20, 20:])
