import json
from functools import partial

import numpy as np
import pytest
from scipy.special import expit, logit, softmax
from scipy.stats import norm
from sklearn.metrics import confusion_matrix, f1_score, fbeta_score, matthews_corrcoef, recall_score

from cmote.metrics._threshold import OperatingPoint, choose_operating_point

GOALS = ["f1", "f2", "g_mean", "mcc", "precision>=0.8", "recall>=0.9", "top=1%", "cost=20"]


def make_binary_proba(positive_proba):
    return np.column_stack([1 - positive_proba, positive_proba])


def make_binary_predictions(class_sizes, separation, seed=0):
    """Return labels and probabilities whose log-odds are N(-3, 1) in class 0 and N(separation - 3, 1) in class 1."""
    y_true = np.repeat([0, 1], class_sizes)
    log_odds = np.random.default_rng(seed).normal(size=len(y_true)) + separation * y_true - 3
    return y_true, make_binary_proba(expit(log_odds))


def make_multiclass_predictions(seed):
    """Return labels of three classes and their calibrated probabilities."""
    class_sizes = (4000, 400, 200)
    y_true = np.repeat([0, 1, 2], class_sizes)
    signal = np.random.default_rng(seed).normal(size=(len(y_true), 3)) + 2 * np.eye(3)[y_true]
    return y_true, softmax(2 * signal + np.log(class_sizes), axis=1)


@pytest.mark.parametrize("minority_class", [0, 1])
@pytest.mark.parametrize("goal", ["f1", "f2", "g_mean", "mcc", "precision>=0.8", "recall>=0.9", "top=10%", "cost=20"])
def test_low_threshold_is_found_and_round_trips_through_json(goal, minority_class):
    y_true = np.where(np.arange(100) < 10, minority_class, 1 - minority_class)
    y_proba = make_binary_proba(np.where(y_true == minority_class, 0.05, 0.01))
    if minority_class == 0:
        y_proba = y_proba[:, ::-1]
    point = OperatingPoint(**json.loads(json.dumps(choose_operating_point(goal, y_true, y_proba)._asdict())))
    assert point.predict_class_codes(y_proba).tolist() == y_true.tolist()
    assert point.threshold == pytest.approx(0.03)
    assert point.infeasible_goal_message is None


@pytest.mark.parametrize(
    ("goal", "metric"),
    [
        ("f1", f1_score),
        ("f2", partial(fbeta_score, beta=2)),
        ("mcc", matthews_corrcoef),
        ("g_mean", lambda y_true, y_pred: np.sqrt(recall_score(y_true, y_pred, average=None).prod())),
        ("cost=20", lambda y_true, y_pred: -(confusion_matrix(y_true, y_pred) * [[0, 1], [20, 0]]).sum() / 5000),
    ],
)
def test_chosen_threshold_is_near_optimal(goal, metric):
    y_true, y_proba = make_binary_predictions((5000, 500), 2)
    best_score = max(metric(y_true, y_proba[:, 1] > threshold) for threshold in expit(np.linspace(-4, 0, 21)))
    y_pred = choose_operating_point(goal, y_true, y_proba).predict_class_codes(y_proba)
    assert metric(y_true, y_pred) > best_score - 0.012


