from datetime import UTC, date, datetime, timedelta
from decimal import Decimal

import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from polars.testing import assert_frame_equal

from cmote._io.read import open_table_file, read_table
from cmote._io.write import write_table

MIXED_TYPES_FRAME = pl.DataFrame(
    {
        "small": pl.Series([1, None], dtype=pl.UInt8),
        "single": pl.Series([0.1, float("nan")], dtype=pl.Float32),
        "price": [Decimal("1.10"), None],
        "seen": pl.Series([datetime(2024, 1, 2, tzinfo=UTC), None]).dt.convert_time_zone("Europe/Berlin"),
        "took": [timedelta(seconds=1), None],
        "size": pl.Series(["S", "L"], dtype=pl.Enum(["S", "M", "L"])),
        "shop": pl.Series(["p", None], dtype=pl.Categorical),
        "tags": [[1, 2], []],
        "all_null": [None, None],
        "y": ["a", "b"],
    }
)


@pytest.mark.parametrize("repeat_count", [1, 200])
def test_dtypes_round_trip(tmp_path, small_batches, repeat_count):
    frame = pl.concat([MIXED_TYPES_FRAME] * repeat_count)
    frame.write_parquet(tmp_path / "in[1].parquet")
    with open_table_file(tmp_path / "in[1].parquet") as file:
        assert file.is_large == (repeat_count > 1)
        assert file.schema == frame.schema
        assert max(batch.height for batch in file.iter_batches()) < 30
        assert_frame_equal(file.read_all(), frame)
        assert_frame_equal(pl.concat(file.iter_batches(["y", "size"])), frame["y", "size"])
        write_table(tmp_path / "out.parquet", file.iter_batches(), file)
        with pytest.raises(ValueError, match=r"'tags' has dtype List.*\.parquet"):
            write_table(tmp_path / "out.csv", file.iter_batches(), file)
    assert_frame_equal(pl.read_parquet(tmp_path / "out.parquet"), frame)


def test_partitioned_directory(tmp_path):
    for partition, part_number, value in [("2", 10, 3), ("2", 2, None), ("10", 1, 4.5)]:
        path = tmp_path / f"n={partition}" / "zip=01%2F7" / "day=2024-01-02" / f"part-{part_number}.parquet"
        path.parent.mkdir(parents=True, exist_ok=True)
        pl.DataFrame({"a": [value], "y": [part_number]}).write_parquet(path)
    (tmp_path / "_SUCCESS").touch()
    (tmp_path / "n=2" / ".part-2.parquet.crc").touch()
    with open_table_file(tmp_path) as file:
        assert file.target == "y"
        assert file.read_all().row(0) == (None, 2, 2, "01/7", date(2024, 1, 2))
        assert file.read_all()["a", "y"].rows() == [(None, 2), (3.0, 10), (4.5, 1)]
        assert pl.concat(file.iter_batches(["n"]))["n"].to_list() == [2, 2, 10]
    pl.DataFrame({"b": [1], "y": [1]}).write_parquet(tmp_path / "z.parquet")
    with pytest.raises(ValueError, match="differ in the columns 'a', 'b'"):
        open_table_file(tmp_path)


def test_pandas_index_is_not_the_default_target(tmp_path):
    pd.DataFrame({"a": [1, 2, 3], "y": [0, 1, 0]}, index=[7, 3, 4]).to_parquet(tmp_path / "t.parquet")
    X, y = read_table(tmp_path / "t.parquet")
    assert X.columns == ["a"]
    assert y.name == "y"


def test_missing_labels_raise(tmp_path):
    pl.DataFrame({"a": [1, 2, 3], "y": [0.0, float("nan"), None]}).write_parquet(tmp_path / "t.parquet")
    with pytest.raises(ValueError, match="missing in 2 rows, first in row 2"):
        read_table(tmp_path / "t.parquet")


def test_non_parquet_content_raises(write_file):
    with pytest.raises(ValueError, match=r"cannot read .* as Parquet"):
        read_table(write_file("a,b\n1,2\n", "text.parquet"))


def copy_parquet(input_path, **added_columns):
    """Read a file and write it to out.parquet in the same directory, whose path is returned."""
    output_path = input_path.with_name("out.parquet")
    with open_table_file(input_path) as file:
        write_table(output_path, [file.read_all().with_columns(**added_columns)], file, force=True)
    return output_path


@pytest.mark.parametrize("marker", ["_delta_log/0.json", ".hoodie/hoodie.properties", "metadata/v1.metadata.json"])
def test_delta_hudi_and_iceberg_tables_raise(tmp_path, marker):
    for path in tmp_path / marker, tmp_path / "data" / "n=1" / "part.parquet":
        path.parent.mkdir(parents=True)
        MIXED_TYPES_FRAME.write_parquet(path)
    for directory in tmp_path, path.parent:
        with pytest.raises(ValueError, match=r"in the (Delta|Hudi|Iceberg) format"):
            open_table_file(directory)


