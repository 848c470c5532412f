"""`DataSource`: labeled rows that are scanned in chunks, from memory, from a file or on a cluster.

All access to the majority class goes through `DataSource.scan`, and the partial results merge to the same value
for any chunk boundaries. One implementation of a sampler therefore serves all three kinds of source.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from functools import cached_property
from typing import Any

import numpy as np

from cmote._tables.base import ColumnEncodings, Table
from cmote._tables.labels import EncodedLabels
from cmote._utils.chunking import ceil_divide, make_chunk_slices
from cmote._utils.jit import jit_no_alloc
from cmote._utils.parallel import ThreadPool
from cmote._utils.random import RandomStream

# Called with the name of the stage, the number of rows done and the total number of rows.
type ProgressCallback = Callable[[str, int, int], None]

_MIN_CELLS_PER_THREAD = 1 << 17
_SAMPLE_ROW_COUNT = 1000
_GOLDEN_RATIO_MULTIPLIER = 40_503  # 2**16 divided by the golden ratio


def ignore_progress(stage: str, completed_count: int, total_count: int) -> None:
    """Do nothing. This is the default `ProgressCallback`."""


class Chunk:
    """Consecutive rows of a source, with cached values that are derived from them.

    Attributes
    ----------
    table : Table
        The table or batch that contains the rows.
    rows : slice
        The rows within `table`.
    start : int
        The index of the first row in the source.
    codes : ndarray of shape (n_rows,)
        The class code of each row.
    norms : ndarray of shape (n_rows,) or None
        The rows' norms, once the sphere projection has computed them.
    """

    def __init__(self, table: Table, rows: slice, start: int, codes: np.ndarray) -> None:
        self.table = table
        self.rows = rows
        self.start = start
        self.codes = codes
        self.norms: np.ndarray | None = None
        self._cached_values: Any = None

    def draw_uniform(self, rng: RandomStream) -> np.ndarray:
        """Return a random number in [0, 1) for each row, which depends only on `rng` and the row's source index."""
        return rng.uniform(range(self.start, self.start + len(self.codes)))

    def to_values(self, encodings: ColumnEncodings) -> Any:
        """Return `Table.to_values` for the rows. It may be cached, so `encodings` must not change between calls."""
        if self._cached_values is not None:
            return self._cached_values
        values = self.table.to_values(encodings, self.rows)
        if self.table.should_cache_values:
            self._cached_values = values
        return values


def split_into_chunks(table: Table, codes: np.ndarray, start: int, thread_pool: ThreadPool) -> list[Chunk]:
    """Split `table`, whose first row has the source index `start`, into chunks of about equal length."""
    chunk_count = ceil_divide(table.row_count, table.get_chunk_row_count())
    max_task_count = table.row_count * len(table.column_names) // _MIN_CELLS_PER_THREAD
    if max_task_count > 1 and not table.is_sparse:
        # Round up to a multiple of the thread count, unless that makes the chunks too small.
        rounded_count = ceil_divide(chunk_count, thread_pool.thread_count) * thread_pool.thread_count
        chunk_count = min(rounded_count, max(max_task_count, chunk_count))
    chunk_size = ceil_divide(table.row_count, max(chunk_count, 1)) or 1
    slices = make_chunk_slices(table.row_count, chunk_size)
    return [Chunk(table, rows, start + rows.start, codes[rows]) for rows in slices]


class DataSource(ABC):
    """Labeled rows. Chunks cache their encoded values, so a source must be used with only one feature space.

    Attributes
    ----------
    classes : list
        The distinct labels, sorted. A class code is an index into this list.
    counts : ndarray of shape (n_classes,)
        The number of rows of each class.
    column_names : sequence
        The names of the columns other than the target.
    identifiers : sequence
        The names of the identifier columns that were detected before an earlier sampler changed the rows.
    scan_cost : int
        The number of neighbor queries that take about as long as the overhead of one scan.
    thread_pool : ThreadPool
    progress : ProgressCallback
    """

    classes: list[Any]
    counts: np.ndarray
    column_names: Sequence[Hashable]
    identifiers: Sequence[Hashable] = ()
    scan_cost = 400
    thread_pool: ThreadPool
    progress: ProgressCallback = staticmethod(ignore_progress)

    @cached_property
    def row_count(self) -> int:
        return sum(self.counts.tolist())

    @abstractmethod
    def scan[Result](self, stage: str, task: Callable[[Iterable[Chunk], ThreadPool], Result]) -> Iterable[Result]:
        """Call `task` on the chunks of each partition, possibly on another machine, and return the results in order.

        `stage` names the scan in progress reports.
        """

    @abstractmethod
    def load_classes(self, codes: Sequence[int]) -> tuple[np.ndarray, np.ndarray, Table]:
        """Return the source indices, class codes and table of all rows of the classes `codes`, in source order."""

    @abstractmethod
    def load_rows(self, indices: np.ndarray) -> Table:
        """Return the rows at `indices`, which must be ascending."""

    @abstractmethod
    def load_sample(self) -> tuple[np.ndarray, Table]:
        """Return `make_sample_indices(row_count)` and those rows. Call `load_classes` or `load_rows` first."""


