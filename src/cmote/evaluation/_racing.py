"""Racing: evaluate the candidates a few folds at a time, and eliminate those that are clearly worse than the best."""

from collections.abc import Sequence
from time import time as get_time

import numpy as np

from cmote._tables.source import ProgressCallback
from cmote.evaluation._cross_validation import (
    PROGRESS_STAGE,
    Candidate,
    Experiment,
    FoldResult,
    FoldTask,
    aggregate_fold_results,
    run_fold_task,
)
from cmote.evaluation._executor import run_tasks
from cmote.evaluation._objective import Objective
from cmote.evaluation._results import BASELINES, NO_RESAMPLING, RARE_EVENT, TUNED_THRESHOLD, CandidateResult
from cmote.evaluation._splits import MIN_FOLD_COUNT

_FOLD_GROWTH_FACTOR = 1.5  # per round
_ELIMINATION_STANDARD_ERRORS = 2.0
_MAX_SECONDS_SHOWN = 90  # a longer remaining time is shown in minutes


class RacingScheduler:
    """Runs an experiment in rounds of increasing fold count, optionally eliminating candidates after each round.

    A round ends only when all its fits have ended, so the results do not depend on `n_jobs` unless `deadline` passes.
    """

    def __init__(
        self,
        experiment: Experiment,
        should_eliminate: bool,
        deadline: float,
        n_jobs: int | None,
        progress: ProgressCallback | None,
    ) -> None:
        self.experiment = experiment
        self.should_eliminate = should_eliminate
        self.deadline = deadline
        self.n_jobs = n_jobs
        self.progress = progress
        self.surviving_candidates = experiment.list_candidates()
        self.fold_results: dict[Candidate, dict[int, FoldResult]] = {
            candidate: {} for candidate in self.surviving_candidates
        }
        self.completed_fold_count = 0  # folds that all surviving candidates have completed
        self.is_timed_out = False

    def run(self) -> list[CandidateResult]:
        """Run all rounds and return the results of the candidates that completed at least two folds."""
        self.start_time = get_time()
        self._report_progress()
        total_fold_count = len(self.experiment.folds)
        has_rounds = self.should_eliminate or np.isfinite(self.deadline)
        target_fold_count = MIN_FOLD_COUNT if has_rounds else total_fold_count
        while tasks := self._make_round_tasks(target_fold_count):
            keyed_tasks = ((task.fold_index, task) for task in tasks)
            run_tasks(run_fold_task, keyed_tasks, len(tasks), self.n_jobs, self._store_results)
            fold_count = min(map(self._count_completed_folds, self.surviving_candidates))
            self.completed_fold_count = max(
                self.completed_fold_count, min(fold_count, target_fold_count), MIN_FOLD_COUNT
            )
            if fold_count < target_fold_count:
                self.is_timed_out = True
                break
            survivors = [result for result in self._collect_results() if not result.error]
            if self.should_eliminate:
                is_last_round = target_fold_count == total_fold_count
                survivors = select_survivors(survivors, self.experiment.objective, is_last_round)
            self.surviving_candidates = [Candidate(result.method, result.classifier) for result in survivors]
            target_fold_count = min(int(np.ceil(target_fold_count * _FOLD_GROWTH_FACTOR)), total_fold_count)
        return self._collect_results()

    def _make_round_tasks(self, fold_count: int) -> list[FoldTask]:
        """Return the tasks, in execution order, that bring every surviving candidate to `fold_count` folds."""
        if np.isfinite(self.deadline) and not self.completed_fold_count:
            return self._make_first_timed_round_tasks(fold_count)
        tasks = []
        for fold_index in range(fold_count):
            pending = [
                candidate for candidate in self.surviving_candidates if fold_index not in self.fold_results[candidate]
            ]
            tasks += [task._replace(deadline=self.deadline) for task in self.experiment.make_tasks(fold_index, pending)]
        if np.isinf(self.deadline):  # start the slowest tasks first, to balance the load
            tasks.sort(key=lambda task: task.candidates[0].classifier != RARE_EVENT)
        return tasks

    def _make_first_timed_round_tasks(self, fold_count: int) -> list[FoldTask]:
        """Return the tasks of the first round under a time limit, ordered so that a timeout still leaves results.

        The baselines of the first classifier ignore the deadline. The other tasks are ordered by method, then by fold.
        """
        first_classifier = next(iter(self.experiment.classifiers))
        baselines = Candidate(NO_RESAMPLING, first_classifier), Candidate(TUNED_THRESHOLD, first_classifier)
        required = [candidate for candidate in self.surviving_candidates if candidate in baselines]
        optional = [candidate for candidate in self.surviving_candidates if candidate not in baselines]
        tasks = [task for index in range(fold_count) for task in self.experiment.make_tasks(index, required)]
        tasks_by_fold = [self.experiment.make_tasks(index, optional) for index in range(fold_count)]
        for method_tasks in zip(*tasks_by_fold, strict=True):
            tasks += [task._replace(deadline=self.deadline) for task in method_tasks]
        return tasks

    def _count_completed_folds(self, candidate: Candidate) -> int:
        """Return the number of consecutive folds, from the first, that `candidate` has completed."""
        fold_results = self.fold_results[candidate]
        return next(index for index in range(len(self.experiment.folds) + 1) if index not in fold_results)

    def _collect_results(self) -> list[CandidateResult]:
        """Return the results of the candidates that, like their baseline, have completed at least two folds."""
        fold_counts = {
            candidate: min(self._count_completed_folds(candidate), self.completed_fold_count)
            for candidate in self.fold_results
        }
        results = []
        for candidate, fold_count in fold_counts.items():
            baseline_fold_count = fold_counts[Candidate(NO_RESAMPLING, candidate.classifier)]
            if min(fold_count, baseline_fold_count) >= MIN_FOLD_COUNT:
                fold_results = [self.fold_results[candidate][index] for index in range(fold_count)]
                results.append(aggregate_fold_results(self.experiment, candidate, fold_results))
        return results

    def _store_results(self, fold_index: int, task_results: dict[Candidate, FoldResult]) -> None:
        """Store the results of fold `fold_index`, and report progress."""
        for candidate, result in task_results.items():
            self.fold_results[candidate][fold_index] = result
        self._report_progress()

    def _report_progress(self) -> None:
        """Report the completed fits and the remaining time, assuming that no further candidate is eliminated."""
        if self.progress is None:
            return
        durations = {
            candidate: [result.elapsed_seconds for result in results.values()]
            for candidate, results in self.fold_results.items()
        }
        remaining_fold_counts = {
            candidate: len(self.experiment.folds) - len(durations[candidate]) for candidate in self.surviving_candidates
        }
        completed_count = sum(map(len, durations.values()))
        stage = PROGRESS_STAGE
        if completed_fit_seconds := sum(map(sum, durations.values())):
            mean_duration = completed_fit_seconds / completed_count
            remaining_fit_seconds = sum(
                fold_count * np.mean(durations[candidate] or mean_duration)
                for candidate, fold_count in remaining_fold_counts.items()
            )
            now = get_time()
            seconds = min(remaining_fit_seconds * (now - self.start_time) / completed_fit_seconds, self.deadline - now)
            remaining_time = f"{seconds / 60:.0f} min" if seconds > _MAX_SECONDS_SHOWN else f"{max(seconds, 1):.0f} s"
            stage += f", about {remaining_time} left"
        self.progress(stage, completed_count, completed_count + sum(remaining_fold_counts.values()))


