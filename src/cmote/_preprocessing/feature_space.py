"""The coordinates in which distances are measured, and how each column of a synthetic row is generated.

Numeric columns are min-max scaled to [0, 1]. A missing number is imputed with the column mean, and sets an extra 0/1
indicator coordinate. Two different categories are at distance 1, and a missing value is one more category. Outliers
are excluded from the scaling, and clipped to −1 or 2. The metric applies the scaling, so a float64 table without
missing values is searched without a copy.
"""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from enum import StrEnum
from typing import Any

import numpy as np
lazy from scipy.sparse import hstack

from cmote._neighbors.distance import DistanceMetric, make_read_only_view
from cmote._preprocessing.column_roles import ColumnRoles
from cmote._preprocessing.column_statistics import compute_column_extrema, compute_column_means, map_reduce
from cmote._preprocessing.column_summary import ColumnSummary, list_outliers, summarize_columns
from cmote._preprocessing.identifiers import find_identifiers, is_identifier_name
from cmote._tables.base import ColumnEncodings, ColumnKind, Table
from cmote._tables.dense import densify
from cmote._tables.source import Chunk, DataSource
from cmote._utils.jit import jit_no_alloc
from cmote._utils.memory import require_memory

_MAX_UNSCALED_MAGNITUDE = 1e150  # its square fits in float64
_MAX_SCALED_MAGNITUDE = 8e307  # twice this fits in float64
_CLIPPED_RANGE = 3.0  # from −1 to 2
_MIN_TIMESTAMP_SECONDS = 1e8  # a temporal column that stays closer to 1970 more likely holds durations
_MAX_FIXED_NOTATION_MAGNITUDE = 1e15
_DEFAULT_DIGIT_COUNT = 12
_BYTES_PER_COLUMN = 300
_MAX_DENSIFIED_COLUMN_COUNT = 96  # a sparse chunk with at most this many columns is searched faster as a dense one


class ColumnTreatment(StrEnum):
    """How oversampling generates a column. The values are shown to users."""

    NUMBER = "number"
    INTEGER = "integer"
    TEMPORAL = "date or time"
    CATEGORICAL = "category"
    BINARY = "0/1"
    PASSTHROUGH = "carried"
    CONSTANT = "constant"


