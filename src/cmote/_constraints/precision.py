"""Detect float64 columns whose decimals were once stored as float32, such as 3.0999999 for 3.1."""

import numpy as np

from cmote._utils.jit import jit_no_alloc

FLOAT32_TOLERANCE = float(np.finfo(np.float32).eps)
FLOAT64_TOLERANCE = 1e-14
MAX_SCALE = 1e6  # More than 6 decimals indicate a truncated float, not a discrete unit.
MAX_STEP_ERROR = 1 / 8  # Float error as a fraction of a step. With more, any value would appear to be on the grid.
_MAX_FLOAT32_SCALE = 1e4  # A float32 with more decimals is a measurement, and rounding it gains nothing.
_MIN_DISTINCT_COUNT = 6  # Fewer values can be near a fine grid by chance.


def find_float32_decimal_columns(column_values: np.ndarray) -> list[int]:
    """Return the indices of the columns that lie on a decimal grid at the precision of float32, but not of float64.

    `column_values` has shape (n_columns, n_rows).

    >>> decimals = np.array([3.1, 0.7, 12.45, 8.0, 5.3, 9.99])
    >>> find_float32_decimal_columns(np.array([decimals, decimals.astype(np.float32), np.sqrt(decimals)]))
    [1]
    """
    is_match = np.zeros(len(column_values), bool)
    _mark_float32_decimals(column_values, is_match)
    return [
        index for index in is_match.nonzero()[0].tolist() if len(np.unique(column_values[index])) >= _MIN_DISTINCT_COUNT
    ]


@jit_no_alloc
def _mark_float32_decimals(column_values: np.ndarray, out: np.ndarray) -> None:
    """Set `out[column]` if the coarsest grid that fits the column as float32 does not fit it as float64."""
    for column in range(len(column_values)):
        scale = 1.0
        is_on_grid = False
        while (not is_on_grid) & (scale <= _MAX_FLOAT32_SCALE):
            is_on_grid = True
            is_inexact = False
            row = 0
            while is_on_grid & (row < column_values.shape[1]):
                step_count = abs(column_values[column, row]) * scale
                error = abs(step_count - np.rint(step_count))
                tolerance = FLOAT32_TOLERANCE * step_count
                is_on_grid = not ((error > tolerance) | (tolerance > MAX_STEP_ERROR))  # true for NaN
                is_inexact |= error > FLOAT64_TOLERANCE * step_count
                row += 1
            out[column] = is_on_grid & is_inexact
            scale *= 10
