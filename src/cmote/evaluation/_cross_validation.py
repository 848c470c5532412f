"""Cross-validation without leakage: every step is fitted on a fold's training rows, and only real rows are scored."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from itertools import count
from time import time as get_time
from typing import Any, NamedTuple

import numpy as np
from sklearn.base import clone

from cmote._tables.source import ProgressCallback
from cmote.evaluation._candidates import MethodSpec
from cmote.evaluation._dataset import EvaluationDataset
from cmote.evaluation._executor import run_tasks
from cmote.evaluation._objective import COST_SAVING, Objective
from cmote.evaluation._results import CLASS_WEIGHTS, NO_RESAMPLING, RARE_EVENT, TUNED_THRESHOLD, CandidateResult
from cmote.evaluation._splits import compute_resampled_weights, subsample_rows
from cmote.fitting import multiply_weights, weights_after
from cmote.metrics._fold_scores import METRIC_INDEX, find_majority_class, score_fold
from cmote.metrics._threshold import OperatingPoint, choose_operating_point
from cmote.model_selection._split import Fold, make_folds

INNER_FOLD_COUNT = 3
PROGRESS_STAGE = "Cross-validating"
_MAX_ERROR_LENGTH = 300


class Candidate(NamedTuple):
    """The names of a method and a classifier."""

    method: str
    classifier: str


class Experiment(NamedTuple):
    """A grid of methods and classifiers to evaluate on the same folds of one dataset."""

    key: Hashable  # identifies the experiment to the callback of `run_experiments`
    dataset: EvaluationDataset
    folds: Sequence[Fold]
    methods: Sequence[MethodSpec]
    classifiers: Mapping[str, Any]  # a TableClassifier for each name except RARE_EVENT
    objective: Objective = Objective()
    store_y_score: bool = False
    max_training_rows: int | None = None  # a larger training set is replaced by a weighted subsample

    def list_candidates(self) -> list[Candidate]:
        """Return every pair of a method and a classifier. RareEventClassifier is paired only with no resampling."""
        return [
            Candidate(method.name, classifier)
            for classifier in self.classifiers
            for method in self.methods
            if classifier != RARE_EVENT or method.name == NO_RESAMPLING
        ]

    def make_tasks(self, fold_index: int, candidates: Sequence[Candidate]) -> list[FoldTask]:
        """Return the tasks that evaluate `candidates` on one fold: one per method, and one for RareEventClassifier.

        The tuned threshold reuses the model fitted without resampling, so both share a task.
        """
        candidates_by_task: dict[tuple[str, bool], list[Candidate]] = defaultdict(list)
        for candidate in candidates:
            method_name = NO_RESAMPLING if candidate.method == TUNED_THRESHOLD else candidate.method
            candidates_by_task[method_name, candidate.classifier == RARE_EVENT].append(candidate)
        methods = {method.name: method for method in self.methods}
        experiment = self._replace(folds=[self.folds[fold_index]])
        return [
            FoldTask(experiment, fold_index, methods[method_name], task_candidates)
            for (method_name, _), task_candidates in candidates_by_task.items()
        ]


class FoldTask(NamedTuple):
    """The evaluation of one method on one fold. The fold is resampled once for all classifiers."""

    experiment: Experiment  # holds only this fold, so that less is sent to a worker process
    fold_index: int
    method: MethodSpec
    candidates: list[Candidate]
    deadline: float = np.inf  # no fit starts later; wall-clock time, which all processes share


class FoldResult(NamedTuple):
    """The result of one candidate on one fold. The fields correspond to those of `CandidateResult`."""

    scores: np.ndarray | None = None
    error: str | None = None
    y_score: np.ndarray | None = None
    operating_point: OperatingPoint | None = None
    fallback: str = ""
    has_sampler_weights: bool = False
    elapsed_seconds: float = 0.0


def run_experiments(
    experiments: Iterable[Experiment],
    task_count: int,
    on_complete: Callable[[Any, list[CandidateResult]], None],
    n_jobs: int | None = None,
    progress: ProgressCallback | None = None,
) -> None:
    """Run all folds of `experiments` in parallel, and call `on_complete(key, results)` as each experiment ends."""
    running: dict[Hashable, Experiment] = {}
    fold_results: dict[Hashable, dict[tuple[int, Candidate], FoldResult]] = defaultdict(dict)
    completed_counter = count(1)

    def iter_tasks() -> Iterator[tuple[tuple[Hashable, int], FoldTask]]:
        for experiment in experiments:
            running[experiment.key] = experiment
            for fold_index in range(len(experiment.folds)):
                for task in experiment.make_tasks(fold_index, experiment.list_candidates()):
                    yield (experiment.key, fold_index), task

    def store_results(task_key: tuple[Hashable, int], task_results: dict[Candidate, FoldResult]) -> None:
        key, fold_index = task_key
        fold_results[key].update({(fold_index, candidate): result for candidate, result in task_results.items()})
        experiment = running[key]
        fold_indices = range(len(experiment.folds))
        candidates = experiment.list_candidates()
        if len(fold_results[key]) == len(fold_indices) * len(candidates):
            del running[key]
            completed = fold_results.pop(key)
            results = [
                aggregate_fold_results(experiment, candidate, [completed[index, candidate] for index in fold_indices])
                for candidate in candidates
            ]
            on_complete(key, results)
        if progress:
            progress(PROGRESS_STAGE, next(completed_counter), task_count)

    if progress:
        progress(PROGRESS_STAGE, 0, task_count)
    run_tasks(run_fold_task, iter_tasks(), task_count, n_jobs, store_results)


def aggregate_fold_results(
    experiment: Experiment, candidate: Candidate, fold_results: Sequence[FoldResult]
) -> CandidateResult:
    """Combine the fold results of `candidate`. If any fold failed, all scores are NaN: the others may be biased."""
    metrics = experiment.objective.metrics
    result = CandidateResult(
        candidate.method,
        candidate.classifier,
        scores=np.full((len(metrics), len(fold_results)), np.nan),
        metrics=metrics,
        error=next((fold.error for fold in fold_results if fold.error), None),
        fallbacks=[fold.fallback for fold in fold_results if fold.fallback],
        has_sampler_weights=any(fold.has_sampler_weights for fold in fold_results),
    )
    if result.error:
        return result
    result.scores = np.column_stack([fold.scores for fold in fold_results if fold.scores is not None])
    if points := [fold.operating_point for fold in fold_results if fold.operating_point is not None]:
        result.class_multipliers = np.median([point.class_multipliers for point in points], axis=0)
        result.infeasible_goal_messages = [
            point.infeasible_goal_message for point in points if point.infeasible_goal_message
        ]
    if y_scores := [fold.y_score for fold in fold_results if fold.y_score is not None]:
        result.y_score = np.concatenate(y_scores)
    return result


def run_fold_task(task: FoldTask) -> dict[Candidate, FoldResult]:
    """Return the result of each candidate of `task` that started before the deadline. Exceptions become results."""
    start_time = get_time()
    if start_time > task.deadline:
        return {}
    try:
        evaluator = _FoldEvaluator(task)
    except Exception as error:
        return dict.fromkeys(task.candidates, _make_failed_result(error))
    results: dict[Candidate, FoldResult] = {}
    for classifier in dict.fromkeys(candidate.classifier for candidate in task.candidates):
        if results and get_time() > task.deadline:
            break
        candidates = [candidate for candidate in task.candidates if candidate.classifier == classifier]
        include_threshold = Candidate(TUNED_THRESHOLD, classifier) in candidates
        try:
            for method, result in evaluator.evaluate_classifier(classifier, include_threshold):
                results[Candidate(method, classifier)] = result._replace(elapsed_seconds=get_time() - start_time)
                start_time = get_time()
        except Exception as error:
            results |= {candidate: _make_failed_result(error) for candidate in candidates if candidate not in results}
    return results


class _FoldData(NamedTuple):
    """The inputs of a classifier on one fold, after encoding and resampling."""

    X_train: Any
    y_train: Any
    weights: np.ndarray | None
    X_test: Any
    seed: int
    fallback: str = ""  # the sampler's first fallback message
    has_sampler_weights: bool = False


class _FoldEvaluator:
    """Resamples the fold of one task, then fits and scores classifiers on it."""

    def __init__(self, task: FoldTask) -> None:
        self.experiment = task.experiment
        self.dataset = task.experiment.dataset
        self.method = task.method
        (self.fold,) = task.experiment.folds
        self.train_indices, self.subsample_class_weights = subsample_rows(
            self.fold.train, self.dataset.codes, self.experiment.max_training_rows, self.fold.seed
        )
        self.outer_data = self._prepare_fold_data(self.train_indices, self.fold.test, self.fold.seed)
        self.inner_folds: list[tuple[_FoldData, np.ndarray]] = []  # built on first use

    def evaluate_classifier(self, name: str, include_threshold: bool) -> Iterator[tuple[str, FoldResult]]:
        """Yield (method name, result) for the task's method and, if `include_threshold`, for the tuned threshold.

        With a goal, every method except no resampling is scored at a threshold tuned for that goal.
        """
        classifier = self.experiment.classifiers[name]
        if name == RARE_EVENT:
            yield NO_RESAMPLING, self._evaluate_rare_event(classifier)
            return
        model = self._fit_classifier(classifier, self.outer_data)
        y_proba, y_pred = _predict_encoded(model, self.outer_data.X_test, self.dataset)
        tunes_for_goal = self.method.name != NO_RESAMPLING and self.experiment.objective.goal is not None
        if not tunes_for_goal:
            yield self.method.name, self._score_predictions(model, y_proba, y_pred, None)
        if tunes_for_goal or include_threshold:
            point = self._tune_threshold(classifier)
            class_multipliers = np.array(point.class_multipliers)[self.dataset.encode_labels(model.classes_)]
            model = model.with_params(boosts=class_multipliers)
            method_name = TUNED_THRESHOLD if include_threshold else self.method.name
            yield method_name, self._score_predictions(model, y_proba, point.predict_class_codes(y_proba), point)

    def _apply_subsample_weights(self, indices: np.ndarray, weights: np.ndarray | None) -> np.ndarray | None:
        """Return `weights` times the inverse sampling rate of the rows at `indices`, if they were subsampled."""
        if self.subsample_class_weights is None:
            return weights
        return multiply_weights(self.subsample_class_weights[self.dataset.codes[indices]], weights)

    def _prepare_fold_data(self, train_indices: np.ndarray, test_indices: np.ndarray, seed: int) -> _FoldData:
        """Encode and resample the training rows as the method requires, and encode the test rows to match."""
        dataset = self.dataset
        X, y = dataset.take_rows(train_indices)
        X_test, _ = dataset.take_rows(test_indices)
        weights = _take_optional(dataset.weights, train_indices)
        if self.method.encoder is not None:
            encoder = clone(self.method.encoder).fit(X, y)
            X = encoder.transform(X)
            X_test = encoder.transform(X_test)
        if self.method.sampler is None:
            return _FoldData(X, y, self._apply_subsample_weights(train_indices, weights), X_test, seed)

        sampler = self.method.clone_sampler(seed)
        X, y = sampler.fit_resample(X, y)
        weights = weights_after(sampler, weights)
        sampler_weights = getattr(sampler, "sample_weight_", None)
        if self.subsample_class_weights is not None:
            subsample_weights = compute_resampled_weights(
                self.subsample_class_weights, dataset.codes[train_indices], dataset.encode_labels(y), sampler_weights
            )
            weights = multiply_weights(subsample_weights, weights)
        fallback = next(iter(getattr(sampler, "fallbacks_", ())), "")
        return _FoldData(X, y, weights, X_test, seed, fallback, has_sampler_weights=sampler_weights is not None)

    def _make_inner_folds(self) -> list[tuple[_FoldData, np.ndarray]]:
        """Split the training rows by the same rules as the outer folds. Return each fold's data and test indices."""
        indices = self.train_indices
        folds = make_folds(
            self.dataset.codes[indices],
            INNER_FOLD_COUNT,
            seed=self.fold.seed,
            groups=_take_optional(self.dataset.fold_groups, indices),
            times=_take_optional(self.dataset.times, indices),
        )
        return [
            (self._prepare_fold_data(indices[fold.train], indices[fold.test], fold.seed), indices[fold.test])
            for fold in folds
        ]

    def _fit_classifier(self, classifier: Any, fold_data: _FoldData) -> Any:
        """Return a copy of the TableClassifier `classifier`, fitted on the training rows of `fold_data`."""
        model = classifier.with_params(
            random_state=fold_data.seed,
            class_weight="balanced" if self.method.name == CLASS_WEIGHTS else None,
            **self.method.get_classifier_overrides(classifier),
        )
        return model.fit(fold_data.X_train, fold_data.y_train, fold_data.weights)

    def _tune_threshold(self, classifier: Any) -> OperatingPoint:
        """Return the operating point that is best for the goal on out-of-fold predictions of the inner folds."""
        dataset = self.dataset
        goal = self.experiment.objective.threshold_goal
        self.inner_folds = self.inner_folds or self._make_inner_folds()
        if not self.inner_folds:
            return OperatingPoint(goal, [1.0] * len(dataset.classes), None, "Too few rows to choose a threshold.")
        fold_probabilities = [
            _predict_encoded(self._fit_classifier(classifier, fold_data), fold_data.X_test, dataset)[0]
            for fold_data, _ in self.inner_folds
        ]
        indices = np.concatenate([test_indices for _, test_indices in self.inner_folds])
        weights = self._apply_subsample_weights(indices, _take_optional(dataset.weights, indices))
        y_proba = np.concatenate(fold_probabilities)
        return choose_operating_point(goal, dataset.codes[indices], y_proba, weights, class_counts=dataset.goal_counts)

    def _evaluate_rare_event(self, classifier: Any) -> FoldResult:
        """Fit and score a RareEventClassifier, which tunes its own threshold."""
        dataset = self.dataset
        fold_data = self.outer_data
        # The data checks ran on the full table, and their result must not differ between folds.
        model = clone(classifier).set_params(
            text_features=dataset.text_columns or None, allow_resampled=True, random_state=fold_data.seed, n_jobs=1
        )
        weights = self._apply_subsample_weights(self.train_indices, None)  # the model reads the weight column itself
        groups = _take_optional(dataset.groups, self.train_indices)
        time = dataset.time_param if dataset.has_time_column else _take_optional(dataset.times, self.train_indices)
        model.fit(fold_data.X_train, fold_data.y_train, weights, groups, time)

        fitted_codes = dataset.encode_labels(model.classes_)
        y_proba = model.predict_proba(fold_data.X_test)
        point = model.operating_point_
        expanded_proba = _expand_to_all_classes(y_proba, fitted_codes, dataset)
        result = self._score_predictions(model, expanded_proba, fitted_codes[point.predict_class_codes(y_proba)], None)
        # The multipliers are not needed to refit this model, and their number may differ between folds.
        return result._replace(operating_point=point._replace(class_multipliers=[]))

    def _score_predictions(
        self, model: Any, y_proba: np.ndarray, y_pred: np.ndarray, operating_point: OperatingPoint | None
    ) -> FoldResult:
        """Compute every metric of the objective on the test rows. `y_pred` holds class codes."""
        dataset = self.dataset
        objective = self.experiment.objective
        y_true = dataset.codes[self.fold.test]
        weights = _take_optional(dataset.weights, self.fold.test)
        scores = score_fold(y_true, y_pred, y_proba, dataset.scored_codes, weights)
        if not hasattr(model, "predict_proba"):
            scores[METRIC_INDEX["brier"]] = np.nan
        if objective.scorer is not None:
            scorer_params = {} if weights is None else {"sample_weight": weights}
            score = objective.scorer(model, self.outer_data.X_test, dataset.classes[y_true], **scorer_params)
            scores = np.append(scores, score)
            if not np.isfinite(scores[-1]):
                raise ValueError(f"the scorer must return a finite number; got {scores[-1]}")
        elif objective.metric == COST_SAVING:
            majority_code = find_majority_class(dataset.goal_counts)
            scores = np.append(scores, objective.compute_cost_saving(y_true, y_pred, majority_code, weights))
        store_y_score = self.experiment.store_y_score and self.fold.repeat == 0
        return FoldResult(
            scores=scores,
            y_score=y_proba[:, dataset.plotted_code].astype(np.float32) if store_y_score else None,
            operating_point=operating_point,
            fallback=self.outer_data.fallback,
            has_sampler_weights=self.outer_data.has_sampler_weights,
        )


