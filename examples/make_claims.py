"""Write claims.csv and new_claims.csv: simulated insurance claims with dates and free text."""

from pathlib import Path

import numpy as np
import polars as pl

LABELED_COUNT = 2500
NEW_COUNT = 300
ITEMS = ["phone", "laptop", "bicycle", "camera", "watch", "tablet", "guitar", "television"]
LOCATIONS = ["at home", "at work", "on the train", "in a car park", "at the gym", "on holiday", "in a restaurant"]
EVENTS = ["was dropped", "was stolen", "was damaged by water", "stopped working", "went missing"]
# Each remark, with its effect on the log-odds of fraud.
REMARKS = {
    "receipt attached": -1.0,
    "police report filed": -1.0,
    "photos sent by email": -0.5,
    "please call me back": 0.0,
    "my neighbor saw it": 0.0,
    "cannot find the receipt": 2.0,
    "need cash urgently": 2.5,
}


def make_claims(row_count):
    """Fraud is more likely on a new policy, at night, for a large amount, and with certain remarks."""
    rng = np.random.default_rng(0)
    minutes = np.sort(rng.integers(0, 330 * 24 * 60, row_count))
    filed_at = np.datetime64("2026-01-01T00:00") + minutes
    policy_days = rng.integers(1, 900, row_count)
    amounts = np.round(rng.lognormal(6, 0.7, row_count), 2)
    remarks = rng.choice(list(REMARKS), row_count, p=[0.25, 0.15, 0.15, 0.2, 0.1, 0.1, 0.05])
    descriptions = [
        f"My {rng.choice(ITEMS)} {rng.choice(EVENTS)} {rng.choice(LOCATIONS)}, {remark}" for remark in remarks
    ]
    is_night = minutes // 60 % 24 < 5
    log_odds = -6.4 + 3.2 * (policy_days < 90) + 1.5 * is_night + 1.3 * np.log(amounts / 400)
    log_odds += 1.6 * np.array([REMARKS[remark] for remark in remarks])
    columns = {
        "claim_id": 50_000 + np.arange(row_count),
        "filed_at": filed_at.astype("datetime64[ms]"),
        "policy_start": filed_at.astype("datetime64[D]") - policy_days,
        "region": rng.choice(["north", "south", "east", "west"], row_count),
        "amount": amounts,
        "description": descriptions,
        "fraud": np.where(rng.random(row_count) < 1 / (1 + np.exp(-log_odds)), "yes", "no"),
    }
    return pl.DataFrame(columns)


def write_export(claims, name):
    """Write `claims` as a German spreadsheet would export them."""
    formats = {"date_format": "%d.%m.%Y", "datetime_format": "%d.%m.%Y %H:%M", "float_precision": 2}
    text = claims.write_csv(separator=";", decimal_comma=True, **formats)
    Path(__file__).with_name(name).write_text(f"Insurance claims (simulated)\n\n{text}", encoding="utf-8")


if __name__ == "__main__":
    all_claims = make_claims(LABELED_COUNT + NEW_COUNT)
    write_export(all_claims.head(LABELED_COUNT), "claims.csv")
    write_export(all_claims.tail(NEW_COUNT).drop("fraud"), "new_claims.csv")
