"""Brute-force reference implementations of the cleaning samplers. Distance ties go to the earlier row."""

import numpy as np
from scipy.spatial.distance import cdist


def find_neighbors(X, row, candidates, k):
    """Return the indices of the `k` nearest `candidates` of `row`, excluding the row itself."""
    candidates = np.setdiff1d(candidates, [row])
    return candidates[cdist(X[[row]], X[candidates], "sqeuclidean")[0].argsort(kind="stable")[:k]]


def edit_rows(X, y, rows, classes, k, kind_sel):
    """Return the `rows` that remain after one round of edited nearest neighbors on `classes`."""

    def is_retained(row):
        labels = y[find_neighbors(X, row, rows, k)]
        return (labels == y[row]).all() if kind_sel == "all" else np.bincount(labels).argmax() == y[row]

    return np.array([row for row in rows if y[row] not in classes or is_retained(row)])


def remove_tomek_links(X, y, rows, classes):
    """Return the `rows` that remain after the linked rows of `classes` are removed."""
    nearest = {row: find_neighbors(X, row, rows, 1)[0] for row in rows}
    return [
        row
        for row, other in nearest.items()
        if not (y[row] in classes and y[row] != y[other] and nearest[other] == row)
    ]


def condense_rows(X, y, initial_store, k, is_incremental):
    """Return `initial_store` plus the rows that it misclassifies. If `is_incremental`, added rows also vote."""
    store = list(initial_store)
    for row in np.setdiff1d(np.arange(len(y)), initial_store):
        if np.bincount(y[find_neighbors(X, row, store if is_incremental else initial_store, k)]).argmax() != y[row]:
            store.append(row)
    return np.sort(store)
