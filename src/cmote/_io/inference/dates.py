"""Recognize, parse and format dates and times.

Formats are polars' strftime strings. Where a pattern does not determine the order of day and month, the format has
the placeholders <1> and <2> until `apply_day_order` replaces them.
"""

import re
from collections.abc import Iterable
from datetime import date
from functools import lru_cache
from typing import Literal

import polars as pl

from cmote._io.inference.cell_patterns import MONTH_REGEX
from cmote._io.table_file import DtypeKind, FileDialect, ReadOptions, Severity
from cmote._tables.column_matching import match_column_names

DEFAULT_FIRST_YEAR = 1950  # of the 100-year window for two-digit years

_MAX_TWO_DIGIT_YEAR_SPAN = 90
_MONTH_YEAR_RANGE = (1800, 2200)  # outside it, a cell such as 4711-03 is a code
# A regular expression for a cell pattern, and the template of its format.
_DATE_FORMAT_TEMPLATES = [
    (r"9999([-/.])99?\1(?:99?)", r"%Y\1%m\1%d"),
    (r"99?([-/.] ?)99?\1(?:9999)", r"<1>\1<2>\1%Y"),
    (r"99?([-/])99?\1(?:99)", r"<1>\1<2>\1%y"),
    (r"99\.99\.99", "<1>.<2>.%y"),
    (rf"99?([-/. ]*){MONTH_REGEX}([-/., ]*)9999", r"%d\1%B\2%Y"),
    (rf"99?([-/. ]*){MONTH_REGEX}([-/., ]*)99", r"%d\1%B\2%y"),
    (rf"{MONTH_REGEX}([-/. ]+)99?([-/., ]+)9999", r"%B\1%d\2%Y"),
    (rf"{MONTH_REGEX}([-/., ]*)9999", r"%B\1%Y"),
    (r"9999([-/])99", r"%Y\1%m"),
    (r"99([-/])9999", r"%m\1%Y"),
]
_TIME_PATTERN = re.compile(
    r"(?:(?P<date>.+?)(?P<date_separator>T|,? +))?99?:99(?P<seconds>:99(?P<fraction>\.9{1,9})?)?"
    r"(?P<am_pm> ?[AP]M)?(?:(?P<zone_separator> ?)(?P<zone>Z|UTC|[+-]99(?::?99)?))?",
    re.IGNORECASE,
)


@lru_cache(maxsize=1 << 14)
def infer_temporal_format(pattern: str) -> str | None:
    """Return the format of a cell pattern that is a date, a time or both, and None for any other pattern."""
    pattern = pattern.replace("0", "9")
    match = _TIME_PATTERN.fullmatch(pattern)
    if match is None:
        return _infer_date_format(pattern)
    date_format = _infer_date_format(match["date"]) if match["date"] else ""
    am_pm, zone = match.group("am_pm", "zone")
    if date_format is None or (zone and not date_format):
        return None
    return "".join(
        [
            date_format + (match["date_separator"] or ""),
            "%I:%M" if am_pm else "%H:%M",
            ":%S" if match["seconds"] else "",
            "%.f" if match["fraction"] else "",
            am_pm[:-2] + "%p" if am_pm else "",
            match["zone_separator"] + (zone if zone.isalpha() else "%#z") if zone else "",
        ]
    )


def _infer_date_format(pattern: str) -> str | None:
    """Return the format of a cell pattern that is a date without a time, and None for any other pattern."""
    for regex, template in _DATE_FORMAT_TEMPLATES:
        if match := re.fullmatch(regex, pattern, re.IGNORECASE):
            return match.expand(template)
    return None


def is_month(date_format: str) -> bool:
    """Return whether the format has a year and a month, but no day."""
    return "%Y" in date_format and not re.search("%[dj]|<1>", date_format)


def are_seasons(months: pl.Series) -> bool:
    """Return whether there are several distinct `months`, and each could be two consecutive years, as in 2010-11."""
    return len(months) > 1 and (months.dt.month() == (months.dt.year() + 1) % 100).all()


def get_date_separators(formats: Iterable[str]) -> str:
    """Return the distinct characters between day and month in the formats with ambiguous order."""
    return "".join(sorted(set(re.findall("<1>(.)", " ".join(formats)))))


def apply_day_order(formats: Iterable[str], day_first: bool) -> list[str]:
    """Replace the placeholders <1> and <2> by the day and month directives."""
    first, second = ("%d", "%m") if day_first else ("%m", "%d")
    return [date_format.replace("<1>", first).replace("<2>", second) for date_format in formats]


def get_format_kind(date_format: str) -> DtypeKind:
    """Return TIME, DATE or ZONED_DATE. Only formats of the same kind can occur in one column."""
    if not re.search("%[Yy]", date_format):
        return DtypeKind.TIME
    return DtypeKind.ZONED_DATE if re.search("(?i)z$|utc$", date_format) else DtypeKind.DATE


