"""The chart of one row's contributions."""

from collections.abc import Sequence

import numpy as np
from matplotlib.figure import Figure
from scipy.special import expit

from cmote._reporting.plots import BLACK, BLUE, VERMILION, create_figure, escape_label, truncate_label
from cmote._utils.formatting import format_count

_MAX_LABEL_LENGTH = 50


def plot_contributions(
    labels: Sequence[str],
    contributions: np.ndarray,
    other_contributions: np.ndarray,
    base_value: float,
    class_name: str,
) -> Figure:
    """Return a horizontal bar for each of `contributions`, and one for the sum of `other_contributions`, if any."""
    labels = [escape_label(truncate_label(label, _MAX_LABEL_LENGTH)) for label in labels]
    if len(other_contributions):
        labels.append(format_count(len(other_contributions), "other column"))
        contributions = np.append(contributions, other_contributions.sum())
    figure, axes = create_figure(8, 1.2 + 0.32 * len(labels))
    bars = axes.barh(range(len(labels)), contributions, color=np.where(contributions > 0, VERMILION, BLUE))
    axes.bar_label(bars, [f"{value:+z.2f}" for value in contributions], padding=3)
    axes.set_yticks(range(len(labels)), labels)
    axes.invert_yaxis()
    axes.axvline(0, color=BLACK, linewidth=0.8)
    axes.use_sticky_edges = False
    axes.margins(x=0.18)
    axes.set_xlabel("Contribution to the log-odds")
    class_name = escape_label(truncate_label(class_name, _MAX_LABEL_LENGTH // 2))
    probability = expit(base_value + contributions.sum())
    figure.suptitle(f"Probability of {class_name}: {probability:.1%}, from a base value of {expit(base_value):.1%}")
    return figure
