import numpy as np
import pytest
from scipy import stats

from cmote.evaluation._statistics import (
    apply_holm_correction,
    compute_confidence_interval,
    compute_paired_p_value,
    is_better_than_chance,
)

SCORES = np.random.default_rng(0).normal(0.6, 0.05, 10)


def test_p_value_and_interval_match_student_t_without_overlap():
    expected = stats.ttest_1samp(SCORES, 0.58)
    assert compute_paired_p_value(SCORES - 0.58, 0) == pytest.approx(expected.pvalue)
    assert compute_confidence_interval(SCORES, 0) == pytest.approx(tuple(expected.confidence_interval()))


def test_p_value_applies_nadeau_bengio_correction():
    statistic = stats.ttest_1samp(SCORES, 0.58).statistic / np.sqrt(1 + 10 / 4)
    assert compute_paired_p_value(SCORES - 0.58, 1 / 4) == pytest.approx(2 * stats.t.sf(abs(statistic), 9))


def test_rounding_error_is_not_significant():
    assert compute_paired_p_value(np.full(10, 1e-16), 0.25) > 0.99


def test_holm_correction_is_monotonic_and_at_most_one():
    assert apply_holm_correction(np.array([0.005, 0.9, 0.011, 0.01, 0.6])) == pytest.approx([0.025, 1, 0.04, 0.04, 1])


def test_consistent_folds_on_few_rows_do_not_beat_chance():
    roc_auc = np.array([[0.62, 0.62, 0.63], [0.30, 0.30, 0.31]])
    assert is_better_than_chance(roc_auc, 0.5, np.array([100, 6])).tolist() == [False, False]
    assert is_better_than_chance(roc_auc, 0.5, np.array([10_000, 600])).tolist() == [True, False]


def test_three_large_folds_beat_chance_among_many_models():
    assert is_better_than_chance(np.tile([0.67, 0.70, 0.72], (39, 1)), 0.5, np.array([45_000, 1400])).all()
