"""Find and count the rows that violate constraints."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from cmote._constraints.base import DataConstraint, extract_columns
from cmote._constraints.equations import NormConstraint
from cmote._constraints.inference_sample import MAX_RELATED_COLUMNS
from cmote._constraints.multivariate import (
    VIOLATED,
    ConstraintArrays,
    MultiColumnConstraint,
    check_constraints,
    check_until_violated,
)
from cmote._constraints.univariate import (
    AllowedValuesConstraint,
    RangeConstraint,
    StepConstraint,
    is_off_grid,
)
from cmote._neighbors.distance import make_read_only_view
from cmote._utils.jit import jit_no_alloc

_BLOCK_ROW_COUNT = 32  # A block stays in the fastest CPU cache while every column is checked.
_NO_GRID = (0.0, 1, 0, 0.0)
_NO_LEVELS = np.empty(0)


def count_violations(
    constraints: list[DataConstraint], valid_ranges: np.ndarray, max_violation_count: int, values: Any
) -> np.ndarray:
    """Return the number of rows of `values` that violate each constraint. A number above the maximum may be too low."""
    column_constraints: dict[int, Any] = {}
    multi_column_constraints: dict[int, Any] = {}
    other_constraints = {}
    is_dense = isinstance(values, np.ndarray)
    for index, constraint in enumerate(constraints):
        if is_dense and isinstance(constraint, (StepConstraint, AllowedValuesConstraint)):
            column_constraints[index] = constraint
        elif is_dense and _is_checked_by_kernel(constraint):
            multi_column_constraints[index] = constraint
        else:
            other_constraints[index] = constraint

    counts = np.empty(len(constraints), np.int64)
    if column_constraints:
        counts[list(column_constraints)] = _count_column_violations(
            list(column_constraints.values()), valid_ranges, max_violation_count, values
        )
    if multi_column_constraints:
        arrays = ConstraintArrays.from_constraints(list(multi_column_constraints.values()))
        counts[list(multi_column_constraints)] = check_until_violated(
            arrays, values, valid_ranges, max_violation_count
        )[1]
    if other_constraints:
        masks = iter_violation_masks(list(other_constraints.values()), valid_ranges, values)
        counts[list(other_constraints)] = list(map(np.count_nonzero, masks))
    return counts


def _is_checked_by_kernel(constraint: DataConstraint) -> bool:
    """Return whether `check_constraints` gives the same violations as the constraint's `find_violations`."""
    return isinstance(constraint, MultiColumnConstraint) and not isinstance(constraint, NormConstraint)


def _count_column_violations(
    constraints: list[StepConstraint | AllowedValuesConstraint],
    valid_ranges: np.ndarray,
    max_violation_count: int,
    values: np.ndarray,
) -> np.ndarray:
    """Pack step and allowed-values constraints for `_count_invalid_values`, and return its counts."""
    parameters: list[float] = []
    level_arrays = [_NO_LEVELS]
    for constraint in constraints:
        parameters += constraint.columns
        if isinstance(constraint, StepConstraint):
            parameters += 0, constraint.scale, constraint.multiple, constraint.origin, constraint.tolerance
        else:
            parameters += len(constraint.levels), *_NO_GRID
            level_arrays.append(constraint.levels)
    counts = np.zeros(len(constraints), np.int64)
    _count_invalid_values(
        make_read_only_view(values),
        valid_ranges,
        np.array(parameters).reshape(len(constraints), -1),
        np.concatenate(level_arrays),
        max_violation_count,
        np.empty(_BLOCK_ROW_COUNT),
        counts,
    )
    return counts


@jit_no_alloc
def _count_invalid_values(
    values: np.ndarray,
    valid_ranges: np.ndarray,
    parameters: np.ndarray,
    levels: np.ndarray,
    max_violation_count: int,
    buffer: np.ndarray,
    out: np.ndarray,
) -> None:
    """Add to `out[i]` the number of values within `valid_ranges` that violate constraint i, until it has too many.

    `parameters[i]` is (column, level count, scale, multiple, origin, tolerance). A constraint with a level count
    allows that many of the concatenated `levels`, and any other allows a grid.
    """
    for block_start in range(0, len(values), len(buffer)):
        row_count = len(buffer) if block_start + len(buffer) < len(values) else len(values) - block_start
        level_stop = 0
        for index in range(len(parameters)):
            column = np.uint64(parameters[index, 0])
            level_start = level_stop
            level_stop += int(parameters[index, 1])
            if out[index] > max_violation_count:
                continue
            low, high = valid_ranges[0, column], valid_ranges[1, column]
            for row in range(row_count):
                value = values[np.uint64(block_start + row), column]
                buffer[row] = value if (value >= low) & (value <= high) else np.nan
            count = 0
            if level_stop > level_start:
                for row in range(row_count):
                    count += not np.isnan(buffer[row])
                for level in range(level_start, level_stop):
                    for row in range(row_count):
                        count -= buffer[row] == levels[level]
            else:
                scale, multiple = parameters[index, 2], parameters[index, 3]
                origin, tolerance = parameters[index, 4], parameters[index, 5]
                for row in range(row_count):
                    count += is_off_grid(buffer[row], scale, multiple, origin, tolerance)
            out[index] += count


def iter_violation_masks(
    constraints: list[DataConstraint], valid_ranges: np.ndarray, values: Any
) -> Iterator[np.ndarray]:
    """Yield, for each constraint, a boolean mask of the violating rows of a dense or sparse matrix.

    Values outside `valid_ranges` count as missing, except for a RangeConstraint.
    """
    kernel_constraints: dict[int, Any] = {
        index: constraint for index, constraint in enumerate(constraints) if _is_checked_by_kernel(constraint)
    }
    statuses = {}
    if kernel_constraints and isinstance(values, np.ndarray):
        arrays = ConstraintArrays.from_constraints(list(kernel_constraints.values()))
        statuses = dict(zip(kernel_constraints, check_constraints(arrays, values, valid_ranges), strict=True))
    for index, constraint in enumerate(constraints):
        if index in statuses:
            yield statuses[index] == VIOLATED
            continue
        columns = constraint.columns
        extract = _extract_many_columns if len(columns) > MAX_RELATED_COLUMNS else extract_columns
        column_values = extract(values, columns)
        if isinstance(column_values, np.ndarray) and not isinstance(constraint, RangeConstraint):
            for offset in np.isfinite(valid_ranges[:, columns]).any(axis=0).nonzero()[0].tolist():
                low, high = valid_ranges[:, columns[offset]]
                row_values = column_values[offset]
                row_values[(row_values < low) | (row_values > high)] = np.nan
        with np.errstate(all="ignore"):
            is_violated = constraint.find_violations(column_values)
        yield is_violated


def _extract_many_columns(values: Any, columns: list[int]) -> Any:
    """Like `extract_columns`, but a sparse matrix stays sparse and a dense one keeps its memory layout."""
    return (values.take(columns, axis=1) if isinstance(values, np.ndarray) else values[:, columns]).T