@pytest.mark.parametrize(("minority_count", "separation"), [(30, 3), (100, 2.5)])
@pytest.mark.parametrize("undersampling_factor", [1, 4])
def test_precision_and_recall_goals_hold_in_expectation(minority_count, separation, undersampling_factor):
    class_sizes = (20 * minority_count // undersampling_factor, minority_count)
    precisions = []
    recalls = []
    for seed in range(60):
        y_true, y_proba = make_binary_predictions(class_sizes, separation, seed)
        weights = np.where(y_true, 1, undersampling_factor)
        precision_point = choose_operating_point("precision>=0.7", y_true, y_proba, weights)
        if not precision_point.infeasible_goal_message:
            true_positive_rate = norm.sf(logit(precision_point.threshold) + 3 - separation)
            false_positive_rate = norm.sf(logit(precision_point.threshold) + 3)
            precisions.append(true_positive_rate / (true_positive_rate + 20 * false_positive_rate))
        recall_point = choose_operating_point("recall>=0.9", y_true, y_proba, weights)
        recalls.append(norm.sf(logit(recall_point.threshold) + 3 - separation))
    assert len(precisions) > 40
    assert np.mean(precisions) == pytest.approx(0.7, abs=0.03)
    assert np.mean(recalls) == pytest.approx(0.9, abs=0.03)


@pytest.mark.parametrize("goal", GOALS)
def test_weight_scale_is_irrelevant_and_zero_weight_drops_row(goal):
    y_true, y_proba = make_binary_predictions((900, 100), 2.5)
    keep_mask = np.arange(1000) % 3 > 0
    expected = choose_operating_point(goal, y_true[keep_mask], y_proba[keep_mask])
    assert choose_operating_point(goal, y_true, y_proba, keep_mask * 0.125) == expected


def test_infeasible_goal_reports_best_achievable_result():
    point = choose_operating_point("precision>=0.8", *make_binary_predictions((2000, 100), 0))
    assert "precision of 80% on new rows. The best achievable is about" in point.infeasible_goal_message
    point = choose_operating_point("recall>=0.9", *make_binary_predictions((200, 5), 9))
    assert "best achievable is about 83.3%" in point.infeasible_goal_message
    y_true = (np.arange(100) % 10 == 0).astype(int)
    point = choose_operating_point("top=1%", y_true, make_binary_proba(np.full(100, 0.1)))
    assert "nearest achievable is 0%" in point.infeasible_goal_message


@pytest.mark.parametrize("goal", GOALS)
@pytest.mark.parametrize("probabilities", [[0.0], [1.0], [0.0, 1.0]])
def test_extreme_probabilities_give_finite_multipliers(goal, probabilities):
    y_true = (np.arange(100) % 10 == 1).astype(int)
    point = choose_operating_point(goal, y_true, make_binary_proba(np.resize(probabilities, 100)))
    assert np.isfinite(point.class_multipliers).all()


def test_multiclass_goals_hold_on_new_rows():
    y_true, y_proba = make_multiclass_predictions(0)
    y_test, test_proba = make_multiclass_predictions(1)
    y_pred = {goal: choose_operating_point(goal, y_true, y_proba).predict_class_codes(test_proba) for goal in GOALS}
    true_positives = {goal: ((codes == y_test) & (codes > 0)).sum() for goal, codes in y_pred.items()}
    assert true_positives["precision>=0.8"] / (y_pred["precision>=0.8"] > 0).sum() == pytest.approx(0.8, abs=0.04)
    assert true_positives["recall>=0.9"] / 600 == pytest.approx(0.9, abs=0.04)
    assert (y_pred["top=1%"] > 0).mean() == pytest.approx(0.01, abs=0.004)
    assert true_positives["cost=20"] > true_positives["f2"] > true_positives["f1"]
    y_argmax = test_proba.argmax(axis=1)
    assert matthews_corrcoef(y_test, y_pred["mcc"]) > matthews_corrcoef(y_test, y_argmax) - 0.01
    assert recall_score(y_test, y_pred["g_mean"], average="macro") > recall_score(y_test, y_argmax, average="macro")


@pytest.mark.parametrize("goal", ["accuracy", "precision>=80", "top=100%", "cost=0", "recall>0.9", None])
def test_invalid_goal_raises(goal):
    with pytest.raises(ValueError, match=f"goal must .*; got {goal!r}"):
        choose_operating_point(goal, *make_binary_predictions((20, 5), 1))


def test_cost_goal_separates_weighted_separable_classes():
    """The minimum cost is 0 up to rounding, and slightly negative for some of these seeds."""
    for seed in range(20):
        y_true, y_proba = make_binary_predictions((100, 30), 12, seed)
        point = choose_operating_point("cost=5", y_true, y_proba, np.random.default_rng(seed).random(130))
        assert point.predict_class_codes(y_proba).tolist() == y_true.tolist()
