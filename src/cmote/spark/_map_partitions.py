"""Running a function on each partition of a DataFrame, and fetching the results in batches of bounded size.

The function is sent as a closure. Spark broadcasts a large closure, so each executor receives it once.
"""

import pickle
from collections.abc import Callable, Iterator
from itertools import accumulate, chain, groupby
from operator import attrgetter, itemgetter
from typing import Any

import pyarrow as pa
lazy from pyspark import StorageLevel, TaskContext
lazy from pyspark.sql import DataFrame, Row
lazy from pyspark.sql import functions as F

from cmote._utils.chunking import make_chunk_slices
from cmote._utils.parallel import ThreadPool

# Takes a partition's index and its Arrow record batches.
type PartitionFunction = Callable[[int, Iterator[Any]], Any]

_CHUNK_BYTES = 1 << 21  # a pickled result is stored on its executor in chunks of this size
_MAX_FETCH_BYTES = 1 << 24  # per job; it can be exceeded by one chunk
_CHUNK_INDEX_BITS = 32
_CHUNK_SCHEMA = "partition_index long, chunk_index long, total_bytes long, data binary"


def is_spark_connect(frame: DataFrame) -> bool:
    """Return whether `frame` belongs to a Spark Connect session, which has no SparkContext."""
    return type(frame).__module__.startswith("pyspark.sql.connect")


def make_task_thread_pool(n_jobs: int | None) -> ThreadPool:
    """Return a pool for the current task. Tasks share an executor's cores, so None means `spark.task.cpus` threads."""
    return ThreadPool(max(int(_get_task_context().cpus()), 1) if n_jobs is None else n_jobs)


def map_partitions(frame: DataFrame, partition_count: int, function: PartitionFunction) -> Iterator[Any]:
    """Yield the result of `function` for each non-empty partition of `frame`, in partition order.

    All partitions run in one job, and their results stay on the executors' disks until the caller iterates to them. A
    ValueError from `function` is raised again on the driver.
    """
    chunks = frame.mapInArrow(lambda batches: _run_and_serialize(function, batches), _CHUNK_SCHEMA)
    stored_chunks = chunks.persist(StorageLevel.DISK_ONLY)
    try:
        for _, result_chunks in groupby(_fetch_chunks(stored_chunks, partition_count), attrgetter("partition_index")):
            result = pickle.loads(b"".join(chunk.data for chunk in result_chunks))
            if isinstance(result, ValueError):
                raise result
            yield result
    finally:
        stored_chunks.unpersist()


def _get_task_context() -> Any:
    """Return the context of the running task. PySpark annotates it as optional, but it always exists in a task."""
    return TaskContext.get()


def _run_and_serialize(function: PartitionFunction, batches: Iterator[Any]) -> Iterator[Any]:
    """Call `function` on the current partition, unless it is empty, and yield the pickled result in chunks."""
    partition_index = _get_task_context().partitionId()
    non_empty_batches = filter(len, batches)
    if (first_batch := next(non_empty_batches, None)) is None:
        return
    try:
        result = function(partition_index, chain([first_batch], non_empty_batches))
    except ValueError as error:  # invalid input: Spark would retry the task, then wrap the message in a Java trace
        result = error
    data = pickle.dumps(result)
    for chunk_index, chunk_slice in enumerate(make_chunk_slices(len(data), _CHUNK_BYTES)):
        row = {
            "partition_index": partition_index,
            "chunk_index": chunk_index,
            "total_bytes": len(data),
            "data": data[chunk_slice],
        }
        yield pa.RecordBatch.from_pylist([row])


def _fetch_chunks(stored_chunks: DataFrame, partition_count: int) -> Iterator[Row]:
    """Yield the rows of `stored_chunks` in order, collecting about `_MAX_FETCH_BYTES` per job."""
    # The job that lists the chunks also returns the data of small results, which usually saves a second job.
    is_small = F.col("total_bytes") <= _MAX_FETCH_BYTES // max(partition_count, 1)
    listing = stored_chunks.select(
        "partition_index",
        "chunk_index",
        F.length("data").alias("byte_count"),
        F.when(is_small, F.col("data")).alias("data"),
    ).collect()
    if all(chunk.data is not None for chunk in listing):
        yield from listing
        return

    job_indices = (offset // _MAX_FETCH_BYTES for offset in accumulate(chunk.byte_count for chunk in listing))
    key_column = F.shiftleft("partition_index", _CHUNK_INDEX_BITS) + F.col("chunk_index")
    for _, job_entries in groupby(zip(job_indices, listing, strict=True), itemgetter(0)):
        chunks = [chunk for _, chunk in job_entries]
        requested = stored_chunks.where(key_column.between(_get_chunk_key(chunks[0]), _get_chunk_key(chunks[-1])))
        if is_spark_connect(stored_chunks):
            yield from requested.collect()
        else:  # runJob starts no tasks for the other partitions
            partitions = sorted({chunk.partition_index for chunk in chunks})
            yield from stored_chunks.sparkSession.sparkContext.runJob(requested.rdd, list, partitions)


def _get_chunk_key(chunk: Row) -> int:
    """Return an integer that orders chunks by partition index, then by chunk index."""
    return (chunk.partition_index << _CHUNK_INDEX_BITS) + chunk.chunk_index
