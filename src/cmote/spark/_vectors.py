"""Conversion between Spark ML vectors, which reach Python as Arrow structs, and one float column per element."""

from collections.abc import Sequence
from enum import IntEnum
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

_VECTOR_STRUCT = pa.struct(
    [
        pa.field("type", pa.int8(), nullable=False),
        pa.field("size", pa.int32()),
        pa.field("indices", pa.list_(pa.field("element", pa.int32(), nullable=False))),
        pa.field("values", pa.list_(pa.field("element", pa.float64(), nullable=False))),
    ]
)
_SPARSE_ENTRY_COST = 1.5  # an int32 index and a float64 value, relative to a float64 value


class StorageType(IntEnum):
    """The values of a vector's "type" field."""

    SPARSE = 0
    DENSE = 1


class VectorColumn(NamedTuple):
    """The format of a column of vectors. A null vector corresponds to a null in every element."""

    length: int
    storage_types: frozenset[int]  # the `StorageType` values that occur in the input

    def split_elements(self, array: Any) -> list[Any]:
        """Return one float64 Arrow array per element of the vectors in the struct `array`."""
        storage_types, _, indices, values = array.flatten()
        entry_counts = values.value_lengths().fill_null(0).to_numpy()
        entry_rows = np.arange(len(array)).repeat(entry_counts)
        row_offsets = entry_counts.cumsum() - entry_counts
        # A dense vector's entries are consecutive elements; a sparse vector lists their indices.
        element_indices = np.arange(len(entry_rows)) - row_offsets[entry_rows]
        is_sparse = storage_types.fill_null(StorageType.DENSE.value).to_numpy() == StorageType.SPARSE
        element_indices[is_sparse[entry_rows]] = indices.flatten().to_numpy()
        elements = np.zeros((self.length, len(array)))
        elements[element_indices, entry_rows] = values.flatten().to_numpy()
        null_mask = array.is_null().to_numpy(zero_copy_only=False) if array.null_count else None
        return [pa.array(element, mask=null_mask) for element in elements]

    def join_elements(self, columns: Sequence[Any]) -> Any:
        """Return a struct array of vectors, given one Arrow column per element.

        The vectors have the input's storage type. If the input had both, each takes the smaller, as in VectorAssembler.
        """
        matrix = np.column_stack([column.to_numpy() for column in columns])
        is_null = np.logical_and.reduce([column.is_null().to_numpy() for column in columns])
        is_nonzero = matrix != 0
        if len(self.storage_types) > 1:
            is_dense = _SPARSE_ENTRY_COST * (is_nonzero.sum(axis=1) + 1) >= self.length
        else:
            is_dense = np.full(len(matrix), StorageType.DENSE in self.storage_types)
        has_index = is_nonzero & ~is_dense[:, None]
        has_value = is_nonzero | is_dense[:, None]
        children = [
            pa.array(is_dense.astype(np.int8)),
            pa.array(np.full(len(matrix), self.length, np.int32), mask=is_dense),
            _make_list_array("indices", has_index, has_index.nonzero()[1].astype(np.int32), pa.array(is_dense)),
            _make_list_array("values", has_value, matrix[has_value], None),
        ]
        return pa.StructArray.from_arrays(children, fields=list(_VECTOR_STRUCT), mask=pa.array(is_null))


def make_element_names(vector_name: str, length: int) -> list[str]:
    """Return the column names of a vector's elements: "v[0]", "v[1]", ..."""
    return [f"{vector_name}[{index}]" for index in range(length)]


def get_vector_name(element_name: str) -> str:
    """Return "v" for the element name "v[3]", or an empty string for a name without a bracket."""
    return element_name.rpartition("[")[0]


def find_vector_lengths(array: Any) -> set[int]:
    """Return the distinct lengths of the non-null vectors in the struct `array`."""
    _, sizes, _, values = array.flatten()
    return set(pc.coalesce(sizes, values.value_lengths()).drop_null().unique().to_pylist())


def _make_list_array(field_name: str, entry_mask: np.ndarray, entries: np.ndarray, null_mask: Any) -> Any:
    """Return the list array for a field of the vector struct. Each row takes one entry per True in `entry_mask`."""
    offsets = np.append(0, entry_mask.sum(axis=1).cumsum()).astype(np.int32)
    return pa.ListArray.from_arrays(offsets, entries, _VECTOR_STRUCT.field(field_name).type, mask=null_mask)
