"""Metrics of predicted labels for imbalanced classes, with scikit-learn's parameter conventions."""

import warnings
from collections.abc import Callable, Collection
from functools import wraps
from inspect import signature
from typing import Any

import numpy as np
from sklearn.exceptions import UndefinedMetricWarning
from sklearn.metrics import multilabel_confusion_matrix, precision_recall_fscore_support
from sklearn.utils.multiclass import type_of_target, unique_labels
from sklearn.utils.validation import check_consistent_length, column_or_1d

from cmote._utils.docstrings import inherit_docstring
from cmote.metrics._fold_scores import divide_or_zero

_AVERAGES = (None, "binary", "micro", "macro", "weighted")
_REPORT_TOTAL_LABEL = "avg / total"


def sensitivity_specificity_support(
    y_true: Any,
    y_pred: Any,
    *,
    labels: Any = None,
    pos_label: Any = 1,
    average: str | None = None,
    warn_for: Collection[str] = ("sensitivity", "specificity"),
    sample_weight: Any = None,
) -> tuple[Any, Any, Any]:
    """Compute the sensitivity, specificity and support of each class.

    Sensitivity is ``tp / (tp + fn)`` and specificity is ``tn / (tn + fp)``, with each class scored against the rest.
    A ratio whose denominator is 0 is set to 0.

    Parameters
    ----------
    y_true : array-like of shape (n_samples,)
        True labels.
    y_pred : array-like of shape (n_samples,)
        Predicted labels.
    labels : array-like, default=None
        The classes to score, in output order. By default, all labels in `y_true` and `y_pred`, sorted. Ignored if
        ``average="binary"``.
    pos_label : int, str or bool, default=1
        The class to score if ``average="binary"``.
    average : {"binary", "micro", "macro", "weighted"} or None, default=None
        None returns one value per class. "binary" scores `pos_label` only, "micro" pools the counts of all classes,
        "macro" takes the mean over the classes, and "weighted" weights that mean by support.
    warn_for : collection of str, default=("sensitivity", "specificity")
        The metrics that emit an `UndefinedMetricWarning` when their denominator is 0.
    sample_weight : array-like of shape (n_samples,), default=None
        Sample weights.

    Returns
    -------
    sensitivity : float or ndarray of shape (n_classes,)
        The true positive rate; an array if `average` is None.
    specificity : float or ndarray of shape (n_classes,)
        The true negative rate; an array if `average` is None.
    support : ndarray of shape (n_classes,) or None
        The weighted number of rows of each class in `y_true`; None for an average.

    Examples
    --------
    >>> sensitivity_specificity_support([0, 0, 1, 1], [0, 1, 1, 1])
    (array([0.5, 1. ]), array([1. , 0.5]), array([2, 2]))
    """
    if average not in _AVERAGES:
        raise ValueError(f"average must be one of {_AVERAGES}; got {average!r}.")
    present_labels = _find_present_labels(y_true, y_pred)
    if average == "binary":
        if len(present_labels) > 2:
            raise ValueError("Target is multiclass but average='binary'. Choose 'macro', 'micro', 'weighted' or None.")
        if pos_label not in present_labels:
            if len(present_labels) < 2:
                return np.float64(0), np.float64(0), 0
            raise ValueError(f"pos_label={pos_label!r} is not a valid label. The labels are {present_labels}.")
        labels = [pos_label]
    elif pos_label not in (None, 1):
        message = f"pos_label is ignored when average={average!r}. To score one class, pass labels=[{pos_label!r}]."
        warnings.warn(message, stacklevel=2)

    counts = multilabel_confusion_matrix(y_true, y_pred, labels=labels, sample_weight=sample_weight).reshape(-1, 4)
    if average == "micro":
        counts = counts.sum(axis=0, keepdims=True)
    true_negatives, false_positives, false_negatives, true_positives = counts.T
    support = true_positives + false_negatives
    sensitivity = _compute_rate("sensitivity", true_positives, support, warn_for)
    specificity = _compute_rate("specificity", true_negatives, true_negatives + false_positives, warn_for)
    if average is None:
        return sensitivity, specificity, support
    class_weights = support if average == "weighted" and support.any() else None
    return np.average(sensitivity, weights=class_weights), np.average(specificity, weights=class_weights), None


