"""Execute a sampling plan batch by batch, on a source that is not in memory."""

from typing import Any

import narwhals.stable.v2 as nw
import numpy as np

from cmote._sampling.interpolation import Interpolator
from cmote._sampling.output_assembly import generate_frame
from cmote._sampling.plan import RowSelection, SamplingPlan
from cmote._tables.stream_source import StreamSource, iter_chunks
from cmote._utils.chunking import make_chunk_slices
from cmote._utils.parallel import ThreadPool

_BATCH_CELLS = 1 << 21


class StreamingExecutor:
    """A plan together with its parent rows but without its source, so that it can be sent to cluster workers.

    Attributes
    ----------
    synthetic_count : int
        The number of synthetic rows.
    passthrough_values : dict
        The parent rows' values in each non-feature column, such as the target. Synthetic rows copy their seed's.
    """

    def __init__(self, plan: SamplingPlan, source: StreamSource) -> None:
        self.plan = plan
        self.columns = source.columns
        self.target = source.target
        self.classes = source.classes
        self.synthetic_count = plan.synthetic.row_count if plan.synthetic else 0
        passthrough_names = set(source.columns) - set(source.column_names) if self.synthetic_count else ()
        self.passthrough_values = {name: source.loaded_frame[name] for name in passthrough_names}

    def select_rows(self, start: int, frame: Any, thread_pool: ThreadPool) -> RowSelection:
        """Return the rows to keep, by index within `frame`, a batch whose first row has index `start` in the source."""
        chunks = list(iter_chunks([(start, frame)], self.target, self.classes, thread_pool))
        return self.plan.select_rows(chunks, thread_pool.map)

    def split_batches(self, rows: range | None = None) -> list[range]:
        """Split a range of synthetic rows, by default all of them, into batches of bounded memory size."""
        if rows is None:
            rows = range(self.synthetic_count)
        batch_size = max(_BATCH_CELLS // len(self.columns), 1)
        return [rows[batch] for batch in make_chunk_slices(len(rows), batch_size)]

    def generate_batch(self, rows: range, thread_pool: ThreadPool) -> tuple[Any, np.ndarray]:
        """Return synthetic rows as a frame like the source's, and their partners' indices in `passthrough_values`."""
        assert self.plan.synthetic
        interpolator = Interpolator(self.plan.synthetic, rows, thread_pool)
        frames = [nw.from_native(generate_frame(interpolator), eager_only=True)]
        for name, values in self.passthrough_values.items():
            frames.append(nw.from_native(values, series_only=True)[interpolator.seeds].alias(name).to_frame())
        partners = self.plan.synthetic.source_indices.searchsorted(interpolator.parents[:, 1])
        frame = nw.concat(frames, how="horizontal")
        column_indices = {name: index for index, name in enumerate(frame.columns)}
        return frame[:, [column_indices[name] for name in self.columns]].to_native(), partners
