"""ADASYN: adaptive synthetic sampling."""

from cmote.base import (
    NEIGHBORS,
    Minority,
    NeighborsLike,
    Recipe,
    Sampler,
    get_neighbor_count,
    make_neighbors_property,
    method,
    setting,
)


@method
class ADASYN(Sampler):
    """Oversample like SMOTE, with more synthetic rows near other classes.

    Each minority row is the seed of a number of synthetic rows that is proportional to the number of other-class
    rows among its `n_neighbors` nearest neighbors. If no row has such a neighbor, every row is a seed, with a
    warning.

    Parameters
    ----------
    n_neighbors : int or neighbors estimator, default=5
        Number of nearest neighbors of any class that determine a seed's weight, and also the number of nearest
        same-class neighbors from which its partner is drawn. An estimator such as ``NearestNeighbors`` supplies its
        metric (Euclidean or cosine) and its ``n_neighbors``, which includes the row itself.

    Attributes
    ----------
    nn_ : estimator
        Unfitted neighbors estimator equivalent to `n_neighbors`, for compatibility with imbalanced-learn.

    References
    ----------
    .. [1] He, Bai, Garcia and Li, IJCNN 2008.

    Examples
    --------
    Only row 7 has a nearest neighbor of the other class, so it is the seed of all four synthetic rows.

    >>> from cmote import ADASYN
    >>> X, y = [[0], [1], [2], [3], [4], [5], [6], [7], [20], [21]], [0, 0, 0, 0, 0, 0, 0, 1, 1, 1]
    >>> ADASYN(n_neighbors=1).fit(X, y).parents_[:, 0].tolist()
    [7, 7, 7, 7]
    """

    n_neighbors: NeighborsLike = setting(5, NEIGHBORS)

    nn_ = make_neighbors_property("n_neighbors")

    def _recipe(self, minority: Minority) -> Recipe:
        """Return a recipe that weights each seed by its number of other-class neighbors."""
        k = get_neighbor_count(self.n_neighbors)
        other_class_counts = minority.is_enemy(minority.neighbors(k).ids).sum(axis=1)
        seeds = minority.seeds_or_all(other_class_counts > 0, "no row has a neighbor of another class")
        weights = other_class_counts[seeds] if other_class_counts.any() else None
        return Recipe(seeds, minority.partners(k, seeds), weights)
