"""Functional dependencies: rows that agree in one column, the key, also agree in others."""

import math
from collections.abc import Iterator, Sequence
from itertools import compress

import numpy as np

from cmote._constraints.base import join_words
from cmote._constraints.row_constraint import RowConstraint, get_violation_limit
from cmote._constraints.row_hashing import (
    EMPTY_SLOT,
    DistinctRows,
    clear_slots,
    count_distinct_rows,
    find_first_equal_rows,
    find_slot,
    make_slots,
)
from cmote._constraints.variables import Variable, VariableSample, compute_variable_values, get_row_order
from cmote._utils.jit import jit_inline, jit_no_alloc

# The evidence for a dependency is the number of mismatches that unrelated columns would have had. There is no
# mismatch by chance with a probability of about exp(-evidence).
_MIN_EVIDENCE = 24
_EVIDENCE_PER_MISMATCH = 16
_MAX_SAMPLE_MISMATCH_COUNT = 6
_MIN_ROWS_PER_KEY = 3  # on average. A nearly unique column would determine every other.
_MAX_KEY_COUNT = 5000  # With more distinct values, the sample has too few repeats.
_MISMATCHES, _EVIDENCE, _CHANGES, _LIVE_VARIABLES = range(4)  # the rows of the search's workspace


class FunctionalDependency(RowConstraint):
    """`variables[0]` determines the other variables.

    `mapping` has shape (len(variables), n_keys) and is sorted by its first row, the keys. NaN in it allows any value.
    If `rejects_new_keys` is True, a key that is not in `mapping` is a violation.
    """

    max_halving_count = 0  # A value between two codes is no more likely to be valid if it is closer to one.

    def __init__(self, variables: Sequence[Variable], mapping: np.ndarray, rejects_new_keys: bool) -> None:
        key, *dependents = variables
        description = f"{key.name} determines {join_words([dependent.name for dependent in dependents])}"
        super().__init__([variable.column for variable in variables], description)
        self.variables = variables
        self.mapping = mapping
        self.rejects_new_keys = rejects_new_keys

    def find_violations(self, column_values: np.ndarray) -> np.ndarray:
        is_violated = np.empty(column_values.shape[1], bool)
        values = compute_variable_values(self.variables, column_values)
        _mark_mismatches(values, self.mapping, self.rejects_new_keys, is_violated)
        return is_violated


class DependencyCandidate:
    """`variables[0]` determines each of the other variables in the sample.

    If `is_strict` is False, a new key counts as a violation only if the table shows that its keys are a closed set.
    """

    def __init__(self, variables: list[Variable], is_strict: bool) -> None:
        self.variables = variables
        self.is_strict = is_strict
        self.columns = [variable.column for variable in variables]

    def summarize(self, column_values: np.ndarray) -> DistinctRows:
        values = compute_variable_values(self.variables, column_values)
        return count_distinct_rows(values, ~np.isnan(values[0]))

    def merge(self, earlier: DistinctRows, later: DistinctRows) -> DistinctRows:
        return count_distinct_rows(*map(np.hstack, zip(earlier, later, strict=True)))

    def verify(self, summary: DistinctRows) -> FunctionalDependency | None:
        values, counts = summary
        mapping = np.empty(values.shape)
        totals = np.zeros((2, len(values)), np.int64)
        key_count, singleton_count = _fill_modes(values, counts, values[0].argsort(kind="stable"), mapping, totals)
        row_count = counts.sum()
        mismatch_counts, repeat_counts = totals
        holds = mismatch_counts <= get_violation_limit(repeat_counts)  # always true for the key
        variables = list(compress(self.variables, holds.tolist()))
        if row_count < _MIN_ROWS_PER_KEY * key_count or len(variables) == 1:
            return None
        # The share of keys that occur once estimates the probability that another real row has a new key.
        is_closed = singleton_count <= get_violation_limit(row_count)
        return FunctionalDependency(variables, mapping[holds, :key_count], bool(self.is_strict or is_closed))


