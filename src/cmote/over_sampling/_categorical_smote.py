"""SMOTE-NC and SMOTE-N, in which the neighbors of a synthetic row's nearer parent vote on its categories."""

from copy import copy
from dataclasses import field, replace
from typing import Any

import numpy as np

from cmote._neighbors.distance import DistanceMetric
from cmote._preprocessing.column_statistics import map_reduce
from cmote._sampling.category_vote import CategoryVote
from cmote._tables.dense import densify
from cmote._tables.source import Chunk
from cmote._utils.param_validation import ColumnSelection
from cmote.base import EncodedSource, Minority, NeighborLists, Recipe, get_neighbor_count, method
from cmote.over_sampling._smote import SMOTE


@method
class BaseCategoricalSMOTE(SMOTE):
    """Base class of the SMOTE variants that choose categories by a vote of the nearest same-class neighbors.

    The vote is held once per minority row. Its result replaces that row's categories in the table of parent rows,
    from which a synthetic row then copies the categories of its nearer parent.
    """

    def _find_voters(self, encoded: EncodedSource, minorities: list[Minority]) -> list[np.ndarray]:
        """Return, for each class, the nearest same-class neighbors of its rows, of shape (n_class_rows, k)."""
        k = get_neighbor_count(self.k_neighbors)
        return [minority.find_partner_indices(k, minority.all_indices) for minority in minorities]

    def _make_recipes(self, encoded: EncodedSource, minorities: list[Minority]) -> list[Recipe]:
        """Hold the vote on the categories of the parent rows, and return SMOTE's recipes."""
        if not minorities:
            return []
        parent_rows = minorities[0].parent_rows
        space = encoded.space
        voters_by_class = self._find_voters(encoded, minorities)
        # Skip the 0/1 columns of a sparse table, which may be too many to densify.
        columns = (space.is_categorical & ~(space.is_binary & parent_rows.is_sparse)).nonzero()[0]
        source_rows = np.empty((parent_rows.row_count, len(columns)), np.int64)
        for minority, voters in zip(minorities, voters_by_class, strict=True):
            votes = _select_dense_columns(minority.values, columns)[voters]  # (n_class_rows, k, n_columns)
            agreement_counts: Any = sum(votes == votes[:, [voter]] for voter in range(voters.shape[1]))
            if self.rules is not None:  # one neighbor supplies all columns, so no new combination arises
                agreement_counts = np.sum(agreement_counts, axis=2, keepdims=True)
            winners = np.take_along_axis(voters, agreement_counts.argmax(axis=1), 1)
            source_rows[minority.points.row_indices] = minority.points.row_indices[winners]
        for minority in minorities:
            minority.category_vote = CategoryVote(columns, source_rows)
        return [
            Recipe(minority.all_indices, NeighborLists.from_matrix(voters))
            for minority, voters in zip(minorities, voters_by_class, strict=True)
        ]


@method
class SMOTENC(BaseCategoricalSMOTE):
    """Oversample a table of numeric and categorical columns with SMOTE-NC.

    Numeric columns are interpolated as in SMOTE. The categories are chosen by a vote of the `k_neighbors` nearest
    same-class neighbors of the nearer parent. With ``rules="auto"``, all of them come from the one neighbor that
    agrees most with the others, so that no new combination of categories arises. With ``rules=None``, each column is
    voted on separately, as in the paper.

    Parameters
    ----------
    categorical_features : "auto", "all", column name or index, list of them, or boolean mask, default="auto"
        Columns to treat as categorical in addition to text and categorical columns, which are detected. It may be
        passed by position.
    categorical_encoder : object, default=None
        Ignored, because categories are compared without encoding. Accepted for compatibility with imbalanced-learn.

    Attributes
    ----------
    categorical_features_ : ndarray of shape (n_categorical_features,)
        Indices of the categorical columns, including 0/1 columns.
    continuous_features_ : ndarray of shape (n_continuous_features,)
        Indices of the interpolated columns.

    References
    ----------
    .. [1] Chawla, Bowyer, Hall and Kegelmeyer, JAIR 16, 2002, section 6.1.

    Examples
    --------
    >>> from cmote import SMOTENC
    >>> X, y = [[0, 7]] * 9 + [[10, 1], [11, 1], [12, 1], [13, 2]], [0] * 9 + [1] * 4
    >>> X_resampled, _ = SMOTENC([1], k_neighbors=3, random_state=0).fit_resample(X, y)
    >>> {category for _, category in X_resampled[13:]}
    {1}
    """

    categorical_features: ColumnSelection = field(default="auto", kw_only=False)
    categorical_encoder: object = None

    @property
    def categorical_features_(self) -> np.ndarray:
        """Indices of the categorical columns, including 0/1 columns."""
        return self.space_.is_categorical.nonzero()[0]

    @property
    def continuous_features_(self) -> np.ndarray:
        """Indices of the interpolated columns."""
        return self.space_.is_interpolated.nonzero()[0]


