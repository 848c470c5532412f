"""Decision threshold selection for a `goal` such as "f1" or "precision>=0.8"."""

import re
from enum import StrEnum
from typing import NamedTuple

import numpy as np

from cmote.metrics._fold_scores import (
    compute_binary_mcc,
    compute_mcc,
    divide_or_zero,
    find_majority_class,
    find_rarest_class,
)


class ObjectiveKind(StrEnum):
    """The quantity that a goal maximizes or constrains."""

    F1 = "f1"
    F2 = "f2"
    G_MEAN = "g_mean"
    MCC = "mcc"
    PRECISION = "precision"
    RECALL = "recall"
    TOP = "top"
    COST = "cost"
    THRESHOLD = "threshold"


_GOAL_EXAMPLES = '"f1", "f2", "g_mean", "mcc", "precision>=0.8", "recall>=0.9", "top=1%", "cost=20" or "threshold=0.05"'
# The goals that maximize a metric, by their name without "-" and "_".
_MAXIMIZED_METRICS = {
    "f1": ObjectiveKind.F1,
    "f2": ObjectiveKind.F2,
    "gmean": ObjectiveKind.G_MEAN,
    "mcc": ObjectiveKind.MCC,
}
_GOAL_WITH_VALUE = re.compile(
    r"(?P<kind>precision>=|recall>=|top=|cost=|threshold=)(?P<value>\d*\.?\d+(?:e-?\d+)?)(?P<percent>%?)"
)
_LOG_MULTIPLIER_GRID = np.linspace(-3, 9, 61)  # candidates for the rarest class's multiplier in multiclass problems
_TIE_STANDARD_ERRORS = 0.5  # scores within this many standard errors of the best count as tied with it
_TOP_RELATIVE_TOLERANCE = 0.25  # "top=1%" is met by flagging 0.75% to 1.25% of the rows
_ROUNDING_TOLERANCE = 1e-9
_TINY = 1e-300  # avoids 0 / 0


class ThresholdObjective(NamedTuple):
    """A parsed goal: its `kind`, and the target fraction, false-negative cost or threshold in `value`, if any."""

    kind: ObjectiveKind
    value: float = 0.0


def parse_goal(goal: str) -> ThresholdObjective:
    """Parse `goal`, ignoring case and whitespace. Raise ValueError if it is invalid.

    >>> parse_goal("Precision >= 80%")
    ThresholdObjective(kind=<ObjectiveKind.PRECISION: 'precision'>, value=0.8)
    >>> print(parse_goal("G-mean").kind)
    g_mean
    """
    text = "".join(str(goal).lower().split())
    if kind := _MAXIMIZED_METRICS.get(re.sub("[-_]", "", text)):
        return ThresholdObjective(kind)
    if not (match := _GOAL_WITH_VALUE.fullmatch(text)):
        raise ValueError(f"goal must be like {_GOAL_EXAMPLES}; got {goal!r}.")
    kind = ObjectiveKind(match["kind"].rstrip(">="))
    value = float(match["value"]) / (100 if match["percent"] else 1)
    if kind is ObjectiveKind.COST:
        if not 0 < value < np.inf:
            raise ValueError(f"goal must have a finite false-negative cost > 0; got {goal!r}.")
    elif not (0 < value < 1 or (value == 1 and kind in (ObjectiveKind.PRECISION, ObjectiveKind.RECALL))):
        raise ValueError(f"goal must have a fraction between 0 and 1, such as 0.05 or 5%; got {goal!r}.")
    return ThresholdObjective(kind, value)


class OperatingPoint(NamedTuple):
    """The decision rule that converts probabilities to classes. Every field is JSON-serializable.

    Attributes
    ----------
    goal : str
        The goal that the rule was chosen for.
    class_multipliers : list of float
        One factor per class. The class with the largest product of probability and factor is predicted.
    threshold : float or None
        With two classes, the minority class is predicted where its probability exceeds this value. Otherwise None.
    infeasible_goal_message : str or None
        If no threshold meets the goal, a message with the best achievable result, which this rule gives.
    """

    goal: str
    class_multipliers: list[float]
    threshold: float | None
    infeasible_goal_message: str | None

    def predict_class_codes(self, y_proba: np.ndarray) -> np.ndarray:
        """Apply the decision rule to probabilities.

        Parameters
        ----------
        y_proba : ndarray of shape (n_samples, n_classes)
            Class probabilities.

        Returns
        -------
        ndarray of shape (n_samples,)
            The index of each row's predicted class.
        """
        return predict_class_codes(y_proba, np.asarray(self.class_multipliers))


