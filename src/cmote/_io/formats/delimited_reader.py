"""Read CSV, TSV and other delimited text.

The file is read in blocks. polars parses a block in which every line is one complete row, and `_RowParser`, which is
slower but reports line numbers, parses any other block. The csv module's cell size limit is process-wide, so it is not
used.
"""

import io
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import chain, islice
from typing import IO

import polars as pl

from cmote._io.extensions import FileFormat, get_extension
from cmote._io.formats.text_encoding import decode_lines, open_text
from cmote._io.inference.cell_patterns import ColumnPatterns, is_missing_token
from cmote._io.inference.footer import FOOTER_SAMPLE_ROWS, find_footer_start
from cmote._io.inference.header import HEADER_SAMPLE_ROWS, Header, find_header
from cmote._io.inference.numbers import predict_decimal_separator
from cmote._io.inference.typed_table import build_typed_table
from cmote._io.limits import MAX_COLUMN_COUNT, MAX_LINE_BYTES, check_column_limit
from cmote._io.table_file import (
    BATCH_BYTES,
    LINE_NUMBER,
    FileDialect,
    ReadOptions,
    Severity,
    TableFile,
    make_modification_check,
)
from cmote._utils.formatting import format_count

_CANDIDATE_DELIMITERS = "\t;|,"  # the first wins a tie, because commas also occur inside numbers
_DELIMITER_SAMPLE_LINES = 80
_DELIMITER_SAMPLE_BYTES = 1 << 20
_QUOTING_SAMPLE_ROWS = 20
_FIRST_BLOCK_BYTES = 1 << 16
_BYTES_PER_PARSED_CELL = 8
# By quote escape character, the text between the quotes of a cell. Without one, quotes are literal characters.
_QUOTED_TEXT_REGEXES = {'"': '(?:[^"]++|"")*+', "\\": r'(?:[^"\\]++|\\["\\]?|"")*+', "": ""}

# One row: the number of its first line, its text, and its cells. A NamedTuple would be slower to build.
type _Record = tuple[int, str, list[str]]


class _QuotingError(ValueError):
    """A row violates the quoting convention being tried. The file may follow another one."""


class _RowParser:
    """Splits lines into rows of cells, ignoring the spaces after a delimiter, so that a run of spaces is one delimiter.

    `quote_escape` is a quote as in RFC 4180, a backslash as in Spark, or "" if quotes are literal characters.
    """

    def __init__(self, delimiter: str, quote_escape: str = '"') -> None:
        self.delimiter = delimiter
        self.quote_escape = quote_escape
        separator = re.escape(delimiter)
        quoted_text = _QUOTED_TEXT_REGEXES[quote_escape]
        # In a tab-delimited file, a quote inside an unquoted cell shows that the file does not use quoting.
        forbidden = separator + '"' if delimiter == "\t" else separator
        cell = rf' *+(?:"({quoted_text})"(?: +(?={separator}))?|(?!")([^\r{forbidden}]*+))'
        self._cell_regex = re.compile(rf"(?:^|{separator}){cell}")
        self._row_regex = re.compile(rf"{cell}(?:{separator}{cell})*+\s*")
        self._open_row_regex = re.compile(rf'(?:{cell}{separator})*+ *+"{quoted_text}')

    def iter_records(self, lines: Iterable[str], line_number: int = 1, strict: bool = True) -> Iterator[_Record]:
        """Yield the rows in `lines`, whose first has `line_number`. Raises _QuotingError for incorrect quotes.

        Without `strict`, only rows that span several lines are checked, so that a title may contain any quotes.
        """
        lines = iter(lines)
        for text in lines:
            has_quotes = bool(self.quote_escape) and '"' in text
            if has_quotes and not self._row_regex.fullmatch(text):
                is_open = self._open_row_regex.fullmatch(text)
                text = self._complete_row(text, lines) if is_open else text
                has_quotes = bool(self._row_regex.fullmatch(text))
                if not has_quotes and (strict or is_open):
                    raise _QuotingError(f"line {line_number} opens a quote that is not closed at the end of the cell")
            content = text.strip() if self.delimiter == " " else text.rstrip("\r\n")
            if has_quotes:
                cells = list(map(self._unquote, self._match_cells(content)))
            elif strict and "\r" in content:
                raise ValueError(f"line {line_number} cannot be split into cells: it contains a carriage return")
            elif self.delimiter == " ":
                cells = re.split(" +", content, maxsplit=MAX_COLUMN_COUNT)
            else:
                cells = content.split(self.delimiter, MAX_COLUMN_COUNT)
            yield line_number, text, cells
            line_number += text.count("\n", 0, -1) + 1

    def find_quoted_columns(self, records: list[_Record], names: list[str]) -> set[str]:
        """Return the columns with a cell that is quoted unnecessarily, as R does with all text."""
        return {
            name
            for _, text, _ in records
            for name, match in zip(names, self._match_cells(text), strict=False)
            if match[1] and not any(character in match[1] for character in ('"', "\n", self.delimiter))
        }

    def _match_cells(self, text: str) -> Iterator[re.Match[str]]:
        return islice(self._cell_regex.finditer(text), MAX_COLUMN_COUNT + 1)

    def _unquote(self, match: re.Match[str]) -> str:
        if (text := match[1]) is None:
            return match[2]
        return text.replace('""', '"') if self.quote_escape == '"' else re.sub(r'\\(["\\])|"(")', r"\1\2", text)

    def _complete_row(self, first_line: str, lines: Iterator[str]) -> str:
        """Extend a line that ends inside a quoted cell from `lines`, until the row ends or exceeds MAX_LINE_BYTES."""
        row = io.StringIO()
        row.write(first_line)
        for line in lines:
            row.write(line)
            if row.tell() > MAX_LINE_BYTES or ('"' in line and not self._open_row_regex.fullmatch('" ' + line)):
                break
        return row.getvalue()


