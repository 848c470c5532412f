"""Write payments.csv and today.csv: simulated card payments, formatted like a German spreadsheet export."""

from pathlib import Path

import numpy as np
import polars as pl

LABELED_ROW_COUNT = 3000
UNLABELED_ROW_COUNT = 200

rng = np.random.default_rng(0)
row_count = LABELED_ROW_COUNT + UNLABELED_ROW_COUNT
is_fraud = rng.random(row_count) < 0.04
items = 1 + rng.poisson(np.where(is_fraud, 3, 1))
price = np.round(rng.lognormal(np.where(is_fraud, 4, 3), 0.7), 2)
account_days = rng.exponential(np.where(is_fraud, 150, 900)).astype(int)
payments = pl.DataFrame(
    {
        "payment_id": 70_000 + np.arange(row_count),
        "day": np.datetime64("2026-01-01") + np.sort(rng.integers(0, 300, row_count)),
        "postcode": rng.choice(["01067", "04109", "20095", "50667", "80331"], row_count),
        "channel": np.where(rng.random(row_count) < np.where(is_fraud, 0.9, 0.35), "web", "shop"),
        "items": items,
        "price": price,
        "amount": np.round(items * price, 2),
        "account_days": pl.Series(account_days).scatter(np.flatnonzero(rng.random(row_count) < 0.05), None),
        "fraud": np.where(is_fraud, "yes", "no"),
    }
)
tables = {"payments": payments.head(LABELED_ROW_COUNT), "today": payments.tail(UNLABELED_ROW_COUNT).drop("fraud")}
for name, table in tables.items():
    text = table.write_csv(
        separator=";", decimal_comma=True, date_format="%d.%m.%Y", null_value="n/a", float_precision=2
    )
    Path(__file__).with_name(f"{name}.csv").write_text(f"Card payments (invented)\n\n{text}")