@inherit_docstring(sensitivity_specificity_support)
def sensitivity_score(
    y_true: Any,
    y_pred: Any,
    *,
    labels: Any = None,
    pos_label: Any = 1,
    average: str | None = "binary",
    sample_weight: Any = None,
) -> Any:
    """Compute the sensitivity, ``tp / (tp + fn)``, also called recall or true positive rate.

    Parameters
    ----------
    average : {"binary", "micro", "macro", "weighted"} or None, default="binary"
        "binary" scores `pos_label` only, "micro" pools the counts of all classes, "macro" takes the mean over the
        classes, and "weighted" weights that mean by support. None returns one value per class.

    Returns
    -------
    float or ndarray of shape (n_classes,)
        The sensitivity; an array if `average` is None.

    Examples
    --------
    >>> print(sensitivity_score([0, 0, 1, 1], [0, 1, 1, 1]))
    1.0
    """
    options = {"labels": labels, "pos_label": pos_label, "average": average, "sample_weight": sample_weight}
    sensitivity, _, _ = sensitivity_specificity_support(y_true, y_pred, warn_for=["sensitivity"], **options)
    return sensitivity


@inherit_docstring(sensitivity_score)
def specificity_score(
    y_true: Any,
    y_pred: Any,
    *,
    labels: Any = None,
    pos_label: Any = 1,
    average: str | None = "binary",
    sample_weight: Any = None,
) -> Any:
    """Compute the specificity, ``tn / (tn + fp)``, also called true negative rate.

    Returns
    -------
    float or ndarray of shape (n_classes,)
        The specificity; an array if `average` is None.

    Examples
    --------
    >>> print(specificity_score([0, 0, 1, 1], [0, 1, 1, 1]))
    0.5
    """
    options = {"labels": labels, "pos_label": pos_label, "average": average, "sample_weight": sample_weight}
    _, specificity, _ = sensitivity_specificity_support(y_true, y_pred, warn_for=["specificity"], **options)
    return specificity


@inherit_docstring(sensitivity_specificity_support)
def geometric_mean_score(
    y_true: Any,
    y_pred: Any,
    *,
    labels: Any = None,
    pos_label: Any = 1,
    average: str | None = "multiclass",
    sample_weight: Any = None,
    correction: float = 0.0,
) -> Any:
    """Compute the geometric mean (G-mean) of the per-class recalls, or of sensitivity and specificity.

    Parameters
    ----------
    average : {"multiclass", "binary", "micro", "macro", "weighted"} or None, default="multiclass"
        "multiclass" takes the geometric mean of the recalls of all classes. Any other value gives
        ``sqrt(sensitivity * specificity)``, with both averaged as in `sensitivity_specificity_support`.
    correction : float, default=0.0
        A value in [0, 1] that replaces a recall of 0 if ``average="multiclass"``.

    Returns
    -------
    float or ndarray of shape (n_classes,)
        The G-mean; an array if `average` is None.

    Examples
    --------
    >>> print(geometric_mean_score([0, 0, 1, 1], [0, 1, 1, 1]).round(3))
    0.707
    """
    options = {"labels": labels, "sample_weight": sample_weight}
    if average != "multiclass":
        sensitivity, specificity, _ = sensitivity_specificity_support(
            y_true, y_pred, pos_label=pos_label, average=average, **options
        )
        return np.sqrt(sensitivity * specificity)
    if not 0 <= correction <= 1:
        raise ValueError(f"correction must be a number in [0, 1]; got {correction!r}.")
    recalls = sensitivity_score(y_true, y_pred, average=None, **options)
    with np.errstate(divide="ignore"):
        return np.exp(np.log(np.where(recalls > 0, recalls, correction)).mean())


