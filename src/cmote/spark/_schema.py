"""The mapping between a DataFrame's columns and a sampler's, in which an ML vector `v` is `v[0]`, `v[1]`, ..."""

from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Any

import pyarrow as pa
lazy from pyspark.sql import Column, Row
lazy from pyspark.sql import functions as F
lazy from pyspark.sql.types import StructType

from cmote._tables.column_selection import find_column, make_column_mask
from cmote.spark._vectors import VectorColumn, get_vector_name, make_element_names

MAX_VECTOR_LENGTH = 4096
VECTOR_TYPE = "vector"


class SchemaMapping:
    """Converts column names and Arrow tables between a DataFrame's schema and the table that a sampler sees.

    The constructor needs only the schema, so that invalid arguments fail before any job runs. `fit_vector_columns`
    must be called before any vector is expanded.

    Attributes
    ----------
    column_names : list of str
        All columns of the DataFrame.
    target : str
        The target column.
    feature_names : list of str
        The other columns.
    aliases : dict of str to str
        For each column, a name that is safe in Spark expressions.
    vector_names : list of str
        The ML vector columns among the features, except those in `carry`.
    vector_columns : dict of str to VectorColumn
        The vector columns that are expanded into elements.
    """

    def __init__(self, schema: StructType, target: str, carry: Any) -> None:
        check_schema(schema)
        self.column_names = schema.names
        self.target = self.column_names[find_column(target, self.column_names)]
        self.feature_names = [name for name in self.column_names if name != self.target]
        if not self.feature_names:
            raise ValueError(f"df has no column besides the target, {self.target!r}.")
        self.aliases = dict(zip(self.column_names, make_aliases(len(self.column_names)), strict=True))
        type_names = get_type_names(schema)
        self.vector_names = [name for name in self.feature_names if type_names[name] == VECTOR_TYPE]
        passthrough_names = self.resolve_selection("carry", carry)
        self.vector_names = [name for name in self.vector_names if name not in passthrough_names]
        self.vector_columns: dict[str, VectorColumn] = {}

    def resolve_selection(self, param_name: str, selection: Any) -> list[str]:
        """Return the names of the columns and single vector elements that a sampler parameter selects."""
        if selection is None:
            return []
        is_single_item = isinstance(selection, str) or not isinstance(selection, Iterable)
        items = [selection] if is_single_item else list(selection)
        element_names = [item for item in items if isinstance(item, str) and get_vector_name(item) in self.vector_names]
        mask = make_column_mask(param_name, [item for item in items if item not in element_names], self.feature_names)
        return [name for name, is_selected in zip(self.feature_names, mask, strict=True) if is_selected] + element_names

    def make_vector_aggregates(self) -> list[Column]:
        """Return an aggregate expression per vector column, which collects its distinct lengths and storage types."""
        aggregates = []
        for name in self.vector_names:
            vector = F.unwrap_udt(F.col(self.aliases[name]))
            length = F.coalesce(vector["size"], F.array_size(vector["values"]))
            lengths = F.collect_set(length).alias("lengths")
            storage_types = F.collect_set(vector["type"]).alias("storage_types")
            aggregates.append(F.struct(lengths, storage_types).alias(self.aliases[name]))
        return aggregates

    def fit_vector_columns(self, partition_summaries: Sequence[Row]) -> None:
        """Validate and store the vector lengths, given the results of `make_vector_aggregates` for each partition."""
        for name in self.vector_names:
            summaries = [row[self.aliases[name]] for row in partition_summaries]
            lengths = {length for summary in summaries for length in summary.lengths}
            storage_types = frozenset(value for summary in summaries for value in summary.storage_types)
            if len(lengths) > 1:
                raise ValueError(
                    f"Column {name!r} has vectors of different lengths, from {min(lengths):,} to {max(lengths):,}."
                )
            length = max(lengths, default=0)
            if length > MAX_VECTOR_LENGTH:
                raise ValueError(
                    f"Column {name!r} has vectors of length {length:,}; the limit is {MAX_VECTOR_LENGTH:,}. "
                    "Shorten them, or add the column to carry."
                )
            if length:  # a column of only empty or null vectors is passed through
                self.vector_columns[name] = VectorColumn(length, storage_types)
        _check_unique_names(self.expand_names(self.column_names))

    def expand_names(self, names: Sequence[str]) -> list[str]:
        """Return `names` with each vector column replaced by the names of its elements."""
        expanded_names = []
        for name in names:
            if name in self.vector_columns:
                expanded_names += make_element_names(name, self.vector_columns[name].length)
            else:
                expanded_names.append(name)
        return expanded_names

    def expand_vectors(self, table: Any) -> Any:
        """Return the Arrow `table` with each vector column replaced by one float column per element."""
        arrays = []
        for name, column in zip(table.column_names, table.columns, strict=True):
            if name in self.vector_columns:
                arrays += self.vector_columns[name].split_elements(column.combine_chunks())
            else:
                arrays.append(column)
        return pa.Table.from_arrays(arrays, self.expand_names(table.column_names))

    def collapse_vectors(self, table: Any) -> Any:
        """Return the Arrow `table` in the DataFrame's schema. This is the inverse of `expand_vectors`."""
        arrays = []
        for name in self.column_names:
            if name in self.vector_columns:
                arrays.append(self.vector_columns[name].join_elements(table.select(self.expand_names([name])).columns))
            else:
                arrays.append(table[name])
        return pa.Table.from_arrays(arrays, self.column_names)


def make_aliases(column_count: int) -> list[str]:
    """Return the names c0, c1, ... They are needed because Spark parses dots and backticks, and ignores case."""
    return [f"c{index}" for index in range(column_count)]


def get_type_names(schema: StructType) -> dict[str, str]:
    """Return the Spark SQL type name of each column."""
    return {field.name: field.dataType.simpleString() for field in schema}


def check_schema(schema: StructType) -> None:
    """Raise ValueError if `schema` has duplicate names or a type that Spark cannot convert to Arrow."""
    _check_unique_names(schema.names)
    for name, type_name in get_type_names(schema).items():
        if type_name == "interval" or type_name.startswith(("interval year", "interval month")):
            raise ValueError(f"Column {name!r} has type {type_name}, which Spark cannot pass to Python. Cast it first.")


def _check_unique_names(names: Sequence[str]) -> None:
    if duplicates := [name for name, count in Counter(names).items() if count > 1]:
        raise ValueError(f"More than one column is named {duplicates[0]!r}. Rename or drop all but one.")
