"""The interfaces of constraints that are checked on whole rows, and of the candidates that they are built from."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any, Protocol

import numpy as np

from cmote._constraints.base import DataConstraint, join_words

_ROWS_PER_VIOLATION = 500
_MAX_LISTED_CATEGORIES = 4


class Clause(DataConstraint):
    """One sentence of a `RowConstraint`. It holds none of its lookup tables, which have values of the user's rows."""

    def __init__(self, columns: list[int], make_description: Callable[[], str]) -> None:
        self.columns = columns
        self._make_description = make_description

    def describe(self) -> str:
        return self._make_description()


class RowConstraint(DataConstraint):
    """A constraint among columns of any type, which synthetic rows meet by backtracking toward their nearer parent.

    Attributes
    ----------
    max_halving_count : int
        How often a violating row's distance from its parent is halved before the parent's values are copied.
    ignores_sentinels : bool
        Whether a sentinel or outlier counts as a missing value.
    is_solvable : bool
        Whether the class implements `solve`.
    """

    max_halving_count = 3
    ignores_sentinels = True
    is_solvable = False

    def list_clauses(self) -> list[Clause]:
        """Return the parts of the constraint that are reported, and that a row is exempt from, separately."""
        return [Clause(self.columns, partial(str, self.describe()))]

    def find_clause_violations(self, column_values: np.ndarray) -> np.ndarray:
        """Return `find_violations` for each clause, with shape (n_clauses, n_rows)."""
        return self.find_violations(column_values)[None]

    def solve(self, column_values: np.ndarray) -> np.ndarray:
        """Return the values of the first column that satisfy the constraint.

        `column_values` is as in `find_violations`. The result is NaN for the rows that the constraint does not cover.
        """
        raise NotImplementedError


class Candidate(Protocol):
    """A constraint that holds in a sample, to be verified from summaries of the table's chunks."""

    columns: list[int]

    def summarize(self, column_values: np.ndarray) -> Any:
        """Return the statistics of a chunk, whose `columns` are `column_values`, of shape (len(columns), n_rows)."""

    def merge(self, earlier: Any, later: Any) -> Any:
        """Return the summary of two consecutive ranges of rows. It must not depend on where they were split."""

    def verify(self, summary: Any) -> RowConstraint | None:
        """Return the part of the candidate that holds in the whole table, or None if no part does."""


def get_violation_limit(row_count: Any) -> Any:
    """Return how many of `row_count` real rows may violate an inferred constraint."""
    return row_count // _ROWS_PER_VIOLATION


def join_conditions(phrases: Mapping[str, str], key_name: str) -> str:
    """Join the phrase for each category of `key_name`, in alphabetical order of the categories.

    >>> join_conditions({"'team'": "at least 5", "'free'": "0"}, "plan")
    "0 where plan is 'free' and at least 5 where plan is 'team'"
    """
    conditions = [f"{phrases[label]} where {key_name} is {label}" for label in sorted(phrases)]
    return join_words(conditions, max_items=_MAX_LISTED_CATEGORIES)


def look_up_keys(sorted_keys: np.ndarray, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return each value's index in `sorted_keys`, and the mask of the values that are there.

    >>> look_up_keys(np.array([2.0, 5.0]), np.array([5.0, 7.0]))
    (array([1, 1]), array([ True, False]))
    """
    indices = sorted_keys[:-1].searchsorted(values)
    return indices, sorted_keys[indices] == values
