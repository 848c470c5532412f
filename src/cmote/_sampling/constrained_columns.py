"""The columns of synthetic rows that are generated separately, as float64, because of their constraints.

A container's own interpolation handles one dtype and one column at a time. It cannot enforce constraints among
columns, ordinal levels, or the steps and point masses of an integer column.
"""

from functools import partial
from typing import Any

import numpy as np

from cmote._constraints.constraint_set import HIGH, LOW, POINT_MASS
from cmote._constraints.equation_inference import collect_dependencies
from cmote._constraints.inference_sample import MAX_RELATED_COLUMNS
from cmote._constraints.multivariate import LESS, LESS_EQUAL, ConstraintArrays, MultiColumnConstraint, check_constraints
from cmote._constraints.table_rules import TableRules
from cmote._constraints.univariate import AllowedValuesConstraint, OrdinalConstraint
from cmote._neighbors.distance import make_read_only_view
from cmote._preprocessing.feature_space import FeatureSpace
from cmote._sampling.constrained_interpolation import densify_offsets, interpolate_constrained_rows
from cmote._sampling.constraint_repair import RANK_UNITS, STOP, TABLE_UNITS, RepairContext, repair_constraints
from cmote._sampling.row_repair import RowRepair
from cmote._tables.base import ColumnKind, Table
from cmote._tables.dense import DenseTable


