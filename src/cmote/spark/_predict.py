"""Prediction on Spark executors. The model is sent as a closure, and only the drift check runs a job at once."""

import warnings
from collections.abc import Iterator

import pyarrow as pa
lazy from pyspark.sql import DataFrame
lazy from pyspark.sql import functions as F
lazy from pyspark.sql.pandas.types import from_arrow_type
lazy from pyspark.sql.types import DoubleType, StringType, StructField, StructType

from cmote._classifiers.rare_event.batch_scorer import BatchScorer
from cmote._classifiers.rare_event.output_columns import get_class_names, make_output_column_names, select_output_labels
from cmote._classifiers.rare_event.predictor import RareEventPredictor
from cmote._tables.column_matching import check_column_count, match_column_names, match_columns
from cmote._utils.formatting import format_names
from cmote.errors import CmoteWarning
from cmote.spark._fitted_attributes import copy_fitted_attributes
from cmote.spark._map_partitions import make_task_thread_pool
from cmote.spark._schema import MAX_VECTOR_LENGTH, VECTOR_TYPE, check_schema, get_type_names, make_aliases
from cmote.spark._source import slice_batches
from cmote.spark._vectors import VectorColumn, find_vector_lengths, get_vector_name, make_element_names

# The DataFrame columns that a model reads, each with its vector length, or None for a scalar column.
type _InputColumns = dict[str, int | None]

_MAX_BATCH_CELLS = 1 << 21
_MAX_DRIFT_ROW_COUNT = 10_000


