"""Unsupported containers get advice that works for that container."""

import pandas as pd
import polars as pl
import pytest

from cmote._tables.dispatch import open_table


@pytest.mark.parametrize(
    ("X", "expected_advice"),
    [
        (pd.Series([1.5, "a"]), "frame.iloc[[index]]"),
        (pl.Series([1.5, 2.5]), "X.to_frame()"),
        ([1.5, 2.5], "np.reshape(X, (1, -1)) for one row"),
    ],
)
def test_one_dimensional_input_gets_advice_for_its_library(X, expected_advice):
    with pytest.raises(ValueError, match="two-dimensional") as error:
        open_table(X)
    assert expected_advice in str(error.value)


def test_distributed_frame_gets_advice_about_files_and_spark():
    dask_frame = type("DataFrame", (), {"__module__": "dask.dataframe"})()
    with pytest.raises(TypeError, match=r"dask DataFrame.*`cmote resample`.*cmote\.spark\.resample"):
        open_table(dask_frame)
