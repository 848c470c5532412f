"""Open a table file of any supported format."""

import warnings
from collections.abc import Sequence
from os import PathLike
from pathlib import Path
from typing import Any

import polars as pl

from cmote._io.atomic_write import check_input_path
from cmote._io.extensions import READABLE_FORMATS, FileFormat, detect_format
from cmote._io.inference.label_validation import validate_labels
from cmote._io.table_file import ReadOptions, Severity, TableFile, TargetSpec, select_columns
from cmote.errors import CmoteWarning
lazy from cmote._io.formats.arff_reader import read_arff
lazy from cmote._io.formats.delimited_reader import read_delimited
lazy from cmote._io.formats.excel_reader import read_excel
lazy from cmote._io.formats.parquet_reader import read_parquet


def read_table(
    path: str | PathLike[str], target: TargetSpec = None, *, categorical: Sequence[str] = (), **options: Any
) -> tuple[pl.DataFrame, pl.Series]:
    """Read a CSV, TSV, Parquet, Excel, ARFF or KEEL file as features and labels.

    In text files and worksheets, the header, the dialect and each column's type are inferred from the content. An
    ambiguous or invalid value raises an error that names its line and the option that resolves it.

    Parameters
    ----------
    path : str or path-like
        A file, a directory of Parquet files, or "-" for CSV on standard input. The extension selects the format.
        Text files may be compressed as .gz or .zip.
    target : str, False or None, default=None
        The name of the label column, in any letter case. With None, it is the column that a KEEL file declares, or
        else the last column that cmote did not add. With False, all columns are features and `y` is empty.
    categorical : sequence of str, default=()
        Columns to read verbatim. They remain strings unless another type preserves the text of every cell. If the
        target is among them, labels that differ only in case or whitespace are not merged.
    **options : dict
        Options for ambiguous files.

        - `carry` (sequence of str): more columns to read verbatim, like `categorical`.
        - `sheet` (str): the worksheet to read, if several contain tables.
        - `decimal` ("." or ","): the decimal separator, for values such as 1.234.
        - `day_first` (bool): whether a date such as 01/02/2024 starts with the day.
        - `first_year` (int): the first of the 100 years that two-digit years lie in.
        - `encoding` (str): the text encoding, if the detected one is wrong.
        - `separator` (str): the delimiter, as one ASCII character or "tab". Comma, semicolon, tab, "|" and spaces
          are detected.

    Returns
    -------
    X : polars.DataFrame of shape (n_samples, n_features)
        All columns except the target and a stored pandas or Dask index.
    y : polars.Series of shape (n_samples,)
        The labels. Empty if `target` is False.

    Raises
    ------
    FileNotFoundError
        If `path` does not exist.
    ValueError
        If the file is malformed, ambiguous or beyond a size limit, or if a label is missing.

    Warns
    -----
    CmoteWarning
        For each reinterpretation of the content, such as a skipped title row or merged labels.

    Examples
    --------
    >>> from pathlib import Path
    >>> from tempfile import TemporaryDirectory
    >>> from cmote import read_table
    >>> with TemporaryDirectory() as directory:
    ...     path = Path(directory, "loans.csv")
    ...     _ = path.write_text("postcode;rate;Repaid\\n01067;1,5;yes\\n80331;n/a;no\\n")
    ...     X, y = read_table(path, target="repaid")
    >>> X.rows(), y.to_list()
    ([('01067', 1.5), ('80331', None)], ['yes', 'no'])
    """
    with open_table_file(path, target, categorical=categorical, **options) as file:
        frame = select_columns(file.read_all(), [name for name in file.schema if name not in file.index_columns])
    for note in file.notes:
        if note.severity is Severity.WARNING:
            warnings.warn(f"{path}: {note.text}", CmoteWarning, stacklevel=2)
    labels = pl.Series() if target is False else frame.drop_in_place(file.target)
    return frame, labels


def open_table_file(
    path: str | PathLike[str],
    target: TargetSpec = None,
    *,
    categorical: Sequence[str] = (),
    carry: Sequence[str] = (),
    **read_options: Any,
) -> TableFile:
    """Open a table file, infer its column types and validate its labels over all rows.

    The arguments are those of `read_table`, and `read_options` are fields of `ReadOptions`. Use the result as a
    context manager, which closes the file.
    """
    path = Path(path).expanduser()
    check_input_path(path)
    options = ReadOptions(path, target, _to_name_list(categorical) + _to_name_list(carry), **read_options)
    file_format = detect_input_format(path)
    with options.resources:
        file = _run_reader(file_format, options)
        if target is not False:
            if len(file.schema) - len(file.index_columns) < 2:
                raise ValueError(f"{path} has only the target column {file.target!r}; at least 1 feature is required")
            is_verbatim = file.dialect.format.has_schema or file.target in options.resolve_verbatim(file.schema.names())
            validate_labels(file, merge_similar=not is_verbatim)
        file.resources = options.resources.pop_all()
    return file


def detect_input_format(path: Path) -> FileFormat:
    """Return the format of an input path. A directory is a Parquet dataset."""
    return FileFormat.PARQUET if path.is_dir() else detect_format(path, READABLE_FORMATS)


def _to_name_list(names: Sequence[str] | None) -> list[str]:
    """Convert one column name, several or None to a list."""
    return [names] if isinstance(names, str) else list(names or ())


def _run_reader(file_format: FileFormat, options: ReadOptions) -> TableFile:
    """Call the reader for `file_format`. The other readers, and their libraries, are not imported."""
    match file_format:
        case FileFormat.DELIMITED:
            return read_delimited(options)
        case FileFormat.PARQUET:
            return read_parquet(options)
        case FileFormat.EXCEL:
            return read_excel(options)
        case FileFormat.ARFF:
            return read_arff(options)
