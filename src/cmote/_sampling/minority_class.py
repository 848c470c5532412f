"""A class to oversample, as `Sampler._recipe` receives it."""

from functools import cached_property
from typing import Any

import numpy as np

from cmote._preprocessing.class_subset import ClassSubset
from cmote._sampling.category_vote import CategoryVote
from cmote._sampling.recipe import InterpolationBatch, NeighborLists
from cmote._utils.random import RandomStream


class Minority(ClassSubset):
    """One class to oversample: its rows, its neighbor searches and its random stream.

    `Sampler._recipe` receives one for each class. Seeds and partners are class indices, from 0 to `row_count` − 1.
    `neighbors(k)` finds each row's nearest rows in all of X, and `is_enemy` tells which belong to another class.

    Parameters
    ----------
    subset : ClassSubset
        The rows of the class.
    count : int
        The number of synthetic rows to generate.
    rng : RandomStream
        The class's random stream.
    groups : ndarray of int, shape (row_count,), default=None
        Each row's group ID, from the `within` parameter. Partners come from the seed's group.

    Attributes
    ----------
    label : object
        The class label.
    row_count : int
        The number of rows in the class.
    indices : ndarray of shape (row_count,)
        The rows' indices in X, in ascending order.
    all_indices : ndarray of shape (row_count,)
        Every class index, for a recipe in which every row is a seed.
    original_rows : Table
        The initial `parent_rows`, before any `category_vote` is applied.
    category_vote : CategoryVote or None
        Other rows to take the categories of `parent_rows` from. A sampler that sets it sets the same for every class.
    fallbacks : list of str
        The messages recorded by `add_fallback`.

    Examples
    --------
    >>> from cmote.base import Recipe, Sampler
    >>> class NearestPartner(Sampler):
    ...     def _recipe(self, minority):
    ...         print(minority.label, minority.row_count, minority.count, minority.indices)
    ...         return Recipe(minority.all_indices, minority.partners(1, minority.all_indices))
    >>> sampler = NearestPartner().fit([[0.0], [1.5], [2.5], [7.0], [9.5]], ["a", "a", "a", "b", "b"])
    b 2 1 [3 4]
    """

    def __init__(self, subset: ClassSubset, count: int, rng: RandomStream, groups: np.ndarray | None = None) -> None:
        super().__init__(subset.source, subset.space, subset.code, subset.indices, subset.parent_rows, subset.points)
        self.count = count
        self.rng = rng
        self.groups = groups
        self.all_indices = self.points.ids
        self.original_rows = self.parent_rows
        self.category_vote: CategoryVote | None = None
        self.fallbacks: list[str] = []

    def add_fallback(self, message: str) -> None:
        """Record a departure from the method's definition, for `fallbacks_` and a `CmoteWarning`.

        Parameters
        ----------
        message : str
            A clause without a final period. It is prefixed with the class label.
        """
        self.fallbacks.append(f"Class {self.label!r}: {message}.")

    @cached_property
    def eligible_indices(self) -> np.ndarray:
        """The class indices of the rows that can be seeds: all rows, except those alone in their group."""
        if self.groups is None:
            return self.all_indices
        return (np.bincount(self.groups)[self.groups] > 1).nonzero()[0]

    def seeds_or_all(self, qualifies: np.ndarray, reason: str) -> np.ndarray:
        """Select the qualifying rows as seeds or, if there are none, select every row and record a fallback.

        Parameters
        ----------
        qualifies : ndarray of bool, shape (row_count,)
            Whether each row meets the method's criterion.
        reason : str
            The start of the fallback message, such as "no row is safe".

        Returns
        -------
        ndarray of int
            The class indices of the seeds.
        """
        if qualifies.any():
            return qualifies.nonzero()[0]
        self.add_fallback(f"{reason}, so every row is a seed")
        return self.all_indices

    def partners(self, k: int, seeds: np.ndarray, candidates: np.ndarray | None = None) -> NeighborLists:
        """Find each seed's `k` nearest neighbors in its class and group, as the partners of a `Recipe`.

        A seed without any neighbor is its own partner.

        Parameters
        ----------
        k : int
            The number of neighbors. If there are too few rows, it is reduced and a fallback is recorded.
        seeds : ndarray of int
            The class indices of the seeds.
        candidates : ndarray of int, default=None
            The ascending class indices of the rows to search. By default, the whole class is searched.

        Returns
        -------
        NeighborLists
            The class indices of each seed's partners, nearest first.
        """
        neighbors, distinct_counts = self._search_partners(k, seeds, candidates)
        partners = NeighborLists.from_matrix(neighbors)
        return partners if distinct_counts is None else partners._replace(lengths=distinct_counts)

    def find_partner_indices(self, k: int, seeds: np.ndarray, candidates: np.ndarray | None = None) -> np.ndarray:
        """Find the same neighbors as `partners`, as a matrix. In a group with fewer than `k`, they are repeated.

        Parameters
        ----------
        k : int
            The number of neighbors. If there are too few rows, it is reduced and a fallback is recorded.
        seeds : ndarray of int
            The class indices of the seeds.
        candidates : ndarray of int, default=None
            The ascending class indices of the rows to search. By default, the whole class is searched.

        Returns
        -------
        ndarray of shape (len(seeds), k)
            The class indices of each seed's neighbors, nearest first.
        """
        return self._search_partners(k, seeds, candidates)[0]

    def _search_partners(
        self, k: int, seeds: np.ndarray, candidates: np.ndarray | None
    ) -> tuple[np.ndarray, np.ndarray | None]:
        """Return the neighbor matrix and, if there are groups, the number of distinct neighbors of each seed."""
        candidate_count = self.row_count if candidates is None else len(candidates)
        max_k = candidate_count - 1
        if max_k == 0:
            self.add_fallback("only one row is available, so it is duplicated")
            return seeds[:, None], None
        if max_k < k:
            self.add_fallback(f"only {candidate_count} rows are available, so k is reduced from {k} to {max_k}")
            k = max_k
        if self.groups is None:
            return self.find_same_class_neighbors(k, seeds, slice(None) if candidates is None else candidates).ids, None
        if candidates is None:
            candidates = self.all_indices
        neighbors = seeds[:, None].repeat(k, axis=1)
        distinct_counts = np.ones(len(seeds), np.int64)
        members_by_group = _group_indices_by_value(self.groups[candidates])
        for group, group_seeds in _group_indices_by_value(self.groups[seeds]).items():
            members = members_by_group.get(group, ())
            if len(members) > 1:
                group_k = min(k, len(members) - 1)
                result = self.find_same_class_neighbors(group_k, seeds[group_seeds], candidates[members])
                neighbors[group_seeds] = result.ids[:, np.arange(k) % group_k]
                distinct_counts[group_seeds] = group_k
        return neighbors, distinct_counts

    @cached_property
    def values(self) -> Any:
        """The class's rows in the table's columns and units, with missing values imputed; CSR for a sparse table.

        Use it to compute a recipe's offsets, which apply only to the columns marked in `space.is_interpolated`.
        """
        return self.space.encode(self.to_values())[:, : len(self.space.column_names)]

    def get_inlier_values(self) -> Any:
        """Return the class's rows in the table's columns and units, with NaN for missing values and outliers.

        Returns
        -------
        ndarray or csr_array of shape (row_count, n_columns)
            The values, sparse if the table is.
        """
        values = self.to_values()
        space = self.space
        if not space.outliers:
            return values
        values = values.copy()
        entries, columns = (values, slice(None)) if isinstance(values, np.ndarray) else (values.data, values.indices)
        entries[(entries < space.inlier_minimums[columns]) | (entries > space.inlier_maximums[columns])] = np.nan
        return values

    @cached_property
    def standard_deviations(self) -> np.ndarray:
        """Each column's standard deviation within the class, or 0 if the column is not interpolated."""
        # Scale by the range first, so that squaring cannot overflow.
        column_ranges = np.where(self.space.is_interpolated, self.space.maximums - self.space.minimums, 0)
        scaled = self.values * (1 / np.where(column_ranges > 1e-300, column_ranges, np.inf))
        if isinstance(scaled, np.ndarray):
            return scaled.std(axis=0) * column_ranges
        return np.sqrt(np.maximum((scaled * scaled).mean(axis=0) - scaled.mean(axis=0) ** 2, 0)) * column_ranges

    def draw_noise(self, batch: InterpolationBatch, rows: range) -> Any:
        """Draw standard normal noise for a recipe's `offsets` function. It does not depend on how rows are batched.

        Parameters
        ----------
        batch : InterpolationBatch
            The parents of the synthetic rows.
        rows : range
            The indices of those rows among the class's synthetic rows.

        Returns
        -------
        ndarray or csr_array of shape (len(rows), n_columns)
            The noise. For a sparse table, it is non-zero only where a parent is.
        """
        rng = self.rng.spawn("noise")  # The string is hashed into the seed.
        if isinstance(self.values, np.ndarray):
            return rng.normal(rows, self.values.shape[1])
        noise = abs(self.values[batch.seeds]) + abs(self.values[batch.partners])
        noise.data = rng.normal_cells(np.arange(rows.start, rows.stop).repeat(np.diff(noise.indptr)), noise.indices)
        return noise


def _group_indices_by_value(values: np.ndarray) -> dict[int, Any]:
    """Return, for each distinct value, the ascending indices at which it occurs."""
    order = values.argsort(kind="stable")
    distinct_values, starts = np.unique(values[order], return_index=True)
    return dict(zip(distinct_values.tolist(), np.split(order, starts[1:]), strict=False))
