"""`audit`: check synthetic rows for constraint violations, duplicates and distinguishability from real rows."""

from dataclasses import dataclass, field
from functools import partial
from os import PathLike
from typing import Any

import numpy as np

from cmote._constraints.base import DataConstraint, extract_columns, format_column_name
from cmote._constraints.constraint_set import HIGH, LOW, ConstraintSet
from cmote._constraints.table_rules import AUTO, RULES, RulesLike, TableRules, list_rules
from cmote._constraints.univariate import (
    AllowedValuesConstraint,
    KnownCategoryConstraint,
    OrdinalConstraint,
    PointMassConstraint,
    RangeConstraint,
    StepConstraint,
)
from cmote._preprocessing.encoded_source import EncodedSource
from cmote._preprocessing.feature_space import FeatureSpace
from cmote._preprocessing.ordinal_encoder import select_columns
from cmote._reporting.audit_report import ColumnDistribution, ExampleRows, PairPlot, render_audit_report
from cmote._reporting.number_format import format_fraction
from cmote._tables.base import ColumnKind, Table
from cmote._tables.column_matching import find_kind_mismatch, match_columns
from cmote._tables.dispatch import open_table
from cmote._tables.labels import EncodedLabels
from cmote._tables.source import DataSource, InMemorySource
from cmote._utils.parallel import ThreadPool
from cmote._utils.param_validation import ColumnSelection
from cmote.evaluation._audit_examples import make_example_rows, make_pair_plots
from cmote.evaluation._similarity import compute_column_distributions, compute_detectability, hash_rows
lazy from cmote._io.atomic_write import write_html

_MAX_DOUBLE_EPSILON = 1e-10  # between the machine epsilons of float64 and float32


@dataclass(repr=False)
class AuditResult:
    """The result of `audit`.

    All fractions are of the synthetic rows, and are NaN if there are none.

    Attributes
    ----------
    new_rows : int
        Number of synthetic rows.
    rules : list of str
        The constraints that were checked, other than column types and ranges.
    broken : dict of str to float
        For each violated constraint, the fraction of rows that violate it, in descending order.
    impossible : float
        Fraction of rows that violate at least one constraint.
    copies : float
        Fraction of rows that equal a real row of their class.
    detectability : float
        Cross-validated ROC AUC of boosted trees that separate synthetic from real rows of the same class. The best
        value is 0.5. It is NaN with fewer than 10 rows of either kind.
    columns : list of ColumnDistribution
        The real and synthetic distribution of each column, starting with the most violated and most different.
    examples : ExampleRows or None
        A few synthetic rows as text, each with its parents or, if those are unknown, its nearest real rows.
    pair_plots : list of PairPlot
        Real and synthetic points for each pair of columns whose constraint is violated.

    Examples
    --------
    >>> X, y = [[value % 7, value % 5] for value in range(40)], [0] * 30 + [1] * 10
    >>> result = audit(X, y, [*X, X[-1]], [*y, 1])
    >>> result.new_rows, result.copies, result.impossible
    (1, 1.0, 0.0)
    """

    new_rows: int
    rules: list[DataConstraint] = field(default_factory=list)
    broken: dict[DataConstraint, float] = field(default_factory=dict)
    impossible: float = np.nan
    copies: float = np.nan
    detectability: float = np.nan
    columns: list[ColumnDistribution] = field(default_factory=list)
    examples: ExampleRows | None = None
    pair_plots: list[PairPlot] = field(default_factory=list)

    def write_report(self, path: str | PathLike[str], *, title: str = "", force: bool = False) -> None:
        """Write a self-contained HTML report that compares real and synthetic rows.

        The report shows the feature values of a few real rows.

        Parameters
        ----------
        path : str or path-like
            The output file.
        title : str, default=""
            Name of the dataset, shown in the heading.
        force : bool, default=False
            Whether to replace an existing file. If False, an existing file raises FileExistsError.
        """
        write_html(path, render_audit_report(self, title), force)

    def __repr__(self) -> str:
        if not self.new_rows:
            return "There are no synthetic rows."
        summary = (
            f"Of {self.new_rows:,} synthetic rows, {format_fraction(self.impossible)} violate a constraint and "
            f"{format_fraction(self.copies)} duplicate a real row."
        )
        if not np.isnan(self.detectability):
            summary += f" Detectability is {self.detectability:.2f}; 0.5 is best."
        violations = [f"{format_fraction(rate):>7}  {constraint}" for constraint, rate in self.broken.items()]
        return "\n".join([summary, *violations])


