"""Cross-validation that spreads the hard rows evenly over the folds."""

import warnings
from collections.abc import Iterator
from typing import Any

import numpy as np
from sklearn.model_selection import BaseCrossValidator, cross_val_predict

from cmote._tables.labels import EncodedLabels


class InstanceHardnessCV(BaseCrossValidator):
    """Cross-validation splitter that distributes the hard samples of a binary problem evenly over the folds.

    The rows of each class are sorted by their cross-validated probability of `pos_label`, and assigned to the folds
    round-robin. Scores then vary less between folds. That helps in model selection, but their standard deviation
    understates the uncertainty. The folds equal those of imbalanced-learn's splitter of the same name.

    Parameters
    ----------
    estimator : classifier
        The classifier that estimates the hardness. It must implement `predict_proba`.
    n_splits : int, default=5
        The number of folds.
    pos_label : label, default=None
        The class whose probability orders the rows. By default it is the second class in sorted order.

    Examples
    --------
    >>> from sklearn.datasets import make_classification
    >>> from sklearn.linear_model import LogisticRegression
    >>> X, y = make_classification(100, weights=[0.8], flip_y=0, random_state=0)
    >>> [int(y[test].sum()) for _, test in InstanceHardnessCV(LogisticRegression(), n_splits=4).split(X, y)]
    [4, 5, 5, 5]
    """

    def __init__(self, estimator: Any, *, n_splits: int = 5, pos_label: Any = None) -> None:
        self.estimator = estimator
        self.n_splits = n_splits
        self.pos_label = pos_label

    def split(self, X: Any, y: Any, groups: Any = None) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Generate the training and test indices of each fold.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            The rows, in a form that `estimator` accepts.
        y : array-like of shape (n_samples,)
            The labels, of exactly two classes.
        groups : object, default=None
            Ignored, with a warning if it is not None.

        Yields
        ------
        train : ndarray
            The indices of the training rows.
        test : ndarray
            The indices of the test rows.
        """
        if groups is not None:
            warnings.warn("The groups parameter is ignored by InstanceHardnessCV.", stacklevel=2)
        labels = EncodedLabels(y)
        if len(labels.classes) != 2:
            raise ValueError(
                f"InstanceHardnessCV only supports binary classification; y has {len(labels.classes)} classes."
            )
        if self.pos_label is not None and self.pos_label not in labels.classes:
            raise ValueError(f"pos_label={self.pos_label!r} is not among the classes {labels.classes}.")
        positive_code = 1 if self.pos_label is None else labels.classes.index(self.pos_label)
        y_proba = cross_val_predict(self.estimator, X, y, cv=self.n_splits, method="predict_proba")[:, positive_code]
        row_folds = np.lexsort([y_proba, labels.codes]).argsort() % self.n_splits
        for fold in range(self.n_splits):
            yield np.flatnonzero(row_folds != fold), np.flatnonzero(row_folds == fold)

    def get_n_splits(self, X: Any = None, y: Any = None, groups: Any = None) -> int:
        """Return the number of folds.

        Parameters
        ----------
        X : object, default=None
            Ignored.
        y : object, default=None
            Ignored.
        groups : object, default=None
            Ignored.

        Returns
        -------
        n_splits : int
            The number of folds.
        """
        return self.n_splits
