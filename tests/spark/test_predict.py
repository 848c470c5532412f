import copy

import numpy as np
import polars as pl
import pyarrow as pa
import pytest
lazy from pyspark.ml.linalg import Vectors
lazy from pyspark.sql import functions as F

from cmote import CmoteWarning, RareEventClassifier
from cmote.spark import predict
from tests.orders import make_orders
from tests.payments import make_payments

pytestmark = [
    pytest.mark.xdist_group("spark"),
    pytest.mark.filterwarnings("ignore:PySpark does not yet fully support pandas"),
]

TABLE = make_payments().rename({"amount": "a.b`c"})


@pytest.fixture(scope="module")
def model():
    return RareEventClassifier(random_state=0).fit(TABLE.drop("label"), TABLE["label"])


@pytest.mark.parametrize("session", ["spark", "connect_session"])
def test_predict_matches_in_memory_model(request, session, model):
    table = TABLE.select(reversed(TABLE.columns)).head(150)
    df = request.getfixturevalue(session).createDataFrame(pa.table(table.to_dict(as_series=False)))
    result = predict(df, model).toArrow()
    assert result.select(table.columns).to_pydict() == table.to_dict(as_series=False)
    assert result["cmote_prediction"].to_pylist() == model.predict(table).tolist()
    y_proba = np.column_stack([result[f"cmote_probability_{label}"] for label in model.classes_])
    assert y_proba == pytest.approx(model.predict_proba(table), abs=1e-6)


@pytest.mark.parametrize("has_column_names", [False, True])
def test_predict_reads_vector_elements_as_features(spark, has_column_names):
    X = np.random.default_rng(0).normal(size=(100, 3)).clip(0)
    X_train = pa.table({f"v[{index}]": column for index, column in enumerate(X.T)}) if has_column_names else X
    model = RareEventClassifier(random_state=0).fit(X_train, (X[:, 2] > 1).astype(int))
    rows = [(Vectors.dense(row) if row[0] else Vectors.sparse(3, {1: row[1], 2: row[2]}), 7) for row in X]
    result = predict(spark.createDataFrame(rows, ["v", "other"]), model).collect()
    assert [row.v for row in result] == [vector for vector, _ in rows]
    assert [row.cmote_probability_1 for row in result] == pytest.approx(model.predict_proba(X_train)[:, 1], abs=1e-6)
    if has_column_names:
        with pytest.raises(Exception, match="a vector of length 2; expected 3"):
            predict(spark.createDataFrame([(Vectors.dense([1, 2]),)], ["v"]), model).collect()


def test_predict_validates_schema_before_any_job(spark, model):
    df = spark.createDataFrame(pa.table(TABLE.head(1).to_dict(as_series=False)))
    for invalid_df, message in [
        (df.drop("day"), "missing required columns: 'day'"),
        (predict(df, model), "already has the column"),
    ]:
        with pytest.raises(ValueError, match=message):
            predict(invalid_df, model)
    with pytest.raises(TypeError, match="load_model"):
        predict(df, "fraud.cmote")


def test_result_is_independent_of_types_name_case_batches_and_session_zone(spark):
    X = make_orders(400, seed=0)
    model = RareEventClassifier(random_state=0).fit(X.drop("label"), X["label"])
    df = spark.createDataFrame(pa.table(X.head(30).cast({"created_at": str}).to_dict(as_series=False)))
    df = df.withColumn("created_at", F.col("created_at").cast("timestamp"))  # parsed in the session's zone
    variants = [
        df,
        df.repartitionByRange(3, "amount").sortWithinPartitions("amount"),
        df.toDF(*map(str.upper, df.columns)),
        df.select([F.col(name).cast("string") for name in df.columns]),
        df.withColumns({"zip": F.col("zip").cast("int"), "created_at": F.col("created_at").cast("timestamp_ntz")}),
        df.limit(1),
        df.limit(0),
    ]
    expected = dict(zip(X["amount"].head(30), model.predict_proba(X.head(30))[:, 1], strict=True))
    for variant in variants:
        rows = predict(variant, model, check_drift=False).select("amount", "cmote_probability_ok").collect()
        assert [row[1] for row in rows] == pytest.approx([expected[float(row[0])] for row in rows], abs=1e-5)


def test_goal_and_reasons_match_in_memory_model(spark, model):
    original_threshold = model.threshold_
    df = spark.createDataFrame(pa.table(TABLE.head(100).to_dict(as_series=False)))
    result = predict(df, model, goal="top=30%", reasons=2).toArrow().to_pydict()
    assert model.threshold_ == original_threshold
    labels = copy.deepcopy(model).set_goal("top=30%").predict(TABLE.head(100))
    assert result["cmote_prediction"] == labels.tolist() != model.predict(TABLE.head(100)).tolist()
    first_reasons = [first for first, _ in model.explain(TABLE.head(100)).format_reasons(2)]
    assert result["cmote_reason_1"] == np.where(labels == "fraud", first_reasons, None).tolist()


@pytest.mark.parametrize("session", ["spark", "connect_session"])
def test_broken_column_warns_on_driver(request, session, model):
    table = TABLE.with_columns(pl.col("a.b`c") * 1000)
    df = request.getfixturevalue(session).createDataFrame(pa.table(table.to_dict(as_series=False)))
    with pytest.warns(CmoteWarning, match="'a.b`c' is over 8 times larger"):
        predict(df, model)