def _take_optional(values: np.ndarray | None, indices: np.ndarray) -> np.ndarray | None:
    """Return `values[indices]`, or None if `values` is None."""
    return None if values is None else values[indices]


def _predict_encoded(model: Any, X: Any, dataset: EvaluationDataset) -> tuple[np.ndarray, np.ndarray]:
    """Return a TableClassifier's scores for all classes of `dataset`, and its predictions as class codes."""
    fitted_codes = dataset.encode_labels(model.classes_)
    y_proba, class_indices = model.predict_scores_and_indices(X)
    return _expand_to_all_classes(y_proba, fitted_codes, dataset), fitted_codes[class_indices]


def _expand_to_all_classes(y_proba: np.ndarray, fitted_codes: np.ndarray, dataset: EvaluationDataset) -> np.ndarray:
    """Return `y_proba` with shape (n_rows, n_classes), with zeros for the classes absent from the training rows."""
    if not np.isfinite(y_proba).all():
        raise ValueError("the classifier returned scores that are not finite")
    expanded = np.zeros((len(y_proba), len(dataset.classes)))
    expanded[:, fitted_codes] = y_proba
    return expanded


def _make_failed_result(error: Exception) -> FoldResult:
    """Return a result that records the type of `error` and the start of its message."""
    first_line = str(error).strip().partition("\n")[0]
    return FoldResult(error=f"{type(error).__name__}: {first_line[:_MAX_ERROR_LENGTH]}")
