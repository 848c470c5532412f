import copy
import re
from pathlib import Path

import numpy as np
import pytest
from scipy import sparse

from cmote import load_model
from tests._classifiers.rare_event.tables import TwoLearnerClassifier, make_claims, make_three_classes


def compute_logits(y_proba, class_codes):
    is_class = np.arange(y_proba.shape[1]) == np.reshape(class_codes, (-1, 1))
    return np.log((y_proba * is_class).sum(axis=1) / (y_proba * ~is_class).sum(axis=1))


def assert_additive(model, X, class_codes):
    explanation = model.explain(X)
    actual = explanation.base_value + explanation.contributions.sum(axis=1)
    np.testing.assert_allclose(actual, compute_logits(model.predict_proba(X), class_codes), atol=1e-8)
    return explanation


def test_contributions_sum_to_log_odds_and_go_to_source_columns(claims_model):
    X, _ = make_claims(300, seed=1)
    explanation = assert_additive(claims_model, X, 1)
    assert list(explanation.feature_names) == list(X.columns)
    assert isinstance(explanation.base_value, float)
    magnitudes = np.abs(explanation.contributions).mean(axis=0)
    assert set(X.columns[magnitudes.argsort()[:2]]) == {"wait", "noise"}
    np.testing.assert_allclose(claims_model.explain(X[7:8]).contributions, explanation.contributions[7:8], atol=1e-9)


def test_contributions_are_additive_where_log_odds_are_clipped(claims_model):
    model = copy.deepcopy(claims_model)
    for member in model.model_.ensembles[0].members:
        member.weights *= 30
    X, _ = make_claims(50, seed=1)
    assert np.abs(compute_logits(model.predict_proba(X), 1)).max() == pytest.approx(35)
    assert_additive(model, X, 1)


def test_multiclass_explains_predicted_class(three_class_model):
    X, _ = make_three_classes()
    y_pred = three_class_model.predict(X)
    explanation = assert_additive(three_class_model, X, three_class_model.classes_.searchsorted(y_pred))
    assert explanation.classes.tolist() == y_pred.tolist()
    assert explanation.contributions[y_pred == "lost"].mean(axis=0).argmax() == 2


def test_pos_label_is_explained_and_carried_column_has_no_contribution():
    X, y = make_claims(300)
    model = TwoLearnerClassifier(pos_label=False, carry="shop", random_state=0).fit(X, y)
    explanation = assert_additive(model, X, 0)
    assert not explanation.contributions[:, X.columns.get_loc("shop")].any()


def test_wide_sparse_input_is_additive():
    X = sparse.random_array((200, 500), density=0.05, rng=0, format="csr")
    model = TwoLearnerClassifier(random_state=0).fit(X, X[:, :40].sum(axis=1) > 1.5)
    assert re.match(r"x\d+ = ", assert_additive(model, X[:20], 1).format_reasons(1)[0][0])


def test_reasons_name_missing_values_words_and_local_times(claims_model):
    X, _ = make_claims(400, seed=1)
    explanation = claims_model.explain(X)
    reasons = explanation.format_reasons(4)
    for mask, pattern in [
        (X["wheel_type"].isna(), r"wheel_type is missing \(\+\d\.\d\)"),
        (X["remark"].str.contains("Stolen"), r"remark contains '(\w+ )?(stolen|!).* \(\+\d\.\d\)"),
        (X["filed_at"].dt.hour < 2, r"filed_at = 202\d-\d\d-\d\d 0[01]:\d\d:\d\d \(\+\d\.\d\)"),
    ]:
        assert np.mean([any(map(re.compile(pattern).fullmatch, reasons[row])) for row in np.flatnonzero(mask)]) > 0.9
    assert explanation.format_reasons(11)[0][-1] is None
    row_indices = np.array([5, 2, 300])
    selected_reasons = claims_model._compute_reasons(claims_model._encode_rows(X.iloc[row_indices]), np.ones(3, int), 4)
    assert selected_reasons.tolist() == [reasons[row] for row in row_indices]


def test_replacing_first_reason_lowers_probability_more_than_replacing_third(claims_model):
    X, _ = make_claims(1000, seed=1)
    flagged = X[claims_model.predict(X)].reset_index(drop=True)
    ranked_columns = np.argsort(-claims_model.explain(flagged).contributions, axis=1)

    def compute_mean_probability(rank):
        replaced = flagged.copy()
        for index, name in enumerate(X.columns):
            replaced[name] = flagged[name].where(ranked_columns[:, rank] != index, X[name][: len(flagged)])
        return claims_model.predict_proba(replaced)[:, 1].mean()

    assert compute_mean_probability(0) < compute_mean_probability(2) - 0.1


def test_plot_has_bar_for_each_top_column_and_one_for_the_rest(claims_model):
    explanation = claims_model.explain(make_claims(5, seed=1)[0])
    [axes] = explanation.plot(-1, max_features=4).axes
    assert sum(bar.get_width() for bar in axes.patches) == pytest.approx(explanation.contributions[-1].sum())
    assert axes.get_yticklabels()[-1].get_text() == "6 other columns"


def test_empty_batch_gives_empty_explanation(claims_model):
    explanation = claims_model.explain(make_claims(5)[0][:0])
    assert explanation.contributions.shape == (0, 10)
    assert explanation.format_reasons() == []


def test_version_1_model_says_to_refit():
    model = load_model(Path(__file__).parent / "saved" / "version-1-sparse.cmote")
    with pytest.raises(ValueError, match=r"explain.*refit"):
        model.explain(np.zeros((1, model.n_features_in_)))
    with pytest.raises(ValueError, match=r"set_goal.*refit"):
        model.set_goal("f2")
