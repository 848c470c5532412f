"""Execution of a sampling plan on Spark. A task's output depends only on the plan, so a retry gives the same rows."""

from collections.abc import Iterator

import pyarrow as pa
lazy from pyspark.sql import DataFrame
lazy from pyspark.sql import functions as F
lazy from pyspark.sql.types import NumericType

from cmote._sampling.streaming_executor import StreamingExecutor
from cmote._tables.arrow import take_arrow_rows
from cmote._tables.column_selection import WEIGHT_COLUMN, WEIGHT_COLUMN_CONFLICT_MESSAGE
from cmote.spark._map_partitions import make_task_thread_pool
from cmote.spark._source import SparkSource

_MAX_TASK_CELLS = 1 << 24
_ROW_INDEX_BITS = 33  # the low bits of `monotonically_increasing_id`; the high bits are the partition index
_WEIGHT_ALIAS = "weight"


def execute_plan(executor: StreamingExecutor, source: SparkSource) -> DataFrame:
    """Return a lazy DataFrame of the retained rows followed by the synthetic rows, with the original column names."""
    is_weighted = executor.plan.is_weighted
    result = _select_retained_rows(source, executor) if executor.plan.row_selector else source.aliased_frame
    if executor.synthetic_count:
        synthetic_rows = _generate_synthetic_rows(source, executor)
        result = result.union(_add_unit_weights(synthetic_rows) if is_weighted else synthetic_rows)

    schema_mapping = source.schema_mapping
    column_names = schema_mapping.column_names
    if not is_weighted:
        return result.toDF(*column_names)
    if WEIGHT_COLUMN not in column_names:
        return result.toDF(*column_names, WEIGHT_COLUMN)
    # The input has weights already: multiply them by the sampler's.
    alias = schema_mapping.aliases[WEIGHT_COLUMN]
    if schema_mapping.target == WEIGHT_COLUMN or not isinstance(result.schema[alias].dataType, NumericType):
        raise ValueError(WEIGHT_COLUMN_CONFLICT_MESSAGE)
    return result.withColumn(alias, F.col(alias) * F.col(_WEIGHT_ALIAS)).drop(_WEIGHT_ALIAS).toDF(*column_names)


def _add_unit_weights(frame: DataFrame) -> DataFrame:
    return frame.withColumn(_WEIGHT_ALIAS, F.lit(1.0))


def _select_retained_rows(source: SparkSource, executor: StreamingExecutor) -> DataFrame:
    """Return the input rows that the plan retains, with aliased names and, for a weighted plan, a weight column."""
    # The closure is sent to the executors, so it must not refer to `source`, which holds the Spark session.
    schema_mapping = source.schema_mapping
    partition_starts = source.partition_starts
    n_jobs = source.thread_pool.n_jobs
    is_weighted = executor.plan.is_weighted
    output_schema = (_add_unit_weights(source.aliased_frame) if is_weighted else source.aliased_frame).schema
    output_names = output_schema.names

    def filter_batches(batches: Iterator[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        thread_pool = make_task_thread_pool(n_jobs)
        for batch in filter(len, batches):
            *columns, row_ids = batch.columns
            partition, row_offset = divmod(row_ids[0].as_py(), 1 << _ROW_INDEX_BITS)
            table = schema_mapping.expand_vectors(pa.Table.from_arrays(columns, schema_mapping.column_names))
            indices, weights = executor.select_rows(partition_starts[partition] + row_offset, table, thread_pool)
            arrays = [take_arrow_rows(column, indices) for column in columns]
            if is_weighted:
                arrays.append(pa.array(weights))
            yield pa.RecordBatch.from_arrays(arrays, output_names)

    # The task context's partition index would change if the result were coalesced or combined with another DataFrame.
    frame_with_ids = source.aliased_frame.withColumn("id", F.monotonically_increasing_id())
    return frame_with_ids.mapInArrow(filter_batches, output_schema)


def _generate_synthetic_rows(source: SparkSource, executor: StreamingExecutor) -> DataFrame:
    """Return a DataFrame whose tasks each generate one contiguous range of the plan's synthetic rows."""
    schema_mapping = source.schema_mapping
    n_jobs = source.thread_pool.n_jobs
    row_count = executor.synthetic_count
    min_task_count = row_count * len(executor.columns) // _MAX_TASK_CELLS
    task_count = min(row_count, max(len(source.partition_starts), min_task_count))

    def generate_batches(task_batches: Iterator[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        thread_pool = make_task_thread_pool(n_jobs)
        for task_batch in task_batches:
            for task in task_batch["id"].to_pylist():
                task_rows = range(row_count * task // task_count, row_count * (task + 1) // task_count)
                for batch_rows in executor.split_batches(task_rows):
                    table = executor.generate_batch(batch_rows, thread_pool)[0]
                    yield from schema_mapping.collapse_vectors(table).to_batches()

    tasks = source.checkpointed_frame.sparkSession.range(task_count, numPartitions=task_count)
    return tasks.mapInArrow(generate_batches, source.checkpointed_frame.schema)
