"""`TableClassifier`, and the built-in classifiers of `compare` with the encoding that each needs."""

from collections.abc import Callable, Hashable, Sequence
from copy import copy
from typing import Any, NamedTuple, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils.class_weight import compute_sample_weight
from sklearn.utils.metaestimators import available_if
lazy from sklearn.ensemble import HistGradientBoostingClassifier
lazy from sklearn.linear_model import LogisticRegression

from cmote._classifiers.c45.classifier import C45Classifier
from cmote._classifiers.rare_event.lightgbm_backend import load_lightgbm
from cmote._preprocessing.table_encoder import TableEncoder
from cmote._tables.labels import EncodedLabels
from cmote._utils.estimator import clone_with_seed
from cmote.fitting import compute_class_margins, fit_with_weights, validate_sample_weight
from cmote.metrics._threshold import predict_class_codes

__all__ = ["TableClassifier"]

_MAX_BINS = 255  # the default of HistGradientBoostingClassifier


def _make_c45_classifier(categorical_indices: list[int]) -> Any:
    return C45Classifier(categorical_features=categorical_indices)


def _make_logistic_regression(_: list[int]) -> Any:
    return LogisticRegression(max_iter=300)


def _make_gradient_boosting(categorical_indices: list[int]) -> Any:
    # The trees are fewer and smaller than the default, because a comparison fits over a hundred models. Early stopping
    # would validate on synthetic rows derived from the training rows.
    return HistGradientBoostingClassifier(
        max_iter=50,
        learning_rate=0.15,
        max_leaf_nodes=16,
        min_samples_leaf=10,
        l2_regularization=1.0,
        early_stopping=False,
        categorical_features=categorical_indices or None,
    )


def _make_lightgbm_classifier(categorical_indices: list[int]) -> Any:
    params: dict[str, Any] = {"categorical_column": categorical_indices} if categorical_indices else {}
    return load_lightgbm().LGBMClassifier(n_jobs=1, deterministic=True, force_col_wise=True, verbose=-1, **params)


class _ClassifierSpec(NamedTuple):
    """A TableEncoder style, and a function that builds the estimator from the indices of the categorical columns."""

    encoder_style: str
    make_estimator: Callable[[list[int]], Any]


BUILT_IN_CLASSIFIERS = {
    "c45": _ClassifierSpec("codes", _make_c45_classifier),
    "logistic": _ClassifierSpec("linear", _make_logistic_regression),
    "boosting": _ClassifierSpec("codes", _make_gradient_boosting),
    "lightgbm": _ClassifierSpec("codes", _make_lightgbm_classifier),
}


