"""SMOTE followed by a cleaning sampler: SMOTE-ENN and SMOTE-Tomek."""

from dataclasses import replace

from cmote._sampling.in_memory_executor import ResampleResult, execute_plan
from cmote._sampling.neighbors_params import apply_neighbors_metric
from cmote._tables.column_selection import merge_column_selections
from cmote._tables.source import InMemorySource
from cmote._utils.estimator import get_param_defaults
from cmote._utils.param_validation import convert_sampler, optional_instance_of
from cmote.base import NEIGHBORS, Cleaner, EncodedSource, NeighborsLike, Sampler, method, setting
from cmote.over_sampling._smote import SMOTE
from cmote.under_sampling._edited_nearest_neighbours import EditedNearestNeighbours
from cmote.under_sampling._tomek_links import TomekLinks

_COLUMN_SELECTION_PARAMS = frozenset({"carry", "categorical_features", "keep", "within"})


@method
class BaseSMOTECleaner(Sampler):
    """Base class of the samplers that run SMOTE and then a cleaner, in the same feature space.

    Parameters
    ----------
    k_neighbors : int or neighbors estimator, default=5
        Number of nearest same-class neighbors from which SMOTE draws a seed's partner.
    smote : SMOTE, default=None
        The oversampler: a ``SMOTE``, one of its subclasses, or imbalanced-learn's ``SMOTE``. Its non-default
        parameters take precedence over this sampler's, except that column selections such as `carry` are merged. If
        None, a ``SMOTE`` with this sampler's parameters is used.

    Attributes
    ----------
    smote_ : SMOTE
        The oversampler that was used.
    """

    k_neighbors: NeighborsLike = setting(5, NEIGHBORS)
    smote: SMOTE | None = setting(None, optional_instance_of(SMOTE))

    needs_memory = True

    def resample_source(self, source: InMemorySource) -> ResampleResult:
        """Oversample `source`, and then clean the result.

        Parameters
        ----------
        source : InMemorySource
            The table and its labels.

        Returns
        -------
        ResampleResult
            The original and synthetic rows that the cleaner kept.
        """
        self.smote_ = smote = self._make_smote(source)
        encoded = smote.encode_source(source)
        # Accessed before planning, so that it is fitted on all rows: the cleaner compares all classes.
        space = encoded.space
        oversampled = execute_plan(smote.make_plan(encoded), source)
        del encoded  # frees the encoded rows before the cleaner allocates its own

        cleaner = self._make_cleaner()
        oversampled_source = oversampled.to_source(source)
        plan = cleaner.make_plan(EncodedSource(oversampled_source, lambda *_: apply_neighbors_metric(cleaner, space)))
        cleaned = execute_plan(plan, oversampled_source)
        cleaner.sample_indices_ = cleaned.source_indices

        self.sampling_strategy_ = smote.sampling_strategy_
        self.key_indices_ = smote.key_indices_
        self.key_counts_ = smote.key_counts_
        self.identifiers_ = smote.identifiers_
        self.rules_ = smote.rules_
        self.space_ = smote.space_
        self.fallbacks_ = smote.fallbacks_ + cleaner.fallbacks_
        return oversampled.compose(cleaned)

    def _make_cleaner(self) -> Cleaner:
        """Return the unfitted cleaner, after storing it in the subclass's fitted attribute."""
        raise NotImplementedError

    def _make_smote(self, source: InMemorySource) -> Sampler:
        """Return an unfitted copy of `smote`, with this sampler's parameters in place of its defaults."""
        smote_defaults = get_param_defaults(SMOTE)
        outer_params = {name: value for name, value in self.get_changed_params().items() if name in smote_defaults}
        if self.smote is None:
            return SMOTE(**outer_params)
        smote = convert_sampler(self.smote, SMOTE)
        inner_params = smote.get_changed_params()
        for name in outer_params.keys() & inner_params.keys() & _COLUMN_SELECTION_PARAMS:
            inner_params[name] = merge_column_selections(
                name, outer_params[name], inner_params[name], source.table.column_names
            )
        return replace(smote, **outer_params | inner_params)


@method
class SMOTEENN(BaseSMOTECleaner):
    """Oversample with SMOTE, then clean with edited nearest neighbors.

    By default, every original or synthetic row that has a row of another class among its three nearest neighbors is
    removed. `removed_indices_` refers to SMOTE's output, so indices below ``len(X)`` are original rows. The table must
    fit in memory.

    Parameters
    ----------
    enn : EditedNearestNeighbours, default=None
        The cleaner, from this library or imbalanced-learn. None means
        ``EditedNearestNeighbours(sampling_strategy="all")``.

    Attributes
    ----------
    enn_ : EditedNearestNeighbours
        The cleaner that was used.

    References
    ----------
    .. [1] Batista, Prati and Monard, SIGKDD Explorations 6(1), 2004.

    Examples
    --------
    Row 5 belongs to the majority but lies next to the minority, so it is removed.

    >>> from cmote import SMOTEENN
    >>> X, y = [[0.0], [1.0], [2.0], [3.0], [4.0], [24.0], [20.0], [20.5], [21.0]], [0] * 6 + [1] * 3
    >>> SMOTEENN(k_neighbors=2, random_state=0).fit(X, y).removed_indices_.tolist()
    [5]
    """

    enn: EditedNearestNeighbours | None = setting(None, optional_instance_of(EditedNearestNeighbours))

    def _make_cleaner(self) -> Cleaner:
        enn = self.enn or EditedNearestNeighbours(sampling_strategy="all")
        self.enn_ = convert_sampler(enn, EditedNearestNeighbours)
        return self.enn_


@method
class SMOTETomek(BaseSMOTECleaner):
    """Oversample with SMOTE, then remove Tomek links.

    A Tomek link is a pair of rows of different classes that are each other's nearest neighbor. By default both rows
    are removed. `removed_indices_` refers to SMOTE's output, so indices below ``len(X)`` are original rows. The table
    must fit in memory.

    Parameters
    ----------
    tomek : TomekLinks, default=None
        The cleaner, from this library or imbalanced-learn. Its ``sampling_strategy`` selects the classes from which
        rows are removed. None means ``TomekLinks(sampling_strategy="all")``.

    Attributes
    ----------
    tomek_ : TomekLinks
        The cleaner that was used.

    References
    ----------
    .. [1] Batista, Prati and Monard, SIGKDD Explorations 6(1), 2004.

    Examples
    --------
    >>> from cmote import SMOTETomek
    >>> X, y = [[0.0], [1.0], [2.0], [9.99], [10.0], [20.0], [21.0]], [0, 0, 0, 0, 1, 1, 1]
    >>> SMOTETomek(k_neighbors=1, random_state=0).fit(X, y).removed_indices_.tolist()
    [3, 4]
    """

    tomek: TomekLinks | None = setting(None, optional_instance_of(TomekLinks))

    def _make_cleaner(self) -> Cleaner:
        self.tomek_ = convert_sampler(self.tomek or TomekLinks(sampling_strategy="all"), TomekLinks)
        return self.tomek_
