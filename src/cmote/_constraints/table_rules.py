"""Everything that the parameter `rules` asks for: numeric constraints, dependencies and the user's expressions."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np

from cmote._constraints.base import extract_columns
from cmote._constraints.calendar_rules import iter_calendar_candidates
from cmote._constraints.category_rules import iter_category_candidates
from cmote._constraints.constraint_set import ConstraintSet
from cmote._constraints.equations import EqualityConstraint
from cmote._constraints.functional_dependencies import find_dependent_pairs, iter_dependency_candidates
from cmote._constraints.row_constraint import Candidate, Clause, RowConstraint
from cmote._constraints.variables import VariableSample, complete_vocabularies, mask_sentinels
from cmote._preprocessing.column_statistics import map_reduce
from cmote._preprocessing.feature_space import FeatureSpace
from cmote._tables.base import ColumnEncodings, Table
from cmote._tables.source import Chunk, DataSource
from cmote._utils.formatting import format_count
from cmote._utils.param_validation import NONE, ParamConstraint
lazy from cmote._constraints.sql_rules import build_sql_constraints

type RulesLike = str | Sequence[str] | None

AUTO = "auto"
RULES = (
    ParamConstraint(
        f"{AUTO!r}, a list of SQL expressions that may include {AUTO!r}",
        lambda value: (
            value == AUTO
            if isinstance(value, str)
            else isinstance(value, list | tuple) and all(isinstance(each, str) for each in value)
        ),
    )
    | NONE
)
_MIN_ROW_COUNT = 40  # Fewer rows cannot hold enough evidence for a dependency.


def list_rules(rules: RulesLike) -> list[str]:
    """Return the distinct entries of a valid `rules` parameter.

    >>> list_rules("auto"), list_rules(None), list_rules(["a < b", "a < b"])
    (['auto'], [], ['a < b'])
    """
    return [rules] if isinstance(rules, str) else list(dict.fromkeys(rules or ()))


class TableRules:
    """The constraints that the parameter `rules` selects for `source`.

    `parent_rows` holds the classes to oversample, and `parent_indices` are those rows' sorted indices in `source`.
    If `for_audit` is True, the rows to check may have values that real rows could have but do not.

    Attributes
    ----------
    numeric : ConstraintSet
        The constraints on numeric columns alone.
    row_constraints : list of RowConstraint
        The user's rules, then the inferred dependencies, calendar rules and rules within categories.
    clauses : list of Clause
        The clauses of `row_constraints`, in order.
    exemption_notes : list of str
        A sentence for each of the user's rules that some of `parent_rows` violate.
    """

    def __init__(
        self,
        rules: RulesLike,
        source: DataSource,
        space: FeatureSpace,
        parent_rows: Table,
        parent_indices: np.ndarray,
        for_audit: bool = False,
    ) -> None:
        entries = list_rules(rules)
        self.numeric = ConstraintSet(source, space, parent_rows, parent_indices, should_infer=AUTO in entries)
        self.row_constraints: list[RowConstraint] = []
        self.clauses: list[Clause] = []
        self.exemption_notes: list[str] = []
        if expressions := [entry for entry in entries if entry != AUTO]:
            is_inexact = space.is_interpolated & (space.minimums < space.maximums) & ~self.numeric.is_eligible
            is_supported = ~(space.is_passthrough | is_inexact)
            self.row_constraints += build_sql_constraints(expressions, source, space, parent_rows, is_supported)
            self.clauses += [clause for constraint in self.row_constraints for clause in constraint.list_clauses()]
            counts = self.find_clause_violations(parent_rows.to_values(space.encodings)).sum(axis=1).tolist()
            self.exemption_notes += [
                f"The rule {str(clause)!r} is violated by {format_count(count, 'real row')} of the oversampled "
                "classes. The synthetic rows nearest to such a row are exempt from it."
                for clause, count in zip(self.clauses, counts, strict=True)
                if count
            ]
        if AUTO in entries and source.row_count >= _MIN_ROW_COUNT:
            with np.errstate(all="ignore"):
                sample = VariableSample(source, space, self.numeric, parent_rows, parent_indices)
                if candidates := _list_candidates(sample, is_strict=not for_audit):
                    constraints = _verify_candidates(candidates, source, sample)
                    clauses = [clause for constraint in constraints for clause in constraint.list_clauses()]
                    _attach_nonzero_sentinels(clauses, self.numeric)
                    self.clauses += clauses
                    self.row_constraints += constraints

    def find_clause_violations(self, values: Any) -> np.ndarray:
        """Return the mask, of shape (len(clauses), n_rows), of the violating rows of a dense or sparse matrix."""
        masks = [np.empty((0, values.shape[0]), bool)]
        for constraint in self.row_constraints:
            column_values = extract_columns(values, constraint.columns)
            if constraint.ignores_sentinels:
                mask_sentinels(column_values, constraint.columns, self.numeric.valid_ranges)
            with np.errstate(all="ignore"):
                masks.append(constraint.find_clause_violations(column_values))
        return np.concatenate(masks)


def _attach_nonzero_sentinels(clauses: list[Clause], constraint_set: ConstraintSet) -> None:
    """Make each clause name the values that `mask_sentinels` exempts from it."""
    constraint_set.attach_sentinels(clauses)
    for clause in clauses:
        clause.sentinels = [each._replace(values=list(filter(None, each.values))) for each in clause.sentinels]
        if len(clause.columns) == 1:  # DataConstraint would evaluate the clause, which has no `find_violations`.
            clause.sentinels = ()


def _list_candidates(sample: VariableSample, is_strict: bool) -> list[Candidate]:
    """Return the constraints that hold in `sample` and do not follow from a numeric equality."""
    is_dependent = find_dependent_pairs(sample)
    is_related = is_dependent | is_dependent.T
    for constraint in sample.constraint_set.constraints:
        if isinstance(constraint, EqualityConstraint) and len(constraint.columns) == 2:
            is_term = (sample.columns == constraint.columns[0]) | (sample.columns == constraint.columns[1])
            is_pair = is_term[:, None] & is_term
            is_related |= is_pair
            is_dependent &= ~is_pair
    candidates: list[Candidate] = []
    if np.count_nonzero(is_dependent):
        candidates += iter_dependency_candidates(sample, is_dependent, is_strict)
    if sample.date_parts:
        candidates += iter_calendar_candidates(sample)
    candidates += iter_category_candidates(sample, is_related)
    return candidates


def _verify_candidates(candidates: list[Candidate], source: DataSource, sample: VariableSample) -> list[RowConstraint]:
    """Return the parts of `candidates` that hold in every row of `source`."""
    columns = sorted({column for candidate in candidates for column in candidate.columns})
    encodings = complete_vocabularies(source, sample.encodings, columns)
    summarize_chunk = partial(_summarize_chunk, candidates, columns, encodings, sample.constraint_set.valid_ranges)
    summaries = map_reduce(source, "Checking rules", summarize_chunk, partial(_merge_summaries, candidates))
    constraints = (candidate.verify(summary) for candidate, summary in zip(candidates, summaries, strict=True))
    return [constraint for constraint in constraints if constraint is not None]


def _summarize_chunk(
    candidates: list[Candidate], columns: list[int], encodings: ColumnEncodings, valid_ranges: np.ndarray, chunk: Chunk
) -> list[Any]:
    """Return each candidate's summary of `chunk`. `columns` are the sorted columns of all candidates."""
    column_values = extract_columns(chunk.to_values(encodings), columns)
    mask_sentinels(column_values, columns, valid_ranges)
    with np.errstate(all="ignore"):
        return [each.summarize(column_values[list(map(columns.index, each.columns))]) for each in candidates]


def _merge_summaries(candidates: list[Candidate], earlier: list[Any], later: list[Any]) -> list[Any]:
    return [candidate.merge(*pair) for candidate, *pair in zip(candidates, earlier, later, strict=True)]
