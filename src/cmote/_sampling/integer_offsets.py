"""Differences and offsets of int64 values that cannot overflow, for use in kernels and in Python."""

from typing import Any

from numba.extending import register_jitable

from cmote._tables import integer_arithmetic

# Registered here, so that opening a table does not import numba.
compute_difference = register_jitable(integer_arithmetic.compute_difference)


@register_jitable
def add_offset(start: Any, offset: float) -> Any:
    """Return the integer nearest to start + offset. The offset is added in halves, because it may exceed int64."""
    half = round(offset / 2)
    return start + half + half + round(offset - 2.0 * half)


@register_jitable
def add_clipped_offset(start: Any, offset: float, low: Any, high: Any) -> Any:
    """Return `add_offset(start, offset)` clipped to [low, high].

    The bounds may have been rounded inwards, so they are extended to include `start`.
    """
    if offset <= compute_difference(start, low):
        return min(low, start)
    if offset >= compute_difference(start, high):
        return max(high, start)
    return add_offset(start, offset)
