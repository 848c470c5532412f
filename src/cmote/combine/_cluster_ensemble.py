"""Cluster-ensemble sampling: resampling guided by the agreement of repeated k-means runs."""

from collections.abc import Mapping
from typing import Any

import numpy as np
lazy from scipy.optimize import linear_sum_assignment
lazy from sklearn import config_context
lazy from sklearn.cluster import KMeans
lazy from sklearn.exceptions import ConvergenceWarning

from cmote._sampling.sampling_strategy import compute_oversampling_counts
from cmote._utils.parallel import ThreadPool
from cmote._utils.thread_limits import limit_to_one_thread
from cmote._utils.warning_filters import ignore_warnings
from cmote.base import (
    COUNT,
    FRACTION,
    EncodedSource,
    RandomStream,
    Recipe,
    Sampler,
    SamplingPlan,
    make_drop_selector,
    method,
    setting,
)
lazy from cmote._preprocessing.one_hot_embedding import OneHotEmbedding

# Up to this size, k-means spends most of its time in Python, so threads would only contend for the GIL.
_MAX_SINGLE_THREADED_ROW_COUNT = 3000


@method
class ClusterEnsembleSampler(Sampler):
    """Oversample the minority rows on cluster boundaries, and remove majority rows inside clusters.

    K-means is run `n_runs` times, each time on a random subset of the columns. A row is on a boundary if at most the
    fraction `alpha` of the runs assign it to its most frequent cluster. Random rows of the largest class that are not
    on a boundary are removed, up to half of the smallest difference in size to another class, unless a
    `sampling_strategy` dict names that class. SMOTE then oversamples the other classes from their boundary rows. The
    table must fit in memory.

    The boundary is that of CE-SMOTE [1]_. The removal step is this library's reconstruction.

    Parameters
    ----------
    n_runs : int, default=10
        Number of k-means runs.
    n_clusters : int, default=5
        Number of clusters in each run.
    alpha : float, default=0.5
        Largest cluster consistency of a boundary row, in [0, 1].
    k_neighbors : int, default=5
        Number of nearest same-class neighbors from which a seed's partner is drawn.

    References
    ----------
    .. [1] Chen, Guo and Chen, AINA Workshops 2010.

    Examples
    --------
    >>> from cmote import ClusterEnsembleSampler
    >>> X, y = [[value] for value in range(12)], [0] * 10 + [1] * 2
    >>> sampler = ClusterEnsembleSampler(random_state=0)
    >>> sampler.fit_resample(X, y)[1]
    [0, 0, 0, 0, 0, 0, 1, 1, 1, 1, 1, 1]
    >>> len(sampler.removed_indices_)
    4
    """

    n_runs: int = setting(10, COUNT)
    n_clusters: int = setting(5, COUNT)
    alpha: float = setting(0.5, FRACTION)
    k_neighbors: int = setting(5, COUNT)

    needs_memory = True

    def _build_plan(self, encoded: EncodedSource, strategy: Any, rng: RandomStream) -> SamplingPlan:
        """Return the plan that removes interior majority rows, and oversamples to the size that remains."""
        source = encoded.in_memory_source
        minorities = self._make_minorities(encoded, strategy, rng)
        if not minorities:
            return self._build_oversampling_plan(encoded, [], [])
        is_on_boundary = self._compute_consistency(encoded, rng) <= self.alpha

        class_counts = source.counts.tolist()
        majority_code = int(source.counts.argmax())
        dropped_indices = np.empty(0, np.int64)
        if not (isinstance(strategy, Mapping) and source.classes[majority_code] in strategy):
            excess_count = class_counts[majority_code] - sorted(class_counts)[-2]
            max_drop_count = min(excess_count, *(minority.count for minority in minorities)) // 2
            interior_indices = ((source.labels.codes == majority_code) & ~is_on_boundary).nonzero()[0]
            order = rng.spawn("dropped").permutation(len(interior_indices))
            dropped_indices = np.sort(interior_indices[order[:max_drop_count]])
        class_counts[majority_code] -= len(dropped_indices)

        synthetic_counts = compute_oversampling_counts(strategy, source.classes, class_counts)
        recipes = []
        for minority in minorities:
            minority.count = synthetic_counts[minority.code]
            seeds = minority.seeds_or_all(is_on_boundary[minority.indices], "no row is on a cluster boundary")
            recipes.append(Recipe(seeds, minority.partners(self.k_neighbors, seeds)))
        plan = self._build_oversampling_plan(encoded, minorities, recipes)
        return plan._replace(row_selector=make_drop_selector(dropped_indices))

    def _compute_consistency(self, encoded: EncodedSource, rng: RandomStream) -> np.ndarray:
        """Return, for each row, the fraction of the k-means runs that assign it to its most frequent cluster."""
        row_count = encoded.source.row_count
        cluster_count = min(self.n_clusters, row_count)
        labels_by_run = self._run_kmeans_ensemble(encoded, cluster_count, rng)
        votes = np.zeros((row_count, cluster_count), np.int32)
        for labels in labels_by_run:
            # Cluster labels are arbitrary, so match those of each run to those of the first.
            overlap = np.bincount(labels * cluster_count + labels_by_run[0], minlength=cluster_count**2)
            _, matched_labels = linear_sum_assignment(overlap.reshape(cluster_count, cluster_count), maximize=True)
            votes[np.arange(row_count), matched_labels[labels]] += 1
        return votes.max(axis=1) / self.n_runs

    def _run_kmeans_ensemble(self, encoded: EncodedSource, cluster_count: int, rng: RandomStream) -> list[np.ndarray]:
        """Return the cluster labels of `n_runs` k-means runs, each on a random subset of at least half the columns."""
        source = encoded.source
        coordinates = encoded.points.values
        embedding = OneHotEmbedding(encoded.space, coordinates)
        matrix = embedding.transform(coordinates)
        columns = np.unique(embedding.source_columns)

        def run_kmeans(run_index: int) -> np.ndarray:
            generator = rng.spawn("k-means").spawn(run_index).to_generator()
            shuffled_columns = generator.permutation(columns)
            subset_size = generator.integers(max(1, len(columns) // 2), max(1, len(columns)) + 1)
            is_selected = np.isin(embedding.source_columns, shuffled_columns[:subset_size])
            subset = matrix[:, is_selected] if len(columns) else matrix
            # K-means rounds differently for each thread count.
            with limit_to_one_thread("openmp"), config_context(assume_finite=True, skip_parameter_validation=True):
                kmeans = KMeans(cluster_count, n_init=1, random_state=generator.integers(2**31), copy_x=False)
                return kmeans.fit(subset).labels_

        # A thread limit applies only to loaded libraries, so resolve the lazy import before setting one.
        _ = KMeans
        thread_pool = source.thread_pool if source.row_count > _MAX_SINGLE_THREADED_ROW_COUNT else ThreadPool(1)
        # K-means warns if there are fewer distinct rows than clusters.
        with ignore_warnings(ConvergenceWarning), limit_to_one_thread("blas"):
            return thread_pool.map(run_kmeans, range(self.n_runs))
