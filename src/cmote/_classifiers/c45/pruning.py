"""Pessimistic error pruning with subtree raising."""

import math
from statistics import NormalDist
from typing import NamedTuple

import numpy as np

from cmote._classifiers.c45.nodes import (
    CAPACITY_EXCEEDED,
    EPSILON,
    TrainingArrays,
    copy_split,
    find_largest_child,
    is_greater_or_close,
)
from cmote._classifiers.c45.partitioning import (
    RowIndexBuffer,
    add_class_weights,
    allocate_row_buffer,
    fill_zeros,
    initialize_root,
    merge_missing_rows,
    partition_rows,
    set_row_range,
)
from cmote._utils.jit import jit_inline, jit_no_alloc

_ERROR_TOLERANCE = 0.1  # the smaller tree is preferred if its estimated error is at most this much higher
_CONTINUITY_CORRECTION = 0.5
_NO_SORTED_COLUMNS = np.empty(0, np.int64)


class _PruningState(NamedTuple):
    """The tree that is being pruned, and the parameters of the error estimate."""

    nodes: np.ndarray
    class_weights: np.ndarray  # (n_nodes, n_classes)
    raised_class_weights: np.ndarray  # (n_classes,): a workspace for one leaf of a tentatively raised subtree
    confidence: float
    z_score: float  # the standard normal quantile of 1 − confidence
    has_missing: bool


def prune_tree(data: TrainingArrays, nodes: np.ndarray, confidence: float, has_missing: bool) -> np.ndarray:
    """Prune `nodes` in place, and return their class weights, of shape (n_nodes, n_classes).

    Removed nodes stay in the array, but are no longer reachable from the root.
    """
    class_weights = np.empty((len(nodes), data.class_count))
    stack = np.empty(2 * len(nodes), np.int64)
    z_score = -NormalDist().inv_cdf(confidence)
    state = _PruningState(nodes, class_weights, np.empty(data.class_count), confidence, z_score, has_missing)
    # Only missing values can overflow the row buffer, which requires a restart from the unpruned tree.
    unpruned_bytes = nodes.tobytes() if has_missing else b""
    capacity = (32 if has_missing else 2) * len(data.labels)
    while not _prune_nodes(data, allocate_row_buffer(data, _NO_SORTED_COLUMNS, capacity), state, stack):
        nodes[:] = np.frombuffer(unpruned_bytes, nodes.dtype)
        capacity *= 4
    return class_weights


@jit_inline
def _estimate_leaf_error(state: _PruningState, weight: float, error: float) -> float:
    """Return the upper confidence limit of the misclassified weight of a leaf with the training error `error`."""
    if weight < EPSILON:
        return 0.0
    z = state.z_score
    clipped_error = error if error > 1 else 1.0
    if clipped_error + _CONTINUITY_CORRECTION >= weight:
        added_error = weight - clipped_error if weight > clipped_error else 0.0
    else:  # the upper limit of the Wilson score interval
        rate = (clipped_error + _CONTINUITY_CORRECTION) / weight
        half_width = z * math.sqrt(rate * (1 - rate) / weight + z * z / (4 * weight * weight))
        added_error = weight * (rate + z * z / (2 * weight) + half_width) / (1 + z * z / weight) - clipped_error
    if error < 1:  # the normal approximation fails here, so interpolate from the exact limit for an error of 0
        zero_error_limit = weight * (1 - state.confidence ** (1 / weight))
        added_error = zero_error_limit + error * (added_error - zero_error_limit)
    return error + added_error


@jit_inline
def _push_children(node: np.void, stack: np.ndarray, stack_size: int) -> int:
    """Push the indices of the children of `node`, and return the new stack size."""
    for branch in range(node["child_count"]):
        stack[stack_size + branch] = node["first_child"] + branch
    return stack_size + node["child_count"]


