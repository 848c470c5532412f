"""Group duplicate rows and equal texts, which would leak between the training and test sets of a split."""

from collections.abc import Iterable, Iterator

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components

type FeatureMatrix = np.ndarray | sparse.csr_array

_FREQUENCY_SAMPLE_CELL_COUNT = 1_000_000
_MAX_EXPECTED_DUPLICATE_COUNT = 0.1  # a row that chance repeats more often is an independent sample
_MAX_COPY_COUNT = 20
_MAX_COPY_FRACTION = 0.01  # a value in more rows than both limits is common, and will also occur in new rows
_MAX_MERGED_GROUP_FRACTION = 0.1
_MIN_GROUPS_PER_CLASS = 4
_COLUMN_HASH_MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)


def iter_row_bytes(features: FeatureMatrix) -> Iterator[bytes]:
    """Return an iterator of one byte string per row, equal for equal rows."""
    if isinstance(features, np.ndarray):
        return ((row + 0.0).tobytes() for row in features)  # the addition turns −0.0 into 0.0
    matrix = features.sorted_indices()
    matrix.eliminate_zeros()
    row_slices = map(slice, matrix.indptr[:-1], matrix.indptr[1:], strict=True)
    return (matrix.indices[entries].tobytes() + matrix.data[entries].tobytes() for entries in row_slices)


def find_first_occurrences(keys: np.ndarray) -> np.ndarray:
    """Return, for each key, the index of the first equal key. NaN equals nothing.

    >>> find_first_occurrences(np.array([7, 3, 7, np.nan, np.nan])).tolist()
    [0, 1, 0, 3, 4]
    """
    _, first_indices, inverse = np.unique(keys, return_index=True, return_inverse=True, equal_nan=False)
    return first_indices[inverse]


def find_first_equal_rows(features: FeatureMatrix) -> np.ndarray:
    """Return, for each row, the index of the first row with the same features."""
    return find_first_occurrences(np.fromiter(map(hash, iter_row_bytes(features)), np.int64, features.shape[0]))


def find_copied_rows(features: FeatureMatrix, first_equal_rows: np.ndarray) -> np.ndarray:
    """Return `first_equal_rows`, except that a row that is a duplicate by chance refers to itself.

    Columns with few distinct values cause duplicates that are independent samples. A test on unseen combinations of
    those values alone would understate the performance on new rows.
    """
    row_indices = np.arange(len(first_equal_rows))
    repeated_rows = np.unique(first_equal_rows[first_equal_rows != row_indices])
    if not len(repeated_rows):
        return first_equal_rows
    expected_counts = len(row_indices) * _estimate_row_probabilities(features, repeated_rows)
    is_copy = np.isin(first_equal_rows, repeated_rows[expected_counts < _MAX_EXPECTED_DUPLICATE_COUNT])
    return np.where(is_copy, first_equal_rows, row_indices)


def _estimate_row_probabilities(features: FeatureMatrix, rows: np.ndarray) -> np.ndarray:
    """Return the probability of each of `rows` if the columns were independent, with their observed frequencies."""
    step = max(features.size // _FREQUENCY_SAMPLE_CELL_COUNT, 1)
    sample = sparse.csr_array(features[::step])
    sample_size = sample.shape[0]
    zero_counts = sample_size - np.bincount(sample.indices, minlength=sample.shape[1])
    log_zero_frequencies = np.log(np.maximum(zero_counts, 1) / sample_size)

    entries = sparse.coo_array(features[rows])
    sample_keys = np.sort(_hash_entries(sample.data, sample.indices))
    keys = _hash_entries(entries.data, entries.col)
    counts = np.searchsorted(sample_keys, keys, side="right") - np.searchsorted(sample_keys, keys)
    # Start from the probability of a row of zeros, and replace the factor of each nonzero entry.
    log_ratios = np.log(np.maximum(counts, 1) / sample_size) - log_zero_frequencies[entries.col]
    return np.exp(log_zero_frequencies.sum() + np.bincount(entries.row, log_ratios, len(rows)))


def _hash_entries(values: np.ndarray, column_indices: np.ndarray) -> np.ndarray:
    """Return a uint64 key for each pair of a float64 value and its column index."""
    return values.view(np.uint64) + column_indices.astype(np.uint64) * _COLUMN_HASH_MULTIPLIER


def merge_groups(groups: np.ndarray | None, links: Iterable[np.ndarray], codes: np.ndarray) -> np.ndarray | None:
    """Return `groups`, merged so that each row shares a group with the row that each array in `links` gives for it.

    None stands for one group per row. An array is skipped if the result could not be divided into balanced folds.

    >>> merge_groups(None, [np.array([0, 0, *range(2, 40)])], np.arange(40) % 2)[:4].tolist()
    [0, 0, 1, 2]
    """
    row_count = len(codes)
    max_copy_count = max(_MAX_COPY_COUNT, _MAX_COPY_FRACTION * row_count)
    for linked_rows in links:
        copy_counts = np.bincount(linked_rows)[linked_rows]
        rows = np.flatnonzero((copy_counts > 1) & (copy_counts <= max_copy_count))
        if not len(rows):
            continue
        current = np.arange(row_count) if groups is None else groups
        edges = (current[rows], current[linked_rows[rows]])
        graph = sparse.coo_array((np.ones(len(rows)), edges), shape=(current.max() + 1,) * 2)
        merged = connected_components(graph, directed=False)[1].astype(np.int64)[current]
        max_size = max(np.bincount(current).max() + max_copy_count, _MAX_MERGED_GROUP_FRACTION * row_count)
        min_group_counts = np.minimum(_count_groups_per_class(current, codes), _MIN_GROUPS_PER_CLASS)
        if np.bincount(merged).max() <= max_size and (_count_groups_per_class(merged, codes) >= min_group_counts).all():
            groups = merged
    return groups


def _count_groups_per_class(groups: np.ndarray, codes: np.ndarray) -> np.ndarray:
    """Return the number of distinct groups that contain each class."""
    class_count = codes.max() + 1
    return np.bincount(np.unique(groups * class_count + codes) % class_count)
