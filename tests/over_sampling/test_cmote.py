from collections import Counter

import numpy as np
import pytest
from imblearn.pipeline import Pipeline
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV

from cmote import CMOTE, read_table
from tests.data import PUBLIC_DATASETS_DIRECTORY, make_blobs
from tests.over_sampling import naive


def get_covered_rows(covers, cover_mask):
    return np.flatnonzero((covers.assignment >= 0) & cover_mask[covers.assignment])


def test_select_determines_key_rows():
    X, y = make_blobs((300, 80))
    by_count = CMOTE(max_count=3, random_state=0).fit(X, y)
    covers = by_count.covers_
    np.testing.assert_array_equal(by_count.key_indices_, get_covered_rows(covers, covers.sizes <= 3))
    raw_densities = covers.sizes / covers.thresholds
    np.testing.assert_allclose(covers.densities, (raw_densities - raw_densities.min()) / np.ptp(raw_densities))
    by_density = CMOTE(select="density", max_density=0.3, random_state=0).fit(X, y)
    np.testing.assert_array_equal(by_density.key_indices_, get_covered_rows(covers, covers.densities <= 0.3))
    by_function = CMOTE(select=lambda covers: X[covers.centers, 0] > 1, random_state=0).fit(X, y)
    np.testing.assert_array_equal(by_function.key_indices_, get_covered_rows(covers, X[covers.centers, 0] > 1))
    with pytest.raises(ValueError, match="one boolean for each"):
        CMOTE(select=lambda covers: covers.sizes).fit(X, y)


def test_synthetic_rows_are_allocated_evenly_or_by_rate():
    X, y = make_blobs()
    sampler = CMOTE(random_state=0).fit(X, y)
    assert np.ptp([(sampler.parents_[:, 0] == key_row).sum() for key_row in sampler.key_indices_]) <= 1
    sampler.set_params(rate=3).fit(X, y)
    np.testing.assert_array_equal(sampler.parents_[:, 0], sampler.key_indices_.repeat(3))
    assert sampler.set_params(sampling_strategy={0: 160, 1: 41}).fit(X, y).sampling_strategy_[0] == 0


@pytest.mark.parametrize("neighbors", ["minority", "key"])
def test_partners_are_nearest_candidates(neighbors):
    X, y = make_blobs((600, 60))
    sampler = CMOTE(neighbors=neighbors, k_neighbors=3, rate=60, random_state=0).fit(X, y)
    coordinates = naive.compute_coordinates(X)
    candidates = sampler.key_indices_ if neighbors == "key" else np.flatnonzero(y == 1)
    for key_row in sampler.key_indices_:
        squared_distances = ((coordinates[candidates] - coordinates[key_row]) ** 2).sum(axis=1)
        expected_partners = candidates[np.argsort(squared_distances)[1:4]]
        assert set(sampler.parents_[sampler.parents_[:, 0] == key_row, 1]) == set(expected_partners)


def test_balances_keel_datasets_and_satimage():
    paths = sorted(path for path in PUBLIC_DATASETS_DIRECTORY.glob("*/*.dat") if path.stat().st_size < 2e6)
    satimage_directory = PUBLIC_DATASETS_DIRECTORY / "satimage"
    satimage = np.vstack([np.loadtxt(satimage_directory / name) for name in ("sat.trn.txt", "sat.tst.txt")])
    assert len(paths) > 100
    for X, y in [*map(read_table, paths), (satimage[:, :-1], satimage[:, -1] == 4)]:
        _, y_resampled = CMOTE(random_state=0).fit_resample(X, y)
        assert set(Counter(y_resampled).values()) == {max(Counter(y).values())}


def test_grid_search_result_is_independent_of_process_count():
    X, y = make_blobs()
    pipeline = Pipeline([("sampler", CMOTE(random_state=0)), ("model", LogisticRegression())])
    grid = {"sampler__select": ["count", "density"], "sampler__k_neighbors": [2, 5]}
    serial, parallel = (
        GridSearchCV(pipeline, grid, scoring="roc_auc", cv=3, n_jobs=n_jobs, error_score="raise").fit(X, y).cv_results_
        for n_jobs in (1, 2)
    )
    np.testing.assert_array_equal(serial["mean_test_score"], parallel["mean_test_score"])
    assert serial["mean_test_score"].min() > 0.8
