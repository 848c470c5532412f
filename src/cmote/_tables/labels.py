"""Validate class labels of any type, in any container, and encode them as integers."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from cmote._tables.base import ColumnKind
from cmote._tables.column import Column, make_numeric_column, read_arrow_column
from cmote._tables.dispatch import DATAFRAME_LIBRARIES, get_library_name, to_array
from cmote._utils.formatting import format_count
lazy from cmote._tables.arrow import clear_regex_like_name, read_polars_column, take_arrow_rows, take_polars_rows
lazy from cmote._tables.object_array import read_numpy_column
lazy from cmote._tables.pandas import read_pandas_column

_ALWAYS_ALLOWED_CLASS_COUNT = 20
_MAX_BINCOUNT_VALUE = 1024
_MAX_LINEAR_SEARCH_CLASS_COUNT = 16


class MissingLabelsError(ValueError):
    """y has `count` missing labels, of which the first is at the index `first_row`."""

    def __init__(self, count: int, first_row: int) -> None:
        super().__init__(count, first_row)
        self.count = count
        self.first_row = first_row

    def __str__(self) -> str:
        rows = format_count(self.count, "row")
        return f"The label is missing (null or NaN) in {rows}, first in row {self.first_row}, counting from 0."


class EncodedLabels:
    """The target `y`, which is one column or, as in imbalanced-learn, a one-hot matrix.

    Attributes
    ----------
    y : object
        The user's container, or an array if it was not from a data frame library.
    classes : list
        The distinct labels, sorted.
    codes : ndarray of shape (n_rows,)
        Each row's index into `classes`.
    counts : ndarray of shape (n_classes,)
        The number of rows of each class.
    declared_classes : list or None
        The categories of a categorical dtype, including unused ones.
    """

    def __init__(self, y: Any) -> None:
        if y is None:
            raise ValueError("This estimator requires y to be passed, but the target y is None.")
        self._library = "numpy" if type(y) is np.ndarray else get_library_name(y)
        self._is_list = isinstance(y, list | tuple)
        if self._library not in DATAFRAME_LIBRARIES:
            if type(y) is not np.ndarray and np.ma.is_masked(y):
                raise MissingLabelsError(int(y.mask.sum()), int(y.mask.argmax()))
            y = to_array(y)
        self.y = y
        series = self._to_series()
        if self._library == "pandas" and _has_numpy_numbers(series):
            series = getattr(series, "values", series)
        self._column = column = self._read_column(series)
        _check_label_column(column)

        codes, counts, first_rows = _factorize(column.data)
        self.declared_classes = column.list_categories() if column.is_declared else None
        if self.declared_classes:
            labels = [self.declared_classes[index] for index in column.data[first_rows]]
        else:
            labels = self._list_labels(series, first_rows)
        order = argsort_labels(labels)
        self.classes = [labels[code] for code in order]
        is_sorted = order == sorted(order)
        self.counts = counts if is_sorted else counts[order]
        self.codes = codes if is_sorted else np.argsort(order).take(codes)

    def take(self, indices: np.ndarray) -> Any:
        """Return the labels at `indices`, in the same type of container as y."""
        labels = self._take_rows(self.y, indices)
        return labels.tolist() if self._is_list else labels

    def get_class_array(self) -> np.ndarray:
        """Return `classes` as an array, with the dtype of y if y is a one-dimensional numpy array."""
        if isinstance(self.y, np.ndarray) and self.y.ndim == 1 and self.y.dtype != object:
            return np.array(self.classes, self.y.dtype)
        return make_class_array(self.classes)

    def get_class_counts(self) -> dict[Any, int]:
        """Return the number of rows for each label."""
        return dict(zip(self.classes, self.counts.tolist(), strict=True))

    def recode(self, classes: Sequence[Any]) -> np.ndarray:
        """Return each row's index into `classes`, which must be a superset of `self.classes`."""
        codes_by_label = {label: code for code, label in enumerate(classes)}
        return np.array([codes_by_label[label] for label in self.classes], np.int64).take(self.codes)

    def check_row_count(self, row_count: int) -> None:
        """Raise ValueError unless there is one label for each of the `row_count` rows of X."""
        if len(self.codes) != row_count:
            raise ValueError(
                f"X and y have inconsistent numbers of samples: X has {row_count:,} rows but y has "
                f"{len(self.codes):,} labels."
            )

    def _to_series(self) -> Any:
        """Return y in one dimension: itself, its only column, or the column index of each one-hot row."""
        y = self.y
        shape: Any = getattr(y, "shape", (0,))
        if len(shape) == 1:
            return y
        if len(shape) == 2 and shape[1] == 1:
            if self._library == "pandas":
                return y.iloc[:, 0]
            return y.column(0) if self._library == "pyarrow" else y[:, 0]
        matrix = np.asarray(y)
        if len(shape) == 0:
            raise ValueError(f"y should be a 1d array with one label per row; got the scalar {matrix.item()!r}.")
        is_one_hot = len(shape) == 2 and ((matrix == 0) | (matrix == 1)).all() and (matrix.sum(axis=1) == 1).all()
        if not is_one_hot:
            raise ValueError(f"y has shape {shape}. Multilabel and multioutput targets are not supported.")
        return matrix.argmax(axis=1)

    def _read_column(self, series: Any) -> Column:
        """Convert the result of `_to_series` with the reader for its library."""
        if isinstance(series, np.ndarray):
            return make_numeric_column(series) if series.dtype.kind in "fiub" else read_numpy_column(series)
        if self._library == "pandas":
            return read_pandas_column(series)
        if self._library == "polars":
            return read_polars_column(clear_regex_like_name(series))
        return read_arrow_column(series)

    def _take_rows(self, values: Any, indices: np.ndarray) -> Any:
        """Return the rows of `values`, which is y or its series, at `indices`. A pandas index is reset."""
        if isinstance(values, np.ndarray):
            return values.take(indices, axis=0)
        if self._library == "pandas":
            if values.ndim == 2:
                return values.take(indices).reset_index(drop=True)
            if not hasattr(values, "index"):  # an Index or an extension array
                return values.take(indices)
            if _has_numpy_numbers(values):  # faster than through `array`
                return type(values)(values.to_numpy().take(indices), name=values.name, copy=False)
            return type(values)(values.array.take(indices), dtype=values.dtype, name=values.name, copy=False)
        if self._library == "polars":
            if hasattr(values, "columns"):
                return values[indices]
            return take_polars_rows(values, self._column, indices).alias(values.name)
        return values.take(indices) if hasattr(values, "schema") else take_arrow_rows(values, indices)

    def _list_labels(self, series: Any, indices: np.ndarray) -> list[Any]:
        """Return the labels at `indices` as Python objects. numpy dates and durations keep their type."""
        if self._library == "pandas" and not isinstance(series, np.ndarray):
            return [
                label.item() if isinstance(label, np.number | np.bool_) else label
                for label in getattr(series, "array", series).take(indices)
            ]
        labels = self._take_rows(series, indices)
        if isinstance(labels, np.ndarray):
            return list(labels if labels.dtype.kind in "mM" else labels.tolist())
        return list(labels.alias("").to_list() if self._library == "polars" else labels.to_pylist())


