"""Generators of columns with a known constraint, each with an independent check. Nothing here imports cmote."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import pandas as pd


class ConstraintCase(NamedTuple):
    """A known constraint."""

    generate: Callable  # (rng, y) -> (columns by name, a function from a frame to a mask of the rows that satisfy it)
    description: str  # the constraint as `rules_` prints it
    is_integer: bool


CASES = {}


def register_case(description, is_integer=False):
    """Return a decorator that adds a generator named generate_<name> to CASES."""

    def register(generate):
        CASES[generate.__name__.removeprefix("generate_")] = ConstraintCase(generate, description, is_integer)
        return generate

    return register


def is_close(a, b):
    return np.isclose(a, b, rtol=3e-6, atol=1e-9)


def is_on_grid(values, step):
    return is_close(values, np.round(values / step) * step)


def is_date(numbers, date_format):
    dates = pd.to_datetime(numbers.astype(int).astype(str), format=date_format, errors="coerce")
    return dates.notna() & (numbers % 1 == 0)


@register_case("p is in steps of 0.01")
def generate_cents(rng, y):
    prices = rng.lognormal(3, 1, len(y)).round(2)
    return {"p": prices}, lambda rows: abs(rows.p * 100 - np.round(rows.p * 100)) < 0.02


@register_case("p is in steps of 0.5")
def generate_halves(rng, y):
    return {"p": rng.integers(-50, 50, len(y)) / 2}, lambda rows: is_on_grid(rows.p, 0.5)


@register_case("p is in steps of 5 from 2", is_integer=True)
def generate_census_years(rng, y):
    return {"p": 1852 + 5 * rng.integers(0, 30, len(y))}, lambda rows: rows.p % 5 == 2


@register_case("p is 12, 18, 36 or 60", is_integer=True)
def generate_levels(rng, y):
    return {"p": rng.choice([12, 18, 36, 60], len(y))}, lambda rows: rows.p.isin([12, 18, 36, 60])


@register_case("p is -999, -1 or from 18 to 79", is_integer=True)
def generate_sentinels(rng, y):
    ages = np.where(rng.random(len(y)) < 0.08, rng.choice([-999, -1], len(y)), rng.integers(18, 80, len(y)))
    return {"p": ages}, lambda rows: rows.p.between(18, 79) | rows.p.isin([-999, -1])


@register_case("p has a point mass at 0")
def generate_point_mass(rng, y):
    values = np.where(rng.random(len(y)) < 1 / 3, 0, rng.exponential(50, len(y)))
    zero_rate = (values[y == 1] == 0).mean()
    return {"p": values}, lambda rows: np.full(len(rows), abs((rows.p == 0).mean() - zero_rate) < 0.13)


@register_case("p is a date in YYYYMMDD format", is_integer=True)
def generate_dates(rng, y):
    days = pd.Timestamp("1999-01-01") + pd.to_timedelta(rng.integers(0, 3000, len(y)), "D")
    return {"p": days.strftime("%Y%m%d").astype(int)}, lambda rows: is_date(rows.p, "%Y%m%d")


@register_case("p is a date in YYYYMM format", is_integer=True)
def generate_months(rng, y):
    months = rng.integers(2001, 2020, len(y)) * 100 + rng.integers(1, 13, len(y))
    return {"p": months}, lambda rows: is_date(rows.p, "%Y%m")


@register_case("p ≤ q")
def generate_inequality(rng, y):
    start = rng.uniform(0, 400, len(y))
    return {"p": start, "q": start + rng.exponential(5, len(y)) ** 2}, lambda rows: rows.p <= rows.q


@register_case("p < q", is_integer=True)
def generate_strict_inequality(rng, y):
    start = rng.integers(0, 60, len(y))
    return {"p": start, "q": start + rng.integers(1, 9, len(y))}, lambda rows: rows.p < rows.q


@register_case("p = q + r + s", is_integer=True)
def generate_sum(rng, y):
    q, r, s = rng.poisson([[3], [20], [0.5]], (3, len(y)))
    columns = {"p": q + r + s, "q": q, "r": r, "s": s}
    return columns, lambda rows: (rows.p == rows.q + rows.r + rows.s) & (rows.s >= 0)


@register_case("p = q + r")
def generate_difference(rng, y):
    p, q = rng.uniform(0, 900, (2, len(y))).round(2)
    return {"p": p, "q": q, "r": (p - q).round(2)}, lambda rows: abs(rows.p - rows.q - rows.r) < 1e-3


@register_case("p = q × r", is_integer=True)
def generate_product(rng, y):
    q = rng.integers(0, 30, len(y))
    r = rng.integers(5, 90, len(y))
    return {"p": q * r, "q": q, "r": r}, lambda rows: rows.p == rows.q * rows.r


@register_case("r = 10000 × p / q²")
def generate_rounded_ratio(rng, y):
    p = rng.normal(75, 12, len(y)).round(1)
    q = rng.normal(170, 9, len(y)).round()
    columns = {"p": p, "q": q, "r": (1e4 * p / q**2).round(1)}
    return columns, lambda rows: abs(rows.r - 1e4 * rows.p / rows.q**2) < 0.0501


@register_case("p, q, r and s sum to 1")
def generate_proportions(rng, y):
    proportions = rng.multinomial(100, rng.dirichlet([0.4] * 4, len(y))) / 100
    columns = dict(zip("pqrs", proportions.T, strict=True))
    return columns, lambda rows: is_close(rows.p + rows.q + rows.r + rows.s, 1) & is_on_grid(rows.p, 0.01)


@register_case("p, q and r have Euclidean norm 1")
def generate_unit_norm(rng, y):
    vectors = rng.normal(size=(3, len(y))) + y
    vectors /= np.linalg.norm(vectors, axis=0)
    return dict(zip("pqr", vectors, strict=True)), lambda rows: is_close(rows.p**2 + rows.q**2 + rows.r**2, 1)


@register_case("s = p × r", is_integer=True)
def generate_chained_equalities(rng, y):
    q, t, r = rng.integers(1, 20, (3, len(y)))
    columns = {"p": q + t, "q": q, "r": r, "s": (q + t) * r, "t": t}
    return columns, lambda rows: (rows.p == rows.q + rows.t) & (rows.s == rows.p * rows.r)


def make_dataset(case_name, seed, row_count=600):
    """Return (X, y, check), where X holds the case's columns between two unconstrained columns."""
    case = CASES[case_name]
    rng = np.random.default_rng(seed)
    y = (rng.permutation(row_count) < row_count // 5).astype(int)
    columns, is_satisfied = case.generate(rng, y)
    noise = rng.integers(-400, 400, (2, row_count)) if case.is_integer else rng.normal(size=(2, row_count))
    return pd.DataFrame({"u": noise[0] + y, **columns, "v": noise[1]}), y, is_satisfied
