"""Read WEKA's ARFF format, and KEEL's dialect of it (.dat)."""

import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import chain
from typing import IO
from unicodedata import normalize

import polars as pl

from cmote._io.extensions import FileFormat, get_extension
from cmote._io.formats.text_encoding import decode_lines, open_text
from cmote._io.inference.dates import infer_first_year, parse_dates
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
    clear_name,
    select_columns,
)
from cmote._tables.column_selection import WEIGHT_COLUMN
from cmote._utils.formatting import format_count
lazy from cmote._io.formats.delimited_reader import read_delimited

_WHITESPACE = "".join(map(chr, range(33)))  # as in Java: all control characters up to the space
_QUOTED_STRING = r"""'(?:[^'\\]|\\.)*+'|"(?:[^"\\]|\\.)*+\""""
_TOKEN = re.compile(rf"""{_QUOTED_STRING}|[^\0- ,'"]++|['"]""")
_CELL_AND_COMMA = re.compile(rf"[\0- ]*+({_QUOTED_STRING}(?=[\0- ]*+,)|[^,]*+)[\0- ]*+,")
# These match the part of a line before its comment. In WEKA, any unquoted % starts a comment. The lenient variant
# takes a % directly after an unquoted value, as in 50%, for part of that value.
_STRICT_LINE_CONTENT = rf"(?:(?<![^\s,{{])(?:{_QUOTED_STRING})|[^%])*+"
_LENIENT_LINE_CONTENT = rf"(?:{_STRICT_LINE_CONTENT}(?<=[^\s,'\"}}])%)*+{_STRICT_LINE_CONTENT}"
# The groups are the keyword, all its arguments, the first argument, and the remaining arguments.
_DECLARATION = re.compile(rf"""([^\s,'"]*+)[\s,]*+(({_QUOTED_STRING}|[^\s,{{]*+)[\s,]*+(.*))""")
_NUMERIC_TYPE = re.compile(r"(?i)(integer|real|numeric)\s*+(?:[\[(].*)?")
_ESCAPE_SEQUENCES = dict(zip("abfnrtv", "\a\b\f\n\r\t\v", strict=True))
_DEFAULT_JAVA_DATE_FORMAT = "yyyy-MM-dd'T'HH:mm:ss"
# From Java's SimpleDateFormat. A run of letters that is not listed has the meaning of its single letter.
_JAVA_TO_STRFTIME = {
    "yy": "%y",
    "y": "%Y",
    "MMM": "%B",
    "MMMM": "%B",
    "M": "%m",
    "d": "%d",
    "D": "%j",
    "E": "%A",
    "a": "%p",
    "H": "%H",
    "h": "%I",
    "m": "%M",
    "s": "%S",
    "S": "%3f",
    "z": "UTC",
    "Z": "%#z",
    "X": "%#z",
    "%": "%%",
}
_OMITTED_CELL = "\0omitted"  # the placeholder for a cell that a sparse row does not list
_HEADER_PROBE_BYTES = 1 << 20
_MAX_CELL_COUNT = 500_000_000  # a small sparse file can describe a huge table

type _NumberedLines = Iterator[tuple[int, str]]


@dataclass
class ArffAttribute:
    """A declared column. Only a nominal one has `categories`, and only a date has a strftime `date_format`."""

    name: str
    type: str  # integer, real, numeric, nominal, string or date
    categories: list[str] = field(default_factory=list)
    date_format: str = ""


def read_arff(options: ReadOptions) -> TableFile:
    """Read an ARFF or KEEL file into memory. A .dat file without any declaration is read as delimited text."""
    stream, dialect, line_count = open_text(options, FileFormat.ARFF)
    start_offset = stream.tell()
    has_declaration = re.search(rb"(?im)^[ \t]*@[a-z]", stream.read(_HEADER_PROBE_BYTES))
    stream.seek(start_offset)
    if get_extension(options.path) == ".dat" and not has_declaration:
        return read_delimited(options)
    try:
        return _parse_table(options, _iter_content_lines(stream, _LENIENT_LINE_CONTENT), line_count, dialect)
    except ValueError:
        stream.seek(start_offset)
        with suppress(ValueError):
            return _parse_table(options, _iter_content_lines(stream, _STRICT_LINE_CONTENT), line_count, dialect)
        raise


