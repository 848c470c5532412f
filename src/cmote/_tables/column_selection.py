"""Resolve the column names, indices and masks in user parameters, and name the columns that cmote adds."""

from collections.abc import Hashable, Iterable, Sequence
from difflib import get_close_matches
from numbers import Integral
from typing import Any

import numpy as np

from cmote._utils.formatting import format_names

PROVENANCE_COLUMNS = ("cmote_new", "cmote_seed", "cmote_partner")
WEIGHT_COLUMN = "cmote_weight"
PREDICTION_COLUMN = "cmote_prediction"
PROBABILITY_PREFIX = "cmote_probability_"  # followed by a class label
HIDDEN_PREFIX = "\1cmote "  # marks an internal column, which accompanies the rows but is never written

WEIGHT_COLUMN_CONFLICT_MESSAGE = (
    f"Sample weights are written to {WEIGHT_COLUMN}, but the input uses that column for something else. Rename it."
)
KEEP_HINT = "To use a column as a feature, add it to keep (--keep on the command line)."

_MAX_LISTED_NAMES = 8


def find_column(name: Hashable, column_names: Sequence[Hashable]) -> int:
    """Return the index of `name`, ignoring case and surrounding spaces if there is no exact match.

    >>> find_column("class", ["age", "Class"])
    1
    >>> find_column("clas", ["age", "Class"])
    Traceback (most recent call last):
    ValueError: Column 'clas' does not exist. Did you mean 'Class'?
    """
    matches = [index for index, candidate in enumerate(column_names) if candidate == name]
    if not matches:
        key = _normalize_name(name)
        candidate_keys = [_normalize_name(candidate) for candidate in column_names]
        matches = [index for index, candidate_key in enumerate(candidate_keys) if candidate_key == key]
        if not matches:
            if similar_keys := get_close_matches(key, candidate_keys, n=1, cutoff=0.5):
                hint = f"Did you mean {column_names[candidate_keys.index(similar_keys[0])]!r}?"
            else:
                hint = f"The columns are {format_names(column_names, _MAX_LISTED_NAMES)}."
            raise ValueError(f"Column {name!r} does not exist. {hint}")
    if len(matches) > 1:
        matching_names = format_names([column_names[index] for index in matches], _MAX_LISTED_NAMES)
        raise ValueError(f"Column name {name!r} is ambiguous: it matches {matching_names}.")
    return matches[0]


def make_column_mask(parameter: str, columns: Any, column_names: Sequence[Hashable]) -> np.ndarray:
    """Return the boolean mask for `columns`, which holds names, indices or a mask. Errors mention `parameter`.

    An integer is a name if some column has that name, and otherwise an index.
    """
    column_count = len(column_names)
    selectors = [columns] if isinstance(columns, str) or not isinstance(columns, Iterable) else list(columns)
    if selectors and all(isinstance(selector, bool | np.bool_) for selector in selectors):
        if len(selectors) != column_count:
            raise ValueError(f"{parameter} is a mask of {len(selectors)} columns, but X has {column_count}.")
        return np.array(selectors)
    mask = np.zeros(column_count, bool)
    for selector in selectors:
        if isinstance(selector, Integral) and int(selector) not in column_names:
            if not -column_count <= int(selector) < column_count:
                raise ValueError(f"{parameter} names column {selector}, but X has {column_count} columns.")
            mask[int(selector)] = True
        elif isinstance(column_names, range):
            if not isinstance(selector, Integral):
                raise ValueError(
                    f"{parameter} names the column {selector!r}, but X has no column names. Pass column indices."
                )
            mask[int(selector)] = True
        else:
            mask[find_column(selector, column_names)] = True
    return mask


def is_selection_keyword(parameter: str, columns: object) -> bool:
    """Return whether `columns` is the keyword "auto" or "all", which only `categorical_features` accepts."""
    return parameter == "categorical_features" and isinstance(columns, str) and columns in ("auto", "all")


def merge_column_selections(parameter: str, first: object, second: object, column_names: Sequence[Hashable]) -> Any:
    """Return a value for `parameter` that selects the union of two selections, each of any form or None.

    >>> merge_column_selections("carry", [False, False, True], "a", ["a", "b", "c"])
    ['a', 'c']
    >>> merge_column_selections("categorical_features", "all", ["a"], ["a", "b", "c"])
    'all'
    """
    for selection, other in (first, second), (second, first):
        if is_selection_keyword(parameter, selection):
            return selection if selection == "all" or other is None else other
    if first is None or second is None:
        return second if first is None else first
    mask = make_column_mask(parameter, first, column_names) | make_column_mask(parameter, second, column_names)
    return [column_names[index] for index in np.flatnonzero(mask).tolist()]


def _normalize_name(name: Hashable) -> str:
    """Return `name` as a string without surrounding whitespace or letter case."""
    return str(name).strip().casefold()
