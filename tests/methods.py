"""Custom samplers, written as a user of `cmote.base` would write them."""

import numpy as np

from cmote.base import COUNT, Recipe, RowSelection, Sampler, UnderSampler, method, setting


@method
class SafeSMOTE(Sampler):
    """SMOTE whose seeds are the rows with a same-class nearest neighbor."""

    k_neighbors: int = setting(5, COUNT)

    def _recipe(self, minority):
        is_safe = ~minority.is_enemy(minority.neighbors(1).ids[:, 0])
        seeds = minority.seeds_or_all(is_safe, "no row is safe")
        return Recipe(seeds, minority.partners(self.k_neighbors, seeds))


class EveryThirdRowSampler(UnderSampler):
    """Keeps the majority rows whose index is a multiple of 3, with weight 3, and all other rows with weight 1."""

    is_weighted = True

    def _fate(self, encoded, counts, stream):
        majority_code = encoded.source.counts.argmax()

        def select_rows(chunk):
            is_majority = chunk.codes == majority_code
            row_indices = chunk.start + np.arange(len(is_majority))
            selected_indices = np.flatnonzero(~is_majority | (row_indices % 3 == 0))
            return RowSelection(selected_indices, np.where(is_majority[selected_indices], 3.0, 1.0))

        return select_rows
