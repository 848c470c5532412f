"""The user's SQL rules: enforcement for each column type, and the errors for invalid rules."""

from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pytest

import cmote

L_SHAPE = "width <= 2 OR height <= 2"


@pytest.fixture
def table():
    """Return a frame whose points fill an L, which interpolation leaves, and its labels."""
    rng = np.random.default_rng(0)
    points = rng.uniform(0, 10, (2, 1200))
    width, height = points[:, points.min(axis=0) <= 2]
    row_count = len(width)
    columns = {
        "width": width,
        "height": height.astype(np.float32),
        "item count": (2 * rng.integers(0, 120, row_count)).astype(np.uint8),
        "price": [Decimal(int(cents)) / 100 for cents in rng.choice(np.r_[100:900, 5000:9000], row_count)],
        "sold": np.datetime64("2024-01-01") + rng.choice(np.r_[0:31, 60:200], row_count),
        "plan": pl.Series(np.where(width > 2, "wide", "it's narrow")).scatter([3, 30], None),
        "is_tall": height > 2,
        "steps": rng.integers(0, 99, row_count).astype(float),
    }
    columns |= {f"noise_{index}": rng.normal(size=row_count) for index in range(12)}
    return pl.DataFrame(columns), np.arange(row_count) % 6 == 0


@pytest.mark.parametrize("convert", [pl.DataFrame.clone, pl.DataFrame.to_arrow, pl.DataFrame.to_pandas])
@pytest.mark.parametrize(
    "rule",
    [
        L_SHAPE,
        '"item count" % 2 = 0',
        "price NOT BETWEEN 9 AND 49.99",
        "EXTRACT(month FROM sold) <> 2",
        "sold < DATE '2024-02-01' OR sold >= DATE '2024-03-01'",
        "plan IS DISTINCT FROM 'it''s narrow' OR width <= 2",
        "is_tall = (height > 2)",
    ],
)
def test_rule_holds_in_every_container(table, rule, convert):
    X, y = table

    def count_violations(rules):
        X_new, _ = cmote.CoverSMOTE(rules=rules, random_state=0).fit_resample(convert(X), y)
        return pl.DataFrame(X_new).filter(~pl.sql_expr(rule)).height

    assert count_violations([rule]) == 0
    assert count_violations(None) > 0


def test_inferred_rules_are_kept_only_with_auto(table):
    sampler = cmote.SMOTE(rules=[L_SHAPE], random_state=0)
    assert (sampler.fit_resample(*table)[0]["steps"] % 1 > 0).any()
    assert sampler.rules_ == [L_SHAPE]
    X_new, _ = sampler.set_params(rules=["auto", L_SHAPE]).fit_resample(*table)
    assert (X_new["steps"] % 1 == 0).all()
    assert {L_SHAPE, "steps is integer-valued"} <= set(map(str, sampler.rules_))
    assert X_new.filter(~pl.sql_expr(L_SHAPE)).is_empty()


def test_empty_list_equals_none(table):
    first, second = (cmote.CoverSMOTE(rules=rules, random_state=0).fit_resample(*table)[0] for rules in ([], None))
    assert first.equals(second)


def test_columns_of_an_array_are_named_by_index(table):
    X = table[0].select("width", "height", "^noise.*$").to_numpy()
    X_new, _ = cmote.SMOTE(rules=["x0 <= 2 OR x1 <= 2"], random_state=0).fit_resample(X, table[1])
    assert (X_new[:, :2].min(axis=1) <= 2).all()


def test_violating_parent_is_reported(table):
    X, y = table
    X[0, "width"] = X[0, "height"] = 5
    with pytest.warns(cmote.CmoteWarning, match="violated by 1 real row of the oversampled classes"):
        cmote.SMOTE(rules=[L_SHAPE]).fit(X, y)


def test_audit_checks_sql_rules(table):
    X_new, y_new = cmote.CoverSMOTE(rules=None, random_state=0).fit_resample(*table)
    expected = X_new.filter(~pl.sql_expr(L_SHAPE)).height / (len(X_new) - len(table[0]))
    assert cmote.audit(*table, X_new, y_new, rules=[L_SHAPE]).broken == {L_SHAPE: pytest.approx(expected)}


@pytest.mark.parametrize("sampler_class", [cmote.SMOTE, cmote.RandomOverSampler])
@pytest.mark.parametrize(
    ("rules", "message"),
    [
        (["wdth > 0"], "'wdth', which is not among the feature columns: 'width', "),
        (["width > 5"], r"\d+ of the \d+ real rows violate the rule 'width > 5'.*The first is row \d+"),
        (["width >"], "not a valid SQL expression"),
        ([""], "not a valid SQL expression"),
        (["width + 1"], "must be true or false"),
        (["plan > 3"], "cannot be evaluated"),
        (["width < 2 * max(width)"], "only on the values of one row"),
        (["width > random() - 1"], "only on the values of one row"),
        (["sold > '2020-01-01'"], "a date is written as DATE '2024-01-31'"),
        (["1 = 1"], "must name a column"),
        (["steps >= 0"], "'steps', which is not a feature"),
        (["width >= 0 " + "AND width >= 0 " * 200], "the limit is 2,000"),
        ("width > 0", "rules must be 'auto', a list"),
        ([3], "rules must be 'auto', a list"),
    ],
)
def test_invalid_rule_is_rejected(table, sampler_class, rules, message):
    with pytest.raises(ValueError, match=message):
        sampler_class(rules=rules, carry="steps").fit(*table)


@pytest.mark.parametrize(
    "template",
    [
        "width IN (SELECT width FROM read_csv('{}'))",
        "width IN (sElEcT width FROM '{}')",
        "EXISTS (FROM read_csv('{}'))",
        "width IN (WITH t AS (TABLE read_csv('{}')) TABLE t)",
        "width > 0 /* ' */ AND EXISTS (SELECT 1 FROM read_csv('{}')) -- '",
        "plan <> E'\\'' AND EXISTS (SELECT 1 FROM read_csv('{}')) AND plan <> E'\\''",
        "plan <> $$'$$ AND EXISTS (SELECT 1 FROM read_csv('{}')) AND plan <> $$'$$",
    ],
)
def test_query_is_rejected_before_polars_can_open_a_file(table, template, tmp_path, monkeypatch):
    path = tmp_path / "other.csv"
    pd.DataFrame({"width": [1.0]}).to_csv(path)
    parsed_texts = []
    monkeypatch.setattr(pl, "sql_expr", parsed_texts.append)
    with pytest.raises(ValueError, match=r"cannot contain a query|unsupported syntax"):
        cmote.SMOTE(rules=[template.format(path)]).fit(*table)
    assert parsed_texts == []


def test_keywords_are_allowed_within_quotes(table):
    X, y = table
    rule = """"from" <= 2 OR height <= 2 OR plan IN ('', 'select -- a')"""
    assert cmote.SMOTE(rules=[rule]).fit(X.rename({"width": "from"}), y).rules_ == [rule]
