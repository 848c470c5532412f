"""Stacking: a regularized logistic regression on out-of-fold log-odds, which both weights and calibrates the models."""

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit

# L2 penalties, in units of the summed log loss, so they dominate only when there are few minority rows.
_UNEQUAL_WEIGHT_PENALTY = 40.0  # on the weights' deviations from their mean
_WEIGHT_SUM_PENALTY = 2.0  # on the deviation of their sum from 1
_INTERCEPT_PENALTY = 0.1
_MIN_WEIGHT_SUM = 0.05  # preserves a ranking even if no model is better than chance
_MIN_RELATIVE_WEIGHT = 0.02  # a model with less than this fraction of the total weight is dropped


def fit_stacking_weights(
    log_odds: np.ndarray, is_minority: np.ndarray, sample_weight: np.ndarray
) -> tuple[np.ndarray, float]:
    """Return the non-negative model weights and the bias that minimize the penalized log loss.

    `log_odds` holds out-of-fold predictions, of shape (n_samples, n_models).

    >>> rng = np.random.default_rng(0)
    >>> informative, noise = rng.normal(-2, 2, (2, 20_000))
    >>> is_minority = rng.random(20_000) < expit(informative)
    >>> weights, bias = fit_stacking_weights(np.column_stack([informative, noise]), is_minority, np.ones(20_000))
    >>> weights.round(1).tolist()
    [1.0, 0.0]
    """
    model_count = log_odds.shape[1]
    sample_weight = sample_weight / sample_weight[is_minority if is_minority.any() else ~is_minority].mean()
    model_means = sample_weight @ log_odds / sample_weight.sum()
    centered_log_odds = log_odds - model_means
    loss_scale = 1 + sample_weight @ is_minority

    def compute_loss_and_gradient(params: np.ndarray, deviation_penalty: float) -> tuple[float, np.ndarray]:
        weights = params[:-1]
        intercept = params[-1]
        stacked = centered_log_odds @ weights + (model_means.mean() + intercept)
        residuals = sample_weight * (expit(stacked) - is_minority)
        deviations = weights - weights.mean()
        excess = weights.sum() - 1
        softplus = np.log1p(np.exp(-np.abs(stacked))) + np.maximum(stacked, 0)
        log_loss = sample_weight @ (softplus - is_minority * stacked)
        penalty = (
            deviation_penalty * deviations @ deviations
            + _WEIGHT_SUM_PENALTY * excess**2
            + _INTERCEPT_PENALTY * intercept**2
        )
        weight_gradient = residuals @ centered_log_odds + deviation_penalty * deviations + _WEIGHT_SUM_PENALTY * excess
        intercept_gradient = residuals.sum() + _INTERCEPT_PENALTY * intercept
        return (log_loss + penalty / 2) / loss_scale, np.append(weight_gradient, intercept_gradient) / loss_scale

    def minimize_loss(initial_params: np.ndarray, weight_bounds: list[tuple[float, float]]) -> np.ndarray:
        # Deviations count relative to the total weight. Otherwise chance would choose among models that are all weak.
        deviation_penalty = _UNEQUAL_WEIGHT_PENALTY / np.clip(initial_params[:-1].sum(), _MIN_WEIGHT_SUM, 1) ** 2
        bounds = [*weight_bounds, (None, None)]
        return minimize(
            compute_loss_and_gradient, initial_params, (deviation_penalty,), "L-BFGS-B", True, bounds=bounds, tol=1e-7
        ).x

    solution = np.append(np.full(model_count, 1 / model_count), 0)
    for _ in range(2):  # The first solution estimates the total weight.
        solution = minimize_loss(solution, [(0, np.inf)] * model_count)
    optimal_weights = solution[:-1]
    model_weights = optimal_weights + max(_MIN_WEIGHT_SUM - optimal_weights.sum(), 0) / model_count
    model_weights[model_weights < _MIN_RELATIVE_WEIGHT * model_weights.sum()] = 0
    if not np.array_equal(model_weights, optimal_weights):  # refit only the intercept
        solution = minimize_loss(np.append(model_weights, solution[-1]), [(weight, weight) for weight in model_weights])
    return model_weights, float(model_means.mean() + solution[-1] - model_means @ model_weights)
