"""Drift detection: a profile of the training features, and a monitor that compares new rows with it.

Each feature is summarized as a histogram over fixed bins, so that the counts of several batches add up.
"""

import re
from dataclasses import dataclass, fields
from functools import cached_property
from typing import Any, Self

import numpy as np

from cmote._classifiers.rare_event.drift_report import ColumnDrift, DriftReport
from cmote._classifiers.rare_event.feature_steps import SECONDS_PER_DAY
from cmote._preprocessing.feature_spec import FeatureKind, FeatureSpec
from cmote._preprocessing.ordinal_encoder import OrdinalTableEncoder
from cmote._tables.dense import densify

MIN_ROW_COUNT = 200  # smaller batches are not checked

_MAX_FEATURE_COUNT = 100  # only the most important features are profiled
_MAX_TRAINING_SAMPLE_SIZE = 20_000
_MAX_BATCH_SAMPLE_SIZE = 1000
_GOLDEN_RATIO = (5**0.5 - 1) / 2

_EDGE_QUANTILES = np.linspace(0.1, 0.9, 9)
_EDGE_COUNT = len(_EDGE_QUANTILES)
_BIN_COUNT = _EDGE_COUNT + 2  # the last bin holds the missing values
_MAGNITUDE_QUANTILES = np.array([0.02, 0.25, 0.5, 0.75, 0.98])

_MIN_IMPORTANCE = 0.05  # the share of importance from which a column can be broken; the top column always can
_MAX_REMAINING_FRACTION = 0.1  # "nearly all" values are lost if at most this fraction of the expected ones remains
_MIN_EXPECTED_COUNT = 10  # with fewer expected values, their absence can be chance
_MIN_UNIT_FACTOR = 8
_MIN_CONTINUOUS_EDGE_COUNT = 8
_EPOCH_WINDOW_SECONDS = 31 * SECONDS_PER_DAY  # holds a null that became 0, and seconds that were read as milliseconds
_MIN_TIME_OF_DAY_COUNT = 5
_MODE_SAMPLE_SIZE = 15
_MAX_STABILITY_INDEX = 0.25  # the conventional limit of the population stability index (PSI)
_MIN_BIN_SHARE = 1e-3
_MAX_STABLE_TURNOVER = 0.5  # above this, a batch of only new categories is not a fault
_PERIOD_COUNT = 10
_PERIOD_NAME = re.compile(r"(?i)year|quarter|month|season|period|date|week(?!.?(day|end))(?<!of.week)(?<!ofweek)")
_TIME_NAME = re.compile(rf"{_PERIOD_NAME.pattern}|day|time|step")


