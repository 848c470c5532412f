"""Resample an open file, in memory if it is small and streamed if it is large. Both give identical rows."""

from collections import Counter
from collections.abc import Hashable, Iterable, Iterator, Sequence
from functools import partial, reduce
from typing import Any

import numpy as np
import polars as pl

from cmote._io.table_file import INPUT_ROW_INDEX, DtypeKind, TableFile, get_dtype_kind, select_columns
from cmote._preprocessing.identifiers import find_identifier_names
from cmote._sampling.in_memory_executor import ResampleResult
from cmote._tables.column_selection import (
    HIDDEN_PREFIX,
    PROVENANCE_COLUMNS,
    WEIGHT_COLUMN,
    WEIGHT_COLUMN_CONFLICT_MESSAGE,
)
from cmote._tables.dispatch import open_table
from cmote._tables.labels import EncodedLabels
from cmote._tables.source import DataSource, InMemorySource, ProgressCallback
from cmote._utils.parallel import ThreadPool
from cmote.base import BaseSampler
lazy from cmote._sampling.streaming_executor import StreamingExecutor
lazy from cmote._tables.stream_source import BatchSource

# Internal columns that track each row's lineage through a chain of samplers.
_SOURCE_INDEX = f"{HIDDEN_PREFIX}origin"  # the row's index in the input or, for a synthetic row, that of its seed
_PARTNER_INDEX = f"{HIDDEN_PREFIX}partner"  # the index in the input of a synthetic row's partner
_WEIGHT_FACTOR = f"{HIDDEN_PREFIX}weight"  # the product of the weights that the samplers assigned
_LINEAGE_COLUMNS = (_SOURCE_INDEX, _PARTNER_INDEX, _WEIGHT_FACTOR)
_NO_PARTNER = -1  # marks a row from the input


