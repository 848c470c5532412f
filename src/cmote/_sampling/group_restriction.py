"""The `within` parameter: both parents of a synthetic row must belong to one group, such as a patient."""

from dataclasses import replace
from typing import Any

import numpy as np

from cmote._constraints.base import extract_columns
from cmote._sampling.minority_class import Minority
from cmote._sampling.recipe import NeighborLists, Recipe
from cmote._tables.base import ColumnKind, Table
from cmote._tables.dataframe import DataFrameTable

_FALLBACK_PARTNER_COUNT = 5  # for a seed whose partners all belong to other groups


def compute_group_ids(table: Table, columns: np.ndarray) -> np.ndarray:
    """Return, per row, the index of the first row with the same values in `columns`.

    A row with a missing value in one of them forms its own group.
    """
    row_count = table.row_count
    group_ids = np.zeros(row_count, np.int64)
    for column in columns.tolist():
        values, missing_mask = _read_group_column(table, column)
        codes = np.unique(values, return_inverse=True)[1]
        codes = np.where(missing_mask, row_count + np.arange(row_count), codes)
        _, first_rows, inverse = np.unique(group_ids * 2 * row_count + codes, return_index=True, return_inverse=True)
        group_ids = first_rows[inverse]
    return group_ids


def _read_group_column(table: Table, column: int) -> tuple[np.ndarray, np.ndarray]:
    """Return a column's values and its missing mask. The dtype is kept, because float64 would merge large integers."""
    if table.kinds[column] == ColumnKind.NESTED:
        name = table.column_names[column]
        raise ValueError(f"within names column {name!r}, which holds lists or structs. Name a scalar column.")
    if not isinstance(table, DataFrameTable):
        (values,) = extract_columns(table.matrix, [column])  # type: ignore[attr-defined]
        return values, np.isnan(values)
    frame_column = table.get_column(column)
    missing_mask = frame_column.compute_missing_mask()
    return frame_column.data, np.zeros(table.row_count, bool) if missing_mask is None else missing_mask


def restrict_to_groups(minorities: list[Minority], recipes: list[Recipe], columns: np.ndarray) -> list[Recipe]:
    """Return recipes in which each seed has only partners of its own group. Seeds alone in their group are dropped."""
    pairs = list(zip(minorities, recipes, strict=True))
    other_class_indices = [recipe.other_class_indices for recipe in recipes if recipe.other_class_indices is not None]
    if not other_class_indices:
        return [_restrict_recipe(minority, recipe, minority.groups) for minority, recipe in pairs]
    indices = np.unique(np.concatenate([*other_class_indices, *(minority.indices for minority in minorities)]))
    group_ids = compute_group_ids(minorities[0].source.load_rows(indices), columns)
    return [
        _restrict_recipe(minority, recipe, group_ids[indices.searchsorted(recipe.get_parent_indices(minority.indices))])
        for minority, recipe in pairs
    ]


def _restrict_recipe(minority: Minority, recipe: Recipe, group_ids: Any) -> Recipe:
    """Restrict one class's recipe. `group_ids` covers the class's rows, then its partners from other classes."""
    eligible_indices = minority.eligible_indices
    if not len(eligible_indices):
        raise ValueError(
            f"No group defined by within has two rows of class {minority.label!r}, so there is nothing to "
            "interpolate. Omit within, or duplicate rows with RandomOverSampler."
        )
    if singleton_count := minority.row_count - len(eligible_indices):
        minority.add_fallback(f"rows that are alone in their group are not seeds ({singleton_count:,} in total)")
    keep_mask = np.isin(recipe.seeds, eligible_indices)
    weights = None if recipe.weights is None else recipe.weights[keep_mask]
    if not keep_mask.any() or (weights is not None and not weights.any()):
        minority.add_fallback("no seed shares its group with another row, so every row that does is a seed")
        partners = minority.partners(_FALLBACK_PARTNER_COUNT, eligible_indices)
        return replace(recipe, seeds=eligible_indices, partners=partners, weights=None)
    seeds = recipe.seeds[keep_mask]
    indices, starts, lengths = _filter_partners(
        recipe.partners, keep_mask, group_ids[seeds], group_ids[recipe.partners.indices]
    )
    has_only_self_partner = (lengths == 1) & (indices.take(starts, mode="clip") == seeds)
    unpaired = ((lengths == 0) | has_only_self_partner).nonzero()[0]
    if len(unpaired):
        nearest = minority.partners(min(_FALLBACK_PARTNER_COUNT, minority.row_count - 1), seeds[unpaired])
        starts[unpaired] = len(indices) + nearest.starts
        lengths[unpaired] = nearest.lengths
        indices = np.append(indices, nearest.indices)
    return replace(recipe, seeds=seeds, partners=NeighborLists(indices, starts, lengths), weights=weights)


def _filter_partners(
    partners: NeighborLists, keep_mask: np.ndarray, seed_groups: np.ndarray, partner_groups: np.ndarray
) -> NeighborLists:
    """Return the lists selected by `keep_mask`, without the partners whose group differs from their seed's.

    `seed_groups` has one entry per selected list, and `partner_groups` one per entry of `partners.indices`. Lists may
    be long and may overlap, so only those that contain another group are rewritten.
    """
    starts = partners.starts[keep_mask]
    lengths = partners.lengths[keep_mask]
    run_ids = np.append(0, np.cumsum(partner_groups[1:] != partner_groups[:-1]))
    spans_groups = run_ids[starts] != run_ids[starts + lengths - 1]
    rewritten = (spans_groups | (partner_groups[starts] != seed_groups)).nonzero()[0]
    old_lengths = lengths[rewritten]
    entry_lists = rewritten.repeat(old_lengths)
    entries = np.arange(len(entry_lists)) + (starts[rewritten] + old_lengths - old_lengths.cumsum()).repeat(old_lengths)
    is_same_group = partner_groups[entries] == seed_groups[entry_lists]
    new_lengths = np.bincount(entry_lists[is_same_group], minlength=len(seed_groups))[rewritten]
    lengths[rewritten] = new_lengths
    starts[rewritten] = len(partners.indices) + new_lengths.cumsum() - new_lengths
    return NeighborLists(np.append(partners.indices, partners.indices[entries[is_same_group]]), starts, lengths)
