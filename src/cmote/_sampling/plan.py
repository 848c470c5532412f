"""Sampling plans: which original rows are kept, with what weights, and how each synthetic row is generated.

A plan is lazy. It stores nothing per synthetic row, and any range of the output can be computed independently.
"""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from cmote._constraints.base import DataConstraint
from cmote._constraints.constraint_set import ConstraintSet
from cmote._constraints.table_rules import TableRules
from cmote._sampling.constrained_columns import ConstrainedColumns
from cmote._sampling.constrained_interpolation import EMPTY_MATRIX
from cmote._sampling.minority_class import Minority
from cmote._sampling.recipe import InterpolationBatch, NeighborLists, Recipe
from cmote._tables.source import Chunk
from cmote._utils.chunking import make_chunk_slices
from cmote._utils.jit import jit_no_alloc
from cmote._utils.random import RandomStream, draw_uniform


class RowSelection(NamedTuple):
    """The rows to keep, and optionally their sample weights.

    Parameters
    ----------
    indices : ndarray of int
        The row indices, in ascending order. A row that is kept twice is listed twice.
    weights : ndarray of shape (len(indices),), default=None
        The sample weights, for a sampler whose `is_weighted` is True.

    Examples
    --------
    >>> import numpy as np
    >>> RowSelection(np.array([0, 2]))
    RowSelection(indices=array([0, 2]), weights=None)
    """

    indices: np.ndarray
    weights: np.ndarray | None = None


# Selects rows of a chunk, by index within it. The selection must not depend on the chunk boundaries.
type RowSelector = Callable[[Chunk], RowSelection]


class SamplingPlan(NamedTuple):
    """A sampler's output, not yet computed: the selected original rows in order, then the synthetic rows.

    Parameters
    ----------
    row_selector : callable, default=None
        Maps a chunk of the input to a `RowSelection`. By default, every row is kept.
    synthetic : SyntheticRowPlan, default=None
        The rows to generate. By default, there are none.
    is_weighted : bool, default=False
        Whether `row_selector` returns weights.

    Examples
    --------
    >>> import numpy as np
    >>> plan = SamplingPlan(make_drop_selector(np.array([3, 4])))
    >>> plan.synthetic is None
    True
    """

    row_selector: RowSelector | None = None
    synthetic: SyntheticRowPlan | None = None
    is_weighted: bool = False

    def select_rows(self, chunks: list[Chunk], map_chunks: Callable[..., Any] = map) -> RowSelection:
        """Apply the row selector to consecutive chunks.

        Parameters
        ----------
        chunks : list of Chunk
            Consecutive chunks of the input.
        map_chunks : callable, default=map
            An order-preserving map function, such as a thread pool's.

        Returns
        -------
        RowSelection
            The selected rows, by index from the start of the first chunk.
        """
        row_selector = self.row_selector or make_drop_selector(np.empty(0, np.int64))
        selections = list(map_chunks(row_selector, chunks))
        indices = [
            selection.indices + (chunk.start - chunks[0].start)
            for chunk, selection in zip(chunks, selections, strict=True)
        ]
        weights = np.concatenate([selection.weights for selection in selections]) if self.is_weighted else None
        return RowSelection(np.concatenate(indices), weights)


def make_keep_selector(indices: np.ndarray, weights: np.ndarray | None = None) -> RowSelector:
    """Make a row selector that keeps only the listed rows.

    Parameters
    ----------
    indices : ndarray of int
        The indices in X of the rows to keep, in ascending order.
    weights : ndarray of shape (len(indices),), default=None
        Their sample weights.

    Returns
    -------
    callable
        A picklable row selector, which `UnderSampler._fate` can return.

    Examples
    --------
    >>> import numpy as np
    >>> from cmote.base import UnderSampler
    >>> class KeepEnds(UnderSampler):
    ...     def _fate(self, encoded, counts, stream):
    ...         return make_keep_selector(np.array([0, 3]))
    >>> KeepEnds().fit_resample([[0], [1], [2], [3]], [0, 0, 0, 1])
    ([[0], [3]], [0, 1])
    """
    return partial(_select_listed_rows, RowSelection(indices, weights))


