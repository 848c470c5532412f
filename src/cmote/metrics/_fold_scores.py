"""All metrics of one cross-validation fold, computed together.

One sort and one set of counts serve every metric. Calling scikit-learn's scorers one by one costs more than fitting a
decision tree.
"""

import numpy as np

# Metric key -> display name, in the order in which `score_fold` returns the scores.
METRICS = {
    "precision": "precision",
    "recall": "recall",
    "f1": "F1",
    "g_mean": "G-mean",
    "roc_auc": "ROC AUC",
    "average_precision": "average precision",
    "brier": "Brier score",
    "f2": "F2",
    "mcc": "MCC",
}
PROBABILITY_METRICS = ("roc_auc", "average_precision", "brier")  # independent of the decision threshold
METRIC_INDEX = {metric: index for index, metric in enumerate(METRICS)}
_METRIC_ALIASES = {metric.replace("_", ""): metric for metric in METRICS} | {
    "auc": "roc_auc",
    "ap": "average_precision",
}


def find_metric(name: str) -> str | None:
    """Return the key in `METRICS` that matches `name`, ignoring case and punctuation, or None.

    >>> find_metric("G-mean"), find_metric("auc"), find_metric("accuracy")
    ('g_mean', 'roc_auc', None)
    """
    return _METRIC_ALIASES.get("".join(filter(str.isalnum, str(name).lower())))


def format_metric_name(metric: str) -> str:
    """Return the capitalized display name of `metric`, or `metric` itself if it is not in `METRICS`."""
    if metric not in METRICS:
        return metric
    display_name = METRICS[metric]
    return display_name[0].upper() + display_name[1:]


def get_metric_sign(metric: str) -> int:
    """Return 1 if higher values of `metric` are better, and -1 if lower values are."""
    return -1 if metric == "brier" else 1


def find_rarest_class(class_counts: np.ndarray) -> int:
    """Return the code of the smallest class.

    Ties go to the last class, so that 1 is the positive class of a balanced 0/1 target.
    """
    return len(class_counts) - 1 - int(class_counts[::-1].argmin())


def find_majority_class(class_counts: np.ndarray) -> int:
    """Return the code of the largest class. With two classes, this is never the result of `find_rarest_class`."""
    if len(class_counts) == 2:
        return 1 - find_rarest_class(class_counts)
    return int(class_counts.argmax())


def select_scored_classes(class_counts: np.ndarray) -> np.ndarray:
    """Return the codes of the classes to score one-vs-rest: the minority class if there are two, otherwise all."""
    if len(class_counts) == 2:
        return np.array([find_rarest_class(class_counts)])
    return np.arange(len(class_counts))


def score_fold(
    y_true: np.ndarray,
    y_pred: np.ndarray,
    y_proba: np.ndarray,
    scored_classes: np.ndarray,
    weights: np.ndarray | None = None,
) -> np.ndarray:
    """Return the value of each of `METRICS`, in order.

    `y_true` and `y_pred` hold class codes, and `y_proba` has shape (n_samples, n_classes). MCC is multiclass. Every
    other metric is the macro average of the one-vs-rest scores of the `scored_classes` that occur in `y_true`. A class
    that is never predicted has precision 0.

    >>> y_proba = np.array([[0.9, 0.1], [0.4, 0.6], [0.2, 0.8]])
    >>> score_fold(np.array([0, 0, 1]), y_proba.argmax(axis=1), y_proba, np.array([1])).round(2)
    array([0.5 , 1.  , 0.67, 0.71, 1.  , 1.  , 0.14, 0.83, 0.5 ])
    """
    class_count = y_proba.shape[1]
    row_weights = np.ones(len(y_true)) if weights is None else weights
    true_positives = np.bincount(y_true, row_weights * (y_true == y_pred), class_count)
    true_counts = np.bincount(y_true, row_weights, class_count)
    predicted_counts = np.bincount(y_pred, row_weights, class_count)
    total_weight = true_counts.sum()
    is_constant = np.count_nonzero(predicted_counts) <= 1  # then MCC is 0 / 0, up to rounding
    mcc = 0.0 if is_constant else compute_mcc(true_positives, predicted_counts, true_counts, total_weight)

    present_classes = scored_classes[true_counts[scored_classes] > 0]
    true_positives = true_positives[present_classes]
    true_counts = true_counts[present_classes]
    predicted_counts = predicted_counts[present_classes]
    precision = true_positives / np.where(predicted_counts > 0, predicted_counts, 1)
    recall = true_positives / true_counts
    specificity = np.maximum(1 - (predicted_counts - true_positives) / (total_weight - true_counts), 0)
    f1 = 2 * true_positives / (true_counts + predicted_counts)
    f2 = 5 * true_positives / (4 * true_counts + predicted_counts)
    label_scores = np.mean([precision, recall, f1, np.sqrt(recall * specificity)], axis=1)
    ranking_scores = np.mean(
        [compute_ranking_scores(y_true == code, y_proba[:, code], weights) for code in present_classes], axis=0
    )
    return np.array([*label_scores, *ranking_scores, np.mean(f2), mcc])


