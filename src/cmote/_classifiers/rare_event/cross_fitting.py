"""Cross-fitting: fit a member on each fold and on all rows, and collect the out-of-fold predictions for stacking."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import batched, count, product
from threading import Event, Lock
from typing import NamedTuple

import numpy as np
from scipy.special import logit

from cmote._classifiers.rare_event.base_learners import Learner
from cmote._classifiers.rare_event.cancellation import cancel_on_interrupt, check_cancelled
from cmote._classifiers.rare_event.encoded_rows import VectorizedRows, make_row_chunks
from cmote._classifiers.rare_event.feature_extraction import Role, extract_features, get_max_number_count
from cmote._classifiers.rare_event.network import Network
from cmote._classifiers.rare_event.row_sampling import (
    RowSample,
    compute_inclusion_probabilities,
)
from cmote._classifiers.rare_event.stacked_model import ClassEnsemble, Member
from cmote._classifiers.rare_event.stacking import fit_stacking_weights
from cmote._classifiers.rare_event.target_rates import assign_inner_folds
from cmote._tables.source import ProgressCallback
from cmote._utils.parallel import ThreadPool
from cmote.model_selection._split import Fold, has_multiple_classes

# Limits on the training rows of one member. Each member samples its own rows.
_MAX_ROW_COUNT = 200_000
_MAX_CELL_COUNT = 6_000_000
_MIN_ROW_LIMIT = 10_000
_FEATURES_PER_CATEGORY = 8  # an estimate, for the cell limit


class TrainingData(NamedTuple):
    """All training `rows`, the `Role` of each input, and each row's class code, weight, group and time."""

    rows: VectorizedRows
    input_roles: np.ndarray
    class_codes: np.ndarray
    weights: np.ndarray
    groups: np.ndarray  # numbered from 0
    times: np.ndarray | None


@dataclass
class CrossFitResult:
    """The refitted member and the out-of-fold predictions of one one-vs-rest problem, before stacking.

    The per-row arrays, and the `weights` that the methods take, cover the test rows of all folds, in fold order.
    """

    sign: int  # the base models predict the minority label of the problem: 1 if that is the class, -1 if the rest
    is_minority: np.ndarray
    oof_log_odds: np.ndarray  # (n_test_rows, n_learners)
    is_single_label_fold: np.ndarray  # whether the training rows of the row's fold had only one label
    refitted_member: Member
    fold_members: Sequence[Member]

    def build_ensemble(self, model_weights: np.ndarray, bias: float) -> ClassEnsemble:
        """Return the final model, without the base models of weight 0."""
        indices = model_weights.nonzero()[0]
        member = self.refitted_member
        members = [
            Member(member.steps, [member.models[index] for index in indices], self.sign * model_weights[indices])
        ]
        return ClassEnsemble(members, self.sign * bias)

    def stack_log_odds(self, model_weights: np.ndarray, bias: float) -> np.ndarray:
        """Return the stacked log-odds of the class for all test rows."""
        return self.sign * (self.oof_log_odds @ model_weights + bias)

    def fit_stacker(self, weights: np.ndarray, fit_rows: np.ndarray | slice) -> tuple[np.ndarray, float]:
        """Return the model weights and the bias, fitted on `fit_rows`.

        Single-label folds are excluded, because their models are constant. If that leaves no minority row, the models
        get equal weights.
        """
        row_indices = np.arange(len(weights))[fit_rows]
        usable_indices = row_indices[~self.is_single_label_fold[row_indices]]
        is_minority = self.is_minority[usable_indices]
        if len(usable_indices) < len(row_indices) and not is_minority.any():
            model_count = self.oof_log_odds.shape[1]
            return np.full(model_count, 1 / model_count), 0.0
        return fit_stacking_weights(self.oof_log_odds[usable_indices], is_minority, weights[usable_indices])


