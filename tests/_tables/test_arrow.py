"""Special cases of polars and pyarrow input."""

import subprocess
import sys

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

from cmote import SMOTE
from tests._tables.helpers import ROW_COUNT, X, resample, y

CONCURRENT_PICKLING_SCRIPT = """
import pickle, sys, threading, numpy as np, polars as pl
from cmote._tables.dispatch import open_table
frames = [pl.DataFrame(np.ones((400, 8))), pl.DataFrame(np.ones((400, 8))).with_columns(word=pl.lit("a"))]
done = threading.Event()
sys.setswitchinterval(1e-5)
def pickle_until_done():
    while not done.is_set():
        pickle.dumps(frames)
thread = threading.Thread(target=pickle_until_done, daemon=True)
thread.start()
for _ in range(1000):
    for frame in frames:
        open_table(frame).take(np.arange(5)).native
done.set()
thread.join()  # a thread that is still inside polars at exit aborts the process
"""


@pytest.mark.parametrize("name", ["^a$", "*"])
def test_polars_column_names_are_not_parsed_as_patterns(name):
    frame = pl.DataFrame({name: np.array(["a", "b"])[y], "other": X[:, 0]})
    resampled, labels = SMOTE().fit_resample(frame, frame[name])
    assert resampled.schema == frame.schema
    assert labels.name == name
    assert resampled[name].to_list() == labels.to_list()


@pytest.mark.parametrize("arrow_type", [pa.string_view(), pa.run_end_encoded(pa.int32(), pa.string())], ids=str)
def test_view_and_run_end_encoded_columns_are_resampled(arrow_type):
    table = pa.table({"word": pa.array(np.array(["a", "b"])[y].tolist(), arrow_type), "other": X[:, 0]})
    from_arrow, _, _ = resample(table)
    from_pandas, _, _ = resample(table.to_pandas(types_mapper=pd.ArrowDtype))
    for resampled in from_arrow, pa.Table.from_pandas(from_pandas):
        assert resampled["word"].to_pylist()[ROW_COUNT:] == ["b"] * 2940


@pytest.mark.parametrize(
    ("arrow_type", "make_cell"),
    [
        (pa.struct({"name": pa.string_view()}), lambda text: {"name": text}),
        (pa.list_(pa.string_view()), lambda text: [text]),
        (pa.list_(pa.string_view(), 1), lambda text: [text]),
        (pa.map_(pa.string(), pa.string_view()), lambda text: [("name", text)]),
    ],
)
def test_nested_string_views_are_copied_from_the_seed(arrow_type, make_cell):
    nested = pa.array([make_cell(str(row)) for row in range(30)], arrow_type)
    table = pa.table({"x": np.arange(30.0), "nested": nested})
    resampled, seeds, _ = resample(table, np.arange(30) < 8)
    assert resampled.schema == table.schema
    assert resampled["nested"].to_pylist() == [make_cell(str(row)) for row in [*range(30), *seeds]]


def test_reading_a_polars_frame_does_not_deadlock_with_concurrent_pickling():
    """joblib pickles from another thread, which can deadlock on the frame's internal lock."""
    assert subprocess.run([sys.executable, "-c", CONCURRENT_PICKLING_SCRIPT], timeout=60, check=False).returncode == 0
