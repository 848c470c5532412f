import numpy as np
import pytest

from cmote._classifiers.rare_event.screening import Residuals


@pytest.mark.parametrize("seed", range(3))
def test_z_scores_match_the_sum_over_all_pairs_of_rows(seed):
    rng = np.random.default_rng(seed)
    residuals = Residuals(rng.normal(size=200), rng.random(200), rng.integers(10, size=200))
    all_bins = rng.integers([[1], [5], [150]], size=(3, 200))
    expected = []
    for bins in all_bins:
        is_pair = np.triu((bins[:, None] == bins) & (residuals.folds[:, None] != residuals.folds))
        terms = (
            is_pair * np.outer(residuals.values, residuals.values) / (1 + np.bincount(bins, residuals.variances))[bins]
        )
        expected.append(terms.sum() / np.sqrt((terms**2).sum()))
    assert residuals.compute_z_scores(all_bins) == pytest.approx(expected)
