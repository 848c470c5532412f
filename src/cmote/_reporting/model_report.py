"""The HTML reports of a RareEventClassifier: its validation in `fit`, and its evaluation on new rows."""

from typing import Any

from cmote._reporting.evaluation_summary import EvaluationSummary
from cmote._reporting.html import render_template
from cmote._reporting.model_summary import ModelSummary, Scores, format_score_rows
from cmote._reporting.plots import plot_binned_calibration, plot_period_rates, plot_precision_recall, render_data_url

_MAX_LISTED_FEATURES = 20
_PERIOD_PLOTS = ({"precision": "precision", "recall": "recall"}, {"base rate": "base_rate", "rows flagged": "flagged"})


def render_model_report(summary: ModelSummary, title: str, command: str | None = None) -> str:
    """Return the self-contained HTML report. `command` is the shell command that predicts with the model."""
    used_features = [(name, importance) for name, importance in summary.feature_importances.items() if importance]
    return render_template(
        "model.html",
        **_build_curve_context(summary, summary.scores, summary.curves),
        summary=summary,
        title=title,
        command=command,
        score_rows=format_score_rows(summary.scores).values(),
        top_features=used_features[:_MAX_LISTED_FEATURES],
    )


def render_evaluation_report(evaluation: EvaluationSummary, title: str) -> str:
    """Return the self-contained HTML report of the scores on labeled rows."""
    period_plot_urls = []
    periods = evaluation.periods
    for keys_by_label in _PERIOD_PLOTS if periods else ():
        rates = {label: [getattr(period, key) for period in periods] for label, key in keys_by_label.items()}
        expected_rates = {label: evaluation.model.scores[key][0] for label, key in keys_by_label.items()}
        figure = plot_period_rates([period.start for period in periods], rates, expected_rates)
        period_plot_urls.append(render_data_url(figure))
    return render_template(
        "evaluation.html",
        **_build_curve_context(evaluation.model, evaluation.scores, evaluation.curves),
        evaluation=evaluation,
        summary=evaluation.model,
        title=title,
        period_plot_urls=period_plot_urls,
    )


def _build_curve_context(summary: ModelSummary, scores: Scores, curves: Any) -> dict[str, Any]:
    """Return the template variables for the precision-recall plot, the calibration plot and the threshold table."""
    # With several minority classes, the curve pools them but the scores do not, so the point would not be on it.
    operating_point = None
    if len(summary.minority_labels) == 1:
        operating_point = scores["recall"][0], scores["precision"][0]
    precision_recall_figure = plot_precision_recall({"model": (curves.hits, curves.called)}, operating_point)
    return {
        "precision_recall_url": render_data_url(precision_recall_figure),
        "calibration_url": render_data_url(plot_binned_calibration(curves.predicted, curves.observed)),
        "threshold_rows": [] if curves.thresholds is None else curves.make_threshold_table(),
    }
