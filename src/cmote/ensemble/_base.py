"""Base classes of the balanced ensembles.

The input is encoded once. Each member then gets its own seeded copies of the sampler and the base estimator.
"""

import threading
import warnings
from collections.abc import Callable, Mapping
from copy import copy
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any, Self

import numpy as np
from scipy import sparse
from sklearn.base import BaseEstimator, ClassifierMixin, clone
from sklearn.metrics import accuracy_score
from sklearn.tree import DecisionTreeClassifier
from sklearn.utils.validation import check_is_fitted

from cmote._preprocessing.input_mixin import TableInputMixin
from cmote._tables.base import Table
from cmote._tables.dense import DenseTable
from cmote._tables.labels import EncodedLabels, check_classes
from cmote._tables.source import InMemorySource
from cmote._utils.chunking import make_chunk_slices
from cmote._utils.estimator import clone_with_seed
from cmote._utils.formatting import format_names
from cmote._utils.parallel import ThreadPool
from cmote._utils.param_validation import (
    BOOLEAN,
    COUNT,
    N_JOBS,
    RANDOM_STATE,
    ColumnSelection,
    ParamConstraint,
    RandomStateLike,
    is_finite_number,
    is_integer,
    method,
    setting,
    validate_params,
)
from cmote._utils.random import RandomStream
from cmote.ensemble._input_encoder import EnsembleInputEncoder
from cmote.fitting import fit_with_weights, multiply_weights, validate_sample_weight
from cmote.model_selection._training_spec import read_weight_column
from cmote.under_sampling._random_under_sampler import RandomUnderSampler

COUNT_OR_FRACTION = COUNT | ParamConstraint(
    "a number in (0, 1]", lambda value: is_finite_number(value) and 0 < value <= 1
)
_PREDICTION_CHUNK_ROWS = 8192
_MAX_LISTED_CLASSES = 20


class _ThreadState(threading.local):
    """One generator per thread, which is reseeded for each tree."""

    def __init__(self) -> None:
        self.random_state = np.random.RandomState(0)


_THREAD_STATE = _ThreadState()


@dataclass
class EnsembleTrainingData:
    """The training data that all members share.

    `matrix` is the encoded `table`, `class_codes` are the labels as indices into `classes_`, `weights` are the sample
    weights if any, and `seed` is the ensemble's seed.
    """

    table: Table
    matrix: Any
    class_codes: np.ndarray
    weights: np.ndarray | None
    seed: int

    def make_member_rng(self, member_index: int) -> np.random.Generator:
        """Return the generator of one member, so that results do not depend on `n_jobs` or `warm_start`."""
        return np.random.default_rng([self.seed, member_index])

    def undersample_rows(self, sampler: RandomUnderSampler, row_indices: np.ndarray | None = None) -> np.ndarray:
        """Fit `sampler` on the labels of `row_indices` (default: all rows) and return the rows that it selects."""
        if row_indices is None:
            return sampler.fit_source(self._label_source).source_indices
        return row_indices[sampler.fit_source(_make_label_source(self.class_codes[row_indices])).source_indices]

    @cached_property
    def _label_source(self) -> InMemorySource:
        return _make_label_source(self.class_codes)

    def fit_estimator(
        self, estimator: Any, row_indices: np.ndarray, weights: np.ndarray | None, column_indices: Any = slice(None)
    ) -> Any:
        """Fit `estimator` on a submatrix and return it. `weights` has one entry for each of `row_indices`."""
        X = self.matrix[row_indices][:, column_indices]
        y = self.class_codes[row_indices]
        if type(estimator) is DecisionTreeClassifier and self.can_skip_tree_validation:
            return _fit_tree_unchecked(estimator, X, y, weights)
        return fit_with_weights(estimator, X, y, weights)

    @cached_property
    def can_skip_tree_validation(self) -> bool:
        """Whether trees can use `check_input=False`, which also skips their detection of missing values."""
        return not sparse.issparse(self.matrix) and not np.isnan(self.matrix).any()