def audit(
    X: Any,
    y: Any,
    X_new: Any,
    y_new: Any,
    *,
    categorical_features: ColumnSelection = "auto",
    carry: ColumnSelection = None,
    keep: ColumnSelection = None,
    rules: RulesLike = AUTO,
    parents: np.ndarray | None = None,
) -> AuditResult:
    """Measure how realistic the synthetic rows in the output of any library's sampler are.

    The sampler may have removed or reordered rows. Each row of `X` is matched with at most one equal row of `X_new`,
    and the unmatched rows of `X_new` are synthetic. They are checked against constraints inferred from `X`.

    Parameters
    ----------
    X : array-like, sparse matrix or data frame of shape (n_samples, n_features)
        The table before resampling.
    y : array-like of shape (n_samples,)
        Class labels of `X`.
    X_new : array-like, sparse matrix or data frame of shape (n_samples_new, n_features)
        The table after resampling. Its container may differ from that of `X`. If both have column names, columns
        are matched by name.
    y_new : array-like of shape (n_samples_new,)
        Class labels of `X_new`.
    categorical_features : column selection, default="auto"
        Names, indices or a mask of numeric columns to treat as categorical, or "all". With "auto", the dtypes decide.
    carry : column selection, default=None
        Columns to exclude from the audit, in addition to detected identifiers.
    keep : column selection, default=None
        Columns to include even if they are detected as identifiers.
    rules : "auto", list of str or None, default="auto"
        The constraints to check, as a sampler takes them: SQL expressions, and "auto" for those inferred from `X`.
        Column types and ranges are always checked.
    parents : ndarray of shape (n_synthetic_rows, 2), default=None
        The sampler's `parents_`, if its synthetic rows are the last rows of `X_new`. The report shows a few synthetic
        rows beside their parents or, by default, beside their two nearest real rows.

    Returns
    -------
    AuditResult
        The constraint violations (`broken`, `impossible`), the fraction of duplicates (`copies`) and the
        discriminator's ROC AUC (`detectability`). Its `write_report` method writes an HTML report.

    Examples
    --------
    >>> X, y = [[day, 3 * day % 7, day + 3 * day % 7] for day in range(40)] * 2, [0] * 60 + [1] * 20
    >>> audit(X, y, [*X, [30, 2, 33], [30, 2, 32]], [*y, 1, 1]).broken
    {column 2 = column 0 + column 1: 0.5}
    """
    if not RULES.accepts(rules):
        raise ValueError(f"rules must be {RULES.description}; got {rules!r}.")
    source = InMemorySource(open_table(X), EncodedLabels(y), ThreadPool())
    resampled = _open_with_matching_columns(X_new, source.table)
    resampled_labels = EncodedLabels(y_new)
    if len(resampled_labels.codes) != resampled.row_count:
        raise ValueError(f"X_new has {resampled.row_count:,} rows, but y_new has {len(resampled_labels.codes):,}.")
    if unknown_labels := [label for label in resampled_labels.classes if label not in source.classes]:
        raise ValueError(f"y_new contains the class {unknown_labels[0]!r}, which is not in y.")
    encoded = encode_source(source, categorical_features, carry, keep, source.table)
    space = encoded.space
    resampled_codes = resampled_labels.recode(source.classes)
    if (column := find_kind_mismatch(resampled, space.kinds, space.is_passthrough)) is not None:
        raise ValueError(f"Column {space.column_names[column]!r} is categorical in only one of X and X_new.")
    indices = _find_synthetic_rows(source, space, resampled, resampled_codes)
    if parents is not None:
        parents = _select_parents(np.asarray(parents), indices, source.row_count, resampled.row_count)
    return audit_synthetic_rows(
        encoded, resampled.take(indices), resampled_codes[indices], len(indices), rules, parents
    )


def _select_parents(parents: np.ndarray, indices: np.ndarray, real_count: int, resampled_count: int) -> np.ndarray:
    """Return the rows of `parents` for the synthetic rows at `indices` in X_new, or raise ValueError."""
    first_index = resampled_count - len(parents)
    is_valid = parents.shape[1:] == (2,) and parents.dtype.kind in "iu" and first_index >= 0
    if not (is_valid and (indices >= first_index).all() and ((parents >= 0) & (parents < real_count)).all()):
        raise ValueError(
            f"parents must hold two row indices of X for each of the {len(indices):,} synthetic rows, which must be "
            f"the last rows of X_new; got an array of shape {parents.shape}."
        )
    return parents[indices - first_index]


