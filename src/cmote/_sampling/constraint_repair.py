"""Repair interpolated rows so that they satisfy the constraints among their columns.

Equalities compute their target columns. If a row still violates a constraint, the columns that the constraint depends
on backtrack toward the nearer parent, which satisfies it. Backtracking stops after _MAX_ATTEMPTS attempts, and each row
is independent.
"""

from typing import NamedTuple

import numpy as np

from cmote._constraints.constraint_set import HIGH, LOW, POINT_MASS, SCALE
from cmote._constraints.multivariate import (
    LESS,
    NORM,
    SATISFIED,
    WEIGHT,
    ConstraintArrays,
    check_row,
    evaluate_equality,
)
from cmote._sampling.constrained_interpolation import interpolate_constrained_value, round_to_step
from cmote._utils.jit import jit_inline, jit_no_alloc

START, STOP = range(2)  # the rows of `level_ranges`
TABLE_UNITS, RANK_UNITS = range(2)  # the first axis of a chunk's `column_constraints`
_NORM_POWER = WEIGHT  # A norm constraint stores its power in place of weights.
_MAX_HALVINGS = 3  # After these, backtracking columns take the parent's values.
_MAX_ATTEMPTS = 12  # After these, the row is a copy of the parent.
_MAX_RESCALE_ITERATIONS = 12


class RepairContext(NamedTuple):
    """The constraints and parent rows that `repair_constraints` reads, restricted to the constrained columns."""

    constraints: ConstraintArrays
    is_target: np.ndarray  # per term: whether its constraint computes its column
    dependency_mask: np.ndarray  # (n_constraints, n_columns): the columns that each constraint depends on
    parent_statuses: np.ndarray  # (n_constraints, n_parent_rows): a constraint applies if the nearer parent meets it
    original_values: np.ndarray  # (n_parent_rows, n_columns), in the table's units
    ranked_values: np.ndarray  # the parents as they are interpolated: an ordinal value is an index into `levels`
    levels: np.ndarray  # the levels of all ordinal columns, concatenated
    level_ranges: np.ndarray  # (2, n_columns): each column's start and stop in `levels`; 0 if it is not ordinal


@jit_no_alloc
def repair_constraints(
    context: RepairContext,
    nearer: np.ndarray,
    column_constraints: np.ndarray,
    interpolated: np.ndarray,
    backtrack_mask: np.ndarray,
    out: np.ndarray,
) -> None:
    """Write the repaired rows to `out`, in the table's units.

    `interpolated` is in the units of `context.ranked_values`, and is overwritten. `column_constraints` has shape
    (2, 5, n_columns): in the table's units, then in ranked units. `backtrack_mask` is a workspace of n_columns flags.
    `nearer` holds the index of each row's nearer parent. `constraint_set` defines the 5 rows of `column_constraints`.
    """
    constraints = context.constraints
    level_ranges = context.level_ranges
    value_constraints = column_constraints[TABLE_UNITS]
    rank_constraints = column_constraints[RANK_UNITS]
    for row in range(len(out)):
        candidate = interpolated[row]
        new_row = out[row]
        parent = context.original_values[nearer[row]]
        ranked_parent = context.ranked_values[nearer[row]]
        for attempt in range(_MAX_ATTEMPTS + 1):
            for column in range(len(new_row)):
                new_row[column] = candidate[column]
                backtrack_mask[column] = False
            for column in range(len(new_row) if len(context.levels) or attempt == _MAX_ATTEMPTS else 0):
                if level_ranges[STOP, column] or attempt == _MAX_ATTEMPTS:
                    is_level = (not np.isnan(candidate[column])) & (attempt < _MAX_ATTEMPTS)
                    new_row[column] = context.levels[int(candidate[column])] if is_level else parent[column]
            is_repaired = True
            for index in range(len(constraints.kinds)):
                if context.parent_statuses[index, nearer[row]] == SATISFIED:
                    is_inequality = constraints.kinds[index] <= LESS
                    is_feasible = is_inequality or _solve_equality(context, index, parent, value_constraints, new_row)
                    if not is_feasible or check_row(constraints, index, new_row) != SATISFIED:
                        is_repaired = False
                        for column in range(len(new_row)):
                            backtrack_mask[column] |= context.dependency_mask[index, column]
            if is_repaired:
                break
            for column in range(len(new_row)):
                if backtrack_mask[column]:
                    start = ranked_parent[column]
                    offset = (candidate[column] - start) / 2 * (attempt < _MAX_HALVINGS)
                    # With a step of 0, only the offset is applied and constrained.
                    candidate[column] = interpolate_constrained_value(
                        start, start, 0.0, offset, rank_constraints, column
                    )


