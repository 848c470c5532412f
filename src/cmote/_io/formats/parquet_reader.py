"""Read a Parquet file, or a directory of part files with optional Hive partitioning."""

import json
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from urllib.parse import unquote

import polars as pl
import pyarrow.parquet as pq

from cmote._io.extensions import FileFormat
from cmote._io.limits import check_column_limit
from cmote._io.spool import estimate_frame_bytes
from cmote._io.table_file import (
    BATCH_BYTES,
    LARGE_TABLE_BYTES,
    LINE_NUMBER,
    FileDialect,
    ReadOptions,
    Severity,
    TableFile,
    make_modification_check,
    select_columns,
)
from cmote._utils.formatting import format_names

_SIZE_SAMPLE_ROWS = 1000
_INT96_SCAN_BATCH_ROWS = 1 << 16
_MIN_BYTES_PER_CELL = 8
_BYTES_PER_PARTITION_CELL = 16
_MIN_COLUMN_BUFFER_BYTES = 1 << 12
_MAX_COLUMN_BUFFER_BYTES = 1 << 20
_NANOSECOND_YEAR_RANGE = (1678, 2261)
_HIVE_NULL = "__HIVE_DEFAULT_PARTITION__"
_UNNAMED_INDEX_COLUMN = re.compile(r"__index_level_\d+__|__null_dask_index__")
# A glob pattern for the metadata of each table format whose Parquet files cannot be read on their own.
_TABLE_FORMAT_MARKERS = {"_delta_log": "Delta", ".hoodie": "Hudi", "metadata/*.metadata.json*": "Iceberg"}


