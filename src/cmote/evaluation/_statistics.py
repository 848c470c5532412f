"""Confidence intervals and hypothesis tests for cross-validation scores.

Folds are on the last axis of every score array. `test_train_ratio` is the mean ratio of test rows to training rows.
"""

import numpy as np
from scipy.special import ndtr, stdtr, stdtrit

SIGNIFICANCE_LEVEL = 0.05
_MIN_STANDARD_ERROR = 1e-9  # keeps a rounding error from being significant


def compute_standard_error(scores: np.ndarray, test_train_ratio: float) -> np.ndarray:
    """Return the standard error of the mean, with Nadeau and Bengio's correction for overlapping training sets."""
    return np.sqrt(scores.var(axis=-1, ddof=1) * (1 / scores.shape[-1] + test_train_ratio))


def compute_confidence_interval(scores: np.ndarray, test_train_ratio: float) -> tuple[np.ndarray, np.ndarray]:
    """Return the lower and upper bounds of the 95% confidence interval of the mean."""
    t_quantile = stdtrit(scores.shape[-1] - 1, 1 - SIGNIFICANCE_LEVEL / 2)
    half_width = t_quantile * compute_standard_error(scores, test_train_ratio)
    mean = scores.mean(axis=-1)
    return mean - half_width, mean + half_width


def compute_paired_p_value(differences: np.ndarray, test_train_ratio: float) -> np.ndarray:
    """Return the two-sided p-value of the corrected resampled t-test on per-fold score differences.

    >>> compute_paired_p_value(np.array([[0.10, 0.12, 0.09, 0.11], [0.0, 0.0, 0.0, 0.0]]), 1 / 3).round(3)
    array([0.002, 1.   ])
    """
    standard_error = np.maximum(compute_standard_error(differences, test_train_ratio), _MIN_STANDARD_ERROR)
    return 2 * stdtr(differences.shape[-1] - 1, -np.abs(differences.mean(axis=-1)) / standard_error)


def apply_holm_correction(p_values: np.ndarray) -> np.ndarray:
    """Return the Holm-adjusted p-values of one family of tests. NaN marks a test that was not run.

    >>> apply_holm_correction(np.array([0.01, np.nan, 0.04, 0.03]))
    array([0.03,  nan, 0.06, 0.06])
    """
    test_count = np.count_nonzero(~np.isnan(p_values))
    order = np.argsort(p_values)[:test_count]
    adjusted = np.full(len(p_values), np.nan)
    adjusted[order] = np.minimum(np.maximum.accumulate(p_values[order] * np.arange(test_count, 0, -1)), 1)
    return adjusted


def is_better_than_chance(
    roc_auc: np.ndarray, test_train_ratio: float, class_counts: np.ndarray, model_count: int = 0
) -> np.ndarray:
    """Return, for each model, whether its ROC AUC is significantly above 0.5.

    `roc_auc` has shape (n_models, n_folds), and `class_counts` holds the number of test rows of each class.
    `model_count` includes the models that racing eliminated, because they count as comparisons too.

    A few folds can agree by chance, so the standard error is at least that of a random ranking. Its variance is
    doubled, because each row of a pair trains the model that scores the other. With this lower bound the adjusted
    test can use the normal distribution; Student's t has too little power with three folds and many models.
    """
    excess_auc = roc_auc.mean(axis=-1) - 0.5
    class_counts = class_counts[class_counts > 0]
    row_count = class_counts.sum()
    # The variance of the Mann-Whitney statistic of each class against the rest, under the null hypothesis.
    variances = (row_count + 1) / (12 * class_counts * (row_count - class_counts))
    null_variance = variances[0] if len(class_counts) == 2 else variances.sum() / len(class_counts) ** 2
    standard_error = np.maximum(compute_standard_error(roc_auc, test_train_ratio), np.sqrt(2 * null_variance))
    eliminated_count = max(model_count - len(excess_auc), 0)
    p_values = np.append(ndtr(-excess_auc / standard_error), np.ones(eliminated_count))
    passes_adjusted_test = apply_holm_correction(p_values)[: len(excess_auc)] < SIGNIFICANCE_LEVEL
    passes_t_test = compute_paired_p_value(roc_auc - 0.5, test_train_ratio) / 2 < SIGNIFICANCE_LEVEL
    return passes_adjusted_test & passes_t_test
