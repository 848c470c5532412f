"""Outliers and sentinel values are excluded from scaling and imputation."""

import itertools

import numpy as np
import pytest
from scipy import sparse

import cmote
from cmote._preprocessing.feature_space import FeatureSpace
from cmote._preprocessing.outliers import SENTINEL_VALUES
from cmote._tables.dense import densify
from tests._preprocessing.helpers import make_source

ROW_COUNT = 1200
rng = np.random.default_rng(0)
AMOUNTS = rng.uniform(5, 950, ROW_COUNT)
AGES = rng.integers(18, 80, ROW_COUNT)


def fit_space(X, chunk_size=None):
    source = make_source(X, chunk_size)
    return FeatureSpace.fit(source, source.table)


def inject_values(column, *values, repeat_count=1):
    """Return `column` as a one-column matrix whose first rows are each of `values`, `repeat_count` times."""
    column = np.array(column, float)
    column[: repeat_count * len(values)] = np.repeat(values, repeat_count)
    return column[:, None]


@pytest.mark.parametrize(
    ("make_container", "chunk_size"), [(np.asarray, None), (np.asarray, 97), (sparse.csr_array, 500)]
)
@pytest.mark.parametrize(
    ("column", "outliers", "repeat_count"),
    [
        (AMOUNTS, (1e9,), 1),
        (AMOUNTS, (-1e300,), 1),
        (AMOUNTS, (1e9, 2e9), 1),
        (AMOUNTS, (-99999, 1e9), 1),
        (AGES, (-999,), 800),
        (AGES, (999,), 5),
        (AGES % 5 + 1, (98, 99), 20),
        (AGES % 2, (-999,), 20),
        (AGES + 1940, (0,), 300),
    ],
)
def test_outliers_affect_neither_scaling_nor_imputation(column, outliers, repeat_count, make_container, chunk_size):
    X = inject_values(column, *outliers, repeat_count=repeat_count)
    X[-1] = np.nan
    inliers = X[repeat_count * len(outliers) : -1, 0]
    space = fit_space(make_container(X), chunk_size)
    assert space.outliers == {0: outliers}
    assert space.metric.weights[0] == 1 / np.ptp(inliers)
    assert (space.minimums[0], space.maximums[0]) == (np.nanmin(X), np.nanmax(X))
    coordinates = densify(space.encode(make_container(X)))[:, 0]
    assert coordinates[-1] == pytest.approx(inliers.mean())
    scaled_outlier = (coordinates[0] - inliers.min()) / np.ptp(inliers)
    assert scaled_outlier == pytest.approx(-1 if outliers[0] < inliers.min() else 2)


@pytest.mark.parametrize(
    "column",
    [
        AMOUNTS,
        rng.lognormal(10, 1.2, ROW_COUNT),
        rng.standard_t(4, ROW_COUNT),
        rng.choice([0, 1, 100], ROW_COUNT),
        inject_values(AMOUNTS + 10**5, 0, repeat_count=700),
        inject_values(AGES, 99),
        rng.choice([0, 10**9], ROW_COUNT),
    ],
)
def test_columns_without_outliers_are_min_max_scaled(column):
    space = fit_space(np.reshape(column, (-1, 1)))
    assert not space.outliers
    assert space.metric.weights[0] == 1 / np.ptp(column)


def find_outliers_naively(column):
    """Apply the table in docs/columns.md to every way of removing up to two distinct values at each end."""
    levels = sorted(set(column))
    if len(levels) < 3 or (levels[-1] - levels[0] <= 80 and len(levels) < 6):
        return ()

    def is_separated(removed, neighbor, width):
        if 0 in removed and np.mean(column == 0) >= 0.5:
            return False
        is_sentinel = removed and abs(removed[-1]) in SENTINEL_VALUES and levels[-1] - levels[0] > 80
        ratio = 3 if is_sentinel else 10 if len(levels) >= 6 else 1000
        return not removed or abs(removed[-1] - neighbor) > ratio * width

    options = []
    for low_count, high_count in itertools.product(range(3), repeat=2):
        inliers = levels[low_count : len(levels) - high_count]
        lows, highs = levels[:low_count], levels[::-1][:high_count]
        if len(inliers) > 1:
            width = inliers[-1] - inliers[0]
            if is_separated(lows, inliers[0], width) and is_separated(highs, inliers[-1], width):
                options.append((width, tuple(sorted(lows + highs))))
    return min(options, key=lambda option: option[0])[1]


def test_column_summary_matches_the_naive_implementation():
    rng = np.random.default_rng(0)
    X = rng.integers(0, rng.choice([2, 4, 30], 300), (60, 300)) + rng.choice([0.0, 0.0, 1950.0], 300)
    for rows in slice(0, 1), slice(1, 3), slice(25, 60):
        X[rows] = np.where(rng.random(300) < 0.3, rng.choice([0, 99, -999, 9998, 5000, -1e7], 300), X[rows])
    X[4, ::7] = np.nan
    source = make_source(X, None)
    space = FeatureSpace.fit(source, source.table, keep=list(range(300)))
    assert len(space.outliers) > 50
    for index, values in enumerate(X.T):
        present = values[~np.isnan(values)]
        outliers = find_outliers_naively(np.nan_to_num(values, nan=present[0] or present.max()))
        inliers = present[~np.isin(present, outliers)]
        is_binary = set(present) == {0, 1}
        is_compared_by_code = is_binary and len(present) < len(values)
        assert space.outliers.get(index, ()) == outliers
        assert (space.minimums[index], space.maximums[index]) == (present.min(), present.max())
        assert (space.is_binary[index], space.is_interpolated[index]) == (is_binary, not is_binary)
        assert space.metric.weights[index] == (0 if is_compared_by_code or not np.ptp(inliers) else 1 / np.ptp(inliers))


@pytest.mark.parametrize(("params", "expected_identifiers"), [({"rules": None}, []), ({"scale": False}, [1])])
def test_outlier_detection_can_be_disabled(params, expected_identifiers):
    X = np.c_[inject_values(AMOUNTS, 1e9), np.arange(ROW_COUNT)]
    sampler = cmote.SMOTE(**params).fit(X, np.arange(ROW_COUNT) % 10 == 0)
    assert not sampler.space_.outliers
    assert sampler.identifiers_ == expected_identifiers


@pytest.mark.parametrize("make_container", [np.asarray, sparse.csr_array])
def test_covers_do_not_depend_on_outlier_magnitude(make_container):
    def fit_covers(outlier, sentinel):
        X = np.hstack([inject_values(AMOUNTS, outlier), inject_values(AGES + 1940, 1950, sentinel, repeat_count=50)])
        return cmote.CMOTE(random_state=0).fit(make_container(X), np.arange(ROW_COUNT) % 10 == 1).covers_

    first = fit_covers(1e6, -9999)
    second = fit_covers(1e200, 0)
    assert first.centers.tolist() == second.centers.tolist()
    np.testing.assert_allclose(first.thresholds, second.thresholds)
