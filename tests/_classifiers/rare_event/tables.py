"""Synthetic tables that need every kind of feature step."""

import datetime as dt

import numpy as np
import pandas as pd
from scipy.special import expit

from cmote import RareEventClassifier
from cmote._classifiers.rare_event import base_learners

NEUTRAL_WORDS = ["order", "parcel", "invoice", "account", "délai", "question", "update", "payment", "item", "today"]


class TwoLearnerClassifier(RareEventClassifier):
    """A fast variant for tests that do not depend on the learners. scikit-learn's checks alone fit over 100 times."""

    def _select_learners(self):
        return {
            "additive model": base_learners.fit_additive_model,
            base_learners.BASELINE_NAME: base_learners.fit_linear_model,
        }


def make_claims(row_count=2000, seed=0):
    """Return (X, y), where y depends on text, the hour, an integer code, two pairs of columns and a missing value."""
    rng = np.random.default_rng(seed)
    has_keyword = rng.random(row_count) < 0.1
    filed_at = pd.Timestamp("2023-01-01", tz="UTC") + pd.to_timedelta(rng.integers(6 * 10**7, size=row_count), unit="s")
    shop_indices = rng.integers(60, size=row_count)
    income = rng.lognormal(8, 1.5, row_count).round(2)
    debt_ratio = rng.lognormal(0, 0.15, row_count)
    X = pd.DataFrame(
        {
            "remark": [
                " ".join([*rng.choice(NEUTRAL_WORDS, 6), "Stolen!" if is_stolen else "late"])
                for is_stolen in has_keyword
            ],
            "filed_at": filed_at.tz_convert("America/New_York"),
            "wait": pd.to_timedelta(rng.integers(5000, size=row_count), unit="s"),
            "shop": shop_indices * 7919 % 1000,
            "region": rng.choice(list("abcdef"), row_count),
            "product": rng.choice(list("uvwxyz"), row_count),
            "income": income,
            "debt": (income * debt_ratio).round(2),
            "wheel_type": np.where(rng.random(row_count) < 0.08, None, rng.choice(["alloy", "steel"], row_count)),
            "noise": np.where(rng.random(row_count) < 0.1, np.nan, rng.normal(size=row_count)),
        }
    )
    is_matching_pair = X["region"].map(ord) % 6 == X["product"].map(ord) % 6
    log_odds = (
        4 * has_keyword + 3 * (X["filed_at"].dt.hour < 3) + 3.5 * (shop_indices % 5 == 0) + 3.5 * is_matching_pair
    )
    log_odds += 10 * np.log(debt_ratio) + 5 * X["wheel_type"].isna() - 6
    return X, (rng.random(row_count) < expit(log_odds)).to_numpy()


def make_noise_table(row_count, seed):
    """Return (X, y) with text, dates, codes, categories and numbers, all independent of y."""
    X, y = make_claims(row_count, seed)
    X["born"] = [dt.date(1950, 1, 1) + dt.timedelta(row * 7919 % 15_000) for row in range(row_count)]
    return X, np.random.default_rng(seed).permutation(y)


def make_three_classes(row_count=300):
    rng = np.random.default_rng(0)
    y = rng.choice(3, row_count, p=[0.7, 0.2, 0.1])
    return rng.normal(size=(row_count, 3)) + 2.5 * np.eye(3)[y], np.array(["fine", "late", "lost"])[y]
