"""Convert typed columns to values that text files and workbooks can store."""

from collections.abc import Iterable, Iterator
from datetime import date

import polars as pl

from cmote._io.table_file import INPUT_ROW_INDEX, DtypeKind, TableFile, clear_name, col, get_dtype_kind

_NANOSECONDS_PER_MILLISECOND = 1_000_000


def convert_to_text(batch: pl.DataFrame, *temporal_columns: str | type[pl.DataType]) -> pl.DataFrame:
    """Convert `temporal_columns`, given by name or dtype, to ISO 8601 text, and Null columns to String.

    Raises ValueError for a column that has no text representation, such as a list.
    """
    conversions = []
    for name, dtype in batch.schema.items():
        if dtype.is_nested() or get_dtype_kind(dtype) is DtypeKind.OPAQUE:
            raise ValueError(f"column {name!r} has dtype {dtype}, which only Parquet can store; write a .parquet file")
        if name in temporal_columns or dtype.base_type() in temporal_columns:
            conversions.append(col(name).dt.to_string("iso"))
        elif dtype == pl.Null:
            conversions.append(col(name).cast(pl.String))
    return batch.with_columns(conversions) if conversions else batch


def restore_original_text(batches: Iterable[pl.DataFrame], source_file: TableFile) -> Iterator[pl.DataFrame]:
    """Yield the same rows without INPUT_ROW_INDEX, with the input's original text in place of its parsed values.

    This is a merge join with `source_file`, so the rows that have an index must be sorted and precede the others.
    """
    read_original_text = source_file.dialect.read_original_text
    text_blocks = iter(read_original_text() if read_original_text else ())
    text_block = pl.DataFrame()
    block_start = 0
    for batch in batches:
        row_indices = batch[INPUT_ROW_INDEX].drop_nulls() if INPUT_ROW_INDEX in batch else pl.Series()
        if not row_indices.is_empty() and (
            row_indices[0] < block_start
            or not row_indices.is_sorted()
            or batch[INPUT_ROW_INDEX].head(len(row_indices)).has_nulls()
        ):
            raise ValueError("rows from the input must precede synthetic rows and be in input order")
        batch = batch.drop(INPUT_ROW_INDEX, strict=False)
        while not row_indices.is_empty():
            while row_indices[0] >= block_start + text_block.height:
                block_start += text_block.height
                text_block = next(text_blocks)
            row_count = row_indices.search_sorted(block_start + text_block.height)
            offsets = row_indices.head(row_count) - block_start
            is_contiguous = (offsets.diff() == 1).all()
            original_text = text_block.slice(offsets[0], row_count) if is_contiguous else text_block[offsets]
            yield batch.head(row_count).with_columns(original_text)
            batch = batch.slice(row_count)
            row_indices = row_indices.slice(row_count)
        yield batch


def find_unrepresentable_temporal_columns(file: TableFile, min_date: date = date.min) -> set[str]:
    """Return the temporal columns that the native date types of ARFF and Excel cannot store exactly.

    These have a time zone, sub-millisecond precision, a negative duration, or a date before `min_date`.
    """
    names = [name for name, dtype in file.schema.items() if dtype.is_temporal()]
    if not names:
        return set()
    result = {name for name in names if getattr(file.schema[name], "time_zone", None)}
    for batch in file.iter_batches(names):
        result.update(name for name in names if not _is_representable(clear_name(batch[name]), min_date))
    return result


def _is_representable(column: pl.Series, min_date: date) -> bool:
    """Return whether all values are multiples of a millisecond, and neither negative nor before `min_date`."""
    if column.dtype == pl.Duration:
        return bool((column.dt.cast_time_unit("ms").cast(column.dtype) == column.abs()).all())
    if column.dtype != pl.Date and not (column.dt.nanosecond() % _NANOSECONDS_PER_MILLISECOND == 0).all():
        return False
    return column.dtype == pl.Time or bool(column.dt.date().is_between(min_date, date.max).all())
