"""The paper's figures 1 to 5."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

import cmote
from cmote._paper.experiment import BASELINES, METHODS, PaperScores
from cmote._paper.tables import METRIC_LABELS, compute_welch_p_values
from cmote._reporting.cover_plot import draw_covers
from cmote._reporting.plots import COLORS, create_figure, escape_label, render_png
from cmote.evaluation._statistics import SIGNIFICANCE_LEVEL

_EXAMPLE_MAJORITY_COUNT = 110
_EXAMPLE_MINORITY_COUNT = 24
_BAR_GROUP_WIDTH = 0.85
_LEGEND_COLUMN_INCHES = 1.7


def render_paper_figures(scores: PaperScores, seed: int) -> dict[str, tuple[str, bytes]]:
    """Return the caption and PNG bytes of each figure, keyed by the stem of its file name."""
    figures = [
        (
            "SMOTE on generated data: every minority row is a seed for synthetic rows.",
            _plot_sampler_example(cmote.SMOTE(random_state=seed, rules=None)),
        ),
        (
            "CMOTE on the same data: only the rows of small covers are seeds.",
            _plot_sampler_example(cmote.CMOTE(random_state=seed, rules=None)),
        ),
        ("AUC by dataset and method.", _plot_auc(scores)),
        ("Welch's t-tests of CMOTE1 against the five baselines.", _plot_p_values(scores, "CMOTE1")),
        ("Welch's t-tests of CMOTE2 against the five baselines.", _plot_p_values(scores, "CMOTE2")),
    ]
    return {
        f"figure{number}": (f"Figure {number}. {caption}", render_png(figure))
        for number, (caption, figure) in enumerate(figures, start=1)
    }


def _plot_sampler_example(sampler: Any) -> Figure:
    """Plot the output of `sampler` on a fixed two-dimensional dataset."""
    rng = np.random.default_rng(2)
    majority_rows = rng.normal(0, 1, (_EXAMPLE_MAJORITY_COUNT, 2))
    minority_rows = rng.normal(1.7, 0.75, (_EXAMPLE_MINORITY_COUNT, 2))
    y = np.repeat(["majority", "minority"], [_EXAMPLE_MAJORITY_COUNT, _EXAMPLE_MINORITY_COUNT])
    figure, axes = create_figure(5.4, 4.8)
    draw_covers(axes, np.vstack([majority_rows, minority_rows]), y, sampler)
    axes.set(xlabel="", ylabel="")
    return figure


def _plot_auc(scores: PaperScores) -> Figure:
    """Plot the ROC AUC of every method on every dataset."""
    width_inches = min(max(6, 0.9 * scores.dataset_count), 40)
    figure, axes = create_figure(width_inches, 4.6)
    _draw_grouped_bars(figure, axes, list(scores.by_dataset), METHODS, scores.compute_means(METHODS, "roc_auc"))
    axes.set(ylabel="AUC (%)", ylim=(0, 100))
    for label in axes.get_xticklabels():
        label.set(rotation=30, horizontalalignment="right", rotation_mode="anchor")
    return figure


def _plot_p_values(scores: PaperScores, method: str) -> Figure:
    """Plot the p-values of `method` against each baseline, for every metric."""
    p_values = np.array([compute_welch_p_values(scores, method, metric) for metric in METRIC_LABELS])
    figure, axes = create_figure(5.4, 3.8)
    _draw_grouped_bars(figure, axes, list(METRIC_LABELS.values()), BASELINES, p_values)
    axes.axhline(SIGNIFICANCE_LEVEL, color="black", linestyle="--", linewidth=1)
    axes.set(ylabel=f"p-value (significant below {SIGNIFICANCE_LEVEL})", ylim=(0, 1))
    return figure


def _draw_grouped_bars(
    figure: Figure, axes: Axes, group_names: list[str], series_names: list[str], heights: np.ndarray
) -> None:
    """Draw a grouped bar chart with a legend. `heights` has shape (n_groups, n_series)."""
    bar_width = _BAR_GROUP_WIDTH / len(series_names)
    colors = [*COLORS[1:], COLORS[0]]
    for index, (name, color) in enumerate(zip(series_names, colors, strict=False)):
        offset = (index - (len(series_names) - 1) / 2) * bar_width
        axes.bar(np.arange(len(group_names)) + offset, heights[:, index], bar_width, label=name, color=color)
    axes.set_xticks(range(len(group_names)), [escape_label(name) for name in group_names])
    legend_column_count = int(figure.get_figwidth() / _LEGEND_COLUMN_INCHES)
    figure.legend(loc="outside upper center", ncols=legend_column_count, frameon=False)
