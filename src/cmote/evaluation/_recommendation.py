"""Selection of the candidate with the best expected score, and the significance test of whether resampling helps."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from cmote._reporting.number_format import format_p_value, format_score
from cmote.evaluation._objective import FLOOR_GOAL_KINDS, Objective
from cmote.evaluation._results import BASELINES, NO_RESAMPLING, RARE_EVENT, TUNED_THRESHOLD, CandidateResult
from cmote.evaluation._statistics import (
    SIGNIFICANCE_LEVEL,
    apply_holm_correction,
    compute_paired_p_value,
    compute_standard_error,
    is_better_than_chance,
)
from cmote.metrics._threshold import parse_goal

_CLASSIFIERS_BY_COMPLEXITY = ["logistic", "c45"]  # all others rank after these
# Normal prior, in points, on the test-set improvement of the best other candidate over RareEventClassifier. The mean
# was measured on the development datasets; the standard deviation is an assumption.
_PRIOR_MEAN = -3.0
_PRIOR_STD = 3.0


class CandidateSelection(NamedTuple):
    """The selected candidate, or None if no model is recommended, and the corresponding fields of `Recommendation`."""

    result: CandidateResult | None
    headline: str
    reason: str
    resampling_helps: bool = False
    resampling_message: str = ""


def select_candidate(
    results: Sequence[CandidateResult], objective: Objective, test_train_ratio: float, test_class_counts: np.ndarray
) -> CandidateSelection:
    """Select the candidate to recommend, and test whether resampling helps.

    `test_class_counts` holds, for each class, the number of rows that were in at least one test set.
    """
    scored = [result for result in results if np.isfinite(result.get_mean_score(objective.metric))]
    if not any(result.method == NO_RESAMPLING for result in scored):
        reason = f"No classifier has a defined {objective.metric_name} without resampling, so there is no baseline."
        return CandidateSelection(None, "Nothing is recommended.", reason)
    max_fold_count = max(result.fold_count for result in scored)
    completed = [result for result in scored if result.fold_count == max_fold_count]

    # Predicting the minority class more often raises recall, F1 and G-mean even on noise, so test ROC AUC first.
    excess_aucs = np.array([result.get_mean_score("roc_auc") - 0.5 for result in completed])
    classifier_count = len({result.classifier for result in scored})
    median_roc_auc = _get_median_method_roc_auc(completed)
    if not is_better_than_chance(median_roc_auc, test_train_ratio, test_class_counts, classifier_count).any():
        return CandidateSelection(
            None,
            "Do not resample: no model is shown to beat chance.",
            f"The highest ROC AUC, {format_score(0.5 + excess_aucs.max())}, is not significantly above 0.5 for this "
            f"number of rows and comparisons, so a better {objective.metric_name} may come from random guessing. "
            "Nothing is recommended; add more informative features or more rows of the minority class.",
        )
    min_excess_auc = excess_aucs.max() / 3
    eligible = [result for result, excess in zip(completed, excess_aucs, strict=True) if excess >= min_excess_auc]
    best = max(eligible, key=objective.get_sort_key)
    selected = _apply_selection_preferences(best, eligible, objective, test_train_ratio)
    reason = _format_reason(selected, best, objective, len(eligible))
    resampling_helps, resampling_message = _assess_resampling(scored, eligible, objective, test_train_ratio)
    if selected.has_sampler and not resampling_helps:
        resampling_message += " The sampler has the best expected score, but its improvement is not established."
    headline = _format_headline(selected, any(result.has_sampler for result in scored))
    return CandidateSelection(selected, headline, reason, resampling_helps, resampling_message)


def _get_median_method_roc_auc(results: Sequence[CandidateResult]) -> np.ndarray:
    """Return the ROC AUC of each classifier's median method, with shape (n_classifiers, n_folds).

    The methods of one classifier rank rows almost identically, so they count as one test.
    """
    scores_by_classifier: dict[str, list[np.ndarray]] = {}
    for result in sorted(results, key=lambda result: result.get_mean_score("roc_auc")):
        scores_by_classifier.setdefault(result.classifier, []).append(result.get_fold_scores("roc_auc"))
    return np.array([method_scores[len(method_scores) // 2] for method_scores in scores_by_classifier.values()])


def _apply_selection_preferences(
    best: CandidateResult, results: Sequence[CandidateResult], objective: Objective, test_train_ratio: float
) -> CandidateResult:
    """Return the simplest candidate within `objective.get_min_improvement(best)` of `best`.

    Return RareEventClassifier instead if it is expected to beat every other candidate by at least as much.
    """
    metric = objective.metric
    min_improvement = objective.get_min_improvement(best)
    is_goal_met, best_score = objective.get_sort_key(best)
    tied = [
        result for result in results if objective.get_sort_key(result) > (is_goal_met, best_score - min_improvement)
    ]
    simplest = min([best, *tied], key=lambda result: (_get_complexity(result), -result.get_signed_score(metric)))

    rare_event = next((result for result in results if result.classifier == RARE_EVENT), simplest)
    if rare_event is not simplest and objective.is_optimized_by_rare_event and objective.is_goal_met(rare_event):
        best_other = max((result for result in results if result is not rare_event), key=objective.get_sort_key)
        improvements = best_other.compute_improvements(rare_event, metric) / min_improvement
        if _compute_posterior_improvement(improvements, test_train_ratio) <= -1:
            return rare_event
    return simplest


def _compute_posterior_improvement(improvements: np.ndarray, test_train_ratio: float) -> float:
    """Return the posterior mean improvement over RareEventClassifier, given per-fold `improvements` in points.

    The maximum of many noisy scores is biased upwards, so noisier folds shrink the estimate further to the prior.
    """
    data_weight = _PRIOR_STD**2 / (_PRIOR_STD**2 + compute_standard_error(improvements, test_train_ratio) ** 2)
    return float(data_weight * improvements.mean() + (1 - data_weight) * _PRIOR_MEAN)


def _get_complexity(result: CandidateResult) -> tuple[int, int]:
    """Return a sort key that orders candidates from simplest to most complex, by method and then by classifier."""
    if result.classifier == RARE_EVENT:
        method_rank = 3
    elif result.has_sampler:
        method_rank = 2
    else:
        method_rank = int(result.method != NO_RESAMPLING)
    return method_rank, [*_CLASSIFIERS_BY_COMPLEXITY, result.classifier].index(result.classifier)


def _format_headline(selected: CandidateResult, has_sampler_results: bool) -> str:
    """Return one sentence that says what to fit. It advises against resampling only if a sampler was evaluated."""
    if selected.classifier == RARE_EVENT:
        return "Fit RareEventClassifier."
    if selected.has_sampler:
        return f"Resample with {selected.method} and use {selected.classifier}."
    prefix = "Do not resample: use" if has_sampler_results else "Use"
    if selected.method == NO_RESAMPLING:
        return f"{prefix} {selected.classifier} as it is."
    return f"{prefix} {BASELINES[selected.method]} with {selected.classifier}."


def _format_reason(selected: CandidateResult, best: CandidateResult, objective: Objective, candidate_count: int) -> str:
    """Return the scores of `selected` as text, and why it was preferred if it is not the top-scoring `best`."""
    metric = objective.metric
    is_goal_met, _ = objective.get_sort_key(best)
    lower_bound, upper_bound = map(format_score, selected.get_interval(metric))
    other_scores = [
        f"{name} {format_score(selected.get_mean_score(name))}" for name in ("precision", "recall") if name != metric
    ]
    reason = (
        f"Its {objective.metric_name} is {format_score(selected.get_mean_score(metric))} "
        f"(95% interval {lower_bound} to {upper_bound}), with {' and '.join(other_scores)}."
    )
    if selected is not best and selected.classifier == RARE_EVENT:
        reason += (
            f" On these folds {_format_candidate(best, metric)} scored higher, but they are too noisy to show that it "
            "is better, and on most tables it is not."
        )
    elif selected is not best:
        reason += f" It is within one point of {_format_candidate(best, metric)}, and simpler."
    elif is_goal_met and candidate_count > 1:
        qualifier = "" if objective.goal is None else " that meets the goal"
        reason += f" No other candidate{qualifier} does better."
    if is_goal_met:
        return reason
    kind = parse_goal(objective.threshold_goal).kind
    goal_score = format_score(objective.get_goal_scores(selected).mean())
    closest = f"has a {kind} of {goal_score}" if kind in FLOOR_GOAL_KINDS else "is this one"
    return f"No candidate meets the goal {objective.goal}: the closest {closest}. {reason}"


def _assess_resampling(
    scored: Sequence[CandidateResult],
    eligible: Sequence[CandidateResult],
    objective: Objective,
    test_train_ratio: float,
) -> tuple[bool, str]:
    """Return whether resampling helps, and a sentence that explains the answer.

    It helps if an `eligible` sampler is significantly better than both the best reference candidate (no resampling,
    or the tuned threshold if there is a goal) and the best candidate without a sampler.
    """
    metric = objective.metric
    reference_method = TUNED_THRESHOLD if objective.goal else NO_RESAMPLING

    def compute_p_value(result: CandidateResult, other: CandidateResult) -> float:
        return float(compute_paired_p_value(result.compute_improvements(other, metric), test_train_ratio))

    def is_better(result: CandidateResult, other: CandidateResult) -> bool:
        return objective.is_goal_met(result) and result.compute_improvements(other, metric).mean() > 0

    standard = [result for result in scored if result.classifier != RARE_EVENT]
    references = [result for result in standard if result.method == reference_method]
    alternatives = [result for result in standard if result.method != reference_method]
    samplers = [result for result in alternatives if result.has_sampler]
    if not references or not samplers:
        return False, "No sampler was evaluated, so it is unknown whether resampling helps."
    reference = objective.find_best(references)
    best_baseline = objective.find_best([result for result in standard if not result.has_sampler])
    p_values = apply_holm_correction(np.array([compute_p_value(result, reference) for result in alternatives]))
    p_value_by_id = dict(zip(map(id, alternatives), p_values, strict=True))
    significant_samplers = [
        result
        for result in eligible
        if result.has_sampler and is_better(result, reference) and p_value_by_id[id(result)] < SIGNIFICANCE_LEVEL
    ]
    best_sampler = objective.find_best(significant_samplers or samplers)

    sampler_text = _format_candidate(best_sampler, metric)
    baseline_text = _format_candidate(best_baseline, metric)
    comparison_text = f"{sampler_text} beats {_format_candidate(reference, metric)}"
    p_value_text = format_p_value(p_value_by_id[id(best_sampler)])
    if significant_samplers:
        if best_baseline is reference or (
            is_better(best_sampler, best_baseline) and compute_p_value(best_sampler, best_baseline) < SIGNIFICANCE_LEVEL
        ):
            return True, f"Resampling helps: {comparison_text}, and the difference is significant ({p_value_text})."
        explanation = f"{comparison_text} ({p_value_text}), but is not significantly better than {baseline_text}"
    elif is_better(best_sampler, best_baseline):
        explanation = f"{comparison_text}, but the difference may be noise ({p_value_text})"
    else:
        explanation = f"the best sampler, {sampler_text}, does not beat {baseline_text}"
    return False, f"Resampling is not shown to help: {explanation}."


def _format_candidate(result: CandidateResult, metric: str) -> str:
    """Return a phrase such as "smote with c45 (0.612)"."""
    return f"{result.description} ({format_score(result.get_mean_score(metric))})"
