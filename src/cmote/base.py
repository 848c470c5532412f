"""The sampler base classes, and everything else that is needed to write a sampler.

Subclass one of three classes, declare parameters with `setting` under the `@method` decorator, and implement one hook:

- `Sampler` adds rows. `_recipe` returns the seeds and partners of a class.
- `UnderSampler` reduces classes to target counts. `_fate` returns a row selector.
- `Cleaner` removes the rows that fail a criterion. `_dropped` returns their indices.

The base classes validate the input, resolve `sampling_strategy`, enforce data constraints and build the output.

A parameter's accepted values are a `ParamConstraint`; combine them with `|`. The predefined ones are `BOOLEAN`,
`CALLABLE`, `COUNT` (an integer >= 1), `FRACTION` (a number in [0, 1]), `NEIGHBORS` (a count or a neighbors estimator,
annotated as `NeighborsLike`), `NONE`, `NON_NEGATIVE` and `POSITIVE`. A `RowSelector` is a function from a chunk of the
input to a `RowSelection`.
"""

import os
import warnings
from collections.abc import Callable, Hashable, Sequence
from functools import partial
from pathlib import Path
from typing import Any, ClassVar, Self

import numpy as np

from cmote._constraints.table_rules import AUTO, RULES, RulesLike, TableRules, list_rules
from cmote._preprocessing.encoded_source import EncodedSource
from cmote._preprocessing.feature_space import FeatureSpace
from cmote._sampling.category_vote import apply_category_vote
from cmote._sampling.group_restriction import compute_group_ids, restrict_to_groups
from cmote._sampling.in_memory_executor import ResampleResult, execute_plan, require_output_memory
from cmote._sampling.minority_class import Minority
from cmote._sampling.missing_rate_calibration import calibrate_missing_rates
from cmote._sampling.neighbors_params import (
    NEIGHBORS,
    NeighborsLike,
    apply_neighbors_metric,
    get_neighbor_count,
    make_neighbors_property,
)
from cmote._sampling.plan import (
    RowSelection,
    RowSelector,
    SamplingPlan,
    SyntheticRowPlan,
    make_drop_selector,
    make_keep_selector,
)
from cmote._sampling.recipe import InterpolationBatch, NeighborLists, Recipe, WeightedIndexSampler
from cmote._sampling.sampling_strategy import (
    CLEANING_STRATEGY,
    OVERSAMPLING_STRATEGY,
    UNDERSAMPLING_STRATEGY,
    SamplingStrategy,
    compute_oversampling_counts,
    compute_undersampling_counts,
    select_class_codes,
)
from cmote._tables.column_selection import make_column_mask
from cmote._tables.dispatch import flatten_samples, open_table, restore_index, restore_sample_shape
from cmote._tables.labels import EncodedLabels, check_classes
from cmote._tables.source import DataSource, InMemorySource, ProgressCallback, ignore_progress
from cmote._utils.estimator import EstimatorMixin, set_input_features
from cmote._utils.parallel import ThreadPool
from cmote._utils.param_validation import (
    BOOLEAN,
    CALLABLE,
    COUNT,
    FRACTION,
    NON_NEGATIVE,
    NONE,
    POSITIVE,
    ColumnSelection,
    ParamConstraint,
    TableParamsMixin,
    method,
    one_of,
    setting,
    validate_params,
)
from cmote._utils.random import RandomStream
from cmote.errors import CmoteWarning

__all__ = [
    "BOOLEAN",
    "CALLABLE",
    "COUNT",
    "FRACTION",
    "NEIGHBORS",
    "NONE",
    "NON_NEGATIVE",
    "POSITIVE",
    "BaseSampler",
    "Cleaner",
    "EncodedSource",
    "InterpolationBatch",
    "Minority",
    "NeighborLists",
    "NeighborsLike",
    "ParamConstraint",
    "RandomStream",
    "Recipe",
    "RowSelection",
    "RowSelector",
    "Sampler",
    "SamplingPlan",
    "UnderSampler",
    "WeightedIndexSampler",
    "get_neighbor_count",
    "make_drop_selector",
    "make_keep_selector",
    "make_neighbors_property",
    "method",
    "one_of",
    "setting",
]

