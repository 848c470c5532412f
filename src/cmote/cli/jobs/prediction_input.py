"""Read a file for a fitted model, with the column types and the formatting conventions of its training data."""

from dataclasses import replace
from difflib import get_close_matches
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from cmote._classifiers.rare_event.batch_scorer import BatchScorer
from cmote._classifiers.rare_event.output_columns import CONVENTIONS_KEY, FIRST_YEARS_KEY
from cmote._classifiers.rare_event.predictor import RareEventPredictor
from cmote._io.inference.label_validation import make_similarity_key
from cmote._io.read import detect_input_format, open_table_file
from cmote._io.table_file import Severity, TableFile, TargetSpec, clear_name
from cmote._preprocessing.feature_spec import FeatureKind
from cmote._tables.column_matching import (
    InfiniteValueError,
    MissingColumnsError,
    check_column_count,
    match_column_names,
)
from cmote._utils.formatting import format_names

_MAX_COMPARED_VALUE_COUNT = 1000


def open_prediction_input(
    model: RareEventPredictor, path: Path, target: TargetSpec = False, **read_options: Any
) -> TableFile:
    """Open a file to score. The model's features are read as in training; other columns never raise."""
    read_options["first_years"] = model.metadata_.get(FIRST_YEARS_KEY, {})
    read_options["conventions"] = model.metadata_.get(CONVENTIONS_KEY, {})
    read_options["allow_empty"] = target is False
    if detect_input_format(path).has_schema:
        return open_table_file(path, target, **read_options)
    # A version 1 model has no missing-value tokens in Python, but always had them in a text file or a worksheet.
    specs = model.encoder_.feature_specs
    specs.update({index: replace(spec, has_missing_tokens=True) for index, spec in specs.items()})
    if not _has_feature_names(model):
        return open_table_file(path, target, **read_options)
    file = open_table_file(path, target, dtypes=_get_expected_dtypes(model), lenient=True, **read_options)
    _note_changed_conventions(model, file)
    return file


def select_features(model: RareEventPredictor, file: TableFile, batch: pl.DataFrame) -> pl.DataFrame:
    """Return the columns of `batch` that `model` reads, under their training names."""
    columns_by_feature = match_feature_columns(model, file)
    return pl.DataFrame([batch.get_column(name).alias(str(feature)) for feature, name in columns_by_feature.items()])


def score_file_rows(
    scorer: BatchScorer, file: TableFile, features: pl.DataFrame, line_numbers: pl.Series
) -> np.ndarray:
    """Return probabilities of shape (n_rows, n_classes), or raise a ValueError that names the first bad line."""
    try:
        return scorer.score_batch(features)
    except ValueError as error:
        if features.height == 1:
            # The line number replaces the error's row index, which is relative to this one-row batch.
            cause = InfiniteValueError(error.column_name) if isinstance(error, InfiniteValueError) else error
            raise ValueError(f"{file.line_label} {line_numbers[0]}: {cause}") from None
    # Bisect the batch to find the first row that fails.
    middle = features.height // 2
    halves = (slice(middle), slice(middle, None))
    return np.vstack([score_file_rows(scorer, file, features[half], line_numbers[half]) for half in halves])


def find_similar_categories(model: RareEventPredictor, file: TableFile, batch: pl.DataFrame) -> dict[str, str]:
    """Return a note for each column of `batch` with an unseen category that resembles a known one."""
    notes = {}
    columns_by_feature = match_feature_columns(model, file)
    for index, spec in model.encoder_.feature_specs.items():
        column = batch.get_column(columns_by_feature[model.encoder_.column_names[index]])
        if spec.kind != FeatureKind.TEXT or not spec.levels or column.dtype != pl.String:
            continue
        levels = list(map(str, spec.levels))
        values = clear_name(column).drop_nulls().unique(maintain_order=True)
        unseen_values = values.filter(~values.is_in(levels)).head(_MAX_COMPARED_VALUE_COUNT)
        levels_by_similarity = {make_similarity_key(level): level for level in levels if len(unseen_values)}
        for value in unseen_values:
            similar = levels_by_similarity.get(make_similarity_key(value))
            if similar is not None and spec.encode_cell(value) == len(levels):
                notes[column.name] = (
                    f"treated {value!r} in {column.name!r} as an unseen category, though the model has {similar!r}"
                )
                break
    return notes


def _note_changed_conventions(model: RareEventPredictor, file: TableFile) -> None:
    """Add a note for the features that `file` has with another decimal separator or date order than in training."""
    fitted_columns = model.metadata_.get(CONVENTIONS_KEY, {}).get("columns", {})
    matches = match_column_names(map(str, model.feature_kinds_), file.conventions["columns"])
    for key, description in ("decimal", "decimal separator"), ("day_first", "order of day and month"):
        changed_names = []
        for fitted_name, name in matches.items():
            values = {fitted_columns.get(fitted_name, {}).get(key), file.conventions["columns"][name].get(key)}
            if len(values - {None}) > 1:
                changed_names.append(name)
        if changed_names:
            text = f"read {format_names(changed_names)} with another {description} than in the training file"
            file.add_note(text, Severity.WARNING)


def _get_expected_dtypes(model: RareEventPredictor) -> dict[str, pl.DataType]:
    """Return the dtype in which to read each feature whose cells must all have one type."""
    dtypes: dict[str, pl.DataType] = {}
    categories = model.categories_
    for name, kind in model.feature_kinds_.items():
        if kind in (FeatureKind.TEXT, FeatureKind.MIXED, FeatureKind.FREE_TEXT):
            dtypes[str(name)] = pl.String()
        elif kind == FeatureKind.DATE:
            dtypes[str(name)] = pl.Datetime()
        elif kind == FeatureKind.NUMBER and name not in categories:  # an unseen category need not be numeric
            dtypes[str(name)] = pl.Float64()
    return dtypes


def _has_feature_names(model: RareEventPredictor) -> bool:
    """Return whether the model was fitted on a table with column names."""
    return not isinstance(model.encoder_.column_names, range)


def match_feature_columns(model: RareEventPredictor, file: TableFile) -> dict[Any, str]:
    """Map each of the model's input columns to a column of `file`: by name in any letter case, or else by position."""
    fitted_names = model.encoder_.column_names
    if not _has_feature_names(model):
        names = [name for name in file.schema if name not in file.index_columns]
        if len(names) == len(fitted_names) + 1 and (target := model.target_name_) in names:
            names.remove(target)
        remedy = "Pass exactly those columns, in the same order, or fit the model on a data frame."
        check_column_count(len(names), len(fitted_names), "The file", remedy)
        return dict(enumerate(names))
    matches = match_column_names(map(str, fitted_names), file.schema)
    if missing_names := [str(name) for name in model.feature_kinds_ if str(name) not in matches]:
        raise MissingColumnsError(missing_names, "The file", _make_missing_column_hint(missing_names[0], file, matches))
    return {name: matches[str(name)] for name in model.feature_kinds_}


def _make_missing_column_hint(missing_name: str, file: TableFile, matches: dict[str, str]) -> str:
    """Return a sentence on the likely reason why `missing_name` is not in the file, or "" if there is none."""
    if not file.dialect.has_header:
        return "Its first row does not look like a header."
    unmatched_by_casefold = {name.casefold(): name for name in set(file.schema) - set(matches.values())}
    close_matches = get_close_matches(missing_name.casefold(), unmatched_by_casefold, 1)
    return f"If {unmatched_by_casefold[close_matches[0]]!r} is {missing_name!r}, rename it." if close_matches else ""