def _make_label_source(class_codes: np.ndarray) -> InMemorySource:
    """Return a source with one constant column, for a sampler that reads only the labels."""
    return InMemorySource(DenseTable(np.zeros((len(class_codes), 1))), EncodedLabels(class_codes), ThreadPool(1))


@method
class BaseBalancedEnsemble(ClassifierMixin, TableInputMixin, BaseEstimator):
    """Base class of ensembles that fit each member on a resampled training set.

    Members are fitted on the encoded table, with the classes encoded as 0 to ``n_classes_ - 1``.

    Parameters
    ----------
    sampling_strategy : str, float, dict or callable, default="auto"
        Which classes to undersample for each member, and to what size, as in `RandomUnderSampler`. "auto" reduces
        every class to the size of the smallest.
    replacement : bool, default=False
        Whether to undersample with replacement.
    keep : column name, index or list of them, default=None
        Columns to use as features although they look like identifiers, which are otherwise dropped.
    random_state : int, numpy generator or None, default=None
        Seed of the sampling and of the base estimators.

    Attributes
    ----------
    estimator_ : estimator
        The unfitted estimator that each member is copied from.
    estimators_ : list of estimators
        The fitted members. They take the encoded table and predict indices into `classes_`.
    classes_ : ndarray of shape (n_classes,)
        The class labels.
    n_classes_ : int
        The number of classes.
    identifiers_ : list
        Names of the columns that were dropped as identifiers.
    input_encoder_ : EnsembleInputEncoder
        The fitted conversion of a table to the members' input.
    n_features_in_ : int
        The number of columns seen in `fit`.
    feature_names_in_ : ndarray of shape (n_features_in_,)
        The column names seen in `fit`. Defined only if they are all strings.
    """

    sampling_strategy: Any = "auto"
    replacement: bool = setting(False, BOOLEAN)
    keep: ColumnSelection = setting(None)
    random_state: RandomStateLike = setting(None, RANDOM_STATE)

    def predict(self, X: Any) -> np.ndarray:
        """Predict the most probable class of each row.

        Parameters
        ----------
        X : array-like, sparse matrix or dataframe of shape (n_samples, n_features)
            Rows with the columns of `fit`, in the same order.

        Returns
        -------
        ndarray of shape (n_samples,)
            The predicted labels.
        """
        class_codes = self.predict_proba(X).argmax(axis=1)
        return self.classes_[class_codes]

    def predict_proba(self, X: Any) -> np.ndarray:
        """Return class probabilities of shape (n_samples, n_classes). Subclasses implement this."""
        raise NotImplementedError

    def predict_log_proba(self, X: Any) -> np.ndarray:
        """Predict the logarithm of the class probabilities.

        Parameters
        ----------
        X : array-like, sparse matrix or dataframe of shape (n_samples, n_features)
            Rows with the columns of `fit`, in the same order.

        Returns
        -------
        ndarray of shape (n_samples, n_classes)
            Log-probabilities, in the order of `classes_`.
        """
        with np.errstate(divide="ignore"):
            return np.log(self.predict_proba(X))

    def __len__(self) -> int:
        return len(self.estimators_)

    def __getitem__(self, index: Any) -> Any:
        return self.estimators_[index]

    def _make_base_estimator(self) -> Any:
        """Return the unfitted estimator that each member is copied from."""
        raise NotImplementedError

    def _make_input_encoder(self) -> EnsembleInputEncoder:
        return EnsembleInputEncoder()

    def _prepare_fit(self, X: Any, y: Any, sample_weight: Any, is_warm_start: bool = False) -> EnsembleTrainingData:
        """Validate and encode the input, and set the fitted attributes that do not depend on the members.

        A warm start reuses the existing encoding, and requires the same classes.
        """
        validate_params(self)
        matrix = self._encode_input(X) if is_warm_start else None
        previous_classes = self.classes_ if is_warm_start else None
        table, labels = self._validate_training_data(X, y)
        check_classes(labels.classes, table.row_count)
        if previous_classes is not None and previous_classes.tolist() != self.classes_.tolist():
            self.classes_ = previous_classes
            raise ValueError(
                f"With warm_start=True, y must have the classes of the previous fit, {previous_classes.tolist()}; "
                f"got {format_names(labels.classes, _MAX_LISTED_CLASSES)}."
            )
        self.n_classes_ = len(labels.classes)
        self.estimator_ = _encode_class_params(self._make_base_estimator(), self.classes_)
        if not is_warm_start:
            self.input_encoder_ = self._make_input_encoder()
            matrix = self.input_encoder_.fit_transform(table, labels.codes, self.estimator_, self.keep)
            self.identifiers_ = self.input_encoder_.identifiers
        weights = validate_sample_weight(sample_weight, table.row_count)
        if (column_weights := read_weight_column(table, labels)) is not None:
            # Normalize `cmote_weight` to mean 1 per class, so that it does not undo the undersampling.
            class_scales = labels.counts / np.bincount(labels.codes, column_weights)
            weights = multiply_weights(weights, column_weights * class_scales[labels.codes])
        return EnsembleTrainingData(table, matrix, labels.codes, weights, RandomStream.from_seed(self.random_state).key)

    def _make_base_sampler(self, user_sampler: Any = None) -> Any:
        """Return the unfitted sampler that each member's is copied from: `user_sampler`, or a `RandomUnderSampler`."""
        sampler = RandomUnderSampler(replacement=self.replacement) if user_sampler is None else clone(user_sampler)
        if self.sampling_strategy != "auto" and hasattr(sampler, "sampling_strategy"):
            sampler.sampling_strategy = self.sampling_strategy
        sampler = _encode_class_params(sampler, self.classes_)
        if isinstance(sampler, RandomUnderSampler):  # `undersample_rows` skips this for each member
            validate_params(sampler)
        return sampler

    def _encode_input(self, X: Any) -> Any:
        """Validate `X` against the training columns and return it as the members' input matrix."""
        check_is_fitted(self, "estimators_")
        return self.input_encoder_.transform(self._validate_new_rows(X))

    def _get_member_importances(self, member_index: int) -> np.ndarray:
        """Return one member's importance of each encoded column."""
        return self.estimators_[member_index].feature_importances_

    def _average_importances(self, member_weights: np.ndarray | None = None) -> np.ndarray:
        """Return the members' mean feature importances, summed per input column and normalized to sum to 1."""
        member_importances = list(map(self._get_member_importances, range(len(self.estimators_))))
        importances = np.average(member_importances, axis=0, weights=member_weights)
        column_importances = np.bincount(self.input_encoder_.source_columns, importances, self.n_features_in_)
        return column_importances / (importances.sum() or 1)


