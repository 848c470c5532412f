"""Cross-validation splits: stratified, by group or by time."""

from typing import NamedTuple

import numpy as np

_TRAIN_ONLY = -1  # the fold number of a row that is never tested


class Fold(NamedTuple):
    """The `train` and `test` row indices of one split, its `repeat` number, and the `seed` for its estimators."""

    train: np.ndarray
    test: np.ndarray
    repeat: int
    seed: int


def make_folds(
    codes: np.ndarray,
    fold_count: int,
    *,
    seed: int,
    repeat: int = 0,
    groups: np.ndarray | None = None,
    times: np.ndarray | None = None,
) -> list[Fold]:
    """Return at most `fold_count` stratified folds, each with at least two classes in its training and test rows.

    `codes` holds each row's class code. No group has both training and test rows in a fold. With `times`, every
    training row is earlier than every test row. Each value of `repeat` gives a different shuffle.

    >>> codes = np.array([0] * 9 + [1] * 3)
    >>> [np.bincount(codes[fold.test]).tolist() for fold in make_folds(codes, 5, seed=0)]
    [[3, 1], [3, 1], [3, 1]]
    """
    rng = np.random.default_rng([seed, repeat])
    if times is None:
        row_folds = _assign_folds(codes, np.arange(len(codes)) if groups is None else groups, fold_count, rng)
        masks = [(row_folds != fold, row_folds == fold) for fold in range(row_folds.max() + 1)]
    else:
        periods = _assign_periods(codes, times, fold_count + 1)
        masks = [(periods < period, periods == period) for period in range(1, periods.max() + 1)]
        if groups is not None:
            masks = [(is_train & ~np.isin(groups, groups[is_test]), is_test) for is_train, is_test in masks]
    return [
        Fold(np.flatnonzero(is_train), np.flatnonzero(is_test), repeat, int(rng.integers(2**31)))
        for is_train, is_test in masks
        if has_multiple_classes(codes[is_train]) and has_multiple_classes(codes[is_test])
    ]


def has_multiple_classes(codes: np.ndarray) -> bool:
    """Return whether `codes` contains at least two distinct class codes."""
    return len(codes) > 0 and codes.min() < codes.max()


def _assign_folds(codes: np.ndarray, groups: np.ndarray, fold_count: int, rng: np.random.Generator) -> np.ndarray:
    """Return each row's test fold, or `_TRAIN_ONLY`.

    The groups are shuffled, sorted by the rarest class that they contain, and assigned to the folds round-robin.
    """
    groups = np.unique(groups, return_inverse=True)[1]
    group_count = int(groups.max()) + 1
    class_count = int(codes.max()) + 1
    pair_groups, pair_classes = np.divmod(np.unique(groups * class_count + codes), class_count)  # distinct pairs
    groups_per_class = np.bincount(pair_classes)
    class_ranks = np.argsort(np.argsort(groups_per_class, kind="stable"))
    rarest_class_ranks = np.full(group_count, class_count)
    np.minimum.at(rarest_class_ranks, pair_groups, class_ranks[pair_classes])

    shuffled = rng.permutation(group_count)
    order = shuffled[np.argsort(rarest_class_ranks[shuffled], kind="stable")]
    # A test set needs two classes, so the class with the second most groups limits the number of folds.
    fold_count = min(fold_count, np.sort(groups_per_class)[-2])
    group_folds = np.empty(group_count, dtype=np.int64)
    group_folds[order] = np.arange(group_count) % fold_count
    if np.count_nonzero(groups_per_class) > 2:
        # Testing the only row of a class would remove that class from the training set.
        group_folds[pair_groups[np.bincount(codes)[pair_classes] == 1]] = _TRAIN_ONLY
    return group_folds[groups]


def _assign_periods(codes: np.ndarray, times: np.ndarray, period_count: int) -> np.ndarray:
    """Return each row's time period. Periods have equally many minority rows, and equal times share a period."""
    minority_times = np.sort(times[codes != np.bincount(codes).argmax()])
    distinct_times = np.unique(minority_times)
    period_count = min(period_count, len(distinct_times))
    periods = np.arange(1, period_count)
    start_indices = np.searchsorted(distinct_times, minority_times[periods * len(minority_times) // period_count])
    # Tied times can give several periods the same start. Shift the starts so that each period has a distinct time.
    offsets = np.clip(start_indices - periods, 0, len(distinct_times) - period_count)
    return np.searchsorted(distinct_times[np.maximum.accumulate(offsets) + periods], times, side="right")