class ResampleJob:
    """Applies a chain of samplers to a file. The constructor fits each sampler on the output of the previous one.

    Attributes
    ----------
    batches
        An iterator over the output rows, with the column INPUT_ROW_INDEX for `write_table`.
    is_streaming
        Whether the file is processed in batches instead of being loaded.
    is_weighted
        Whether the samplers assign weights, which the output has in WEIGHT_COLUMN.
    input_class_counts, synthetic_count
        The number of input rows in each class, and the number of rows that the samplers generate.
    output_class_counts, retained_count
        The number of output rows in each class, and the number of input rows in the output. Both are final only once
        `batches` is exhausted.
    batch_lineage : tuple of two Series
        For each row of the latest batch, the input row indices of its seed and of its partner.
    """

    def __init__(
        self,
        samplers: Sequence[BaseSampler],
        file: TableFile,
        provenance: bool,
        in_memory: bool,
        report_progress: ProgressCallback,
    ) -> None:
        if provenance and (conflicts := [name for name in PROVENANCE_COLUMNS if name in file.schema]):
            raise ValueError(f"The input already has a column {conflicts[0]!r}, which --provenance would add.")
        self.samplers = samplers
        self.file = file
        self.provenance = provenance
        self.report_progress = report_progress
        self.is_streaming = file.is_large and not in_memory
        self.thread_pool = ThreadPool(samplers[0].n_jobs)
        if self.is_streaming:
            _check_streaming_support(samplers)
        self.is_weighted = False
        self.input_class_counts: dict[Any, int] = {}
        self.synthetic_count = 0
        self.output_class_counts: Counter[Any] = Counter()
        self.retained_count = 0
        self.batch_lineage: tuple[pl.Series, ...] = ()
        frames = self._resample_streaming() if self.is_streaming else self._resample_in_memory()
        self.batches = map(self._finalize_batch, frames)
        if self.is_weighted and WEIGHT_COLUMN in file.schema and not _has_valid_weight_column(file):
            raise ValueError(WEIGHT_COLUMN_CONFLICT_MESSAGE)

    def _resample_in_memory(self) -> Iterable[pl.DataFrame]:
        """Load the file and run all samplers. Returns the output, with lineage columns, as a single batch."""
        features = self.file.read_all().clone()
        labels = EncodedLabels(features.drop_in_place(self.file.target))
        self.input_class_counts = labels.get_class_counts()
        source = InMemorySource(open_table(features), labels, self.thread_pool, self.report_progress)
        identifiers = self._find_shared_identifiers(source)
        source.clear_cache()  # the first sampler may encode the categories differently
        results: list[ResampleResult] = []
        for sampler in self.samplers:
            if results:
                source = results[-1].to_source(source)
            source.identifiers = identifiers
            results.append(sampler.resample_source(source))
        result = reduce(ResampleResult.compose, results)
        self.synthetic_count = result.total_count - len(labels.codes)
        self.is_weighted = result.weights is not None
        frame = result.rows
        frame.insert_column(self.file.schema.names().index(self.file.target), labels.take(result.source_indices))
        retained_count = len(result.source_indices) - len(result.parents)
        partner_indices = np.append(np.full(retained_count, _NO_PARTNER), result.parents[:, 1])
        return [_append_lineage(frame, result.source_indices, partner_indices, result.weights)]

    def _resample_streaming(self) -> Iterable[pl.DataFrame]:
        """Fit all samplers by scanning the file. Returns lazy output batches with lineage columns."""
        iter_batches = self._iter_input_batches
        column_names = [*self.file.schema.names(), *_LINEAGE_COLUMNS]
        for sampler_index, sampler in enumerate(self.samplers):
            source = BatchSource(iter_batches, column_names, self.file.target, self.thread_pool, self.report_progress)
            if sampler_index == 0:
                self.input_class_counts = dict(zip(source.classes, source.counts.tolist(), strict=True))
                identifiers = self._find_shared_identifiers(source)
            source.identifiers = identifiers
            plan = sampler.make_plan(sampler.encode_source(source))
            self.is_weighted |= plan.is_weighted
            if plan.synthetic:
                self.synthetic_count += plan.synthetic.row_count
            iter_batches = partial(self._iter_resampled_batches, StreamingExecutor(plan, source), source)
        return iter_batches(None)

    def _find_shared_identifiers(self, source: DataSource) -> list[Hashable]:
        """Return the input's identifier columns if a later sampler needs them, because resampling can hide them."""
        is_needed = any(sampler.needs_distances for sampler in self.samplers[1:])
        return find_identifier_names(source) if is_needed else []

    def _iter_input_batches(self, columns: Sequence[str] | None) -> Iterator[pl.DataFrame]:
        """Yield the file's batches with `columns`, or by default with all columns and the lineage columns."""
        start = 0
        for frame in self.file.iter_batches(columns):
            if not columns:
                source_indices = np.arange(start, start + frame.height)
                frame = _append_lineage(frame, source_indices, np.full(frame.height, _NO_PARTNER), None)
            start += frame.height
            yield frame

    def _iter_resampled_batches(
        self, executor: StreamingExecutor, source: BatchSource, columns: Sequence[str] | None
    ) -> Iterator[pl.DataFrame]:
        """Yield one sampler's output, with `columns` or all columns: the retained rows, then the synthetic ones."""
        for start, frame in source.iter_batches("Copying rows"):
            if executor.plan.row_selector:
                row_indices, weights = executor.select_rows(start, frame, self.thread_pool)
                frame = frame[row_indices]
                if weights is not None:
                    frame = frame.with_columns(frame[_WEIGHT_FACTOR] * pl.Series(weights))
            yield select_columns(frame, columns) if columns else frame
        for row_range in executor.split_batches():
            self.report_progress("Writing new rows", row_range.start, executor.synthetic_count)
            frame, partners = executor.generate_batch(row_range, self.thread_pool)
            frame = frame.with_columns(executor.passthrough_values[_SOURCE_INDEX][partners].alias(_PARTNER_INDEX))
            yield select_columns(frame, columns) if columns else frame

    def _finalize_batch(self, frame: pl.DataFrame) -> pl.DataFrame:
        """Update the output counts, and replace the lineage columns by weights, provenance and INPUT_ROW_INDEX."""
        frame = frame.clone()
        source_indices, partner_indices, weights = map(frame.drop_in_place, _LINEAGE_COLUMNS)
        self.batch_lineage = source_indices, partner_indices
        is_synthetic = partner_indices >= 0
        self.output_class_counts.update(EncodedLabels(frame[self.file.target]).get_class_counts())
        self.retained_count += frame.height - int(is_synthetic.sum())
        if self.is_weighted:
            if WEIGHT_COLUMN in frame:
                weights = weights * frame[WEIGHT_COLUMN]
            frame = frame.with_columns(weights.alias(WEIGHT_COLUMN))
        if self.provenance:
            columns = (is_synthetic, source_indices.set(~is_synthetic, None), partner_indices.set(~is_synthetic, None))
            frame = frame.hstack([values.alias(name) for name, values in zip(PROVENANCE_COLUMNS, columns, strict=True)])
        return frame.hstack([source_indices.set(is_synthetic, None).alias(INPUT_ROW_INDEX)])


def _check_streaming_support(samplers: Sequence[BaseSampler]) -> None:
    """Raise ValueError if a sampler cannot process a streamed file."""
    for sampler in samplers:
        if sampler.needs_memory:
            raise ValueError(
                f"{type(sampler).__name__} requires the whole table in memory, but a file of this size is streamed. "
                "Pass --in-memory to load it, or choose another method."
            )
        sampler.check_streaming_support()


def _has_valid_weight_column(file: TableFile) -> bool:
    """Return whether the file's WEIGHT_COLUMN is numeric or boolean, and is not the target."""
    kind = get_dtype_kind(file.schema[WEIGHT_COLUMN])
    return file.target != WEIGHT_COLUMN and kind in (DtypeKind.NUMBER, DtypeKind.BOOLEAN)


def _append_lineage(
    frame: pl.DataFrame, source_indices: np.ndarray, partner_indices: np.ndarray, weights: np.ndarray | None
) -> pl.DataFrame:
    """Append the lineage columns, each of shape (n_rows,). The default weight is 1."""
    columns = (source_indices, partner_indices, np.ones(len(source_indices)) if weights is None else weights)
    return frame.hstack([pl.Series(name, values) for name, values in zip(_LINEAGE_COLUMNS, columns, strict=True)])
