"""`TableEncoder` and the ordinal encoder beneath it give the same matrix from any container."""

import json
import pickle
from copy import copy
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from scipy import sparse

from cmote import C45Classifier
from cmote._preprocessing.ordinal_encoder import OrdinalTableEncoder
from cmote._preprocessing.table_encoder import TableEncoder
from cmote._tables.column_matching import InfiniteValueError, MissingColumnsError
from cmote._tables.dense import densify
from cmote.evaluation.classifiers import TableClassifier

VALUES = {
    "float": [0.25, -3.5, 7.0],
    "integer": [3, 1, 40],
    "long": [2**60, 2**60 + 1, 2**60 + 5],
    "decimal": [Decimal("0.10"), Decimal("2.35"), Decimal("7.00")],
    "boolean": [True, False, True],
    "text": ["01067", "b", "c"],
    "bytes": [b"a", b"\xff", b"c"],
    "date": [date(2020, 1, 2), date(1960, 5, 6), date(2024, 2, 29)],
    "naive": [datetime(2020, 1, 2, 3, 4, 5, 678901), datetime(2021, 1, 1), datetime(1999, 1, 1, 1)],
    "aware": [datetime(2020, 1, 2, hour, tzinfo=UTC) for hour in (1, 2, 3)],
    "duration": [timedelta(seconds=1.5), timedelta(days=400), timedelta(microseconds=-3)],
    "time": [time(0, 1), time(7), time(23, 59, 59, 5)],
}
COLUMNS = {name: [*values, None] * 5 for name, values in VALUES.items()}
Y = [0, 1] * 10
STYLES = ["codes", "standard", "linear"]


def make_pandas_frame(columns):
    return pd.DataFrame({name: pd.Series(values, dtype=object) for name, values in columns.items()})


def make_row_lists(columns):
    return [list(row) for row in zip(*columns.values(), strict=True)]


FRAME_FACTORIES = [pl.DataFrame, pa.table, make_pandas_frame]
CONTAINER_FACTORIES = [*FRAME_FACTORIES, make_row_lists]


def round_trip_json(encoder):
    """Return a copy of a fitted `TableEncoder` whose ordinal encoder has been serialized and restored."""
    restored = copy(encoder)
    text = json.dumps(encoder.encoder_.to_dict(), allow_nan=False)
    restored.encoder_ = OrdinalTableEncoder.from_dict(json.loads(text))
    return restored


@pytest.mark.parametrize("is_categorical", [False, True])
@pytest.mark.parametrize("style", STYLES)
@pytest.mark.parametrize("make_container", CONTAINER_FACTORIES)
def test_restored_encoder_gives_the_same_matrix_from_any_container_and_per_row(make_container, style, is_categorical):
    encoder = TableEncoder(style, categorical=[is_categorical] * len(COLUMNS))
    expected = densify(encoder.fit_transform(make_container(COLUMNS), Y))
    assert set(encoder.source_columns_) == set(range(len(COLUMNS)))
    assert len(encoder.source_columns_) == expected.shape[1]
    for make_other_container in CONTAINER_FACTORIES:
        X = make_other_container(COLUMNS)
        restored = round_trip_json(encoder)
        np.testing.assert_array_equal(densify(restored.transform(X)), expected)
        single_rows = [densify(restored.transform(X[row : row + 1]))[0] for row in range(4)]
        np.testing.assert_array_equal(single_rows, expected[:4])


def test_serialized_encoder_has_the_keys_of_the_saved_format():
    encoder = TableEncoder("codes").fit(pl.DataFrame({"a": [0.5, 1.5], "b": ["x", "y"]}), [0, 1])
    new_keys = {"time_zone": None, "has_missing_tokens": True}
    assert encoder.encoder_.to_dict() == {
        "names": ["a", "b"],
        "positions": [0, 1],
        "features": [[1, {"kind": "text", "levels": ["x", "y"], "has_others": False, "origin": 0} | new_keys]],
    }


def test_codes_style_gives_the_expected_values():
    X = pl.DataFrame({name: COLUMNS[name] for name in ("decimal", "long", "date", "time", "text")})
    assert TableEncoder("codes").fit_transform(X, Y)[2].tolist() == [7, 5, 1709164800, 86399.000005, 2]


@pytest.mark.parametrize("row_count", [2, 20])
@pytest.mark.parametrize("is_categorical", [False, True])
@pytest.mark.parametrize("name", ["float", "integer", "long", "decimal", "boolean", "date", "naive", "aware", "time"])
def test_numbers_and_times_are_parsed_from_text(name, is_categorical, row_count):
    encoder = TableEncoder("codes", categorical=[is_categorical])
    expected = encoder.fit_transform(pl.DataFrame({name: COLUMNS[name]}), Y)
    texts = [None if value is None else str(value) for value in COLUMNS[name][:row_count]]
    np.testing.assert_array_equal(encoder.transform(pd.DataFrame({name: texts})), expected[:row_count])


