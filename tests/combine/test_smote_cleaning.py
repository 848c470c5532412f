import imblearn.over_sampling
import imblearn.under_sampling
import numpy as np
import pytest

from cmote import SMOTE, SMOTEENN, SMOTENC, SMOTETomek
from tests.data import make_blobs


@pytest.mark.parametrize("sampling_strategy", ["all", "auto", "majority", [0]])
def test_smotetomek_equals_smote_then_imbalanced_learn_tomek_links(sampling_strategy):
    X, y = make_blobs((400, 120, 60), 3)
    X_oversampled, y_oversampled = SMOTE(scale=False, random_state=0, k_neighbors=3).fit_resample(X, y)
    tomek = imblearn.under_sampling.TomekLinks(sampling_strategy=sampling_strategy)
    expected, _ = tomek.fit_resample(X_oversampled, y_oversampled)
    sampler = SMOTETomek(scale=False, smote=imblearn.over_sampling.SMOTE(random_state=0, k_neighbors=3), tomek=tomek)
    np.testing.assert_array_equal(sampler.fit_resample(X, y)[0], expected)
    assert len(sampler.removed_indices_) == len(X_oversampled) - len(expected) > 5


def test_smoteenn_equals_smote_then_imbalanced_learn_enn():
    X, y = make_blobs((70, 200, 40, 110), 8, separation=0.5)
    X_oversampled, y_oversampled = SMOTE(scale=False, rules=None, random_state=0).fit_resample(X, y)
    enn = imblearn.under_sampling.EditedNearestNeighbours(sampling_strategy="all", kind_sel="mode")
    enn.fit_resample(X_oversampled, y_oversampled)
    X_resampled, _ = SMOTEENN(enn=enn, scale=False, rules=None, random_state=0).fit_resample(X, y)
    np.testing.assert_array_equal(X_resampled, X_oversampled[np.sort(enn.sample_indices_)])


@pytest.mark.parametrize("sampler_class", [SMOTEENN, SMOTETomek])
def test_smote_parameter_accepts_subclass(sampler_class):
    X, y = make_blobs()
    X[:, 0] = np.arange(len(y)) % 3 * 10
    sampler = sampler_class(smote=SMOTENC([0]), random_state=0)
    assert set(sampler.fit_resample(X, y)[0][:, 0]) == {0, 10, 20}
    assert type(sampler.smote_) is SMOTENC