def infer_first_year(
    name: str, batches: Iterable[pl.Series], formats: list[str], options: ReadOptions, dialect: FileDialect
) -> int:
    """Return the first year of the 100-year window for the two-digit years in column `name`, and record it.

    Unless `options` has the answer, the window is centered on the shortest span of years whose midpoint is in 1950 to
    2049. Raises ValueError if that span is too long or in the future, or if the supposed years could be days.
    """
    formats = [date_format for date_format in formats if "%y" in date_format]
    if not formats:
        return DEFAULT_FIRST_YEAR
    training_year = options.first_years.get(match_column_names([name], options.first_years).get(name, ""))
    first_year = options.first_year or training_year or options.get_conventions(name).get("first_year")
    if first_year is None:
        year = parse_dates(pl.first().cast(pl.String).str.strip_chars(), formats).dt.year().drop_nulls().unique() % 100
        years = sorted(pl.concat(batch.alias("cell").to_frame().select(year) for batch in batches).to_series().unique())
        covers_a_month = bool(years) and 0 < years[0] <= 7 and years[-1] in (30, 31)
        if covers_a_month and "%m" in formats[0] and not dialect.format.has_schema:  # as in 24-01-31
            raise ValueError(
                f"column {name!r}: its two-digit years could be days, with the year first; write them with four digits"
            )
        first_year = _infer_century(name, years, options) if years else DEFAULT_FIRST_YEAR
    dialect.column_conventions[name]["first_year"] = first_year
    return first_year


def _infer_century(name: str, years: list[int], options: ReadOptions) -> int:
    """Return the first year of the 100-year window for the sorted two-digit `years` of column `name`."""
    # A span that starts at one year ends at its predecessor in cyclic order.
    span, start = min(((years[index - 1] - year) % 100, year) for index, year in enumerate(years))
    midpoint = DEFAULT_FIRST_YEAR + (start + span // 2 - DEFAULT_FIRST_YEAR) % 100
    earliest = midpoint - span // 2
    latest = earliest + span
    if span > _MAX_TWO_DIGIT_YEAR_SPAN or earliest > date.today().year:
        remedy = f"{earliest - 100} for {earliest - 100} to {latest - 100}, or {latest - 99} for {earliest} to {latest}"
        raise ValueError(
            f"column {name!r}: its two-digit years do not determine the century; pass --first-year "
            + ("with the earliest possible year" if span > _MAX_TWO_DIGIT_YEAR_SPAN else remedy)
        )
    options.add_note(f"read the two-digit years in {name!r} as {earliest} to {latest}", Severity.WARNING)
    return midpoint - 50


def parse_dates(
    cell: pl.Expr, formats: list[str], first_year: int = DEFAULT_FIRST_YEAR, has_nanoseconds: bool = False
) -> pl.Expr:
    """Return an expression that parses cells in any of `formats`, and gives null where none matches.

    All formats must be of one kind. Two-digit years are placed in the 100 years from `first_year`.
    """
    formats = sorted(set(formats))
    kind = get_format_kind(formats[0])
    if kind is DtypeKind.TIME:
        return pl.coalesce(cell.str.to_time(time_format, strict=False) for time_format in formats)
    has_time = any(re.search("%[HI]", date_format) for date_format in formats)
    time_zone = "UTC" if kind is DtypeKind.ZONED_DATE else None
    time_unit: Literal["ns", "us"] = "ns" if has_nanoseconds else "us"
    candidates = []
    for date_format in formats:
        if "%B" in date_format:  # the day may have a single digit
            date_format = date_format.replace("%d", "%-d")
        # %Y alone would accept 24 as the year 24. The range check below rejects a year such as -2024.
        text = pl.when(cell.str.contains("[0-9]{4}")).then(cell) if "%Y" in date_format else cell
        if has_time:
            parsed = text.str.to_datetime(date_format, time_unit=time_unit, time_zone=time_zone, strict=False)
        else:
            parsed = text.str.to_date(date_format, strict=False)
        if "%y" in date_format:
            year_offset = (first_year - parsed.dt.year() + 99) // 100 * 100
            parsed = parsed.dt.offset_by(year_offset.cast(pl.String) + "y")
        candidates.append(parsed)
    value = pl.coalesce(candidates)
    return pl.when(value.dt.year().is_between(*_MONTH_YEAR_RANGE if all(map(is_month, formats)) else (1, 9999))).then(
        value
    )


def format_dates(value: pl.Expr, formats: list[str], patterns: list[str]) -> pl.Expr:
    """Return an expression that formats dates in the first of the most precise `formats`.

    The cell `patterns` determine whether month names are abbreviated, and whether days and months are zero-padded.
    """
    date_format = max(formats, key=lambda candidate: [field in candidate for field in ("%d", "%M", "%S", "%.f", "%Y")])
    if not any(re.search("[a-zA-Z]{4}", pattern) for pattern in patterns):
        date_format = date_format.replace("%B", "%b")
    # Look for a single digit before the hour.
    if any(re.search(r"(?<![09:])[09](?![09:])", pattern.split(":")[0] + ":") for pattern in patterns):
        date_format = date_format.replace("%d", "%-d").replace("%m", "%-m")
    return value.dt.to_string(date_format.replace("%#z", "%:z"))
