"""The HTML report of an audit, with each column's real and synthetic distribution, example rows and violations."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
lazy from matplotlib.axes import Axes
lazy from matplotlib.figure import Figure
lazy from matplotlib.ticker import PercentFormatter

from cmote._reporting.number_format import format_fraction
from cmote._utils.chunking import ceil_divide
lazy from cmote._reporting.html import render_template
lazy from cmote._reporting.plots import BLUE, GRAY, VERMILION, escape_label, render_data_url, truncate_label

_MAIN_PLOT_COUNT = 6
_MAX_PLOT_COUNT = 36
_MAX_PLOTS_PER_ROW = 3
_MAX_LABEL_LENGTH = 20
_MAX_CATEGORY_LABEL_LENGTH = 12
_MAX_HORIZONTAL_LABELS = 3
_MIN_REPORTED_REMAINDER = 0.005


class ColumnDistribution(NamedTuple):
    """The real and synthetic distribution of one column, as a histogram or as category frequencies."""

    name: str
    labels: list[str]  # one per category or, for a histogram, the first, middle and last bin edge
    frequencies: np.ndarray  # shape (2, n_bins): the fractions of real rows, then of synthetic rows
    violation_rate: float  # the highest violation rate among the column's constraints
    is_histogram: bool = False

    @property
    def remainders(self) -> np.ndarray:
        """The fractions of real and synthetic rows in no bin: missing values, sentinels and infrequent categories."""
        return (1 - self.frequencies.sum(axis=1)).clip(0)

    @property
    def total_variation_distance(self) -> float:
        """The distance between the two distributions, with the remainder as one more bin."""
        real, synthetic = self.frequencies
        real_remainder, synthetic_remainder = self.remainders
        return float(abs(real - synthetic).sum() + abs(real_remainder - synthetic_remainder)) / 2


class ExampleRow(NamedTuple):
    """A real or synthetic row as text."""

    label: str
    cells: list[str]
    is_violated: list[bool]  # per cell: whether its column is in a constraint that the row violates
    violations: list[str]


class ExampleRows(NamedTuple):
    """A few groups of rows: a synthetic row, then its parents if `has_parents`, or else its nearest real rows."""

    column_names: list[str]
    groups: list[list[ExampleRow]]
    has_parents: bool


class PlotAxis(NamedTuple):
    """One column of a scatter plot."""

    name: str
    coordinates: list[np.ndarray]  # of real rows, of synthetic rows that satisfy the constraint, and of the others
    tick_labels: dict[float, str]


class PairPlot(NamedTuple):
    """A scatter plot of two columns of a violated constraint."""

    constraint: str
    x_axis: PlotAxis
    y_axis: PlotAxis


def render_audit_report(audit: Any, title: str) -> str:
    """Return the self-contained HTML report of the AuditResult `audit`."""
    column_groups = audit.columns[:_MAIN_PLOT_COUNT], audit.columns[_MAIN_PLOT_COUNT:_MAX_PLOT_COUNT]
    return render_template(
        "audit.html",
        audit=audit,
        title=title,
        plot_urls=[render_data_url(_plot_distributions(columns)) for columns in column_groups if columns],
        pair_plots=[(plot, render_data_url(_plot_pair(plot))) for plot in audit.pair_plots],
        has_detectability=not np.isnan(audit.detectability),
        has_omitted_columns=len(audit.columns) > _MAX_PLOT_COUNT,
    )


def _plot_pair(plot: PairPlot) -> Figure:
    """Return a scatter plot of real rows, synthetic rows and violations."""
    figure = Figure(figsize=(4.6, 3.6), layout="constrained")
    axes = figure.add_subplot()
    styles = ("real", GRAY), ("synthetic", BLUE), ("violation", VERMILION)
    for x, y, (label, color) in zip(plot.x_axis.coordinates, plot.y_axis.coordinates, styles, strict=True):
        axes.scatter(x, y, s=8, color=color, alpha=0.6, linewidths=0, label=label, zorder=2 + (label == "real"))
    for axis, (name, _, tick_labels) in (axes.xaxis, plot.x_axis), (axes.yaxis, plot.y_axis):
        axis.set_label_text(escape_label(truncate_label(name, 2 * _MAX_LABEL_LENGTH)), fontsize=9)
        labels = [escape_label(truncate_label(label, _MAX_LABEL_LENGTH)) for label in tick_labels.values()]
        is_rotated = axis is axes.xaxis and len(labels) > _MAX_HORIZONTAL_LABELS
        axis.set_ticks(list(tick_labels), labels, fontsize=8, rotation=90 * is_rotated)
    axes.spines[["top", "right"]].set_visible(False)
    figure.legend(loc="outside upper center", ncols=3, frameon=False, fontsize=8, markerscale=2)
    return figure


def _plot_distributions(distributions: Sequence[ColumnDistribution]) -> Figure:
    """Return a figure with one subplot per column."""
    column_count = min(len(distributions), _MAX_PLOTS_PER_ROW)
    row_count = ceil_divide(len(distributions), column_count)
    figure = Figure(figsize=(3.5 * column_count, 0.3 + 2.1 * row_count), layout="constrained")
    for subplot_number, distribution in enumerate(distributions, start=1):
        _draw_distribution(figure.add_subplot(row_count, column_count, subplot_number), distribution)
    figure.legend(*figure.axes[0].get_legend_handles_labels(), loc="outside upper center", ncols=2, frameon=False)
    return figure


def _draw_distribution(axes: Axes, distribution: ColumnDistribution) -> None:
    """Draw overlaid histograms or grouped bars of the real and synthetic values of one column."""
    real, synthetic = distribution.frequencies
    max_length = _MAX_LABEL_LENGTH if distribution.is_histogram else _MAX_CATEGORY_LABEL_LENGTH
    labels = [escape_label(truncate_label(label, max_length)) for label in distribution.labels]
    if distribution.is_histogram:
        axes.stairs(real, fill=True, color=GRAY, alpha=0.6, label="real")
        axes.stairs(synthetic, color=BLUE, linewidth=1.6, label="synthetic")
        axes.set_xticks(np.linspace(0, len(real), len(labels)), labels)
    else:
        positions = np.arange(len(real))
        axes.bar(positions - 0.2, real, 0.4, color=GRAY, alpha=0.6, label="real")
        axes.bar(positions + 0.2, synthetic, 0.4, color=BLUE, label="synthetic")
        is_rotated = len(labels) > _MAX_HORIZONTAL_LABELS
        axes.set_xticks(positions, labels, rotation=30 if is_rotated else 0, ha="right" if is_rotated else "center")
    title = escape_label(truncate_label(distribution.name, _MAX_LABEL_LENGTH))
    axes.set_title(title, loc="left", fontsize=10, fontweight="bold")
    if distribution.violation_rate:
        violations = f"{format_fraction(distribution.violation_rate)} violations"
        axes.set_title(violations, loc="right", fontsize=9, color=VERMILION)
    if distribution.remainders.max() >= _MIN_REPORTED_REMAINDER:
        axes.set_xlabel("missing or other: {:.0%} real, {:.0%} synthetic".format(*distribution.remainders), fontsize=8)
    axes.yaxis.set_major_formatter(PercentFormatter(1))
    axes.tick_params(labelsize=8)
    axes.spines[["top", "right"]].set_visible(False)
