"""Summarize the cells of each column as a few patterns, such as 99.9 or 9999-99-99, from which its type is inferred.

In the pattern of a number or a date, every digit is replaced by 9, except that a leading 0 is preserved. The tokens
for missing values, booleans and infinity are their own patterns. All other text maps to one of three placeholders.
"""

from collections.abc import Container, Iterable
from dataclasses import dataclass

import polars as pl

from cmote._io.table_file import LINE_NUMBER, clear_name, select_columns

# All tokens are in lower case. These can denote a missing value in any column, including a text column.
TEXT_MISSING_TOKENS = {"", "?", "na", "n/a", "#n/a", "#na", "#nv", "<na>", "nan", "null", "<null>", "(null)", r"\n"}
_SPREADSHEET_ERRORS = {"#div/0!", "#value!", "#num!", "#ref!", "#name?", "#null!", "#spill!", "#calc!", "#field!"}
_SPREADSHEET_ERRORS |= {"#blocked!", "#connect!", "#busy!", "#unknown!", "#python!", "#getting_data"}
_MISSING_PUNCTUATION = {".", "..", "-", "--", "–", "—"}
_MISSING_WORDS = {"none", "nil", "nat", "-nan", "n.a.", "n.a", "missing", "(blank)"}
# These denote a missing value in a column of numbers, dates or booleans.
MISSING_TOKENS = TEXT_MISSING_TOKENS | _SPREADSHEET_ERRORS | _MISSING_PUNCTUATION | _MISSING_WORDS
BOOLEAN_TOKENS = {"true": True, "false": False}
YES_NO_TOKENS = {"yes": True, "no": False}  # booleans only where a number is expected
INFINITY_TOKENS = {sign + word for sign in ("", "+", "-") for word in ("inf", "infinity")}

BIG_INTEGER_PATTERN = "wide"  # an integer that overflows Int64
UPPERCASE_CODE_PATTERN = "CODE"  # 2 to 4 capital letters, such as DE
DURATION_PATTERN = "duration"  # only a worksheet has durations, and its reader parses them
TEXT_PATTERN = "word"  # any other text

MONTH_REGEX = "(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*"
_NUMBER_OR_DATE_REGEX = rf"(?i)^(?:[0-9\W]|[etz]|[ap]m|utc|{MONTH_REGEX}){{1,48}}$"
_MAX_PATTERNS_PER_COLUMN = 5000
_DISTINCT_COUNT_SAMPLE_ROWS = 100


@dataclass
class PatternStats:
    """Statistics of the cells that have one pattern in one column.

    `distinct_count` is a lower bound. `first_line` and `example` are the line number and the text of the first cell.
    """

    count: int
    distinct_count: int
    first_line: int
    example: str


class ColumnPatterns(dict[str, PatternStats]):
    """The patterns that occur in one column, in the order of their first occurrence."""

    def add(self, pattern: str, stats: PatternStats) -> None:
        """Add `stats` to those of `pattern`. Once a column has too many patterns, new ones count as text."""
        if len(self) >= _MAX_PATTERNS_PER_COLUMN and pattern not in self and not is_missing_token(pattern):
            pattern = TEXT_PATTERN
        if (existing := self.setdefault(pattern, stats)) is not stats:
            existing.count += stats.count
            existing.distinct_count = max(existing.distinct_count, stats.distinct_count)

    def select(self, patterns: Iterable[str]) -> ColumnPatterns:
        return ColumnPatterns({pattern: self[pattern] for pattern in patterns})

    def drop(self, patterns: Container[str]) -> ColumnPatterns:
        return self.select(pattern for pattern in self if pattern not in patterns)

    def drop_missing(self) -> ColumnPatterns:
        """Return the entries whose pattern is not in MISSING_TOKENS."""
        return self.select(pattern for pattern in self if not is_missing_token(pattern))

    def count_cells(self) -> int:
        """Return the number of cells, including those whose pattern denotes a missing value."""
        return sum(stats.count for stats in self.values())

    def count_distinct_cells(self) -> int:
        """Return a lower bound on the number of distinct cells."""
        return sum(stats.distinct_count for stats in self.values())

    def find_most_common(self) -> str:
        """Return the pattern with the most cells, or "" if there are no patterns."""
        return max(self, key=lambda pattern: self[pattern].count, default="")

    def find_first_occurrence(self) -> PatternStats:
        return min(self.values(), key=lambda stats: stats.first_line)


