"""A Spark DataFrame as a data source whose row indices are stable across scans."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import accumulate
from typing import Any

import pyarrow as pa
lazy from pyspark.sql import DataFrame
lazy from pyspark.sql import functions as F

from cmote._tables.stream_source import Batches, StreamSource
from cmote._utils.chunking import make_chunk_slices
from cmote._utils.parallel import ThreadPool
from cmote.spark._map_partitions import is_spark_connect, make_task_thread_pool, map_partitions
from cmote.spark._schema import SchemaMapping

_MAX_BATCH_CELLS = 1 << 21
_MAX_SPARK_CONNECT_CELLS = 4_000_000  # the loaded rows are sent in one message, which is limited to 128 MB


class SparkSource(StreamSource):
    """A checkpointed DataFrame. A row's index is its offset in its partition plus the sizes of earlier partitions.

    Attributes
    ----------
    checkpointed_frame : DataFrame
        The input, with its original column names.
    aliased_frame : DataFrame
        The same rows, with the column names in `schema_mapping.aliases`.
    partition_starts : dict of int to int
        The index of the first row of each non-empty partition.
    """

    def __init__(self, df: DataFrame, schema_mapping: SchemaMapping, n_jobs: int | None) -> None:
        self.checkpointed_frame = _checkpoint_frame(df)
        self.schema_mapping = schema_mapping
        if is_spark_connect(df):
            self.max_loaded_cells = _MAX_SPARK_CONNECT_CELLS
        self.aliased_frame = self.checkpointed_frame.toDF(*schema_mapping.aliases.values())

        by_partition = self.aliased_frame.groupBy(F.spark_partition_id().alias("partition_index"))
        aggregates = [F.count("*").alias("row_count"), *schema_mapping.make_vector_aggregates()]
        summaries = sorted(by_partition.agg(*aggregates).collect())
        schema_mapping.fit_vector_columns(summaries)
        starts = accumulate((summary.row_count for summary in summaries), initial=0)
        self.partition_starts = dict(zip((summary.partition_index for summary in summaries), starts, strict=False))
        expanded_names = schema_mapping.expand_names(schema_mapping.column_names)
        super().__init__(expanded_names, schema_mapping.target, ThreadPool(n_jobs))

    def map_batches[Result](
        self, stage: str, task: Callable[[Batches, ThreadPool], Result], columns: Sequence[str] | None = None
    ) -> Iterable[Result]:
        """Run `task` on the batches of each partition, on the executors, and yield the results in order."""
        # The closure is sent to the executors, so it must not refer to `self`, which holds the Spark session.
        schema_mapping = self.schema_mapping
        partition_starts = self.partition_starts
        n_jobs = self.thread_pool.n_jobs
        column_names = list(columns or schema_mapping.column_names)
        batch_size = max(_MAX_BATCH_CELLS // len(schema_mapping.expand_names(column_names)), 1)

        def process_partition(partition_index: int, batches: Iterator[Any]) -> Any:
            expanded_tables = (
                (start, schema_mapping.expand_vectors(table.rename_columns(column_names)))
                for start, table in _regroup_batches(batches, partition_starts[partition_index], batch_size)
            )
            return task(expanded_tables, make_task_thread_pool(n_jobs))

        selected_frame = self.aliased_frame.select([schema_mapping.aliases[name] for name in column_names])
        return map_partitions(selected_frame, len(partition_starts), process_partition)


def slice_batches(batches: Iterable[Any], max_row_count: int) -> Iterator[Any]:
    """Yield the Arrow record `batches` in slices of at most `max_row_count` rows."""
    for batch in batches:
        for row_slice in make_chunk_slices(len(batch), max_row_count):
            yield batch[row_slice]


def _checkpoint_frame(df: DataFrame) -> DataFrame:
    """Materialize `df` and truncate its lineage, in the checkpoint directory if one is set and otherwise locally.

    A shuffle or a random column can give different rows in each job. Caching is not enough, because Spark silently
    recomputes lost cache partitions.
    """
    session = df.sparkSession
    config: Any
    if is_spark_connect(df):
        config = session.conf
        checkpoint_directory = config.get("spark.checkpoint.dir", None)
    else:
        config = session.sparkContext.getConf()
        checkpoint_directory = session.sparkContext.getCheckpointDir()
    if checkpoint_directory is not None:
        return df.checkpoint()
    if str(config.get("spark.speculation", "false")).strip().lower() == "true":
        raise ValueError(
            "spark.speculation is enabled, so two executors could store different rows for one partition. "
            "Set spark.checkpoint.dir, call spark.sparkContext.setCheckpointDir(directory), or disable speculation."
        )
    return df.localCheckpoint()


def _regroup_batches(batches: Iterator[Any], start: int, max_row_count: int) -> Iterator[tuple[int, Any]]:
    """Yield (index of the first row, Arrow table) pairs of at most `max_row_count` rows, counting from `start`.

    Spark limits its batches by row count alone, whatever the number of columns.
    """
    pending_batches: list[Any] = []
    pending_row_count = 0
    for batch in slice_batches(batches, max_row_count):
        if pending_row_count + len(batch) > max_row_count:
            yield start, pa.Table.from_batches(pending_batches)
            start += pending_row_count
            pending_batches = []
            pending_row_count = 0
        pending_batches.append(batch)
        pending_row_count += len(batch)
    yield start, pa.Table.from_batches(pending_batches)
