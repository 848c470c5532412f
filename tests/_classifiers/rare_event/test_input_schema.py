from datetime import UTC, datetime

import numpy as np
import pandas as pd
import polars as pl
import pytest

from cmote._classifiers.rare_event.input_schema import find_empty_columns, normalize_table
from cmote._preprocessing.ordinal_encoder import OrdinalTableEncoder
from cmote._tables.base import ColumnKind
from cmote._tables.dispatch import open_table


def fit_encoder(table):
    return OrdinalTableEncoder.fit(table, np.ones(len(table.kinds), bool), table.kinds == ColumnKind.CATEGORICAL)


@pytest.mark.parametrize("make_frame", [pl.DataFrame, pd.DataFrame])
@pytest.mark.parametrize(("text", "time_zone"), [("2024-03-12 10:30:00", None), ("2024-03-12T12:30+02:00", "UTC")])
def test_iso_strings_become_timestamps(make_frame, text, time_zone):
    X = make_frame({"created_at": [text, None, "", "NA", "1970-01-02"] * 2})
    encoder, matrix = fit_encoder(normalize_table(open_table(X)))
    expected = [datetime(2024, 3, 12, 10, 30, tzinfo=UTC).timestamp(), np.nan, np.nan, np.nan, 86_400] * 2
    np.testing.assert_array_equal(matrix[:, 0], expected)
    np.testing.assert_array_equal(encoder.transform(X), matrix)
    assert encoder.feature_specs[0].time_zone == time_zone


@pytest.mark.parametrize(
    ("values", "categorical_features"),
    [(["2024-03-12"], ["x"]), (["2024-03-12"], "all"), (["2024-03-12", "soon"], None), (["2024-13-12"], None)],
)
def test_other_text_stays_categorical(values, categorical_features):
    table = normalize_table(open_table(pl.DataFrame({"x": values})), categorical_features)
    assert table.kinds.tolist() == [ColumnKind.CATEGORICAL]


def test_blank_strings_are_missing_and_empty_columns_are_found():
    table = open_table(pl.DataFrame({"a": ["", " ", None], "b": ["x", "", "y"], "c": [np.nan] * 3}))
    assert find_empty_columns(normalize_table(table)).tolist() == [True, False, True]
    assert find_empty_columns(table).tolist() == [False, False, True]
    assert find_empty_columns(open_table(np.array([[np.nan, np.nan], [1, np.nan]]))).tolist() == [False, True]
