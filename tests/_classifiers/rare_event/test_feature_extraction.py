import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score

from cmote import RareEventClassifier
from cmote._classifiers.rare_event.encoded_rows import VectorizedRows
from cmote._classifiers.rare_event.logistic_regression import fit_logistic_regression
from cmote._classifiers.rare_event.row_sampling import RowSample
from cmote._classifiers.rare_event.target_rates import assign_inner_folds, fit_target_rates
from tests._classifiers.rare_event.tables import TwoLearnerClassifier, make_claims, make_noise_table


def test_model_learns_text_hour_codes_and_pairs(claims_model):
    X, y = make_claims(3000, seed=1)
    roc_auc = roc_auc_score(y, claims_model.predict_proba(X)[:, 1])
    assert roc_auc > 0.92
    for name in "remark", "filed_at", "shop", "region", "debt":
        shuffled = X.assign(**{name: X[name].sample(frac=1, random_state=0).array})
        assert roc_auc_score(y, claims_model.predict_proba(shuffled)[:, 1]) < roc_auc - 0.02, name


@pytest.mark.parametrize("seed", range(3))
def test_noise_with_text_dates_and_codes_is_not_a_signal(seed):
    assert not RareEventClassifier(random_state=0).fit(*make_noise_table(600, seed)).found_signal_


def test_text_features_none_disables_text():
    X, y = make_claims(300)
    assert "remark" not in TwoLearnerClassifier(text_features=None, random_state=0).fit(X, y).feature_kinds_


def test_several_dates_are_used_only_through_differences_and_calendar_parts():
    rng = np.random.default_rng(0)
    lead_days = rng.integers(60, size=600)
    due_on = pd.Timestamp("2024-03-01") + pd.to_timedelta(rng.integers(40, size=600), unit="D")
    X = pd.DataFrame({"booked_on": due_on - pd.to_timedelta(lead_days, unit="D"), "due_on": due_on})
    model = TwoLearnerClassifier(random_state=0).fit(X, rng.random(600) < np.where(lead_days > 45, 0.6, 0.03))
    assert model.scores_["roc_auc"].value > 0.8
    np.testing.assert_array_equal(model.predict_proba(X + pd.Timedelta(weeks=52)), model.predict_proba(X))


def test_target_rates_match_naive_reference_and_omit_unique_keys():
    rng = np.random.default_rng(0)
    table = np.array([rng.choice([0.0, 1.0, np.nan], 200), rng.integers(40, size=200)])
    y = np.arange(200) % 5 == 0
    weights = rng.uniform(0.5, 2, 200)
    sample = RowSample(np.arange(200), y, weights)
    folds = assign_inner_folds(y, np.arange(200), None, rng)
    codes = {feature: np.unique(table[feature], return_inverse=True)[1] for feature in (0, 1)}
    step, training_outputs = fit_target_rates(table, codes, [(0, 1)], sample, folds)
    new_outputs = step.compute_outputs(VectorizedRows(table.T, None), table)

    def compute_rate(mask):
        base_rate = np.average(y, weights=weights)
        rate = (weights[mask & y].sum() + 1) / (weights[mask].sum() + 1 / base_rate)
        return np.log(rate / (1 - rate) * (1 - base_rate) / base_rate) if mask.sum() >= 2 else 0

    for row in range(200):
        has_key = (codes[0] == codes[0][row]) & (codes[1] == codes[1][row])
        has_key &= len(set(folds[codes[1] == codes[1][row]])) > 1
        assert training_outputs[0, row] == pytest.approx(compute_rate(has_key & (folds != folds[row])))
        expected_count = np.log1p(has_key.sum()) if has_key.sum() >= 2 else 0
        assert new_outputs[:, row] == pytest.approx([compute_rate(has_key), expected_count])


def test_infrequent_integer_codes_are_not_stored():
    rng = np.random.default_rng(0)
    cards = rng.integers(10**11, 10**12, 300)[rng.integers(300, size=1200)].astype(float)
    y = rng.random(1200) < 0.2
    groups = np.where(cards < 3e11, cards, np.arange(1200))  # some cards belong to a single group
    folds = assign_inner_folds(y, groups, None, rng)
    values, codes, counts = np.unique(cards, return_inverse=True, return_counts=True)
    step, _ = fit_target_rates(cards[None], {0: codes}, [(0,)], RowSample(np.arange(1200), y, np.ones(1200)), folds)
    assert step.keys.ravel().tolist() == values[(counts >= 5) & (values >= 3e11)].tolist()


def test_logistic_regression_matches_sklearn():
    rng = np.random.default_rng(0)
    X = rng.normal(1, [1, 5, 0.2], (500, 3))
    y = X[:, 0] + rng.normal(size=500) > 2.5
    weights = rng.uniform(0.5, 2, 500)
    expected = LogisticRegression(tol=1e-8, max_iter=1000).fit(X, y, weights)
    coefficients, intercept = fit_logistic_regression(X, y, weights)
    np.testing.assert_allclose(X @ coefficients + intercept, expected.decision_function(X), atol=0.03)
