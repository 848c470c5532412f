"""Cosine distance. Between unit vectors it is half the squared Euclidean distance, so the same search applies."""

from dataclasses import fields
from typing import Any

import numpy as np
lazy from scipy.sparse import csr_array, hstack

from cmote._neighbors.distance import DistanceMetric
from cmote._preprocessing.feature_space import FeatureSpace

_MAX_UNIT_VECTOR_DIFFERENCE = 2.0


class CosineSpace(FeatureSpace):
    """The columns of `euclidean_space`, with rows normalized to unit length for the neighbor search.

    An all-zero row has no direction, so it becomes the unit vector of one extra axis, orthogonal to all other rows.
    """

    def __init__(self, euclidean_space: FeatureSpace) -> None:
        if euclidean_space.metric.is_categorical.any():
            name = euclidean_space.column_names[int(euclidean_space.metric.is_categorical.argmax())]
            raise ValueError(
                f"Cosine distance needs numeric columns, but column {name!r} is categorical. "
                "Add it to carry, or use Euclidean distance."
            )
        super().__init__(*(getattr(euclidean_space, field.name) for field in fields(FeatureSpace)))
        self.euclidean_space = euclidean_space
        axis_count = len(euclidean_space.metric.weights) + 1
        self.metric = DistanceMetric(np.ones(axis_count), np.zeros(axis_count, bool), _MAX_UNIT_VECTOR_DIFFERENCE)

    def encode(self, values: Any) -> Any:
        """Return the coordinates in `euclidean_space`, which are not normalized."""
        return self.euclidean_space.encode(values)

    def encode_for_search(self, values: Any) -> Any:
        """Return the scaled coordinates as unit vectors, with the extra axis last."""
        rows = self.euclidean_space.encode_for_search(values) * self.euclidean_space.metric.weights
        norms = np.sqrt((rows * rows).sum(axis=1))[:, None]
        is_zero = norms == 0
        if isinstance(rows, np.ndarray):
            return np.hstack([rows / (norms + is_zero), is_zero])
        return hstack([rows * (1 / (norms + is_zero)), csr_array(is_zero * 1.0)], format="csr").sorted_indices()
