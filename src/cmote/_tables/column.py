"""A column of any type as a numpy array of numbers. Types that are not numpy numbers are converted through Arrow."""

from dataclasses import dataclass, replace
from fractions import Fraction
from typing import Any

import numpy as np
lazy import pyarrow as pa
lazy import pyarrow.compute as pc

from cmote._tables.base import ColumnKind
from cmote._tables.integer_arithmetic import IntegerFormat, choose_origin, subtract_origin

_MILLISECONDS_PER_DAY = 86_400_000  # Arrow's date64 counts milliseconds, which must be a multiple of this
_DEFAULT_FORMAT = IntegerFormat(0, 0)
_TICKS_PER_SECOND: dict[str, int | Fraction] = {
    "ns": 10**9,
    "us": 10**6,
    "ms": 10**3,
    "m": Fraction(1, 60),
    "h": Fraction(1, 3600),
    "D": Fraction(1, 86_400),
    "W": Fraction(1, 604_800),
    "M": Fraction(1, 2_629_746),  # the mean Gregorian month
    "Y": Fraction(1, 31_556_952),  # the mean Gregorian year
}
_MISSING_VALUE_REPRS = {"None", "nan", "<NA>", "NaT"}
_VALIDITY_BUFFER = 0
_DATA_BUFFER = 1


@dataclass
class Column:
    """One column's values as numbers, with the metadata to convert new numbers back to the column's type.

    Attributes
    ----------
    kind : ColumnKind
    data : ndarray of shape (n_rows,)
        Floats, integers or, for a categorical column, indices into `categories`.
    missing_mask : ndarray of shape (n_rows,) or None
        None if no value is missing, or if missing values are stored as NaN only.
    arrow_type : pyarrow.DataType or None
        The source type of a non-categorical column that was read through Arrow.
    categories : pyarrow.Array or None
        The distinct values of a categorical column.
    is_text : bool
        Whether the categories are strings or bytes.
    integer_format : IntegerFormat
        How the integers in `data` represent values.
    is_declared : bool
        Whether the dtype lists the categories, so that their order and the unused ones are meaningful.
    original_categories : list or None
        The Python objects behind `categories`, if Arrow might not reproduce them.
    """

    kind: ColumnKind
    data: np.ndarray
    missing_mask: np.ndarray | None = None
    arrow_type: Any = None
    categories: Any = None
    is_text: bool = False
    integer_format: IntegerFormat = _DEFAULT_FORMAT
    is_declared: bool = False
    original_categories: list[Any] | None = None

    def take(self, indices: np.ndarray) -> Column:
        """Return the rows at `indices`. All categories are kept, including those that no longer occur."""
        missing_mask = None if self.missing_mask is None else self.missing_mask[indices]
        return replace(self, data=self.data[indices], missing_mask=missing_mask)

    def list_categories(self) -> list[Any]:
        """Return the categories as Python objects."""
        return self.categories.to_pylist() if self.original_categories is None else self.original_categories

    def compute_missing_mask(self) -> np.ndarray | None:
        """Return the mask of missing values, including NaN. None means that no value is missing."""
        return np.isnan(self.data) if self.kind == ColumnKind.FLOAT else self.missing_mask

    def select_non_missing(self, rows: np.ndarray | slice) -> np.ndarray:
        """Return `data[rows]` without the entries that `missing_mask` marks."""
        return self.data[rows] if self.missing_mask is None else self.data[rows][~self.missing_mask[rows]]

    def build_encoding(self, rows: np.ndarray | slice) -> Any:
        """Return this column's entry in `ColumnEncodings` for `rows`: a vocabulary, a non-zero origin or None."""
        if self.kind == ColumnKind.CATEGORICAL:
            return self.categories
        if self.kind == ColumnKind.INTEGER:
            return choose_origin(self.select_non_missing(rows), self.integer_format.ticks_per_unit) or None
        return None

    def write_values(self, encoding: Any, rows: np.ndarray | slice, out: np.ndarray) -> None:
        """Write `rows` to the float64 array `out`, with NaN for missing values.

        `encoding` is the origin to subtract or, for a categorical column, the result of `map_categories`.
        """
        if self.kind == ColumnKind.CATEGORICAL:
            out[:] = self.data[rows] if encoding is None else encoding[self.data[rows]]
        else:
            ticks_per_unit = self.integer_format.ticks_per_unit
            out[:] = subtract_origin(self.data[rows], int((encoding or 0) * ticks_per_unit))
            if ticks_per_unit != 1:
                np.divide(out * ticks_per_unit.denominator, float(ticks_per_unit.numerator), out=out)
        if self.missing_mask is not None:
            np.copyto(out, np.nan, where=self.missing_mask[rows])

    def map_categories(self, vocabulary: Any) -> np.ndarray | None:
        """Return each category's index in `vocabulary`, or −1 if it is absent. None stands for the identity."""
        if vocabulary is self.categories:
            return None
        if not len(vocabulary) or not len(self.categories):
            return np.full(len(self.categories) + 1, -1)
        if self.categories.type == vocabulary.type:
            return _read_numbers(pc.index_in(self.categories, vocabulary), -1)
        codes = {category: code for code, category in enumerate(vocabulary.to_pylist())}
        return np.array(
            [codes.get(category, codes.get(to_category_key(category), -1)) for category in self.list_categories()]
        )

    def to_arrow(self, data: np.ndarray, missing_mask: np.ndarray | None) -> Any:
        """Convert numbers in the representation of `self.data` to an Arrow array of this column's type."""
        if pa.types.is_decimal(self.arrow_type):
            return _build_decimal_array(self.arrow_type, data, missing_mask)
        if pa.types.is_date64(self.arrow_type):
            return _build_array(self.arrow_type, data.astype(np.int64) * _MILLISECONDS_PER_DAY, missing_mask)
        return _build_array(self.arrow_type, data.astype(self.data.dtype, copy=False), missing_mask)


