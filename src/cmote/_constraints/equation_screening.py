"""Reject candidate equalities at their first counterexamples, before a target or a constant is fitted."""

import numpy as np

from cmote._utils.jit import jit_inline, jit_no_alloc


def screen_candidates(
    candidates: np.ndarray,
    values: np.ndarray,
    logarithms: np.ndarray | None,
    steps: np.ndarray,
    relative_error: float,
    max_violation_count: int,
) -> np.ndarray:
    """Return the distinct rows of `candidates` that might hold for some constant, with any column as the target.

    Each candidate holds the weights of a sum of `values` or, for a product, of their `logarithms`; both have shape
    (n_columns, n_rows). The errors allowed here are at least those of `Rounding.ALL`, so no equality is lost.
    """
    is_product = logarithms is not None
    is_possible = np.empty(len(candidates), bool)
    term_columns = np.empty(len(values), np.int64)
    summands = logarithms if is_product else values
    _mark_possible(
        candidates, values, summands, is_product, steps, relative_error, max_violation_count, term_columns, is_possible
    )
    return candidates[is_possible]


@jit_no_alloc
def _mark_possible(
    candidates: np.ndarray,
    values: np.ndarray,
    summands: np.ndarray,
    is_product: bool,
    steps: np.ndarray,
    relative_error: float,
    max_violation_count: int,
    term_columns: np.ndarray,
    out: np.ndarray,
) -> None:
    """Set `out[i]` unless candidate i has too many violations, or repeats an earlier candidate.

    Each row confines the constant to an interval. A run of rows whose intervals do not intersect contains a violation.
    """
    for index in range(len(candidates)):
        weights = candidates[index]
        term_count = 0
        for column in range(len(weights)):
            term_columns[term_count] = column
            term_count += weights[column] != 0
        out[index] = True
        for earlier in range(index):
            match_count = 0
            while match_count < len(weights) and candidates[earlier, match_count] == weights[match_count]:
                match_count += 1
            out[index] &= match_count < len(weights)
        if out[index] & np.isinf(weights[term_columns[0]] + weights[term_columns[1]]):
            x, y = term_columns[0], term_columns[1]
            out[index] = is_product or _may_be_collinear(
                values[x], values[y], steps[x], steps[y], relative_error, max_violation_count
            )
            continue
        violation_count = row = 0
        low, high = -np.inf, np.inf
        while out[index] & (row < values.shape[1]):
            total = tolerance = target_error = total_magnitude = 0.0
            for term in range(term_count):
                column = term_columns[term]
                magnitude = abs(values[column, row])
                factor = abs(weights[column]) / magnitude if is_product else abs(weights[column])
                rounding_error = factor * steps[column] / 2
                total += weights[column] * summands[column, row]
                tolerance += rounding_error + factor * magnitude * relative_error
                target_error = rounding_error if rounding_error > target_error else target_error
                total_magnitude += magnitude
            row += 1
            tolerance += target_error  # The target may be off by a whole step.
            if is_product:  # −log(1 − e) ≤ e / (1 − e)
                tolerance = tolerance / (1 - tolerance) if tolerance < 1 else np.inf
            if total_magnitude > 0:  # A constant sum exempts an all-zero row. Comparisons skip NaN.
                low = total - tolerance if total - tolerance > low else low
                high = total + tolerance if total + tolerance < high else high
            if low > high:
                violation_count += 1
                out[index] = violation_count <= max_violation_count
                low, high = -np.inf, np.inf


@jit_inline
def _may_be_collinear(
    x: np.ndarray, y: np.ndarray, x_step: float, y_step: float, relative_error: float, max_violation_count: int
) -> bool:
    """Return whether at most `max_violation_count` disjoint triples of rows prove that no line fits `x` and `y`."""
    violation_count = 0
    for row in range(0, len(x) - 2, 3):
        x1, x2 = x[row + 1] - x[row], x[row + 2] - x[row]
        y1, y2 = y[row + 1] - y[row], y[row + 2] - y[row]
        # Each difference can be off by twice the error of a value, which is at most one step.
        x_error = 2 * (x_step + relative_error * (abs(x[row]) + abs(x1) + abs(x2)))
        y_error = 2 * (y_step + relative_error * (abs(y[row]) + abs(y1) + abs(y2)))
        tolerance = x_error * (abs(y1) + abs(y2) + y_error) + y_error * (abs(x1) + abs(x2) + x_error)
        violation_count += abs(x1 * y2 - x2 * y1) > tolerance
    return violation_count <= max_violation_count
