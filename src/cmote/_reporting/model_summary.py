"""The expected or measured performance of a fitted model, as text that the console and the HTML report share."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

from cmote._reporting.number_format import format_percent, format_score
from cmote._utils.formatting import format_count

type Scores = Mapping[str, tuple[float, float, float]]  # each estimate with its 95% confidence interval

_MAX_LISTED_CLASSES = 3
_BOOLEAN_LABELS = {"yes", "true", "false"}
# For each score: its display name and its formatter.
_SCORE_FORMATS: dict[str, tuple[str, Callable[[float], str]]] = {
    "flagged": ("Rows flagged", format_percent),
    "precision": ("Precision", format_percent),
    "recall": ("Recall", format_percent),
    "f1": ("F1", format_score),
    "average_precision": ("Average precision", format_score),
    "roc_auc": ("ROC AUC", format_score),
    "brier": ("Brier score", "{:#.2g}".format),  # may be far below 0.001 for a minority class
    "base_rate": ("Base rate", format_percent),
}


class ScoreRow(NamedTuple):
    """One score as text."""

    name: str
    value: str
    interval: str


def format_score_rows(scores: Scores) -> dict[str, ScoreRow]:
    """Return the display name, value and confidence interval of each score, by its key in `scores`."""
    rows = {}
    for key, (display_name, format_value) in _SCORE_FORMATS.items():
        value, lower_bound, upper_bound = map(format_value, scores[key])
        rows[key] = ScoreRow(display_name, value, f"{lower_bound} to {upper_bound}")
    return rows


class ModelSummary(NamedTuple):
    """The out-of-fold scores and metadata of a fitted RareEventClassifier."""

    target: str
    minority_labels: Sequence[str]
    row_count: int | None  # None for a version 1 file
    goal: str
    threshold: float | None
    scores: Scores
    curves: Any  # the model's `curves_`
    validation: Any  # its `validation_`, which is None for a version 1 file
    feature_importances: Mapping[str, float]  # in descending order
    warnings: Sequence[str]  # the reasons not to rely on the model
    notes: Sequence[str]

    def format_headline(self) -> str:
        """Return one sentence with the fraction of rows flagged, the precision and the recall."""
        flagged, precision, recall = (
            format_percent(self.scores[name][0]) for name in ("flagged", "precision", "recall")
        )
        if len(self.minority_labels) > 1:
            correct_predicate = "get the right class"
            positive_rows = f"rows that {self._format_minority_predicate()}"
        else:
            correct_predicate = self._format_minority_predicate()
            positive_rows = f"{self.minority_labels[0]} rows" if self._has_descriptive_labels() else "rows that do"
        return (
            f"The model flags {flagged} of rows; {precision} of those {correct_predicate}; it finds {recall} of the "
            f"{positive_rows}."
        )

    def format_evaluation_details(self) -> str:
        """Return sentences with the row count, goal, base rate and threshold that the scores apply to."""
        details = "" if self.row_count is None else f"The table has {self.row_count:,} rows. "
        details += (
            f"The scores are for the goal {self.goal}, on held-out rows of "
            f"which {format_percent(self.scores['base_rate'][0])} {self._format_minority_predicate()}."
        )
        if self.threshold:
            details += f" The model flags a row whose probability is above {self.threshold:.3g}."
        return details

    def format_validation_scheme(self) -> str:
        """Return sentences that describe how the folds were made. `validation` must not be None."""
        record = self.validation
        folds = format_count(len(record.folds), "fold")
        if record.method == "forward":
            time_source = "the given times" if record.time_column is None else repr(record.time_column)
            scheme = f"Forward validation by {time_source}, with {folds}. Each trains on rows before its test rows."
            if record.is_time_inferred:
                scheme += " No time was given, but the class rates change along that column."
        else:
            scheme = f"Stratified cross-validation with {folds}. It assumes that new rows resemble the training rows."
        if record.method == "grouped":
            group_source = "" if record.group_column is None else f" of {record.group_column!r}"
            scheme += f" No group{group_source} is in both the training and the test rows of a fold."
        return scheme

    def _format_minority_predicate(self) -> str:
        """Return a verb phrase that describes minority rows, such as "are fraud" or "have label = 1"."""
        if len(self.minority_labels) > _MAX_LISTED_CLASSES:
            return f"are in the {len(self.minority_labels)} minority classes"
        labels = " or ".join(self.minority_labels)
        return f"are {labels}" if self._has_descriptive_labels() else f"have {self.target} = {labels}"

    def _has_descriptive_labels(self) -> bool:
        """Return whether the minority labels are meaningful without the column name, unlike "1" or "yes"."""
        return all(
            len(label) > 2 and label[0].isalpha() and label.lower() not in _BOOLEAN_LABELS
            for label in self.minority_labels
        )
