"""Tests on a local Spark cluster. The expected result is always that of `fit_resample` on the same rows in memory."""

import math

import numpy as np
import pyarrow as pa
import pytest
lazy from pyspark import cloudpickle
lazy from pyspark.ml.linalg import DenseVector, SparseVector

import cmote
from cmote.spark import _map_partitions, resample
from cmote.spark._schema import SchemaMapping
from cmote.spark._source import SparkSource
from tests import methods
from tests._constraints.planted import make_table_with_all_rules
from tests.methods import EveryThirdRowSampler, SafeSMOTE

pytestmark = [
    pytest.mark.xdist_group("spark"),
    pytest.mark.filterwarnings("ignore:PySpark does not yet fully support pandas"),
]

TARGET = "the `class`.name"
MIXED_COLUMNS = {
    "a.b": "sin(id)",
    "A.B": "CAST(cos(3 * id) AS FLOAT)",
    TARGET: "CASE WHEN id % 11 = 3 THEN 'rare' WHEN id % 17 = 5 THEN 'odd' ELSE 'common' END",
    "with missing": "CASE id % 7 WHEN 0 THEN NULL WHEN 1 THEN double('NaN') ELSE sin(5 * id) END",
    "`count`": "CAST(nullif(id * 37 % 101, 9) AS SMALLINT)",
    "large": "4611686018427387904 + id * 13 % 50",
    "price": "CAST(nullif(id * 53 % 97, 4) / 7 AS DECIMAL(9, 2))",
    "wide": "CAST(id * 7 % 31 AS DECIMAL(38, 20))",
    "day": "date_add(DATE '2020-02-27', CAST(id * 19 % 400 AS INT))",
    "moment": "timestamp_micros(1604200000000000 + id * 29 % 83 * 1234567891)",
    "clock": "TIMESTAMP_NTZ '2021-03-14 02:30:00' + make_dt_interval(0, 0, CAST(id * 23 % 89 AS INT))",
    "flag": "CASE WHEN id % 13 > 0 THEN id % 3 = 0 END",
    "town": "element_at(array('Oslo', 'oslo', NULL, 'Łódź'), CAST(id % 4 + 1 AS INT))",
    "key": "concat('row ', id)",
    "shop": "concat('shop ', id % 250)",  # a value repeats only in another partition
    "serial": "7000 + id * 7 % 300",
    "outlier": "if(id = 200, 1e9, sin(7 * id))",
    "list": "CASE WHEN id % 5 > 0 THEN array(id, NULL) END",
    "record": "named_struct('x.y', id, 'when', timestamp_seconds(id))",
    "lookup": "map('k', id)",
    "nothing": "NULL",
}
NUMERIC_COLUMNS = {"x": "sin(id)", "z": "cos(3 * id)", "y": "id % 9 = 0"}


def make_frame(spark, columns, partition_count, row_count=300):
    """Return a DataFrame from `columns`, which maps each name to a SQL expression of the row index `id`."""
    return spark.range(row_count, numPartitions=partition_count).selectExpr(*columns.values()).toDF(*columns)


def collect_as_arrow(df):
    """Return `df` as an Arrow table. It is collected under aliases, because Spark parses dots and backticks."""
    return df.toDF(*(f"c{index}" for index in range(len(df.columns)))).toArrow().rename_columns(df.columns)


def resample_in_memory(table, target, sampler):
    X, y = sampler.fit_resample(table.drop_columns(target), table[target])
    return X.add_column(table.column_names.index(target), target, y)


def assert_tables_equal(actual, expected):
    assert actual.column_names == expected.column_names
    for name in expected.column_names:  # compared by repr, so that NaN equals NaN and differs from null
        assert list(map(repr, actual[name].to_pylist())) == list(map(repr, expected[name].to_pylist())), name


@pytest.mark.parametrize(
    ("method", "params", "partition_count"),
    [
        ("CMOTE", {}, 3),
        ("CoverSMOTE", {"carry": "a.b"}, 2),
        ("SMOTE", {"categorical_features": ["`count`"], "n_jobs": 2}, 1),
        ("BorderlineSMOTE", {"kind": "borderline-2"}, 2),
        ("ADASYN", {"sampling_strategy": {"rare": 100}}, 4),
        ("RandomOverSampler", {"shrinkage": 0.5, "carry": [0]}, 1),
    ],
)
def test_oversampling_all_column_types_matches_in_memory(spark, method, params, partition_count):
    df = make_frame(spark, MIXED_COLUMNS, partition_count).withMetadata("price", {"unit": "EUR"})
    sampler, reference_sampler = (getattr(cmote, method)(random_state=3, **params) for _ in range(2))
    result = resample(df, TARGET, sampler)
    assert result.schema == df.schema
    assert sampler.identifiers_ == ["key", "serial"]
    rows = collect_as_arrow(result)
    assert len(rows) > 300
    assert_tables_equal(rows, resample_in_memory(collect_as_arrow(df), TARGET, reference_sampler))
    assert sampler.key_indices_.tolist() == reference_sampler.key_indices_.tolist()
    assert sampler.get_params() == reference_sampler.get_params()


