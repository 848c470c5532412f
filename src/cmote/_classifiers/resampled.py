"""A meta-estimator that resamples during `fit` and calibrates its probabilities to the original class rates."""

import warnings
from collections.abc import Mapping
from typing import Any, NamedTuple, Self

import numpy as np
from scipy.special import logit
from sklearn import config_context
from sklearn.base import BaseEstimator, ClassifierMixin, MetaEstimatorMixin, clone
from sklearn.calibration import CalibratedClassifierCV
from sklearn.frozen import FrozenEstimator
from sklearn.model_selection import check_cv
from sklearn.utils import get_tags
from sklearn.utils.validation import check_consistent_length, check_is_fitted, validate_data

from cmote._preprocessing.input_mixin import TableInputMixin
from cmote._tables.base import Table
from cmote._tables.dispatch import open_table
from cmote._tables.labels import EncodedLabels, check_multiple_classes
from cmote._utils.docstrings import inherit_docstring
from cmote._utils.param_validation import is_integer
from cmote._utils.warning_filters import ignore_warnings
from cmote.errors import CmoteWarning
from cmote.fitting import (
    compute_class_margins,
    drop_weight_column,
    find_per_row_params,
    fit_with_weights,
    get_sample_indices,
    multiply_weights,
    take_rows,
    validate_sample_weight,
    weights_after,
)
from cmote.metrics._threshold import OperatingPoint, choose_operating_point, parse_goal
from cmote.model_selection._split import make_folds
from cmote.model_selection._training_spec import read_weight_column

_MIN_PROBABILITY = 1e-4  # probabilities of exactly 0 or 1 have infinite log-odds


class _TrainingData(NamedTuple):
    """The validated arguments of `ResampledClassifier.fit`."""

    table: Table
    labels: EncodedLabels
    weights: np.ndarray | None
    fit_params: dict[str, Any]