def read_delimited(options: ReadOptions) -> TableFile:
    """Detect the delimiter and the quoting convention of a text file, and read it as a table."""
    stream, dialect, _ = open_text(options, FileFormat.DELIMITED)
    start_offset = stream.tell()
    initial_note_count = len(options.notes)
    sample_lines = list(decode_lines(stream.readlines(_DELIMITER_SAMPLE_BYTES)[:_DELIMITER_SAMPLE_LINES]))
    delimiter = options.separator or _detect_delimiter(sample_lines)
    dialect.is_delimiter_implied = delimiter in "\t " and get_extension(options.path) not in (".csv", "")
    if options.target is False and not options.separator and _has_one_column(sample_lines, delimiter, options):
        delimiter = "\t"
        dialect.is_delimiter_implied = True
    dialect.delimiter = delimiter
    error_messages = []
    for dialect.quote_escape in ('"', "\\", "") if delimiter == "\t" else ('"', "\\"):
        del options.notes[initial_note_count:]  # left by an earlier attempt
        if not dialect.quote_escape:
            options.add_note("read quotes as literal characters", Severity.WARNING)
        stream.seek(start_offset)
        try:
            return _read_table(options, stream, _RowParser(delimiter, dialect.quote_escape), dialect)
        except _QuotingError as error:
            error_messages.append(str(error))
    raise ValueError(error_messages[0])


def _detect_delimiter(lines: list[str]) -> str:
    """Return the delimiter that splits the most lines into the same number of cells. A space is the last resort."""
    scores = {delimiter: _score_delimiter(lines, delimiter) for delimiter in _CANDIDATE_DELIMITERS}
    best_delimiter = max(scores, key=scores.__getitem__)
    return best_delimiter if scores[best_delimiter] or not _score_delimiter(lines, " ") else " "


def _iter_sample_rows(lines: list[str], delimiter: str) -> Iterator[list[str]]:
    """Yield the rows in `lines` up to the first unclosed quote, which may be due to the sample or the delimiter."""
    with suppress(_QuotingError):
        yield from (cells for _, _, cells in _RowParser(delimiter).iter_records(lines, strict=False))


