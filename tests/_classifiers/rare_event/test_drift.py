"""Broken columns are reported, and the normal changes of a later period are not."""

import json
import warnings
from dataclasses import replace
from datetime import date, timedelta

import numpy as np
import polars as pl
import pytest
from scipy import sparse

from cmote import CmoteWarning, RareEventClassifier
from cmote._classifiers.rare_event.drift import DriftMonitor, DriftProfile
from cmote._classifiers.rare_event.drift_report import DriftReport
from cmote._preprocessing.ordinal_encoder import OrdinalTableEncoder
from cmote._tables.base import ColumnKind
from cmote._tables.dispatch import open_table
from tests.payments import make_payments


def make_table(row_count, seed, first_day=0):
    rng = np.random.default_rng(seed)
    days = first_day + np.sort(rng.integers(0, 300, row_count))
    return pl.DataFrame(
        {
            "amount": rng.lognormal(3, 1.5, row_count),
            "channel": rng.choice(["web", "shop", "phone"], row_count),
            "day": [date(2024, 1, 1) + timedelta(int(day)) for day in days],
            "campaign": [f"c{day // 30}" for day in days],
            "month": rng.choice(["Jan", "Feb"] if first_day == 0 else ["Nov"], row_count),
            "is_abroad": rng.random(row_count) < 0.3,
            "refund": np.where(rng.random(row_count) < 0.01, 1.0, np.nan),
            "noise": rng.normal(size=row_count),
        }
    )


def fit_profile(X, importances):
    table = open_table(X)
    is_categorical = table.kinds == ColumnKind.CATEGORICAL
    encoder, matrix = OrdinalTableEncoder.fit(table, np.ones(len(importances), bool), is_categorical, 100)
    for index in np.flatnonzero(is_categorical).tolist():
        encoder.feature_specs[index] = replace(encoder.feature_specs[index], has_infrequent=True)
    state = json.loads(
        json.dumps(DriftProfile.fit(encoder, matrix, np.array(importances, float)).to_dict(), allow_nan=False)
    )
    return DriftProfile.from_dict(state, encoder), encoder


PROFILE, ENCODER = fit_profile(make_table(3000, seed=0), [0.3, 0.19, 0.1, 0.1, 0.1, 0.1, 0.1, 0.01])


def check_batches(*batches):
    monitor = DriftMonitor(PROFILE, ENCODER)
    for batch in batches:
        monitor.add_batch(ENCODER.transform(batch))
    return monitor.make_report(0.05, 0.05)


@pytest.mark.parametrize("seed", range(1, 6))
@pytest.mark.parametrize("row_count", [200, 5000])
def test_later_period_has_no_drift(row_count, seed):
    assert check_batches(make_table(row_count, seed, first_day=300)).columns == []


@pytest.mark.parametrize(
    ("column", "expression", "description"),
    [
        ("amount", pl.lit(None), "is missing in 100% of the rows, against 0% in training"),
        ("amount", pl.when(pl.col("noise") > 2).then("amount"), "is missing in 9"),
        ("amount", pl.col("amount") * 100, "times larger"),
        ("amount", pl.col("amount") / 100, "times smaller"),
        ("amount", pl.lit(0), "is 0 in 100%"),
        ("channel", pl.col("channel").str.to_uppercase(), "is an unknown category in 100%"),
        ("channel", pl.lit(None), "is missing"),
        ("amount", pl.lit(-999), "is -999 in 100%"),
        ("day", pl.lit(None), "is missing"),
        ("day", pl.lit(date(1970, 1, 21)), "is within a month of 1970-01-01"),
        ("month", pl.lit(None), "is missing"),
    ],
)
def test_broken_column_is_reported(column, expression, description):
    batch = make_table(200, seed=1).with_columns(expression.alias(column))
    report = check_batches(batch)
    assert report.columns == report.broken_columns == [column]
    assert description in report.broken_message
    assert f"{column!r}" in str(report).splitlines()[1]
    assert check_batches(batch.head(199)).columns == []


@pytest.mark.parametrize(
    ("column", "expression"),
    [
        ("amount", pl.col("amount") * 4),
        ("amount", pl.lit(25.0)),
        ("amount", pl.when(pl.col("noise") > 0).then("amount")),
        ("channel", pl.when(pl.col("noise") > -0.5).then("channel").otherwise(pl.lit("app"))),
        ("channel", pl.lit("web")),
        ("is_abroad", pl.lit(False)),
        ("noise", pl.lit(None)),
    ],
)
def test_milder_drift_is_reported_but_not_broken(column, expression):
    report = check_batches(make_table(500, seed=1).with_columns(expression.alias(column)))
    assert report.columns == [column]
    assert report.broken_columns == []
    assert report.summary_lines[0].startswith(f"Drift: {column!r}")


