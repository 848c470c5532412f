"""Find the equalities among a table's columns, and choose the columns that each one computes."""

from collections.abc import Iterator
from graphlib import TopologicalSorter
from itertools import compress

import numpy as np

from cmote._constraints.equation_fitting import (
    TEXT_RELATIVE_ERROR,
    Rounding,
    ToleranceModel,
    fit_equality,
    get_central_quantiles,
)
from cmote._constraints.equation_screening import screen_candidates
from cmote._constraints.equations import (
    EqualityConstraint,
    LinearEquality,
    NormConstraint,
    ProductEquality,
    SolvableEquality,
    compute_norms,
)
from cmote._constraints.inference_sample import MAX_RELATED_COLUMNS, MIN_ROW_COUNT, InferenceSample
from cmote._constraints.linear_dependence import (
    LinearDependence,
    find_linear_dependences,
    has_exact_dependence,
    round_to_fewest_digits,
)
from cmote._constraints.logarithm import compute_log_magnitudes
from cmote._tables.base import ColumnKind


def may_have_equalities(sample: InferenceSample) -> bool:
    """Return whether continuous columns without missing values are worth the full search for equalities.

    The two halves of the prefilter rows are tested separately, because an outlier in one can mask a dependence.
    """
    values = sample.prefilter_values
    half_count = values.shape[1] // 2
    halves = values[:, : 2 * half_count].reshape(len(values), 2, half_count).swapaxes(0, 1)
    squares = [halves * halves] if np.count_nonzero(sample.highs <= 1) > 1 else []
    return has_exact_dependence(np.concatenate([halves, np.log(abs(halves)), *squares]))


