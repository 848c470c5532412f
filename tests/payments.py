"""A synthetic fraud dataset for tests of training and prediction."""

from datetime import date, timedelta

import numpy as np
import polars as pl


def make_payments(row_count=400, fraud_rate=0.1):
    """Return a polars frame with an identifier, a float, a numeric-looking string, a date, a boolean and a label."""
    rng = np.random.default_rng(0)
    is_fraud = rng.random(row_count) < fraud_rate
    columns = {
        "serial": np.arange(row_count) + 5000,
        "amount": (rng.lognormal(3, 1, row_count) * (1 + 6 * is_fraud)).round(2),
        "zip": np.where(
            rng.random(row_count) < 0.1 + 0.6 * is_fraud, "01067", rng.choice(["80331", "1067"], row_count)
        ),
        "day": [date(2024, 1, 1) + timedelta(int(days)) for days in rng.integers(0, 300, row_count)],
        "abroad": rng.random(row_count) < 0.1 + 0.5 * is_fraud,
        "label": np.where(is_fraud, "fraud", "ok"),
    }
    return pl.DataFrame(columns)