def add_prediction_columns(
    df: DataFrame, model: RareEventPredictor, goal: str | None, reason_count: int, check_drift: bool
) -> DataFrame:
    """Return `df` with the predicted label, one probability column per class and the reason columns appended."""
    check_schema(df.schema)
    # Unpickling the base class, unlike RareEventClassifier, does not import scikit-learn on the executors.
    predictor = RareEventPredictor()
    copy_fitted_attributes(model, predictor)
    if goal is not None:
        predictor.set_goal(goal)
    driver_scorer = BatchScorer(predictor, reason_count)
    class_names = get_class_names(model.classes_.tolist(), model.metadata_)
    output_names = make_output_column_names(class_names, df.columns, reason_count)
    labels = pa.array(select_output_labels(model.classes_.tolist(), class_names))
    input_columns = _find_input_columns(df.schema, model)
    batch_size = max(_MAX_BATCH_CELLS // sum(length or 1 for length in input_columns.values()), 1)
    column_count = len(df.columns)
    aliases = make_aliases(column_count + len(output_names))
    aliased_frame = df.toDF(*aliases[:column_count])
    frame, feature_aliases = _add_local_timestamps(aliased_frame, df.columns, input_columns, model)

    if check_drift and model.drift_profile_ is not None and not df.isStreaming:
        sample = frame.select(*feature_aliases).limit(min(batch_size, _MAX_DRIFT_ROW_COUNT)).toArrow()
        arrays = [column.combine_chunks() for column in sample.columns]
        driver_scorer.score_batch(_make_feature_table(arrays, input_columns))
        _warn_if_broken(driver_scorer)

    def predict_batches(batches: Iterator[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        predictor.n_jobs = make_task_thread_pool(None).n_jobs
        scorer = BatchScorer(predictor, reason_count)
        for batch in slice_batches(batches, batch_size):
            features = _make_feature_table(batch.select(feature_aliases).columns, input_columns)
            y_proba = scorer.score_batch(features)
            class_codes = predictor.operating_point_.predict_class_codes(y_proba)
            outputs = [labels.take(class_codes), *map(pa.array, y_proba.T)]
            if reason_count:
                reasons = scorer.compute_reasons(features.filter(scorer.is_positive_class[class_codes]), class_codes)
                outputs += [pa.array(texts, pa.string()) for texts in reasons]
            yield pa.RecordBatch.from_arrays([*batch.columns[:column_count], *outputs], aliases)
        if check_drift:
            _warn_if_broken(scorer)

    output_types = [from_arrow_type(labels.type), *[DoubleType()] * len(class_names), *[StringType()] * reason_count]
    schema = StructType([*aliased_frame.schema, *map(StructField, aliases[column_count:], output_types, strict=True)])
    return frame.mapInArrow(predict_batches, schema).toDF(*df.columns, *output_names)


def _warn_if_broken(scorer: BatchScorer) -> None:
    """Emit a CmoteWarning if an important column is broken in the rows that `scorer` has scored."""
    drift = scorer.make_drift_report()
    if drift is not None and drift.broken_columns:
        warnings.warn(drift.broken_message, CmoteWarning, stacklevel=4)


def _add_local_timestamps(
    aliased_frame: DataFrame, column_names: list[str], input_columns: _InputColumns, model: RareEventPredictor
) -> tuple[DataFrame, list[str]]:
    """Return `aliased_frame` with any converted timestamps appended, and the alias to read for each input column.

    Spark passes a TIMESTAMP to Python as a UTC instant. A feature that had no time zone in `fit` needs the time in
    the session's zone instead, which is what `show` and `toPandas` give.
    """
    encoder = model.encoder_
    naive_names = {
        str(encoder.column_names[index]) for index, spec in encoder.feature_specs.items() if spec.time_zone is None
    }
    type_names = get_type_names(aliased_frame.schema)
    aliases = list(type_names)
    indices = match_columns(input_columns, column_names, "df", encoder.column_names).tolist()
    feature_aliases = []
    local_timestamps = []
    for name, index in zip(input_columns, indices, strict=True):
        alias = aliases[index]
        if name in naive_names and type_names[alias] == "timestamp":
            alias = f"local_{alias}"
            local_timestamps.append(F.col(aliases[index]).cast("timestamp_ntz").alias(alias))
        feature_aliases.append(alias)
    return aliased_frame.select("*", *local_timestamps), feature_aliases


def _find_input_columns(schema: StructType, model: RareEventPredictor) -> _InputColumns:
    """Return the columns that `model` reads, under their names in `fit`. They need not exist in `schema`."""
    type_names = get_type_names(schema)
    vector_names = [name for name, type_name in type_names.items() if type_name == VECTOR_TYPE]
    fitted_names = model.encoder_.column_names
    if isinstance(fitted_names, range):  # the model was fitted without column names
        if len(vector_names) > 1:
            raise ValueError(
                "The model was fitted without column names, and df has several vector columns: "
                f"{format_names(vector_names)}. Drop all but one."
            )
        if vector_names:
            return {vector_names[0]: _check_vector_length(vector_names[0], len(fitted_names))}
        remedy = "Pass exactly those columns, in the same order, or one vector column."
        check_column_count(len(type_names), len(fitted_names), "df", remedy)
        return dict.fromkeys(type_names)

    input_columns: _InputColumns = {}
    scalar_matches = match_column_names(map(str, fitted_names), type_names)
    for name in map(str, model.feature_kinds_):
        vector_name = get_vector_name(name)
        if name in scalar_matches or not match_column_names([vector_name], vector_names):
            input_columns[name] = None
        elif input_columns.get(vector_name) is None:
            length = sum(get_vector_name(str(other)) == vector_name for other in fitted_names)
            input_columns[vector_name] = _check_vector_length(vector_name, length)
    return input_columns


def _check_vector_length(name: str, length: int) -> int:
    """Return `length`, or raise ValueError if the vector column `name` is too long to split into its elements."""
    if length > MAX_VECTOR_LENGTH:
        raise ValueError(f"The model reads {length:,} elements of column {name!r}; the limit is {MAX_VECTOR_LENGTH:,}.")
    return length


def _make_feature_table(arrays: list[pa.Array], input_columns: _InputColumns) -> pa.Table:
    """Return a table of `arrays`, which correspond to `input_columns`, with each vector split into its elements."""
    features = {}
    for array, (name, length) in zip(arrays, input_columns.items(), strict=True):
        if length is None:
            features[name] = array
            continue
        if unexpected_lengths := find_vector_lengths(array) - {length}:
            raise ValueError(
                f"Column {name!r} has a vector of length {min(unexpected_lengths):,}; expected {length:,}, as in fit."
            )
        elements = VectorColumn(length, frozenset()).split_elements(array)
        features.update(zip(make_element_names(name, length), elements, strict=True))
    return pa.table(features)
