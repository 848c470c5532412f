"""Brute-force search for the constraints of a table. It shares no code with cmote's constraint inference.

A constraint counts if at most 1 in 1,000 of the real rows that it applies to violate it.
"""

from collections.abc import Callable, Iterator
from itertools import combinations, permutations, product
from typing import NamedTuple

import numpy as np
import pandas as pd

MIN_SUPPORT = 30  # number of rows that must support a constraint
MIN_ROWS_AT_BOUND = 5
MAX_CONDITION_VALUES = 10  # a numeric column with at most this many values is also treated as a category
STEPS = (0.0001, 0.001, 0.01, 0.1, 0.25, 0.5, 1, 5, 10, 100, 1000)
SENTINELS = {-9999, -999, -99, -9, -1, 0, 99, 999, 9999, 99999}

type Columns = dict[str, np.ndarray]


class Constraint(NamedTuple):
    """`find_violations` maps columns to a mask of violating rows. `support` is set if it applies to only some rows."""

    description: str
    find_violations: Callable[[Columns], np.ndarray]
    support: int | None = None


class RowChecker:
    """The constraints of the table `X`, whose encoded form `matrix` has category codes, and dates in days."""

    def __init__(self, X: pd.DataFrame, matrix: np.ndarray) -> None:
        self.names = list(X)
        self.date_names = [name for name in X if X[name].dtype.kind == "M"]
        self.categories = {name: X[name].cat.categories for name in X if X[name].dtype == "category"}
        self.row_count = len(X)
        self.real = self.split_columns(matrix)
        self.numbers = {name: values for name, values in self.real.items() if name not in self.categories}
        self.distinct_counts = {name: len(np.unique(values)) for name, values in self.real.items()}
        self.permutation = np.random.default_rng(0).permutation(len(X))
        finders = {
            "step": self.find_steps,
            "allowed values": self.find_allowed_values,
            "sentinel": self.find_sentinels,
            "integer date": self.find_integer_dates,
            "range": self.find_ranges,
            "inequality": self.find_inequalities,
            "equation": self.find_equations,
            "total": self.find_totals,
            "functional dependency": self.find_dependencies,
            "range in a category": self.find_category_ranges,
            "ratio in a category": self.find_category_ratios,
        }
        self.constraints = [
            (kind, constraint)
            for kind, find in finders.items()
            for constraint in find()
            if constraint.find_violations(self.real).sum() <= (constraint.support or self.row_count) // 1000
        ]

    def find_violations(self, matrix: np.ndarray) -> list[tuple[str, str, np.ndarray]]:
        """Return the kind, the description and the mask of violating rows of `matrix` for each constraint."""
        columns = self.split_columns(matrix)
        return [(kind, item.description, item.find_violations(columns)) for kind, item in self.constraints]

    def split_columns(self, matrix: np.ndarray) -> Columns:
        """Return the columns without floating-point noise, and the year and weekday of each date."""
        mantissas, exponents = np.frexp(matrix.T.copy().round(9))
        columns = dict(zip(self.names, np.ldexp(np.rint(mantissas * 2**40), exponents - 40), strict=True))
        for name in self.date_names:
            dates = pd.DatetimeIndex(np.floor(columns[name]).astype(np.int64).astype("datetime64[D]"))
            columns[f"year({name})"] = dates.year.to_numpy(float)
            columns[f"weekday({name})"] = dates.weekday.to_numpy(float)
        return columns

    def find_steps(self) -> Iterator[Constraint]:
        for name, values in self.numbers.items():
            if is_varied(values) and (step := find_step(values)):
                yield Constraint(f"{name} in steps of {step}", lambda t, n=name, s=step: is_off_step(t[n], s))

    def find_allowed_values(self) -> Iterator[Constraint]:
        for name, values in self.real.items():
            allowed, counts = np.unique(values, return_counts=True)
            if name not in self.categories:
                allowed = allowed[counts >= max(5, self.row_count / 100)]
            if name in self.categories or len(allowed) <= MAX_CONDITION_VALUES:
                yield Constraint(f"{name} has a known value", lambda t, n=name, a=allowed: ~np.isin(t[n], a))

    def find_sentinels(self) -> Iterator[Constraint]:
        """Find a recurring extreme value that is further from the others than three times their range."""
        for name, values in self.numbers.items():
            for sentinel in {values.min(), values.max()} & SENTINELS if self.distinct_counts[name] > 5 else ():
                others = values[values != sentinel]
                low, high = others.min(), others.max()
                if len(values) - len(others) >= 3 and max(low - sentinel, sentinel - high) > 3 * (high - low):
                    yield Constraint(
                        f"{name} has the sentinel {sentinel}",
                        lambda t, n=name, s=sentinel, low=low, high=high: is_outside(t[n], low, high) & (t[n] != s),
                    )

    def find_integer_dates(self) -> Iterator[Constraint]:
        for (name, values), (pattern, scale) in product(self.numbers.items(), [("%Y%m%d", 1e6), ("%Y%m", 1e4)]):
            if is_outside(values, 19 * scale, 21 * scale).mean() < 0.01 and self.distinct_counts[name] >= 10:
                yield Constraint(
                    f"{name} is a date {pattern}",
                    lambda t, n=name, p=pattern: pd.isna(
                        pd.to_datetime([f"{value:.10g}" for value in t[n]], format=p, errors="coerce")
                    ),
                )

    def find_ranges(self) -> Iterator[Constraint]:
        for name, values in self.numbers.items():
            yield Constraint(f"{name} in its range", lambda t, n=name, v=values: is_outside(t[n], v.min(), v.max()))

    def find_inequalities(self) -> Iterator[Constraint]:
        for left, right in permutations(self.numbers, 2):
            if self.is_significant(self.real[left] > self.real[right][self.permutation]):
                yield Constraint(f"{left} <= {right}", lambda t, a=left, b=right: t[a] > t[b])

    def find_equations(self) -> Iterator[Constraint]:
        """Find columns that are the sum or the product of two others."""
        names = [name for name, values in self.numbers.items() if is_varied(values)]
        sample = np.array([self.real[name][self.permutation[:12]] for name in names])
        for operation, (i, j) in product([np.add, np.multiply], combinations(range(len(names)), 2)):
            match_counts = (~is_different(operation(sample[i], sample[j]), sample)).sum(axis=1)
            for k in set(np.flatnonzero(match_counts >= 11)) - {i, j}:
                yield Constraint(
                    f"{names[k]} = {operation.__name__}({names[i]}, {names[j]})",
                    lambda t, f=operation, a=names[i], b=names[j], c=names[k]: is_different(f(t[a], t[b]), t[c]),
                )

    def find_totals(self) -> Iterator[Constraint]:
        """Find runs of adjacent columns that add up to 1, 100 or a neighboring column, or that have norm 1."""
        names = list(self.numbers)
        sample = {name: values[:40] for name, values in self.numbers.items()}
        for start, stop in combinations(range(len(names) + 1), 2):
            run = names[start:stop]
            neighbors = names[max(start - 1, 0) : start] + names[stop : stop + 1] if len(run) > 2 else []
            for power, total in [(1, 1), (1, 100), (2, 1), *((1, name) for name in neighbors)] if len(run) > 1 else ():
                constraint = Constraint(
                    f"sum({run} ** {power}) = {total}",
                    lambda t, r=run, p=power, c=total: is_different(sum(t[n] ** p for n in r), t.get(c, c)),
                )
                if constraint.find_violations(sample).mean() < 0.1:
                    yield constraint

    def find_dependencies(self) -> Iterator[Constraint]:
        """Find columns that determine another. A row with a new value of the determinant is not a violation."""
        for determinant, values in self.real.items():
            keys, first_indices, key_indices = np.unique(values, return_index=True, return_inverse=True)
            if len(keys) > self.row_count / 2:
                continue
            for dependent, targets in self.real.items():
                shuffled = targets[self.permutation]
                if (
                    dependent != determinant
                    and (targets != targets[first_indices][key_indices]).mean() < 0.1
                    and self.is_significant(shuffled != shuffled[first_indices][key_indices])
                ):
                    pairs = pd.DataFrame({"key": values, "target": targets}).value_counts().reset_index()
                    mapping = pairs.drop_duplicates("key").set_index("key")["target"]
                    yield Constraint(
                        f"{determinant} determines {dependent}",
                        lambda t, a=determinant, b=dependent, m=mapping: abs(m.reindex(t[a]).to_numpy() - t[b]) > 0,
                        self.row_count - len(keys),
                    )

    def find_category_ranges(self) -> Iterator[Constraint]:
        """Find bounds that several rows of a category attain, and that many would exceed if it were independent."""
        for condition, code, label, mask in self.iterate_categories():
            for (name, values), sign in product(self.numbers.items(), [1, -1]):
                signed_values = sign * values
                bound = signed_values[mask].max()
                if (
                    name != condition
                    and (signed_values[mask] == bound).sum() >= MIN_ROWS_AT_BOUND
                    and (signed_values > bound).mean() * mask.sum() >= MIN_SUPPORT
                ):
                    yield Constraint(
                        f"{name} {'<=' if sign > 0 else '>='} {sign * bound:g} where {label}",
                        lambda t, c=condition, v=code, n=name, s=sign, b=bound: (t[c] == v) & (s * t[n] > b),
                    )

    def find_category_ratios(self) -> Iterator[Constraint]:
        """Find pairs of columns that are proportional within a category, up to the numerator's rounding."""
        steps = {name: find_step(values) for name, values in self.numbers.items() if self.distinct_counts[name] >= 10}
        for condition, code, label, mask in self.iterate_categories():
            rows = {name: self.real[name][mask] for name in steps}
            names = [name for name, values in rows.items() if values.std() > 20 * steps[name] and is_varied(values)]
            correlations = np.corrcoef([rows[name] for name in names]) if len(names) > 1 else np.empty((0, 0))
            for i, j in np.argwhere(abs(correlations) > 0.999):
                numerator, denominator = rows[names[i]], rows[names[j]]
                ratio = numerator @ denominator / (denominator @ denominator)
                # Use the direction in which the denominator's rounding error is not amplified.
                if i != j and abs(ratio) * steps[names[j]] <= steps[names[i]]:
                    yield Constraint(
                        f"{names[i]} = {ratio:.4g} × {names[j]} where {label}",
                        lambda t, c=condition, v=code, a=names[i], b=names[j], r=ratio: (
                            (t[c] == v) & (abs(t[a] - r * t[b]) > 1.5 * steps[a] + 1e-3 * abs(t[a]))
                        ),
                        mask.sum(),
                    )

    def iterate_categories(self) -> Iterator[tuple[str, float, str, np.ndarray]]:
        """Yield the column name, code, description and row mask of each category with MIN_SUPPORT rows."""
        for name, values in self.real.items():
            if name in self.categories or self.distinct_counts[name] <= MAX_CONDITION_VALUES:
                codes, counts = np.unique(values, return_counts=True)
                for code in codes[counts >= MIN_SUPPORT]:
                    value = self.categories[name][int(code)] if name in self.categories else code
                    yield name, code, f"{name} = {value}", values == code

    def is_significant(self, shuffled_violations: np.ndarray) -> bool:
        """Return whether enough rows violate a candidate after one column is shuffled for it to be no coincidence."""
        return shuffled_violations.sum() >= max(2 * MIN_SUPPORT, self.row_count / 20)


def find_step(values: np.ndarray) -> float:
    """Return the largest of STEPS of which nearly all `values` are multiples, or 0."""
    steps = [step for step in STEPS if abs(values).max() / step < 1e8]
    return max((step for step in steps if is_off_step(values, step).sum() <= len(values) // 1000), default=0)


def is_varied(values: np.ndarray) -> bool:
    return len(values) - np.unique(values, return_counts=True)[1].max() >= MIN_SUPPORT


def is_off_step(values: np.ndarray, step: float) -> np.ndarray:
    return abs(np.rint(values / step) - values / step) > 1e-3


def is_outside(values: np.ndarray, low: float, high: float) -> np.ndarray:
    return (values < low - 1e-9) | (values > high + 1e-9)


def is_different(left: np.ndarray, right: np.ndarray | float) -> np.ndarray:
    return abs(left - right) > 1e-5 * np.maximum(abs(left), np.abs(right)) + 1e-8
