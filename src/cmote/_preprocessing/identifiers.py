"""Detect identifier columns, which name rows and carry no information about them.

An identifier is present in most rows and nearly unique. It holds text, or integers that either fill their range like
a counter or have a name such as `customer_id`. A counter with a name such as `rank` or `year` is a feature. Row order
is not used as evidence, because users sort their tables.
"""

import re
from collections.abc import Hashable
from functools import partial
from itertools import compress
from typing import NamedTuple

import numpy as np
lazy import polars as pl

from cmote._preprocessing.column_roles import ColumnRoles, resolve_column_mask
from cmote._preprocessing.column_statistics import ColumnExtrema, compute_column_extrema, map_reduce
from cmote._tables.base import ColumnEncodings, ColumnKind, Table
from cmote._tables.column import Column
from cmote._tables.dataframe import DataFrameTable
from cmote._tables.dense import densify
from cmote._tables.labels import EncodedLabels
from cmote._tables.source import Chunk, DataSource, InMemorySource
from cmote._utils.parallel import ThreadPool

_MIN_DISTINCT_FRACTION = 0.95  # allows for a few duplicated rows
_MIN_COUNTER_LENGTH = 30  # fewer measurements can fill their range by chance
_MAX_KEY_COUNT = 1 << 21  # per column; with more rows, the distinct count is estimated from a sample chosen by hash
_HASH_MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)

_ENTITY_NAMES = (
    "account|acct|area|call|card|case|claim|client|cust|customer|employee|invoice|item|job|loan|member|order|passenger"
    "|patient|person|phone|photo|player|policy|record|row|serial|ticket|transaction|txn|user|visitor"
)
_IDENTIFIER_NAME_PATTERN = re.compile(
    r"\b(id|identifier|pk|[gu]uid)\b|(number|\b(no|nr|nbr|num|key|code|ref))$"
    rf"|({_ENTITY_NAMES})(id|no|nr|nbr|num|key)$|^id({_ENTITY_NAMES})"
    r"|[^\sabcgklmopruv]id$"  # after the excluded letters, "id" can end an ordinary word: paid, acid, valid, grid
)
_QUANTITY_NAME_PATTERN = re.compile(
    r"(rank|ranking|year)$|\b(rank|position|percentile|score|rating|priority|level|age|years?|yr|quarter|months?|weeks?"
    r"|days?|hours?|minutes?|seconds|duration|count|amount|price|size)\b"
)


def infer_column_roles(
    table: Table, categorical: object = "auto", carry: object = None, keep: object = None
) -> ColumnRoles:
    """Return the column roles of an in-memory table, with its detected identifiers as passthrough columns.

    >>> from cmote._tables.dispatch import open_table
    >>> table = open_table([[1000 + row, row % 7, f"user{row}@example.org"] for row in range(50)])
    >>> infer_column_roles(table).is_identifier.tolist()
    [True, False, True]
    """
    source = InMemorySource(table, EncodedLabels(np.zeros(table.row_count, bool)), ThreadPool(1))
    encodings = table.build_encodings()
    roles = ColumnRoles.from_params(table, categorical, carry)
    extrema = compute_column_extrema(source, encodings)
    return roles.with_identifiers(find_identifiers(source, table, encodings, extrema, roles, keep))


def find_identifier_names(source: DataSource) -> list[Hashable]:
    """Return the names of the identifier columns of `source`.

    A chain of samplers calls this first, because identifiers cannot be detected once rows are duplicated or removed.
    """
    sample = source.table if isinstance(source, InMemorySource) else source.load_rows(np.arange(1))
    encodings = sample.build_encodings()
    roles = ColumnRoles.from_params(sample, None, None)
    extrema = compute_column_extrema(source, encodings)
    return list(compress(sample.column_names, find_identifiers(source, sample, encodings, extrema, roles, None)))


def is_identifier_name(name: object) -> bool:
    """Return whether a column name, in any case convention, suggests an identifier.

    >>> [is_identifier_name(name) for name in ("CUSTOMERID", "idCustomer", "AMOUNTPAID", "number_of_calls")]
    [True, True, False, False]
    """
    return bool(_IDENTIFIER_NAME_PATTERN.search(split_name(name)))


def split_name(name: object) -> str:
    """Return the words of a column name in lowercase, separated by spaces.

    >>> split_name("customerID_2")
    'customer id'
    """
    return " ".join(re.findall(r"[A-Z]+(?![a-z])|[A-Z]?[^\W\d_A-Z]+", str(name))).lower()


