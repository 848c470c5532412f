from cmote import NearMiss


def test_version_3_completes_short_shortlist_with_version_1():
    X = [[0], [6], [9], [20], [40], [10], [11], [12]]
    y = [0] * 5 + [1] * 3
    sampler = NearMiss(version=3, n_neighbors_ver3=1).fit(X, y)
    assert sampler.sample_indices_.tolist() == [1, 2, 3, 5, 6, 7]
    assert "version 1 selects the other 2" in sampler.fallbacks_[0]
