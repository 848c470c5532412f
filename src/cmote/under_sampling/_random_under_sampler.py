"""Random undersampling, with exact counts and without holding the table in memory."""

import math
from functools import partial

import numpy as np

from cmote._preprocessing.column_roles import ColumnRoles
from cmote._preprocessing.column_statistics import map_reduce
from cmote._tables.source import Chunk, DataSource, InMemorySource
from cmote.base import BOOLEAN, EncodedSource, RandomStream, RowSelection, RowSelector, UnderSampler, method, setting
from cmote.under_sampling._top_k import make_class_keep_selector

# Half-width, in standard deviations, of the first window in which a cutoff is searched around its expected value.
_WINDOW_HALF_WIDTH = 4
_WINDOW_GROWTH_FACTOR = 4


@method
class RandomUnderSampler(UnderSampler):
    """Undersample by keeping a uniformly random subset of each class.

    Parameters
    ----------
    replacement : bool, default=False
        Whether to sample with replacement, so that a row may be kept more than once.

    Examples
    --------
    >>> from cmote import RandomUnderSampler
    >>> X, y = [[1], [2], [3], [4]], [0, 0, 0, 1]
    >>> RandomUnderSampler(random_state=0).fit_resample(X, y)[1]
    [0, 1]
    """

    replacement: bool = setting(False, BOOLEAN)

    needs_distances = False

    def _fate(self, encoded: EncodedSource, counts: dict[int, int], stream: RandomStream) -> RowSelector:
        """Return a selector that keeps, in each class of `counts`, the rows with the lowest uniform draws."""
        source = encoded.source
        if isinstance(source, InMemorySource):  # no column is read, but an unknown column name is still an error
            ColumnRoles.from_params(source.table, self.categorical_features, self.carry)
        draw_rng = stream.spawn("lots")  # the string is hashed into the seed
        if self.replacement:
            return self._sample_with_replacement(source, draw_rng, stream.spawn("repeats").to_generator())
        return partial(_select_below_cutoffs, draw_rng, _find_cutoffs(source, counts, draw_rng))

    def _sample_with_replacement(
        self, source: DataSource, draw_rng: RandomStream, generator: np.random.Generator
    ) -> RowSelector:
        """Return a selector for a bootstrap sample of each targeted class, including one that keeps its size.

        The multiplicities are independent of which rows are sampled. They are drawn first, and are then assigned to a
        sample without replacement.
        """
        counts = {source.classes.index(label): count for label, count in self.sampling_strategy_.items()}
        multiplicities = {
            code: np.unique(generator.integers(source.counts[code], size=count), return_counts=True)[1]
            for code, count in counts.items()
        }
        distinct_counts = {code: len(repeats) for code, repeats in multiplicities.items()}
        cutoffs = _find_cutoffs(source, distinct_counts, draw_rng)

        def sample_chunk(chunk: Chunk) -> list[np.ndarray]:
            rows = _select_below_cutoffs(draw_rng, cutoffs, chunk).indices
            return [np.array([rows + chunk.start, chunk.codes[rows]])]

        indices, codes = np.hstack(map_reduce(source, "Selecting rows", sample_chunk, list.__add__))
        selected_indices = [indices[codes == code].repeat(repeats) for code, repeats in multiplicities.items()]
        return make_class_keep_selector(source, counts, selected_indices)


def _select_below_cutoffs(draw_rng: RandomStream, cutoffs: np.ndarray, chunk: Chunk) -> RowSelection:
    """Return the rows of `chunk` whose uniform draw is at most the cutoff of their class."""
    return RowSelection((chunk.draw_uniform(draw_rng) <= cutoffs.take(chunk.codes)).nonzero()[0])


def _find_cutoffs(
    source: DataSource, counts: dict[int, int], draw_rng: RandomStream, window_scale: int = 1
) -> np.ndarray:
    """Return, for each class, the cutoff at or below which exactly `counts[code]` of its uniform draws lie.

    A class that is not in `counts` has the cutoff 1. The scan stores only the draws in a window around the expected
    cutoff, and is repeated with a wider window if the cutoff lies outside it.
    """
    class_sizes = source.counts.tolist()
    class_count = len(class_sizes)
    cutoffs = np.ones(class_count)
    cutoffs[[code for code, count in counts.items() if count == 0]] = -1
    partial_counts = {code: count for code, count in counts.items() if 0 < count < class_sizes[code]}
    if not partial_counts:
        return cutoffs
    window_starts = np.zeros(class_count)
    window_stops = np.zeros(class_count)
    for code, count in partial_counts.items():
        half_width = window_scale * _WINDOW_HALF_WIDTH * (math.sqrt(count) + 1)
        window_starts[code] = (count - half_width) / class_sizes[code]
        window_stops[code] = (count + half_width) / class_sizes[code]

    def scan_chunk(chunk: Chunk) -> list[tuple[np.ndarray, ...]]:
        """Return the number of draws below the window's end by class, and the draws and class codes in the window."""
        draws = chunk.draw_uniform(draw_rng)
        rows = (draws < window_stops.take(chunk.codes)).nonzero()[0]
        draws = draws[rows]
        codes = chunk.codes[rows]
        is_in_window = draws >= window_starts.take(codes)
        return [(np.bincount(codes, minlength=class_count), draws[is_in_window], codes[is_in_window])]

    results = map_reduce(source, "Selecting rows", scan_chunk, list.__add__)
    chunk_counts, chunk_draws, chunk_codes = zip(*results, strict=True)
    counts_below_stop = np.sum(chunk_counts, axis=0)
    window_draws = np.concatenate(chunk_draws)
    window_codes = np.concatenate(chunk_codes)
    for code, count in partial_counts.items():
        class_draws = np.sort(window_draws[window_codes == code])
        excess_count = counts_below_stop[code] - count
        if not 0 <= excess_count < len(class_draws):
            return _find_cutoffs(source, counts, draw_rng, _WINDOW_GROWTH_FACTOR * window_scale)
        cutoffs[code] = class_draws[-1 - excess_count]
    return cutoffs
