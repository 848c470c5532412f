"""CondensedNearestNeighbour, and OneSidedSelection, which shares its base class."""

import pickle

import numpy as np
import pytest

from cmote import CondensedNearestNeighbour, OneSidedSelection
from tests.data import make_blobs
from tests.under_sampling import naive


@pytest.mark.parametrize("k", [1, 2, 5])
@pytest.mark.parametrize("class_sizes", [(250, 40), (40, 250)])
@pytest.mark.parametrize("sampler_class", [CondensedNearestNeighbour, OneSidedSelection])
def test_matches_naive_implementation(sampler_class, class_sizes, k):
    X, y = make_blobs(class_sizes)
    seed_count = 3
    sampler = sampler_class(n_neighbors=k, n_seeds_S=seed_count, scale=False, random_state=0).fit(X, y)
    (store,) = sampler._stores
    initial_store = np.isin(X[:, 0], store.coordinates[: min(class_sizes) + seed_count, 0]).nonzero()[0]
    expected = naive.condense_rows(X, y, initial_store, k, is_incremental=sampler_class is CondensedNearestNeighbour)
    assert sampler.estimators_[0].n_samples_fit_ == len(expected)
    if sampler_class is OneSidedSelection:
        expected = naive.remove_tomek_links(X, y, expected, [np.argmax(class_sizes)])
    np.testing.assert_array_equal(sampler.sample_indices_, expected)


def test_pickle_contains_no_training_rows():
    X, y = make_blobs()
    pickled = pickle.dumps(CondensedNearestNeighbour(scale=False).fit(X, y))
    assert not any(row.tobytes() in pickled for row in X)
