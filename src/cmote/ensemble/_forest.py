"""The balanced random forest."""

from copy import copy
from dataclasses import field
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse
from sklearn import config_context
from sklearn.ensemble import RandomForestClassifier
from sklearn.tree import DecisionTreeClassifier
from sklearn.utils.class_weight import compute_sample_weight
from sklearn.utils.validation import check_is_fitted

from cmote._utils.param_validation import BOOLEAN, CALLABLE, COUNT, NONE, method, setting
from cmote.ensemble._base import (
    COUNT_OR_FRACTION,
    BaseAveragingEnsemble,
    EnsembleTrainingData,
    copy_with_seed,
    resolve_count,
)
from cmote.ensemble._input_encoder import EnsembleInputEncoder
from cmote.fitting import multiply_weights
from cmote.pipeline import Pipeline, make_pipeline

_TREE_PARAM_NAMES = (
    "criterion", "max_depth", "min_samples_split", "min_samples_leaf", "min_weight_fraction_leaf", "max_features",
    "max_leaf_nodes", "min_impurity_decrease", "ccp_alpha", "monotonic_cst",
)  # fmt: skip


@method
class BalancedRandomForestClassifier(BaseAveragingEnsemble, RandomForestClassifier):
    """Random forest that fits each tree on a class-balanced sample.

    By default, each tree draws, with replacement, as many rows of every class as the smallest class has.

    Parameters
    ----------
    n_estimators : int, default=100
        The number of trees.
    criterion : {"gini", "entropy", "log_loss"}, default="gini"
        The impurity measure that splits minimize.
    max_depth : int, default=None
        The maximum depth of a tree. None means no limit.
    min_samples_split : int or float, default=2
        The minimum number (int) or fraction (float) of rows in a node that is split.
    min_samples_leaf : int or float, default=1
        The minimum number (int) or fraction (float) of rows in a leaf.
    min_weight_fraction_leaf : float, default=0.0
        The minimum fraction of the total sample weight in a leaf.
    max_features : {"sqrt", "log2"}, int, float or None, default="sqrt"
        The number (int) or fraction (float) of features to consider at each split. None means all.
    max_leaf_nodes : int, default=None
        The maximum number of leaves in a tree. None means no limit.
    min_impurity_decrease : float, default=0.0
        The minimum weighted decrease in impurity for a split.
    ccp_alpha : float, default=0.0
        The complexity parameter of minimal cost-complexity pruning.
    monotonic_cst : array-like of shape (n_features,), default=None
        A monotonicity constraint for each column of `X`: 1 (increasing), -1 (decreasing) or 0 (none).
    bootstrap : bool, default=False
        Whether to draw a bootstrap sample from each balanced sample.
    max_samples : int or float, default=None
        The size of that bootstrap sample, as a number (int) or a fraction of the training rows (float). It is at most
        the size of the balanced sample, which is also the default.
    oob_score : bool or callable, default=False
        Whether to compute the out-of-bag accuracy, with each tree predicting all rows outside its sample. A callable
        ``metric(y_true, y_pred)`` replaces accuracy.
    class_weight : dict, "balanced" or "balanced_subsample", default=None
        Class weights, as in `RandomForestClassifier`. They are multiplied by `sample_weight`.
    sampling_strategy : str, float, dict or callable, default="all"
        Which classes to sample for each tree, and to what size, as in `RandomUnderSampler`.
    replacement : bool, default=True
        Whether to draw the balanced sample with replacement.

    Attributes
    ----------
    base_sampler_ : RandomUnderSampler
        The unfitted sampler that each tree's sampler is copied from.
    samplers_ : list of RandomUnderSampler
        The fitted sampler of each tree.
    pipelines_ : list of Pipeline
        Each sampler with its tree.
    feature_importances_ : ndarray of shape (n_features_in_,)
        The impurity-based importance of each column of `X`.
    n_outputs_ : int
        Always 1.
    oob_score_ : float
        The out-of-bag score. Defined only if `oob_score` is set.
    oob_decision_function_ : ndarray of shape (n_samples, n_classes)
        The out-of-bag probabilities, with NaN for a row that is in every sample. Defined only if `oob_score` is set.

    References
    ----------
    .. [1] Chen, Liaw and Breiman, 2004.

    Examples
    --------
    >>> X, y = [[1, "a"], [2, "a"], [None, "b"], [4, "a"], [9, "c"], [8, "c"]], [0, 0, 0, 0, 1, 1]
    >>> BalancedRandomForestClassifier(20, random_state=0).fit(X, y).predict([[2, "a"], [9, "c"]]).tolist()
    [0, 1]
    """

    n_estimators: int = field(default=100, kw_only=False, metadata={"constraint": COUNT})
    criterion: str = "gini"
    max_depth: int | None = None
    min_samples_split: float = 2
    min_samples_leaf: float = 1
    min_weight_fraction_leaf: float = 0.0
    max_features: str | float | None = "sqrt"
    max_leaf_nodes: int | None = None
    min_impurity_decrease: float = 0.0
    ccp_alpha: float = 0.0
    monotonic_cst: Any = None
    bootstrap: bool = setting(False, BOOLEAN)
    max_samples: float | None = setting(None, NONE | COUNT_OR_FRACTION)
    oob_score: Any = setting(False, BOOLEAN | CALLABLE)
    class_weight: Any = None
    sampling_strategy: Any = "all"
    replacement: bool = setting(True, BOOLEAN)

    @property
    def feature_importances_(self) -> np.ndarray:
        """The impurity-based importance of each column of `X`, normalized to sum to 1."""
        check_is_fitted(self, "estimators_")
        return self._average_importances()

    @property
    def estimator(self) -> Any:
        """The unfitted tree, from which the base class derives its tags."""
        return self._make_base_estimator()

    @cached_property
    def estimators_samples_(self) -> list[np.ndarray]:  # type: ignore[override]
        """Hides the base class's read-only property, so that `fit` can set this attribute."""
        raise AttributeError("estimators_samples_ is set by fit.")

    @property
    def pipelines_(self) -> list[Pipeline]:
        """One pipeline of fitted sampler and tree per member."""
        return list(map(make_pipeline, self.samplers_, self.estimators_, strict=True))

    def apply(self, X: Any) -> np.ndarray:
        """Return the leaf that each row reaches in each tree.

        Parameters
        ----------
        X : array-like, sparse matrix or dataframe of shape (n_samples, n_features)
            Rows with the columns of `fit`, in the same order.

        Returns
        -------
        ndarray of shape (n_samples, n_estimators)
            Leaf indices.
        """
        matrix = self._encode_input(X)
        return np.column_stack([tree.apply(matrix, check_input=False) for tree in self.estimators_])

    def decision_path(self, X: Any) -> tuple[Any, np.ndarray]:
        """Return the nodes that each row visits in each tree.

        Parameters
        ----------
        X : array-like, sparse matrix or dataframe of shape (n_samples, n_features)
            Rows with the columns of `fit`, in the same order.

        Returns
        -------
        indicator : sparse matrix of shape (n_samples, n_nodes)
            CSR matrix that is nonzero where a row visits a node.
        n_nodes_ptr : ndarray of shape (n_estimators + 1,)
            The nodes of tree ``i`` are the columns ``n_nodes_ptr[i]:n_nodes_ptr[i + 1]``.
        """
        matrix = self._encode_input(X)
        paths = [tree.decision_path(matrix, check_input=False) for tree in self.estimators_]
        return sparse.hstack(paths, "csr"), np.cumsum([0, *(path.shape[1] for path in paths)])

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = False
        tags.classifier_tags.multi_label = False
        return tags

    def _make_input_encoder(self) -> EnsembleInputEncoder:
        return EnsembleInputEncoder(preserves_layout=True)

    def _make_base_estimator(self) -> Any:
        return DecisionTreeClassifier(**{name: getattr(self, name) for name in _TREE_PARAM_NAMES})

    def _fit_members(self, data: EnsembleTrainingData, member_indices: range) -> None:
        self.base_sampler_ = self._make_base_sampler()
        self.n_outputs_ = 1
        weights = data.weights
        if self.class_weight not in (None, "balanced_subsample"):
            class_weights = compute_sample_weight(self.class_weight, self.classes_[data.class_codes])
            weights = multiply_weights(weights, class_weights)
        # Fit on one dummy row to validate the tree parameters once, so that each tree can skip the validation.
        copy(self.estimator_).set_params(monotonic_cst=None).fit([[0] * self.n_features_in_], [0])

        def fit_without_validation(member_index: int) -> tuple[Any, Any, np.ndarray]:
            with config_context(skip_parameter_validation=True):
                return self._fit_tree(data, weights, member_index)

        members = self._make_thread_pool().map(fit_without_validation, member_indices)
        self._store_members(["samplers_", "estimators_", "estimators_samples_"], member_indices, members)

    def _fit_tree(
        self, data: EnsembleTrainingData, weights: np.ndarray | None, member_index: int
    ) -> tuple[Any, Any, np.ndarray]:
        """Fit one tree on a balanced sample. Return the sampler, the tree and the sample's row indices."""
        if self.verbose > 1:
            print(f"building tree {member_index + 1} of {self.n_estimators}")
        rng = data.make_member_rng(member_index)
        sampler = copy_with_seed(self.base_sampler_, rng)
        tree = copy_with_seed(self.estimator_, rng)
        sample_indices = data.undersample_rows(sampler)
        if self.bootstrap:
            bootstrap_size = min(resolve_count(self.max_samples, len(data.class_codes)), len(sample_indices))
            sample_indices = rng.choice(sample_indices, bootstrap_size)
        # A row that was drawn k times is equivalent to one row of weight k, unless a stopping rule counts rows.
        if self.bootstrap or (self.min_samples_leaf == 1 and self.min_samples_split == 2):
            row_indices, draw_counts = np.unique(sample_indices, return_counts=True)
            row_weights = draw_counts.astype(np.float64)
        else:
            row_indices = sample_indices
            row_weights = np.ones(len(sample_indices))
        if weights is not None:
            row_weights *= weights[row_indices]
        if self.class_weight == "balanced_subsample":
            class_counts = np.bincount(data.class_codes[sample_indices])
            row_weights *= len(sample_indices) / self.n_classes_ / class_counts[data.class_codes[row_indices]]
        return sampler, data.fit_estimator(tree, row_indices, row_weights), sample_indices

    def _predict_member_proba(self, member_index: int, matrix: Any) -> np.ndarray:
        tree = self.estimators_[member_index]
        return self._expand_to_all_classes(tree.predict_proba(matrix, check_input=False), tree.classes_)
