"""The interface that all readers share: `ReadOptions` in, `TableFile` out."""

import os
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field
from enum import Enum, StrEnum, auto
from operator import attrgetter
from pathlib import Path
from typing import Literal, NamedTuple, Self, TypedDict

import polars as pl

from cmote._io.extensions import FileFormat
from cmote._tables.column_matching import match_column_names
from cmote._tables.column_selection import PROVENANCE_COLUMNS, WEIGHT_COLUMN, find_column

# Names of internal columns. The leading NUL avoids collisions with the file's columns.
LINE_NUMBER = "\0line"  # when reading: the row's line or row number in the file, from 1
INPUT_ROW_INDEX = "\0row"  # when writing: the row's index in the input, from 0; null for a synthetic row

LARGE_TABLE_BYTES = 100 << 20  # a table that needs more memory is streamed
BATCH_BYTES = 24 << 20

# The name of the target column, None for the default target, or False for no target.
type TargetSpec = str | Literal[False] | None


class Severity(Enum):
    """How a reader note is reported. The command line prints all notes, and `read_table` only emits the warnings."""

    INFO = auto()  # the data is as the file stores it
    WARNING = auto()  # the reader guessed, skipped or changed something


class ReaderNote(NamedTuple):
    """A message to the user about how a file was interpreted."""

    text: str
    severity: Severity


class DtypeKind(StrEnum):
    """A group of interchangeable polars dtypes. The values appear in error messages."""

    NUMBER = "number"
    TEXT = "text"
    BOOLEAN = "boolean"
    DATE = "date"
    ZONED_DATE = "date with a time zone"
    TIME = "time"
    DURATION = "duration"
    OPAQUE = "opaque"  # has no text representation
    OTHER = "other"


_KINDS_BY_DTYPE_NAME = {"Boolean": DtypeKind.BOOLEAN, "Time": DtypeKind.TIME, "Duration": DtypeKind.DURATION}
_KINDS_BY_DTYPE_NAME |= dict.fromkeys(["Binary", "Object", "Extension"], DtypeKind.OPAQUE)


class ColumnConventions(TypedDict, total=False):
    """How one column was read. A key is absent if it does not apply, or if the file did not determine it."""

    kind: str  # a DtypeKind
    time_zone: str
    decimal: str  # the decimal separator
    is_integer: bool
    unit: str  # a currency or percent sign
    is_fraction: bool  # whether 95% is 0.95, as in a workbook, instead of 95
    day_first: bool
    date_separators: str  # of the dates that `day_first` applies to
    first_year: int  # of the 100-year window for two-digit years


class FileConventions(TypedDict, total=False):
    """How a file was read, as JSON data. A reader applies it to another file, whose few rows may be ambiguous."""

    has_header: bool
    delimiter: str | None
    column_count: int
    target: str
    columns: dict[str, ColumnConventions]