def make_index_balanced_accuracy(*, alpha: float = 0.1, squared: bool = True) -> Callable[[Any], Any]:
    """Make a decorator that converts a metric to its index of balanced accuracy (IBA).

    The decorated metric is multiplied by ``1 + alpha * (sensitivity - specificity)``.

    Parameters
    ----------
    alpha : float, default=0.1
        Weight of the dominance, ``sensitivity - specificity``.
    squared : bool, default=True
        Whether to square the metric before the multiplication.

    Returns
    -------
    callable
        A decorator for any metric that has the parameters `y_true` and `y_pred`.

    References
    ----------
    .. [1] García, Mollineda and Sánchez, 2009.

    Examples
    --------
    >>> iba_score = make_index_balanced_accuracy(alpha=0.5)(geometric_mean_score)
    >>> print(iba_score([0, 0, 1, 1], [0, 1, 1, 1], average="binary").round(3))
    0.625
    """

    def decorate_metric(metric: Any) -> Any:
        @wraps(metric)
        def compute_iba(*args: Any, **kwargs: Any) -> Any:
            call = signature(metric).bind(*args, **kwargs)
            call.apply_defaults()
            arguments = call.arguments
            if not {"y_true", "y_pred"} <= arguments.keys():
                raise AttributeError(
                    f"{metric.__name__} must have the parameters y_true and y_pred: the index of balanced accuracy is "
                    "defined only for metrics of predicted labels."
                )
            shared_names = ("labels", "pos_label", "average", "sample_weight")
            options = {name: arguments[name] for name in shared_names if name in arguments}
            if options.get("average") == "multiclass":
                options["average"] = "macro"
            elif metric.__name__ == "accuracy_score":
                options["average"] = "binary"
            sensitivity, specificity, _ = sensitivity_specificity_support(
                arguments["y_true"], arguments["y_pred"], **options
            )
            return (1 + alpha * (sensitivity - specificity)) * metric(*args, **kwargs) ** (2 if squared else 1)

        return compute_iba

    return decorate_metric


@inherit_docstring(sensitivity_specificity_support)
def classification_report_imbalanced(
    y_true: Any,
    y_pred: Any,
    *,
    labels: Any = None,
    target_names: Any = None,
    sample_weight: Any = None,
    digits: int = 2,
    alpha: float = 0.1,
    output_dict: bool = False,
    zero_division: Any = "warn",
) -> Any:
    """Build a per-class report of the metrics that are used for imbalanced classes.

    The columns are precision (pre), recall (rec), specificity (spe), F1 (f1), G-mean (geo), the index of balanced
    accuracy of the G-mean (iba) and support (sup). The averages are weighted by support.

    Parameters
    ----------
    labels : array-like, default=None
        The classes to report, in order. By default, all labels in `y_true` and `y_pred`, sorted.
    target_names : list of str, default=None
        Display names, in the order of `labels`.
    digits : int, default=2
        Number of decimal places in the text report.
    alpha : float, default=0.1
        Weight of the dominance in the index of balanced accuracy; see `make_index_balanced_accuracy`.
    output_dict : bool, default=False
        Whether to return a dict of unrounded values instead of text.
    zero_division : "warn", 0, 1 or np.nan, default="warn"
        The precision, recall or F1 when its denominator is 0. "warn" gives 0 and emits a warning.

    Returns
    -------
    str or dict
        The report. The dict maps each class name to its metrics, and also has the keys "avg_pre", "avg_rec",
        "avg_spe", "avg_f1", "avg_geo", "avg_iba" and "total_support".

    Examples
    --------
    >>> print(classification_report_imbalanced([0, 0, 1, 1], [0, 1, 1, 1]))
                       pre       rec       spe        f1       geo       iba       sup
    <BLANKLINE>
              0       1.00      0.50      1.00      0.67      0.71      0.48         2
              1       0.67      1.00      0.50      0.80      0.71      0.53         2
    <BLANKLINE>
    avg / total       0.83      0.75      0.75      0.73      0.71      0.50         4
    """
    labels = _find_present_labels(y_true, y_pred) if labels is None else list(labels)
    class_names = [str(name) for name in (labels if target_names is None else target_names)]
    if len(class_names) < len(labels):
        raise ValueError(f"target_names must name all {len(labels)} classes; got only {len(class_names)}.")
    options = {"labels": labels, "average": None, "sample_weight": sample_weight}
    precision, recall, f1, support = precision_recall_fscore_support(
        y_true, y_pred, zero_division=zero_division, **options
    )
    warn_for = ["specificity"] if zero_division == "warn" else []
    sensitivity, specificity, _ = sensitivity_specificity_support(y_true, y_pred, warn_for=warn_for, **options)
    g_mean = np.sqrt(sensitivity * specificity)
    iba = (1 + alpha * (sensitivity - specificity)) * g_mean**2
    scores = {"pre": precision, "rec": recall, "spe": specificity, "f1": f1, "geo": g_mean, "iba": iba}
    class_scores = {
        name: {key: values[index] for key, values in scores.items()} | {"sup": support[index]}
        for index, name in enumerate(class_names[: len(labels)])
    }
    class_weights = support if support.any() else None
    averages = {key: np.average(values, weights=class_weights) for key, values in scores.items()}
    if output_dict:
        prefixed_averages = {f"avg_{key}": average for key, average in averages.items()}
        return class_scores | prefixed_averages | {"total_support": support.sum()}

    name_width = max(map(len, [*class_scores, _REPORT_TOTAL_LABEL]))

    def format_line(name: str, *cells: Any) -> str:
        return f"{name:>{name_width}} " + "".join(f" {cell!s:>9}" for cell in cells) + "\n"

    def format_scores(name: str, row: dict[str, Any], row_support: Any) -> str:
        return format_line(name, *(f"{row[key]:.{digits}f}" for key in scores), round(row_support, digits))

    header = format_line("", *scores, "sup")
    body = "".join(format_scores(name, row, row["sup"]) for name, row in class_scores.items())
    return "\n".join([header, body, format_scores(_REPORT_TOTAL_LABEL, averages, support.sum())])


