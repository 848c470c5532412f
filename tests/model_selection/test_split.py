"""Folds are stratified, and respect groups and time order."""

import imblearn.model_selection
import numpy as np
import pytest
from sklearn.linear_model import LogisticRegression

from cmote import InstanceHardnessCV
from cmote.model_selection._split import make_folds
from tests.data import make_blobs


def make_codes(*class_sizes):
    return np.random.default_rng(0).permutation(np.repeat(np.arange(len(class_sizes)), class_sizes))


def test_folds_are_stratified_and_test_every_row_once():
    codes = make_codes(103, 31, 7)
    folds = make_folds(codes, 5, seed=1)
    assert sorted(np.concatenate([fold.test for fold in folds])) == list(range(len(codes)))
    assert all(sorted([*fold.train, *fold.test]) == list(range(len(codes))) for fold in folds)
    assert np.ptp([np.bincount(codes[fold.test]) for fold in folds], axis=0).max() == 1


def test_folds_are_determined_by_seed_and_repeat():
    def get_first_test_rows(**params):
        return make_folds(make_codes(50, 10), 5, **params)[0].test.tolist()

    assert get_first_test_rows(seed=1) == get_first_test_rows(seed=1)
    assert get_first_test_rows(seed=1) != get_first_test_rows(seed=2)
    assert get_first_test_rows(seed=1) != get_first_test_rows(seed=1, repeat=1)


def test_small_extra_classes_keep_the_fold_count_and_are_in_every_training_set():
    codes = make_codes(60, 30, 2, 1)
    folds = make_folds(codes, 5, seed=0)
    assert len(folds) == 5
    assert all(set(codes[fold.train]) == {0, 1, 2, 3} for fold in folds)


def test_single_minority_row_gives_no_folds():
    assert make_folds(make_codes(20, 1), 5, seed=0) == []


@pytest.mark.parametrize("seed", range(5))
def test_groups_are_not_split_and_every_fold_tests_the_minority_class(seed):
    codes = make_codes(280, 20)
    groups = np.random.default_rng(seed).integers(0, 40, 300) * 3
    folds = make_folds(codes, 5, seed=seed, groups=groups)
    assert len(folds) == 5
    for fold in folds:
        assert not set(groups[fold.train]) & set(groups[fold.test])
        assert codes[fold.test].any()


@pytest.mark.parametrize("has_groups", [False, True])
def test_training_rows_are_strictly_earlier_than_test_rows(has_groups):
    rng = np.random.default_rng(0)
    codes = make_codes(540, 60)
    times = rng.integers(0, 30, 600)
    groups = rng.integers(0, 300, 600) if has_groups else None
    folds = make_folds(codes, 4, seed=0, times=times, groups=groups)
    assert len(folds) == 4
    for fold in folds:
        assert times[fold.train].max() < times[fold.test].min()
        assert not has_groups or not set(groups[fold.train]) & set(groups[fold.test])


@pytest.mark.parametrize("pos_label", [None, 0, 1])
def test_instance_hardness_folds_match_imbalanced_learn(pos_label):
    actual, expected = (
        list(splitter_class(LogisticRegression(), n_splits=3, pos_label=pos_label).split(*make_blobs()))
        for splitter_class in (InstanceHardnessCV, imblearn.model_selection.InstanceHardnessCV)
    )
    np.testing.assert_equal(actual, expected)


@pytest.mark.parametrize("period_sizes", [[700, 500, 300], [20, 20, 900], [900, 20, 20]])
def test_three_time_periods_give_two_folds(period_sizes):
    times = np.repeat([1994, 1995, 1996], period_sizes)
    folds = make_folds(np.arange(len(times)) % 5 // 4, 3, seed=0, times=times)
    assert [set(times[fold.test]) for fold in folds] == [{1995}, {1996}]
