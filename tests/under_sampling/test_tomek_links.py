import numpy as np

from cmote import TomekLinks
from tests.data import make_blobs
from tests.under_sampling import naive


def test_matches_naive_implementation_on_duplicate_rows():
    X, y = make_blobs((230, 25, 50), 8, separation=0.7)
    X = (X > 0.4) * 2.0
    expected_indices = naive.remove_tomek_links(X, y, np.arange(len(y)), [0, 2])
    assert TomekLinks(scale=False).fit(X, y).sample_indices_.tolist() == expected_indices
