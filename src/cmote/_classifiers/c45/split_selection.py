"""Selection of a node's split by gain ratio.

Names that end in `_bits` hold sums of x·log₂x terms over weights, that is, entropies multiplied by a weight.
"""

import math
from typing import NamedTuple

import numpy as np

from cmote._classifiers.c45.nodes import EPSILON, NUMERIC_COLUMN, TrainingArrays, is_greater, is_greater_or_close
from cmote._classifiers.c45.partitioning import RowIndexBuffer, fill_zeros
from cmote._utils.jit import jit_inline

MIN_VALUE_DIFFERENCE = 1e-5  # no threshold is placed between values that are closer than this
# Each side of a numeric split needs this fraction of the mean class weight, at least `min_leaf` and at most the cap.
_MIN_SIDE_FRACTION = 0.1
_MIN_SIDE_WEIGHT_CAP = 25.0
_MEAN_GAIN_TOLERANCE = 1e-3
_HIGH_CARDINALITY_RATIO = 0.3  # categories per training row at which a column is excluded from the mean gain
_MAX_CASTABLE_FLOAT = 1e18  # fits in int64
_NO_GAIN = -math.inf  # the gain of a column that has no valid split
_NOT_EXHAUSTED = 2**62
_CANDIDATE_DTYPE = np.dtype([("gain", "f8"), ("gain_ratio", "f8"), ("midpoint", "f8")])


class SplitWorkspace(NamedTuple):
    """Lookup tables and temporary arrays for split selection.

    All categorical columns share one histogram, in which each has a bin per category and then one for missing values.
    """

    xlogx_table: np.ndarray  # (n_rows + 1,): x·log₂x for integer x
    row_weights: np.ndarray  # (n_rows,): at the current node
    class_weights: np.ndarray  # (n_classes,): at the current node
    non_missing_class_weights: np.ndarray  # (n_classes,): of the rows that have a value in the current column
    left_class_weights: np.ndarray  # (n_classes,): of the rows below a threshold; all zero between uses
    side_counts: np.ndarray  # (n_classes, 2): the number of rows below and above a threshold
    candidates: np.ndarray  # (n_columns,): the best split of each column
    categorical_columns: np.ndarray  # (n_categorical,): column indices
    bin_offsets: np.ndarray  # (n_categorical + 1,): the first bin of each categorical column
    row_bins: np.ndarray  # (n_rows, n_categorical)
    histogram: np.ndarray  # (n_bins, n_classes): weights; all zero between uses
    exhausted_depths: np.ndarray  # (n_categorical,): the depth on the current path at which a column had no valid split
    active_indices: np.ndarray  # (n_categorical,): indices into `categorical_columns` of those not exhausted


def allocate_workspace(data: TrainingArrays) -> SplitWorkspace:
    """Return a workspace for `data`. `initialize_workspace` must fill its lookup tables."""
    column_count, row_count = data.columns.shape
    categorical_columns = (data.category_counts != NUMERIC_COLUMN).nonzero()[0]
    categorical_count = len(categorical_columns)
    bin_count = sum(data.category_counts.tolist()) + column_count  # a numeric column adds NUMERIC_COLUMN + 1 = 0
    return SplitWorkspace(
        xlogx_table=np.empty(row_count + 1),
        row_weights=np.empty(row_count),
        class_weights=np.empty(data.class_count),
        non_missing_class_weights=np.empty(data.class_count),
        left_class_weights=np.zeros(data.class_count),
        side_counts=np.empty((data.class_count, 2), np.uint32),
        candidates=np.empty(column_count, _CANDIDATE_DTYPE),
        categorical_columns=categorical_columns,
        bin_offsets=np.empty(categorical_count + 1, np.int64),
        row_bins=np.empty((row_count, categorical_count), np.uint32),
        histogram=np.zeros((bin_count, data.class_count)),
        exhausted_depths=np.zeros(categorical_count, np.int64),
        active_indices=np.empty(categorical_count, np.uint32),
    )


