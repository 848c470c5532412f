"""The base class of constraints among several columns, and the kernels that check rows against them."""

from collections.abc import Sequence
from itertools import accumulate
from typing import Any, NamedTuple

import numpy as np

from cmote._constraints.base import DataConstraint
from cmote._neighbors.distance import make_read_only_view
from cmote._utils.jit import jit_inline, jit_no_alloc

# Constraint kinds. Kernels rely on the order: a kind above LESS is an equality.
LESS_EQUAL, LESS, LINEAR, PRODUCT, NORM = range(5)
# The status of a row. A constraint is NOT_APPLICABLE if one of its values is missing or outside the valid range.
SATISFIED, VIOLATED, NOT_APPLICABLE = range(3)
# Column indices of a `terms` array.
WEIGHT, ABSOLUTE_TOLERANCE, RELATIVE_TOLERANCE = range(3)

UNBOUNDED_RANGE = np.array([[-np.inf], [np.inf]])
_NO_TERMS = np.empty((0, 3))
_BLOCK_ROW_COUNT = 128  # A block stays in the CPU cache while every constraint is checked.


class MultiColumnConstraint(DataConstraint):
    """An equality or inequality among columns.

    Attributes
    ----------
    kind : int
        LESS_EQUAL, LESS, LINEAR, PRODUCT or NORM.
    terms : ndarray of shape (len(columns), 3)
        Each column's weight, absolute tolerance and relative tolerance.
    constant : float
        The right-hand side of an equality.
    targets : sequence of int
        The columns that the constraint computes. There are none for an inequality, or if other equalities compute
        all of its columns.
    """

    kind: int
    terms: np.ndarray
    constant = 0.0
    targets: Sequence[int] = ()

    def find_violations(self, column_values: Any) -> np.ndarray:
        arrays = ConstraintArrays.from_constraints([self], range(len(column_values)))
        return check_constraints(arrays, column_values.T)[0] == VIOLATED


class ConstraintArrays(NamedTuple):
    """Multi-column constraints packed for kernels. Constraint i has the terms starts[i] to starts[i + 1] − 1."""

    starts: np.ndarray  # unsigned, like `columns`, so that kernels omit the handling of negative indices
    columns: np.ndarray  # per term: the index of its column in the rows that are checked
    terms: np.ndarray
    kinds: np.ndarray
    constants: np.ndarray

    @classmethod
    def from_constraints(cls, constraints: Sequence[MultiColumnConstraint], columns: Any = None) -> ConstraintArrays:
        """Pack `constraints`. `columns` overrides each term's column index, for rows with another layout."""
        if columns is None:
            columns = [column for constraint in constraints for column in constraint.columns]
        return cls(
            np.array([0, *accumulate([len(constraint.columns) for constraint in constraints])], np.uint32),
            np.array(columns, np.uint32),
            np.concatenate([_NO_TERMS, *[constraint.terms for constraint in constraints]]),
            np.array([constraint.kind for constraint in constraints], np.int64),
            np.array([constraint.constant for constraint in constraints], np.float64),
        )


def check_constraints(
    constraints: ConstraintArrays, values: np.ndarray, valid_ranges: np.ndarray | None = None
) -> np.ndarray:
    """Return SATISFIED, VIOLATED or NOT_APPLICABLE for each constraint and row, with shape (n_constraints, n_rows).

    `valid_ranges` has shape (2, n_columns), and is unbounded by default.
    """
    return check_until_violated(constraints, values, valid_ranges, len(values))[0]


def check_until_violated(
    constraints: ConstraintArrays, values: np.ndarray, valid_ranges: np.ndarray | None, max_violation_count: int
) -> tuple[np.ndarray, np.ndarray]:
    """Return the result of `check_constraints`, and each constraint's number of violations.

    A constraint is abandoned once that number exceeds `max_violation_count`; its other statuses are then undefined.
    """
    if valid_ranges is None:
        valid_ranges = UNBOUNDED_RANGE.repeat(values.shape[1], axis=1)
    statuses = np.empty((len(constraints.kinds), len(values)), np.int8)
    violation_counts = np.zeros(len(statuses), np.int64)
    values = make_read_only_view(np.ascontiguousarray(values))
    valid_ranges = np.ascontiguousarray(valid_ranges)
    _fill_statuses(constraints, values, valid_ranges, max_violation_count, violation_counts, statuses)
    return statuses, violation_counts


