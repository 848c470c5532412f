"""Weighted samples of the rows of a binary problem, which bound the cost of fitting and of validation."""

from typing import NamedTuple

import numpy as np

_RESCALING_ITERATIONS = 8


class RowSample(NamedTuple):
    """The indices of some rows, with their labels and weights."""

    rows: np.ndarray
    is_minority: np.ndarray
    weights: np.ndarray
    log_odds_offset: float = 0.0  # added to a model's log-odds to restore the original base rate

    @property
    def minority_count(self) -> int:
        return int(np.count_nonzero(self.is_minority))

    @property
    def base_rate(self) -> float:
        """The weighted fraction of minority rows."""
        return float(np.average(self.is_minority, weights=self.weights))

    @property
    def has_both_labels(self) -> bool:
        return 0 < self.minority_count < len(self.rows)

    def take_rows(self, indices: np.ndarray) -> RowSample:
        return RowSample(self.rows[indices], self.is_minority[indices], self.weights[indices], self.log_odds_offset)

    def undersample(
        self, rng: np.random.Generator, max_minority_count: int, ratio: float, min_majority_count: int
    ) -> RowSample:
        """Return a uniform sample of each label, with a mean weight of 1 for each. Both labels must occur.

        It has `ratio` majority rows per minority row, but at least `min_majority_count`, if there are that many.
        """
        minority_count = min(self.minority_count, max_minority_count)
        majority_count = max(int(ratio * minority_count), min_majority_count)
        weights = np.zeros(len(self.rows))
        log_odds_offset = self.log_odds_offset
        for sign, mask, count in (1, self.is_minority, minority_count), (-1, ~self.is_minority, majority_count):
            indices = np.flatnonzero(mask)
            if count < len(indices):
                indices = rng.choice(indices, count, replace=False, shuffle=False)
            weights[indices] = self.weights[indices] / self.weights[indices].mean()
            log_odds_offset += sign * float(np.log(self.weights[mask].sum() / len(indices)))
        indices = np.flatnonzero(weights)
        return RowSample(self.rows[indices], self.is_minority[indices], weights[indices], log_odds_offset)


def compute_inclusion_probabilities(importances: np.ndarray, sample_size: int) -> np.ndarray:
    """Return probabilities that are proportional to `importances` up to a cap of 1, and sum to about `sample_size`."""
    if sample_size >= len(importances):
        return np.ones(len(importances))
    probabilities = importances
    for _ in range(_RESCALING_ITERATIONS):  # redistribute the probability that clipping at 1 removes
        probabilities = np.minimum(probabilities * (sample_size / probabilities.sum()), 1)
    return probabilities


def sample_systematically(probabilities: np.ndarray) -> np.ndarray:
    """Return evenly spread indices with these inclusion `probabilities`. Sort the rows first to stratify them."""
    return np.flatnonzero(np.diff(np.floor(np.cumsum(probabilities) + 0.5), prepend=0) > 0)
