import numpy as np
from sklearn.ensemble import AdaBoostClassifier

from cmote import RUSBoostClassifier
from tests.data import make_blobs


def test_boosting_continues_after_member_no_better_than_chance():
    X, y = make_blobs((950, 50), separation=0.3)
    for seed in range(5):
        assert len(RUSBoostClassifier(n_estimators=20, random_state=seed).fit(X, y).estimators_) > 10


def test_matches_adaboost_on_balanced_classes():
    X, y = make_blobs((60, 60, 60))
    model = RUSBoostClassifier(n_estimators=10, random_state=0).fit(X, y)
    reference_model = AdaBoostClassifier(n_estimators=10, random_state=0).fit(X, y)
    np.testing.assert_allclose(model.predict_proba(X), reference_model.predict_proba(X))
    np.testing.assert_allclose(list(model.staged_score(X, y)), list(reference_model.staged_score(X, y)))
