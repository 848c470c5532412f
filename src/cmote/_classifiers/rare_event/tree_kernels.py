"""The compiled traversal of a `TreeEnsemble`. It is a separate module so that numba is imported only on use."""

import numpy as np

from cmote._utils.jit import jit_inline, jit_no_alloc

BATCH_SIZE = 112  # the number of rows that traverse a tree together
_MAX_VECTORIZED_NODES = 64  # up to this many splits, applying each to the whole batch is faster than per-row traversal

# `children`, `features`, `thresholds`, `is_missing_right` and `values`
type NodeArrays = tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray, np.ndarray]


@jit_no_alloc
def accumulate_leaf_values(
    table: np.ndarray, roots: np.ndarray, nodes: NodeArrays, workspace: np.ndarray, sums: np.ndarray
) -> None:
    """Add to `sums` the value of the leaf that each sample reaches in each tree.

    `workspace`, of shape (2, BATCH_SIZE), holds each row's current node and the rows that have not reached a leaf.
    """
    values = nodes[4]
    current_nodes = workspace[0]
    active_rows = workspace[1]
    for start in range(0, len(sums), BATCH_SIZE):
        row_count = min(BATCH_SIZE, len(sums) - start)
        for root in roots:
            for row in range(row_count):
                current_nodes[row] = root
                active_rows[row] = row
            is_complete = row_count == BATCH_SIZE and _apply_splits_vectorized(nodes, root, table, start, current_nodes)
            active_count = 0 if is_complete else row_count
            while active_count:  # level by level, to hide memory latency
                previous_count = active_count
                active_count = 0
                for index in range(previous_count):
                    active_row = active_rows[index]
                    node = current_nodes[active_row]
                    child = _select_child(nodes, node, table, np.uint64(start + active_row))
                    current_nodes[active_row] = child
                    active_rows[np.uint64(active_count)] = active_row
                    active_count += child != node
            for row in range(row_count):
                sums[np.uint64(start + row)] += values[current_nodes[row]]


@jit_no_alloc
def accumulate_path_attributions(
    table: np.ndarray, roots: np.ndarray, nodes: NodeArrays, workspace: np.ndarray, contributions: np.ndarray
) -> None:
    """At each split on each sample's paths, add the change in node value to the entry of the split's feature."""
    features = nodes[1]
    values = nodes[4]
    current_nodes = workspace[0]
    active_rows = workspace[1]
    for start in range(0, table.shape[1], BATCH_SIZE):
        for root in roots:
            active_count = min(BATCH_SIZE, table.shape[1] - start)
            for row in range(active_count):
                current_nodes[row] = root
                active_rows[row] = row
            while active_count:
                previous_count = active_count
                active_count = 0
                for index in range(previous_count):
                    active_row = active_rows[index]
                    node = current_nodes[active_row]
                    sample = np.uint64(start + active_row)
                    child = _select_child(nodes, node, table, sample)
                    contributions[features[node], sample] += values[child] - values[node]
                    current_nodes[active_row] = child
                    active_rows[np.uint64(active_count)] = active_row
                    active_count += child != node


@jit_inline
def _select_child(nodes: NodeArrays, node: int, table: np.ndarray, sample: int) -> int:
    children, features, thresholds, is_missing_right, _ = nodes
    value = table[features[node], sample]
    return children[node, np.uint32((value > thresholds[node]) | (np.isnan(value) & (is_missing_right[node] != 0)))]


@jit_inline
def _apply_splits_vectorized(
    nodes: NodeArrays, root: int, table: np.ndarray, start: int, current_nodes: np.ndarray
) -> bool:
    """Apply the first nodes of a tree, in index order, to a whole batch. Return whether that covered every split."""
    children, features, thresholds, is_missing_right, _ = nodes
    node = np.int64(root)
    last_split = np.int64(root)
    while node <= last_split and node < root + _MAX_VECTORIZED_NODES:
        left = children[node, 0]
        right = children[node, 1]
        missing_child = right if is_missing_right[node] else left
        threshold = thresholds[node]
        feature_values = table[features[node]]
        for row in range(BATCH_SIZE):
            value = feature_values[np.uint64(start + row)]
            child = right if value > threshold else left
            child = missing_child if np.isnan(value) else child
            current_nodes[row] = child if current_nodes[row] == np.uint32(node) else current_nodes[row]
        for child in (left, right):
            last_split = max(last_split, np.int64(child)) if children[child, 0] != child else last_split
        node += 1
    return bool(node > last_split)
