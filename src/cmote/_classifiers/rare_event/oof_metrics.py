"""Estimates of the performance on new rows, from out-of-fold predictions."""

from typing import NamedTuple

import numpy as np

from cmote.metrics._fold_scores import (
    compute_ranking_scores,
    count_by_threshold,
    find_majority_class,
    select_scored_classes,
)

_Z_95 = 1.96
# The numbers of standard errors above chance that count as a signal: for all classes combined, and for any one class.
_SIGNAL_Z = 3.0
_SINGLE_CLASS_SIGNAL_Z = 4.5
# Average precision is a signal if it exceeds this multiple of the base rate, given more than this many positives.
_MIN_PRECISION_LIFT = 2
_MIN_POSITIVES_FOR_LIFT = 10
_CURVE_POINT_COUNT = 200
_TABLE_FRACTIONS = np.array([0.001, 0.005, 0.01, 0.02, 0.05, 0.1, 0.2, 0.3, 0.5])
_MAX_CALIBRATION_BINS = 10
_MINORITY_ROWS_PER_BIN = 10


class IntervalEstimate(NamedTuple):
    """A point estimate with its 95% confidence interval.

    Attributes
    ----------
    value : float
        The point estimate.
    low : float
        The lower bound.
    high : float
        The upper bound.
    """

    value: float
    low: float
    high: float

    def __repr__(self) -> str:
        return f"{self.value:.3f} ({self.low:.3f} to {self.high:.3f})"


class ThresholdRow(NamedTuple):
    """The fraction of rows that are `flagged` at a `threshold`, and their scores. `lift` is precision / base rate."""

    threshold: float
    flagged: float
    precision: float
    recall: float
    lift: float


class EvaluationCurves(NamedTuple):
    """Out-of-fold precision-recall and calibration curves, with all minority classes pooled as the positive class.

    Precision is ``hits / called`` and recall is ``hits / hits[-1]``. All counts are weighted.

    Attributes
    ----------
    hits : ndarray of shape (n_thresholds,)
        The true positives at each threshold, from the highest threshold to the lowest.
    called : ndarray of shape (n_thresholds,)
        The predicted positives at each threshold.
    predicted : ndarray of shape (n_bins,)
        The mean predicted probability in each calibration bin. The bins have equal expected numbers of positives.
    observed : ndarray of shape (n_bins,)
        The observed fraction of positives in each calibration bin.
    thresholds : ndarray of shape (n_thresholds,) or None
        The lowest probability among the predicted positives at each threshold. None for a version 1 model file.
    total : float or None
        The number of rows. None for a version 1 model file.
    """

    hits: np.ndarray
    called: np.ndarray
    predicted: np.ndarray
    observed: np.ndarray
    thresholds: np.ndarray | None = None
    total: float | None = None

    def make_threshold_table(self) -> list[ThresholdRow]:
        """Return the points of the curve that are nearest to flagging 0.1%, 0.5%, 1%, ... 50% of the rows."""
        if self.thresholds is None or self.total is None:
            return []
        flagged = self.called / self.total
        precision = self.hits / self.called
        lift = precision * self.total / self.hits[-1]
        rows = np.column_stack([self.thresholds, flagged, precision, self.hits / self.hits[-1], lift])
        indices = np.unique(np.abs(flagged[:, None] - _TABLE_FRACTIONS).argmin(axis=0))
        return [ThresholdRow(*row) for row in rows[indices].tolist()]