def test_all_categorical_columns_match_in_memory(spark):
    df = make_frame(spark, {"a": "id % 7", "b": "id * id % 5", "y": "id % 9 = 0"}, 2)
    rows = collect_as_arrow(resample(df, "y", cmote.SMOTEN(random_state=3)))
    assert_tables_equal(rows, resample_in_memory(collect_as_arrow(df), "y", cmote.SMOTEN(random_state=3)))


@pytest.mark.parametrize(
    ("method", "params"), [("RandomUnderSampler", {}), ("NearMiss", {"version": 3}), ("TomekLinks", {})]
)
def test_undersampling_matches_in_memory(spark, method, params):
    df = make_frame(spark, NUMERIC_COLUMNS | {"shop": "concat('shop ', id % 60)"}, 2)
    sampler = getattr(cmote, method)(random_state=3, **params)
    rows = collect_as_arrow(resample(df, "y", sampler))
    assert len(rows) < 300
    assert_tables_equal(rows, resample_in_memory(collect_as_arrow(df), "y", sampler))


def test_empty_and_single_class_partitions_match_in_memory(spark):
    df = make_frame(spark, {"x": "sin(id)", "id": "id", "y": "id >= 230"}, 7)
    df = df.where("id BETWEEN 50 AND 100 OR id BETWEEN 220 AND 245")  # empties 4 of the 7 partitions
    expected = resample_in_memory(collect_as_arrow(df), "y", cmote.BorderlineSMOTE(random_state=0))
    assert_tables_equal(collect_as_arrow(resample(df, "Y", cmote.BorderlineSMOTE(random_state=0))), expected)


def test_nondeterministic_input_is_checkpointed(spark):
    random_expression = "double(reflect('java.lang.Math', 'random'))"
    df = (
        make_frame(spark, NUMERIC_COLUMNS | {"x": random_expression}, 2)
        .selectExpr("*", f"{random_expression} AS order")
        .orderBy("order")
    )
    assert collect_as_arrow(df) != collect_as_arrow(df)
    result = resample(df, "y", cmote.CMOTE(random_state=1))
    rows = collect_as_arrow(result)
    assert_tables_equal(rows, resample_in_memory(rows[:300], "y", cmote.CMOTE(random_state=1)))
    assert_tables_equal(collect_as_arrow(result), rows)


def test_retried_tasks_give_same_rows(spark, tmp_path, monkeypatch):
    def fail_first_attempt(method, marker):
        def wrapper(*arguments):
            from pyspark import TaskContext  # this closure is pickled by value, and a lazy import cannot be

            task = TaskContext.get()
            if task.attemptNumber() == 0 and task.partitionId() % 2:
                (tmp_path / f"{marker} {task.stageId()}").touch()
                raise RuntimeError("This attempt fails deliberately.")
            return method(*arguments)

        return wrapper

    class FlakySchemaMapping(SchemaMapping):
        expand_vectors = fail_first_attempt(SchemaMapping.expand_vectors, "scan")
        collapse_vectors = fail_first_attempt(SchemaMapping.collapse_vectors, "generate")

    monkeypatch.setattr("cmote.spark.SchemaMapping", FlakySchemaMapping)
    df = make_frame(spark, NUMERIC_COLUMNS, 2)
    rows = collect_as_arrow(resample(df, "y", cmote.ADASYN(random_state=2)))
    assert sorted(path.name.split()[0] for path in tmp_path.iterdir()) == ["generate", *["scan"] * 4]
    assert_tables_equal(rows, resample_in_memory(collect_as_arrow(df), "y", cmote.ADASYN(random_state=2)))


