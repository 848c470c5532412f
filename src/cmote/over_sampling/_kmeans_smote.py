"""K-means SMOTE: SMOTE within the clusters in which the minority class is frequent."""

from typing import Any

import numpy as np
lazy from sklearn.cluster import MiniBatchKMeans

from cmote._utils.estimator import clone_with_seed
from cmote._utils.param_validation import ESTIMATOR
from cmote._utils.thread_limits import limit_to_one_thread
from cmote.base import (
    COUNT,
    NEIGHBORS,
    NON_NEGATIVE,
    NONE,
    EncodedSource,
    Minority,
    NeighborLists,
    NeighborsLike,
    RandomStream,
    Recipe,
    SamplingPlan,
    get_neighbor_count,
    method,
    one_of,
    setting,
)
from cmote.over_sampling._smote import SMOTE

_DEFAULT_CLUSTER_COUNT = 8


@method
class KMeansSMOTE(SMOTE):
    """Cluster the table, then oversample with SMOTE within the clusters in which the minority class is frequent.

    A cluster is used if the class makes up at least `cluster_balance_threshold` of it and has more than `k_neighbors`
    rows in it. Clusters in which the class has a low density receive more synthetic rows. If no cluster qualifies,
    SMOTE runs on the whole class, with a warning. The table must fit in memory.

    Parameters
    ----------
    k_neighbors : int or neighbors estimator, default=2
        Number of nearest same-class neighbors in the same cluster from which a seed's partner is drawn. An estimator
        such as ``NearestNeighbors`` supplies its metric (Euclidean or cosine) and its ``n_neighbors``, which includes
        the row itself.
    kmeans_estimator : int or estimator, default=None
        A clusterer with ``fit_predict``, or the number of clusters for ``MiniBatchKMeans``. None means 8 clusters.
    cluster_balance_threshold : "auto" or float, default="auto"
        Smallest fraction of a cluster that must belong to the class. "auto" is the class's fraction of the table.
    density_exponent : "auto" or float, default="auto"
        A cluster's weight is the dispersion of the class's rows in it to this power, divided by their number. "auto"
        is the number of encoded columns.

    Attributes
    ----------
    kmeans_estimator_ : estimator
        The fitted clusterer.

    References
    ----------
    .. [1] Douzas, Bacao and Last, Information Sciences 465, 2018.

    Examples
    --------
    Row 6 lies in the majority's cluster, so it is not a seed.

    >>> from cmote import KMeansSMOTE
    >>> X, y = [[0], [1], [2], [3], [4], [5], [2.5], [20], [21], [22]], [0] * 6 + [1] * 4
    >>> KMeansSMOTE(kmeans_estimator=2, random_state=0).fit(X, y).key_indices_.tolist()
    [7, 8, 9]
    """

    k_neighbors: NeighborsLike = setting(2, NEIGHBORS)
    kmeans_estimator: Any = setting(None, NONE | COUNT | ESTIMATOR)
    cluster_balance_threshold: float | str = setting("auto", one_of("auto") | NON_NEGATIVE)
    density_exponent: float | str = setting("auto", one_of("auto") | NON_NEGATIVE)

    needs_memory = True

    def _build_plan(self, encoded: EncodedSource, strategy: Any, rng: RandomStream) -> SamplingPlan:
        """Cluster the whole table once, and return the plan that oversamples each class within its clusters."""
        minorities = self._make_minorities(encoded, strategy, rng)
        matrix = encoded.to_matrix()
        clusterer = self.kmeans_estimator
        if not hasattr(clusterer, "fit"):
            clusterer = MiniBatchKMeans(min(clusterer or _DEFAULT_CLUSTER_COUNT, encoded.source.row_count))
        self.kmeans_estimator_ = clone_with_seed(clusterer, rng)
        with limit_to_one_thread("openmp"):  # k-means rounds differently for each thread count
            _, cluster_labels = np.unique(self.kmeans_estimator_.fit_predict(matrix), return_inverse=True)
        recipes = [self._make_cluster_recipe(minority, cluster_labels, matrix) for minority in minorities]
        return self._build_oversampling_plan(encoded, minorities, recipes)

    def _make_cluster_recipe(self, minority: Minority, cluster_labels: np.ndarray, matrix: Any) -> Recipe:
        """Return the recipe of one class. `cluster_labels` and `matrix` cover all rows of the table."""
        k = get_neighbor_count(self.k_neighbors)
        minority_labels = cluster_labels[minority.indices]
        minority_counts = np.bincount(minority_labels, minlength=cluster_labels.max() + 1)
        min_fraction = self.cluster_balance_threshold
        if isinstance(min_fraction, str):
            min_fraction = minority.row_count / len(cluster_labels)
        is_eligible = (minority_counts / np.bincount(cluster_labels) >= min_fraction) & (minority_counts > k)
        if not is_eligible.any():
            is_seed = np.zeros(minority.row_count, bool)
            seeds = minority.seeds_or_all(is_seed, "no cluster has enough rows of the class")
            return Recipe(seeds, minority.partners(k, seeds))

        cluster_rows = [(minority_labels == cluster).nonzero()[0] for cluster in is_eligible.nonzero()[0]]
        dispersions = np.array([_compute_dispersion(matrix[minority.indices[rows]]) for rows in cluster_rows])
        exponent = matrix.shape[1] if isinstance(self.density_exponent, str) else self.density_exponent
        volumes = (dispersions / dispersions.max()) ** exponent if dispersions.any() else np.ones(len(cluster_rows))
        partners = np.vstack([minority.find_partner_indices(k, rows, rows) for rows in cluster_rows])
        # A cluster's weight, volume / count, is divided evenly among its rows.
        row_counts = minority_counts[is_eligible]
        weights = (volumes / row_counts**2).repeat(row_counts)
        return Recipe(np.concatenate(cluster_rows), NeighborLists.from_matrix(partners), weights)


def _compute_dispersion(rows: Any) -> float:
    """Return the root mean square distance of the dense or sparse `rows` from their centroid."""
    if isinstance(rows, np.ndarray):
        return float(np.sqrt(rows.var(axis=0).sum()))
    variance = rows.power(2).mean(axis=0).sum() - np.square(rows.mean(axis=0)).sum()
    return float(np.sqrt(max(variance, 0)))
