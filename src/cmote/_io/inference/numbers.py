"""Recognize, parse and format localized numbers, such as 1,234.5 and 1.234,5 and 12 % and ($3)."""

import re
from dataclasses import dataclass
from functools import lru_cache

import polars as pl

from cmote._io.inference.cell_patterns import BIG_INTEGER_PATTERN, INFINITY_TOKENS, ColumnPatterns, is_missing_token
from cmote._io.table_file import col

MAX_EXACT_FLOAT_DIGITS = 15  # Float64 can round an integer with more digits

_UNITS = "$€£¥₹%"
_SPACES = " \u00a0\u202f\u2009"
_THOUSANDS_SEPARATORS = _SPACES + "'’"  # in addition to "." or ","
_OPPOSITE_SEPARATOR = {".": ",", ",": "."}
_SIMPLE_NUMBER_PATTERN = re.compile(r"-?(?:0|9+)(?:[.,]9+)?(?:[eE][+-]?9+)?")
_AFFIXED_NUMBER = re.compile(
    rf"(?P<parenthesis>\()?[+−-]?(?P<prefix>[{_UNITS}][{_SPACES}]?)?[+−-]?"
    r"(?P<digits>.+?)"
    rf"(?P<suffix>[{_SPACES}]?[{_UNITS}])?(?(parenthesis)\))"
)


@dataclass(frozen=True)
class NumberPattern:
    """The structure of a numeric cell pattern.

    Attributes
    ----------
    decimal_separators
        The decimal separators with which the pattern is a valid number: ".", "," or both.
    digits
        The pattern without its sign and unit.
    prefix, suffix
        A currency or percent sign before or after the digits.
    is_code
        Whether parsing would lose information, as for 01067 or +4930123456.
    """

    decimal_separators: str
    digits: str
    prefix: str = ""
    suffix: str = ""
    is_code: bool = False

    def is_integer(self, decimal_separator: str) -> bool:
        """Return whether the pattern is an integer, given the column's decimal separator."""
        return not re.search(rf"[{decimal_separator}a-zA-Z]", self.digits)

    @property
    def digit_count(self) -> int:
        """The number of digits, not counting a leading zero."""
        return self.digits.count("9")

    @property
    def unit(self) -> str:
        """The currency or percent sign, or "" if there is none."""
        return (self.prefix + self.suffix).strip()

    @property
    def determines_separator(self) -> bool:
        """Whether only one decimal separator is possible, as in 1.5."""
        return len(self.decimal_separators) == 1

    @property
    def is_ambiguous(self) -> bool:
        """Whether the value depends on the choice of decimal separator, as in 1.234."""
        return not self.determines_separator and ("." in self.digits or "," in self.digits)


@lru_cache(maxsize=1 << 14)
def match_number_pattern(pattern: str) -> NumberPattern | None:
    """Return the structure of a cell pattern, or None if the pattern is not numeric."""
    if pattern == BIG_INTEGER_PATTERN or pattern.lower() in INFINITY_TOKENS:
        return NumberPattern(".,", pattern, is_code=pattern == BIG_INTEGER_PATTERN)
    match = _AFFIXED_NUMBER.fullmatch(pattern)
    if match is None:
        return None
    sign_count = len(re.findall("[(+−-]", pattern[: match.start("digits")]))
    digits = match["digits"]
    separators = "".join(separator for separator in ".," if re.fullmatch(_build_digits_regex(separator), digits))
    if sign_count > 1 or not separators:
        return None
    is_code = bool(re.match("09", digits) or re.fullmatch(r"\+9{8,}", pattern))
    return NumberPattern(separators, digits, match["prefix"] or "", match["suffix"] or "", is_code)


def _build_digits_regex(decimal_separator: str) -> str:
    """Return a regular expression for the pattern of an unsigned number with the given decimal separator."""
    thousands_separator = f"[{_OPPOSITE_SEPARATOR[decimal_separator]}{_THOUSANDS_SEPARATORS}]"
    western_grouping = rf"9{{1,3}}(?:{thousands_separator}999)+"
    indian_grouping = r"9{1,2}(?:,99)+,999(?!,)"
    integer_part = rf"(?:[09]9*|{western_grouping}|{indian_grouping})"
    exponent = r"(?:[eE][+-]?9{1,3})?"
    return rf"(?:{integer_part}(?:[{decimal_separator}]9*)?|[{decimal_separator}][09]9*){exponent}"


def parse_numbers(cell: pl.Expr, patterns: list[str], decimal_separator: str, dtype: pl.DataType) -> pl.Expr:
    """Return an expression that converts cells with the given patterns to `dtype`, and other cells to null."""
    characters = set("".join(patterns))
    ignorable = set(f"{_UNITS}{_THOUSANDS_SEPARATORS}{_OPPOSITE_SEPARATOR[decimal_separator]})")
    if removed := characters & ignorable:
        cell = cell.str.replace_all(f"[{''.join(removed)}]", "")
    for character, replacement in ("−", "-"), ("(", "-"), (",", "."):
        if character in characters:
            cell = cell.str.replace(character, replacement, literal=True)
    return cell.cast(dtype, strict=False)


def cast_simple_numbers(block: pl.DataFrame, patterns_by_column: dict[str, ColumnPatterns]) -> pl.DataFrame:
    """Cast the text columns that have had only simple numbers in earlier blocks, where that loses no information.

    This fast path avoids computing their patterns. polars' CSV parser would accept 01067 as 1067, and 1.500 as 1,5.
    """
    casts = []
    expected_counts = []  # of the values that each cast must give, or null if it would be lossy
    for name, patterns in patterns_by_column.items():
        if block[name].dtype != pl.String or (separator := predict_decimal_separator(patterns)) is None:
            continue
        text = col(name).str.replace(",", ".", literal=True) if separator == "," else col(name)
        casts.append(text.cast(pl.Float64 if separator else pl.Int64, strict=False))
        is_lossy = col(name).str.contains(r"^(?:\+|-?0[0-9])" + (r"|\." if separator == "," else "")).any()
        missing_token = max(filter(is_missing_token, patterns), default="")
        expected_counts.append(pl.when(~is_lossy).then((col(name) != missing_token).sum()))
    numbers = block.select(casts).with_columns(pl.col(pl.Float64).fill_nan(None))
    counts = block.select(expected_counts)
    block = block.with_columns(pl.col(pl.Float64).fill_nan(None))
    return block.with_columns(column for column in numbers if column.count() == counts[column.name].item())


def predict_decimal_separator(patterns: ColumnPatterns) -> str | None:
    """Return the decimal separator if all numbers are simple and determine it, "" for integers, or else None."""
    patterns = patterns.drop_missing()
    if not patterns or not all(map(_SIMPLE_NUMBER_PATTERN.fullmatch, patterns)):
        return None
    separators = "".join(separator for separator in ".," if any(separator in pattern for pattern in patterns))
    is_determined = any(number and number.determines_separator for number in map(match_number_pattern, patterns))
    may_round = any(re.fullmatch("-?9{16,}", pattern) for pattern in patterns)  # as Float64
    return separators if not separators or (len(separators) == 1 and is_determined and not may_round) else None


def format_numbers(value: pl.Expr, decimal_separator: str, prefix: str = "", suffix: str = "") -> pl.Expr:
    """Return an expression that formats numbers with the given decimal separator and unit."""
    text = value.cast(pl.String)
    if decimal_separator == ",":
        text = text.str.replace(".", ",", literal=True)
    return pl.lit(prefix) + text + pl.lit(suffix) if prefix or suffix else text
