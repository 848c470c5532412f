"""The constructive covering algorithm (Zhang and Zhang, 1999).

The rows of a class are visited in a seeded random order. A row that is still uncovered becomes the center of a new
cover, which takes the uncovered rows of the class that are nearer than the center's nearest other-class neighbor.
Candidate centers are searched in batches, with the same result as visiting them one at a time.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from cmote._neighbors.query import RadiusNeighborsResult, find_radius_neighbors, split_into_blocks
from cmote._preprocessing.class_subset import ClassSubset
from cmote._tables.labels import make_class_array
from cmote._tables.source import DataSource, InMemorySource
from cmote._utils.jit import jit_no_alloc
from cmote._utils.random import RandomStream
from cmote.over_sampling._sphere_projection import SphereProjection

# A same-class and an other-class neighbor tie if their squared distances differ by less than this relative amount.
TIE_TOLERANCE = 1e-13

_UNCOVERED = -1
_FIRST_BATCH_TERM_COUNT = 80_000  # pairs × columns; a smaller search is dominated by the overhead of a batch
_ASSUMED_SPARSE_ROW_TERMS = 16
_BATCH_GROWTH_FACTOR = 12
_PROBE_DIVISOR = 24  # the first other-class search covers at least 1 in this many rows
_MAX_PROBES_PER_FULL_SEARCH = 4
# With fewer columns and cells than these in the class, building the k-d trees again costs more than a probe saves.
_FEW_COLUMNS_LIMIT = 48
_FEW_CELLS_LIMIT = 200_000  # plus one per two rows of the source
_MACHINE_EPSILON = np.finfo(float).eps


@dataclass
class CoverSet:
    """The covers of a table, in the order in which they were built.

    Attributes
    ----------
    centers : ndarray of shape (n_covers,)
        The index in X of each cover's center.
    labels : ndarray of shape (n_covers,)
        The class label of each cover.
    sizes : ndarray of shape (n_covers,)
        The number of rows in each cover, m.
    thresholds : ndarray of shape (n_covers,)
        The threshold θ of each cover. On the unit sphere, a point is inside the cover if its inner product with the
        center is greater than θ.
    densities : ndarray of shape (n_covers,)
        m / θ, rescaled to [0, 1] within each class.
    assignment : ndarray of shape (n_samples,)
        The index of each row's cover, or -1 for the rows of a class that was not covered. It is empty if the table
        was streamed.
    """

    centers: np.ndarray
    labels: np.ndarray
    sizes: np.ndarray
    thresholds: np.ndarray
    densities: np.ndarray
    assignment: np.ndarray

    def __len__(self) -> int:
        return len(self.centers)

    @classmethod
    def concatenate(cls, class_covers: list[tuple[np.ndarray, CoverSet]], source: DataSource) -> CoverSet:
        """Combine the covers of several classes, and convert their row indices to indices in the table.

        Parameters
        ----------
        class_covers : list of (ndarray, CoverSet)
            For each class, the indices of its rows in the table, and its covers.
        source : DataSource
            The table. Unless it is in memory, `assignment` is left empty, because it has one entry per row.

        Returns
        -------
        CoverSet
            The covers of all the classes.
        """
        is_in_memory = isinstance(source, InMemorySource)
        assignment = np.full(source.row_count if is_in_memory else 0, _UNCOVERED, np.int32)
        if not class_covers:
            return cls(np.empty(0, np.int32), np.empty(0), np.empty(0, np.int32), np.empty(0), np.empty(0), assignment)
        if is_in_memory:
            cover_offset = 0
            for row_indices, covers in class_covers:
                assignment[row_indices] = covers.assignment + cover_offset
                cover_offset += len(covers)
        return cls(
            centers=np.concatenate([row_indices[covers.centers] for row_indices, covers in class_covers]),
            labels=np.concatenate([covers.labels for _, covers in class_covers]),
            sizes=np.concatenate([covers.sizes for _, covers in class_covers]),
            thresholds=np.concatenate([covers.thresholds for _, covers in class_covers]),
            densities=np.concatenate([covers.densities for _, covers in class_covers]),
            assignment=assignment,
        )


class _CoverAssignment(NamedTuple):
    """The state of the covering of one class. Both arrays have one entry per row of the class."""

    center_indices: np.ndarray  # the center that covers the row, or _UNCOVERED
    max_member_distances: np.ndarray  # for a center, the squared distance to the farthest row of its cover


def build_class_covers(
    class_rows: ClassSubset, projection: SphereProjection, rng: RandomStream
) -> tuple[CoverSet, np.ndarray]:
    """Return the covers of one class, with row indices relative to the class, and their squared radii."""
    row_count = class_rows.row_count
    thread_pool = class_rows.thread_pool
    points = projection.project(class_rows.points)
    visit_order = rng.permutation(row_count)
    state = _CoverAssignment(np.full(row_count, _UNCOVERED), np.zeros(row_count))
    other_class_distances = np.full(row_count, np.nan)  # squared, to the nearest neighbor; NaN until searched

    # The first covers are usually the largest, so the batches start small, which keeps the number of pairs low.
    terms_per_pair = _ASSUMED_SPARSE_ROW_TERMS if points.is_sparse else points.values.shape[1] + 4
    batch_size = max(2, _FIRST_BATCH_TERM_COUNT // (row_count * terms_per_pair))
    candidates = visit_order
    rows_to_search = visit_order[: _choose_first_search_size(class_rows)]
    while len(candidates):
        if np.isnan(other_class_distances[candidates[0]]):
            neighbors = class_rows.search(
                projection.metric,
                points.select(rows_to_search),
                k=1,
                skipped_class=class_rows.code,
                extra_coordinates=projection.compute_chunk_extra_coordinates,
            )
            other_class_distances[rows_to_search] = neighbors.distances[:, 0]
        batch = candidates if len(candidates) < 2 * batch_size else candidates[:batch_size]
        batch = batch[~np.isnan(other_class_distances[batch])]
        bounds = other_class_distances[batch] * (1 - TIE_TOLERANCE)
        uncovered_blocks = split_into_blocks(points.select(state.center_indices == _UNCOVERED), thread_pool)
        pairs = find_radius_neighbors(projection.metric, points.select(batch), bounds, uncovered_blocks, thread_pool)
        _assign_rows_to_centers(batch, pairs, state)
        candidates = candidates[state.center_indices[candidates] == _UNCOVERED]
        rows_to_search = candidates
        batch_size *= _BATCH_GROWTH_FACTOR

    centers = visit_order[state.center_indices[visit_order] == visit_order]
    cover_by_center = np.empty(row_count, np.int64)
    cover_by_center[centers] = np.arange(len(centers))
    assignment = cover_by_center[state.center_indices]
    sizes = np.bincount(assignment)
    squared_radii = (other_class_distances[centers] + state.max_member_distances[centers]) / 2
    thresholds = projection.to_inner_product(squared_radii)
    labels = make_class_array(class_rows.source.classes)[class_rows.code : class_rows.code + 1].repeat(len(centers))
    densities = _compute_densities(sizes, thresholds)
    return CoverSet(centers, labels, sizes, thresholds, densities, assignment), squared_radii


def _choose_first_search_size(class_rows: ClassSubset) -> int:
    """Return the number of rows whose nearest other-class neighbor is searched in the first scan of the source.

    After covering with a sample of centers, only the rows that are still uncovered need the second scan. All rows are
    searched at once if a second scan would cost more than it saves.
    """
    row_count = class_rows.row_count
    points = class_rows.points
    probe_size = max(class_rows.source.scan_cost, row_count // _PROBE_DIVISOR)
    column_count = points.values.shape[1]
    is_dominated_by_indexing = (
        not points.is_sparse
        and column_count < _FEW_COLUMNS_LIMIT
        and row_count * column_count < _FEW_CELLS_LIMIT + class_rows.source.row_count // 2
    )
    if row_count <= _MAX_PROBES_PER_FULL_SEARCH * probe_size or is_dominated_by_indexing:
        return row_count
    return probe_size


@jit_no_alloc
def _assign_rows_to_centers(batch: np.ndarray, pairs: RadiusNeighborsResult, state: _CoverAssignment) -> None:
    """Make each row of `batch` that is still uncovered a center, and assign to it its uncovered rows in `pairs`."""
    pair = 0
    for query in range(len(batch)):
        center = batch[query]
        is_center = state.center_indices[center] == _UNCOVERED
        if is_center:
            state.center_indices[center] = center
        while pair < len(pairs.query_indices) and pairs.query_indices[pair] == query:
            if is_center and state.center_indices[pairs.ids[pair]] == _UNCOVERED:
                state.center_indices[pairs.ids[pair]] = center
                state.max_member_distances[center] = max(state.max_member_distances[center], pairs.distances[pair])
            pair += 1


def _compute_densities(sizes: np.ndarray, thresholds: np.ndarray) -> np.ndarray:
    """Return `sizes / thresholds`, min-max scaled to [0, 1]."""
    densities = sizes / np.where(thresholds == 0, _MACHINE_EPSILON, thresholds)
    densities -= densities.min()
    return densities / (densities.max() or 1)
