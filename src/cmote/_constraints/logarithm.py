"""Logarithms that compile to SIMD instructions. Without AVX-512, `np.log` on float64 is several times slower."""

import math

import numpy as np

from cmote._utils.jit import jit_no_alloc

_MANTISSA_BIT_COUNT = 52
_SQRT_HALF_BITS = int(np.float64(math.sqrt(0.5)).view(np.int64))
_INFINITY_BITS = int(np.float64(math.inf).view(np.int64))
_MIN_NORMAL_BITS = 1 << _MANTISSA_BIT_COUNT
_LOG_2 = math.log(2)
# log(m) = 2 × (r + r³/3 + r⁵/5 + ...) for r = (m − 1) / (m + 1). The coefficients, from the highest power down:
_SERIES = tuple(2 / power for power in range(15, 0, -2))


def compute_log_magnitudes(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return log(abs(values)) to 13 digits, and the minimum of abs(values) along axis 1, ignoring NaN.

    The logarithm of zero, of a subnormal number and of a non-finite value is NaN.
    """
    logarithms = np.empty(values.shape)
    min_magnitudes = np.empty(len(values))
    _fill_log_magnitudes(values, logarithms, min_magnitudes.view(np.int64))
    return logarithms, min_magnitudes


@jit_no_alloc(fastmath={"contract"})
def _fill_log_magnitudes(values: np.ndarray, out: np.ndarray, min_magnitude_bits: np.ndarray) -> None:
    """Write the results of `compute_log_magnitudes`. The bits of non-negative floats sort as the floats do."""
    for column in range(len(values)):
        min_bits = np.int64(_INFINITY_BITS)
        for row in range(values.shape[1]):
            bits = np.float64(abs(values[column, row])).view(np.int64)
            min_bits = bits if bits < min_bits else min_bits
            exponent = (bits - _SQRT_HALF_BITS) >> _MANTISSA_BIT_COUNT
            mantissa = np.int64(bits - (exponent << _MANTISSA_BIT_COUNT)).view(np.float64)  # in [√½, √2)
            ratio = (mantissa - 1) / (mantissa + 1)
            series = 0.0
            for coefficient in _SERIES:
                series = series * (ratio * ratio) + coefficient
            is_normal = (bits >= _MIN_NORMAL_BITS) & (bits < _INFINITY_BITS)
            out[column, row] = np.int32(exponent) * _LOG_2 + ratio * series if is_normal else np.nan
        min_magnitude_bits[column] = min_bits