@pytest.mark.parametrize("repeat_count", [1, 200])
@pytest.mark.parametrize(
    "timestamp", [datetime(9999, 12, 31), datetime(1, 1, 1), pd.Timestamp(2024, 1, 1, nanosecond=1)]
)
def test_int96_timestamps_round_trip(tmp_path, small_batches, timestamp, repeat_count):
    timestamps = pa.array([timestamp] * repeat_count, pa.timestamp("ns" if timestamp.year == 2024 else "us"))
    table = pa.table({"a": timestamps, "y": [1] * repeat_count})
    pq.write_table(table, tmp_path / "t.parquet", use_deprecated_int96_timestamps=True, store_schema=False)
    with pq.ParquetFile(copy_parquet(tmp_path / "t.parquet"), coerce_int96_timestamp_unit=timestamps.type.unit) as file:
        assert file.schema[0].physical_type == "INT96"
        assert file.read()["a"].cast(pa.int64()).to_pylist() == timestamps.cast(pa.int64()).to_pylist()


def test_pandas_frame_round_trips(tmp_path):
    sizes = pd.Categorical(["L", "S", None], ["S", "M", "L"], ordered=True)
    columns = {
        "size": sizes,
        "n": pd.array([1, None, 3], "Int8"),
        "month": pd.period_range("2024", periods=3, freq="M"),
    }
    frame = pd.DataFrame({**columns, "y": pd.Categorical(list("baa"))}, index=pd.Index([7, 3, 4], name="id"))
    frame.attrs["source"] = "survey"
    frame.to_parquet(tmp_path / "t.parquet")
    actual = pd.read_parquet(copy_parquet(tmp_path / "t.parquet"))
    pd.testing.assert_frame_equal(actual, frame)
    assert actual.attrs == frame.attrs
    X, y = read_table(tmp_path / "t.parquet")
    assert X.columns == list(columns)
    assert y.name == "y"
    assert read_table(tmp_path / "t.parquet", "id")[1].to_list() == [7, 3, 4]


def test_arrow_extension_types_and_metadata_round_trip(tmp_path):
    columns = {"key": pa.array([bytes(16)], pa.uuid()), "json": pa.array(["{}"], pa.json_()), "tags": [[1]], "y": ["a"]}
    spark_schema_key = b"org.apache.spark.sql.parquet.row.metadata"
    pq.write_table(pa.table(columns, metadata={"owner": "me", spark_schema_key: "{}"}), tmp_path / "t.parquet")
    assert pq.read_table(copy_parquet(tmp_path / "t.parquet")).equals(pq.read_table(tmp_path / "t.parquet"), True)
    assert pq.read_schema(copy_parquet(tmp_path / "t.parquet", more=1)).metadata == {b"owner": b"me"}


def test_parts_with_different_time_units(tmp_path):
    def write_part(unit, ticks):
        pl.DataFrame({"a": pl.Series([ticks]).cast(pl.Datetime(unit)), "y": [1]}).write_parquet(tmp_path / unit)

    write_part("us", 10**6)
    write_part("ns", 10**9)
    assert read_table(tmp_path)[0]["a"].to_list() == [datetime(1970, 1, 1, 0, 0, 1)] * 2
    write_part("ns", 1)
    with pytest.raises(ValueError, match=r"column 'a' of .*ns would lose digits"):
        read_table(tmp_path)


def test_labels_are_never_merged(tmp_path):
    pl.DataFrame({"a": [1, 2, 3, 4], "y": ["Fraud", "fraud", "AA", "Aa"]}).write_parquet(tmp_path / "t.parquet")
    assert read_table(tmp_path / "t.parquet")[1].n_unique() == 4


def test_input_replaced_after_opening_raises(tmp_path, small_batches):
    for name in "t.parquet", "new.parquet":
        pl.concat([MIXED_TYPES_FRAME] * 200).write_parquet(tmp_path / name)
    with open_table_file(tmp_path / "t.parquet") as file:
        (tmp_path / "new.parquet").replace(tmp_path / "t.parquet")
        with pytest.raises(ValueError, match="changed while it was being read"):
            file.read_all()


def test_interpolated_duration_is_truncated_to_the_stored_unit(tmp_path):
    pq.write_table(pa.table({"a": pa.array([1], pa.duration("s")), "y": [1]}), tmp_path / "t.parquet")
    interpolated = pl.duration(milliseconds=2200, time_unit="ms")
    assert pq.read_table(copy_parquet(tmp_path / "t.parquet", a=interpolated))["a"].to_pylist() == [
        timedelta(seconds=2)
    ]


def test_pandas_periods_cannot_be_written_to_excel(tmp_path):
    pd.DataFrame({"a": pd.period_range("2020", periods=1), "y": ["x"]}).to_parquet(tmp_path / "t.parquet")
    with open_table_file(tmp_path / "t.parquet") as file, pytest.raises(ValueError, match="only Parquet can store"):
        write_table(tmp_path / "out.xlsx", file.iter_batches(), file)