def _score_delimiter(lines: list[str], delimiter: str) -> float:
    """Return the fraction of rows that have about the most common number of cells, or 0 if that number is 1."""
    cell_counts = [len(cells) for cells in _iter_sample_rows(lines, delimiter) if any(map(str.strip, cells))] or [0]
    typical_count = Counter(cell_counts[len(cell_counts) // 2 :]).most_common(1)[0][0]
    # A header can be one cell short: it may lack the trailing delimiter, or a name for the row names.
    match_count = sum(cell_count > 1 and abs(cell_count - typical_count) <= 1 for cell_count in cell_counts)
    return match_count / len(cell_counts) if typical_count > 1 else 0


def _has_one_column(lines: list[str], delimiter: str, options: ReadOptions) -> bool:
    """Return whether the first line is the name of the only column, so that `delimiter` is just part of the values."""
    rows = list(_iter_sample_rows(lines, delimiter))
    has_title = delimiter != " " and (header := find_header(rows, options)).is_present and header.data_start > 1
    return lines[0].strip() in options.dtypes or (len(rows[0]) <= 1 and not has_title)


def _read_table(options: ReadOptions, stream: IO[bytes], parser: _RowParser, dialect: FileDialect) -> TableFile:
    """Find the header of a stream, and build the typed table from the rows below it."""
    start_offset = stream.tell()
    check_unmodified = make_modification_check(stream.fileno(), options.path)
    sample = []
    for record in islice(parser.iter_records(decode_lines(stream), strict=False), HEADER_SAMPLE_ROWS):
        check_column_limit(len(record[2]), f"line {record[0]}")
        sample.append(record)
        if stream.tell() > MAX_LINE_BYTES:
            break
    tail_bytes = max(_FIRST_BLOCK_BYTES, FOOTER_SAMPLE_ROWS * stream.tell() // max(len(sample), FOOTER_SAMPLE_ROWS))
    tail_offset = stream.seek(0, io.SEEK_END) - tail_bytes
    header = find_header([cells for _, _, cells in sample], options)
    names = header.column_names
    if len(names) < 2 and options.target is not False:
        raise ValueError(f"found only one column in {options.path}; pass its delimiter to --separator")
    skipped_text = "".join(text for _, text, _ in sample[: header.data_start])
    dialect.is_header_quoted = bool(parser.find_quoted_columns(sample[: header.data_start], names))
    dialect.quoted_columns = parser.find_quoted_columns(sample[header.data_start :][:_QUOTING_SAMPLE_ROWS], names)

    def read_blocks(fast_path_columns: dict[str, ColumnPatterns]) -> Iterator[pl.DataFrame]:
        stream.seek(start_offset + len(skipped_text.encode()))
        line_number = skipped_text.count("\n") + 1
        block_bytes = _FIRST_BLOCK_BYTES
        while True:
            # The last rows are a block of their own, in which the footer is detected.
            is_tail = stream.tell() + _FIRST_BLOCK_BYTES > tail_offset
            data = stream.read(-1 if is_tail else min(block_bytes, tail_offset - stream.tell())) + stream.readline()
            check_unmodified()
            if not data:
                return
            schema = {name: _predict_dtype(fast_path_columns.get(name, ColumnPatterns())) for name in names}
            block = None if is_tail else _parse_with_polars(data, schema, parser)
            may_have_spaces = block is None or b" " in data
            if block is None:
                records = list(_iter_block_records(data, stream, parser, line_number))
                line_number = records[-1][0] + records[-1][1].count("\n")
                if is_tail:
                    del records[find_footer_start([cells for _, _, cells in records], len(names), options) :]
                block = _build_text_block(records, header)
            else:
                block = block.with_columns(pl.int_range(line_number, line_number + block.height).alias(LINE_NUMBER))
                line_number += block.height
            # Short cells take more space in memory than in the file.
            parsed_bytes = _BYTES_PER_PARSED_CELL * block.width * max(block.height, 1)
            block_bytes = min(BATCH_BYTES, BATCH_BYTES * len(data) // parsed_bytes)
            if may_have_spaces:  # the text may be copied to the output unparsed, so it is stripped here
                block = block.with_columns(pl.col(pl.String).str.strip_chars(" ").replace("", None))
            yield block

    return build_typed_table(options, header, read_blocks, dialect)


def _predict_dtype(patterns: ColumnPatterns) -> pl.DataType:
    """Return Float64 for a fast-path column that has had only numbers with a decimal point and empty cells."""
    has_tokens = any(pattern and is_missing_token(pattern) for pattern in patterns)
    return pl.Float64() if not has_tokens and predict_decimal_separator(patterns) == "." else pl.String()


def _parse_with_polars(data: bytes, schema: dict[str, pl.DataType], parser: _RowParser) -> pl.DataFrame | None:
    """Parse a block in which every line is one complete row, or return None for any other block.

    If a Float64 column of `schema` has another word or a code such as 038.9, all columns are parsed as text.
    """
    delimiter = parser.delimiter
    has_quotes = b'"' in data
    if delimiter == " " or (has_quotes and parser.quote_escape != '"' and parser.quote_escape.encode() in data):
        return None
    separator = rf"\x{ord(delimiter):02x}"
    valid_quoting = rf'^(?:(?:"(?:[^"\n]|"")*"\r?|[^"\n{separator}]*)(?:[\n{separator}]|$))*$'
    has_floats = pl.Float64() in schema.values()
    with suppress(pl.exceptions.PolarsError):
        # polars silently drops a misplaced quote.
        if has_quotes and not pl.Series([data]).cast(pl.String).str.contains(valid_quoting)[0]:
            return None
        block = pl.read_csv(data, has_header=False, schema=schema, separator=delimiter)
        if block[:, -1].has_nulls():  # polars silently pads a short row, so count the delimiters outside quotes
            quoted_count = _count_matches(block.select(pl.col(pl.String)), separator) if has_quotes else 0
            if data.count(delimiter.encode()) - quoted_count != block.height * (block.width - 1):
                return None
        leading_zero = rf'[{separator}\n" ]0[0-9]'
        zero_count = has_floats and _count_matches(pl.DataFrame([[b"\n" + data]]).cast(pl.String), leading_zero)
        texts = pl.col(pl.String).str.replace("^", "\n")
        if not zero_count or zero_count == _count_matches(block.select(texts), leading_zero):
            return block
    return _parse_with_polars(data, dict.fromkeys(schema, pl.String()), parser) if has_floats else None


def _count_matches(texts: pl.DataFrame, regex: str) -> int:
    return sum(column.item() for column in texts.select(pl.all().str.count_matches(regex).sum()))


def _iter_block_records(data: bytes, stream: IO[bytes], parser: _RowParser, first_line: int) -> Iterator[_Record]:
    """Yield the rows in `data`. If it ends inside a quoted cell, the rest of that row is read from `stream`."""
    block_stream = io.BytesIO(data)
    for record in parser.iter_records(decode_lines(chain(block_stream, stream), first_line), first_line):
        yield record
        if block_stream.tell() == len(data):
            return


def _build_text_block(records: list[_Record], header: Header) -> pl.DataFrame:
    """Return `records` as text columns with LINE_NUMBER. Raises ValueError for a row of the wrong length."""
    column_count = len(header.column_names)
    min_cell_count = len(header.named_columns) or column_count
    for line_number, _, cells in records:
        if len(cells) != column_count:
            check_column_limit(len(cells), f"line {line_number}")
            # A short row must be blank, and the extra cells of a long row must be empty.
            if any(map(str.strip, cells if len(cells) < min_cell_count else cells[column_count:])):
                cell_count = format_count(len(cells), "cell")
                raise ValueError(f"line {line_number} has {cell_count}, but the table has {column_count} columns")
            cells[:] = (cells + [""] * column_count)[:column_count]
    schema = dict.fromkeys(header.column_names, pl.String)
    block = pl.DataFrame([cells for _, _, cells in records], schema, orient="row")
    return block.with_columns(pl.Series(LINE_NUMBER, [line_number for line_number, _, _ in records], pl.Int64))