def encode_source(
    source: DataSource, categorical: Any, carry: Any, keep: Any, sample: Table | None = None
) -> EncodedSource:
    """Return `source` with a feature space that uses the given column parameters."""
    return EncodedSource(source, partial(FeatureSpace.fit, categorical=categorical, carry=carry, keep=keep), sample)


def _open_with_matching_columns(X_new: Any, original: Table) -> Table:
    """Return `X_new` as a table with its columns in the order of `original`."""
    resampled = open_table(X_new)
    expected_names = original.column_names
    actual_names = resampled.column_names
    if len(actual_names) != len(expected_names):
        raise ValueError(f"X has {len(expected_names):,} columns, but X_new has {len(actual_names):,}.")
    is_positional = isinstance(actual_names, range) or isinstance(expected_names, range)
    if is_positional or list(actual_names) == list(expected_names):
        return resampled
    return open_table(select_columns(X_new, match_columns(expected_names, actual_names, "X_new")))


def _find_synthetic_rows(
    source: InMemorySource, space: FeatureSpace, resampled: Table, resampled_codes: np.ndarray
) -> np.ndarray:
    """Return the sorted indices of the rows of `resampled` that remain after each real row is matched once."""
    # If the sampler reduced a column's precision, compare it at that precision.
    is_float32 = resampled.get_epsilons() > np.maximum(source.table.get_epsilons(), _MAX_DOUBLE_EPSILON)
    real_hashes = np.sort(hash_rows(space, source.table.to_values(space.encodings), source.labels.codes, is_float32))
    hashes = hash_rows(space, resampled.to_values(space.encodings), resampled_codes, is_float32)
    order = hashes.argsort(kind="stable")
    hashes = hashes[order]
    earlier_counts = np.arange(len(hashes)) - hashes.searchsorted(hashes)
    real_counts = real_hashes.searchsorted(hashes, "right") - real_hashes.searchsorted(hashes)
    return np.sort(order[earlier_counts >= real_counts])


def audit_synthetic_rows(
    encoded: EncodedSource,
    synthetic_table: Table,
    codes: np.ndarray,
    synthetic_count: int,
    rules: RulesLike,
    parents: np.ndarray | None,
) -> AuditResult:
    """Audit `synthetic_table`, which holds all or a sample of the `synthetic_count` synthetic rows.

    `codes` holds their class codes, and `parents` any known source indices of their parents. Only the real rows of
    those classes are loaded into memory.
    """
    if not synthetic_table.row_count:
        return AuditResult(0)
    classes = encoded.load_classes(np.unique(codes).tolist())  # first, because a streamed source fits its space on them
    space = encoded.space
    parent_rows = classes[0].parent_rows
    real_indices = np.sort(np.concatenate([class_rows.indices for class_rows in classes]))
    table_rules = TableRules(rules, encoded.source, space, parent_rows, real_indices, for_audit=True)
    constraint_set = table_rules.numeric
    values = synthetic_table.to_values(space.encodings)
    real_values_by_class = [class_rows.to_values() for class_rows in classes]
    real_container = type(real_values_by_class[0])
    if isinstance(values, np.ndarray) != issubclass(real_container, np.ndarray):
        values = real_container(values) if isinstance(values, np.ndarray) else values.toarray()

    schema_constraints = _make_schema_constraints(encoded, constraint_set, values, parent_rows.get_ticks_per_unit())
    constraints = [*constraint_set.constraints, *schema_constraints]
    violation_masks = {
        constraint: mask
        for constraint, mask in zip(constraints, constraint_set.find_violations(constraints, values), strict=True)
        if mask.any()
    }
    # A point mass can be checked only against a row's parents, which are unknown here.
    inferred_constraints = [
        constraint for constraint in constraint_set.constraints if not isinstance(constraint, PointMassConstraint)
    ]
    inferred_constraints += table_rules.clauses
    clause_masks = zip(table_rules.clauses, table_rules.find_clause_violations(values), strict=True)
    violation_masks |= {clause: mask for clause, mask in clause_masks if mask.any()}
    duplicate_count = 0
    class_scores = []
    class_sizes = []
    for class_rows, real_values in zip(classes, real_values_by_class, strict=True):
        is_in_class = codes == class_rows.code
        class_bounds = constraint_set.find_class_bounds(real_values, class_rows.label)
        for bound in class_bounds if AUTO in list_rules(rules) else ():
            inferred_constraints.append(bound)
            if (mask := _find_bound_violations(bound, values, constraint_set.valid_ranges) & is_in_class).any():
                violation_masks[bound] = mask
        class_values = values[is_in_class.nonzero()[0]]
        duplicate_count += int(np.isin(hash_rows(space, class_values), hash_rows(space, real_values)).sum())
        if not np.isnan(score := compute_detectability(class_rows, real_values, class_values)):
            class_scores.append(score)
            class_sizes.append(class_values.shape[0])

    rates = [(constraint, float(mask.mean())) for constraint, mask in violation_masks.items()]
    violation_rates = dict(sorted(rates, key=lambda item: -item[1]))
    violation_masks = {constraint: violation_masks[constraint] for constraint in violation_rates}
    row_weight_by_class = [float(np.mean(codes == class_rows.code)) / class_rows.row_count for class_rows in classes]
    return AuditResult(
        new_rows=synthetic_count,
        rules=inferred_constraints,
        broken=violation_rates,
        impossible=float(np.any(list(violation_masks.values()), axis=0).mean()),
        copies=duplicate_count / synthetic_table.row_count,
        detectability=float(np.average(class_scores, weights=class_sizes)) if class_scores else np.nan,
        columns=compute_column_distributions(
            space, constraint_set.valid_ranges, real_values_by_class, row_weight_by_class, values, violation_rates
        ),
        examples=make_example_rows(classes, values, codes, parents, violation_masks),
        pair_plots=make_pair_plots(space, real_values_by_class, values, violation_masks),
    )


