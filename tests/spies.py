"""Test doubles: a classifier that records its arguments, and a minimal third-party sampler."""

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin


class SpyClassifier(ClassifierMixin, BaseEstimator):
    """Records the arguments of `fit`, and predicts from the sign of the first feature."""

    def fit(self, X, y, sample_weight=None, offset=None, eval_set=None, X_val=None):
        self.X_ = X
        self.y_ = y
        self.classes_ = np.unique(y)
        self.fit_params_ = {"sample_weight": sample_weight, "offset": offset, "eval_set": eval_set, "X_val": X_val}
        return self

    def decision_function(self, X):
        return np.asarray(X)[:, 0]

    def predict(self, X):
        return self.classes_[(self.decision_function(X) > 0).astype(int)]


class HalvingSampler(BaseEstimator):
    """Keeps every second row of class 0, with weight 2."""

    def fit_resample(self, X, y):
        self.sample_indices_ = np.delete(np.arange(len(y)), np.flatnonzero(y == 0)[::2])
        self.sample_weight_ = np.where(y[self.sample_indices_] == 0, 2.0, 1.0)
        return X[self.sample_indices_], y[self.sample_indices_]
