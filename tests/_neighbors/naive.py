"""A naive reference implementation of the neighbor search, based on the full distance matrix."""

import numpy as np


def compute_distances(queries, points, weights, is_categorical, query_extras=None, point_extras=None):
    """Return the squared distances, of shape (n_queries, n_points). The `extras` are the extra coordinates."""
    distances = np.zeros((len(queries), len(points)))
    for column, weight in enumerate(weights):
        left = queries[:, column, None]
        right = points[None, :, column]
        distances += (left != right) if is_categorical[column] else ((left - right) * weight) ** 2
    if query_extras is not None:
        distances += (query_extras[:, None] - point_extras[None, :]) ** 2
    return distances


def find_k_neighbors(distances, k):
    """Return the `k` smallest distances in each row and their column indices. The lower index wins a tie."""
    ids = np.argsort(distances, axis=1, kind="stable")[:, :k]
    return np.take_along_axis(distances, ids, 1), ids
