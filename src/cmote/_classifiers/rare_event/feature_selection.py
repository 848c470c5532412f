"""Selection of the columns and category values that the model's encoder retains."""

from dataclasses import replace

import numpy as np

from cmote._classifiers.rare_event.encoded_rows import Matrix
from cmote._classifiers.rare_event.feature_extraction import Role
from cmote._classifiers.rare_event.fold_selection import TimeAxis
from cmote._classifiers.rare_event.input_schema import find_empty_columns
from cmote._classifiers.rare_event.target_rates import get_min_category_count
from cmote._preprocessing.feature_spec import FeatureKind
from cmote._preprocessing.ordinal_encoder import OrdinalTableEncoder
from cmote._tables.base import Table
from cmote._tables.dense import densify
from cmote.model_selection._training_spec import TrainingSpec

_MAX_CATEGORIES = 10_000
_MAX_DISTINCT_FRACTION = 0.8  # above this, the values are close to identifiers, and none is saved


def fit_feature_encoder(
    table: Table, spec: TrainingSpec, is_used: np.ndarray, groups: np.ndarray | None
) -> tuple[OrdinalTableEncoder, Matrix]:
    """Return a fitted encoder and the encoded `table`, with the numeric columns before the categorical ones.

    The encoder omits empty columns, infrequent categories, and categorical columns that have neither a frequent
    category nor a missing value.
    """
    is_nonempty = is_used & ~find_empty_columns(table)
    encoder, matrix = OrdinalTableEncoder.fit(
        table, is_nonempty if is_nonempty.any() else is_used, spec.is_categorical, _MAX_CATEGORIES, is_text=spec.is_text
    )
    is_categorical = spec.is_categorical[encoder.feature_indices]
    keep_mask = np.ones(len(is_categorical), bool)
    if not isinstance(matrix, np.ndarray):  # hashed text leaves most columns empty
        keep_mask = np.bincount(matrix.indices, minlength=len(keep_mask)) > 0
    has_changed_codes = False
    for matrix_column in is_categorical.nonzero()[0].tolist():
        table_column = int(encoder.feature_indices[matrix_column])
        codes = densify(matrix[:, [matrix_column]])[:, 0]
        frequent_codes = _find_frequent_codes(codes, groups)
        feature_spec = encoder.feature_specs[table_column]
        frequent_levels = [(feature_spec.levels or [])[code] for code in frequent_codes]
        encoder.feature_specs[table_column] = replace(feature_spec, levels=frequent_levels, has_infrequent=True)
        keep_mask[matrix_column] = len(frequent_codes) > 0 or np.isnan(codes).any()
        has_changed_codes |= frequent_codes != list(range(len(frequent_codes)))
    keep_mask[0] |= not keep_mask.any()  # the models require at least one column
    column_order = np.append(np.flatnonzero(keep_mask & ~is_categorical), np.flatnonzero(keep_mask & is_categorical))
    encoder = encoder.select_features(encoder.feature_indices[column_order])
    if has_changed_codes:
        return encoder, encoder.encode_table(table, encoder.feature_indices)
    if np.array_equal(column_order, np.arange(matrix.shape[1])):
        return encoder, matrix
    return encoder, matrix[:, column_order]


def assign_input_roles(encoder: OrdinalTableEncoder, time_axis: TimeAxis | None) -> np.ndarray:
    """Return the `Role` of each output of `encoder`. `time_axis` orders the folds, if they are forward."""
    roles = np.full(len(encoder.column_names), Role.NUMBER)
    if time_axis is not None and time_axis.column_index is not None:
        roles[time_axis.column_index] = time_axis.role
    for index, spec in encoder.feature_specs.items():
        if spec.levels is not None:
            roles[index] = Role.CATEGORY
        elif spec.kind == FeatureKind.DATE:
            roles[index] = Role.DATE
        elif spec.kind == FeatureKind.FREE_TEXT:  # the input is the length of the text
            roles[index] = Role.DERIVED
    return roles[encoder.feature_indices]


def _find_frequent_codes(codes: np.ndarray, groups: np.ndarray | None) -> list[int]:
    """Return the category codes that occur in enough rows and, if there are `groups`, in more than one group.

    `codes` are numbered by descending frequency, with NaN for a missing value.
    """
    is_present = ~np.isnan(codes)
    present_codes = codes[is_present].astype(int)
    is_frequent = np.bincount(present_codes) >= get_min_category_count(len(codes))
    is_frequent &= len(is_frequent) <= _MAX_DISTINCT_FRACTION * len(present_codes)
    if groups is not None:  # a value that occurs in only one group, such as its name, cannot generalize to new groups
        group_count = groups.max() + 1
        code_group_pairs = np.unique(present_codes * group_count + groups[is_present])
        is_frequent &= np.bincount(code_group_pairs // group_count) > 1
    return np.flatnonzero(is_frequent[:_MAX_CATEGORIES]).tolist()
