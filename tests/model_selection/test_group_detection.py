"""A column of dependent rows, such as patients, is detected as the group; an ordinary repeated feature is not."""

import numpy as np
import polars as pl
import pytest
from scipy import sparse

from cmote._tables.column_selection import make_column_mask
from cmote._tables.dispatch import open_table
from cmote.model_selection._group_detection import detect_groups

PATIENTS = np.repeat(np.arange(150), 10)


def run_detection(X, y, keep=()):
    table = open_table(X)
    is_feature = np.ones(len(table.column_names), bool)
    is_forced_feature = make_column_mask("keep", keep, table.column_names)
    return detect_groups(table, np.asarray(y, int), is_feature, np.zeros_like(is_feature), is_forced_feature)


def make_visits(noise):
    """Return X and y with 10 rows per patient, which share a label and differ by Gaussian `noise`."""
    rng = np.random.default_rng(0)
    X = pl.DataFrame(rng.normal(size=(150, 4))[PATIENTS] + noise * rng.normal(size=(1500, 4)))
    return X, (rng.random(150) < 0.15)[PATIENTS]


@pytest.mark.parametrize("patient_keys", [PATIENTS, PATIENTS * 7919 % 10007, [f"p{number}" for number in PATIENTS]])
@pytest.mark.parametrize(("noise", "flip_rate"), [(0.05, 0), (0.05, 0.3), (5, 0), (5, 0.005)])
def test_groups_are_detected_from_similar_rows_or_shared_labels(patient_keys, noise, flip_rate):
    X, y = make_visits(noise)
    X = X.with_columns(patient=pl.Series(patient_keys))
    y = y ^ (np.random.default_rng(1).random(1500) < flip_rate)
    result = run_detection(X, y)
    assert result.column == "patient"
    assert result.is_group_column.tolist() == [False] * 4 + [True]
    assert len(set(zip(result.groups, PATIENTS, strict=True))) == len(set(result.groups)) == 150
    assert run_detection(X, y, keep=["patient"]) is None


def test_missing_values_are_singleton_groups_and_an_equivalent_column_is_excluded():
    X, y = make_visits(0.05)
    patient = pl.Series([None if row % 50 == 0 else f"p{number}" for row, number in enumerate(PATIENTS)])
    result = run_detection(X.with_columns(patient=patient, email=patient + "@example.org"), y)
    assert result.groups.max() + 1 == 150 + 30
    assert result.is_group_column.sum() == 2


def test_predictive_measurement_defines_groups_and_remains_a_feature():
    X, y = make_visits(0.05)
    X = X.with_columns(income=np.random.default_rng(1).integers(50_000, 90_000, 150)[PATIENTS] - 30_000 * y)
    result = run_detection(X, y)
    assert result.column == "income"
    assert not result.is_group_column.any()
    assert run_detection(X.with_columns(patient=PATIENTS), y).column == "patient"


def test_groups_are_detected_in_a_sparse_table():
    X, y = make_visits(0.05)
    sparse_columns = sparse.random_array((1500, 100_000), density=1e-4, rng=0)
    matrix = sparse.hstack([sparse_columns, X.to_numpy(), PATIENTS[:, None]])
    assert run_detection(matrix.tocsr(), y).column == 100_004


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize(
    ("shop_count", "row_count", "high_rate"), [(80, 6000, 0.4), (1000, 3000, 0.6), (1000, 20_000, 0.6)]
)
def test_shop_with_independent_rows_is_not_a_group(shop_count, row_count, high_rate, seed):
    rng = np.random.default_rng(seed)
    shops = rng.integers(shop_count, size=row_count)
    X = pl.DataFrame(np.hstack([rng.normal(size=(row_count, 2)), rng.normal(size=(shop_count, 3))[shops]]))
    y = rng.random(row_count) < np.where(shops % 16 == 0, high_rate, 0.003)
    assert run_detection(X.with_columns(number=shops, name=pl.Series(shops).cast(str)), y) is None


@pytest.mark.parametrize(("name", "is_group"), [("hour", False), ("error_code", False), ("video_id", True)])
def test_shared_label_is_enough_only_with_a_group_name(name, is_group):
    X, y = make_visits(5)
    assert (run_detection(X.with_columns(pl.Series(name, PATIENTS).cast(str)), y) is not None) == is_group


@pytest.mark.parametrize(("name", "is_group"), [("distance", False), ("manager_id", False), ("customer", True)])
def test_constant_attributes_are_enough_only_with_a_subject_name(name, is_group):
    rng = np.random.default_rng(0)
    X = pl.DataFrame({f"attribute_{modulus}": (PATIENTS % modulus).astype(str) for modulus in (2, 3, 5, 7, 11, 13)})
    X = X.with_columns(pl.Series(name, rng.permutation(4000)[PATIENTS]), risk=rng.normal(size=1500))
    assert (run_detection(X, rng.random(1500) < 0.1) is not None) == is_group


def test_near_duplicate_rows_need_no_group_name():
    X, y = make_visits(0.01)
    assert run_detection(X.with_columns(code=PATIENTS), y ^ (np.arange(1500) % 3 == 0)).column == "code"


def test_measurement_that_determines_the_label_is_not_a_group():
    age = np.random.default_rng(0).integers(18, 90, 3000)
    X = np.column_stack([age, 2020 - age, age**2 + np.arange(3000) % 7, np.log(age)])
    assert run_detection(X, age > 80) is None
