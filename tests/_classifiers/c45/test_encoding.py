from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from sklearn.exceptions import NotFittedError

from cmote import C45Classifier

FRAME_CONSTRUCTORS = [pl.DataFrame, pd.DataFrame, pa.table]
LABELS = ["no"] * 3 + ["yes"] * 3


def make_object_array(columns):
    return np.array(list(columns.values()), object).T


def get_conditions(tree):
    """Return the condition of each branch of a tree with one column, which is named "a"."""
    return [line.rpartition(":")[0] for line in tree.export_text(["a"]).splitlines()]


@pytest.mark.parametrize("make_table", [*FRAME_CONSTRUCTORS, make_object_array])
@pytest.mark.parametrize(
    ("low", "high", "expected"),
    [
        (1, 2, "a <= 1"),
        (0.25, 2.5, "a <= 0.25"),
        (Decimal("1.5"), Decimal("2.5"), "a <= 1.5"),
        ("dry", "wet", "a = dry"),
        ("1", "2", "a = 1"),
        (False, True, "a = False"),
        (date(2020, 1, 2), date(2021, 1, 2), "a <= 2020-01-02"),
        (datetime(2020, 1, 2, 3, 4), datetime(2020, 1, 2, 3, 5), "a <= 2020-01-02T03:04"),
        (datetime(2020, 1, 2, 3, 4, tzinfo=UTC), datetime(2020, 1, 2, 3, 5, tzinfo=UTC), "a <= 2020-01-02T03:04"),
        (timedelta(seconds=1), timedelta(seconds=2), "a <= 1000"),
        (time(0, 1), time(7), "a <= 60000"),
    ],
)
def test_each_column_type_with_missing_value(make_table, low, high, expected):
    X = make_table({"a": [low] * 3 + [high] * 3 + [None]})
    tree = C45Classifier().fit(X, [*LABELS, "no"])
    assert get_conditions(tree)[0] == expected
    np.testing.assert_allclose(tree.predict_proba(X)[:, 0], [1] * 3 + [1 / 7] * 3 + [4 / 7])
    np.testing.assert_allclose(tree.predict_proba(make_table({"a": [None]})), [[4 / 7, 3 / 7]])


@pytest.mark.parametrize("dtype", ["Int64", "Float32", "int64[pyarrow]", "Sparse[float]", "boolean", "string", object])
def test_missing_values_in_pandas_dtypes(dtype):
    X = pd.Series([0, 0, 0, 1, 1, 1, None], dtype="Int64").astype(float if "Sparse" in str(dtype) else dtype)
    X = X.astype(dtype).to_frame()
    np.testing.assert_allclose(C45Classifier().fit(X[:6], LABELS).predict_proba(X)[:, 1], [0, 0, 0, 1, 1, 1, 0.5])


def iter_categorical_frames():
    """Yield the same column in each container that can declare an ordered list of categories."""
    cells = ["wet"] * 3 + ["dry"] * 3
    categories = ["wet", "icy", "dry"]
    yield pl.DataFrame({"a": pl.Series(cells, dtype=pl.Enum(categories))})
    yield pd.DataFrame({"a": pd.Categorical(cells, categories)})
    yield pd.DataFrame({"a": pd.Categorical(cells, categories, ordered=True)})
    yield pa.table({"a": pa.DictionaryArray.from_arrays([0, 0, 0, 2, 2, 2], categories)})


@pytest.mark.parametrize("X", list(iter_categorical_frames()))
@pytest.mark.parametrize("make_table", FRAME_CONSTRUCTORS)
def test_declared_categories_keep_order_and_match_by_name(X, make_table):
    tree = C45Classifier().fit(X, LABELS)
    assert get_conditions(tree) == ["a = wet", "a = icy", "a = dry"]
    assert tree.predict_proba(make_table({"a": ["dry", "new", "wet"]}))[:, 1].tolist() == [1, 0.5, 0]
    assert tree.predict(pd.DataFrame({"a": pd.Categorical(["dry", "wet"])})).tolist() == ["yes", "no"]


