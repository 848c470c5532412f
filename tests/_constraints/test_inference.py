"""Constraint inference: no false positives on random data, and verification on the full table."""

import numpy as np
import pandas as pd
import pytest

from cmote import SMOTE, CoverSMOTE
from cmote._tables.source import make_sample_indices

DISTRIBUTIONS = {
    "normal": lambda rng, shape: rng.normal(size=shape),
    "scaled": lambda rng, shape: rng.normal(size=shape) * rng.lognormal(size=shape[1]) + rng.normal(0, 6, shape[1]),
    "skewed": lambda rng, shape: rng.lognormal(rng.normal(size=shape[1]), 1.5, shape),
    "uniform": lambda rng, shape: rng.random(shape, "f4"),
    "cauchy": lambda rng, shape: rng.standard_cauchy(shape),
}


@pytest.mark.parametrize("draw_values", DISTRIBUTIONS.values(), ids=DISTRIBUTIONS)
@pytest.mark.parametrize(
    ("row_count", "minority_count", "column_count"), [(1000, 10, 100), (40, 10, 60), (3000, 10, 60), (1000, 200, 12)]
)
def test_independent_continuous_columns_have_no_constraints(draw_values, row_count, minority_count, column_count):
    for seed in range(3):
        X = draw_values(np.random.default_rng(seed), (row_count, column_count))
        y = np.arange(row_count) < minority_count
        assert CoverSMOTE(random_state=0).fit(X, y).rules_ == []


def test_tail_of_distant_class_is_not_a_class_bound():
    y = np.arange(600) < 150
    assert CoverSMOTE().fit(np.random.default_rng(0).normal(size=(600, 30)) + 4 * y[:, None], y).rules_ == []


def test_minimum_of_small_class_is_not_a_class_bound():
    y = np.arange(600) < 30
    assert CoverSMOTE().fit(np.random.default_rng(0).random((600, 3)) + 4 * y[:, None], y).rules_ == []


def test_table_constraint_is_found_with_ten_minority_rows():
    X = np.random.default_rng(0).normal(size=(2000, 40))
    X[:, 7] = X[:, 3] * X[:, 30]
    (constraint,) = SMOTE().fit(X, np.arange(2000) < 10).rules_
    assert str(constraint) == "column 7 = column 3 × column 30"


def test_rows_outside_sample_reject_or_weaken_constraints():
    rng = np.random.default_rng(0)
    y = np.arange(5000) < 100
    X = np.column_stack([rng.normal(size=(5000, 3)), rng.integers(0, 900, 5000) * 10])
    X[:, 2] = X[:, 0] + X[:, 1]
    assert SMOTE().fit(X, y).rules_ == ["column 3 is in steps of 10", "column 2 = column 0 + column 1"]
    X[np.setdiff1d(np.arange(100, 5000), make_sample_indices(5000))[:50], 2:] += 1
    assert SMOTE().fit(X, y).rules_ == ["column 3 is integer-valued"]


def test_rules_none_interpolates_on_line_between_parents():
    X, y = np.random.default_rng(0).integers(0, 50, (300, 2)) * 1.0, np.arange(300) < 50
    sampler = SMOTE(rules=None, random_state=0)
    synthetic = sampler.fit_resample(X, y)[0][300:]
    seeds, partners = sampler.parents_.T
    directions = X[partners] - X[seeds]
    displacements = synthetic - X[seeds]
    assert np.allclose(directions[:, 0] * displacements[:, 1], directions[:, 1] * displacements[:, 0])
    assert sampler.rules_ == []


def test_skipped_value_in_tail_of_count_creates_no_allowed_values():
    X, y = np.random.default_rng(0).integers(0, 7, (9000, 2)), np.arange(9000) < 100
    X[:4, 0], X[4:8, 0] = 7, 9
    X[np.setdiff1d(np.arange(100, 9000), make_sample_indices(9000))[:5], 0] = 8
    assert SMOTE().fit(X, y).rules_ == []


