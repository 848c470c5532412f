"""Enforce the constraints that are checked on whole rows: dependencies, rules within categories and SQL rules.

The columns of a violated constraint backtrack toward the nearer parent, which satisfies it, and the numeric
constraints are then repaired again. A row whose nearer parent violates a constraint is exempt from it.
"""

from collections.abc import Callable

import numpy as np

from cmote._constraints.equation_inference import collect_dependencies
from cmote._constraints.row_constraint import RowConstraint
from cmote._neighbors.distance import make_read_only_view
from cmote._sampling.constrained_interpolation import interpolate_constrained_rows, interpolate_constrained_value
from cmote._utils.jit import branchless_max, jit_no_alloc

_MAX_ATTEMPT_COUNT = 8  # After these, the row is a copy of its parent.


class RowRepair:
    """Repairs interpolated rows of the sorted table `columns`, which include those of `constraints`.

    `inputs_by_target` maps each column that an equality computes to the columns of that equality. `ranked_columns`
    are interpolated in ranks. `original_values` and `ranked_values` are as in `RepairContext`.
    """

    def __init__(
        self,
        constraints: list[RowConstraint],
        columns: np.ndarray,
        inputs_by_target: dict[int, list[int]],
        ranked_columns: set[int],
        original_values: np.ndarray,
        ranked_values: np.ndarray,
    ) -> None:
        self._original_values = original_values
        self._ranked_values = ranked_values
        self._constraints = constraints
        self._column_indices = [columns.searchsorted(constraint.columns) for constraint in constraints]
        with np.errstate(all="ignore"):
            self._is_enforced = ~self._find_violations(original_values)  # per clause and parent row

        local_indices = {column: index for index, column in enumerate(columns.tolist())}
        self._solvable_indices = []  # of a constraint, and of its only clause
        halving_counts: list[int] = []  # per clause
        self._dependency_mask = np.zeros((len(self._is_enforced), len(columns)), bool)  # the columns of each clause
        for index, constraint in enumerate(constraints):
            if constraint.is_solvable and ranked_columns.isdisjoint(constraint.columns):
                self._solvable_indices.append((index, len(halving_counts)))
            for clause in constraint.list_clauses():
                for column in collect_dependencies(inputs_by_target, clause.columns):
                    self._dependency_mask[len(halving_counts), local_indices[column]] = True
                halving_counts.append(constraint.max_halving_count)
        self._max_halving_counts = np.array(halving_counts)

    def repair_rows(
        self,
        candidates: np.ndarray,
        nearer: np.ndarray,
        rank_constraints: np.ndarray,
        repair_numbers: Callable[[np.ndarray, np.ndarray], np.ndarray],
    ) -> np.ndarray:
        """Return rows near `candidates` that satisfy the constraints, in the table's units.

        `candidates` and the column constraints `rank_constraints` are in the units of `ranked_values`.
        `repair_numbers(candidates, nearer)` enforces the numeric constraints and converts to the table's units.
        """
        rows = np.arange(len(candidates))
        for attempt in range(_MAX_ATTEMPT_COUNT):
            self._solve_targets(candidates, nearer, rank_constraints)
            values = repair_numbers(candidates, nearer)
            if attempt == 0:
                out = values  # It may alias `candidates`, which is copied below before it changes.
            else:
                out[rows] = values
            is_violated = self._find_violations(values) & self._is_enforced.take(nearer, axis=1)
            pending = is_violated.any(axis=0).nonzero()[0]
            if not len(pending):
                return out
            rows = rows[pending]
            nearer = nearer[pending]
            candidates = candidates[pending]
            _backtrack_values(
                is_violated.take(pending, axis=1),
                self._dependency_mask,
                np.where(attempt < self._max_halving_counts, 0.5, 0.0),
                self._ranked_values[nearer],
                rank_constraints,
                np.empty(candidates.shape[1]),
                candidates,
            )
        out[rows] = self._original_values[nearer]
        return out

    def _find_violations(self, values: np.ndarray) -> np.ndarray:
        """Return the mask, of shape (n_clauses, n_rows), of the violating rows of `values`."""
        pairs = zip(self._constraints, self._column_indices, strict=True)
        return np.concatenate([constraint.find_clause_violations(values.T[indices]) for constraint, indices in pairs])

    def _solve_targets(self, candidates: np.ndarray, nearer: np.ndarray, rank_constraints: np.ndarray) -> None:
        """Compute, in place, the first column of each constraint that can be solved for it."""
        for index, clause_index in self._solvable_indices:
            indices = self._column_indices[index]
            solution = self._constraints[index].solve(candidates.T[indices])
            parents = self._ranked_values[nearer[:, None], indices]
            is_moved = (candidates[:, indices[1:]] != parents[:, 1:]).any(axis=1)
            offsets = np.where(is_moved, solution - parents[:, 0], 0)[:, None]
            rounded = _add_offsets(parents[:, :1], offsets, rank_constraints[:, indices[:1]])
            is_solved = self._is_enforced[clause_index, nearer] & ~np.isnan(solution)
            np.copyto(candidates[:, indices[0]], rounded[:, 0], where=is_solved)


@jit_no_alloc
def _backtrack_values(
    is_violated: np.ndarray,
    dependency_mask: np.ndarray,
    clause_factors: np.ndarray,
    parents: np.ndarray,
    rank_constraints: np.ndarray,
    column_factors: np.ndarray,
    candidates: np.ndarray,
) -> None:
    """Move, in place, the `candidates` that each row's violated clauses depend on toward its row of `parents`.

    A value's distance from the parent's is multiplied by the smallest of those clauses' `clause_factors`.
    `column_factors` is a workspace.
    """
    for row in range(len(candidates)):
        for column in range(len(column_factors)):
            column_factors[column] = 1
        for clause in range(len(is_violated)):
            for column in range(len(column_factors) if is_violated[clause, row] else 0):
                factor = clause_factors[clause] if dependency_mask[clause, column] else 1.0
                column_factors[column] = -branchless_max(-column_factors[column], -factor)
        for column in range(len(column_factors)):
            if column_factors[column] < 1:
                start = parents[row, column]
                offset = (candidates[row, column] - start) * column_factors[column]
                # With a step of 0, only the offset is applied and constrained.
                candidates[row, column] = interpolate_constrained_value(
                    start, start, 0.0, offset, rank_constraints, column
                )


def _add_offsets(values: np.ndarray, offsets: np.ndarray, column_constraints: np.ndarray) -> np.ndarray:
    """Return values + offsets under the columns' ranges, steps and point masses."""
    rows = np.arange(len(values), dtype=np.int32)
    out = np.empty(values.shape)
    interpolate_constrained_rows(
        make_read_only_view(np.ascontiguousarray(values)),
        rows,
        rows,
        np.zeros(len(rows)),
        np.ascontiguousarray(offsets),
        np.ascontiguousarray(column_constraints),
        out,
    )
    return out