class _FittedEnsembleAttributes:
    """Type declarations, kept outside the `@method` classes, where they would become constructor parameters."""

    n_estimators: int
    estimators_: list[Any]
    estimators_samples_: list[np.ndarray]


@method
class BaseAveragingEnsemble(_FittedEnsembleAttributes, BaseBalancedEnsemble):
    """Base class of ensembles that fit their members independently and average their probabilities.

    Parameters
    ----------
    warm_start : bool, default=False
        Whether `fit` keeps the existing members and only adds new ones, up to `n_estimators`.
    n_jobs : int, default=None
        The number of threads. None uses every available core. Results do not depend on it.
    verbose : int, default=0
        Verbosity of the progress messages in `fit`.

    Attributes
    ----------
    estimators_samples_ : list of ndarray
        The indices of the training rows that were drawn for each member.
    """

    warm_start: bool = setting(False, BOOLEAN)
    n_jobs: int | None = setting(None, N_JOBS)
    verbose: int = 0

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit each member on its own resampled training set.

        Parameters
        ----------
        X : array-like, sparse matrix or dataframe of shape (n_samples, n_features)
            Training rows, which may have categorical columns and missing values. A `cmote_weight` column is not a
            feature: it weights the rows within each class.
        y : array-like of shape (n_samples,)
            Class labels.
        sample_weight : array-like of shape (n_samples,), default=None
            Sample weights, which are passed to the base estimator.

        Returns
        -------
        self
            The fitted ensemble.
        """
        fitted_count = len(getattr(self, "estimators_", ())) if self.warm_start else 0
        if fitted_count and self.n_estimators < fitted_count:
            raise ValueError(
                f"With warm_start=True, n_estimators must be >= len(estimators_)={fitted_count}; "
                f"got {self.n_estimators}."
            )
        if fitted_count and self.n_estimators == fitted_count:
            warnings.warn("Warm-start fitting without increasing n_estimators does not fit new members.", stacklevel=2)
        data = self._prepare_fit(X, y, sample_weight, is_warm_start=fitted_count > 0)
        self._fit_members(data, range(fitted_count, self.n_estimators))
        for stale_attribute in ("oob_score_", "oob_decision_function_"):
            self.__dict__.pop(stale_attribute, None)
        if oob_score := getattr(self, "oob_score", False):
            self._set_oob_score(data, oob_score if callable(oob_score) else accuracy_score)
        return self

    def predict_proba(self, X: Any) -> np.ndarray:
        """Predict the mean of the members' class probabilities.

        Parameters
        ----------
        X : array-like, sparse matrix or dataframe of shape (n_samples, n_features)
            Rows with the columns of `fit`, in the same order.

        Returns
        -------
        ndarray of shape (n_samples, n_classes)
            Probabilities, in the order of `classes_`. They reflect the resampled class proportions.
        """
        return self._average_members(self._predict_member_proba, self._encode_input(X))

    def _fit_members(self, data: EnsembleTrainingData, member_indices: range) -> None:
        """Fit the members at `member_indices`, and store them in `estimators_` and `estimators_samples_`."""
        raise NotImplementedError

    def _store_members(self, attribute_names: list[str], member_indices: range, members: list[Any]) -> None:
        """Store new members after the first `member_indices.start` entries of each list attribute.

        Each member is a tuple with one value for each of `attribute_names`.
        """
        for index, name in enumerate(attribute_names):
            retained_values = getattr(self, name, [])[: member_indices.start]
            setattr(self, name, retained_values + [member[index] for member in members])

    def _predict_member_proba(self, member_index: int, matrix: Any) -> np.ndarray:
        """Return one member's probabilities for the encoded rows, of shape (n_samples, n_classes)."""
        raise NotImplementedError

    def _make_thread_pool(self) -> ThreadPool:
        return ThreadPool(self.n_jobs)

    def _expand_to_all_classes(self, y_proba: np.ndarray, member_classes: np.ndarray) -> np.ndarray:
        """Return `y_proba` with a column of zeros for each class that is not in `member_classes`."""
        if len(member_classes) == self.n_classes_:
            return y_proba
        return y_proba @ np.eye(self.n_classes_)[member_classes]

    def _average_members(self, predict_member: Callable[[int, Any], np.ndarray], matrix: Any) -> np.ndarray:
        """Return the mean of `predict_member(member_index, rows)` over all members, in parallel over row chunks."""
        member_count = len(self.estimators_)

        def average_chunk(rows: slice) -> np.ndarray:
            chunk = matrix[rows]
            return np.divide(sum(predict_member(index, chunk) for index in range(member_count)), member_count)

        chunk_slices = make_chunk_slices(matrix.shape[0], _PREDICTION_CHUNK_ROWS)
        return np.concatenate(self._make_thread_pool().map(average_chunk, chunk_slices))

    def _set_oob_score(self, data: EnsembleTrainingData, metric: Any) -> None:
        """Set `oob_decision_function_`, and `oob_score_` to `metric(y_true, y_pred)` on the out-of-bag rows."""
        row_count = len(data.class_codes)
        votes = np.zeros((row_count, self.n_classes_))
        for member_index, sample_indices in enumerate(self.estimators_samples_):
            if len(oob_indices := np.delete(np.arange(row_count), sample_indices)):
                votes[oob_indices] += self._predict_member_proba(member_index, data.matrix[oob_indices])
        has_votes = votes.any(axis=1)
        if len(np.unique(data.class_codes[has_votes])) < self.n_classes_:
            raise ValueError(
                "oob_score requires out-of-bag rows of every class, but every member was fitted on all rows of one "
                "class. Set bootstrap=True."
            )
        if not has_votes.all():
            warnings.warn("Some rows are in every member's sample, and have no out-of-bag score.", stacklevel=3)
        self.oob_decision_function_ = votes / np.where(has_votes, votes.sum(axis=1), np.nan)[:, None]
        y_true = self.classes_[data.class_codes[has_votes]]
        y_pred = self.classes_[votes[has_votes].argmax(axis=1)]
        self.oob_score_ = metric(y_true, y_pred)


