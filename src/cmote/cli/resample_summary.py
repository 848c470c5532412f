"""The summary that `cmote resample` prints."""

from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from rich.table import Table

from cmote._constraints.summary import summarize_constraints
from cmote._io.extensions import STANDARD_STREAM
from cmote._preprocessing.feature_space import ColumnTreatment, FeatureSpace
from cmote._reporting.escaping import escape_control_characters
from cmote._tables.column_selection import WEIGHT_COLUMN
from cmote._utils.formatting import format_list
from cmote.base import BaseSampler, Cleaner, Sampler
from cmote.cli.console import make_console
from cmote.cli.jobs.resample import ResampleJob

_MAX_LISTED_CLASSES = 30
_MAX_LISTED_COLUMNS = 12
_TREATMENT_LABELS = {
    ColumnTreatment.NUMBER: "Number (interpolated)",
    ColumnTreatment.INTEGER: "Integer (interpolated, rounded)",
    ColumnTreatment.TEMPORAL: "Date or time (interpolated)",
    ColumnTreatment.CATEGORICAL: "Category (copied from the nearer parent)",
    ColumnTreatment.BINARY: "0/1 (copied from the nearer parent)",
    ColumnTreatment.PASSTHROUGH: "Carried (copied from the seed row, not in distances)",
    ColumnTreatment.CONSTANT: "Constant (copied)",
}


def print_summary(job: ResampleJob, output_path: Path) -> None:
    """Print class counts, column treatments and notes, to standard error if the table went to standard output."""
    is_piped = output_path == STANDARD_STREAM
    oversamplers = [sampler for sampler in job.samplers if isinstance(sampler, Sampler)]
    console = make_console(stderr=is_piped)
    console.print(_make_class_table(job, oversamplers[-1] if oversamplers else None))

    lines = [""]
    if oversamplers:
        lines += _format_column_treatments(oversamplers[-1].space_)
    lines += job.file.note_texts
    lines += [f"Rules enforced: {summarize_constraints(sampler.rules_)}" for sampler in oversamplers if sampler.rules_]
    lines += format_identifier_notes(job.samplers)
    lines += [fallback for sampler in job.samplers for fallback in sampler.fallbacks_]

    input_count = sum(job.input_class_counts.values())
    output_count = sum(job.output_class_counts.values())
    if input_count + job.synthetic_count > output_count:
        removed_original_count = input_count - job.retained_count
        removed_synthetic_count = job.synthetic_count + job.retained_count - output_count
        lines.append(f"Removed {removed_original_count:,} original and {removed_synthetic_count:,} synthetic rows.")
    if job.is_weighted:
        lines.append(f"Train with the weights in {WEIGHT_COLUMN}, and never use that column as a feature.")
    if job.retained_count == input_count == output_count:
        only_cleans = all(isinstance(sampler, Cleaner) for sampler in job.samplers)
        reason = "There was nothing to clean" if only_cleans else "The classes already have the requested sizes"
        lines.append(f"{reason}, so no rows were added or removed.")
    sampler_names = ", then ".join(type(sampler).__name__ for sampler in job.samplers)
    details = f"{sampler_names}, seed {job.samplers[0].random_state}{', streamed' if job.is_streaming else ''}"
    lines.append(f"Wrote {output_count:,} rows to {'standard output' if is_piped else output_path} ({details}).")
    console.print("\n".join(map(escape_control_characters, lines)), soft_wrap=True)


def format_identifier_notes(samplers: Sequence[BaseSampler]) -> list[str]:
    """Return a line that names every detected identifier, if any, because a misdetected feature is not used."""
    names = dict.fromkeys(str(name) for sampler in samplers for name in sampler.identifiers_)
    return [f"Detected identifiers (--keep COLUMN makes one a feature): {', '.join(names)}"] if names else []


def _make_class_table(job: ResampleJob, oversampler: Sampler | None) -> Table:
    """Return a table of each class's row count before and after, and what `oversampler` selected.

    `key_counts_` supplies the "key rows" of a sampler with covers, and the "seed rows" of any other.
    """
    input_counts = job.input_class_counts
    columns = {"before": input_counts, "after": {label: job.output_class_counts[label] for label in input_counts}}
    if oversampler is not None and hasattr(oversampler, "covers_"):
        columns |= {"covers": Counter(oversampler.covers_.labels.tolist()), "key rows": oversampler.key_counts_}
    elif oversampler is not None:
        columns["seed rows"] = oversampler.key_counts_

    table = Table(box=None, pad_edge=False)
    table.add_column(escape_control_characters(job.file.target), overflow="fold")
    for header in columns:
        table.add_column(header, justify="right")
    labels = sorted(input_counts, key=input_counts.__getitem__, reverse=True)
    for label in labels[:_MAX_LISTED_CLASSES]:
        cells = (f"{counts[label]:,}" if label in counts else "" for counts in columns.values())
        table.add_row(escape_control_characters(label), *cells)
    if len(labels) > _MAX_LISTED_CLASSES:
        table.add_row(f"and {len(labels) - _MAX_LISTED_CLASSES:,} more")
    return table


def _format_column_treatments(space: FeatureSpace) -> list[str]:
    """Return one line per treatment, with the columns that it applies to."""
    names_by_treatment: dict[ColumnTreatment, list[str]] = {}
    for index, name in enumerate(space.column_names):
        names_by_treatment.setdefault(space.get_treatment(index), []).append(str(name))
    return [
        f"{_TREATMENT_LABELS[treatment]}: {format_list(names, _MAX_LISTED_COLUMNS)}"
        for treatment, names in names_by_treatment.items()
    ]
