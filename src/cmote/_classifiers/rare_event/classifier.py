"""RareEventClassifier: calibrated probabilities, a decision threshold and performance estimates from a raw table."""

import warnings
from collections.abc import Hashable
from numbers import Integral
from os import PathLike
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils.validation import check_is_fitted

from cmote._classifiers.rare_event.base_learners import BASELINE_NAME, Learner, select_learners
from cmote._classifiers.rare_event.cross_fitting import TrainingData, cross_fit_learners
from cmote._classifiers.rare_event.drift import DriftProfile
from cmote._classifiers.rare_event.encoded_rows import EncodedRows
from cmote._classifiers.rare_event.evaluation_mixin import EvaluationMixin
from cmote._classifiers.rare_event.feature_extraction import fit_vectorizers
from cmote._classifiers.rare_event.feature_selection import assign_input_roles, fit_feature_encoder
from cmote._classifiers.rare_event.fold_selection import FoldPlan, TimeAxis, plan_folds
from cmote._classifiers.rare_event.input_schema import (
    describe_unparsed_dates,
    find_empty_columns,
    normalize_table,
    parse_iso_times,
)
from cmote._classifiers.rare_event.lightgbm_backend import load_lightgbm
from cmote._classifiers.rare_event.predictor import RareEventPredictor
from cmote._classifiers.rare_event.serialization import read_model, write_model
from cmote._classifiers.rare_event.stack_validation import StackValidation
from cmote._classifiers.rare_event.stacked_model import StackedModel
from cmote._classifiers.rare_event.target_rates import get_min_category_count
from cmote._classifiers.rare_event.validation import HeldOutScores, ValidationRecord
from cmote._classifiers.rare_event.vectorizers import vectorize_rows
from cmote._preprocessing.column_roles import resolve_column_mask
from cmote._preprocessing.input_mixin import TableInputMixin
from cmote._tables.base import ColumnKind, Table
from cmote._tables.dispatch import open_table
from cmote._tables.labels import EncodedLabels
from cmote._tables.source import ProgressCallback, ignore_progress
from cmote._utils.docstrings import inherit_docstring
from cmote._utils.formatting import format_count, format_names
from cmote._utils.parallel import ThreadPool
from cmote._utils.param_validation import (
    BOOLEAN,
    N_JOBS,
    RANDOM_STATE,
    ColumnSelection,
    RandomStateLike,
    is_integer,
    method,
    setting,
    validate_params,
)
from cmote._utils.random import RandomStream
from cmote._utils.thread_limits import limit_to_one_thread
from cmote._version import __version__
from cmote.errors import CmoteWarning
from cmote.fitting import multiply_weights, validate_sample_weight
from cmote.metrics._threshold import parse_goal
from cmote.model_selection._row_values import check_class_weights
from cmote.model_selection._training_spec import TrainingSpec, build_training_spec

_MIN_RELIABLE_CLASS_SIZE = 30
_IMPORTANCE_ROW_COUNT = 600
_THRESHOLD_STAGE = "Choosing the threshold"
_NO_SIGNAL_MESSAGE = "The model found no signal: on held-out rows it did no better than chance. Do not rely on it."


