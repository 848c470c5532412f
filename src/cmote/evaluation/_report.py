"""Rendering of a comparison as a plot, a self-contained HTML report and a notebook cell."""

from typing import Any

import numpy as np
from matplotlib.figure import Figure

from cmote._registry import make_sampler
from cmote._reporting.cover_plot import draw_covers
from cmote._reporting.html import render_template
from cmote._reporting.plots import (
    IntervalPlotRow,
    create_figure,
    plot_calibration,
    plot_intervals,
    plot_precision_recall,
    render_data_url,
)
from cmote._utils.warning_filters import ignore_warnings
from cmote.evaluation._comparison_result import BaseComparisonResult
from cmote.evaluation._dataset import EvaluationDataset
from cmote.evaluation._results import NO_RESAMPLING, RARE_EVENT, TUNED_THRESHOLD, CandidateResult
from cmote.evaluation._splits import subsample_rows
from cmote.metrics._fold_scores import count_by_threshold, format_metric_name

_MAX_PLOTTED_CANDIDATES = 12
_MAX_CURVES = 4
_MAX_COVER_PLOT_ROWS = 20_000
_PLOT_WIDTH_INCHES = 6.4
_NARROW_PLOT_WIDTH_INCHES = 3.8


def plot_comparison(comparison: BaseComparisonResult, width_inches: float = _PLOT_WIDTH_INCHES) -> Figure:
    """Return a figure, `width_inches` wide, of the top candidates' mean scores and confidence intervals."""
    metric = comparison.metric
    rows = [
        IntervalPlotRow(
            result.name,
            result.get_mean_score(metric),
            *result.get_interval(metric),
            is_highlighted=comparison.is_recommended(result),
            is_dimmed=comparison.is_excluded(result),
        )
        for result in comparison.get_top_results(_MAX_PLOTTED_CANDIDATES)
    ]
    axis_label = format_metric_name(metric) + (", lower is better" if metric == "brier" else "")
    return plot_intervals(rows, axis_label, width_inches)


def render_notebook_cell(comparison: BaseComparisonResult) -> str:
    """Return the HTML fragment that a notebook displays."""
    return render_template("comparison_cell.html", **_build_shared_context(comparison))


def render_comparison_report(comparison: BaseComparisonResult, title: str) -> str:
    """Return the HTML report: the recommendation, plots, notes and all scores."""
    dataset = comparison.dataset
    precision_recall_url, calibration_url = _render_curves(comparison)
    cover_plot_url, cover_plot_caption = _render_cover_plot(dataset, comparison.seed)
    return render_template(
        "comparison.html",
        **_build_shared_context(comparison),
        title=title,
        narrow_interval_plot_url=render_data_url(plot_comparison(comparison, _NARROW_PLOT_WIDTH_INCHES)),
        metrics=sorted(comparison.objective.metrics, key=lambda metric: metric != comparison.metric),
        format_metric_name=format_metric_name,
        plotted_class=dataset.classes[dataset.plotted_code],
        precision_recall_url=precision_recall_url,
        calibration_url=calibration_url,
        cover_plot_url=cover_plot_url,
        cover_plot_caption=cover_plot_caption,
    )


def _build_shared_context(comparison: BaseComparisonResult) -> dict[str, Any]:
    """Return the template variables that the report and the notebook cell share."""
    top_results = comparison.get_top_results(_MAX_PLOTTED_CANDIDATES)
    return {
        "comparison": comparison,
        "verdict": comparison.verdict,
        "interval_plot_url": render_data_url(plot_comparison(comparison)),
        "top_results": top_results,
        "has_dimmed_results": any(map(comparison.is_excluded, top_results)),
    }


def _render_curves(comparison: BaseComparisonResult) -> tuple[str | None, str | None]:
    """Return the data URLs of the precision-recall and calibration plots. Each is None if it would have no curve."""
    dataset = comparison.dataset
    y_scores = _select_curve_scores(comparison)
    row_count = min(map(len, y_scores.values()), default=0)  # use only the test rows that every candidate scored
    y_scores = {name: y_score[:row_count] for name, y_score in y_scores.items()}
    indices = np.concatenate([fold.test for fold in comparison.folds if fold.repeat == 0])[:row_count]
    is_positive = dataset.codes[indices] == dataset.plotted_code
    if not is_positive.any():
        return None, None
    weights = None if dataset.weights is None else dataset.weights[indices]

    curves = {name: count_by_threshold(is_positive, y_score, weights) for name, y_score in y_scores.items()}
    recommended = next(filter(comparison.is_recommended, comparison.results), None)
    operating_point = None
    if recommended and len(dataset.classes) == 2:
        operating_point = recommended.get_mean_score("recall"), recommended.get_mean_score("precision")
    precision_recall_url = render_data_url(plot_precision_recall(curves, operating_point))

    # The Brier score is NaN for a classifier without predict_proba.
    probabilistic_names = {result.name for result in comparison.results if result.get_mean_score("brier") >= 0}
    y_probas = {name: y_score for name, y_score in y_scores.items() if name in probabilistic_names}
    calibration_url = render_data_url(plot_calibration(y_probas, is_positive, weights)) if y_probas else None
    return precision_recall_url, calibration_url


def _select_curve_scores(comparison: BaseComparisonResult) -> dict[str, np.ndarray]:
    """Return the predicted scores, by candidate name, of the recommended candidate and the best of each method family.

    A tuned threshold is a point on the curve of the same classifier without resampling, which replaces it.
    """
    baselines = {result.classifier: result for result in comparison.results if result.method == NO_RESAMPLING}
    best_by_family: dict[object, CandidateResult] = {}
    for result in sorted(comparison.rank_results(), key=lambda result: not comparison.is_recommended(result)):
        if result.error:
            continue
        if result.method == TUNED_THRESHOLD:
            result = baselines[result.classifier]
        family = "sampler" if result.has_sampler else (result.method, result.classifier == RARE_EVENT)
        best_by_family.setdefault(family, result)
    selected = list(best_by_family.values())[:_MAX_CURVES]
    return {result.name: result.y_score for result in selected if result.y_score is not None}


def _render_cover_plot(dataset: EvaluationDataset, seed: int) -> tuple[str | None, str]:
    """Return the data URL and caption of a plot of CMOTE's covers, or None and the reason if it cannot be drawn."""
    figure, axes = create_figure(_PLOT_WIDTH_INCHES, 5)
    sampler = make_sampler("cmote", random_state=seed, **dataset.get_sampler_params())
    indices, class_weights = subsample_rows(np.arange(len(dataset.codes)), dataset.codes, _MAX_COVER_PLOT_ROWS, seed)
    is_subsampled = class_weights is not None
    X, y = dataset.take_rows(indices) if is_subsampled else (dataset.X, dataset.classes[dataset.codes])
    try:
        with ignore_warnings():
            draw_covers(axes, X, y, sampler)
    except (ValueError, MemoryError) as error:  # the rest of the report is still valid
        return None, f"The covers could not be drawn: {error}"
    plotted_rows = f"a sample of {len(indices):,} rows" if is_subsampled else "the full table"
    return render_data_url(figure), f"CMOTE's covers on {plotted_rows}. This plot does not affect the scores."
