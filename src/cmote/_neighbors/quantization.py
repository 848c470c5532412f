"""Quantization of points to float32 or int16 for the prefilter, with error bounds that keep the search exact.

The prefilter scores a point x against a query q as |x|²/2 − q·x, which orders points as their distances do.

With u = 2⁻²⁴ and w columns, rounding q and x to float32 and summing |x|² − 2q·x in float32 has an error below
(3w + 16)·u·(|q|² + |x|² + d²), where d is their true distance. The relative tolerance t is a third above that factor.
Reducing both norms and increasing the bound by t makes the prefilter conservative: it never rejects a point that
float64 would keep. Centering on the queries keeps the norms small, and with them the number of false positives.

The same error bound gives each score an upper bound: score + 3t·(score + 2·query norm + point norm) is at least the
score limit that the point's exact distance would set. Limits can therefore tighten before any exact distance is known.

Tables with many columns are prefiltered faster in int16. Rounding to integers moves each of two points by at most half
of the quantization error e, and so changes their distance by at most e. All of the above then holds for the rounded
points: distance bounds increase by e, and upper bounds by 2e.
"""

import math
from typing import NamedTuple

import numpy as np

from cmote._neighbors.distance import DistanceMetric, PointSet
from cmote._neighbors.simd import HAS_INT16_MULTIPLY_ADD, UNDERFLOW_MARGIN
from cmote._utils.jit import jit_inline, jit_no_alloc

SUMMARY_SAMPLE_SIZE = 64

_FLOAT32_ROUNDOFF = 2.0**-24
_MIN_SCALED_RANGE = 1e-140  # scaling up a smaller range would amplify float64 underflow beyond UNDERFLOW_MARGIN
_MAX_CENTER_SAMPLE_SIZE = 9
_MAX_INT16_COORDINATE = 32767.0
_MAX_INT16_LENGTH = 30_000  # inner products of vectors up to this length fit in int32
_MAX_INT16_TOLERANCE = 0.01
_MIN_INT16_NEIGHBOR_DISTANCE = 1e-16  # squared
_HEADROOM_FACTOR = 4  # allows for points that are farther from the center than the sampled queries
# With very many columns, all distances are nearly equal. That needs more precision, and less headroom.
_MIN_WIDE_COLUMNS = 1000
_WIDE_HEADROOM_FACTOR = 2
_MIN_DISTANCE_TO_ERROR_RATIO = 32  # of the nearest-neighbor distance to the quantization error, for int16
_MAX_NONZERO_PAIR_FRACTION = 0.35  # above this, multiplying the zeros is faster than skipping them
_DUPLICATE_TOLERANCE = 1e-12  # of a squared distance, relative to the squared norm
_ROUND_TO_INTEGER_SHIFT = 1.5 * 2.0**52  # adding and subtracting this rounds a float64 to an integer


class Quantizer(NamedTuple):
    """An affine map from points to float32 or int16 coordinates, and its error bounds.

    The coordinates are the numeric columns, then the extra coordinate if there is one, then the categorical columns.
    """

    column_order: np.ndarray  # the indices of the numeric columns, then those of the categorical columns
    unmoved_count: int  # the number of leading columns that keep their position; their conversion vectorizes
    center: np.ndarray  # (n_numeric_columns,)
    column_scales: np.ndarray  # (n_numeric_columns,): the metric's weights times `scale`
    extra_center: float
    scale: float  # for float32, a power of two that brings all numeric coordinates into [-1, 1]
    numeric_count: int  # the number of numeric coordinates, including the extra coordinate and int16 padding
    coordinate_count: int
    relative_tolerance: float
    quantization_error: float = 0.0  # the largest change in a distance from rounding to int16; 0 for float32

    @property
    def is_int16(self) -> bool:
        return self.quantization_error > 0

    def can_represent(self, norms: np.ndarray) -> bool:
        """Return whether points with these `norms`, as `quantize_points` gives them, are scored without overflow."""
        return not self.is_int16 or norms.max() < _MAX_INT16_LENGTH**2 / 2