@jit_no_alloc
def _mark_mismatches(values: np.ndarray, mapping: np.ndarray, rejects_new_keys: bool, out: np.ndarray) -> None:
    """Set `out[row]` to whether `values[:, row]` violates `mapping`; see `FunctionalDependency`."""
    for row in range(len(out)):
        key = values[0, row]
        index = np.uint64(0)
        remaining_count = np.uint64(mapping.shape[1])
        while remaining_count > 1:  # a binary search without unpredictable branches
            half = remaining_count >> np.uint64(1)
            index += half * np.uint64(mapping[0, index + half] <= key)
            remaining_count -= half
        is_mismatch = False
        for variable in range(1, len(values)):
            is_mismatch |= abs(values[variable, row] - mapping[variable, index]) > 0  # false for NaN
        out[row] = is_mismatch if mapping[0, index] == key else rejects_new_keys & (not np.isnan(key))


@jit_no_alloc
def _fill_modes(
    values: np.ndarray, counts: np.ndarray, order: np.ndarray, modes: np.ndarray, totals: np.ndarray
) -> tuple[int, int]:
    """Write each variable's most frequent value for each key, and return the numbers of keys and of single-row keys.

    `values` and `counts` are `DistinctRows`, and `order` sorts them stably by key. To `totals[:, variable]` are added
    the number of rows that differ from their mode, and the number of rows beyond the first of each key.
    """
    key_count = singleton_count = start = 0
    while start < len(order):
        stop = start + 1
        while stop < len(order) and values[0, order[stop]] == values[0, order[start]]:
            stop += 1
        for variable in range(len(values)):
            mode, mode_count, row_count = _find_mode(values[variable], counts, order[start:stop])
            modes[variable, key_count] = mode
            totals[0, variable] += row_count - mode_count
            totals[1, variable] += row_count - (row_count > 0)
        singleton_count += (stop == start + 1) & (counts[order[start]] == 1)
        key_count += 1
        start = stop
    return key_count, singleton_count


@jit_inline
def _find_mode(values: np.ndarray, counts: np.ndarray, entries: np.ndarray) -> tuple[float, int, int]:
    """Return the value of the majority of the rows of `entries`, its row count, and the count of non-missing rows.

    This is the vote of Boyer and Moore. If two values tie, the result is the first, because category codes differ
    between kinds of source.
    """
    first = candidate = np.nan
    lead = row_count = 0
    for entry in entries:
        if not np.isnan(values[entry]):
            first = first if row_count else values[entry]
            row_count += counts[entry]
            lead += counts[entry] if values[entry] == candidate else -counts[entry]
            candidate = values[entry] if lead < 0 else candidate
            lead = abs(lead)
    first_count = candidate_count = 0
    for entry in entries:
        first_count += counts[entry] * (values[entry] == first)
        candidate_count += counts[entry] * (values[entry] == candidate)
    return (candidate, candidate_count, row_count) if candidate_count > first_count else (first, first_count, row_count)


