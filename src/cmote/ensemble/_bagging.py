"""Bagging ensembles that resample the bag of each member."""

from dataclasses import field
from typing import Any, NamedTuple

import numpy as np
from sklearn.base import clone
from sklearn.ensemble import AdaBoostClassifier
from sklearn.tree import DecisionTreeClassifier
from sklearn.utils.metaestimators import available_if
from sklearn.utils.parallel import Parallel, delayed
from sklearn.utils.validation import check_is_fitted

from cmote._tables.dispatch import open_table
from cmote._utils.parallel import ThreadPool
from cmote._utils.param_validation import BOOLEAN, CALLABLE, COUNT, method, setting
from cmote.ensemble._base import (
    COUNT_OR_FRACTION,
    BaseAveragingEnsemble,
    EnsembleTrainingData,
    copy_with_seed,
    resolve_count,
)
from cmote.ensemble._input_encoder import EnsembleInputEncoder
from cmote.fitting import fit_with_weights, weights_after
from cmote.pipeline import Pipeline
from cmote.under_sampling._random_under_sampler import RandomUnderSampler


class _BootstrapParams(NamedTuple):
    """How many rows and columns each member draws, and whether with replacement. The defaults select all of them."""

    max_samples: float = 1.0
    max_features: float = 1.0
    bootstrap: bool = False
    bootstrap_features: bool = False


class _BaseBalancedBagging(BaseAveragingEnsemble):
    """Base class of ensembles whose members are pipelines of a sampler and an estimator.

    Parameters
    ----------
    n_jobs : int, default=None
        The number of joblib processes in `fit`, because the base estimator need not be thread-safe, and of threads in
        prediction. None means 1, and -1 uses every core. Results do not depend on it.

    Attributes
    ----------
    estimator_ : Pipeline
        The unfitted pipeline of sampler and classifier that each member is copied from.
    sampler_ : sampler
        The unfitted sampler in `estimator_`.
    estimators_features_ : list of ndarray
        The indices of the encoded columns that were drawn for each member.
    feature_importances_ : ndarray of shape (n_features_in_,)
        The members' mean importance of each column of `X`. Defined only if the base estimator has importances.
    """

    @property
    def feature_importances_(self) -> np.ndarray:
        """The members' mean importance of each column of `X`, normalized to sum to 1."""
        check_is_fitted(self, "estimators_")
        return self._average_importances()

    @available_if(lambda self: hasattr(self._make_base_estimator(), "decision_function"))
    def decision_function(self, X: Any) -> np.ndarray:
        """Compute the mean of the members' decision functions, if the base estimator has one.

        Parameters
        ----------
        X : array-like, sparse matrix or dataframe of shape (n_samples, n_features)
            Rows with the columns of `fit`, in the same order.

        Returns
        -------
        ndarray of shape (n_samples,) or (n_samples, n_classes)
            The decision scores. With two classes, only those of ``classes_[1]``.
        """

        def compute_member_scores(member_index: int, matrix: Any) -> np.ndarray:
            classifier = self.estimators_[member_index][-1]
            return classifier.decision_function(matrix[:, self.estimators_features_[member_index]])

        return self._average_members(compute_member_scores, self._encode_input(X))

    def _get_bootstrap_params(self) -> _BootstrapParams:
        return _BootstrapParams()

    def _get_member_importances(self, member_index: int) -> np.ndarray:
        importances = self.estimators_[member_index][-1].feature_importances_
        column_count = len(self.input_encoder_.source_columns)
        return np.bincount(self.estimators_features_[member_index], importances, column_count)

    def _make_thread_pool(self) -> ThreadPool:
        return ThreadPool(self.n_jobs or 1)

    def _fit_members(self, data: EnsembleTrainingData, member_indices: range) -> None:
        self.sampler_ = self._make_base_sampler(getattr(self, "sampler", None))
        self.estimator_: Any = Pipeline([("sampler", self.sampler_), ("classifier", self.estimator_)])
        params = self._get_bootstrap_params()
        for name, available_count in zip(("max_samples", "max_features"), data.matrix.shape, strict=True):
            value = getattr(params, name)
            if resolve_count(value, available_count) > available_count:
                raise ValueError(f"{name} must be <= {available_count}; got {value}.")
        members = Parallel(self.n_jobs, verbose=self.verbose)(
            delayed(_fit_member)(data, self.input_encoder_, self.estimator_, params, index) for index in member_indices
        )
        self._store_members(["estimators_", "estimators_samples_", "estimators_features_"], member_indices, members)

    def _predict_member_proba(self, member_index: int, matrix: Any) -> np.ndarray:
        classifier = self.estimators_[member_index][-1]
        matrix = matrix[:, self.estimators_features_[member_index]]
        if hasattr(classifier, "predict_proba"):
            return self._expand_to_all_classes(classifier.predict_proba(matrix), classifier.classes_)
        return np.eye(self.n_classes_)[classifier.predict(matrix)]