class InMemorySource(DataSource):
    """A `table` and its `labels`, both in memory."""

    def __init__(
        self,
        table: Table,
        labels: EncodedLabels,
        thread_pool: ThreadPool,
        progress: ProgressCallback = ignore_progress,
    ) -> None:
        labels.check_row_count(table.row_count)
        self.table = table
        self.labels = labels
        self.thread_pool = thread_pool
        self.progress = progress
        self.classes = labels.classes
        self.counts = labels.counts
        self.column_names = table.column_names
        self.clear_cache()

    def clear_cache(self) -> None:
        """Recreate the chunks, which frees their cached values, and the sample. They can be as large as the table."""
        self.chunks = split_into_chunks(self.table, self.labels.codes, 0, self.thread_pool)
        self._sample: tuple[np.ndarray, Table] | None = None

    def scan[Result](self, stage: str, task: Callable[[Iterable[Chunk], ThreadPool], Result]) -> Iterable[Result]:
        def iter_with_progress() -> Iterator[Chunk]:
            for chunk in self.chunks:
                self.progress(stage, chunk.start, self.table.row_count)
                yield chunk

        return [task(iter_with_progress(), self.thread_pool)]

    def load_classes(self, codes: Sequence[int]) -> tuple[np.ndarray, np.ndarray, Table]:
        indices = make_class_mask(self.labels.codes, codes, len(self.classes)).nonzero()[0]
        return indices, self.labels.codes[indices], self.table.take(indices)

    def load_rows(self, indices: np.ndarray) -> Table:
        return self.table.take(indices)

    def load_sample(self) -> tuple[np.ndarray, Table]:
        if self._sample is None:
            indices = make_sample_indices(self.table.row_count)
            self._sample = indices, self.table if len(indices) == self.table.row_count else self.table.take(indices)
        return self._sample


def make_sample_indices(row_count: int, sample_size: int = _SAMPLE_ROW_COUNT) -> np.ndarray:
    """Return up to `sample_size` ascending row indices, one from each of as many equal intervals.

    The offsets within the intervals are deterministic but irregular, so they do not align with a periodic table.
    """
    if row_count <= sample_size:
        return np.arange(row_count)
    indices = np.empty(sample_size, np.int64)
    _fill_sample_indices(row_count, indices)
    return indices


@jit_no_alloc
def _fill_sample_indices(row_count: int, out: np.ndarray) -> None:
    """Write one index from each of `len(out)` equal intervals of `range(row_count)`."""
    start = 0
    for interval in range(len(out)):
        stop = (interval + 1) * row_count // len(out)
        fraction = interval * interval * _GOLDEN_RATIO_MULTIPLIER & 0xFFFF  # in units of 2**-16
        out[interval] = start + (fraction * (stop - start) >> 16)
        start = stop


def find_absent(indices: np.ndarray, other_indices: np.ndarray) -> np.ndarray:
    """Return the positions in `indices` of the entries that are not in `other_indices`. Both must be ascending."""
    out = np.empty(len(indices), np.int64)
    return out[: _fill_absent(indices, other_indices, out)]


@jit_no_alloc
def _fill_absent(indices: np.ndarray, other_indices: np.ndarray, out: np.ndarray) -> int:
    """Write the result of `find_absent` to the start of `out`, and return its length."""
    count = other_position = 0
    for position in range(len(indices)):
        while other_position < len(other_indices) and other_indices[other_position] < indices[position]:
            other_position += 1
        out[count] = position
        count += other_position == len(other_indices) or other_indices[other_position] != indices[position]
    return count


def make_class_mask(codes: np.ndarray, selected_codes: Sequence[int], class_count: int) -> np.ndarray:
    """Return `np.isin(codes, selected_codes)`, computed faster for codes below `class_count`."""
    if len(selected_codes) == 1:
        return codes == selected_codes[0]
    is_selected = np.zeros(class_count, bool)
    is_selected[list(selected_codes)] = True
    return is_selected.take(codes)
