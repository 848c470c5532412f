"""The kernel that finds, in a sample, the numbers whose range or ratio is tied to a category."""

from typing import NamedTuple

import numpy as np

from cmote._constraints.row_hashing import EMPTY_SLOT, clear_slots, find_slot, make_slots
from cmote._utils.jit import jit_inline, jit_no_alloc

LOWER, UPPER = range(2)
DENSE_EDGE = 2  # added to LOWER or UPPER
RELATIVE_TOLERANCE = 1e-6  # covers float32
_MIN_CATEGORY_ROW_COUNT = 20
_MIN_EXCLUDED_FRACTION = 0.02  # of all rows, beyond a bound
# A bound is sharp if several rows attain it, or if it is a dense edge: of all rows in the category's range, the
# _EDGE_FRACTION nearest to the bound include _MIN_EDGE_ROW_COUNT plus _MIN_EDGE_FRACTION of the category's rows.
_EDGE_FRACTION = 0.1
_MIN_EDGE_ROW_COUNT = 5
_MIN_EDGE_FRACTION = 0.04
_MAX_EDGE_WIDTH = 0.2  # of the category's range. Without this limit, the end of a long tail could be an edge.
_NARROWING_FACTOR = 0.75
_MIN_RATIO_EVIDENCE = 16  # consecutive rows that differ by more than _MIN_CHANGE_TOLERANCES, in the same ratio
_MIN_CHANGE_TOLERANCES = 8
_MAX_RATIO_MISMATCH_COUNT = 2


class CategorySearch(NamedTuple):
    """What to search for, among the variables of a sample."""

    keys: np.ndarray  # the variables whose values are categories
    numbers: np.ndarray  # the variables whose ranges and ratios are examined
    steps: np.ndarray  # per variable: its step, or 0
    has_ratios: np.ndarray  # per variable: whether to search for ratios within its categories
    min_evidence: float  # the negative logarithm of the probability that no row would pass a bound by chance
    min_tie_count: int  # how many rows must attain a bound that is not a dense edge


class CategorySearchResult(NamedTuple):
    """What `search_categories` finds. Keys and numbers are indices into `CategorySearch.keys` and `numbers`."""

    # Shape (n_keys, n_numbers, n_sample_rows). Bit LOWER or UPPER is set at a row whose value is that sharp bound of
    # the number in the row's category, and so is the bit DENSE_EDGE above it if the bound is a dense edge.
    bound_flags: np.ndarray
    has_bounds: np.ndarray  # shape (n_keys, n_numbers)
    # Shape (n_keys, n_numbers, n_numbers). Whether the first number is proportional to the second in some category.
    is_proportional: np.ndarray


def search_categories(values: np.ndarray, search: CategorySearch) -> CategorySearchResult:
    """Run `search` on a sample whose `values` have shape (n_variables, n_rows)."""
    row_count = values.shape[1]
    shape = len(search.keys), len(search.numbers)
    result = CategorySearchResult(
        np.zeros((*shape, row_count), np.uint8), np.zeros(shape, bool), np.zeros((*shape, shape[1]), bool)
    )
    weak_bounds = np.full((shape[1], 2), -np.inf)
    _search_categories(values, search, make_slots(row_count), np.empty((3, row_count), np.uint32), weak_bounds, result)
    return result


@jit_no_alloc
def _search_categories(
    values: np.ndarray,
    search: CategorySearch,
    slots: np.ndarray,
    workspace: np.ndarray,
    weak_bounds: np.ndarray,
    out: CategorySearchResult,
) -> None:
    """Group the rows by each key, and test every number, and every pair of numbers, in each large group."""
    numbers = search.numbers
    grouped_rows, group_stops = workspace[0], workspace[1]
    for key_index, key in enumerate(search.keys):
        group_count = _group_rows(values[key], slots, workspace[2], group_stops, grouped_rows)
        start = 0
        for stop in group_stops[:group_count]:
            rows = grouped_rows[start:stop]
            start = stop
            for index in range(len(numbers) if len(rows) >= _MIN_CATEGORY_ROW_COUNT else 0):
                number = numbers[index]
                flags = out.bound_flags[key_index, index]
                if number != key and _flag_sharp_bounds(values[number], rows, search, weak_bounds[index], flags):
                    out.has_bounds[key_index, index] = True
                for base in range(len(numbers) if search.has_ratios[key] else 0):
                    if base != index and _is_proportional(
                        values[number], values[numbers[base]], rows, search.steps[number]
                    ):
                        out.is_proportional[key_index, index, base] = True


