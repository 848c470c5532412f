"""The constraints of a table: inferred from a sample of rows, then verified on every row."""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any

import numpy as np

from cmote._constraints.base import DataConstraint, stack_columns
from cmote._constraints.candidate_inference import infer_candidates
from cmote._constraints.class_bounds import MIN_CLASS_BOUND_ROWS, ClassBound, detect_class_bounds
from cmote._constraints.equations import EqualityConstraint
from cmote._constraints.inference_sample import MAX_EXACT_INTEGER, MAX_RELATED_COLUMNS, MIN_ROW_COUNT, InferenceSample
from cmote._constraints.multivariate import (
    UNBOUNDED_RANGE,
)
from cmote._constraints.univariate import (
    AllowedValuesConstraint,
    IntegerConstraint,
    PointMassConstraint,
    StepConstraint,
)
from cmote._constraints.violations import count_violations, iter_violation_masks
from cmote._preprocessing.column_statistics import map_reduce
from cmote._preprocessing.feature_space import FeatureSpace
from cmote._tables.base import ColumnEncodings, ColumnKind, Table
from cmote._tables.source import Chunk, DataSource

# Row indices of a `column_constraints` array, of shape (5, n_columns). Values in [LOW, HIGH], other than POINT_MASS,
# are interpolated and then rounded to the step MULTIPLE / SCALE. A SCALE of 0 disables rounding.
LOW, HIGH, POINT_MASS, SCALE, MULTIPLE = range(5)
RANGE_ROWS = slice(LOW, HIGH + 1)
STEP_ROWS = slice(SCALE, MULTIPLE + 1)
_UNCONSTRAINED = np.array([[-np.inf], [np.inf], [np.nan], [0], [0]])


class ConstraintSet:
    """The constraints that hold in a data source.

    `parent_rows` holds the classes to oversample, and `parent_indices` are those rows' sorted indices in `source`.
    If `should_infer` is False, the set holds only the columns' ranges and the steps of their dtypes.

    Attributes
    ----------
    constraints : list of DataConstraint
        The verified constraints.
    column_constraints : ndarray of shape (5, n_columns)
        The single-column constraints in the form that kernels read; see LOW, HIGH, POINT_MASS, SCALE and MULTIPLE.
    valid_ranges : ndarray of shape (2, n_columns)
        The range of each column that has sentinels or outliers beyond it. The other columns are unbounded here, so
        that rows from outside the table can be checked too.
    has_excluded_values : bool
        Whether any column has sentinels or outliers.
    is_eligible : ndarray of bool, shape (n_columns,)
        Whether a column can have constraints.
    is_constrained : ndarray of bool, shape (n_columns,)
        Whether interpolating a column by its type alone could violate a constraint, even without offsets.
    derived_columns : ndarray of int
        The columns whose values are computed from equalities.
    """

    def __init__(
        self,
        source: DataSource,
        space: FeatureSpace,
        parent_rows: Table,
        parent_indices: np.ndarray,
        should_infer: bool = True,
    ) -> None:
        sample = InferenceSample(source, space, parent_rows, parent_indices)
        self.column_names = space.column_names
        self._space = space
        self._sentinels = sample.sentinels
        self.sampled_columns = sample.columns
        self.is_eligible = sample.is_eligible
        candidates = []
        if should_infer and source.row_count >= MIN_ROW_COUNT and np.count_nonzero(self.is_eligible):
            with np.errstate(all="ignore"):
                candidates = list(infer_candidates(sample))

        self.column_constraints = parameters = _UNCONSTRAINED.repeat(len(space.column_names), axis=1)
        parameters[LOW] = space.inlier_minimums
        parameters[HIGH] = space.inlier_maximums
        self.valid_ranges = UNBOUNDED_RANGE.repeat(len(space.column_names), axis=1)
        narrowed_columns = list(space.outliers.keys() | sample.narrowed_columns)
        self.has_excluded_values = bool(narrowed_columns)
        if narrowed_columns:
            parameters[LOW, sample.columns] = sample.lows
            parameters[HIGH, sample.columns] = sample.highs
            for column in narrowed_columns:
                self.valid_ranges[:, column] = parameters[RANGE_ROWS, column]

        self.constraints = self._verify_candidates(candidates, sample)
        self.attach_sentinels(self.constraints)
        self.is_constrained = np.isfinite(self.valid_ranges[0])
        for constraint in self.constraints:
            _record_constraint(parameters, self.is_constrained, constraint)
        if np.count_nonzero(space.kinds != ColumnKind.FLOAT):
            _record_dtype_steps(parameters, space, sample.ticks_per_unit)
        np.copyto(parameters[RANGE_ROWS], np.nan, where=~space.is_interpolated)
        derived_columns = (
            column
            for constraint in self.constraints
            if isinstance(constraint, EqualityConstraint) and len(constraint.columns) <= MAX_RELATED_COLUMNS
            for column in constraint.targets
        )
        self.derived_columns = np.array(sorted(derived_columns), np.int64)

    def find_class_bounds(self, values: Any, label: object, only_derived: bool = False) -> list[ClassBound]:
        """Return the bounds of the class whose rows are `values`, in all columns or only in `derived_columns`."""
        columns = self.derived_columns if only_derived else self.sampled_columns
        if values.shape[0] < MIN_CLASS_BOUND_ROWS or not len(columns):
            return []
        class_values = stack_columns([(values, np.arange(values.shape[0]))], columns)
        class_bounds = []
        for index, is_upper, bound in detect_class_bounds(class_values, self.column_constraints.take(columns, axis=1)):
            column = int(columns[index])
            point_mass = float(self.column_constraints[POINT_MASS, column])
            is_beyond_bound = point_mass > bound if is_upper else point_mass < bound
            exempt_values = [point_mass] if is_beyond_bound else []
            class_bounds.append(ClassBound(column, self._space, label, bound, is_upper, exempt_values))
        self.attach_sentinels(class_bounds)
        return class_bounds

    def clip_to_class_bounds(self, class_bounds: list[ClassBound]) -> np.ndarray:
        """Return `column_constraints` with the ranges narrowed to `class_bounds`."""
        parameters = self.column_constraints.copy() if class_bounds else self.column_constraints
        for bound in class_bounds:
            column = bound.columns[0]
            for row in LOW, HIGH:
                parameters[row, column] = min(max(parameters[row, column], bound.low), bound.high)
        return parameters

    def find_violations(self, constraints: list[DataConstraint], values: Any) -> Iterator[np.ndarray]:
        """Yield, for each constraint, a boolean mask of the rows of `values` that violate it."""
        return iter_violation_masks(constraints, self.valid_ranges, values)

    def attach_sentinels(self, constraints: Sequence[DataConstraint]) -> None:
        """Set each constraint's `sentinels`, so that its sentence is true of the rows that hold one."""
        for constraint in constraints if self._sentinels else ():
            constraint.sentinels = [self._sentinels[each] for each in constraint.columns if each in self._sentinels]

    def _verify_candidates(self, candidates: list[DataConstraint], sample: InferenceSample) -> list[DataConstraint]:
        """Return the candidates that hold in the full table, replacing each that fails by its fallback, if any."""
        if not candidates or sample.row_count == sample.source.row_count:
            return candidates
        unverified = {index: each for index, each in enumerate(candidates) if each.needs_verification}
        accepted = {index: each for index, each in enumerate(candidates) if not each.needs_verification}
        limit = sample.max_table_violation_count
        while unverified:  # Fallbacks are rarely needed, so they are checked in a later scan.
            count_chunk = partial(
                _count_chunk_violations, list(unverified.values()), self.valid_ranges, limit, sample.space.encodings
            )
            violation_counts = map_reduce(sample.source, "Checking rules", count_chunk, np.add).tolist()
            fallbacks = {}
            for (index, constraint), violation_count in zip(unverified.items(), violation_counts, strict=True):
                if violation_count <= limit * constraint.tolerates_violations:
                    accepted[index] = constraint
                elif fallback := constraint.make_fallback():
                    fallbacks[index] = fallback
            unverified = fallbacks
        return [accepted[index] for index in sorted(accepted)]


