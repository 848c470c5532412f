"""Streaming selection of the lowest-scoring rows of each class, in memory proportional to the number selected."""

from collections.abc import Callable, Iterable, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from cmote._tables.source import Chunk, DataSource, make_class_mask
from cmote._utils.parallel import ThreadPool
from cmote.base import RowSelection, RowSelector, make_keep_selector


class ScoredIndices(NamedTuple):
    """Ascending row indices into the source, and the score of each row."""

    indices: np.ndarray
    scores: np.ndarray


def select_lowest(batches: Sequence[ScoredIndices], count: int) -> ScoredIndices:
    """Return the `count` rows with the lowest scores in consecutive `batches`. Ties go to the earlier row."""
    indices = np.concatenate([np.empty(0, int), *(batch.indices for batch in batches)])
    scores = np.concatenate([np.empty(0), *(batch.scores for batch in batches)])
    if not 0 < count < len(scores):
        return ScoredIndices(indices[:count], scores[:count])
    cutoff = np.partition(scores, count - 1)[count - 1]
    keep_mask = scores < cutoff
    tied_rows = (scores == cutoff).nonzero()[0]
    keep_mask[tied_rows[: count - np.count_nonzero(keep_mask)]] = True
    return ScoredIndices(indices[keep_mask], scores[keep_mask])


def select_lowest_by_class(
    source: DataSource, counts: dict[int, int], score_chunk: Callable[[Chunk, int, ThreadPool], ScoredIndices]
) -> list[ScoredIndices]:
    """Return the `counts[code]` lowest-scoring rows of each class code, in the order of `counts`, in one scan.

    `score_chunk(chunk, code, thread_pool)` scores the chunk's rows of one class. It may omit ineligible rows.
    """
    if not counts:
        return []

    def select_in_partition(chunks: Iterable[Chunk], thread_pool: ThreadPool) -> dict[int, ScoredIndices]:
        buffers: dict[int, list[ScoredIndices]] = {code: [] for code in counts}
        for chunk in chunks:
            for code, batches in buffers.items():
                batches.append(score_chunk(chunk, code, thread_pool))
                if sum(len(batch.scores) for batch in batches) > 2 * counts[code]:
                    batches[:] = [select_lowest(batches, counts[code])]
        return {code: select_lowest(batches, counts[code]) for code, batches in buffers.items()}

    selected = {code: select_lowest([], 0) for code in counts}
    for partition in source.scan("Selecting rows", select_in_partition):
        selected = {code: select_lowest([selected[code], partition[code]], count) for code, count in counts.items()}
    return list(selected.values())


def make_class_keep_selector(
    source: DataSource, codes: Iterable[int], selected_indices: Iterable[np.ndarray] = ()
) -> RowSelector:
    """Return a selector that keeps only `selected_indices` of the classes `codes`, and all rows of other classes."""
    indices = np.sort(np.concatenate([np.empty(0, np.int64), *selected_indices]))
    return partial(_select_rows, list(codes), len(source.classes), make_keep_selector(indices))


def _select_rows(codes: list[int], class_count: int, keep_selector: RowSelector, chunk: Chunk) -> RowSelection:
    """Return the rows of `chunk` that `keep_selector` selects or whose class is not among `codes`."""
    other_class_rows = (~make_class_mask(chunk.codes, codes, class_count)).nonzero()[0]
    return RowSelection(np.sort(np.append(other_class_rows, keep_selector(chunk).indices)))