@dataclass
class DriftProfile:
    """The distribution of the most important features in the training rows, in order of descending importance.

    Attributes
    ----------
    columns : ndarray of shape (n_profiled,)
        The features' indices in the output of the encoder.
    importances : ndarray of shape (n_profiled,)
        Their shares of the model's feature importance.
    edges : ndarray of shape (n_profiled, 9)
        The inclusive upper bounds of the bins. For a number they are the deciles. For a category they isolate the 8
        most frequent codes, so that the last two bins hold the other known values and the unknown ones.
    shares : ndarray of shape (n_profiled, 11)
        The fraction of rows in each of the 10 bins, and that of missing values.
    magnitudes : ndarray of shape (n_profiled, 5)
        The percentiles 2, 25, 50, 75 and 98 of the absolute non-zero values. All are 0 if the feature has no unit.
    turnovers : ndarray of shape (n_profiled,)
        The fraction of a later period's rows that is expected to have a new category, such as the next month.
        It is 1 for a number that rises with time, such as a day counter.
    row_count : int
        The number of profiled rows.
    """

    columns: np.ndarray
    importances: np.ndarray
    edges: np.ndarray
    shares: np.ndarray
    magnitudes: np.ndarray
    turnovers: np.ndarray
    row_count: int

    @classmethod
    def fit(
        cls, encoder: OrdinalTableEncoder, matrix: Any, importances: np.ndarray, times: np.ndarray | None = None
    ) -> Self:
        """Return the profile of `matrix`, which is the output of `encoder` for the training rows.

        `importances` has a share for each column of the training table. Without `times`, the row order is taken to
        be chronological.
        """
        feature_importances = importances[encoder.feature_indices]
        columns = np.argsort(-feature_importances, kind="stable")[:_MAX_FEATURE_COUNT]
        rows = _sample_rows(matrix.shape[0], _MAX_TRAINING_SAMPLE_SIZE)
        if times is not None:
            rows = rows[np.argsort(times[rows], kind="stable")]
        sample = _select_cells(matrix, rows, columns)
        edges = np.zeros((len(columns), _EDGE_COUNT))
        magnitudes = np.zeros((len(columns), len(_MAGNITUDE_QUANTILES)))
        turnovers = np.zeros(len(columns))
        for index, column_index in enumerate(encoder.feature_indices[columns].tolist()):
            spec = encoder.get_feature_spec(column_index)
            name = str(encoder.column_names[column_index])
            values = sample[index][~np.isnan(sample[index])]
            if spec.levels is not None:
                last_code = len(spec.levels) - 1
                edges[index] = np.append(np.arange(_EDGE_COUNT - 1).clip(max=last_code), last_code)
                turnovers[index] = 1 if _PERIOD_NAME.search(name) else _measure_turnover(values)
            elif len(values):
                # Interpolation would give a time of day to dates that have none.
                edges[index] = np.quantile(
                    values, _EDGE_QUANTILES, method="lower" if spec.kind == FeatureKind.DATE else "linear"
                )
                is_rising = values[0] < values[-1] and (values[:-1] <= values[1:]).all()
                turnovers[index] = is_rising and (times is not None or bool(_TIME_NAME.search(name)))
                # A counter from near 0 grows by any factor. A Unix time does not, so it keeps its unit.
                is_counter = turnovers[index] and 2 * values[0] < values[-1]
                if _has_unit(spec) and values.any() and not is_counter:
                    magnitudes[index] = np.quantile(abs(values[values != 0]), _MAGNITUDE_QUANTILES)
        return cls(
            columns=columns,
            importances=feature_importances[columns],
            edges=edges,
            shares=_count_bins(sample, edges) / len(rows),
            magnitudes=magnitudes,
            turnovers=turnovers,
            row_count=len(rows),
        )

    @classmethod
    def from_dict(cls, state: dict[str, Any], encoder: OrdinalTableEncoder) -> Self:
        """Return the profile that `to_dict` serialized. Raise ValueError if it is invalid or does not fit `encoder`."""
        columns = state["columns"]
        valid_columns = range(len(encoder.feature_indices))
        if len(columns) > _MAX_FEATURE_COUNT or not all(
            type(item) is int and item in valid_columns for item in columns
        ):
            raise ValueError(f"the drift profile's columns must be integers below {len(valid_columns)}")
        if type(state["row_count"]) is not int or state["row_count"] < 1:
            raise ValueError(f"the drift profile's row_count must be a positive integer; got {state['row_count']!r}")
        row_shapes = {
            "importances": (),
            "edges": (_EDGE_COUNT,),
            "shares": (_BIN_COUNT,),
            "magnitudes": _MAGNITUDE_QUANTILES.shape,
            "turnovers": (),
        }
        arrays = {key: np.array(state[key], float) for key in row_shapes}
        for key, array in arrays.items():
            shape = (len(columns), *row_shapes[key])
            if array.shape != shape or not np.isfinite(array).all() or (key != "edges" and (array < 0).any()):
                raise ValueError(f"the drift profile's {key} must be valid numbers of shape {shape}")
        return cls(np.array(columns, int), row_count=state["row_count"], **arrays)

    def to_dict(self) -> dict[str, Any]:
        """Return the profile as JSON data. The attribute names are part of the saved model format."""
        return {field.name: np.asarray(getattr(self, field.name)).tolist() for field in fields(self)}

    @cached_property
    def important_count(self) -> int:
        """The number of leading features that are important enough to be reported as broken."""
        return max(int((self.importances >= _MIN_IMPORTANCE).sum()), int(self.importances.any()))

    @cached_property
    def unit_bounds(self) -> np.ndarray:
        """The bounds, of shape (n_profiled, 6), that the quartiles of the magnitudes pass in another unit.

        The first three are for smaller values, and the last three for larger ones.
        """
        quartiles = self.magnitudes[:, 1:-1]
        smaller = quartiles / _MIN_UNIT_FACTOR
        larger = quartiles * _MIN_UNIT_FACTOR
        smaller[:, 1] = np.minimum(smaller[:, 1], self.magnitudes[:, 0])  # the median must also be in a training tail
        larger[:, 1] = np.maximum(larger[:, 1], self.magnitudes[:, -1])
        return np.hstack([smaller, larger])


