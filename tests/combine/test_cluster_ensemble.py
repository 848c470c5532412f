from cmote import ClusterEnsembleSampler
from tests.data import make_blobs


def test_removes_only_majority_rows_and_oversamples_boundary_rows():
    X, y = make_blobs((600, 150), 8, separation=0.3)
    sampler = ClusterEnsembleSampler(random_state=0).fit(X, y)
    assert 0 < len(sampler.removed_indices_) <= 225
    assert (y[sampler.removed_indices_] == 0).all()
    assert 0 < len(sampler.key_indices_) < 150


def test_alpha_one_puts_every_row_on_a_boundary():
    sampler = ClusterEnsembleSampler(alpha=1, random_state=0).fit(*make_blobs((600, 150), 8, separation=0.3))
    assert len(sampler.removed_indices_) == 0
    assert len(sampler.key_indices_) == 150
