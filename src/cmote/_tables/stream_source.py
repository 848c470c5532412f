"""Data sources that do not fit in memory: a stream of polars or pyarrow batches, each including the target column."""

from abc import abstractmethod
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np

from cmote._tables.base import Table
from cmote._tables.column_selection import HIDDEN_PREFIX
from cmote._tables.dispatch import open_unchecked_table
from cmote._tables.labels import EncodedLabels, MissingLabelsError, argsort_labels
from cmote._tables.source import (
    Chunk,
    DataSource,
    ProgressCallback,
    ignore_progress,
    make_class_mask,
    make_sample_indices,
    split_into_chunks,
)
from cmote._utils.memory import require_memory
from cmote._utils.parallel import ThreadPool

# Pairs of the source index of a batch's first row, and the batch.
type Batches = Iterable[tuple[int, Any]]

_BYTES_PER_LOADED_CELL = 40  # the row itself, its coordinates and the neighbor search's copies
_MAX_CLASS_COUNT = 100_000


class StreamSource(DataSource):
    """A source that is read again for every scan. A subclass provides the batches by implementing `map_batches`.

    Attributes
    ----------
    columns : list of str
        The names of all columns of a batch, including the target and hidden columns.
    target : str
        The name of the label column.
    loaded_frame : object
        All columns of the rows that the last call of `load_classes` or `load_rows` selected.
    max_loaded_cells : int
        The limit on rows × columns for `load_classes`.
    """

    scan_cost = 2500
    max_loaded_cells = 200_000_000

    def __init__(
        self,
        columns: Sequence[str],
        target: str,
        thread_pool: ThreadPool,
        progress: ProgressCallback = ignore_progress,
    ) -> None:
        self.columns = list(columns)
        self.target = target
        self.thread_pool = thread_pool
        self.progress = progress
        self.column_names: list[str] = [name for name in columns if _is_feature(name, target)]

        results = list(self.map_batches("Counting classes", partial(_count_labels, target), [target]))
        if missing := [entry for _, entries in results for entry in entries]:
            missing_counts, first_rows = zip(*missing, strict=True)
            raise MissingLabelsError(sum(missing_counts), min(first_rows))
        counts: Counter[Any] = sum((partition_counts for partition_counts, _ in results), Counter())
        if not counts:
            raise ValueError("The table has no rows.")
        labels = list(counts)
        self.classes = [labels[index] for index in argsort_labels(labels)]
        self.counts = np.array([counts[label] for label in self.classes])

    @abstractmethod
    def map_batches[Result](
        self, stage: str, task: Callable[[Batches, ThreadPool], Result], columns: Sequence[str] | None = None
    ) -> Iterable[Result]:
        """Call `task` on the non-empty batches of each partition, and return the results in row order.

        Only `columns` need to be read, if they are given.
        """

    def scan[Result](self, stage: str, task: Callable[[Iterable[Chunk], ThreadPool], Result]) -> Iterable[Result]:
        # The closure may be sent to a cluster, so it must not capture `self`.
        target = self.target
        classes = self.classes

        def run_on_chunks(batches: Batches, thread_pool: ThreadPool) -> Result:
            return task(iter_chunks(batches, target, classes, thread_pool), thread_pool)

        return self.map_batches(stage, run_on_chunks)

    def load_classes(self, codes: Sequence[int]) -> tuple[np.ndarray, np.ndarray, Table]:
        self._check_fits_in_memory(int(self.counts[list(codes)].sum()))
        indices = self._load_selected_rows(partial(_find_class_rows, codes, self.target, self.classes))
        row_codes = _encode_target(self.loaded_frame, self.target, self.classes)
        return indices, row_codes, _open_features(self.loaded_frame, self.target)

    def load_rows(self, indices: np.ndarray) -> Table:
        self._load_selected_rows(partial(_to_batch_indices, indices))
        return _open_features(self.loaded_frame, self.target)

    def load_sample(self) -> tuple[np.ndarray, Table]:
        return make_sample_indices(self.row_count), _open_features(self._sample_frame, self.target)

    def _check_fits_in_memory(self, row_count: int) -> None:
        """Raise an error if `row_count` minority rows exceed `max_loaded_cells` or the free memory."""
        description = f"The {row_count:,} rows of the minority classes"
        remedy = "To oversample fewer classes, name them in sampling_strategy."
        cell_count = row_count * len(self.column_names)
        if cell_count > self.max_loaded_cells:
            raise ValueError(
                f"{description} have {cell_count:,} cells; at most {self.max_loaded_cells:,} can be loaded. {remedy}"
            )
        require_memory(cell_count * _BYTES_PER_LOADED_CELL, description, remedy)

    def _load_selected_rows(self, select_rows: Callable[[int, Any], np.ndarray]) -> np.ndarray:
        """Collect the rows `select_rows(start, batch)` of each batch in `loaded_frame`; return their source indices.

        The same scan collects the rows for `load_sample`.
        """
        sample_indices = make_sample_indices(self.row_count)

        def collect_rows(batches: Batches, _: ThreadPool) -> list[tuple[np.ndarray, Any, Any]]:
            results = []
            for start, batch in batches:
                rows = select_rows(start, batch)
                sample_rows = _to_batch_indices(sample_indices, start, batch)
                results.append((start + rows, _copy_rows(batch, rows), _copy_rows(batch, sample_rows)))
            return results

        results = [result for partition in self.map_batches("Gathering rows", collect_rows) for result in partition]
        indices, selected_frames, sample_frames = zip(*results, strict=True)
        self.loaded_frame = _concat_contiguous(selected_frames)
        self._sample_frame = _concat_contiguous(sample_frames)
        return np.concatenate(indices)


