"""What a model retains of its cross-validation: a summary for reports, and the scores from which thresholds derive."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from cmote._classifiers.rare_event.array_checks import check_indices, check_positive, check_shapes
from cmote._classifiers.rare_event.oof_metrics import IntervalEstimate, OutOfFoldPredictions
from cmote._classifiers.rare_event.stacked_model import convert_log_odds_to_proba
from cmote.metrics._threshold import ObjectiveKind, OperatingPoint, choose_operating_point, parse_goal

MAX_FOLD_COUNT = 16
_LABEL_FREE_GOAL_KINDS = (ObjectiveKind.TOP, ObjectiveKind.THRESHOLD)


class FoldSummary(NamedTuple):
    """The sizes and scores of one fold. `test_start` and `test_end` are set if it was split by time."""

    train_count: int
    test_count: int
    positive_count: int  # among the test rows
    test_start: str | None
    test_end: str | None
    base_rate: float
    average_precision: float
    roc_auc: float


class LearnerSummary(NamedTuple):
    """A base learner's stacking weight, averaged over the classes, and its own out-of-fold scores."""

    name: str
    weight: float
    average_precision: float
    roc_auc: float


@dataclass
class HeldOutScores:
    """The out-of-fold log-odds and labels of a weighted sample of the rows, in order of score and without features."""

    log_odds: np.ndarray  # (n_samples, n_ensembles)
    class_codes: np.ndarray
    weights: np.ndarray
    folds: np.ndarray
    groups: np.ndarray
    class_priorities: np.ndarray  # (n_classes,): the class with the highest is the negative one

    def __post_init__(self) -> None:
        class_count = len(self.class_priorities)
        row_count = len(self.class_codes)
        check_shapes((row_count, 1 if class_count == 2 else class_count), log_odds=self.log_odds)
        check_shapes((row_count,), weights=self.weights, folds=self.folds, groups=self.groups)
        check_indices("class_codes", self.class_codes, class_count)
        check_indices("folds", self.folds, MAX_FOLD_COUNT)
        check_indices("groups", self.groups, row_count)
        check_positive(weights=self.weights, class_priorities=self.class_priorities)

    def apply_goal(self, goal: str) -> tuple[OperatingPoint, dict[str, IntervalEstimate]]:
        """Return the decision rule for `goal`, and its scores.

        To avoid optimism, each fold is evaluated with a threshold chosen on the others, unless `goal` ignores labels.
        The flagged share cannot be optimistic, so it is always that of the returned rule.
        """
        y_true = self.class_codes.astype(np.intp)
        y_proba = convert_log_odds_to_proba(self.log_odds.astype(np.float64))

        def choose_on_rows(rows: np.ndarray | slice) -> OperatingPoint:
            return choose_operating_point(
                goal, y_true[rows], y_proba[rows], self.weights[rows], class_counts=self.class_priorities
            )

        point = choose_on_rows(slice(None))
        y_pred = point.predict_class_codes(y_proba)
        predictions = OutOfFoldPredictions(y_true, y_proba, y_pred, self.weights, self.groups, self.class_priorities)
        scores = predictions.compute_decision_scores()
        if parse_goal(goal).kind in _LABEL_FREE_GOAL_KINDS:
            return point, scores
        nested_pred = y_pred.copy()
        for fold in np.unique(self.folds):
            is_test = self.folds == fold
            if len(np.unique(y_true[~is_test])) > 1:
                nested_pred[is_test] = choose_on_rows(~is_test).predict_class_codes(y_proba[is_test])
        nested_scores = predictions._replace(y_pred=nested_pred).compute_decision_scores()
        return point, nested_scores | {"flagged": scores["flagged"]}


@dataclass
class ValidationRecord:
    """How a model was validated.

    Attributes
    ----------
    method : {"stratified", "grouped", "forward"}
        How the rows were split. Forward folds test on rows later than their training rows.
    time_column, group_column : str or None
        The columns that define the folds. None if there is none, or if the values were passed as an array.
    is_time_inferred : bool
        Whether the folds are forward because the label drifts, although `time` was not given.
    class_counts : list of int
        The number of training rows of each class.
    folds : list of FoldSummary
    learners : list of LearnerSummary
    baseline : LearnerSummary
        The scores of a logistic regression alone.
    excluded_columns : dict of str to str
        The reason why each column that is not a feature was excluded.
    cmote_version : str
    seed : int
        The value of `random_state` that reproduces the model.
    data_hash : str
        The SHA-256 digest of the training features and labels.
    held_out_scores : HeldOutScores
    """

    method: str
    time_column: str | None
    group_column: str | None
    is_time_inferred: bool
    class_counts: list[int]
    folds: list[FoldSummary]
    learners: list[LearnerSummary]
    baseline: LearnerSummary
    excluded_columns: dict[str, str]
    cmote_version: str
    seed: int
    data_hash: str
    held_out_scores: HeldOutScores

    @property
    def row_count(self) -> int:
        return sum(self.class_counts)


def require_validation(record: ValidationRecord | None, operation: str) -> ValidationRecord:
    """Return `record`. Raise ValueError if it is None, because the model was saved in format version 1."""
    if record is None:
        raise ValueError(f"This model is from a version 1 file, which lacks the data for {operation}: refit the model.")
    return record
