"""The node records and training arrays that tree building, pruning and prediction share, and J48's comparisons."""

from typing import NamedTuple

import numpy as np

from cmote._utils.jit import jit_inline

EPSILON = 1e-6  # J48's tolerance in comparisons
NUMERIC_COLUMN = -1  # the category count of a numeric column
CAPACITY_EXCEEDED = -1  # returned by a kernel whose preallocated arrays are too small

# The children of a node are contiguous in the node array. A leaf has a child count of 0.
_NODE_FIELDS = [("column", "i8"), ("threshold", "f8"), ("first_child", "i8"), ("child_count", "i8"), ("weight", "f8")]
NODE_DTYPE = np.dtype(_NODE_FIELDS)
TRAINING_NODE_DTYPE = np.dtype(
    [
        *_NODE_FIELDS,
        ("depth", "i8"),  # valid only while growing
        ("error", "f8"),  # the weight outside the majority class
        ("subtree_error", "f8"),  # summed over the leaves: training error when collapsing, pessimistic when pruning
        ("start", "i8"),  # the node's range in the row buffer
        ("stop", "i8"),
        ("missing_start", "i8"),  # the range of rows whose value in the parent's split column is missing, until merged
        ("missing_stop", "i8"),
        ("merge_start", "i8"),  # the offset at which the two ranges will be merged
        ("branch_fraction", "f8"),  # the node's fraction of its parent's non-missing weight
        ("free_start", "i8"),  # the row buffer may be overwritten from this offset on
    ]
)


class TrainingArrays(NamedTuple):
    """The encoded training set."""

    columns: np.ndarray  # (n_columns, n_rows): a category is its index, and a missing value is NaN
    category_counts: np.ndarray  # (n_columns,): the number of categories, or NUMERIC_COLUMN
    labels: np.ndarray  # (n_rows,): class indices
    weights: np.ndarray  # (n_rows,)
    class_count: int


@jit_inline
def is_greater(left: float, right: float) -> bool:
    """Return whether `left` exceeds `right` by more than `EPSILON`."""
    return left - right > EPSILON


@jit_inline
def is_greater_or_close(left: float, right: float) -> bool:
    """Return whether `left` is greater than `right` or within `EPSILON` of it."""
    return right - left < EPSILON


@jit_inline
def find_largest_child(nodes: np.ndarray, node: np.void) -> int:
    """Return the index of the child of `node` with the largest weight. The last one wins a tie."""
    largest_child = 0
    largest_weight = 0.0
    for child in range(node["first_child"], node["first_child"] + node["child_count"]):
        if is_greater_or_close(nodes[child]["weight"], largest_weight):
            largest_child = child
            largest_weight = nodes[child]["weight"]
    return largest_child


@jit_inline
def copy_split(source: np.void, destination: np.void) -> None:
    """Copy the split column, the threshold and the children of one node to another."""
    destination["column"] = source["column"]
    destination["threshold"] = source["threshold"]
    destination["first_child"] = source["first_child"]
    destination["child_count"] = source["child_count"]


@jit_inline
def select_branch(node: np.void, value: float, is_numeric: bool) -> int:
    """Return the branch of `node` that `value` follows, counted from 0, or the child count if `value` is NaN."""
    if np.isnan(value):
        return node["child_count"]
    return int(value > node["threshold"]) if is_numeric else int(value)
