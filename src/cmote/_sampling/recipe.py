"""What an oversampler returns for each class: which rows are interpolated with which."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np


class NeighborLists(NamedTuple):
    """The candidate partners of each seed. Those of seed `i` are `indices[starts[i] : starts[i] + lengths[i]]`.

    Each synthetic row draws one partner uniformly from its seed's list. Lists may overlap.

    Parameters
    ----------
    indices : ndarray of int
        The class indices of the partners.
    starts : ndarray of int, shape (n_seeds,)
        The start of each seed's list in `indices`.
    lengths : ndarray of int, shape (n_seeds,)
        The length of each seed's list.

    Examples
    --------
    >>> import numpy as np
    >>> NeighborLists.from_matrix(np.array([[1, 2], [0, 2]]))
    NeighborLists(indices=array([1, 2, 0, 2]), starts=array([0, 2]), lengths=array([2, 2]))
    """

    indices: np.ndarray
    starts: np.ndarray
    lengths: np.ndarray

    @classmethod
    def from_matrix(cls, neighbors: np.ndarray) -> NeighborLists:
        """Build lists of equal length from a matrix.

        Parameters
        ----------
        neighbors : ndarray of int, shape (n_seeds, k)
            The class indices of each seed's partners.

        Returns
        -------
        NeighborLists
            One list per row of `neighbors`.
        """
        seed_count, k = neighbors.shape
        return cls(neighbors.ravel(), np.arange(0, seed_count * k, k), np.full(seed_count, k))

    @classmethod
    def from_groups(cls, groups: np.ndarray, seeds: np.ndarray) -> NeighborLists:
        """Build lists that hold every row of the seed's group, including the seed itself.

        Parameters
        ----------
        groups : ndarray of int, shape (n_class_rows,)
            Each row's non-negative group ID, such as a cluster label.
        seeds : ndarray of int
            The class indices of the seeds.

        Returns
        -------
        NeighborLists
            One list per seed.
        """
        group_sizes = np.bincount(groups)
        group_starts = group_sizes.cumsum() - group_sizes
        return cls(groups.argsort(kind="stable"), group_starts[groups[seeds]], group_sizes[groups[seeds]])


class WeightedIndexSampler(NamedTuple):
    """Samples rows in proportion to integer weights, within a given row's group. Build it with `from_weights`.

    Parameters
    ----------
    repeated_indices : ndarray of int
        Each row's index, repeated as often as its weight and ordered by group. Each group's block is stored twice.
    starts : ndarray of int, shape (n_rows,)
        For each row, the start of its group's block.
    lengths : ndarray of int, shape (n_rows,)
        For each row, its group's total weight.
    other_rows : NeighborLists
        For each row, the repeated indices of the other rows of its group. It can be a recipe's `partners`.

    Examples
    --------
    >>> import numpy as np
    >>> sampler = WeightedIndexSampler.from_weights(np.array([1, 3]), groups=None)
    >>> sampler.sample_indices(np.array([0]), np.array([[0.1, 0.3, 0.6, 0.9]]))
    array([[0, 1, 1, 1]])
    """

    repeated_indices: np.ndarray
    starts: np.ndarray
    lengths: np.ndarray
    other_rows: NeighborLists

    @classmethod
    def from_weights(cls, weights: np.ndarray, groups: np.ndarray | None) -> WeightedIndexSampler:
        """Build a sampler from row weights.

        Parameters
        ----------
        weights : ndarray of int, shape (n_rows,)
            Each row's positive weight.
        groups : ndarray of int, shape (n_rows,), or None
            Each row's non-negative group ID. None puts all rows in one group.

        Returns
        -------
        WeightedIndexSampler
            The sampler.
        """
        if groups is None:
            groups = np.zeros(len(weights), np.int64)
        order = groups.argsort(kind="stable")
        group_weights = np.bincount(groups, weights).astype(np.int64)
        group_starts = (group_weights.cumsum() - group_weights)[groups]
        lengths = group_weights[groups]
        row_stops = np.empty_like(order)
        row_stops[order] = weights[order].cumsum()
        rows = order.repeat(weights[order])
        # Each group's indices are stored twice, so one contiguous slice holds all rows except the current one.
        repeated_indices = np.empty(2 * len(rows), np.int64)
        first_copy = np.arange(len(rows)) + group_starts[rows]
        repeated_indices[first_copy] = repeated_indices[first_copy + lengths[rows]] = rows
        other_rows = NeighborLists(repeated_indices, group_starts + row_stops, lengths - weights)
        return cls(repeated_indices, 2 * group_starts, lengths, other_rows)

    def sample_indices(self, rows: np.ndarray, uniform_draws: np.ndarray) -> np.ndarray:
        """Sample rows with replacement from the group of each of `rows`.

        Parameters
        ----------
        rows : ndarray of int, shape (n,)
            The rows whose groups are sampled.
        uniform_draws : ndarray of shape (n, n_draws)
            Uniform random numbers in [0, 1).

        Returns
        -------
        ndarray of int, shape (n, n_draws)
            The sampled row indices.
        """
        is_single_group = 2 * self.lengths[0] == len(self.repeated_indices)
        if is_single_group:
            return self.repeated_indices.take((uniform_draws * self.lengths[0]).astype(np.int64))
        offsets = (uniform_draws * self.lengths[rows, None]).astype(np.int64)
        return self.repeated_indices.take(self.starts[rows, None] + offsets)


class InterpolationBatch(NamedTuple):
    """The parents of consecutive synthetic rows. Each row is seed + step × (partner − seed).

    A recipe's `offsets` function receives one.

    Parameters
    ----------
    seeds : ndarray of int, shape (n_rows,)
        The class index of each row's seed.
    partners : ndarray of int, shape (n_rows,)
        The class index of each row's partner.
    steps : ndarray of shape (n_rows,)
        Each row's interpolation factor, in [0, 1).

    Examples
    --------
    >>> import numpy as np
    >>> values = np.array([0.0, 8.0])
    >>> batch = InterpolationBatch(seeds=np.array([0]), partners=np.array([1]), steps=np.array([0.25]))
    >>> values[batch.seeds] + batch.steps * (values[batch.partners] - values[batch.seeds])
    array([2.])
    """

    seeds: np.ndarray
    partners: np.ndarray
    steps: np.ndarray


type OffsetFunction = Callable[[InterpolationBatch, range], Any]


@dataclass
class Recipe:
    """How to oversample one class: the seeds, their candidate partners, and optional weights and offsets.

    Rows are given as class indices, from 0. Partners from other classes are numbered after the class's rows.

    Parameters
    ----------
    seeds : ndarray of int, shape (n_seeds,)
        The rows from which synthetic rows start.
    partners : NeighborLists
        The rows that each seed may be interpolated with.
    weights : ndarray of shape (n_seeds,), default=None
        Each seed's relative number of synthetic rows. By default, all are equal.
    offsets : callable, default=None
        Called with an `InterpolationBatch` and the `range` of those rows among the class's synthetic rows. It
        returns a matrix of shape (n_rows, n_columns), in the units of `Minority.values`, that is added to the rows.
    other_class_indices : ndarray of int, default=None
        The indices in X of partners from other classes. Interpolation goes at most halfway to them.
    ignores_class_bounds : bool, default=False
        Whether synthetic rows may pass bounds inferred for their class. They always stay within the table's range.

    Examples
    --------
    >>> import numpy as np
    >>> recipe = Recipe(seeds=np.array([0, 2]), partners=NeighborLists.from_matrix(np.array([[1], [1]])))
    >>> recipe.partners.indices
    array([1, 1])
    """

    seeds: np.ndarray
    partners: NeighborLists
    weights: np.ndarray | None = None
    offsets: OffsetFunction | None = None
    other_class_indices: np.ndarray | None = None
    ignores_class_bounds: bool = False

    def get_parent_indices(self, class_indices: np.ndarray) -> np.ndarray:
        """Return the index in X of every row that `seeds` and `partners` can refer to.

        Parameters
        ----------
        class_indices : ndarray of int
            The indices in X of the class's rows.

        Returns
        -------
        ndarray of int
            `class_indices`, followed by `other_class_indices`.
        """
        if self.other_class_indices is None:
            return class_indices
        return np.append(class_indices, self.other_class_indices)
