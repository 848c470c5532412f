"""Cross-fitted target encoding of categories, integer codes and their combinations."""

from collections.abc import Sequence

import numpy as np
from scipy.special import logit

from cmote._classifiers.rare_event.cancellation import check_cancelled
from cmote._classifiers.rare_event.feature_steps import LookupStep
from cmote._classifiers.rare_event.row_sampling import RowSample

INNER_FOLD_COUNT = 10
_MIN_ROWS_PER_KEY = 2  # the statistics of a key that occurs once would disclose that row's label


def get_min_category_count(row_count: int) -> int:
    """Return the number of rows in which a category or an integer code must occur to be saved."""
    return int(np.clip(row_count // 100, 2, 5))


def assign_inner_folds(
    is_minority: np.ndarray, groups: np.ndarray, times: np.ndarray | None, rng: np.random.Generator
) -> np.ndarray:
    """Return each row's inner fold: a period if `times` is given, and otherwise stratified. Groups are never split."""
    _, first_rows, group_indices = np.unique(groups, return_index=True, return_inverse=True)
    if times is not None:
        group_times = times[first_rows]
        folds = (np.sort(times).searchsorted(group_times) * INNER_FOLD_COUNT // len(times))[group_indices]
        if len(np.unique(folds[is_minority])) > INNER_FOLD_COUNT // 2:
            return folds
    rates = np.bincount(group_indices, is_minority) / np.bincount(group_indices)
    order = np.lexsort((rng.random(len(rates)), rates))
    return (np.argsort(order) % INNER_FOLD_COUNT)[group_indices]


def combine_codes(code_arrays: Sequence[np.ndarray]) -> np.ndarray:
    """Return one code per row, from 0 without gaps, for each distinct combination of the values in `code_arrays`."""
    codes = code_arrays[0]
    for other_codes in code_arrays[1:]:
        keys = codes * (other_codes.max() + 1) + other_codes
        if keys.max() < 4 * len(keys):  # counting is faster than sorting
            codes = (np.cumsum(np.bincount(keys) > 0) - 1)[keys]
        else:
            codes = np.unique(keys, return_inverse=True)[1]
    return codes


def fit_target_rates(
    table: np.ndarray,
    codes: dict[int, np.ndarray],
    operands: Sequence[tuple[int, ...]],
    sample: RowSample,
    folds: np.ndarray,
) -> tuple[LookupStep, np.ndarray] | None:
    """Fit one lookup table for each tuple of features in `operands`, or return None if no key is frequent enough.

    The outputs are a key's smoothed log-odds relative to the base rate, and the logarithm of 1 + its row count. Return
    the step, and its outputs for the training rows: rates without the row's inner fold, and counts without the row.
    A key with an infrequent value, such as a card number, is not stored, and gives zeros.
    """
    base_rate = sample.base_rate

    def compute_log_odds(minority_weights: np.ndarray, total_weights: np.ndarray, counts: np.ndarray) -> np.ndarray:
        rates = (minority_weights + 1) / (total_weights + 1 / base_rate)  # the prior is worth one minority row
        return np.where(counts >= _MIN_ROWS_PER_KEY, logit(rates) - logit(base_rate), 0)

    def compute_log_counts(counts: np.ndarray) -> np.ndarray:
        return np.where(counts >= _MIN_ROWS_PER_KEY, np.log1p(counts.clip(0)), 0)

    is_frequent = {feature: find_frequent_rows(codes[feature], folds) for feature in set().union(*operands)}
    outputs = np.empty((2, len(operands), len(folds)))
    keys = []
    values = []
    for index, features in enumerate(operands):
        check_cancelled()
        key_codes = combine_codes([codes[feature] for feature in features])
        key_count = key_codes.max() + 1
        cells = folds * key_count + key_codes
        is_counted = np.all([is_frequent[feature] for feature in features], axis=0)
        fold_sums = np.array(
            [
                np.bincount(cells, row_values, INNER_FOLD_COUNT * key_count).reshape(INNER_FOLD_COUNT, -1)
                for row_values in (sample.weights * sample.is_minority, sample.weights, is_counted)
            ]
        )
        sums = fold_sums.sum(axis=1)
        counts = sums[2]
        outputs[0, index] = compute_log_odds(*(sums[:, None] - fold_sums).reshape(3, -1).take(cells, axis=1))
        outputs[1, index] = compute_log_counts(counts - 1)[key_codes]
        example_rows = np.empty(key_count, np.intp)
        example_rows[key_codes] = np.arange(len(key_codes))
        is_stored = counts >= _MIN_ROWS_PER_KEY
        keys.append(table[np.ix_(features, example_rows[is_stored])].T)
        values.append(np.column_stack([compute_log_odds(*sums), compute_log_counts(counts)])[is_stored])
    table_indices = np.arange(len(operands)).repeat(list(map(len, keys)))
    if not len(table_indices):
        return None
    step = LookupStep(np.array(operands), table_indices, np.vstack(keys), np.vstack(values))
    return step, outputs.reshape(-1, len(folds))


def find_frequent_rows(codes: np.ndarray, folds: np.ndarray) -> np.ndarray:
    """Return the mask of the rows whose code occurs in enough rows, and in 2 inner folds and therefore 2 groups."""
    code_count = codes.max() + 1
    counts = np.bincount(folds * code_count + codes, minlength=INNER_FOLD_COUNT * code_count).reshape(-1, code_count)
    return ((counts.sum(axis=0) >= get_min_category_count(len(codes))) & (np.count_nonzero(counts, axis=0) > 1))[codes]
