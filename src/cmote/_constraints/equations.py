"""Equality constraints among columns: weighted sums, products, and a constant sum or Euclidean norm."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from cmote._constraints.base import MAX_LISTED_WORDS, format_number, format_short_number, join_words
from cmote._constraints.multivariate import (
    ABSOLUTE_TOLERANCE,
    LINEAR,
    NORM,
    PRODUCT,
    RELATIVE_TOLERANCE,
    WEIGHT,
    MultiColumnConstraint,
)

_EXPONENT_SUFFIXES = {1: "", 2: "²", 3: "³"}

type _Term = tuple[float, str]  # a positive coefficient or exponent, and a column name


class EqualityConstraint(MultiColumnConstraint):
    """An equality among columns. `tolerances` holds each column's (absolute, relative) tolerance.

    `is_approximate` says that the equality holds only if its inputs are taken to be rounded, and is printed.
    """

    def __init__(
        self,
        columns: Sequence[int],
        names: list[str],
        weights: Any,
        constant: float,
        tolerances: ArrayLike,
        is_approximate: bool = False,
    ) -> None:
        self.columns = list(columns)
        self.names = names
        self.weights = weights
        self.constant = constant
        self.is_approximate = is_approximate
        self.targets = self.columns[:1]
        self.terms = np.empty((len(columns), 3))
        self.terms[:, WEIGHT] = weights
        self.terms[:, ABSOLUTE_TOLERANCE:] = tolerances

    def describe(self) -> str:
        return self._format_equation() + (", up to rounding" if self.is_approximate else "")

    def _format_equation(self) -> str:
        """Return the equation, without its precision."""
        raise NotImplementedError


class SolvableEquality(EqualityConstraint):
    """An equality that computes its first column from the others. Its fallback has `rounded_tolerances`."""

    rounded_tolerances: ArrayLike | None = None

    def make_fallback(self) -> SolvableEquality | None:
        if self.rounded_tolerances is None or self.is_approximate:
            return None
        fallback = type(self)(self.columns, self.names, self.weights, self.constant, self.rounded_tolerances, True)
        fallback.targets = self.targets
        return fallback

    def _solve_for(self, index: int) -> tuple[list[_Term], list[_Term]]:
        """Return the positive and the negative terms of the right-hand side, with column `index` on the left."""
        terms = [(-weight / self.weights[index], name) for weight, name in zip(self.weights, self.names, strict=True)]
        del terms[index]
        positive_terms = [(weight, name) for weight, name in terms if weight > 0]
        negative_terms = [(-weight, name) for weight, name in terms if weight < 0]
        return positive_terms, negative_terms


class LinearEquality(SolvableEquality):
    """Σ weight × value = constant."""

    kind = LINEAR

    def _format_equation(self) -> str:
        left_index = find_unique_sign(self.weights) or 0
        positive_terms, negative_terms = self._solve_for(left_index)
        constant = self.constant / self.weights[left_index]
        texts = [
            f" {sign} {name if weight == 1 else f'{format_short_number(weight)} × {name}'}"
            for sign, terms in (("+", positive_terms), ("−", negative_terms))
            for weight, name in terms
        ]
        if constant:
            constant_text = f" {'+' if constant > 0 else '−'} {format_short_number(abs(constant))}"
            texts.insert(len(texts) if positive_terms else 0, constant_text)
        return f"{self.names[left_index]} ={''.join(texts).removeprefix(' +')}"


class ProductEquality(SolvableEquality):
    """Π value^weight = constant. The weight of the first column is 1 or −1."""

    kind = PRODUCT

    def _format_equation(self) -> str:
        factors, divisors = (
            [name + _EXPONENT_SUFFIXES[round(exponent)] for exponent, name in terms] for terms in self._solve_for(0)
        )
        constant = self.constant ** self.weights[0]
        if constant != 1 or not factors:
            factors.insert(0, format_short_number(constant))
        return f"{self.names[0]} = {' / '.join([' × '.join(factors), *divisors])}"


class NormConstraint(EqualityConstraint):
    """The columns have a constant sum (power 1) or Euclidean norm (power 2). The power is passed as `weights`."""

    kind = NORM

    @property
    def power(self) -> int:
        """1 for a sum, or 2 for a Euclidean norm."""
        return self.weights

    def _format_equation(self) -> str:
        if len(self.columns) <= MAX_LISTED_WORDS:
            columns_label = join_words(self.names)
        else:
            columns_label = f"{len(self.columns):,} columns starting at {self.names[0]}"
        predicate = "sum to" if self.power == 1 else "have Euclidean norm"
        return f"{columns_label} {predicate} {format_number(self.constant)}"

    def find_violations(self, column_values: Any) -> np.ndarray:
        """Accept a sparse matrix too. An all-zero row, such as an empty document's, is not a violation."""
        norms = compute_norms(column_values, self.power)
        absolute_tolerance = compute_norms(self.terms[:, ABSOLUTE_TOLERANCE], self.power)
        tolerance = absolute_tolerance + self.terms[:, RELATIVE_TOLERANCE].max() * self.constant
        return (abs(norms - self.constant) > tolerance) & (norms != 0)


def compute_norms(column_values: Any, power: int) -> Any:
    """Return the sums (power 1) or the Euclidean norms (power 2) along axis 0."""
    if power == 1:
        return column_values.sum(axis=0)
    if isinstance(column_values, np.ndarray):  # without a temporary array of squares
        return np.sqrt(np.einsum("i...,i...->...", column_values, column_values))
    return np.sqrt((column_values * column_values).sum(axis=0))


def find_unique_sign(weights: Sequence[float]) -> int | None:
    """Return the index of the first weight whose sign no other weight has, or None."""
    signs = [weight > 0 for weight in weights]
    return next((index for index, sign in enumerate(signs) if signs.count(sign) == 1), None)
