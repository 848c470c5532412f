"""Infer the candidate constraints that hold in a sample, in the order in which they are enforced."""

from collections.abc import Iterator

import numpy as np

from cmote._constraints.base import DataConstraint
from cmote._constraints.equation_fitting import ToleranceModel
from cmote._constraints.equation_inference import EqualityFinder, may_have_equalities
from cmote._constraints.equations import EqualityConstraint, LinearEquality
from cmote._constraints.inequalities import infer_inequalities, may_have_inequalities
from cmote._constraints.inference_sample import MAX_RELATED_COLUMNS, InferenceSample
from cmote._constraints.univariate import (
    IntegerDateConstraint,
    OrdinalConstraint,
    PointMassConstraint,
    StepConstraint,
)
from cmote._constraints.univariate_inference import (
    infer_column_constraints,
    infer_mostly_zero_constraints,
    select_profiled_columns,
)
from cmote._preprocessing.feature_space import FeatureSpace


def infer_candidates(sample: InferenceSample) -> Iterator[DataConstraint]:
    """Yield the constraints that hold in the sample: single-column ones, then equalities, then inequalities."""
    space = sample.space
    columns = sample.columns
    mostly_zero_count = len(sample.mostly_zero_columns)
    if mostly_zero_count:
        yield from infer_mostly_zero_constraints(sample)
    profiled_indices = select_profiled_columns(sample)
    is_narrow = len(columns) <= MAX_RELATED_COLUMNS
    should_search_equalities = len(profiled_indices) > 0 or (
        is_narrow and len(columns) > 1 and may_have_equalities(sample)
    )
    if is_narrow and not (should_search_equalities or mostly_zero_count or may_have_inequalities(sample)):
        return

    steps = 1 / sample.ticks_per_unit
    is_restricted = np.zeros(len(steps), bool)
    date_columns = []
    for constraint in infer_column_constraints(sample, profiled_indices) if len(profiled_indices) else ():
        yield constraint
        column = constraint.columns[0]
        if isinstance(constraint, StepConstraint):
            steps[column] = constraint.step
        elif isinstance(constraint, PointMassConstraint):
            is_restricted[column] = True
        elif isinstance(constraint, OrdinalConstraint):
            is_restricted[column] = True
            if constraint.step_constraint:
                steps[column] = constraint.step_constraint.step
            if isinstance(constraint, IntegerDateConstraint):
                date_columns.append(column)

    # In a wide table, only columns with a step are searched for relations.
    related_indices = np.arange(len(columns)) if is_narrow else steps[columns].nonzero()[0][:MAX_RELATED_COLUMNS]
    finder = EqualityFinder(sample, ToleranceModel(sample, steps, is_restricted))
    if should_search_equalities and len(related_indices):
        is_term = ~np.isin(columns[related_indices], date_columns) if date_columns else slice(None)
        finder.find_equalities(related_indices[is_term])
    if len(related_indices) < len(columns) + mostly_zero_count:
        finder.find_wide_norm_constraint()
    equalities = finder.sort_equalities() if finder.equalities else []
    yield from equalities
    if len(related_indices) > 1:
        implied_pairs = {pair for equality in equalities for pair in _list_implied_inequalities(equality, space)}
        yield from infer_inequalities(sample, related_indices, steps, implied_pairs)


def _list_implied_inequalities(equality: EqualityConstraint, space: FeatureSpace) -> list[tuple[int, int]]:
    """Return the (lower, upper) column pairs whose order follows from `equality`, such as a term and its total."""
    columns = equality.columns
    if len(columns) == 2:  # One column determines the other, and so their order.
        return [(columns[0], columns[1]), (columns[1], columns[0])]
    if not isinstance(equality, LinearEquality) or equality.constant or space.has_missing[columns].any():
        return []
    total, *terms = columns
    is_unweighted_sum = set(equality.weights[1:]) == {-equality.weights[0]}
    if is_unweighted_sum and space.minimums[terms].min() >= 0:
        return [(term, total) for term in terms]
    return []