@jit_inline
def _group_rows(values: np.ndarray, slots: np.ndarray, groups: np.ndarray, stops: np.ndarray, out: np.ndarray) -> int:
    """Write the non-missing rows to `out`, group by group of equal `values`, each group in descending order.

    Return the number of groups. `stops` receives the end of each group in `out`, and `groups` is a workspace.
    """
    clear_slots(slots)
    group_count = 0
    for row in range(len(values)):
        stops[row] = 0
    for row in range(len(values)):
        if not np.isnan(values[row]):
            slot = find_slot(values, values[row], slots)
            if slots[slot] == EMPTY_SLOT:
                slots[slot] = row
                groups[row] = group_count
                group_count += 1
            groups[row] = groups[np.uint32(slots[slot])]
            stops[groups[row]] += 1
    total = 0
    for group in range(group_count):  # Sizes become starts here, and stops in the next loop.
        stops[group], total = total, total + stops[group]
    for row in range(len(values) - 1, -1, -1):
        if not np.isnan(values[np.uint32(row)]):
            group = groups[np.uint32(row)]
            out[stops[group]] = row
            stops[group] += 1
    return group_count


@jit_inline
def _count_between(values: np.ndarray, sign: float, start: float, stop: float) -> int:
    """Return the number of `values` for which start ≤ sign × value ≤ stop."""
    low, high = (start, stop) if sign > 0 else (-stop, -start)
    count = 0
    for row in range(len(values)):
        count += (low <= values[row]) & (values[row] <= high)
    return count


@jit_inline
def _flag_sharp_bounds(
    values: np.ndarray, rows: np.ndarray, search: CategorySearch, weak_bounds: np.ndarray, flags: np.ndarray
) -> bool:
    """Set `flags` at the smallest and largest value among `rows` if that bound is sharp; return whether either is.

    `weak_bounds` remembers the tightest lower and negated upper bound that excluded too few of all `values`. Most
    categories pass both within a few rows.
    """
    low = np.inf
    high = -np.inf
    row_count = 0
    for row in rows:
        value = values[row]
        low = value if value < low else low
        high = value if value > high else high
        row_count += not np.isnan(value)
        if (low <= weak_bounds[LOWER]) & (-high <= weak_bounds[UPPER]):
            return False
    has_bound = False
    for side in range(2 if row_count >= _MIN_CATEGORY_ROW_COUNT else 0):
        sign = 1.0 if side == LOWER else -1.0  # An upper bound is a lower bound of the negated values.
        start, stop = (low, high) if side == LOWER else (-high, -low)
        if start <= weak_bounds[side]:
            continue
        allowed_fraction = _count_between(values, sign, start, np.inf) / _count_between(values, sign, -np.inf, np.inf)
        if allowed_fraction > 1 - _MIN_EXCLUDED_FRACTION:
            weak_bounds[side] = start
            continue
        if -row_count * np.log(allowed_fraction) < search.min_evidence:
            continue
        max_edge_count = _EDGE_FRACTION * _count_between(values, sign, start, stop)
        edge_stop = start + (stop / 2 - start / 2) * 2 * _MAX_EDGE_WIDTH
        while True:  # Narrow the edge until it is at most _EDGE_FRACTION of all rows, or has too few of the category's.
            edge_count = tie_count = bound_row = 0
            for row in rows:
                value = sign * values[row]
                edge_count += value <= edge_stop
                tie_count += value == start
                bound_row = row if value == start else bound_row
            is_dense = edge_count >= _MIN_EDGE_ROW_COUNT + _MIN_EDGE_FRACTION * row_count
            narrower_stop = start + (edge_stop - start) * _NARROWING_FACTOR
            if not is_dense or edge_count == tie_count or not narrower_stop < edge_stop:
                break
            if _count_between(values, sign, start, edge_stop) <= max_edge_count:
                break
            edge_stop = narrower_stop
        if is_dense or tie_count >= search.min_tie_count:
            flags[bound_row] |= (1 << side) | (is_dense << (side + DENSE_EDGE))
            has_bound = True
    return has_bound


@jit_inline
def _is_proportional(values: np.ndarray, bases: np.ndarray, rows: np.ndarray, step: float) -> bool:
    """Return whether `values` is a constant multiple of the positive `bases` in `rows`, but for rounding to `step`."""
    evidence = mismatch_count = 0
    previous_value = previous_base = 0.0
    for row in rows:
        value = values[row]
        base = bases[row]
        if np.isnan(value) or not base > 0:
            continue
        tolerance = step + RELATIVE_TOLERANCE * abs(value)
        if abs(value * previous_base - previous_value * base) > tolerance * (abs(base) + abs(previous_base)):
            mismatch_count += 1
            if mismatch_count > _MAX_RATIO_MISMATCH_COUNT:
                return False
        elif previous_base > 0:
            evidence += abs(value - previous_value) > _MIN_CHANGE_TOLERANCES * tolerance
        previous_value = value
        previous_base = base
    return evidence >= _MIN_RATIO_EVIDENCE * (1 + mismatch_count)
