"""Cross-validation folds for `compare`, and weighted subsampling of large training sets."""

from copy import copy
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np
lazy from sklearn.model_selection import check_cv

from cmote.evaluation._dataset import EvaluationDataset
from cmote.model_selection._split import Fold, has_multiple_classes, make_folds

MIN_FOLD_COUNT = 2  # a confidence interval needs two scores
_MAX_ROWS_FOR_TWO_REPEATS = 5000
_MAX_ROWS_FOR_FIVE_FOLDS = 10_000
_MIN_SUBSAMPLE_ROWS = 20_000
_MIN_SUBSAMPLE_FRACTION = 0.2  # bounds the weight of a sampled row
_RESERVED_FRACTION = 0.1  # of a subsample, divided equally among classes so that a very small class keeps all its rows


class CrossValidationBudget(NamedTuple):
    """The default numbers of folds and repeats, and the size above which a training set is subsampled."""

    fold_count: int = 5
    repeat_count: int = 2
    max_training_rows: int | None = None


def choose_cv_budget(dataset: EvaluationDataset, race: bool, has_rare_event: bool) -> CrossValidationBudget:
    """Return the budget for `dataset`. Scores on a larger table have less variance, so racing uses fewer fits."""
    row_count = len(dataset.codes)
    if not race:
        return CrossValidationBudget()
    if row_count <= _MAX_ROWS_FOR_FIVE_FOLDS:
        repeat_count = 1 if has_rare_event or row_count > _MAX_ROWS_FOR_TWO_REPEATS else 2
        return CrossValidationBudget(fold_count=5, repeat_count=repeat_count)
    max_training_rows = max(_MIN_SUBSAMPLE_ROWS, int(_MIN_SUBSAMPLE_FRACTION * row_count))
    return CrossValidationBudget(fold_count=3, repeat_count=1, max_training_rows=max_training_rows)


def make_default_folds(
    dataset: EvaluationDataset,
    fold_count: int | None,
    repeat_count: int | None,
    budget: CrossValidationBudget,
    seed: int,
) -> tuple[list[Fold], int]:
    """Return the folds of all repeats, and the number of folds requested per repeat.

    `budget` supplies the counts that are None. If detected groups make a split impossible, they are cleared.
    """
    fold_count = validate_integer("folds", budget.fold_count if fold_count is None else fold_count, MIN_FOLD_COUNT)
    repeat_count = validate_integer("repeats", budget.repeat_count if repeat_count is None else repeat_count, 1)
    groups = dataset.groups
    times = dataset.times
    folds = [
        fold
        for repeat in range(repeat_count if times is None else 1)
        for fold in make_folds(
            dataset.codes, fold_count, seed=seed, repeat=repeat, groups=dataset.fold_groups, times=times
        )
    ]
    if sum(fold.repeat == 0 for fold in folds) >= MIN_FOLD_COUNT:
        return folds, fold_count
    if dataset.fold_groups is not None and dataset.group_param is None:
        # The user did not request these groups. The recommendation warns of the leakage.
        dataset.groups = None
        dataset.fold_groups = None
        return make_default_folds(dataset, fold_count, repeat_count, budget, seed)

    if times is None:
        requirement = "2 rows" if groups is None else "2 groups"
    elif groups is None:
        requirement = "3 distinct times"
    else:
        requirement = "3 distinct times, in groups that do not span the whole time range"
    minority_label = str(dataset.classes[dataset.minority_code])
    raise ValueError(
        f"Cannot make 2 folds with at least 2 classes in both the training and the test set. Class {minority_label!r} "
        f"has {dataset.counts[dataset.minority_code]} of {len(dataset.codes):,} rows; it must occur in at least "
        f"{requirement}."
    )


