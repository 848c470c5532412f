"""Normalization of the training table, so that `fit` saves the same column types from a data frame as from a file."""

import copy
import re
from dataclasses import replace
from typing import Any

import numpy as np
lazy import pyarrow as pa

from cmote._preprocessing.category_keys import ISO_DATE_PATTERN
from cmote._preprocessing.column_roles import ColumnRoles
from cmote._preprocessing.feature_spec import FeatureKind, FeatureSpec
from cmote._tables.base import Table
from cmote._tables.column import Column, make_temporal_column
from cmote._tables.dataframe import DataFrameTable
from cmote._utils.formatting import format_names
lazy from cmote._io.inference.cell_patterns import MISSING_TOKENS

_ISO_DATE = re.compile(ISO_DATE_PATTERN, re.ASCII)
_LOCAL_DATE = re.compile(r"(\d\d?([./-])\d\d?\2\d{4}|\d\d?/\d\d?/\d\d|\d{4}([./])\d\d?\3\d\d?)( \d\d?:\d\d.*)?")
_UTC_OFFSET = re.compile(r":\d\d(?:\.\d+)?[Z+-]")
_MICROSECONDS_PER_SECOND = 10**6


def normalize_table(table: Table, categorical_features: object = None) -> Table:
    """Return `table` with blank strings as missing values, and with columns of ISO 8601 strings as timestamps.

    The columns in `categorical_features` stay categorical. The user's container is not modified.
    """
    if not isinstance(table, DataFrameTable) or not any(column.is_text for column in table.columns):
        return table
    is_user_categorical = ColumnRoles.from_params(table, categorical_features, None).is_user_categorical
    may_parse_dates = not (isinstance(categorical_features, str) and categorical_features == "all")
    normalized = copy.copy(table)
    normalized.columns = list(table.columns)
    normalized.kinds = table.kinds.copy()
    for index, column in enumerate(table.columns):
        if column.is_text:
            values = column.list_categories()
            dates = _parse_date_column(column, values) if may_parse_dates and not is_user_categorical[index] else None
            normalized.columns[index] = dates or _mask_blank_strings(column, values)
            normalized.kinds[index] = normalized.columns[index].kind
    return normalized


def parse_iso_times(time: Any) -> Any:
    """Return the argument `time` as an array of timestamps if it holds ISO 8601 strings, and otherwise unchanged."""
    if np.ndim(time) != 1 or not all(isinstance(value, str) and _ISO_DATE.fullmatch(value.strip()) for value in time):
        return time
    seconds = np.array(list(map(FeatureSpec(FeatureKind.DATE).encode_cell, time)))
    return np.rint(seconds * _MICROSECONDS_PER_SECOND).astype(np.int64).astype("datetime64[us]")


def find_empty_columns(table: Table) -> np.ndarray:
    """Return the mask of the columns that have only missing values, whose type is therefore unknown."""
    if isinstance(table, DataFrameTable):
        return np.array([table.is_all_missing(index) for index in range(len(table.column_names))])
    if table.is_sparse:
        return np.zeros(len(table.column_names), bool)
    return np.isnan(table.to_values({})).all(axis=0)


def describe_unparsed_dates(table: Table, is_used: np.ndarray, categorical_features: object) -> list[str]:
    """Return a warning if columns in `is_used` but not in `categorical_features` hold non-ISO date strings."""
    if not isinstance(table, DataFrameTable):
        return []
    is_candidate = is_used & ~ColumnRoles.from_params(table, categorical_features, None).is_user_categorical
    names = [
        table.column_names[index]
        for index in np.flatnonzero(is_candidate).tolist()
        if table.is_text(index) and _are_local_dates(table.columns[index].list_categories())
    ]
    if not names:
        return []
    return [
        f"Not read as dates, because their strings are not in ISO 8601 format: {format_names(names, None)}. As "
        "categories, they let the model memorize periods, which makes the scores optimistic. Convert them to a date "
        "type, or add them to categorical_features."
    ]


def _are_local_dates(values: list[object]) -> bool:
    """Return whether all non-blank `values` are strings such as "03/25/2024", and there is at least one."""
    texts = filter(None, (str(value).strip() for value in values))
    return bool(_LOCAL_DATE.fullmatch(next(texts, ""))) and all(map(_LOCAL_DATE.fullmatch, texts))


def _mask_blank_strings(column: Column, values: list[object]) -> Column:
    """Return `column`, whose categories are `values`, with empty and whitespace-only strings marked as missing."""
    is_blank = np.array([isinstance(value, str) and not value.strip() for value in values])
    return replace(column, missing_mask=_add_missing_rows(column, is_blank)) if is_blank.any() else column


def _parse_date_column(column: Column, values: list[object]) -> Column | None:
    """Return a text `column` as timestamps, or None unless all `values` are ISO 8601 dates or missing-value tokens."""
    dates = []
    for value in values:
        if not isinstance(value, str):
            return None
        if _ISO_DATE.fullmatch(value.strip()):
            dates.append(value)
        elif value.strip().lower() not in MISSING_TOKENS:
            return None
    if not dates:
        return None
    try:
        seconds = np.array(list(map(FeatureSpec(FeatureKind.DATE).encode_cell, values)))
    except ValueError:  # such as a 13th month
        return None
    ticks = np.rint(np.nan_to_num(seconds) * _MICROSECONDS_PER_SECOND).astype(np.int64)
    arrow_type = pa.timestamp("us", "UTC" if any(map(_UTC_OFFSET.search, dates)) else None)
    return make_temporal_column(ticks[column.data], _add_missing_rows(column, np.isnan(seconds)), "us", arrow_type)


def _add_missing_rows(column: Column, is_missing_category: np.ndarray) -> np.ndarray | None:
    """Return the missing mask of `column`, extended to the rows of the categories in `is_missing_category`."""
    if not is_missing_category.any():
        return column.missing_mask
    missing_mask = is_missing_category[column.data]
    return missing_mask if column.missing_mask is None else missing_mask | column.missing_mask
