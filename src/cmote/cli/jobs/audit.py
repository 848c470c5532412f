"""Audit the synthetic rows of a resampling job, from a sample collected while they are written."""

from collections.abc import Iterable, Iterator

import numpy as np
import polars as pl

from cmote._constraints.table_rules import AUTO, list_rules
from cmote._io.table_file import INPUT_ROW_INDEX
from cmote._tables.column_selection import merge_column_selections
from cmote._tables.dispatch import open_unchecked_table
from cmote._tables.labels import EncodedLabels
from cmote._tables.source import DataSource, InMemorySource, make_sample_indices
from cmote._tables.stream_source import BatchSource
from cmote._utils.param_validation import ColumnSelection
from cmote.cli.jobs.resample import ResampleJob
from cmote.evaluation._audit import AuditResult, audit_synthetic_rows, encode_source

# The sample has at most this many cells, unless that would be fewer rows than the minimum.
_MAX_SAMPLE_CELLS = 4_000_000
_MIN_SAMPLE_ROWS = 2000


class AuditSampleCollector:
    """Collects the synthetic rows of a job's output, or an evenly spaced sample of them, and audits them."""

    def __init__(self, job: ResampleJob) -> None:
        self._job = job
        self._column_names = job.file.schema.names()
        max_row_count = max(_MAX_SAMPLE_CELLS // len(self._column_names), _MIN_SAMPLE_ROWS)
        self._sample_indices = make_sample_indices(job.synthetic_count, max_row_count)  # among the synthetic rows
        self._sample_frames: list[pl.DataFrame] = []
        self._sample_parents: list[np.ndarray] = []
        self._synthetic_count = 0

    def collect(self, batches: Iterable[pl.DataFrame]) -> Iterator[pl.DataFrame]:
        """Yield `batches` unchanged, and store the sampled synthetic rows of each."""
        for batch in batches:
            synthetic_indices = batch[INPUT_ROW_INDEX].is_null().arg_true()
            offset = self._synthetic_count
            self._synthetic_count += len(synthetic_indices)
            start, stop = self._sample_indices.searchsorted([offset, self._synthetic_count])
            row_indices = synthetic_indices[self._sample_indices[start:stop] - offset]
            self._sample_frames.append(pl.DataFrame([batch[name].gather(row_indices) for name in self._column_names]))
            self._sample_parents.append(np.column_stack([each.gather(row_indices) for each in self._job.batch_lineage]))
            yield batch

    def run_audit(self) -> AuditResult:
        """Compare the collected rows with the input file. Call this after `collect` is exhausted."""
        if not self._synthetic_count:
            return AuditResult(0)
        samplers = self._job.samplers
        source = self._open_input()
        sample = pl.concat(self._sample_frames)
        class_codes = EncodedLabels(sample.drop_in_place(self._job.file.target)).recode(source.classes)
        carry: ColumnSelection = None
        for sampler in samplers:
            carry = merge_column_selections(
                "carry", sampler.get_passthrough_columns(source), carry, source.column_names
            )
        encoded = encode_source(source, samplers[0].categorical_features, carry, samplers[0].keep)
        rules = [AUTO, *(rule for sampler in samplers for rule in list_rules(sampler.rules))]
        parents = np.concatenate(self._sample_parents)
        return audit_synthetic_rows(
            encoded, open_unchecked_table(sample), class_codes, self._synthetic_count, rules, parents
        )

    def _open_input(self) -> DataSource:
        """Return the job's input rows as a data source, which is streamed if the job was."""
        job = self._job
        file = job.file
        if job.is_streaming:
            return BatchSource(file.iter_batches, self._column_names, file.target, job.thread_pool, job.report_progress)
        features = file.read_all().clone()
        labels = EncodedLabels(features.drop_in_place(file.target))
        return InMemorySource(open_unchecked_table(features), labels, job.thread_pool)