def test_mostly_missing_column_is_broken_only_if_its_absence_is_significant():
    empty_refund = pl.lit(None).alias("refund")
    assert check_batches(make_table(200, seed=1).with_columns(empty_refund)).columns == []
    assert check_batches(make_table(20_000, seed=1).with_columns(empty_refund)).broken_columns == ["refund"]


def test_batches_are_weighted_by_row_count():
    valid = make_table(30_000, seed=1)
    broken = valid.with_columns(amount=None)
    assert check_batches(broken.head(1000), valid).broken_columns == []
    assert check_batches(valid.head(1000), broken).broken_columns == ["amount"]
    assert check_batches(*broken.head(200).iter_slices(10)).broken_columns == ["amount"]


def test_profile_matches_naive_histogram():
    X = make_table(3000, seed=0)
    amounts = X["amount"].to_numpy()
    counts = np.bincount(np.searchsorted(PROFILE.edges[0], amounts), minlength=11)
    np.testing.assert_allclose(PROFILE.shares[0], counts / 3000)
    channel_counts = sorted(X["channel"].value_counts()["count"], reverse=True)
    np.testing.assert_allclose(PROFILE.shares[1], np.array(channel_counts + [0] * 8) / 3000)


def test_sparse_input_is_profiled():
    X = sparse.random_array((500, 300), density=0.2, rng=0, format="csr")
    profile, encoder = fit_profile(X, np.arange(300) == 7)
    monitor = DriftMonitor(profile, encoder, important_only=True)
    monitor.add_batch(encoder.transform(X * 1000))
    assert monitor.make_report().columns == [7]


@pytest.mark.parametrize(
    ("row_count", "flagged_share", "is_unexpected"), [(5000, 0.2, True), (5000, 0.07, False), (200, 0.02, False)]
)
def test_flagged_share_is_compared_with_validation(row_count, flagged_share, is_unexpected):
    assert bool(DriftReport([], row_count, flagged_share, 0.05).summary_lines) == is_unexpected


@pytest.mark.parametrize(
    "changes", [{"columns": [99] * 8}, {"row_count": 0}, {"edges": [[0]]}, {"turnovers": [float("nan")] * 8}]
)
def test_invalid_saved_profile_raises(changes):
    with pytest.raises(ValueError, match=next(iter(changes))):
        DriftProfile.from_dict(PROFILE.to_dict() | changes, ENCODER)


def test_model_warns_at_the_call_site_only_about_broken_columns():
    table = make_payments()
    model = RareEventClassifier(random_state=0).fit(table.select("amount", "abroad"), table["label"])
    with warnings.catch_warnings(action="error", category=CmoteWarning):
        model.predict(table.with_columns(pl.col("amount") * 6))
        model.predict(table.head(199).with_columns(amount=None))
        assert model.check_drift(table).summary_lines == []
        assert model.check_drift(table.with_columns(amount=None)).broken_columns == ["amount"]
    with pytest.warns(CmoteWarning, match="'amount' is missing") as caught:
        model.predict(table.with_columns(amount=None))
    assert [warning.filename for warning in caught] == [__file__]


@pytest.mark.parametrize(
    ("name", "offset", "unit", "is_time", "batch_value", "is_broken"),
    [
        ("day", 1, 1, False, 1200, False),
        ("tick", 1, 1, True, 250, False),
        ("tick", 1.7e9, 86_400, True, 1.8e9, False),
        ("tick", 1.7e9, 86_400, True, 1.8e12, True),
        ("day", 1, 1, False, -999, True),
        ("amount", 1, 1, False, 999, True),
    ],
)
def test_later_value_of_numeric_time_is_not_placeholder(name, offset, unit, is_time, batch_value, is_broken):
    values = offset + unit * np.arange(100.0).repeat(5)
    encoder, matrix = OrdinalTableEncoder.fit(
        open_table(pl.DataFrame({name: values})), np.ones(1, bool), np.zeros(1, bool)
    )
    monitor = DriftMonitor(DriftProfile.fit(encoder, matrix, np.ones(1), values if is_time else None), encoder)
    monitor.add_batch(np.full((300, 1), float(batch_value)))
    report = monitor.make_report()
    assert report.columns == report.broken_columns == [name] * is_broken


@pytest.mark.parametrize(("training_unit", "expected_columns"), [("1s", ["at"]), ("1d", [])])
def test_timestamps_that_lost_their_time_of_day_are_broken(training_unit, expected_columns):
    milliseconds = np.random.default_rng(0).integers(10**11, 10**12, 300)
    X = pl.DataFrame({"at": milliseconds.astype("datetime64[ms]")}).select(pl.col("at").dt.truncate(training_unit))
    profile, encoder = fit_profile(X, [1])
    for batch, expected in (X, []), (X.select(pl.col("at").dt.truncate("1d")), expected_columns):
        monitor = DriftMonitor(profile, encoder)
        monitor.add_batch(encoder.transform(batch))
        assert monitor.make_report().broken_columns == expected