def read_parquet(options: ReadOptions) -> TableFile:
    """Open a Parquet file or directory. The rows are read on demand, and partition keys become the last columns."""
    part_paths = _list_parts(options.path)
    modification_checks = {path: make_modification_check(path, path) for path in part_paths}
    part_schemas = {path: _read_schema(path) for path in part_paths}
    stored_schema, total_bytes, max_row_bytes = _summarize_parts(part_schemas)
    with _convert_read_errors(part_paths[0]):
        pandas_metadata = json.loads(pl.read_parquet_metadata(part_paths[0]).get("pandas", "{}"))
        pandas_index = pandas_metadata.get("index_columns", ())
    stored_columns = {name: dtype for name, dtype in stored_schema.items() if not _UNNAMED_INDEX_COLUMN.fullmatch(name)}
    if len(stored_columns) < len(stored_schema):
        options.add_note("dropped the unnamed pandas index", Severity.INFO)
    partition_values = _parse_partition_values(part_paths, options.path).drop(stored_schema, strict=False)
    schema = pl.Schema(stored_columns | partition_values.schema)
    batch_row_count = max(1, BATCH_BYTES // (max_row_bytes + _BYTES_PER_PARTITION_CELL * partition_values.width))

    def read_batches(names: list[str]) -> Iterator[pl.DataFrame]:
        # At least one stored column is needed, for the row count.
        stored_names = [name for name in names if name in stored_schema] or list(stored_schema)[:1]
        row_number = 1
        for part_index, path in enumerate(part_paths):
            check_unmodified = modification_checks[path]
            check_unmodified()
            constants = [pl.lit(column[part_index], column.dtype).alias(column.name) for column in partition_values]
            for batch in _stream_part(path, part_schemas[path], stored_names, batch_row_count):
                check_unmodified()
                columns = [
                    _cast_losslessly(column, stored_schema[column.name], path)
                    for column in batch
                    if column.dtype != stored_schema[column.name]
                ]
                if LINE_NUMBER in names:
                    columns.append(pl.int_range(row_number, row_number + batch.height, eager=True).alias(LINE_NUMBER))
                row_number += batch.height
                yield select_columns(batch.with_columns(*columns, *constants), names)

    # Neither a partition key nor an index is the default target.
    target_candidates = [name for name in stored_columns if name not in pandas_index] or schema.names()
    target = options.resolve_target(schema.names() if options.target else target_candidates)
    requested_columns = {target, *options.dtypes, *options.resolve_verbatim(schema.names())}
    index_columns = [name for name in schema if name in pandas_index and name not in requested_columns]
    for name in index_columns:
        options.add_note(f"excluded the pandas index {name!r} from the features", Severity.INFO)
    dialect = FileDialect(FileFormat.PARQUET, parquet_template=part_paths[0])
    return TableFile(
        schema, target, total_bytes > LARGE_TABLE_BYTES, options.notes, dialect, read_batches, index_columns
    )


def _list_parts(path: Path) -> list[Path]:
    """Return `path` if it is a file, and otherwise the data files below it in natural order."""
    if not path.is_dir():
        return [path]
    _check_not_table_format(path)
    # Skip hidden files and metadata such as _SUCCESS. A partition key may start with an underscore.
    part_paths = [
        part_path
        for part_path in path.rglob("*")
        if not any(re.match(r"\.|_[^=]*$", name) for name in part_path.relative_to(path).parts) and part_path.is_file()
    ]
    if not part_paths:
        raise ValueError(f"the directory {path} contains no Parquet files")
    return sorted(part_paths, key=lambda part_path: [_make_natural_sort_key(name) for name in part_path.parts])


def _check_not_table_format(directory: Path) -> None:
    """Raise ValueError if `directory` contains a Delta, Hudi or Iceberg table, or is a data directory of one."""
    resolved = directory.resolve()
    table_root = next(path for path in (resolved, *resolved.parents) if "=" not in path.name and path.name != "data")
    for marker, format_name in _TABLE_FORMAT_MARKERS.items():
        if any(directory.rglob(marker)) or any(table_root.glob(marker)):
            raise ValueError(
                f"{directory} is a table in the {format_name} format, whose files also contain deleted rows; "
                "export it as Parquet"
            )


def _make_natural_sort_key(name: str) -> tuple[list[str | int], str]:
    """Return a key that sorts part-2 before part-10."""
    return [int(token) if index % 2 else token for index, token in enumerate(re.split("([0-9]+)", name))], name


def _read_schema(path: Path) -> pl.Schema:
    """Return the schema of one part.

    polars reports INT96 timestamps as nanoseconds, which overflow after the year 2262. They are read as microseconds
    instead if Spark wrote them or if any is out of range.
    """
    with _convert_read_errors(path):
        schema = pl.scan_parquet(path, glob=False, hive_partitioning=False).collect_schema()
        check_column_limit(len(schema), "it")
        metadata = pq.read_metadata(path)
        int96_names = [
            column.path for column in metadata.schema if column.physical_type == "INT96" and column.path in schema
        ]
        microsecond_schema = pl.Schema({**schema, **dict.fromkeys(int96_names, pl.Datetime("us"))})
        if not int96_names or b"org.apache.spark.version" in (metadata.metadata or {}):
            return microsecond_schema
        batches = _stream_part(path, microsecond_schema, int96_names, _INT96_SCAN_BATCH_ROWS)
        is_in_range = all(
            column.dt.year().is_between(*_NANOSECOND_YEAR_RANGE).all() for batch in batches for column in batch
        )
        return schema if is_in_range else microsecond_schema


def _summarize_parts(part_schemas: dict[Path, pl.Schema]) -> tuple[pl.Schema, int, int]:
    """Return the schema that all parts can be cast to, and the estimated memory for all rows and for one row."""
    first_path = next(iter(part_schemas))
    common_schema = part_schemas[first_path]
    total_bytes = 0
    max_row_bytes = 1
    for path, schema in part_schemas.items():
        with _convert_read_errors(path):
            row_count = pq.read_metadata(path).num_rows
        if mismatched_names := sorted(set(schema) ^ set(common_schema)):
            raise ValueError(f"{path} and {first_path} differ in the columns {format_names(mismatched_names)}")
        common_schema = common_schema if schema == common_schema else _unify_schemas(common_schema, schema, path)
        row_bytes = _MIN_BYTES_PER_CELL * len(schema)
        # Measure a sample of variable-size values, unless the part would be small even at 1000 times the minimum.
        is_fixed_size = all(dtype.is_numeric() for dtype in schema.dtypes())
        if not is_fixed_size and row_count * row_bytes > LARGE_TABLE_BYTES // 1000:
            sample = next(_stream_part(path, schema, schema.names(), _SIZE_SAMPLE_ROWS))
            row_bytes = max(row_bytes, estimate_frame_bytes(sample) // sample.height)
        total_bytes += row_count * row_bytes
        max_row_bytes = max(max_row_bytes, row_bytes)
    if not common_schema:
        raise ValueError(f"{first_path} has no columns")
    return common_schema, total_bytes, max_row_bytes


def _unify_schemas(common_schema: pl.Schema, part_schema: pl.Schema, path: Path) -> pl.Schema:
    """Return the supertypes of two schemas that differ only in numeric types, time units and Null columns."""
    for name, common_dtype in common_schema.items():
        part_dtype = part_schema[name]
        is_null = pl.Null() in (common_dtype, part_dtype)
        if not is_null and _make_compatibility_key(common_dtype) != _make_compatibility_key(part_dtype):
            raise ValueError(f"column {name!r} has dtype {part_dtype} in {path}, but {common_dtype} in earlier files")
    return pl.concat([common_schema.to_frame(), part_schema.to_frame()], how="diagonal_relaxed").schema


def _make_compatibility_key(dtype: pl.DataType) -> str:
    """Return a key that is equal for all numeric dtypes, and for dtypes that differ only in their time unit."""
    return "number" if dtype.is_numeric() else re.sub("time_unit='.s'", "", str(dtype))


def _cast_losslessly(column: pl.Series, dtype: pl.DataType, path: Path) -> pl.Series:
    """Cast a column of the part at `path`, or raise ValueError if that would change a value."""
    values = column.cast(dtype, strict=False)
    if column.count() and not values.cast(column.dtype, strict=False).equals(column):
        raise ValueError(f"column {column.name!r} of {path} would lose digits as {dtype}, the dtype of the other files")
    return values


def _parse_partition_values(part_paths: list[Path], root: Path) -> pl.DataFrame:
    """Return one row per part and one column per partition key, from directory names such as year=2024.

    A column is Int64 or Date if all of its values convert back to the same text, and String otherwise.
    """
    rows = []
    for path in part_paths:
        assignments = (directory.partition("=") for directory in path.relative_to(root).parts[:-1])
        rows.append({unquote(key): unquote(value) for key, equals_sign, value in assignments if equals_sign})
    columns = []
    for key in dict.fromkeys(key for row in rows for key in row):
        texts = pl.Series(key, [row.get(key) for row in rows], pl.String).replace(_HIVE_NULL, None)
        candidates = (texts.cast(pl.Int64, strict=False), texts.str.to_date("%Y-%m-%d", strict=False), texts)
        columns.append(next(values for values in candidates if values.cast(pl.String).equals(texts)))
    return pl.DataFrame(columns)


def _stream_part(path: Path, schema: pl.Schema, names: list[str], batch_row_count: int) -> Iterator[pl.DataFrame]:
    """Yield batches of one part with pyarrow, which reads page by page. polars would load a whole row group."""
    buffer_bytes = max(_MIN_COLUMN_BUFFER_BYTES, min(_MAX_COLUMN_BUFFER_BYTES, BATCH_BYTES // len(names)))
    int96_unit = "ns" if pl.Datetime("ns", None) in schema.dtypes() else "us"
    with (
        _convert_read_errors(path),
        pq.ParquetFile(
            path, buffer_size=buffer_bytes, pre_buffer=False, coerce_int96_timestamp_unit=int96_unit
        ) as file,
    ):
        for row_group in range(file.num_row_groups):
            for batch in file.iter_batches(batch_row_count, row_groups=[row_group], columns=names):
                yield pl.DataFrame(batch)


@contextmanager
def _convert_read_errors(path: Path) -> Iterator[None]:
    """Convert errors from polars and pyarrow to a one-line ValueError that names `path`."""
    try:
        yield
    except PermissionError:
        raise
    except (pl.exceptions.PolarsError, pl.exceptions.PanicException, OSError, ValueError) as error:
        first_line = str(error).partition("\n")[0]
        raise ValueError(f"cannot read {path} as Parquet: {first_line}") from None
