"""A k-d tree that reorders rows for spatial locality.

A node is split at a column's mean, not at its median. Real columns are often discrete or skewed. The median would put
equal values in both children, whose bounding boxes would then overlap, and would leave outliers among the dense rows.
"""

from typing import NamedTuple

import numpy as np

from cmote._utils.jit import branchless_max, jit_inline, jit_no_alloc

# The fields of a node. Node 0 is the root. The right child follows the left one, and a leaf's LEFT_CHILD is 0.
START, STOP, LEFT_CHILD, SPLIT_COLUMN = range(4)

_SAMPLE_SIZE = 32  # rows per node that are sampled to choose its split


class KDTreeLayout(NamedTuple):
    """The row order and the nodes of a k-d tree."""

    order: np.ndarray  # (n_rows,): row indices, leaf by leaf
    nodes: np.ndarray  # (n_nodes, 4): a node holds the rows `order[START:STOP]`


def build_layout(coordinates: np.ndarray, numeric_count: int, mismatch_cost: float, leaf_size: int) -> KDTreeLayout:
    """Split each node of more than `leaf_size` rows along the column with the largest spread.

    The first `numeric_count` columns of `coordinates` are numeric. The others are categorical, and a mismatch in one
    adds `mismatch_cost` to a squared distance.
    """
    row_count, column_count = coordinates.shape
    layout = KDTreeLayout(np.arange(row_count), np.empty((2 * row_count if row_count > leaf_size else 1, 4), np.int64))
    layout.nodes[0] = 0, row_count, 0, 0
    spreads = np.empty(column_count, np.float32)
    level_start = 0
    level_stop = 1
    # One call per level keeps Ctrl-C responsive.
    while level_start < level_stop and row_count > leaf_size:
        node_count = _split_level(
            coordinates, numeric_count, mismatch_cost, leaf_size, layout, level_start, level_stop, spreads
        )
        level_start = level_stop
        level_stop = node_count
    return KDTreeLayout(layout.order, layout.nodes[:level_stop].copy())


@jit_no_alloc
def _split_level(
    coordinates: np.ndarray,
    numeric_count: int,
    mismatch_cost: float,
    leaf_size: int,
    layout: KDTreeLayout,
    level_start: int,
    level_stop: int,
    spreads: np.ndarray,
) -> int:
    """Append the children of the nodes of the last level, and return the new node count. `spreads` is a workspace."""
    nodes = layout.nodes
    node_count = level_stop
    for node in range(level_start, level_stop):
        start = nodes[node, START]
        stop = nodes[node, STOP]
        nodes[node, LEFT_CHILD] = 0
        if stop - start > leaf_size:
            rows = layout.order[start:stop]
            column, threshold = _choose_split(coordinates, rows, numeric_count, mismatch_cost, spreads)
            left_count = 0
            for index in range(len(rows)):  # Lomuto's partition, without a branch
                row = rows[index]
                rows[index] = rows[np.uint64(left_count)]
                rows[np.uint64(left_count)] = row
                left_count += coordinates[np.uint64(row), np.uint64(column)] <= threshold
            if left_count % len(rows) == 0:  # the sampled rows are equal
                left_count = len(rows) // 2
            nodes[node, LEFT_CHILD] = node_count
            nodes[node, SPLIT_COLUMN] = column
            nodes[node_count, START] = start
            nodes[node_count, STOP] = nodes[node_count + 1, START] = start + left_count
            nodes[node_count + 1, STOP] = stop
            node_count += 2
    return node_count


@jit_inline
def _choose_split(
    coordinates: np.ndarray, rows: np.ndarray, numeric_count: int, mismatch_cost: float, spreads: np.ndarray
) -> tuple[int, float]:
    """Return the column in which pairs from a sample of `rows` differ most, and the sample's mean in that column."""
    for column in range(len(spreads)):
        spreads[column] = 0
    sample = range(0, len(rows) // 2, len(rows) // _SAMPLE_SIZE + 1)
    for index in sample:
        first_row = coordinates[rows[index]]
        second_row = coordinates[rows[index + len(rows) // 2]]
        for column in range(numeric_count):
            difference = np.float32(first_row[column] - second_row[column])
            spreads[column] += difference * difference
        for column in range(numeric_count, len(spreads)):
            spreads[column] += mismatch_cost * (first_row[column] != second_row[column])
    split_column = 0
    for column in range(len(spreads)):
        if spreads[column] > spreads[split_column]:
            split_column = column
    total = 0.0
    for index in sample:
        total += coordinates[rows[index], split_column]
        total += coordinates[rows[index + len(rows) // 2], split_column]
    return split_column, total / (2 * len(sample))


@jit_no_alloc
def compute_bounding_boxes(coordinates: np.ndarray, nodes: np.ndarray, boxes: np.ndarray) -> None:
    """Fill `boxes`, of shape (n_nodes, 2, n_columns), with each node's column minima and maxima.

    `coordinates` must already be in the tree's row order.
    """
    for node in range(len(boxes) - 1, 0, -1):
        box = boxes[node]
        for column in range(box.shape[1]):
            box[0, column] = np.inf
            box[1, column] = -np.inf
        left_child = nodes[node, LEFT_CHILD]
        if left_child:
            for child in range(left_child, left_child + 2):
                _expand_box(box, boxes[child, 0], boxes[child, 1])
        else:
            for row in range(nodes[node, START], nodes[node, STOP]):
                _expand_box(box, coordinates[row], coordinates[row])


@jit_inline
def _expand_box(box: np.ndarray, minima: np.ndarray, maxima: np.ndarray) -> None:
    """Expand `box` in place to contain the box from `minima` to `maxima`."""
    for column in range(len(minima)):
        box[0, column] = -branchless_max(-box[0, column], -np.float32(minima[column]))
        box[1, column] = branchless_max(box[1, column], np.float32(maxima[column]))
