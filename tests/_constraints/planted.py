"""Tables with one planted dependency each, and a plain pandas check of it that shares no code with cmote."""

import numpy as np
import pandas as pd

ROW_COUNT = 1500  # more than the inference samples, so that candidates are verified on other rows too


def plant_zip_codes(rng):
    zip_codes = rng.choice(np.arange(10_000, 100_000), 80, replace=False)
    states = dict(zip(zip_codes, rng.choice(list("ABCDEFG"), 80), strict=True))
    X = pd.DataFrame({"zip": rng.choice(zip_codes, ROW_COUNT)})
    X["state"] = X["zip"].map(states)
    return X, "zip determines state", lambda rows: rows["zip"].map(states) == rows["state"]


def plant_list_prices(rng):
    prices = {f"item {index}": price for index, price in enumerate(rng.uniform(1, 500, 60).round(2))}
    X = pd.DataFrame({"item": rng.choice(list(prices), ROW_COUNT)})
    X["price"] = X["item"].map(prices)
    return X, "item determines price", lambda rows: rows["item"].map(prices) == rows["price"]


def plant_numeric_codes(rng):
    floors = dict(zip(range(100, 400, 3), rng.integers(0, 40, 100), strict=True))
    X = pd.DataFrame({"room": rng.choice(list(floors), ROW_COUNT)})
    X["floor"] = X["room"].map(floors)
    return X, "room determines floor", lambda rows: rows["room"].map(floors) == rows["floor"]


def plant_weight_classes(rng):
    X = pd.DataFrame({"weight": rng.uniform(40, 100, ROW_COUNT)})
    X["division"] = np.where(X["weight"] < 70, "light", "heavy")
    return X, "where division is 'light'", lambda rows: (rows["weight"] < 70) == (rows["division"] == "light")


def plant_free_plan(rng):
    X = pd.DataFrame({"plan": rng.choice(["free", "team", "business"], ROW_COUNT, p=[0.15, 0.45, 0.4])})
    X["fee"] = (X["plan"] != "free") * rng.uniform(5, 90, ROW_COUNT).round(2)
    return X, "0 where plan is 'free'", lambda rows: (rows["plan"] != "free") | (rows["fee"] == 0)


def plant_commissions(rng):
    rates = {"north": 0.05, "south": 0.125, "east": 0.3}
    X = pd.DataFrame({"agency": rng.choice(list(rates), ROW_COUNT), "price": rng.uniform(20, 900, ROW_COUNT).round(2)})
    X["commission"] = (X["price"] * X["agency"].map(rates)).round(2)

    def is_valid(rows):
        return (rows["commission"] - rows["price"] * rows["agency"].map(rates)).abs() < 0.0101

    return X, "0.125 × price where agency is 'south'", is_valid


def plant_business_days(rng):
    X = pd.DataFrame({"sold": rng.choice(pd.bdate_range("2021-01-01", "2023-12-31"), ROW_COUNT)})
    return X, "weekday(sold) is not Saturday or Sunday", lambda rows: rows["sold"].dt.day_of_week < 5


def plant_weekday_names(rng):
    X = pd.DataFrame({"seen": make_timestamps(rng)})
    X["day"] = X["seen"].dt.day_name()
    return X, "weekday(seen) determines day", lambda rows: rows["seen"].dt.day_name() == rows["day"]


def plant_ages(rng):
    X = pd.DataFrame({"seen": make_timestamps(rng), "born": rng.integers(1940, 2000, ROW_COUNT)})
    X["age"] = X["seen"].dt.year - X["born"]
    return X, "born = year(seen) − age", lambda rows: rows["seen"].dt.year - rows["born"] == rows["age"]


def plant_model_years(rng):
    X = pd.DataFrame({"sold": make_timestamps(rng)})
    X["built"] = X["sold"].dt.year - rng.integers(0, 9, ROW_COUNT)
    return X, "built ≤ year(sold)", lambda rows: rows["built"] <= rows["sold"].dt.year


def make_timestamps(rng):
    return pd.Timestamp("2015-01-01") + pd.to_timedelta(rng.integers(0, 250_000_000, ROW_COUNT), unit="s")


def add_noise_and_labels(X, rng):
    """Return X with columns that decide which rows are neighbors, and labels with a 10% minority."""
    noise = pd.DataFrame(rng.normal(size=(len(X), 6))).add_prefix("noise_")
    return X.join(noise), rng.random(len(X)) < 0.1


def make_table_with_all_rules(rng):
    """Return a table with every planted dependency and a label column "y", and the checks of the dependencies."""
    plants = plant_zip_codes, plant_free_plan, plant_commissions, plant_business_days, plant_ages
    frames, _, checks = zip(*(plant(rng) for plant in plants), strict=True)
    X, y = add_noise_and_labels(pd.concat(frames, axis=1), rng)
    return X.assign(y=y), checks


PLANTS = [value for name, value in list(globals().items()) if name.startswith("plant_")]
