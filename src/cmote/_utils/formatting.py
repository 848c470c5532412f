"""Formatting counts and lists for messages."""

from collections.abc import Sequence


def format_count(count: int, noun: str) -> str:
    """Return the count with thousands separators, followed by `noun` in the singular or plural.

    >>> format_count(1, "row"), format_count(1200, "row")
    ('1 row', '1,200 rows')
    """
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def format_list(texts: Sequence[str], max_items: int) -> str:
    """Join the first `max_items` texts with commas, and count the rest.

    >>> format_list(["a", "b", "c"], 2)
    'a, b and 1 more'
    """
    remainder = f" and {len(texts) - max_items:,} more" if len(texts) > max_items else ""
    return ", ".join(texts[:max_items]) + remainder


def format_names(names: Sequence[object], max_items: int | None = 5) -> str:
    """Join the reprs of the first `max_items` names, or of all if it is None.

    >>> print(format_names(["age", 7]))
    'age', 7
    """
    return format_list(list(map(repr, names)), len(names) if max_items is None else max_items)
