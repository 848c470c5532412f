"""Projection onto a sphere: T(x) = (x, sqrt(R² − |x|²)) / R, where R is the largest norm |x| in the table."""

from typing import Any, NamedTuple

import numpy as np

from cmote._neighbors.distance import CompressedArrays, PointSet, make_read_only_view
from cmote._preprocessing.column_statistics import map_reduce
from cmote._preprocessing.feature_space import FeatureSpace
from cmote._tables.source import Chunk, DataSource
from cmote._utils.jit import jit_inline, jit_no_alloc

_MIN_COLUMNS_TO_CACHE_NORMS = 8  # with fewer columns, recomputing a norm is cheaper than storing it


class NormCoefficients(NamedTuple):
    """Per-column coefficients: |x|² is a constant plus the sum of (x − first_root)·weight × (x − second_root)·weight.

    If a column's range contains 0, its first root is 0 and its second is twice its origin; otherwise both are the
    origin. A zero then adds exactly 0, so the sparse and dense forms of a row have the same norm.
    """

    first_roots: np.ndarray
    second_roots: np.ndarray
    weights: np.ndarray


class SphereProjection:
    """The projection of the rows of `source` onto a sphere, by appending the extra coordinate sqrt(R² − |x|²).

    Coordinates are not divided by R, so that distances can use the weights of `space.metric`.

    Attributes
    ----------
    norm_offset : float
        The constant part of |x|², which `compute_norms` omits.
    max_norm : float
        The largest result of `compute_norms` in `source`.
    radius_squared : float
        R².
    metric : DistanceMetric
        The metric for projected points.
    """

    def __init__(self, source: DataSource, space: FeatureSpace) -> None:
        weights = space.metric.weights
        minimums = space.inlier_minimums
        maximums = space.inlier_maximums
        is_categorical = space.is_categorical
        if indicator_count := len(space.indicator_columns):  # missing-value indicators are numeric, from 0 to 1
            minimums = np.append(minimums, np.zeros(indicator_count))
            maximums = np.append(maximums, np.ones(indicator_count))
            is_categorical = np.append(is_categorical, np.zeros(indicator_count, bool))
        origins = minimums * space.is_scaled
        is_varying_numeric = (minimums < maximums) & ~is_categorical
        contains_zero = (minimums <= 0) & (maximums >= 0)
        self.coefficients = NormCoefficients(
            origins * ~contains_zero, origins * (1 + contains_zero), weights * is_varying_numeric
        )

        # A one-hot encoding whose categories are at distance 1 from each other has the squared norm 1/2.
        one_hot_count = np.count_nonzero(is_categorical & (space.metric.is_categorical | (minimums < maximums)))
        constant_differences = np.where(is_varying_numeric, origins * contains_zero, minimums - origins)
        self.norm_offset = float(one_hot_count / 2 + np.square(constant_differences * weights)[~is_categorical].sum())

        def compute_max_norm(chunk: Chunk) -> float:
            return self._get_chunk_norms(chunk, space.encode_for_search(chunk.to_values(space.encodings))).max()

        self.max_norm = float(map_reduce(source, "Projecting rows", compute_max_norm, max))
        self.radius_squared = max(self.max_norm + self.norm_offset, 0.0)
        self.metric = space.metric._replace(max_difference=max(space.metric.max_difference, self.radius_squared**0.5))

    def compute_norms(self, coordinates: Any) -> np.ndarray:
        """Return |x|² − `norm_offset` for each row of the dense or CSR matrix `coordinates`."""
        norms = np.empty(coordinates.shape[0])
        if isinstance(coordinates, np.ndarray):
            _fill_dense_norms(self.coefficients, make_read_only_view(coordinates), norms)
        else:
            _fill_sparse_norms(self.coefficients, CompressedArrays.from_matrix(coordinates), norms)
        return norms

    def compute_extra_coordinates(self, norms: np.ndarray) -> np.ndarray:
        """Return sqrt(R² − |x|²) for the results of `compute_norms`, or 0 for rows outside the sphere."""
        return np.sqrt(np.maximum(self.max_norm - norms, 0))

    def compute_chunk_extra_coordinates(self, chunk: Chunk, coordinates: Any) -> np.ndarray:
        """Return the extra coordinate of each row of `chunk`, whose encoded rows are `coordinates`."""
        return self.compute_extra_coordinates(self._get_chunk_norms(chunk, coordinates))

    def project(self, points: PointSet) -> PointSet:
        """Return `points` with their extra coordinates."""
        norms = self.compute_norms(points.values)[points.row_indices]
        return PointSet(points.values, points.row_indices, points.ids, self.compute_extra_coordinates(norms))

    def to_inner_product(self, squared_distances: np.ndarray) -> np.ndarray:
        """Convert squared distances between projected points to their inner products on the unit sphere."""
        return 1 - squared_distances / (2 * self.radius_squared or 1)

    def _get_chunk_norms(self, chunk: Chunk, coordinates: Any) -> np.ndarray:
        """Return `compute_norms(coordinates)`, cached on `chunk` unless there are only a few columns."""
        if coordinates.shape[1] < _MIN_COLUMNS_TO_CACHE_NORMS:
            return self.compute_norms(coordinates)
        if chunk.norms is None:
            chunk.norms = self.compute_norms(coordinates)
        return chunk.norms


@jit_inline
def _compute_norm_term(coefficients: NormCoefficients, column: int, value: float) -> float:
    """Return the contribution of `value` in `column` to a squared norm."""
    weight = coefficients.weights[column]
    first_factor = (value - coefficients.first_roots[column]) * weight
    second_factor = (value - coefficients.second_roots[column]) * weight
    return first_factor * second_factor


@jit_no_alloc
def _fill_dense_norms(coefficients: NormCoefficients, values: np.ndarray, norms: np.ndarray) -> None:
    """Fill `norms` with the sum of the norm terms of each row of `values`."""
    # Each sum must add its columns in order, so four rows are interleaved to hide the latency of the additions.
    last_row = len(values) - 1
    for row_0 in range(0, len(values), 4):
        # An index beyond the last row is replaced by row_0.
        row_1 = row_0 + (row_0 < last_row)
        row_2 = row_0 + 2 * (row_0 + 1 < last_row)
        row_3 = row_0 + 3 * (row_0 + 2 < last_row)
        sum_0 = sum_1 = sum_2 = sum_3 = 0.0
        for column in range(values.shape[1]):
            sum_0 += _compute_norm_term(coefficients, column, values[row_0, column])
            sum_1 += _compute_norm_term(coefficients, column, values[row_1, column])
            sum_2 += _compute_norm_term(coefficients, column, values[row_2, column])
            sum_3 += _compute_norm_term(coefficients, column, values[row_3, column])
        norms[row_0] = sum_0
        norms[row_1] = sum_1
        norms[row_2] = sum_2
        norms[row_3] = sum_3


@jit_no_alloc
def _fill_sparse_norms(coefficients: NormCoefficients, matrix: CompressedArrays, norms: np.ndarray) -> None:
    """Fill `norms` with the sum of the norm terms of each row of the CSR `matrix`."""
    for row in range(len(norms)):
        total = 0.0
        for entry in range(matrix.indptr[row], matrix.indptr[row + 1]):
            total += _compute_norm_term(coefficients, matrix.indices[entry], matrix.data[entry])
        norms[row] = total