def make_drop_selector(indices: np.ndarray) -> RowSelector:
    """Make a row selector that keeps all rows except the listed ones.

    Parameters
    ----------
    indices : ndarray of int
        The indices in X of the rows to drop, in ascending order.

    Returns
    -------
    callable
        A picklable row selector, which `UnderSampler._fate` can return.

    Examples
    --------
    >>> import numpy as np
    >>> from cmote.base import UnderSampler
    >>> class DropFirstTwo(UnderSampler):
    ...     def _fate(self, encoded, counts, stream):
    ...         return make_drop_selector(np.array([0, 1]))
    >>> DropFirstTwo().fit_resample([[0], [1], [2], [3]], [0, 0, 0, 1])
    ([[2], [3]], [0, 1])
    """
    return partial(_select_unlisted_rows, indices)


def _select_listed_rows(selection: RowSelection, chunk: Chunk) -> RowSelection:
    """Return the part of a selection of the full table that lies in `chunk`, by index within the chunk."""
    entries = slice(*selection.indices.searchsorted([chunk.start, chunk.start + len(chunk.codes)]))
    weights = None if selection.weights is None else selection.weights[entries]
    return RowSelection(selection.indices[entries] - chunk.start, weights)


def _select_unlisted_rows(indices: np.ndarray, chunk: Chunk) -> RowSelection:
    """Return the rows of `chunk` whose index in the full table is not in `indices`."""
    keep_mask = np.ones(len(chunk.codes), bool)
    keep_mask[_select_listed_rows(RowSelection(indices), chunk).indices] = False
    return RowSelection(keep_mask.nonzero()[0])


class _ClassAllocation(NamedTuple):
    """The synthetic rows of one class."""

    rows: range  # among the synthetic rows of all classes
    recipe: Recipe
    cumulative_counts: np.ndarray  # per seed: the number of rows generated from it and all earlier seeds
    random_key: int
    class_row_count: int
    parent_row_indices: np.ndarray  # maps the recipe's indices to rows of the plan's `parent_rows`
    column_constraints: np.ndarray  # as in ConstraintSet, clipped to the class's bounds
    selected_constraints: np.ndarray | None  # the same, from ConstrainedColumns.select_column_constraints