@method
class SMOTEN(BaseCategoricalSMOTE):
    """Oversample a table of categorical columns with SMOTE-N.

    Neighbors are found with the value difference metric: two categories are close if their rows have a similar class
    distribution. The categories of a synthetic row are chosen by a vote of the `k_neighbors` nearest same-class
    neighbors of its nearer parent. With ``rules="auto"``, all of them come from the one neighbor that agrees most with
    the others, so that no new combination of categories arises. With ``rules=None``, each column is voted on
    separately, as in the paper.

    Parameters
    ----------
    categorical_encoder : object, default=None
        Ignored, because categories are compared without encoding. Accepted, also by position, for compatibility with
        imbalanced-learn.
    categorical_features : "auto", "all", column name or index, list of them, or boolean mask, default="all"
        Columns to treat as categorical.

    References
    ----------
    .. [1] Chawla, Bowyer, Hall and Kegelmeyer, JAIR 16, 2002, section 6.2.

    Examples
    --------
    >>> from cmote import SMOTEN
    >>> X = [["dog", "big"]] * 6 + [["cat", "small"], ["cat", "small"], ["cat", "small"], ["cat", "big"]]
    >>> X_resampled, _ = SMOTEN(k_neighbors=3, random_state=0).fit_resample(X, [0] * 6 + [1] * 4)
    >>> X_resampled[10:]
    [['cat', 'small'], ['cat', 'small']]
    """

    categorical_encoder: object = field(default=None, kw_only=False)
    categorical_features: ColumnSelection = "all"

    def _find_voters(self, encoded: EncodedSource, minorities: list[Minority]) -> list[np.ndarray]:
        """Return, for each class, the nearest same-class neighbors of its rows under the value difference metric."""
        coordinates = _compute_class_frequencies(encoded, minorities[0].points.values)
        dimension_count = coordinates.shape[1]
        metric = DistanceMetric(np.ones(dimension_count), np.zeros(dimension_count, bool), 1.0)
        embedded_minorities = [copy(minority) for minority in minorities]
        for minority in embedded_minorities:
            minority.space = replace(minority.space, metric=metric)
            minority.points = minority.points._replace(values=coordinates)
        return super()._find_voters(encoded, embedded_minorities)


def _select_dense_columns(matrix: Any, columns: np.ndarray) -> np.ndarray:
    """Return the `columns` of a dense or sparse matrix as a dense array."""
    return densify(matrix[:, columns])


def _compute_class_frequencies(encoded: EncodedSource, encoded_rows: np.ndarray) -> np.ndarray:
    """Return P(class | category), counted over the whole source, for each cell of `encoded_rows`.

    The result has one row per input row and, for each feature, one column per class (a single column if there are two
    classes). Euclidean distance between these rows is the value difference metric.
    """
    space = encoded.space
    class_count = len(encoded.source.classes)
    columns = (~space.is_passthrough).nonzero()[0]
    factorized = [np.unique(codes, return_inverse=True) for codes in _select_dense_columns(encoded_rows, columns).T]

    def count_categories(chunk: Chunk) -> list[np.ndarray]:
        """Return, for each column, the flattened (n_categories, n_classes) table of the chunk's row counts."""
        chunk_codes = _select_dense_columns(space.encode(chunk.to_values(space.encodings)), columns)
        counts = []
        for (categories, _), codes in zip(factorized, chunk_codes.T, strict=True):
            indices = categories.searchsorted(codes).clip(max=len(categories) - 1)
            is_known = categories[indices] == codes
            counts.append(np.bincount(indices * class_count + chunk.codes, is_known, len(categories) * class_count))
        return counts

    def add_counts(first: list[np.ndarray], second: list[np.ndarray]) -> list[np.ndarray]:
        return list(map(np.add, first, second, strict=True))

    column_counts = map_reduce(encoded.source, "Counting values", count_categories, add_counts)
    first_class = 1 if class_count == 2 else 0  # of two frequencies, one determines the other
    frequencies = []
    for counts, (_, category_indices) in zip(column_counts, factorized, strict=True):
        row_counts = counts.reshape(-1, class_count)[category_indices]
        frequencies.append(row_counts[:, first_class:] / row_counts.sum(axis=1, keepdims=True))
    return np.hstack(frequencies)