def compute_mcc(
    true_positives: np.ndarray, predicted_counts: np.ndarray, true_counts: np.ndarray, total_weight: float
) -> np.ndarray:
    """Return the Matthews correlation coefficient of each confusion matrix, or 0 where it is undefined.

    `true_positives` and `predicted_counts` are the diagonals and the column sums, of shape (..., n_classes).
    `true_counts` holds the row sums, of shape (n_classes,), which all the matrices share.

    >>> print(compute_mcc(np.array([1, 1]), np.array([1, 2]), np.array([2, 1]), 3))
    0.5
    """
    covariance = true_positives.sum(axis=-1) * total_weight - predicted_counts @ true_counts
    predicted_variance = total_weight**2 - np.vecdot(predicted_counts, predicted_counts)
    true_variance = total_weight**2 - true_counts @ true_counts
    return divide_or_zero(covariance, np.sqrt(np.maximum(predicted_variance * true_variance, 0)))


def compute_binary_mcc(
    true_positives: np.ndarray, predicted_positives: np.ndarray, positives: np.ndarray, total_weight: float
) -> np.ndarray:
    """Return `compute_mcc` for two classes, elementwise, from the counts of the positive class alone.

    This closed form serves the threshold search, which has up to one confusion matrix per row.
    """
    predicted_negatives = np.maximum(total_weight - predicted_positives, 0)
    variance_product = predicted_positives * positives * (total_weight - positives) * predicted_negatives
    return divide_or_zero(true_positives * total_weight - predicted_positives * positives, np.sqrt(variance_product))


def count_by_threshold(
    is_positive: np.ndarray, y_score: np.ndarray, weights: np.ndarray | None = None
) -> tuple[np.ndarray, np.ndarray]:
    """Return the weighted counts of true positives and predicted positives at each distinct score, highest first."""
    order = np.argsort(-y_score)
    if weights is not None:
        order = order[weights[order] > 0]
    tie_ends = np.append(np.flatnonzero(np.diff(y_score[order])), len(order) - 1)
    if weights is None:
        return np.cumsum(is_positive[order])[tie_ends], tie_ends + 1
    return np.cumsum((weights * is_positive)[order])[tie_ends], np.cumsum(weights[order])[tie_ends]


def compute_ranking_scores(is_positive: np.ndarray, y_score: np.ndarray, weights: np.ndarray | None) -> list[float]:
    """Return the ROC AUC, average precision and Brier score of the positive-class probabilities `y_score`."""
    true_positives, predicted_positives = count_by_threshold(is_positive, y_score, weights)
    false_positives = predicted_positives - true_positives
    new_true_positives = true_positives - np.append(0, true_positives[:-1])
    previous_false_positives = np.append(0, false_positives[:-1])
    pair_count = true_positives[-1] * false_positives[-1]
    roc_auc = 1 - new_true_positives @ (false_positives + previous_false_positives) / (2 * pair_count)
    average_precision = new_true_positives @ (true_positives / predicted_positives) / true_positives[-1]
    brier_score = np.average((y_score - is_positive) ** 2, weights=weights)
    return [roc_auc, average_precision, brier_score]


def divide_or_zero(numerator: np.ndarray, denominator: np.ndarray) -> np.ndarray:
    """Return `numerator / denominator`, with 0 where the denominator is not positive."""
    return numerator / np.where(denominator > 0, denominator, np.inf)
