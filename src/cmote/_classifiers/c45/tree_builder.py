"""Growth of the unpruned tree, and collapse of the subtrees that fit the training set no better than a leaf."""

import numpy as np

from cmote._classifiers.c45.nodes import (
    CAPACITY_EXCEEDED,
    EPSILON,
    NUMERIC_COLUMN,
    TRAINING_NODE_DTYPE,
    TrainingArrays,
    is_greater,
)
from cmote._classifiers.c45.partitioning import (
    RowIndexBuffer,
    add_class_weights,
    allocate_row_buffer,
    fill_zeros,
    initialize_root,
    merge_missing_rows,
    partition_rows,
)
from cmote._classifiers.c45.split_selection import (
    SplitWorkspace,
    allocate_workspace,
    initialize_workspace,
    select_split,
)
from cmote._utils.jit import jit_inline, jit_no_alloc

_COLLAPSE_TOLERANCE = 1e-3


def grow_tree(data: TrainingArrays, min_leaf: float, has_missing: bool) -> np.ndarray:
    """Return the nodes of the unpruned tree, root first, as an array of `TRAINING_NODE_DTYPE`."""
    row_count = len(data.labels)
    numeric_columns = (data.category_counts == NUMERIC_COLUMN).nonzero()[0]
    sort_keys = data.columns if len(numeric_columns) == len(data.columns) else data.columns[numeric_columns]
    if has_missing:
        sort_keys = np.fmin(sort_keys, np.inf)  # replaces NaN, which would disable numpy's SIMD sort
    sort_orders = sort_keys.argsort(axis=1)
    del sort_keys
    # The kernel cannot allocate. This capacity nearly always suffices, and unwritten pages use no physical memory.
    capacity = 4 * row_count + 1024
    while True:
        nodes = np.empty(capacity, TRAINING_NODE_DTYPE)
        stack = np.empty(capacity, np.int64)
        row_buffer = allocate_row_buffer(data, numeric_columns, capacity if has_missing else row_count)
        node_count = _grow_nodes(data, row_buffer, allocate_workspace(data), sort_orders, nodes, stack, min_leaf)
        if node_count != CAPACITY_EXCEEDED:
            return nodes[:node_count]
        capacity *= 4


@jit_no_alloc
def _grow_nodes(
    data: TrainingArrays,
    row_buffer: RowIndexBuffer,
    workspace: SplitWorkspace,
    sort_orders: np.ndarray,
    nodes: np.ndarray,
    stack: np.ndarray,
    min_leaf: float,
) -> int:
    """Grow the tree depth first into `nodes`, and collapse it. Return the node count, or `CAPACITY_EXCEEDED`."""
    initialize_workspace(data, workspace)
    initialize_root(data, row_buffer, nodes[0])
    for numeric_index in range(len(sort_orders)):
        for offset in range(len(data.labels)):
            row_buffer.index_lists[numeric_index + 1, offset] = sort_orders[numeric_index, offset]
    nodes[0]["depth"] = 0
    node_count = 1
    stack[0] = 0
    stack_size = 1
    while stack_size:
        stack_size -= 1
        node = nodes[stack[stack_size]]
        if not merge_missing_rows(data, row_buffer, node):
            return CAPACITY_EXCEEDED
        fill_zeros(workspace.class_weights)
        node["weight"], node["error"] = add_class_weights(data, row_buffer, node, workspace.class_weights)
        node["child_count"] = 0
        if is_greater(2 * min_leaf, node["weight"]) or node["error"] < EPSILON:
            continue
        select_split(data, row_buffer, workspace, sort_orders, node, min_leaf)
        if node["child_count"] == 0:
            continue
        if node_count + node["child_count"] > len(nodes):
            return CAPACITY_EXCEEDED
        node["first_child"] = node_count
        node_count += node["child_count"]
        partition_rows(data, row_buffer, nodes, node)
        stack_size = _push_children_largest_first(nodes, node, stack, stack_size)
    _collapse_subtrees(nodes[:node_count])
    return node_count


@jit_inline
def _push_children_largest_first(nodes: np.ndarray, node: np.void, stack: np.ndarray, stack_size: int) -> int:
    """Push the children of `node` with the largest one at the bottom, set their depth, and return the new stack size.

    The largest child is processed last and can then overwrite its parent's range, so a deep tree needs no large buffer.
    """
    bottom = stack_size
    for child in range(node["first_child"], node["first_child"] + node["child_count"]):
        stack[stack_size] = child
        nodes[child]["depth"] = node["depth"] + 1
        if nodes[child]["branch_fraction"] > nodes[stack[bottom]]["branch_fraction"]:
            stack[stack_size] = stack[bottom]
            stack[bottom] = child
        stack_size += 1
    largest_child = nodes[stack[bottom]]
    largest_child["merge_start"] = node["start"]
    return stack_size


@jit_inline
def _collapse_subtrees(nodes: np.ndarray) -> None:
    """Turn each node into a leaf if its subtree does not reduce the training error."""
    for index in range(len(nodes) - 1, -1, -1):  # children have higher indices than their parents
        node = nodes[index]
        node["subtree_error"] = 0.0 if node["child_count"] else node["error"]
        for child in range(node["first_child"], node["first_child"] + node["child_count"]):
            node["subtree_error"] += nodes[child]["subtree_error"]
        if node["subtree_error"] >= node["error"] - _COLLAPSE_TOLERANCE:
            node["child_count"] = 0
