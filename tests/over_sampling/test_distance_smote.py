import numpy as np
from scipy.spatial.distance import cdist

from cmote import DistanceSMOTE
from tests.data import make_blobs


def test_interpolates_toward_mean_of_neighbors():
    X, y = make_blobs((900, 70), 3)
    minority_indices = np.flatnonzero(y == 1)
    sampler = DistanceSMOTE(scale=False, random_state=0)
    synthetic = sampler.fit_resample(X, y)[0][len(X) :]
    seeds = sampler.parents_[:, 0]
    neighbor_indices = minority_indices[np.argsort(cdist(X[seeds], X[minority_indices]))[:, 1:6]]
    np.testing.assert_array_equal(sampler.parents_[:, 1], neighbor_indices[:, 0])
    steps = (synthetic - X[seeds]) / (X[neighbor_indices].mean(axis=1) - X[seeds])
    assert np.ptp(steps, axis=1).max() < 1e-9
    assert 0 <= steps.min() < steps.max() < 1