def select_survivors(
    results: Sequence[CandidateResult], objective: Objective, is_last_round: bool
) -> list[CandidateResult]:
    """Return the candidates that may still be the best, with their baselines.

    The best of each method family also survives, for the significance test of resampling. A candidate that was
    eliminated in an earlier round can be selected again.
    """
    scored = [result for result in results if np.isfinite(result.get_signed_score(objective.metric))]
    # Resampling is tested among the other classifiers, so RareEventClassifier must not eliminate them.
    non_rare_event_results = [result for result in scored if result.classifier != RARE_EVENT]
    survivors = _select_near_best(non_rare_event_results, objective, is_last_round)
    survivors += [
        result for result in _select_near_best(scored, objective, is_last_round) if result.classifier == RARE_EVENT
    ]
    method_families = (
        [result for result in non_rare_event_results if result.method == NO_RESAMPLING],
        [result for result in non_rare_event_results if result.method in BASELINES and result.method != NO_RESAMPLING],
        [result for result in non_rare_event_results if result.has_sampler],
    )
    survivors += [objective.find_best(family) for family in method_families if family]
    selected = {(method, result.classifier) for result in survivors for method in (result.method, NO_RESAMPLING)}
    return [result for result in results if (result.method, result.classifier) in selected]


def _select_near_best(
    results: Sequence[CandidateResult], objective: Objective, is_last_round: bool
) -> list[CandidateResult]:
    """Return the candidates that are near the best, or all if it misses the goal.

    Near means within `objective.get_min_improvement(best)` plus two standard errors.

    After the last round, also return those whose mean over fewer folds would rank above the best.
    """
    if len(results) < 2 or not objective.is_goal_met(best := objective.find_best(results)):
        return list(results)
    differences = [(result, best.compute_improvements(result, objective.metric)) for result in results]
    # Two or three differences can agree by chance, so the median standard deviation is used as a lower bound.
    min_std = np.median([difference.std(ddof=1) for result, difference in differences if result is not best])
    selected = []
    for result, difference in differences:
        margin = _ELIMINATION_STANDARD_ERRORS * max(difference.std(ddof=1), min_std) / np.sqrt(len(difference))
        is_near_best = difference.mean() <= objective.get_min_improvement(best) + margin
        if is_near_best or (is_last_round and objective.get_sort_key(result) > objective.get_sort_key(best)):
            selected.append(result)
    return selected
