"""Hash tables of row indices, for kernels that group rows by value without sorting."""

from typing import NamedTuple

import numpy as np

from cmote._utils.jit import jit_inline, jit_no_alloc

EMPTY_SLOT = -1
_HALF_BIT_COUNT = np.uint64(32)
_HASH_MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)


class DistinctRows(NamedTuple):
    """The distinct rows of a table in order of first occurrence, and the number of times that each occurs."""

    column_values: np.ndarray  # shape (n_columns, n_distinct_rows)
    counts: np.ndarray


def make_slots(row_count: int) -> np.ndarray:
    """Return an uninitialized hash table that `row_count` rows fill at most half of. Its size is a power of two."""
    return np.empty(2 << row_count.bit_length(), np.int32)


def count_distinct_rows(column_values: np.ndarray, weights: np.ndarray) -> DistinctRows:
    """Return the distinct rows of `column_values`, of shape (n_columns, n_rows), with their summed integer `weights`.

    >>> count_distinct_rows(np.array([[5.0, np.nan, 5.0, np.nan]]), np.array([1, 1, 1, 4]))
    DistinctRows(column_values=array([[ 5., nan]]), counts=array([2, 5]))
    """
    counts = np.bincount(find_first_equal_rows(column_values), weights)
    first_rows = (counts > 0).nonzero()[0]
    return DistinctRows(column_values.take(first_rows, axis=1), counts[first_rows].astype(np.int64))


def find_first_equal_rows(column_values: np.ndarray) -> np.ndarray:
    """Return, for each row of `column_values`, of shape (n_columns, n_rows), the first row that equals it."""
    row_count = column_values.shape[1]
    first_rows = np.empty(row_count, np.int64)
    _fill_first_rows(column_values, make_slots(row_count), np.zeros(row_count, np.uint64), first_rows)
    return first_rows


@jit_inline
def _are_rows_equal(column_values: np.ndarray, first_row: int, second_row: int) -> bool:
    """Return whether two rows are equal in every column. NaN equals NaN."""
    is_equal = True
    for column in range(len(column_values)):
        first = column_values[column, np.uint32(first_row)]
        second = column_values[column, np.uint32(second_row)]
        is_equal &= (first == second) | (np.isnan(first) & np.isnan(second))
    return is_equal


@jit_inline
def _mix_value(bits: np.uint64, value: float) -> np.uint64:
    """Return the hash `bits`, extended by `value`. Its high bits are the well-mixed ones."""
    bits ^= np.float64(0.5 if np.isnan(value) else value + 0.0).view(np.uint64)  # Adding 0.0 normalizes -0.0.
    return (bits ^ (bits >> _HALF_BIT_COUNT)) * _HASH_MULTIPLIER


@jit_inline
def find_slot(values: np.ndarray, value: float, slots: np.ndarray) -> np.uint64:
    """Return the index of the slot with a row of `values` that is `value`, or else of the slot to store one in."""
    mask = np.uint64(len(slots) - 1)
    slot = (_mix_value(np.uint64(0), value) >> _HALF_BIT_COUNT) & mask
    while slots[slot] != EMPTY_SLOT and values[np.uint32(slots[slot])] != value:
        slot = (slot + np.uint64(1)) & mask
    return slot


@jit_inline
def clear_slots(slots: np.ndarray) -> None:
    """Empty the hash table `slots`."""
    for slot in range(len(slots)):
        slots[slot] = EMPTY_SLOT


@jit_no_alloc
def _fill_first_rows(column_values: np.ndarray, slots: np.ndarray, hashes: np.ndarray, out: np.ndarray) -> None:
    """Write the result of `find_first_equal_rows`. `hashes` is a workspace that starts with zeros."""
    for column in range(len(column_values)):
        for row in range(len(hashes)):
            hashes[row] = _mix_value(hashes[row], column_values[column, row])
    clear_slots(slots)
    for row in range(len(hashes)):
        slot = np.int64(hashes[row] >> _HALF_BIT_COUNT) & (len(slots) - 1)
        while slots[slot] != EMPTY_SLOT and not (
            hashes[slots[slot]] == hashes[row] and _are_rows_equal(column_values, row, slots[slot])
        ):
            slot = (slot + 1) & (len(slots) - 1)
        if slots[slot] == EMPTY_SLOT:
            slots[slot] = row
        out[row] = slots[slot]