@jit_inline
def _compute_xlogx(x: float) -> float:
    """Return x·log₂x, or 0 if `x` is below `EPSILON`."""
    return 0.0 if x < EPSILON else x * math.log2(x)


@jit_inline
def initialize_workspace(data: TrainingArrays, workspace: SplitWorkspace) -> None:
    """Fill the x·log₂x table, and assign every categorical value to its histogram bin."""
    for x in range(len(workspace.xlogx_table)):
        workspace.xlogx_table[x] = _compute_xlogx(float(x))
    workspace.bin_offsets[0] = 0
    for categorical_index, column in enumerate(workspace.categorical_columns):
        first_bin = workspace.bin_offsets[categorical_index]
        category_count = data.category_counts[column]
        values = data.columns[column]
        workspace.bin_offsets[categorical_index + 1] = first_bin + category_count + 1
        for row in range(len(values)):
            is_present = not np.isnan(values[row])
            workspace.row_bins[row, categorical_index] = first_bin + (
                int(values[row]) if is_present else category_count
            )


@jit_inline
def _get_xlogx(x: float, table: np.ndarray) -> float:
    """Return x·log₂x, from `table` if `x` is an integer in its range."""
    index = np.uint64(np.int64(x if x < _MAX_CASTABLE_FLOAT else 0.0))
    if index < np.uint64(len(table)) and np.int64(index) == x:
        return table[index]
    return _compute_xlogx(x)


@jit_inline
def _compute_entropy_bits(class_weights: np.ndarray, total_weight: float, table: np.ndarray) -> float:
    """Return the entropy of the class distribution, multiplied by `total_weight`."""
    bits = _get_xlogx(total_weight, table)
    for class_weight in class_weights:
        bits -= _get_xlogx(class_weight, table)
    return bits


@jit_inline
def _set_candidate_gain(
    candidate: np.void,
    gain: float,
    branch_bits: float,
    non_missing_weight: float,
    total_weight: float,
    table: np.ndarray,
) -> None:
    """Store `gain` and the gain ratio in `candidate`. `branch_bits` is the sum of x·log₂x over the branch weights."""
    split_bits = _get_xlogx(total_weight, table) - branch_bits - _get_xlogx(total_weight - non_missing_weight, table)
    candidate["gain"] = gain
    candidate["gain_ratio"] = 0.0 if abs(split_bits) < EPSILON else gain / (split_bits / total_weight)


@jit_inline
def _evaluate_categorical_columns(
    data: TrainingArrays, row_buffer: RowIndexBuffer, workspace: SplitWorkspace, node: np.void, min_leaf: float
) -> None:
    """Compute the candidate split of every categorical column that is not exhausted at `node`."""
    rows = row_buffer.index_lists[0, node["start"] : node["stop"]]
    weights = row_buffer.weights[node["start"] : node["stop"]]
    active_count = 0
    for categorical_index in range(len(workspace.categorical_columns)):
        # The tree grows depth first, so a depth that is not above this node's was recorded on another path.
        if workspace.exhausted_depths[categorical_index] >= node["depth"]:
            workspace.active_indices[active_count] = categorical_index
            active_count += 1
    if active_count == 0:
        return
    active_indices = workspace.active_indices[:active_count]
    # One pass updates the bins of all columns, so that consecutive additions do not depend on each other.
    for index in range(len(rows)):
        bins = workspace.row_bins[rows[index]]
        label = data.labels[rows[index]]
        weight = weights[index]
        for categorical_index in active_indices:
            workspace.histogram[bins[categorical_index], label] += weight
    for categorical_index in active_indices:
        is_valid = _evaluate_categorical_column(workspace, rows, categorical_index, node["weight"], min_leaf)
        # Branch weights only decrease with depth, so a column without a valid split has none in this subtree.
        workspace.exhausted_depths[categorical_index] = _NOT_EXHAUSTED if is_valid else node["depth"]