_PACKAGE_DIRECTORY = f"{Path(__file__).parent}{os.sep}"


@method
class BaseSampler(TableParamsMixin, EstimatorMixin):
    """Base class of all samplers. To write one, subclass `Sampler`, `UnderSampler` or `Cleaner`.

    Parameters
    ----------
    sampling_strategy : str, float, dict, list or callable, default="auto"
        The classes to resample, and their target sizes. Each subclass defines the accepted values.
    rules : "auto", list of str or None, default="auto"
        With "auto", synthetic rows satisfy the constraints inferred from X: step sizes, allowed values, sentinels,
        point masses, inequalities, equalities, functional dependencies, and ranges and ratios within a category.
        A list holds SQL boolean expressions, such as "age >= 18 OR income = 0", and may include "auto". With None,
        only each column's dtype is respected, as in the published methods.

    Attributes
    ----------
    sampling_strategy_ : dict
        The resolved `sampling_strategy`, by class label.
    sample_indices_ : ndarray of shape (n_output_rows,)
        Each output row's index in X; for a synthetic row, its seed's.
    parents_ : ndarray of shape (n_synthetic_rows, 2)
        The indices in X of the two rows that each synthetic row was generated from: its seed, then its partner.
    removed_indices_ : ndarray of shape (n_removed_rows,)
        The indices of the removed rows among the original rows followed by the synthetic ones. An index below
        len(X) is an original row.
    sample_weight_ : ndarray of shape (n_output_rows,) or None
        Each output row's weight if the sampler assigns weights, as `ImportanceUnderSampler` does; otherwise None.
    identifiers_ : list
        The names of the columns that were detected as identifiers, and so excluded from distances.
    fallbacks_ : list of str
        One sentence for each departure from the method's definition, such as a reduced number of neighbors. Each is
        also emitted as a `CmoteWarning`.
    n_features_in_ : int
        The number of columns of X.
    feature_names_in_ : ndarray of shape (n_features_in_,)
        The column names of X. It is defined only if they are all strings.

    Notes
    -----
    A subclass can override three class variables: `needs_distances` (False if it never measures distances),
    `is_selection_only` (True if it never generates rows) and `needs_memory` (True if it cannot run on a stream).

    Examples
    --------
    >>> from cmote import SMOTE
    >>> isinstance(SMOTE(), BaseSampler)
    True
    """

    sampling_strategy: Any = "auto"
    rules: RulesLike = setting(AUTO, RULES)

    needs_distances: ClassVar[bool] = True
    is_selection_only: ClassVar[bool] = False
    needs_memory: ClassVar[bool] = False

    def __init_subclass__(cls, **kwargs: Any) -> None:
        super().__init_subclass__(**kwargs)
        if hasattr(cls, "_fit_resample"):  # This is imbalanced-learn's hook, which would be silently ignored.
            raise TypeError(
                f"{cls.__name__} defines _fit_resample, which cmote never calls. Pass that function to "
                "FunctionSampler, or subclass cmote.base.Sampler, UnderSampler or Cleaner."
            )

    def fit_resample[XT, YT](
        self, X: XT, y: YT, *, identifiers: Sequence[Hashable] = (), report: ProgressCallback = ignore_progress
    ) -> tuple[XT, YT]:
        """Resample a dataset, and set the fitted attributes.

        Parameters
        ----------
        X : array-like, sparse matrix or data frame of shape (n_samples, n_features)
            The input rows. A pandas, polars or pyarrow table may have categorical, temporal and missing values.
        y : array-like of shape (n_samples,)
            The class labels.
        identifiers : sequence of column names, default=()
            Columns to treat as identifiers. If X is another sampler's output, pass that sampler's `identifiers_`,
            because repeated values may prevent their detection.
        report : callable, default=ignore_progress
            A progress callback, called as `report(stage, completed, total)`.

        Returns
        -------
        X_resampled : same type as X
            The kept rows of X, unchanged and in order, followed by any synthetic rows.
        y_resampled : same type as y
            Their labels.

        Raises
        ------
        ValueError
            If a parameter or the data is invalid.
        TypeError
            If the container type is not supported.
        MemoryError
            If the result would not fit in memory.
        """
        validate_params(self)
        table = open_table(flatten_samples(X))
        labels = EncodedLabels(y)
        source = InMemorySource(table, labels, ThreadPool(self.n_jobs), report)
        source.identifiers = identifiers
        result = self.fit_source(source)
        X_resampled = restore_sample_shape(X, result.rows)
        y_resampled = labels.take(result.source_indices)
        if self.is_selection_only:
            X_resampled = restore_index(X, result.source_indices, X_resampled)
            y_resampled = restore_index(y, result.source_indices, y_resampled)
        return X_resampled, y_resampled

    def fit(self, X: Any, y: Any) -> Self:
        """Set the fitted attributes as `fit_resample` does, and discard the resampled rows.

        Parameters
        ----------
        X : array-like, sparse matrix or data frame of shape (n_samples, n_features)
            The input rows.
        y : array-like of shape (n_samples,)
            The class labels.

        Returns
        -------
        self : object
            The fitted sampler.
        """
        self.fit_resample(X, y)
        return self

    def fit_source(self, source: InMemorySource) -> ResampleResult:
        """Resample an in-memory source and set the fitted attributes, without validating the parameters.

        Parameters
        ----------
        source : InMemorySource
            The input rows and labels.

        Returns
        -------
        ResampleResult
            The output rows, and their indices in `source`.
        """
        result = self.resample_source(source)
        set_input_features(self, source.column_names)
        self.parents_ = result.parents
        self.sample_indices_ = result.source_indices
        self.removed_indices_ = result.get_removed_indices()
        self.sample_weight_ = result.weights
        self.emit_fallback_warnings()
        return result

    def emit_fallback_warnings(self) -> None:
        """Emit each message in `fallbacks_` as a `CmoteWarning`, attributed to the caller outside cmote."""
        for fallback in self.fallbacks_:
            warnings.warn(f"{type(self).__name__}: {fallback}", CmoteWarning, skip_file_prefixes=(_PACKAGE_DIRECTORY,))

    def resample_source(self, source: InMemorySource) -> ResampleResult:
        """Make and execute a plan for an in-memory source. `fit_source` calls this.

        Parameters
        ----------
        source : InMemorySource
            The input rows and labels.

        Returns
        -------
        ResampleResult
            The output rows, and their indices in `source`.
        """
        plan = self.make_plan(self.encode_source(source))
        source.clear_cache()
        return execute_plan(plan, source)

    def encode_source(self, source: DataSource) -> EncodedSource:
        """Pair a source with the feature space that this sampler's parameters define.

        Parameters
        ----------
        source : DataSource
            The input rows and labels, in memory or streamed.

        Returns
        -------
        EncodedSource
            The source. Its feature space is fitted on first use.
        """
        fit_space = partial(
            FeatureSpace.fit,
            categorical=self.categorical_features,
            carry=self.get_passthrough_columns(source),
            keep=self.keep,
            types_only=AUTO not in list_rules(self.rules),
            scale=self.scale,
            needs_distances=self.needs_distances,
        )
        sample = source.table if self.needs_memory and isinstance(source, InMemorySource) else None
        return EncodedSource(source, lambda *arguments: apply_neighbors_metric(self, fit_space(*arguments)), sample)

    def get_passthrough_columns(self, source: DataSource) -> ColumnSelection:
        """Return the columns that the parameters exclude from distances.

        Parameters
        ----------
        source : DataSource
            The source whose column names the parameters refer to.

        Returns
        -------
        column names, indices, boolean mask or None
            The columns in `carry` and, for an oversampler, those in `within`.
        """
        return self.carry

    def make_plan(self, encoded: EncodedSource) -> SamplingPlan:
        """Decide which rows to keep and to generate, without building the output.

        Parameters
        ----------
        encoded : EncodedSource
            The result of `encode_source`.

        Returns
        -------
        SamplingPlan
            A plan that can be executed in memory, on a stream or on Spark.
        """
        check_classes(encoded.source.classes, encoded.source.row_count)
        self.fallbacks_: list[str] = []
        strategy = self.sampling_strategy
        if callable(strategy):
            strategy = strategy(encoded.in_memory_source.labels.y)
        plan = self._build_plan(encoded, strategy, RandomStream.from_seed(self.random_state))
        self.identifiers_ = encoded.identifiers
        return plan

    def check_streaming_support(self) -> None:
        """Check, before any data is read, that this sampler can run on a source that is not in memory.

        Raises
        ------
        ValueError
            If it cannot, or if a parameter is invalid.
        """
        validate_params(self)
        if self.needs_memory:
            raise ValueError(
                f"{type(self).__name__} needs the whole table in memory; it cannot stream or run on Spark."
            )
        if callable(self.sampling_strategy):
            raise ValueError("A callable sampling_strategy needs all labels in memory. Pass a dict or a ratio instead.")

    def _build_plan(self, encoded: EncodedSource, strategy: Any, rng: RandomStream) -> SamplingPlan:
        """Return the plan. `strategy` is `sampling_strategy` or, if that is a callable, its result."""
        raise NotImplementedError

    def _clip_neighbor_count(self, k: int, candidate_count: int) -> int:
        """Return min(k, candidate_count), and record a fallback if that reduces `k`."""
        if candidate_count < k:
            self.fallbacks_.append(f"Too few rows for {k} neighbors, so k is reduced to {candidate_count}.")
        return min(k, candidate_count)


