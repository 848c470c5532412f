import numpy as np
import pytest
from sklearn.linear_model import LogisticRegression

from cmote import ImportanceUnderSampler
from tests.data import make_blobs, make_mixed_frame


def test_weighted_sample_estimates_full_table():
    X, y = make_blobs((20_000, 400))
    sampler = ImportanceUnderSampler(sampling_strategy="10%", random_state=0)
    X_resampled, y_resampled = sampler.fit_resample(X, y)
    weights = sampler.sample_weight_
    assert np.bincount(y_resampled).tolist() == [2000, 400]
    assert (weights[y_resampled == 1] == 1).all()
    assert weights.min() >= 1
    assert X_resampled[y_resampled == 0].mean() > 0.3  # the kept majority rows resemble the minority
    assert weights[y_resampled == 0].sum() == pytest.approx(20_000, rel=0.08)
    full_model = LogisticRegression().fit(X, y)
    sample_model = LogisticRegression().fit(X_resampled, y_resampled, weights)
    np.testing.assert_allclose(sample_model.coef_, full_model.coef_, atol=0.1)
    assert sample_model.predict_proba(X)[:, 1].mean() == pytest.approx(y.mean(), rel=0.1)


def test_result_is_independent_of_thread_count_and_chunk_size(monkeypatch):
    X, y = make_mixed_frame((1500, 400, 50))
    sampler = ImportanceUnderSampler(random_state=0, n_jobs=1).fit(X, y)
    expected_indices = sampler.sample_indices_
    expected_weights = sampler.sample_weight_
    assert set(y[expected_indices].value_counts()) == {50}
    monkeypatch.setattr("cmote._tables.base.CHUNK_CELL_COUNT", 1)
    sampler.set_params(n_jobs=3).fit(X, y)
    np.testing.assert_array_equal(sampler.sample_indices_, expected_indices)
    np.testing.assert_array_equal(sampler.sample_weight_, expected_weights)


@pytest.mark.parametrize(("counts", "expected_row_count"), [({0: 160}, 200), ({0: 0}, 40), ({0: 50, 1: 10}, 60)])
def test_extreme_target_counts(counts, expected_row_count):
    sampler = ImportanceUnderSampler(sampling_strategy=counts, random_state=0).fit(*make_blobs())
    assert len(sampler.sample_weight_) == len(sampler.sample_indices_) == expected_row_count