def test_vector_columns_match_in_memory_elements(spark):
    rng = np.random.default_rng(0)
    rows = [
        (
            None if index % 15 == 0 else DenseVector([rng.normal(), math.nan if index % 4 == 0 else index, index % 3]),
            SparseVector(6, {index % 6: rng.normal()}),
            DenseVector(rng.normal(size=8)) if index % 2 else SparseVector(8, {1: rng.normal()}),
            SparseVector(1 << 20, {index: 1.0}),
            float(index % 5 == 0),
        )
        for index in range(150)
    ]
    df = spark.createDataFrame(rows, ["dense", "sparse", "either", "huge", "y"])

    def expand_vectors(rows):
        columns = {
            f"{name}[{index}]": [None if row[column_index] is None else float(row[column_index][index]) for row in rows]
            for column_index, (name, length) in enumerate({"dense": 3, "sparse": 6, "either": 8}.items())
            for index in range(length)
        }
        return pa.table(columns | {"huge": [[int(row[3].indices[0])] for row in rows], "y": [row[4] for row in rows]})

    params = {"random_state": 0, "carry": "huge", "categorical_features": ["dense[2]"]}
    result = resample(df, "y", cmote.SMOTE(**params))
    assert result.schema == df.schema
    output = result.collect()
    assert_tables_equal(expand_vectors(output), resample_in_memory(expand_vectors(rows), "y", cmote.SMOTE(**params)))
    assert {type(row.dense) for row in output[150:]} == {DenseVector, type(None)}
    assert {type(row.sparse) for row in output[150:]} == {SparseVector}
    assert {type(row.either) for row in output[150:]} == {DenseVector, SparseVector}

    with pytest.raises(ValueError, match="'huge' has vectors of length 1,048,576; the limit is 4,096"):
        resample(df, "y", cmote.SMOTE())
    with pytest.raises(ValueError, match="'dense' has vectors of different lengths, from 3 to 6"):
        resample(df.select("dense", "y").union(df.select("sparse", "y")), "y", cmote.SMOTE())


def test_results_above_driver_size_limit_are_fetched_intact_and_in_order(spark):
    df = make_frame(spark, NUMERIC_COLUMNS, 3)
    source = SparkSource(df, SchemaMapping(df.schema, "y", None), None)
    byte_counts = {0: 10 << 20, 100: 30 << 20, 200: 5}  # the session lets one job return 24 MB

    def generate_bytes(batches, thread_pool):
        start = next(iter(batches))[0]
        return start, thread_pool.n_jobs, np.random.default_rng(start).bytes(byte_counts[start])

    results = [
        (index, n_jobs, data == np.random.default_rng(index).bytes(byte_counts[index]))
        for index, n_jobs, data in source.map_batches("", generate_bytes)
    ]
    assert results == [(0, 1, True), (100, 1, True), (200, 1, True)]


@pytest.mark.parametrize(
    ("invalid_columns", "message"),
    [
        ({"z": "if(id = 222, double('inf'), id)"}, "'z' contains infinity, in row 222"),
        ({"y": "if(id IN (170, 299), NULL, id % 9 = 0)"}, r"missing \(null or NaN\) in 2 rows, first in row 170"),
        ({"y": "if(id < 200, 0, 0.5D)"}, "Unknown label type: continuous"),
    ],
)
def test_invalid_rows_raise_same_error_as_in_memory(spark, invalid_columns, message):
    df = make_frame(spark, NUMERIC_COLUMNS | invalid_columns, 2)
    with pytest.raises(ValueError, match=message) as spark_error:
        resample(df, "y", cmote.SMOTE())
    with pytest.raises(ValueError, match=message) as in_memory_error:
        resample_in_memory(collect_as_arrow(df), "y", cmote.SMOTE())
    assert str(spark_error.value) == str(in_memory_error.value)


def test_invalid_arguments_raise_before_any_job(spark):
    df = make_frame(spark, NUMERIC_COLUMNS | {"x": "double(raise_error(string(id)))"}, 1)  # fails in any job
    for table, target, sampler, message in [
        (df, "y", cmote.MWMOTE(), "MWMOTE needs the whole table in memory"),
        (df, "y", cmote.SMOTE(k_neighbors=0), "k_neighbors"),
        (df, "y", cmote.SMOTE(carry=["zz"]), "'zz' does not exist. Did you mean 'z'"),
        (df, "yy", cmote.SMOTE(), "'yy' does not exist"),
        (df.toDF("x", "x", "y"), "y", cmote.SMOTE(), "More than one column is named 'x'"),
        (df.select("y"), "y", cmote.SMOTE(), "no column besides the target"),
        (df.selectExpr("*", "INTERVAL 2 MONTHS AS term"), "y", cmote.SMOTE(), "'term' has type interval month"),
        (spark.readStream.format("rate").load(), "value", cmote.SMOTE(), "streaming"),
    ]:
        with pytest.raises(ValueError, match=message):
            resample(table, target, sampler)
    with pytest.raises(TypeError, match="must be a cmote sampler"):
        resample(df, "y", "smote")
    with pytest.raises(TypeError, match="fit_resample"):
        resample(pa.table({"y": [1]}), "y", cmote.SMOTE())
    with pytest.raises(TypeError, match=r"use cmote\.spark\.resample"):
        cmote.SMOTE().fit_resample(df, [0, 1])