@method
class Sampler(BaseSampler):
    """Base class of oversamplers. A subclass implements `_recipe(minority)`, which returns a `Recipe` for one class.

    Parameters
    ----------
    sampling_strategy : str, float, dict or callable, default="auto"
        The classes to oversample, and their target sizes. A string selects the classes to oversample to the size of
        the largest: "auto" or "not majority", "minority", "not minority", or "all". A float in (0, 1] is the target
        size of the other classes as a fraction of the largest. A dict maps class labels to final row counts. A
        callable takes y and returns such a dict.
    within : column name or index, or list of them, default=None
        Columns that define groups, such as a patient ID. Both parents of a synthetic row belong to the same group.
        These columns are excluded from distances.

    Attributes
    ----------
    sampling_strategy_ : dict
        The number of synthetic rows by class label, before any rows are removed.
    key_indices_ : ndarray of int
        The sorted indices in X of the rows that were selected as seeds.
    key_counts_ : dict
        The number of those rows by class label.
    rules_ : list
        The constraints that the synthetic rows satisfy. Each prints as a sentence.
    space_ : FeatureSpace
        The fitted column types, ranges and scaling with which distances were measured.

    Examples
    --------
    >>> @method
    ... class SafeSMOTE(Sampler):
    ...     k_neighbors: int = setting(5, COUNT)
    ...
    ...     def _recipe(self, minority):
    ...         is_safe = ~minority.is_enemy(minority.neighbors(1).ids[:, 0])
    ...         seeds = minority.seeds_or_all(is_safe, "no row is safe")
    ...         return Recipe(seeds, minority.partners(self.k_neighbors, seeds))
    >>> X, y = [[0.0], [1.5], [2.5], [3.0], [8.0], [9.5]], [0, 0, 0, 0, 1, 1]
    >>> SafeSMOTE(k_neighbors=1, random_state=0).fit_resample(X, y)[1]
    [0, 0, 0, 0, 1, 1, 1, 1]
    """

    sampling_strategy: SamplingStrategy = setting("auto", OVERSAMPLING_STRATEGY)
    within: ColumnSelection = setting(None)

    _sampling_type: ClassVar[str] = "over-sampling"

    def _recipe(self, minority: Minority) -> Recipe:
        """Return the seeds and partners from which one class's synthetic rows are generated."""
        raise NotImplementedError

    def _make_recipes(self, encoded: EncodedSource, minorities: list[Minority]) -> list[Recipe]:
        """Return one recipe per class. Override this to share work between the classes."""
        return [self._recipe(minority) for minority in minorities]

    def _has_fixed_counts(self) -> bool:
        """Return whether each seed generates a fixed number of rows, so that the strategy only selects classes."""
        return False

    def _build_plan(self, encoded: EncodedSource, strategy: Any, rng: RandomStream) -> SamplingPlan:
        minorities = self._make_minorities(encoded, strategy, rng)
        return self._build_oversampling_plan(encoded, minorities, self._make_recipes(encoded, minorities))

    def _make_minorities(self, encoded: EncodedSource, strategy: Any, rng: RandomStream) -> list[Minority]:
        """Load the classes that `strategy` selects for oversampling, and set `sampling_strategy_`."""
        source = encoded.source
        counts = compute_oversampling_counts(strategy, source.classes, source.counts.tolist())
        self.sampling_strategy_ = {source.classes[code]: count for code, count in counts.items()}
        if not self._has_fixed_counts():  # The counts are final, so fail before any search.
            require_output_memory(source, sum(counts.values()))
        # With fixed counts, a class that ties with the largest is oversampled too.
        includes_ties = self._has_fixed_counts() and strategy in ("auto", "minority", "not majority")
        subsets = encoded.load_classes([code for code, count in counts.items() if count or includes_ties])
        group_columns = self._resolve_group_columns(source)
        group_ids = compute_group_ids(subsets[0].parent_rows, group_columns) if subsets and len(group_columns) else None
        minorities = []
        for subset in subsets:
            groups = None if group_ids is None else group_ids[subset.points.row_indices]
            minorities.append(Minority(subset, counts[subset.code], rng.spawn(subset.code), groups))
        return minorities

    def _resolve_group_columns(self, source: DataSource) -> np.ndarray:
        """Return the indices of the columns in `within`."""
        if self.within is None:
            return np.empty(0, int)
        return make_column_mask("within", self.within, source.column_names).nonzero()[0]

    def get_passthrough_columns(self, source: DataSource) -> ColumnSelection:
        if self.within is None:
            return self.carry
        passthrough_mask = make_column_mask("carry", [] if self.carry is None else self.carry, source.column_names)
        return passthrough_mask | make_column_mask("within", self.within, source.column_names)

    def _build_oversampling_plan(
        self, encoded: EncodedSource, minorities: list[Minority], recipes: list[Recipe]
    ) -> SamplingPlan:
        """Apply `within`, missing-rate calibration and constraints to the recipes, and set the fitted attributes."""
        self.space_ = encoded.space
        has_fixed_counts = self._has_fixed_counts()
        # A sampler without distances only duplicates rows, which never combines two groups.
        if self.needs_distances and len(group_columns := self._resolve_group_columns(encoded.source)):
            restricted_recipes = restrict_to_groups(minorities, recipes, group_columns)
            if has_fixed_counts:
                for minority, recipe, restricted in zip(minorities, recipes, restricted_recipes, strict=True):
                    minority.count = minority.count * len(restricted.seeds) // len(recipe.seeds)
            recipes = restricted_recipes
        if has_fixed_counts:
            require_output_memory(encoded.source, sum(minority.count for minority in minorities))
        rules = self._infer_rules(encoded, minorities, recipes) if minorities else None
        if minorities and (vote := minorities[0].category_vote):
            voted_rows = apply_category_vote(vote, minorities[0].original_rows, self.space_, rules)
            for minority in minorities:
                minority.parent_rows = voted_rows
        if not has_fixed_counts and self.space_.has_missing.any():
            recipes = list(map(calibrate_missing_rates, minorities, recipes, strict=True))

        self.sampling_strategy_ |= {minority.label: minority.count for minority in minorities}
        self.fallbacks_ += [message for minority in minorities for message in minority.fallbacks]
        seed_indices = [minority.indices[recipe.seeds] for minority, recipe in zip(minorities, recipes, strict=True)]
        self.key_counts_ = {
            minority.label: len(indices) for minority, indices in zip(minorities, seed_indices, strict=True)
        }
        self.key_indices_ = np.concatenate([np.empty(0, np.int64), *seed_indices])
        self.key_indices_.sort(kind="stable")  # takes linear time, because seeds are usually in order
        synthetic = SyntheticRowPlan(minorities, recipes, rules) if minorities else None
        self.rules_ = synthetic.constraints if synthetic else []
        return SamplingPlan(synthetic=synthetic)

    def _infer_rules(
        self, encoded: EncodedSource, minorities: list[Minority], recipes: list[Recipe]
    ) -> TableRules | None:
        """Return the constraints that `rules` selects, or None if there are none to enforce."""
        entries = list_rules(self.rules)
        if not (self.needs_distances or any(recipe.offsets for recipe in recipes)):
            # Exact copies satisfy whatever could be inferred. The user's rules are still validated.
            entries = [entry for entry in entries if entry != AUTO]
        if not entries:
            return None
        parent_indices = minorities[0].indices
        if len(minorities) > 1:
            parent_indices = np.sort(np.concatenate([minority.indices for minority in minorities]))
        rules = TableRules(entries, encoded.source, encoded.space, minorities[0].original_rows, parent_indices)
        self.fallbacks_ += rules.exemption_notes
        return rules


