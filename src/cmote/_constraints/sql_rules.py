"""The user's own rules: SQL boolean expressions over the columns of one row, which polars evaluates."""

import re
from collections.abc import Hashable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
lazy import polars as pl

from cmote._constraints.base import extract_columns
from cmote._constraints.row_constraint import RowConstraint
from cmote._preprocessing.column_statistics import map_reduce
from cmote._preprocessing.feature_space import FeatureSpace
from cmote._tables.base import ColumnEncodings, ColumnKind, Table
from cmote._tables.column import Column
from cmote._tables.dataframe import DataFrameTable
from cmote._tables.source import Chunk, DataSource
from cmote._utils.formatting import format_names

_MAX_LENGTH = 2000  # polars recurses once per operator
_ROWS_PER_VIOLATION = 100
_MAX_LISTED_COLUMNS = 20
# polars opens the file in a subquery such as (SELECT a FROM read_csv('path')) while it parses, so subqueries are
# rejected first. Comments, escapes and prefixed strings are not tokens, so both parsers agree on what is quoted.
_TOKEN = re.compile(
    r"""
    \s+ | \w+ | (?!--|/\*|//) [-+*/%<>=!(),.:|]
    | (?<![\w'"]) (?: '(?!'')(?:[^'\\]|'')*' | "(?!"")(?:[^"\\]|"")*" )
    """,
    re.VERBOSE,
)
_QUERY_KEYWORDS = {"SELECT", "WITH", "TABLE", "VALUES", "FROM"}


class SqlConstraint(RowConstraint):
    """A row satisfies the SQL expression `text`. As in a CHECK constraint, a result of NULL is no violation."""

    ignores_sentinels = False

    def __init__(self, text: str, space: FeatureSpace, rows: Table) -> None:
        self.expression = parse_expression(text)
        self.names = list(dict.fromkeys(self.expression.meta.root_names()))
        sql_names = [_get_sql_name(name, index) for index, name in enumerate(space.column_names)]
        super().__init__([_find_column(text, name, sql_names) for name in self.names], text.strip())
        self.encodings = space.encodings
        self.formats = [_get_column_format(rows, column) for column in self.columns]

    def find_violations(self, column_values: np.ndarray, encodings: ColumnEncodings | None = None) -> np.ndarray:
        """Return the mask of the violating rows. `encodings` is that of `column_values`; by default, the space's."""
        encodings = self.encodings if encodings is None else encodings
        columns = zip(self.names, column_values, self.formats, map(encodings.get, self.columns), strict=True)
        frame = pl.DataFrame(
            {name: _decode_column(values, column, encoding) for name, values, column, encoding in columns}
        )
        try:
            # The schema decides what some operators mean, so this cannot be checked when the rule is parsed.
            if not self.expression.meta.is_row_separable(schema=frame.schema):
                raise ValueError(f"The rule {str(self)!r} must depend only on the values of one row.")
            result = frame.select(self.expression).to_series()
        except pl.exceptions.PolarsError as error:
            has_dates = any(column.kind == ColumnKind.TEMPORAL for column in self.formats)
            hint = " In a rule, a date is written as DATE '2024-01-31'." if has_dates else ""
            raise ValueError(f"The rule {str(self)!r} cannot be evaluated: {_get_first_line(error)}.{hint}") from error
        if result.dtype != pl.Boolean:
            raise ValueError(f"The rule {str(self)!r} must be true or false for each row; its type is {result.dtype}.")
        return ~result.fill_null(True).to_numpy()


def parse_expression(text: str) -> Any:
    """Return the polars expression of a rule. Raise ValueError if it is invalid or could read a file."""
    if len(text) > _MAX_LENGTH:
        raise ValueError(f"A rule has {len(text):,} characters; the limit is {_MAX_LENGTH:,}. Split it into several.")
    _reject_subqueries(text)
    try:
        expression = pl.sql_expr(text)
    except pl.exceptions.PolarsError as error:
        raise ValueError(f"The rule {text!r} is not a valid SQL expression: {_get_first_line(error)}") from error
    if not expression.meta.root_names() or expression.meta.has_multiple_outputs():
        raise ValueError(f"The rule {text!r} must name a column, and each of its columns by its full name.")
    return expression


