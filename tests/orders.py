"""A synthetic dataset whose values are easy to misread when a row is seen alone."""

from datetime import date, datetime, timedelta
from uuid import UUID

import numpy as np
import polars as pl

SHOPS = [str(UUID(int=0xABC << 100 | index)) for index in range(4)]


def make_orders(row_count, seed):
    """Return a polars frame in which every column but `label` affects the label.

    In the first 10 rows, the day and month are both at most 12, and `amount` is a number such as 2.125.
    """
    rng = np.random.default_rng(seed)
    amounts = (rng.permutation(89_000)[:row_count] + 1000) / 1000
    amounts[:10] = np.arange(10) * 8 + 2.125
    days = [date(2024, 1, 1) + timedelta(int(offset)) for offset in rng.integers(0, 366, row_count)]
    days[:10] = [day.replace(day=int(rng.integers(1, 13))) for day in days[:10]]
    minutes = rng.integers(0, 24 * 60, row_count)
    frame = pl.DataFrame(
        {
            "amount": amounts,
            "rate": rng.integers(1, 100, row_count),
            "zip": rng.choice(["01067", "10115", "04109"], row_count),
            "code": rng.choice(["101", "A7", "B2", "NA", "DE"], row_count),
            "shop": rng.choice(SHOPS, row_count),
            "is_gift": rng.random(row_count) < 0.3,
            "opened_on": days,
            "created_at": [datetime(2025, 1, 1) + timedelta(minutes=int(minute)) for minute in minutes],
        }
    )
    conditions = frame.select(
        pl.col("amount") < 20,
        pl.col("rate") > 70,
        pl.col("zip") == "01067",
        pl.col("code").is_in(["101", "NA"]),
        pl.col("shop") == SHOPS[0],
        pl.col("is_gift"),
        pl.col("opened_on").dt.month() > 9,
        pl.col("created_at").dt.hour() < 6,
    )
    labels = np.where(conditions.sum_horizontal() >= 4, "fraud", "ok")
    is_present = pl.Series(rng.random(row_count) > 0.1)
    return frame.with_columns(pl.when(is_present).then(pl.col("rate", "zip", "opened_on")), label=labels)
