"""Undersampling by replacing a class with the centroids of its clusters."""

from typing import Any

import numpy as np
lazy from scipy.sparse import csr_array
lazy from sklearn.cluster import KMeans, kmeans_plusplus
lazy from sklearn.exceptions import ConvergenceWarning
lazy from sklearn.metrics import pairwise_distances_argmin

from cmote._tables.dense import densify
from cmote._utils.estimator import clone_with_seed
from cmote._utils.thread_limits import limit_to_one_thread
from cmote._utils.warning_filters import ignore_warnings
from cmote.base import (
    NONE,
    EncodedSource,
    InterpolationBatch,
    Minority,
    NeighborLists,
    ParamConstraint,
    RandomStream,
    Recipe,
    Sampler,
    SamplingPlan,
    UnderSampler,
    method,
    one_of,
    setting,
)
from cmote.under_sampling._top_k import make_class_keep_selector
lazy from cmote._preprocessing.one_hot_embedding import OneHotEmbedding

_CLUSTERER = NONE | ParamConstraint(
    "a clusterer with the parameter n_clusters",
    lambda value: hasattr(value, "get_params") and "n_clusters" in value.get_params(),
)
_NO_GROUPS = NONE._replace(description="None, because a cluster may contain rows of any group")


@method
class ClusterCentroids(UnderSampler, Sampler):
    """Undersample a class by replacing it with the centroids of its clusters.

    A class is divided into as many clusters as `sampling_strategy` requests rows. The table must fit in memory.

    Parameters
    ----------
    estimator : estimator, default=None
        Clusterer that has the parameter ``n_clusters`` and sets ``cluster_centers_``. None means k-means with one
        k-means++ initialization.
    voting : {"auto", "hard", "soft"}, default="auto"
        With "soft", each centroid becomes a synthetic row: its nearest real row, with the numeric columns moved to the
        centroid. With "hard", those nearest real rows are kept instead. "auto" is "hard" for a sparse table and "soft"
        otherwise.
    within : None, default=None
        Not supported, because a cluster may contain rows of any group.

    Attributes
    ----------
    estimator_ : estimator
        The clusterer, fitted on the last undersampled class.
    voting_ : {"hard", "soft"}
        The voting mode that was used.

    Examples
    --------
    >>> from cmote import ClusterCentroids
    >>> X, y = [[0.0], [1.0], [5.0], [64.0]], [0, 0, 0, 1]
    >>> ClusterCentroids().fit_resample(X, y)
    ([[64.0], [2.0]], [1, 0])
    """

    estimator: Any = setting(None, _CLUSTERER)
    voting: str = setting("auto", one_of("auto", "hard", "soft"))
    within: None = setting(None, _NO_GROUPS)

    needs_memory = True
    is_selection_only = False

    def _has_fixed_counts(self) -> bool:
        return True

    def _build_plan(self, encoded: EncodedSource, strategy: Any, rng: RandomStream) -> SamplingPlan:
        """Return the plan that replaces each undersampled class with its centroids, or with their nearest rows."""
        source = encoded.in_memory_source
        default_voting = "hard" if source.table.is_sparse else "soft"
        self.voting_ = default_voting if self.voting == "auto" else self.voting
        estimator = KMeans(init=_initialize_centers, n_init=1) if self.estimator is None else self.estimator
        self.estimator_ = clone_with_seed(estimator, rng)

        counts = self._resolve_target_counts(source, strategy)
        subsets = encoded.load_classes([code for code, count in counts.items() if count])
        classes = [Minority(subset, counts[subset.code], rng.spawn(subset.code)) for subset in subsets]
        recipes = self._make_recipes(encoded, classes)
        if self.voting_ == "soft":
            plan = self._build_oversampling_plan(encoded, classes, recipes)
            nearest_rows = []
        else:
            plan = self._build_oversampling_plan(encoded, [], [])
            nearest_rows = [subset.indices[recipe.seeds] for subset, recipe in zip(classes, recipes, strict=True)]
        return plan._replace(row_selector=make_class_keep_selector(source, counts, nearest_rows))

    def _recipe(self, minority: Minority) -> Recipe:
        """Cluster one class, and return a recipe that moves the row nearest to each centroid onto that centroid."""
        coordinates = minority.points.values[minority.points.row_indices]
        embedding = OneHotEmbedding(minority.space, coordinates)
        matrix = embedding.transform(coordinates)
        # K-means rounds differently for each thread count, and warns if there are fewer distinct rows than clusters.
        with ignore_warnings(ConvergenceWarning), limit_to_one_thread("openmp", "blas"):
            self.estimator_.set_params(n_clusters=minority.count).fit(matrix)
            centers = getattr(self.estimator_, "cluster_centers_", None)
            if centers is None:
                raise ValueError(
                    f"ClusterCentroids: estimator must set cluster_centers_ in fit; got {self.estimator!r}."
                )
            seeds = pairwise_distances_argmin(centers, matrix).astype(np.int64)

        # The embedding starts with the table's numeric columns. Missing indicators and one-hot blocks follow.
        column_count = len(minority.space.column_names)
        numeric_dimensions = (embedding.numeric_columns < column_count).nonzero()[0]

        def compute_offsets(batch: InterpolationBatch, rows: range) -> Any:
            clusters = slice(rows.start, rows.stop)  # synthetic row i is centroid i
            seed_coordinates = densify(matrix[seeds[clusters]][:, numeric_dimensions])
            differences = centers[clusters][:, numeric_dimensions] - seed_coordinates
            offsets = np.zeros((len(rows), column_count))
            columns = embedding.numeric_columns[numeric_dimensions]
            offsets[:, columns] = differences / embedding.weights[numeric_dimensions]
            return csr_array(offsets) if minority.parent_rows.is_sparse else offsets

        return Recipe(seeds, NeighborLists.from_matrix(seeds[:, None]), offsets=compute_offsets)


def _initialize_centers(rows: Any, cluster_count: int, random_state: np.random.RandomState) -> np.ndarray:
    """Return `cluster_count` initial centers, chosen by greedy k-means++.

    With this many clusters, the input validation in each step of scikit-learn's version takes most of the fit.
    """
    if not isinstance(rows, np.ndarray):
        return kmeans_plusplus(rows, cluster_count, random_state=random_state)[0]
    # left_factor @ right_factor is the matrix of squared distances: -2 a·b + |a|² + |b|².
    squared_norms = np.einsum("ij,ij->i", rows, rows)
    ones = np.ones(len(rows))
    left_factor = np.column_stack([rows, squared_norms, ones])
    right_factor = np.vstack([-2 * rows.T, ones, squared_norms])

    center_indices = [random_state.randint(len(rows))]
    min_distances = left_factor[center_indices[0]] @ right_factor
    trial_count = 2 + int(np.log(cluster_count))
    for uniform_draws in random_state.random_sample((cluster_count - 1, trial_count)):
        cumulative_distances = min_distances.clip(0).cumsum()
        candidates = cumulative_distances[:-1].searchsorted(uniform_draws * cumulative_distances[-1])
        distances = left_factor[candidates] @ right_factor
        best = np.minimum(distances, min_distances, out=distances).sum(axis=1).argmin()
        min_distances = distances[best]
        center_indices.append(candidates[best])
    return rows[center_indices]