@pytest.mark.parametrize("row_count", [1, 20])
@pytest.mark.parametrize(
    ("name", "value"),
    [("float", "1,5"), ("float", np.inf), ("float", date(2020, 1, 1)), ("date", "01/02/2024"),
     ("date", 5), ("duration", date(2020, 1, 1)), ("bytes", 1067), ("text", [1])],
)  # fmt: skip
def test_invalid_value_raises_an_error_that_names_the_column(name, value, row_count):
    encoder = TableEncoder("codes").fit(pl.DataFrame({name: COLUMNS[name]}), Y)
    with pytest.raises(ValueError, match=f"Column '{name}'"):
        encoder.transform(pl.DataFrame({name: [value] * row_count}))


def test_infinite_value_error_has_the_column_and_row():
    encoder = TableEncoder("codes").fit(pl.DataFrame({"a": [0.5, 1.5], "b": [0.5, 1.5]}), [0, 1])
    with pytest.raises(InfiniteValueError) as raised:
        encoder.transform(pl.DataFrame({"a": [0.5, 1.5], "b": [0.5, -np.inf]}))
    assert (raised.value.column_name, raised.value.row_index) == ("b", 1)


@pytest.mark.parametrize("row_count", [1, 20])
@pytest.mark.parametrize("make_frame", FRAME_FACTORIES)
def test_columns_are_matched_by_name(make_frame, row_count):
    columns = {name: COLUMNS[name] for name in ("float", "text", "integer")}
    encoder = TableEncoder(ignore=["integer"])
    expected = encoder.fit_transform(make_frame(columns), Y)[:row_count]
    reordered = make_frame({"extra": [[1]] * 20, "text": columns["text"], "float": columns["float"]})[:row_count]
    np.testing.assert_array_equal(encoder.transform(reordered), expected)
    with pytest.raises(MissingColumnsError, match="missing required columns: 'text'"):
        encoder.transform(make_frame({"float": columns["float"]}))
    with pytest.raises(ValueError, match="has 2 columns, but had 3"):
        encoder.transform(np.ones((row_count, 2)))


def test_duplicate_column_name_raises():
    encoder = TableEncoder().fit(pd.DataFrame({"a": [1.0, 2.0]}), [0, 1])
    with pytest.raises(ValueError, match="several columns named 'a'"):
        encoder.transform(pd.DataFrame([[1.0, 2.0]], columns=["a", "a"]))


def test_infrequent_and_unknown_categories_share_a_code_and_are_not_stored(monkeypatch):
    monkeypatch.setattr("cmote._preprocessing.table_encoder.MAX_CATEGORIES", 2)
    X = pl.DataFrame({"many": ["b", "a", "a", "b", "b", "secret"], "few": ["x"] * 6})
    encoder = TableEncoder("codes").fit(X, Y[:6])
    X_new = pl.DataFrame({"many": ["a", "secret", "new"], "few": ["x", None, "new"]})
    np.testing.assert_array_equal(encoder.transform(X_new), [[1, 0], [2, np.nan], [2, np.nan]])
    assert b"secret" not in pickle.dumps(encoder)


@pytest.mark.parametrize("style", STYLES)
@pytest.mark.parametrize("make_training_container", [sparse.csr_array, np.asarray])
def test_sparse_and_dense_input_are_interchangeable(style, make_training_container):
    X = np.random.default_rng(0).integers(0, 3, (20, 4)).astype(float)
    encoder = TableEncoder(style, categorical=[1])
    expected = densify(encoder.fit_transform(make_training_container(X), Y))
    for container in X, sparse.csc_matrix(X):
        np.testing.assert_array_equal(densify(round_trip_json(encoder).transform(container)), expected)


@pytest.mark.parametrize("classifier", ["c45", "logistic", "boosting", C45Classifier()])
def test_classifier_neither_requires_nor_stores_ignored_columns(classifier):
    X = pl.DataFrame({"a": np.arange(20.0), "b": COLUMNS["float"]})
    X_full = X.with_columns(email=pl.lit("someone@example.org"), cmote_weight=pl.Series(Y) + 1.0)
    model = TableClassifier(classifier, ignore=["email"], encode=False).fit(X_full, Y)
    assert b"someone@" not in pickle.dumps(model)
    expected = TableClassifier(classifier, encode=False).fit(X, Y).predict_proba(X)
    np.testing.assert_array_equal(model.predict_proba(X.select("b", "a")), expected)


def test_c45_never_splits_on_the_weight_column():
    X = pl.DataFrame({"cmote_weight": np.add(Y, 1.0), "a": [0, 1] * 9 + [1, 0]})
    assert C45Classifier().fit(X, Y).export_text().startswith("a <= 0")
