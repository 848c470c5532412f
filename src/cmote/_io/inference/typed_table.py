"""Convert blocks of untyped cells, from a text file or a worksheet, into a typed TableFile."""

from collections.abc import Callable, Iterable, Iterator

import polars as pl

from cmote._io.inference.cell_patterns import ColumnPatterns, count_patterns
from cmote._io.inference.footer import has_total_row
from cmote._io.inference.header import Header
from cmote._io.inference.numbers import cast_simple_numbers
from cmote._io.inference.type_inference import ColumnConverter, ColumnInferrer, infer_converters
from cmote._io.spool import FrameSpool, estimate_frame_bytes
from cmote._io.table_file import (
    LARGE_TABLE_BYTES,
    LINE_NUMBER,
    DtypeKind,
    FileDialect,
    ReadOptions,
    Severity,
    TableFile,
    clear_name,
    col,
    get_dtype_kind,
    select_columns,
)
from cmote._tables.column_matching import match_column_names
from cmote._tables.column_selection import WEIGHT_COLUMN

# Yields the file's cells as text, with a LINE_NUMBER column. The argument has the fast-path columns, which the reader
# may return as numbers instead. Their patterns are updated between blocks, so that the reader can predict their types.
type BlockReader = Callable[[dict[str, ColumnPatterns]], Iterable[pl.DataFrame]]

_MAX_FORMATTED_LABEL_COUNT = 1000


def build_typed_table(
    options: ReadOptions, header: Header, read_blocks: BlockReader, dialect: FileDialect, total_line: int | None = None
) -> TableFile:
    """Scan all cells, infer each column's type, and spool the typed rows so that they can be read repeatedly.

    Updates `dialect` with the inferred formats, and the keys of `options.dtypes` to the file's letter case.
    `total_line` is the line number of a row of totals, once it is known.
    """
    names = header.column_names
    name_matches = match_column_names(options.dtypes, names)
    options.dtypes = {actual: options.dtypes[requested] for requested, actual in name_matches.items()}
    verbatim_columns = options.resolve_verbatim(names)
    text_path_columns = verbatim_columns | _find_text_path_columns(options, header)
    patterns_by_column = {name: ColumnPatterns() for name in names}
    fast_path_columns = {name: patterns_by_column[name] for name in names if name not in text_path_columns}

    def iter_data_blocks(fast_path: dict[str, ColumnPatterns]) -> Iterator[pl.DataFrame]:
        for block in read_blocks(fast_path):
            if (block := _drop_non_data_rows(block, header, total_line)).height:
                yield cast_simple_numbers(block, fast_path)

    raw_blocks = FrameSpool(options.resources)
    parsed_names = set[str]()
    for block in iter_data_blocks(fast_path_columns):
        count_patterns(block, patterns_by_column)
        raw_blocks.append(block)
        parsed_names.update(name for name, dtype in block.schema.items() if dtype != pl.String)
    if not raw_blocks.byte_count:
        if not options.allow_empty:
            raise ValueError(f"{options.path} has no rows below its header")
        raw_blocks.append(pl.DataFrame(schema=dict.fromkeys(names, pl.String) | {LINE_NUMBER: pl.Int64}))

    # Drop empty columns without a name, which come from trailing delimiters or from a worksheet's margin.
    columns = [
        ColumnInferrer(name, patterns, name in verbatim_columns, raw_blocks, options, dialect)
        for name, patterns in patterns_by_column.items()
        if patterns.keys() - {""} or name in header.named_columns or name in options.dtypes
    ]
    target = options.resolve_target([column.name for column in columns])
    converters = infer_converters(columns, target)
    # If the fast path parsed part of a column that turned out not to be numeric, read its text again.
    misparsed_columns = parsed_names & {name for name, entry in converters.items() if entry.numeric_dtype is None}
    if misparsed_columns:
        raw_blocks.clear()
        fast_path_columns = {name: patterns_by_column[name] for name in fast_path_columns.keys() - misparsed_columns}
        for block in iter_data_blocks(fast_path_columns):
            raw_blocks.append(block)

    dialect.has_header = header.is_present
    dialect.original_names = header.original_names
    if target and converters[target].numeric_dtype is not None and target not in parsed_names:
        converters[target].formatter = _build_label_formatter(raw_blocks, target, converters[target])
    dialect.missing_tokens = {name: entry.missing_token for name, entry in converters.items() if entry.missing_token}
    dialect.formatters = {name: entry.formatter for name, entry in converters.items() if entry.formatter is not None}

    # The fast path has parsed most columns of a large file, so only the converted columns are spooled a second time.
    converted_blocks = FrameSpool(options.resources)
    byte_count = 0
    for block in raw_blocks:
        converted = _convert_columns(block, converters)
        converted_blocks.append(converted)
        typed_block = select_columns(block.with_columns(converted), converters)
        byte_count += estimate_frame_bytes(typed_block)
    schema = typed_block.schema

    def read_batches(columns: list[str]) -> Iterator[pl.DataFrame]:
        if set(columns) <= text_path_columns | {LINE_NUMBER}:
            return (select_columns(converted, columns) for converted in converted_blocks)
        block_pairs = zip(raw_blocks, converted_blocks, strict=True)
        return (select_columns(block.with_columns(converted), columns) for block, converted in block_pairs)

    # Text and labels are written from their values, so that synthetic rows match the original ones. So are weights,
    # because resampling changes them.
    parsed_columns = [name for name in schema if schema[name] != pl.String and name not in (target, WEIGHT_COLUMN)]
    if parsed_columns and dialect.delimiter:
        dialect.read_original_text = lambda: (select_columns(block, parsed_columns) for block in iter_data_blocks({}))
    file = TableFile(schema, target, byte_count > LARGE_TABLE_BYTES, options.notes, dialect, read_batches)
    if total_line or typed_block.is_empty() or not has_total_row(file, typed_block):
        return file
    # The totals have taken part in the inference, so it starts again without them.
    total_line = block[LINE_NUMBER][-1]
    options.add_note(f"skipped the totals in {file.line_label} {total_line}", Severity.WARNING)
    raw_blocks.clear()
    converted_blocks.clear()
    return build_typed_table(options, header, read_blocks, dialect, total_line)


