"""Read the per-row groups, times and weights of a table, from a column or from an array."""

from numbers import Integral
from typing import Any

import numpy as np

from cmote._preprocessing.column_roles import make_weight_column_mask, resolve_column_mask
from cmote._tables.base import ColumnKind, Table
from cmote._tables.column_selection import WEIGHT_COLUMN
from cmote._tables.dense import densify
from cmote._tables.dispatch import open_table
from cmote._tables.labels import EncodedLabels
from cmote._utils.formatting import format_count


def resolve_row_values(parameter: str, argument: Any, table: Table, values: Any) -> tuple[np.ndarray, ColumnKind]:
    """Return one float per row, and their kind, from an `argument` that names a column or holds a value per row."""
    if isinstance(argument, str | Integral):
        index = int(resolve_column_mask(parameter, [argument], table).argmax())
        return densify(values[:, [index]])[:, 0], ColumnKind(table.kinds[index])
    if not hasattr(argument, "__len__") or len(argument) != table.row_count:
        actual = format_count(len(argument), "value") if hasattr(argument, "__len__") else repr(argument)
        raise ValueError(
            f"{parameter} must be a column name, or one value for each of the {table.row_count:,} rows; got {actual}."
        )
    frame = argument.to_frame() if hasattr(argument, "to_frame") else np.asarray(argument).reshape(table.row_count, 1)
    column = open_table(frame)
    return column.to_values(column.build_encodings())[:, 0], ColumnKind(column.kinds[0])


def check_time_kind(kind: ColumnKind) -> None:
    """Raise ValueError unless values of `kind` are ordered."""
    if kind in (ColumnKind.CATEGORICAL, ColumnKind.NESTED):
        raise ValueError(f"time must be numeric or datetime; got a {kind.name.lower()} column.")


def read_weight_column(table: Table, labels: EncodedLabels, values: Any = None) -> np.ndarray | None:
    """Return the validated `cmote_weight` column, or None if there is none. `values` is `table.to_values`, if known."""
    if not make_weight_column_mask(table).any():
        return None
    if values is None:
        values = table.to_values(table.build_encodings())
    weights, kind = resolve_row_values("weight", WEIGHT_COLUMN, table, values)
    if kind not in (ColumnKind.FLOAT, ColumnKind.INTEGER):
        raise ValueError(f"{WEIGHT_COLUMN} must be numeric; got a {kind.name.lower()} column.")
    is_invalid = ~(np.isfinite(weights) & (weights >= 0))
    if is_invalid.any():
        row = is_invalid.argmax()
        raise ValueError(
            f"{WEIGHT_COLUMN} must be finite and non-negative; got {weights[row]} in row {row}, counting from 0."
        )
    check_class_weights(labels, weights, WEIGHT_COLUMN)
    return weights


def check_class_weights(labels: EncodedLabels, weights: np.ndarray, name: str) -> None:
    """Raise ValueError if all `weights` of some class are 0. The message refers to them as `name`."""
    class_totals = np.bincount(labels.codes, weights)
    if not class_totals.all():
        raise ValueError(f"Every row of the class {labels.classes[class_totals.argmin()]!r} has a {name} of 0.")