def make_numeric_column(values: np.ndarray) -> Column:
    """Wrap an array of floats, integers or booleans, without copying it."""
    if values.dtype.kind == "f":
        return Column(ColumnKind.FLOAT, values)
    return Column(ColumnKind.INTEGER, values, integer_format=IntegerFormat.from_dtype(values.dtype))


def make_temporal_column(
    ticks: np.ndarray, missing_mask: np.ndarray | None, unit: str, arrow_type: Any = None
) -> Column:
    """Wrap integer counts of the time `unit`. Values are in seconds, so that the storage unit does not matter."""
    integer_format = IntegerFormat.from_dtype(ticks.dtype)._replace(ticks_per_unit=_TICKS_PER_SECOND.get(unit, 1))
    return Column(ColumnKind.TEMPORAL, ticks, missing_mask, arrow_type, integer_format=integer_format)


def make_categorical_column(categories: Any, codes: Any, is_text: bool, is_declared: bool) -> Column:
    """Wrap two Arrow arrays: the distinct `categories`, and each row's index into them."""
    return Column(
        ColumnKind.CATEGORICAL,
        _read_numbers(codes),
        _read_null_mask(codes),
        categories=categories,
        is_text=is_text,
        is_declared=is_declared,
    )


def make_nested_column(row_count: int) -> Column:
    """Return the placeholder for a column of lists or structs, whose values are only ever copied."""
    return Column(ColumnKind.NESTED, np.zeros(row_count, np.int8))


def to_category_key(value: Any) -> str | None:
    """Return a string that identifies `value` in a column of mixed types, or None if `value` is missing.

    A string is its own key, so that it gets the same code in a batch that holds only strings.
    """
    if isinstance(value, str):
        return value
    text = repr(value.item() if isinstance(value, np.generic) else value)
    return None if text in _MISSING_VALUE_REPRS else "\0" + text


def read_arrow_column(array: Any) -> Column:
    """Convert an Arrow array or chunked array of any type."""
    if isinstance(array, pa.ChunkedArray):
        array = array.chunk(0) if array.num_chunks == 1 else array.combine_chunks()
    if isinstance(array, pa.ExtensionArray):
        array = array.storage
    if isinstance(array, pa.RunEndEncodedArray):
        array = pc.run_end_decode(array)
    arrow_type = array.type
    if pa.types.is_nested(arrow_type):
        return make_nested_column(len(array))
    if pa.types.is_null(arrow_type):
        codes = np.zeros(len(array), np.int8)
        return Column(ColumnKind.CATEGORICAL, codes, np.ones(len(array), bool), categories=pa.nulls(0, "string"))
    if pa.types.is_dictionary(arrow_type):
        return _read_categorical_column(array.dictionary, array.indices)
    missing_mask = _read_null_mask(array)
    if pa.types.is_floating(arrow_type):
        return Column(ColumnKind.FLOAT, _read_numbers(array, np.nan), missing_mask, arrow_type)
    if pa.types.is_decimal(arrow_type):
        max_value = 10**arrow_type.precision - 1
        integer_format = IntegerFormat(-max_value, max_value, 0, Fraction(10) ** arrow_type.scale)
        data = _read_unscaled_decimals(array, missing_mask)
        return Column(ColumnKind.INTEGER, data, missing_mask, arrow_type, integer_format=integer_format)
    if pa.types.is_temporal(arrow_type) and not pa.types.is_interval(arrow_type):
        if pa.types.is_date64(arrow_type):
            array = array.cast(pa.date32(), safe=False)
        ticks = _read_numbers(array.view(pa.int64() if array.type.bit_width == 64 else pa.int32()))
        unit = "D" if pa.types.is_date(arrow_type) else arrow_type.unit
        return make_temporal_column(ticks, missing_mask, unit, arrow_type)
    if pa.types.is_integer(arrow_type) or pa.types.is_boolean(arrow_type):
        data = _read_numbers(array)
        integer_format = IntegerFormat.from_dtype(data.dtype)
        return Column(ColumnKind.INTEGER, data, missing_mask, arrow_type, integer_format=integer_format)
    return _read_categorical_column(array)


