"""Resampling and prediction on PySpark DataFrames. PySpark is an optional dependency, and is imported on first use."""

import copy
from importlib.util import find_spec
from typing import Any

lazy from pyspark.sql import DataFrame
lazy from sklearn.utils.validation import check_is_fitted

from cmote._sampling.streaming_executor import StreamingExecutor
from cmote._tables.column_selection import is_selection_keyword
from cmote._utils.param_validation import is_integer
from cmote.base import BaseSampler
from cmote.spark._executor import execute_plan
from cmote.spark._fitted_attributes import copy_fitted_attributes
from cmote.spark._schema import SchemaMapping
from cmote.spark._source import SparkSource
lazy from cmote._classifiers.rare_event.classifier import RareEventClassifier
lazy from cmote.spark._predict import add_prediction_columns

__all__ = ["predict", "resample"]

_COLUMN_SELECTION_PARAMS = ("categorical_features", "carry", "keep", "within")


def resample(df: DataFrame, target: str, sampler: BaseSampler) -> DataFrame:
    """Resample a Spark DataFrame, with the same result as `sampler.fit_resample` on one machine.

    The call checkpoints `df` and fits `sampler` in place. The executors generate the synthetic rows lazily, each time
    the result is used. Both classic Spark and Spark Connect are supported.

    Parameters
    ----------
    df : pyspark.sql.DataFrame
        The features and the target. It must not be a streaming DataFrame. An ML vector column ``v`` is treated as the
        float columns ``v[0]``, ``v[1]``, ...
    target : str
        The name of the column of class labels.
    sampler : BaseSampler
        A cmote sampler that does not need the whole table in memory. Column indices in its parameters do not count
        the target. Each task uses ``spark.task.cpus`` threads, unless the sampler's `n_jobs` is set.

    Returns
    -------
    resampled : pyspark.sql.DataFrame
        The retained rows in their original order, followed by the synthetic rows. It has the schema of `df`, plus the
        column ``cmote_weight`` if the sampler weights its rows.

    Examples
    --------
    >>> from cmote import SMOTE
    >>> from cmote.spark import resample
    >>> df = spark.range(100).selectExpr("sqrt(id) AS x", "id < 10 AS fraud")  # doctest: +SKIP
    >>> resample(df, "fraud", SMOTE(random_state=0)).where("fraud").count()  # doctest: +SKIP
    90
    """
    _require_pyspark()
    if not isinstance(sampler, BaseSampler):
        raise TypeError(f"sampler must be a cmote sampler, such as cmote.SMOTE(); got {sampler!r}.")
    sampler.check_streaming_support()
    _check_dataframe(df, "sampler.fit_resample(X, y)")
    if df.isStreaming:
        raise ValueError("df must be a batch DataFrame; got a streaming one. Read it with spark.read instead.")
    schema_mapping = SchemaMapping(df.schema, target, sampler.carry)
    # Resolve the selections before the first job, so that an unknown column fails fast.
    selected_columns = {}
    for param_name in _COLUMN_SELECTION_PARAMS:
        selection = getattr(sampler, param_name, None)
        if selection is not None and not is_selection_keyword(param_name, selection):
            selected_columns[param_name] = schema_mapping.resolve_selection(param_name, selection)

    source = SparkSource(df, schema_mapping, sampler.n_jobs)
    # Fit a copy whose selections name the vector elements, so that the caller's parameters do not change.
    sampler_copy = copy.copy(sampler)
    for param_name, column_names in selected_columns.items():
        setattr(sampler_copy, param_name, schema_mapping.expand_names(column_names))
    executor = StreamingExecutor(sampler_copy.make_plan(sampler_copy.encode_source(source)), source)
    copy_fitted_attributes(sampler_copy, sampler)
    sampler.emit_fallback_warnings()
    return execute_plan(executor, source)


def predict(
    df: DataFrame, model: RareEventClassifier, *, goal: str | None = None, reasons: int = 0, check_drift: bool = True
) -> DataFrame:
    """Add a model's predictions and class probabilities to a Spark DataFrame.

    The values are those that the model gives on one machine. Apart from the drift check, no job runs until the
    result is used.

    Parameters
    ----------
    df : pyspark.sql.DataFrame
        The rows to classify. An ML vector column ``v`` supplies the features ``v[0]``, ``v[1]``, ... or, if the model
        was fitted without column names, all features.
    model : RareEventClassifier
        A fitted model, such as `cmote.load_model` returns. It is not modified.
    goal : str, default=None
        A goal that replaces the model's, as in `RareEventClassifier.set_goal`.
    reasons : int, default=0
        The number of reasons to add to each flagged row.
    check_drift : bool, default=True
        Whether to check for broken columns. The call then runs one job for the first 10,000 rows, unless `df` is a
        streaming DataFrame. Each task also checks its own rows, and writes its warning to the executor's log.

    Returns
    -------
    predictions : pyspark.sql.DataFrame
        The columns of `df`, then ``cmote_prediction``, then one ``cmote_probability_<class>`` column per class,
        then ``cmote_reason_1``, ``cmote_reason_2``, ..., which are null in the rows that are not flagged.

    Warns
    -----
    CmoteWarning
        If an important column is nearly all missing, unknown or a placeholder, or is in another unit.

    Examples
    --------
    >>> from cmote import load_model
    >>> from cmote.spark import predict
    >>> predict(spark.read.parquet("today"), load_model("fraud.cmote")).where("cmote_prediction = 1")  # doctest: +SKIP
    """
    _require_pyspark()
    if not isinstance(model, RareEventClassifier):
        raise TypeError(f"model must be a RareEventClassifier, such as cmote.load_model returns; got {model!r}.")
    check_is_fitted(model)
    if not is_integer(reasons) or reasons < 0:
        raise ValueError(f"reasons must be a non-negative integer; got {reasons!r}.")
    _check_dataframe(df, "model.predict(X)")
    return add_prediction_columns(df, model, goal, reasons, check_drift)


def _require_pyspark() -> None:
    """Raise ImportError, with the install command, if PySpark is not installed."""
    if find_spec("pyspark") is None:
        raise ImportError("cmote.spark requires PySpark: pip install 'cmote[spark]'")


def _check_dataframe(df: Any, in_memory_call: str) -> None:
    """Raise TypeError, which suggests `in_memory_call`, unless `df` is a Spark DataFrame."""
    if not isinstance(df, DataFrame):
        raise TypeError(
            f"df must be a pyspark.sql.DataFrame; got {type(df).__module__}.{type(df).__name__}. "
            f"For a table in memory, use {in_memory_call}."
        )
