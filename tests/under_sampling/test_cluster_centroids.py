import numpy as np
import pytest
from scipy import sparse
from sklearn.cluster import KMeans

from cmote import ClusterCentroids
from tests.data import make_blobs


def test_inertia_matches_scikit_learn_initialization():
    X, y = make_blobs((600, 60))
    inertia = ClusterCentroids(scale=False, random_state=0).fit(X, y).estimator_.inertia_
    assert inertia == pytest.approx(KMeans(60, random_state=0).fit(X[y == 0]).inertia_, rel=0.04)


@pytest.mark.parametrize("container", [np.asarray, sparse.csr_array])
def test_soft_voting_returns_cluster_means(container):
    rng = np.random.default_rng(0)
    clusters = rng.normal(size=(3, 20, 2)) * [1, 100] + [[[0, 0]], [[50, 0]], [[0, 5000]]]
    X = np.vstack([*clusters, rng.normal(size=(3, 2))])
    y = [0] * 60 + [1] * 3
    X_resampled, _ = ClusterCentroids(voting="soft", random_state=0).fit_resample(container(X), y)
    centroids = sparse.csr_array(X_resampled).toarray()[3:]
    np.testing.assert_allclose(sorted(centroids.tolist()), sorted(clusters.mean(axis=1).tolist()))