@dataclass
class FeatureSpace:
    """The fitted column statistics and distance metric of a table. Arrays have one entry per column unless noted.

    Attributes
    ----------
    column_names : sequence
    kinds : ndarray
        The `ColumnKind` of each column.
    encodings : ColumnEncodings
        The argument for `Table.to_values` that gives values in this space.
    is_scaled : bool
        Whether the metric min-max scales numeric columns.
    is_passthrough : ndarray
        Columns that are copied from the seed row and excluded from distances.
    is_identifier : ndarray
        Detected identifiers, which are also passthrough columns.
    is_categorical : ndarray
        Categorical columns, including 0/1 columns.
    is_binary : ndarray
        0/1 columns.
    is_interpolated : ndarray
        Numeric and temporal feature columns.
    minimums, maximums : ndarray
        The range of each feature column; 0 for other columns.
    magnitudes : ndarray
        The largest absolute value in that range.
    inlier_minimums, inlier_maximums : ndarray
        The range without outliers.
    outliers : dict
        Maps the index of each column with outliers to their sorted values.
    extremes : ndarray of shape (2, EXTREME_COUNT, n_columns)
        `ColumnExtrema.extremes` for the interpolated columns; 0 for other columns.
    has_missing : ndarray
        Feature columns with missing values.
    fill_values : ndarray
        The coordinate of a missing value: the mean of the inliers, or an unused category code.
    indicator_columns : ndarray of shape (n_indicators,)
        The indices of the columns with a missing-value indicator. These coordinates follow the table's columns.
    is_identity : bool
        Whether `encode` returns its input unchanged.
    metric : DistanceMetric
    """

    column_names: Sequence[Hashable]
    kinds: np.ndarray
    encodings: ColumnEncodings
    is_scaled: bool
    is_passthrough: np.ndarray
    is_identifier: np.ndarray
    is_categorical: np.ndarray
    is_binary: np.ndarray
    is_interpolated: np.ndarray
    minimums: np.ndarray
    maximums: np.ndarray
    magnitudes: np.ndarray
    inlier_minimums: np.ndarray
    inlier_maximums: np.ndarray
    outliers: dict[int, tuple[float, ...]]
    extremes: np.ndarray
    has_missing: np.ndarray
    fill_values: np.ndarray
    indicator_columns: np.ndarray
    is_identity: bool
    metric: DistanceMetric

    @classmethod
    def fit(
        cls,
        source: DataSource,
        sample: Table,
        categorical: object = "auto",
        carry: object = None,
        scale: bool = True,
        for_new_rows: bool = False,
        needs_distances: bool = True,
        keep: object = None,
        types_only: bool = False,
    ) -> FeatureSpace:
        """Fit a space by scanning `source`.

        Parameters
        ----------
        source : DataSource
        sample : Table
            Rows of `source` that provide the column types and the category vocabularies.
        categorical, carry, scale, keep
            The estimator parameters `categorical_features`, `carry`, `scale` and `keep`.
        for_new_rows : bool, default=False
            Whether the space will encode unseen rows, which may have missing values in any column.
        needs_distances : bool, default=True
            Whether a table without feature columns is an error.
        types_only : bool, default=False
            Whether to skip the detection of numeric identifiers and of outliers.
        """
        column_count = len(sample.column_names)
        require_memory(
            column_count * _BYTES_PER_COLUMN, f"Measuring {column_count:,} columns", "Drop the columns that are empty."
        )
        roles = ColumnRoles.from_params(sample, categorical, carry)
        encodings = _drop_passthrough_encodings(sample.build_encodings(), roles)
        extrema = compute_column_extrema(source, encodings)
        is_identifier = find_identifiers(
            source, sample, encodings, extrema, roles, keep, include_numeric=not types_only
        )
        if np.count_nonzero(is_identifier):
            if (roles.is_passthrough | is_identifier).all():
                # If no feature would remain, a counter without an identifier's name must be meant as one.
                for index in is_identifier.nonzero()[0].tolist():
                    is_identifier[index] = sample.is_text(index) or is_identifier_name(sample.column_names[index])
            roles = roles.with_identifiers(is_identifier)
            encodings = _drop_passthrough_encodings(encodings, roles)
        passthrough_count = np.count_nonzero(roles.is_passthrough)
        if needs_distances and passthrough_count == column_count:
            identifier_names = [sample.column_names[index] for index in is_identifier.nonzero()[0].tolist()]
            raise ValueError(
                f"X has no feature columns: carry={carry!r}, detected identifiers={identifier_names!r}. "
                "Remove a column from carry, or add an identifier to keep."
            )

        summary = summarize_columns(extrema, roles, source.row_count, scale, scale and not types_only, for_new_rows)
        largest_column = int(summary.magnitudes.argmax())
        if summary.magnitudes[largest_column] > (_MAX_SCALED_MAGNITUDE if scale else _MAX_UNSCALED_MAGNITUDE):
            raise _make_magnitude_error(source, encodings, sample.column_names, largest_column, scale)
        outliers = list_outliers(extrema, summary)

        needs_indicator = summary.is_interpolated & summary.has_missing
        indicator_columns = needs_indicator.nonzero()[0]
        fill_values = summary.fill_values
        needs_mean = summary.is_interpolated if for_new_rows else needs_indicator
        if np.count_nonzero(needs_mean):
            bounds = summary.inlier_minimums * needs_mean, summary.inlier_maximums * needs_mean
            fill_values += np.clip(compute_column_means(source, encodings, *bounds), *bounds)
        needs_encoding = for_new_rows or np.count_nonzero(extrema.missing_counts) or passthrough_count or outliers
        return cls(
            column_names=sample.column_names,
            kinds=sample.kinds,
            encodings=encodings,
            is_scaled=scale,
            is_passthrough=roles.is_passthrough,
            is_identifier=is_identifier,
            is_categorical=summary.is_categorical,
            is_binary=summary.is_binary,
            is_interpolated=summary.is_interpolated,
            minimums=summary.minimums,
            maximums=summary.maximums,
            magnitudes=summary.magnitudes,
            inlier_minimums=summary.inlier_minimums,
            inlier_maximums=summary.inlier_maximums,
            outliers=outliers,
            extremes=np.where(summary.is_interpolated, extrema.extremes, 0.0),
            has_missing=summary.has_missing,
            fill_values=fill_values,
            indicator_columns=indicator_columns,
            is_identity=not needs_encoding,
            metric=_make_metric(summary, bool(outliers), len(indicator_columns), scale),
        )

    def get_origin(self, column: int) -> int:
        """Return the value that `Table.to_values` subtracts from a numeric column: 0 except for very large integers."""
        return int(self.encodings.get(column, 0))

    def encode(self, values: Any) -> Any:
        """Convert a result of `Table.to_values` to coordinates, of shape (n_rows, n_columns + n_indicators).

        Missing values are filled, outliers are clipped and passthrough columns become constant.
        """
        if self.is_identity:
            return values
        return self._encode_dense(values) if isinstance(values, np.ndarray) else self._encode_sparse(values)

    def encode_for_search(self, values: Any) -> Any:
        """Return `encode(values)`, densified if that makes the neighbor search faster. The distances are the same."""
        if not isinstance(values, np.ndarray) and values.shape[1] <= _MAX_DENSIFIED_COLUMN_COUNT:
            values = values.toarray()
        return self.encode(values)

    def encode_new_rows(self, values: Any, like: Any) -> Any:
        """Validate and encode rows that were not seen in `fit`. The result is dense or sparse as `like` is."""
        is_dense = isinstance(values, np.ndarray)
        is_too_large = np.abs(values if is_dense else values.data) > _MAX_UNSCALED_MAGNITUDE
        invalid_columns = is_too_large.nonzero()[1] if is_dense else values.indices[is_too_large]
        invalid_columns = invalid_columns[~self.is_passthrough[invalid_columns]]
        if len(invalid_columns):
            name = self.column_names[int(invalid_columns[0])]
            raise ValueError(f"Column {name!r} contains infinity, or a value too large to measure distances with.")
        if is_dense == isinstance(like, np.ndarray):
            return self.encode(values)
        return self.encode(type(like)(values) if is_dense else values.toarray())

    def is_timestamp(self, column: int) -> bool:
        """Return whether a column holds dates, as seconds since 1970, instead of numbers or durations."""
        return bool(self.kinds[column] == ColumnKind.TEMPORAL and self.magnitudes[column] > _MIN_TIMESTAMP_SECONDS)

    def format_value(self, column: int, value: float, digits: int = _DEFAULT_DIGIT_COUNT) -> str:
        """Format a value from `Table.to_values` as a date or with `digits` digits. Durations are in seconds."""
        kind = self.kinds[column]
        if self.is_timestamp(column) and abs(value) < _MAX_FIXED_NOTATION_MAGNITUDE:
            return str(np.datetime64(int(value), "s")).replace("T", " ").removesuffix(" 00:00:00")
        value = value + (self.get_origin(column) if kind == ColumnKind.INTEGER else 0)
        if digits < _DEFAULT_DIGIT_COUNT and 1000 <= abs(value) < _MAX_FIXED_NOTATION_MAGNITUDE:
            return f"{value:.0f}"  # avoids exponent notation
        return f"{value:.{digits}g}"

    def get_treatment(self, column: int) -> ColumnTreatment:
        """Return how oversampling generates the column."""
        if self.is_passthrough[column]:
            return ColumnTreatment.PASSTHROUGH
        if self.is_categorical[column]:
            return ColumnTreatment.BINARY if self.is_binary[column] else ColumnTreatment.CATEGORICAL
        if self.minimums[column] == self.maximums[column]:
            return ColumnTreatment.CONSTANT
        if self.kinds[column] == ColumnKind.INTEGER:
            return ColumnTreatment.INTEGER
        return ColumnTreatment.TEMPORAL if self.kinds[column] == ColumnKind.TEMPORAL else ColumnTreatment.NUMBER

    def _encode_dense(self, values: np.ndarray) -> np.ndarray:
        out = np.empty((len(values), len(self.metric.weights)))
        _fill_missing(make_read_only_view(values), self.fill_values, self.is_passthrough, self.indicator_columns, out)
        for column in self.outliers:
            out[:, column] = self._clip_outliers(out[:, column], column)
        return out

    def _encode_sparse(self, values: Any) -> Any:
        filled = values.copy()
        filled.data = np.where(np.isnan(values.data), self.fill_values[values.indices], values.data)
        filled.data[self.is_passthrough[values.indices]] = 0
        indicators = values[:, self.indicator_columns]
        indicators.data = np.isnan(indicators.data).astype(np.float64)
        out = hstack([filled, indicators], format="csr")
        if outlier_columns := list(self.outliers):
            # An implicit zero can be an outlier, so clip these columns densely, append them, and move them into place.
            clipped = type(out)(self._clip_outliers(out[:, outlier_columns].toarray(), outlier_columns))
            column_order = np.arange(out.shape[1])
            column_order[outlier_columns] = out.shape[1] + np.arange(len(outlier_columns))
            out = hstack([out, clipped], format="csr")[:, column_order]
        out.eliminate_zeros()
        out.sort_indices()
        return out

    def _clip_outliers(self, values: np.ndarray, columns: int | list[int]) -> np.ndarray:
        """Clip `values` to one inlier range beyond each end: [−1, 2] after scaling."""
        minimums = self.inlier_minimums[columns]
        maximums = self.inlier_maximums[columns]
        ranges = maximums - minimums
        return values.clip(minimums - ranges, maximums + ranges)


