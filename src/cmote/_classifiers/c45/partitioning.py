"""Partitioning of the training rows among the nodes of a tree.

A node's rows are a contiguous range of a `RowIndexBuffer`. Index list 0 holds them alongside their weights. While the
tree grows, one more list per numeric column holds the same rows sorted by that column. Partitioning is stable, so each
column is sorted only once.
"""

from typing import NamedTuple

import numpy as np

from cmote._classifiers.c45.nodes import EPSILON, NUMERIC_COLUMN, TrainingArrays, select_branch
from cmote._utils.jit import jit_inline


class RowIndexBuffer(NamedTuple):
    """The row indices and weights of the nodes being processed, and the workspace for partitioning them."""

    index_lists: np.ndarray  # (1 + n_sorted_columns, capacity): row indices
    weights: np.ndarray  # (capacity,): aligned with index list 0
    sorted_columns: np.ndarray  # (n_sorted_columns,): the column that orders each index list after the first
    row_branches: np.ndarray  # (n_rows,): the branch that each row took in the latest split
    write_offsets: np.ndarray  # one per branch, and one for missing values
    temporary_rows: np.ndarray  # (n_rows,)
    temporary_weights: np.ndarray  # (n_rows,)


def allocate_row_buffer(data: TrainingArrays, sorted_columns: np.ndarray, capacity: int) -> RowIndexBuffer:
    """Return an uninitialized buffer whose index lists hold `capacity` entries each."""
    row_count = len(data.labels)
    return RowIndexBuffer(
        index_lists=np.empty((1 + len(sorted_columns), capacity), np.uint32),
        weights=np.empty(capacity),
        sorted_columns=sorted_columns,
        row_branches=np.empty(row_count, np.uint32),
        write_offsets=np.empty(max(row_count, data.category_counts.max()) + 2, np.uint32),
        temporary_rows=np.empty(row_count, np.uint32),
        temporary_weights=np.empty(row_count),
    )


@jit_inline
def set_row_range(node: np.void, start: int, stop: int, free_start: int) -> None:
    """Give `node` the buffer range from `start` to `stop`, with no missing-value rows left to merge."""
    node["start"] = start
    node["stop"] = stop
    node["free_start"] = free_start
    node["missing_start"] = 0
    node["missing_stop"] = 0
    node["merge_start"] = free_start


@jit_inline
def initialize_root(data: TrainingArrays, row_buffer: RowIndexBuffer, root: np.void) -> None:
    """Write all rows and their weights to index list 0, and assign them to `root`."""
    row_count = len(data.labels)
    for row in range(row_count):
        row_buffer.index_lists[0, row] = row
        row_buffer.weights[row] = data.weights[row]
    set_row_range(root, 0, row_count, row_count)


@jit_inline
def add_class_weights(
    data: TrainingArrays, row_buffer: RowIndexBuffer, node: np.void, class_weights: np.ndarray
) -> tuple[float, float]:
    """Add the rows of `node` to `class_weights`. Return the total weight and the weight outside the majority class."""
    rows = row_buffer.index_lists[0, node["start"] : node["stop"]]
    weights = row_buffer.weights[node["start"] : node["stop"]]
    for index in range(len(rows)):
        class_weights[data.labels[rows[index]]] += weights[index]
    total_weight = majority_weight = 0.0
    for class_weight in class_weights:
        total_weight += class_weight
        majority_weight = class_weight if class_weight > majority_weight else majority_weight
    return total_weight, total_weight - majority_weight


@jit_inline
def fill_zeros(values: np.ndarray) -> None:
    """Set every element of `values` to 0."""
    for index in range(len(values)):
        values[index] = 0


@jit_inline
def _copy_prefix(source: np.ndarray, destination: np.ndarray) -> None:
    """Fill `destination` with the leading elements of `source`."""
    for index in range(len(destination)):
        destination[index] = source[index]


