"""Matplotlib figures for reports, and their conversion to embeddable PNG images."""

import base64
import io
import re
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from cmote._reporting.number_format import format_score

# The colorblind-safe palette of Okabe and Ito, plus gray.
BLACK = "#000000"
BLUE = "#0072B2"
VERMILION = "#D55E00"
GRAY = "#999999"
COLORS = [BLACK, "#E69F00", BLUE, "#009E73", "#CC79A7", "#56B4E9", VERMILION, "#F0E442", GRAY]
_PNG_DPI = 150
_CURVE_FIGURE_INCHES = 4, 3.7
_MAX_CURVE_POINTS = 500
_MAX_LABEL_LENGTH = 28
_CALIBRATION_BIN_COUNT = 8
_MIN_ROWS_PER_BIN = 5


def create_figure(width_inches: float, height_inches: float) -> tuple[Figure, Axes]:
    """Return a figure of the given size in inches, and its axes. It needs no display and does not use pyplot."""
    figure = Figure(figsize=(width_inches, height_inches), layout="constrained")
    axes = figure.subplots()
    axes.spines[["top", "right"]].set_visible(False)
    return figure, axes


def escape_label(text: str) -> str:
    """Return `text` escaped so that matplotlib shows it literally.

    "$" would start a formula, a leading "_" would hide a legend entry, and SVG cannot contain control characters.
    """
    text = re.sub(r"[\x00-\x1f\x7f-\x9f\ufffe\uffff]", lambda match: repr(match[0])[1:-1], text)
    return (" " if text.startswith("_") else "") + text.replace("$", r"\$")


def truncate_label(text: str, max_length: int) -> str:
    """Return `text`, with its middle replaced by an ellipsis if it is longer than `max_length`."""
    if len(text) <= max_length:
        return text
    half_length = max_length // 2
    return f"{text[: half_length - 1]}…{text[-half_length:]}"


def render_png(figure: Figure) -> bytes:
    """Return `figure` as a PNG image."""
    buffer = io.BytesIO()
    figure.savefig(buffer, format="png", dpi=_PNG_DPI)
    return buffer.getvalue()


def to_data_url(png: bytes) -> str:
    """Return a data URL that embeds the PNG image."""
    return "data:image/png;base64," + base64.b64encode(png).decode()


def render_data_url(figure: Figure) -> str:
    """Return a data URL that embeds `figure` as a PNG image."""
    return to_data_url(render_png(figure))


class IntervalPlotRow(NamedTuple):
    """A labeled mean with its confidence interval, and how it is emphasized."""

    label: str
    mean: float
    lower_bound: float
    upper_bound: float
    is_highlighted: bool = False
    is_dimmed: bool = False


def plot_intervals(rows: Sequence[IntervalPlotRow], x_label: str, width_inches: float) -> Figure:
    """Return a forest plot of `rows` from top to bottom, `width_inches` wide."""
    figure, axes = create_figure(width_inches, 0.9 + 0.29 * len(rows))
    for index, row in enumerate(rows):
        color = BLUE if row.is_highlighted else GRAY if row.is_dimmed else BLACK
        line_width = 2.5 if row.is_highlighted else 1
        axes.plot([row.lower_bound, row.upper_bound], [index, index], color=color, linewidth=line_width)
        axes.plot(row.mean, index, "o", color=color, markersize=7 if row.is_highlighted else 4.5)
        if row.is_highlighted:
            axes.axvline(row.mean, color=color, linewidth=0.8, linestyle=":")
    # Dimmed rows may have few folds and very wide intervals, which must not determine the axis limits.
    if bounds := [bound for row in rows if not row.is_dimmed for bound in (row.lower_bound, row.upper_bound)]:
        visible_values = [*(row.mean for row in rows), *bounds]
        margin = 0.05 * np.ptp(visible_values) or 0.01
        axes.set_xlim(min(visible_values) - margin, max(visible_values) + margin)
    labels = [escape_label(truncate_label(row.label, _MAX_LABEL_LENGTH)) for row in rows]
    axes.set_yticks(range(len(rows)), labels, fontsize=9)
    axes.set(ylim=(len(rows) - 0.4, -0.6), xlabel=escape_label(x_label))
    mean_axes = axes.secondary_yaxis("right")
    mean_axes.set_yticks(range(len(rows)), [format_score(row.mean) for row in rows], fontsize=9)
    for side_axes, side in ((axes, "left"), (mean_axes, "right")):
        side_axes.tick_params(axis="y", length=0)
        side_axes.spines[side].set_visible(False)
        for tick_label, row in zip(side_axes.get_yticklabels(), rows, strict=True):
            tick_label.set(fontweight="bold" if row.is_highlighted else "normal", alpha=0.6 if row.is_dimmed else 1)
    return figure