def make_float32_quantizer(metric: DistanceMetric, queries: PointSet) -> Quantizer:
    """Return the float32 quantizer that is centered on `queries`."""
    column_order = metric.is_categorical.argsort(kind="stable")
    column_count = len(column_order)
    numeric_column_count = column_count - int(np.count_nonzero(metric.is_categorical))
    numeric_columns = column_order[:numeric_column_count]
    unmoved_count = column_count if numeric_column_count == column_count else int(column_order[numeric_column_count])
    extra_count = int(len(queries.extra_coordinates) > 0)
    coordinate_count = column_count + extra_count

    # Center on a sample median, because one outlier would move the mean away from all other points.
    sample = queries.select(slice(None, None, queries.point_count // _MAX_CENTER_SAMPLE_SIZE + 1))
    median_index = sample.point_count // 2
    center = np.sort(sample.values[sample.row_indices], axis=0)[median_index, numeric_columns]
    extra_center = float(np.sort(sample.extra_coordinates)[median_index]) if extra_count else 0.0

    _, exponent = math.frexp(max(metric.max_difference, _MIN_SCALED_RANGE))
    scale = math.ldexp(1.0, -exponent)
    return Quantizer(
        column_order=column_order,
        unmoved_count=unmoved_count,
        center=center,
        column_scales=metric.weights[numeric_columns] * scale,
        extra_center=extra_center,
        scale=scale,
        numeric_count=numeric_column_count + extra_count,
        coordinate_count=coordinate_count,
        relative_tolerance=(4 * coordinate_count + 22) * _FLOAT32_ROUNDOFF,
    )


class DistanceSummary(NamedTuple):
    """Squared distances in a sample of the queries, in the units of the float32 quantizer."""

    neighbor_distance: float  # the lower quartile of the distances to the nearest neighbor
    mean_distance: float  # between two sampled queries
    max_center_distance: float


def estimate_distances(quantizer: Quantizer, queries: PointSet) -> DistanceSummary:
    """Summarize the distances among `queries`, which must be all numeric and at least `SUMMARY_SAMPLE_SIZE` many."""
    stride = queries.point_count // SUMMARY_SAMPLE_SIZE
    sample = queries.select(slice(None, None, stride)).select(slice(SUMMARY_SAMPLE_SIZE))
    coordinates = (sample.values[sample.row_indices] - quantizer.center) * quantizer.column_scales
    if len(sample.extra_coordinates):
        extra_coordinates = (sample.extra_coordinates - quantizer.extra_center) * quantizer.scale
        coordinates = np.column_stack([coordinates, extra_coordinates])
    # einsum avoids BLAS, whose threads would keep spinning during the scan.
    norms = np.einsum("ij,ij->i", coordinates, coordinates)
    probes = slice(None, None, 4)
    probe_norms = norms[probes, None]
    distances = norms + probe_norms - 2 * np.einsum("ij,kj->ik", coordinates[probes], coordinates)
    # Ignore duplicates, which tie at any precision.
    neighbor_distances = np.where(distances > _DUPLICATE_TOLERANCE * probe_norms, distances, np.inf).min(axis=1)
    lower_quartile = np.sort(neighbor_distances)[len(neighbor_distances) // 4 - 1]
    return DistanceSummary(float(lower_quartile), float(distances.mean()), float(norms.max()))


def make_int16_quantizer(quantizer: Quantizer, summary: DistanceSummary) -> Quantizer | None:
    """Return the int16 version of a float32 `quantizer`.

    Return None if the processor has no fast int16 multiply-add, or if int16 is too coarse to separate neighbors.
    """
    if not (
        HAS_INT16_MULTIPLY_ADD
        and quantizer.relative_tolerance < _MAX_INT16_TOLERANCE
        and _MIN_INT16_NEIGHBOR_DISTANCE < summary.neighbor_distance < np.inf
    ):
        return None
    headroom_factor = _HEADROOM_FACTOR if quantizer.numeric_count < _MIN_WIDE_COLUMNS else _WIDE_HEADROOM_FACTOR
    gain = _MAX_INT16_LENGTH / headroom_factor / math.sqrt(summary.max_center_distance)
    quantization_error = 1.001 * math.sqrt(quantizer.numeric_count)
    if math.sqrt(summary.neighbor_distance) * gain < _MIN_DISTANCE_TO_ERROR_RATIO * quantization_error:
        return None
    even_count = quantizer.coordinate_count + quantizer.coordinate_count % 2
    return quantizer._replace(
        column_scales=quantizer.column_scales * gain,
        scale=quantizer.scale * gain,
        numeric_count=even_count,
        coordinate_count=even_count,
        quantization_error=quantization_error,
    )


class SparsePairs(NamedTuple):
    """The nonzero pairs of adjacent int16 coordinates, row by row.

    Centering on the median keeps the zeros of a mostly-zero table, such as word weights or one-hot columns.
    """

    entry_offsets: np.ndarray  # (n_rows + 1,): each row's first entry. Empty if the rows are to be read densely.
    entries: np.ndarray  # (n_entries, 2), int32: the pair's first column, and its two packed coordinates


_NO_SPARSE_PAIRS = SparsePairs(np.empty(0, np.int64), np.empty((0, 2), np.int32))


def compress_pairs(coordinates: np.ndarray) -> SparsePairs:
    """Return the nonzero pairs of `coordinates`, or empty arrays if those are float32 or not sparse enough."""
    pairs = coordinates.view(np.int32)
    if coordinates.dtype != np.int16:
        return _NO_SPARSE_PAIRS
    entry_count = np.count_nonzero(pairs)
    if entry_count > _MAX_NONZERO_PAIR_FRACTION * pairs.size:
        return _NO_SPARSE_PAIRS
    entry_offsets = np.zeros(len(pairs) + 1, np.int64)
    entries = np.empty((entry_count + 1, 2), np.int32)  # The kernel writes one entry ahead.
    _fill_sparse_pairs(pairs, entry_offsets, entries)
    return SparsePairs(entry_offsets, entries[:entry_count])


@jit_no_alloc
def _fill_sparse_pairs(pairs: np.ndarray, entry_offsets: np.ndarray, entries: np.ndarray) -> None:
    """Fill the arrays of `SparsePairs`, without a branch on each of the packed `pairs`."""
    entry = np.uint64(0)
    for row in range(len(pairs)):
        for index in range(pairs.shape[1]):
            pair = pairs[row, index]
            entries[entry, 0], entries[entry, 1] = 2 * index, pair
            entry += np.uint64(pair != 0)
        entry_offsets[row + 1] = entry


@jit_no_alloc(fastmath={"reassoc", "contract"})
def quantize_points(quantizer: Quantizer, points: PointSet, coordinates: np.ndarray, norms: np.ndarray) -> bool:
    """Fill `coordinates` with the quantized points, and `norms` with half their squared norms less the tolerance.

    Return False if a category code was rounded. Different codes may then collide, which keeps the prefilter
    conservative but invalidates the upper bounds.
    """
    numeric_column_count = len(quantizer.center)
    has_exact_codes = True
    for point in range(len(points.row_indices)):
        values = points.values[points.row_indices[point]]
        output = coordinates[point]
        output[-1] = 0  # int16 coordinates are padded to an even count
        for column in range(quantizer.unmoved_count):
            value = values[column]
            output[column] = _quantize_value(
                quantizer, value, quantizer.center[column], quantizer.column_scales[column]
            )
        for column in range(quantizer.unmoved_count, numeric_column_count):
            value = values[quantizer.column_order[column]]
            output[column] = _quantize_value(
                quantizer, value, quantizer.center[column], quantizer.column_scales[column]
            )
        if len(points.extra_coordinates):
            output[numeric_column_count] = _quantize_value(
                quantizer, points.extra_coordinates[point], quantizer.extra_center, quantizer.scale
            )
        for offset in range(quantizer.coordinate_count - quantizer.numeric_count):
            code = values[quantizer.column_order[numeric_column_count + offset]]
            output[quantizer.numeric_count + offset] = code
            has_exact_codes &= output[quantizer.numeric_count + offset] == code
    # A separate pass, because a vector load stalls on elements that were just written by scalar stores.
    for point in range(len(points.row_indices)):
        output = coordinates[point]
        norm = np.float32(0)
        for column in range(quantizer.numeric_count):
            norm += np.float32(output[column]) * np.float32(output[column])
        norms[point] = norm * (0.5 - 0.5 * quantizer.relative_tolerance)
    return has_exact_codes


@jit_inline
def _quantize_value(quantizer: Quantizer, value: float, center: float, scale: float) -> float:
    """Center and scale `value` and, for int16, clip and round it.

    This is a separate function so that the fastmath flags of `quantize_points` cannot cancel the rounding shift.
    """
    limit = _MAX_INT16_COORDINATE if quantizer.quantization_error else np.inf
    shift = _ROUND_TO_INTEGER_SHIFT if quantizer.quantization_error else 0.0
    scaled = (value - center) * scale
    scaled = scaled if scaled < limit else limit
    scaled = scaled if scaled > -limit else -limit
    return (scaled + shift) - shift


@jit_inline
def compute_score_limit(quantizer: Quantizer, bound: float, query_norm: float) -> float:
    """Return the largest score that a point within the squared distance `bound` of a query can have."""
    distance = math.sqrt(bound) * quantizer.scale + quantizer.quantization_error
    return 0.5 * distance * distance * (1 + quantizer.relative_tolerance) - query_norm + UNDERFLOW_MARGIN


@jit_inline
def compute_box_limit(quantizer: Quantizer, bound: float, query_norm: float) -> float:
    """Return the largest float32 squared distance from a query to a box that contains a point within `bound`.

    Box distances are computed from coordinate differences, so only the rounding of the coordinates adds to them.
    """
    rounding_error = 8 * _FLOAT32_ROUNDOFF * math.sqrt(query_norm)
    distance = math.sqrt(bound) * quantizer.scale + quantizer.quantization_error + rounding_error
    return distance * distance * (1 + quantizer.relative_tolerance) + UNDERFLOW_MARGIN
