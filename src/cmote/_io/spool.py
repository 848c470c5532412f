"""A sequence of dataframes that spills to disk when it grows large."""

import io
import tempfile
import threading
from collections.abc import Iterator
from contextlib import ExitStack
from typing import IO

import polars as pl

from cmote._io.table_file import LARGE_TABLE_BYTES

_STRING_VIEW_BYTES = 16  # per string; polars' estimated_size omits them


class FrameSpool:
    """An append-only sequence of frames that can be iterated repeatedly, also from several threads.

    Once `byte_count`, the in-memory size of all frames, exceeds LARGE_TABLE_BYTES, they move to a temporary file that
    is closed with `resources`. The file is anonymous, so it is removed even if the process is killed.
    """

    def __init__(self, resources: ExitStack) -> None:
        self.byte_count = 0
        self._resources = resources
        self._read_lock = threading.Lock()
        self._buffered_frames: list[pl.DataFrame] = []
        self._file: IO[bytes] | None = None
        self._extents: list[tuple[int, int]] = []  # the offset and length of each frame in the file

    def append(self, frame: pl.DataFrame) -> None:
        """Add a frame, and spill all buffered frames if the spool is over the size limit."""
        self._buffered_frames.append(frame)
        self.byte_count += estimate_frame_bytes(frame)
        if self.byte_count <= LARGE_TABLE_BYTES:
            return
        try:
            if self._file is None:
                self._file = self._resources.enter_context(tempfile.TemporaryFile())  # noqa: SIM115
            while self._buffered_frames:
                offset = self._file.seek(0, io.SEEK_END)
                self._buffered_frames.pop(0).rechunk().write_ipc(self._file, compression="uncompressed")
                self._extents.append((offset, self._file.seek(0, io.SEEK_END) - offset))
        except OSError as error:
            raise OSError(
                f"cannot write a temporary copy of the table to {tempfile.gettempdir()} "
                f"(set TMPDIR to use another directory): {error}"
            ) from None

    def __iter__(self) -> Iterator[pl.DataFrame]:
        yield from self._buffered_frames
        for offset, length in self._extents:
            assert self._file is not None
            with self._read_lock:
                self._file.seek(offset)
                data = self._file.read(length)
            yield pl.read_ipc(data)

    def clear(self) -> None:
        """Remove all frames."""
        self.byte_count = 0
        self._buffered_frames = []
        self._extents = []
        if self._file is not None:
            self._file.truncate(0)


def estimate_frame_bytes(frame: pl.DataFrame) -> int:
    """Return the approximate size of `frame` in memory."""
    return int(frame.estimated_size()) + _STRING_VIEW_BYTES * frame.height * frame.dtypes.count(pl.String())