@method
class RareEventClassifier(ClassifierMixin, TableInputMixin, EvaluationMixin, RareEventPredictor, BaseEstimator):
    """Stacked ensemble for imbalanced tables that requires no preprocessing or tuning.

    Features are extracted from dates, free text, categories, integer codes and pairs of columns. Gradient-boosted
    trees, extra trees, an additive model, a perceptron and a logistic regression are cross-validated on them, and then
    refitted on all rows. A logistic regression on their out-of-fold log-odds weights and calibrates them, and the
    decision threshold is chosen for `goal`. Multiclass problems are fitted one-vs-rest. Fitting requires LightGBM;
    prediction does not.

    Parameters
    ----------
    goal : str, default="f1"
        The objective of the decision threshold. It does not affect the probabilities. "f1", "f2", "g_mean" and "mcc"
        maximize that metric. "precision>=0.8" and "recall>=0.9" meet that bound on average on new rows, and maximize
        the other of the two. "top=1%" flags that fraction of the rows. "cost=20" minimizes the cost when a false
        negative costs as much as 20 false positives. "threshold=0.05" sets the threshold directly.
    categorical_features : "auto", "all", column name, index or list of them, default="auto"
        Additional columns to treat as categorical. String and categorical columns always are.
    text_features : "auto", column name, index or list of them, or None, default="auto"
        The columns of free text. "auto" detects them, and None treats every string column as categorical.
    pos_label : label, default=None
        With two classes, the class that `goal`, `threshold_`, `scores_` and `explain` refer to. By default it is the
        smaller one.
    allow_resampled : bool, default=False
        Whether to fit on a table that appears to be oversampled, with a warning. Otherwise that is an error.
    carry : column name, index or list of them, default=None
        Columns that are not used as features.
    keep : column name, index or list of them, default=None
        Columns to use as features although they look like identifiers or group labels.
    random_state : int, numpy generator or None, default=None
        Seed of the folds and the base learners. A seed gives the same result for any `n_jobs`.
    n_jobs : int, default=None
        The number of threads. None uses every available core. With two classes, fitting uses at most five threads.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
        The class labels.
    rare_classes_ : ndarray of shape (n_classes - 1,)
        The labels of all classes except the largest, or `pos_label`.
    threshold_ : float or None
        With two classes, the positive class is predicted where its probability exceeds this value. Otherwise None.
    scores_ : dict of str to IntervalEstimate
        Out-of-fold estimates of "flagged" (the fraction of rows predicted as a minority class), "precision", "recall",
        "f1", "base_rate", "average_precision", "roc_auc" and "brier". Each is ``(value, low, high)``, with a 95% Wilson
        interval in which a group counts as one row. With more than two classes, the first five pool all minority
        classes, and the others are macro averages.
    curves_ : EvaluationCurves
        The out-of-fold precision-recall curve (`hits`, `called`, `thresholds`) and calibration curve (`predicted`,
        `observed`).
    found_signal_ : bool
        False if neither ROC AUC nor average precision is significantly better than chance.
    notes_ : list of str
        Messages about dropped columns and about limits on the reliability of the model.
    feature_importances_ : ndarray of shape (n_features_in_,)
        Each column's share of the absolute contributions that `explain` gives on a class-balanced sample of the rows.
    feature_kinds_ : dict
        The kind of each column that prediction requires.
    categories_ : dict
        The known values of each categorical column.
    metadata_ : dict
        Your own JSON-serializable data, which is saved with the model.
    target_name_ : str or None
        The name of `y`, if it had one.
    operating_point_ : OperatingPoint
        The decision rule for `goal`.
    encoder_ : OrdinalTableEncoder
        The conversion of a table to a numeric matrix.
    model_ : StackedModel
        The feature extraction and the weighted base models.
    validation_ : ValidationRecord or None
        How the model was validated: the folds, the learners, the excluded columns, the seed and a hash of the data.
        None if it was loaded from a version 1 file.
    drift_profile_ : DriftProfile or None
        The distribution of the most important features. None if the model was loaded from a version 1 file.
    n_features_in_ : int
        The number of columns seen in `fit`.
    feature_names_in_ : ndarray of shape (n_features_in_,)
        The column names seen in `fit`. Defined only if they are all strings.

    See Also
    --------
    load_model : Load a model that `save` wrote.

    Examples
    --------
    >>> from sklearn.datasets import make_classification
    >>> X, y = make_classification(2000, weights=[0.9], class_sep=1.5, random_state=1)
    >>> model = RareEventClassifier(goal="recall>=0.8", random_state=0).fit(X[:1000], y[:1000])
    >>> print(f"{model.scores_['flagged'].value:.1f} {model.predict(X[1000:]).mean():.1f}")
    0.1 0.1
    """

    goal: str = setting("f1")
    categorical_features: ColumnSelection = setting("auto")
    text_features: ColumnSelection = setting("auto")
    pos_label: Any = setting(None)
    allow_resampled: bool = setting(False, BOOLEAN)
    carry: ColumnSelection = setting(None)
    keep: ColumnSelection = setting(None)
    random_state: RandomStateLike = setting(None, RANDOM_STATE)
    n_jobs: int | None = setting(None, N_JOBS)

    def fit(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        groups: Any = None,
        time: Any = None,
        *,
        report: ProgressCallback = ignore_progress,
    ) -> Self:
        """Fit the ensemble, choose the decision threshold and estimate the performance on new rows.

        A `CmoteWarning` is emitted if the model is no better than chance, if no threshold meets `goal`, if a column
        leaks the label, and for columns that are excluded without being named in `carry`.

        Parameters
        ----------
        X : array-like, sparse matrix or dataframe of shape (n_samples, n_features)
            Training rows, which may have categorical columns, dates and missing values. Identifier columns are dropped.
            A `cmote_weight` column is not a feature: it is multiplied into the sample weights.
        y : array-like of shape (n_samples,)
            Class labels.
        sample_weight : array-like of shape (n_samples,), default=None
            The number of rows that each row represents.
        groups : column name or array-like of shape (n_samples,), default=None
            Group labels. No group is on both sides of an inner split. By default, a column that identifies groups is
            detected. Duplicate rows and equal texts also stay on one side.
        time : column name or array-like of shape (n_samples,), default=None
            Dates, ISO 8601 strings or numbers. Each fold is tested on later rows. By default, that is done
            if the class rates change along a date or a rising counter. A column is also a feature, unless in `carry`.
        report : callable, default=ignore_progress
            Called as ``report(stage, done, total)`` to report progress, possibly from another thread.

        Returns
        -------
        self
            The fitted classifier.
        """
        validate_params(self)
        parse_goal(self.goal)  # reject an invalid goal before any fitting
        load_lightgbm()
        # Mark the model as unfitted, so that a failed refit does not leave a mix of old and new attributes in use.
        self.__dict__.pop("model_", None)
        table, labels = self._validate_training_data(X, y)
        table = normalize_table(table, self.categorical_features)
        time = parse_iso_times(time)
        spec = build_training_spec(
            table,
            labels,
            group=groups,
            time=time,
            carry=self.carry,
            keep=self.keep,
            categorical=self.categorical_features,
            text=self.text_features,
            allow_resampled=self.allow_resampled,
        )
        spec.validity_warnings.extend(describe_unparsed_dates(table, spec.is_used, self.categorical_features))
        weights = _combine_sample_weights(spec.weights, sample_weight, labels)
        row_indices = np.flatnonzero(weights)  # rows of weight 0 are dropped
        weights = weights[row_indices] / weights[row_indices].mean()
        class_codes = labels.codes[row_indices]
        class_priorities = self._compute_class_priorities(labels, class_codes, weights)
        time_axis = _make_time_axis(table, spec, time, row_indices)
        if len(row_indices) < table.row_count:
            table = table.take(row_indices)
        seed = self._resolve_seed()
        fold_groups = None if spec.fold_groups is None else spec.fold_groups[row_indices]
        plan = plan_folds(table, class_codes, spec, fold_groups, time_axis, seed)

        is_used = self._select_columns(table, spec)
        self.encoder_, matrix = fit_feature_encoder(table, spec, is_used, fold_groups)
        rows = EncodedRows.from_encoder_output(self.encoder_, matrix, self.encoder_.read_texts(table))
        input_roles = assign_input_roles(self.encoder_, plan.time_axis)
        vectorizers = fit_vectorizers(rows, input_roles)
        data = TrainingData(
            rows=vectorize_rows(vectorizers, rows),
            input_roles=input_roles,
            class_codes=class_codes,
            weights=weights,
            groups=np.arange(len(row_indices)) if plan.groups is None else plan.groups,
            times=None if plan.time_axis is None else plan.time_axis.values,
        )
        learners = self._select_learners()
        dropped_columns = self._find_dropped_columns(table, is_used, spec.groups is not None)
        with limit_to_one_thread("blas"):  # the summation order of threaded BLAS would change the last bits
            results = cross_fit_learners(data, list(learners.values()), plan.folds, ThreadPool(self.n_jobs), report)
            report(_THRESHOLD_STAGE, 0, 1)
            stack = StackValidation(data, plan, results, class_priorities)
            model = StackedModel(len(input_roles), vectorizers, stack.build_ensembles())
            learner_summaries = stack.summarize_learners(list(learners))
            self.validation_ = ValidationRecord(
                method="forward" if plan.time_axis else "stratified" if spec.groups is None else "grouped",
                time_column=_get_time_column_name(table, plan),
                group_column=_get_group_column_name(table, spec, groups),
                is_time_inferred=time is None and plan.time_axis is not None,
                class_counts=np.bincount(class_codes).tolist(),
                folds=stack.summarize_folds(),
                learners=learner_summaries,
                baseline=learner_summaries[list(learners).index(BASELINE_NAME)],
                excluded_columns=self._list_excluded_columns(spec.excluded_columns | dropped_columns),
                cmote_version=__version__,
                seed=seed,
                data_hash=spec.data_hash,
                held_out_scores=stack.sample_held_out_scores(model, rows),
            )
            self._set_estimates(self.validation_.held_out_scores, stack)
            self.feature_importances_ = self._compute_importances(model, rows, class_codes)
        self.drift_profile_ = DriftProfile.fit(self.encoder_, matrix, self.feature_importances_, data.times)
        target_name = getattr(labels.y, "name", None)
        self.target_name_ = target_name if isinstance(target_name, str) and target_name else None
        self.metadata_: dict[str, Any] = {}
        messages = self._write_notes(spec, plan, dropped_columns, class_codes)
        self.model_ = model
        report(_THRESHOLD_STAGE, 1, 1)
        for message in messages:
            warnings.warn(message, CmoteWarning, stacklevel=2)
        return self

    @inherit_docstring(RareEventPredictor.predict)
    def predict_proba(self, X: Any) -> np.ndarray:
        """Predict class probabilities that are calibrated to the class rates of the weighted training rows.

        Returns
        -------
        ndarray of shape (n_samples, n_classes)
            Probabilities, in the order of `classes_`.
        """
        return super().predict_proba(X)

    def save(self, path: str | PathLike[str], *, force: bool = True) -> None:
        """Write the fitted model atomically to one file, which `load_model` reads in this and any later release.

        The file contains no code and no training rows. It does contain the column names, the medians of the numeric
        columns, the split thresholds, the frequent categories and codes, and hashes of frequent words.

        Parameters
        ----------
        path : str or path-like
            The output path, by convention with the extension ".cmote".
        force : bool, default=True
            Whether to replace an existing model file. A file that is not a model always raises `FileExistsError`.
        """
        check_is_fitted(self)
        write_model(path, self, force)

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "model_")

    def _check_is_fitted(self) -> None:
        check_is_fitted(self)

    def _encode_rows(self, X: Any) -> EncodedRows:
        check_is_fitted(self)
        return super()._encode_rows(X)

    def _select_learners(self) -> dict[str, Learner]:
        """Return the base learners by name. Tests and benchmarks override this."""
        return select_learners(len(self.classes_))

    def _resolve_seed(self) -> int:
        """Return an integer `random_state` that gives the same model as the actual one."""
        if is_integer(self.random_state):
            return int(self.random_state)  # type: ignore[arg-type]
        return int(RandomStream.from_seed(self.random_state).key) % 2**32

    def _compute_class_priorities(
        self, labels: EncodedLabels, class_codes: np.ndarray, weights: np.ndarray
    ) -> np.ndarray:
        """Return a positive number per class, of which that of the negative class is the highest."""
        class_counts = np.bincount(class_codes)
        if np.sort(class_counts)[-2] < 2:
            label = self.classes_.tolist()[class_counts.argmin()]
            raise ValueError(f"Class {label!r} has 1 sample; at least 2 are required, to train and to test.")
        if self.pos_label is None:
            # Weights may either restore the true class rates or balance the classes. In both cases, the geometric mean
            # of the unweighted and weighted counts identifies the minority class.
            return np.sqrt(class_counts * np.bincount(class_codes, weights))
        if self.pos_label not in labels.classes:
            raise ValueError(f"pos_label={self.pos_label!r} is not among the classes {format_names(labels.classes)}.")
        if len(labels.classes) > 2:
            raise ValueError(
                f"pos_label requires 2 classes; y has {len(labels.classes)}. To fit one class against the rest, pass "
                f"y == {self.pos_label!r}."
            )
        return 1.0 + (np.arange(2) != labels.classes.index(self.pos_label))

    def _select_columns(self, table: Table, spec: TrainingSpec) -> np.ndarray:
        """Return the mask of the feature columns of `spec`, and of its time column unless that is in `carry`."""
        is_used = spec.is_used.copy()
        if spec.time_index is not None:
            is_used[spec.time_index] = not resolve_column_mask("carry", self.carry, table)[spec.time_index]
        return is_used

    def _find_dropped_columns(self, table: Table, is_used: np.ndarray, has_groups: bool) -> dict[Hashable, str]:
        """Return the reason why `encoder_` omits each of the columns in `is_used` that it does, by column name."""
        if table.is_sparse:  # only empty columns are omitted, and they can be millions
            return {}
        reason = f"no value occurs in at least {get_min_category_count(table.row_count)} rows"
        reason += " and 2 groups" if has_groups else ""
        dropped_indices = np.setdiff1d(is_used.nonzero()[0], self.encoder_.feature_indices).tolist()
        reason += ", or nearly all are distinct"
        is_empty = find_empty_columns(table) if dropped_indices else np.zeros(0, bool)
        return {
            table.column_names[index]: "every value is missing" if is_empty[index] else reason
            for index in dropped_indices
        }

    def _list_excluded_columns(self, reasons: dict[Hashable, str]) -> dict[str, str]:
        """Return `reasons` with string keys, and without the time column if that is a feature."""
        used_names = self.feature_kinds_ if reasons else {}
        return {str(name): reason for name, reason in reasons.items() if name not in used_names}

    def _set_estimates(self, held_out_scores: HeldOutScores, stack: StackValidation) -> None:
        """Choose the threshold, and set the attributes that describe the out-of-fold predictions of `stack`."""
        self.operating_point_, decision_scores = held_out_scores.apply_goal(self.goal)
        predictions = stack.aligned_predictions
        self.scores_ = decision_scores | predictions.compute_probability_scores()
        self.curves_ = predictions.compute_curves()
        if stack.plan.time_axis is not None:  # the alignment would hide that calibration changes between periods
            self.scores_["brier"] = stack.nested_predictions.compute_probability_scores()["brier"]
            curves = stack.nested_predictions.compute_curves()
            self.curves_ = self.curves_._replace(predicted=curves.predicted, observed=curves.observed)
        self.found_signal_ = predictions.is_better_than_chance()
        self.rare_classes_ = np.delete(self.classes_, predictions.majority_class)

    def _compute_importances(self, model: StackedModel, rows: EncodedRows, class_codes: np.ndarray) -> np.ndarray:
        """Return each column's share of the absolute contributions, on evenly spaced rows of each class."""
        class_rows = [np.flatnonzero(class_codes == code) for code in range(len(self.classes_))]
        max_count = max(_IMPORTANCE_ROW_COUNT // len(class_rows), 1)
        indices = np.concatenate([indices[:: len(indices) // max_count + 1] for indices in class_rows])
        input_importances = model.compute_importances(rows.take_rows(indices), class_codes[indices])
        importances = np.bincount(self.encoder_.feature_indices, input_importances, self.n_features_in_)
        return importances / (importances.sum() or 1)

    def _write_notes(
        self, spec: TrainingSpec, plan: FoldPlan, dropped_columns: dict[Hashable, str], class_codes: np.ndarray
    ) -> list[str]:
        """Set `notes_`, with the most important message first, and return the messages to emit as warnings."""
        failures = (
            [self.operating_point_.infeasible_goal_message] if self.operating_point_.infeasible_goal_message else []
        )
        if not self.found_signal_:
            failures.insert(0, _NO_SIGNAL_MESSAGE)
        limitations = list(plan.notes)
        class_counts = np.bincount(class_codes)
        if class_counts.min() < _MIN_RELIABLE_CLASS_SIZE:
            label = self.classes_.tolist()[class_counts.argmin()]
            class_size = format_count(int(class_counts.min()), "row")
            limitations.append(f"Class {label!r} has only {class_size}, so the scores and the threshold are imprecise.")
        if len(plan.folds) == 1:
            limitations.append(
                "Only one split was possible. It was used both to choose and to evaluate the threshold, so the scores "
                "are optimistic."
            )
        column_warnings = list(spec.column_warnings)
        if spec.detected_groups and plan.groups is None:  # the folds do not respect the detected groups
            column_warnings.remove(spec.detected_groups.message)
        for reason in dict.fromkeys(dropped_columns.values()):
            names = [name for name in dropped_columns if dropped_columns[name] == reason]
            column_warnings.append(f"Dropped, because {reason}: {format_names(names, None)}.")
        self.notes_ = [*failures, *spec.validity_warnings, *limitations, *column_warnings, *spec.notes]
        return [*failures[:1], *spec.validity_warnings, *column_warnings]


def load_model(path: str | PathLike[str]) -> RareEventClassifier:
    """Load a model that `RareEventClassifier.save` wrote, in this release or any earlier one.

    Unlike unpickling, loading never runs code from the file. Every field is validated, and no more is decompressed than
    the file declares: at most 64 MiB of JSON and 1 GiB of arrays.

    Parameters
    ----------
    path : str or path-like
        The path of the model file.

    Returns
    -------
    RareEventClassifier
        The fitted classifier, with ``n_jobs=None``.

    Raises
    ------
    ValueError
        If the file is corrupt, is not a model file, or has a newer format version.

    Examples
    --------
    >>> import tempfile
    >>> X, y = [[row / 10] for row in range(100)], [row >= 90 for row in range(100)]
    >>> with tempfile.TemporaryDirectory() as directory:
    ...     RareEventClassifier(random_state=0).fit(X, y).save(f"{directory}/model.cmote")
    ...     load_model(f"{directory}/model.cmote").predict([[2.0], [9.7]]).tolist()
    [False, True]
    """
    params, attributes = read_model(path)
    return RareEventClassifier(**params)._restore_fitted_attributes(attributes)


def _make_time_axis(table: Table, spec: TrainingSpec, time: Any, row_indices: np.ndarray) -> TimeAxis | None:
    """Return the argument `time` of `fit`, for the rows at `row_indices`."""
    if spec.times is None:
        return None
    if spec.time_index is None:
        is_date = open_table(np.asarray(time[:1]).reshape(1, 1)).kinds[0] == ColumnKind.TEMPORAL
    else:
        is_date = table.kinds[spec.time_index] == ColumnKind.TEMPORAL
    return TimeAxis(spec.times[row_indices], spec.time_index, bool(is_date))


def _get_time_column_name(table: Table, plan: FoldPlan) -> str | None:
    index = plan.time_axis and plan.time_axis.column_index
    return None if index is None else str(table.column_names[index])


def _get_group_column_name(table: Table, spec: TrainingSpec, groups: Any) -> str | None:
    if spec.detected_groups:
        return str(spec.detected_groups.column)
    if isinstance(groups, str | Integral):
        return str(table.column_names[int(resolve_column_mask("groups", [groups], table).argmax())])
    return None


def _combine_sample_weights(column_weights: np.ndarray | None, sample_weight: Any, labels: EncodedLabels) -> np.ndarray:
    """Return the product of the `cmote_weight` column and `sample_weight`, or ones if there is neither."""
    row_count = len(labels.codes)
    weights = multiply_weights(column_weights, validate_sample_weight(sample_weight, row_count))
    if weights is None:
        return np.ones(row_count)
    if sample_weight is not None:
        check_class_weights(labels, weights, "sample_weight")
    return weights
