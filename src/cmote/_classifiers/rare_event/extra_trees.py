"""Extremely randomized trees (Geurts et al., 2006) for two classes, grown until their leaves are pure.

The kernel evaluates one random threshold for every feature at once, which vectorizes. That is several times faster
than scikit-learn's trees, which visit one feature at a time.
"""

from typing import NamedTuple

import numpy as np

from cmote._utils.jit import branchless_max, jit_inline, jit_no_alloc
from cmote._utils.random import draw_uniform

_MIN_WEIGHT = 1e-30  # does not underflow in float32
_NEGATED_LOW, _HIGH, _THRESHOLD, _LEFT_WEIGHT, _LEFT_MINORITY_WEIGHT = range(5)  # the rows of `statistics`


class Tree(NamedTuple):
    """The nodes of one tree, as in `TreeEnsemble`. A node's value is its weighted fraction of minority rows."""

    children: np.ndarray
    features: np.ndarray
    thresholds: np.ndarray
    values: np.ndarray


def grow_tree(X: np.ndarray, is_minority: np.ndarray, weights: np.ndarray, max_features: int, seed: int) -> Tree:
    """Grow a tree on the float32 `X`, of shape (n_samples, n_features), without missing values.

    Each node takes the split with the least entropy among those of `max_features` random, non-constant features.

    >>> grow_tree(np.float32([[0], [0], [1]]), np.array([False, True, True]), np.ones(3), 1, 0).values.round(2)
    array([0.67, 0.5 , 1.  ])
    """
    capacity = 2 * len(X)
    weights = np.maximum(weights, _MIN_WEIGHT)
    tree = Tree(np.empty((capacity, 2), np.int64), np.zeros(capacity, np.int64), *np.zeros((2, capacity)))
    node_count = _grow_nodes(
        X,
        np.array([weights, weights * is_minority], np.float32),
        max_features,
        seed,
        np.arange(len(X), dtype=np.uint32),
        np.empty((capacity, 2), np.int64),
        np.empty((5, X.shape[1]), np.float32),
        np.empty(X.shape[1], np.int64),
        tree,
    )
    return Tree(*(array[:node_count] for array in tree))


@jit_no_alloc
def _grow_nodes(
    X: np.ndarray,
    weights: np.ndarray,
    max_features: int,
    seed: int,
    rows: np.ndarray,
    row_ranges: np.ndarray,
    statistics: np.ndarray,
    candidates: np.ndarray,
    out: Tree,
) -> int:
    """Fill `out` breadth first, and return its node count. `weights` has those of all rows, then of minority rows.

    The other arrays are workspaces: a node has the `rows` within its entry of `row_ranges`.
    """
    row_ranges[0, 0], row_ranges[0, 1] = 0, len(rows)
    node_count = 1
    for node in range(len(row_ranges)):
        if node == node_count:
            break
        start, stop = row_ranges[node, 0], row_ranges[node, 1]
        node_rows = rows[start:stop]
        weight = minority_weight = 0.0
        for row in node_rows:
            weight += weights[0, row]
            minority_weight += weights[1, row]
        out.values[node] = minority_weight / weight
        out.children[node, 0] = out.children[node, 1] = node
        if not 0 < minority_weight < weight:
            continue
        candidate_count = _draw_splits(X, node_rows, max_features, seed, node, statistics, candidates)
        if not candidate_count:
            continue
        _sum_left_weights(X, weights, node_rows, statistics)
        best_feature = candidates[0]
        min_entropy = np.inf
        for feature in candidates[:candidate_count]:
            left, left_minority = statistics[_LEFT_WEIGHT, feature], statistics[_LEFT_MINORITY_WEIGHT, feature]
            entropy = _compute_entropy(left, left_minority)
            entropy += _compute_entropy(weight - left, minority_weight - left_minority)
            if entropy < min_entropy:
                best_feature, min_entropy = feature, entropy
        threshold = statistics[_THRESHOLD, best_feature]
        middle = start
        for index in range(start, stop):  # a partition without branches
            row = rows[index]
            rows[index], rows[middle] = rows[middle], row
            middle += X[row, best_feature] <= threshold
        out.features[node], out.thresholds[node] = best_feature, threshold
        out.children[node, 0], out.children[node, 1] = node_count, node_count + 1
        row_ranges[node_count, 0], row_ranges[node_count, 1] = start, middle
        row_ranges[node_count + 1, 0], row_ranges[node_count + 1, 1] = middle, stop
        node_count += 2
    return node_count


@jit_inline
def _draw_splits(
    X: np.ndarray, rows: np.ndarray, max_features: int, seed: int, node: int, statistics: np.ndarray, out: np.ndarray
) -> int:
    """Write random features that vary in `rows` to `out`, and their thresholds to `statistics`. Return their count."""
    negated_lows, highs = statistics[_NEGATED_LOW], statistics[_HIGH]
    for feature in range(len(highs)):
        negated_lows[feature] = highs[feature] = -np.inf
        statistics[_THRESHOLD, feature] = statistics[_LEFT_WEIGHT, feature] = 0
        statistics[_LEFT_MINORITY_WEIGHT, feature] = 0
    for row in rows:
        for feature in range(len(highs)):
            negated_lows[feature] = branchless_max(negated_lows[feature], -X[row, feature])
            highs[feature] = branchless_max(highs[feature], X[row, feature])
    varying_count = 0
    for feature in range(len(highs)):
        out[varying_count] = feature
        varying_count += -negated_lows[feature] < highs[feature]
    count = max_features if max_features < varying_count else varying_count
    for index in range(count):
        counter = 2 * (node * max_features + index)
        other_index = index + int(draw_uniform(seed, counter) * (varying_count - index))
        feature = out[other_index]
        out[other_index], out[index] = out[index], feature
        low = -negated_lows[feature]
        threshold = np.float32(low + draw_uniform(seed, counter + 1) * (highs[feature] - low))
        statistics[_THRESHOLD, feature] = threshold if threshold < highs[feature] else low
    return count


@jit_inline
def _sum_left_weights(X: np.ndarray, weights: np.ndarray, rows: np.ndarray, statistics: np.ndarray) -> None:
    """Add to `statistics` the weights of the `rows` that are at most each feature's threshold."""
    for row in rows:
        weight, minority_weight = weights[0, row], weights[1, row]
        for feature in range(X.shape[1]):
            is_left = np.float32(X[row, feature] <= statistics[_THRESHOLD, feature])
            statistics[_LEFT_WEIGHT, feature] += is_left * weight
            statistics[_LEFT_MINORITY_WEIGHT, feature] += is_left * minority_weight


@jit_inline
def _compute_entropy(weight: float, minority_weight: float) -> float:
    """Return the entropy of the labels of a node, times its `weight`."""
    if not 0 < minority_weight < weight:
        return 0.0
    rate = np.float64(minority_weight) / weight
    return -weight * (rate * np.log(rate) + (1 - rate) * np.log(1 - rate))
