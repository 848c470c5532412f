"""A naive reference implementation of the covering algorithm, with explicit coordinates and one center at a time."""

import numpy as np

TIE_TOLERANCE = 1e-13


def compute_coordinates(X, scale=True, categories=()):
    """Return `X` with one-hot categories, mean imputation, missing-value indicators and optional min-max scaling.

    `categories` holds the indices of the categorical columns. Columns of zeros and ones are categorical too.
    """
    columns = []
    for index, values in enumerate(np.asarray(X, float).T):
        is_missing = np.isnan(values)
        non_missing = values[~is_missing]
        if index in categories or set(non_missing) == {0, 1}:
            _, codes = np.unique(np.where(is_missing, np.inf, values), return_inverse=True)
            if codes.max() > 0:
                columns += [(codes == code) / np.sqrt(2) for code in range(codes.max() + 1)]
        elif len(non_missing):
            imputed = np.where(is_missing, non_missing.mean(), values)
            columns.append((imputed - non_missing.min()) / (np.ptp(non_missing) or np.inf) if scale else imputed)
            if is_missing.any():
                columns.append(is_missing * 1.0)
    return np.column_stack(columns) if columns else np.zeros((len(X), 1))


def project_to_sphere(points, radius=None):
    """Return `points` projected onto the unit sphere in one more dimension. `radius` defaults to the largest norm."""
    squared_norms = (points**2).sum(axis=1)
    max_norm = np.sqrt(squared_norms.max())
    radius = radius or max_norm
    if radius == 0:
        return np.column_stack([points, np.ones(len(points))])
    squared_radius = squared_norms.max() if radius == max_norm else radius**2
    projected = np.column_stack([points, np.sqrt(np.maximum(squared_radius - squared_norms, 0))])
    return projected / np.maximum(np.sqrt(squared_norms), radius)[:, None]


def build_covers(projected, is_same_class, order):
    """Return (center, member indices, threshold) for each cover. `order` lists the class's rows in visiting order."""
    is_uncovered = is_same_class.copy()
    covers = []
    for center in order:
        if is_uncovered[center]:
            distances = ((projected - projected[center]) ** 2).sum(axis=1)
            other_class_distance = distances[~is_same_class].min()
            is_member = is_uncovered & (distances < other_class_distance * (1 - TIE_TOLERANCE))
            is_member[center] = True
            is_uncovered &= ~is_member
            threshold = 1 - (other_class_distance + distances[is_member].max()) / 4
            covers.append((center, np.flatnonzero(is_member), threshold))
    return covers
