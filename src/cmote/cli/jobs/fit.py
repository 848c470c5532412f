"""Fit a RareEventClassifier on an open file. A file that does not fit in memory is undersampled while streaming."""

from collections import Counter
from collections.abc import Iterable, Mapping
from typing import Any

import polars as pl

from cmote._classifiers.rare_event.classifier import RareEventClassifier
from cmote._classifiers.rare_event.lightgbm_backend import load_lightgbm
from cmote._classifiers.rare_event.output_columns import (
    CLASS_NAMES_KEY,
    CONVENTIONS_KEY,
    FIRST_YEARS_KEY,
    is_output_column,
)
from cmote._classifiers.rare_event.serialization import serialize_label
from cmote._classifiers.rare_event.summary import summarize_model
from cmote._io.spool import estimate_frame_bytes
from cmote._io.table_file import INPUT_ROW_INDEX, TableFile
from cmote._reporting.model_summary import ModelSummary
from cmote._tables.column_selection import KEEP_HINT, WEIGHT_COLUMN
from cmote._tables.source import ProgressCallback
from cmote._utils.formatting import format_names
from cmote._utils.memory import get_free_memory
from cmote._utils.warning_filters import ignore_warnings
from cmote.cli.jobs.resample import ResampleJob
from cmote.errors import CmoteWarning
from cmote.model_selection._oversampling_detection import describe_provenance_column
from cmote.model_selection._training_spec import check_class_count, check_not_oversampled
from cmote.under_sampling._importance_under_sampler import ImportanceUnderSampler

_FIT_BYTES_PER_CELL = 64  # the memory that fitting needs in addition to the table
_MAX_UNDERSAMPLED_BYTES = 1 << 31
_MIN_MAJORITY_RATIO = 5  # majority rows per minority row; with fewer, trees overfit the rows with large weights
_SAMPLER_PARAMETERS = ("keep", "categorical_features", "random_state", "n_jobs")
_YEARS_BEFORE_MIDPOINT = 49  # centers the 100-year window for two-digit years on the training dates


def fit_file(
    file: TableFile, params: Mapping[str, Any], group: str | None, time: str | None, report_progress: ProgressCallback
) -> tuple[RareEventClassifier, ModelSummary]:
    """Fit a RareEventClassifier with the constructor arguments `params`, and return it with its summary.

    `group`, `time` and the column lists in `params` must use the exact column names of `file`.
    """
    model = RareEventClassifier(**params)
    check_not_oversampled(describe_provenance_column(file.schema.names()), model.allow_resampled)
    load_lightgbm()
    split_columns = [name for name in (group, time) if name is not None]
    # A stored index is not a feature, and the predictions of an earlier model will be absent from new data.
    non_features = [name for name in file.schema if name in file.index_columns or is_output_column(name)]
    explicitly_used = {file.target, *split_columns, *params["keep"]}
    carry = [*params["carry"], *(name for name in non_features if name not in explicitly_used)]
    class_counts = _count_classes(file)
    check_class_count(len(class_counts))
    _check_labels_serializable(class_counts, file.target)

    row_count = class_counts.total()
    max_row_count = _compute_max_row_count(file, row_count)
    notes = []
    if row_count <= max_row_count:
        X = file.read_all().clone()
    else:
        sampler = ImportanceUnderSampler(
            sampling_strategy=allocate_class_counts(class_counts, max_row_count),
            carry=carry + split_columns,
            **{name: value for name, value in params.items() if name in _SAMPLER_PARAMETERS},
        )
        job = ResampleJob([sampler], file, provenance=False, in_memory=False, report_progress=report_progress)
        X = pl.concat(batch.drop(INPUT_ROW_INDEX) for batch in job.batches)
        # A row counter is no longer consecutive, so it would not be detected again. Text is left to the model.
        identifiers = [name for name in sampler.identifiers_ if X.schema[str(name)].is_numeric()]
        carry += identifiers
        notes.append(
            f"The table does not fit in memory, so the model was fitted on {X.height:,} of its {row_count:,} rows, "
            f"weighted by {WEIGHT_COLUMN} to represent all of them."
        )
        if identifiers:
            notes.append(f"Excluded as identifiers: {format_names(identifiers, None)}. {KEEP_HINT}")
    y = X.drop_in_place(file.target)
    model.carry = list(dict.fromkeys(carry))
    with ignore_warnings(CmoteWarning):  # the warnings are also in model.notes_
        model.fit(X, y, groups=group, time=time, report=report_progress)
    model.notes_ += notes
    _store_format_metadata(model, file, X, y.dtype)
    summary = summarize_model(model)
    return model, summary._replace(row_count=row_count, notes=[*summary.notes, *file.note_texts])


