"""Detect target leakage: a feature that alone almost determines the class."""

import numpy as np
from scipy import sparse

from cmote._tables.dense import densify
from cmote.model_selection._duplicates import FeatureMatrix

_MIN_AGREEMENT = 0.9
_MIN_PAIR_COUNT = 10  # fewer pairs of minority rows can agree by chance
_MAX_ROW_COUNT = 100_000


def find_leaking_features(features: FeatureMatrix, codes: np.ndarray) -> np.ndarray:
    """Return the mask of the columns of `features` that alone almost determine the class code in `codes`.

    The rows are sorted by each column, which is scored by how often a minority row is followed by a row of the same
    class. This works for numbers, categories and missing values alike.

    >>> codes = (np.arange(200) % 10 == 0).astype(int)
    >>> find_leaking_features(np.column_stack([np.arange(200.0), np.where(codes, 1, np.nan)]), codes).tolist()
    [False, True]
    """
    rows = np.random.default_rng(0).permutation(len(codes))[:_MAX_ROW_COUNT]  # ties must not keep the input order
    sample = features[rows]
    codes = codes[rows]
    class_counts = np.bincount(codes)
    is_scored = (class_counts > _MIN_PAIR_COUNT) & (np.arange(len(class_counts)) != class_counts.argmax())
    is_leaking = np.zeros(features.shape[1], bool)
    if not is_scored.any():
        return is_leaking
    is_checked = np.ones_like(is_leaking)
    if isinstance(sample, sparse.sparray | sparse.spmatrix):  # skip columns with too few nonzeros to mark a class
        sample = sample.tocsc()
        is_checked = np.diff(sample.indptr) >= _MIN_AGREEMENT * class_counts[is_scored].sum()
    for index in np.flatnonzero(is_checked).tolist():
        column = densify(sample[:, [index]])[:, 0]
        is_leaking[index] = _measure_agreement(column, codes, class_counts, is_scored) >= _MIN_AGREEMENT
    return is_leaking


def _measure_agreement(column: np.ndarray, codes: np.ndarray, class_counts: np.ndarray, is_scored: np.ndarray) -> float:
    """Return the fraction of rows whose successor in the order of `column` has the same class, averaged over classes.

    If most rows of a class have a successor with an equal value, only those count: adjacent categories are unrelated.
    """
    order = np.argsort(column, kind="stable")
    sorted_codes = codes[order]
    is_same_class = sorted_codes[1:] == sorted_codes[:-1]
    is_tie = column[order[1:]] == column[order[:-1]]
    match_counts, tie_match_counts, tie_counts = (
        np.bincount(sorted_codes[:-1], mask, len(class_counts))[is_scored]
        for mask in (is_same_class, is_same_class & is_tie, is_tie)
    )
    pair_counts = class_counts[is_scored] - 1
    tie_agreements = tie_match_counts / np.maximum(tie_counts, np.maximum(pair_counts / 2, _MIN_PAIR_COUNT))
    return float(np.maximum(match_counts / pair_counts, tie_agreements).mean())
