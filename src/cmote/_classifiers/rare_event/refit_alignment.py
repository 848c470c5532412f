"""Move out-of-fold scores to the scale of the refitted model, to which the threshold is applied.

With few minority rows, each fold's model spreads its scores differently. The refitted model's own training rows cannot
show its scale, because it has memorized them, so the models are compared on perturbed rows.
"""

import numpy as np

from cmote._classifiers.rare_event.cross_fitting import CrossFitResult
from cmote._classifiers.rare_event.encoded_rows import VectorizedRows

_MAX_TABLE_ROW_COUNT = 5000  # With more rows, the scales differ by less than the error of this correction.
_PROBE_ROW_COUNT = 1500
_PERTURBED_FRACTION = 0.3  # of the cells
_QUANTILES = np.linspace(0.01, 0.99, 50)


def make_probe_rows(rows: VectorizedRows, weights: np.ndarray, seed: int) -> VectorizedRows | None:
    """Return random `rows` with some cells from other rows, or None if they are many, sparse or have text."""
    if rows.row_count > _MAX_TABLE_ROW_COUNT or rows.vectors is not None or not isinstance(rows.matrix, np.ndarray):
        return None
    rng = np.random.default_rng(seed)
    donors = rng.choice(rows.row_count, (_PROBE_ROW_COUNT, rows.matrix.shape[1] + 1), p=weights / weights.sum())
    sources = np.where(rng.random(donors.shape) < _PERTURBED_FRACTION, donors, donors[:, :1])[:, 1:]
    return VectorizedRows(np.take_along_axis(rows.matrix, sources, axis=0), None)


def align_to_refit(
    result: CrossFitResult, stacker: tuple[np.ndarray, float], fold_indices: np.ndarray, probe_rows: VectorizedRows
) -> np.ndarray:
    """Return the stacked out-of-fold log-odds, shifted so that each fold has the refit's quantiles on `probe_rows`."""
    model_weights, bias = stacker
    refit_quantiles, *fold_quantiles = (
        np.quantile(result.sign * (model_weights @ member.predict_model_log_odds(probe_rows) + bias), _QUANTILES)
        for member in (result.refitted_member, *result.fold_members)
    )
    log_odds = result.stack_log_odds(model_weights, bias)
    for fold, quantiles in enumerate(fold_quantiles):
        is_test = fold_indices == fold
        log_odds[is_test] += np.interp(log_odds[is_test], quantiles, refit_quantiles - quantiles)
    return log_odds