def _find_bound_violations(bound: DataConstraint, values: Any, valid_ranges: np.ndarray) -> np.ndarray:
    """Return a mask of the rows that violate a class bound. Sentinels, which are outside `valid_ranges`, are exempt."""
    column_values = extract_columns(values, bound.columns)
    is_regular = (column_values[0] >= valid_ranges[LOW, bound.columns]) & (
        column_values[0] <= valid_ranges[HIGH, bound.columns]
    )
    return bound.find_violations(column_values) & is_regular


def _make_schema_constraints(
    encoded: EncodedSource, constraint_set: ConstraintSet, values: Any, ticks_per_unit: np.ndarray
) -> list[DataConstraint]:
    """Return the constraints that follow from each column's type and range.

    cmote's samplers cannot violate these, so `constraint_set` omits them.
    """
    space = encoded.space
    inferred = constraint_set.constraints
    columns_with_range = {constraint.columns[0] for constraint in inferred if type(constraint) is RangeConstraint}
    columns_with_step = {
        constraint.columns[0] for constraint in inferred if isinstance(constraint, StepConstraint | OrdinalConstraint)
    }
    is_checked = ~space.is_passthrough
    if not isinstance(values, np.ndarray):  # a sparse matrix may have millions of columns
        is_checked &= _find_possibly_invalid_columns(space, values)
    constraints: list[DataConstraint] = []
    for column in is_checked.nonzero()[0].tolist():
        name = format_column_name(space.column_names[column])
        if space.is_binary[column]:
            constraints.append(AllowedValuesConstraint(column, name, np.array([0.0, 1.0])))
        elif space.kinds[column] == ColumnKind.CATEGORICAL:
            constraints.append(KnownCategoryConstraint(column, name, np.arange(len(space.encodings[column]))))
        elif space.is_categorical[column] and isinstance(encoded.source, InMemorySource):
            real_values = extract_columns(encoded.source.table.to_values(space.encodings), [column])
            constraints.append(KnownCategoryConstraint(column, name, real_values))
        elif column not in columns_with_range:
            minimum, maximum = space.minimums[column], space.maximums[column]
            text = f"{name} is from {space.format_value(column, minimum)} to {space.format_value(column, maximum)}"
            constraints.append(RangeConstraint(column, text, minimum, maximum))
        is_integer = space.kinds[column] == ColumnKind.INTEGER and ticks_per_unit[column] == 1
        if is_integer and space.is_interpolated[column] and column not in columns_with_step:
            constraints.append(StepConstraint(column, name, 1, 0))
    return constraints


def _find_possibly_invalid_columns(space: FeatureSpace, values: Any) -> np.ndarray:
    """Return a mask of the columns of the CSR matrix `values` that may violate their type or range."""
    cells = values.data
    columns = values.indices
    is_invalid = (cells < space.minimums[columns]) | (cells > space.maximums[columns])
    requires_integers = (space.kinds == ColumnKind.INTEGER) | space.is_categorical
    is_invalid |= (cells != np.rint(cells)) & requires_integers[columns]
    is_zero_invalid = (space.minimums > 0) | (space.maximums < 0)
    return np.isin(np.arange(len(space.column_names)), columns[is_invalid]) | is_zero_invalid
