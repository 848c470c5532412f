"""Infer the type of each text column from the patterns of all its cells."""

import re
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass

import polars as pl

from cmote._io.inference import dates
from cmote._io.inference.cell_patterns import (
    BOOLEAN_TOKENS,
    DURATION_PATTERN,
    TEXT_MISSING_TOKENS,
    UPPERCASE_CODE_PATTERN,
    YES_NO_TOKENS,
    ColumnPatterns,
    PatternStats,
)
from cmote._io.inference.numbers import MAX_EXACT_FLOAT_DIGITS, format_numbers, match_number_pattern, parse_numbers
from cmote._io.table_file import LINE_NUMBER, DtypeKind, FileDialect, ReadOptions, Severity, col, get_dtype_kind

# Non-numeric cells among numbers are errors if they are at most this fraction of the column...
_MAX_INVALID_FRACTION = 0.1
# ...or if they have few distinct values, and the numbers have too many to be categories.
_MAX_DISTINCT_INVALID_COUNT = 3
_MAX_NUMERIC_CATEGORY_COUNT = 20
_MAX_SAFE_INT64_DIGITS = 18
_ORIGINAL_TEXT = "\0text"
# A column of the first kind is accepted where a model expects the second.
_COMPATIBLE_KINDS = {(DtypeKind.BOOLEAN, DtypeKind.NUMBER), (DtypeKind.ZONED_DATE, DtypeKind.DATE)}


@dataclass
class ColumnConverter:
    """The conversion of one column from text to values and back.

    Attributes
    ----------
    parser
        An expression that converts the text column to values.
    numeric_dtype
        The result's dtype if it is a number or a duration. Only then can blocks from the fast path be used.
    formatter
        An expression that converts values to text as in the file, or None if the default format does that.
    missing_token
        The text to write for a missing value.
    """

    parser: pl.Expr
    numeric_dtype: pl.DataType | None = None
    formatter: pl.Expr | None = None
    missing_token: str = ""


def infer_converters(columns: list[ColumnInferrer], target: str) -> dict[str, ColumnConverter]:
    """Return a converter for each column of one file, and record the file's decimal separator in its dialect.

    A column whose decimal separator or day order is ambiguous takes it from the other columns, if they all agree.
    """
    options = columns[0].options
    dialect = columns[0].dialect
    voters = [
        column
        for column in columns
        if column.decimal_vote and not column.is_verbatim and len(column.numbers) == len(column.value_patterns)
    ]
    file_separator = options.decimal or _find_consensus(column.decimal_vote for column in voters)
    file_day_first = _find_consensus(column.day_first_vote for column in columns)
    dialect.decimal_separator = file_separator or "."
    # Another delimiter, or another decimal separator in any column, shows that the file comes from another locale.
    has_saved_locale = options.conventions.get("delimiter") == dialect.delimiter and all(
        column.saved.get("decimal") in (None, column.decimal_vote) for column in voters
    )
    converters = {}
    for column in columns:
        # In a column with both 379 and 1,085, the comma may separate thousands even if it does not in other columns.
        suggests_thousands = file_separator == "," and {"999", "9,999"} <= column.numbers.keys()
        saved_separator = column.saved.get("decimal") if has_saved_locale else None
        separator = options.decimal or saved_separator or (None if suggests_thousands else file_separator)
        converters[column.name] = column.infer_converter(separator, file_day_first, is_target=column.name == target)
    return converters


