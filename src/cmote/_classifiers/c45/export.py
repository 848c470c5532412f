"""Text export of a fitted tree, in WEKA's layout."""

from collections.abc import Sequence

import numpy as np

from cmote._classifiers.c45.nodes import EPSILON
from cmote._classifiers.c45.tree import DecisionTreeArrays, select_classes
from cmote._preprocessing.feature_spec import FeatureKind, FeatureSpec
from cmote._preprocessing.ordinal_encoder import OrdinalTableEncoder


def format_tree(
    tree: DecisionTreeArrays, encoder: OrdinalTableEncoder, column_names: Sequence[str], classes: np.ndarray
) -> str:
    """Return the tree as text, with one line per branch in depth-first order."""
    class_indices = select_classes(tree.probabilities)
    lines = []
    stack = [(0, -1, "")]  # node index, indentation level, and the condition that leads to the node
    while stack:
        index, depth, condition = stack.pop()
        feature_index, threshold, first_child, child_count, weight = tree.nodes[index].item()
        line = "|   " * depth + condition
        if child_count == 0:
            error = weight * (1 - tree.probabilities[index, class_indices[index]])
            error_text = f"/{round(float(error), 2)}" if error > EPSILON else ""
            line += f": {classes[class_indices[index]]} ({round(weight, 2)}{error_text})"
        else:
            column_index = encoder.feature_indices[feature_index]
            conditions = _format_conditions(encoder.get_feature_spec(column_index), threshold)
            for child, text in reversed(list(enumerate(conditions, first_child))):
                stack.append((child, depth + 1, f"{column_names[column_index]} {text}"))
        if line:
            lines.append(line)
    return "\n".join(lines)


def _format_conditions(feature_spec: FeatureSpec, threshold: float) -> list[str]:
    """Return the condition of each branch of a split, without the column name."""
    if feature_spec.levels is not None:
        return [f"= {_format_value(category)}" for category in feature_spec.levels]
    if feature_spec.kind == FeatureKind.DATE:
        timestamp = np.datetime64(round(threshold * 1000), "us")  # the threshold is in milliseconds
        threshold_text = str(np.datetime_as_string(timestamp, unit="auto"))
    else:
        threshold_text = _format_value(threshold)
    return [f"<= {threshold_text}", f"> {threshold_text}"]


def _format_value(value: object) -> str:
    """Return `value` as text, without the ".0" of an integer-valued float."""
    return str(value).removesuffix(".0") if isinstance(value, float) else str(value)
