"""Match the columns of new data against those seen in `fit`, and the errors raised when they do not match.

The errors keep their details in fields, so that a caller can report them in its own terms, such as lines of a file.
"""

from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable, Sequence
from typing import Any

import numpy as np

from cmote._tables.base import ColumnKind, Table
from cmote._utils.formatting import format_count, format_names


class MissingColumnsError(ValueError):
    """The input called `input_name` lacks the columns `missing_names`. `hint` is an optional closing sentence."""

    def __init__(self, missing_names: Sequence[Hashable], input_name: str = "X", hint: str = "") -> None:
        super().__init__(missing_names, input_name, hint)
        self.missing_names = missing_names
        self.input_name = input_name
        self.hint = hint

    def __str__(self) -> str:
        message = f"{self.input_name} is missing required columns: {format_names(self.missing_names)}."
        return f"{message} {self.hint}" if self.hint else message


class TextColumnTypeError(ValueError):
    """The column `column_name` was text in `fit`, and now has the type or value `actual_description`."""

    def __init__(self, column_name: Hashable, actual_description: str) -> None:
        super().__init__(column_name, actual_description)
        self.column_name = column_name
        self.actual_description = actual_description

    def __str__(self) -> str:
        return (
            f"Column {self.column_name!r} was text in fit but is now {self.actual_description}. "
            "None of its categories is a number, so pass the original text."
        )


class InfiniteValueError(ValueError):
    """The column `column_name` contains infinity, in the row `row_index` if that is not None."""

    def __init__(self, column_name: Hashable, row_index: int | None = None) -> None:
        super().__init__(column_name, row_index)
        self.column_name = column_name
        self.row_index = row_index

    def __str__(self) -> str:
        location = "" if self.row_index is None else f" in row {self.row_index}"
        return f"Column {self.column_name!r} contains infinity{location}; use NaN for a missing value."


def check_column_count(
    actual_count: int, expected_count: int, input_name: str = "X", remedy: str | None = None
) -> None:
    """Raise ValueError if the counts differ, in which case columns without names cannot be matched by index."""
    if actual_count != expected_count:
        raise ValueError(
            f"{input_name} has {format_count(actual_count, 'column')}, but the model was fitted on "
            f"{format_count(expected_count, 'column')} without names. "
            f"{remedy or 'Pass exactly those columns, in the same order.'}"
        )


def check_feature_count(estimator: Any, actual_count: int) -> None:
    """Raise scikit-learn's ValueError, without importing it, if `actual_count` is not `estimator.n_features_in_`."""
    if actual_count != estimator.n_features_in_:
        raise ValueError(
            f"X has {actual_count} features, but {type(estimator).__name__} is expecting "
            f"{estimator.n_features_in_} features as input."
        )


def match_columns(
    required_names: Iterable[Hashable],
    available_names: Iterable[Hashable],
    input_name: str = "X",
    fitted_names: Iterable[Hashable] = (),
) -> np.ndarray:
    """Return the index in `available_names` of each of `required_names`. Names are compared as strings.

    A name may differ in letter case, unless it is exactly that of another column in `fitted_names`.

    >>> match_columns(["b", 7], ["7", "a", "B"]).tolist()
    [2, 0]
    >>> match_columns(["b", "c"], ["a", "b"])
    Traceback (most recent call last):
    cmote._tables.column_matching.MissingColumnsError: X is missing required columns: 'c'.
    """
    required = list(map(str, required_names))
    available = list(map(str, available_names))
    indices = {name: index for index, name in enumerate(available)}
    if not indices.keys() >= set(required):
        matches = match_column_names(dict.fromkeys([*required, *map(str, fitted_names)]), available)
        if missing_names := [name for name in required if name not in matches]:
            raise MissingColumnsError(missing_names, input_name)
        required = [matches[name] for name in required]
    counts = Counter(available)
    if duplicates := [name for name in required if counts[name] > 1]:
        raise ValueError(
            f"{input_name} has several columns named {duplicates[0]!r}, so its columns must be in the same order as "
            "in fit."
        )
    return np.array([indices[name] for name in required], int)


def match_column_names(requested_names: Iterable[str], available_names: Iterable[str]) -> dict[str, str]:
    """Map each requested name to the identical available name, or else to the only one that differs just in case.

    Names without such a match are omitted.
    """
    requested = list(requested_names)
    available = set(available_names)
    unmatched_by_casefold = defaultdict(list)
    for name in available.difference(requested):
        unmatched_by_casefold[name.casefold()].append(name)
    candidates = {
        name: [name] if name in available else unmatched_by_casefold.pop(name.casefold(), []) for name in requested
    }
    return {name: matches[0] for name, matches in candidates.items() if len(matches) == 1}


def find_kind_mismatch(table: Table, fitted_kinds: np.ndarray, is_passthrough: np.ndarray) -> int | None:
    """Return the index of the first column that is categorical in only one of `table` and `fitted_kinds`, if any.

    Passthrough columns and columns with only missing values are ignored.
    """
    is_mismatch = (table.kinds == ColumnKind.CATEGORICAL) != (fitted_kinds == ColumnKind.CATEGORICAL)
    indices = (is_mismatch & ~is_passthrough).nonzero()[0].tolist()
    return next((index for index in indices if not table.is_all_missing(index)), None)