@method
class UnderSampler(BaseSampler):
    """Base class of undersamplers that reduce classes to target counts.

    A subclass implements `_fate(encoded, counts, stream)`, which returns a row selector. It sets the class variable
    `is_weighted` to True if that selector returns sample weights.

    Parameters
    ----------
    sampling_strategy : str, float, dict or callable, default="auto"
        The classes to undersample, and their target sizes. A keyword selects the classes to reduce to the size of the
        smallest: "auto" or "not minority", "majority", "not majority", or "all". A percentage such as "5%" is the
        target size of all but the smallest class, relative to the largest. A float in (0, 1] is the ratio of the
        smallest class's size to the others' target size. A dict maps class labels to final row counts. A callable
        takes y and returns such a dict.

    Attributes
    ----------
    sampling_strategy_ : dict
        The number of rows to keep by class label, for the targeted classes.

    Examples
    --------
    >>> import numpy as np
    >>> class KeepFirst(UnderSampler):
    ...     def _fate(self, encoded, counts, stream):
    ...         codes = encoded.in_memory_source.labels.codes
    ...         excess = [np.flatnonzero(codes == code)[count:] for code, count in counts.items()]
    ...         return make_drop_selector(np.sort(np.concatenate(excess)))
    >>> KeepFirst().fit_resample([[0], [1], [2], [3]], [0, 0, 0, 1])
    ([[0], [3]], [0, 1])
    """

    sampling_strategy: SamplingStrategy = setting("auto", UNDERSAMPLING_STRATEGY)

    is_selection_only = True
    is_weighted: ClassVar[bool] = False
    _sampling_type: ClassVar[str] = "under-sampling"

    def _fate(self, encoded: EncodedSource, counts: dict[int, int], stream: RandomStream) -> RowSelector:
        """Return the row selector: a function from a chunk of the input to the rows of it to keep.

        `counts` maps the code (the index in `encoded.source.classes`) of each class to reduce to its target row
        count. `stream` is the random stream.
        """
        raise NotImplementedError

    def _build_plan(self, encoded: EncodedSource, strategy: Any, rng: RandomStream) -> SamplingPlan:
        counts = self._resolve_target_counts(encoded.source, strategy)
        return SamplingPlan(self._fate(encoded, counts, rng), is_weighted=self.is_weighted)

    def _resolve_target_counts(self, source: DataSource, strategy: Any) -> dict[int, int]:
        """Set `sampling_strategy_`, and return the target count by class code for the classes that lose rows."""
        counts = compute_undersampling_counts(strategy, source.classes, source.counts.tolist())
        self.sampling_strategy_ = {source.classes[code]: count for code, count in counts.items()}
        return {code: count for code, count in counts.items() if count < source.counts[code]}


