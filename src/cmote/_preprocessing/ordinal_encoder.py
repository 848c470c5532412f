"""Encode any table as a float matrix with one column per feature, and ordinal codes for categories."""

from collections.abc import Hashable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
lazy from scipy import sparse

from cmote._preprocessing.feature_spec import FeatureKind, FeatureSpec, NonTextValueError
from cmote._tables.base import ColumnKind, Table
from cmote._tables.column import Column, make_numeric_column
from cmote._tables.column_matching import InfiniteValueError, TextColumnTypeError, check_column_count, match_columns
from cmote._tables.dataframe import DataFrameTable
from cmote._tables.dense import DenseTable, densify
from cmote._tables.dispatch import DATAFRAME_LIBRARIES, get_library_name, open_table
lazy from cmote._tables.sparse import downcast_indices

NUMERIC_FEATURE = FeatureSpec()
_C45_TICKS_PER_SECOND = 1000  # WEKA stores dates in milliseconds


@dataclass
class OrdinalTableEncoder:
    """A fitted encoder from the columns of a table to a float matrix, with NaN for missing values.

    Attributes
    ----------
    column_names : sequence
        The names of all columns of the training table; a `range` if it had none.
    feature_indices : ndarray of shape (n_features,)
        For each output column, its index in `column_names`.
    feature_specs : dict
        Maps a column index to its `FeatureSpec`. Ordinary numeric columns are omitted, because a sparse table can
        have millions.
    max_cellwise_row_count : int
        Batches up to this size are encoded cell by cell, without pyarrow. It affects only the speed, and is not saved.
    """

    column_names: Sequence[Hashable]
    feature_indices: np.ndarray
    feature_specs: dict[int, FeatureSpec]
    max_cellwise_row_count: int = 8

    @classmethod
    def fit(
        cls,
        table: Table,
        is_used: np.ndarray,
        is_categorical: np.ndarray,
        max_categories: int | None = None,
        for_c45: bool = False,
        is_text: np.ndarray | None = None,
    ) -> tuple[OrdinalTableEncoder, Any]:
        """Return an encoder for the columns in the mask `is_used`, and the encoded `table`.

        A categorical feature keeps its `max_categories` most frequent values. With `for_c45`, numbers are encoded as
        in WEKA: no origin is subtracted, and times are in milliseconds. The columns in the mask `is_text` are free
        text, which is encoded as its length; `read_texts` returns the strings.
        """
        feature_specs = {}
        encoded_columns = {}
        needs_spec = is_categorical | (table.kinds > ColumnKind.INTEGER)
        needs_spec[list(table.build_encodings())] = True
        if is_text is not None:
            needs_spec |= is_text
        for index in (is_used & needs_spec).nonzero()[0].tolist():
            column = _get_column(table, index)
            with _add_column_name_to_errors(table.column_names[index]):
                if is_text is not None and is_text[index]:
                    spec = FeatureSpec(FeatureKind.FREE_TEXT)
                elif is_categorical[index]:
                    spec, encoded_columns[index] = FeatureSpec.from_categorical_column(column, max_categories)
                else:
                    spec = FeatureSpec.from_numeric_column(column)
                    if for_c45:
                        spec = replace(spec, origin=0, ticks_per_second=_C45_TICKS_PER_SECOND)
            feature_specs[index] = spec
        encoder = cls(table.column_names, is_used.nonzero()[0], feature_specs)
        return encoder, encoder.encode_table(table, encoder.feature_indices, encoded_columns)

    @classmethod
    def from_dict(cls, state: dict[str, Any]) -> OrdinalTableEncoder:
        """Return the encoder that `to_dict` serialized. Raise ValueError if a column index is out of range."""
        encoder = cls(
            column_names=range(state["names"]) if isinstance(state["names"], int) else state["names"],
            feature_indices=np.array(state["positions"], int),
            feature_specs={index: FeatureSpec.from_dict(spec_state) for index, spec_state in state["features"]},
        )
        positions = state["positions"]
        valid_indices = range(len(encoder.column_names))
        if not all(type(index) is int and index in valid_indices for index in positions):
            raise ValueError(f"the encoder's positions must be integers from 0 to {len(valid_indices) - 1}")
        if len(set(positions)) < len(positions) or encoder.feature_specs.keys() - positions:
            raise ValueError("the encoder's positions must be distinct, and include the index of each of its features")
        return encoder

    def to_dict(self) -> dict[str, Any]:
        """Return the encoder as JSON data. The keys are part of the saved model format, and must not change."""
        has_names = not isinstance(self.column_names, range)
        return {
            "names": list(map(_serialize_name, self.column_names)) if has_names else len(self.column_names),
            "positions": self.feature_indices.tolist(),
            "features": [[index, spec.to_dict()] for index, spec in self.feature_specs.items()],
        }

    def get_feature_spec(self, column_index: int) -> FeatureSpec:
        """Return the spec of the feature at `column_index` in the training table."""
        return self.feature_specs.get(column_index, NUMERIC_FEATURE)

    def select_features(self, column_indices: np.ndarray) -> OrdinalTableEncoder:
        """Return an encoder of only the columns at `column_indices`, in that order, without the others' categories."""
        spec_indices = np.intersect1d(column_indices, list(self.feature_specs)).astype(int).tolist()
        feature_specs = {index: self.feature_specs[index] for index in spec_indices}
        return OrdinalTableEncoder(self.column_names, column_indices, feature_specs)

    def transform(self, X: Any) -> Any:
        """Return the encoded X, of shape (n_samples, n_features). Columns that are not features are not read."""
        column_names = get_column_names(X)
        if column_names is None:
            if _is_empty(X):
                return np.empty((0, len(self.feature_indices)))
            table = open_table(X)
            return self.encode_table(table, self.locate_features(table.column_names))
        input_indices = self.locate_features(column_names)
        if not len(input_indices) or not len(X):
            return np.empty((len(X), len(input_indices)))
        if len(X) <= self.max_cellwise_row_count and (matrix := self._try_encode_cells(X, input_indices)) is not None:
            return matrix
        return self.encode_table(open_table(select_columns(X, input_indices)), np.arange(len(input_indices)))

    def read_texts(self, X: Any) -> dict[int, np.ndarray]:
        """Map the training column index of each free-text feature to its strings in X, with "" for a missing value.

        X is a container, as for `transform`, or a `Table`. Each result is an object array of shape (n_samples,).
        """
        specs = {index: spec for index, spec in self.feature_specs.items() if spec.kind == FeatureKind.FREE_TEXT}
        if not specs or _is_empty(X):
            return {index: np.empty(0, object) for index in specs}
        column_names = None if isinstance(X, Table) else get_column_names(X)
        if column_names is None:
            X = X if isinstance(X, Table) else open_table(X)
        located = self.locate_features(X.column_names if column_names is None else column_names)
        input_indices = dict(zip(self.feature_indices.tolist(), located.tolist(), strict=True))
        texts = {}
        for index, spec in specs.items():
            if isinstance(X, Table):
                texts[index] = spec.read_texts(_get_column(X, input_indices[index]))
            elif len(X) <= self.max_cellwise_row_count:
                texts[index] = np.array([spec.to_text(row[input_indices[index]]) for row in _to_rows(X)], object)
            else:
                table = open_table(select_columns(X, np.array([input_indices[index]])))
                texts[index] = spec.read_texts(_get_column(table, 0))
        return texts

    def locate_features(self, column_names: Sequence[Hashable]) -> np.ndarray:
        """Return the index of each feature in `column_names`: by name or, if either side has no names, by position."""
        if isinstance(self.column_names, range):
            check_column_count(len(column_names), len(self.column_names))
            return self.feature_indices
        if isinstance(column_names, range):
            if len(column_names) != len(self.column_names):
                raise ValueError(
                    f"X has {len(column_names):,} columns, but had {len(self.column_names):,} in fit. "
                    "Pass the same columns in the same order, or a data frame with column names."
                )
            return self.feature_indices
        if list(column_names) == self.column_names:
            return self.feature_indices
        feature_names = [self.column_names[index] for index in self.feature_indices.tolist()]
        return match_columns(feature_names, column_names, fitted_names=self.column_names)

    def encode_table(
        self, table: Table, input_indices: np.ndarray, encoded_columns: dict[int, np.ndarray] | None = None
    ) -> Any:
        """Encode the features, which are the columns of `table` at `input_indices`.

        `encoded_columns` holds columns that are already encoded, by training column index. The result is CSR for a
        sparse table, and may share memory with a float64 matrix.
        """
        needs_spec = np.ones(len(input_indices), bool)
        if table.is_sparse or isinstance(table, DenseTable):  # ordinary numeric columns are converted all at once
            needs_spec = table.kinds[input_indices] > ColumnKind.INTEGER
            if self.feature_specs:
                needs_spec |= np.isin(self.feature_indices, list(self.feature_specs), kind="table")
        output_indices = needs_spec.nonzero()[0]
        columns = np.empty((len(output_indices), table.row_count))
        for out, feature_index, input_index in zip(
            columns, self.feature_indices[output_indices].tolist(), input_indices[output_indices].tolist(), strict=True
        ):
            if encoded_columns and feature_index in encoded_columns:
                out[:] = encoded_columns[feature_index]
                continue
            with _add_column_name_to_errors(self.column_names[feature_index]):
                out[:] = self.get_feature_spec(feature_index).encode_column(_get_column(table, input_index))
        matrix = columns.T if needs_spec.all() else _merge_columns(table, input_indices, output_indices, columns.T)
        if np.isinf(matrix if isinstance(matrix, np.ndarray) else matrix.data).any():
            rows, features = (abs(matrix) == np.inf).nonzero()
            raise InfiniteValueError(self.column_names[self.feature_indices[features[0]]], int(rows[0]))
        return sparse.csr_array(matrix) if table.is_sparse else matrix

    def _try_encode_cells(self, X: Any, input_indices: np.ndarray) -> np.ndarray | None:
        """Encode a few rows cell by cell, which is faster than opening each column.

        Return None if a value is invalid, so that `encode_table` reports it.
        """
        specs = map(self.get_feature_spec, self.feature_indices.tolist())
        features = list(zip(specs, input_indices.tolist(), strict=True))
        try:
            matrix = np.array([[spec.encode_cell(row[index]) for spec, index in features] for row in _to_rows(X)])
        except ValueError, ArithmeticError:
            return None
        return None if np.isinf(matrix).any() else matrix


