"""Borderline-SMOTE: SMOTE from the minority rows near the class boundary."""

import numpy as np

from cmote.base import (
    NEIGHBORS,
    EncodedSource,
    Minority,
    NeighborLists,
    NeighborsLike,
    Recipe,
    get_neighbor_count,
    make_neighbors_property,
    method,
    one_of,
    setting,
)
from cmote.over_sampling._smote import SMOTE


@method
class BorderlineSMOTE(SMOTE):
    """Oversample like SMOTE, using only borderline rows as seeds.

    A minority row is borderline ("in danger") if at least half, but not all, of its `m_neighbors` nearest neighbors
    belong to other classes. If no row is borderline, every row is a seed, with a warning.

    Parameters
    ----------
    m_neighbors : int or neighbors estimator, default=10
        Number of nearest neighbors of any class that determine whether a row is borderline. An estimator is read as
        for `k_neighbors`.
    kind : {"borderline-1", "borderline-2"}, default="borderline-1"
        With "borderline-1", partners are same-class neighbors. With "borderline-2", they are neighbors of any class,
        and a step toward another class goes at most halfway.

    Attributes
    ----------
    in_danger_ : dict of {label: ndarray}
        Indices in X of the borderline rows of each oversampled class that has any.
    in_danger_indices : dict of {label: ndarray}
        imbalanced-learn's name for `in_danger_`.
    nn_m_ : estimator
        Unfitted neighbors estimator equivalent to `m_neighbors`, for compatibility with imbalanced-learn.

    References
    ----------
    .. [1] Han, Wang and Mao, ICIC 2005.

    Examples
    --------
    >>> from cmote import BorderlineSMOTE
    >>> X, y = [[0], [1], [2], [3], [4], [5], [7], [9], [10]], [0, 0, 0, 0, 0, 1, 1, 1, 1]
    >>> BorderlineSMOTE(m_neighbors=3, k_neighbors=2).fit(X, y).key_indices_.tolist()
    [5]
    """

    m_neighbors: NeighborsLike = setting(10, NEIGHBORS)
    kind: str = setting("borderline-1", one_of("borderline-1", "borderline-2"))

    nn_m_ = make_neighbors_property("m_neighbors")

    # A property, because scikit-learn forbids fit to set a public attribute without a trailing underscore.
    @property
    def in_danger_indices(self) -> dict[object, np.ndarray]:
        """Indices in X of the borderline rows, by class label."""
        return self.in_danger_

    def _make_recipes(self, encoded: EncodedSource, minorities: list[Minority]) -> list[Recipe]:
        """Reset `in_danger_` and return one recipe per class."""
        self.in_danger_: dict[object, np.ndarray] = {}
        return super()._make_recipes(encoded, minorities)

    def _recipe(self, minority: Minority) -> Recipe:
        """Return a recipe whose seeds are the borderline rows, and record those in `in_danger_`."""
        k = get_neighbor_count(self.k_neighbors)
        m = get_neighbor_count(self.m_neighbors)
        allows_other_class_partners = self.kind == "borderline-2"
        neighbor_indices = minority.neighbors(max(m, k) if allows_other_class_partners else m).ids
        is_other_class = minority.is_enemy(neighbor_indices)

        m = min(m, neighbor_indices.shape[1])  # a small table has fewer than m neighbors
        other_class_counts = is_other_class[:, :m].sum(axis=1)
        is_borderline = (2 * other_class_counts >= m) & (other_class_counts < m)
        if is_borderline.any():
            self.in_danger_[minority.label] = minority.indices[is_borderline]
        seeds = minority.seeds_or_all(is_borderline, "no row is borderline (in danger)")
        if not allows_other_class_partners:
            return Recipe(seeds, minority.partners(k, seeds))

        # A recipe numbers the rows of the class first, and the other-class partners after them.
        neighbor_indices = neighbor_indices[seeds, :k]
        is_other_class = is_other_class[seeds, :k]
        partners = minority.indices.searchsorted(neighbor_indices)
        other_class_indices, inverse = np.unique(neighbor_indices[is_other_class], return_inverse=True)
        partners[is_other_class] = minority.row_count + inverse
        return Recipe(
            seeds,
            NeighborLists.from_matrix(partners),
            other_class_indices=other_class_indices,
            ignores_class_bounds=True,
        )
