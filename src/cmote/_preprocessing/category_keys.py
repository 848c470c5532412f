"""The canonical key that identifies a category, however a program or a file format represents it."""

import ast
import re
from collections.abc import Hashable
from contextlib import suppress
from datetime import datetime
from decimal import Decimal
from unicodedata import normalize
from uuid import UUID

import numpy as np

BOOLEAN_TEXTS = {"true": 1, "false": 0, "yes": 1, "no": 0}
ISO_DATE_PATTERN = r"\d{4}-\d\d-\d\d(?:[T ]\d\d:\d\d(?::\d\d(?:\.\d+)?)?(?:Z|[+-]\d\d(?::?\d\d)?)?)?"

_UUID_BYTE_COUNT = 16
_MAX_FLOAT32 = float(np.finfo(np.float32).max)
# An exponent must have a sign, because "12E3" is more often a product code than a number. A decimal comma is
# accepted only in a whole number such as "101,0", because "1,2" can be a list and "1,000" a thousand.
_REPRESENTATIONS = re.compile(
    r"(?P<number>[+-]?(?:\d{1,40}(?:\.\d{0,40}|,00?)?|\.\d{1,40})(?:[eE][+-]\d{1,2})?)"
    r"|(?P<uuid>[0-9a-fA-F]{8}(?:-?[0-9a-fA-F]{4}){3}-?[0-9a-fA-F]{12})"
    rf"|(?P<date>{ISO_DATE_PATTERN})"
    r"""|(?P<bytes>b'(?:[^'\\]|\\[tnr'\\]|\\x[0-9a-f]{2})*'|b"(?:[^"\\]|\\[tnr\\]|\\x[0-9a-f]{2})*")""",
    re.ASCII,
)


def make_canonical_key(value: str | float) -> Hashable:
    """Return a key that is equal for all representations of one category. Letter case stays significant.

    `value` is a number, or the `str` of any other object.

    >>> [make_canonical_key(value) for value in ("01067", "101.0", "Yes", " web ", float(np.float32(0.1)))]
    [1067, 101, 1, 'web', 0.1]
    """
    if not isinstance(value, str):
        return _canonicalize_number(value)
    text = normalize("NFKC", value).strip()  # unifies decomposed accents and full-width letters
    if match := _REPRESENTATIONS.fullmatch(text):
        with suppress(ValueError, SyntaxError):  # such as a 13th month, which stays text
            return _parse_representation(match.lastgroup, text)
    return BOOLEAN_TEXTS.get(text.lower(), text)


def _parse_representation(group_name: str | None, text: str) -> Hashable:
    """Return the key of a `text` that matches the group `group_name` of `_REPRESENTATIONS`."""
    match group_name:
        case "number":
            number = Decimal(text.replace(",", "."))
            return int(number) if number == int(number) else _canonicalize_number(float(number))
        case "uuid":
            return UUID(text)
        case "date":
            return datetime.fromisoformat(text)
    content = ast.literal_eval(text)  # Arrow and Parquet store a UUID as bytes
    return UUID(bytes=content) if len(content) == _UUID_BYTE_COUNT else make_canonical_key(content.decode())


def _canonicalize_number(number: float) -> float:
    """Return the shortest decimal form of a fraction that was widened from float32, and any other number unchanged."""
    is_float32 = isinstance(number, float) and abs(number) < _MAX_FLOAT32 and float(np.float32(number)) == number
    return float(str(np.float32(number))) if is_float32 else number
