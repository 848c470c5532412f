"""CoverSMOTE's offsets, which limit a synthetic row's distance from its nearer parent and then add noise."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from cmote._neighbors.distance import CompressedArrays, advance_row_pair, get_entry_range, make_read_only_view
from cmote._sampling.recipe import InterpolationBatch, WeightedIndexSampler
from cmote._utils.jit import jit_inline, jit_no_alloc
from cmote._utils.random import RandomStream, draw_bits, draw_uniform

# The difference of two independent rows has twice the covariance of their class.
_NOISE_SCALE = 0.5**0.5

# The rows of the sparse kernel's workspace: the two parents, the two noise rows, and the column scales.
_WORKSPACE_ROW_COUNT = 5
_NEAR, _FAR, _NOISE_MINUEND, _NOISE_SUBTRAHEND, _SCALES = range(_WORKSPACE_ROW_COUNT)


class _PerturbationParams(NamedTuple):
    """The random choices for a batch of synthetic rows. Each array has one entry per synthetic row."""

    near_parents: np.ndarray
    far_parents: np.ndarray
    steps: np.ndarray  # fraction of the way from the near to the far parent, at most 0.5
    radii: np.ndarray  # cover radius of the near parent
    noise_pairs: np.ndarray  # shape (n_rows, 2): the noise is proportional to the difference of these two rows
    column_key: int  # random key that selects the perturbed columns
    first_row_index: int  # index of the batch's first row among the synthetic rows of the class
    column_probability: float


@dataclass
class CoverPerturbation:
    """Offset function that clips an interpolated row to the radius of its nearer parent's cover, and then adds noise.

    A value that both parents share, such as a zero, is not changed. Otherwise trees could use it to distinguish
    synthetic rows from real ones.
    """

    values: Any  # the rows of the class, dense or CSR
    scales: np.ndarray  # per column, the factor from its units to distance units; 0 if it is not interpolated
    radii: np.ndarray  # cover radius of each row of the class
    index_sampler: WeightedIndexSampler  # draws the rows whose difference is the noise
    spread: float  # multiplies the noise
    column_probability: float  # that a column is perturbed; at least one column of each row is
    rng: RandomStream

    def __call__(self, batch: InterpolationBatch, rows: range) -> Any:
        """Return the offsets of the synthetic `rows`, of shape (len(rows), n_features); sparse if `values` is."""
        uniform_draws = self.rng.uniform(range(2 * rows.start, 2 * rows.stop)).reshape(-1, 2)
        near_parents = np.where(batch.steps > 0.5, batch.partners, batch.seeds)
        params = _PerturbationParams(
            near_parents=near_parents,
            far_parents=batch.seeds + batch.partners - near_parents,
            steps=np.minimum(batch.steps, 1 - batch.steps),
            radii=self.radii.take(near_parents),
            noise_pairs=self.index_sampler.sample_indices(batch.seeds, uniform_draws),
            column_key=self.rng.spawn("columns").key,
            first_row_index=rows.start,
            column_probability=self.column_probability,
        )
        if isinstance(self.values, np.ndarray):
            return self._compute_dense_offsets(params)
        return self._compute_sparse_offsets(params)

    def _compute_dense_offsets(self, params: _PerturbationParams) -> np.ndarray:
        """Return the offsets as an array of shape (n_rows, n_features)."""
        offsets = np.empty((len(params.steps), len(self.scales)))
        values = make_read_only_view(np.ascontiguousarray(self.values))
        columns = np.arange(len(self.scales), dtype=np.int32)
        _fill_dense_offsets(values, self.scales, columns, params, self.spread, offsets)
        return offsets

    @cached_property
    def _compressed_values(self) -> CompressedArrays:
        """The sparse `values` in the form that the kernel takes."""
        return CompressedArrays.from_matrix(self.values)

    @cached_property
    def _entry_counts(self) -> np.ndarray:
        """The number of stored entries in each row of the sparse `values`."""
        return np.diff(self.values.indptr)

    def _compute_sparse_offsets(self, params: _PerturbationParams) -> Any:
        """Return the offsets as a CSR matrix that stores only the columns that either parent stores."""
        row_count = len(params.steps)
        max_entry_counts = self._entry_counts[params.near_parents] + self._entry_counts[params.far_parents]
        capacity = max_entry_counts.sum()
        offsets = CompressedArrays(np.zeros(row_count + 1, np.int64), np.empty(capacity, np.int32), np.empty(capacity))
        workspace = np.empty((_WORKSPACE_ROW_COUNT, max_entry_counts.max()))
        _fill_sparse_offsets(self._compressed_values, self.scales, params, self.spread, workspace, offsets)
        entry_count = offsets.indptr[-1]
        arrays = offsets.data[:entry_count], offsets.indices[:entry_count], offsets.indptr.astype(np.int32)
        return type(self.values)(arrays, (row_count, len(self.scales)))


@jit_inline
def _subtract_if_enabled(minuend: float, subtrahend: float, is_enabled: bool) -> float:
    """Return `minuend - subtrahend`, or 0 if that is NaN or `is_enabled` is false."""
    difference = minuend - subtrahend
    return difference if is_enabled & (not np.isnan(difference)) else 0.0


@jit_inline
def _clip_factor_to_radius(factor: float, squared_length: float, radius: float) -> float:
    """Return `factor`, reduced so that a vector of `squared_length` times the result is no longer than `radius`."""
    return min(factor, radius / np.sqrt(squared_length)) if squared_length > 0 else 0.0


@jit_inline
def _fill_row_offset(
    input_rows: Any,
    scales: np.ndarray,
    columns: np.ndarray,
    params: _PerturbationParams,
    row: int,
    spread: float,
    offset: np.ndarray,
) -> None:
    """Write the offset of synthetic row `row` of the batch into `offset`.

    `input_rows` holds the values of the near parent, the far parent and the two noise rows. They, `scales` and
    `offset` are aligned with `columns`, which gives each entry's column in the table.
    """
    near, far, noise_minuend, noise_subtrahend = input_rows
    step = params.steps[row]
    radius = params.radii[row]

    # `offset` first holds the unscaled noise, noise_minuend - noise_subtrahend.
    direction_squared_length = 0.0
    noise_squared_length = 0.0
    for index in range(len(offset)):
        direction = _subtract_if_enabled(far[index], near[index], scales[index] > 0)
        offset[index] = _subtract_if_enabled(noise_minuend[index], noise_subtrahend[index], direction != 0)
        direction_squared_length += (direction * scales[index]) ** 2
        noise_squared_length += (offset[index] * scales[index]) ** 2
    step_correction = _clip_factor_to_radius(step, direction_squared_length, radius) - step
    noise_factor = spread * _clip_factor_to_radius(_NOISE_SCALE, noise_squared_length, radius)

    # Of the columns in which the parents differ, the one with the lowest draw is always perturbed.
    row_key = draw_bits(params.column_key, params.first_row_index + row)
    max_draw = 1.0  # the largest draw of a perturbed column
    index = 0
    while index < len(offset) and max_draw > params.column_probability:
        if _subtract_if_enabled(far[index], near[index], scales[index] > 0) != 0:
            max_draw = max(min(max_draw, draw_uniform(row_key, columns[index])), params.column_probability)
        index += 1

    # In an unperturbed column the offset cancels the interpolation, which leaves the near parent's value.
    for index in range(len(offset)):
        direction = _subtract_if_enabled(far[index], near[index], scales[index] > 0)
        is_perturbed = max_draw == 1 or draw_uniform(row_key, columns[index]) <= max_draw
        offset[index] = (
            direction * step_correction + offset[index] * noise_factor if is_perturbed else -step * direction
        )


@jit_no_alloc
def _fill_dense_offsets(
    values: np.ndarray,
    scales: np.ndarray,
    columns: np.ndarray,
    params: _PerturbationParams,
    spread: float,
    offsets: np.ndarray,
) -> None:
    """Write the offset of each synthetic row into `offsets`, of shape (n_rows, n_features)."""
    for row in range(len(offsets)):
        input_rows = (
            values[params.near_parents[row]],
            values[params.far_parents[row]],
            values[params.noise_pairs[row, 0]],
            values[params.noise_pairs[row, 1]],
        )
        _fill_row_offset(input_rows, scales, columns, params, row, spread, offsets[row])


@jit_no_alloc
def _fill_sparse_offsets(
    values: CompressedArrays,
    scales: np.ndarray,
    params: _PerturbationParams,
    spread: float,
    workspace: np.ndarray,
    offsets: CompressedArrays,
) -> None:
    """Write the offset of each synthetic row into the CSR arrays `offsets`.

    Only the columns that a parent stores can change, so each row is computed densely on those, in `workspace`.
    """
    for row in range(len(params.near_parents)):
        columns = offsets.indices[offsets.indptr[row] :]
        column_count = _merge_parent_columns(
            values, params.near_parents[row], params.far_parents[row], len(scales), columns, workspace
        )
        columns = columns[:column_count]
        for pair_index in range(2):
            _gather_row_values(
                values, params.noise_pairs[row, pair_index], columns, workspace[_NOISE_MINUEND + pair_index]
            )
        for index in range(column_count):
            workspace[_SCALES, index] = scales[columns[index]]
        offsets.indptr[row + 1] = offsets.indptr[row] + column_count
        input_rows = (workspace[_NEAR], workspace[_FAR], workspace[_NOISE_MINUEND], workspace[_NOISE_SUBTRAHEND])
        offset = offsets.data[offsets.indptr[row] :]
        _fill_row_offset(input_rows, workspace[_SCALES], columns, params, row, spread, offset[:column_count])


@jit_inline
def _merge_parent_columns(
    values: CompressedArrays, near: int, far: int, feature_count: int, columns: np.ndarray, workspace: np.ndarray
) -> int:
    """Write the columns that either parent stores into `columns`, and return their number.

    The values of the two parents in those columns are written into `workspace`.
    """
    near_range = get_entry_range(values, near)
    far_range = get_entry_range(values, far)
    count = 0
    while near_range[0] < near_range[1] or far_range[0] < far_range[1]:
        columns[count], workspace[_NEAR, count], workspace[_FAR, count], near_range, far_range = advance_row_pair(
            values, near_range, values, far_range, feature_count
        )
        count += 1
    return count


@jit_inline
def _gather_row_values(values: CompressedArrays, row: int, columns: np.ndarray, out: np.ndarray) -> None:
    """Write the values of the sparse `row` in the ascending `columns` into `out`."""
    entry, stop = get_entry_range(values, row)
    for index in range(len(columns)):
        while entry < stop and values.indices[entry] < columns[index]:
            entry += 1
        out[index] = values.data[entry] if entry < stop and values.indices[entry] == columns[index] else 0.0