def predict_class_codes(y_proba: np.ndarray, class_multipliers: np.ndarray) -> np.ndarray:
    """Return the argmax of each row of `y_proba * class_multipliers`."""
    if len(class_multipliers) == 2:  # many times faster than argmax over two columns
        return (y_proba[:, 1] * class_multipliers[1] > y_proba[:, 0] * class_multipliers[0]).astype(np.intp)
    return (y_proba * class_multipliers).argmax(axis=1)


def choose_operating_point(
    goal: str,
    y_true: np.ndarray,
    y_proba: np.ndarray,
    weights: np.ndarray | None = None,
    *,
    class_counts: np.ndarray | None = None,
) -> OperatingPoint:
    """Return the decision rule that is expected to meet `goal` on new rows.

    `y_true` holds the class codes of held-out rows, and `y_proba` their probabilities, of shape (n_samples, n_classes).
    `class_counts` determines the majority class, and defaults to the weighted counts of `y_true`. A row is "flagged" if
    its predicted class is not the majority class.

    With more than two classes, F1, F2 and G-mean are macro averages. Precision, recall and cost pool all minority
    classes, and count a row that is assigned to the wrong minority class as a false negative.

    >>> y_score = np.array([0.02, 0.05, 0.1, 0.3, 0.4])
    >>> point = choose_operating_point("f1", np.array([0, 0, 0, 1, 1]), np.column_stack([1 - y_score, y_score]))
    >>> round(point.threshold, 2), point.predict_class_codes(np.array([[0.75, 0.25]])).tolist()
    (0.2, [1])
    """
    objective = parse_goal(goal)
    class_count = y_proba.shape[1]
    y_proba = np.asarray(y_proba, np.float64)
    weights = np.ones(len(y_true)) if weights is None else np.asarray(weights, np.float64)
    if not weights.all():
        has_weight = weights > 0
        y_true = y_true[has_weight]
        y_proba = y_proba[has_weight]
        weights = weights[has_weight]
    if not len(y_true) or y_true.min() == y_true.max():
        raise ValueError(f"Choosing a threshold for goal={goal!r} requires held-out rows of at least 2 classes.")
    if class_counts is None:
        class_counts = np.bincount(y_true, weights, class_count)
    if class_count > 2 and objective.kind in _MAXIMIZED_METRICS.values():
        multipliers = _search_class_multipliers(objective.kind, y_true, y_proba, weights, class_counts)
        return OperatingPoint(goal, multipliers.tolist(), None, None)

    majority_class = find_majority_class(class_counts)
    threshold = objective.value
    infeasible_goal_message = None
    if objective.kind is not ObjectiveKind.THRESHOLD:
        curve = _ThresholdCurve(y_true, y_proba, weights, majority_class)
        index, infeasible_goal_message = curve.choose_threshold(objective)
        threshold = float(curve.thresholds[index])
    class_multipliers = [1.0 if code == majority_class else (1 - threshold) / threshold for code in range(class_count)]
    return OperatingPoint(goal, class_multipliers, threshold if class_count == 2 else None, infeasible_goal_message)


