"""Leakage warnings for the recommendation, and notes that describe the data and the cross-validation."""

from collections.abc import Sequence

import numpy as np

from cmote._reporting.number_format import format_fraction
from cmote._utils.formatting import format_count, format_list
from cmote.evaluation._cross_validation import Experiment
from cmote.evaluation._dataset import EvaluationDataset
from cmote.evaluation._results import RARE_EVENT, CandidateResult
from cmote.model_selection._split import Fold

_DUPLICATE_WARNING_FRACTION = 0.05
_MAX_LISTED_CLASSES = 10


def collect_warnings(dataset: EvaluationDataset, folds: Sequence[Fold]) -> list[str]:
    """Return a warning for each likely cause of optimistic scores: duplicate rows, group leakage and target leakage."""
    messages = [f"Warning: {message}" for message in dataset.validity_warnings]
    duplicate_fraction = dataset.duplicate_count / len(dataset.codes)
    if duplicate_fraction >= _DUPLICATE_WARNING_FRACTION and not dataset.are_duplicates_grouped(folds):
        messages.append(
            f"Warning: {duplicate_fraction:.0%} of the rows are exact duplicates. If they are not independent "
            "observations, these scores reward memorization: remove them and compare again."
        )
    if dataset.detected_groups and dataset.has_group_leakage(folds):
        messages.append(
            f"Warning: {dataset.detected_groups.column!r} appears to identify groups, and some groups are in both the "
            "training and the test set of a fold, so scores on new groups may be far lower."
        )
    return messages


def collect_notes(
    experiment: Experiment, results: Sequence[CandidateResult], requested_fold_count: int, splitter_name: str | None
) -> list[str]:
    """Return the notes of a comparison: the data, the folds, and any subsampling, racing, encoding and fallbacks.

    `requested_fold_count` is per repeat. `splitter_name` is the class name of the user's `cv`, if there is one.
    """
    dataset = experiment.dataset
    notes = [
        _describe_classes(dataset),
        *_describe_folds(dataset, experiment.folds, requested_fold_count, splitter_name),
    ]
    if dataset.detected_groups and not dataset.has_group_leakage(experiment.folds):
        notes.append(dataset.detected_groups.message)
    max_training_rows = experiment.max_training_rows
    if max_training_rows is not None and any(len(fold.train) > max_training_rows for fold in experiment.folds):
        notes.append(
            f"Each fold was trained on a weighted sample of up to {max_training_rows:,} rows and scored on all its "
            "test rows, so a model fitted on the full table may do better. Without racing, every row is used."
        )
    max_fold_count = max(result.fold_count for result in results)
    if stopped_count := sum(result.fold_count < max_fold_count and not result.error for result in results):
        notes.append(f"Racing stopped {stopped_count} of {len(results)} candidates early, as clearly worse.")
    if dataset.duplicate_count:
        fraction = format_fraction(dataset.duplicate_count / len(dataset.codes))
        consequence = (
            "They share a fold, unless their values are so common that they also repeat by chance."
            if dataset.are_duplicates_grouped(experiment.folds)
            else "A test row with a duplicate in the training set can inflate the score of every method."
        )
        notes.append(f"Exact duplicate rows: {dataset.duplicate_count:,} ({fraction}). {consequence}")
    return [*notes, *dataset.notes, *_describe_encoding(experiment), *_describe_fallbacks(results)]


def _describe_classes(dataset: EvaluationDataset) -> str:
    """Return a note on the size of the table and of its rarest class."""
    row_count = len(dataset.codes)
    minority_label = str(dataset.classes[dataset.minority_code])
    minority_count = dataset.counts[dataset.minority_code]
    shape = f"{row_count:,} rows, {format_count(dataset.feature_count, 'feature')}"
    if len(dataset.classes) == 2:
        positive_label = str(dataset.classes[dataset.plotted_code])
        positive_count = dataset.counts[dataset.plotted_code]
        fraction = format_fraction(positive_count / row_count)
        return f"{shape}. The positive class is {positive_label!r}: {positive_count:,} rows ({fraction})."
    return (
        f"{shape}, {len(dataset.classes)} classes; the rarest is {minority_label!r} with {minority_count:,}. Scores "
        "are one-vs-rest and macro-averaged."
    )


def _describe_folds(
    dataset: EvaluationDataset, folds: Sequence[Fold], requested_fold_count: int, splitter_name: str | None
) -> list[str]:
    """Return notes on the splitting scheme, on dropped folds and on classes that are too small for every fold."""
    fold_count = sum(fold.repeat == 0 for fold in folds)
    repeat_count = folds[-1].repeat + 1
    scheme = "stratified folds" if dataset.times is None else "folds by time, each trained on earlier rows"
    if splitter_name:
        scheme = f"folds from {splitter_name}"
    elif dataset.groups is not None:
        scheme += f", with none of the {len(np.unique(dataset.groups)):,} groups in both the training and the test set"
    repeats = f"{repeat_count} repeats of " if repeat_count > 1 else ""
    notes = [f"{repeats}{fold_count} {scheme}. Every step is fitted on training rows only."]
    if fold_count < requested_fold_count:
        notes.append(
            f"There are {fold_count} folds, not {requested_fold_count}: the others would have no minority rows."
        )
    small_classes = [
        f"{str(label)!r} ({row_count})"
        for label, row_count in zip(dataset.classes, dataset.counts, strict=True)
        if row_count < fold_count
    ]
    if small_classes:
        notes.append(
            f"Classes with fewer rows than folds: {format_list(small_classes, _MAX_LISTED_CLASSES)}. Each is scored "
            "only in the folds whose test set contains it; a class of one row is never tested."
        )
    return notes


def _describe_encoding(experiment: Experiment) -> list[str]:
    """Return a note that lists the user's estimators that received an encoded table, if there are any."""
    names = [method.name for method in experiment.methods if method.encoder and method.encoder.style != "raw"]
    names += [
        name
        for name, model in experiment.classifiers.items()
        if name != RARE_EVENT and model.encode and not isinstance(model.classifier, str)
    ]
    if not names:
        return []
    return [f"The table was imputed, scaled and one-hot encoded for {', '.join(names)}, which failed on the raw table."]


def _describe_fallbacks(results: Sequence[CandidateResult]) -> list[str]:
    """Return a note that counts the folds in which each sampler used a fallback, if there are any."""
    # For each method, the result with the most folds is inserted last and so is kept.
    ordered_results = sorted(results, key=lambda result: result.fold_count)
    fallbacks = {result.method: result.fallbacks for result in ordered_results if result.fallbacks}
    if not fallbacks:
        return []
    counts = ", ".join(f"{method} ({len(messages)})" for method, messages in fallbacks.items())
    example = next(iter(fallbacks.values()))[0]
    return [f"Folds in which a sampler used a fallback: {counts}. For example: {example}"]