def _drop_passthrough_encodings(encodings: ColumnEncodings, roles: ColumnRoles) -> ColumnEncodings:
    """Remove the passthrough columns' encodings, so that a fitted estimator stores none of their private values."""
    return {index: encoding for index, encoding in encodings.items() if not roles.is_passthrough[index]}


def _make_metric(summary: ColumnSummary, has_outliers: bool, indicator_count: int, scale: bool) -> DistanceMetric:
    """Return the metric over the table's columns, followed by `indicator_count` indicators of weight 1."""
    weights = summary.weights
    is_compared_by_code = summary.is_compared_by_code
    if has_outliers:
        max_difference = _CLIPPED_RANGE
    elif scale:
        max_difference = 1.0
    else:
        has_unit_terms = indicator_count > 0 or is_compared_by_code.any()
        max_difference = max(float(((summary.maximums - summary.minimums) * weights).max()), float(has_unit_terms))
    if indicator_count:
        weights = np.append(weights, np.ones(indicator_count))
        is_compared_by_code = np.append(is_compared_by_code, np.zeros(indicator_count, bool))
    return DistanceMetric(weights, is_compared_by_code, max_difference)


@jit_no_alloc
def _fill_missing(
    values: np.ndarray,
    fill_values: np.ndarray,
    is_passthrough: np.ndarray,
    indicator_columns: np.ndarray,
    out: np.ndarray,
) -> None:
    """Copy `values` to `out` with `fill_values` for NaN and for passthrough columns, and append the indicators."""
    for row in range(len(values)):
        row_values = values[row]
        out_row = out[row]
        for column in range(len(row_values)):
            value = row_values[column]
            out_row[column] = fill_values[column] if np.isnan(value) | is_passthrough[column] else value
        for indicator in range(len(indicator_columns)):
            value = row_values[indicator_columns[indicator]]
            out_row[len(row_values) + indicator] = np.isnan(value)


def _make_magnitude_error(
    source: DataSource, encodings: ColumnEncodings, column_names: Sequence[Hashable], column: int, scale: bool
) -> ValueError:
    """Scan `source` for the value of largest magnitude in `column`, and return an error that names its first row."""

    def find_largest(chunk: Chunk) -> tuple[float, int]:
        magnitudes = np.abs(densify(chunk.to_values(encodings)[:, [column]])).ravel()
        row = int(np.where(np.isnan(magnitudes), 0, magnitudes).argmax())
        return magnitudes[row], -(chunk.start + row)  # negated, so that `max` breaks ties by the first row

    magnitude, negated_row = map_reduce(source, "Measuring columns", find_largest, max)
    if np.isinf(magnitude):
        description = "infinity"
    else:
        description = f"{magnitude:.3g}, too large to measure distances with{'' if scale else ' scale=False'}"
    return ValueError(
        f"Column {column_names[column]!r} contains {description}, in row {-negated_row}, counting from 0. "
        "Replace it with NaN or a finite value, or add the column to carry."
    )
