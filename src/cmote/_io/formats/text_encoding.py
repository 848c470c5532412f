"""Decompress and transcode text files to UTF-8 for reading, and reverse that for writing."""

import codecs
import gzip
import io
import sys
import tempfile
import zipfile
import zlib
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import IO

import chardet

from cmote._io.extensions import STANDARD_STREAM, FileFormat, is_compressed, is_gzipped, is_zipped
from cmote._io.limits import MAX_LINE_BYTES, check_expansion_limit
from cmote._io.table_file import FileDialect, ReadOptions, Severity

_CHUNK_BYTES = 1 << 20
_GZIP_LEVEL = 3
_GZIP_WBITS = 16 + zlib.MAX_WBITS  # selects the gzip container
_CANDIDATE_ENCODINGS = ["ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "gb18030", "big5"]
_CANDIDATE_ENCODINGS += [f"cp{code_page}" for code_page in (874, 932, 949, *range(1250, 1258))]


def open_text(options: ReadOptions, file_format: FileFormat) -> tuple[IO[bytes], FileDialect, int]:
    """Return the file as a seekable UTF-8 stream after any byte-order mark, its dialect so far, and its line count."""
    stream = _open_decompressed(options)
    head = stream.read(_CHUNK_BYTES)
    stream.seek(0)
    encoding = options.encoding or chardet.detect(head, include_encodings=_CANDIDATE_ENCODINGS)["encoding"] or "utf-8"
    try:
        "".encode(encoding)  # unlike codecs.lookup, this rejects codecs that are not text encodings
    except LookupError:
        raise ValueError(f"unknown encoding {encoding!r}") from None
    encoding = codecs.lookup(encoding).name.removesuffix("-sig").replace("ascii", "utf-8")
    if encoding != "utf-8" and not options.encoding:
        options.add_note(f"read the text as {encoding}; if that is wrong, pass --encoding", Severity.WARNING)
    has_line_feeds = b"\n" in head
    if encoding != "utf-8" or (b"\r" in head and not has_line_feeds):
        stream = _transcode_to_utf_8(stream, encoding, options, translate_newlines=not has_line_feeds)
    first_line = stream.readline(_CHUNK_BYTES)
    newline = "\r\n" if first_line.endswith(b"\r\n") else "\n"
    dialect = FileDialect(
        file_format, encoding=encoding, has_bom=first_line.startswith(codecs.BOM_UTF8), newline=newline
    )
    line_count = _count_lines(stream)
    stream.seek(len(codecs.BOM_UTF8) if dialect.has_bom else 0)
    return stream, dialect, line_count


def _count_lines(stream: IO[bytes]) -> int:
    """Return the number of line feeds in `stream`. Raises ValueError if a line is longer than MAX_LINE_BYTES."""
    stream.seek(0)
    line_count = 0
    while chunk := stream.read(_CHUNK_BYTES):
        line_count += chunk.count(b"\n")
        line_end = stream.readline(MAX_LINE_BYTES + 1)
        if len(chunk) - chunk.rfind(b"\n") - 1 + len(line_end) > MAX_LINE_BYTES:
            raise ValueError(f"line {line_count + 1} is longer than {MAX_LINE_BYTES >> 20} MiB, which is the limit")
        line_count += line_end.endswith(b"\n")
    return line_count


def decode_lines(lines: Iterable[bytes], first_line: int = 1) -> Iterator[str]:
    """Decode `lines` lazily, or raise a ValueError that names the invalid line. The first has number `first_line`."""
    for line_number, line in enumerate(lines, first_line):
        try:
            yield line.decode()
        except UnicodeDecodeError:
            raise ValueError(f"line {line_number} is not UTF-8 text; pass the file's encoding to --encoding") from None


def write_text(stream: IO[bytes], path: Path, chunks: Iterable[bytes], encoding: str = "utf-8") -> None:
    """Write UTF-8 `chunks` to `stream` in `encoding`, gzip-compressed if `path` ends in .gz."""
    if encoding != "utf-8":
        chunks = codecs.iterencode(codecs.iterdecode(chunks, "utf-8"), encoding)
    # A GzipFile left open by Ctrl-C would write to the closed stream when it is garbage-collected.
    compressor = zlib.compressobj(_GZIP_LEVEL, wbits=_GZIP_WBITS) if is_gzipped(path) else None
    for chunk in chunks:
        stream.write(compressor.compress(chunk) if compressor else chunk)
    if compressor:
        stream.write(compressor.flush())


def _open_decompressed(options: ReadOptions) -> IO[bytes]:
    """Return the input as a seekable binary stream. Compressed files and pipes are copied to a temporary file."""
    path = options.path
    stream: IO[bytes] = (
        sys.stdin.buffer if path == STANDARD_STREAM else options.resources.enter_context(path.open("rb"))
    )
    if path.is_file() and not is_compressed(path):
        return stream
    copy = options.resources.enter_context(tempfile.TemporaryFile())  # noqa: SIM115
    try:
        content: IO[bytes] | gzip.GzipFile = gzip.GzipFile(fileobj=stream) if is_gzipped(path) else stream
        content = _open_only_member(stream, path) if is_zipped(path) else content
        while copy.write(content.read(_CHUNK_BYTES)):
            if content is not stream:
                check_expansion_limit(path, copy.tell(), stream.tell())
    except (EOFError, zlib.error, gzip.BadGzipFile, zipfile.BadZipFile, RuntimeError) as error:
        compression = "zip" if is_zipped(path) else "gzip"
        raise ValueError(f"{path} is a truncated or corrupt {compression} file: {error}") from None
    copy.seek(0)
    return copy


def _open_only_member(stream: IO[bytes], path: Path) -> IO[bytes]:
    """Open the single file in a zip archive, ignoring directories and macOS metadata."""
    archive = zipfile.ZipFile(stream)
    names = [name for name in archive.namelist() if not name.startswith("__MACOSX/") and not name.endswith("/")]
    if len(names) != 1:
        raise ValueError(f"{path} contains {len(names)} files instead of 1; extract it and pass the table's path")
    return archive.open(names[0])


def _transcode_to_utf_8(stream: IO[bytes], encoding: str, options: ReadOptions, translate_newlines: bool) -> IO[bytes]:
    """Return a temporary UTF-8 copy of `stream`, optionally with carriage returns converted to line feeds."""
    copy = options.resources.enter_context(tempfile.TemporaryFile())  # noqa: SIM115
    try:
        with io.TextIOWrapper(stream, encoding, newline=None if translate_newlines else "") as text:
            while chunk := text.read(_CHUNK_BYTES):
                copy.write(chunk.encode())
    except UnicodeError:
        raise ValueError(f"{options.path} is not {encoding} text; pass its encoding to --encoding") from None
    copy.seek(0)
    return copy