@inherit_docstring(sensitivity_specificity_support)
def macro_averaged_mean_absolute_error(y_true: Any, y_pred: Any, *, sample_weight: Any = None) -> Any:
    """Compute the mean absolute error within each true class, then average over the classes.

    This metric is for ordinal classification, so the labels must be numeric.

    Returns
    -------
    float
        The macro-averaged mean absolute error. Lower is better.

    Examples
    --------
    >>> print(macro_averaged_mean_absolute_error([1, 1, 1, 2], [1, 1, 1, 1]))
    0.5
    """
    check_consistent_length(y_true, y_pred, sample_weight)
    y_true = column_or_1d(y_true, dtype=np.float64)
    y_pred = column_or_1d(y_pred, dtype=np.float64)
    class_codes = np.searchsorted(_find_present_labels(y_true, y_true), y_true)
    weights = np.ones(len(y_true)) if sample_weight is None else column_or_1d(sample_weight, dtype=np.float64)
    class_errors = np.bincount(class_codes, weights * np.abs(y_true - y_pred))
    support = np.bincount(class_codes, weights)
    return np.mean(class_errors[support > 0] / support[support > 0])


def _find_present_labels(y_true: Any, y_pred: Any) -> list[Any]:
    """Return the sorted labels that occur in `y_true` or `y_pred`. Raise ValueError for multilabel targets."""
    if type_of_target(y_true).startswith("multilabel"):
        raise ValueError("y_true must have one class per row; multilabel targets are not supported.")
    return unique_labels(y_true, y_pred).tolist()


def _compute_rate(metric: str, numerator: np.ndarray, denominator: np.ndarray, warn_for: Collection[str]) -> np.ndarray:
    """Return the per-class ratio. A zero denominator gives 0, and a warning if `metric` is in `warn_for`."""
    if metric in warn_for and not denominator.all():
        absent_rows = "rows of that class" if metric == "sensitivity" else "rows of any other class"
        message = f"{metric.capitalize()} is ill-defined, and set to 0, where y_true has no {absent_rows}."
        warnings.warn(message, UndefinedMetricWarning, stacklevel=3)
    return divide_or_zero(numerator, denominator)
