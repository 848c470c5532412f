"""C4.5 as a scikit-learn classifier."""

import warnings
from collections.abc import Hashable, Sequence
from numbers import Integral, Real
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from cmote._classifiers.c45.encoding import fit_encoder, preserve_cell_types
from cmote._classifiers.c45.export import format_tree
from cmote._classifiers.c45.nodes import NUMERIC_COLUMN, TrainingArrays
from cmote._classifiers.c45.split_selection import MIN_VALUE_DIFFERENCE
from cmote._classifiers.c45.tree import DecisionTreeArrays, build_tree, select_classes
from cmote._preprocessing.input_mixin import TableInputMixin
from cmote._preprocessing.ordinal_encoder import OrdinalTableEncoder
from cmote._tables.dense import densify
from cmote._tables.dispatch import open_table
from cmote._utils.formatting import format_names
from cmote.errors import CmoteWarning
from cmote.fitting import validate_sample_weight


class C45Classifier(TableInputMixin, ClassifierMixin, BaseEstimator):
    """C4.5 decision tree classifier that builds the same tree as J48 in WEKA 3.9.

    Splits are chosen by gain ratio, a categorical split has one branch per category, and rows with a missing value
    are distributed among the branches. The tree is pruned by pessimistic error estimates with subtree raising [1]_.
    Fitting releases the GIL.

    Parameters
    ----------
    confidence : float, default=0.25
        The confidence factor for pruning, in (0, 0.5]; J48's ``-C``. Smaller values prune more.
    min_leaf : int, default=2
        The minimum weight that at least two branches of a split must have; J48's ``-M``.
    categorical_features : "auto" or list of str, int or bool, default="auto"
        The names or indices, or a mask, of additional columns to treat as categorical. Text, boolean and categorical
        dtypes are always categorical.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
        The sorted class labels that occur in y.
    n_leaves_ : int
        The number of leaves, including those that no training row reached.
    tree_size_ : int
        The number of nodes, including the leaves.
    n_features_in_ : int
        The number of columns seen in `fit`.
    feature_names_in_ : ndarray of shape (n_features_in_,)
        The column names seen in `fit`. Defined only if X has column names.

    References
    ----------
    .. [1] J. R. Quinlan, "C4.5: Programs for Machine Learning", Morgan Kaufmann, 1993.

    Examples
    --------
    >>> from cmote import C45Classifier
    >>> X = [["sun", 18], ["sun", 21], ["sun", 24], ["sun", 25], ["rain", 19], ["rain", 22], ["rain", None]]
    >>> tree = C45Classifier().fit(X, ["walk"] * 4 + ["read"] * 3)
    >>> print(tree.export_text(["sky", "degrees"]))
    sky = rain: read (3.0)
    sky = sun: walk (4.0)
    >>> tree.predict_proba([["sun", 20], ["snow", -2]]).round(2).tolist()
    [[0.0, 1.0], [0.43, 0.57]]
    """

    classes_: np.ndarray
    n_features_in_: int
    _encoder: OrdinalTableEncoder
    _tree: DecisionTreeArrays

    def __init__(self, confidence: float = 0.25, min_leaf: int = 2, categorical_features: Any = "auto") -> None:
        self.confidence = confidence
        self.min_leaf = min_leaf
        self.categorical_features = categorical_features

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Grow and prune the tree.

        Parameters
        ----------
        X : {array-like, dataframe} of shape (n_samples, n_features)
            The training data. It may have categorical columns and missing values, but must not be sparse.
        y : array-like of shape (n_samples,)
            The class labels.
        sample_weight : array-like of shape (n_samples,), default=None
            Non-negative row weights. They are not normalized: a weight of 1 counts as one row toward `min_leaf` and
            in pruning.

        Returns
        -------
        self : C45Classifier
            The fitted estimator.

        Warns
        -----
        CmoteWarning
            If the values of a column differ, but by too little for J48 to split it.
        """
        if not (isinstance(self.confidence, Real) and 0 < self.confidence <= 0.5):
            raise ValueError(f"confidence must be a number in (0, 0.5]; got {self.confidence!r}.")
        if not (isinstance(self.min_leaf, Integral) and self.min_leaf >= 1):
            raise ValueError(f"min_leaf must be an integer >= 1; got {self.min_leaf!r}.")
        if hasattr(self, "_tree"):
            del self._tree  # a failed fit must not leave the previous tree with the new classes
        table, labels = self._validate_training_data(preserve_cell_types(X), y)
        self._encoder, matrix = fit_encoder(table, self.categorical_features)
        sample_weight = validate_sample_weight(sample_weight, table.row_count)
        data = TrainingArrays(
            columns=_transpose_to_columns(matrix),
            category_counts=_count_categories(self._encoder),
            labels=labels.codes.astype(np.uint32),
            # The copy is contiguous and writable, so that the kernels need only one signature.
            weights=np.ones(table.row_count) if sample_weight is None else sample_weight.copy(),
            class_count=len(labels.declared_classes or labels.classes),
        )
        self._warn_about_narrow_columns(data.columns, table.column_names)
        self._tree = build_tree(data, float(self.confidence), float(self.min_leaf))
        self.tree_size_ = len(self._tree.nodes)
        self.n_leaves_ = self.tree_size_ - int(np.count_nonzero(self._tree.nodes["child_count"]))
        return self

    def predict_proba(self, X: Any) -> np.ndarray:
        """Predict class probabilities from the class distribution in each row's leaf.

        A missing value or an unknown category follows every branch, in proportion to the branches' training weights.

        Parameters
        ----------
        X : {array-like, dataframe} of shape (n_samples, n_features)
            The rows to classify, with the columns seen in `fit`.

        Returns
        -------
        y_proba : ndarray of shape (n_samples, n_classes)
            The class probabilities, in the order of `classes_`.
        """
        self._check_fitted()
        X = preserve_cell_types(X)
        table = open_table(X)
        # scikit-learn's validation takes longer than a small prediction, so it runs only if the columns differ.
        if list(table.column_names) != list(getattr(self, "feature_names_in_", range(self.n_features_in_))):
            table = self._validate_new_rows(X)
        matrix = self._encoder.encode_table(table, self._encoder.feature_indices)
        y_proba = self._tree.predict_proba(_transpose_to_columns(matrix))
        return np.ascontiguousarray(y_proba[:, : len(self.classes_)])  # drops classes that y declared but never used

    def predict(self, X: Any) -> np.ndarray:
        """Predict the most probable class of each row. The first class in `classes_` wins a tie.

        Parameters
        ----------
        X : {array-like, dataframe} of shape (n_samples, n_features)
            The rows to classify, with the columns seen in `fit`.

        Returns
        -------
        y_pred : ndarray of shape (n_samples,)
            The predicted class labels.
        """
        class_indices = select_classes(self.predict_proba(X))
        return self.classes_[class_indices]

    def export_text(self, feature_names: Sequence[str] | None = None) -> str:
        """Return the tree as text, in WEKA's layout.

        Parameters
        ----------
        feature_names : sequence of str, default=None
            One name per column. The default is `feature_names_in_` if it is defined, and otherwise x0, x1, ...

        Returns
        -------
        text : str
            One line per branch. A leaf is shown as ``class (total weight/misclassified weight)``.
        """
        self._check_fitted()
        if feature_names is None:
            feature_names = getattr(self, "feature_names_in_", [f"x{index}" for index in range(self.n_features_in_)])
        if len(feature_names) != self.n_features_in_:
            raise ValueError(
                f"feature_names has length {len(feature_names)}; expected {self.n_features_in_}, one name per column."
            )
        return format_tree(self._tree, self._encoder, list(feature_names), self.classes_)

    def _warn_about_narrow_columns(self, columns: np.ndarray, column_names: Sequence[Hashable]) -> None:
        """Warn about the `columns`, of shape (n_features, n_rows), whose range is too small for any threshold."""
        minimums = np.fmin.reduce(columns, axis=1)
        maximums = np.fmax.reduce(columns, axis=1)
        is_narrow = (minimums < maximums) & (maximums <= minimums + MIN_VALUE_DIFFERENCE)
        if names := [column_names[index] for index in self._encoder.feature_indices[is_narrow]]:
            message = (
                f"C45Classifier cannot split on these columns: {format_names(names)}. As in J48, a split needs values "
                f"that differ by more than {MIN_VALUE_DIFFERENCE:g}. Multiply each of them by a large factor."
            )
            warnings.warn(message, CmoteWarning, stacklevel=3)

    def _check_fitted(self) -> None:
        """Raise NotFittedError if there is no tree. A fitted estimator skips the slower `check_is_fitted`."""
        if not hasattr(self, "_tree"):
            check_is_fitted(self)

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "_tree")

    def __sklearn_tags__(self) -> Tags:
        tags: Tags = super().__sklearn_tags__()
        tags.input_tags.sparse = False
        return tags


def _count_categories(encoder: OrdinalTableEncoder) -> np.ndarray:
    """Return the number of categories of each feature, or `NUMERIC_COLUMN` for a numeric one."""
    feature_levels = (encoder.get_feature_spec(index).levels for index in encoder.feature_indices.tolist())
    return np.array([NUMERIC_COLUMN if levels is None else len(levels) for levels in feature_levels], np.int64)


def _transpose_to_columns(matrix: Any) -> np.ndarray:
    """Return a dense, C-contiguous copy of `matrix`, of shape (n_features, n_rows)."""
    return np.array(densify(matrix).T, order="C")