def append_one_hot(
    blocks: list[Any], codes: np.ndarray, column_counts: np.ndarray, is_sparse: bool, hot_value: float = 1.0
) -> Any:
    """Stack `blocks` horizontally, followed by `column_counts[i]` one-hot columns for each column i of `codes`.

    A larger code gives zeros. The result is CSR if `is_sparse` is set. A sparse block must be alone.
    """
    is_hot = codes < column_counts
    block_starts = column_counts.cumsum() - column_counts
    hot_columns = (codes + block_starts)[is_hot].astype(np.intp)
    shape = len(codes), int(column_counts.sum())
    if is_sparse:
        indptr = np.append(0, is_hot.sum(axis=1).cumsum())
        one_hot = sparse.csr_array((np.full(len(hot_columns), hot_value), hot_columns, indptr), shape)
        numeric = blocks[0] if sparse.issparse(blocks[0]) else sparse.csr_array(np.hstack(blocks))
        return downcast_indices(sparse.hstack([numeric, one_hot], "csr", np.float64))
    one_hot = np.zeros(shape)
    one_hot[is_hot.nonzero()[0], hot_columns] = hot_value
    return np.hstack([*blocks, one_hot])


def get_column_names(X: Any) -> Sequence[Hashable] | None:
    """Return the column names of a data frame, or a `range` for rows of objects, without reading any values.

    Return None for other containers, which are cheap to open.
    """
    if isinstance(X, list) and X and all(isinstance(row, list | tuple) and len(row) == len(X[0]) for row in X):
        return range(len(X[0]))
    if type(X) is np.ndarray and X.dtype == object and X.ndim == 2:
        return range(X.shape[1])
    library = get_library_name(X)
    if library not in DATAFRAME_LIBRARIES or len(getattr(X, "shape", ())) != 2:
        return None
    return X.column_names if library == "pyarrow" else list(X.columns)