def _read_categorical_column(values: Any, indices: Any = None) -> Column:
    """Dictionary-encode the Arrow array `values`, or `values.take(indices)` if `indices` is given."""
    is_string = (
        pa.types.is_string(values.type) or pa.types.is_large_string(values.type) or values.type == pa.string_view()
    )
    is_bytes = pa.types.is_binary_view(values.type) or pa.types.is_fixed_size_binary(values.type)
    if is_string or is_bytes:
        values = values.cast(pa.large_string() if is_string else pa.large_binary())
    encoded = values.dictionary_encode()
    codes = encoded.indices if indices is None else encoded.indices.take(indices)
    return make_categorical_column(encoded.dictionary, codes, is_string or is_bytes, is_declared=indices is not None)


# The functions below access Arrow buffers directly. pyarrow's own conversions to and from numpy import pandas if it
# is installed, which takes longer than a small job.


def _read_numbers(array: Any, fill_value: float = 0) -> np.ndarray:
    """Convert an Arrow array of numbers or booleans, with `fill_value` for nulls. Without nulls it is not copied."""
    if pa.types.is_boolean(array.type):
        data = _unpack_bitmap(array, _DATA_BUFFER)
    else:
        buffer = memoryview(array.buffers()[_DATA_BUFFER] or b"").toreadonly()
        data = np.frombuffer(buffer, array.type.to_pandas_dtype(), array.offset + len(array))[array.offset :]
    if not array.null_count:
        return data
    return np.where(_unpack_bitmap(array, _VALIDITY_BUFFER), data, data.dtype.type(fill_value))


def _read_null_mask(array: Any) -> np.ndarray | None:
    """Return the mask of an Arrow array's nulls, or None if it has none."""
    return ~_unpack_bitmap(array, _VALIDITY_BUFFER) if array.null_count else None


def _unpack_bitmap(array: Any, buffer_index: int) -> np.ndarray:
    """Return a bit-packed buffer of an Arrow array as booleans, one per element."""
    byte_offset, bit_offset = divmod(array.offset, 8)
    packed = np.frombuffer(array.buffers()[buffer_index] or b"", np.uint8)[byte_offset:]
    return np.unpackbits(packed, count=bit_offset + len(array), bitorder="little")[bit_offset:].view(bool)


def _build_array(arrow_type: Any, data: np.ndarray, missing_mask: np.ndarray | None) -> Any:
    """Return an Arrow array of a fixed-width type whose data buffer is `data`."""
    values = np.packbits(data, bitorder="little") if data.dtype == bool else np.ascontiguousarray(data)
    validity = None if missing_mask is None else pa.py_buffer(np.packbits(~missing_mask, bitorder="little"))
    return pa.Array.from_buffers(arrow_type, len(data), [validity, pa.py_buffer(values)])


def _widen_decimal_type(arrow_type: Any) -> Any:
    """Return the equivalent decimal type of at least 128 bits, whose values consist of 64-bit limbs."""
    return arrow_type if arrow_type.byte_width >= 16 else pa.decimal128(arrow_type.precision, arrow_type.scale)


def _build_decimal_array(arrow_type: Any, data: np.ndarray, missing_mask: np.ndarray | None) -> Any:
    """Return a decimal array from its unscaled integers. This is the inverse of `_read_unscaled_decimals`."""
    wide_type = _widen_decimal_type(arrow_type)
    limbs = np.empty((len(data), wide_type.byte_width // 8), np.uint64)
    for limb in range(limbs.shape[1]):
        if data.dtype == object:
            limbs[:, limb] = (data >> 64 * limb) & (2**64 - 1)
        else:
            limbs[:, limb] = data >> min(64 * limb, 63)  # the upper limbs extend the sign
    return _build_array(wide_type, limbs, missing_mask).cast(arrow_type)


def _read_unscaled_decimals(array: Any, missing_mask: np.ndarray | None) -> np.ndarray:
    """Return the unscaled integers of a decimal array, as int64 if all of them fit and otherwise as Python integers."""
    array = array.cast(_widen_decimal_type(array.type))
    limb_count = array.type.byte_width // 8
    limbs = np.frombuffer(
        array.buffers()[_DATA_BUFFER], np.int64, count=limb_count * len(array), offset=8 * limb_count * array.offset
    ).reshape(-1, limb_count)
    if missing_mask is not None:
        limbs = np.where(missing_mask[:, None], 0, limbs)
    if (limbs[:, 1:] == limbs[:, :1] >> 63).all():  # the upper limbs only extend the sign
        return limbs[:, 0].copy()
    integers = limbs[:, -1].astype(object)
    for limb in reversed(range(limb_count - 1)):
        integers = integers << 64 | limbs[:, limb].view(np.uint64).astype(object)
    return integers