@method
class BalancedBaggingClassifier(_BaseBalancedBagging):
    """Bagging classifier that resamples each bag before fitting the base estimator.

    The bags are stratified, so each contains at least one row of every class.

    Parameters
    ----------
    estimator : classifier, default=None
        The base estimator. None means `DecisionTreeClassifier`.
    n_estimators : int, default=10
        The number of members.
    max_samples : int or float, default=1.0
        The number (int) or fraction (float) of rows in each bag, before resampling.
    max_features : int or float, default=1.0
        The number (int) or fraction (float) of encoded columns for each member.
    bootstrap : bool, default=True
        Whether to draw the rows of a bag with replacement.
    bootstrap_features : bool, default=False
        Whether to draw the columns with replacement.
    oob_score : bool or callable, default=False
        Whether to compute the out-of-bag accuracy. A callable ``metric(y_true, y_pred)`` replaces accuracy.
    sampler : sampler, default=None
        The sampler that is applied to each bag. None means `RandomUnderSampler`.
    sampling_strategy : str, float, dict or callable, default="auto"
        Any value other than "auto" overrides the `sampling_strategy` of the sampler.
    replacement : bool, default=False
        Whether the default sampler draws with replacement. Ignored if `sampler` is set.

    Attributes
    ----------
    oob_score_ : float
        The out-of-bag score. Defined only if `oob_score` is set.
    oob_decision_function_ : ndarray of shape (n_samples, n_classes)
        The out-of-bag probabilities, with NaN for a row that is in every bag. Defined only if `oob_score` is set.

    Examples
    --------
    >>> from cmote import SMOTE
    >>> X, y = [[value] for value in range(40)], [0] * 30 + [1] * 10
    >>> BalancedBaggingClassifier(sampler=SMOTE(), random_state=0).fit(X, y).predict([[3], [37]]).tolist()
    [0, 1]
    """

    estimator: Any = field(default=None, kw_only=False)
    n_estimators: int = field(default=10, kw_only=False, metadata={"constraint": COUNT})
    max_samples: float = setting(1.0, COUNT_OR_FRACTION)
    max_features: float = setting(1.0, COUNT_OR_FRACTION)
    bootstrap: bool = setting(True, BOOLEAN)
    bootstrap_features: bool = setting(False, BOOLEAN)
    oob_score: Any = setting(False, BOOLEAN | CALLABLE)
    sampler: Any = None

    def _make_base_estimator(self) -> Any:
        return DecisionTreeClassifier() if self.estimator is None else clone(self.estimator)

    def _get_bootstrap_params(self) -> _BootstrapParams:
        return _BootstrapParams(self.max_samples, self.max_features, self.bootstrap, self.bootstrap_features)


@method
class EasyEnsembleClassifier(_BaseBalancedBagging):
    """Ensemble of AdaBoost classifiers, each fitted on all minority rows and a random undersample of the others.

    Parameters
    ----------
    n_estimators : int, default=10
        The number of members.
    estimator : classifier, default=None
        The base estimator. None means `AdaBoostClassifier`.

    References
    ----------
    .. [1] Liu, Wu and Zhou, IEEE Transactions on Systems, Man, and Cybernetics B 39(2), 2009.

    Examples
    --------
    >>> X, y = [[value] for value in range(40)], [0] * 30 + [1] * 10
    >>> EasyEnsembleClassifier(3, random_state=0).fit(X, y).predict([[3], [37]]).tolist()
    [0, 1]
    """

    n_estimators: int = field(default=10, kw_only=False, metadata={"constraint": COUNT})
    estimator: Any = field(default=None, kw_only=False)

    def _make_base_estimator(self) -> Any:
        return AdaBoostClassifier() if self.estimator is None else clone(self.estimator)


def _fit_member(
    data: EnsembleTrainingData,
    input_encoder: EnsembleInputEncoder,
    base_pipeline: Pipeline,
    params: _BootstrapParams,
    member_index: int,
) -> tuple[Pipeline, np.ndarray, np.ndarray]:
    """Draw, resample and fit one bag. Return the fitted pipeline, the bag's row indices and its column indices."""
    row_count, column_count = data.matrix.shape
    rng = data.make_member_rng(member_index)
    sampler = copy_with_seed(base_pipeline[0], rng)
    classifier = copy_with_seed(base_pipeline[1], rng)
    drawn_column_count = resolve_count(params.max_features, column_count)
    column_indices = np.sort(rng.choice(column_count, drawn_column_count, params.bootstrap_features))
    bag_size = resolve_count(params.max_samples, row_count)
    bag_indices = _draw_stratified_bag(data.class_codes, bag_size, params.bootstrap, rng)
    bag_weights = None if data.weights is None else data.weights[bag_indices]
    if type(sampler) is RandomUnderSampler:
        row_indices = data.undersample_rows(sampler, bag_indices)
        data.fit_estimator(classifier, row_indices, weights_after(sampler, bag_weights), column_indices)
    else:  # resample before encoding, so that synthetic rows have valid categories
        X, y = sampler.fit_resample(data.table.take(bag_indices).native, data.class_codes[bag_indices])
        matrix = input_encoder.transform(open_table(X))[:, column_indices]
        fit_with_weights(classifier, matrix, y, weights_after(sampler, bag_weights))
    return Pipeline([("sampler", sampler), ("classifier", classifier)]), bag_indices, column_indices


def _draw_stratified_bag(class_codes: np.ndarray, bag_size: int, replace: bool, rng: np.random.Generator) -> np.ndarray:
    """Return about `bag_size` sorted row indices, in the class proportions of `class_codes` and at least 1 per class.

    An unstratified draw could miss a small class entirely.
    """
    cumulative_counts = np.bincount(class_codes).cumsum() * bag_size // len(class_codes)
    draw_counts = np.maximum(np.diff(cumulative_counts, prepend=0), 1)
    class_draws = [
        rng.choice(np.flatnonzero(class_codes == code), draw_count, replace)
        for code, draw_count in enumerate(draw_counts)
    ]
    return np.sort(np.concatenate(class_draws))