def build_sql_constraints(
    texts: Sequence[str], source: DataSource, space: FeatureSpace, rows: Table, is_supported: np.ndarray
) -> list[SqlConstraint]:
    """Return the constraints `texts`, after checking them on every row of `source`.

    `rows` provides the column types, and the mask `is_supported` marks the columns that a rule may name.
    """
    constraints = [SqlConstraint(text, space, rows) for text in texts]
    for constraint in constraints:
        for name, column in zip(constraint.names, constraint.columns, strict=True):
            if not is_supported[column]:
                reason = "holds integers beyond 2**50"
                if space.is_passthrough[column]:
                    reason = "is not a feature. Remove it from carry or, if it is an identifier, add it to keep"
                raise ValueError(f"The rule {str(constraint)!r} names the column {name!r}, which {reason}.")
    check_chunk = partial(_find_chunk_violations, constraints, space.encodings)
    counts, first_rows = map_reduce(source, "Checking rules", check_chunk, _merge_violations)
    max_count = max(source.row_count // _ROWS_PER_VIOLATION, 1)
    for constraint, count, first_row in zip(constraints, counts.tolist(), first_rows.tolist(), strict=True):
        if count > max_count:
            raise ValueError(
                f"{count:,} of the {source.row_count:,} real rows violate the rule {str(constraint)!r}, but at most "
                f"{max_count:,} may. The first is row {first_row}, counting from 0. Correct the rule or those rows."
            )
    return constraints


def _reject_subqueries(text: str) -> None:
    """Raise ValueError if `text` contains a query, or any syntax in which one could be concealed."""
    tokens: list[str] = []
    index = 0
    while index < len(text):
        match = _TOKEN.match(text, index)
        if match is None:
            raise ValueError(
                f"The rule {text!r} has unsupported syntax at character {index + 1}. Use 'single quotes' for text and "
                '"double quotes" for column names, without backslashes or comments.'
            )
        index = match.end()
        token = match.group().upper()
        is_operator = token == "FROM" and (tokens[-1:] == ["DISTINCT"] or tokens[-3:-1] == ["EXTRACT", "("])
        if token in _QUERY_KEYWORDS and not is_operator:
            raise ValueError(
                f"The rule {text!r} contains {token}, but a rule cannot contain a query. If that is the name of a "
                "column, put it in double quotes."
            )
        if not token.isspace():
            tokens.append(token)


def _get_first_line(error: Exception) -> str:
    return str(error).partition("\n")[0]


def _get_sql_name(name: Hashable, index: int) -> str:
    """Return a string name unchanged, and any other as scikit-learn names it: "x3" for the column at index 3."""
    return name if isinstance(name, str) else f"x{index}"


def _find_column(text: str, name: str, sql_names: list[str]) -> int:
    """Return the index of the one column `name` that the rule `text` refers to."""
    if sql_names.count(name) != 1:
        problem = "occurs more than once" if name in sql_names else "is not"
        raise ValueError(
            f"The rule {text!r} names the column {name!r}, which {problem} among the feature columns: "
            f"{format_names(sql_names, _MAX_LISTED_COLUMNS)}."
        )
    return sql_names.index(name)


def _get_column_format(rows: Any, column_index: int) -> Column:
    """Return a column's type as a `Column` without values."""
    if not isinstance(rows, DataFrameTable):
        return Column(rows.kinds[column_index], np.empty(0, rows.matrix.dtype))
    column = rows.take(np.empty(0, np.int64)).get_column(column_index)
    return replace(column, categories=None, original_categories=None)


def _decode_column(values: np.ndarray, column: Column, encoding: Any) -> Any:
    """Convert a column of `Table.to_values` to a polars series of the values that the user's table would hold."""
    is_missing = np.isnan(values)
    if column.kind == ColumnKind.CATEGORICAL:
        return pl.Series(encoding).gather(pl.Series(np.where(values >= 0, values, np.nan), nan_to_null=True).cast(int))
    if column.kind == ColumnKind.FLOAT:
        return pl.Series(values.astype(np.float32 if column.data.itemsize <= 4 else np.float64), nan_to_null=True)
    if column.data.dtype == bool:
        return pl.Series(values, nan_to_null=True).cast(bool)
    ticks_per_unit = column.integer_format.ticks_per_unit
    if column.arrow_type is not None and (column.kind == ColumnKind.TEMPORAL or ticks_per_unit != 1):
        ticks = np.rint(np.where(is_missing, 0, values) * float(ticks_per_unit)).astype(np.int64)
        return pl.Series(column.to_arrow(ticks, is_missing))
    # Int64 avoids overflow in a narrow dtype. Another library's synthetic rows may hold fractions.
    series = pl.Series(values, nan_to_null=True)
    return series.cast(int) if (is_missing | (values == np.rint(values))).all() else series


def _find_chunk_violations(
    constraints: list[SqlConstraint], encodings: ColumnEncodings, chunk: Chunk
) -> tuple[np.ndarray, np.ndarray]:
    """Return, per constraint, the number of rows of `chunk` that violate it and the source index of the first."""
    table: Any = chunk.table
    named_columns = {column for each in constraints for column in each.columns}
    if categorical_columns := [column for column in named_columns if table.kinds[column] == ColumnKind.CATEGORICAL]:
        # A batch of a stream may have categories that the feature space lacks.
        encodings = encodings | table.build_column_encodings(categorical_columns)
    values = table.to_values(encodings, chunk.rows)
    masks = np.array([each.find_violations(extract_columns(values, each.columns), encodings) for each in constraints])
    return masks.sum(axis=1), chunk.start + masks.argmax(axis=1)


def _merge_violations(
    earlier: tuple[np.ndarray, np.ndarray], later: tuple[np.ndarray, np.ndarray]
) -> tuple[np.ndarray, np.ndarray]:
    return earlier[0] + later[0], np.where(earlier[0] > 0, earlier[1], later[1])