def _record_constraint(column_constraints: np.ndarray, is_constrained: np.ndarray, constraint: DataConstraint) -> None:
    """Record a single-column constraint in `column_constraints` and `is_constrained`; ignore other constraints."""
    # Scalar indices are several times faster than lists, and most constraints have one column.
    columns = constraint.columns[0] if len(constraint.columns) == 1 else constraint.columns
    if isinstance(constraint, StepConstraint):
        column_constraints[SCALE, columns] = constraint.scale
        column_constraints[MULTIPLE, columns] = constraint.multiple
    elif isinstance(constraint, PointMassConstraint):
        column_constraints[POINT_MASS, columns] = constraint.value
    elif isinstance(constraint, IntegerConstraint):
        column_constraints[STEP_ROWS, columns] = 1
    elif isinstance(constraint, AllowedValuesConstraint) and constraint.is_binary:
        column_constraints[RANGE_ROWS, columns] = np.nan  # Like a 0/1 column, it is not interpolated.
    else:
        return
    is_constrained[columns] = True


def _record_dtype_steps(column_constraints: np.ndarray, space: FeatureSpace, ticks_per_unit: np.ndarray) -> None:
    """Give each integer, decimal or temporal column without a step that of its dtype.

    Its values must be rounded to that step before an equality uses them.
    """
    fits_float = space.magnitudes < MAX_EXACT_INTEGER / ticks_per_unit
    is_discrete = (space.kinds == ColumnKind.INTEGER) | (space.kinds == ColumnKind.TEMPORAL)
    needs_step = is_discrete & ((ticks_per_unit == 1) | (fits_float & (ticks_per_unit > 1)))
    needs_step &= column_constraints[SCALE] == 0
    column_constraints[SCALE, needs_step] = ticks_per_unit[needs_step]
    column_constraints[MULTIPLE, needs_step] = 1


def _count_chunk_violations(
    constraints: list[DataConstraint], valid_ranges: np.ndarray, limit: int, encodings: ColumnEncodings, chunk: Chunk
) -> np.ndarray:
    """Return `count_violations` for the rows of `chunk`."""
    return count_violations(constraints, valid_ranges, limit, chunk.to_values(encodings))
