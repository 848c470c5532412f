"""Convert columns of Python objects to `Column` through Arrow, and new values back to Python objects."""

from datetime import UTC, date, datetime, time
from typing import Any

import numpy as np
import pyarrow as pa

from cmote._tables.column import Column, read_arrow_column, to_category_key


def read_object_column(values: Any) -> Column:
    """Convert an object array or a pandas extension array. None, NaN and `pandas.NA` are missing values."""
    try:
        array = pa.array(values, from_pandas=True)
        if isinstance(values, np.ndarray) and pa.types.is_temporal(array.type):
            array = _restore_time_resolution(values, array)
        return read_arrow_column(array)
    except pa.ArrowException, OverflowError, TypeError, ValueError:
        return read_mixed_column(values)


def read_mixed_column(values: Any) -> Column:
    """Convert values that have no common Arrow type, such as strings mixed with numbers, to categories."""
    keys = list(map(to_category_key, values))
    column = read_arrow_column(pa.array(keys, pa.large_string()))
    values_by_key = dict(zip(keys, values, strict=True))
    column.original_categories = list(map(values_by_key.get, column.list_categories()))
    return column


def write_objects(
    column: Column, data: np.ndarray, missing_mask: np.ndarray | None, source_values: np.ndarray
) -> np.ndarray:
    """Overwrite `source_values` with the numbers `data`, converted to objects of the column's type, and return it.

    A missing value keeps the source value's marker (None, NaN or NA), and a timestamp keeps its time zone.
    """
    non_missing = slice(None) if missing_mask is None else ~missing_mask
    values: Any = data[non_missing]
    if column.arrow_type is not None:
        values = column.to_arrow(values, None).to_pylist()
        if pa.types.is_timestamp(column.arrow_type):
            values = list(map(_match_time_zone, values, source_values[non_missing], strict=True))
    source_values[non_missing] = values
    return source_values


def _restore_time_resolution(values: np.ndarray, array: Any) -> Any:
    """Return `array`, or `values` converted again with a finer type if `array` lost times of day or nanoseconds.

    Arrow infers the type from the first value only.
    """
    non_missing = values[array.is_valid().to_numpy(zero_copy_only=False)]
    if array.type == pa.date32() and any(isinstance(value, datetime) for value in non_missing):
        values = np.array([datetime.combine(value, time()) if type(value) is date else value for value in values])
        array = pa.array(values, from_pandas=True)
    if any(getattr(value, "nanosecond", 0) or getattr(value, "nanoseconds", 0) for value in non_missing):
        arrow_type = pa.duration("ns") if pa.types.is_duration(array.type) else pa.timestamp("ns", array.type.tz)
        return pa.array(values, arrow_type, from_pandas=True)
    return array


def _match_time_zone(value: datetime, source_value: Any) -> datetime:
    """Return `value` in the time zone of `source_value`, and as a `pandas.Timestamp` if `source_value` is one."""
    time_zone = getattr(source_value, "tzinfo", None)
    if time_zone or value.tzinfo:  # Arrow treats a naive datetime as UTC
        value = value.replace(tzinfo=value.tzinfo or UTC).astimezone(time_zone or UTC)
        if not time_zone:
            value = value.replace(tzinfo=None)
    return type(source_value)(value) if type(source_value).__name__ == "Timestamp" else value
