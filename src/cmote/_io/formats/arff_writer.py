"""Write WEKA's ARFF format, or KEEL's dialect of it."""

from collections.abc import Iterable, Iterator
from contextlib import ExitStack
from itertools import chain
from pathlib import Path
from typing import IO

import polars as pl

from cmote._io.extensions import get_extension
from cmote._io.formats.text_conversion import (
    convert_to_text,
    find_unrepresentable_temporal_columns,
    restore_original_text,
)
from cmote._io.formats.text_encoding import write_text
from cmote._io.spool import FrameSpool
from cmote._io.table_file import INPUT_ROW_INDEX, TableFile, clear_name, col

_MAX_NOMINAL_VALUE_COUNT = 1000  # an ARFF text column with more distinct values is declared as a string


def write_arff(stream: IO[bytes], path: Path, batches: Iterable[pl.DataFrame], source_file: TableFile) -> None:
    """Write `batches` to `stream` as ARFF, or in KEEL's dialect if `path` has the extension .dat."""
    text_columns = find_unrepresentable_temporal_columns(source_file)
    with ExitStack() as resources:
        spool = FrameSpool(resources)  # the header needs the ranges and categories of all rows
        for batch in batches:
            batch = convert_to_text(batch, pl.Time, pl.Duration, *text_columns)
            spool.append(_convert_labels_to_text(batch, source_file))
        header = "\n".join(_iter_header_lines(spool, source_file, is_keel=get_extension(path) == ".dat")) + "\n"
        data_chunks = map(_serialize_rows, restore_original_text(spool, source_file))
        write_text(stream, path, chain([header.encode()], data_chunks))


def _convert_labels_to_text(batch: pl.DataFrame, source_file: TableFile) -> pl.DataFrame:
    """Format the target column as text, so that it is declared as nominal."""
    target = source_file.target
    if not target or batch[target].dtype in (pl.Enum, pl.String):
        return batch
    labels = source_file.dialect.formatters.get(target, col(target)).cast(pl.String)
    return batch.with_columns(labels.alias(target))


def _iter_header_lines(batches: Iterable[pl.DataFrame], source_file: TableFile, is_keel: bool) -> Iterator[str]:
    """Yield the lines from @relation to @data."""
    target = source_file.target
    domains: dict[str, pl.Series] = {}
    for batch in batches:
        for column in batch.drop(INPUT_ROW_INDEX, strict=False):
            is_always_nominal = is_keel or column.name == target
            domains[column.name] = _extend_domain(domains.get(column.name), clear_name(column), is_always_nominal)

    quoted_names = dict(zip(domains, _quote_strings(pl.Series(list(domains))), strict=True))
    yield f"@relation {_quote_strings(pl.Series([source_file.dialect.relation or 'table']))[0]}"
    for name, domain in domains.items():
        attribute_type = _format_type(domain, include_range=is_keel, is_always_nominal=is_keel or name == target)
        yield f"@attribute {quoted_names[name]} {attribute_type}"
    if is_keel and target:
        yield "@inputs " + ", ".join(quoted_name for name, quoted_name in quoted_names.items() if name != target)
        yield f"@outputs {quoted_names[target]}"
    yield "@data"


def _extend_domain(domain: pl.Series | None, column: pl.Series, is_always_nominal: bool) -> pl.Series:
    """Merge `column` into a domain: [minimum, maximum] for numbers and dates, and the distinct values otherwise."""
    values = pl.concat([column.clear() if domain is None else domain, column]).drop_nulls()
    if column.dtype.is_numeric() or column.dtype.is_temporal():
        return values.gather([values.arg_min() or 0, values.arg_max() or 0][: len(values)])
    distinct_values = values.unique(maintain_order=True)
    return distinct_values if is_always_nominal else distinct_values.head(_MAX_NOMINAL_VALUE_COUNT + 1)


def _format_type(domain: pl.Series, include_range: bool, is_always_nominal: bool) -> str:
    """Return the type in the @attribute line of a column with the given domain."""
    dtype = domain.dtype
    if dtype.is_numeric():
        type_name = "integer" if dtype.is_integer() else "real"
        return f"{type_name} [{domain[0]}, {domain[-1]}]" if include_range and len(domain) else type_name
    if dtype.is_temporal():
        return 'date "yyyy-MM-dd"' if dtype == pl.Date else 'date "yyyy-MM-dd HH:mm:ss.SSS"'
    if isinstance(dtype, pl.Enum):
        domain = dtype.categories
    elif not is_always_nominal and not 0 < len(domain) <= _MAX_NOMINAL_VALUE_COUNT:
        return "string"
    return "{" + ", ".join(_quote_strings(domain.cast(pl.String))) + "}"


def _serialize_rows(batch: pl.DataFrame) -> bytes:
    """Return the data lines of `batch` as UTF-8."""
    cells = pl.DataFrame([_format_cells(column.alias(str(index))) for index, column in enumerate(batch)])
    return cells.write_csv(include_header=False, quote_style="never", null_value="?").encode()


def _format_cells(column: pl.Series) -> pl.Series:
    """Convert a column to values that an unquoted CSV writer prints in ARFF syntax."""
    if column.dtype.is_float():
        column = column.fill_nan(None)
        return column.cast(pl.String).str.replace("inf", "Infinity") if column.is_infinite().any() else column
    if column.dtype.is_numeric():
        return column
    return _quote_strings(column.dt.to_string("%F %T%.3f") if column.dtype == pl.Datetime else column.cast(pl.String))


def _quote_strings(texts: pl.Series) -> pl.Series:
    """Quote and escape the strings that contain ARFF syntax or would be read as missing."""
    escaped = texts.str.replace_many(["\\", "'", "\n", "\r", "\t"], [r"\\", r"\'", r"\n", r"\r", r"\t"])
    needs_quotes = texts.str.contains(r"""[\s\x00-\x1f,'"%{}\\]|^(?:\?|<null>|)$""").fill_null(False)
    return ("'" + escaped + "'").zip_with(needs_quotes, texts).rename(texts.name)
