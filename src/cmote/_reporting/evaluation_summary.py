"""The measured performance of a model beside the expected one, as text that the console and the HTML report share."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from cmote._reporting.escaping import escape_lines
from cmote._reporting.model_summary import ModelSummary, Scores, format_score_rows
from cmote._reporting.number_format import format_percent

_QUALITY_SCORES = ("precision", "recall", "f1", "average_precision", "roc_auc")  # higher is better
_PERIOD_RATES = ("base_rate", "flagged", "precision", "recall")


def find_score_changes(scores: Scores, expected_scores: Scores) -> dict[str, str]:
    """Return "lower" or "higher" for each score whose interval does not overlap the expected interval."""
    changes = {}
    for key, (_, lower_bound, upper_bound) in scores.items():
        _, expected_lower_bound, expected_upper_bound = expected_scores[key]
        if upper_bound < expected_lower_bound or lower_bound > expected_upper_bound:
            changes[key] = "lower" if upper_bound < expected_lower_bound else "higher"
    return changes


class EvaluationSummary(NamedTuple):
    """The scores of a model on labeled rows."""

    model: ModelSummary
    row_count: int
    scores: Scores
    curves: Any  # like the model's `curves_`
    periods: Sequence[Any]  # of `PeriodScores`
    drift: Any  # a `DriftReport`, or None for a version 1 file
    notes: Sequence[str]

    @property
    def degraded_scores(self) -> list[str]:
        """The display names of the quality scores that are significantly lower than expected."""
        changes = find_score_changes(self.scores, self.model.scores)
        rows = format_score_rows(self.scores)
        return [rows[key].name for key in _QUALITY_SCORES if changes.get(key) == "lower"]

    def format_headline(self) -> str:
        """Return one sentence with the measured fraction of rows flagged, precision and recall."""
        return self.model._replace(scores=self.scores).format_headline()

    def format_conclusion(self) -> str:
        """Return sentences that say whether the model performs as expected."""
        if self.degraded_scores:
            conclusion = f"Significantly lower than expected: {', '.join(self.degraded_scores)}."
        else:
            conclusion = "No quality score is significantly lower than expected."
        return f"Measured on {self.row_count:,} rows, for the goal {self.model.goal}. {conclusion}"

    def format_score_table(self) -> list[tuple[str, ...]]:
        """Return a header, and a row for each score with its measured and expected values."""
        changes = find_score_changes(self.scores, self.model.scores)
        expected_rows = format_score_rows(self.model.scores)
        return [
            ("Metric", "Measured", "95% interval", "Expected", "95% interval", "Change"),
            *(
                (*row, expected_rows[key].value, expected_rows[key].interval, changes.get(key, ""))
                for key, row in format_score_rows(self.scores).items()
            ),
        ]

    def format_period_table(self) -> list[tuple[str, ...]]:
        """Return a header, and a row for each period."""
        rows: list[tuple[str, ...]] = [("Period from", "Rows", "Base rate", "Rows flagged", "Precision", "Recall")]
        for period in self.periods:
            rates = (getattr(period, name) for name in _PERIOD_RATES)
            cells = ("-" if rate is None else format_percent(rate) for rate in rates)
            rows.append((period.start, f"{period.row_count:,}", *cells))
        return rows

    def format_text(self) -> str:
        """Return the summary for a terminal."""
        paragraphs = [f"{self.format_headline()}\n{self.format_conclusion()}", _align(self.format_score_table())]
        if self.periods:
            paragraphs.append(_align(self.format_period_table()))
        paragraphs.append("\n".join([*([] if self.drift is None else [str(self.drift)]), *self.notes]))
        return escape_lines("\n\n".join(paragraphs).rstrip())


def _align(rows: list[tuple[str, ...]]) -> str:
    """Return `rows` as lines, with the first column aligned left and the others right."""
    first_width, *widths = (max(map(len, column)) for column in zip(*rows, strict=True))
    return "\n".join(
        "  ".join([first.ljust(first_width), *map(str.rjust, cells, widths, strict=True)]).rstrip()
        for first, *cells in rows
    )
