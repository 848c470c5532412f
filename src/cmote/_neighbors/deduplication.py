"""Removal of duplicate rows that cannot be among the k nearest, because ties defeat prefiltering and pruning."""

import numpy as np

from cmote._neighbors.distance import PointSet
from cmote._utils.jit import jit_no_alloc

_PROBE_CELL_COUNT = 1 << 15
_HASH_MULTIPLIER = 0x5851F42D4C957F2D
_LOW_BITS = 0xFFFFFFFF
_ROW_FIELD = 0
_COUNT_FIELD = 1


def drop_excess_duplicates(points: PointSet, max_copies: int) -> PointSet:
    """Return `points` with only the first `max_copies` of each repeated row. `points.ids` must be ascending.

    If a prefix of the points has no excess duplicates, the rest is not examined and `points` is returned unchanged.
    """
    probe_size = max(_PROBE_CELL_COUNT // (points.values.shape[1] + 4), 8 * max_copies)
    if _compute_keep_mask(points.values, points.row_indices[:probe_size], max_copies).all():
        return points
    return points.select(_compute_keep_mask(points.values, points.row_indices, max_copies))


def _compute_keep_mask(values: np.ndarray, row_indices: np.ndarray, max_copies: int) -> np.ndarray:
    """Return a mask over `row_indices` that is True for the first `max_copies` occurrences of each distinct row."""
    keep_mask = np.empty(len(row_indices), np.bool_)
    hash_table = np.zeros((2 << len(row_indices).bit_length(), 2), np.int32)
    _fill_keep_mask(values.view(np.int64), row_indices, max_copies, hash_table, keep_mask)
    return keep_mask


@jit_no_alloc
def _fill_keep_mask(
    value_bits: np.ndarray, row_indices: np.ndarray, max_copies: int, hash_table: np.ndarray, keep_mask: np.ndarray
) -> None:
    """Fill `keep_mask`, counting rows in `hash_table`, a zeroed linear-probing table of (row index, count)."""
    for point in range(len(row_indices)):
        row = value_bits[row_indices[point]]
        row_hash = 0
        for column in range(len(row)):  # a sum of independent terms, which vectorizes
            bits = row[column] ^ ((column + 1) * _HASH_MULTIPLIER)
            row_hash += (bits & _LOW_BITS) * ((bits >> 32) & _LOW_BITS)
        row_hash = (row_hash ^ (row_hash >> 32)) * _HASH_MULTIPLIER
        slot = (row_hash >> 36) & (len(hash_table) - 1)
        while hash_table[slot, _COUNT_FIELD]:
            stored_row = value_bits[hash_table[slot, _ROW_FIELD]]
            column = 0
            while column < len(row) and row[column] == stored_row[column]:
                column += 1
            if column == len(row):
                break
            slot = (slot + 1) & (len(hash_table) - 1)
        hash_table[slot, _ROW_FIELD] = row_indices[point]
        hash_table[slot, _COUNT_FIELD] += 1
        keep_mask[point] = hash_table[slot, _COUNT_FIELD] <= max_copies