def make_class_array(classes: list[Any]) -> np.ndarray:
    """Return `classes` as a numeric array if all have the same numeric type, and otherwise as an object array."""
    if len(set(map(type, classes))) == 1 and isinstance(classes[0], int | float):
        array = np.array(classes)
        if array.dtype.kind != "f" or isinstance(classes[0], float):
            return array
        if min(classes) >= 0:  # numpy promotes int64 and uint64 to float64, which rounds large integers.
            return np.array(classes, np.uint64)
    return np.fromiter(classes, object, len(classes))


def argsort_labels(labels: list[Any]) -> list[int]:
    """Return the indices that sort `labels`. Labels that cannot be compared are sorted by their `repr`."""
    try:
        return sorted(range(len(labels)), key=labels.__getitem__)
    except TypeError:
        return sorted(range(len(labels)), key=lambda index: repr(labels[index]))


def has_too_many_classes(class_count: int, row_count: int) -> bool:
    """Return whether a target has so many distinct values that it is probably continuous or an identifier."""
    return class_count > max(_ALWAYS_ALLOWED_CLASS_COUNT, row_count / 2)


def check_multiple_classes(classes: Sequence[Any]) -> None:
    """Raise ValueError if there is only one class."""
    if len(classes) < 2:  # scikit-learn's estimator checks match "one class"
        raise ValueError(f"y has only one class, {classes[0]!r}; at least 2 are required.")


def check_classes(classes: Sequence[Any], row_count: int) -> None:
    """Raise ValueError if there is only one class, or implausibly many for `row_count` rows."""
    check_multiple_classes(classes)
    if has_too_many_classes(len(classes), row_count):
        raise ValueError(
            f"Unknown label type: y has {len(classes):,} distinct values in {row_count:,} rows, so it looks "
            "continuous or like an ID; expected class labels."
        )


def _has_numpy_numbers(series: Any) -> bool:
    """Return whether a pandas object has a numeric or boolean numpy dtype, so that its array can stand in for it."""
    return isinstance(series.dtype, np.dtype) and series.dtype.kind in "fiub"


def _check_label_column(column: Column) -> None:
    """Raise ValueError if a label is missing, infinite, fractional or nested."""
    missing_mask = column.compute_missing_mask()
    if missing_mask is not None and missing_mask.any():
        raise MissingLabelsError(int(missing_mask.sum()), int(missing_mask.argmax()))
    if column.kind == ColumnKind.FLOAT:
        is_continuous = np.isinf(column.data) | (np.floor(column.data) != column.data)
        if is_continuous.any():
            example = column.data[is_continuous][0]
            raise ValueError(f"Unknown label type: continuous. y must contain class labels; got {example}.")
    if column.kind == ColumnKind.NESTED:
        raise ValueError("Unknown label type: each label is a list. y must contain one class label per row.")


def _factorize(values: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return each value's rank among the distinct values, and the count and first index of each distinct value."""
    if len(values):
        minimum = int(values[values.argmin()])  # On a small array, `argmin` is several times faster than `min`.
        if (
            max(-minimum, int(values[values.argmax()])) < _MAX_BINCOUNT_VALUE
        ):  # counting is several times faster than sorting
            codes = values if values.dtype == np.int64 else values.astype(np.int32)
            if minimum:
                codes = codes - minimum
            counts = np.bincount(codes)
            if np.count_nonzero(counts) < len(counts):
                codes = (np.cumsum(counts > 0) - 1).take(codes)
                counts = counts[counts > 0]
            if len(counts) <= _MAX_LINEAR_SEARCH_CLASS_COUNT:
                return codes, counts, np.array([(codes == code).argmax() for code in range(len(counts))])
    _, first_indices, codes, counts = np.unique(values, return_index=True, return_inverse=True, return_counts=True)
    return codes, counts, first_indices