def test_polars_categorical_ignores_categories_of_other_columns():
    other_column = pl.Series(["elsewhere"], dtype=pl.Categorical)
    X = pl.DataFrame({"a": pl.Series(["wet"] * 3 + ["dry"] * 3, dtype=other_column.dtype)})
    assert get_conditions(C45Classifier().fit(X, LABELS)) == ["a = dry", "a = wet"]


@pytest.mark.parametrize("categorical_features", [["a"], [0], [-1], np.array([0]), [True]])
def test_categorical_features_make_numeric_column_categorical(categorical_features):
    tree = C45Classifier(categorical_features=categorical_features).fit(
        pl.DataFrame({"a": [10] * 3 + [30] * 3}), LABELS
    )
    assert get_conditions(tree) == ["a = 10", "a = 30"]
    assert tree.predict_proba(pl.DataFrame({"a": [30.0, 20.0, None]}))[:, 1].tolist() == [1, 0.5, 0.5]


@pytest.mark.parametrize("categorical_features", [["b"], [1], "a", 0, [True, False]])
def test_invalid_categorical_features_raise(categorical_features):
    with pytest.raises(ValueError, match=r"categorical_features|does not exist"):
        C45Classifier(categorical_features=categorical_features).fit(pl.DataFrame({"a": range(6)}), LABELS)


@pytest.mark.parametrize(
    ("categorical_features", "first_line"), [("auto", "x1 <= 3: no (6.0)"), ([1], "x1 = 3: no (6.0)")]
)
def test_numeric_column_in_string_array_is_parsed(categorical_features, first_line):
    X = np.array([["sun", 3]] * 3 + [["sun", 40]] * 3).repeat(2, axis=0)
    tree = C45Classifier(categorical_features=categorical_features).fit(X, np.repeat(LABELS, 2))
    assert tree.export_text().splitlines()[0] == first_line
    assert tree.predict(X[::2]).tolist() == LABELS


@pytest.mark.parametrize("make_table", [*FRAME_CONSTRUCTORS, lambda columns: np.array([columns["a"]]).T])
def test_large_integer_categories_stay_distinct(make_table):
    X = make_table({"a": [2**60] * 3 + [2**60 + 1] * 3})
    assert C45Classifier(categorical_features=[0]).fit(X, LABELS).predict(X).tolist() == LABELS


@pytest.mark.parametrize("codes", [(0, 4), (0.5, 1.0), (-1, 1), (2.0, 700.0)])
def test_numeric_categories_label_their_branches(codes):
    tree = C45Classifier(categorical_features=[0]).fit(np.repeat(codes, 3)[:, None], LABELS)
    assert get_conditions(tree) == [f"a = {code:g}" for code in codes]
    assert tree.predict_proba(np.array([[codes[1]], [3], [codes[0]]]))[:, 1].tolist() == [1, 0.5, 0]


def test_mixed_text_and_number_column_matches_by_value():
    tree = C45Classifier().fit([["none"]] * 3 + [[2]] * 3, LABELS)
    assert sorted(get_conditions(tree)) == ["a = 2", "a = none"]
    assert [tree.predict_proba([[cell]])[0, 1] for cell in ("none", 2, "2", 3)] == [0, 1, 1, 0.5]


def test_datetimes_mixed_with_dates_keep_time_of_day():
    X = [[date(2020, 1, 2)]] * 3 + [[datetime(2020, 1, 2, 5)]] * 3
    assert C45Classifier().fit(X, LABELS).predict(X).tolist() == LABELS


@pytest.mark.parametrize("make_table", [make_object_array, lambda columns: pl.DataFrame(columns, {"a": pl.Object})])
def test_column_of_mixed_numeric_types_is_numeric(make_table):
    X = make_table({"a": [Decimal("0.5"), 1.0, 2, 10**30, Decimal(7), 8.5]})
    assert get_conditions(C45Classifier().fit(X, LABELS)) == ["a <= 2", "a > 2"]


def test_interval_categories_keep_order():
    X = pd.DataFrame({"a": pd.cut([20] * 3 + [3] * 3, [2, 4, 10, 30])})
    tree = C45Classifier().fit(X, LABELS)
    assert get_conditions(tree) == ["a = (2, 4]", "a = (4, 10]", "a = (10, 30]"]
    assert tree.predict(X).tolist() == LABELS


