"""Write Parquet, preserving the Arrow types and the metadata of a Parquet input."""

import json
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from itertools import islice
from pathlib import Path
from typing import IO

import polars as pl
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from cmote._io.table_file import TableFile, col

_SPARK_SCHEMA_KEY = b"org.apache.spark.sql.parquet.row.metadata"
_TEMPLATE_BUFFER_BYTES = 1 << 12


def write_parquet(stream: IO[bytes], path: Path, batches: Iterable[pl.DataFrame], source_file: TableFile) -> None:
    """Write `batches` to `stream` as Parquet, with the types and metadata of `source_file` if it is Parquet too."""
    template_path = source_file.dialect.parquet_template
    template, int96_names = _read_template(template_path) if template_path else (pa.table({}), [])
    # pyarrow writes either all timestamps or none as INT96. If the input mixes types, INT96 becomes a UTC timestamp.
    timestamp_count = sum(dtype == pl.Datetime for dtype in source_file.schema.dtypes())
    use_int96 = bool(int96_names) and len(int96_names) == timestamp_count
    utc_conversions = [
        col(name).dt.replace_time_zone("UTC") for name in int96_names if not use_int96 and name in source_file.schema
    ]
    tables = (_convert_to_arrow(batch.with_columns(utc_conversions), template) for batch in batches)
    first_table = next(tables)
    # Floats rarely repeat, so the writer would build a dictionary for them only to discard it.
    dictionary_names = [field.name for field in first_table.schema if not pa.types.is_floating(field.type)]
    writer = pq.ParquetWriter(
        stream, first_table.schema, use_dictionary=dictionary_names, use_deprecated_int96_timestamps=use_int96
    )
    # A background thread encodes each table while this thread produces the next.
    with writer, ThreadPoolExecutor(1) as executor:
        pending_write = executor.submit(writer.write_table, first_table)
        for table in tables:
            pending_write.result()
            pending_write = executor.submit(writer.write_table, table)
        pending_write.result()


def _read_template(path: Path) -> tuple[pa.Table, list[str]]:
    """Return the file's first row, which carries its schema and dictionaries, and the names of its INT96 columns."""
    with pq.ParquetFile(path, buffer_size=_TEMPLATE_BUFFER_BYTES, pre_buffer=False) as file:
        first_row = pa.Table.from_batches(islice(file.iter_batches(1), 1), file.schema_arrow)
        return first_row, [column.path for column in file.schema if column.physical_type == "INT96"]


def _convert_to_arrow(batch: pl.DataFrame, template: pa.Table) -> pa.Table:
    """Convert `batch` to Arrow, with the template's metadata and its type for each column whose dtype is unchanged."""
    table = batch.to_arrow()
    template_dtypes = pl.DataFrame(template).schema
    for index, (name, values) in enumerate(zip(batch.columns, table.columns, strict=True)):
        if template_dtypes.get(name) != batch[name].dtype:
            continue
        field = template.field(name)
        if pa.types.is_dictionary(field.type):
            values = values.cast(field.type.value_type).combine_chunks()
            dictionary = pa.concat_arrays([template[name].combine_chunks().dictionary, values]).drop_null().unique()
            values = pa.DictionaryArray.from_arrays(
                pc.index_in(values, dictionary), dictionary, ordered=field.type.ordered
            )
        else:
            storage_type = getattr(field.type, "storage_type", field.type)
            # An interpolated time can be finer than the stored unit, so allow it to be truncated.
            values = values.cast(storage_type, safe=not pa.types.is_temporal(storage_type)).cast(field.type)
        table = table.set_column(index, field.with_type(values.type), values)
    return table.replace_schema_metadata(_adapt_metadata(template, table.column_names))


def _adapt_metadata(template: pa.Table, names: list[str]) -> dict[bytes, bytes | str]:
    """Return the template's metadata, made consistent with a table that has the columns `names`."""
    metadata = dict(template.schema.metadata or {})
    if names != template.column_names:  # Spark would read only the columns in its stored schema
        metadata.pop(_SPARK_SCHEMA_KEY, None)
    if b"pandas" in metadata:
        pandas_metadata = json.loads(metadata[b"pandas"])
        pandas_metadata["index_columns"] = [name for name in pandas_metadata["index_columns"] if name in names]
        pandas_metadata["columns"] = [entry for entry in pandas_metadata["columns"] if entry.get("field_name") in names]
        metadata[b"pandas"] = json.dumps(pandas_metadata)
    return metadata