class ConstrainedColumns:
    """Generates the values of the constrained columns of synthetic rows.

    `parent_rows` are the rows to interpolate. `original_rows` are the same rows as the table has them: a sampler such
    as SMOTENC replaces the categories of the former.

    Attributes
    ----------
    columns : ndarray of int
        Sorted table indices of the columns that `generate_values` returns.
    is_written : ndarray of bool, shape (n_table_columns,)
        The columns whose output is taken from `generate_values`. The rest of `columns` are only inputs of constraints.
    parent_values : ndarray of shape (n_parent_rows, len(columns))
        The values of `parent_rows`, in the table's units.
    wide_norm_constraints : list of NormConstraint
        Constraints over many columns of a sparse table. SparseInterpolator enforces these, to avoid densifying.
    """

    def __init__(
        self,
        rules: TableRules,
        space: FeatureSpace,
        parent_rows: Table,
        original_rows: Table,
        has_offsets: bool,
    ) -> None:
        constraint_set = rules.numeric
        self._ordinal_constraints: list[OrdinalConstraint] = []
        self.wide_norm_constraints: list[Any] = []
        multi_column_constraints = []
        for constraint in constraint_set.constraints:
            if isinstance(constraint, OrdinalConstraint):
                if not (isinstance(constraint, AllowedValuesConstraint) and constraint.is_binary):
                    self._ordinal_constraints.append(constraint)
            elif isinstance(constraint, MultiColumnConstraint):
                if parent_rows.is_sparse and len(constraint.columns) > MAX_RELATED_COLUMNS:
                    self.wide_norm_constraints.append(constraint)
                else:
                    multi_column_constraints.append(constraint)
        repaired_constraints = [*self._ordinal_constraints, *multi_column_constraints]
        # Columns that are not interpolated are all copied from one row, so they cannot violate a constraint.
        row_constraints = [each for each in rules.row_constraints if space.is_interpolated[each.columns].any()]

        is_selected = constraint_set.is_eligible & (space.kinds != ColumnKind.FLOAT)
        is_selected &= constraint_set.is_constrained | has_offsets
        if parent_rows.is_sparse:
            dense_columns = getattr(parent_rows, "dense_columns", [])
            is_selected[np.setdiff1d(is_selected.nonzero()[0], dense_columns, assume_unique=True)] = False
        is_selected[
            [column for constraint in [*repaired_constraints, *row_constraints] for column in constraint.columns]
        ] = True
        self.is_written = is_selected & space.is_interpolated
        # If over 25% of a float matrix's columns are constrained, one pass over all columns is faster than two.
        is_float_matrix = isinstance(parent_rows, DenseTable) and space.kinds[0] == ColumnKind.FLOAT
        if is_float_matrix and 4 * np.count_nonzero(is_selected) > len(is_selected):
            is_selected[:] = self.is_written[:] = True
        self.columns = is_selected.nonzero()[0]

        self._repair_context: RepairContext | None = None
        if len(self.columns):
            self.parent_values = self._ranked_values = self._select_columns(parent_rows.to_values(space.encodings))
        if repaired_constraints:
            original_values = self.parent_values
            if original_rows is not parent_rows:
                original_values = self._select_columns(original_rows.to_values(space.encodings))
            self._repair_context = self._build_repair_context(multi_column_constraints, original_values)
        self._row_repair: RowRepair | None = None
        if row_constraints:
            self._row_repair = RowRepair(
                row_constraints,
                self.columns,
                _map_targets_to_inputs(multi_column_constraints),
                {constraint.columns[0] for constraint in self._ordinal_constraints},
                self.parent_values,
                self._ranked_values,
            )

    def _select_columns(self, values: Any) -> np.ndarray:
        """Return `columns` of a dense or sparse matrix as a C-ordered dense array."""
        return values.take(self.columns, 1) if isinstance(values, np.ndarray) else values[:, self.columns].toarray("C")

    def _build_repair_context(
        self, constraints: list[MultiColumnConstraint], original_values: np.ndarray
    ) -> RepairContext:
        """Pack the multi-column and ordinal constraints for `repair_constraints`."""
        local_indices = {column: index for index, column in enumerate(self.columns.tolist())}
        inputs_by_target = _map_targets_to_inputs(constraints)
        dependency_mask = np.zeros((len(constraints), len(local_indices)), bool)
        term_columns = []
        is_target = []
        for dependency_row, constraint in zip(dependency_mask, constraints, strict=True):
            dependencies = collect_dependencies(inputs_by_target, constraint.columns)
            dependency_row[[local_indices[column] for column in dependencies]] = True
            targets = set(constraint.targets)
            term_columns += [local_indices[column] for column in constraint.columns]
            is_target += [column in targets for column in constraint.columns]
        arrays = ConstraintArrays.from_constraints(constraints, term_columns)
        # A strict inequality also applies to the synthetic rows of a parent whose two values are equal.
        non_strict_arrays = arrays._replace(kinds=np.where(arrays.kinds == LESS, LESS_EQUAL, arrays.kinds))
        levels, level_ranges = self._rank_ordinal_columns(local_indices)
        return RepairContext(
            constraints=arrays,
            is_target=np.array(is_target, bool),
            dependency_mask=dependency_mask,
            parent_statuses=check_constraints(non_strict_arrays, original_values),
            original_values=original_values,
            ranked_values=self._ranked_values,
            levels=levels,
            level_ranges=level_ranges,
        )

    def _rank_ordinal_columns(self, local_indices: dict[int, int]) -> tuple[np.ndarray, np.ndarray]:
        """Replace ordinal values by level indices in `_ranked_values`; return RepairContext's levels and ranges."""
        self._ranked_values = self.parent_values.copy()
        self._ranks_per_unit = np.ones(len(self.columns))
        all_levels = np.empty(0)
        level_ranges = np.zeros((2, len(self.columns)), np.int64)
        for constraint in self._ordinal_constraints:
            index = local_indices[constraint.columns[0]]
            ranks = constraint.to_ranks(self.parent_values[:, index])
            is_level = ~np.isnan(ranks)
            valid_ranks = ranks[is_level] if is_level.any() else np.zeros(1)
            levels = constraint.to_levels(np.arange(int(valid_ranks.min()), int(valid_ranks.max()) + 1))
            self._ranked_values[:, index] = ranks - valid_ranks.min() + len(all_levels)
            self._ranks_per_unit[index] = (len(levels) - 1) / (levels[-1] - levels[0] or 1)
            level_ranges[:, index] = len(all_levels), len(all_levels) + len(levels)
            all_levels = np.append(all_levels, levels)
        return all_levels, level_ranges

    def select_column_constraints(self, column_constraints: np.ndarray) -> np.ndarray:
        """Return a class's `column_constraints` for `columns`, with shape (2, 5, len(columns)).

        The first copy is in the table's units. In the second, ordinal columns are in level indices.
        """
        selected = np.array([column_constraints.take(self.columns, axis=1)] * 2)
        if not (self._repair_context and self._ordinal_constraints):
            return selected
        level_ranges = self._repair_context.level_ranges
        for index in level_ranges[STOP].nonzero()[0]:
            start, stop = level_ranges[:, index]
            levels = self._repair_context.levels[start:stop]
            low, high, point_mass = selected[TABLE_UNITS, [LOW, HIGH, POINT_MASS], index]
            low_index = start + levels.searchsorted(low)
            high_index = start + levels.searchsorted(high, "right") - 1
            point_mass_index = start + levels.searchsorted(point_mass) if point_mass in levels else np.nan
            selected[RANK_UNITS, :, index] = low_index, high_index, point_mass_index, 1, 1
        return selected

    def generate_values(
        self, nearer: np.ndarray, farther: np.ndarray, steps: np.ndarray, offsets: Any, column_constraints: np.ndarray
    ) -> np.ndarray:
        """Return values of shape (n_rows, len(columns)) that satisfy the constraints.

        `column_constraints` is the result of `select_column_constraints`. SyntheticChunk describes the rest.
        """
        offsets = densify_offsets(offsets, self.columns)
        if self._ordinal_constraints and len(offsets):
            offsets = offsets * self._ranks_per_unit
        interpolated = np.empty((len(nearer), len(self.columns)))
        ranked_values = make_read_only_view(self._ranked_values)
        interpolate_constrained_rows(
            ranked_values, nearer, farther, steps, offsets, column_constraints[RANK_UNITS], interpolated
        )
        repair_numbers = partial(self._repair_numbers, column_constraints)
        if not self._row_repair:
            return repair_numbers(interpolated, nearer)
        with np.errstate(all="ignore"):
            return self._row_repair.repair_rows(interpolated, nearer, column_constraints[RANK_UNITS], repair_numbers)

    def _repair_numbers(
        self, column_constraints: np.ndarray, interpolated: np.ndarray, nearer: np.ndarray
    ) -> np.ndarray:
        """Return `interpolated` in the table's units, under the numeric constraints; see `repair_constraints`."""
        if not self._repair_context:
            return interpolated
        backtrack_mask = np.empty(len(self.columns), bool)
        repaired = np.empty_like(interpolated)
        repair_constraints(self._repair_context, nearer, column_constraints, interpolated, backtrack_mask, repaired)
        return repaired


def _map_targets_to_inputs(constraints: list[MultiColumnConstraint]) -> dict[int, list[int]]:
    """Return, for each column that an equality computes, the columns of that equality."""
    return {target: constraint.columns for constraint in constraints for target in constraint.targets}
