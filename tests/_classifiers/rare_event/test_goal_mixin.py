import copy

import numpy as np
import pandas as pd
import pytest
from sklearn.exceptions import NotFittedError

from cmote import CmoteWarning, RareEventClassifier, load_model
from cmote._classifiers.rare_event import stack_validation
from cmote._classifiers.rare_event.predictor import load_predictor
from tests._classifiers.rare_event.tables import TwoLearnerClassifier, make_claims


def make_scores_table(row_count, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(row_count, 2))
    return X, X[:, 0] + rng.normal(size=row_count) > 2


@pytest.mark.parametrize("goal", ["recall>=0.9", "top=2%", "cost=20", "threshold=0.05"])
def test_set_goal_equals_fit_on_fitted_and_loaded_models(goal, tmp_path):
    X, y = make_scores_table(400)
    expected = TwoLearnerClassifier(goal=goal, random_state=0).fit(X, y)
    model = TwoLearnerClassifier(goal="precision>=0.999", random_state=0).fit(X, y)
    model.save(tmp_path / "model")
    for actual in model, load_model(tmp_path / "model"), load_predictor(tmp_path / "model"):
        actual.set_goal(goal)
        for name in "goal", "threshold_", "operating_point_", "scores_", "notes_":
            assert getattr(actual, name) == getattr(expected, name), name
        np.testing.assert_array_equal(actual.predict(X), expected.predict(X))


def test_threshold_goal_sets_threshold(claims_model):
    X, _ = make_claims(200, seed=1)
    model = copy.copy(claims_model).set_goal("threshold=0.05")
    assert model.threshold_ == 0.05
    np.testing.assert_array_equal(model.predict(X), model.predict_proba(X)[:, 1] > 0.05)


def test_infeasible_goal_warns_and_invalid_goal_changes_nothing(claims_model):
    model = copy.copy(claims_model)
    with pytest.raises(ValueError, match="goal must"):
        model.set_goal("threshold=1")
    assert model.goal == "top=10%"
    with pytest.warns(CmoteWarning, match="best achievable"):
        model.set_goal("precision>=0.9999")
    assert model.notes_[1:] == claims_model.notes_


def test_unfitted_model_raises():
    with pytest.raises(NotFittedError):
        RareEventClassifier().set_goal("f1")
    with pytest.raises(NotFittedError):
        RareEventClassifier().explain([[0]])


def test_save_refuses_goal_that_was_not_applied(claims_model, tmp_path):
    with pytest.raises(ValueError, match=r"set_goal\('f2'\)"):
        copy.copy(claims_model).set_params(goal="f2").save(tmp_path / "model")
    assert list(tmp_path.iterdir()) == []


def test_top_goal_holds_on_new_rows(claims_model):
    assert claims_model.predict(make_claims(4000, seed=1)[0]).mean() == pytest.approx(0.1, abs=0.03)


def test_flagged_estimate_describes_predict_with_tied_probabilities():
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"product": rng.choice(["basic", "silver", "gold"], 2000, p=[0.8, 0.12, 0.08])})
    y = rng.random(2000) < np.where(X["product"] == "gold", 0.5, 0.03)
    model = TwoLearnerClassifier(random_state=0).fit(X, y)
    for goal in "top=2%", "top=6%", "f1":
        assert model.set_goal(goal).scores_["flagged"].value == pytest.approx(model.predict(X).mean())


def test_sampled_held_out_scores_give_nearly_the_same_estimates(monkeypatch):
    X, y = make_scores_table(10_000)
    expected = TwoLearnerClassifier(goal="top=5%", random_state=0).fit(X, y)
    monkeypatch.setattr(stack_validation, "_MAX_SAVED_ROW_COUNT", 600)
    actual = TwoLearnerClassifier(goal="top=5%", random_state=0).fit(X, y)
    assert len(actual.validation_.held_out_scores.weights) <= 1200
    for name in "flagged", "precision", "recall":
        assert actual.scores_[name].value == pytest.approx(expected.scores_[name].value, rel=0.02)


def test_threshold_table_matches_thresholds_of_predict(claims_model):
    X, y = make_claims(4000, seed=1)
    row = min(claims_model.curves_.make_threshold_table(), key=lambda row: abs(row.flagged - 0.2))
    is_flagged = claims_model.predict_proba(X)[:, 1] >= row.threshold
    assert is_flagged.mean() == pytest.approx(row.flagged, abs=0.04)
    assert y[is_flagged].mean() / y.mean() == pytest.approx(row.lift, rel=0.2)


def test_pos_label_selects_class_of_goal():
    model = TwoLearnerClassifier(goal="recall>=0.95", pos_label=False, random_state=0).fit(*make_scores_table(1000))
    X, y = make_scores_table(3000, seed=1)
    assert model.rare_classes_.tolist() == [False]
    assert (~model.predict(X)[~y]).mean() == pytest.approx(0.95, abs=0.03)
    np.testing.assert_array_equal(~model.predict(X), model.predict_proba(X)[:, 0] > model.threshold_)


@pytest.mark.parametrize(("class_count", "message"), [(2, "not among the classes 0, 1"), (3, "requires 2 classes")])
def test_invalid_pos_label_raises(class_count, message):
    with pytest.raises(ValueError, match=message):
        RareEventClassifier(pos_label=2).fit(make_scores_table(30)[0], np.arange(30) % class_count)