class DriftMonitor:
    """Accumulates batches of encoded rows, and compares their total with a `DriftProfile`.

    With `important_only`, it skips the features that cannot be broken, and reports no milder drift.
    """

    def __init__(self, profile: DriftProfile, encoder: OrdinalTableEncoder, important_only: bool = False) -> None:
        self._profile = profile
        self._encoder = encoder
        self._important_only = important_only
        self._feature_count = profile.important_count if important_only else len(profile.columns)
        self._row_count = 0
        self._sample_size = 0
        self._bin_counts = np.zeros((self._feature_count, _BIN_COUNT))
        self._nonzero_counts = np.zeros(self._feature_count)
        self._unit_counts = np.zeros((self._feature_count, profile.unit_bounds.shape[1]))
        self._epoch_counts = np.zeros(self._feature_count)
        self._time_of_day_counts = np.zeros(self._feature_count)
        specs = map(encoder.get_feature_spec, encoder.feature_indices[profile.columns[: self._feature_count]].tolist())
        self._is_timestamp = np.array(
            list(map(_is_timestamp, specs, profile.edges[: self._feature_count], strict=True)), bool
        )
        self._modes = np.zeros((self._feature_count, 1))  # exact only for a feature that is nearly constant
        self._mode_counts = np.zeros(self._feature_count)

    def add_batch(self, matrix: Any) -> None:
        """Count the rows of `matrix`, an output of the encoder. A large batch is represented by a sample."""
        row_count = matrix.shape[0]
        if not row_count:
            return
        features = slice(self._feature_count)
        rows = _sample_rows(row_count, _MAX_BATCH_SAMPLE_SIZE)
        sample = _select_cells(matrix, rows, self._profile.columns[features])
        weight = row_count / len(rows)
        if not self._row_count:
            # The median of a few rows is the value that nearly all rows have, if there is one.
            few_rows = np.sort(sample[:, _sample_rows(len(rows), _MODE_SAMPLE_SIZE)])
            self._modes = few_rows[:, [few_rows.shape[1] // 2]]
        self._mode_counts += weight * (sample == self._modes).sum(axis=1)
        self._row_count += row_count
        self._sample_size += len(rows)
        self._bin_counts += weight * _count_bins(sample, self._profile.edges[features])
        magnitudes = abs(sample)
        self._nonzero_counts += weight * (magnitudes > 0).sum(axis=1)
        self._epoch_counts += weight * (magnitudes < _EPOCH_WINDOW_SECONDS).sum(axis=1)
        has_time_of_day = sample[self._is_timestamp] % SECONDS_PER_DAY > 0
        self._time_of_day_counts[self._is_timestamp] += weight * has_time_of_day.sum(axis=1)
        self._unit_counts += weight * _count_greater(magnitudes, self._profile.unit_bounds[features])

    def make_report(self, flagged_share: float | None = None, expected_share: float | None = None) -> DriftReport:
        """Return the findings for all batches so far. Fewer than `MIN_ROW_COUNT` rows have none."""
        if self._row_count < MIN_ROW_COUNT:
            return DriftReport([], self._row_count, None, expected_share)
        findings = filter(None, map(self._check_feature, range(self._feature_count)))
        ordered_findings = sorted(findings, key=lambda finding: not finding.is_broken)
        return DriftReport(ordered_findings, self._row_count, flagged_share, expected_share)

    def _check_feature(self, index: int) -> ColumnDrift | None:
        """Return the finding for the profiled feature at `index`, or None if it has not drifted."""
        profile = self._profile
        column_index = int(self._encoder.feature_indices[profile.columns[index]])
        spec = self._encoder.get_feature_spec(column_index)
        shares = self._bin_counts[index] / self._row_count
        fault = self._describe_fault(index, spec, shares)
        description = fault or (None if self._important_only else self._describe_shift(index, spec, shares))
        if description is None:
            return None
        name = self._encoder.column_names[column_index]
        is_broken = fault is not None and index < profile.important_count
        return ColumnDrift(name, is_broken, float(profile.importances[index]), description)

    def _describe_fault(self, index: int, spec: FeatureSpec, shares: np.ndarray) -> str | None:
        """Describe how the feature at `index` has lost its information, or return None if it has not."""
        profile = self._profile
        expected = profile.shares[index]
        present_share = 1 - shares[-1]
        if self._is_depleted(present_share, 1 - expected[-1]):
            return _describe_share("missing", shares[-1], expected[-1])
        if spec.levels is not None:
            is_stable = profile.turnovers[index] <= _MAX_STABLE_TURNOVER
            is_unknown = is_stable and shares[-2] > 0 and self._is_depleted(shares[:-2].sum(), expected[:-2].sum())
            return _describe_share("an unknown category", shares[-2], expected[-2]) if is_unknown else None
        return (
            self._describe_placeholder(index, spec, present_share)
            or self._describe_lost_time_of_day(index, present_share)
            or self._describe_unit_change(index)
        )

    def _describe_lost_time_of_day(self, index: int, present_share: float) -> str | None:
        """Describe timestamps that are nearly all at midnight, or return None if the feature at `index` has none."""
        share = self._time_of_day_counts[index] / self._row_count
        if self._is_timestamp[index] and self._is_depleted(share, present_share):
            return f"has no time of day in {1 - share / present_share:.0%} of its values, unlike in training"
        return None

    def _describe_placeholder(self, index: int, spec: FeatureSpec, present_share: float) -> str | None:
        """Describe the placeholder that has replaced nearly all values of a continuous feature, if there is one."""
        edges = self._profile.edges[index].tolist()
        if len(set(edges)) < _MIN_CONTINUOUS_EDGE_COUNT:  # a constant flag or small count can be a legitimate segment
            return None
        mode = float(self._modes[index, 0])
        share = self._mode_counts[index] / self._row_count
        if spec.kind == FeatureKind.DATE:
            state = "within a month of 1970-01-01"
            share = self._epoch_counts[index] / self._row_count
            is_placeholder = max(-edges[0], edges[-1]) > _EPOCH_WINDOW_SECONDS
        elif spec.kind == FeatureKind.FREE_TEXT:
            state = f"a text of {mode:.0f} characters"
            is_placeholder = True
        else:
            # A constant near the training range can be legitimate, such as the interest rate of one day.
            state = f"{mode + spec.origin:g}"
            span = edges[-1] - edges[0]
            upper_bound = np.inf if self._profile.turnovers[index] else edges[-1] + span  # a later time is normal
            is_placeholder = mode + spec.origin == 0 or not edges[0] - span <= mode <= upper_bound
        if is_placeholder and share and self._is_depleted(present_share - share, present_share):
            return f"is {state} in {share:.0%} of the rows, unlike in training"
        return None

    def _describe_unit_change(self, index: int) -> str | None:
        """Describe a change in the magnitude of the feature at `index`, or return None if it is too small."""
        profile = self._profile
        if not profile.magnitudes[index, 0]:
            return None
        nonzero_count = self._nonzero_counts[index]
        nonzero_share = nonzero_count / self._row_count
        if nonzero_share * self._sample_size < _MIN_EXPECTED_COUNT:
            return None
        above_smaller, above_larger = (self._unit_counts[index] / nonzero_count).reshape(2, -1)
        upper_shares = 1 - _MAGNITUDE_QUANTILES[1:-1]
        if (above_smaller < upper_shares).all() or (above_larger > upper_shares).all():
            direction = "smaller" if above_smaller[1] < upper_shares[1] else "larger"
            return (
                f"is over {_MIN_UNIT_FACTOR} times {direction} than in training, where its median magnitude was "
                f"{profile.magnitudes[index, 2]:.4g}; it may be in another unit"
            )
        return None

    def _is_depleted(self, share: float, expected_share: float) -> bool:
        """Return whether `share` is a small fraction of `expected_share`, by more than chance."""
        is_significant = expected_share * self._sample_size >= _MIN_EXPECTED_COUNT
        return is_significant and share <= _MAX_REMAINING_FRACTION * expected_share

    def _describe_shift(self, index: int, spec: FeatureSpec, shares: np.ndarray) -> str | None:
        """Describe a change in the histogram of the feature at `index`, or return None if it is small."""
        expected = self._profile.shares[index]
        if spec.kind == FeatureKind.DATE or self._profile.turnovers[index] > 1 - _MAX_REMAINING_FRACTION:
            # Later dates and periods are expected, so compare only the missing rates.
            shares = np.array([0, 1 - shares[-1], shares[-1]])
            expected = np.array([0, 1 - expected[-1], expected[-1]])
        terms = (shares - expected) * np.log(shares.clip(_MIN_BIN_SHARE) / expected.clip(_MIN_BIN_SHARE))
        sampling_noise = 2 * _BIN_COUNT * (1 / self._sample_size + 1 / self._profile.row_count)
        if terms.sum() <= _MAX_STABILITY_INDEX + sampling_noise:
            return None
        if terms.argmax() == len(terms) - 1 or len(terms) < _BIN_COUNT:
            return _describe_share("missing", shares[-1], expected[-1])
        if spec.levels is not None and terms.argmax() == len(terms) - 2:
            return _describe_share("an unknown category", shares[-2], expected[-2])
        return f"has another distribution than in training (population stability index {terms.sum():.2f})"


def _describe_share(state: str, share: float, expected_share: float) -> str:
    return f"is {state} in {share:.0%} of the rows, against {abs(expected_share):.0%} in training"


def _is_timestamp(spec: FeatureSpec, edges: np.ndarray) -> bool:
    """Return whether a feature is a date whose training deciles `edges` have several times of day."""
    times_of_day = set((edges % SECONDS_PER_DAY).tolist()) - {0}
    return spec.kind == FeatureKind.DATE and len(times_of_day) >= _MIN_TIME_OF_DAY_COUNT


def _has_unit(spec: FeatureSpec) -> bool:
    """Return whether the encoded values of a non-categorical feature are proportional to a quantity."""
    return spec.kind in (FeatureKind.NUMBER, FeatureKind.DURATION) and not spec.origin


def _measure_turnover(codes: np.ndarray) -> float:
    """Return the largest fraction of a late period's `codes` that the first half of `codes` does not contain."""
    if len(codes) < _PERIOD_COUNT:
        return 0
    is_new = ~np.isin(codes[len(codes) // 2 :], codes[: len(codes) // 2])
    return max(period.mean() for period in np.array_split(is_new, _PERIOD_COUNT // 2))


def _sample_rows(row_count: int, max_count: int) -> np.ndarray:
    """Return up to `max_count` ascending row indices: one per stratum, at offsets that avoid periodic patterns."""
    if row_count <= max_count:
        return np.arange(row_count)
    strata = np.arange(max_count)
    return ((strata + strata * _GOLDEN_RATIO % 1) * (row_count / max_count)).astype(int)


def _select_cells(matrix: Any, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
    """Return the given cells of a dense or CSR `matrix`, as a dense array of shape (n_columns, n_rows)."""
    if isinstance(matrix, np.ndarray):
        return matrix.T[columns[:, None], rows]
    return np.ascontiguousarray(densify(matrix[rows][:, columns]).T)


def _count_greater(sample: np.ndarray, bounds: np.ndarray) -> np.ndarray:
    """Count the values of each feature in `sample` that exceed each of its `bounds`. NaN exceeds none."""
    return (sample[:, None, :] > bounds[:, :, None]).sum(axis=2)


def _count_bins(sample: np.ndarray, edges: np.ndarray) -> np.ndarray:
    """Return the histogram of each feature in `sample`, of shape (n_features, 11), with missing values last."""
    missing_counts = np.isnan(sample).sum(axis=1, keepdims=True)
    counts_from_bin = np.hstack([sample.shape[1] - missing_counts, _count_greater(sample, edges)])
    return np.hstack([counts_from_bin[:, :-1] - counts_from_bin[:, 1:], counts_from_bin[:, -1:], missing_counts])
