"""A one-line summary of a list of constraints."""

from collections.abc import Sequence

from cmote._constraints.base import DataConstraint, join_words
from cmote._constraints.equations import EqualityConstraint
from cmote._constraints.row_constraint import Clause
from cmote._constraints.univariate import StepConstraint

_MAX_CLAUSE_COUNT = 8
_MAX_NAME_COUNT = 3


def summarize_constraints(constraints: Sequence[DataConstraint]) -> str:
    """Return one line that lists the relations among columns, then columns grouped by step size, then the rest."""
    names_by_step: dict[str, list[str]] = {}
    for constraint in constraints:
        if isinstance(constraint, StepConstraint):
            names_by_step.setdefault(constraint.step_description, []).append(constraint.name)
    clauses = [str(each) for each in constraints if isinstance(each, Clause | EqualityConstraint)]
    clauses += [f"{join_words(names, max_items=_MAX_NAME_COUNT)} {step}" for step, names in names_by_step.items()]
    clauses += [str(each) for each in constraints if not isinstance(each, Clause | EqualityConstraint | StepConstraint)]
    if len(clauses) > _MAX_CLAUSE_COUNT:
        clauses[_MAX_CLAUSE_COUNT:] = [f"and {len(clauses) - _MAX_CLAUSE_COUNT:,} more"]
    return "; ".join(clauses)