def plot_precision_recall(
    curves: Mapping[str, tuple[np.ndarray, np.ndarray]], operating_point: tuple[float, float] | None = None
) -> Figure:
    """Return a figure of precision-recall curves, with a marker at `operating_point` = (recall, precision).

    Each curve holds the counts of true positives and of predicted positives, by descending threshold.
    """
    figure, axes = create_figure(*_CURVE_FIGURE_INCHES)
    for (name, (true_positives, predicted_positives)), color in zip(curves.items(), COLORS, strict=False):
        positive_count = true_positives[-1]
        indices = np.unique(np.searchsorted(true_positives, np.linspace(0, positive_count, _MAX_CURVE_POINTS + 1)[1:]))
        recall = true_positives[indices] / max(positive_count, 1)
        precision = true_positives[indices] / predicted_positives[indices]
        axes.step([0, *recall], [precision[0], *precision], where="pre", color=color, label=escape_label(name))
    base_rate = positive_count / predicted_positives[-1]  # the same for every curve
    axes.axhline(base_rate, color="gray", linestyle=":", label="chance")
    if operating_point:
        axes.plot(*operating_point, "o", color=VERMILION, label="selected")
    _format_curve_axes(figure, axes, "Recall", "Precision")
    return figure


def plot_calibration(
    y_probas: Mapping[str, np.ndarray], is_positive: np.ndarray, weights: np.ndarray | None = None
) -> Figure:
    """Return a figure with one calibration curve for each named array of positive-class probabilities."""
    figure, axes = create_figure(*_CURVE_FIGURE_INCHES)
    if weights is None:
        weights = np.ones(len(is_positive))
    for (name, y_proba), color in zip(y_probas.items(), COLORS, strict=False):
        row_counts, total_weights, positive_weights, probability_sums = (
            np.histogram(y_proba, _CALIBRATION_BIN_COUNT, (0, 1), weights=summand)[0]
            for summand in (1.0 * (weights > 0), weights, weights * is_positive, weights * y_proba)
        )
        is_shown = row_counts >= _MIN_ROWS_PER_BIN
        predicted_rates = probability_sums[is_shown] / total_weights[is_shown]
        observed_rates = positive_weights[is_shown] / total_weights[is_shown]
        axes.plot(predicted_rates, observed_rates, marker="o", markersize=3, color=color, label=escape_label(name))
    _format_calibration_axes(figure, axes)
    return figure


def plot_binned_calibration(predicted_rates: np.ndarray, observed_rates: np.ndarray) -> Figure:
    """Return a calibration plot of precomputed bins, zoomed to their range, which may be small for a minority class."""
    figure, axes = create_figure(*_CURVE_FIGURE_INCHES)
    axes.plot(predicted_rates, observed_rates, marker="o", markersize=4, color=BLACK, label="model")
    axis_limit = min(1.0, 1.2 * max(predicted_rates.max(), observed_rates.max()))
    _format_calibration_axes(figure, axes, axis_limit)
    return figure


def plot_period_rates(
    period_labels: Sequence[str], rates: Mapping[str, Sequence[float]], expected_rates: Mapping[str, float]
) -> Figure:
    """Return a figure with one line per named sequence of `rates`, and a dotted line at each expected rate."""
    figure, axes = create_figure(*_CURVE_FIGURE_INCHES)
    for (name, values), color in zip(rates.items(), (BLUE, VERMILION), strict=True):
        axes.plot(values, marker="o", markersize=4, color=color, label=name)
        axes.axhline(expected_rates[name], color=color, linestyle=":")
    axes.set_xticks(range(len(period_labels)), period_labels, rotation=60, ha="right", rotation_mode="anchor", size=8)
    axes.set_ylim(0, 1.05 * axes.get_ylim()[1])
    axes.yaxis.set_major_formatter(PercentFormatter(1))
    figure.legend(loc="outside upper center", ncols=2, frameon=False, fontsize=9)
    return figure


def _format_calibration_axes(figure: Figure, axes: Axes, axis_limit: float = 1) -> None:
    """Add the diagonal, axis labels and legend of a calibration plot."""
    axes.plot([0, 1], [0, 1], color="gray", linestyle=":", label="perfect")
    _format_curve_axes(figure, axes, "Mean predicted probability", "Fraction of positives", axis_limit)


def _format_curve_axes(figure: Figure, axes: Axes, x_label: str, y_label: str, axis_limit: float = 1) -> None:
    """Label both axes, limit them to [0, `axis_limit`] with a margin, and add a legend above them."""
    limits = -0.02 * axis_limit, 1.02 * axis_limit
    axes.set(xlim=limits, ylim=limits, xlabel=x_label, ylabel=y_label)
    _, legend_labels = axes.get_legend_handles_labels()
    column_count = 3 if max(map(len, legend_labels)) < _MAX_LABEL_LENGTH / 2 else 2
    figure.legend(
        loc="outside upper center", ncols=column_count, frameon=False, fontsize=9, columnspacing=1, handlelength=1.4
    )