@jit_inline
def _evaluate_categorical_column(
    workspace: SplitWorkspace, rows: np.ndarray, categorical_index: int, total_weight: float, min_leaf: float
) -> bool:
    """Compute one column's candidate split from its histogram bins, and reset the bins to zero.

    Return whether the split is valid, which requires two branches with a weight of at least `min_leaf`.
    """
    table = workspace.xlogx_table
    first_bin = workspace.bin_offsets[categorical_index]
    missing_bin = workspace.bin_offsets[categorical_index + 1] - 1
    category_count = missing_bin - first_bin
    fill_zeros(workspace.histogram[missing_bin])
    fill_zeros(workspace.non_missing_class_weights)
    non_missing_weight = conditional_bits = branch_bits = 0.0
    large_branch_count = 0
    # With fewer rows than categories, visit only the rows' bins. A revisited bin is already zero and adds nothing.
    iterates_over_rows = len(rows) < category_count
    for index in range(len(rows) if iterates_over_rows else category_count):
        bin_index = workspace.row_bins[rows[index], categorical_index] if iterates_over_rows else first_bin + index
        class_weights = workspace.histogram[np.uint64(bin_index)]
        branch_weight = 0.0
        for label in range(len(class_weights)):
            if class_weights[label] > 0:
                branch_weight += class_weights[label]
                conditional_bits -= _get_xlogx(class_weights[label], table)
                workspace.non_missing_class_weights[label] += class_weights[label]
                class_weights[label] = 0.0
        non_missing_weight += branch_weight
        large_branch_count += is_greater_or_close(branch_weight, min_leaf)
        bits = _get_xlogx(branch_weight, table)
        branch_bits += bits
        conditional_bits += bits
    is_valid = large_branch_count >= 2
    if is_valid:
        parent_bits = _compute_entropy_bits(workspace.non_missing_class_weights, non_missing_weight, table)
        gain = (parent_bits - conditional_bits) / total_weight
        gain = 0.0 if abs(gain * non_missing_weight) < EPSILON else gain
        candidate = workspace.candidates[workspace.categorical_columns[categorical_index]]
        _set_candidate_gain(candidate, gain, branch_bits, non_missing_weight, total_weight, table)
    return is_valid


@jit_inline
def _find_weighted_threshold(
    values: np.ndarray,
    labels: np.ndarray,
    workspace: SplitWorkspace,
    rows: np.ndarray,
    non_missing_weight: float,
    min_side_weight: float,
    min_improvement: float,
) -> tuple[int, float, int, float]:
    """Find the binary split of the sorted `rows` with the largest information gain.

    Return the number of valid thresholds and, for the best one, its gain in bits and the row count and weight on its
    left. A later threshold replaces the best only if it gains over `min_improvement` bits more.
    """
    table = workspace.xlogx_table
    class_weights = workspace.non_missing_class_weights
    left_class_weights = workspace.left_class_weights
    parent_bits = _compute_entropy_bits(class_weights, non_missing_weight, table)
    best_bits = best_left_weight = left_weight = 0.0
    threshold_count = best_left_count = 0
    previous_value = math.inf
    for left_count, row in enumerate(rows):
        value = values[row]
        if (
            previous_value + MIN_VALUE_DIFFERENCE < value
            and is_greater_or_close(left_weight, min_side_weight)
            and is_greater_or_close(non_missing_weight - left_weight, min_side_weight)
        ):
            threshold_count += 1
            bits = parent_bits - _get_xlogx(left_weight, table) - _get_xlogx(non_missing_weight - left_weight, table)
            for label in range(len(class_weights)):
                left_bits = _get_xlogx(left_class_weights[label], table)
                right_bits = _get_xlogx(class_weights[label] - left_class_weights[label], table)
                bits += left_bits + right_bits
            if bits - best_bits > min_improvement:
                best_bits = bits
                best_left_count = left_count
                best_left_weight = left_weight
        left_class_weights[labels[row]] += workspace.row_weights[row]
        left_weight += workspace.row_weights[row]
        previous_value = value
    fill_zeros(left_class_weights)
    return threshold_count, best_bits, best_left_count, best_left_weight


