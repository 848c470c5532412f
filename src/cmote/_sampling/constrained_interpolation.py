"""Interpolation under single-column constraints: ranges, step sizes and point masses.

`column_constraints` arrays are described in `cmote._constraints.constraint_set`.
"""

from typing import Any

import numpy as np

from cmote._constraints.constraint_set import HIGH, LOW, MULTIPLE, POINT_MASS, SCALE
from cmote._tables.dense import densify
from cmote._utils.jit import jit_inline, jit_no_alloc

EMPTY_MATRIX = np.empty((0, 0))  # Stands for None in a kernel argument, so that there is one signature.
_GRID_TOLERANCE = 2.0**-22  # relative; covers float32
_OFF_GRID_SUBDIVISIONS = 1e6


@jit_inline
def round_to_step(value: float, origin: float, column_constraints: np.ndarray, column: int) -> float:
    """Return the value nearest to `value` that is an integer number of the column's steps from `origin`."""
    scale = column_constraints[SCALE, column]
    multiple = column_constraints[MULTIPLE, column]
    if not scale:
        return value
    step_count = np.rint((value - origin) * scale / multiple)
    # An origin that violates the step, such as 12.37 among integers, passes its fraction on.
    is_on_grid = abs(origin * scale - np.rint(origin * scale)) <= _GRID_TOLERANCE * abs(origin * scale)
    subdivisions = 1.0 if is_on_grid else _OFF_GRID_SUBDIVISIONS
    tick_count = np.rint(origin * scale * subdivisions) + step_count * multiple * subdivisions
    # Dividing last gives the float with the shortest decimal representation.
    return tick_count / (scale * subdivisions) if step_count else origin


@jit_inline
def interpolate_constrained_value(
    a: float, b: float, step: float, offset: float, column_constraints: np.ndarray, column: int
) -> float:
    """Return a + step × (b − a) + offset, rounded to the column's step; `a` is the nearer parent's value.

    Return `a` instead if either parent's value, or the result, is the point mass or is out of range.
    """
    low = column_constraints[LOW, column]
    high = column_constraints[HIGH, column]
    point_mass = column_constraints[POINT_MASS, column]
    value = a + (0.0 if np.isnan(b) else step * (b - a)) + offset
    if (offset != 0) & ((value < low) | (value > high)):
        # Reflect an out-of-range value toward `a`; clipping would create a point mass at the bound.
        bound = low if value < low else high
        value = bound + (a - bound) * ((value - bound) / (value - a))
    value = round_to_step(value, a, column_constraints, column)
    is_a_regular = (a >= low) & (a <= high) & (a != point_mass)
    is_b_regular = (b != point_mass) & (not b < low) & (not b > high)  # true for NaN
    return value if is_a_regular & is_b_regular & (value != point_mass) & (value >= low) & (value <= high) else a


@jit_no_alloc
def interpolate_constrained_rows(
    parent_values: np.ndarray,
    nearer: np.ndarray,
    farther: np.ndarray,
    steps: np.ndarray,
    offsets: np.ndarray,
    column_constraints: np.ndarray,
    out: np.ndarray,
) -> None:
    """Fill `out`, of shape (n_rows, n_columns), with `interpolate_constrained_value` of each row's parents."""
    for row in range(len(out)):
        near, far = parent_values[nearer[row]], parent_values[farther[row]]
        step = steps[row]
        new_row = out[row]
        if len(offsets):
            for column in range(len(near)):
                new_row[column] = interpolate_constrained_value(
                    near[column], far[column], step, offsets[row, column], column_constraints, column
                )
        else:  # The constant offset removes the reflection, and its division, from this loop.
            for column in range(len(near)):
                new_row[column] = interpolate_constrained_value(
                    near[column], far[column], step, 0.0, column_constraints, column
                )


def densify_offsets(offsets: Any, columns: Any) -> np.ndarray:
    """Return `columns` of a dense or sparse offset matrix as a C-ordered array, or EMPTY_MATRIX for None."""
    return EMPTY_MATRIX if offsets is None else np.ascontiguousarray(densify(offsets[:, columns]))
