"""Stack the cross-fitted learners, and derive every estimate from their out-of-fold predictions."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from cmote._classifiers.rare_event.cross_fitting import CrossFitResult, TrainingData
from cmote._classifiers.rare_event.encoded_rows import EncodedRows
from cmote._classifiers.rare_event.fold_selection import FoldPlan
from cmote._classifiers.rare_event.oof_metrics import OutOfFoldPredictions
from cmote._classifiers.rare_event.reasons import format_timestamp
from cmote._classifiers.rare_event.refit_alignment import align_to_refit, make_probe_rows
from cmote._classifiers.rare_event.row_sampling import compute_inclusion_probabilities, sample_systematically
from cmote._classifiers.rare_event.stacked_model import ClassEnsemble, StackedModel, convert_log_odds_to_proba
from cmote._classifiers.rare_event.validation import FoldSummary, HeldOutScores, LearnerSummary
from cmote.metrics._fold_scores import find_majority_class

_MAX_SAVED_ROW_COUNT = 30_000  # per side: minority and majority
_MAX_SAVED_SCORE_COUNT = 1_000_000
_TIE_PREFILTER_ROW_COUNT = 1000
_MIN_TIE_COUNT = 30
_MIN_TIE_FRACTION = 0.005


@dataclass
class StackValidation:
    """The cross-fitting `results` on `data`. The class with the highest of `class_priorities` is the negative one."""

    data: TrainingData
    plan: FoldPlan
    results: list[CrossFitResult]
    class_priorities: np.ndarray

    def __post_init__(self) -> None:
        folds = self.plan.folds
        self.test_indices = np.concatenate([fold.test for fold in folds])
        self.fold_indices = np.arange(len(folds)).repeat([len(fold.test) for fold in folds])
        self.y_true = self.data.class_codes[self.test_indices]
        self.weights = self.data.weights[self.test_indices]
        self.is_positive = self.y_true != find_majority_class(self.class_priorities)
        self.stackers = [result.fit_stacker(self.weights, slice(None)) for result in self.results]

    def build_ensembles(self) -> list[ClassEnsemble]:
        return [result.build_ensemble(*stacker) for result, stacker in zip(self.results, self.stackers, strict=True)]

    @cached_property
    def nested_predictions(self) -> OutOfFoldPredictions:
        """The probabilities of each fold's test rows, stacked with weights that were fitted on the other folds."""
        return self._make_predictions(self._nested_log_odds)

    @cached_property
    def aligned_predictions(self) -> OutOfFoldPredictions:
        """`nested_predictions` with aligned forward folds, for the scores that rank the rows of all folds together.

        Otherwise a period with a high class rate has the low bias of the others, which can cancel a real signal.
        """
        return self._make_predictions(self._align_forward_folds(self._nested_log_odds))

    @cached_property
    def _nested_log_odds(self) -> np.ndarray:
        log_odds = self._stack_log_odds(self.stackers)
        for fold in range(len(self.plan.folds) if len(self.plan.folds) > 1 else 0):
            is_test = self.fold_indices == fold
            stackers = [result.fit_stacker(self.weights, ~is_test) for result in self.results]
            log_odds[is_test] = self._stack_log_odds(stackers)[is_test]
        return log_odds

    def summarize_folds(self) -> list[FoldSummary]:
        summaries = []
        axis = self.plan.time_axis
        for index, fold in enumerate(self.plan.folds):
            is_test = self.fold_indices == index
            period: list[str | None] = [None, None]
            if axis is not None:
                bounds = np.quantile(axis.values[fold.test], [0, 1]).tolist()
                period = [format_timestamp(bound) if axis.is_date else f"{bound:.15g}" for bound in bounds]
            average_precision, roc_auc = self.nested_predictions.take_rows(is_test).compute_ranking_summary()
            summary = FoldSummary(
                train_count=len(fold.train),
                test_count=len(fold.test),
                positive_count=int(self.is_positive[is_test].sum()),
                test_start=period[0],
                test_end=period[1],
                base_rate=float(np.average(self.is_positive[is_test], weights=self.weights[is_test])),
                average_precision=average_precision,
                roc_auc=roc_auc,
            )
            summaries.append(summary)
        return summaries

    def summarize_learners(self, names: Sequence[str]) -> list[LearnerSummary]:
        mean_weights = np.mean([model_weights for model_weights, _ in self.stackers], axis=0).tolist()
        summaries = []
        for index, name in enumerate(names):
            log_odds = np.column_stack([result.sign * result.oof_log_odds[:, index] for result in self.results])
            scores = self._make_predictions(self._align_forward_folds(log_odds)).compute_ranking_summary()
            summaries.append(LearnerSummary(name, mean_weights[index], *scores))
        return summaries

    def sample_held_out_scores(self, model: StackedModel, rows: EncodedRows) -> HeldOutScores:
        """Return the scores on which thresholds are chosen for `model`, which was fitted on `rows`.

        Of many rows, a systematic sample is kept, which includes the majority rows with the highest scores.
        """
        log_odds = self._align_with_final_model()
        scores = 1 - convert_log_odds_to_proba(log_odds)[:, find_majority_class(self.class_priorities)]
        order = np.lexsort((scores, self.y_true))
        sample_size = min(_MAX_SAVED_ROW_COUNT, _MAX_SAVED_SCORE_COUNT // log_odds.shape[1])
        importances = np.where(self.is_positive, 1, scores + np.mean(scores[~self.is_positive] + 1e-12)) * self.weights
        probabilities = np.ones(len(scores))
        for code in np.unique(self.y_true):
            is_class = self.y_true == code
            share = is_class.sum() / self.is_positive.sum() if self.is_positive[is_class.argmax()] else 1
            class_sample_size = max(int(sample_size * share), _MIN_TIE_COUNT)
            probabilities[is_class] = compute_inclusion_probabilities(importances[is_class], class_sample_size)
        indices = order[sample_systematically(probabilities[order])]
        row_indices = self.test_indices[indices]
        _, first_indices, groups = np.unique(self.data.groups[row_indices], return_index=True, return_inverse=True)
        return HeldOutScores(
            log_odds=_restore_ties(log_odds[indices], model, rows, row_indices).astype(np.float32),
            class_codes=self.y_true[indices].astype(np.uint32),
            weights=self.weights[indices] / probabilities[indices],
            folds=self.fold_indices[indices].astype(np.uint8),
            groups=first_indices[groups].astype(np.uint32),  # renumbered, so that they do not disclose row numbers
            class_priorities=self.class_priorities,
        )

    def _align_with_final_model(self) -> np.ndarray:
        """Return the stacked out-of-fold log-odds, on the scale of the final model as far as that can be estimated."""
        probe_rows = None
        if self.plan.time_axis is None:
            probe_rows = make_probe_rows(self.data.rows, self.data.weights, self.plan.folds[0].seed)
        if probe_rows is None:
            return self._align_forward_folds(self._stack_log_odds(self.stackers))
        pairs = zip(self.results, self.stackers, strict=True)
        return np.column_stack([align_to_refit(*pair, self.fold_indices, probe_rows) for pair in pairs])

    def _align_forward_folds(self, log_odds: np.ndarray) -> np.ndarray:
        """Shift each forward fold's `log_odds` to the mean stacked log-odds of the last fold.

        The model of the last fold is most like the final one. Folds that are not forward are not shifted.
        """
        if self.plan.time_axis is None:
            return log_odds
        masks = [self.fold_indices == fold for fold in range(len(self.plan.folds))]
        means = np.array([np.average(log_odds[mask], axis=0, weights=self.weights[mask]) for mask in masks])
        target_mean = np.average(self._stack_log_odds(self.stackers), axis=0, weights=self.weights * masks[-1])
        return log_odds + (target_mean - means)[self.fold_indices]

    def _stack_log_odds(self, stackers: list[tuple[np.ndarray, float]]) -> np.ndarray:
        return np.column_stack(
            [result.stack_log_odds(*stacker) for result, stacker in zip(self.results, stackers, strict=True)]
        )

    def _make_predictions(self, log_odds: np.ndarray) -> OutOfFoldPredictions:
        y_proba = convert_log_odds_to_proba(log_odds)
        groups = self.data.groups[self.test_indices]
        return OutOfFoldPredictions(
            self.y_true, y_proba, y_proba.argmax(axis=1), self.weights, groups, self.class_priorities
        )


def _restore_ties(log_odds: np.ndarray, model: StackedModel, rows: EncodedRows, row_indices: np.ndarray) -> np.ndarray:
    """Return the out-of-fold `log_odds`, but those of the final `model` for large sets of rows that it scores equally.

    Different folds give such rows different scores, so a threshold could seem to separate them.
    """
    min_count = max(_MIN_TIE_COUNT, _MIN_TIE_FRACTION * len(row_indices))
    step = len(row_indices) // _TIE_PREFILTER_ROW_COUNT + 1
    for stride, required_count in (step, min_count / step / 2), (1, min_count):
        final_log_odds = model.predict_log_odds(rows.take_rows(row_indices[::stride]))
        keys = final_log_odds.sum(axis=1).round(10)
        _, inverse, counts = np.unique(keys, return_inverse=True, return_counts=True)
        if counts.max() < required_count:
            return log_odds
    return np.where(counts[inverse, None] >= min_count, final_log_odds, log_odds)