def cross_fit_learners(
    data: TrainingData,
    learners: Sequence[Learner],
    folds: list[Fold],
    thread_pool: ThreadPool,
    progress: ProgressCallback,
) -> list[CrossFitResult]:
    """Fit `learners` on every fold and on all rows.

    Return one result per class or, with two classes, one for the second class.
    """
    row_count = len(data.class_codes)
    class_counts = np.bincount(data.class_codes)
    target_classes = [1] if len(class_counts) == 2 else list(range(len(class_counts)))
    signs = {code: 1 if 2 * class_counts[code] <= row_count else -1 for code in target_classes}
    refit_fold = Fold(train=np.arange(row_count), test=np.arange(0), repeat=0, seed=folds[0].seed + 1)
    tasks = list(product(target_classes, [refit_fold, *folds]))  # the longest task starts first
    completed_counter = count(1)
    progress_lock = Lock()
    cancel_event = Event()

    def make_minority_mask(code: int) -> np.ndarray:
        return (data.class_codes == code) == (signs[code] > 0)

    def fit_fold(task: tuple[int, Fold]) -> tuple[Member, np.ndarray]:
        code, fold = task
        with cancel_on_interrupt(cancel_event):
            rng = np.random.default_rng([fold.seed, code])
            member = _fit_member(data, learners, fold.train, make_minority_mask(code), rng)
            log_odds = _predict_held_out(member, data.rows, fold.test)
            with progress_lock:
                progress("Fitting", next(completed_counter), len(tasks))
        return member, log_odds

    progress("Fitting", 0, len(tasks))
    with cancel_on_interrupt(cancel_event):
        task_results = thread_pool.map(fit_fold, tasks)

    test_indices = np.concatenate([fold.test for fold in folds])
    results = []
    for code, class_results in zip(target_classes, batched(task_results, len(folds) + 1, strict=True), strict=True):
        members, log_odds = zip(*class_results, strict=True)
        is_minority = make_minority_mask(code)
        is_single_label = [not has_multiple_classes(is_minority[fold.train]) for fold in folds]
        result = CrossFitResult(
            sign=signs[code],
            is_minority=is_minority[test_indices],
            oof_log_odds=np.vstack(log_odds),
            is_single_label_fold=np.repeat(is_single_label, [len(fold.test) for fold in folds]),
            refitted_member=members[0],
            fold_members=members[1:],
        )
        results.append(result)
    return results


def _fit_member(
    data: TrainingData,
    learners: Sequence[Learner],
    train_indices: np.ndarray,
    is_minority: np.ndarray,
    rng: np.random.Generator,
) -> Member:
    """Fit the features and every learner on the rows at `train_indices`, or on a sample if they are too many."""
    unit_weights = np.ones(len(learners))
    sample = RowSample(train_indices, is_minority[train_indices], data.weights[train_indices])
    if not sample.has_both_labels:  # a split by time or by group can leave only one
        bias = float(logit((sample.minority_count + 0.5) / (len(train_indices) + 1)))
        return Member([], [Network.from_linear_model(np.arange(0), np.empty(0), bias)] * len(learners), unit_weights)
    sample = _limit_row_count(sample, _compute_row_limit(data), rng)
    times = None if data.times is None else data.times[sample.rows]
    inner_folds = assign_inner_folds(sample.is_minority, data.groups[sample.rows], times, rng)
    rows = data.rows.take_rows(sample.rows)
    sample = sample._replace(rows=np.arange(rows.row_count))
    training_set = extract_features(rows, data.input_roles, sample, inner_folds, times, int(rng.integers(2**30)))
    return Member(training_set.steps, [learner(training_set) for learner in learners], unit_weights)


def _compute_row_limit(data: TrainingData) -> int:
    """Return the maximum number of training rows of one member."""
    number_count = int(np.count_nonzero(data.input_roles == Role.NUMBER))
    other_count = len(data.input_roles) - number_count
    feature_count = min(number_count, get_max_number_count(data.rows.matrix)) + _FEATURES_PER_CATEGORY * other_count
    return int(np.clip(_MAX_CELL_COUNT / feature_count, _MIN_ROW_LIMIT, _MAX_ROW_COUNT))


def _limit_row_count(sample: RowSample, row_limit: int, rng: np.random.Generator) -> RowSample:
    """Return about `row_limit` rows or fewer, with inverse-probability weights of mean 1 in the minority rows."""
    is_minority = sample.is_minority
    minority_limit = max(row_limit // 3, row_limit - (len(is_minority) - sample.minority_count))
    minority_count = min(sample.minority_count, minority_limit)
    probabilities = np.empty(len(is_minority))
    for mask, sample_size in (is_minority, minority_count), (~is_minority, row_limit - minority_count):
        probabilities[mask] = compute_inclusion_probabilities(sample.weights[mask], sample_size)
    indices = np.flatnonzero(rng.random(len(probabilities)) < probabilities)
    sample = sample._replace(weights=sample.weights / probabilities).take_rows(indices)
    return sample._replace(weights=sample.weights / sample.weights[sample.is_minority].mean())


def _predict_held_out(member: Member, rows: VectorizedRows, test_indices: np.ndarray) -> np.ndarray:
    """Return each model's log-odds for the rows at `test_indices`, of shape (n_test_rows, n_models)."""
    log_odds = np.empty((len(test_indices), len(member.models)))
    for chunk in make_row_chunks(len(test_indices), 4 * member.feature_count):
        check_cancelled()
        log_odds[chunk] = member.predict_model_log_odds(rows.take_rows(test_indices[chunk])).T
    return log_odds