def _find_text_path_columns(options: ReadOptions, header: Header) -> set[str]:
    """Return the columns that the reader must not parse: the target, and those with a non-numeric expected dtype."""
    target_candidates = header.column_names if options.target else header.named_columns or header.column_names
    fast_path_kinds = (DtypeKind.NUMBER, DtypeKind.DURATION)
    non_numeric = {name for name, dtype in options.dtypes.items() if get_dtype_kind(dtype) not in fast_path_kinds}
    return non_numeric | {options.resolve_target(target_candidates)}


def _drop_non_data_rows(block: pl.DataFrame, header: Header, total_line: int | None) -> pl.DataFrame:
    """Remove blank rows, repeated headers and the totals. In a single column, a blank row is a missing value."""
    if len(header.cells) > 1 and (is_blank := _find_matching_rows(block, [""] * len(header.cells))).any():
        block = block.filter(~is_blank)
    if header.may_repeat and (is_header := _find_matching_rows(block, header.cells)).any():
        block = block.filter(~is_header)
    return block.filter(pl.col(LINE_NUMBER) != total_line) if total_line else block


def _find_matching_rows(block: pl.DataFrame, cells: list[str]) -> pl.Series:
    """Return a boolean mask of the rows whose leading columns equal `cells`. An empty cell matches null."""
    mask = pl.repeat(True, block.height, eager=True)
    for column, text in zip(map(clear_name, block), cells, strict=False):
        if column.dtype == pl.String:
            mask &= column.str.strip_chars().fill_null("") == text
        elif text and column.dtype.is_numeric():  # a column name can be a number
            mask &= (column == pl.Series([text]).cast(pl.Float64, strict=False)).fill_null(False)
        else:
            mask &= column.is_null() & (not text)
        if not mask.any():
            break
    return mask


def _convert_columns(block: pl.DataFrame, converters: dict[str, ColumnConverter]) -> pl.DataFrame:
    """Return LINE_NUMBER and the converted values of the columns that do not yet have their final dtype."""
    schema = block.schema
    conversions = []
    for name, converter in converters.items():
        if schema[name] == pl.String:
            conversions.append(converter.parser.alias(name))
        elif schema[name] != converter.numeric_dtype:
            conversions.append(col(name).cast(converter.numeric_dtype or pl.String))
    return block.select(LINE_NUMBER, *conversions)


def _build_label_formatter(raw_blocks: FrameSpool, target: str, converter: ColumnConverter) -> pl.Expr | None:
    """Return an expression that restores the text of numeric labels, such as +1 or 2.50, unless there are too many.

    Raises ValueError if two different labels, such as 1.1 and 1.10, parse to the same non-integer value.
    """
    texts_by_value: dict[float, str] = {}
    for block in raw_blocks:
        labels = select_columns(block, [target]).unique(maintain_order=True)
        parsed_labels = labels.select(value=converter.parser, text=col(target).str.strip_chars()).drop_nulls()
        for value, text in parsed_labels.rows():
            if texts_by_value.setdefault(value, text) != text and value % 1:
                raise ValueError(
                    f"the labels {texts_by_value[value]!r} and {text!r} are the same number; if they are different "
                    f"classes, pass {target!r} to --categorical, and otherwise make them identical"
                )
            if len(texts_by_value) > _MAX_FORMATTED_LABEL_COUNT:
                return converter.formatter
    return col(target).replace_strict(texts_by_value, default=col(target).cast(pl.String), return_dtype=pl.String)