@pytest.mark.parametrize("unit", ["ms", "us", "ns"])
def test_timestamp_takes_same_branch_in_any_unit(unit):
    for start in np.datetime64("2024-05-06T07:08:09.001") + np.arange(20) * np.timedelta64(7, "ms"):
        timestamps = start + np.arange(6) * np.timedelta64(1, "ms")
        tree = C45Classifier().fit(pl.DataFrame({"a": timestamps}), LABELS)
        assert tree.predict(pl.DataFrame({"a": timestamps.astype(f"M8[{unit}]")})).tolist() == LABELS


def test_month_array_is_exported_as_dates():
    X = np.array([["2020-01"]] * 3 + [["2020-03"]] * 3, "M8[M]")
    assert get_conditions(C45Classifier().fit(X, LABELS))[0] == "a <= 2020-01-01"


def test_sparse_pandas_column_of_zeros_and_ones_is_numeric():
    X = pd.DataFrame({"a": pd.arrays.SparseArray([0] * 3 + [1] * 3)})
    assert get_conditions(C45Classifier().fit(X, LABELS)) == ["a <= 0", "a > 0"]


def test_failed_fit_leaves_estimator_unfitted():
    tree = C45Classifier().fit([[0], [1]], [0, 1])
    with pytest.raises(ValueError, match="2 rows but y has 3 labels"):
        tree.fit([[0], [1]], ["a", "b", "c"])
    with pytest.raises(NotFittedError):
        tree.predict([[0]])


def test_masked_cells_are_missing_values():
    X = np.ma.masked_equal([[0]] * 3 + [[1]] * 3 + [[-9]], -9)
    assert C45Classifier().fit(X[:6], LABELS).predict_proba(X)[-1].tolist() == [0.5, 0.5]


@pytest.mark.parametrize("make_table", FRAME_CONSTRUCTORS)
def test_invalid_cell_errors_name_column(make_table):
    X_valid = make_table({"a": np.arange(6.0)})
    tree = C45Classifier().fit(X_valid, LABELS)
    for predict_or_fit in tree.predict, lambda X: C45Classifier().fit(X, LABELS):
        with pytest.raises(ValueError, match="'a' contains infinity in row 4"):
            predict_or_fit(make_table({"a": [0.0, 1.0, 2.0, 3.0, -np.inf, 5.0]}))
        with pytest.raises((ValueError, TypeError), match="'a': lists and records cannot be used"):
            predict_or_fit(make_table({"a": [[1, 2]] * 6}))
    with pytest.raises(ValueError, match="'a': expected number values, as in fit"):
        tree.predict(make_table({"a": ["many"]}))


@pytest.mark.parametrize(
    "y",
    [
        ["a", None],
        ["a", np.nan],
        np.array([1, np.nan]),
        np.array(["a", np.nan], object),
        pd.Series(["a", None]),
        pd.Series([1, None], dtype="Int64"),
        pd.Series(["a", None], dtype="category"),
        pl.Series([1.0, np.nan]),
        pl.Series(["a", None], dtype=pl.Enum(["a"])),
        pa.chunked_array([["a", None]]),
    ],
)
def test_missing_labels_raise(y):
    with pytest.raises(ValueError, match=r"label is missing .* row 1"):
        C45Classifier().fit([[0], [1]], y)


@pytest.mark.parametrize(
    "y", [pl.Series(LABELS, dtype=pl.Enum(["yes", "maybe", "no"])), pd.Series(LABELS), pa.chunked_array([LABELS])]
)
def test_classes_are_sorted_labels_that_occur(y):
    tree = C45Classifier().fit(np.arange(6)[:, None], y)
    assert tree.classes_.tolist() == ["no", "yes"]
    assert tree.predict_proba([[0], [5]]).tolist() == [[1, 0], [0, 1]]


@pytest.mark.parametrize("weights", [[1, -1], [1, np.nan], [1, np.inf], [0, 0], [1]])
def test_invalid_sample_weight_raises(weights):
    with pytest.raises(ValueError, match="sample_weight"):
        C45Classifier().fit([[0], [1]], [0, 1], weights)
