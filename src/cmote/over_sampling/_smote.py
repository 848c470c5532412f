"""SMOTE: the synthetic minority oversampling technique."""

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
class SMOTE(Sampler):
    """Oversample by interpolating between each minority row and its nearest same-class neighbors.

    A synthetic row lies at a random point on the segment from a minority row (the seed) to one of the seed's
    `k_neighbors` nearest rows of the same class (the partner). Every minority row is a seed about equally often.
    Categorical columns are copied from the nearer of the two, and missing values are accepted.

    Parameters
    ----------
    k_neighbors : int or neighbors estimator, default=5
        Number of nearest same-class neighbors from which a seed's partner is drawn. It is reduced, with a warning,
        for a class that has too few rows. An estimator such as ``NearestNeighbors`` supplies its metric (Euclidean
        or cosine) and its ``n_neighbors``, which includes the row itself.

    Attributes
    ----------
    nn_k_ : estimator
        Unfitted neighbors estimator equivalent to `k_neighbors`, for compatibility with imbalanced-learn.

    References
    ----------
    .. [1] Chawla, Bowyer, Hall and Kegelmeyer, JAIR 16, 2002.

    Examples
    --------
    >>> from cmote import SMOTE
    >>> X, y = [[0], [1], [2], [3], [10], [20]], ["a", "a", "a", "a", "b", "b"]
    >>> X_resampled, y_resampled = SMOTE(k_neighbors=1, random_state=0).fit_resample(X, y)
    >>> y_resampled[6:]
    ['b', 'b']
    >>> all(10 <= value <= 20 for (value,) in X_resampled[6:])
    True
    """

    k_neighbors: NeighborsLike = setting(5, NEIGHBORS)

    nn_k_ = make_neighbors_property("k_neighbors")

    def _recipe(self, minority: Minority) -> Recipe:
        """Return a recipe in which every row is a seed, and its nearest same-class neighbors are its partners."""
        seeds = minority.all_indices
        return Recipe(seeds, minority.partners(get_neighbor_count(self.k_neighbors), seeds))
