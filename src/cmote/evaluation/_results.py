"""Cross-validation scores of one candidate (a method with a classifier), with confidence intervals and p-values."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from cmote.evaluation._statistics import (
    SIGNIFICANCE_LEVEL,
    apply_holm_correction,
    compute_confidence_interval,
    compute_paired_p_value,
)
from cmote.metrics._fold_scores import METRICS, PROBABILITY_METRICS, get_metric_sign

NO_RESAMPLING = "none"
CLASS_WEIGHTS = "weights"
TUNED_THRESHOLD = "threshold"
# The methods that use no sampler, with their descriptions.
BASELINES = {NO_RESAMPLING: "no resampling", CLASS_WEIGHTS: "class weights", TUNED_THRESHOLD: "a tuned threshold"}
RARE_EVENT = "rare-event"  # RareEventClassifier resamples internally, so it runs only with NO_RESAMPLING


@dataclass
class CandidateResult:
    """Cross-validation result of one method with one classifier.

    Undefined scores and statistics are NaN.

    Attributes
    ----------
    method : str
        Name of the method.
    classifier : str
        Name of the classifier.
    scores : ndarray of shape (n_metrics, n_folds)
        Score on each fold. A candidate that racing eliminated has only the first folds.
    metrics : sequence of str
        Metric name of each row of `scores`.
    error : str or None
        Type and message of the first exception, if the candidate failed.
    y_score : ndarray of shape (n_test_rows,) or None
        Predicted score of the plotted class, for the test rows of the first repeat.
    class_multipliers : ndarray of shape (n_classes,) or None
        The tuned threshold, as the median over folds of each class's probability multiplier.
    fallbacks : sequence of str
        One message for each fold in which the sampler used a fallback.
    infeasible_goal_messages : sequence of str
        One message for each fold in which no threshold met the goal.
    has_sampler_weights : bool
        Whether the sampler produces sample weights.
    lower_bounds : ndarray of shape (n_metrics,)
        Lower bound of the 95% confidence interval of each mean score.
    upper_bounds : ndarray of shape (n_metrics,)
        Upper bound of the same interval.
    improvements : ndarray of shape (n_metrics,)
        Mean improvement over the same classifier without resampling. Positive is better.
    p_values : ndarray of shape (n_metrics,)
        Holm-adjusted p-value of each improvement.
    """

    method: str
    classifier: str
    scores: np.ndarray
    metrics: Sequence[str] = tuple(METRICS)
    error: str | None = None
    y_score: np.ndarray | None = None
    class_multipliers: np.ndarray | None = None
    fallbacks: Sequence[str] = ()
    infeasible_goal_messages: Sequence[str] = ()
    has_sampler_weights: bool = False
    lower_bounds: np.ndarray = field(init=False)
    upper_bounds: np.ndarray = field(init=False)
    improvements: np.ndarray = field(init=False)
    p_values: np.ndarray = field(init=False)

    @property
    def fold_count(self) -> int:
        """Number of folds that the candidate ran."""
        return self.scores.shape[1]

    @property
    def has_sampler(self) -> bool:
        """Whether the method is a sampler rather than a baseline."""
        return self.method not in BASELINES

    @property
    def name(self) -> str:
        """Label for tables and plots, such as "c45 + smote"."""
        return self.classifier if self.method == NO_RESAMPLING else f"{self.classifier} + {self.method}"

    @property
    def description(self) -> str:
        """Phrase for use in a sentence, such as "class weights with c45"."""
        if self.classifier == RARE_EVENT:
            return "RareEventClassifier"
        return f"{BASELINES.get(self.method, self.method)} with {self.classifier}"

    def get_fold_scores(self, metric: str) -> np.ndarray:
        """Return the score of `metric` on each fold."""
        return self.scores[self.metrics.index(metric)]

    def get_mean_score(self, metric: str) -> float:
        """Return the mean of `metric` over the folds."""
        return float(self.get_fold_scores(metric).mean())

    def get_signed_score(self, metric: str) -> float:
        """Return the mean of `metric` as a sort key: negated for a loss, and -inf if it is undefined."""
        return float(np.nan_to_num(get_metric_sign(metric) * self.get_mean_score(metric), nan=-np.inf))

    def get_interval(self, metric: str) -> tuple[float, float]:
        """Return the 95% confidence interval of the mean of `metric`."""
        index = self.metrics.index(metric)
        return float(self.lower_bounds[index]), float(self.upper_bounds[index])

    def get_significant_sign(self, metric: str) -> int:
        """Return 1 if `metric` is significantly better than without resampling, -1 if significantly worse, else 0."""
        index = self.metrics.index(metric)
        return int(np.sign(self.improvements[index])) if self.p_values[index] < SIGNIFICANCE_LEVEL else 0

    def compute_improvements(self, other: CandidateResult, metric: str) -> np.ndarray:
        """Return the improvement in `metric` over `other` on each fold that both ran. Positive is better."""
        fold_count = min(self.fold_count, other.fold_count)
        differences = self.get_fold_scores(metric)[:fold_count] - other.get_fold_scores(metric)[:fold_count]
        return get_metric_sign(metric) * differences

    def to_record(self) -> dict[str, Any]:
        """Return one row of the result frame or JSON as a flat dict, with None for NaN."""
        record: dict[str, Any] = {"method": self.method, "classifier": self.classifier}
        values_by_suffix = {
            "": self.scores.mean(axis=1),
            "_low": self.lower_bounds,
            "_high": self.upper_bounds,
            "_p": self.p_values,
        }
        for suffix, values in values_by_suffix.items():
            for metric, value in zip(self.metrics, values.tolist(), strict=True):
                record[metric + suffix] = None if np.isnan(value) else value
        return {**record, "status": "failed" if self.error else "ok", "error": self.error, "folds": self.fold_count}


def add_statistics(results: Sequence[CandidateResult], test_train_ratio: float) -> None:
    """Set the confidence intervals, improvements and p-values of `results` in place.

    Each candidate is tested against the same classifier without resampling. The tests of one metric form one family
    for Holm's correction.
    """
    baselines = {result.classifier: result for result in results if result.method == NO_RESAMPLING}
    for result in results:
        minimums, maximums = zip(*map(_get_metric_range, result.metrics), strict=True)
        interval = compute_confidence_interval(result.scores, test_train_ratio)
        result.lower_bounds, result.upper_bounds = np.clip(interval, minimums, maximums)
        baseline = baselines[result.classifier]
        improvements = np.array([result.compute_improvements(baseline, metric) for metric in result.metrics])
        if result.method == NO_RESAMPLING:
            improvements[:] = np.nan
        if result.method == TUNED_THRESHOLD:  # the probabilities are unchanged, so these do not count as tests
            improvements[np.isin(result.metrics, PROBABILITY_METRICS)] = np.nan
        result.improvements = improvements.mean(axis=1)
        result.p_values = compute_paired_p_value(improvements, test_train_ratio)
    adjusted = np.apply_along_axis(apply_holm_correction, 0, np.array([result.p_values for result in results]))
    for result, p_values in zip(results, adjusted, strict=True):
        result.p_values = p_values


def _get_metric_range(metric: str) -> tuple[float, float]:
    """Return the minimum and maximum value of `metric`. Only the built-in metrics are bounded."""
    if metric not in METRICS:
        return -np.inf, np.inf
    return -1 if metric == "mcc" else 0, 1