@jit_inline
def _estimate_raised_error(
    data: TrainingArrays,
    row_buffer: RowIndexBuffer,
    state: _PruningState,
    node: np.void,
    raised_child: int,
    stack: np.ndarray,
) -> float:
    """Return the estimated error of the subtree `raised_child` on all rows of `node`, or `CAPACITY_EXCEEDED`.

    Without missing values, no row affects the path of another. The child's own rows then keep their counts, and only
    the rows of its siblings are routed and added.
    """
    nodes = state.nodes
    is_incremental = not state.has_missing
    stop = node["free_start"]
    if stop + node["stop"] - node["start"] > len(row_buffer.weights):
        return CAPACITY_EXCEEDED
    for offset in range(node["start"], node["stop"]):
        if not (is_incremental and nodes[raised_child]["start"] <= offset < nodes[raised_child]["stop"]):
            row_buffer.index_lists[0, stop] = row_buffer.index_lists[0, offset]
            row_buffer.weights[stop] = row_buffer.weights[offset]
            stop += 1
    set_row_range(nodes[raised_child], node["free_start"], stop, stop)

    total_error = 0.0
    stack[0] = raised_child
    stack_size = 1
    while stack_size:
        stack_size -= 1
        index = stack[stack_size]
        descendant = nodes[index]
        if not merge_missing_rows(data, row_buffer, descendant):
            return CAPACITY_EXCEEDED
        if descendant["start"] == descendant["stop"]:
            total_error += descendant["subtree_error"] if is_incremental else 0.0
        elif descendant["child_count"]:
            partition_rows(data, row_buffer, nodes, descendant)
            stack_size = _push_children(descendant, stack, stack_size)
        else:
            for label in range(data.class_count):
                state.raised_class_weights[label] = state.class_weights[index, label] if is_incremental else 0.0
            weight, error = add_class_weights(data, row_buffer, descendant, state.raised_class_weights)
            total_error += _estimate_leaf_error(state, weight, error)
    return total_error


@jit_no_alloc
def _prune_nodes(data: TrainingArrays, row_buffer: RowIndexBuffer, state: _PruningState, stack: np.ndarray) -> bool:
    """Prune the tree bottom-up. Return False if `row_buffer` is too small.

    An internal node is on the stack twice: as `index`, to count and partition its rows, and as `~index`, to choose
    among a leaf, its subtree and its largest child's subtree after its children are pruned.
    """
    nodes = state.nodes
    initialize_root(data, row_buffer, nodes[0])
    stack[0] = 0
    stack_size = 1
    while stack_size:
        stack_size -= 1
        index = stack[stack_size]
        if index >= 0:
            node = nodes[index]
            if not merge_missing_rows(data, row_buffer, node):
                return False
            fill_zeros(state.class_weights[index])
            node["weight"], node["error"] = add_class_weights(data, row_buffer, node, state.class_weights[index])
            node["subtree_error"] = _estimate_leaf_error(state, node["weight"], node["error"])
            if node["child_count"]:
                partition_rows(data, row_buffer, nodes, node)
                stack[stack_size] = ~index
                stack_size = _push_children(node, stack, stack_size + 1)
            continue

        node = nodes[~index]
        leaf_error = raised_error = node["subtree_error"]
        subtree_error = 0.0
        for child in range(node["first_child"], node["first_child"] + node["child_count"]):
            subtree_error += nodes[child]["subtree_error"]
        largest_child = find_largest_child(nodes, node)
        if nodes[largest_child]["child_count"]:
            raised_error = _estimate_raised_error(data, row_buffer, state, node, largest_child, stack[stack_size:])
            if raised_error == CAPACITY_EXCEEDED:
                return False
        leaf_beats_subtree = is_greater_or_close(subtree_error + _ERROR_TOLERANCE, leaf_error)
        leaf_beats_raised = is_greater_or_close(raised_error + _ERROR_TOLERANCE, leaf_error)
        if leaf_beats_subtree and leaf_beats_raised:
            node["child_count"] = 0
        elif is_greater_or_close(subtree_error + _ERROR_TOLERANCE, raised_error):
            copy_split(nodes[largest_child], node)
            stack[stack_size] = ~index  # prunes the raised subtree again, with all rows of this node
            stack_size += 1
        else:
            node["subtree_error"] = subtree_error
    return True