class ResampledClassifier(ClassifierMixin, MetaEstimatorMixin, TableInputMixin, BaseEstimator):
    """Classifier that fits an estimator on resampled rows and returns calibrated probabilities.

    Resampling happens only in `fit`. The probabilities are calibrated on held-out original rows, so they match the
    class rates before resampling. `predict` does not necessarily return the most probable class.

    Parameters
    ----------
    sampler : sampler, "passthrough" or None
        An object with `fit_resample`. It receives the raw table, so put any encoders in `estimator`. None and
        "passthrough" disable resampling.
    estimator : classifier
        The classifier or pipeline to fit. It must have `decision_function` or `predict_proba`.
    goal : str, default=None
        The objective of the decision threshold: "f1", "f2", "g_mean", "mcc", or a string such as "precision>=0.8",
        "recall>=0.9", "top=1%" or "cost=20". With None, `predict` returns the prediction of `estimator_`, which
        resampling shifts toward the minority class.
    cv : int, cross-validation splitter or iterable, default=5
        The inner folds for calibration and threshold selection. Each costs one more fit.
    method : str, default="sigmoid"
        The calibration method of `CalibratedClassifierCV`, such as "sigmoid" or "isotonic".

    Attributes
    ----------
    sampler_ : sampler or None
        The sampler, fitted on all training rows.
    estimator_ : classifier
        The estimator, fitted on the output of `sampler_`.
    calibrated_ : CalibratedClassifierCV
        The mapping from the scores of `estimator_` to probabilities.
    operating_point_ : OperatingPoint or None
        The decision rule for `goal`, or None without a goal.
    threshold_ : float or None
        With a goal and two classes, the minority class is predicted where its probability exceeds this value.
    classes_ : ndarray of shape (n_classes,)
        The class labels.
    columns_ : sequence
        The column names seen in `fit`, or a range if they had none.
    n_features_in_ : int
        The number of columns seen in `fit`.
    feature_names_in_ : ndarray of shape (n_features_in_,)
        The column names seen in `fit`. Defined only if they are all strings.

    Examples
    --------
    >>> from sklearn.datasets import make_classification
    >>> from sklearn.linear_model import LogisticRegression
    >>> from cmote import SMOTE
    >>> X, y = make_classification(2000, weights=[0.9], class_sep=0.5, random_state=1)
    >>> model = ResampledClassifier(SMOTE(random_state=0), LogisticRegression()).fit(X[:1000], y[:1000])
    >>> print(f"{model.predict_proba(X[1000:])[:, 1].mean():.1f} {model.predict(X[1000:]).mean():.1f}")
    0.1 0.3
    """

    def __init__(
        self, sampler: Any, estimator: Any, *, goal: str | None = None, cv: Any = 5, method: str = "sigmoid"
    ) -> None:
        self.sampler = sampler
        self.estimator = estimator
        self.goal = goal
        self.cv = cv
        self.method = method

    def fit(self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None, **params: Any) -> Self:
        """Calibrate on inner folds, then fit the sampler and the estimator on all rows.

        Parameters
        ----------
        X : array-like, sparse matrix or dataframe of shape (n_samples, n_features)
            Training rows. A `cmote_weight` column is not a feature: it is multiplied into the sample weights.
        y : array-like of shape (n_samples,)
            Class labels, with at least 2 rows per class.
        sample_weight : array-like of shape (n_samples,), default=None
            Sample weights. A synthetic row gets the weight of its seed row.
        groups : array-like of shape (n_samples,), default=None
            Group labels for the inner folds. With an integer `cv`, no group is on both sides of a split.
        **params : dict
            Passed to every `fit` of the estimator. Parameters with one value per row are resampled with the rows.

        Returns
        -------
        self
            The fitted classifier.
        """
        if self.goal is not None:
            parse_goal(self.goal)  # reject an invalid goal before any fitting
        table, labels = self._validate_training_data(X, y)
        weights = validate_sample_weight(sample_weight, table.row_count)
        if (column_weights := read_weight_column(table, labels)) is not None:
            weights = multiply_weights(column_weights, weights)
            table, labels = self._validate_training_data(drop_weight_column(X), y)
        check_consistent_length(table.native, labels.codes, groups)
        check_multiple_classes(labels.classes)
        if labels.counts.min() < 2:
            label = labels.classes[labels.counts.argmin()]
            raise ValueError(f"Calibration requires at least 2 samples per class; class {label!r} has 1 sample.")
        data = _TrainingData(table, labels, weights, params)
        folds = self._make_folds(data, groups)
        fold_scores = []
        for train_indices, test_indices in folds:
            _, estimator = self._resample_and_fit(data, train_indices)
            fold_scores.append(_compute_class_scores(estimator, table.take(test_indices).native))
        held_out_indices = np.concatenate([test_indices for _, test_indices in folds])
        self._fit_calibrator_and_threshold(np.concatenate(fold_scores), held_out_indices, data)
        self.sampler_, self.estimator_ = self._resample_and_fit(data, np.arange(table.row_count))
        self.columns_ = table.column_names
        return self

    def predict(self, X: Any) -> np.ndarray:
        """Predict labels at the threshold for `goal` or, without a goal, with the estimator's own decision rule.

        Parameters
        ----------
        X : array-like, sparse matrix or dataframe of shape (n_samples, n_features)
            Rows with the columns of `fit`, in the same order.

        Returns
        -------
        ndarray of shape (n_samples,)
            The predicted labels.
        """
        check_is_fitted(self)
        if self.operating_point_ is None:
            return self.estimator_.predict(self._validate_columns(X))
        return self.classes_[self.operating_point_.predict_class_codes(self.predict_proba(X))]

    @inherit_docstring(predict)
    def predict_proba(self, X: Any) -> np.ndarray:
        """Predict class probabilities that are calibrated to the class rates before resampling.

        Returns
        -------
        ndarray of shape (n_samples, n_classes)
            Probabilities, in the order of `classes_`.
        """
        check_is_fitted(self)
        return self.calibrated_.predict_proba(_compute_class_scores(self.estimator_, self._validate_columns(X)))

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags = get_tags(self.estimator).input_tags
        return tags

    def _validate_columns(self, X: Any) -> Any:
        """Return `X` without its weight column, after checking that it has the training columns in the same order.

        Some estimators, including LightGBM, select columns by position and ignore their names.
        """
        X = drop_weight_column(X)
        column_names = open_table(X).column_names
        validate_data(self, X, reset=False, skip_check_array=True)
        if list(column_names) != list(self.columns_) and set(column_names) == set(self.columns_):
            raise ValueError("X must have its columns in the same order as in fit.")
        return X

    def _make_folds(self, data: _TrainingData, groups: Any) -> list[tuple[np.ndarray, np.ndarray]]:
        """Return the (train, test) indices of the inner folds whose training rows contain every class."""
        labels = data.labels
        class_codes = labels.codes
        if is_integer(self.cv) and self.cv < 2:
            raise ValueError(f"cv must be an integer >= 2 or a splitter; got {self.cv}.")
        if is_integer(self.cv) and groups is not None:
            group_folds = make_folds(class_codes, self.cv, seed=0, groups=np.asarray(groups))
            folds = [(fold.train, fold.test) for fold in group_folds]
        else:
            cv = min(self.cv, labels.counts.min()) if is_integer(self.cv) else self.cv
            splitter = check_cv(cv, class_codes, classifier=True)
            splits = splitter.split(data.table.native, self.classes_[class_codes], groups)
            row_indices = np.arange(len(class_codes))  # converts boolean masks to indices
            folds = [(row_indices[train], row_indices[test]) for train, test in splits]
        folds = [(train, test) for train, test in folds if len(np.unique(class_codes[train])) == len(labels.classes)]
        tested_codes = np.concatenate([class_codes[:0], *(class_codes[test] for _, test in folds)])
        untested_codes = np.setdiff1d(class_codes, tested_codes)
        if len(untested_codes):
            label = labels.classes[untested_codes[labels.counts[untested_codes].argmin()]]
            raise ValueError(
                f"No inner fold both trains on every class and holds out rows of class {label!r}, which calibration "
                "requires. That class must occur in more than one group or time period."
            )
        return folds

    def _resample_and_fit(self, data: _TrainingData, row_indices: np.ndarray) -> tuple[Any, Any]:
        """Fit clones of the sampler and the estimator on the rows at `row_indices`, and return both."""
        table, labels, weights, fit_params = data
        is_full_table = np.array_equal(row_indices, np.arange(table.row_count))
        X = table.native if is_full_table else table.take(row_indices).native
        y = self.classes_[labels.codes[row_indices]]
        if weights is not None:
            weights = weights[row_indices]
        per_row_names = find_per_row_params(fit_params, table.row_count)
        sampler = None
        if self.sampler not in (None, "passthrough"):
            sampler = self._make_fold_sampler(labels, row_indices)
            X, y = sampler.fit_resample(X, y)
            weights = weights_after(sampler, weights)
            if per_row_names:
                row_indices = row_indices[get_sample_indices(sampler, per_row_names[0])]
        fit_params = fit_params | {name: take_rows(fit_params[name], row_indices) for name in per_row_names}
        return sampler, fit_with_weights(clone(self.estimator), X, y, weights, **fit_params)

    def _make_fold_sampler(self, labels: EncodedLabels, row_indices: np.ndarray) -> Any:
        """Return a clone of the sampler for the rows at `row_indices`.

        The counts of a dict `sampling_strategy` are scaled by each class's fraction in these rows, so that a fold has
        the class proportions of the final fit.
        """
        sampler = clone(self.sampler)
        if isinstance(target_counts := getattr(sampler, "sampling_strategy", None), Mapping):
            fold_counts = np.bincount(labels.codes[row_indices], minlength=len(labels.classes))
            fractions = dict(zip(labels.classes, fold_counts / labels.counts, strict=True))
            sampler.sampling_strategy = {
                label: max(round(count * fractions.get(label, 1)), min(count, 1))
                for label, count in target_counts.items()
            }
        return sampler

    def _fit_calibrator_and_threshold(self, scores: np.ndarray, row_indices: np.ndarray, data: _TrainingData) -> None:
        """Set `calibrated_`, `operating_point_` and `threshold_` from the out-of-fold `scores` of `row_indices`."""
        y_true = data.labels.codes[row_indices]
        weights = None if data.weights is None else data.weights[row_indices]
        all_indices = np.arange(len(row_indices))
        scorer = FrozenEstimator(_PrecomputedScoreClassifier().fit(scores, y_true))
        self.calibrated_ = CalibratedClassifierCV(scorer, method=self.method, cv=[(all_indices, all_indices)])
        with config_context(enable_metadata_routing=False), ignore_warnings(UserWarning):
            # scikit-learn warns that the frozen scorer takes no sample_weight.
            self.calibrated_.fit(scores, y_true, sample_weight=weights)
        self.operating_point_: OperatingPoint | None = None
        self.threshold_ = None
        if self.goal is not None:
            y_proba = self.calibrated_.predict_proba(scores)
            class_counts = np.bincount(data.labels.codes, data.weights)
            point = choose_operating_point(self.goal, y_true, y_proba, weights, class_counts=class_counts)
            self.operating_point_ = point
            self.threshold_ = point.threshold
            if point.infeasible_goal_message:
                warnings.warn(point.infeasible_goal_message, CmoteWarning, stacklevel=3)


def _compute_class_scores(estimator: Any, X: Any) -> np.ndarray:
    """Return scores of shape (n_samples, n_classes) on the log-odds scale that sigmoid calibration expects."""
    if hasattr(estimator, "decision_function"):
        return compute_class_margins(estimator, X)
    return logit(np.clip(estimator.predict_proba(X), _MIN_PROBABILITY, 1 - _MIN_PROBABILITY))


class _PrecomputedScoreClassifier(ClassifierMixin, BaseEstimator):
    """Classifier whose input is already its scores.

    It lets `CalibratedClassifierCV` calibrate out-of-fold scores from any splitter. By itself, that class accepts only
    splitters that test each row exactly once.
    """

    def fit(self, scores: np.ndarray, y: np.ndarray) -> Self:
        self.classes_ = np.arange(scores.shape[1])
        return self

    def decision_function(self, scores: np.ndarray) -> np.ndarray:
        return scores[:, 1] if scores.shape[1] == 2 else scores

    def predict(self, scores: np.ndarray) -> np.ndarray:
        return scores.argmax(axis=1)
