import numpy as np
import pytest
from scipy import stats

from cmote import RandomUnderSampler
from cmote.under_sampling import _random_under_sampler
from tests.data import make_blobs


@pytest.mark.parametrize("replacement", [False, True])
def test_selection_is_uniform_with_exact_counts(replacement, monkeypatch):
    monkeypatch.setattr(_random_under_sampler, "_WINDOW_HALF_WIDTH", 0.1)  # the first window often misses the cutoff
    X, y = make_blobs((30, 12, 5))
    run_count = 300
    selection_counts = np.zeros(len(y))
    duplicate_count = 0
    for seed in range(run_count):
        sampler = RandomUnderSampler(sampling_strategy={0: 10, 1: 0}, replacement=replacement, random_state=seed)
        assert np.bincount(sampler.fit_resample(X, y)[1]).tolist() == [10, 0, 5]
        selection_counts += np.bincount(sampler.sample_indices_, minlength=len(y))
        duplicate_count += 15 - len(set(sampler.sample_indices_))
    assert stats.chisquare(selection_counts[y == 0]).pvalue > 0.01
    expected_duplicates = 10 - 30 * (1 - (29 / 30) ** 10) if replacement else 0
    assert duplicate_count / run_count == pytest.approx(expected_duplicates, abs=0.2)
