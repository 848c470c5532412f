from concurrent.futures import ThreadPoolExecutor

import numpy as np
import polars as pl
import pytest
from sklearn.datasets import load_iris
from sklearn.exceptions import NotFittedError
from sklearn.utils.estimator_checks import check_dataframe_column_names_consistency, parametrize_with_checks

from cmote import C45Classifier, CmoteWarning


@parametrize_with_checks([C45Classifier()])
def test_passes_scikit_learn_estimator_checks(estimator, check):
    check(estimator)


def test_passes_scikit_learn_column_name_check():
    check_dataframe_column_names_consistency("C45Classifier", C45Classifier())


def test_export_text_matches_weka_on_iris():
    iris = load_iris()
    tree = C45Classifier().fit(iris.data, iris.target_names[iris.target])
    assert tree.export_text(["sepallength", "sepalwidth", "petallength", "petalwidth"]).splitlines() == [
        "petalwidth <= 0.6: setosa (50.0)",
        "petalwidth > 0.6",
        "|   petalwidth <= 1.7",
        "|   |   petallength <= 4.9: versicolor (48.0/1.0)",
        "|   |   petallength > 4.9",
        "|   |   |   petalwidth <= 1.5: virginica (3.0)",
        "|   |   |   petalwidth > 1.5: versicolor (3.0/1.0)",
        "|   petalwidth > 1.7: virginica (46.0/1.0)",
    ]
    assert (tree.n_leaves_, tree.tree_size_) == (5, 9)


def test_single_leaf_is_exported_and_first_class_wins_tie():
    tree = C45Classifier().fit([[1], [1]], ["b", "a"])
    assert tree.export_text() == ": a (2.0/1.0)"
    assert tree.predict([[1]]).tolist() == ["a"]


def test_export_text_requires_fit_and_one_name_per_column():
    with pytest.raises(NotFittedError):
        C45Classifier().export_text()
    with pytest.raises(ValueError, match="feature_names has length 2; expected 1"):
        C45Classifier().fit([[1]], [0]).export_text(["a", "b"])


def test_refit_on_array_removes_feature_names():
    tree = C45Classifier().fit(pl.DataFrame({"a": [1, 2]}), [0, 1])
    assert tree.feature_names_in_.tolist() == ["a"]
    assert not hasattr(tree.fit(np.eye(2), [0, 1]), "feature_names_in_")


def test_concurrent_fits_give_same_tree():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(3000, 5))
    y = X.sum(axis=1) > rng.normal(size=3000)
    with ThreadPoolExecutor(4) as executor:
        texts = set(executor.map(lambda _: C45Classifier().fit(X, y).export_text(), range(8)))
    assert texts == {C45Classifier().fit(X, y).export_text()}


@pytest.mark.parametrize(
    ("name", "value"), [("confidence", 0), ("confidence", 0.6), ("confidence", "a"), ("min_leaf", 0), ("min_leaf", 1.5)]
)
def test_invalid_params_raise(name, value):
    with pytest.raises(ValueError, match=name):
        C45Classifier(**{name: value}).fit([[0], [1]], [0, 1])


def test_warns_about_column_whose_range_is_too_small_to_split():
    y = np.arange(20) >= 10
    X = pl.DataFrame({"constant": np.ones(20), "charge": [np.nan, *(y[1:] * 1e-6)], "parity": np.arange(20) % 2})
    with pytest.warns(CmoteWarning, match=r"cannot split on these columns: 'charge'\."):
        assert C45Classifier().fit(X, y).n_leaves_ == 1


@pytest.mark.filterwarnings("error")
def test_does_not_warn_about_column_whose_range_allows_split():
    y = np.arange(20) >= 10
    assert C45Classifier().fit(y[:, None] * 2e-5, y).n_leaves_ == 2
