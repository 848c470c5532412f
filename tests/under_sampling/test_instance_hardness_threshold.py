import warnings

import numpy as np
import pytest
from sklearn.linear_model import LogisticRegression
from sklearn.tree import DecisionTreeClassifier

from cmote import CmoteWarning, InstanceHardnessThreshold
from tests.data import make_blobs


def test_random_state_overrides_estimator_seed():
    def select_rows(estimator_seed):
        estimator = DecisionTreeClassifier(max_features=1, random_state=estimator_seed)
        return InstanceHardnessThreshold(estimator=estimator, random_state=0).fit(*make_blobs()).sample_indices_

    np.testing.assert_array_equal(select_rows(1), select_rows(2))


def test_removes_rows_closest_to_minority():
    X, y = make_blobs((300, 60), 1, separation=2)
    sampler = InstanceHardnessThreshold(estimator=LogisticRegression(), random_state=0)
    X_resampled, y_resampled = sampler.fit_resample(X, y + 5)
    assert X_resampled[y_resampled == 5].max() < np.quantile(X[y == 0], 0.3)


def test_class_smaller_than_cv_gives_one_warning():
    sampler = InstanceHardnessThreshold(estimator=DecisionTreeClassifier(), n_jobs=1, random_state=0)
    with pytest.warns(CmoteWarning, match="fewer rows than cv=5") as caught_warnings:
        sampler.fit_resample(*make_blobs((60, 20, 1)))
    assert len(caught_warnings) == 1


def test_threaded_folds_leave_warning_filters_unchanged():
    sampler = InstanceHardnessThreshold(estimator=DecisionTreeClassifier(), random_state=0)
    X, y = make_blobs((60, 20, 3))
    sampler.fit_resample(X, y)  # imports modules, which may add filters
    expected_filters = list(warnings.filters)
    sampler.fit_resample(X, y)
    assert warnings.filters == expected_filters