class OutOfFoldPredictions(NamedTuple):
    """Predictions for the test rows of all folds, with their true class codes, weights and groups."""

    y_true: np.ndarray
    y_proba: np.ndarray
    y_pred: np.ndarray
    weights: np.ndarray
    groups: np.ndarray
    class_counts: np.ndarray  # determines the majority class

    @property
    def majority_class(self) -> int:
        """The code of the largest class."""
        return find_majority_class(self.class_counts)

    def compute_scores(self) -> dict[str, IntervalEstimate]:
        """Return the value of `RareEventClassifier.scores_`.

        With more than two classes, average precision, ROC AUC and the Brier score are macro averages, and the other
        scores pool all minority classes.
        """
        return self.compute_decision_scores() | self.compute_probability_scores()

    def compute_decision_scores(self) -> dict[str, IntervalEstimate]:
        """Return the scores that depend on the threshold."""
        all_rows = np.ones(len(self.y_true), bool)
        is_minority = self.y_true != self.majority_class
        is_predicted_positive = self.y_pred != self.majority_class
        is_true_positive = is_minority & (self.y_pred == self.y_true)
        f1 = 2 * (self.weights @ is_true_positive) / (self.weights @ is_minority + self.weights @ is_predicted_positive)
        # F1 is not a proportion, but the Jaccard index F1 / (2 - F1) is, so its interval is converted to F1.
        jaccard = _compute_wilson_interval(
            f1 / (2 - f1), self._compute_effective_sample_size(is_minority | is_predicted_positive)
        )
        return {
            "flagged": self._estimate_proportion(is_predicted_positive, all_rows),
            "precision": self._estimate_proportion(is_true_positive, is_predicted_positive),
            "recall": self._estimate_proportion(is_true_positive, is_minority),
            "f1": IntervalEstimate(*(2 * value / (1 + value) for value in jaccard)),
        }

    def compute_probability_scores(self) -> dict[str, IntervalEstimate]:
        """Return the scores that do not depend on the threshold."""
        all_rows = np.ones(len(self.y_true), bool)
        class_scores = []
        effective_sample_sizes = []
        for code in self._find_scored_classes():
            is_class = self.y_true == code
            class_scores.append(compute_ranking_scores(is_class, self.y_proba[:, code], self.weights))
            effective_sample_sizes.append(
                min(self._compute_effective_sample_size(is_class), self._compute_effective_sample_size(~is_class))
            )
        roc_auc, average_precision, brier_score = np.mean(class_scores, axis=0)
        # The variance of a macro average is dominated by the smallest classes, so use the harmonic mean of the sizes.
        macro_sample_size = len(effective_sample_sizes) / np.mean(1 / np.array(effective_sample_sizes))
        return {
            "base_rate": self._estimate_proportion(self.y_true != self.majority_class, all_rows),
            "average_precision": _compute_wilson_interval(average_precision, macro_sample_size),
            "roc_auc": _compute_wilson_interval(roc_auc, macro_sample_size),
            "brier": _compute_wilson_interval(brier_score, self._compute_effective_sample_size(all_rows)),
        }

    def compute_ranking_summary(self) -> tuple[float, float]:
        """Return the average precision and the ROC AUC, without intervals."""
        scores = [
            compute_ranking_scores(self.y_true == code, self.y_proba[:, code], self.weights)
            for code in self._find_scored_classes()
        ]
        roc_auc, average_precision, _ = np.mean(scores, axis=0).tolist()
        return average_precision, roc_auc

    def take_rows(self, rows: np.ndarray) -> OutOfFoldPredictions:
        return OutOfFoldPredictions(*(array[rows] for array in self[:-1]), self.class_counts)  # type: ignore[call-arg]

    def is_better_than_chance(self) -> bool:
        """Return whether ROC AUC or average precision is significantly above that of a random ranking."""
        z_scores = []
        for code in self._find_scored_classes():
            is_class = self.y_true == code
            roc_auc, average_precision, _ = compute_ranking_scores(is_class, self.y_proba[:, code], self.weights)
            positive_count = self._compute_effective_sample_size(is_class)
            negative_count = self._compute_effective_sample_size(~is_class)
            min_precision = _compute_wilson_interval(average_precision, positive_count, _SIGNAL_Z).low
            base_rate = np.average(is_class, weights=self.weights)
            if min_precision > _MIN_PRECISION_LIFT * base_rate and positive_count > _MIN_POSITIVES_FOR_LIFT:
                return True
            # The normal approximation of the Mann-Whitney U test.
            inverse_variance = 12 * positive_count * negative_count / (positive_count + negative_count + 1)
            z_scores.append((roc_auc - 0.5) * np.sqrt(inverse_variance))
        combined_z_score = sum(z_scores) / np.sqrt(len(z_scores))
        return bool(combined_z_score > _SIGNAL_Z or max(z_scores) > _SINGLE_CLASS_SIGNAL_Z)

    def compute_curves(self) -> EvaluationCurves:
        """Return the precision-recall curve at evenly spaced recalls, and the calibration curve."""
        is_minority = self.y_true != self.majority_class
        y_score = np.delete(self.y_proba, self.majority_class, axis=1).sum(axis=1)
        true_positives, predicted_positives = count_by_threshold(is_minority, y_score, self.weights)
        true_positive_grid = np.linspace(0, true_positives[-1], _CURVE_POINT_COUNT + 1)[1:]
        point_indices = np.searchsorted(true_positives, true_positive_grid)
        table_indices = np.searchsorted(predicted_positives, _TABLE_FRACTIONS * predicted_positives[-1])
        point_indices = np.unique([*point_indices, *table_indices, len(true_positives) - 1])

        order = np.argsort(y_score)
        weighted_scores = (self.weights * y_score)[order]
        expected_positives = np.cumsum(weighted_scores)
        bin_count = int(np.clip(np.count_nonzero(is_minority) // _MINORITY_ROWS_PER_BIN, 2, _MAX_CALIBRATION_BINS))
        bins = np.minimum((bin_count * expected_positives / expected_positives[-1]).astype(int), bin_count - 1)
        bin_weights = np.bincount(bins, self.weights[order])
        predicted_sums = np.bincount(bins, weighted_scores)
        observed_sums = np.bincount(bins, (self.weights * is_minority)[order])
        is_nonempty = bin_weights > 0
        return EvaluationCurves(
            hits=true_positives[point_indices],
            called=predicted_positives[point_indices],
            predicted=predicted_sums[is_nonempty] / bin_weights[is_nonempty],
            observed=observed_sums[is_nonempty] / bin_weights[is_nonempty],
            thresholds=np.unique(y_score[self.weights > 0])[::-1][point_indices],
            total=float(predicted_positives[-1]),
        )

    def _find_scored_classes(self) -> np.ndarray:
        """Return the codes of the classes that are scored one-vs-rest and occur in `y_true`."""
        return np.intersect1d(select_scored_classes(self.class_counts), np.bincount(self.y_true).nonzero()[0])

    def _compute_effective_sample_size(self, row_mask: np.ndarray) -> float:
        """Return Kish's effective sample size of the rows in `row_mask`, with each group as one observation."""
        if not row_mask.any():
            return 0.0
        group_weights = np.bincount(self.groups[row_mask], self.weights[row_mask])
        return float(group_weights.sum() ** 2 / (group_weights @ group_weights))

    def _estimate_proportion(self, is_success: np.ndarray, row_mask: np.ndarray) -> IntervalEstimate:
        """Return the weighted mean of `is_success` over the rows in `row_mask`, with its Wilson interval."""
        if not row_mask.any():
            return IntervalEstimate(0.0, 0.0, 1.0)
        proportion = np.average(is_success[row_mask], weights=self.weights[row_mask])
        return _compute_wilson_interval(proportion, self._compute_effective_sample_size(row_mask))


def _compute_wilson_interval(proportion: float, sample_size: float, z: float = _Z_95) -> IntervalEstimate:
    """Return `proportion` with its Wilson score interval.

    For average precision, `sample_size` is the number of positives (Boyd, Eng and Page, 2013).
    """
    proportion = min(max(float(proportion), 0.0), 1.0)
    center = (sample_size * proportion + z**2 / 2) / (sample_size + z**2)
    half_width = z * np.sqrt(sample_size * proportion * (1 - proportion) + z**2 / 4) / (sample_size + z**2)
    low = float(np.clip(center - half_width, 0, proportion))
    high = float(np.clip(center + half_width, proportion, 1))
    return IntervalEstimate(proportion, low, high)