def find_identifiers(
    source: DataSource,
    sample: Table,
    encodings: ColumnEncodings,
    extrema: ColumnExtrema,
    roles: ColumnRoles,
    keep: object,
    include_numeric: bool = True,
) -> np.ndarray:
    """Return the mask of the identifier columns. Without `include_numeric`, only text columns qualify.

    Candidates in `source.identifiers` are accepted without a scan. `extrema` rules out most others, and `source` is
    scanned only if candidates remain.
    """
    is_candidate = ~(roles.is_passthrough | roles.is_user_categorical | resolve_column_mask("keep", keep, sample))
    is_identifier = np.zeros_like(is_candidate)
    if source.identifiers:
        is_identifier = is_candidate & [
            name in source.identifiers and (include_numeric or sample.is_text(index))
            for index, name in enumerate(sample.column_names)
        ]
        is_candidate &= ~is_identifier

    thresholds = _compute_distinct_thresholds(sample, extrema, is_candidate, source.row_count, include_numeric)
    if columns := list(thresholds):
        sample_fraction = min(1.0, _MAX_KEY_COUNT / source.row_count)
        is_numeric = sample.kinds[columns] <= ColumnKind.INTEGER
        collect_keys = partial(_collect_keys, columns, is_numeric, encodings, source.row_count, sample_fraction)
        keys_by_chunk = map_reduce(source, "Looking for identifiers", collect_keys, list.__add__)
        for column, chunk_keys in zip(columns, zip(*keys_by_chunk, strict=True), strict=True):
            distinct_count = len(_find_unique(np.concatenate([entry.keys for entry in chunk_keys]))) / sample_fraction
            has_non_integers = any(entry.has_non_integers for entry in chunk_keys)
            is_identifier[column] = distinct_count >= thresholds[column] and not has_non_integers
    return is_identifier


def _compute_distinct_thresholds(
    sample: Table, extrema: ColumnExtrema, is_candidate: np.ndarray, row_count: int, include_numeric: bool
) -> dict[int, float]:
    """Map each candidate that `extrema` does not rule out to the distinct count that would make it an identifier."""
    min_range = _MIN_DISTINCT_FRACTION / 2 * row_count - 1  # also a lower bound on an identifier's distinct count
    has_enough_range = (extrema.maximums >= extrema.minimums + min_range) | (extrema.max_category_counts >= min_range)
    has_integer_extremes = (extrema.extremes == np.floor(extrema.extremes)).all(axis=(0, 1))
    thresholds = {}
    for column in (is_candidate & has_enough_range & has_integer_extremes).nonzero()[0].tolist():
        non_missing_count = row_count - extrema.missing_counts[column]
        threshold = _MIN_DISTINCT_FRACTION * non_missing_count
        if include_numeric and sample.kinds[column] <= ColumnKind.INTEGER:
            negated_minimum = extrema.extremes[0, 0, column]
            max_distinct_count = float(negated_minimum) + float(extrema.maximums[column]) + 1
            name = sample.column_names[column]
            if not is_identifier_name(name):  # it must be a counter
                if _QUANTITY_NAME_PATTERN.search(split_name(name)):
                    continue
                threshold = max(threshold, max_distinct_count / 2, _MIN_COUNTER_LENGTH)
        elif sample.is_text(column):
            max_distinct_count = extrema.max_category_counts[column]
        else:
            continue
        if threshold <= min(max_distinct_count, non_missing_count) and 2 * non_missing_count > row_count:
            thresholds[column] = threshold
    return thresholds


class _DistinctKeys(NamedTuple):
    """One column of one chunk: integer `keys` that are equal for equal values, and whether any value is fractional."""

    keys: np.ndarray
    has_non_integers: bool


def _collect_keys(
    columns: list[int],
    is_numeric: np.ndarray,
    encodings: ColumnEncodings,
    source_row_count: int,
    sample_fraction: float,
    chunk: Chunk,
) -> list[list[_DistinctKeys]]:
    """Return the keys of `columns` in `chunk`, wrapped in a list so that chunks merge by concatenation.

    Only the keys in the lowest `sample_fraction` of the hash range are kept.
    """
    values = densify(chunk.to_values(encodings)[:, columns]) if is_numeric.any() else None
    results = []
    for offset, column_index in enumerate(columns):
        has_non_integers = False
        if values is not None and is_numeric[offset]:
            numbers = values[~np.isnan(values[:, offset]), offset] + 0.0  # the addition turns −0.0 into 0.0
            keys = _hash_bits(numbers.view(np.uint64))
            has_non_integers = bool((numbers != np.floor(numbers)).any())
        else:
            assert isinstance(chunk.table, DataFrameTable)
            column = chunk.table.columns[column_index]
            use_codes = sample_fraction == 1 and len(column.data) == source_row_count
            keys = _compute_text_keys(column, chunk.table.resolve_rows(chunk.rows), use_codes)
        if sample_fraction < 1:
            keys = _find_unique(keys[keys < int(sample_fraction * 2**64)])
        results.append(_DistinctKeys(keys, has_non_integers))
    return [results]


def _compute_text_keys(column: Column, rows: slice | np.ndarray, use_codes: bool) -> np.ndarray:
    """Return a hash of each non-missing string in `rows`, or with `use_codes` its code, which is local to one frame."""
    codes = column.select_non_missing(rows)
    return codes if use_codes else pl.Series(column.categories).gather(codes).hash(0).to_numpy()


def _hash_bits(bits: np.ndarray) -> np.ndarray:
    """Return a bijective, uniformly distributed hash of uint64 values."""
    for _ in range(2):
        bits = (bits ^ (bits >> 32)) * _HASH_MULTIPLIER
    return bits


def _find_unique(keys: np.ndarray) -> np.ndarray:
    """Return the sorted distinct `keys`, several times faster than `np.unique`."""
    keys = np.sort(keys)
    return np.append(keys[:1], keys[1:][keys[1:] != keys[:-1]])