@jit_inline
def partition_rows(data: TrainingArrays, row_buffer: RowIndexBuffer, nodes: np.ndarray, node: np.void) -> None:
    """Reorder the rows of `node` by branch, with missing values last, and set each child's ranges and fraction."""
    start = node["start"]
    stop = node["stop"]
    child_count = node["child_count"]
    children = nodes[node["first_child"] : node["first_child"] + child_count]
    rows = row_buffer.index_lists[0, start:stop]
    weights = row_buffer.weights[start:stop]
    values = data.columns[node["column"]]
    is_numeric = data.category_counts[node["column"]] == NUMERIC_COLUMN

    # "stop" and "branch_fraction" first accumulate each child's row count and weight.
    for child in children:
        child["stop"] = 0
        child["branch_fraction"] = 0.0
    non_missing_weight = 0.0
    for index in range(len(rows)):
        branch = select_branch(node, values[rows[index]], is_numeric)
        row_buffer.row_branches[rows[index]] = branch
        if branch < child_count:
            children[branch]["stop"] += 1
            children[branch]["branch_fraction"] += weights[index]
            non_missing_weight += weights[index]
    missing_start = start
    for child in children:
        set_row_range(child, missing_start, missing_start + child["stop"], node["free_start"])
        missing_start = child["stop"]
    for child in children:
        if non_missing_weight < EPSILON:
            child["branch_fraction"] = 1 / child_count
        else:
            child["branch_fraction"] /= non_missing_weight
        if child["branch_fraction"] > EPSILON:
            child["missing_start"] = missing_start
            child["missing_stop"] = stop

    # A stable counting sort of each index list.
    for list_index in range(len(row_buffer.index_lists)):
        rows = row_buffer.index_lists[list_index, start:stop]
        if list_index > 0 and child_count == 2 and missing_start == stop:
            _partition_binary(rows, row_buffer.row_branches, row_buffer.temporary_rows)
            continue
        for branch in range(child_count):
            row_buffer.write_offsets[branch] = children[branch]["start"] - start
        row_buffer.write_offsets[child_count] = missing_start - start
        for index in range(len(rows)):
            row_branch = row_buffer.row_branches[rows[index]]
            offset = row_buffer.write_offsets[row_branch]
            row_buffer.write_offsets[row_branch] = offset + 1
            row_buffer.temporary_rows[offset] = rows[index]
            if list_index == 0:
                row_buffer.temporary_weights[offset] = weights[index]
        _copy_prefix(row_buffer.temporary_rows, rows)
    _copy_prefix(row_buffer.temporary_weights, weights)


@jit_inline
def _partition_binary(rows: np.ndarray, row_branches: np.ndarray, temporary_rows: np.ndarray) -> None:
    """Stably partition `rows` in place between branches 0 and 1.

    Each row is written to both outputs and only one offset advances, which avoids branch mispredictions.
    """
    left_count = right_count = 0
    for row in rows:
        rows[np.uint64(left_count)] = temporary_rows[np.uint64(right_count)] = row
        right_count += row_branches[row]
        left_count += 1 - row_branches[row]
    _copy_prefix(temporary_rows, rows[left_count:])


@jit_inline
def merge_missing_rows(data: TrainingArrays, row_buffer: RowIndexBuffer, node: np.void) -> bool:
    """Merge into `node` the rows that lack its parent's split value, with weights scaled by its branch fraction.

    Sorted index lists stay sorted. Return False if `row_buffer` is too small.
    """
    start = node["start"]
    stop = node["stop"]
    missing_start = node["missing_start"]
    missing_stop = node["missing_stop"]
    if missing_start == missing_stop:
        return True
    merged_count = stop - start + missing_stop - missing_start
    merge_start = node["merge_start"]
    merge_stop = merge_start + merged_count
    if merge_stop > len(row_buffer.weights):
        return False
    for list_index in range(len(row_buffer.index_lists)):
        rows = row_buffer.index_lists[list_index]
        node_offset = start
        missing_offset = missing_start
        for index in range(merged_count):
            is_from_node = node_offset < stop
            if is_from_node and missing_offset < missing_stop and list_index > 0:
                values = data.columns[row_buffer.sorted_columns[list_index - 1]]
                other_value = values[rows[missing_offset]]
                is_from_node = values[rows[node_offset]] <= other_value or other_value != other_value  # NaN sorts last
            row_buffer.temporary_rows[index] = rows[node_offset if is_from_node else missing_offset]
            if list_index == 0:
                row_buffer.temporary_weights[index] = (
                    row_buffer.weights[node_offset]
                    if is_from_node
                    else row_buffer.weights[missing_offset] * node["branch_fraction"]
                )
            node_offset += is_from_node
            missing_offset += not is_from_node
        _copy_prefix(row_buffer.temporary_rows, rows[merge_start:merge_stop])
    _copy_prefix(row_buffer.temporary_weights, row_buffer.weights[merge_start:merge_stop])
    set_row_range(node, merge_start, merge_stop, merge_stop if merge_stop > node["free_start"] else node["free_start"])
    return True
