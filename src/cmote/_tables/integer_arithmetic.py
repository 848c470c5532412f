"""Arithmetic on integers of any width that avoids float64, which would drop the low digits of values above 2**53."""

from fractions import Fraction
from functools import cache
from typing import Any, NamedTuple

import numpy as np

_MAX_EXACT_FLOAT_INTEGER = 2**53
_ROUNDING_MARGIN_SHIFT = 51  # `abs(x) >> 51` exceeds the error of rounding the integer x to float64
_UINT64_BIAS = 2**63
_SIGN_BIT = np.uint64(2**63)


def compute_difference(a: Any, b: Any) -> Any:
    """Return b − a as a float, exact if it is small. The operands are halved first, so int64 cannot overflow."""
    return 2.0 * ((b >> 1) - (a >> 1)) + ((b & 1) - (a & 1))


def _is_uint64(dtype: np.dtype) -> bool:
    return dtype.kind == "u" and dtype.itemsize == 8  # in either byte order


class IntegerFormat(NamedTuple):
    """How a column's signed integers represent its values: value = (integer + bias) / ticks_per_unit.

    `min_value` and `max_value` are the limits of those integers.
    """

    min_value: int
    max_value: int
    bias: int = 0
    ticks_per_unit: int | Fraction = 1

    @classmethod
    @cache
    def from_dtype(cls, dtype: np.dtype) -> IntegerFormat:
        """Return the format of `to_signed(values)` for values of an integer or boolean dtype."""
        if dtype.kind == "b":
            return cls(0, 1)
        bias = _UINT64_BIAS if _is_uint64(dtype) else 0
        limits = np.iinfo(dtype)
        return cls(limits.min - bias, limits.max - bias, bias)

    def to_integer_bounds(self, low: float, high: float, origin: int) -> list[int]:
        """Convert bounds relative to `origin` to stored integers, rounding inwards where float64 has lost digits."""
        shift = int(origin * self.ticks_per_unit) - self.bias
        bounds = []
        for bound, inward_sign in (low, 1), (high, -1):
            ticks = round(Fraction(bound) * self.ticks_per_unit)
            ticks += inward_sign * (abs(ticks) >> _ROUNDING_MARGIN_SHIFT)
            bounds.append(min(max(ticks + shift, self.min_value), self.max_value))
        return bounds


def to_signed(values: np.ndarray) -> np.ndarray:
    """Convert integers to int64, preserving their order: uint64 is shifted down by 2**63. Python integers are kept."""
    if _is_uint64(values.dtype):
        return (values ^ _SIGN_BIT).view(np.int64)
    return values if values.dtype == object else values.astype(np.int64, copy=False)


def store_signed(values: np.ndarray, out: np.ndarray) -> None:
    """Assign `values` to `out`, undoing `to_signed` for the dtype of `out`."""
    out[...] = values.view(np.uint64) ^ _SIGN_BIT if _is_uint64(out.dtype) else values


def exceeds_float_precision(values: np.ndarray) -> bool:
    """Return whether any of the integers `values` is beyond the range in which float64 is exact."""
    if values.itemsize != 8 or values.size == 0:
        return False
    return max(-int(values.min()), int(values.max())) > _MAX_EXACT_FLOAT_INTEGER


def choose_origin(values: np.ndarray, ticks_per_unit: int | Fraction = 1) -> int:
    """Return the value to subtract from an integer column so that float64 keeps its values distinct; usually 0."""
    minimum = int(values.min()) // ticks_per_unit if len(values) and values.itemsize == 8 else 0
    return minimum if abs(minimum) > _MAX_EXACT_FLOAT_INTEGER else 0


def subtract_origin(values: np.ndarray, origin: int) -> np.ndarray:
    """Return values − origin, subtracting before the conversion to float. With origin 0, return `values` itself."""
    if origin == 0:
        return values
    if values.dtype.kind == "f":
        return values - float(origin)
    signed_origin = origin - (_UINT64_BIAS if _is_uint64(values.dtype) else 0)
    integers = to_signed(values)
    if not -(2**63) <= signed_origin < 2**63:
        integers = integers.astype(object)
    return np.asarray(compute_difference(signed_origin, integers), np.float64)
