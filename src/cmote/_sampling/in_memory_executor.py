"""Execute a sampling plan on a table in memory, and compose the results of consecutive plans."""

from typing import Any, NamedTuple

import numpy as np

from cmote._sampling.interpolation import Interpolator
from cmote._sampling.output_assembly import append_synthetic_rows
from cmote._sampling.plan import SamplingPlan
from cmote._tables.dispatch import open_table
from cmote._tables.labels import EncodedLabels
from cmote._tables.source import DataSource, InMemorySource
from cmote._utils.memory import require_memory

_INDEX_BYTES_PER_ROW = 40  # a synthetic row's parent indices and label, and their copies


class ResampleResult(NamedTuple):
    """The output of a plan: the selected input rows, then the synthetic rows.

    Attributes
    ----------
    rows : array-like
        The output rows, in the input's container type.
    source_indices : ndarray of shape (n_output_rows,)
        Each row's index in the input; for a synthetic row, its seed's.
    parents : ndarray of shape (n_synthetic_rows, 2)
        The indices in the input of each synthetic row's seed and partner.
    weights : ndarray of shape (n_output_rows,) or None
        The sample weights, if the plan has any.
    total_count : int
        The number of input rows plus all rows that were generated, including any that were removed later.
    surviving_indices : ndarray of shape (n_output_rows,) or None
        Each row's index among those `total_count` rows, or None if no row was removed.
    """

    rows: Any
    source_indices: np.ndarray
    parents: np.ndarray
    weights: np.ndarray | None
    total_count: int
    surviving_indices: np.ndarray | None

    def get_removed_indices(self) -> np.ndarray:
        """Return the indices of the removed rows among the input rows followed by all generated rows."""
        if self.surviving_indices is None:
            return np.empty(0, np.int64)
        return (np.bincount(self.surviving_indices, minlength=self.total_count) == 0).nonzero()[0]

    def to_source(self, input_source: InMemorySource) -> InMemorySource:
        """Return this result as the source for a further plan, with labels taken from `input_source`."""
        labels = EncodedLabels(input_source.labels.take(self.source_indices))
        return InMemorySource(open_table(self.rows), labels, input_source.thread_pool, input_source.progress)

    def compose(self, later: ResampleResult) -> ResampleResult:
        """Return `later`, whose input was this result, with its indices mapped to this result's input.

        A parent that is itself synthetic is replaced by its seed.
        """
        row_count = len(self.source_indices)
        first_synthetic = row_count - len(self.parents)
        total_count = self.total_count + later.total_count - row_count
        selected = later.source_indices[: len(later.source_indices) - len(later.parents)]
        selected_parents = self.parents[selected[selected >= first_synthetic] - first_synthetic]
        parents = np.concatenate([selected_parents, self.source_indices[later.parents]])
        weights = later.weights
        if self.weights is not None:
            weights = self.weights[later.source_indices] * (1 if weights is None else weights)
        surviving_indices = np.arange(row_count) if self.surviving_indices is None else self.surviving_indices
        surviving_indices = np.append(surviving_indices, np.arange(self.total_count, total_count))
        if later.surviving_indices is not None:
            surviving_indices = surviving_indices[later.surviving_indices]
        source_indices = self.source_indices[later.source_indices]
        return ResampleResult(later.rows, source_indices, parents, weights, total_count, surviving_indices)


def execute_plan(plan: SamplingPlan, source: InMemorySource) -> ResampleResult:
    """Select and generate the rows that `plan` describes. The result never shares memory with the input."""
    table = source.table
    synthetic_count = plan.synthetic.row_count if plan.synthetic else 0
    total_count = source.row_count + synthetic_count
    source_indices = np.arange(total_count)
    weights = surviving_indices = None
    if plan.row_selector or not plan.synthetic:  # An empty plan also takes this path, which copies the table.
        selected_indices, weights = plan.select_rows(source.chunks, source.thread_pool.map)
        surviving_indices = np.append(selected_indices, source_indices[table.row_count :])
        source_indices = surviving_indices.copy()
        table = table.take(selected_indices)
    if not plan.synthetic:
        no_parents = np.empty((0, 2), np.int64)
        return ResampleResult(table.native, source_indices, no_parents, weights, total_count, surviving_indices)
    interpolator = Interpolator(plan.synthetic, range(synthetic_count), source.thread_pool)
    rows = append_synthetic_rows(table, interpolator)
    source_indices[table.row_count :] = interpolator.parents[:, 0]
    if weights is not None:
        weights = np.append(weights, np.ones(synthetic_count))
    return ResampleResult(rows, source_indices, interpolator.parents, weights, total_count, surviving_indices)


def require_output_memory(source: DataSource, synthetic_count: int) -> None:
    """Raise MemoryError if an in-memory result with `synthetic_count` synthetic rows would not fit."""
    if isinstance(source, InMemorySource) and synthetic_count:
        value_bytes = (source.row_count + synthetic_count) * source.table.row_bytes
        required_bytes = value_bytes + synthetic_count * _INDEX_BYTES_PER_ROW
        remedy = "Request fewer with sampling_strategy, or stream a file through `cmote resample`."
        require_memory(required_bytes, f"The result, with {synthetic_count:,} new rows,", remedy)
