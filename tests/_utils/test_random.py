import numpy as np
from scipy import stats

from cmote._sampling.plan import allocate_counts
from cmote._utils.random import RandomStream


def test_bits_match_splitmix64():
    """The first outputs of the reference generator for the seed 1234567."""
    expected = [6457827717110365317, 3203168211198807973, 9817491932198370423]
    assert RandomStream(1234567).uniform(range(3)).tolist() == [(bits >> 11) / 2**53 for bits in expected]


def test_any_range_can_be_drawn_independently():
    stream = RandomStream.from_seed(3).spawn("name")
    np.testing.assert_array_equal(stream.uniform(range(40, 50)), stream.uniform(range(100))[40:50])
    cells = stream.normal(range(100), 7)
    np.testing.assert_array_equal(stream.normal(range(40, 50), 7), cells[40:50])
    np.testing.assert_array_equal(stream.normal_cells(np.array([5, 99]), np.array([6, 0])), cells[[5, 99], [6, 0]])


def test_draws_follow_their_distributions():
    stream = RandomStream.from_seed(0)
    assert stats.kstest(stream.uniform(range(50_000)), "uniform").pvalue > 0.01
    noise = stream.normal(range(10_000), 5)
    assert stats.kstest(noise.ravel(), "norm").pvalue > 0.01
    np.testing.assert_allclose(np.corrcoef(noise.T), np.eye(5), atol=0.04)


def test_allocated_counts_sum_to_total_without_bias():
    for seed in range(50):
        rng = np.random.default_rng(seed)
        weights = rng.random(rng.integers(1, 40))
        total = int(rng.integers(0, 500))
        counts = allocate_counts(total, weights, RandomStream(seed))
        assert counts.sum() == total
        assert np.abs(counts - total * weights / weights.sum()).max() < 1
    assert 200 < allocate_counts(500, np.ones(1000), RandomStream(0))[:500].sum() < 300