def _parse_table(options: ReadOptions, lines: _NumberedLines, line_count: int, dialect: FileDialect) -> TableFile:
    """Parse the declarations and the rows in `lines`."""
    attributes, declared_target = _parse_header(lines, options, dialect)
    names = [attribute.name for attribute in attributes]
    target = options.resolve_target(names, declared_target)
    if len(names) * (line_count - len(names)) > _MAX_CELL_COUNT:
        raise ValueError(f"{options.path} has more than {_MAX_CELL_COUNT:,} cells, the limit for ARFF and KEEL files")

    raw_cells = _split_rows(lines, names)
    line_numbers = raw_cells[LINE_NUMBER]
    columns = [_parse_column(raw_cells[entry.name], entry, line_numbers, options, dialect) for entry in attributes]
    frame = pl.DataFrame([*columns, line_numbers])
    numeric_features = [
        name for name in names if frame[name].dtype.is_numeric() and name not in (target, WEIGHT_COLUMN)
    ]

    def read_original_text() -> list[pl.DataFrame]:
        return [pl.DataFrame(_normalize_numbers(clear_name(raw_cells[name])).alias(name) for name in numeric_features)]

    dialect.read_original_text = read_original_text if numeric_features else None
    byte_count = estimate_frame_bytes(frame)
    batch_row_count = max(1, frame.height * BATCH_BYTES // max(byte_count, 1))
    return TableFile(
        schema=select_columns(frame, names).schema,
        target=target,
        is_large=byte_count > LARGE_TABLE_BYTES,
        notes=options.notes,
        dialect=dialect,
        read_batches=lambda requested_names: select_columns(frame, requested_names).iter_slices(batch_row_count),
    )


def _iter_content_lines(stream: IO[bytes], content_regex: str) -> _NumberedLines:
    """Yield the number and the stripped content of each non-blank line. `content_regex` matches up to its comment."""
    for line_number, line in enumerate(decode_lines(chain.from_iterable(map(bytes.splitlines, stream))), 1):
        if "%" in line and (match := re.match(content_regex, line)):
            line = match[0]
        if line := line.strip(_WHITESPACE):
            yield line_number, line


def _parse_header(
    lines: _NumberedLines, options: ReadOptions, dialect: FileDialect
) -> tuple[list[ArffAttribute], str | None]:
    """Consume `lines` up to and including @data, and return the attributes and the target in KEEL's @outputs."""
    attributes: dict[str, ArffAttribute] = {}
    target = None
    for line_number, line in lines:
        keyword, arguments, quoted_name, type_text = _DECLARATION.findall(line)[0]
        match keyword.lower():
            case "@relation":
                dialect.relation = _unquote(arguments)
            case "@attribute":
                name = _unquote(quoted_name)
                if weighted_type := re.fullmatch(r"(.*[^\s,])[\s,]*+\{[0-9. ]+\}", type_text):
                    type_text = weighted_type[1]
                    options.add_note(f"ignored the weight of the attribute {name!r}", Severity.WARNING)
                attribute = _parse_attribute(name, _join_continuation_lines(type_text, lines), line_number)
                if name in attributes:
                    raise ValueError(f"line {line_number} declares {name!r} a second time")
                attributes[name] = attribute
                check_column_limit(len(attributes), options.path)
            case "@output" | "@outputs":
                target = _unquote(_split_at_commas(arguments)[-1])
            case "@input" | "@inputs":
                pass
            case "@data" if attributes and not arguments:
                return list(attributes.values()), target
            case _:
                raise ValueError(
                    f"line {line_number}: expected @relation, @attribute or, after them, @data; got {line[:40]!r}"
                )
    raise ValueError("the file has no @data line")


def _join_continuation_lines(type_text: str, lines: _NumberedLines) -> str:
    """Complete a list of categories that spans several lines, by consuming `lines` up to its closing brace."""
    if type_text.startswith("{") and not type_text.endswith("}"):
        for _, line in lines:
            if line.startswith("@"):
                break
            type_text += " " + line
            if line.endswith("}"):
                break
    return type_text


def _parse_attribute(name: str, type_text: str, line_number: int) -> ArffAttribute:
    """Parse the type of an @attribute line, or raise ValueError if its name or type is invalid."""
    type_text = type_text.rstrip(", ")
    if name and name != LINE_NUMBER:
        if type_text.startswith("{") and type_text.endswith("}"):
            tokens = _split_at_commas(type_text[1:-1])
            if len(tokens) <= 1:  # categories may be separated by spaces instead
                tokens = _TOKEN.findall(type_text[1:-1])
            categories = list(dict.fromkeys(_unquote(token) for token in tokens if token))
            return ArffAttribute(name, "nominal", categories)
        if match := _NUMERIC_TYPE.fullmatch(type_text):
            return ArffAttribute(name, match[1].lower())
        if type_text.lower() == "string":
            return ArffAttribute(name, "string")
        if type_text.lower().split()[:1] == ["date"]:
            java_format = _unquote(type_text[len("date") :].strip())
            return ArffAttribute(name, "date", date_format=_convert_date_format(java_format, line_number))
    raise ValueError(
        f"line {line_number}: an attribute needs a name and a numeric, nominal, string or date type; "
        f"got {type_text[:60]!r}"
    )


def _convert_date_format(java_format: str, line_number: int) -> str:
    """Convert a Java SimpleDateFormat pattern to a strftime format."""

    def convert_token(match: re.Match[str]) -> str:
        token = match[0]
        if token.startswith("'"):  # literal text
            return token.strip("'").replace("%", "%%")
        if token[0] not in _JAVA_TO_STRFTIME:
            raise ValueError(f"line {line_number}: unsupported date format {java_format!r}")
        return _JAVA_TO_STRFTIME.get(token, _JAVA_TO_STRFTIME[token[0]])

    return re.sub(r"'[^']*'|%|([a-zA-Z])\1*", convert_token, java_format or _DEFAULT_JAVA_DATE_FORMAT)


def _split_rows(lines: _NumberedLines, names: list[str]) -> pl.DataFrame:
    """Split the data lines into String columns that retain their quotes, and add LINE_NUMBER."""
    rows = []
    line_numbers = []
    column_count = len(names)
    for line_number, line in lines:
        if line.endswith("}") and re.search(r"[,}\s]\s?\{[0-9. ]+\}$", line):
            raise ValueError(f"line {line_number} has a row weight, which is unsupported; store weights in a column")
        cells = _expand_sparse_row(line, column_count, line_number) if line.startswith("{") else _split_at_commas(line)
        if len(cells) != column_count:
            has_trailing_comma = len(cells) == column_count + 1 and not cells[-1]
            # WEKA treats any run of commas and spaces as one delimiter.
            cells = cells[:-1] if has_trailing_comma else _TOKEN.findall(line)
        if len(cells) != column_count:
            raise ValueError(
                f"line {line_number} has {format_count(len(cells), 'value')}, but there are {column_count} attributes"
            )
        rows.append(cells)
        line_numbers.append(line_number)
    frame = pl.DataFrame(rows, schema=dict.fromkeys(names, pl.String), orient="row")
    return frame.with_columns(pl.Series(LINE_NUMBER, line_numbers, pl.Int64))


def _split_at_commas(text: str) -> list[str]:
    """Split `text` at unquoted commas, and strip each cell."""
    cells = _CELL_AND_COMMA.findall(text + ",") if "'" in text or '"' in text else text.split(",")
    return cells if text.isprintable() and " " not in text else [cell.strip(_WHITESPACE) for cell in cells]


def _expand_sparse_row(line: str, column_count: int, line_number: int) -> list[str]:
    """Convert a row such as {0 1.5, 3 x} to a full list of cells, with _OMITTED_CELL in the other columns."""
    tokens = _TOKEN.findall(line[1:-1])
    if not line.endswith("}") or len(tokens) % 2:
        raise ValueError(f"line {line_number}: a sparse row must consist of index-value pairs between braces")
    cells = [_OMITTED_CELL] * column_count
    for index_text, value in zip(tokens[::2], tokens[1::2], strict=True):
        is_in_range = index_text.isdecimal() and len(index_text) < 10 and int(index_text) < column_count
        if not is_in_range or cells[int(index_text)] is not _OMITTED_CELL:
            raise ValueError(f"line {line_number}: the index {index_text[:20]} is repeated or out of range")
        cells[int(index_text)] = value
    return cells


def _unquote(text: str) -> str:
    """Remove the quotes of a quoted string and resolve its escape sequences. Other text is returned unchanged."""

    def resolve_escape(match: re.Match[str]) -> str:
        octal_digits, character = match.groups()
        return chr(int(octal_digits, 8)) if octal_digits else _ESCAPE_SEQUENCES.get(character, character)

    if not re.fullmatch(_QUOTED_STRING, text):
        return text
    return re.sub(r"\\(?:([0-3][0-7]{2}|[0-7]{1,2})|(.))", resolve_escape, text[1:-1])


def _normalize_numbers(cells: pl.Series) -> pl.Series:
    """Rewrite numeric cells in a syntax that both WEKA and polars parse, with null for missing values."""
    cells = cells.replace({_OMITTED_CELL: "0", "?": None, "<null>": None, "": None}).str.strip_chars("'\" ")
    return (
        cells.str.replace("(?i)inf(?:inity)?$", "Infinity")
        .str.replace("(?i)^nan$", "NaN")
        .str.replace("([0-9.])[dDfF]$", "$1")  # Java's suffixes for double and float
    )


def _parse_column(
    raw_cells: pl.Series, attribute: ArffAttribute, line_numbers: pl.Series, options: ReadOptions, dialect: FileDialect
) -> pl.Series:
    """Convert a column to its declared type, or raise a ValueError that names the first invalid cell."""
    raw_cells = raw_cells.alias("cell")
    is_numeric = attribute.type in ("integer", "real", "numeric")
    cells = raw_cells if is_numeric else _unquote_column(raw_cells, attribute, line_numbers, options)
    expected = "a number"
    if is_numeric:
        cells = _normalize_numbers(cells) if cells.cast(pl.Float64, strict=False).has_nulls() else cells
        values = _parse_numeric_column(cells, attribute.type)
    elif attribute.type == "nominal":
        expected = "one of the declared values"
        values = cells.cast(pl.Enum(attribute.categories), strict=False)
    elif attribute.type == "date":
        expected = "a date in the declared format"
        values = _parse_date_column(cells, attribute, options, dialect)
    else:
        values = cells
    if values.has_nulls() and (is_invalid := values.is_null() & cells.is_not_null()).any():
        row_index = is_invalid.arg_true()[0]
        raise ValueError(
            f"line {line_numbers[row_index]}, column {attribute.name!r}: {cells[row_index][:60]!r} is not {expected}"
        )
    if not is_numeric and (is_omitted := raw_cells == _OMITTED_CELL).any():
        # An omitted cell has WEKA's internal value 0: the Unix epoch, the first category or the first string.
        default = 0 if values.dtype.is_temporal() else next(iter(attribute.categories), cells.drop_nulls().first())
        values = values.clone().scatter(is_omitted.arg_true(), pl.Series([default]).cast(values.dtype))
    return (values.fill_nan(None) if values.dtype.is_float() else values).rename(attribute.name)


def _parse_numeric_column(cells: pl.Series, attribute_type: str) -> pl.Series:
    """Parse numbers as Int64 if the type is not REAL and all of them are integers, and otherwise as Float64."""
    floats = cells.cast(pl.Float64, strict=False)
    # KEEL files have 85.0, and even 0.5, in columns that they declare as integers.
    digits = cells.str.replace(r"\.0*$", "") if attribute_type == "integer" else cells
    if attribute_type != "real" and digits.str.contains("^[+-]?[0-9]+$").all():
        integers = digits.cast(pl.Int64, strict=False)
        if integers.null_count() == floats.null_count():
            return integers
        # No float has 18 significant digits, so these are identifiers and remain text.
        if digits.str.contains("[1-9][0-9]{16,}[1-9]").any():
            return cells
    return floats


def _unquote_column(
    raw_cells: pl.Series, attribute: ArffAttribute, line_numbers: pl.Series, options: ReadOptions
) -> pl.Series:
    """Return the unquoted cells of a nominal, string or date column, with null for missing and omitted ones."""
    missing_tokens = {"?", "", _OMITTED_CELL}
    if attribute.type != "string" and "<null>" not in attribute.categories:
        missing_tokens.add("<null>")
    unquoted_by_raw = {
        raw: None if raw in missing_tokens else _unquote(raw) for raw in raw_cells.unique(maintain_order=True)
    }
    for raw, unquoted in unquoted_by_raw.items():
        if raw == unquoted and raw[0] in "'\"":
            line_number = line_numbers[raw_cells.index_of(raw) or 0]
            raise ValueError(f"line {line_number}: invalid quoted value {raw[:40]!r}")
    if attribute.type == "nominal":
        _match_declared_categories(unquoted_by_raw, attribute, options)
    has_changes = any(raw != unquoted for raw, unquoted in unquoted_by_raw.items())
    return raw_cells.replace(unquoted_by_raw) if has_changes else raw_cells


def _parse_date_column(
    cells: pl.Series, attribute: ArffAttribute, options: ReadOptions, dialect: FileDialect
) -> pl.Series:
    """Parse a Series named "cell" in the attribute's date format. Cells that do not match become null."""
    date_format = attribute.date_format
    # polars cannot parse an hour without minutes, or a 12-hour time without AM or PM.
    if "%H" in date_format and "%M" not in date_format:
        cells += " 0"
        date_format += " %M"
    if "%I" in date_format and "%p" not in date_format:
        cells += " AM"
        date_format += " %p"
    try:
        first_year = infer_first_year(attribute.name, [cells], [date_format], options, dialect)
        return cells.to_frame().select(parse_dates(pl.col("cell"), [date_format], first_year)).to_series()
    except pl.exceptions.PolarsError:
        raise ValueError(f"column {attribute.name!r}: the declared date format is unsupported") from None


def _match_declared_categories(
    unquoted_by_raw: dict[str, str | None], attribute: ArffAttribute, options: ReadOptions
) -> None:
    """Replace, in place, each value that differs from one declared category only in case or Unicode form.

    Some KEEL files have such values. This stops at the first value without a unique match, which is an error.
    """
    categories = set(attribute.categories)
    for raw, value in unquoted_by_raw.items():
        if value is None or value in categories:
            continue
        key = normalize("NFKC", value).lower()
        matches = [category for category in categories if normalize("NFKC", category).lower() == key]
        if len(matches) != 1:
            break
        unquoted_by_raw[raw] = matches[0]
        options.add_note(f"read {value!r} in {attribute.name!r} as {matches[0]!r}", Severity.WARNING)