@dataclass
class ReadOptions:
    """The arguments of a reader, and the notes and open resources that it accumulates.

    Attributes
    ----------
    path, target, sheet, decimal, day_first, first_year, encoding, separator
        As in `read_table`.
    verbatim_columns
        The columns in `categorical` or `carry`, whose text must be preserved.
    dtypes
        The expected dtypes of some columns in a text file or worksheet.
    lenient
        Whether a column outside `dtypes` with ambiguous or inconsistent cells is read as text instead of raising.
    first_years
        For some date columns, the first year of the 100-year window for two-digit years.
    conventions
        `TableFile.conventions` of an earlier file. They apply unless the file plainly contradicts them.
    allow_empty
        Whether a header without rows is read as an empty table instead of raising.
    """

    path: Path
    target: TargetSpec
    verbatim_columns: Sequence[str]
    sheet: str | None = None
    decimal: str | None = None
    day_first: bool | None = None
    first_year: int | None = None
    encoding: str | None = None
    separator: str | None = None
    dtypes: Mapping[str, pl.DataType] = field(default_factory=dict)
    lenient: bool = False
    first_years: Mapping[str, int] = field(default_factory=dict)
    conventions: FileConventions = field(default_factory=FileConventions)
    allow_empty: bool = False
    notes: list[ReaderNote] = field(default_factory=list, init=False)
    resources: ExitStack = field(default_factory=ExitStack, init=False)

    def __post_init__(self) -> None:
        if self.decimal not in (None, ".", ","):
            raise ValueError(f"decimal must be '.' or ','; got {self.decimal!r}")
        if self.first_year is not None and self.first_year not in range(1000, 9900):
            raise ValueError(f"first_year must be a year with four digits, such as 1930; got {self.first_year!r}")
        if self.separator in ("tab", r"\t"):
            self.separator = "\t"
        if self.separator is not None and (len(self.separator.encode()) != 1 or self.separator in '"\r\n'):
            raise ValueError(
                "separator must be 'tab', or one ASCII character that is not a double quote or a line break; "
                f"got {self.separator!r}"
            )

    def add_note(self, text: str, severity: Severity) -> None:
        """Add a note, unless an earlier pass over the file has added it."""
        if (text, severity) not in self.notes:
            self.notes.append(ReaderNote(text, severity))

    def get_conventions(self, name: str) -> ColumnConventions:
        """Return the earlier file's conventions for column `name`, in any letter case."""
        columns = self.conventions.get("columns", {})
        return columns.get(name) or columns.get(match_column_names([name], columns).get(name, ""), {})

    def resolve_target(self, column_names: Sequence[str], declared_target: str | None = None) -> str:
        """Return the name of the target column, or "" if `target` is False.

        The default is `declared_target`, or else the last column that cmote did not add.
        """
        added_columns = (WEIGHT_COLUMN, *PROVENANCE_COLUMNS)
        last_column = next((name for name in reversed(column_names) if name not in added_columns), column_names[-1])
        target = (declared_target or last_column) if self.target is None else self.target
        return "" if target is False else resolve_column_name(target, column_names)

    def resolve_verbatim(self, column_names: Sequence[str]) -> set[str]:
        """Return the members of `column_names` that `verbatim_columns` refers to."""
        return {resolve_column_name(name, column_names) for name in self.verbatim_columns}


@dataclass
class FileDialect:
    """The formatting conventions of an input file, which the writers reproduce.

    Attributes
    ----------
    delimiter
        The field delimiter of a delimited file, otherwise None.
    is_delimiter_implied
        Whether the delimiter only follows from the extension or from a single column. A .csv output does not
        inherit such a delimiter.
    quote_escape
        The character that precedes a quote inside a quoted cell. Empty if the file does not use quoting.
    quoted_columns, is_header_quoted
        Where cells are quoted even if they need not be.
    sheet, relation
        The name of the worksheet, and of the ARFF relation.
    original_names
        The header cell of each column that was renamed because its name was empty or a duplicate.
    formatters
        By column, an expression that formats values as the file does.
    missing_tokens
        By column, the text of a missing value, if it is not the empty cell.
    column_conventions
        By column, the conventions that the reader inferred or applied.
    read_original_text
        Returns batches with the unparsed text of the feature columns that were converted, for all rows.
    parquet_template
        The Parquet file whose types and metadata a Parquet output copies.
    """

    format: FileFormat
    delimiter: str | None = None
    is_delimiter_implied: bool = False
    decimal_separator: str = "."
    encoding: str = "utf-8"
    has_bom: bool = False
    newline: str = "\n"
    quote_escape: str = '"'
    quoted_columns: set[str] = field(default_factory=set)
    is_header_quoted: bool = False
    has_header: bool = True
    sheet: str | None = None
    relation: str | None = None
    original_names: dict[str, str] = field(default_factory=dict)
    formatters: dict[str, pl.Expr] = field(default_factory=dict)
    missing_tokens: dict[str, str] = field(default_factory=dict)
    column_conventions: dict[str, ColumnConventions] = field(default_factory=lambda: defaultdict(ColumnConventions))
    read_original_text: Callable[[], Iterable[pl.DataFrame]] | None = None
    parquet_template: Path | None = None


