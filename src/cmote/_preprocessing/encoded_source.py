"""A data source together with its lazily fitted feature space: the input of every sampling plan."""

from collections.abc import Callable, Hashable, Sequence
from functools import cached_property
from typing import Any

import numpy as np

from cmote._neighbors.distance import PointSet
from cmote._preprocessing.class_subset import ClassSubset
from cmote._preprocessing.feature_space import FeatureSpace
from cmote._tables.base import Table
from cmote._tables.source import DataSource, InMemorySource
lazy from cmote._preprocessing.one_hot_embedding import OneHotEmbedding


class EncodedSource:
    """The rows that a sampler resamples, with their coordinates in the feature space.

    The sampler hooks `_fate` and `_dropped` receive one. Everything is computed on first use and then cached.

    Parameters
    ----------
    source : DataSource
        The labeled rows.
    fit_space : callable
        Returns the `FeatureSpace` for `source` and a table that provides the category vocabularies.
    sample : Table, default=None
        The table that provides the vocabularies. By default it is the first rows that are loaded or, if the space is
        needed before that, the whole table.

    Examples
    --------
    >>> from cmote._tables.dispatch import open_table
    >>> from cmote._tables.labels import EncodedLabels
    >>> from cmote._utils.parallel import ThreadPool
    >>> source = InMemorySource(open_table([[2.0], [3.0], [6.0]]), EncodedLabels([0, 0, 1]), ThreadPool(1))
    >>> EncodedSource(source, FeatureSpace.fit).to_matrix().tolist()
    [[0.0], [0.25], [1.0]]
    """

    def __init__(
        self,
        source: DataSource,
        fit_space: Callable[[DataSource, Table], FeatureSpace],
        sample: Table | None = None,
    ) -> None:
        self.source = source
        self._fit_space = fit_space
        self._sample = sample
        self._space: FeatureSpace | None = None
        self._loaded_classes: dict[tuple[int, ...], list[ClassSubset]] = {}

    @property
    def in_memory_source(self) -> InMemorySource:
        """The source, for a sampler that requires the whole table in memory."""
        assert isinstance(self.source, InMemorySource)
        return self.source

    @property
    def space(self) -> FeatureSpace:
        """The feature space, which is fitted on first access."""
        if self._space is None:
            sample = self.in_memory_source.table if self._sample is None else self._sample
            self._space = self._fit_space(self.source, sample)
        return self._space

    @property
    def identifiers(self) -> list[Hashable]:
        """The names of the detected identifier columns; empty if the space has not been fitted."""
        if self._space is None:
            return []
        return [self._space.column_names[index] for index in self._space.is_identifier.nonzero()[0].tolist()]

    @cached_property
    def points(self) -> PointSet:
        """The coordinates of all rows of an in-memory source, with their row indices as ids."""
        indices = np.arange(self.source.row_count)
        values = self.in_memory_source.table.to_values(self.space.encodings)
        return PointSet(self.space.encode_for_search(values), indices, indices)

    def to_matrix(self) -> Any:
        """Return all rows of an in-memory source as a matrix for scikit-learn estimators.

        Returns
        -------
        matrix : ndarray or CSR array of shape (n_samples, n_coordinates)
            Scaled numeric columns, missing-value indicators and one-hot encoded categories.
        """
        return OneHotEmbedding(self.space, self.points.values).transform(self.points.values)

    def load_rows(self, indices: np.ndarray) -> Table:
        """Load some rows into memory.

        Parameters
        ----------
        indices : ndarray of shape (n_rows,)
            Ascending row indices.

        Returns
        -------
        rows : Table
            The rows at `indices`.
        """
        rows = self.source.load_rows(indices)
        if self._sample is None:
            self._sample = rows
        return rows

    def with_vocabulary_from(self, sample: Table) -> EncodedSource:
        """Return the same source with a new feature space, whose fitting takes further scans.

        Parameters
        ----------
        sample : Table
            The rows that provide the category vocabularies. Distances from these rows are exact.

        Returns
        -------
        encoded : EncodedSource
            A new instance with nothing cached.
        """
        return EncodedSource(self.source, self._fit_space, sample)

    def load_classes(self, codes: Sequence[int]) -> list[ClassSubset]:
        """Load all rows of some classes into memory.

        Parameters
        ----------
        codes : sequence of int
            Indices into `source.classes`.

        Returns
        -------
        subsets : list of ClassSubset
            One per code. They share one `parent_rows` table.
        """
        key = tuple(codes)
        if key not in self._loaded_classes:
            source_indices, row_codes, parent_rows = self.source.load_classes(codes)
            if self._sample is None:
                self._sample = parent_rows
            coordinates = self.space.encode_for_search(parent_rows.to_values(self.space.encodings))
            subsets = []
            for code in codes:
                rows = (row_codes == code).nonzero()[0]
                points = PointSet(coordinates, rows, np.arange(len(rows)))
                subsets.append(ClassSubset(self.source, self.space, code, source_indices[rows], parent_rows, points))
            self._loaded_classes[key] = subsets
        return self._loaded_classes[key]
