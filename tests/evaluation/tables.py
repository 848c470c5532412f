"""Generated tables for the evaluation tests."""

import numpy as np
import polars as pl


def make_blobs(row_count=300, minority_count=30, shift=1.5, column_count=4, seed=0):
    """Return (X, y) with standard normal features, in which the mean of class 1 is moved by `shift`."""
    rng = np.random.default_rng(seed)
    y = rng.permutation(np.arange(row_count) < minority_count).astype(int)
    return rng.normal(size=(row_count, column_count)) + shift * y[:, None], y


def make_mixed_table(row_count=240, minority_count=36, shift=2):
    """Return (X, y) with a column of every kind. Rows are sorted by class, so the two ID columns leak the label."""
    rng = np.random.default_rng(0)
    y = np.arange(row_count) < minority_count
    frame = pl.DataFrame(
        {
            "row": np.arange(row_count),
            "ticket": [f"t{row:04}" for row in range(row_count)],
            "amount": np.where(rng.random(row_count) < 0.1, np.nan, rng.normal(size=row_count) + shift * y),
            "visits": rng.poisson(3, row_count),
            "town": [None if value == "?" else str(value) for value in rng.choice(["a", "b", "c", "?"], row_count)],
            "member": rng.random(row_count) < 0.5,
            "day": np.datetime64("2020-01-01") + rng.integers(0, 300, row_count),
            "shop": [f"s{shop}" for shop in rng.integers(0, 30, row_count)],
        },
        nan_to_null=True,
    )
    return frame.with_columns(empty=pl.lit(None, pl.Float64)), pl.Series("label", np.where(y, "fraud", "fine"))
