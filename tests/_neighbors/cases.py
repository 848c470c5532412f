"""Random search problems, including distributions that stress the floating-point error bounds."""

from functools import partial
from itertools import pairwise

import numpy as np
from scipy import sparse

from cmote._neighbors.distance import NO_EXTRA_COORDINATES, DistanceMetric, PointSet
from tests._neighbors import naive

DISTRIBUTIONS = {
    "normal": lambda rng, shape: rng.normal(size=shape),
    "grid": lambda rng, shape: rng.integers(0, 3, shape).astype(float),
    "large offset": lambda rng, shape: 1e9 + rng.normal(size=shape),
    "tight clusters": lambda rng, shape: rng.integers(0, 2, (shape[0], 1)) + 1e-7 * rng.normal(size=shape),
    "one outlier": lambda rng, shape: np.vstack([np.full(shape[1], 1e25), rng.normal(size=shape)[1:]]),
    "tiny": lambda rng, shape: 1e-60 * rng.normal(size=shape),
    "squares underflow": lambda rng, shape: 3e-162 * rng.normal(size=shape),
    "mostly zero": lambda rng, shape: rng.normal(size=shape) * (rng.random(shape) < 0.2),
}


class SearchCase:
    """Random `points` in up to three `blocks`, of which the first few are also the `queries`.

    The seed also selects the kind of case: a multiple of 4 is large enough for k-d trees, a multiple of 3 has
    categorical columns, and seeds 4 to 7 have an extra coordinate. `expected_distances` has shape (n_queries,
    n_points), with infinity from a query to itself.
    """

    def __init__(self, distribution, seed, is_sparse):
        rng = np.random.default_rng(seed)
        if seed % 4 == 0:
            point_count = 2600
            query_count = 1600
            column_count = rng.integers(4, 9)
        else:
            point_count = rng.integers(9, 300)
            query_count = rng.integers(1, 9) ** 2 // 8 + 1
            column_count = rng.integers(1, 40)
        values = DISTRIBUTIONS[distribution](rng, (point_count, column_count))
        is_categorical = rng.random(column_count) < (0.3 if seed % 3 == 0 else 0)
        code_offset = 2**30 if seed == 6 else 0  # makes different codes equal in float32
        values[:, is_categorical] = rng.integers(0, 4, (point_count, is_categorical.sum())) + code_offset
        weights = rng.choice([0.5, 1.0, 1 / 3], column_count)
        max_difference = max(np.ptp(values, axis=0).max(), float(is_categorical.any()))
        self.metric = DistanceMetric(weights, is_categorical, max_difference)

        has_extra = seed % 8 > 3
        extra_coordinates = np.abs(values[:, 0] - values[0, 0]) if has_extra else NO_EXTRA_COORDINATES
        matrix = sparse.csr_array(values) if is_sparse else values
        self.points = PointSet(matrix, np.arange(point_count), np.arange(point_count), extra_coordinates)
        self.queries = self.points.select(slice(query_count))
        boundaries = [0, *sorted(rng.integers(0, point_count, rng.integers(3))), point_count]
        self.blocks = [partial(self.points.select, slice(start, stop)) for start, stop in pairwise(boundaries)]

        extras = (extra_coordinates[:query_count], extra_coordinates) if has_extra else ()
        self.expected_distances = naive.compute_distances(
            values[:query_count], values, weights, is_categorical, *extras
        )
        np.fill_diagonal(self.expected_distances, np.inf)