def make_folds_from_cv(dataset: EvaluationDataset, cv: Any, seed: int) -> tuple[list[Fold], int]:
    """Return the splits of `cv` that have at least 2 classes on both sides, and the total number of splits.

    `cv` is a scikit-learn splitter or an iterable of (train, test) indices.
    """
    splitter = check_cv(cv)
    if getattr(splitter, "random_state", 0) is None:  # the result must depend only on `seed`
        splitter = copy(splitter)
        splitter.random_state = seed
    all_indices = np.arange(len(dataset.codes))
    y = dataset.classes[dataset.codes]
    splits = [(all_indices[train], all_indices[test]) for train, test in splitter.split(dataset.X, y, dataset.groups)]
    for index, (train, test) in enumerate(splits):
        if overlap_count := np.count_nonzero(np.isin(test, train)):
            raise ValueError(f"cv split {index} has {overlap_count:,} rows in both the training and the test indices.")
    rng = np.random.default_rng(seed)
    folds = [
        Fold(train, test, 0, int(rng.integers(2**31)))
        for train, test in splits
        if has_multiple_classes(dataset.codes[train]) and has_multiple_classes(dataset.codes[test])
    ]
    if len(folds) < MIN_FOLD_COUNT:
        raise ValueError(
            f"cv must give at least {MIN_FOLD_COUNT} splits with at least 2 classes in both the training and the test "
            f"set; got {len(folds)} of {len(splits)}."
        )
    return folds, len(splits)


def validate_integer(name: str, value: Any, minimum: int) -> int:
    """Return the parameter `name` as an int. Raise ValueError unless `value` is an integer >= `minimum`."""
    if not isinstance(value, Integral) or value < minimum:
        raise ValueError(f"{name} must be an integer >= {minimum}; got {value!r}.")
    return int(value)


def subsample_rows(
    indices: np.ndarray, codes: np.ndarray, max_row_count: int | None, seed: int
) -> tuple[np.ndarray, np.ndarray | None]:
    """Return about `max_row_count` of `indices`, sorted, and the inverse sampling rate of each class.

    Each class is allocated rows in proportion to the square root of its size. If no subsampling is needed, return
    `indices` and None.

    >>> codes = np.repeat([0, 1], [9900, 100])
    >>> sampled_indices, class_weights = subsample_rows(np.arange(10_000), codes, 2000, 0)
    >>> np.bincount(codes[sampled_indices]).tolist(), class_weights.round(1).tolist()
    ([1818, 100], [5.4, 1.0])
    """
    if max_row_count is None or len(indices) <= max_row_count:
        return indices, None
    class_counts = np.bincount(codes[indices], minlength=codes.max() + 1)
    fractions = np.maximum(np.sqrt(class_counts) / np.sqrt(class_counts).sum(), _RESERVED_FRACTION / len(class_counts))
    sample_counts = np.minimum(np.ceil(max_row_count * fractions), class_counts).astype(int)
    shuffled = np.random.default_rng(seed).permutation(indices)
    indices_by_class = np.split(shuffled[np.argsort(codes[shuffled], kind="stable")], np.cumsum(class_counts)[:-1])
    sampled = [class_indices[:count] for class_indices, count in zip(indices_by_class, sample_counts, strict=True)]
    return np.sort(np.concatenate(sampled)), np.maximum(class_counts, 1) / np.maximum(sample_counts, 1)


def compute_resampled_weights(
    class_weights: np.ndarray, input_codes: np.ndarray, resampled_codes: np.ndarray, sampler_weights: np.ndarray | None
) -> np.ndarray:
    """Return the subsampling weight of each row after a sampler has resampled a subsample.

    A sampler that balances the subsample would also have balanced the full table, so `class_weights` must not
    unbalance its output. A sampler that keeps the class ratio needs them in full. They are therefore raised to the
    ratio of the log imbalance after resampling to that before.
    """
    input_imbalance = _compute_log_imbalance(np.bincount(input_codes))
    resampled_imbalance = _compute_log_imbalance(np.bincount(resampled_codes, sampler_weights))
    exponent = min(resampled_imbalance / input_imbalance, 1) if input_imbalance else 1
    return class_weights[resampled_codes] ** exponent


def _compute_log_imbalance(class_counts: np.ndarray) -> float:
    """Return the logarithm of the ratio of the largest to the smallest non-empty class."""
    return np.ptp(np.log(class_counts[class_counts > 0]))
