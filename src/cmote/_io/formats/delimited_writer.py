"""Write delimited text in the dialect of the input file."""

import codecs
import io
from collections.abc import Collection, Iterable, Iterator
from pathlib import Path
from typing import IO

import polars as pl

from cmote._io.extensions import get_extension
from cmote._io.formats.text_conversion import convert_to_text, restore_original_text
from cmote._io.formats.text_encoding import write_text
from cmote._io.inference.numbers import format_numbers
from cmote._io.table_file import FileDialect, TableFile, col


def write_delimited(stream: IO[bytes], path: Path, batches: Iterable[pl.DataFrame], source_file: TableFile) -> None:
    """Write `batches` to `stream` as delimited text, in the dialect of `source_file`."""
    delimiter = _choose_delimiter(path, source_file.dialect)
    write_text(stream, path, _iter_utf_8_chunks(batches, source_file, delimiter), source_file.dialect.encoding)


def _choose_delimiter(path: Path, dialect: FileDialect) -> str:
    """Return the delimiter that the output's extension requires, or else that of the input."""
    extension = get_extension(path)
    if extension in (".tsv", ".tab"):
        return "\t"
    if dialect.delimiter is None or (extension == ".csv" and dialect.is_delimiter_implied):
        return ";" if dialect.decimal_separator == "," else ","
    return dialect.delimiter


def _iter_utf_8_chunks(batches: Iterable[pl.DataFrame], source_file: TableFile, delimiter: str) -> Iterator[bytes]:
    """Yield the byte-order mark, the header and each batch as UTF-8."""
    dialect = source_file.dialect
    for batch_index, batch in enumerate(restore_original_text(batches, source_file)):
        if batch_index == 0:
            if dialect.has_bom:
                yield codecs.BOM_UTF8
            if dialect.has_header or batch.width > len(source_file.schema):  # added columns need names
                yield _serialize_header(batch.columns, dialect, delimiter)
        formatted = _apply_formatters(convert_to_text(batch, pl.Duration), source_file)
        yield _serialize_rows(formatted, dialect, delimiter, dialect.quoted_columns)


def _serialize_header(names: list[str], dialect: FileDialect, delimiter: str) -> bytes:
    """Return the header line, with the original names of renamed columns."""
    original_names = dialect.original_names if dialect.has_header else {}
    empty_cell = "" if dialect.is_header_quoted else None  # only a null is written without quotes
    row = pl.DataFrame({name: [original_names.get(name, name) or empty_cell] for name in names}).cast(pl.String)
    return _serialize_rows(row, dialect, delimiter, quoted_columns=names if dialect.is_header_quoted else ())


def _serialize_rows(
    frame: pl.DataFrame, dialect: FileDialect, delimiter: str, quoted_columns: Collection[str]
) -> bytes:
    """Return the rows of `frame` as UTF-8. Cells are quoted where necessary, and always in `quoted_columns`."""
    # Only tab-delimited output may be unquoted.
    quote_escape = dialect.quote_escape if dialect.quote_escape or delimiter == "\t" else '"'
    uses_standard_quoting = quote_escape == '"' and not quoted_columns
    if not uses_standard_quoting:
        frame = frame.with_columns(
            _quote_cells(column, column.name in quoted_columns, delimiter, quote_escape, dialect) for column in frame
        )
    buffer = io.BytesIO()
    frame.write_csv(
        buffer,
        include_header=False,
        separator=delimiter,
        line_terminator=dialect.newline,
        decimal_comma=dialect.decimal_separator == ",",
        null_value='""' if delimiter == " " or frame.width == 1 else "",
        quote_style="necessary" if uses_standard_quoting else "never",
    )
    return buffer.getvalue()


def _apply_formatters(batch: pl.DataFrame, source_file: TableFile) -> pl.DataFrame:
    """Format values and missing values as the input file does."""
    dialect = source_file.dialect
    formatters = dict(dialect.formatters)
    for name, missing_token in dialect.missing_tokens.items():
        if batch[name].has_nulls():
            is_numeric = batch[name].dtype.is_numeric()
            default_formatter = format_numbers(col(name), dialect.decimal_separator) if is_numeric else col(name)
            formatters[name] = formatters.get(name, default_formatter).fill_null(missing_token)
    # These columns already have the input's original text.
    restored = {name for name in formatters if batch[name].dtype == pl.String and source_file.schema[name] != pl.String}
    return batch.with_columns(formatter.alias(name) for name, formatter in formatters.items() if name not in restored)


def _quote_cells(
    column: pl.Series, always_quote: bool, delimiter: str, quote_escape: str, dialect: FileDialect
) -> pl.Expr:
    """Return an expression for the column as quoted text, for quoting conventions that polars cannot write."""
    name = column.name
    text = format_numbers(col(name), dialect.decimal_separator if column.dtype.is_numeric() else ".")
    escaped = text.str.replace_all(r'(["\\])' if quote_escape == "\\" else '(")', (quote_escape or '"') + "$1")
    special_characters = [delimiter, "\r", "\n", '"'] if quote_escape else [delimiter, "\r", "\n"]
    needs_quotes = text.str.contains_any(special_characters)
    needs_quotes |= text.ne_missing(dialect.missing_tokens.get(name)) & always_quote
    return pl.when(needs_quotes).then('"' + escaped + '"').otherwise(text).alias(name)
