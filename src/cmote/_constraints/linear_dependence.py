"""Find linear dependences among columns, despite missing values, rounding and a few outliers."""

from typing import NamedTuple

import numpy as np

from cmote._constraints.inference_sample import MIN_ROW_COUNT, ROWS_PER_SAMPLE_VIOLATION
from cmote._utils.jit import jit_inline, jit_no_alloc

# The largest fraction of a dependent column's variance that may be unexplained, if its values are:
_EXACT_RESIDUAL = 1e-10  # exact
_ROUNDED_RESIDUAL = 0.01  # rounded to a step
_CONTINUOUS_RESIDUAL = 1e-6  # continuous, but perhaps written with limited digits

_MIN_T_STATISTIC = 6  # for a column to count as a term
_NEGLIGIBLE_COEFFICIENT = 1e-11  # a standardized coefficient that is only floating-point error
_MAX_BLOCK_COUNT = 7
_MAX_BLOCK_ROWS = 512
_MAX_SUBSET_COUNT = 4
_MIN_DEGREES_OF_FREEDOM = 12  # rows in excess of columns
_MAX_WEIGHT = 1000
_MAX_WEIGHT_ERROR = 0.2  # distance of a fitted weight from an integer
_MAX_CANDIDATE_COUNT = 128


class LinearDependence(NamedTuple):
    """Columns, by index, for which Σ weight × value is approximately constant."""

    columns: list[int]
    weights: list[float]


def has_exact_dependence(matrices: np.ndarray) -> bool:
    """Return whether any matrix in a stack, of shape (n_matrices, n_columns, n_rows), has dependent columns."""
    centered = matrices - matrices.sum(axis=2, keepdims=True) / matrices.shape[2]
    grams = centered @ centered.swapaxes(1, 2)
    try:
        residuals = np.linalg.cholesky(grams).diagonal(0, 1, 2) ** 2
    except np.linalg.LinAlgError:
        return True
    return not (residuals > _CONTINUOUS_RESIDUAL * grams.diagonal(0, 1, 2)).all()


class _Block(NamedTuple):
    """Workspace for a block of columns and rows without missing values."""

    columns: np.ndarray
    rows: np.ndarray
    row_mask: np.ndarray
    centered: np.ndarray  # (n_columns, n_rows): the values of one subset of the rows, minus their means
    grams: np.ndarray  # (1 + n_subsets, n_columns, n_columns): the total, then the Gram matrix of each subset


class _Regression(NamedTuple):
    """Workspace for the regressions among the columns of a block."""

    swept: np.ndarray  # the correlation matrix under the sweep operator
    submatrix: np.ndarray  # the part of `swept` for `members`
    members: np.ndarray  # a response column, then its terms
    scales: np.ndarray  # reciprocal standard deviations; 0 for an unusable column