def count_patterns(block: pl.DataFrame, patterns_by_column: dict[str, ColumnPatterns]) -> None:
    """Add the cells of `block` to `patterns_by_column`, in place."""
    text_names = []
    for column in block.iter_columns():
        if column.dtype == pl.String:
            text_names.append(column.name)
        elif column.name != LINE_NUMBER and column.count():
            _count_parsed_column(column, block[LINE_NUMBER][0], patterns_by_column[column.name])
    if not text_names:
        return
    # One query covers all columns, because a query per column is slow on wide tables.
    cells = select_columns(block, text_names)
    cells.columns = [str(index) for index in range(len(text_names))]
    summary = (
        cells.with_columns(line=block[LINE_NUMBER])
        .lazy()
        .unpivot(index="line")
        .group_by("variable", "value")
        .agg(pl.len(), pl.col("line").min())
        .with_columns(pl.col("value").str.strip_chars().fill_null(""))
        .group_by("variable", pattern=_to_pattern(pl.col("value")))
        .agg(
            count=pl.col("len").sum(),
            distinct_count=pl.len(),
            first_line=pl.col("line").min(),
            example=pl.col("value").get(pl.col("line").arg_min()),
        )
        .sort("first_line")
        .collect()
    )
    for column_index, pattern, *stats in summary.iter_rows():
        patterns_by_column[text_names[int(column_index)]].add(pattern, PatternStats(*stats))


def _count_parsed_column(column: pl.Series, first_line: int, patterns: ColumnPatterns) -> None:
    """Add a column that the fast path has already parsed to `patterns`, as a single numeric pattern."""
    decimal_separator = "," if any("," in pattern for pattern in patterns) else "."
    distinct_count = column.head(_DISTINCT_COUNT_SAMPLE_ROWS).n_unique()
    stats = PatternStats(column.count(), distinct_count, first_line, example=str(clear_name(column).drop_nulls()[0]))
    number_pattern = f"9{decimal_separator}9" if column.dtype.is_float() else "9"
    patterns.add(DURATION_PATTERN if column.dtype == pl.Duration else number_pattern, stats)


def _to_pattern(cell: pl.Expr) -> pl.Expr:
    """Return an expression for the pattern of each stripped cell."""
    masked_digits = cell.str.replace_all("[0-8]", "9")
    digit_pattern = (
        pl.when(cell.str.contains("^[^0-9]*0"))
        .then(masked_digits.str.replace("9", "0", literal=True))
        .otherwise(masked_digits)
    )
    return (
        pl.when(cell.str.to_lowercase().is_in([*MISSING_TOKENS, *BOOLEAN_TOKENS, *YES_NO_TOKENS, *INFINITY_TOKENS]))
        .then(cell)
        .when(cell.str.contains("^[+-]?[0-9]{19,}$") & cell.cast(pl.Int64, strict=False).is_null())
        .then(pl.lit(BIG_INTEGER_PATTERN))
        .when(cell.str.contains(_NUMBER_OR_DATE_REGEX) & cell.str.contains("[0-9]"))
        .then(digit_pattern)
        .when(cell.str.contains("^[A-Z]{2,4}$"))
        .then(pl.lit(UPPERCASE_CODE_PATTERN))
        .otherwise(pl.lit(TEXT_PATTERN))
    )


def is_missing_token(text: str) -> bool:
    """Return whether `text` denotes a missing value in a column of numbers, dates or booleans."""
    return text.lower() in MISSING_TOKENS