@dataclass
class TableFile:
    """An open table file, whose rows can be read at once or in batches, any number of times.

    Attributes
    ----------
    target
        The name of the label column. Empty if the file was opened without a target.
    is_large
        Whether the table needs more than LARGE_TABLE_BYTES of memory.
    read_batches
        Returns batches of the named columns, before `label_replacements` is applied. LINE_NUMBER is a valid name.
    index_columns
        The columns of a stored pandas index, which are not features.
    label_replacements
        Maps each variant of a label to the canonical one.
    """

    schema: pl.Schema
    target: str
    is_large: bool
    notes: list[ReaderNote]
    dialect: FileDialect
    read_batches: Callable[[list[str]], Iterable[pl.DataFrame]]
    index_columns: list[str] = field(default_factory=list)
    label_replacements: dict[str, str] = field(default_factory=dict)
    resources: ExitStack = field(default_factory=ExitStack)

    @property
    def conventions(self) -> FileConventions:
        """How the file was read, for `ReadOptions.conventions`."""
        dialect = self.dialect
        columns: dict[str, ColumnConventions] = {}
        for name, dtype in self.schema.items():
            columns[name] = {"kind": get_dtype_kind(dtype).value, **dialect.column_conventions[name]}
            if time_zone := getattr(dtype, "time_zone", None):
                columns[name]["time_zone"] = time_zone
        return {
            "has_header": dialect.has_header,
            "delimiter": dialect.delimiter,
            "column_count": len(columns | dialect.original_names),  # including the empty ones that were dropped
            "target": self.target,
            "columns": columns,
        }

    @property
    def line_label(self) -> str:
        return self.dialect.format.line_label

    @property
    def note_texts(self) -> list[str]:
        """The text of every note, whatever its severity."""
        return [note.text for note in self.notes]

    def add_note(self, text: str, severity: Severity) -> None:
        self.notes.append(ReaderNote(text, severity))

    def resolve_column(self, name: str) -> str:
        """Return the column that a user-supplied `name` refers to."""
        return resolve_column_name(name, self.schema.names())

    def iter_batches(self, columns: Sequence[str] | None = None) -> Iterator[pl.DataFrame]:
        """Yield the rows in file order, in batches of about BATCH_BYTES, with `columns` or all columns."""
        names = self.schema.names() if columns is None else list(columns)
        for batch in self.read_batches(names):
            if self.label_replacements and self.target in names:
                labels = clear_name(batch[self.target])
                merged_labels = labels.cast(pl.String).replace(self.label_replacements).cast(labels.dtype)
                batch = batch.with_columns(merged_labels.alias(self.target))
            yield batch

    def read_all(self) -> pl.DataFrame:
        """Return all rows and columns, including the target."""
        return pl.concat(self.iter_batches())

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception_info: object) -> None:
        self.resources.close()


def resolve_column_name(name: str, column_names: Sequence[str]) -> str:
    """Return the member of `column_names` that `name` refers to, in any letter case, or raise ValueError."""
    return column_names[find_column(name, list(column_names))]


def make_modification_check(file: Path | int, display_path: Path) -> Callable[[], None]:
    """Return a function that raises ValueError if `file`, a path or a descriptor, has changed since this call."""
    get_fingerprint = attrgetter("st_ino", "st_size", "st_mtime_ns")
    original_fingerprint = get_fingerprint(os.stat(file))  # noqa: PTH116

    def check_unmodified() -> None:
        if get_fingerprint(os.stat(file)) != original_fingerprint:  # noqa: PTH116
            raise ValueError(f"{display_path} changed while it was being read; run again once it is complete")

    return check_unmodified


def get_dtype_kind(dtype: pl.DataType) -> DtypeKind:
    """Return the group of interchangeable dtypes that `dtype` belongs to."""
    if dtype in (pl.Date, pl.Datetime):
        return DtypeKind.ZONED_DATE if getattr(dtype, "time_zone", None) else DtypeKind.DATE
    if dtype in (pl.String, pl.Categorical, pl.Enum):
        return DtypeKind.TEXT
    if dtype.is_numeric():
        return DtypeKind.NUMBER
    return _KINDS_BY_DTYPE_NAME.get(dtype.base_type().__name__, DtypeKind.OTHER)


# polars interprets column names such as "*" and "^a$" as selectors. These three functions take any name literally.


def col(name: str) -> pl.Expr:
    """Return `pl.col(name)`, without interpreting `name` as a wildcard or a regular expression."""
    if name == "*" or (name.startswith("^") and name.endswith("$")):
        return pl.col(f"^{pl.escape_regex(name)}$")
    return pl.col(name)


def select_columns(frame: pl.DataFrame, names: Iterable[str]) -> pl.DataFrame:
    """Return `frame.select(names)`, without interpreting a name as a wildcard or a regular expression."""
    return pl.DataFrame([frame.get_column(name) for name in names])


def clear_name(column: pl.Series) -> pl.Series:
    """Return `column` without its name, which Series methods would otherwise pass to `pl.col`."""
    return column.alias("")