class BatchSource(StreamSource):
    """A local stream. Each call of `batches(columns)` yields polars frames from the first row; None is all columns."""

    def __init__(
        self,
        batches: Callable[[Any], Iterable[Any]],
        columns: Sequence[str],
        target: str,
        thread_pool: ThreadPool,
        progress: ProgressCallback = ignore_progress,
    ) -> None:
        self.batches = batches
        self._expected_row_count = 0  # unknown until the base class has counted the labels
        super().__init__(columns, target, thread_pool, progress)
        self._expected_row_count = self.row_count

    def map_batches[Result](
        self, stage: str, task: Callable[[Batches, ThreadPool], Result], columns: Sequence[str] | None = None
    ) -> Iterable[Result]:
        return [task(self.iter_batches(stage, columns), self.thread_pool)]

    def iter_batches(self, stage: str, columns: Sequence[str] | None = None) -> Iterator[tuple[int, Any]]:
        """Yield (start, batch) for each non-empty batch. Raise ValueError at the end if the row count has changed."""
        start = 0
        for batch in self.batches(columns):
            self.progress(stage, start, self._expected_row_count)
            if len(batch):
                yield start, batch
            start += len(batch)
        if self._expected_row_count not in (0, start):
            raise ValueError(
                f"The input changed while it was read: it had {self._expected_row_count:,} rows, and now {start:,}."
            )


def iter_chunks(batches: Batches, target: str, classes: list[Any], thread_pool: ThreadPool) -> Iterator[Chunk]:
    """Yield the chunks of each batch, with the `target` column encoded as indices into `classes`."""
    for start, batch in batches:
        table = _open_features(batch, target)
        yield from split_into_chunks(table, _encode_target(batch, target, classes), start, thread_pool)


def _to_batch_indices(indices: np.ndarray, start: int, batch: Any) -> np.ndarray:
    """Return those of the ascending source `indices` that lie in `batch`, relative to its first row `start`."""
    first, stop = indices.searchsorted([start, start + len(batch)])
    return indices[first:stop] - start


def _find_class_rows(codes: Sequence[int], target: str, classes: list[Any], start: int, batch: Any) -> np.ndarray:
    """Return the indices within `batch` of the rows of the classes `codes`."""
    return make_class_mask(_encode_target(batch, target, classes), codes, len(classes)).nonzero()[0]


def _concat_contiguous(frames: Sequence[Any]) -> Any:
    """Concatenate `frames` into contiguous memory. One Arrow chunk per batch would slow every later read and pickle."""
    frame: Any = nw.concat([nw.from_native(frame, eager_only=True) for frame in frames]).to_native()
    return frame.rechunk() if hasattr(frame, "rechunk") else frame.combine_chunks()


def _is_feature(name: str, target: str) -> bool:
    """Return whether the column `name` is neither `target` nor a hidden column, whose name has HIDDEN_PREFIX."""
    return name != target and not name.startswith(HIDDEN_PREFIX)


def _open_features(batch: Any, target: str) -> Table:
    """Return `batch` as a table, without the target and the hidden columns."""
    frame = nw.from_native(batch, eager_only=True)
    indices = [index for index, name in enumerate(frame.columns) if _is_feature(name, target)]
    return open_unchecked_table(frame[:, indices].to_native())


def _copy_rows(batch: Any, rows: np.ndarray) -> Any:
    """Return a deep copy of `rows`. polars' string views would otherwise keep the whole batch in memory."""
    if hasattr(batch, "to_arrow"):
        return type(batch)(batch[rows].to_arrow(), schema=batch.schema)
    return batch.take(rows)


def _encode_target(batch: Any, target: str, classes: list[Any]) -> np.ndarray:
    """Return each row's index into `classes`. A label that is not in `classes` raises KeyError."""
    return EncodedLabels(batch[target]).recode(classes)


def _count_labels(target: str, batches: Batches, _: ThreadPool) -> tuple[Counter[Any], list[tuple[int, int]]]:
    """Return the row count of each label, and (count, first source index) for each batch with missing labels."""
    counts: Counter[Any] = Counter()
    missing = []
    for start, batch in batches:
        try:
            counts.update(EncodedLabels(batch[target]).get_class_counts())
        except MissingLabelsError as error:
            missing.append((error.count, start + error.first_row))
        if len(counts) > _MAX_CLASS_COUNT:
            raise ValueError(
                f"Unknown label type: {target!r} has over {_MAX_CLASS_COUNT:,} distinct values; expected class labels."
            )
    return counts, missing