def find_linear_dependences(values: np.ndarray, errors: np.ndarray, may_have_outliers: bool) -> np.ndarray:
    """Return the weights of candidate dependences in `values`, one candidate per row, possibly with duplicates.

    `values` has shape (n_columns, n_rows), and `errors` holds each column's absolute rounding error. Weights are
    integers, except that a dependence between two columns may have any slope: a non-integer one is reported as an
    infinite weight, for the caller to fit.
    """
    column_count, row_count = values.shape
    is_present = np.isfinite(values)
    block = _Block(
        columns=np.empty(column_count, np.int64),
        rows=np.empty(row_count, np.uint64),
        row_mask=np.empty(row_count, bool),
        centered=np.empty((column_count, _MAX_BLOCK_ROWS)),
        grams=np.empty((1 + _MAX_SUBSET_COUNT, column_count, column_count)),
    )
    workspace = _Regression(
        swept=np.empty((column_count, column_count)),
        submatrix=np.empty((column_count, column_count)),
        members=np.empty(column_count, np.int64),
        scales=np.empty(column_count),
    )
    candidates = np.empty((_MAX_CANDIDATE_COUNT, column_count))
    candidate_count = 0
    # Search the columns with the fewest missing values first, so that a dependence among them is not expressed
    # through a column with NaN.
    column_order = np.empty(column_count, np.int64)
    is_pending = np.empty(column_count, bool)
    _order_columns(is_present, np.empty(column_count, np.int64), column_order, is_pending)
    for block_index in range(_MAX_BLOCK_COUNT):
        min_row_fraction = 0.5 if block_index else 1.0
        block_width, block_height = _select_block(is_present, column_order, is_pending, min_row_fraction, block)
        if block_width == 0:
            break
        if block_width == 1:
            continue
        subset_count = 1
        if may_have_outliers:  # One outlier can mask a dependence, so also test disjoint subsets of the rows.
            subset_count = max(min(_MAX_SUBSET_COUNT, block_height // (block_width + _MIN_DEGREES_OF_FREEDOM)), 1)
        subset_size = block_height // subset_count
        _fill_grams(values, block_width, subset_count, subset_size, block)
        columns = block.columns[:block_width]
        for index in range(1 + subset_count if subset_count > 1 else 1):
            gram_row_count = subset_size if index else subset_size * subset_count
            candidate_count = _regress_columns(
                block.grams[index], gram_row_count, columns, errors, workspace, candidates, candidate_count
            )
    return candidates[:candidate_count]


@jit_no_alloc
def _order_columns(is_present: np.ndarray, counts: np.ndarray, order: np.ndarray, is_usable: np.ndarray) -> None:
    """Write each column's number of present values, the stable descending order of those, and which have enough."""
    for column in range(len(is_present)):
        count = 0
        for row in range(is_present.shape[1]):
            count += is_present[column, row]
        counts[column] = count
        is_usable[column] = count >= MIN_ROW_COUNT
        rank = column
        while rank > 0 and counts[order[rank - 1]] < count:
            order[rank] = order[rank - 1]
            rank -= 1
        order[rank] = column


@jit_no_alloc
def _select_block(
    is_present: np.ndarray, column_order: np.ndarray, is_pending: np.ndarray, min_row_fraction: float, out: _Block
) -> tuple[int, int]:
    """Greedily select `out.columns` and `out.rows` without missing values, and return their numbers.

    The block starts with the first pending column, and is empty if there is none. Another column joins it if that
    leaves enough complete rows, and at least `min_row_fraction` of the current ones. Clears `is_pending`.
    """
    column_count = row_count = first_rank = 0
    while not is_pending[column_order[first_rank]]:
        first_rank += 1
        if first_rank == len(column_order):
            return column_count, row_count
    row_mask = out.row_mask
    for row in range(len(row_mask)):
        row_mask[row] = True
    for rank in range(-1, len(column_order)):  # Rank -1 adds the first pending column.
        column = column_order[first_rank if rank < 0 else rank]
        has_value = is_present[column]
        complete_count = 0
        for row in range(len(row_mask)):
            complete_count += row_mask[row] & has_value[row]
        has_enough_rows = (
            (complete_count >= MIN_ROW_COUNT)
            & (complete_count >= column_count + _MIN_DEGREES_OF_FREEDOM)
            & (complete_count >= min_row_fraction * row_count)
        )
        if (rank < 0) | ((rank != first_rank) & has_enough_rows):
            for row in range(len(row_mask)):
                row_mask[row] &= has_value[row]
            out.columns[column_count] = column
            is_pending[column] = False
            column_count += 1
            row_count = complete_count
    row_count = 0
    for row in range(len(row_mask)):
        out.rows[row_count] = row
        row_count += row_mask[row]
    return column_count, row_count if row_count < _MAX_BLOCK_ROWS else _MAX_BLOCK_ROWS


@jit_no_alloc(fastmath={"reassoc", "contract"})
def _fill_grams(values: np.ndarray, column_count: int, subset_count: int, subset_size: int, block: _Block) -> None:
    """Write `block.grams`, in the lower triangles. Subset i consists of `block.rows[i::subset_count]`."""
    centered = block.centered
    for subset in range(subset_count):
        for a in range(column_count):
            column_values = values[block.columns[a]]
            differences = centered[a]
            origin = column_values[block.rows[subset]]  # Subtracting it first makes a constant column exactly 0.
            for row in range(subset_size):
                differences[row] = column_values[block.rows[np.uint64(subset + row * subset_count)]] - origin
            total = 0.0
            for row in range(subset_size):
                total += differences[row]
            for row in range(subset_size):
                differences[row] -= total / subset_size

        gram = block.grams[1 + subset]
        last = column_count - 1
        # Tiles of 2 by 2 products halve the loads. A tile at the edge repeats the last column.
        for a in range(0, column_count, 2):
            next_a = a + (a < last)
            for b in range(0, a + 1, 2):
                next_b = b + (b < last)
                top_left = top_right = bottom_left = bottom_right = 0.0
                for row in range(subset_size):
                    top_left += centered[a, row] * centered[b, row]
                    top_right += centered[a, row] * centered[next_b, row]
                    bottom_left += centered[next_a, row] * centered[b, row]
                    bottom_right += centered[next_a, row] * centered[next_b, row]
                gram[a, b], gram[a, next_b] = top_left, top_right
                gram[next_a, b], gram[next_a, next_b] = bottom_left, bottom_right
        for a in range(column_count):
            for b in range(a + 1):
                block.grams[0, a, b] = gram[a, b] + (block.grams[0, a, b] if subset else 0.0)


@jit_no_alloc
def _regress_columns(
    gram: np.ndarray,
    row_count: int,
    columns: np.ndarray,
    errors: np.ndarray,
    workspace: _Regression,
    out: np.ndarray,
    out_count: int,
) -> int:
    """Append to `out` the weights of each column that earlier columns explain, and return the new `out_count`.

    Columns are taken by increasing variance, so that terms precede their totals. The regressions use the sweep
    operator (Goodnight, 1979) on the correlation matrix: a swept column has a negative diagonal entry, and its row
    holds its coefficients. Only the lower triangle of `gram` is read, and its diagonal is overwritten.
    """
    column_count = len(columns)
    swept, submatrix, members, scales = workspace
    for a in range(column_count):
        scales[a] = np.sqrt(row_count / gram[a, a]) if 0 < gram[a, a] < np.inf else 0.0
        row_scale = scales[a] / row_count
        for b in range(a + 1):
            swept[a, b] = swept[b, a] = gram[a, b] * row_scale * scales[b] if (row_scale > 0) & (scales[b] > 0) else 0.0
    for _ in range(column_count):
        response = 0
        for a in range(column_count):
            response = a if gram[a, a] < gram[response, response] else response
        gram[response, response] = np.inf
        residual = swept[response, response]
        if (residual < _ROUNDED_RESIDUAL) & (scales[response] > 0) & (out_count < len(out)):
            members[0] = response
            member_count = 1
            error = errors[columns[response]] * scales[response]
            for a in range(column_count):
                if (swept[a, a] < 0) & (a != response):
                    error += abs(swept[a, response]) * errors[columns[a]] * scales[a]
                    members[member_count] = a
                    member_count += abs(swept[a, response]) > _NEGLIGIBLE_COEFFICIENT
            if residual < error * error + _EXACT_RESIDUAL:
                for a in range(member_count):
                    for b in range(member_count):
                        submatrix[a, b] = swept[members[a], members[b]]
                out_count += _extract_weights(
                    submatrix, members, member_count, row_count, columns, scales, out[out_count]
                )
        if residual > _EXACT_RESIDUAL:
            _sweep_pivot(swept, response, column_count)
    return out_count


@jit_inline
def _sweep_pivot(matrix: np.ndarray, pivot: int, column_count: int) -> None:
    """Add column `pivot` to the regression in place or, if it is already swept, remove it."""
    pivot_row = matrix[pivot]
    reciprocal = 1 / matrix[pivot, pivot]
    for a in range(column_count):
        row = matrix[a]
        factor = pivot_row[a] * reciprocal if a != pivot else 0.0
        for b in range(column_count if factor else 0):
            row[b] -= factor * pivot_row[b]
    for a in range(column_count):
        pivot_row[a] = matrix[a, pivot] = pivot_row[a] * abs(reciprocal)
    pivot_row[pivot] = -reciprocal


@jit_inline
def _extract_weights(
    swept: np.ndarray,
    members: np.ndarray,
    member_count: int,
    row_count: int,
    columns: np.ndarray,
    scales: np.ndarray,
    out: np.ndarray,
) -> bool:
    """Drop insignificant terms by backward elimination, and write the rest to `out` as multiples of the smallest.

    `swept` is the submatrix for `members`: the response, then its terms. It shrinks as terms are dropped. A weight
    that is not close to an integer is written as ±infinity. Return whether the weights are usable: they are all
    integers, or there is only one term.
    """
    while True:
        weakest_term = 0
        min_contribution = np.inf  # the increase in the residual if the weakest term is dropped
        min_slope = scales[members[0]]
        for term in range(1, member_count):
            coefficient = swept[0, term]
            contribution = coefficient * coefficient / -swept[term, term]
            if contribution < min_contribution:
                weakest_term = term
                min_contribution = contribution
            slope = abs(coefficient) * scales[members[term]]
            min_slope = slope if slope < min_slope else min_slope
        variance = (abs(swept[0, 0]) + _EXACT_RESIDUAL / 100) / (row_count - member_count - 3)
        if not min_contribution < _MIN_T_STATISTIC**2 * variance:
            break
        _sweep_pivot(swept, weakest_term, member_count)
        member_count -= 1  # The last member replaces the weakest.
        members[weakest_term] = members[member_count]
        for a in range(member_count):
            source = member_count if a == weakest_term else a
            swept[weakest_term, a] = swept[a, weakest_term] = swept[member_count, source]
    for a in range(len(out)):
        out[a] = 0
    has_integer_weights = member_count > 1
    relative_error = 5 * np.sqrt(variance / min_contribution) + 2 * abs(swept[0, 0])
    for term in range(member_count):
        weight = (swept[0, term] if term else -1) * scales[members[term]] / min_slope
        tolerance = abs(weight) * relative_error + 1e-4
        tolerance = tolerance if tolerance < _MAX_WEIGHT_ERROR else _MAX_WEIGHT_ERROR
        is_integer = (abs(weight - np.rint(weight)) <= tolerance) & (abs(weight) <= _MAX_WEIGHT)
        has_integer_weights &= is_integer
        out[columns[members[term]]] = np.rint(weight) if is_integer else np.inf * weight
    return has_integer_weights | (member_count == 2)


def fit_slope(x: np.ndarray, y: np.ndarray) -> float:
    """Return the least-squares slope of `y` on `x`, refitted without the worst 2% of the rows and then rounded.

    BLAS is avoided, because its last bits depend on its thread count.
    """
    for _ in range(2):
        x = x - x.mean()
        y = y - y.mean()
        slope = float((x * y).sum() / (x * x).sum())
        residuals = y - slope * x
        standard_error = residuals.std() / (x * x).sum() ** 0.5
        inliers = abs(residuals).argsort(kind="stable")[: len(x) - len(x) // ROWS_PER_SAMPLE_VIOLATION]
        x, y = x[inliers], y[inliers]
    return round_to_fewest_digits(slope, 3 * float(standard_error))


def round_to_fewest_digits(number: float, tolerance: float) -> float:
    """Round `number` to the fewest significant digits that keep it within `tolerance`.

    >>> round_to_fewest_digits(1.79993, 0.001)
    1.8
    """
    candidates = (float(f"{number:.{digits}g}") for digits in range(1, 15))
    return next((rounded for rounded in candidates if abs(rounded - number) <= tolerance), number)
