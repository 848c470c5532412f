"""A score test that selects candidate features by how well they explain the residuals of a small booster."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.special import expit

from cmote._classifiers.rare_event.cancellation import check_cancelled
from cmote._classifiers.rare_event.feature_steps import ARITHMETIC_OPERATIONS, apply_operation
from cmote._classifiers.rare_event.lightgbm_backend import fit_lightgbm
from cmote._classifiers.rare_event.row_sampling import RowSample
from cmote._classifiers.rare_event.target_rates import INNER_FOLD_COUNT, combine_codes
from cmote._utils.jit import jit_no_alloc

_MIN_Z_SCORE = 3.5
_MAX_CODE_COMBINATIONS = 24
_MAX_NUMBER_PAIRS = 16
_BIN_COUNT = 16
_QUANTILE_SAMPLE_SIZE = 512
_PILOT_ROUND_COUNT = 30
_PILOT_PARAMS = {"learning_rate": 0.2, "num_leaves": 8, "min_data_in_leaf": 10, "lambda_l2": 5, "feature_fraction": 0.5}


class Residuals(NamedTuple):
    """The weighted out-of-fold residuals y − p of a model, their weighted p(1 − p), and each row's inner fold."""

    values: np.ndarray
    variances: np.ndarray
    folds: np.ndarray

    @classmethod
    def from_log_odds(cls, log_odds: np.ndarray, sample: RowSample, folds: np.ndarray) -> Residuals:
        """Return the residuals of the rows of `sample`. `log_odds` and `folds` cover all rows."""
        probabilities = expit(log_odds[sample.rows] - sample.log_odds_offset)
        errors = sample.is_minority - probabilities
        values = sample.weights * (errors - np.average(errors, weights=sample.weights))
        return cls(values, sample.weights * probabilities * (1 - probabilities), folds[sample.rows])

    def compute_z_scores(self, bins: np.ndarray) -> list[float]:
        """Test whether the residuals agree within the bins of each row of `bins`, of shape (n_candidates, n_rows).

        The statistic is the standardized, weighted sum of their pairwise products. Only pairs of rows from different
        inner folds count, so duplicates, groups and bursts in time are no evidence.
        """
        check_cancelled()
        z_scores = np.empty(len(bins))
        _fill_z_scores(self, bins.astype(np.uint32), np.zeros((int(bins.max()) + 1, INNER_FOLD_COUNT, 3)), z_scores)
        return z_scores.tolist()


@jit_no_alloc
def _fill_z_scores(residuals: Residuals, bins: np.ndarray, sums: np.ndarray, out: np.ndarray) -> None:
    """Write the result of `compute_z_scores`. `sums` holds zeros, for three sums per bin and fold."""
    for candidate in range(len(bins)):
        for row in range(bins.shape[1]):
            cell = sums[bins[candidate, row], np.uint32(residuals.folds[row])]
            cell[0] += residuals.values[row]
            cell[1] += residuals.values[row] * residuals.values[row]
            cell[2] += residuals.variances[row]
        statistic = variance = 0.0
        for index in range(len(sums)):
            total = square_total = products = square_products = 0.0
            bin_variance = 1.0
            for fold in range(INNER_FOLD_COUNT):
                cell = sums[index, fold]
                products += total * cell[0]
                square_products += square_total * cell[1]
                total += cell[0]
                square_total += cell[1]
                bin_variance += cell[2]
                cell[0] = cell[1] = cell[2] = 0
            statistic += products / bin_variance
            variance += square_products / (bin_variance * bin_variance)
        out[candidate] = statistic / np.sqrt(variance + 1e-12)


def fit_pilot(
    table: np.ndarray, features: np.ndarray, sample: RowSample, folds: np.ndarray, seed: int
) -> tuple[np.ndarray, np.ndarray]:
    """Return the two-fold out-of-fold log-odds of a small booster for all rows, and the gain of each feature."""
    log_odds = np.empty(len(folds))
    gains = np.zeros(len(table))
    for parity in 0, 1:
        is_test = folds % 2 == parity
        training_sample = sample.take_rows(np.flatnonzero(~is_test[sample.rows]))
        if not training_sample.has_both_labels:
            training_sample = sample
        trees, fold_gains = fit_lightgbm(
            table, features, training_sample, _PILOT_ROUND_COUNT, seed=seed + parity, **_PILOT_PARAMS
        )
        log_odds[is_test] = trees.predict_log_odds(table)[is_test]
        gains += fold_gains
    return log_odds, gains


def select_code_combinations(
    codes: dict[int, np.ndarray], candidates: Sequence[tuple[int, ...]], residuals: Residuals
) -> list[tuple[int, ...]]:
    """Return the best `candidates`, which are tuples of keys of `codes`."""
    z_scores = {
        candidate: residuals.compute_z_scores(combine_codes([codes[feature] for feature in candidate])[None])[0]
        for candidate in candidates
    }
    return _select_significant(z_scores, _MAX_CODE_COMBINATIONS)


def select_number_pairs(numbers: dict[int, np.ndarray], residuals: Residuals) -> list[tuple[str, int, int]]:
    """Return the best pairs of keys of `numbers`, each after its best arithmetic operation."""
    features = list(numbers)
    values = np.array(list(numbers.values()))
    z_scores = {}
    for index, left in enumerate(features[:-1]):
        scores = {
            name: residuals.compute_z_scores(_assign_bins(apply_operation(name, values[index], values[index + 1 :])))
            for name in ARITHMETIC_OPERATIONS
        }
        for offset, right in enumerate(features[index + 1 :]):
            z_score, operation = max((scores[name][offset], name) for name in scores)
            z_scores[operation, left, right] = z_score
    return _select_significant(z_scores, _MAX_NUMBER_PAIRS)


def _assign_bins(values: np.ndarray) -> np.ndarray:
    """Return each value's quantile bin within its row of `values`, from 1, or 0 for NaN."""
    values = values.astype(np.float32)
    sample = np.sort(values[:, :: values.shape[1] // _QUANTILE_SAMPLE_SIZE + 1])
    edges = sample.T[np.arange(_BIN_COUNT) * sample.shape[1] // _BIN_COUNT]
    edges[0] = -np.inf
    return (values > edges[:, :, None]).view(np.uint8).sum(axis=0, dtype=np.uint8)


def _select_significant[Candidate](z_scores: dict[Candidate, float], max_count: int) -> list[Candidate]:
    ranked_candidates = sorted(z_scores, key=z_scores.__getitem__, reverse=True)
    return [candidate for candidate in ranked_candidates[:max_count] if z_scores[candidate] > _MIN_Z_SCORE]
