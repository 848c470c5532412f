"""A naive, recursive implementation of C4.5, which sorts at each node and reroutes rows for each estimate."""

from dataclasses import dataclass, field
from itertools import pairwise
from math import isnan, log2, sqrt
from typing import NamedTuple

import numpy as np
from scipy.stats import norm

EPSILON = 1e-6


@dataclass
class Node:
    """A tree node. `threshold` is None for a categorical split, and a leaf has no `children`."""

    class_weights: np.ndarray
    column: int = -1
    threshold: float | None = None
    children: list = field(default_factory=list)

    def collect_leaves(self):
        return [leaf for child in self.children for leaf in child.collect_leaves()] or [self]

    @property
    def weight(self):
        return self.class_weights.sum()

    @property
    def error(self):
        return self.weight - self.class_weights.max()


class SplitCandidate(NamedTuple):
    column: int
    threshold: float | None
    gain: float
    gain_ratio: float


def compute_entropy_bits(weights):
    """Return the entropy of the distribution `weights`, multiplied by their sum."""
    signed_weights = [(1, sum(weights)), *((-1, weight) for weight in weights)]
    return sum(sign * weight * log2(weight) for sign, weight in signed_weights if weight >= EPSILON)


class NaiveTree:
    """A fitted tree. `category_counts` is None for a numeric column, and `rows` are lists of (row index, weight)."""

    def __init__(self, X, y, weights, category_counts, confidence, min_leaf):
        self.X = X
        self.y = y
        self.category_counts = category_counts
        self.confidence = confidence
        self.min_leaf = min_leaf
        self.class_count = y.max() + 1
        self.z_score = norm.isf(confidence)
        rows = list(enumerate(weights))
        self.root = self.grow_subtree(rows)
        self.collapse_subtree(self.root)
        self.prune_subtree(self.root, rows)

    def sum_class_weights(self, rows):
        class_weights = np.zeros(self.class_count)
        for row, weight in rows:
            class_weights[self.y[row]] += weight
        return class_weights

    def select_branch(self, node, value):
        return int(value) if node.threshold is None else int(value > node.threshold)

    def partition_rows(self, node, rows):
        """Return the rows of each branch. A row with a missing value goes to all, with a fraction of its weight."""
        branches = [[] for _ in range(self.category_counts[node.column] or 2)]
        missing_rows = []
        for row, weight in rows:
            value = self.X[row, node.column]
            (missing_rows if isnan(value) else branches[self.select_branch(node, value)]).append((row, weight))
        weights = np.array([self.sum_class_weights(branch).sum() for branch in branches])
        fractions = weights / weights.sum() if weights.sum() >= EPSILON else [1 / len(branches)] * len(branches)
        return [
            branch + [(row, weight * fraction) for row, weight in missing_rows if fraction > EPSILON]
            for branch, fraction in zip(branches, fractions, strict=True)
        ]

    def evaluate_column(self, column, rows, total_weight):
        """Return the best `SplitCandidate` of `column`, or None if it has no valid split."""
        values = self.X[:, column]
        sorted_rows = sorted((pair for pair in rows if not isnan(values[pair[0]])), key=lambda pair: values[pair[0]])
        class_weights = self.sum_class_weights(sorted_rows)
        threshold = None

        def compute_gain(branches):
            return (compute_entropy_bits(class_weights) - sum(map(compute_entropy_bits, branches))) / total_weight

        if self.category_counts[column]:
            best_branches = [
                self.sum_class_weights(pair for pair in sorted_rows if values[pair[0]] == category)
                for category in range(self.category_counts[column])
            ]
            if sum(self.min_leaf - branch.sum() < EPSILON for branch in best_branches) < 2:
                return None
            gain = compute_gain(best_branches)
        else:
            min_side_weight = np.clip(0.1 * class_weights.sum() / self.class_count, self.min_leaf, 25)
            gain = threshold_count = 0
            for index, (lower, upper) in enumerate(pairwise(values[row] for row, _ in sorted_rows), 1):
                branches = [self.sum_class_weights(sorted_rows[:index]), self.sum_class_weights(sorted_rows[index:])]
                if lower + 1e-5 < upper and all(min_side_weight - branch.sum() < EPSILON for branch in branches):
                    threshold_count += 1
                    if compute_gain(branches) - gain > EPSILON:
                        gain = compute_gain(branches)
                        best_branches = branches
                        threshold = values[values <= (lower + upper) / 2].max()
            if 2 * min_side_weight - len(sorted_rows) > EPSILON or not threshold_count:
                return None
            gain -= log2(threshold_count) / total_weight
            if gain < EPSILON:
                return None
        missing_weight = total_weight - class_weights.sum()
        split_bits = compute_entropy_bits([*(branch.sum() for branch in best_branches), missing_weight])
        return SplitCandidate(column, threshold, gain, gain * total_weight / split_bits)

    def grow_subtree(self, rows):
        """Return the unpruned subtree for `rows`."""
        node = Node(self.sum_class_weights(rows))
        if 2 * self.min_leaf - node.weight > EPSILON or node.error < EPSILON:
            return node
        columns = range(self.X.shape[1])
        candidates = [candidate for column in columns if (candidate := self.evaluate_column(column, rows, node.weight))]
        is_high_cardinality = [bool(count) and 0.3 * len(self.X) - count < EPSILON for count in self.category_counts]
        gains = [
            candidate.gain
            for candidate in candidates
            if all(is_high_cardinality) or not is_high_cardinality[candidate.column]
        ]
        best_ratio = 0
        for candidate in candidates:
            if gains and candidate.gain >= np.mean(gains) - 1e-3 and candidate.gain_ratio - best_ratio > EPSILON:
                node.column = candidate.column
                node.threshold = candidate.threshold
                best_ratio = candidate.gain_ratio
        if best_ratio:
            node.children = [self.grow_subtree(branch) for branch in self.partition_rows(node, rows)]
        return node

    def collapse_subtree(self, node):
        """Replace by a leaf each subtree that does not reduce the training error."""
        if sum(leaf.error for leaf in node.collect_leaves()) >= node.error - 1e-3:
            node.children = []
        for child in node.children:
            self.collapse_subtree(child)

    def compute_added_error(self, weight, error):
        """Return the difference between the upper confidence limit of a leaf's error and its training `error`."""
        if error < 1:
            zero_error_limit = weight * (1 - self.confidence ** (1 / weight))
            return zero_error_limit + error * (self.compute_added_error(weight, 1) - zero_error_limit)
        if error + 0.5 >= weight:
            return max(weight - error, 0)
        rate = (error + 0.5) / weight
        z = self.z_score
        deviation = sqrt(rate * (1 - rate) / weight + z**2 / (4 * weight**2))
        return weight * (rate + z**2 / (2 * weight) + z * deviation) / (1 + z**2 / weight) - error

    def estimate_error(self, node, rows):
        """Return the pessimistic error of the subtree at `node` on `rows`."""
        if node.children:
            return sum(map(self.estimate_error, node.children, self.partition_rows(node, rows), strict=True))
        leaf = Node(self.sum_class_weights(rows))
        return 0 if leaf.weight < EPSILON else leaf.error + self.compute_added_error(leaf.weight, leaf.error)

    def prune_subtree(self, node, rows):
        """Prune bottom-up, choosing at each node among a leaf, the subtree, and the largest child's subtree."""
        node.class_weights = self.sum_class_weights(rows)
        if not node.children:
            return
        largest_child = node.children[0]
        for child, branch in zip(node.children, self.partition_rows(node, rows), strict=True):
            self.prune_subtree(child, branch)
            if largest_child.weight - child.weight < EPSILON:
                largest_child = child
        leaf_error = self.estimate_error(Node(node.class_weights), rows)
        subtree_error = self.estimate_error(node, rows)
        raised_error = self.estimate_error(largest_child, rows)
        if leaf_error - min(subtree_error, raised_error) - 0.1 < EPSILON:
            node.children = []
        elif raised_error - subtree_error - 0.1 < EPSILON:
            node.column = largest_child.column
            node.threshold = largest_child.threshold
            node.children = largest_child.children
            self.prune_subtree(node, rows)

    def predict_row(self, values, node=None):
        """Return the class probabilities of one row."""
        node = node or self.root
        if node.children and isnan(values[node.column]):
            non_empty_children = [child for child in node.children if child.weight >= EPSILON]
            return sum(child.weight / node.weight * self.predict_row(values, child) for child in non_empty_children)
        if node.children and (child := node.children[self.select_branch(node, values[node.column])]).weight >= EPSILON:
            return self.predict_row(values, child)
        return node.class_weights / node.weight