def test_decimal_sentinel_is_found_in_float32():
    X = np.random.default_rng(0).uniform(10.3, 40.3, (900, 2)).round(1).astype("f4")
    X[::9, 0] = 99.9
    assert "column 0 is 99.9 or from 10.4 to 40.3" in SMOTE().fit(X, np.arange(900) < 90).rules_


@pytest.mark.parametrize("max_count", [1, 2])
def test_sum_of_flags_or_counts_must_be_exact(max_count):
    """`total` exceeds the sum by 1 in 3% of the rows, which rounding cannot explain."""
    rng = np.random.default_rng(0)
    counts = rng.integers(0, max_count + 1, (600, 30))
    y = np.arange(600) % 10 == 0

    def find_equations(total):
        return [rule for rule in SMOTE().fit(np.column_stack([counts, total]), y).rules_ if " = " in str(rule)]

    assert len(find_equations(counts.sum(axis=1))) == 1
    assert find_equations(counts.sum(axis=1) + (rng.random(600) < 0.03)) == []


def test_equation_among_rounded_columns_says_so():
    parts = np.random.default_rng(0).uniform(0, 500, (600, 2))
    X = np.column_stack([parts, parts.sum(axis=1)]).round().astype(int)
    assert "column 2 = column 0 + column 1, up to rounding" in SMOTE().fit(X, np.arange(600) < 60).rules_


@pytest.mark.parametrize(
    ("levels", "expected"),
    [
        ([9, 19, 29, 49, 99], ["column 0 is 9, 19, 29, 49 or 99"]),
        ([5, 9, 15, 19, 29, 99], ["column 0 is 5, 9, 15, 19, 29 or 99"]),
        ([1, 2, 3, 4, 5, 99], ["column 0 is 99 or from 1 to 5"]),
        (
            [9, 19, 29, 49, 999],
            ["column 0 is 999 or from 9 to 49", "column 0 is 9, 19, 29 or 49, except where column 0 is 999"],
        ),
    ],
)
def test_99_is_a_sentinel_after_a_scale_but_not_in_a_price_list(levels, expected):
    X = np.random.default_rng(0).choice(levels, (600, 1))
    assert SMOTE().fit(X, np.arange(600) < 60).rules_ == expected


def test_rules_name_the_sentinels_that_violate_them():
    rng = np.random.default_rng(0)
    starts = rng.integers(10, 60, 600)
    X = pd.DataFrame({"start": starts, "stop": np.where(np.arange(600) % 9, starts + rng.integers(0, 9, 600), -999)})
    rules = SMOTE().fit(X.astype(float), np.arange(600) < 60).rules_
    assert "start ≤ stop, except where stop is -999" in rules
    assert "stop is integer-valued" in rules


def test_rules_print_timestamps_as_dates():
    rng = np.random.default_rng(0)
    days = np.concatenate([rng.integers(0, 100, 200), rng.integers(0, 360, 1800)])
    days[1::5] = 50
    dates = np.datetime64("2024-01-01", "s") + days * 86_400
    dates[3::40] = np.datetime64("1970-01-01")
    X = pd.DataFrame({"opened": dates, "amount": rng.normal(size=2000)})
    rules = CoverSMOTE(random_state=0).fit(X, np.arange(2000) < 200).rules_
    assert "opened is 1970-01-01 or from 2024-01-01 to 2024-12-25" in rules
    assert "opened has a point mass at 2024-02-20" in rules
    assert "opened ≤ 2024-04-09 in class True" in rules


@pytest.mark.parametrize("digit_count", [8, 9, 17])
def test_float32_decimals_in_a_float64_column_keep_their_step(digit_count):
    """Stata stores 3.1 as float32, and exports it as 3.0999999 or with more digits."""
    rng = np.random.default_rng(0)
    decimals = rng.uniform(0, 900, 2000).round(2).astype(np.float32)
    X = np.column_stack([[float(f"{value:.{digit_count}g}") for value in decimals.tolist()], rng.normal(size=2000)])
    sampler = SMOTE(random_state=0)
    cents = sampler.fit_resample(X, np.arange(2000) < 100)[0][2000:, 0] * 100
    assert sampler.rules_ == ["column 0 is in steps of 0.01"]
    np.testing.assert_allclose(cents, cents.round(), rtol=2e-7)
