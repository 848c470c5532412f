"""The result of a drift check, and its messages."""

from collections.abc import Hashable
from dataclasses import dataclass
from typing import NamedTuple

from cmote._utils.formatting import format_count, format_names

_MAX_LISTED_FINDINGS = 3
_MAX_FLAGGED_FACTOR = 2
_MIN_FLAGGED_Z_SCORE = 4


class ColumnDrift(NamedTuple):
    """The drift of one column. `description` continues a sentence that starts with the name of the column."""

    column: Hashable
    is_broken: bool
    importance: float
    description: str

    def __str__(self) -> str:
        return f"{self.column!r} {self.description}"


@dataclass(frozen=True, repr=False)
class DriftReport:
    """How a batch of rows differs from the training rows. It prints as a table.

    Attributes
    ----------
    findings : list of ColumnDrift
        The `column`, `is_broken`, `importance` and `description` of each drifted column. Broken ones come first, then
        the order is by importance.
    row_count : int
        The number of rows in the batch.
    flagged_share : float or None
        The fraction of the rows that the model flags, or None if the batch is too small to check.
    expected_flagged_share : float or None
        The fraction that it flagged in validation.
    """

    findings: list[ColumnDrift]
    row_count: int
    flagged_share: float | None
    expected_flagged_share: float | None

    @property
    def columns(self) -> list[Hashable]:
        """The names of all drifted columns."""
        return [finding.column for finding in self.findings]

    @property
    def broken_columns(self) -> list[Hashable]:
        """The important columns that are nearly all missing, unknown or a placeholder, or are in another unit."""
        return [finding.column for finding in self.findings if finding.is_broken]

    @property
    def has_unexpected_flagged_share(self) -> bool:
        """Whether the flagged share is over twice or under half the expected one, by more than chance."""
        actual = self.flagged_share
        expected = self.expected_flagged_share
        if actual is None or expected is None:
            return False
        standard_error = (max(actual, expected) / self.row_count) ** 0.5
        is_far = max(actual, expected) > _MAX_FLAGGED_FACTOR * min(actual, expected)
        return is_far and abs(actual - expected) > _MIN_FLAGGED_Z_SCORE * standard_error

    @property
    def broken_message(self) -> str:
        """A sentence that describes every broken column, or "" if there is none."""
        descriptions = "; ".join(str(finding) for finding in self.findings if finding.is_broken)
        return descriptions and f"The predictions are unreliable, because {descriptions}."

    @property
    def summary_lines(self) -> list[str]:
        """Up to three sentences: on the broken columns, on the other drifted ones, and on the flagged share."""
        lines = [self.broken_message] if self.broken_columns else []
        if mild_findings := [finding for finding in self.findings if not finding.is_broken]:
            line = f"Drift: {'; '.join(map(str, mild_findings[:_MAX_LISTED_FINDINGS]))}."
            if other_names := [finding.column for finding in mild_findings[_MAX_LISTED_FINDINGS:]]:
                line += f" Also drifted: {format_names(other_names)}."
            lines.append(line)
        return lines + self._describe_flagged_share()

    def __repr__(self) -> str:
        if not self.findings:
            rows = format_count(self.row_count, "row")
            is_checked = self.flagged_share is not None
            line = f"No column drifted in {rows}." if is_checked else f"Too few rows to check for drift: {rows}."
            return "\n".join([line, *self._describe_flagged_share()])
        name_width = max(map(len, ["Column", *map(repr, self.columns)]))
        lines = [f"{'Column':{name_width}}  Importance  Status   Finding"]
        for column, is_broken, importance, description in self.findings:
            status = "broken" if is_broken else "drifted"
            lines.append(f"{column!r:{name_width}}  {importance:10.0%}  {status:7}  {description}")
        return "\n".join([*lines, *self._describe_flagged_share()])

    def _describe_flagged_share(self) -> list[str]:
        """Return one sentence if the flagged share is unexpected, and otherwise none."""
        if not self.has_unexpected_flagged_share:
            return []
        return [f"The model flags {self.flagged_share:.1%} of the rows; expected {self.expected_flagged_share:.1%}."]
