"""RUSBoost: AdaBoost with random undersampling in each round."""

from collections import deque
from collections.abc import Iterator
from dataclasses import field
from typing import Any, NamedTuple, Self

import numpy as np
from scipy.special import softmax
from sklearn.base import clone
from sklearn.metrics import accuracy_score
from sklearn.tree import DecisionTreeClassifier
from sklearn.utils.validation import check_is_fitted

from cmote._utils.docstrings import inherit_docstring
from cmote._utils.param_validation import COUNT, POSITIVE, method, one_of, setting
from cmote.ensemble._base import BaseAveragingEnsemble, BaseBalancedEnsemble, copy_with_seed
from cmote.pipeline import Pipeline, make_pipeline


class _BoostingRound(NamedTuple):
    """The fitted sampler and estimator of one round, with the weight of its vote and its weighted training error."""

    sampler: Any
    estimator: Any
    vote_weight: float
    error: float


@method
class RUSBoostClassifier(BaseBalancedEnsemble):
    """AdaBoost (SAMME) that fits each member on a new random undersample.

    A member's error is measured with the classes weighted as in its training sample. A member that is no better than
    chance is discarded, and boosting continues.

    Parameters
    ----------
    estimator : classifier, default=None
        The base estimator, which must accept `sample_weight`. None means ``DecisionTreeClassifier(max_depth=1)``.
    n_estimators : int, default=50
        The maximum number of boosting rounds. Boosting stops early at a member with no training error.
    learning_rate : float, default=1.0
        The factor applied to the weight of each member.
    algorithm : {"SAMME", "deprecated"}, default="deprecated"
        Has no effect. It is accepted for compatibility with imbalanced-learn.

    Attributes
    ----------
    base_sampler_ : RandomUnderSampler
        The unfitted sampler that each round's sampler is copied from.
    samplers_ : list of RandomUnderSampler
        The fitted sampler of each member.
    pipelines_ : list of Pipeline
        Each sampler with its estimator.
    estimator_weights_ : ndarray of shape (len(estimators_),)
        The weight of each member's vote.
    estimator_errors_ : ndarray of shape (len(estimators_),)
        The weighted training error of each member.
    feature_importances_ : ndarray of shape (n_features_in_,)
        The importance of each column of `X`, if the base estimator has importances.

    References
    ----------
    .. [1] Seiffert et al., IEEE Transactions on Systems, Man, and Cybernetics A 40(1), 2010.

    Examples
    --------
    >>> X, y = [[value] for value in range(40)], [0] * 30 + [1] * 10
    >>> RUSBoostClassifier(random_state=0).fit(X, y).predict([[3], [37]]).tolist()
    [0, 1]
    """

    estimator: Any = field(default=None, kw_only=False)
    n_estimators: int = setting(50, COUNT)
    learning_rate: float = setting(1.0, POSITIVE)
    algorithm: str = setting("deprecated", one_of("SAMME", "deprecated"))

    @inherit_docstring(BaseAveragingEnsemble.fit)
    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Run up to `n_estimators` rounds of undersampling and boosting.

        Returns
        -------
        self
            The fitted ensemble.
        """
        data = self._prepare_fit(X, y, sample_weight)
        self.base_sampler_ = self._make_base_sampler()
        class_codes = data.class_codes
        other_class_count = self.n_classes_ - 1
        random_guess_error = other_class_count / self.n_classes_
        weights = np.ones(len(class_codes)) if data.weights is None else data.weights
        rounds: list[_BoostingRound] = []
        for round_index in range(self.n_estimators):
            rng = data.make_member_rng(round_index)
            sampler = copy_with_seed(self.base_sampler_, rng)
            estimator = copy_with_seed(self.estimator_, rng)
            row_indices = data.undersample_rows(sampler)
            if round_index == 0:
                sampled_counts = np.bincount(class_codes[row_indices], minlength=self.n_classes_)
                sampling_rates = (sampled_counts / np.bincount(class_codes))[class_codes]
                weights = weights * sampling_rates
            weights = weights / weights.sum()
            # Inverse-probability weights: each sampled row also represents the unsampled rows of its class.
            sampled_weights = weights[row_indices] / sampling_rates[row_indices]
            data.fit_estimator(estimator, row_indices, sampled_weights / sampled_weights.sum())
            is_misclassified = self._predict_member(estimator, data.matrix) != class_codes
            error = weights[is_misclassified].sum()
            if error == 0:  # a perfect member outvotes all earlier ones
                vote_weight = 1 + sum(earlier_round.vote_weight for earlier_round in rounds)
                rounds.append(_BoostingRound(sampler, estimator, vote_weight, 0.0))
                break
            if error < random_guess_error:
                vote_weight = self.learning_rate * np.log(other_class_count * (1 - error) / error)
                rounds.append(_BoostingRound(sampler, estimator, vote_weight, error))
                weights = np.where(is_misclassified, weights, weights * np.exp(-vote_weight))
        if not rounds:  # no member beat chance; keep the last one, without a vote
            rounds.append(_BoostingRound(sampler, estimator, 0.0, error))
        samplers, estimators, vote_weights, errors = zip(*rounds, strict=True)
        self.samplers_ = list(samplers)
        self.estimators_ = list(estimators)
        self.estimator_weights_ = np.array(vote_weights, float)
        self.estimator_errors_ = np.array(errors)
        return self

    @property
    def feature_importances_(self) -> np.ndarray:
        """The members' importances for each column of `X`, weighted by `estimator_weights_`. They sum to 1."""
        check_is_fitted(self, "estimators_")
        return self._average_importances(self.estimator_weights_ if self.estimator_weights_.any() else None)

    @property
    def pipelines_(self) -> list[Pipeline]:
        """One pipeline of fitted sampler and estimator per member."""
        return list(map(make_pipeline, self.samplers_, self.estimators_, strict=True))

    @inherit_docstring(BaseBalancedEnsemble.predict)
    def decision_function(self, X: Any) -> np.ndarray:
        """Compute the weighted mean of the members' votes.

        Returns
        -------
        ndarray of shape (n_samples,) or (n_samples, n_classes)
            The decision scores. With two classes, one score per row, which is positive for ``classes_[1]``.
        """
        return _get_last_stage(self.staged_decision_function(X))

    @inherit_docstring(BaseBalancedEnsemble.predict)
    def predict_proba(self, X: Any) -> np.ndarray:
        """Predict class probabilities as the softmax of the members' weighted votes.

        Returns
        -------
        ndarray of shape (n_samples, n_classes)
            Probabilities, in the order of `classes_`.
        """
        return self._convert_votes_to_proba(_get_last_stage(self._iter_staged_votes(X)))

    @inherit_docstring(BaseBalancedEnsemble.predict)
    def staged_decision_function(self, X: Any) -> Iterator[np.ndarray]:
        """Compute `decision_function` after each boosting round.

        Returns
        -------
        iterator of ndarray of shape (n_samples,) or (n_samples, n_classes)
            The decision scores of the first 1, 2, ... members.
        """
        return (votes[:, 1] - votes[:, 0] if self.n_classes_ == 2 else votes for votes in self._iter_staged_votes(X))

    @inherit_docstring(BaseBalancedEnsemble.predict)
    def staged_predict_proba(self, X: Any) -> Iterator[np.ndarray]:
        """Compute `predict_proba` after each boosting round.

        Returns
        -------
        iterator of ndarray of shape (n_samples, n_classes)
            The probabilities of the first 1, 2, ... members.
        """
        return map(self._convert_votes_to_proba, self._iter_staged_votes(X))

    @inherit_docstring(BaseBalancedEnsemble.predict)
    def staged_predict(self, X: Any) -> Iterator[np.ndarray]:
        """Compute `predict` after each boosting round.

        Returns
        -------
        iterator of ndarray of shape (n_samples,)
            The labels that the first 1, 2, ... members predict.
        """
        return (self.classes_[y_proba.argmax(axis=1)] for y_proba in self.staged_predict_proba(X))

    @inherit_docstring(BaseBalancedEnsemble.predict)
    def staged_score(self, X: Any, y: Any, sample_weight: Any = None) -> Iterator[float]:
        """Compute the accuracy after each boosting round.

        Parameters
        ----------
        y : array-like of shape (n_samples,)
            True labels.
        sample_weight : array-like of shape (n_samples,), default=None
            Sample weights.

        Returns
        -------
        iterator of float
            The accuracy of the first 1, 2, ... members.
        """
        return (accuracy_score(y, y_pred, sample_weight=sample_weight) for y_pred in self.staged_predict(X))

    def _make_base_estimator(self) -> Any:
        return DecisionTreeClassifier(max_depth=1) if self.estimator is None else clone(self.estimator)

    def _predict_member(self, estimator: Any, matrix: Any) -> np.ndarray:
        """Return the class codes that one member predicts for the encoded rows."""
        if self.input_encoder_.is_for_trees:
            return estimator.predict(matrix, check_input=False)
        return estimator.predict(matrix)

    def _iter_staged_votes(self, X: Any) -> Iterator[np.ndarray]:
        """Yield the weighted mean of the votes after each member, of shape (n_samples, n_classes).

        A vote is 1 for the predicted class and -1 / (n_classes - 1) for each other class.
        """
        matrix = self._encode_input(X)
        vote_vectors = (np.eye(self.n_classes_) * self.n_classes_ - 1) / (self.n_classes_ - 1)
        vote_sums = np.zeros(())
        weight_sum = 0.0
        for estimator, vote_weight in zip(self.estimators_, self.estimator_weights_, strict=True):
            vote_sums = vote_sums + vote_weight * vote_vectors[self._predict_member(estimator, matrix)]
            weight_sum += vote_weight
            yield vote_sums / (weight_sum or 1)

    def _convert_votes_to_proba(self, votes: np.ndarray) -> np.ndarray:
        return softmax(votes / (self.n_classes_ - 1), axis=1)


def _get_last_stage(stages: Iterator[np.ndarray]) -> np.ndarray:
    """Return the last item of `stages` without holding the earlier ones in memory."""
    return deque(stages, maxlen=1)[0]
