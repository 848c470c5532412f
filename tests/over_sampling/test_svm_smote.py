import numpy as np
from sklearn.svm import SVC

from cmote import SVMSMOTE
from tests.data import make_blobs


def test_interpolates_borderline_and_extrapolates_safe_support_vectors():
    X, y = make_blobs((300, 60), separation=1.5)
    sampler = SVMSMOTE(scale=False, rules=None, random_state=0)
    synthetic = sampler.fit_resample(X, y)[0][len(X) :]
    seeds, partners = sampler.parents_.T
    assert set(seeds) <= set(SVC().fit(X, y).support_)
    neighbor_indices = np.square(X[seeds, None] - X).sum(axis=2).argsort()[:, 1:11]
    other_class_counts = (y[neighbor_indices] == 0).sum(axis=1)
    steps = np.median((synthetic - X[seeds]) / (X[partners] - X[seeds]), axis=1)
    assert other_class_counts.max() < 10
    assert 0 <= steps[other_class_counts >= 5].min() < steps.max() <= 1
    assert -0.5 <= steps.min() < steps[other_class_counts < 5].max() <= 0
