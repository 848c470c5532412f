import numpy as np
import pytest

from cmote import CoveringClassifier
from tests.data import make_blobs
from tests.over_sampling import naive


@pytest.mark.parametrize("seed", range(4))
def test_predict_selects_cover_with_largest_margin(seed):
    X, y = make_blobs((300, 150, 50), 2 + seed, seed)
    model = CoveringClassifier(random_state=seed).fit(X, y)
    np.testing.assert_array_equal(model.predict(X), y)

    X_test = np.random.default_rng(seed).normal(1, 3, (400, X.shape[1]))  # many rows lie outside the sphere
    scaled_train, scaled_test = ((rows - X.min(axis=0)) / np.ptp(X, axis=0) for rows in (X, X_test))
    radius = np.linalg.norm(scaled_train, axis=1).max()
    centers = naive.project_to_sphere(scaled_train)[model.covers_.centers]
    inner_products = naive.project_to_sphere(scaled_test, radius) @ centers.T
    margins = np.arccos(model.covers_.thresholds) - np.arccos(np.clip(inner_products, -1, 1))
    np.testing.assert_array_equal(model.predict(X_test), model.covers_.labels[margins.argmax(axis=1)])
