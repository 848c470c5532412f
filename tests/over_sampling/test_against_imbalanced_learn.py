"""The oversamplers that imbalanced-learn also implements, compared with it."""

from collections import Counter

import imblearn.combine
import imblearn.over_sampling
import numpy as np
import pytest
from scipy.spatial.distance import cdist
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import balanced_accuracy_score
from sklearn.neighbors import NearestNeighbors

import cmote
from tests.data import make_blobs
from tests.over_sampling.helpers import EXHAUSTIVE_PARAMS, get_parent_pairs, make_coded_blobs

X, y = make_blobs((900, 70), 3)
MINORITY_INDICES = np.flatnonzero(y == 1)


def list_pairs(seeds, neighbor_indices):
    return {(seed, partner) for seed, partners in zip(seeds, neighbor_indices, strict=True) for partner in partners}


def test_smote_uses_same_neighbors():
    reference = imblearn.over_sampling.SMOTE()
    reference.fit_resample(X, y)
    neighbor_indices = MINORITY_INDICES[reference.nn_k_.kneighbors(X[MINORITY_INDICES], return_distance=False)[:, 1:]]
    sampler = cmote.SMOTE(**EXHAUSTIVE_PARAMS).fit(X, y)
    assert get_parent_pairs(sampler) == list_pairs(MINORITY_INDICES, neighbor_indices)


@pytest.mark.parametrize("kind", ["borderline-1", "borderline-2"])
def test_borderline_smote_finds_same_borderline_rows(kind):
    reference = imblearn.over_sampling.BorderlineSMOTE(kind=kind, m_neighbors=8)
    reference.fit_resample(X, y)
    sampler = cmote.BorderlineSMOTE(kind=kind, m_neighbors=8, **EXHAUSTIVE_PARAMS).fit(X, y)
    seeds = sampler.key_indices_
    np.testing.assert_array_equal(seeds, reference.in_danger_indices[1])
    candidates = MINORITY_INDICES if kind == "borderline-1" else np.arange(len(X))
    neighbor_indices = candidates[NearestNeighbors().fit(X[candidates]).kneighbors(X[seeds], 6, False)[:, 1:]]
    assert get_parent_pairs(sampler) == list_pairs(seeds, neighbor_indices)


def test_adasyn_allocates_same_counts_to_seeds():
    class ZeroStepRandomState(np.random.RandomState):
        """Makes each of imbalanced-learn's synthetic rows a duplicate of its seed."""

        def uniform(self, size):
            return np.zeros(size)

    reference_rows, _ = imblearn.over_sampling.ADASYN(random_state=ZeroStepRandomState(0)).fit_resample(X, y)
    expected_counts = np.bincount(cdist(reference_rows[len(X) :], X).argmin(axis=1), minlength=len(X))
    sampler = cmote.ADASYN(scale=False).fit(X, y)
    assert np.abs(np.bincount(sampler.parents_[:, 0], minlength=len(X)) - expected_counts).max() <= 1
    np.testing.assert_array_equal(sampler.key_indices_, np.flatnonzero(expected_counts))


def test_shrinkage_adds_same_amount_of_noise():
    noise_deviations = []
    for sampler_class in imblearn.over_sampling.RandomOverSampler, cmote.RandomOverSampler:
        sampler = sampler_class(shrinkage=0.3, sampling_strategy={1: 20_000}, random_state=0)
        X_resampled, _ = sampler.fit_resample(X, y)
        noise_deviations.append((X_resampled - X[sampler.sample_indices_])[len(X) :].std(axis=0))
    np.testing.assert_allclose(*noise_deviations, rtol=0.05)


@pytest.mark.parametrize("name", ["SMOTE", "BorderlineSMOTE", "ADASYN", "RandomOverSampler", "SMOTETomek"])
def test_parameter_names_and_defaults_match(name):
    module = imblearn.combine if name == "SMOTETomek" else imblearn.over_sampling
    assert getattr(module, name)().get_params().items() <= getattr(cmote, name)().get_params().items()


@pytest.mark.parametrize(
    ("name", "params"),
    [
        ("SMOTENC", {"categorical_features": [2, 3]}),
        ("SMOTEN", {}),
        ("SVMSMOTE", {}),
        ("KMeansSMOTE", {"cluster_balance_threshold": 0.12}),
    ],
)
def test_class_counts_and_model_scores_match(name, params):
    X_train, y_train = make_coded_blobs()
    X_test, y_test = make_coded_blobs((3000, 3000), seed=1)
    if name == "SMOTEN":
        X_train = np.round(X_train)
        X_test = np.round(X_test)

    def resample_and_score(library):
        X_resampled, y_resampled = getattr(library, name)(random_state=0, **params).fit_resample(X_train, y_train)
        model = LogisticRegression().fit(X_resampled, y_resampled)
        return y_resampled, balanced_accuracy_score(y_test, model.predict(X_test))

    labels, score = resample_and_score(cmote)
    reference_labels, reference_score = resample_and_score(imblearn.over_sampling)
    assert Counter(labels) == {0: 600, 1: 600}
    assert abs(len(reference_labels) - 1200) < 10  # its KMeansSMOTE rounds each cluster's count up
    assert score > reference_score - 0.02