def copy_with_seed(estimator: Any, rng: np.random.Generator) -> Any:
    """Return a copy of the unfitted `estimator` in which every `random_state` is drawn from `rng`."""
    if type(estimator) in (DecisionTreeClassifier, RandomUnderSampler):  # `clone` can take longer than fitting these
        seeded_estimator = copy(estimator)
        seeded_estimator.random_state = int(rng.integers(2**31))
        return seeded_estimator
    return clone_with_seed(estimator, rng, overwrite=True)


def _fit_tree_unchecked(tree: Any, X: np.ndarray, y: np.ndarray, weights: np.ndarray | None) -> Any:
    """Fit `tree`, whose `random_state` must be an integer, on a float32 matrix without missing values."""
    seed = tree.random_state
    # Constructing a RandomState from the seed takes about a quarter of a small tree's fit. Reseeding is equivalent.
    tree.random_state = _THREAD_STATE.random_state
    tree.random_state.seed(seed)
    # Fortran order is faster, because the splitter reads one column at a time.
    tree.fit(np.asfortranarray(X), y, weights, check_input=False)
    tree.random_state = seed
    return tree


def resolve_count(count_or_fraction: float | None, total_count: int) -> int:
    """Return an integer as it is, a float as that fraction of `total_count` (at least 1), and None as `total_count`."""
    if count_or_fraction is None:
        return total_count
    if is_integer(count_or_fraction):
        return int(count_or_fraction)
    return max(int(count_or_fraction * total_count), 1)


