"""The steps that derive features. Each appends rows to a feature table of shape (n_features, n_samples).

`InputStep` and `LinearScoreStep` read the model's input. Every other step reads earlier features: row i of its
`operands` lists those from which its output i derives, which is all that `explain` needs to know about it.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from cmote._classifiers.rare_event.array_checks import check_indices, check_positive, check_shapes
from cmote._classifiers.rare_event.encoded_rows import VectorizedRows
from cmote._tables.dense import densify

# These constants are part of the saved format: changing one changes the predictions of saved models.
SECONDS_PER_DAY = 86_400
CALENDAR_PARTS = {
    "hour": lambda seconds: seconds % SECONDS_PER_DAY / 3600,
    "weekday": lambda seconds: (seconds // SECONDS_PER_DAY + 3) % 7,  # 1970-01-01 was a Thursday
    "day_of_year": lambda seconds: seconds // SECONDS_PER_DAY % 365.2425,
}
ARITHMETIC_OPERATIONS = {"ratio": np.divide, "product": np.multiply, "difference": np.subtract, "sum": np.add}
_MAX_ARITHMETIC_MAGNITUDE = 1e30

_HASH_MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)


@dataclass
class InputStep:
    """Copies the model's `inputs`."""

    inputs: np.ndarray

    @property
    def output_count(self) -> int:
        return len(self.inputs)

    def compute_outputs(self, rows: VectorizedRows, table: np.ndarray) -> np.ndarray:
        return densify(rows.matrix[:, self.inputs]).T


@dataclass
class LinearScoreStep:
    """The dot product of `weights` and each row's vector."""

    weights: np.ndarray

    @property
    def output_count(self) -> int:
        return 1

    def compute_outputs(self, rows: VectorizedRows, table: np.ndarray) -> np.ndarray:
        return (rows.vectors @ self.weights)[None]


@dataclass
class _DerivedStep:
    """A step that reads earlier `features`, of shape (n_outputs,) or (n_outputs, n_operands)."""

    features: np.ndarray

    @property
    def operands(self) -> np.ndarray:
        return self.features if self.features.ndim == 2 else self.features[:, None]

    @property
    def output_count(self) -> int:
        return len(self.features)


@dataclass
class CalendarStep(_DerivedStep):
    """One of `CALENDAR_PARTS` of dates."""

    part: str

    def compute_outputs(self, rows: VectorizedRows, table: np.ndarray) -> np.ndarray:
        return CALENDAR_PARTS[self.part](table[self.features])


@dataclass
class ArithmeticStep(_DerivedStep):
    """One of `ARITHMETIC_OPERATIONS` on pairs of features."""

    operation: str

    def __post_init__(self) -> None:
        check_shapes((len(self.features), 2), features=self.features)

    def compute_outputs(self, rows: VectorizedRows, table: np.ndarray) -> np.ndarray:
        return apply_operation(self.operation, table[self.features[:, 0]], table[self.features[:, 1]])


@dataclass
class IndicatorStep(_DerivedStep):
    """1 where a feature equals its entry in `values`, and otherwise 0. NaN equals NaN."""

    values: np.ndarray

    def __post_init__(self) -> None:
        check_shapes(self.features.shape, values=self.values)

    def compute_outputs(self, rows: VectorizedRows, table: np.ndarray) -> np.ndarray:
        actual = table[self.features]
        expected = self.values[:, None]
        return (actual == expected) | (np.isnan(actual) & np.isnan(expected))


@dataclass
class ScaleStep(_DerivedStep):
    """``(asinh((x - center) / scale) - mean) / deviation``, clipped and rounded to float32. NaN becomes 0."""

    centers: np.ndarray
    scales: np.ndarray
    means: np.ndarray
    deviations: np.ndarray
    lower_bounds: np.ndarray
    upper_bounds: np.ndarray

    def __post_init__(self) -> None:
        check_shapes(self.features.shape, **vars(self))
        check_positive(scales=self.scales, deviations=self.deviations)
        if (self.lower_bounds > self.upper_bounds).any():
            raise ValueError("lower_bounds must not exceed upper_bounds")

    def compute_outputs(self, rows: VectorizedRows, table: np.ndarray) -> np.ndarray:
        values = table[self.features].T
        with np.errstate(over="ignore"):
            values -= self.centers
            values /= self.scales
        np.arcsinh(values, out=values)
        values -= self.means
        values /= self.deviations
        values.clip(self.lower_bounds, self.upper_bounds, out=values)
        values[np.isnan(values)] = 0
        return values.T.astype(np.float32)


