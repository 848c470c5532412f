"""The fitted tree: construction from the training arrays, and prediction."""

from typing import NamedTuple

import numpy as np

from cmote._classifiers.c45.nodes import (
    EPSILON,
    NODE_DTYPE,
    NUMERIC_COLUMN,
    TrainingArrays,
    copy_split,
    is_greater,
    select_branch,
)
from cmote._classifiers.c45.pruning import prune_tree
from cmote._classifiers.c45.tree_builder import grow_tree
from cmote._utils.jit import jit_no_alloc


class DecisionTreeArrays(NamedTuple):
    """A fitted tree as flat arrays, so that pickling needs no recursion. Node 0 is the root."""

    nodes: np.ndarray  # (n_nodes,) of NODE_DTYPE
    probabilities: np.ndarray  # (n_nodes, n_classes)
    category_counts: np.ndarray  # (n_columns,): the number of categories, or NUMERIC_COLUMN

    def predict_proba(self, columns: np.ndarray) -> np.ndarray:
        """Return the class probabilities, (n_rows, n_classes), for `columns` of shape (n_columns, n_rows)."""
        y_proba = np.zeros((columns.shape[1], self.probabilities.shape[1]))
        node_count = len(self.nodes)
        _add_leaf_probabilities(self, columns, np.empty(node_count, np.int64), np.empty(node_count), y_proba)
        return y_proba


def build_tree(data: TrainingArrays, confidence: float, min_leaf: float) -> DecisionTreeArrays:
    """Grow and prune a tree, and return its reachable nodes."""
    has_missing = bool(np.isnan(data.columns.min()))
    training_nodes = grow_tree(data, min_leaf, has_missing)
    class_weights = prune_tree(data, training_nodes, confidence, has_missing)
    nodes = np.zeros(len(training_nodes), NODE_DTYPE)
    probabilities = np.empty_like(class_weights)
    queue = np.empty(len(training_nodes), np.int64)
    node_count = _copy_reachable_nodes(training_nodes, class_weights, queue, nodes, probabilities)
    return DecisionTreeArrays(nodes[:node_count].copy(), probabilities[:node_count].copy(), data.category_counts)


def select_classes(probabilities: np.ndarray) -> np.ndarray:
    """Return the index of each row's most probable class. The first wins among classes that tie within `EPSILON`."""
    class_indices = np.zeros(len(probabilities), np.int64)
    _fill_class_indices(probabilities, class_indices)
    return class_indices


@jit_no_alloc
def _fill_class_indices(probabilities: np.ndarray, class_indices: np.ndarray) -> None:
    """Fill the zero-initialized `class_indices` with the result of `select_classes`."""
    for row in range(len(probabilities)):
        for label in range(probabilities.shape[1]):
            if is_greater(probabilities[row, label], probabilities[row, class_indices[row]]):
                class_indices[row] = label


@jit_no_alloc
def _copy_reachable_nodes(
    training_nodes: np.ndarray,
    class_weights: np.ndarray,
    queue: np.ndarray,
    nodes: np.ndarray,
    probabilities: np.ndarray,
) -> int:
    """Copy the nodes that pruning kept to `nodes` in breadth-first order, fill `probabilities`, and return the count.

    `queue` is a workspace that maps each new index to the index in `training_nodes`.
    """
    for label in range(class_weights.shape[1]):
        probabilities[0, label] = class_weights[0, label] / training_nodes[0]["weight"]
    queue[0] = 0
    node_count = 1
    index = 0
    while index < node_count:
        source = training_nodes[queue[index]]
        node = nodes[index]
        node["weight"] = source["weight"]
        if source["child_count"]:
            copy_split(source, node)
            node["first_child"] = node_count
        for child in range(source["first_child"], source["first_child"] + source["child_count"]):
            # A leaf without training rows takes the class distribution of its parent.
            distribution_index = queue[index] if training_nodes[child]["weight"] < EPSILON else child
            total_weight = training_nodes[distribution_index]["weight"]
            for label in range(class_weights.shape[1]):
                probabilities[node_count, label] = class_weights[distribution_index, label] / total_weight
            queue[node_count] = child
            node_count += 1
        index += 1
    return node_count


@jit_no_alloc
def _add_leaf_probabilities(
    tree: DecisionTreeArrays,
    columns: np.ndarray,
    node_stack: np.ndarray,
    fraction_stack: np.ndarray,
    y_proba: np.ndarray,
) -> None:
    """Add to `y_proba` the class probabilities of the leaves that each row reaches.

    At a missing value, the row follows every branch in proportion to the branch's training weight.
    """
    for row in range(len(y_proba)):
        node_stack[0] = 0
        fraction_stack[0] = 1.0
        stack_size = 1
        while stack_size:
            stack_size -= 1
            index = node_stack[stack_size]
            fraction = fraction_stack[stack_size]
            node = tree.nodes[index]
            if node["child_count"] == 0:
                for label in range(y_proba.shape[1]):
                    y_proba[row, label] += fraction * tree.probabilities[index, label]
                continue
            is_numeric = tree.category_counts[node["column"]] == NUMERIC_COLUMN
            branch = select_branch(node, columns[node["column"], row], is_numeric)
            if branch < node["child_count"]:
                node_stack[stack_size] = node["first_child"] + branch  # reuses the slot, and so keeps the fraction
                stack_size += 1
                continue
            for child in range(node["first_child"], node["first_child"] + node["child_count"]):
                if tree.nodes[child]["weight"] >= EPSILON:
                    node_stack[stack_size] = child
                    fraction_stack[stack_size] = fraction * tree.nodes[child]["weight"] / node["weight"]
                    stack_size += 1
