"""Write a table file of any supported format."""

import sys
from collections.abc import Callable, Iterable
from itertools import chain
from os import PathLike
from pathlib import Path
from typing import IO

import polars as pl

from cmote._io.atomic_write import check_output_path, write_atomically
from cmote._io.extensions import STANDARD_STREAM, WRITABLE_FORMATS, FileFormat, detect_format
from cmote._io.table_file import INPUT_ROW_INDEX, TableFile
lazy from cmote._io.formats.arff_writer import write_arff
lazy from cmote._io.formats.delimited_writer import write_delimited
lazy from cmote._io.formats.excel_writer import write_excel
lazy from cmote._io.formats.parquet_writer import write_parquet

# The arguments are the output stream, the output path, at least one batch, and the file that the rows came from.
type _Writer = Callable[[IO[bytes], Path, Iterable[pl.DataFrame], TableFile], None]


def check_table_output_path(path: str | PathLike[str], input_path: str | PathLike[str] | None, force: bool) -> None:
    """Raise if `path` has no writable table format, or if `check_output_path` rejects it."""
    detect_format(Path(path), WRITABLE_FORMATS)
    check_output_path(path, input_path, force)


def write_table(
    path: str | PathLike[str], batches: Iterable[pl.DataFrame], source_file: TableFile, *, force: bool = False
) -> None:
    """Write `batches` atomically, in the format given by the extension of `path`, or as CSV to "-".

    Each batch has the columns of `source_file`, optionally followed by others, and the output follows the dialect of
    `source_file`. If the two formats are the same, rows with a non-null INPUT_ROW_INDEX keep the original text of
    their cells. Such rows must come first and in input order.
    """
    path = Path(path)
    check_table_output_path(path, None, force)
    file_format = detect_format(path, WRITABLE_FORMATS)
    write_batches = _get_writer(file_format)
    dialect = source_file.dialect
    if not (dialect.read_original_text and file_format == dialect.format):
        batches = (batch.drop(INPUT_ROW_INDEX, strict=False) for batch in batches)
    remaining_batches = iter(batches)
    batches = chain([next(remaining_batches, source_file.schema.to_frame())], remaining_batches)
    if path == STANDARD_STREAM:
        sys.stdout.flush()
        write_batches(sys.stdout.buffer, path, batches, source_file)
        sys.stdout.buffer.flush()
    else:
        with write_atomically(path, force) as temporary_path, temporary_path.open("wb") as stream:
            write_batches(stream, path, batches, source_file)


def _get_writer(file_format: FileFormat) -> _Writer:
    """Return the writer for `file_format`. The other writers, and their libraries, are not imported."""
    match file_format:
        case FileFormat.DELIMITED:
            return write_delimited
        case FileFormat.PARQUET:
            return write_parquet
        case FileFormat.EXCEL:
            return write_excel
        case FileFormat.ARFF:
            return write_arff
