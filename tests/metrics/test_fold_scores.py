import numpy as np
import pytest
from imblearn.metrics import geometric_mean_score
from sklearn import metrics as sklearn_metrics

from cmote.metrics._fold_scores import compute_binary_mcc, compute_mcc, score_fold, select_scored_classes


def compute_reference_scores(y_true, y_pred, y_score, weights):
    """Return the binary metrics in the order of `METRICS`, without MCC."""
    return [
        sklearn_metrics.precision_score(y_true, y_pred, zero_division=0, sample_weight=weights),
        sklearn_metrics.recall_score(y_true, y_pred, sample_weight=weights),
        sklearn_metrics.f1_score(y_true, y_pred, sample_weight=weights),
        geometric_mean_score(y_true, y_pred, sample_weight=weights),
        sklearn_metrics.roc_auc_score(y_true, y_score, sample_weight=weights),
        sklearn_metrics.average_precision_score(y_true, y_score, sample_weight=weights),
        sklearn_metrics.brier_score_loss(y_true, y_score, sample_weight=weights),
        sklearn_metrics.fbeta_score(y_true, y_pred, beta=2, sample_weight=weights),
    ]


@pytest.mark.parametrize("weights", [None, np.arange(200) % 4 / 2], ids=["unweighted", "weighted"])
@pytest.mark.parametrize("class_count", [2, 4])
@pytest.mark.parametrize("decimals", [0, 1, 12], ids=["hard", "tied", "distinct"])
def test_scores_match_sklearn(class_count, decimals, weights):
    rng = np.random.default_rng(class_count + decimals)
    y_true = np.minimum(rng.geometric(0.6, 200) - 1, class_count - 1)
    y_proba = rng.dirichlet(np.ones(class_count), 200).round(decimals)
    y_pred = y_proba.argmax(axis=1)
    scored_classes = select_scored_classes(np.bincount(y_true))
    class_scores = [
        compute_reference_scores(y_true == code, y_pred == code, y_proba[:, code], weights) for code in scored_classes
    ]
    mcc = sklearn_metrics.matthews_corrcoef(y_true, y_pred, sample_weight=weights)
    expected = [*np.mean(class_scores, axis=0), mcc]
    assert score_fold(y_true, y_pred, y_proba, scored_classes, weights) == pytest.approx(expected)


def test_scores_of_constant_model_skip_absent_class():
    y_true = np.array([0, 0, 0, 2])
    y_proba = np.tile([0.5, 0.25, 0.25], (4, 1))
    scores = score_fold(y_true, np.zeros(4, dtype=int), y_proba, np.arange(3))
    assert scores[:6] == pytest.approx([0.375, 0.5, 3 / 7, 0, 0.5, 0.5])


def test_binary_mcc_matches_general_formula():
    true_positives, false_positives = np.indices((4, 8)).reshape(2, -1)  # every outcome for 3 positives and 7 negatives
    predicted_positives = true_positives + false_positives
    diagonals = np.column_stack([7 - false_positives, true_positives])
    predicted_counts = np.column_stack([10 - predicted_positives, predicted_positives])
    expected = compute_mcc(diagonals, predicted_counts, np.array([7, 3]), 10)
    assert compute_binary_mcc(true_positives, predicted_positives, 3, 10) == pytest.approx(expected)


@pytest.mark.parametrize(("class_counts", "expected"), [([3, 9], [0]), ([9, 3], [1]), ([5, 5], [1])])
def test_minority_is_positive_class_of_binary_target(class_counts, expected):
    assert select_scored_classes(np.array(class_counts)).tolist() == expected