def _encode_class_params(estimator: Any, classes: np.ndarray) -> Any:
    """Replace class labels by codes in every `class_weight` and `sampling_strategy`, nested ones included, in place."""
    for name, value in estimator.get_params().items():
        if name.rpartition("__")[2] in ("class_weight", "sampling_strategy"):
            if callable(value):
                estimator.set_params(**{name: partial(_call_with_labels, value, classes)})
            elif isinstance(value, Mapping | list):
                estimator.set_params(**{name: _encode_labels(value, classes)})
    return estimator


def _call_with_labels(function: Any, classes: np.ndarray, class_codes: np.ndarray) -> Any:
    """Call a user's `function` on the original labels, and replace the labels in its result by codes."""
    return _encode_labels(function(classes[class_codes]), classes)


def _encode_labels(labels: Any, classes: np.ndarray) -> Any:
    """Return a list of `labels`, or a dict keyed by them, with each label replaced by its index in `classes`."""
    code_by_label = {label: code for code, label in enumerate(classes.tolist())}
    if unknown_labels := [label for label in labels if label not in code_by_label]:
        raise ValueError(
            f"class_weight or sampling_strategy names the class {unknown_labels[0]!r}, which is not among "
            f"{format_names(list(code_by_label), _MAX_LISTED_CLASSES)}."
        )
    if isinstance(labels, Mapping):
        return {code_by_label[label]: value for label, value in labels.items()}
    return [code_by_label[label] for label in labels]
