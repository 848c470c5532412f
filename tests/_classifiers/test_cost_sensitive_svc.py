import numpy as np
from sklearn.neighbors import NearestNeighbors
from sklearn.svm import SVC

from cmote import BorderlineSMOTE, CostSensitiveSVC
from tests.data import make_blobs


def test_equals_svc_weighted_by_same_class_neighbor_count():
    X, y = make_blobs((900, 70), 3)
    model = CostSensitiveSVC(scale=False, random_state=0).fit(X, y)
    X_resampled, y_resampled = BorderlineSMOTE(scale=False, random_state=0).fit_resample(X, y)
    neighbor_indices = NearestNeighbors().fit(X_resampled).kneighbors(return_distance=False)
    costs = (1 + (y_resampled[neighbor_indices] == y_resampled[:, None]).sum(axis=1)) / 6
    np.testing.assert_array_equal(model.costs_, costs)
    reference = SVC().fit(X_resampled, y_resampled, costs)
    np.testing.assert_allclose(model.decision_function(X), reference.decision_function(X))