class SyntheticRowPlan:
    """The synthetic rows of all classes, in class order. It is small, and can be pickled for cluster workers.

    Attributes
    ----------
    row_count : int
        The number of synthetic rows.
    parent_rows : Table
        The original rows that can be parents.
    source_indices : ndarray of int
        The indices of `parent_rows` in the source, in ascending order.
    constraints : list of DataConstraint
        The constraints that the synthetic rows satisfy: those of `rules`, and the class bounds.
    constrained_columns : ConstrainedColumns or None
        None if unconstrained interpolation already satisfies the constraints.
    is_constrained : ndarray of bool, shape (n_columns,)
        The columns that need constrained interpolation. It is set only if `constrained_columns` is.
    """

    def __init__(self, minorities: list[Minority], recipes: list[Recipe], rules: TableRules | None = None) -> None:
        first_class = minorities[0]  # All classes share one space and one table of parent rows.
        self.space = first_class.space
        self.parent_rows = first_class.parent_rows
        original_rows = first_class.original_rows
        class_parent_indices = [
            recipe.get_parent_indices(minority.indices) for minority, recipe in zip(minorities, recipes, strict=True)
        ]
        self.source_indices = class_parent_indices[0]
        if len(class_parent_indices) > 1 or len(self.source_indices) > self.parent_rows.row_count:
            self.source_indices = np.unique(np.concatenate(class_parent_indices))
        if len(self.source_indices) > self.parent_rows.row_count:  # Some partners belong to other classes.
            self.parent_rows = original_rows = first_class.source.load_rows(self.source_indices)

        self.has_offsets = any(recipe.offsets for recipe in recipes)
        constraint_set = rules.numeric if rules else None
        self.constraints: list[DataConstraint] = []
        self.constrained_columns = None
        if rules:
            self.constraints = [*rules.numeric.constraints, *rules.clauses]
        if rules and (self.constraints or rules.numeric.has_excluded_values or self.has_offsets):
            self.constrained_columns = ConstrainedColumns(
                rules, self.space, self.parent_rows, original_rows, self.has_offsets
            )
            self.is_constrained = rules.numeric.is_constrained | self.has_offsets

        self.row_count = 0
        self._allocations = []
        for minority, recipe, parent_indices in zip(minorities, recipes, class_parent_indices, strict=True):
            weights = np.ones(len(recipe.seeds)) if recipe.weights is None else recipe.weights
            column_constraints, selected_constraints = self._add_class_bounds(constraint_set, minority, recipe)
            # The strings passed to spawn are hashed into the seed, so changing them changes every result.
            allocation = _ClassAllocation(
                rows=range(self.row_count, self.row_count + minority.count),
                recipe=recipe,
                cumulative_counts=allocate_counts(minority.count, weights, minority.rng.spawn("quotas")).cumsum(),
                random_key=minority.rng.spawn("pairs").key,
                class_row_count=minority.row_count,
                parent_row_indices=self.source_indices.searchsorted(parent_indices),
                column_constraints=column_constraints,
                selected_constraints=selected_constraints,
            )
            self._allocations.append(allocation)
            self.row_count = allocation.rows.stop

    def _add_class_bounds(
        self, constraint_set: ConstraintSet | None, minority: Minority, recipe: Recipe
    ) -> tuple[np.ndarray, np.ndarray | None]:
        """Add one class's bounds to `constraints`, and return its `column_constraints` and `selected_constraints`."""
        if not (constraint_set and self.constrained_columns):
            return EMPTY_MATRIX, None
        class_bounds = []
        # Interpolation alone never passes a class bound; offsets and equalities can.
        if (recipe.offsets or len(constraint_set.derived_columns)) and not recipe.ignores_class_bounds:
            class_bounds = constraint_set.find_class_bounds(
                minority.to_values(), minority.label, only_derived=not recipe.offsets
            )
        self.constraints += class_bounds
        self.is_constrained[[bound.columns[0] for bound in class_bounds]] = True
        column_constraints = constraint_set.clip_to_class_bounds(class_bounds)
        if not len(self.constrained_columns.columns):
            return column_constraints, None
        return column_constraints, self.constrained_columns.select_column_constraints(column_constraints)

    def split_rows(self, rows: range, chunk_size: int) -> list[range]:
        """Split a range of synthetic rows into chunks of at most `chunk_size` rows of a single class."""
        chunks = []
        for allocation in self._allocations:
            class_rows = range(max(rows.start, allocation.rows.start), min(rows.stop, allocation.rows.stop))
            chunks += [class_rows[chunk] for chunk in make_chunk_slices(len(class_rows), chunk_size)]
        return chunks

    def draw_batch(self, rows: range) -> tuple[InterpolationBatch, _ClassAllocation, Any]:
        """Return the parents of one chunk from `split_rows`, its class's allocation, and its offsets or None."""
        allocation = next(allocation for allocation in self._allocations if rows.start in allocation.rows)
        recipe = allocation.recipe
        class_rows = range(rows.start - allocation.rows.start, rows.stop - allocation.rows.start)
        batch = InterpolationBatch(np.empty(len(rows), np.int64), np.empty(len(rows), np.int64), np.empty(len(rows)))
        first_seed = int(allocation.cumulative_counts.searchsorted(class_rows.start, "right"))
        _draw_parents(
            allocation.random_key,
            recipe.seeds,
            allocation.cumulative_counts,
            recipe.partners,
            allocation.class_row_count,
            first_seed,
            class_rows.start,
            batch,
        )
        offsets = recipe.offsets(batch, class_rows) if recipe.offsets else None
        if offsets is not None and not isinstance(offsets, np.ndarray):
            offsets = offsets.tocsr()
        return batch, allocation, offsets


def allocate_counts(total: int, weights: np.ndarray, rng: RandomStream) -> np.ndarray:
    """Split `total` into integers proportional to `weights`, by the largest remainder method.

    Ties are broken at random, so that early rows are not favored.
    """
    quotas = weights * (total / weights.sum())
    counts = quotas.astype(np.int64)
    shuffled = rng.permutation(len(weights))
    by_descending_remainder = (counts - quotas)[shuffled].argsort(kind="stable")
    counts[shuffled[by_descending_remainder[: total - counts.sum()]]] += 1
    return counts


@jit_no_alloc
def _draw_parents(
    random_key: int,
    seeds: np.ndarray,
    cumulative_counts: np.ndarray,
    partners: NeighborLists,
    class_row_count: int,
    seed_index: int,
    first_row: int,
    out: InterpolationBatch,
) -> None:
    """Fill `out` with the seeds, partners and steps of a class's synthetic rows from `first_row` on.

    `seed_index` is the index into `seeds` for that row. Each row's random numbers depend only on its own index.
    """
    for index in range(len(out.steps)):
        row = first_row + index
        while cumulative_counts[seed_index] <= row:
            seed_index += 1
        list_offset = int(draw_uniform(random_key, 2 * row) * partners.lengths[seed_index])
        partner = partners.indices[partners.starts[seed_index] + list_offset]
        out.seeds[index] = seeds[seed_index]
        out.partners[index] = partner
        out.steps[index] = draw_uniform(random_key, 2 * row + 1) * (1.0 if partner < class_row_count else 0.5)
