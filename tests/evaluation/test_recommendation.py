import numpy as np
import pytest

from cmote.evaluation._objective import Objective
from cmote.evaluation._recommendation import select_candidate
from cmote.evaluation._results import CandidateResult, add_statistics
from cmote.metrics._fold_scores import METRIC_INDEX, METRICS


def simulate_selection(mean_scores, metric="f1", roc_auc=0.9, noise=0.01):
    """Return the selected "method classifier" and the selection, for simulated folds with the given `mean_scores`."""
    rng = np.random.default_rng(0)
    results = []
    for name, mean_score in mean_scores.items():
        scores = rng.normal(0.5, noise, (len(METRICS), 10))
        scores += 0.5 - scores.mean(axis=1, keepdims=True)
        scores[METRIC_INDEX["roc_auc"]] += roc_auc - 0.5
        scores[METRIC_INDEX[metric]] += mean_score - 0.5
        results.append(CandidateResult(*name.split(), scores))
    add_statistics(results, 0.25)
    selection = select_candidate(results, Objective(metric), 0.25, np.array([900, 100]))
    return selection.result and f"{selection.result.method} {selection.result.classifier}", selection


def test_significant_improvement_is_recommended():
    selected, selection = simulate_selection({"none a": 0.4, "weights a": 0.42, "smote a": 0.6})
    assert (selected, selection.headline) == ("smote a", "Resample with smote and use a.")
    assert selection.resampling_helps
    assert "difference is significant" in selection.resampling_message


@pytest.mark.parametrize(("mean_score", "expected"), [(0.602, "none a"), (0.612, "smote a")])
def test_insignificant_improvement_is_selected_only_above_one_point(mean_score, expected):
    selected, selection = simulate_selection(
        {"none a": 0.6, "smote a": mean_score, **{f"other{index} a": 0.5 for index in range(8)}}
    )
    assert (selected, selection.resampling_helps) == (expected, False)
    assert "not shown to help: smote with a" in selection.resampling_message


def test_rare_event_is_selected_if_best_and_is_excluded_from_resampling_test():
    selected, selection = simulate_selection({"none a": 0.4, "smote a": 0.6, "none rare-event": 0.7})
    assert (selected, selection.headline, selection.resampling_helps) == (
        "none rare-event",
        "Fit RareEventClassifier.",
        True,
    )


@pytest.mark.parametrize(
    ("mean_score", "noise", "expected"),
    [(0.595, 0.002, "weights a"), (0.62, 0.01, "weights a"), (0.62, 0.1, "none rare-event"), (0.8, 0.1, "weights a")],
)
def test_rare_event_is_displaced_only_by_reliable_improvement(mean_score, noise, expected):
    selected, selection = simulate_selection(
        {"none a": 0.4, "weights a": mean_score, "none rare-event": 0.6}, noise=noise
    )
    assert selected == expected
    assert ("too noisy" in selection.reason) == (expected == "none rare-event")


def test_class_weights_win_near_tie():
    selected, selection = simulate_selection({"none a": 0.4, "weights a": 0.6, "smote a": 0.605})
    assert (selected, selection.resampling_helps) == ("weights a", False)


def test_improving_weak_classifier_does_not_justify_resampling():
    assert simulate_selection({"none a": 0.1, "smote a": 0.605, "none b": 0.6, "smote b": 0.55})[0] == "none b"


def test_lower_brier_score_is_better():
    assert simulate_selection({"none a": 0.1, "smote a": 0.3}, "brier")[0] == "none a"
    assert simulate_selection({"none a": 0.3, "smote a": 0.1}, "brier")[0] == "smote a"


@pytest.mark.parametrize("metric", ["precision", "recall", "f1", "g_mean"])
def test_chance_level_roc_auc_gets_no_recommendation(metric):
    assert simulate_selection({"none a": 0.05, "smote a": 0.5}, metric, roc_auc=0.5)[0] is None


def test_failed_candidates_are_ignored():
    assert simulate_selection({"none a": 0.4, "broken a": np.nan, "smote a": 0.6})[0] == "smote a"
    assert simulate_selection({"none a": np.nan})[0] is None