@jit_inline
def _find_unweighted_threshold(
    values: np.ndarray,
    labels: np.ndarray,
    workspace: SplitWorkspace,
    rows: np.ndarray,
    min_side_weight: float,
    min_improvement: float,
) -> tuple[int, float, int, float]:
    """Return the result of `_find_weighted_threshold` for rows that all have weight 1.

    This is faster, because moving a row changes only the terms of its class, and all terms are in the lookup table.
    """
    table = workspace.xlogx_table
    side_counts = workspace.side_counts
    # Unsigned indices spare numba the check for negative ones.
    row_count = np.uint64(len(rows))
    one = np.uint64(1)
    for label in range(len(side_counts)):
        side_counts[label, 0] = 0
        side_counts[label, 1] = workspace.non_missing_class_weights[label]
    min_side_count = np.uint64(math.floor(min_side_weight - EPSILON) + 1)
    class_bits = table[row_count]
    best_bits = 0.0
    threshold_count = best_left_count = 0
    previous_value = values[rows[0]]
    for left_count in range(one, row_count - min_side_count + one):
        class_sides = side_counts[labels[rows[left_count - one]]]
        value = values[rows[left_count]]
        class_left = np.uint64(class_sides[0])
        class_right = np.uint64(class_sides[1])
        class_bits += (table[class_left + one] - table[class_left]) - (table[class_right] - table[class_right - one])
        class_sides[0] = class_left + one
        class_sides[1] = class_right - one
        bits = class_bits - (table[left_count] + table[row_count - left_count])
        is_valid = (previous_value + MIN_VALUE_DIFFERENCE < value) & (left_count >= min_side_count)
        threshold_count += is_valid
        if bits * is_valid - best_bits > min_improvement:
            best_bits = bits
            best_left_count = int(np.int64(left_count))
        previous_value = value
    return threshold_count, best_bits, best_left_count, float(best_left_count)


@jit_inline
def _evaluate_numeric_column(
    data: TrainingArrays,
    workspace: SplitWorkspace,
    rows: np.ndarray,
    column: int,
    total_weight: float,
    min_leaf: float,
    is_weighted: bool,
) -> None:
    """Compute the candidate split of a numeric `column`. `rows` must be sorted by it, with missing values last."""
    values = data.columns[column]
    table = workspace.xlogx_table
    class_weights = workspace.non_missing_class_weights
    for label in range(len(class_weights)):
        class_weights[label] = workspace.class_weights[label]
    non_missing_count = len(rows)
    non_missing_weight = total_weight
    while non_missing_count > 0 and math.isnan(values[rows[non_missing_count - 1]]):
        non_missing_count -= 1
        row = rows[non_missing_count]
        class_weights[data.labels[row]] -= workspace.row_weights[row]
        non_missing_weight -= workspace.row_weights[row]

    min_side_weight = _MIN_SIDE_FRACTION * non_missing_weight / data.class_count
    if is_greater_or_close(min_leaf, min_side_weight):
        min_side_weight = min_leaf
    elif min_side_weight > _MIN_SIDE_WEIGHT_CAP:
        min_side_weight = _MIN_SIDE_WEIGHT_CAP
    has_too_few_rows = is_greater(2 * min_side_weight, float(non_missing_count))
    if has_too_few_rows or values[rows[0]] == values[rows[non_missing_count - 1]]:
        return

    rows = rows[:non_missing_count]
    min_improvement = EPSILON * total_weight
    if is_weighted:
        threshold_count, gain_bits, left_count, left_weight = _find_weighted_threshold(
            values, data.labels, workspace, rows, non_missing_weight, min_side_weight, min_improvement
        )
    else:
        threshold_count, gain_bits, left_count, left_weight = _find_unweighted_threshold(
            values, data.labels, workspace, rows, min_side_weight, min_improvement
        )
    # The minimum description length correction: choosing one of n thresholds costs log₂n bits.
    gain = (gain_bits - math.log2(float(threshold_count))) / total_weight if threshold_count else 0.0
    if gain >= EPSILON:
        candidate = workspace.candidates[column]
        branch_bits = _get_xlogx(left_weight, table) + _get_xlogx(non_missing_weight - left_weight, table)
        _set_candidate_gain(candidate, gain, branch_bits, non_missing_weight, total_weight, table)
        left_value = values[rows[left_count - 1]]
        right_value = values[rows[left_count]]
        midpoint = left_value / 2 + right_value / 2  # their sum could overflow
        candidate["midpoint"] = midpoint if midpoint < right_value else left_value


