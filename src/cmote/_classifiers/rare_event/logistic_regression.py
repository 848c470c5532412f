"""L2-penalized logistic regression that can be cancelled between iterations and computes in the dtype of its input."""

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit, logit

from cmote._classifiers.rare_event.cancellation import check_cancelled
from cmote._classifiers.rare_event.encoded_rows import Matrix

_MAX_ITERATIONS = 60


def fit_logistic_regression(
    X: Matrix, y: np.ndarray, weights: np.ndarray, penalty: float = 1.0
) -> tuple[np.ndarray, float]:
    """Return the coefficients and intercept that minimize ``weights @ log_loss + penalty * |coefficients|² / 2``.

    `y` is boolean, and must contain both values.
    """
    base_rate = np.average(y, weights=weights)
    # Diagonal preconditioning, by the Hessian at the initial parameters, makes L-BFGS converge several times faster.
    curvatures = weights * base_rate * (1 - base_rate)
    means = (weights / weights.sum()).astype(X.dtype) @ X
    variances = np.maximum(curvatures.astype(X.dtype) @ (X * X) - curvatures.sum() * means**2, 0)
    step_sizes = 1 / np.sqrt(np.append(variances + penalty, curvatures.sum()))
    signs = np.where(y, -1.0, 1.0)

    def unpack_params(params: np.ndarray) -> tuple[np.ndarray, float]:
        steps = params * step_sizes
        return steps[:-1], float(logit(base_rate) + steps[-1] - means @ steps[:-1])

    def compute_loss_and_gradient(params: np.ndarray) -> tuple[float, np.ndarray]:
        check_cancelled()
        coefficients, intercept = unpack_params(params)
        margins = signs * (X @ coefficients.astype(X.dtype) + intercept)
        residuals = weights * signs * expit(margins)
        log_loss = weights @ (np.maximum(margins, 0) + np.log1p(np.exp(-np.abs(margins))))
        gradient = residuals.astype(X.dtype) @ X - means * residuals.sum() + penalty * coefficients
        return log_loss + penalty / 2 * coefficients @ coefficients, np.append(gradient, residuals.sum()) * step_sizes

    options = {"maxiter": _MAX_ITERATIONS, "ftol": 1e-5, "maxcor": 6}
    initial_params = np.zeros(len(step_sizes))
    return unpack_params(minimize(compute_loss_and_gradient, initial_params, (), "L-BFGS-B", True, options=options).x)
