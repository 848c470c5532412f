"""For a generated frame of any dtypes, resampling preserves the original rows or raises an expected error.

For a longer run: CMOTE_EXAMPLES=5000 pytest tests/_tables/test_generated_frames.py
"""

import os

import numpy as np
import pandas as pd
import polars as pl
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from polars.testing import assert_frame_equal
from polars.testing.parametric import dataframes

from cmote._registry import OVER_SAMPLERS, make_sampler

EXAMPLE_COUNT = int(os.environ.get("CMOTE_EXAMPLES", 0))
EXPECTED_ERRORS = "contains infinity", "too large to measure", "no feature columns"


def check_original_rows(frame, method, assert_rows_equal):
    """Resample `frame`, and call `assert_rows_equal(actual_rows, indices)` for the original rows that remain."""
    y = np.arange(len(frame)) % 3 == 0
    sampler = make_sampler(method, random_state=0, n_jobs=1)
    try:
        resampled, _ = sampler.fit_resample(frame, y)
    except ValueError as error:
        if not any(message in str(error) for message in EXPECTED_ERRORS):
            raise
    else:
        indices = np.setdiff1d(np.arange(len(y)), sampler.removed_indices_)
        assert len(resampled) == len(sampler.sample_indices_)
        assert_rows_equal(resampled[: len(indices)], indices)


def assert_pandas_equal(actual, expected):
    pd.testing.assert_series_equal(actual.dtypes, expected.dtypes)
    assert actual.map(repr).to_numpy().tolist() == expected.map(repr).to_numpy().tolist()


@settings(
    max_examples=EXAMPLE_COUNT or 40,
    derandomize=not EXAMPLE_COUNT,
    deadline=None,
    suppress_health_check=list(HealthCheck),
)
@given(dataframes(min_size=3, max_size=12, max_cols=3, allow_time_zones=False), st.sampled_from(list(OVER_SAMPLERS)))
def test_resampling_preserves_original_rows(frame, method):
    check_original_rows(frame, method, lambda rows, indices: assert_frame_equal(rows, frame[indices], check_exact=True))
    if any(name in str(frame.schema) for name in ("Int128", "Object")):
        return  # Arrow has neither type
    table = frame.to_arrow(compat_level=pl.CompatLevel.newest() if len(frame) % 2 else None)
    check_original_rows(
        table,
        method,
        lambda rows, indices: assert_frame_equal(pl.from_arrow(rows), pl.from_arrow(table)[indices], check_exact=True),
    )
    for use_arrow in False, True:
        converted = frame.to_pandas(use_pyarrow_extension_array=use_arrow)
        check_original_rows(
            converted,
            method,
            lambda rows, indices, converted=converted: assert_pandas_equal(rows, converted.take(indices)),
        )
