import numpy as np
import pytest
from sklearn.linear_model import LogisticRegression
from sklearn.neighbors import KNeighborsClassifier

from cmote import SMOTE, BalancedBaggingClassifier, make_pipeline
from tests.data import make_blobs, make_mixed_frame
from tests.spies import HalvingSampler, SpyClassifier


def test_every_bag_contains_a_class_of_two_rows():
    model = BalancedBaggingClassifier(n_estimators=30, max_samples=0.2, random_state=0).fit(*make_blobs((100, 2)))
    assert all(len(member.classes_) == 2 for member in model.estimators_)


def test_accepts_custom_sampler_and_estimator():
    X, y = make_mixed_frame()
    model = BalancedBaggingClassifier(LogisticRegression(), 2, sampler=SMOTE(carry="id"), max_features=0.9).fit(X, y)
    assert model.decision_function(X).shape == (200,)


def test_sampler_weights_are_passed_to_estimator():
    X, y = make_blobs()
    spy = BalancedBaggingClassifier(SpyClassifier(), 1, sampler=HalvingSampler()).fit(X, y, 3 - y).estimators_[0][-1]
    np.testing.assert_array_equal(spy.fit_params_["sample_weight"], np.where(spy.y_, 2, 6))
    with pytest.raises(ValueError, match=r"KNeighborsClassifier\.fit does not accept sample_weight"):
        BalancedBaggingClassifier(KNeighborsClassifier()).fit(X, y, 3 - y)


def test_class_labels_in_nested_params_are_encoded():
    X, y = make_blobs((160, 40))
    sampler = make_pipeline(SMOTE(sampling_strategy={2: 100}))
    estimator = make_pipeline(LogisticRegression(class_weight={1: 1, 2: 9}))
    member = BalancedBaggingClassifier(estimator, 1, sampler=sampler).fit(X, y + 1)[0]
    assert member[0][0].sampling_strategy_ == {1: 60}
    assert member[1][0].class_weight == {0: 1, 1: 9}
    assert sampler[0].sampling_strategy == {2: 100}