def allocate_class_counts(class_counts: Mapping[Any, int], max_row_count: int) -> dict[Any, int]:
    """Return the number of rows to keep in each class, for a total of at most `max_row_count`.

    The majority class is guaranteed 5/6 of the total. The other classes share the rest equally, and what a small class
    does not need goes to the larger ones. Every class keeps at least one row.

    >>> allocate_class_counts({"ok": 10_000, "fraud": 50}, 600)
    {'fraud': 50, 'ok': 550}
    >>> allocate_class_counts({"ok": 10_000, "late": 900, "lost": 20}, 600)
    {'lost': 20, 'late': 80, 'ok': 500}
    """
    *minority_labels, majority_label = sorted(class_counts, key=lambda label: (class_counts[label], str(label)))
    majority_count = class_counts[majority_label]
    reserved_count = min(majority_count, max_row_count * _MIN_MAJORITY_RATIO // (_MIN_MAJORITY_RATIO + 1))
    remaining_count = max_row_count - reserved_count
    allocation = {}
    for index, label in enumerate(minority_labels):
        equal_count = remaining_count // (len(minority_labels) - index)
        allocation[label] = min(class_counts[label], max(equal_count, 1))
        remaining_count -= allocation[label]
    allocation[majority_label] = min(majority_count, max(max_row_count - sum(allocation.values()), 1))
    return allocation


def _count_classes(file: TableFile) -> Counter[Any]:
    """Return the number of rows with each label."""
    class_counts: Counter[Any] = Counter()
    for batch in file.iter_batches([file.target]):
        class_counts.update(dict(batch.to_series().alias("label").value_counts().rows()))
    return class_counts


def _check_labels_serializable(labels: Iterable[object], target: str) -> None:
    """Raise ValueError, before the time is spent on fitting, if a model with these labels could not be saved."""
    try:
        for label in labels:
            serialize_label(label)
    except TypeError as error:
        raise ValueError(f"{error} Store {target!r} as text or, in a text file, pass it to --categorical.") from None


def _compute_max_row_count(file: TableFile, row_count: int) -> int:
    """Return `row_count` if fitting on all rows needs no more than the free memory, and otherwise a smaller limit."""
    if not file.is_large:
        return row_count
    first_batch = next(filter(len, file.iter_batches()))
    free_bytes = get_free_memory()
    row_bytes = estimate_frame_bytes(first_batch) // first_batch.height + _FIT_BYTES_PER_CELL * first_batch.width
    if row_count * row_bytes <= free_bytes:
        return row_count
    # Rounding down to a power of two makes it likely that a rerun selects the same rows.
    budget_bytes = 1 << max(free_bytes.bit_length() - 1, 0)
    return min(_MAX_UNDERSAMPLED_BYTES, budget_bytes) // row_bytes


def _store_format_metadata(
    model: RareEventClassifier, file: TableFile, X: pl.DataFrame, label_dtype: pl.DataType
) -> None:
    """Store what `cmote predict` needs to read a file, and to format labels, like the training file."""
    first_years = {}
    for column in X:
        if column.name in model.feature_kinds_ and column.dtype in (pl.Date, pl.Datetime) and column.count():
            years = column.dt.year().drop_nulls().sort()
            first_years[column.name] = (years[0] + years[-1]) // 2 - _YEARS_BEFORE_MIDPOINT
    model.metadata_[FIRST_YEARS_KEY] = first_years
    model.metadata_[CONVENTIONS_KEY] = file.conventions
    label_formatter = file.dialect.formatters.get(file.target)
    if label_formatter is not None:
        classes = pl.DataFrame({file.target: model.classes_.tolist()}, {file.target: label_dtype})
        model.metadata_[CLASS_NAMES_KEY] = classes.select(label_formatter).to_series().to_list()
