"""A value has one encoding, whatever its representation, its container and the other rows of its batch."""

import json
from datetime import UTC, date, datetime
from decimal import Decimal
from uuid import UUID
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

from cmote._preprocessing.feature_spec import FeatureKind, FeatureSpec
from cmote._preprocessing.ordinal_encoder import OrdinalTableEncoder
from cmote._tables.base import ColumnKind
from cmote._tables.dispatch import open_table

IDENTIFIER = UUID("c9bf9e57-1685-4c89-bafb-ff5af830be8a")
BERLIN = ZoneInfo("Europe/Berlin")

# Small batches are encoded cell by cell, and larger ones column by column.
parametrize_row_count = pytest.mark.parametrize("row_count", [1, 20])


def make_frame(values):
    return pd.DataFrame({"x": pd.Series(values, dtype=object)})


def fit_encoder(X, is_categorical=True, **options):
    """Return an encoder of the single column of X, after a round trip through JSON."""
    encoder, _ = OrdinalTableEncoder.fit(open_table(X), np.array([True]), np.array([is_categorical]), 100, **options)
    return OrdinalTableEncoder.from_dict(json.loads(json.dumps(encoder.to_dict())))


def encode_value(encoder, value, row_count):
    return encoder.transform(make_frame([value] * row_count))[0, 0]


@parametrize_row_count
@pytest.mark.parametrize(
    ("categories", "value"),
    [
        (["10115", "01067"], 1067),
        (["10115", "01067"], "1067"),
        (["10115", "01067"], 1067.0),
        (["A7", "101"], "101.0"),
        (["A7", "101"], "101,0"),
        (["A7", "101"], Decimal("101.00")),
        (["A7", 101], "101"),
        ([7, 101], "0101"),
        (["no", "yes"], True),
        (["No", "Yes"], "1"),
        ([False, True], "yes"),
        (["1", "0"], "FALSE"),
        ([UUID(int=1), IDENTIFIER], IDENTIFIER),
        ([UUID(int=1), IDENTIFIER], str(IDENTIFIER).upper()),
        (["other", str(IDENTIFIER)], IDENTIFIER),
        (["other", str(IDENTIFIER)], IDENTIFIER.bytes),
        ([0.5, float(np.float32(0.1))], 0.1),
        ([0.5, 0.1], np.float32(0.1)),
        (["other", "café"], "cafe\u0301"),
        ([" Private", " State-gov"], "State-gov"),
        (["other", "2024-01-02"], datetime(2024, 1, 2)),
        (["1067", "01067"], "01067"),
        (["DE", "NA"], "NA"),
    ],
)
def test_other_representation_matches_known_category(categories, value, row_count):
    assert encode_value(fit_encoder(make_frame(categories)), value, row_count) == 1


@parametrize_row_count
@pytest.mark.parametrize(
    ("categories", "value"),
    [(["web"], "Web"), (["12000"], "12E3"), (["1"], "1.5"), ([str(2**60)], 2**60 + 1), ([1234567.125], 1234567.12)],
)
def test_different_value_is_unknown(categories, value, row_count):
    assert np.isnan(encode_value(fit_encoder(make_frame(categories)), value, row_count))


@parametrize_row_count
@pytest.mark.parametrize(("categories", "value"), [(["1067", "01067"], 1067), (["yes", "1"], "true")])
def test_inexact_match_of_colliding_categories_raises(categories, value, row_count):
    with pytest.raises(ValueError, match=r"Column 'x': .* matches several categories"):
        encode_value(fit_encoder(make_frame(categories)), value, row_count)


@parametrize_row_count
def test_number_for_non_numeric_categories_raises_among_strings_too(row_count):
    with pytest.raises(ValueError, match="Column 'x' was text"):
        fit_encoder(make_frame(["web", "shop"])).transform(make_frame(["web"] * row_count + [3]))


@pytest.mark.parametrize("token", ["", " ", "N/A", "null"])
def test_missing_token_is_missing_except_in_version_1(token):
    state = {"kind": "text", "levels": ["web"], "has_others": True, "origin": 0}
    assert FeatureSpec.from_dict(state).encode_cell(token) == 1
    assert np.isnan(FeatureSpec.from_dict(state | {"has_missing_tokens": True}).encode_cell(token))
    assert np.isnan(FeatureSpec().encode_cell(token))


@parametrize_row_count
@pytest.mark.parametrize(
    "value", [datetime(2024, 7, 1, 12), datetime(2024, 7, 1, 10, tzinfo=UTC), "2024-07-01 12:00", "2024-07-01T19:00+09"]
)
def test_timestamp_without_zone_is_in_training_zone(value, row_count):
    encoder = fit_encoder(pl.DataFrame({"x": [datetime(2024, 1, 1, tzinfo=BERLIN)]}), is_categorical=False)
    assert encode_value(encoder, value, row_count) == datetime(2024, 7, 1, 10, tzinfo=UTC).timestamp()


@pytest.mark.parametrize(
    ("time_zone", "expected_hours"), [("Europe/Berlin", [1, 2]), ("-03:30", [-3.5, -3.5]), (None, [0, 0])]
)
def test_local_seconds_include_utc_offset(time_zone, expected_hours):
    seconds = np.array([datetime(2024, month, 1, tzinfo=UTC).timestamp() for month in (1, 7)] + [np.nan])
    local_seconds = FeatureSpec(FeatureKind.DATE, time_zone=time_zone).to_local_seconds(seconds)
    np.testing.assert_array_equal((local_seconds - seconds) / 3600, [*expected_hours, np.nan])


@pytest.mark.parametrize("repeat_count", [1, 5])
@pytest.mark.parametrize("make_container", [pl.DataFrame, pd.DataFrame, pa.table])
def test_free_text_is_read_alike_from_any_container(make_container, repeat_count):
    X = make_container({"x": [" too\r\nsmall ", None, "n/a", "cafe\u0301"] * repeat_count})
    encoder = fit_encoder(X, is_text=np.array([True]))
    assert encoder.read_texts(X)[0].tolist() == ["too\nsmall", "", "", "café"] * repeat_count
    np.testing.assert_array_equal(encoder.transform(X)[:4, 0], [9, np.nan, np.nan, 4])


@pytest.mark.parametrize("X", [make_frame([]), pl.DataFrame({"x": []}), np.empty((0, 1)), []])
def test_empty_batch_gives_empty_matrix(X):
    assert fit_encoder(make_frame([date(2024, 1, 1)]), is_categorical=False).transform(X).shape == (0, 1)


def test_column_name_matches_in_any_case_unless_it_is_another_training_column():
    table = open_table(pl.DataFrame({"rate": [1.0], "Rate": [2.0], "age": [3.0]}))
    encoder, _ = OrdinalTableEncoder.fit(table, np.array([True, False, True]), table.kinds == ColumnKind.CATEGORICAL)
    assert encoder.transform(pl.DataFrame({"AGE": [5.0], "rate": [4.0]})).tolist() == [[4, 5]]
    with pytest.raises(ValueError, match="missing required columns: 'rate'"):
        encoder.transform(pl.DataFrame({"age": [5.0], "Rate": [4.0]}))


@pytest.mark.parametrize(
    "changes", [{"origin": 0.5}, {"levels": "ab"}, {"levels": [[1]]}, {"kind": "color"}, {"time_zone": "+99:00"}]
)
def test_invalid_saved_spec_raises(changes):
    with pytest.raises(ValueError):  # noqa: PT011
        FeatureSpec.from_dict(FeatureSpec().to_dict() | changes)