@jit_no_alloc
def _fill_statuses(
    constraints: ConstraintArrays,
    values: np.ndarray,
    valid_ranges: np.ndarray,
    max_violation_count: int,
    violation_counts: np.ndarray,
    out: np.ndarray,
) -> None:
    """Write the status of every row under every constraint into `out`, of shape (n_constraints, n_rows)."""
    for block_start in range(0, len(values), _BLOCK_ROW_COUNT):
        block_stop = block_start + _BLOCK_ROW_COUNT
        block_stop = block_stop if block_stop < len(values) else len(values)
        for index in range(len(constraints.kinds)):
            if violation_counts[index] > max_violation_count:
                continue
            statuses = out[index]
            kind = constraints.kinds[index]
            start, stop = constraints.starts[index], constraints.starts[index + 1]
            lower_column = np.uint64(constraints.columns[start])
            upper_column = np.uint64(constraints.columns[start + 1])
            # Fast path: most blocks satisfy an inequality in every row. The early exit also keeps LLVM from
            # vectorizing this loop with slow gather instructions.
            next_row = block_start
            while kind <= LESS and next_row < block_stop:
                lower = values[np.uint64(next_row), lower_column]
                upper = values[np.uint64(next_row), upper_column]
                if not (lower < upper) | ((lower == upper) & (kind == LESS_EQUAL)):
                    break
                statuses[np.uint64(next_row)] = SATISFIED
                next_row += 1
            for row in range(next_row, block_stop):
                status = check_row(constraints, index, values[row])
                for term in range(start, stop if status == VIOLATED else 0):
                    column = constraints.columns[term]
                    is_valid = valid_ranges[0, column] <= values[row, column] <= valid_ranges[1, column]
                    status = status if is_valid else NOT_APPLICABLE
                statuses[row] = status
                violation_counts[index] += status == VIOLATED


@jit_inline
def check_row(constraints: ConstraintArrays, index: int, row: np.ndarray) -> int:
    """Return the status of `row` under constraint `index`: NOT_APPLICABLE if it involves NaN."""
    start = constraints.starts[index]
    kind = constraints.kinds[index]
    left_side = row[constraints.columns[start]]
    right_side = row[constraints.columns[start + 1]]
    if kind > LESS:  # An equality holds if its residual is at most its tolerance.
        computed, right_side = evaluate_equality(constraints, index, row)
        left_side = abs((constraints.constants[index] if kind == NORM else left_side) - computed)
    if left_side < right_side or (left_side == right_side and kind != LESS):
        return SATISFIED
    return VIOLATED if left_side >= right_side else NOT_APPLICABLE


@jit_inline
def evaluate_equality(constraints: ConstraintArrays, index: int, row: np.ndarray) -> tuple[float, float]:
    """Return the value that equality `index` computes from `row`, and the absolute tolerance of that value.

    The value is that of the first column for LINEAR and PRODUCT, and the sum or norm for NORM.
    """
    start, stop = constraints.starts[index], constraints.starts[index + 1]
    kind = constraints.kinds[index]
    constant = constraints.constants[index]
    terms = constraints.terms
    first_weight = terms[start, WEIGHT]
    tolerance = 0.0
    if kind == PRODUCT:
        numerator = denominator = 1.0
        for term in range(start + 1, stop):
            value = row[constraints.columns[term]]
            for _ in range(int(abs(terms[term, WEIGHT]))):
                if terms[term, WEIGHT] * first_weight < 0:
                    numerator *= value
                else:
                    denominator *= value
                absolute_tolerance = terms[term, ABSOLUTE_TOLERANCE]
                rounding_error = absolute_tolerance / abs(value) if absolute_tolerance else 0.0
                tolerance += terms[term, RELATIVE_TOLERANCE] + rounding_error
        product = numerator / denominator * constant if first_weight > 0 else numerator / denominator / constant
        return product, terms[start, ABSOLUTE_TOLERANCE] + abs(product) * (tolerance + terms[start, RELATIVE_TOLERANCE])
    is_squared = first_weight > 1  # for NORM, whose weights hold its power
    total = 0.0
    for term in range(start, stop):
        value = row[constraints.columns[term]]
        error = terms[term, ABSOLUTE_TOLERANCE] + terms[term, RELATIVE_TOLERANCE] * abs(value)
        if kind == NORM:
            total += value * value if is_squared else value
            tolerance += error * error if is_squared else error
        else:
            total -= terms[term, WEIGHT] * value * (term > start)
            tolerance += abs(terms[term, WEIGHT]) * error
    if kind == LINEAR:
        return (total + constant) / first_weight, tolerance / abs(first_weight)
    return (np.sqrt(total), np.sqrt(tolerance)) if is_squared else (total, tolerance)