def find_dependent_pairs(sample: VariableSample) -> np.ndarray:
    """Return a square mask whose entry [key, dependent] says that one variable determines another in `sample`."""
    variable_count, row_count = sample.values.shape
    max_key_count = min(sample.table_row_count // _MIN_ROWS_PER_KEY, _MAX_KEY_COUNT)
    is_dependent = np.zeros((variable_count, variable_count), bool)
    _search_dependencies(
        sample.values,
        find_first_equal_rows(sample.values),
        sample.columns,
        get_row_order(row_count),
        math.isqrt(24 * max_key_count),  # By the birthday problem, 12 repeats are expected among this many rows.
        min(2 * get_violation_limit(sample.table_row_count), _MAX_SAMPLE_MISMATCH_COUNT),
        make_slots(row_count),
        np.empty((4, variable_count), np.int64),
        is_dependent,
    )
    return is_dependent


def iter_dependency_candidates(
    sample: VariableSample, is_dependent: np.ndarray, is_strict: bool
) -> Iterator[DependencyCandidate]:
    """Yield one candidate for each key in the mask `is_dependent`, without the pairs that follow from another."""
    is_dependent = is_dependent.copy()
    for part_index in range(sample.whole_column_count, len(sample.columns)):
        date_index = (sample.columns == sample.columns[part_index]).argmax()
        is_dependent[date_index] &= ~is_dependent[part_index]
        is_dependent[:, part_index] &= ~is_dependent[:, date_index]
    if sample.values.shape[1] == sample.table_row_count:
        # Every pair is then known to hold, so the first of several equivalent keys stands for the others.
        for key, earlier_key in np.argwhere(np.tril(is_dependent & is_dependent.T)).tolist():
            if is_dependent[earlier_key, key]:
                is_dependent[key] &= ~is_dependent[earlier_key]
                is_dependent[key, earlier_key] = False
    for key in is_dependent.any(axis=1).nonzero()[0].tolist():
        indices = [key, *is_dependent[key].nonzero()[0].tolist()]
        yield DependencyCandidate(list(map(sample.get_variable, indices)), is_strict)


@jit_no_alloc
def _search_dependencies(
    values: np.ndarray,
    first_equal_rows: np.ndarray,
    columns: np.ndarray,
    row_order: np.ndarray,
    max_unique_row_count: int,
    max_mismatch_count: int,
    slots: np.ndarray,
    workspace: np.ndarray,
    out: np.ndarray,
) -> None:
    """Set `out[key, dependent]` where the variable `key` determines `dependent`; see `find_dependent_pairs`.

    Each row is compared with the previous row that has the same key. A dependent is dropped after `max_mismatch_count`
    mismatches. A key is dropped when no dependent remains, or if its first `max_unique_row_count` values are distinct.
    """
    mismatch_counts, evidence, live_variables = workspace[_MISMATCHES], workspace[_EVIDENCE], workspace[_LIVE_VARIABLES]
    change_counts = workspace[_CHANGES]  # A variable with few changes between rows cannot collect enough evidence.
    for variable in range(len(values)):
        change_counts[variable] = 0
        last_value = np.nan
        for row in row_order:
            change_counts[variable] += abs(values[variable, row] - last_value) > 0
            last_value = last_value if np.isnan(values[variable, row]) else values[variable, row]
            if change_counts[variable] == _MIN_EVIDENCE:
                break
    for key in range(len(values)):
        live_count = 0
        for variable in range(len(values)):
            mismatch_counts[variable] = evidence[variable] = 0
            live_variables[live_count] = variable
            live_count += (columns[variable] != columns[key]) & (change_counts[variable] == _MIN_EVIDENCE)
        clear_slots(slots)
        key_values = values[key]
        unique_row_count = 0
        unrelated_row = EMPTY_SLOT  # the last repeat that was tested. Repeats of a single key are thus no evidence.
        for row in row_order:
            if live_count == 0 or (unrelated_row == EMPTY_SLOT and unique_row_count > max_unique_row_count):
                break
            key_value = key_values[np.uint32(row)]
            if np.isnan(key_value):
                continue
            slot = find_slot(key_values, key_value, slots)
            previous_row = slots[slot]
            slots[slot] = row
            unique_row_count += previous_row == EMPTY_SLOT
            if previous_row == EMPTY_SLOT or first_equal_rows[row] == first_equal_rows[previous_row]:
                continue  # A duplicate is no evidence.
            other_row = np.uint32(row if unrelated_row == EMPTY_SLOT else unrelated_row)
            remaining_count = 0
            for index in range(live_count):
                live = np.uint32(live_variables[index])
                value = values[live, np.uint32(row)]
                difference = abs(value - values[live, np.uint32(previous_row)])
                mismatch_counts[live] += difference > 0
                evidence[live] += (difference == 0) & (abs(value - values[live, other_row]) > 0)
                live_variables[np.uint32(remaining_count)] = live
                # One wrong row causes two mismatches. More than that are tolerated only after much more evidence.
                is_plausible = (mismatch_counts[live] - 2) * _EVIDENCE_PER_MISMATCH <= evidence[live]
                remaining_count += is_plausible & (mismatch_counts[live] <= max_mismatch_count)
            live_count = remaining_count
            unrelated_row = row
        for index in range(live_count):
            variable = live_variables[index]
            out[key, variable] = (
                evidence[variable] >= _MIN_EVIDENCE + _EVIDENCE_PER_MISMATCH * mismatch_counts[variable]
            )
