"""Limits on input files. Readers check them before they build the table, so that a refusal is quick."""

from pathlib import Path

MAX_LINE_BYTES = 16 << 20
MAX_COLUMN_COUNT = 100_000
_MAX_EXPANSION_RATIO = 250
_UNCHECKED_EXPANSION_BYTES = 256 << 20


def check_column_limit(column_count: int, location: Path | str) -> None:
    """Raise ValueError if the file or line `location` has too many columns."""
    if column_count > MAX_COLUMN_COUNT:
        raise ValueError(f"{location} has more than {MAX_COLUMN_COUNT:,} columns, which is the limit")


def check_expansion_limit(path: Path, expanded_bytes: int, compressed_bytes: int) -> None:
    """Raise ValueError if the content of the compressed file `path` is both large and extremely repetitive."""
    if expanded_bytes > max(_UNCHECKED_EXPANSION_BYTES, _MAX_EXPANSION_RATIO * compressed_bytes):
        raise ValueError(
            f"{path} expands to over {_UNCHECKED_EXPANSION_BYTES >> 20} MiB and over {_MAX_EXPANSION_RATIO} times its "
            "size, which is the limit; pass the table as an uncompressed text file"
        )
