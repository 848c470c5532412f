"""The objective of a comparison: the metric that ranks candidates and the goal that sets their thresholds."""

from collections.abc import Callable, Sequence
from inspect import signature
from typing import Any, NamedTuple

import numpy as np
lazy from sklearn.metrics import get_scorer, get_scorer_names

from cmote.evaluation._results import NO_RESAMPLING, RARE_EVENT, CandidateResult
from cmote.metrics._fold_scores import METRICS, PROBABILITY_METRICS, find_metric
from cmote.metrics._threshold import ObjectiveKind, parse_goal

COST_SAVING = "saving"  # the metric 1 - cost / (cost of always predicting the majority class)
FLOOR_GOAL_KINDS = (ObjectiveKind.PRECISION, ObjectiveKind.RECALL)  # goals of the form "metric>=value"
_METRIC_BY_GOAL_KIND = {
    ObjectiveKind.PRECISION: "recall",
    ObjectiveKind.RECALL: "precision",
    ObjectiveKind.TOP: "precision",
    ObjectiveKind.COST: COST_SAVING,
    ObjectiveKind.THRESHOLD: "f1",
}
# Other metrics tune for F1: precision or recall alone would move the threshold to an extreme.
_GOAL_BY_METRIC = {"f2": "f2", "g_mean": "g_mean", "mcc": "mcc", "balanced_accuracy": "g_mean"}
_PERCENTAGE_POINT = 0.01
_MIN_GOAL_TOLERANCE = 0.02
_MAX_GOAL_TOLERANCE = 0.05


class Objective(NamedTuple):
    """The name of the ranking metric, the threshold goal if any, and the scorer if the metric is not built in."""

    metric: str = "f1"
    goal: str | None = None
    scorer: Callable[..., float] | None = None

    @property
    def metrics(self) -> tuple[str, ...]:
        """All metrics to compute: the built-in ones, then the ranking metric if it is not among them."""
        return tuple(dict.fromkeys([*METRICS, self.metric]))

    @property
    def metric_name(self) -> str:
        """Display name of the ranking metric."""
        return METRICS.get(self.metric, self.metric)

    @property
    def threshold_goal(self) -> str:
        """The goal that thresholds are tuned for: the user's, or one derived from the metric."""
        return self.goal or _GOAL_BY_METRIC.get(self.metric, "f1")

    @property
    def is_optimized_by_rare_event(self) -> bool:
        """Whether RareEventClassifier optimizes the ranking metric."""
        return self.metric in (*PROBABILITY_METRICS, _get_goal_metric(self.threshold_goal))

    def get_min_improvement(self, best: CandidateResult) -> float:
        """Return the smallest improvement of practical significance, which the output calls one point.

        It is 0.01, or 1% of the score of `best` for the Brier score and custom scorers, which have no fixed scale.
        """
        if self.metric in (*METRICS, COST_SAVING) and self.metric != "brier":
            return _PERCENTAGE_POINT
        return _PERCENTAGE_POINT * (abs(best.get_mean_score(self.metric)) or _PERCENTAGE_POINT)

    def is_goal_met(self, result: CandidateResult) -> bool:
        """Return whether `result` meets the goal on the test folds. This is always true without a goal."""
        if self.goal is None:
            return True
        goal = parse_goal(self.goal)
        if result.method == NO_RESAMPLING and result.classifier != RARE_EVENT:
            return False  # its threshold is not tuned; it is only a baseline
        if goal.kind not in FLOOR_GOAL_KINDS:
            return 2 * len(result.infeasible_goal_messages) <= result.fold_count
        scores = self.get_goal_scores(result)
        # A threshold that meets the goal in expectation misses it in half of all samples.
        tolerance = np.clip(scores.std() / np.sqrt(len(scores)), _MIN_GOAL_TOLERANCE, _MAX_GOAL_TOLERANCE)
        return bool(scores.mean() >= goal.value - tolerance)

    def get_goal_scores(self, result: CandidateResult) -> np.ndarray:
        """Return the per-fold scores of the metric that the goal bounds or, if there is none, the ranking metric.

        Precision is undefined without positive predictions, so zeros are dropped if fewer than half the folds are zero.
        """
        kind = parse_goal(self.threshold_goal).kind
        scores = result.get_fold_scores(kind.value if kind in FLOOR_GOAL_KINDS else self.metric)
        if kind is ObjectiveKind.PRECISION and 2 * np.count_nonzero(scores) > len(scores):
            return scores[scores > 0]
        return scores

    def get_sort_key(self, result: CandidateResult) -> tuple[bool, float]:
        """Return (whether the goal is met, score), where higher is better.

        The score is the ranking metric if the goal is met, and otherwise the metric that the goal bounds.
        """
        score = result.get_signed_score(self.metric)
        if not np.isfinite(score):
            return False, -np.inf
        if self.is_goal_met(result):
            return True, score
        return False, self.get_goal_scores(result).mean()

    def find_best(self, results: Sequence[CandidateResult]) -> CandidateResult:
        """Return the best of the candidates that ran the most folds."""
        return max(results, key=lambda result: (result.fold_count, self.get_sort_key(result)))

    def compute_cost_saving(
        self, y_true: np.ndarray, y_pred: np.ndarray, majority_code: int, weights: np.ndarray | None
    ) -> float:
        """Return the fraction of the misclassification cost saved relative to always predicting the majority class."""
        minority_cost = parse_goal(self.threshold_goal).value
        is_minority = y_true != majority_code
        costs = np.where(is_minority, minority_cost, 1) * (y_pred != y_true)
        return float(1 - np.average(costs, weights=weights) / np.average(minority_cost * is_minority, weights=weights))


def _get_goal_metric(goal: str) -> str:
    """Return the metric that is maximized under `goal`, such as recall for "precision>=0.8"."""
    kind = parse_goal(goal).kind
    return _METRIC_BY_GOAL_KIND.get(kind, kind.value)


def parse_objective(metric: Any, goal: str | None) -> Objective:
    """Validate the `metric` and `goal` parameters of `compare` and return them as an `Objective`.

    >>> parse_objective(None, "precision>=0.8").metric, parse_objective("AUC", None).metric
    ('recall', 'roc_auc')
    """
    default_metric = _get_goal_metric("f1" if goal is None else goal)  # also validates the goal
    if metric is None:
        return Objective(default_metric, goal)
    if callable(metric):
        first_parameter = next(iter(signature(metric).parameters), "")
        if first_parameter.startswith("y"):
            raise ValueError(
                f"metric must be a scorer with the signature (estimator, X, y); got a function whose first parameter "
                f"is {first_parameter!r}. Wrap it in sklearn.metrics.make_scorer."
            )
        return Objective("score", goal, metric)
    if built_in_metric := find_metric(metric):
        return Objective(built_in_metric, goal)
    if metric not in get_scorer_names():
        raise ValueError(
            f"metric must be one of {', '.join(METRICS)}, or the name of a scikit-learn scorer; got {metric!r}."
        )
    return Objective(metric, goal, get_scorer(metric))
