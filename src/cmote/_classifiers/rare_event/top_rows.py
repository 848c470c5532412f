"""Selection of an exact number of rows with the highest scores, in two passes over their batches."""

from collections.abc import Iterable

import numpy as np


class TopRowSelector:
    """Flags the `count` rows with the highest scores in `score_batches`. Ties go to the earlier row.

    Memory is proportional to `count` plus the size of one batch.

    >>> batches = [np.array([0.5, 0.9]), np.array([0.5, 0.1])]
    >>> selector = TopRowSelector(2, batches)
    >>> [selector.select_rows(scores).tolist() for scores in batches]
    [[True, True], [False, False]]
    """

    def __init__(self, count: int, score_batches: Iterable[np.ndarray]) -> None:
        top_scores = np.empty(0)
        for scores in score_batches:
            top_scores = np.append(top_scores, scores)
            if len(top_scores) > count:
                top_scores = np.partition(top_scores, -count)[-count:]
        self._cutoff = top_scores.min(initial=np.inf)
        self._remaining_tie_count = np.count_nonzero(top_scores == self._cutoff)

    def select_rows(self, scores: np.ndarray) -> np.ndarray:
        """Return the mask of the flagged rows of the next batch. Call it once per batch, in the original order."""
        is_flagged = scores > self._cutoff
        tied_indices = np.flatnonzero(scores == self._cutoff)[: self._remaining_tie_count]
        self._remaining_tie_count -= len(tied_indices)
        is_flagged[tied_indices] = True
        return is_flagged