class EqualityFinder:
    """Collects the equalities that hold in a sample, such that no column is computed from itself.

    Attributes
    ----------
    equalities : dict
        Each equality found so far, by its set of columns.
    inputs_by_target : dict
        For each computed column, the columns that it is computed from.
    """

    def __init__(self, sample: InferenceSample, tolerance_model: ToleranceModel) -> None:
        self.sample = sample
        self.space = sample.space
        self.tolerance_model = tolerance_model
        self.equalities: dict[frozenset[int], EqualityConstraint] = {}
        self.inputs_by_target: dict[int, list[int]] = {}

    def find_equalities(self, indices: np.ndarray) -> None:
        """Add the equalities among `sample.columns[indices]` and, if they are few enough, the 0/1 columns."""
        norm_candidates = []
        for equality_type, dependence, column_values in self._iter_candidates(indices):
            columns = dependence.columns
            column_set = frozenset(columns)
            is_interpolated = self.space.is_interpolated[columns].tolist()
            # An equality also appears to hold without a term that is nearly always 0, so skip subsets.
            if any(column_set <= other for other in self.equalities):
                continue
            is_unweighted = len(set(dependence.weights)) == 1 and all(is_interpolated)
            is_linear = equality_type is LinearEquality
            if is_unweighted and equality_type is NormConstraint:
                norm_candidates.append((columns, column_values, 2))
            elif is_unweighted and is_linear and len(columns) > 2 and not (column_values < 0).any():
                norm_candidates.append((columns, column_values, 1))
            elif issubclass(equality_type, SolvableEquality):
                computed_columns = [column for column in columns if column in self.inputs_by_target]
                reserved_columns = collect_dependencies(self.inputs_by_target, computed_columns)
                is_assignable = [
                    is_free and column not in reserved_columns
                    for column, is_free in zip(columns, is_interpolated, strict=True)
                ]
                equality = fit_equality(equality_type, dependence, column_values, is_assignable, self.tolerance_model)
                if equality:
                    self._add_equality(equality)
        for columns, column_values, power in norm_candidates:
            self._try_add_norm_constraint(columns, column_values, power)

    def _iter_candidates(
        self, indices: np.ndarray
    ) -> Iterator[tuple[type[EqualityConstraint], LinearDependence, np.ndarray]]:
        """Yield each candidate's equality type, its dependence among table columns, and those columns' values.

        Every type is found as a linear dependence: among logarithms, among values, or among squares.
        """
        sample = self.sample
        space = self.space
        tolerance_model = self.tolerance_model
        numeric_count = len(indices)
        columns = sample.columns[indices]
        values = sample.get_column_values(indices)
        steps = tolerance_model.steps[columns]
        magnitudes = np.maximum(-space.inlier_minimums, space.inlier_maximums) if space.outliers else space.magnitudes
        errors = steps + TEXT_RELATIVE_ERROR * magnitudes[columns]
        unit_range_indices = ((sample.lows >= -1) & (sample.highs <= 1))[indices].nonzero()[0]
        binary_columns = space.is_binary.nonzero()[0]
        has_binary_terms = 0 < len(binary_columns) <= MAX_RELATED_COLUMNS - len(columns)

        # Products are searched first, because fewer of their columns can be the target.
        if len(columns) > 1:
            logarithms, min_magnitudes = compute_log_magnitudes(values)
            log_errors = steps / np.maximum(min_magnitudes, steps + 1e-300) + TEXT_RELATIVE_ERROR
            for terms, weights in self._search(values, log_errors, steps, numeric_count, logarithms):
                yield ProductEquality, LinearDependence(columns[terms].tolist(), weights), values[terms]

        if has_binary_terms:  # Another column may be their sum.
            tolerance_model.steps[binary_columns] = 1
            tolerance_model.is_restricted[binary_columns] = True
            columns = np.concatenate([columns, binary_columns])
            values = np.concatenate([values, sample.extract_columns(binary_columns)])
            steps = np.concatenate([steps, np.zeros(len(binary_columns))])
            errors = np.concatenate([errors, np.full(len(binary_columns), TEXT_RELATIVE_ERROR)])
        # Measure times in their smallest step, so that a count of days between two dates has a small weight.
        is_temporal = sample.is_temporal[columns]
        time_unit = max(min(steps[is_temporal].tolist(), default=1.0), 1.0)
        if time_unit > 1:
            units = np.where(is_temporal, time_unit, 1)
            sums = self._search(values / units[:, None], errors / units, steps / units, numeric_count)
        else:
            sums = self._search(values, errors, steps, numeric_count)
        for terms, weights in sums:
            if time_unit > 1 and is_temporal[terms].any():
                weights = (time_unit / units[terms] * weights).tolist()
            yield LinearEquality, LinearDependence(columns[terms].tolist(), weights), values[terms]

        if len(unit_range_indices) > 1:
            # Squares are not screened: the tolerance of a norm is not a sum of its terms' errors.
            unbounded_steps = np.full(len(unit_range_indices), np.inf)
            squares = values[unit_range_indices] ** 2
            for matches, weights in self._search(
                squares, 2 * errors[unit_range_indices], unbounded_steps, len(squares)
            ):
                terms = unit_range_indices[matches].tolist()
                yield NormConstraint, LinearDependence(columns[terms].tolist(), weights), values[terms]

    def _search(
        self,
        values: np.ndarray,
        errors: np.ndarray,
        steps: np.ndarray,
        numeric_count: int,
        logarithms: np.ndarray | None = None,
    ) -> list[LinearDependence]:
        """Return the dependences among `values`, or among their `logarithms`, that no counterexample refutes.

        Each involves one of the first `numeric_count` columns. The others hold 0 or 1, and are never interpolated.
        """
        max_violation_count = self.sample.max_violation_count
        summands = values if logarithms is None else logarithms
        candidates = find_linear_dependences(summands, errors, may_have_outliers=max_violation_count > 0)
        if numeric_count < len(values):
            candidates = candidates[candidates[:, :numeric_count].any(axis=1)]
        if not len(candidates):
            return []
        relative_error = max(TEXT_RELATIVE_ERROR, *self.sample.relative_tolerances.tolist())
        candidates = screen_candidates(candidates, values, logarithms, steps, relative_error, max_violation_count)
        return [
            LinearDependence([index for index, weight in enumerate(weights) if weight], list(filter(None, weights)))
            for weights in candidates.tolist()
        ]

    def find_wide_norm_constraint(self) -> None:
        """Add a norm constraint over all float columns within [−1, 1], however many they are, if one holds."""
        space = self.space
        is_eligible = self.sample.is_eligible
        is_unit_range = (space.kinds == ColumnKind.FLOAT) & (space.minimums >= -1) & (space.maximums <= 1)
        is_unit_range &= space.minimums < space.maximums
        column_masks = [is_unit_range & is_eligible]
        if space.is_binary.any():
            column_masks.append(is_unit_range & (is_eligible | space.is_binary))
        for column_mask in column_masks:
            columns = column_mask.nonzero()[0]
            if len(columns) > 2 and self.inputs_by_target.keys().isdisjoint(columns.tolist()):
                column_values = self.sample.values[:, columns].T
                was_added = self._try_add_norm_constraint(columns.tolist(), column_values, power=2)
                if not was_added and space.minimums[columns].min() >= 0:
                    self._try_add_norm_constraint(columns.tolist(), column_values, power=1)

    def sort_equalities(self) -> list[EqualityConstraint]:
        """Return the equalities in an order in which each one's inputs are computed before it."""
        graph = {
            equality.columns[0]: equality.columns[1:]
            for equality in self.equalities.values()
            if isinstance(equality, SolvableEquality) and equality.targets
        }
        ranks = {column: rank for rank, column in enumerate(TopologicalSorter(graph).static_order())}

        def get_rank(equality: EqualityConstraint) -> int:
            if not equality.targets:
                return len(ranks)
            # A norm constraint with targets depends on no other equality.
            return ranks[equality.columns[0]] if isinstance(equality, SolvableEquality) else -1

        return sorted(self.equalities.values(), key=get_rank)

    def _try_add_norm_constraint(self, columns: list[int], column_values: np.ndarray, power: int) -> bool:
        """Add a NormConstraint if the non-zero rows have a constant sum or norm. Return whether one was added."""
        norms = compute_norms(column_values, power)
        norms = np.sort(norms[norms > 0])
        if len(norms) < MIN_ROW_COUNT or frozenset(columns) in self.equalities:
            return False
        low, median, high = get_central_quantiles(norms)
        if high - low > median / 20:
            return False
        norm = round_to_fewest_digits(median, (high - low) / 2 + 1e-12 * median)
        names = list(map(self.sample.get_column_name, columns[:MAX_RELATED_COLUMNS]))
        max_violation_count = self.sample.get_violation_limit(column_values.shape[1])
        for rounding in Rounding.NONE, Rounding.ALL:
            tolerances = self.tolerance_model.get_tolerances(columns, rounding)
            constraint = NormConstraint(columns, names, power, norm, tolerances, rounding is Rounding.ALL)
            if constraint.find_violations(column_values).sum() <= max_violation_count:
                is_assignable = self.space.is_interpolated[columns] & self.inputs_by_target.keys().isdisjoint(columns)
                constraint.targets = list(compress(columns, is_assignable.tolist()))
                self._add_equality(constraint)
                return True
        return False

    def _add_equality(self, equality: EqualityConstraint) -> None:
        """Record an equality and the inputs of its targets."""
        self.equalities[frozenset(equality.columns)] = equality
        inputs = equality.columns if isinstance(equality, NormConstraint) else equality.columns[1:]
        self.inputs_by_target |= dict.fromkeys(equality.targets, inputs)


def collect_dependencies(inputs_by_target: dict[int, list[int]], columns: list[int]) -> set[int]:
    """Return `columns` and every column that they are computed from, directly or indirectly."""
    visited = frontier = set(columns)
    while frontier:
        # The targets of a norm constraint share one long list, so deduplicate the lists by identity.
        input_lists = {
            id(inputs_by_target[column]): inputs_by_target[column] for column in frontier if column in inputs_by_target
        }
        frontier = set().union(*input_lists.values()) - visited
        visited = visited | frontier
    return visited
