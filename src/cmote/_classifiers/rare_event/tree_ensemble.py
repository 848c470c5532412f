"""Decision trees stored as flat arrays, so that prediction needs neither LightGBM nor scikit-learn."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from cmote._classifiers.rare_event.array_checks import check_indices, check_shapes
from cmote._classifiers.rare_event.network import compute_secant_slopes
lazy from cmote._classifiers.rare_event.extra_trees import Tree
lazy from cmote._classifiers.rare_event.tree_kernels import (
    BATCH_SIZE,
    NodeArrays,
    accumulate_leaf_values,
    accumulate_path_attributions,
)

# Bits of LightGBM's `decision_type`.
_DEFAULT_LEFT_BIT = 2
_NAN_IS_MISSING_BIT = 8


@dataclass
class TreeEnsemble:
    """An additive ensemble of binary trees, whose output is the sum of the leaf values that a row reaches.

    The nodes of all trees share one set of arrays. A node's children have higher indices than the node, and both
    children of a leaf are the leaf itself. If `probability_floor` is 0, the sum is the log-odds. Otherwise it is a
    probability, which is smoothed away from 0 and 1 by that amount. `bias` is added to the log-odds.
    """

    roots: np.ndarray  # (n_trees,)
    children: np.ndarray  # (n_nodes, 2): the second child is for values above the threshold
    features: np.ndarray  # (n_nodes,): a row of the feature table
    thresholds: np.ndarray  # (n_nodes,)
    is_missing_right: np.ndarray  # (n_nodes,): whether NaN goes to the second child
    values: np.ndarray  # (n_nodes,): at a split, the mean value of the training rows below it
    probability_floor: float = 0.0
    bias: float = 0.0

    uses_kernel = True  # not a field, and not saved: see `StackedModel.disable_kernels`

    def __post_init__(self) -> None:
        """Validate and convert the arrays, which may come from a file: the kernels do not check bounds."""
        node_count = len(self.values)
        check_shapes((node_count, 2), children=self.children)
        check_shapes(
            (node_count,), features=self.features, thresholds=self.thresholds, is_missing_right=self.is_missing_right
        )
        check_indices("children", self.children, node_count)
        check_indices("roots", self.roots, node_count)
        check_indices("is_missing_right", self.is_missing_right, 2)
        offsets = self.children - np.arange(node_count)[:, None]
        if not ((offsets > 0).all(axis=1) | (offsets == 0).all(axis=1)).all():
            raise ValueError("children must have higher indices than their parent, or both be the node itself")
        if np.bincount(np.append(self.children[offsets > 0], self.roots).astype(int)).max(initial=0) > 1:
            raise ValueError("each node must be a child or a root at most once")
        if not 0 <= self.probability_floor <= 1:
            raise ValueError(f"probability_floor must be in [0, 1]; got {self.probability_floor}")
        self.roots = np.array(self.roots, np.uint32)
        self.children = np.array(self.children, np.uint32, order="C")
        self.features = np.array(self.features, np.uint32)
        self.thresholds = np.array(self.thresholds, np.float64)
        self.is_missing_right = np.array(self.is_missing_right, np.uint8)
        self.values = np.array(self.values, np.float64)

    @classmethod
    def from_lightgbm(cls, model_text: str, features: np.ndarray, bias: float = 0.0) -> TreeEnsemble:
        """Parse the output of `Booster.model_to_string` for a model with numeric splits, fitted on `features`."""

        def parse_field(name: str, dtype: type) -> np.ndarray:
            return np.array(" ".join(re.findall(f"\n{name}=(.*)", model_text)).split(), dtype)

        leaf_counts = parse_field("num_leaves", int)
        split_counts = leaf_counts - 1
        # The splits of all trees come first, followed by the leaves of all trees.
        split_offsets = split_counts.cumsum() - split_counts
        leaf_offsets = split_counts.sum() + leaf_counts.cumsum() - leaf_counts
        local_children = np.column_stack([parse_field("left_child", int), parse_field("right_child", int)])
        split_children = np.where(
            local_children < 0,  # LightGBM refers to leaf i as ~i
            leaf_offsets.repeat(split_counts)[:, None] + ~local_children,
            split_offsets.repeat(split_counts)[:, None] + local_children,
        )
        thresholds = parse_field("threshold", float)
        flags = parse_field("decision_type", int)
        # If a feature had no NaN in training, LightGBM treats NaN as 0.
        is_missing_right = np.where(flags & _NAN_IS_MISSING_BIT, flags & _DEFAULT_LEFT_BIT == 0, thresholds < 0)
        leaf_indices = len(split_children) + np.arange(leaf_counts.sum())
        leaf_padding = np.zeros_like(leaf_indices)
        return cls(
            roots=np.where(split_counts > 0, split_offsets, leaf_offsets),
            children=np.vstack([split_children, np.column_stack([leaf_indices, leaf_indices])]),
            features=np.append(features[parse_field("split_feature", int)], leaf_padding),
            thresholds=np.append(np.nan_to_num(thresholds), leaf_padding),
            is_missing_right=np.append(is_missing_right, leaf_padding),
            values=np.append(parse_field("internal_value", float), parse_field("leaf_value", float)),
            bias=bias,
        )

    @classmethod
    def from_forest(cls, trees: Sequence[Tree], probability_floor: float, bias: float) -> TreeEnsemble:
        """Join `trees`, so that the leaf values sum to their mean probability."""
        node_counts = np.array([len(tree.values) for tree in trees])
        roots = node_counts.cumsum() - node_counts
        children, features, thresholds, values = map(np.concatenate, zip(*trees, strict=True))
        return cls(
            roots=roots,
            children=children + roots.repeat(node_counts)[:, None],
            features=features,
            thresholds=thresholds,
            is_missing_right=np.zeros(len(values), np.uint8),
            values=values / len(trees),
            probability_floor=probability_floor,
            bias=bias,
        )

    def predict_log_odds(self, table: np.ndarray) -> np.ndarray:
        """Return the log-odds for each column of the feature `table`."""
        if not self.uses_kernel:
            return self._convert_to_log_odds(self._sum_leaf_values(table))
        sums = np.zeros(table.shape[1])
        workspace = np.empty((2, BATCH_SIZE), np.uint32)
        accumulate_leaf_values(table, self.roots, self._get_node_arrays(), workspace, sums)
        return self._convert_to_log_odds(sums)

    def compute_contributions(self, table: np.ndarray) -> tuple[float, np.ndarray]:
        """Return the log-odds at the roots, and the path attributions (Saabas, 2014) in the shape of `table`."""
        contributions = np.zeros(table.shape)
        workspace = np.empty((2, BATCH_SIZE), np.uint32)
        accumulate_path_attributions(table, self.roots, self._get_node_arrays(), workspace, contributions)
        base_sum = self.values[self.roots].sum()
        base_value = self._convert_to_log_odds(base_sum)
        if self.probability_floor:
            changes = contributions.sum(axis=0)
            contributions *= compute_secant_slopes(self._convert_to_log_odds(base_sum + changes) - base_value, changes)
        return float(base_value), contributions

    def _sum_leaf_values(self, table: np.ndarray) -> np.ndarray:
        """Return what `accumulate_leaf_values` computes, to the last bit, with numpy alone."""
        row_count = table.shape[1]
        nodes = self.roots.repeat(row_count)  # one for each tree and row
        active = np.arange(len(nodes))
        while len(active):
            parents = nodes[active]
            values = table[self.features[parents], active % row_count]
            is_right = np.where(np.isnan(values), self.is_missing_right[parents], values > self.thresholds[parents])
            nodes[active] = children = self.children[parents, is_right]
            active = active[children != parents]
        return sum(self.values[nodes].reshape(-1, row_count), np.zeros(row_count))

    def _get_node_arrays(self) -> NodeArrays:
        return self.children, self.features, self.thresholds, self.is_missing_right, self.values

    def _convert_to_log_odds(self, sums: np.ndarray) -> np.ndarray:
        if floor := self.probability_floor:
            probabilities = sums.clip(0, 1)
            return self.bias + np.log((probabilities + floor) / (1 - probabilities + floor))
        return self.bias + sums