@dataclass
class ColumnInferrer:
    """Infers the ColumnConverter of one column, and records its conventions in `dialect`.

    Attributes
    ----------
    blocks
        The file's unparsed cells with LINE_NUMBER, for the checks that need more than the patterns.
    saved
        The column's conventions in an earlier file.
    value_patterns, missing_patterns
        The patterns of the non-missing cells, and the missing-value tokens.
    numbers, date_formats
        The structure of each numeric pattern, and the format of each date pattern.
    decimal_vote, day_first_vote
        The decimal separator and the day order that the column's own cells determine, or None.
    """

    name: str
    patterns: ColumnPatterns
    is_verbatim: bool
    blocks: Iterable[pl.DataFrame]
    options: ReadOptions
    dialect: FileDialect

    def __post_init__(self) -> None:
        self.saved = self.options.get_conventions(self.name)
        self.value_patterns = self.patterns.drop_missing()
        self.missing_patterns = self.patterns.drop(self.value_patterns)
        self.numbers = {pattern: number for pattern in self.patterns if (number := match_number_pattern(pattern))}
        self.date_formats = self._find_date_formats()
        self._conventions = self.dialect.column_conventions[self.name]
        self._expected_dtype = self.options.dtypes.get(self.name)
        self._boolean_tokens = BOOLEAN_TOKENS if self._expected_dtype is None else BOOLEAN_TOKENS | YES_NO_TOKENS
        self._cell = col(self.name).str.strip_chars()
        self._date_failures = self._count_date_failures()
        self.decimal_vote = self._vote_on_decimal_separator()
        failure_counts = [stats.count for stats in self._date_failures.values()]
        self.day_first_vote = failure_counts[0] < failure_counts[1] if len(set(failure_counts)) == 2 else None

    def infer_converter(self, separator: str | None, day_first: bool | None, is_target: bool) -> ColumnConverter:
        """Try boolean, number, date and text in that order. `separator` and `day_first` resolve ambiguous cells.

        Raises ValueError for an ambiguous or invalid cell, unless the column may fall back to text.
        """
        if DURATION_PATTERN in self.patterns:
            return ColumnConverter(col(self.name), pl.Duration())
        if self._expected_dtype is not None:
            if get_dtype_kind(self._expected_dtype) is DtypeKind.TEXT:
                return ColumnConverter(self._cell.replace("", None))
            if not self.value_patterns:
                return ColumnConverter(pl.lit(None, self._expected_dtype))
            self._check_expected_kind(get_dtype_kind(self._expected_dtype))
        try:
            converter = self._infer_boolean() or self._infer_number(separator)
            if converter is None and not self._has_month_like_codes(is_target):
                converter = self._infer_temporal(day_first)
        except ValueError:
            if not (self.is_verbatim or (self._expected_dtype is None and self.options.lenient)):
                raise
            converter = None
        if converter is None or (self.is_verbatim and self._is_lossy(converter)):
            return self._make_text_converter(is_target)
        converter.missing_token = self.missing_patterns.find_most_common()
        return converter

    def _check_expected_kind(self, expected_kind: DtypeKind) -> None:
        """Raise ValueError if a non-missing cell is not of `expected_kind`."""
        patterns = self.value_patterns
        kinds = {pattern: dates.get_format_kind(date_format) for pattern, date_format in self.date_formats.items()}
        kinds |= {pattern: DtypeKind.BOOLEAN for pattern in patterns if pattern.lower() in self._boolean_tokens}
        kinds |= dict.fromkeys(self.numbers, DtypeKind.NUMBER)
        dominant_kind = kinds.get(patterns.find_most_common(), DtypeKind.TEXT)
        if expected_kind is DtypeKind.DATE and self.saved.get("kind") in (DtypeKind.DATE, DtypeKind.ZONED_DATE):
            expected_kind = DtypeKind(self.saved["kind"])  # a local time cannot be compared with a time in UTC
        elif (dominant_kind, expected_kind) in _COMPATIBLE_KINDS:
            expected_kind = dominant_kind
        if invalid_patterns := [pattern for pattern in patterns if kinds.get(pattern) != expected_kind]:
            raise self._make_pattern_error(invalid_patterns, f"is not of the expected type, {expected_kind}")

    def _make_text_converter(self, is_target: bool) -> ColumnConverter:
        """Return a converter that strips the cells and turns missing-value tokens into null."""
        tokens = self.patterns.select(pattern for pattern in self.patterns if pattern.lower() in TEXT_MISSING_TOKENS)
        if self.patterns.keys() & {UPPERCASE_CODE_PATTERN, "NO"}:
            tokens.pop("NA", None)  # among other codes, it is Namibia or North America
        # A feature has only one missing-value token, so that all its cells can be written back unchanged.
        missing_token = "" if "" in tokens or self.is_verbatim else tokens.find_most_common()
        is_missing = self._cell.is_in(["", *tokens] if is_target and not self.is_verbatim else ["", missing_token])
        return ColumnConverter(pl.when(~is_missing).then(self._cell), missing_token=missing_token)

    def _infer_boolean(self) -> ColumnConverter | None:
        """Return a converter if all non-missing cells are boolean tokens in any case, otherwise None."""
        patterns = self.value_patterns
        if not patterns or any(pattern.lower() not in self._boolean_tokens for pattern in patterns):
            return None
        texts_by_value = {value: token for token, value in BOOLEAN_TOKENS.items()}
        for pattern in sorted(patterns, key=lambda pattern: patterns[pattern].count):  # the most common variant wins
            texts_by_value[self._boolean_tokens[pattern.lower()]] = pattern
        parser = self._cell.str.to_lowercase().replace_strict(self._boolean_tokens, default=None)
        return ColumnConverter(parser, formatter=col(self.name).replace_strict(texts_by_value, default=None))

    def _infer_number(self, default_separator: str | None) -> ColumnConverter | None:
        """Return a converter if the column is numeric, otherwise None. Raises ValueError for inconsistent numbers."""
        numbers = self.numbers
        code_pattern = next((pattern for pattern, number in numbers.items() if number.is_code), None)
        if code_pattern and self._expected_dtype is None:
            if len(numbers) == len(self.value_patterns):
                example = self.patterns[code_pattern].example
                self._add_note(f"kept {self.name!r} as text, to preserve the digits of {example}", Severity.INFO)
            return None
        if not numbers or not self._check_all_numeric():
            return None

        separator = self._infer_decimal_separator(default_separator)
        unit_pattern = self.patterns.select(pattern for pattern in numbers if numbers[pattern].unit).find_most_common()
        is_fraction = self._check_number_formats(separator, numbers[unit_pattern].unit if unit_pattern else "")
        float_patterns = [pattern for pattern, number in numbers.items() if not number.is_integer(separator)]
        if float_patterns and self._expected_dtype is None:
            self._check_float_precision(float_patterns)
        # Unlike plain digits, integers with thousands separators have not been checked for overflow.
        may_overflow = any(n.digit_count > _MAX_SAFE_INT64_DIGITS and n.digits.strip("9") for n in numbers.values())
        if may_overflow and not float_patterns:
            return None

        self._conventions["is_integer"] = not float_patterns
        dtype = pl.Float64() if float_patterns or is_fraction else pl.Int64()
        parser = parse_numbers(self._cell, list(numbers), separator, dtype)
        formatter = None
        if is_fraction:
            parser /= 100
        elif unit_pattern:
            unit_example = numbers[unit_pattern]
            formatter = format_numbers(col(self.name), separator, unit_example.prefix, unit_example.suffix)
        elif float_patterns and separator != self.dialect.decimal_separator:
            formatter = format_numbers(col(self.name), separator)
        return ColumnConverter(parser.fill_nan(None) if float_patterns else parser, dtype, formatter)

    def _check_all_numeric(self) -> bool:
        """Return whether all non-missing cells are numbers. Raises ValueError if the others look like data errors."""
        numeric = self.patterns.select(self.numbers)
        words = self.value_patterns.drop(numeric)
        if not words:
            return True
        # A single non-numeric cell is an error even in a short column, if there are at least 2 numbers.
        max_word_count = max(numeric.count_cells() > 1, _MAX_INVALID_FRACTION * self.value_patterns.count_cells())
        is_continuous = numeric.count_distinct_cells() > _MAX_NUMERIC_CATEGORY_COUNT
        has_few_words = words.count_distinct_cells() <= _MAX_DISTINCT_INVALID_COUNT
        if words.count_cells() <= max_word_count or (is_continuous and has_few_words):
            raise self._make_pattern_error(words, "is not a number; correct it")
        if numeric.count_cells() > words.count_cells():
            example = words.find_first_occurrence().example
            self._add_note(f"read {self.name!r} as text, because it mixes numbers with {example!r}", Severity.WARNING)
        return False

    def _vote_on_decimal_separator(self) -> str | None:
        """Return the decimal separator that most cells determine, or None if no cell determines one."""
        votes: Counter[str] = Counter()
        for pattern, number in self.numbers.items():
            if number.determines_separator:
                votes[number.decimal_separators] += self.patterns[pattern].count
        return max(sorted(votes), key=votes.__getitem__, default=None)

    def _infer_decimal_separator(self, default_separator: str | None) -> str:
        """Return the decimal separator of a numeric column. Raises ValueError if it is ambiguous."""
        separator = self.decimal_vote or default_separator
        ambiguous_patterns = [pattern for pattern, number in self.numbers.items() if number.is_ambiguous]
        is_guess = self.saved.get("is_integer") and not (self.decimal_vote or self.options.decimal)
        if is_guess and any(separator and separator in pattern for pattern in ambiguous_patterns):
            separator = None  # in a column that had only integers, 1,203 may be one even among decimal commas
        if not separator and ambiguous_patterns:
            # 1.234 can mean 1234 only in locales with a decimal comma, whose files are delimited by semicolons.
            delimiter = self.dialect.delimiter
            may_have_decimal_comma = delimiter == ";" or (delimiter != "," and self.saved.get("decimal") == ",")
            if undecided := [pattern for pattern in ambiguous_patterns if "," in pattern or may_have_decimal_comma]:
                problem = "may have a decimal or a thousands separator; pass --decimal . or --decimal ,"
                raise self._make_pattern_error(undecided, problem)
            separator = "."
        if separator:
            self._conventions["decimal"] = separator
        return separator or "."

    def _check_number_formats(self, decimal_separator: str, unit: str) -> bool:
        """Raise ValueError unless all numbers have `decimal_separator` and `unit`, as in the earlier file if any.

        Returns whether the numbers are percentages that must be divided by 100.
        """
        # A price may omit its currency, but 0.5 and 50% are on different scales.
        allowed_units = {unit} if "%" in unit else {unit, ""}
        inconsistent_patterns = [
            pattern
            for pattern, number in self.numbers.items()
            if decimal_separator not in number.decimal_separators or number.unit not in allowed_units
        ]
        if inconsistent_patterns:
            raise self._make_pattern_error(inconsistent_patterns, "is not formatted like the other numbers; correct it")
        saved_unit = self.saved.get("unit", "")
        is_fraction = self.saved.get("is_fraction", False)
        is_other_unit = unit != saved_unit and ("%" in (unit, saved_unit) or bool(unit and saved_unit))
        if self.saved.get("kind") == DtypeKind.NUMBER and is_other_unit and (unit or not is_fraction):
            problem = f"must have {f'the unit {saved_unit}' if saved_unit else 'no unit'}, as in the training file"
            raise self._make_pattern_error(self.numbers, problem)
        if unit:
            self._conventions["unit"] = unit
        return is_fraction and unit == "%"

    def _check_float_precision(self, float_patterns: list[str]) -> None:
        """Raise ValueError if the column also has several distinct integers that Float64 could round."""
        long_patterns = (pattern for pattern, n in self.numbers.items() if n.digit_count > MAX_EXACT_FLOAT_DIGITS)
        if self.patterns.select(long_patterns).drop(float_patterns).count_distinct_cells() > 1:
            problem = f"would round the column's integers of over {MAX_EXACT_FLOAT_DIGITS} digits; correct it"
            raise self._make_pattern_error(float_patterns, problem)

    def _find_date_formats(self) -> dict[str, str]:
        """Map date patterns to formats, most common first, omitting those of another kind than the most common."""
        patterns = sorted(self.patterns.drop(self.numbers), key=lambda key: (-self.patterns[key].count, key))
        formats = {pattern: found for pattern in patterns if (found := dates.infer_temporal_format(pattern))}
        kinds = {pattern: dates.get_format_kind(date_format) for pattern, date_format in formats.items()}
        dominant_kind = next(iter(kinds.values()), None)
        return {pattern: date_format for pattern, date_format in formats.items() if kinds[pattern] is dominant_kind}

    def _build_date_parser(self, day_first: bool, first_year: int = dates.DEFAULT_FIRST_YEAR) -> pl.Expr:
        """Return an expression that parses the column in all of its date formats."""
        has_nanoseconds = any(re.search(r"\.9{7}", pattern) for pattern in self.date_formats)
        formats = dates.apply_day_order(self.date_formats.values(), day_first)
        return dates.parse_dates(self._cell, formats, first_year, has_nanoseconds)

    def _count_date_failures(self) -> dict[bool, PatternStats]:
        """Count the cells that fail to parse with the day first and, if the order is ambiguous, with the month first.

        The keys are the values of day_first. There are none unless most non-missing cells have a date pattern.
        """
        if 2 * self.patterns.select(self.date_formats).count_cells() <= self.value_patterns.count_cells():
            return {}
        failures = {}
        for day_first in (True, False) if dates.get_date_separators(self.date_formats.values()) else (True,):
            is_failure = self._build_date_parser(day_first).is_null() & ~self._cell.is_in(list(self.missing_patterns))
            stats = failures[day_first] = PatternStats(count=0, distinct_count=0, first_line=0, example="")
            for block in self.blocks:
                failed_cells = block.select(col(self.name).cast(pl.String), LINE_NUMBER).filter(is_failure)
                if failed_cells.height and not stats.count:
                    stats.example, stats.first_line = failed_cells.row(0)
                stats.count += failed_cells.height
        return failures

    def _has_month_like_codes(self, is_target: bool) -> bool:
        """Return whether the cells look like the month 2011-12, but are labels, categories or seasons."""
        if self._expected_dtype is not None or not self._has_numeric_months():
            return False
        month = self._build_date_parser(day_first=True).drop_nulls().unique()
        months = pl.concat(block.select(col(self.name).cast(pl.String)).select(month) for block in self.blocks)
        return is_target or self.is_verbatim or dates.are_seasons(months.to_series().unique())

    def _has_numeric_months(self) -> bool:
        """Return whether this is a date column whose formats all have only a year and a month number."""
        formats = self.date_formats.values()
        return bool(self._date_failures) and all(dates.is_month(found) and "%m" in found for found in formats)

    def _infer_temporal(self, file_day_first: bool | None) -> ColumnConverter | None:
        """Return a converter if the column has dates or times, otherwise None.

        Raises ValueError for an invalid date, or if the order of day and month is ambiguous.
        """
        if not self._date_failures:
            return None
        formats = self.date_formats.values()
        failure_count = min(stats.count for stats in self._date_failures.values())
        # 2011-12 next to 2012-13 is a season or a code, not a month.
        max_failure_count = 0 if all(map(dates.is_month, formats)) else max(1, self.value_patterns.count_cells() // 2)
        if failure_count > max_failure_count and self._expected_dtype is None:
            return None
        day_first: bool | None = True
        if separators := dates.get_date_separators(formats):
            has_saved_separators = set(separators) <= set(self.saved.get("date_separators", ""))
            saved_order = self.saved["day_first"] if has_saved_separators else None
            dotted_order = True if separators == "." else None  # dates with dots usually start with the day
            choices = (self.options.day_first, saved_order, self.day_first_vote, dotted_order, file_day_first)
            day_first = next((choice for choice in choices if choice is not None), None)
        if (failure := self._date_failures[day_first is not False]).count:
            remedy = "correct it" if failure_count else f"pass --{'month' if day_first else 'day'}-first"
            raise self._make_cell_error(failure, f"is not a date in the column's format; {remedy}")
        if day_first is None:
            patterns = [pattern for pattern, found in self.date_formats.items() if dates.get_date_separators([found])]
            problem = "may have the day or the month first; pass --day-first or --month-first"
            raise self._make_pattern_error(patterns, problem)
        ordered_formats = dates.apply_day_order(formats, day_first)
        batches = (block[self.name] for block in self.blocks)
        first_year = dates.infer_first_year(self.name, batches, ordered_formats, self.options, self.dialect)
        if separators:
            self._conventions.update({"day_first": day_first, "date_separators": separators})
        if self._expected_dtype is None and self._has_numeric_months():
            example = self.value_patterns.find_first_occurrence().example
            self._add_note(f"read {self.name!r} as months; if {example!r} is a code, pass --categorical", Severity.INFO)
        formatter = dates.format_dates(col(self.name), ordered_formats, list(self.date_formats))
        return ColumnConverter(self._build_date_parser(day_first, first_year), formatter=formatter)

    def _is_lossy(self, converter: ColumnConverter) -> bool:
        """Return whether parsing and then formatting would change the text of any cell."""
        formatter = converter.formatter
        if formatter is None:
            formatter = format_numbers(col(self.name), self.dialect.decimal_separator)
        # A trailing ".0" is ignored, because a worksheet yields 2 for 2.0.
        formatted, original = (text.str.replace(r"[.,]0$", "") for text in (formatter, pl.col(_ORIGINAL_TEXT)))
        columns = [converter.parser.alias(self.name), self._cell.alias(_ORIGINAL_TEXT)]
        return len(self.missing_patterns) > 1 or any(
            block.select(columns).select((formatted != original).any()).item() for block in self.blocks
        )

    def _add_note(self, text: str, severity: Severity) -> None:
        """Add a note on the column's type, unless the user asked to read the column as written."""
        if not self.is_verbatim:
            self.options.add_note(text, severity)

    def _make_pattern_error(self, patterns: Iterable[str], problem: str) -> ValueError:
        """Return an error about the first cell in the column that has one of `patterns`."""
        return self._make_cell_error(self.patterns.select(patterns).find_first_occurrence(), problem)

    def _make_cell_error(self, stats: PatternStats, problem: str) -> ValueError:
        """Return an error that gives the line, the column and the text of the example cell in `stats`."""
        location = f"{self.dialect.format.line_label} {stats.first_line}, column {self.name!r}"
        alternative = ", or pass the column to --categorical" if self._expected_dtype is None else ""
        return ValueError(f"{location}: {stats.example[:60]!r} {problem}{alternative}")


def _find_consensus[T](votes: Iterable[T | None]) -> T | None:
    """Return the only distinct vote that is not None, or None if there are none or several."""
    distinct_votes = set(votes) - {None}
    return distinct_votes.pop() if len(distinct_votes) == 1 else None