@jit_inline
def _compute_mean_gain(data: TrainingArrays, candidates: np.ndarray) -> float:
    """Return the mean gain of the valid candidates, or infinity if there are none.

    High-cardinality categorical columns are excluded, unless all columns are of that kind.
    """
    cardinality_limit = _HIGH_CARDINALITY_RATIO * len(data.labels)
    are_all_high_cardinality = True
    for category_count in data.category_counts:
        are_all_high_cardinality &= is_greater_or_close(float(category_count), cardinality_limit)
    gain_sum = 0.0
    gain_count = 0
    for column in range(len(candidates)):
        is_high_cardinality = is_greater_or_close(float(data.category_counts[column]), cardinality_limit)
        if candidates[column]["gain"] > _NO_GAIN and (are_all_high_cardinality or not is_high_cardinality):
            gain_sum += candidates[column]["gain"]
            gain_count += 1
    return gain_sum / gain_count if gain_count else math.inf


@jit_inline
def _find_largest_value_up_to(limit: float, values: np.ndarray, sort_order: np.ndarray) -> float:
    """Return the largest of `values` that does not exceed `limit`, by binary search through `sort_order`."""
    low = 0
    high = len(sort_order)
    while high - low > 1:
        middle = (low + high) >> 1
        if values[sort_order[middle]] <= limit:
            low = middle
        else:
            high = middle
    return values[sort_order[low]]


@jit_inline
def select_split(
    data: TrainingArrays,
    row_buffer: RowIndexBuffer,
    workspace: SplitWorkspace,
    sort_orders: np.ndarray,
    node: np.void,
    min_leaf: float,
) -> None:
    """Set the column, threshold and child count of `node` to its best split, or leave them if there is none.

    The best split has the highest gain ratio among those with at least the mean gain. `sort_orders` has shape
    (n_numeric_columns, n_rows), and sorts the full training set by each numeric column.
    """
    start = node["start"]
    stop = node["stop"]
    candidates = workspace.candidates
    is_weighted = False
    if len(sort_orders):  # only numeric columns read `row_weights`
        for offset in range(start, stop):
            workspace.row_weights[row_buffer.index_lists[0, offset]] = row_buffer.weights[offset]
            is_weighted |= row_buffer.weights[offset] != 1
    list_index = 0
    for column in range(len(candidates)):
        candidates[column]["gain"] = _NO_GAIN
        if data.category_counts[column] == NUMERIC_COLUMN:
            list_index += 1
            sorted_rows = row_buffer.index_lists[list_index, start:stop]
            _evaluate_numeric_column(data, workspace, sorted_rows, column, node["weight"], min_leaf, is_weighted)
    _evaluate_categorical_columns(data, row_buffer, workspace, node, min_leaf)

    min_gain = _compute_mean_gain(data, candidates) - _MEAN_GAIN_TOLERANCE
    best_ratio = 0.0
    for column in range(len(candidates)):
        if candidates[column]["gain"] >= min_gain and is_greater(candidates[column]["gain_ratio"], best_ratio):
            best_ratio = candidates[column]["gain_ratio"]
            node["column"] = column
            node["child_count"] = data.category_counts[column]
            node["threshold"] = 0.0
    # A numeric split is binary, and its threshold is a value that occurs in the training set.
    for numeric_index in range(len(sort_orders)):
        column = row_buffer.sorted_columns[numeric_index]
        if best_ratio > 0 and column == node["column"]:
            node["child_count"] = 2
            node["threshold"] = _find_largest_value_up_to(
                candidates[column]["midpoint"], data.columns[column], sort_orders[numeric_index]
            )
