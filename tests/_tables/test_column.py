"""Columns convert to numbers and back without loss, reading Arrow buffers exactly as pyarrow does."""

import datetime as dt
import subprocess
import sys
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

from cmote import SMOTE, CoverSMOTE
from cmote._tables.column import read_arrow_column
from tests._tables.helpers import X, resample

START = dt.datetime(2020, 1, 1)
VALUE_FACTORIES = {
    pa.float16(): np.float16,
    pa.date32(): lambda n: START.date() + dt.timedelta(n),
    pa.date64(): lambda n: START.date() + dt.timedelta(n),
    pa.time32("s"): lambda n: dt.time(0, *divmod(n, 60)),
    pa.time64("ns"): lambda n: dt.time(1, 2, 3, n),
    pa.timestamp("us", "Asia/Tokyo"): lambda n: START.replace(tzinfo=dt.UTC) + dt.timedelta(n),
    pa.duration("ms"): lambda n: dt.timedelta(seconds=n - 500),
    pa.decimal128(9, 2): lambda n: Decimal(n - 500) / 100,
    pa.decimal128(38, 18): lambda n: Decimal(n - 500) * 1000,
    pa.decimal256(60, 0): lambda n: Decimal(10**50 + n),
}


@pytest.mark.parametrize("type_name", ["bool", "int8", "uint64", "float32", "float64", "date64", "timestamp[us]"])
@pytest.mark.parametrize("rows", [slice(None), slice(1, 3), slice(11, 30), slice(5, 5)], ids=str)
def test_sliced_arrow_array_round_trips(type_name, rows):
    numbers = np.arange(40) % 5 * (86_400_000 if type_name == "date64" else 1)
    array = pa.array(numbers, mask=np.arange(40) % 3 == 0).cast(type_name)[rows]
    column = read_arrow_column(array)
    assert column.to_arrow(column.data, column.missing_mask).equals(array)


def test_resampling_text_and_missing_values_does_not_import_pandas(tmp_path):
    patterns = {"word": ["a", "b", None], "count": [1, None, 7, 4], "day": [dt.date(2020, 1, n) for n in (1, 5, 9)]}
    columns = {name: values * (60 // len(values)) for name, values in patterns.items()}
    frame = pl.DataFrame(columns | {"mail": [f"{n}@example.org" for n in range(60)], "label": ["y"] * 12 + ["n"] * 48})
    frame.write_csv(tmp_path / "in.csv")
    script = (
        "import sys; from cmote.cli.app import app; "
        "app(['resample', 'in.csv', '-o', 'out.csv'], standalone_mode=False); sys.exit('pandas' in sys.modules)"
    )
    subprocess.run([sys.executable, "-c", script], cwd=tmp_path, check=True, capture_output=True)
    assert pl.read_csv(tmp_path / "out.csv").height == 96


@pytest.mark.parametrize("arrow_type", VALUE_FACTORIES, ids=str)
@pytest.mark.parametrize("sampler_class", [SMOTE, CoverSMOTE])
def test_ordered_types_are_interpolated(arrow_type, sampler_class):
    numbers = np.random.default_rng(0).integers(0, 1000, 400).tolist()
    values = [None if number % 9 == 0 else VALUE_FACTORIES[arrow_type](number) for number in numbers]
    non_missing = [value for value in values if value is not None]
    table = pa.table({"value": pa.array(values, arrow_type), "other": X[:400, 0]})
    containers = [table, table.to_pandas(), table.to_pandas(types_mapper=pd.ArrowDtype)]
    if arrow_type not in (pa.decimal256(60, 0), pa.date64()):
        containers.append(pl.from_arrow(table))
    for container in containers:
        resampled, seeds, partners = resample(container, np.arange(400) < 30, sampler_class)
        assert pa.table(resampled).schema.types == pa.table(container).schema.types
        synthetic = pa.table(resampled)["value"].to_pylist()[400:]
        assert len(set(synthetic) - set(values)) > 20
        for value, seed, partner in zip(synthetic, seeds, partners, strict=True):
            parent_values = [values[row] for row in (seed, partner) if values[row] is not None]
            bounds = parent_values if sampler_class is SMOTE else non_missing
            assert len(parent_values) < 2 if value is None else min(bounds) <= value <= max(bounds)