def _round_to_weighted_quantiles(X: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Return a copy of `X` in which each column with over 255 distinct values is rounded to 255 weighted quantiles.

    HistGradientBoostingClassifier then bins at their midpoints. Its own weighted binning sorts each column once per
    bin, which takes several times as long as fitting the trees.
    """
    X = np.array(X, order="F")
    quantile_levels = (np.arange(_MAX_BINS) + 0.5) / _MAX_BINS
    for column in X.T:
        row_indices = (np.isfinite(column) & (weights > 0)).nonzero()[0]
        distinct_values, inverse = np.unique(column[row_indices], return_inverse=True)
        if len(distinct_values) > _MAX_BINS:
            cumulative_weights = np.bincount(inverse, weights[row_indices]).cumsum()
            quantile_indices = cumulative_weights.searchsorted(quantile_levels * cumulative_weights[-1])
            quantiles = np.unique(distinct_values[quantile_indices])
            midpoints = quantiles[:-1] / 2 + quantiles[1:] / 2
            column[row_indices] = quantiles[midpoints.searchsorted(column[row_indices])]
    return X


def _compute_class_mean_weights(codes: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Return, for each row, the mean weight of its class, or 1 if that mean is zero."""
    means = np.bincount(codes, weights) / np.bincount(codes)
    return np.where(means > 0, means, 1)[codes]


class TableClassifier(ClassifierMixin, BaseEstimator):
    """A classifier with the table encoding that `compare` evaluates it with.

    It accepts text, dates and missing values. At prediction, columns are matched by name, and columns that are not
    features are optional. Numbers and ISO dates may be passed as text; a value that cannot be converted to the type of
    its column raises an error.

    Parameters
    ----------
    classifier : {"c45", "logistic", "boosting", "lightgbm"} or estimator, default="boosting"
        A built-in classifier, or a scikit-learn classifier, which is cloned.
    ignore : sequence of str or int, default=()
        Columns that are not features.
    categorical : sequence of str or int, default=()
        Numeric columns to treat as categorical.
    encode : bool, default=True
        Whether a scikit-learn classifier receives an imputed, scaled and one-hot encoded matrix. If False, it receives
        the table without the ignored columns. Built-in classifiers always use their own encoding.
    class_weight : "balanced" or None, default=None
        If "balanced", every class gets the same total weight.
    boosts : sequence of float, default=None
        One multiplier per class, in the order of `classes_`, that `predict` applies to the probabilities before it
        takes the largest. With two classes, [1, b] sets the threshold of the second class to 1 / (1 + b).
    random_state : int or None, default=0
        Seed for a built-in classifier, or for a scikit-learn classifier whose own `random_state` is None.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
        The class labels.
    encoder_ : TableEncoder
        The fitted encoder.
    estimator_ : estimator
        The fitted classifier.
    labels_ : ndarray of shape (n_classes,)
        The labels that `estimator_` was fitted with: `classes_`, or the integers from 0.

    Examples
    --------
    >>> import polars as pl
    >>> X = pl.DataFrame({"sky": ["sun", "sun", "rain", "rain"], "wind": [1.0, None, 2.0, 1.0]})
    >>> TableClassifier("logistic").fit(X, ["walk", "walk", "read", "read"]).predict(X).tolist()
    ['walk', 'walk', 'read', 'read']
    """

    def __init__(
        self,
        classifier: Any = "boosting",
        *,
        ignore: Sequence[Hashable] = (),
        categorical: Sequence[Hashable] = (),
        encode: bool = True,
        class_weight: str | None = None,
        boosts: Sequence[float] | None = None,
        random_state: int | None = 0,
    ) -> None:
        self.classifier = classifier
        self.ignore = ignore
        self.categorical = categorical
        self.encode = encode
        self.class_weight = class_weight
        self.boosts = boosts
        self.random_state = random_state

    def with_params(self, **params: Any) -> Self:
        """Return a shallow copy with other parameters, keeping any fitted attributes.

        Parameters
        ----------
        **params : dict
            The parameters to replace. They are not validated.

        Returns
        -------
        TableClassifier
            The copy.
        """
        model = copy(self)  # sklearn.base.clone inspects signatures, which takes longer than fitting a small tree
        for name, value in params.items():
            setattr(model, name, value)
        return model

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit the encoder and the classifier.

        Parameters
        ----------
        X : array-like, sparse matrix or data frame of shape (n_samples, n_features)
            The training table.
        y : array-like of shape (n_samples,)
            Class labels.
        sample_weight : array-like of shape (n_samples,), default=None
            Non-negative weight of each row.

        Returns
        -------
        TableClassifier
            The fitted classifier.
        """
        labels = EncodedLabels(y)
        codes = labels.codes
        self.classes_ = labels.get_class_array()
        is_built_in = isinstance(self.classifier, str)
        self.encoder_ = TableEncoder(self._get_encoder_style(), ignore=self.ignore, categorical=self.categorical)
        X = self.encoder_.fit_transform(X, codes)
        if is_built_in:
            self.estimator_ = BUILT_IN_CLASSIFIERS[self.classifier].make_estimator(self.encoder_.categorical_)
            self.estimator_.random_state = self.random_state
        else:
            self.estimator_ = clone_with_seed(self.classifier, self.random_state)
        weights = self._apply_class_weight(codes, validate_sample_weight(sample_weight, len(codes)))
        if is_built_in and self.classifier == "boosting" and weights is not None:
            X = _round_to_weighted_quantiles(X, weights)
        # A user's classifier gets the original labels, because its parameters may refer to them.
        self.labels_ = np.arange(len(self.classes_)) if is_built_in else self.classes_
        try:
            fit_with_weights(self.estimator_, X, self.labels_[codes], weights)
        except ValueError as error:
            # XGBoost accepts only the labels 0 to n_classes - 1. No tag or exception type says so, only this text.
            if "Invalid classes" not in str(error):
                raise
            self.labels_ = np.arange(len(self.classes_))
            fit_with_weights(self.estimator_, X, codes, weights)
        return self

    def _get_encoder_style(self) -> str:
        """Return the TableEncoder style for `classifier`. Raise ValueError if it is an unknown name."""
        if not isinstance(self.classifier, str):
            return "standard" if self.encode else "raw"
        if self.classifier not in BUILT_IN_CLASSIFIERS:
            raise ValueError(f"Unknown classifier {self.classifier!r}. Choose from {', '.join(BUILT_IN_CLASSIFIERS)}.")
        return BUILT_IN_CLASSIFIERS[self.classifier].encoder_style

    def _apply_class_weight(self, codes: np.ndarray, weights: np.ndarray | None) -> np.ndarray | None:
        """Return `weights` combined with `class_weight`. They are first normalized to mean 1 within each class."""
        if self.class_weight is None:
            return weights
        class_weights = compute_sample_weight(self.class_weight, codes)
        if weights is None:
            return class_weights
        return weights * class_weights / _compute_class_mean_weights(codes, weights)

    def predict_scores_and_indices(self, X: Any) -> tuple[np.ndarray, np.ndarray]:
        """Predict class scores and classes together, encoding `X` only once.

        Parameters
        ----------
        X : array-like, sparse matrix or data frame of shape (n_samples, n_features)
            The rows to classify.

        Returns
        -------
        scores : ndarray of shape (n_samples, n_classes)
            Probabilities if the classifier has them. Otherwise its decision function mapped to [0, 1], or its
            one-hot encoded predictions.
        class_indices : ndarray of shape (n_samples,)
            Index in `classes_` of each predicted class, after `boosts` is applied.
        """
        X = self.encoder_.transform(X)
        if isinstance(self.classifier, str):
            scores = self.estimator_.predict_proba(X)
            class_indices = scores.argmax(axis=1)
        else:
            class_indices = np.searchsorted(self.labels_, np.ravel(self.estimator_.predict(X)))
            scores = self._compute_class_scores(X, class_indices)
        if self.boosts is not None:
            class_indices = predict_class_codes(scores, np.asarray(self.boosts))
        return scores, class_indices

    def _compute_class_scores(self, X: Any, class_indices: np.ndarray) -> np.ndarray:
        """Return scores in [0, 1] for the encoded rows `X`, from the most informative method of `estimator_`."""
        if hasattr(self.estimator_, "predict_proba"):
            return self.estimator_.predict_proba(X)
        if not hasattr(self.estimator_, "decision_function"):
            return np.eye(len(self.classes_))[class_indices]
        margins = compute_class_margins(self.estimator_, X)
        return 0.5 + 0.5 * margins / (1 + np.abs(margins))  # softsign: a sigmoid would saturate and create ties

    def predict(self, X: Any) -> np.ndarray:
        """Predict class labels, applying `boosts`.

        Parameters
        ----------
        X : array-like, sparse matrix or data frame of shape (n_samples, n_features)
            The rows to classify.

        Returns
        -------
        ndarray of shape (n_samples,)
            The predicted labels.
        """
        _, class_indices = self.predict_scores_and_indices(X)
        return self.classes_[class_indices]

    @available_if(lambda self: isinstance(self.classifier, str) or hasattr(self.classifier, "predict_proba"))
    def predict_proba(self, X: Any) -> np.ndarray:
        """Predict class probabilities, which `boosts` does not affect.

        Parameters
        ----------
        X : array-like, sparse matrix or data frame of shape (n_samples, n_features)
            The rows to classify.

        Returns
        -------
        ndarray of shape (n_samples, n_classes)
            The probability of each class, in the order of `classes_`.
        """
        return self.estimator_.predict_proba(self.encoder_.transform(X))