def select_columns(X: Any, indices: np.ndarray) -> Any:
    """Return the columns of X at `indices`, in the same type of container."""
    match get_library_name(X):
        case "pandas":
            return X.iloc[:, indices]
        case "pyarrow":
            return X.select(indices.tolist())
        case "scipy":
            return X.tocsr()[:, indices]
        case "polars" | "numpy":
            return X[:, indices.tolist()]
    return [[row[index] for index in indices.tolist()] for row in X]


def _serialize_name(name: Hashable) -> Hashable:
    """Return a JSON scalar with the same `str` as the column name, because columns are matched by `str`."""
    value = name.item() if isinstance(name, np.number | np.bool_) else name
    return value if isinstance(value, int | float) and abs(value) < np.inf and str(value) == str(name) else str(name)


def _is_empty(X: Any) -> bool:
    """Return whether X is a two-dimensional container or a list, and has no rows."""
    shape: Any = getattr(X, "shape", ())
    return shape[0] == 0 if len(shape) == 2 else isinstance(X, list) and not X


def _to_rows(X: Any) -> Sequence[Sequence[object]]:
    """Return the rows of X as sequences of Python objects."""
    match get_library_name(X):
        case "pandas":
            return X.to_numpy(object).tolist()
        case "pyarrow":
            return list(zip(*(column.to_pylist() for column in X.columns), strict=True))
        case "polars":
            return X.rows()
    return X


def _get_column(table: Table, index: int) -> Column:
    """Return one column of any kind of table."""
    if isinstance(table, DataFrameTable):
        return table.get_column(index)
    return make_numeric_column(densify(table.matrix[:, index : index + 1]).flatten())  # type: ignore[attr-defined]


def _merge_columns(table: Table, input_indices: np.ndarray, output_indices: np.ndarray, columns: np.ndarray) -> Any:
    """Return the values of `table` at `input_indices`, with `columns` in place of the outputs at `output_indices`."""
    matrix = table.to_values({})
    if not len(output_indices):
        return matrix if np.array_equal(input_indices, np.arange(matrix.shape[1])) else matrix[:, input_indices]
    if table.is_sparse:
        column_order = input_indices.copy()
        column_order[output_indices] = matrix.shape[1] + np.arange(len(output_indices))
        return sparse.hstack([matrix, sparse.csr_array(columns)], "csr")[:, column_order]
    matrix = matrix[:, input_indices]
    matrix[:, output_indices] = columns
    return matrix


@contextmanager
def _add_column_name_to_errors(name: Hashable) -> Iterator[None]:
    """Re-raise a ValueError from a `FeatureSpec`, which does not know its column, with the column `name`."""
    try:
        yield
    except NonTextValueError as error:
        raise TextColumnTypeError(name, f"{type(error.value).__name__}, such as {error.value!r}") from None
    except ValueError as error:
        raise ValueError(f"Column {name!r}: {error}.") from None
