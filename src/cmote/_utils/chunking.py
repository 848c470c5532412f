"""Splitting a number of items into consecutive chunks."""


def ceil_divide(numerator: int, denominator: int) -> int:
    """Return the quotient, rounded up.

    >>> ceil_divide(7, 2)
    4
    """
    return -(-numerator // denominator)


def make_chunk_ranges(item_count: int, chunk_size: int) -> list[range]:
    """Return consecutive ranges of at most `chunk_size` indices that cover `range(item_count)`.

    >>> make_chunk_ranges(5, 3)
    [range(0, 3), range(3, 5)]
    """
    return [range(start, min(start + chunk_size, item_count)) for start in range(0, item_count, chunk_size)]


def make_chunk_slices(item_count: int, chunk_size: int) -> list[slice]:
    """Return the chunks of `make_chunk_ranges` as slices."""
    return [slice(chunk.start, chunk.stop) for chunk in make_chunk_ranges(item_count, chunk_size)]