@method
class Cleaner(BaseSampler):
    """Base class of samplers that remove every row that fails a criterion, however many that is.

    A subclass implements `_dropped(encoded, codes, stream)`, which returns the indices of those rows. A class that
    would lose all its rows is left unchanged, with a warning.

    Parameters
    ----------
    sampling_strategy : str, list or callable, default="auto"
        The classes from which rows may be removed: "auto" or "not minority", "majority", "not majority", "all", or
        a list of class labels. A callable takes y and returns such a list.

    Attributes
    ----------
    sampling_strategy_ : dict
        The keys are the labels of the targeted classes. As in imbalanced-learn, each value is the size of the
        smallest class, which does not limit the number of rows removed.

    Examples
    --------
    >>> import numpy as np
    >>> class DropNegative(Cleaner):
    ...     def _dropped(self, encoded, codes, stream):
    ...         source = encoded.in_memory_source
    ...         is_negative = source.table.to_values(encoded.space.encodings)[:, 0] < 0
    ...         return np.flatnonzero(is_negative & np.isin(source.labels.codes, codes))
    >>> DropNegative().fit_resample([[-1.0], [1.0], [2.0], [-3.0]], [0, 0, 0, 1])
    ([[1.0], [2.0], [-3.0]], [0, 0, 1])
    """

    sampling_strategy: str | Sequence[Any] | Callable[[Any], Any] = setting("auto", CLEANING_STRATEGY)

    is_selection_only = True
    needs_memory = True
    _sampling_type: ClassVar[str] = "clean-sampling"

    def _dropped(self, encoded: EncodedSource, codes: list[int], stream: RandomStream) -> np.ndarray:
        """Return the ascending indices in X of the rows to remove.

        They must belong to the classes in `codes`, which are indices into `encoded.source.classes`. `stream` is the
        random stream.
        """
        raise NotImplementedError

    def _build_plan(self, encoded: EncodedSource, strategy: Any, rng: RandomStream) -> SamplingPlan:
        source = encoded.source
        dropped_indices, dropped_codes = self._find_rows_to_drop(encoded, strategy, rng)
        loses_all_rows = np.bincount(dropped_codes, minlength=len(source.classes)) == source.counts
        self.fallbacks_ += [
            f"Class {source.classes[code]!r} would lose all its rows, because it overlaps other classes, so it is "
            "left unchanged."
            for code in loses_all_rows.nonzero()[0]
        ]
        return SamplingPlan(make_drop_selector(dropped_indices[~loses_all_rows[dropped_codes]]))

    def _find_rows_to_drop(
        self, encoded: EncodedSource, strategy: Any, rng: RandomStream
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return the row indices from `_dropped`, and those rows' class codes."""
        dropped_indices = self._dropped(encoded, self._resolve_target_classes(encoded.source, strategy), rng)
        return dropped_indices, encoded.in_memory_source.labels.codes[dropped_indices]

    def _resolve_target_classes(self, source: DataSource, strategy: Any) -> list[int]:
        """Set `sampling_strategy_`, and return the codes of the classes to clean."""
        counts = source.counts.tolist()
        codes = select_class_codes(strategy, source.classes, counts, "not minority")
        self.sampling_strategy_ = {source.classes[code]: min(counts) for code in codes}
        return codes
