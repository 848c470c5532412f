"""The fitted description of one feature, which encodes its values to the same floats from any container."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass, replace
from datetime import UTC, date, datetime, time, timedelta, tzinfo
from decimal import Decimal
from enum import StrEnum
from fractions import Fraction
from functools import cached_property
from numbers import Real
from typing import Any
from unicodedata import normalize
lazy from zoneinfo import ZoneInfo

import numpy as np

from cmote._preprocessing.category_keys import BOOLEAN_TEXTS, make_canonical_key
from cmote._tables.base import ColumnKind
from cmote._tables.column import Column, to_category_key
from cmote._tables.labels import argsort_labels
from cmote._utils.formatting import format_names
lazy from cmote._io.inference.cell_patterns import MISSING_TOKENS, TEXT_MISSING_TOKENS

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_MICROSECOND = timedelta(microseconds=1)
_MICROSECONDS_PER_SECOND = 10**6
_NANOSECONDS_PER_MICROSECOND = 1000
_OFFSET_RESOLUTION_SECONDS = 900  # UTC offsets change only at multiples of 15 minutes
_NESTED_VALUES_MESSAGE = "lists and records cannot be used as features"


class FeatureKind(StrEnum):
    """The type of a feature's values. These strings are in saved models and in `feature_kinds_`."""

    NUMBER = "number"
    DATE = "date"
    DURATION = "duration"  # includes a time of day
    TEXT = "text"
    MIXED = "mixed"
    FREE_TEXT = "free text"  # encoded as its number of characters

    def __repr__(self) -> str:
        return repr(self.value)


class NonTextValueError(ValueError):
    """A text feature received the number `value`, but none of its categories represents a number."""

    def __init__(self, value: object) -> None:
        super().__init__(value)
        self.value = value