@jit_inline
def _solve_equality(
    context: RepairContext, index: int, parent: np.ndarray, column_constraints: np.ndarray, new_row: np.ndarray
) -> bool:
    """Compute the targets of equality `index` in `new_row`, and return whether their columns allow those values."""
    constraints = context.constraints
    start, stop = constraints.starts[index], constraints.starts[index + 1]
    differs_from_parent = False
    for term in range(start, stop):
        if new_row[constraints.columns[term]] != parent[constraints.columns[term]]:
            differs_from_parent = True
            break
    if not differs_from_parent:
        return True

    is_norm = constraints.kinds[index] == NORM
    value = evaluate_equality(constraints, index, new_row)[0]
    target_norm = _compute_norm(constraints, index, parent) if is_norm else value
    factor = _find_rescale_factor(context, index, column_constraints, new_row, value, target_norm) if is_norm else 1.0
    largest = -1  # the target column with the largest value
    largest_value = 0.0
    for term in range(start, stop):
        if context.is_target[term]:
            column = constraints.columns[term]
            if is_norm:
                is_scalable = _is_scalable(new_row[column], factor, column_constraints, column)
                value = new_row[column] * factor if is_scalable else new_row[column]
            new_row[column] = round_to_step(value, parent[column], column_constraints, column)
            if largest < 0 or new_row[column] > largest_value:
                largest, largest_value = column, new_row[column]
    if is_norm and largest >= 0 and constraints.terms[start, _NORM_POWER] == 1 and column_constraints[SCALE, largest]:
        # The largest term of a constant sum absorbs the rounding error.
        remainder = target_norm - _compute_norm(constraints, index, new_row)
        new_row[largest] = round_to_step(new_row[largest] + remainder, parent[largest], column_constraints, largest)

    is_feasible = True
    for term in range(start, stop):
        column = constraints.columns[term]
        if context.is_target[term]:
            value, parent_value = new_row[column], parent[column]
            low, high = column_constraints[LOW, column], column_constraints[HIGH, column]
            is_allowed = context.level_ranges[STOP, column] == 0
            for level in range(context.level_ranges[START, column], context.level_ranges[STOP, column]):
                is_allowed |= context.levels[level] == value
            is_allowed &= (low <= value) & (value <= high) & (low <= parent_value) & (parent_value <= high)
            is_allowed &= parent_value != column_constraints[POINT_MASS, column]
            is_feasible &= is_allowed | (value == parent_value)
    return is_feasible


@jit_inline
def _compute_norm(constraints: ConstraintArrays, index: int, row: np.ndarray) -> float:
    """Return the sum or norm of `row` under norm constraint `index`. It is rarely called, so it is not inlined."""
    return evaluate_equality(constraints, index, row)[0]


@jit_inline
def _is_scalable(value: float, factor: float, column_constraints: np.ndarray, column: int) -> bool:
    """Return whether `value` is not the column's point mass, and stays in range when multiplied by `factor`."""
    scaled = value * factor
    is_in_range = (column_constraints[LOW, column] <= scaled) & (scaled <= column_constraints[HIGH, column])
    return is_in_range & (value != column_constraints[POINT_MASS, column])


@jit_inline
def _find_rescale_factor(
    context: RepairContext,
    index: int,
    column_constraints: np.ndarray,
    new_row: np.ndarray,
    norm: float,
    target_norm: float,
) -> float:
    """Return the factor that takes the row's sum or norm to `target_norm` if only scalable columns are multiplied.

    With hundreds of columns nearly every row has one that would leave its range, so backtracking instead would
    produce mostly copies.
    """
    constraints = context.constraints
    is_squared = constraints.terms[constraints.starts[index], _NORM_POWER] > 1
    factor = target_norm / norm
    for _ in range(_MAX_RESCALE_ITERATIONS):
        previous_factor = factor
        fixed_total = 0.0
        for term in range(constraints.starts[index], constraints.starts[index + 1]):
            column = constraints.columns[term]
            value = new_row[column]
            is_scaled = context.is_target[term] & _is_scalable(value, factor, column_constraints, column)
            fixed_total += 0.0 if is_scaled else value * value if is_squared else value
        scalable_total = norm * norm - fixed_total if is_squared else norm - fixed_total
        required_total = target_norm * target_norm - fixed_total if is_squared else target_norm - fixed_total
        if fixed_total and scalable_total > 0 and required_total > 0:
            factor = np.sqrt(required_total / scalable_total) if is_squared else required_total / scalable_total
        if factor == previous_factor:
            break
    return factor
