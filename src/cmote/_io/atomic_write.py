"""Validate input and output paths, and write files atomically."""

import os
import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from os import PathLike
from pathlib import Path

from cmote._io.extensions import STANDARD_STREAM

_MAX_STEM_LENGTH = 40  # keeps the temporary file's name within the file system's limit


def check_input_path(path: Path) -> None:
    """Raise FileNotFoundError unless `path` exists or is "-"."""
    if path != STANDARD_STREAM and not path.expanduser().exists():
        raise FileNotFoundError(f"file not found: {path}")


def check_output_path(path: str | PathLike[str], input_path: str | PathLike[str] | None, force: bool) -> None:
    """Raise if `path` is not writable, would modify `input_path`, or exists and `force` is false.

    Commands call this first, so that a bad path fails before any long computation.
    """
    path = Path(path).expanduser()
    if path == STANDARD_STREAM:
        return
    real_path = Path(os.path.realpath(path))
    if not real_path.parent.is_dir():
        raise FileNotFoundError(f"cannot write {path}: directory {real_path.parent} does not exist")
    if input_path is not None:
        _check_input_is_preserved(path, real_path, Path(input_path).expanduser())
    if real_path.exists() and not real_path.is_file():
        raise OSError(f"cannot write {path}: it is {'a directory' if real_path.is_dir() else 'not a regular file'}")
    if real_path.exists() and not force:
        raise FileExistsError(f"{path} already exists; pass --force to replace it")
    if not os.access(real_path.parent, os.W_OK):
        raise PermissionError(f"cannot write {path}: no write permission in {real_path.parent}")


def _check_input_is_preserved(path: Path, real_path: Path, input_path: Path) -> None:
    """Raise ValueError if `path`, which resolves to `real_path`, is an input file or is inside the input directory."""
    if input_path == STANDARD_STREAM or not input_path.exists():
        return
    ancestors = (*real_path.parents, *path.parent.resolve().parents, path.parent)
    if any(directory.samefile(input_path) for directory in ancestors):
        raise ValueError(f"{path} is inside the input directory; choose another output path")
    input_files = input_path.rglob("*") if input_path.is_dir() else [input_path]
    if real_path.exists() and any(file.exists() and real_path.samefile(file) for file in input_files):
        raise ValueError(f"{path} is the input file; choose another output path")


def write_html(path: str | PathLike[str], html: str, force: bool) -> None:
    """Write an HTML document atomically, in UTF-8."""
    with write_atomically(path, force) as temporary_path:
        # The title can be a file name, which need not be valid Unicode.
        temporary_path.write_text(html, encoding="utf-8", errors="replace")


@contextmanager
def write_atomically(path: str | PathLike[str], force: bool = False) -> Iterator[Path]:
    """Yield a temporary path that is renamed to `path` if the block succeeds, and deleted otherwise.

    The temporary file is hidden, is in the same directory as `path`, and has the same suffix.
    """
    check_output_path(path, None, force)
    real_path = Path(os.path.realpath(Path(path).expanduser()))
    stem = real_path.stem[:_MAX_STEM_LENGTH]
    temporary_path = real_path.with_name(f".{stem}.{secrets.token_hex(4)}.partial{Path(path).suffix}")
    try:
        # A replaced file keeps its permissions, and its new content is private until they are applied.
        mode = real_path.stat().st_mode & 0o777 if real_path.exists() else None
        temporary_path.touch(0o666 if mode is None else 0o600, exist_ok=False)
        yield temporary_path
        if mode is not None:
            temporary_path.chmod(mode)
        check_output_path(path, None, force)  # another process may have created it in the meantime
        temporary_path.replace(real_path)
    except OSError as error:
        if error.strerror and error.filename in (None, str(temporary_path)):
            raise OSError(error.errno, f"cannot write {path}: {error.strerror}") from None
        raise
    finally:
        temporary_path.unlink(missing_ok=True)
