"""Functional dependencies, rules within categories and calendar rules, from inference to synthetic rows."""

import pickle
from collections import Counter

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

import cmote
from cmote._constraints.row_constraint import Clause
from cmote._constraints.row_hashing import count_distinct_rows
from cmote._tables.source import make_sample_indices
from tests._constraints import planted


def list_clauses(X, y):
    sampler = cmote.SMOTE(random_state=0).fit(X, y)
    return [str(rule) for rule in sampler.rules_ if isinstance(rule, Clause)]


@pytest.mark.parametrize("plant", planted.PLANTS)
@pytest.mark.parametrize("seed", range(3))
def test_planted_rule_is_printed_enforced_and_audited(plant, seed):
    rng = np.random.default_rng(seed)
    X, sentence, is_valid = plant(rng)
    X, y = planted.add_noise_and_labels(X, rng)
    sampler = [cmote.CoverSMOTE, cmote.SMOTE, cmote.CMOTE][seed](random_state=seed)
    X_new, _ = sampler.fit_resample(X, y)
    assert any(sentence in str(rule) for rule in sampler.rules_), sampler.rules_
    assert is_valid(X_new).all()
    assert X_new[len(X) :].duplicated().mean() < 0.05
    if seed == 0:
        X_new, y_new = cmote.CoverSMOTE(rules=None, random_state=0).fit_resample(X, y)
        invalid_fraction = 1 - is_valid(X_new[len(X) :]).mean()
        broken = cmote.audit(X, y, X_new, y_new).broken
        assert max(rate for rule, rate in broken.items() if sentence in str(rule)) >= 0.9 * invalid_fraction > 0


@pytest.mark.filterwarnings("ignore::cmote.CmoteWarning")
@pytest.mark.parametrize(
    "sampler",
    [
        cmote.SMOTENC("auto"),
        cmote.BorderlineSMOTE(kind="borderline-2"),
        cmote.RandomOverSampler(shrinkage=1.0),
        cmote.ClusterCentroids(voting="soft"),
    ],
    ids=lambda sampler: type(sampler).__name__,
)
def test_every_way_of_generating_rows_keeps_all_rules(sampler):
    frame, checks = planted.make_table_with_all_rules(np.random.default_rng(0))
    X_new, _ = sampler.set_params(random_state=0).fit_resample(frame.drop(columns="y"), frame["y"])
    assert [is_valid(X_new).all() for is_valid in checks] == [True] * len(checks)


@pytest.mark.parametrize("seed", range(12))
def test_no_rule_is_found_among_independent_columns(seed):
    rng = np.random.default_rng(seed)
    row_count = [60, 400, 3000][seed % 3]
    X = pd.DataFrame(
        {
            "code": rng.integers(0, row_count // 4, row_count),
            "count": rng.poisson(1.5, row_count),
            "flag": rng.random(row_count) < 0.02,
            "mostly_zero": rng.exponential(size=row_count).round(1) * (rng.random(row_count) < 0.05),
            "skewed": rng.lognormal(size=row_count).round(2),
            "with_missing": np.where(rng.random(row_count) < 0.6, np.nan, rng.integers(0, 4, row_count)),
            "town": rng.zipf(1.5, row_count).astype(str),
            "color": rng.choice(["red", "green", "blue"], row_count, p=[0.9, 0.07, 0.03]),
            "day": pd.Timestamp("2020-01-01") + pd.to_timedelta(rng.integers(0, 900, row_count), unit="D"),
            "year": np.sort(rng.integers(2019, 2024, row_count)),
        }
    )
    assert list_clauses(X, np.arange(row_count) % 5 == 0) == []


def test_duplicated_rows_are_no_evidence_of_a_dependency():
    rng = np.random.default_rng(0)
    X = np.repeat(rng.normal(size=(200, 3)), 5, axis=0)
    assert list_clauses(X, np.arange(1000) < 150) == []


@pytest.mark.parametrize(("violation_count", "is_found"), [(10, True), (200, False)])
def test_dependency_is_verified_on_rows_outside_the_sample(violation_count, is_found):
    rng = np.random.default_rng(0)
    y = np.arange(20_000) < 300
    X = pd.DataFrame({"code": rng.integers(0, 50, len(y)) * 7, "noise": rng.normal(size=len(y))})
    X["group"] = (X["code"] % 4).astype(str)
    X.loc[np.setdiff1d(np.arange(300, len(y)), make_sample_indices(len(y)))[:violation_count], "group"] = "other"
    assert ("code determines group" in list_clauses(X, y)) == is_found


def test_sparse_and_dense_tables_give_the_same_rows():
    rng = np.random.default_rng(0)
    X, y = planted.add_noise_and_labels(planted.plant_numeric_codes(rng)[0], rng)
    expected, _ = cmote.SMOTE(random_state=0).fit_resample(X.to_numpy(), y)
    actual, _ = cmote.SMOTE(random_state=0).fit_resample(sparse.csr_array(X.to_numpy()), y)
    np.testing.assert_array_equal(actual.toarray(), expected)


def test_fitted_sampler_does_not_store_the_mapping_of_a_dependency():
    rng = np.random.default_rng(0)
    X, y = planted.add_noise_and_labels(planted.plant_list_prices(rng)[0], rng)
    stored_bytes = pickle.dumps(cmote.SMOTE(random_state=0).fit(X, y))
    inner_prices = np.unique(X["price"])[3:-3]  # `space_` has the extremes
    assert not any(price.tobytes() in stored_bytes for price in inner_prices)


def test_step_is_not_forced_on_children_of_rows_that_violate_it():
    rng = np.random.default_rng(0)
    X = np.column_stack([rng.integers(1, 99, 3000), rng.normal(size=3000)])
    X[:5, 0] = 12.37, 45.81, 23.19, 78.53, 61.47
    X_new, _ = cmote.SMOTE(k_neighbors=4, random_state=0).fit_resample(X, np.arange(3000) < 5)
    amounts = X_new[3000:, 0]
    assert (amounts % 1 > 0).all()
    assert (amounts == amounts.round(2)).all()


def test_distinct_rows_match_naive_count():
    rng = np.random.default_rng(0)
    values = rng.choice([0.0, -0.0, 0.5, np.nan, 1e300, 3.0], (3, 500))
    weights = rng.integers(1, 4, 500)
    expected = Counter()
    for row, weight in zip(values.T + 0.0, weights, strict=True):
        expected[str(row)] += weight
    distinct_values, counts = count_distinct_rows(values, weights)
    assert list(zip(map(str, distinct_values.T + 0.0), counts, strict=True)) == list(expected.items())
