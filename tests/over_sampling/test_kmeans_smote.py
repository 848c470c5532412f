import numpy as np
from sklearn.cluster import KMeans

from cmote import KMeansSMOTE
from tests.data import make_blobs


def test_interpolates_within_clusters_and_favors_low_density():
    rng = np.random.default_rng(0)
    clusters = [(0, 1, 300), (30, 1, 20), (60, 3, 20)]
    X = np.vstack([rng.normal(center, deviation, (row_count, 2)) for center, deviation, row_count in clusters])
    sampler = KMeansSMOTE(kmeans_estimator=KMeans(3, n_init=3, random_state=0)).fit(X, np.arange(340) >= 300)
    is_in_low_density_cluster = sampler.parents_ >= 320
    assert (is_in_low_density_cluster[:, 0] == is_in_low_density_cluster[:, 1]).all()
    assert is_in_low_density_cluster.mean() > 0.8


def test_default_parameters_need_no_fallback():
    assert KMeansSMOTE(random_state=0).fit(*make_blobs((2000, 40), separation=0.2)).fallbacks_ == []