class _ThresholdCurve:
    """Weighted confusion counts at every distinct threshold, starting with the one that flags no row.

    `thresholds`, `true_positives`, `false_positives`, `predicted_positives` and `mean_flagged_weight` have one entry
    per threshold. `positive_weight` and `total_weight` are the summed weights of the minority rows and of all rows, and
    `effective_positive_count` is Kish's effective sample size of the minority rows.

    Each `choose` method returns an index into `thresholds`, and a message if the goal is infeasible.
    """

    def __init__(self, y_true: np.ndarray, y_proba: np.ndarray, weights: np.ndarray, majority_class: int) -> None:
        minority_proba = np.where(np.arange(y_proba.shape[1]) == majority_class, -1, y_proba)
        top_class = minority_proba.argmax(axis=1)
        top_proba = minority_proba.max(axis=1)
        y_score = top_proba / np.maximum(top_proba + y_proba[:, majority_class], _TINY)
        # Rounding to float32 merges scores that differ only by summation order, so a midpoint separates any two.
        y_score = y_score.astype(np.float32).astype(np.float64)
        order = np.argsort(-y_score)
        sorted_scores = np.concatenate([[1], y_score[order], [0]])
        flagged_counts = np.flatnonzero(np.diff(sorted_scores))
        if not len(flagged_counts) or flagged_counts[0] != 0:
            flagged_counts = np.append(0, flagged_counts)

        def sum_flagged_rows(values: np.ndarray) -> np.ndarray:
            return np.append(0, np.cumsum(values[order]))[flagged_counts]

        self.thresholds = (sorted_scores[flagged_counts] + sorted_scores[flagged_counts + 1]) / 2
        self.true_positives = sum_flagged_rows(weights * (top_class == y_true))
        self.false_positives = sum_flagged_rows(weights * (y_true == majority_class))
        self.predicted_positives = sum_flagged_rows(weights)
        self.mean_flagged_weight = divide_or_zero(sum_flagged_rows(weights * weights), self.predicted_positives)
        positive_weights = weights[y_true != majority_class]
        self.positive_weight = positive_weights.sum()
        self.total_weight = weights.sum()
        self.effective_positive_count = self.positive_weight**2 / (positive_weights @ positive_weights)

    def choose_threshold(self, objective: ThresholdObjective) -> tuple[int, str | None]:
        """Choose the threshold for any kind of `objective`."""
        match objective.kind:
            case ObjectiveKind.PRECISION:
                return self._choose_for_precision(objective.value)
            case ObjectiveKind.RECALL:
                return self._choose_for_recall(objective.value)
            case ObjectiveKind.TOP:
                return self._choose_for_flagged_fraction(objective.value)
            case ObjectiveKind.COST:
                costs = objective.value * (self.positive_weight - self.true_positives) + self.false_positives
                min_cost = max(costs.min(), 0)  # rounding can make a cost of 0 negative
                return _select_near_best(-costs, min_cost / np.sqrt(self.effective_positive_count)), None
        scores = _score_one_vs_rest(
            objective.kind, self.true_positives, self.predicted_positives, self.positive_weight, self.total_weight
        )
        best_score = scores.max()
        standard_error = np.sqrt(max(best_score * (1 - best_score), 0) / self.effective_positive_count)
        return _select_near_best(scores, standard_error), None

    def _choose_for_precision(self, target: float) -> tuple[int, str | None]:
        """Maximize recall subject to an expected precision of at least `target`."""
        # Precision at a selected threshold is biased upwards. Add 1 pseudo false positive, or 2 for the maximum.
        expected_precision, conservative_precision = (
            self.true_positives / (self.predicted_positives + pseudo_count * self.mean_flagged_weight + _TINY)
            for pseudo_count in (1, 2)
        )
        if conservative_precision.max() < target - _ROUNDING_TOLERANCE:
            index = int(conservative_precision.argmax())
            recall = self.true_positives[index] / self.positive_weight
            return index, _format_infeasible_goal("precision", target, conservative_precision[index], "recall", recall)
        feasible = np.flatnonzero(expected_precision >= target - _ROUNDING_TOLERANCE)
        # Once recall is at its maximum, lower thresholds mostly add false positives, so stop halfway.
        at_max_recall = feasible[self.true_positives[feasible] == self.true_positives[-1]]
        if len(at_max_recall):
            return int(at_max_recall[(len(at_max_recall) - 1) // 2]), None
        return int(feasible[-1]), None

    def _choose_for_recall(self, target: float) -> tuple[int, str | None]:
        """Maximize precision subject to an expected recall of at least `target`."""
        # The scores of n positives delimit n + 1 intervals, and a new positive is equally likely to fall in each.
        positive_count = self.effective_positive_count
        expected_recall = self.true_positives / self.positive_weight * positive_count / (positive_count + 1)
        precision = divide_or_zero(self.true_positives, self.predicted_positives)
        feasible = np.flatnonzero(expected_recall >= min(target, expected_recall.max()) - _ROUNDING_TOLERANCE)
        is_most_precise = precision[feasible] >= precision[feasible].max() - _ROUNDING_TOLERANCE
        index = int(feasible[is_most_precise][-1])
        if expected_recall[index] >= target - _ROUNDING_TOLERANCE:
            return index, None
        return index, _format_infeasible_goal("recall", target, expected_recall[index], "precision", precision[index])

    def _choose_for_flagged_fraction(self, target: float) -> tuple[int, str | None]:
        """Flag a fraction of the rows that is as close as possible to `target`."""
        fractions = self.predicted_positives / self.total_weight
        index = int(np.abs(fractions - target).argmin())
        if abs(fractions[index] - target) <= target * _TOP_RELATIVE_TOLERANCE:
            return index, None
        return index, (
            f"No threshold flags {_format_percent(target)} of the rows. "
            f"The nearest achievable is {_format_percent(fractions[index])}."
        )


def _search_class_multipliers(
    kind: ObjectiveKind, y_true: np.ndarray, y_proba: np.ndarray, weights: np.ndarray, class_counts: np.ndarray
) -> np.ndarray:
    """Return the class multipliers, of shape (n_classes,), that maximize the multiclass metric `kind`.

    Each log-multiplier is proportional to the class's log imbalance ratio, so the grid search is one-dimensional.
    """
    class_count = len(class_counts)
    log_ratios = np.log(class_counts.max() / np.where(class_counts > 0, class_counts, class_counts.max()))
    if log_ratios.any():
        rarity = log_ratios / log_ratios.max()
    else:
        rarity = np.arange(class_count) == find_rarest_class(class_counts)
    candidates = np.exp(np.outer(_LOG_MULTIPLIER_GRID, rarity))
    confusion_matrices = np.array(
        [
            np.bincount(y_true * class_count + predict_class_codes(y_proba, multipliers), weights, class_count**2)
            for multipliers in candidates
        ]
    ).reshape(-1, class_count, class_count)
    true_positives = confusion_matrices.diagonal(axis1=1, axis2=2)
    predicted_counts = confusion_matrices.sum(axis=1)
    true_counts = confusion_matrices[0].sum(axis=1)
    if kind is ObjectiveKind.MCC:
        scores = compute_mcc(true_positives, predicted_counts, true_counts, weights.sum())
    else:
        class_scores = _score_one_vs_rest(kind, true_positives, predicted_counts, true_counts, weights.sum())
        scores = class_scores[:, true_counts > 0].mean(axis=1)
    return candidates[_select_near_best(scores, 0)]


def _score_one_vs_rest(
    kind: ObjectiveKind,
    true_positives: np.ndarray,
    predicted_positives: np.ndarray,
    positives: np.ndarray,
    total_weight: float,
) -> np.ndarray:
    """Return the binary F1, F2, G-mean or MCC of each set of weighted counts."""
    if kind is ObjectiveKind.G_MEAN:
        specificity = 1 - (predicted_positives - true_positives) / (total_weight - positives)
        return np.sqrt(np.maximum(divide_or_zero(true_positives, positives) * specificity, 0))
    if kind is ObjectiveKind.MCC:
        return compute_binary_mcc(true_positives, predicted_positives, positives, total_weight)
    beta_squared = 4 if kind is ObjectiveKind.F2 else 1
    return divide_or_zero((1 + beta_squared) * true_positives, beta_squared * positives + predicted_positives)


def _select_near_best(scores: np.ndarray, standard_error: float) -> int:
    """Return the median index among the scores within noise of the best, which generalizes better than the argmax."""
    tied_indices = np.flatnonzero(scores >= scores.max() - _TIE_STANDARD_ERRORS * standard_error)
    return int(tied_indices[len(tied_indices) // 2])


def _format_infeasible_goal(metric: str, target: float, best: float, other_metric: str, other_value: float) -> str:
    """Return the message for a `metric` that reaches only `best`, where `other_metric` is `other_value`."""
    return (
        f"No threshold is expected to reach a {metric} of {_format_percent(target)} on new rows. "
        f"The best achievable is about {_format_percent(best)}, at a {other_metric} of {_format_percent(other_value)}."
    )


def _format_percent(fraction: float) -> str:
    return f"{100 * fraction:.3g}%"
