"""A base learner that estimates the effects of all categories and integer codes jointly.

A target rate confounds the effect of one code, such as a customer, with that of the codes it occurs with.
"""

import numpy as np
from scipy import sparse

from cmote._classifiers.rare_event.feature_extraction import AXIS_ROLES, Role, TrainingSet
from cmote._classifiers.rare_event.feature_steps import LookupStep
from cmote._classifiers.rare_event.logistic_regression import fit_logistic_regression
from cmote._classifiers.rare_event.network import Network
from cmote._classifiers.rare_event.row_sampling import RowSample
from cmote._classifiers.rare_event.target_rates import find_frequent_rows

# Prior standard deviations of the coefficients, in log-odds.
_NUMBER_DEVIATION = 0.3
_MIN_CODE_DEVIATION = 0.05  # a column with less is omitted
_MAX_CODE_DEVIATION = 1.5


def fit_code_regression(data: TrainingSet) -> Network:
    """Fit a logistic regression on the numbers and on one indicator per frequent code.

    The coefficients of the codes are stored in a lookup step, which is appended to `data.steps`.
    """
    sample = data.sample
    excluded_roles = Role.RATE, Role.INDICATOR, Role.SCREENED, *AXIS_ROLES
    numbers = np.append(data.scaled_features[data.select_features(*excluded_roles)], data.missing_indicators)
    blocks = [sparse.csr_array(_NUMBER_DEVIATION * data.table[numbers].T)]
    deviations = [_NUMBER_DEVIATION]
    keys = {}  # by feature: the value of each column of its block
    for feature, codes in data.codes.items():
        deviation = _estimate_effect_deviation(codes, sample)
        if deviation >= _MIN_CODE_DEVIATION and len(rows := find_frequent_rows(codes, data.folds).nonzero()[0]):
            keys[feature], columns = np.unique(data.table[feature, rows], return_inverse=True)
            entries = np.full(len(rows), deviation), (rows, columns)
            blocks.append(sparse.csr_array(entries, (len(codes), len(keys[feature]))))
            deviations.append(deviation)
    X = sparse.hstack(blocks, "csr", np.float32)
    coefficients, bias = fit_logistic_regression(X, sample.is_minority, sample.weights)
    coefficients *= np.repeat(deviations, [block.shape[1] for block in blocks])
    number_weights, effects = np.split(coefficients, [len(numbers)])
    effect_features = sum(step.output_count for step in data.steps) + np.arange(len(keys))
    if keys:
        table_indices = np.arange(len(keys)).repeat(list(map(len, keys.values())))
        all_keys = np.concatenate(list(keys.values()))
        data.steps.append(LookupStep(np.array(list(keys))[:, None], table_indices, all_keys[:, None], effects[:, None]))
    weights = np.append(number_weights, np.ones(len(keys)))
    return Network.from_linear_model(np.append(numbers, effect_features), weights, bias + sample.log_odds_offset)


def _estimate_effect_deviation(codes: np.ndarray, sample: RowSample) -> float:
    """Return the standard deviation of the codes' log-odds, from how much their rates vary beyond chance."""
    base_rate = sample.base_rate
    residuals = np.bincount(codes, sample.weights * (sample.is_minority - base_rate))
    slopes = np.bincount(codes, sample.weights) * base_rate * (1 - base_rate)  # of a residual, by the effect
    chance_variances = np.bincount(codes, sample.weights**2 * (sample.is_minority - base_rate) ** 2)
    weights = 1 / (slopes + 2) ** 2
    variance = weights @ (residuals**2 - chance_variances) / (weights @ slopes**2)
    return float(np.sqrt(np.clip(variance, 0, _MAX_CODE_DEVIATION**2)))