def test_custom_samplers_drop_weight_and_add_rows(spark, request):
    cloudpickle.register_pickle_by_value(methods)  # as for classes that a script or a notebook defines
    request.addfinalizer(lambda: cloudpickle.unregister_pickle_by_value(methods))
    df = make_frame(spark, MIXED_COLUMNS, 3)
    under_sampler = EveryThirdRowSampler()
    expected = resample_in_memory(collect_as_arrow(df), TARGET, under_sampler).append_column(
        "cmote_weight", pa.array(under_sampler.sample_weight_)
    )
    undersampled = resample(df, TARGET, EveryThirdRowSampler())
    assert_tables_equal(collect_as_arrow(undersampled.coalesce(1)), expected)
    over_sampler = SafeSMOTE(carry=["cmote_weight"], random_state=0)
    assert_tables_equal(
        collect_as_arrow(resample(undersampled, TARGET, over_sampler)),
        resample_in_memory(expected, TARGET, over_sampler),
    )


@pytest.mark.parametrize(("column", "target"), [("concat('w', id % 3)", "y"), ("int(id < 9)", "cmote_weight")])
def test_weight_column_must_be_numeric_and_not_target(spark, column, target):
    df = spark.range(0, 60, 1, 1).selectExpr("sin(id) AS x", "id < 9 AS y", f"{column} AS cmote_weight")
    with pytest.raises(ValueError, match="uses that column for something else"):
        resample(df, target, cmote.ImportanceUnderSampler(random_state=0))


def test_spark_connect_matches_in_memory(connect_session, monkeypatch):
    df = make_frame(
        connect_session,
        {name: MIXED_COLUMNS[name] for name in ("a.b", TARGET, "with missing", "price", "town", "key")},
        3,
    )
    for sampler in cmote.CMOTE(random_state=0), cmote.ImportanceUnderSampler(random_state=0):
        expected = resample_in_memory(collect_as_arrow(df), TARGET, sampler)
        if sampler.sample_weight_ is not None:
            expected = expected.append_column("cmote_weight", pa.array(sampler.sample_weight_))
        assert_tables_equal(collect_as_arrow(resample(df, TARGET, sampler)), expected)
    monkeypatch.setattr(_map_partitions, "_MAX_FETCH_BYTES", 1)
    assert list(_map_partitions.map_partitions(df.select("key"), 3, lambda index, _: index)) == [0, 1, 2]


def test_constraints_and_groups_match_in_memory(spark):
    expressions = {"day": "id * 37 % 101 / 4", "night": "id * id % 89 / 4", "patient": "concat('p', id % 7)"}
    df = make_frame(
        spark,
        NUMERIC_COLUMNS | expressions | {"calls": f"{expressions['day']} + {expressions['night']}"},
        3,
        row_count=1500,
    )
    sampler = cmote.CoverSMOTE(within="patient", random_state=0)
    result = collect_as_arrow(resample(df, "y", sampler))
    assert "calls = day + night" in sampler.rules_
    assert_tables_equal(result, resample_in_memory(collect_as_arrow(df), "y", sampler))


def test_speculation_requires_checkpoint_directory(spark, monkeypatch):
    speculative_config = spark.sparkContext.getConf().set("spark.speculation", "true")
    monkeypatch.setattr(spark.sparkContext, "getConf", lambda: speculative_config)
    with pytest.raises(ValueError, match="setCheckpointDir"):
        resample(make_frame(spark, NUMERIC_COLUMNS, 2), "y", cmote.SMOTE())


def test_empty_dataframe_raises(spark):
    with pytest.raises(ValueError, match="no rows"):
        resample(make_frame(spark, NUMERIC_COLUMNS, 2).limit(0), "y", cmote.SMOTE())


def test_checkpoint_directory_is_used_and_balanced_input_is_unchanged(spark, tmp_path_factory):
    """This test must run last, because a session's checkpoint directory cannot be unset."""
    checkpoint_directory = tmp_path_factory.mktemp("checkpoints")
    spark.sparkContext.setCheckpointDir(str(checkpoint_directory))
    df = make_frame(spark, NUMERIC_COLUMNS | {"y": "id % 2"}, 2)
    assert_tables_equal(collect_as_arrow(resample(df, "y", cmote.SMOTE())), collect_as_arrow(df))
    assert len(list(checkpoint_directory.rglob("part-*"))) == 2


def test_dependencies_and_sql_rules_match_in_memory(spark):
    table, _ = make_table_with_all_rules(np.random.default_rng(0))
    df = spark.createDataFrame(pa.table(table)).coalesce(2)
    rules = ["auto", "ABS(noise_1 * noise_2) < 6 OR plan = 'free'"]
    sampler, reference_sampler = (cmote.CoverSMOTE(random_state=0, rules=rules) for _ in range(2))
    rows = collect_as_arrow(resample(df, "y", sampler))
    assert_tables_equal(rows, resample_in_memory(collect_as_arrow(df), "y", reference_sampler))
    assert "zip determines state" in sampler.rules_
    assert sampler.rules_ == reference_sampler.rules_