@dataclass(frozen=True)
class FeatureSpec:
    """How one feature is encoded: a missing value as NaN, a time from 1970, a category as its index in `levels`.

    Attributes
    ----------
    kind : FeatureKind
    levels : sequence or None
        The known categories, or None if the feature is not categorical.
    has_infrequent : bool
        Whether values outside `levels` share the code `len(levels)`. Otherwise they are encoded as missing.
    origin : int
        The value subtracted from very large integers, so that they stay distinct in float64.
    ticks_per_second : int
        The encoded value of one second. Only C4.5, which is not saved to a file, changes it.
    time_zone : str or None
        The time zone of the training timestamps, as an IANA name or an offset such as "+02:00". It applies to new
        timestamps that have none. None if they had none; such timestamps are encoded as UTC.
    has_missing_tokens : bool
        Whether text such as "" or "NA" is a missing value, unless it is in `levels`. False in version 1 model files.
    """

    kind: FeatureKind = FeatureKind.NUMBER
    levels: Sequence[object] | None = None
    has_infrequent: bool = False
    origin: int = 0
    ticks_per_second: int = 1
    time_zone: str | None = None
    has_missing_tokens: bool = True

    @classmethod
    def from_numeric_column(cls, column: Column) -> FeatureSpec:
        """Return the spec of a numeric or temporal column."""
        origin = column.build_encoding(slice(None)) if column.kind == ColumnKind.INTEGER else None
        return cls(_get_column_kind(column), origin=origin or 0, time_zone=_get_time_zone(column))

    @classmethod
    def from_categorical_column(cls, column: Column, max_categories: int | None) -> tuple[FeatureSpec, np.ndarray]:
        """Return the spec of a column that is treated as categorical, and the column's encoded values.

        The levels are the `max_categories` most frequent values or, for None, all values in declared or sorted order.
        """
        values, value_indices = _find_distinct_values(column)
        order: Sequence[int]
        if max_categories is not None:
            non_missing = value_indices[value_indices < len(values)]
            used_indices, first_rows, counts = np.unique(non_missing, return_index=True, return_counts=True)
            order = used_indices[np.lexsort([first_rows, -counts])].tolist()
        elif column.kind == ColumnKind.CATEGORICAL and not column.is_declared:
            order = argsort_labels(values)
        else:
            order = range(len(values))
        level_indices = order[:max_categories]
        levels = [values[index] for index in level_indices]
        codes = [float(len(levels))] * len(values) + [np.nan]
        for code, index in enumerate(level_indices):
            codes[index] = code
        examples_by_type = {type(value): value for value in values}
        kinds = set(map(_get_value_kind, examples_by_type.values()))
        kind = kinds.pop() if len(kinds) == 1 else FeatureKind.MIXED
        spec = cls(kind, levels, has_infrequent=len(levels) < len(order), time_zone=_get_time_zone(column))
        return spec, np.array(codes).take(value_indices)

    @classmethod
    def from_dict(cls, state: dict[str, Any]) -> FeatureSpec:
        """Return the spec that `to_dict` serialized, in this or an earlier format version. Raise if it is invalid."""
        spec = cls(
            kind=FeatureKind(state["kind"]),
            levels=state["levels"],
            has_infrequent=state["has_others"],
            origin=state["origin"],
            time_zone=state.get("time_zone", "UTC"),
            has_missing_tokens=state.get("has_missing_tokens", False),
        )
        field_types = (type(spec.origin), type(spec.has_infrequent), type(spec.has_missing_tokens))
        if field_types != (int, bool, bool) or not isinstance(spec.levels, list | None):
            raise ValueError("a feature needs an integer origin, boolean flags, and a list or null as its levels")
        if not all(isinstance(level, str | int | float) for level in spec.levels or ()):
            raise ValueError("the levels of a feature must be strings or numbers")
        _ = spec._tzinfo, spec._codes_by_key  # these raise for an unknown time zone, and a level of another kind
        return spec

    def to_dict(self) -> dict[str, object]:
        """Return the spec as JSON data. The keys are part of the saved model format, and must not change."""
        levels = None if self.levels is None else list(map(self._serialize_level, self.levels))
        return {
            "kind": self.kind.value,
            "levels": levels,
            "has_others": self.has_infrequent,
            "origin": self.origin,
            "time_zone": self.time_zone,
            "has_missing_tokens": self.has_missing_tokens,
        }

    def encode_column(self, column: Column) -> np.ndarray:
        """Return the encoded values of `column`, of shape (n_rows,). Raise ValueError if its type does not fit."""
        if column.kind == ColumnKind.NESTED:
            raise ValueError(_NESTED_VALUES_MESSAGE)
        has_fitted_kind = column.kind != ColumnKind.CATEGORICAL and _get_column_kind(column) == self.kind
        needs_time_zone = self.time_zone not in (None, "UTC") and _get_time_zone(column) is None
        if self.levels is not None or not has_fitted_kind or needs_time_zone:
            values, value_indices = _find_distinct_values(column, used_only=True)
            return np.array([*map(self._encode_value, values), np.nan])[value_indices]
        if column.kind == ColumnKind.TEMPORAL:
            column = self._rescale_temporal_column(column)
        encoded = np.empty(len(column.data))
        column.write_values(self.origin, slice(None), encoded)
        return encoded

    def encode_cell(self, value: object) -> float:
        """Return the encoding of one Python object, which may be a missing value."""
        if type(value) is float and self.levels is None and self.kind == FeatureKind.NUMBER:
            return value - self.origin
        return np.nan if to_category_key(value) is None else self._encode_value(value)

    def read_texts(self, column: Column) -> np.ndarray:
        """Return `to_text` of each value of `column`, as an object array of shape (n_rows,)."""
        values, value_indices = _find_distinct_values(column, used_only=True)
        return np.array([*map(self.to_text, values), ""], object)[value_indices]

    def to_text(self, value: object) -> str:
        """Return a value of a free-text feature as it is in every container, or "" if it is missing."""
        if to_category_key(value) is None or self._is_missing_token(value):
            return ""
        return normalize("NFC", str(to_json_scalar(value)).strip()).replace("\r\n", "\n")

    def to_key(self, value: object) -> str | float:
        """Return the string or number that represents `value` in every container and in JSON.

        Text is parsed if the feature is numeric or temporal. Raise ValueError if `value` does not fit `kind`.
        """
        if self.kind in (FeatureKind.TEXT, FeatureKind.MIXED) and isinstance(value, Hashable):
            return to_json_scalar(value)
        is_number = self.kind == FeatureKind.NUMBER
        try:
            if _get_value_kind(value) == self.kind != FeatureKind.TEXT:
                return to_json_scalar(value) if is_number else self._to_ticks(value)
            if isinstance(value, str):
                return _parse_number(value) if is_number else self._to_ticks(self._parse_time(value.strip()))
        except ValueError:
            if is_number and self.levels is not None:
                return str(value)  # an unknown category need not be a number
        raise ValueError(f"expected {self.kind} values, as in fit; got {value!r}")

    def to_local_seconds(self, seconds: np.ndarray) -> np.ndarray:
        """Shift encoded timestamps by their UTC offset in `time_zone`, so that they give the local hour and weekday."""
        if self._tzinfo is UTC:
            return seconds
        intervals, indices = np.unique(np.nan_to_num(seconds) // _OFFSET_RESOLUTION_SECONDS, return_inverse=True)
        starts = (_EPOCH + timedelta(seconds=start) for start in (intervals * _OFFSET_RESOLUTION_SECONDS).tolist())
        offsets = [start.astimezone(self._tzinfo).utcoffset() or timedelta() for start in starts]
        return seconds + np.array([offset.total_seconds() for offset in offsets])[indices]

    def _encode_value(self, value: object) -> float:
        """Return the encoding of a Python object that is not None or NaN."""
        if self.kind == FeatureKind.FREE_TEXT:
            return len(self.to_text(value)) or np.nan
        try:
            key: Any = self.to_key(value)
        except ValueError:
            if self._is_missing_token(value):
                return np.nan
            raise
        if self.levels is None:
            return float(key - self.origin)
        code = self._codes_by_key.get(key)
        return self._match_inexactly(value, key, self.levels) if code is None else code

    def _match_inexactly(self, value: object, key: str | float, levels: Sequence[object]) -> float:
        """Return the code of a `value` that is not in `levels`: that of the level with its canonical key, if any."""
        codes = self._codes_by_canonical_key.get(make_canonical_key(key), ())
        if len(codes) == 1:
            return codes[0]
        if codes:
            candidates = format_names([levels[code] for code in codes])
            raise ValueError(f"{value!r} matches several categories: {candidates}. Pass it exactly as in fit")
        if self._is_missing_token(value):
            return np.nan
        if self.kind == FeatureKind.TEXT and not isinstance(key, str) and self._has_only_non_numeric_levels:
            raise NonTextValueError(value)
        return len(levels) if self.has_infrequent else np.nan

    def _is_missing_token(self, value: object) -> bool:
        if not (self.has_missing_tokens and isinstance(value, str)):
            return False
        is_text = self.kind in (FeatureKind.TEXT, FeatureKind.MIXED, FeatureKind.FREE_TEXT)
        return value.strip().lower() in (TEXT_MISSING_TOKENS if is_text else MISSING_TOKENS)

    @cached_property
    def _tzinfo(self) -> tzinfo | None:
        if self.time_zone is None or self.time_zone == "UTC":
            return UTC
        is_offset = self.time_zone.startswith(("+", "-"))
        return datetime.strptime(self.time_zone, "%z").tzinfo if is_offset else ZoneInfo(self.time_zone)

    @cached_property
    def _codes_by_canonical_key(self) -> dict[Hashable, list[int]]:
        codes: dict[Hashable, list[int]] = {}
        for key, code in self._codes_by_key.items():
            codes.setdefault(make_canonical_key(key), []).append(code)
        return codes

    @cached_property
    def _has_only_non_numeric_levels(self) -> bool:
        keys = self._codes_by_canonical_key
        return bool(keys) and not any(isinstance(key, int | float) for key in keys)

    @cached_property
    def _codes_by_key(self) -> dict[str | float, int]:
        return {self.to_key(level): code for code, level in enumerate(self.levels or ())}

    def _rescale_temporal_column(self, column: Column) -> Column:
        """Return a temporal column whose values are in this feature's time unit."""
        ticks = column.data
        column_ticks_per_second = column.integer_format.ticks_per_unit
        if column_ticks_per_second > _MICROSECONDS_PER_SECOND:
            # Convert nanoseconds to microseconds first, so that an instant rounds to the same float from every unit.
            microseconds = ticks // _NANOSECONDS_PER_MICROSECOND
            ticks = microseconds + ticks % _NANOSECONDS_PER_MICROSECOND / _NANOSECONDS_PER_MICROSECOND
            column_ticks_per_second = _MICROSECONDS_PER_SECOND
        ticks_per_unit = Fraction(column_ticks_per_second, self.ticks_per_second)
        return replace(column, data=ticks, integer_format=column.integer_format._replace(ticks_per_unit=ticks_per_unit))

    def _serialize_level(self, level: object) -> str | float:
        """Return a JSON scalar with the same `to_key` as `level`. Times and infinities become strings."""
        key = self.to_key(level)
        if self.kind == FeatureKind.DURATION:
            return f"PT{key}S"
        return key if self.kind != FeatureKind.DATE and key not in (np.inf, -np.inf) else str(level)

    def _parse_time(self, text: str) -> datetime | time | timedelta:
        """Parse an ISO 8601 date, time of day or duration in seconds. Other formats are ambiguous, and rejected."""
        if self.kind == FeatureKind.DATE:
            return datetime.fromisoformat(text)
        if text.startswith("PT") and text.endswith("S"):
            return timedelta(seconds=float(text[2:-1]))
        return time.fromisoformat(text)

    def _to_ticks(self, value: Any) -> float:
        """Convert a date, datetime, time of day or timedelta to this feature's time unit."""
        # Text and saved levels have microsecond resolution, so a category must ignore nanoseconds too.
        nanoseconds = getattr(value, "nanosecond", getattr(value, "nanoseconds", 0)) if self.levels is None else 0
        if isinstance(value, time):
            value = datetime.combine(_EPOCH, value, UTC)
        if isinstance(value, date):
            time_of_day = value.timetz() if isinstance(value, datetime) else time()
            value = datetime.combine(value, time_of_day, time_of_day.tzinfo or self._tzinfo) - _EPOCH
        microseconds = value // _MICROSECOND + nanoseconds / _NANOSECONDS_PER_MICROSECOND
        return microseconds / (_MICROSECONDS_PER_SECOND // self.ticks_per_second)


def to_json_scalar(value: Any) -> str | float:
    """Convert an integer-valued number to int, any other number to float, and anything else to str."""
    if _get_value_kind(value) != FeatureKind.NUMBER:
        return str(value)
    return int(value) if abs(value) < np.inf and value == int(value) else float(value)


def _get_value_kind(value: object) -> FeatureKind:
    """Return the kind of a Python object. An object of any unknown type counts as text."""
    if isinstance(value, str):
        return FeatureKind.TEXT
    if isinstance(value, float | int | Decimal | np.bool_ | Real):
        return FeatureKind.NUMBER
    if isinstance(value, date):
        return FeatureKind.DATE
    return FeatureKind.DURATION if isinstance(value, timedelta | time) else FeatureKind.TEXT


def _get_column_kind(column: Column) -> FeatureKind:
    """Return the kind of a numeric or temporal column."""
    if column.kind != ColumnKind.TEMPORAL:
        return FeatureKind.NUMBER
    is_duration = str(column.arrow_type).startswith(("duration", "time32", "time64"))
    return FeatureKind.DURATION if is_duration else FeatureKind.DATE


def _get_time_zone(column: Column) -> str | None:
    """Return the time zone of a column of timestamps, or None if it has none."""
    return getattr(column.arrow_type, "tz", None)


def _parse_number(text: str) -> float:
    """Parse a boolean, an integer (exactly) or a float."""
    text = text.strip().lower()
    if text in BOOLEAN_TEXTS:
        return BOOLEAN_TEXTS[text]
    return int(text) if text.lstrip("+-").isdecimal() else float(text)


def _find_distinct_values(column: Column, used_only: bool = False) -> tuple[list[object], np.ndarray]:
    """Return a column's distinct values as Python objects, and each row's index into them.

    A missing value gets the index `len(values)`. Unused declared categories are included unless `used_only` is set.
    """
    missing_mask = column.compute_missing_mask()
    if missing_mask is not None and not missing_mask.any():
        missing_mask = None
    data = column.data if missing_mask is None else column.data[~missing_mask]
    if column.is_declared and not used_only:
        values = column.list_categories()
        indices = data
    else:
        distinct_data, indices = _find_unique_with_inverse(data)
        values = _decode_data(column, distinct_data)
    if column.original_categories and not all(isinstance(value, Hashable) for value in values):
        raise ValueError(_NESTED_VALUES_MESSAGE)
    if missing_mask is None:
        return values, indices
    all_indices = np.full(len(missing_mask), len(values))
    all_indices[~missing_mask] = indices
    return values, all_indices


def _decode_data(column: Column, data: np.ndarray) -> list[object]:
    """Convert non-missing entries of `column.data` to the Python objects that they represent."""
    if column.kind == ColumnKind.CATEGORICAL:
        return list(map(column.list_categories().__getitem__, data.tolist()))
    if column.arrow_type is not None:
        return column.to_arrow(data, None).to_pylist()
    if column.kind == ColumnKind.TEMPORAL:
        microseconds_per_tick = Fraction(_MICROSECONDS_PER_SECOND, column.integer_format.ticks_per_unit)
        return [_EPOCH + int(tick * microseconds_per_tick) * _MICROSECOND for tick in data.tolist()]
    return data.tolist()


def _find_unique_with_inverse(data: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return `np.unique(data, return_inverse=True)`, without sorting if `data` holds small non-negative integers."""
    is_small = len(data) > 0 and data.min() >= 0 and data.max() < len(data)
    if is_small and ((integers := data.astype(np.intp)) == data).all():
        is_present = np.bincount(integers) > 0
        inverse = integers if is_present.all() else (is_present.cumsum() - 1).take(integers)
        return is_present.nonzero()[0].astype(data.dtype), inverse
    unique = np.unique(data)
    return unique, unique.searchsorted(data)