@dataclass
class LookupStep(_DerivedStep):
    """Lookup tables, each of which maps the values of one row of `features` to several outputs.

    Entry i belongs to table `table_indices[i]`, and maps `keys[i]` to `values[i]`. An absent key gives zeros.
    """

    table_indices: np.ndarray  # (n_entries,)
    keys: np.ndarray  # (n_entries, n_operands), with NaN for a missing value
    values: np.ndarray  # (n_entries, n_outputs_per_table)

    def __post_init__(self) -> None:
        entry_count = len(self.table_indices)
        check_shapes((entry_count, self.features.shape[1]), keys=self.keys)
        check_shapes((entry_count, self.values.shape[1]), values=self.values)
        check_indices("table_indices", self.table_indices, len(self.features))
        if not self.keys.size:
            raise ValueError("keys must not be empty")
        hashes = _hash_keys(self.table_indices, self.keys.T)
        order = np.argsort(hashes)
        self._sorted_hashes = hashes[order]
        self._sorted_values = self.values[order].T.copy()
        if (self._sorted_hashes[1:] == self._sorted_hashes[:-1]).any():
            raise ValueError("keys must be distinct within each table")

    @property
    def operands(self) -> np.ndarray:
        return np.tile(self.features, (self.values.shape[1], 1))

    @property
    def output_count(self) -> int:
        return len(self.features) * self.values.shape[1]

    def compute_outputs(self, rows: VectorizedRows, table: np.ndarray) -> np.ndarray:
        """Return the first output of every table, then the second output of every table, and so on."""
        hashes = _hash_keys(np.arange(len(self.features))[:, None], table[self.features.T])
        indices = np.minimum(self._sorted_hashes.searchsorted(hashes), len(self._sorted_hashes) - 1)
        outputs = self._sorted_values.take(indices, axis=1) * (self._sorted_hashes[indices] == hashes)
        return outputs.reshape(self.output_count, rows.row_count)


type FeatureStep = InputStep | LinearScoreStep | CalendarStep | ArithmeticStep | IndicatorStep | ScaleStep | LookupStep


def compute_feature_table(steps: Sequence[FeatureStep], rows: VectorizedRows) -> np.ndarray:
    """Return the outputs of all `steps`, of shape (n_features, n_samples)."""
    table = np.empty((sum(step.output_count for step in steps), rows.row_count))
    start = 0
    for step in steps:
        table[start : start + step.output_count] = step.compute_outputs(rows, table)
        start += step.output_count
    return table


def check_steps(steps: Sequence[FeatureStep], input_count: int, vector_length: int) -> None:
    """Raise ValueError unless each of `steps` reads only existing inputs and the outputs of earlier steps."""
    feature_count = 0
    for step in steps:
        if isinstance(step, InputStep):
            check_indices("inputs", step.inputs, input_count)
        elif isinstance(step, LinearScoreStep):
            check_shapes((max(vector_length, 1),), weights=step.weights)
            if not vector_length:
                raise ValueError("a linear score requires a vectorizer")
        else:
            check_indices("features", step.features, feature_count)
        feature_count += step.output_count


def apply_operation(operation: str, left: np.ndarray, right: np.ndarray) -> np.ndarray:
    """Apply one of `ARITHMETIC_OPERATIONS`. An undefined or extremely large result is NaN."""
    with np.errstate(all="ignore"):
        values = ARITHMETIC_OPERATIONS[operation](left, right)
    values[np.abs(values) >= _MAX_ARITHMETIC_MAGNITUDE] = np.nan
    return values


def _hash_keys(table_indices: np.ndarray, keys: np.ndarray) -> np.ndarray:
    """Return 64-bit hashes of `keys`, of shape (n_operands, ...), so that one search serves all tables."""
    hashes = (table_indices.astype(np.uint64) + np.uint64(1)) * _HASH_MULTIPLIER
    for bits in np.where(np.isnan(keys), np.inf, keys + 0.0).view(np.uint64):  # adding 0 turns −0.0 into 0.0
        hashes = hashes ^ bits
        for _ in range(2):
            hashes ^= hashes >> np.uint64(32)
            hashes *= _HASH_MULTIPLIER
    return hashes
