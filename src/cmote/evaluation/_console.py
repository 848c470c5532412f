"""Console output of a comparison: the recommendation, the top candidates and the notes."""

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from cmote._reporting.escaping import escape_lines
from cmote._reporting.number_format import format_score
from cmote.evaluation._comparison_result import BaseComparisonResult
from cmote.evaluation._results import CandidateResult
from cmote.metrics._fold_scores import format_metric_name

_MAX_LISTED_CANDIDATES = 6
_METRIC_ABBREVIATIONS = {"precision": "Prec.", "roc_auc": "AUC", "average_precision": "AP", "brier": "Brier"}


def print_comparison(comparison: BaseComparisonResult, console: Console) -> None:
    """Print the recommendation with its code, a table of the top candidates, any failures and the notes."""
    recommendation = comparison.verdict
    console.print(_make_text(recommendation.headline, "bold") + _make_text(f" {recommendation.reason}"))
    if recommendation.resampling:
        console.print(_make_text(f"\n{recommendation.resampling}"))
    for snippet in filter(None, [recommendation.command, recommendation.code]):
        console.print(_make_text(f"\n{snippet}", "cyan"), soft_wrap=True)  # a wrapped line would not run when pasted
    console.print()
    top_results = comparison.get_top_results(_MAX_LISTED_CANDIDATES)
    if top_results:
        console.print(_build_score_table(comparison, top_results))
    failed_results = [result for result in comparison.results if result.error]
    if omitted_count := len(comparison.results) - len(top_results) - len(failed_results):
        console.print(_make_text(f"The report, the JSON and the data frame list {omitted_count} more.", "dim"))
    for result in failed_results:
        console.print(_make_text(f"{result.name} failed: {result.error}", "red"))
    console.print()
    for note in comparison.notes:
        console.print(_make_text(note, "dim"))


def _make_text(text: str, style: str = "") -> Text:
    """Return `text` without markup or control characters, which names in the user's table may contain."""
    return Text(escape_lines(text), style)


def _build_score_table(comparison: BaseComparisonResult, results: list[CandidateResult]) -> Table:
    """Return a table with the ranking metric and its interval, precision, recall, ROC AUC and status of `results`."""
    metrics = list(dict.fromkeys([comparison.metric, "precision", "recall", "roc_auc"]))
    headers = [_METRIC_ABBREVIATIONS.get(metric, format_metric_name(metric)) for metric in metrics]
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, padding=(0, 1, 0, 0))
    table.add_column("Candidate", overflow="fold")
    for header in [headers[0], "95% CI", *headers[1:]]:
        table.add_column(_make_text(header), no_wrap=True)
    table.add_column()
    for result in results:
        means = [format_score(result.get_mean_score(metric)) for metric in metrics]
        lower_bound, upper_bound = result.get_interval(comparison.metric)
        interval = f"{lower_bound:.2f}..{upper_bound:.2f}"
        cells = [result.name, means[0], interval, *means[1:], comparison.format_status(result)]
        table.add_row(*map(_make_text, cells), style="bold" if comparison.is_recommended(result) else "")
    return table
