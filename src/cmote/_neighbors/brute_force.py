"""Brute-force float64 scan of a dense block, for searches that take less time than setting up the prefilter."""

import numpy as np

from cmote._neighbors.distance import DistanceMetric, PointSet
from cmote._neighbors.pairwise import STRIP_SIZE, add_column_terms
from cmote._neighbors.result_buffer import NeighborBuffer, push_candidate
from cmote._utils.jit import jit_no_alloc

_MAX_TERM_COUNT = 1_200_000


def is_brute_force_faster(queries: PointSet, points: PointSet) -> bool:
    """Return whether the search is small enough for brute force to beat the prefiltered scan."""
    # The added constants approximate the fixed cost per point and per pair.
    term_count = (queries.point_count + 4) * points.point_count * (points.values.shape[1] + 4)
    return term_count <= _MAX_TERM_COUNT


def scan_brute_force(metric: DistanceMetric, queries: PointSet, points: PointSet, buffer: NeighborBuffer) -> None:
    """Compute the exact distance of every (query, point) pair, and push those within the bounds to `buffer`."""
    strip = np.empty((len(metric.weights) + 1, min(points.point_count, STRIP_SIZE)))
    _scan_strips(metric, queries.to_kernel_input(), points.to_kernel_input(), buffer, strip)


@jit_no_alloc
def _scan_strips(
    metric: DistanceMetric, queries: PointSet, points: PointSet, buffer: NeighborBuffer, strip: np.ndarray
) -> None:
    """Scan up to `STRIP_SIZE` points at a time.

    `strip` is a workspace that holds those points transposed and, in its last row, their distances to one query.
    """
    column_count = len(strip) - 1
    start = 0
    while start < len(points.row_indices):
        remaining_count = len(points.row_indices) - start
        point_count = remaining_count if remaining_count < STRIP_SIZE else STRIP_SIZE
        for point in range(point_count):
            for column in range(column_count):
                strip[column, point] = points.values[points.row_indices[start + point], column]
        distances = strip[-1][:point_count]
        extra_coordinates = points.extra_coordinates[start : start + point_count]
        for query in range(len(queries.row_indices)):
            for point in range(point_count):
                distances[point] = 0
            add_column_terms(metric, queries.values[queries.row_indices[query]], strip, 0, distances)
            query_extra = queries.extra_coordinates[query] if len(extra_coordinates) else 0.0
            for point in range(len(extra_coordinates)):
                difference = query_extra - extra_coordinates[point]
                distances[point] += difference * difference
            bound = buffer.bounds[query]
            for point in range(point_count):
                if distances[point] <= bound and queries.ids[query] != points.ids[start + point]:
                    push_candidate(buffer, query, points.ids[start + point], distances[point])
                    bound = buffer.bounds[query]
        start += point_count
